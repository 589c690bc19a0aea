import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest

from dllint.cli import main

ROOT = Path(__file__).parents[2]
RELEASE = json.loads(Path(__file__).with_name("0.2.0.json").read_text(encoding="utf-8"))
DLLINT = (sys.executable, "-m", "dllint")
# What fixtures/released/small gives by default: two errors and a warning.
LAMBDA, TYPO, HANDLE = ("train.py", "LDR101"), ("typo.py", "LDR501"), ("vendor/lib/records.py", "LDR103")
USUAL = {LAMBDA, TYPO, HANDLE}

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="forks to save importing torch")
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs torch")


class Project:
    """A copy of a folder in fixtures/released."""

    def __init__(self, name, folder):
        leftovers = shutil.ignore_patterns(".dllint_cache", "__pycache__")
        self.root = shutil.copytree(
            ROOT / "fixtures/released" / name, folder.resolve() / name, ignore=leftovers
        )

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def write(self, name, text):
        (self.root / name).write_text(text, encoding="utf-8")

    def run(self, *words, status, program=None, stdin="", terminal=False, **variables):
        """Starts `program`, or else runs dllint in this process."""
        if program is None:
            done = self._call_main(words, stdin, terminal, environment(**variables))
        else:
            done = subprocess.run(
                [*program, *words],
                cwd=self.root,
                env=environment(**variables),
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                timeout=300,
            )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def _call_main(self, words, stdin, terminal, variables):
        source, out, err = (
            io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8") for text in (stdin, "", "")
        )
        out.isatty = lambda: terminal
        with (
            chdir(self.root),
            mock.patch.dict(os.environ, variables, clear=True),
            mock.patch.multiple(sys, stdin=source, stdout=out, stderr=err),
        ):
            status = main(words)
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(words, status, out.read(), err.read())

    def json(self, *words, status=1, **options):
        return json.loads(self.run(*words, "--output-format", "json", status=status, **options).stdout)

    def found(self, *words, **options):
        return {(item["path"], item["code"]) for item in self.json(*words, **options)["findings"]}


def environment(**variables):
    # Under a git hook, git's variables would point at this repository.
    unwanted = (*RELEASE["environment"], "GIT_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    return {**inherited, "PYTHONIOENCODING": "utf-8", **variables}


def fields_of(data, path="$"):
    """Each field's path and type, such as `("$.findings[].line", "int")`."""
    yield path, "null" if data is None else type(data).__name__
    if isinstance(data, dict):
        for key, value in data.items():
            yield from fields_of(value, f"{path}.{key}")
    elif isinstance(data, list):
        for item in data:
            yield from fields_of(item, f"{path}[]")


def assert_has_released_fields(data, report):
    released = {path: kinds.split("|") for path, kinds in RELEASE["json"][report].items()}
    fields = set(fields_of(data))
    assert released.keys() - {path for path, _ in fields} == set()
    assert {(path, kind) for path, kind in fields if path in released and kind not in released[path]} == set()


def every_flag(command, without):
    """Each flag of the command in each spelling and with each choice. The last choice wins."""
    values = {
        "--per-file-ignores": "a.py:LDR101",
        "--jobs": "1",
        "--timeout": "60",
        "--python": sys.executable,
    }
    values |= {"--config": "dllint.toml", "--baseline": "baseline.json", "--stdin-filename": "empty.py"}
    values |= dict.fromkeys(["--select", "--extend-select", "--ignore"], "LDR101")
    values |= dict.fromkeys(["--loader-classes", "--unpicklable-types"], "ourlib.Thing")
    words = []
    for flag, takes in RELEASE["commands"][command].items():
        spellings = flag.split()
        if spellings[-1] in (*without, "--help", "--version"):
            continue
        for spelling in spellings:
            if takes == "nothing":
                words.append(spelling)
            else:
                for value in [values.get(spellings[-1], spellings[-1][2:])] if takes == "a value" else takes:
                    words += [spelling, value]
    return words
