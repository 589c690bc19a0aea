"""`dllint loaders --strict`, and what may follow `--`."""

import json
import sys

import pytest

from .project import COLLATE

UNKNOWN = """\
from torch.utils.data import DataLoader
import zoo


def main():
    first = DataLoader(zoo.Frames(), num_workers=2)  # first
    second = DataLoader(
        zoo.Clips(),
        num_workers=2,  # second
    )
"""
ACCEPT = "# dllint: ignore[unknown-loader]"
RAN = 'open("ran", "w")\n'


def gate(project, text):
    project.write({"train.py": text})
    done = project.dllint("loaders", "--strict", "--output-format", "json")
    assert project.dllint("loaders").returncode == 0
    return done.returncode, [(row["status"], row["accepted"]) for row in json.loads(done.stdout)["loaders"]]


def test_each_unknown_loader_needs_a_comment_of_its_own(empty):
    assert gate(empty, UNKNOWN) == (1, [("unknown", False)] * 2)
    assert ACCEPT in empty.dllint("loaders", "--strict").stdout
    one = UNKNOWN.replace("# first", ACCEPT)
    assert gate(empty, one) == (1, [("unknown", True), ("unknown", False)])
    assert gate(empty, one.replace("# second", "# noqa: LDR101"))[0] == 1
    assert gate(empty, one.replace("# second", ACCEPT)) == (0, [("unknown", True)] * 2)
    assert "unknown, accepted" in empty.dllint("loaders").stdout
    assert empty.codes("--select", "LDR002") == []


def test_a_failing_loader_passes_only_if_its_findings_are_suppressed(empty):
    assert gate(empty, COLLATE) == (1, [("fails", False)])
    assert gate(empty, COLLATE.replace("[::-1])", f"[::-1])  {ACCEPT}")) == (1, [("fails", False)])
    assert gate(empty, COLLATE.replace("[::-1])", "[::-1])  # noqa: LDR101")) == (0, [("fails", True)])


def test_sound_loaders_and_none_pass(empty):
    assert gate(empty, COLLATE.replace("num_workers=2", "num_workers=0")) == (0, [("ok", False)])
    assert gate(empty, "") == (0, [])


@pytest.mark.parametrize("paths", [["train.py"], ["test"], ["test", "train.py"], ["tool"]])
def test_paths_after_two_dashes_are_listed_and_not_run(empty, paths):
    script = f"#!{sys.executable}\n{RAN}{COLLATE}"
    empty.write({"train.py": script, "tool": script, "test/a.py": script})
    for name in ("train.py", "tool"):
        (empty.root / name).chmod(0o755)
    done = empty.dllint("loaders", "--", *paths)
    assert done.returncode == 0 and "Class" not in done.stdout and done.stderr.count("Running") == 0
    assert not (empty.root / "ran").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--", "train.py", "--epochs", "1"], "put `python` before it"),
        (["--", "no-such-program", "train.py"], "cannot run `no-such-program`"),
        (["--timeout", "5"], "are for a command"),
        (["-", "--", "python", "train.py"], "standard input"),
    ],
)
def test_bad_usage_names_its_cause(empty, words, cause):
    empty.write({"train.py": RAN})
    done = empty.dllint("loaders", *words)
    assert done.returncode == 2 and cause in done.stderr


def test_the_last_line_of_check_counts_what_is_unknown(empty):
    loader = "DataLoader(vendor.rows(), num_workers=2)"
    head = "import vendor\nfrom torch.utils.data import DataLoader\n\n\ndef make():\n    return "
    empty.write({"a.py": f"{head}{loader}\n", "b.py": f"{head}DataLoader([1])\n", "c.py": "import torch\n"})
    done = empty.dllint()
    assert done.returncode == 0
    assert done.stdout.splitlines()[-1].startswith("2 loaders found, 1 unknown. `dllint loaders` says why")
    assert empty.dllint("c.py").stdout.splitlines()[-1] == "No loaders were found."
