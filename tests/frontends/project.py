"""Small projects on disk, and the commands that users run in them."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests import warm

ROOT = Path(__file__).resolve().parents[2]

# `open` is at column 41 in code points, 42 in UTF-16 units and 45 in UTF-8 bytes.
DATASET = """\
from torch.utils.data import Dataset


class Lines(Dataset):
    def __init__(self, path):
        self.mood = "é😀"; self.stream = open(path)

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return self.stream.readline()
"""
TRAIN = """\
from torch.utils.data import DataLoader

from dataset import Lines


def main():
    loader = DataLoader(Lines("lines.txt"), num_workers=2)
    for batch in loader:
        print(batch)


if __name__ == "__main__":
    main()
"""
TRAIN_WITHOUT_WORKERS = TRAIN.replace("num_workers=2", "num_workers=0")
COLLATE = """\
from torch.utils.data import DataLoader


def main():
    loader = DataLoader([1, 2], num_workers=2, collate_fn=lambda batch: batch[::-1])
    for batch in loader:
        print(batch)


if __name__ == "__main__":
    main()
"""
# Only a warning, since it takes an option to turn the workers on.
OPTIONAL_WORKERS = """\
from torch.utils.data import DataLoader


def make_loader(data, workers=0):
    return DataLoader(data, num_workers=workers, collate_fn=lambda batch: batch)
"""
NO_INDEX = """\
from torch.utils.data import Dataset


class Noise(Dataset):
    def __getitem__(self):
        return 0
"""


def notebook(*cells):
    """A cell that starts with `# ` is Markdown."""
    listed = [
        {"cell_type": "markdown" if text.startswith("# ") else "code", "metadata": {}, "source": text}
        for text in cells
    ]
    return json.dumps({"cells": listed, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1)


def environment(**changes):
    ours = ("NO_COLOR", "FORCE_COLOR", "CLICOLOR_FORCE", "GIT_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return {**inherited, "PYTHONIOENCODING": "utf-8", "TERM": "xterm", **changes}


class Project:
    def __init__(self, root):
        self.root = root

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode() if isinstance(text, str) else text)

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def uri(self, name):
        return (self.root / name).as_uri()

    def settings(self, text):
        self.write({"pyproject.toml": f"[tool.dllint]\n{text}\n"})

    def run(self, *command, stdin="", folder=".", **variables):
        return subprocess.run(
            command,
            cwd=self.root / folder,
            env=environment(**variables),
            input=stdin,
            capture_output=True,
            encoding="utf-8" if isinstance(stdin, str) else None,
        )

    def run_module(self, *words, stdin="", folder=".", **variables):
        if any(name.startswith(("PYTHON", "LC_", "LANG")) for name in variables):
            # Python reads these as it starts.
            return self.run(sys.executable, "-m", *words, stdin=stdin, folder=folder, **variables)
        options = {"cwd": self.root / folder, "env": environment(**variables), "text": isinstance(stdin, str)}
        return warm.LINTER.run(["-m", *words], input=stdin, **options)

    def dllint(self, *arguments, **options):
        return self.run_module("dllint", *arguments, **options)

    def flake8(self, *arguments, **options):
        return self.run_module("flake8", "--select=LDR", *arguments, **options)

    def findings(self, *arguments, **options):
        done = self.dllint(*arguments, "--output-format", "json", **options)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)["findings"]

    def codes(self, *arguments, **options):
        return [(found["path"], found["code"]) for found in self.findings(*arguments, **options)]
