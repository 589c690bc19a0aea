"""The commands, run as a user runs them."""

import json
import re
import sys
import tomllib
from dataclasses import fields

import pytest

from dllint import __version__
from dllint.config import OUTPUT_FORMATS, Settings
from dllint.rules import RULES

from .project import COLLATE, DATASET, NO_INDEX, OPTIONAL_WORKERS, ROOT, TRAIN_WITHOUT_WORKERS, notebook


def imported_by(project, *arguments):
    done = project.run(sys.executable, "-X", "importtime", "-m", "dllint", *arguments)
    return done, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_version_imports_no_engine(empty):
    done, modules = imported_by(empty, "--version")
    assert done.stdout == f"dllint {__version__}\n"
    assert "dllint.cli" in modules
    assert not modules & {"dllint.engine", "libcst", "argparse"}


def test_checking_imports_neither_torch_nor_the_server(project):
    done, modules = imported_by(project)
    assert "LDR103" in done.stdout and "dllint.engine" in modules
    assert not modules & {"torch", "pygls", "rich"}


def test_check_is_the_default_command_and_flags_go_anywhere(project):
    project.write({"other.py": COLLATE})
    expected = project.dllint("check", ".")
    assert expected.returncode == 1 and "Found 2 errors in 2 of 3 files." in expected.stdout
    assert project.dllint().stdout == expected.stdout
    assert project.dllint("--color", "never", "check").stdout == expected.stdout
    assert project.dllint("other.py", "--jobs", "1", "train.py", "--", "dataset.py").stdout == expected.stdout


def test_a_clean_project_and_one_with_no_files_exit_0(empty):
    done = empty.dllint()
    assert (done.returncode, done.stdout) == (0, "") and "no Python files" in done.stderr
    empty.write({"dataset.py": DATASET, "train.py": TRAIN_WITHOUT_WORKERS})
    done = empty.dllint()
    assert (done.returncode, done.stdout, done.stderr) == (
        0,
        "No problems found in 2 files.\n1 loader found, none unknown.\n",
        "",
    )


