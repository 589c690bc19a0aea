"""A path means the same however it is spelt. Each test runs where the disk takes that spelling."""

import json
import os
import sys
import unicodedata

import pytest

import dllint
from dllint.index.disk import DiskResolver
from dllint.paths import stored_path

from .editor import open_editor
from .project import COLLATE, DATASET, TRAIN, TRAIN_WITHOUT_WORKERS

FOLDER = "Données Source"
LINES, MAIN = f"{FOLDER}/dataset.py", f"{FOLDER}/Training_Run.py"
FOUND = [(LINES, "LDR103")]


def short_names(path):
    if sys.platform != "win32":
        return path
    import ctypes

    buffer = ctypes.create_unicode_buffer(1000)
    ctypes.windll.kernel32.GetShortPathNameW(path, buffer, len(buffer))
    return buffer.value


def decomposed(path):
    return unicodedata.normalize("NFD", path)


@pytest.fixture
def project(empty):
    empty.write({LINES: DATASET, MAIN: TRAIN})
    return empty


@pytest.fixture(params=[str.swapcase, decomposed, short_names])
def respelt(request, project):
    """Another absolute path for a file of the project."""
    # Above the project, the folders of Linux may tell cases apart.
    kept = "" if sys.platform == "win32" else os.path.join(project.root.parent, "")

    def respell(name):
        return kept + request.param(str(project.root / name).removeprefix(kept))

    if respell(MAIN) == str(project.root / MAIN) or not os.path.exists(respell(MAIN)):
        pytest.skip("this file system has no such spelling")
    return respell


def test_files_and_folders(project, respelt):
    assert project.codes(respelt(MAIN)) == FOUND
    assert project.codes(respelt(FOLDER)) == FOUND
    assert "in 1 of 2 files" in project.dllint(respelt(LINES), LINES, respelt(FOLDER)).stdout
    assert [found.path for found in dllint.check(respelt(MAIN))] == [str(project.root / LINES)]


def test_the_working_directory(project, respelt):
    assert project.codes(folder=respelt(FOLDER)) == [("dataset.py", "LDR103")]


def test_standard_input_replaces_the_file(project, respelt):
    assert project.codes("--stdin-filename", respelt(MAIN), stdin=TRAIN) == FOUND
    assert project.codes("--stdin-filename", respelt(LINES), stdin=DATASET.replace("open(", "str(")) == []
    assert project.codes("--stdin-filename", os.path.join(respelt(FOLDER), "New.py"), stdin=COLLATE) == [
        (f"{FOLDER}/New.py", "LDR101")
    ]


def test_explain(project, respelt):
    assert f"{LINES}:6:41: LDR103" in project.dllint("explain", f"{respelt(MAIN)}:7").stdout


def test_flake8(project, respelt):
    assert project.flake8(respelt(LINES)).stdout.count("LDR103") == 1


def test_settings_for_some_files(project, respelt):
    assert project.codes("--exclude", respelt(FOLDER)) == []
    project.settings(f'per-file-ignores = {{"{LINES}" = ["LDR103"]}}')
    assert project.codes(respelt(LINES)) == []
    project.settings(f'exclude = ["{FOLDER}"]')
    assert project.codes("--force-exclude", respelt(LINES)) == []
    assert project.codes(respelt(LINES), respelt(MAIN)) == FOUND


def test_a_baseline(project, respelt):
    project.write({f"{FOLDER}/known.json": ""})
    known = respelt(f"{FOLDER}/known.json")
    project.dllint("--write-baseline", known, respelt(LINES))
    assert [entry["path"] for entry in json.loads(project.read(f"{FOLDER}/known.json"))["baseline"]] == [
        "dataset.py"
    ]
    assert project.codes("--baseline", known) == []
    project.write({MAIN: TRAIN_WITHOUT_WORKERS})
    assert "Wrote 0 findings" in project.dllint("--write-baseline", known, respelt(FOLDER)).stderr


def test_a_fix_keeps_the_files_name(project, respelt):
    project.write({MAIN: COLLATE})
    assert project.dllint("--fix", respelt(MAIN)).returncode == 0
    assert sorted(os.listdir(project.root / FOLDER)) == ["Training_Run.py", "dataset.py"]
    assert "lambda" not in project.read(MAIN)


def test_a_report_does_not_overwrite_source(project, respelt):
    assert "would overwrite" in project.dllint("--output-file", respelt(MAIN)).stderr
    assert project.read(MAIN) == TRAIN


async def test_the_server_answers_in_the_editors_spelling(project, respelt):
    lines, main = (type(project.root)(respelt(name)).as_uri() for name in (LINES, MAIN))
    async with open_editor(project) as editor:
        editor.open(lines, DATASET)
        editor.open(main, TRAIN)
        (shown,) = await editor.shown(lines)
        assert main in [related.location.uri for related in shown.related_information]
        editor.change(main, TRAIN_WITHOUT_WORKERS)
        assert await editor.codes(lines) == []


def test_an_import_keeps_to_its_case(empty):
    empty.write({"main.py": "", "nets/__init__.py": "", "nets/unet.py": "", "nets/vit/__init__.py": ""})
    resolver = DiskResolver([str(empty.root / "main.py")], [])
    package = str(empty.root / "nets" / "__init__.py")
    assert resolver.submodule(package, "unet") and resolver.submodule(package, "vit")
    assert not resolver.submodule(package, "Unet") and not resolver.submodule(package, "ViT")


def test_names_that_the_disk_tells_apart_stay_apart(empty):
    names = ["a.py", "A.py", "é.py", decomposed("é.py"), "É.py", "a~1.py"]
    empty.write(dict.fromkeys(names, ""))
    for name in os.listdir(empty.root):
        assert stored_path(str(empty.root / name)) == str(empty.root / name)


def test_patterns_and_baselines_hold_for_a_name_that_the_finder_wrote(empty):
    empty.write({"é.py": COLLATE})
    empty.dllint("--write-baseline", "known.json")
    (empty.root / "é.py").unlink()
    empty.write({decomposed("é.py"): COLLATE})
    assert len(empty.codes()) == 1
    assert empty.codes("--baseline", "known.json") == []
    assert empty.codes("--exclude", "é.py") == []
