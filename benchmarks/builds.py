"""Builds of dllint: the one in use, and others from this checkout's history."""

from __future__ import annotations

import compileall
import io
import subprocess
import sys
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from measuring import Run, measure

CHECKOUT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Build:
    """It has a cache of its own for each project, so that builds can take turns on the same files."""

    variables: Mapping[str, str]
    caches: Path

    def cache(self, project: Path) -> Path:
        return self.caches / project.name

    def environment(self, project: Path) -> dict[str, str]:
        return {**self.variables, "DLLINT_CACHE_DIR": str(self.cache(project))}

    def measure(self, command: Sequence[str], project: Path) -> Run:
        return measure(command, project, self.environment(project))


def compile_build_in_use() -> None:
    """As the others are: under `PYTHONDONTWRITEBYTECODE`, it alone would be compiled in every run."""
    compileall.compile_dir(str(files("dllint")), quiet=2)


def build_at(commit: str, folder: Path) -> dict[str, str]:
    """Unpacks it there, and gives the environment in which `python -m dllint` is that build."""
    archive = subprocess.run(
        ["git", "archive", "--format=zip", commit, "dllint"], cwd=CHECKOUT, capture_output=True
    )
    if archive.returncode:
        sys.exit(f"git cannot give dllint at {commit}: {archive.stderr.decode().strip()}")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    compileall.compile_dir(folder, quiet=2)
    return {"PYTHONPATH": str(folder)}
