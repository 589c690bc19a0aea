"""The output that the manual shows is what dllint prints."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from .pages import README, ROOT, code_blocks


def transcripts(*pages):
    for page in pages:
        for block in code_blocks(page.read_text(encoding="utf-8"), "console"):
            for command, output in re.findall(r"^\$ (dllint .*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
                # A verdict quotes Python's own error, whose wording changes between versions.
                if not command.startswith("dllint verify"):
                    yield pytest.param(command, output.strip(), id=f"{page.name}: {command}")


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


@pytest.mark.parametrize(("command", "shown"), list(transcripts(README, ROOT / "docs" / "usage.md")))
def test_shown_output_is_real(command, shown, tmp_path):
    shutil.copytree(ROOT / "fixtures" / "demo", tmp_path / "fixtures" / "demo")
    assert output_of(f"{command} --no-cache", tmp_path) == shown


@pytest.mark.long
def test_the_walk_to_spawn_is_real(tmp_path):
    pytest.importorskip("torch")
    folder = shutil.copytree(ROOT / "fixtures" / "porting", tmp_path / "porting")
    *steps, last = (step.values for step in transcripts(ROOT / "docs" / "spawn.md"))
    for command, shown in steps:
        assert output_of(command, folder) == shown
    corpora = folder / "corpora.py"
    corpora.write_text(corpora.read_text().replace("counts.keys()", "list(counts)"))
    assert output_of(last[0], folder) == last[1]
