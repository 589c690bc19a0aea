"""The tools that dllint is timed beside. Each runs with its default settings."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

from measuring import Run, measure
from pinned import WORK, scripts_in

TY = "ty==1.5.0"
PYREFLY = "pyrefly==1.5.3"
TORCHFIX = "torchfix==0.7.0"


def run_ruff(project: Path) -> Run:
    # `python -m ruff` would add Python's start to ruff's time.
    from ruff.__main__ import find_ruff_bin

    return measure([os.fspath(find_ruff_bin()), "check", "--isolated", "--no-cache"], project)


def run_ty(project: Path) -> Run:
    program, python = _installed(TY)
    # It would leave out a package named `dist`, and MMEngine has one.
    flags = ["--verbose", "--output-format=concise", "--exclude=!**/dist/", "--python", python]
    run = measure([program, "check", *flags, "."], project)
    _expect(TY, run, r"^Found \d+ diagnostic|^All checks passed")
    _expect_every_file(TY, run, r"Indexed (\d+) file", project)
    return run


def run_pyrefly(project: Path) -> Run:
    program, python = _installed(PYREFLY)
    flags = ["--summary=full", "--output-format=min-text", "--python-interpreter-path", python]
    run = measure([program, "check", *flags, "."], project)
    _expect_every_file(PYREFLY, run, r"INFO ([\d,]+) modules? .* took ", project)
    return run


def run_torchfix(project: Path) -> Run:
    _, python = _installed(TORCHFIX)
    run = measure([python, "-m", "torchfix", "."], project)
    _expect(TORCHFIX, run, "Finished checking")
    return run


def _expect(tool: str, run: Run, pattern: str) -> re.Match[str]:
    """Stops the benchmark unless the tool said this: one that gives up early is fast."""
    said = re.search(pattern, f"{run.errors}\n{run.output}", re.MULTILINE)
    if not said:
        sys.exit(f"{tool} did not finish:\n{run.errors[-2000:]}")
    return said


def _expect_every_file(tool: str, run: Run, count_pattern: str, project: Path) -> None:
    checked = int(_expect(tool, run, count_pattern)[1].replace(",", ""))
    present = len(scripts_in(project))
    if checked != present:
        sys.exit(f"{tool} checked {checked:,} of the {present:,} files; --only chooses other rows")


def _installed(pin: str) -> tuple[str, str]:
    """The program and the Python of an environment of its own.

    TorchFix pins an older LibCST and is a flake8 plugin too, and a type checker would read the torch of ours.
    """
    folder = WORK / pin.replace("==", "-")
    program, python = folder / "bin" / pin.partition("==")[0], str(folder / "bin" / "python")
    if not program.exists():
        for command in (
            [sys.executable, "-m", "venv", "--clear", str(folder)],
            [python, "-m", "pip", "install", "--quiet", pin],
        ):
            if subprocess.run(command, stdout=sys.stderr).returncode:
                sys.exit(f"{pin} could not be installed; --only chooses other rows")
    return str(program), python
