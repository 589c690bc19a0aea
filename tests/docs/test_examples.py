"""The output that the manual shows is what dllint prints."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from .pages import DOCS, PAGES, ROOT, code_blocks, name_of

# A line of its own in a transcript, which stands for one or more lines that are left out.
ELISION = "[...]"
# Each of these follows one project through its steps, and has a test of its own.
SPAWN, VALIDATION, TEAM = GUIDES = [
    DOCS / "guides" / f"{name}.md" for name in ("spawn", "validation", "team")
]


def transcripts(page):
    steps = []
    for block in code_blocks(page.read_text(encoding="utf-8"), "console"):
        before, *parts = re.split(r"^\$ (dllint .*)\n", block, flags=re.MULTILINE)
        assert not before, f"{name_of(page)} has a transcript that is not of dllint"
        steps += zip(parts[::2], map(str.strip, parts[1::2]), strict=True)
    return steps


def output_of(command, folder):
    path = os.pathsep.join((os.path.dirname(sys.executable), os.environ["PATH"]))
    done = subprocess.run(
        [sys.executable, "-m", *shlex.split(command)],
        cwd=folder,
        env={**os.environ, "PYTHONIOENCODING": "utf-8", "NO_COLOR": "1", "PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    return done.stdout.strip()


def matches(shown, output):
    lines = (r"(?:.*\n)+" if line == ELISION else re.escape(f"{line}\n") for line in shown.splitlines())
    return re.fullmatch("".join(lines), f"{output}\n") is not None


def follow(steps, folder):
    assert steps
    for command, shown in steps:
        output = output_of(command, folder)
        assert matches(shown, output), f"`{command}` now prints:\n{output}"


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")


def test_an_elision_stands_only_for_whole_lines():
    assert matches("a\n[...]\nd", "a\nb\nc\nd")
    assert not matches("a\n[...]\nb", "a\nb")
    assert not matches("a\n[...]\nd", "a\nb\ncd")
    assert not matches("a\n...\nc", "a\nbbb\nc")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in GUIDES and transcripts(page)], ids=name_of
)
def test_shown_output_is_real(page, tmp_path):
    shutil.copytree(ROOT / "fixtures" / "demo", tmp_path / "fixtures" / "demo")
    follow(transcripts(page), tmp_path)


def test_the_guide_for_a_team_is_real(tmp_path):
    follow(transcripts(TEAM), shutil.copytree(ROOT / "fixtures" / "demo", tmp_path / "demo"))


@pytest.mark.long
def test_the_guide_to_spawn_is_real(tmp_path):
    pytest.importorskip("torch")
    folder = shutil.copytree(ROOT / "fixtures" / "porting", tmp_path / "porting")
    *steps, last = transcripts(SPAWN)
    follow(steps, folder)
    edit(folder / "corpora.py", "counts.keys()", "list(counts)")
    follow([last], folder)


@pytest.mark.long
def test_the_guide_to_validation_is_real(tmp_path):
    pytest.importorskip("torch")
    folder = shutil.copytree(DOCS / "examples" / "validation", tmp_path / "validation")
    *steps, last = transcripts(VALIDATION)
    follow(steps, folder)
    edit(folder / "train.py", "images[320:]", "images[320:] / 255")
    edit(folder / "train.py", "with torch.no_grad():", "model.eval()\n        with torch.no_grad():")
    follow([last], folder)
