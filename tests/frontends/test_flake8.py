"""The plugin, under a real flake8."""

import os
import sys

import pytest

from .project import COLLATE, DATASET, NO_INDEX, TRAIN, TRAIN_WITHOUT_WORKERS

pytestmark = pytest.mark.slow
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def places(done):
    assert done.stderr == ""
    return [" ".join(line.split(" ")[:2]) for line in done.stdout.splitlines()]


def test_a_finding_appears_once_at_its_cause_and_names_the_loader(project):
    done = project.run(sys.executable, "-m", "flake8")
    (line,) = [line for line in done.stdout.splitlines() if " LDR" in line]
    assert line.startswith(f".{os.sep}dataset.py:6:41: LDR103 ")
    assert line.endswith("(loader at train.py:7:14)")
    assert places(project.flake8("dataset.py")) == ["dataset.py:6:41: LDR103"]
    assert places(project.flake8("train.py")) == []


@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_jobs_change_nothing(project, method):
    project.write({f"more/collate{number}.py": COLLATE for number in range(4)})
    script = f"import multiprocessing as m, flake8.main.cli as c; m.set_start_method({method!r}); c.main()"
    serial = places(project.flake8("--jobs=1"))
    assert len(serial) == 5
    assert places(project.run(sys.executable, "-c", script, "--select=LDR", "--jobs=2")) == serial


@needs_fork
@pytest.mark.parametrize("jobs", [1, 2])
def test_the_project_is_analysed_once_for_all_its_files_and_workers(project, jobs):
    project.write({f"more/collate{number}.py": COLLATE.replace("\n", "\r\n") for number in range(4)})
    script = """
import multiprocessing, os, dllint.engine
from flake8.main.cli import main
multiprocessing.set_start_method("fork")
analyse = dllint.engine.Session.analyse
dllint.engine.Session.analyse = lambda *args, **named: os.write(1, b"analysed\\n") and analyse(*args, **named)
main()
"""
    lines = project.run(sys.executable, "-c", script, "--select=LDR", f"--jobs={jobs}").stdout.splitlines()
    assert (len(lines), lines.count("analysed")) == (6, 1)


def test_a_program_that_names_the_files_later_has_only_those_analysed(project):
    project.write({"more/collate.py": COLLATE})
    script = """
import os, dllint.engine
from flake8.api import legacy
analyse = dllint.engine.Session.analyse
def told(session, paths, **named):
    print("analysed", *map(os.path.relpath, paths), flush=True)
    return analyse(session, paths, **named)
dllint.engine.Session.analyse = told
legacy.get_style_guide(select=["LDR"]).check_files(["dataset.py"])
"""
    assert places(project.run(sys.executable, "-c", script)) == [
        "analysed dataset.py",
        "dataset.py:6:41: LDR103",
    ]


def test_standard_input_is_checked_in_place_of_the_file(project):
    named = ("-", "--stdin-display-name", "dataset.py")
    assert places(project.flake8(*named, stdin=DATASET)) == ["dataset.py:6:41: LDR103"]
    assert places(project.flake8(*named, stdin="\n" + DATASET)) == ["dataset.py:7:41: LDR103"]
    assert places(project.flake8(*named, stdin=DATASET.replace("open(path)", "path"))) == []
    assert places(project.flake8("-", stdin=COLLATE)) == ["stdin:5:59: LDR101"]


@pytest.mark.parametrize(
    "files",
    [
        {"dataset.py": DATASET.replace("open(path)", "open(path)  # noqa: LDR103")},
        {"dataset.py": DATASET.replace("open(path)", "open(path)  # dllint: ignore[LDR103]")},
        {"train.py": TRAIN.replace("num_workers=2)", "num_workers=2)  # noqa: LDR103")},
        {"train.py": TRAIN_WITHOUT_WORKERS},
        {"pyproject.toml": "[tool.dllint]\nignore = ['LDR103']"},
        {"pyproject.toml": "[tool.dllint]\nexclude = ['dataset.py']"},
        {"other.toml": "ignore = ['LDR103']", ".flake8": "[flake8]\ndllint-config = other.toml"},
    ],
)
def test_comments_and_settings_are_honoured(project, files):
    project.write(files)
    assert places(project.flake8("dataset.py", "train.py")) == []


def test_bad_settings_are_reported_once_and_other_checks_go_on(project):
    project.settings("selct = []")
    done = project.flake8("--jobs=1", "--select=LDR,E702")
    assert sorted(line.split()[1] for line in places(done)) == ["E702", "LDR000"]
    assert "did you mean `select`?" in done.stdout


def test_broken_and_missing_files_do_not_stop_the_run(empty):
    empty.write(
        {"broken.py": "def f(:\n", "latin.py": b"# caf\xe9\n" + NO_INDEX.encode(), "good.py": COLLATE}
    )
    found = places(empty.flake8("broken.py", "latin.py", "missing.py", "good.py", "--select=LDR,E9"))
    assert [line.split()[1] for line in found] == ["E999", "LDR101", "LDR201", "E902"]


def test_nothing_is_analysed_when_no_code_of_ours_is_selected(project):
    done = project.run(sys.executable, "-X", "importtime", "-m", "flake8", "--select=E", "--jobs=1")
    assert "E702" in done.stdout and "dllint.config" in done.stderr
    assert "dllint.engine" not in done.stderr
