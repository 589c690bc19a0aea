"""`--diff`, applied by the real tools, gives the bytes that `--fix` writes."""

import os
import shutil
import subprocess
import sys

import pytest

from ..tools import save
from .test_fixing import HEAD, SOURCE, notebook, posix_only

CELL = "list(DataLoader(['é'], num_workers=1, collate_fn=lambda batch: batch[0]))"
FILES = {
    "mark.py": SOURCE.replace("make():", "make(k):").replace('"é"', "k").encode("utf-8-sig"),
    "latin.py": f"# coding: latin-1\n{SOURCE}".encode("latin-1"),
    "japanese.py": f"# coding: shift_jis\n{SOURCE}".replace("é", "表").encode("shift_jis"),
    "crlf.py": SOURCE.replace("\n", "\r\n").encode(),
    "cr.py": SOURCE.replace("\n", "\r").encode(),
    "mixed.py": SOURCE.replace("\n", "\r\n", 1).replace("\n\n\n", "\n\r\r\n").encode(),
    "unended.py": SOURCE.rstrip().encode(),
    "feed.py": SOURCE.replace("\n\n\n", "\n\f\n# \x1c\u2028\n").encode(),
    "my data/größe 2.py": SOURCE.encode(),
    "größe.py": SOURCE.encode(),
    "lines.ipynb": notebook(HEAD, CELL, indent=1, ensure_ascii=False).encode(),
    "dense.ipynb": notebook(HEAD, CELL).rstrip().encode("utf-8-sig"),
}
if os.name == "posix":
    FILES['a"\\\tb.py'] = SOURCE.encode()
TOOLS = [["patch", "-p0", "-F0"], ["git", "-c", "core.autocrlf=false", "apply", "-p0"]]


def dllint(folder, *arguments, stdin=b""):
    command = [sys.executable, "-m", "dllint", "--no-cache", "--isolated", *arguments]
    return subprocess.run(command, cwd=folder, input=stdin, capture_output=True, timeout=120)


def filled(folder):
    for name, data in FILES.items():
        save(folder, data, name)
    return folder


def contents(folder):
    return {name: (folder / name).read_bytes() for name in FILES}


def apply(tool, folder, diff):
    if shutil.which(tool[0]) is None:
        pytest.skip(f"needs {tool[0]}")
    done = subprocess.run(tool, cwd=folder, input=diff, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def diff_and_fixed(tmp_path_factory):
    folder = filled(tmp_path_factory.mktemp("diffs"))
    diff = dllint(folder, "--diff", ".").stdout
    assert dllint(folder, "--fix", ".").returncode == 0
    return diff, contents(folder)


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool[0])
def test_the_diff_gives_what_fixing_writes(tool, diff_and_fixed, tmp_path):
    diff, fixed = diff_and_fixed
    apply(tool, filled(tmp_path), diff)
    assert contents(tmp_path) == fixed
    assert not [name for name in FILES if fixed[name] == FILES[name]]


def test_an_output_file_gets_the_same_bytes(diff_and_fixed, tmp_path):
    dllint(filled(tmp_path), "--diff", ".", "--output-file", "fix.diff")
    assert (tmp_path / "fix.diff").read_bytes() == diff_and_fixed[0]


def test_standard_input_is_compared_in_its_own_encoding(diff_and_fixed, tmp_path):
    diff = dllint(tmp_path, "--diff", "--stdin-filename", "latin.py", stdin=FILES["latin.py"]).stdout
    assert diff.startswith(b"--- latin.py\n") and diff in diff_and_fixed[0]


@posix_only
def test_the_diff_names_the_file_behind_a_link(tmp_path):
    path = save(tmp_path, SOURCE, "real/train.py")
    (tmp_path / "link.py").symlink_to(path)
    apply(TOOLS[0], tmp_path, dllint(tmp_path, "--diff", "link.py").stdout)
    assert b"def _collate" in path.read_bytes()


def test_a_diff_for_reading_is_text_that_no_terminal_acts_on(tmp_path):
    save(tmp_path, f"# coding: latin-1\n{SOURCE}".replace("é", "é\x1b[2J").encode("latin-1"))
    shown = dllint(tmp_path, "--diff", "--color", "always", ".").stdout
    assert b"\\x1b[2J" in shown and b"\x1b[2J" not in shown
