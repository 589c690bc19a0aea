"""Packages and files behind symbolic links."""

import os

import pytest

from .tools import DATASET, LAMBDA, TRAIN, brief, finish, lint, start, write

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs links")
TRAIN_FROM_PACKAGE = TRAIN.replace("from lines", "from common.lines")


@pytest.mark.parametrize("named", [".", "train.py"])
@pytest.mark.parametrize("files", [{}, {"dllint.toml": ""}])
def test_a_package_outside_the_project(bare, named, files):
    write(bare, {"train.py": TRAIN_FROM_PACKAGE, "../library/lines.py": DATASET, **files})
    (bare / "common").symlink_to("../library")
    (finding,) = lint(named)
    assert brief([finding]) == [("common/lines.py", "LDR103")]
    assert finding.places("loader")[0].path == str(bare / "train.py")


@pytest.mark.parametrize(
    ("train", "link", "target"),
    [(TRAIN_FROM_PACKAGE, "common", "../lib"), (TRAIN, "lines.py", "../lib/lines.py")],
)
def test_imports_follow_a_link_within_the_project_and_so_does_the_cache(root, train, link, target):
    write(root, {"run/train.py": train, "lib/lines.py": DATASET})
    assert not any(finding.places("loader") for finding in lint(no_cache=False))
    (root / "run" / link).symlink_to(target)
    (finding,) = lint(no_cache=False)
    assert brief([finding]) == [("lib/lines.py", "LDR103")] and finding.places("loader")


def test_a_file_with_two_names_is_reported_once_and_under_either(root):
    write(root, {"lib/a.py": LAMBDA, "run/other.py": "", "inner/dllint.toml": ""})
    (root / "run/b.py").symlink_to("../lib/a.py")
    (root / "inner/lib").symlink_to("../lib")
    for paths in (["."], ["run"], ["run/b.py", "lib/a.py"], [".", "run/b.py"]):
        assert brief(lint(*paths)) == [("lib/a.py", "LDR101")]
    assert brief(lint("run/b.py")) == [("run/b.py", "LDR101")]


def test_a_fix_follows_a_link_out_only_when_the_link_is_named(root):
    write(root, {"../library/a.py": LAMBDA, "../b.py": LAMBDA})
    (root / "common").symlink_to("../library")
    (root / "b.py").symlink_to("../b.py")
    status, _, errors = finish(start("--fix", "--no-cache"))
    assert status == 1 and errors.count("not among the paths given") == 2
    assert (root / "common/a.py").read_text() == (root / "b.py").read_text() == LAMBDA
    assert finish(start("--fix", "--no-cache", "common", "b.py"))[0] == 0


@pytest.mark.parametrize("flags", [["--exclude", "lib/old"], ["--per-file-ignores", "lib/old/*:LDR101"]])
def test_flags_hold_for_a_path_that_reaches_the_working_directory_through_a_link(bare, flags):
    """As on macOS, where `$PWD` in /tmp or /var is not what `os.getcwd` gives."""
    write(bare, {"lib/old/a.py": LAMBDA, "vendor/x/lines.py": DATASET, "train.py": TRAIN})
    (link := bare.parent / "link").symlink_to(bare.parent)
    _, output, _ = finish(
        start(str(link / bare.name), "--src", "vendor/x", "--output-format=concise", *flags)
    )
    assert "LDR103 `dataset.stream`" in output and "LDR101" not in output