def test_fail_on_and_exit_zero_change_only_the_status(empty):
    empty.write({"warning.py": OPTIONAL_WORKERS, "error.py": COLLATE})
    assert empty.dllint("warning.py").returncode == 1
    lenient = empty.dllint("warning.py", "--fail-on", "error")
    assert lenient.returncode == 0 and "warning[LDR101]" in lenient.stdout
    assert empty.dllint("error.py", "--fail-on", "error").returncode == 1
    assert empty.dllint("error.py", "--exit-zero").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py", "--exit-zero"], "missing.py does not exist"),
        (["verfy"], "dllint verify"),
        (["--selct", "LDR1"], "did you mean --select?"),
        (["--select", "LDR9"], "LDR9"),
        (["--output-format", "xml"], "invalid choice"),
        (["--jobs", "-1"], "0 or more"),
        (["--per-file-ignores", "LDR101"], "PATTERN:RULE"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--config", "pyproject.toml", "--isolated"], "exclude each other"),
        (["-o", "train.py"], "would overwrite"),
        (["-o", "train.py/report.txt"], "cannot write"),
        (["-", "train.py"], "standard input"),
        (["--stdin-filename", "."], "is a folder"),
        (["--write-baseline", "b.json", "--fix"], "--fix"),
        (["verify", "-"], "standard input"),
        (["verify", "--timeout", "nan"], "seconds"),
        (["rule", "LDR999"], "LDR999"),
        (["\x1b[2J.py"], "\\x1b[2J.py"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(project, arguments, message):
    done = project.dllint(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ") and done.stderr.count("\n") == 1
    assert message in done.stderr


def test_an_unknown_setting_names_the_nearest(project):
    project.settings("start-metod = 'fork'")
    done = project.dllint()
    assert done.returncode == 2 and "did you mean `start-method`?" in done.stderr


def test_an_internal_error_gets_a_message_and_a_traceback_on_request(project):
    # A broken installation, which is the one internal error that can be had at will.
    script = "import sys, dllint.cli; sys.modules['dllint.engine'] = None; sys.exit(dllint.cli.main())"
    done = project.run(sys.executable, "-c", script, "--exit-zero")
    assert done.returncode == 2 and "internal error" in done.stderr and "Traceback" not in done.stderr
    assert "Traceback" in project.run(sys.executable, "-c", script, "--verbose").stderr


@pytest.mark.parametrize(
    ("arguments", "codes"),
    [
        ([], ["LDR101", "LDR103", "LDR201"]),
        (["--select", "LDR2,unpicklable-collate-fn"], ["LDR101", "LDR201"]),
        (["--select", "LDR101", "--extend-select", "LDR103"], ["LDR101", "LDR103"]),
        (["--ignore", "LDR101", "--ignore", "LDR201"], ["LDR103"]),
        (["--per-file-ignores", "noise.py:LDR101,LDR201"], ["LDR101", "LDR103"]),
        (["--exclude", "old"], ["LDR101", "LDR103"]),
        (["old/noise.py", "--extend-exclude", "old"], ["LDR201"]),
        (["old/noise.py", "--extend-exclude", "old", "--force-exclude"], []),
        (["--start-method", "fork", "--ignore", "LDR108"], ["LDR201"]),
    ],
)
def test_flags_choose_what_is_reported(project, arguments, codes):
    project.write({"collate.py": COLLATE, "old/noise.py": NO_INDEX})
    assert [code for _, code in project.codes(*arguments)] == codes


def test_patterns_in_flags_are_relative_to_the_working_directory(empty):
    empty.write({"src/old/a.py": NO_INDEX, "src/new/a.py": NO_INDEX})
    left = [("my project/src/new/a.py", "LDR201")]
    assert empty.codes(".", "--exclude", "my project/src/old", folder="..") == left
    assert empty.codes("my project", "--exclude", str(empty.root / "src/old"), folder="..") == left
    assert empty.codes("--per-file-ignores", "old/*.py:LDR201", folder="src") == [("new/a.py", "LDR201")]


def test_settings_come_from_the_checked_project_and_flags_beat_them(project):
    project.settings("output-format = 'concise'\nexit-zero = true")
    done = project.dllint("my project", folder="..")
    assert done.returncode == 0 and done.stdout.startswith("my project/dataset.py:6:41: LDR103 ")
    assert project.dllint("--no-exit-zero").returncode == 1
    assert project.dllint("--isolated").stdout.startswith("error[LDR103]")


def test_every_setting_has_a_flag_and_every_flag_is_documented(empty):
    helps = "".join(empty.dllint("help", command).stdout for command in ("check", "verify", "rule"))
    flags = set(re.findall(r"--[a-z-]+[a-z]", helps)) - {"--help", "--no-respect"}
    keys = [item.name.replace("_", "-") for item in fields(Settings) if item.name not in ("base", "file")]
    manual = (ROOT / "docs/reference/settings.md").read_text("utf-8")
    assert {f"--{key}" for key in keys} <= flags
    assert [flag for flag in sorted(flags) if flag not in manual] == []


def test_shown_settings_can_be_read_back(project):
    shown = project.dllint("--show-settings", "--per-file-ignores", "é/*:LDR1", "--jobs", "3").stdout
    assert tomllib.loads(shown)["per-file-ignores"] == {"é/*": ["LDR1"]}
    project.write({"dllint.toml": shown})
    assert tomllib.loads(project.dllint("--show-settings").stdout) == tomllib.loads(shown)


def test_standard_input_stands_for_the_named_file(project):
    done = project.dllint(
        "--stdin-filename", "dataset.py", stdin="# unsaved\n" + DATASET.replace("mood", "tone")
    )
    assert "dataset.py:7:41" in done.stdout and "self.tone" in done.stdout
    assert project.codes("-", "--stdin-filename", "train.py", stdin=TRAIN_WITHOUT_WORKERS) == []
    assert project.codes("-", stdin=COLLATE) == [("stdin.py", "LDR101")]
    (found,) = project.findings("--stdin-filename", "new.ipynb", stdin=notebook("# Title", NO_INDEX))
    assert (found["cell"], found["line"]) == (2, 5)


@pytest.mark.parametrize("name", OUTPUT_FORMATS)
def test_every_format_can_be_written_to_a_file(project, name):
    done = project.dllint("--output-format", name, "-o", "reports/out", FORCE_COLOR="1")
    assert (done.returncode, done.stdout) == (1, "")
    assert (project.root / "reports/out").read_text("utf-8") == project.dllint("--output-format", name).stdout
    assert "LDR103" in project.read("reports/out")


def test_quiet_leaves_the_findings_and_silent_the_status(project):
    quiet = project.dllint("-q", "--output-format", "concise")
    assert quiet.stdout.count("\n") == 1 and "LDR103" in quiet.stdout
    silent = project.dllint("-s")
    assert (silent.returncode, silent.stdout, silent.stderr) == (1, "", "")
    assert "pyproject.toml" in project.dllint("-v").stderr


def test_statistics_replace_the_findings_except_for_a_host(project):
    assert re.match(
        r"1  LDR103 .*unpicklable-dataset-attribute\nFound", project.dllint("--statistics").stdout
    )
    (row,) = json.loads(project.dllint("--statistics", "--output-format", "json").stdout)["statistics"]
    assert (row["code"], row["count"]) == ("LDR103", 1)
    hosted = project.dllint("--statistics", "--output-format", "gitlab")
    assert len(json.loads(hosted.stdout)) == 1 and hosted.stderr.startswith("1  LDR103")


def test_loaders_lists_each_with_its_status(project):
    project.write({"plain.py": "from torch.utils.data import DataLoader\n\nDataLoader([1, 2])\n"})
    done = project.dllint("loaders")
    assert done.returncode == 0
    assert re.search(r"^plain.py:3:1 .* no problem found$", done.stdout, re.MULTILINE)
    assert re.search(r"^train.py:7:14 +2 .*Lines.* fails \(LDR103\)$", done.stdout, re.MULTILINE)
    listed = json.loads(project.dllint("loaders", "--output-format", "json").stdout)["loaders"]
    assert [(item["path"], item["status"], item["codes"]) for item in listed] == [
        ("plain.py", "ok", []),
        ("train.py", "fails", ["LDR103"]),
    ]


def test_rule_lists_and_explains(empty):
    assert [line.split()[0] for line in empty.dllint("rule").stdout.splitlines()] == list(RULES)
    page = empty.dllint("rule", "LDR101").stdout
    assert (
        page.startswith("# unpicklable-collate-fn (LDR101)") and RULES["LDR101"].explanation.strip() in page
    )
    assert empty.dllint("rule", "unpicklable-collate-fn").stdout == page
    assert page in empty.dllint("rule", "--all").stdout
    assert "\x1b[" in empty.dllint("rule", "LDR101", "--color", "always").stdout
    assert json.loads(empty.dllint("rule", "LDR002", "--output-format", "json").stdout)["opt_in"] is True


def test_diff_writes_nothing_and_fix_does_what_it_showed(empty):
    empty.write({"a.py": COLLATE, "copy/a.py": COLLATE})
    diff = empty.dllint("a.py", "--diff", "--unsafe-fixes")
    assert diff.returncode == 1 and diff.stderr == "Would fix 1 problem.\n"
    assert empty.read("a.py") == COLLATE
    done = empty.dllint("a.py", "--fix", "--unsafe-fixes")
    assert (done.returncode, done.stdout) == (
        0,
        "Fixed 1 problem.\nNo problems remain in 1 file.\n1 loader found, none unknown.\n",
    )
    added = [line[1:] for line in diff.stdout.splitlines()[2:] if line.startswith("+")]
    assert added and set(added) <= set(empty.read("a.py").splitlines())
    assert empty.dllint("a.py", "--diff", "--unsafe-fixes").returncode == 0
    assert empty.dllint("copy", "--fix", "--unsafe-fixes", "--exit-non-zero-on-fix").returncode == 1


def test_fixing_standard_input_prints_the_source_in_its_own_encoding(empty):
    source = ("# coding: latin-1\n# café\n" + COLLATE).replace("\n", "\r\n").encode("latin-1")
    empty.write({"a.py": source})
    arguments = ("--fix", "--unsafe-fixes", "--stdin-filename", "a.py")
    done = empty.dllint(*arguments, stdin=source)
    assert (done.returncode, (empty.root / "a.py").read_bytes()) == (0, source)
    assert b"lambda" not in done.stdout and b"caf\xe9\r\n" in done.stdout and b"Fixed 1" in done.stderr
    assert empty.dllint(*arguments, stdin=done.stdout).stdout == done.stdout


def test_verify_gives_a_verdict_from_real_torch(empty):
    pytest.importorskip("torch")
    empty.write({"a.py": COLLATE})
    done = empty.dllint("verify", "--keep", "kept", "--output-format", "concise")
    assert done.returncode == 1, done.stderr
    assert "[confirmed: slice]" in done.stdout and "Verdicts: 1 confirmed." in done.stdout
    assert list((empty.root / "kept").rglob("*.py"))


@pytest.mark.long
def test_a_refuted_finding_is_shown_but_does_not_fail_the_run(project):
    pytest.importorskip("torch")
    # Settings that are wrong about a type make a false alarm.
    project.settings("unpicklable-types = ['io.StringIO']")
    project.write({"dataset.py": "import io\n" + DATASET.replace("open(path)", "io.StringIO(path)")})
    assert project.codes() == [("dataset.py", "LDR103")]
    done = project.dllint("verify", "--output-format", "json", "--", sys.executable, "train.py")
    assert done.returncode == 0, done.stdout + done.stderr
    (found,) = json.loads(done.stdout)["findings"]
    assert (found["verdict"]["status"], found["verdict"]["evidence"]) == ("refuted", "program")
