"""Small projects, and ways to lint them."""

import json
import os
import subprocess
import sys
from pathlib import Path

from dllint.config import Options
from dllint.engine import Session

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"

LAMBDA = """\
from torch.utils.data import DataLoader


def build(data):
    return DataLoader(data, num_workers=2, collate_fn=lambda batch: batch)
"""
DATASET = """\
from torch.utils.data import Dataset


class Lines(Dataset):
    def __init__(self, path):
        self.stream = open(path)

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return index
"""
# A dataset that keeps what it is given.
ROWS = """\
class Rows(Dataset):
    def __init__(self, held=None):
        self.held = held

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return index
"""
TRAIN = """\
from torch.utils.data import DataLoader

from lines import Lines


def main():
    loader = DataLoader(
        Lines("lines.txt"),
        num_workers=2,
    )
    for batch in loader:
        print(batch)
"""
# One finding, LDR103, whose cause and loader are in different files.
PAIR = {"lines.py": DATASET, "train.py": TRAIN}


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": text} for text in cells], "nbformat": 4})


def lint(*paths, session=None, overlays=None, **settings):
    """Without the cache, unless the settings ask for it."""
    session = session or Session(Options({"jobs": 1, "no_cache": True, **settings}))
    result = session.analyse([str(path) for path in paths or ["."]], overlays=overlays)
    assert result.errors == []
    return result.findings


def brief(findings):
    return [(Path(os.path.relpath(item.path)).as_posix(), item.code) for item in findings]


def start(*arguments, program=("-m", "dllint"), **variables):
    return subprocess.Popen(
        [sys.executable, *program, *arguments],
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
    )


def finish(process):
    """The status, output and error output. It also waits for any child that still holds the pipes."""
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    return process.returncode, output, errors
