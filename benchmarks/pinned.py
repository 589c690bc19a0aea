"""Fetches the libraries in corpus.txt. They are only ever read, never installed or run."""

from __future__ import annotations

import argparse
import hashlib
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORK = HERE / ".work"
PINS = HERE / "corpus.txt"


def add_corpus_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--corpus",
        type=Path,
        metavar="DIR",
        help="a folder with one folder for each library (default: download those in corpus.txt)",
    )


def corpus_at(given: Path | None) -> Path:
    if given is None:
        return fetched(PINS, WORK)
    if not any(given.glob("*/**/*.py")):
        sys.exit(f"{given} has no folder with Python files in it")
    return given.resolve()


def fetched(pins: Path, work: Path) -> Path:
    corpus = work / f"corpus-{hashlib.sha256(pins.read_bytes()).hexdigest()[:8]}"
    if corpus.is_dir():
        return corpus
    work.mkdir(parents=True, exist_ok=True)
    print(f"Downloading the libraries in {pins.name}", file=sys.stderr)
    # It gets its name only when it is whole, so an interrupted download is not mistaken for a corpus.
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        wheels, unpacked = Path(scratch, "wheels"), Path(scratch, "unpacked")
        flags = ["--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
        pip = [sys.executable, "-m", "pip", "download", *flags, "-r", str(pins), "-d", str(wheels)]
        if subprocess.run(pip).returncode:
            sys.exit("pip could not download the corpus; --corpus DIR takes one that you have")
        for wheel in sorted(wheels.glob("*.whl")):
            with zipfile.ZipFile(wheel) as archive:
                scripts = [name for name in archive.namelist() if name.endswith(".py")]
                archive.extractall(unpacked / wheel.name.partition("-")[0].lower(), scripts)
        unpacked.rename(corpus)
    return corpus


def as_project(source: Path, target: Path) -> Path:
    """A copy of the Python files with default settings, out of reach of any settings or ignore file."""
    for script in scripts_in(source):
        copy = target / script.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(script, copy)
    (target / "dllint.toml").touch()
    return target


def scripts_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*.py") if path.is_file())


def lines_in(folder: Path) -> int:
    return sum(path.read_bytes().count(b"\n") for path in scripts_in(folder))
