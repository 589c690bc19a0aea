"""Finds the user's Python, and makes sure that it has torch."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence

from dllint.config import UsageError
from dllint.source.environment import detected

_PYTHON = re.compile(r"python[\d.]*t?(\.exe)?", re.IGNORECASE)
_PROGRAMS = "Scripts" if sys.platform == "win32" else "bin"
# No other environment stands in for these. conda's base is active in every shell, so it is not among them.
_CHOSEN_ON_PURPOSE = ("DLLINT_PYTHON", "VIRTUAL_ENV")
_CHECK_SECONDS = 60
# Finding torch takes no time, and importing it takes seconds.
_CHECK = """import sys
if sys.version_info < (3, 9): print("old")
else:
    sys.path[:] = [folder for folder in sys.path if folder]
    import importlib.util
    print("ready" if importlib.util.find_spec("torch") else "no torch")
"""


def command_with(command: Sequence[str], python: str | None, root: str) -> list[str]:
    """`--python` takes the place of a bare `python`, and runs a bare script."""
    program, *arguments = command
    # Windows starts no script by itself, though it calls every file executable.
    if program.lower().endswith(".py") and (sys.platform == "win32" or not os.access(program, os.X_OK)):
        return [_located(python) if python else interpreter_with_torch(None, None, root), program, *arguments]
    if python and _PYTHON.fullmatch(program):
        return [_located(python), *arguments]
    return list(command)


def interpreter_with_torch(python: str | None, command: Sequence[str] | None, root: str) -> str:
    """Raises `UsageError`. A launcher such as `torchrun` brings its own Python, so none need have torch."""
    is_launched = False
    if command and _PYTHON.fullmatch(os.path.basename(command[0])):
        if shutil.which(command[0]) is None:
            raise UsageError(f"cannot run `{command[0]}`: there is no such program")
        candidates = [_located(command[0])]
    elif python:
        candidates = [_located(python)]
    else:
        candidates, is_launched = _default_candidates(root), bool(command)
    problems = []
    for candidate in candidates:
        problems.append(_problem_with(candidate))
        if problems[-1] is None:
            return candidate
    if is_launched:
        return candidates[0]
    raise UsageError(f"{problems[0]}. Activate the project's environment, or name its Python with --python")


def _default_candidates(root: str) -> list[str]:
    candidates = []
    for name, chosen_by in detected(root):
        if found := _program_of(name):
            if chosen_by in _CHOSEN_ON_PURPOSE:
                return [found]
            candidates.append(found)
    on_path = shutil.which("python") or shutil.which("python3")
    return [*candidates, on_path] if on_path else candidates


def _program_of(python: str) -> str | None:
    """Finds the interpreter that a path, an environment's folder or a program's name stands for."""
    if os.path.isdir(python):
        found = shutil.which("python", path=os.pathsep.join((os.path.join(python, _PROGRAMS), python)))
    else:
        found = shutil.which(python)
    # Not the real path: a virtual environment's Python is a link.
    return found and os.path.abspath(found)


def _located(python: str) -> str:
    found = _program_of(python)
    if found is None:
        raise UsageError(f"--python: `{python}` is neither a program nor an environment's folder")
    return found


def _problem_with(python: str) -> str | None:
    try:
        run = subprocess.run(
            [python, "-B", "-c", _CHECK],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_CHECK_SECONDS,
        )
    except OSError as error:
        return f"cannot run {python}: {error.strerror}"
    except subprocess.TimeoutExpired:
        return f"{python} did not answer in {_CHECK_SECONDS} s"
    answers = {
        b"ready": None,
        b"no torch": f"running your code needs torch, and {python} does not have it",
        b"old": f"running your code needs Python 3.9 or newer, and {python} is older",
    }
    return answers.get(run.stdout.strip().rpartition(b"\n")[2], f"{python} is not a working Python")
