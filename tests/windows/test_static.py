"""What only Windows does to a run of the linter. For letter case, see frontends/test_spellings.py."""

import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from frontends.editor import open_editor
from frontends.project import COLLATE, DATASET, ROOT, TRAIN, TRAIN_WITHOUT_WORKERS

from dllint.engine import Session
from dllint.engine.fixing import fix_paths

SCRIPTS = Path(sys.executable).parent
FOUND = [("dataset.py", "LDR103")]


@pytest.fixture
def other_drive(tmp_path):
    if ROOT.drive.upper() == tmp_path.drive.upper():
        pytest.skip("needs the checkout and the temporary folder on different drives")
    return ROOT


def test_the_launcher_lints_the_demo_with_a_pool(empty):
    demo = str(ROOT / "fixtures" / "demo")
    done = empty.run(SCRIPTS / "dllint.exe", demo, "-n", "-j", "2", "--output-format", "json")
    assert (done.returncode, done.stderr) == (1, "")
    codes = sorted(found["code"] for found in json.loads(done.stdout)["findings"])
    assert codes == ["LDR101", "LDR103", "LDR201", "LDR301", "LDR401"]


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_flake8_by_its_launcher(project, jobs):
    done = project.run(SCRIPTS / "flake8.exe", "--select=LDR", "--jobs", jobs)
    assert (done.returncode, done.stderr) == (1, "")
    (line,) = done.stdout.splitlines()
    assert line.startswith(".\\dataset.py:6:41: LDR103")


async def test_the_server_takes_the_uris_of_vs_code(project):
    def uri(name):
        drive, rest = project.uri(name).removeprefix("file:///").split(":")
        return f"file:///{drive.lower()}%3A{rest}"

    async with open_editor(project) as editor:
        editor.open(uri("dataset.py"), DATASET.replace("\n", "\r\n"))
        assert await editor.codes(uri("dataset.py")) == ["LDR103"]
        editor.open(uri("train.py"), TRAIN_WITHOUT_WORKERS)
        assert await editor.codes(uri("dataset.py")) == []
        editor.change(uri("train.py"), COLLATE.replace("\n", "\r\n"))
        fix, *_ = await editor.actions(uri("train.py"), 4, only=["quickfix"])
        fixed = editor.edited(uri("train.py"), fix)
    assert "lambda" not in fixed and fixed.count("\n") == fixed.count("\r\n")


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_a_fix_keeps_line_ends_and_encoding(empty, ending):
    source = f"# é😀\n{COLLATE}".replace("\n", ending).encode("utf-8-sig")
    empty.write({"train.py": source})
    piped = empty.dllint("--fix", "--stdin-filename", "train.py", stdin=source).stdout
    assert empty.dllint("--fix").returncode == 0
    fixed = empty.read("train.py")
    assert fixed.encode() == piped and fixed.startswith("\ufeff# é😀") and "lambda" not in fixed
    assert {line[len(line.rstrip("\r\n")) :] for line in fixed.splitlines(keepends=True)} == {ending}


@pytest.mark.parametrize("obstacle", ["open", "read-only"])
def test_a_file_that_cannot_be_replaced_is_left_whole(empty, obstacle):
    empty.write({"train.py": COLLATE})
    path = empty.root / "train.py"
    with path.open("rb") as held:
        if obstacle == "read-only":
            held.close()
            path.chmod(stat.S_IREAD)
        done = empty.dllint("--fix", "--no-cache")
    assert done.returncode == 1 and "warning: train.py" in done.stderr
    assert empty.read("train.py") == COLLATE
    assert sorted(os.listdir(empty.root)) == ["pyproject.toml", "train.py"]


def test_a_cache_that_another_run_is_reading_is_no_obstacle(project):
    assert project.codes() == FOUND
    cache = project.root / ".dllint_cache"
    before = sorted(cache.iterdir())
    project.write({"train.py": TRAIN_WITHOUT_WORKERS})
    with next(cache.glob("*-project.json")).open("rb"):
        assert project.codes() == []
    assert sorted(cache.iterdir()) == before
    assert project.codes() == []


def test_a_pipe_gets_utf8_and_no_colour(empty):
    empty.write({"数据.py": DATASET, "train.py": TRAIN.replace("dataset", "数据")})
    output = empty.dllint(PYTHONIOENCODING="").stdout
    assert "数据.py:6:41" in output and "é😀" in output and "\x1b" not in output


def test_a_reader_that_stops_early_is_no_error(project):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        done = subprocess.run(
            [sys.executable, "-m", "dllint", project.root], stdout=pipe, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (1, b"")


def test_backslashes_in_flags(project):
    project.write({"old/runs/a.py": COLLATE})
    assert project.codes("--exclude", ".\\old\\runs\\") == FOUND
    assert project.codes("--per-file-ignores", f"{project.root}\\old\\runs\\*.py:LDR101") == FOUND


@pytest.mark.parametrize("flags", [["--force-exclude"], ["--per-file-ignores", "b.py:LDR101"]])
def test_a_project_on_another_drive(empty, other_drive, flags):
    empty.write({"a.py": COLLATE, "old/c.py": COLLATE})
    found = empty.codes(str(empty.root), "--isolated", "--exclude", "old", *flags, folder=other_drive)
    assert found == [((empty.root / "a.py").as_posix(), "LDR101")]


@pytest.mark.parametrize("form", ["full", "lsp", "sarif", "github", "gitlab"])
def test_a_report_on_another_drive(project, other_drive, form):
    done = project.dllint(str(project.root), "--output-format", form, folder=other_drive)
    assert (done.returncode, done.stderr) == (1, "") and "LDR103" in done.stdout


def test_a_baseline_on_another_drive(project, other_drive):
    with tempfile.TemporaryDirectory(dir=other_drive) as folder:
        known = os.path.join(folder, "known.json")
        assert project.dllint("--write-baseline", known).returncode == 0
        assert project.codes("--baseline", known) == []


def test_a_config_that_code_names_in_another_case_is_reported_under_its_own_name(empty):
    reader = """\
import yaml
from torch.utils.data import DataLoader

settings = yaml.safe_load(open("CONFIGS/Train.yaml"))
DataLoader([1], **settings["loader"])
"""
    empty.write({"train.py": reader, "configs/train.yaml": "loader:\n  num_worker: 2\n"})
    assert [path for path, _ in empty.codes("configs")] == ["configs/train.yaml"]


def test_a_projects_own_git_exe_is_not_run(project):
    # This launcher runs whichever flake8 it finds on PYTHONPATH.
    shutil.copy(SCRIPTS / "flake8.exe", project.root / "git.exe")
    project.write({".git/HEAD": "", "venv/flake8/__init__.py": "open('ran', 'w')"})
    path = str(project.root / "venv")
    assert project.codes(PYTHONPATH=path) == FOUND
    assert not (project.root / "ran").exists()
    project.run(sys.executable, "-c", "import subprocess; subprocess.run(['git'])", PYTHONPATH=path)
    assert (project.root / "ran").exists()


def test_an_old_file_that_is_saved_during_the_analysis_gets_no_stale_edits(empty):
    empty.write({"train.py": COLLATE})
    # Until its time of creation, which Windows gives as `st_ctime`, is no longer recent.
    time.sleep(3)

    def save_once(findings):
        if empty.read("train.py") == COLLATE:
            empty.write({"train.py": "# mine\n" + COLLATE})
        return findings

    fix_paths(Session(), [str(empty.root)], unsafe=False, write=True, keep=save_once)
    assert empty.read("train.py").startswith("# mine\n") and "collate_fn=_collate)" in empty.read("train.py")
