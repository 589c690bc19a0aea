"""The commands, the flags that are not settings, and the exit statuses."""

import os
import re
import shutil
import signal
import subprocess
import sysconfig

import pytest

from .tools import DLLINT, LAMBDA, RELEASE, TYPO, USUAL, environment, every_flag

STATUS = RELEASE["exit statuses"]


def test_the_installed_program_and_the_default_command(small):
    program = [shutil.which("dllint", path=sysconfig.get_path("scripts"))]
    assert small.found("check", ".", program=program, status=STATUS["findings"]) == USUAL
    assert small.found("extra/unused_comment.py", program=DLLINT, status=STATUS["clean"]) == set()


@pytest.mark.parametrize("words", ["check", "loaders", "explain train.py:5", "rule"])
def test_a_command_takes_all_its_flags(small, words):
    command, *operands = words.split()
    small.write("baseline.json", '{"version": 1, "baseline": []}')
    without = ["--isolated", "--write-baseline", "--show-settings", "--diff", "--python", "--timeout"]
    small.run(command, *operands, *every_flag(command, without), status=0)
    assert (small.root / "output-file").exists()


@pytest.mark.parametrize("command", RELEASE["commands"])
def test_help_and_version_of_a_command(small, command):
    assert f"dllint {command}" in small.run(command, "--isolated", "--help", status=0).stdout
    assert re.fullmatch(r"dllint \d\S+\n", small.run(command, "--version", status=0).stdout)


@pytest.mark.parametrize("word", ["-h", "--help", "help"])
def test_help_lists_the_commands(small, word):
    assert RELEASE["commands"].keys() <= set(small.run(word, status=0).stdout.split())


@pytest.mark.parametrize("word", ["-V", "--version", "version"])
def test_version(small, word):
    assert re.fullmatch(r"dllint \d\S+\n", small.run(word, status=0).stdout)


@pytest.mark.parametrize("word", ["--no-such-flag", "missing.py", "--select=NO1", "--config=missing.toml"])
def test_bad_usage_even_with_exit_zero(small, word):
    done = small.run(word, "--exit-zero", status=STATUS["failure"])
    assert done.stderr and not done.stdout


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_ctrl_c(small):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [*DLLINT, "-"],
        cwd=small.root,
        env=environment(),
        # A shell starts its background jobs with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        # More than a pipe holds, so dllint is reading by the time that this returns.
        process.stdin.write(b"\n" * 2**21)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=300)
    assert process.returncode == STATUS["interrupted"]


def test_explain(small, recorded):
    assert "LDR101" in small.run("explain", "train.py:5", status=0).stdout
    assert "LDR101" in small.run("explain", "train.py:5:59:", status=0).stdout
    assert "LDR501" in recorded.run("explain", "explore.ipynb:3:2", status=0).stdout
    assert small.run("explain", "missing.py:5", status=STATUS["failure"]).stderr


def test_the_strict_gate(small):
    small.run("loaders", "--strict", "extra/unused_comment.py", status=0)
    small.run("loaders", "--strict", "train.py", status=1)
    small.run("loaders", "--strict", "extra/imported.py", status=1)
    source = small.read("extra/imported.py").rstrip()
    for form in RELEASE["comments that accept a loader"]:
        small.write("extra/imported.py", form.replace("<loader>", source) + "\n")
        (loader,) = small.json("loaders", "--strict", "extra/imported.py", status=0)["loaders"]
        assert (loader["status"], loader["accepted"]) == ("unknown", True)


def test_diff(small):
    before = small.read("train.py")
    lines = small.run("train.py", "--diff", status=1).stdout.splitlines()
    assert lines[:2] == ["--- train.py", "+++ train.py"] and f"-{before.splitlines()[-1]}" in lines
    assert small.read("train.py") == before


def test_exit_non_zero_on_fix(small):
    assert small.found("train.py", "--fix", "--exit-non-zero-on-fix", status=1) == set()
    assert small.found("train.py", "--fix", "--exit-non-zero-on-fix", status=0) == set()


def test_standard_input(small):
    assert small.found("--stdin-filename", "typo.py", stdin=small.read("train.py")) == {("typo.py", "LDR101")}
    assert [code for _, code in small.found("-", stdin=small.read("typo.py"))] == [TYPO[1]]
    fixed = small.run("-", "--fix", stdin=small.read("train.py"), status=0).stdout
    assert "collate_fn=" in fixed and "lambda" not in fixed


@pytest.mark.parametrize("flag", ["-o", "--output-file"])
def test_output_file(small, flag):
    assert small.run("typo.py", flag, "report.txt", status=1).stdout == ""
    assert "LDR501" in small.read("report.txt")


def test_verbosity(small):
    def printed(*flags):
        done = small.run("typo.py", "--output-format", "concise", *flags, status=1)
        return (done.stdout + done.stderr).splitlines()

    silent, quiet, usual, verbose = printed("-s"), printed("-q"), printed(), printed("-v")
    assert 0 == len(silent) < len(quiet) < len(usual) < len(verbose)
    assert [printed("--silent"), printed("--quiet"), len(printed("--verbose"))] == [
        silent,
        quiet,
        len(verbose),
    ]


@pytest.mark.parametrize(
    ("when", "variables", "coloured"),
    [
        ("auto", [], False),
        ("auto", ["FORCE_COLOR"], True),
        ("auto", ["CLICOLOR_FORCE"], True),
        ("auto", ["FORCE_COLOR", "NO_COLOR"], False),
        ("always", ["NO_COLOR"], True),
        ("never", ["FORCE_COLOR"], False),
    ],
)
def test_colour(small, when, variables, coloured):
    done = small.run("rule", "--color", when, status=0, **dict.fromkeys(variables, "1"))
    assert ("\x1b[" in done.stdout) == coloured


def test_columns(small):
    def rows(columns):
        return small.run("train.py", status=1, terminal=True, COLUMNS=columns).stdout.splitlines()

    assert len(rows("40")) > len(rows("200"))


def test_suppression_comments(small):
    *head, line = small.read("train.py").splitlines()
    for number, form in enumerate(RELEASE["suppression comments"]):
        small.write(f"form_{number}.py", "\n".join([*head, form.replace("<finding>", line), ""]))
        other_rule = form.replace("LDR1", "LDR2").replace("unpicklable-collate-fn", "ragged-samples")
        if other_rule != form:
            small.write(f"other_{number}.py", "\n".join([*head, other_rule.replace("<finding>", line), ""]))
    others = {(path.name, LAMBDA[1]) for path in small.root.glob("other_*.py")}
    assert others and small.found() == USUAL | others
