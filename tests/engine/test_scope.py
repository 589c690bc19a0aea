"""Which files are read and which reported, and the public `check`."""

import gc

import pytest

import dllint

from .tools import DATASET, LAMBDA, PAIR, TRAIN, brief, lint, notebook, write

FOUND = [("lines.py", "LDR103")]


def test_naming_the_cause_or_the_loader_gives_the_same_finding(root):
    write(root, {**PAIR, "other.py": "import lines\n"})
    assert brief(lint()) == FOUND
    assert lint("lines.py") == lint("train.py") == lint("train.py", ".", "./lines.py") == lint()
    assert lint("other.py") == []


def test_a_named_folder_still_sees_the_rest_of_its_project(root):
    write(root, {"lines.py": DATASET, "scripts/train.py": TRAIN, "scripts2/a.py": LAMBDA})
    assert brief(lint("scripts")) == FOUND


def test_a_lone_file_sees_its_siblings_and_the_packages_that_they_import(bare):
    write(bare, {"train.py": TRAIN, "lines/__init__.py": "from .text import *", "lines/text.py": DATASET})
    assert brief(lint("train.py")) == [("lines/text.py", "LDR103")]
    (bare / "train.py").unlink()
    unsaved = {str(bare / "train.py"): TRAIN}
    assert brief(lint("train.py", overlays=unsaved)) == [("lines/text.py", "LDR103")]


def test_a_lone_file_keeps_its_siblings_when_one_above_it_is_named_too(bare):
    write(bare, {"a.py": "", "sub/train.py": TRAIN, "sub/lines.py": DATASET})
    assert brief(lint("a.py", "sub/train.py")) == brief(lint("sub/train.py")) == [("sub/lines.py", "LDR103")]


def test_a_named_notebook_may_have_its_suffix_in_capitals(root):
    write(root, {"A.IPYNB": notebook(LAMBDA)})
    assert brief(lint("A.IPYNB")) == [("A.IPYNB", "LDR101")]


def test_a_named_file_needs_no_suffix(root):
    write(root, {"train": LAMBDA})
    assert (lint(), brief(lint("train"))) == ([], [("train", "LDR101")])


@pytest.mark.parametrize("named", ["old/a.py", "old"])
@pytest.mark.parametrize(
    "files",
    [{"dllint.toml": 'exclude = ["old"]'}, {"dllint.toml": 'exclude = ["old/**"]'}, {".gitignore": "old/"}],
)
def test_what_is_left_out_is_checked_when_it_is_named(root, named, files):
    write(root, {"old/a.py": LAMBDA, ".git/HEAD": "", **files})
    assert lint() == []
    assert brief(lint(named)) == [("old/a.py", "LDR101")]
    assert lint(named, exclude=["old"], force_exclude=True) == []


def test_a_folder_with_settings_is_a_project_of_its_own(root):
    write(root, {"a.py": LAMBDA, "sub/a.py": LAMBDA, "sub/deep/a.py": LAMBDA, "sub/deep/dllint.toml": ""})
    write(root, {"sub/dllint.toml": 'ignore = ["LDR101"]'})
    assert brief(lint()) == [("a.py", "LDR101"), ("sub/deep/a.py", "LDR101")]


def test_broken_settings_matter_only_where_they_apply(root):
    write(root, {"a.py": LAMBDA, "sub/dllint.toml": "select = ["})
    assert brief(lint("a.py")) == [("a.py", "LDR101")]
    with pytest.raises(dllint.UsageError, match="not valid TOML"):
        lint()


def test_check_takes_one_path_or_many_and_settings_in_either_form(root):
    write(root, {**PAIR, "quiet.toml": 'ignore = ["LDR103"]'})
    for paths in (".", root, [root / "train.py"], iter(["lines.py"])):
        assert brief(dllint.check(paths)) == FOUND
    assert dllint.check([]) == []
    assert dllint.check(".", root / "quiet.toml") == []
    assert dllint.check(".", {"ignore": ["LDR103"], "cache-dir": root / "cache"}) == []
    assert (root / "cache").is_dir()


def test_check_is_silent_and_leaves_the_collector_on(root, capfd):
    write(root, {"a.py": LAMBDA + "PATTERN = '\\d'\nDataLoader(PATTERN)\n"})
    (finding,) = dllint.check(".")
    assert isinstance(finding, dllint.Finding)
    assert capfd.readouterr() == ("", "")
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("paths", "config", "message"),
    [
        ("missing.py", None, "missing.py: no such file"),
        ("a\0b", None, "no such file"),
        (".", "missing.toml", "cannot read"),
        (".", {"selct": []}, "did you mean `select`"),
        (".", {"select": ["LDR999"]}, "no rule `LDR999`"),
        ([], {"select": ["LDR999"]}, "no rule `LDR999`"),
        (".", {"per_file_ignores": {"a.py": ["E501"]}}, "no rule `E501`"),
        (".", {"per_file_ignores": {"a\\": ["LDR101"]}}, "not a valid file pattern"),
    ],
)
def test_a_mistake_is_an_error_even_with_no_files(root, paths, config, message):
    with pytest.raises(dllint.UsageError, match=message):
        dllint.check(paths, config)


def test_naming_a_file_that_the_value_only_passes_through(root):
    files = {
        "train.py": "from torch.utils.data import DataLoader\nfrom passing import wrap\n\n"
        "def make():\n    return DataLoader(wrap(), num_workers=2)\n",
        "passing.py": "from rows import Rows\n\ndef wrap():\n    return Rows()\n",
        "rows.py": "class Rows(list):\n    def __init__(self):\n        self.log = open('log')\n",
        "other.py": "import rows\n",
    }
    write(root, files)
    assert brief(lint("passing.py")) == [("rows.py", "LDR103")]
    assert lint("other.py") == []
