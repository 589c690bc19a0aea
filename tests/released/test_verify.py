"""`dllint verify`, and `dllint loaders` with a command. Each run of torch serves several checks."""

import json
import sys
import venv

import pytest

from .tools import DLLINT, assert_has_released_fields, every_flag, needs_fork, needs_torch


def verdicts(report):
    return {
        item["code"]: (item["verdict"]["status"], item["verdict"]["evidence"]) for item in report["findings"]
    }


def with_command(project, words, command, status):
    words = [*words, "--output-format", "json", "--", sys.executable, *command]
    return json.loads(project.run(*words, program=DLLINT, status=status).stdout)


def test_an_interpreter_without_torch_is_refused(runnable, tmp_path):
    bare = tmp_path / "bare"
    venv.create(bare, symlinks=sys.platform != "win32")
    runnable.write("baseline.json", '{"version": 1, "baseline": []}')
    # Getting as far as the interpreter shows that each flag was taken.
    flags = every_flag("verify", without=["--isolated", "--python"])
    assert str(bare) in runnable.run("verify", *flags, "--python", str(bare), status=2).stderr
    assert str(bare) in runnable.run("verify", status=2, VIRTUAL_ENV=str(bare)).stderr
    words = ["loaders", "--python", str(bare), "--", "python", "listed.py"]
    assert str(bare) in runnable.run(*words, status=2).stderr


@needs_torch
@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script")
def test_slices_are_run_in_the_active_conda_environment_and_kept(recorded, tmp_path):
    python = tmp_path / "conda/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\ntouch "$0.used"\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    variables = {"CONDA_PREFIX": str(tmp_path / "conda"), "CUDA_VISIBLE_DEVICES": ""}
    flags = ["--select", "LDR401,LDR502", "--keep", "kept"]
    report = recorded.json("verify", *flags, program=DLLINT, **variables)
    assert verdicts(report) == {"LDR401": ("confirmed", "simulated"), "LDR502": ("confirmed", "slice")}
    assert python.with_suffix(".used").exists()
    assert list((recorded.root / "kept").rglob("*.py"))


@needs_torch
def test_each_verdict_on_the_real_program(runnable):
    # The only error is refuted, so it does not count.
    report = with_command(runnable, ["verify", "train.py", "--fail-on", "error"], ["train.py"], status=0)
    assert [item["code"] for item in report["findings"] if item["severity"] == "error"] == ["LDR103"]
    assert_has_released_fields(report, "verify")
    assert verdicts(report) == {
        "LDR103": ("refuted", "program"),
        "LDR206": ("inconclusive", "program"),
        "LDR505": ("confirmed", "program"),
    }


@needs_torch
@needs_fork
@pytest.mark.long
def test_the_result_of_each_loader(runnable):
    report = with_command(runnable, ["loaders", "listed.py", "--strict"], ["listed.py"], status=1)
    assert_has_released_fields(report, "loaders with a command")
    results = [(loader["status"], loader["run"]["result"]) for loader in report["loaders"]]
    assert results == [("ok", "never started"), ("ok", "passed"), ("fails", "failed")]


@needs_torch
def test_timeout(runnable):
    # Had it run to its end without building a loader, the status would be 2.
    waiting = ["-c", "import time; time.sleep(3)"]
    report = with_command(runnable, ["verify", "train.py", "--timeout", "0.001"], waiting, status=1)
    assert set(verdicts(report).values()) == {("inconclusive", "program")}


@needs_torch
def test_loaders_are_listed_although_the_command_crashes(runnable):
    assert with_command(runnable, ["loaders", "--timeout", "120"], ["-c", "1 / 0"], status=2)["loaders"]
