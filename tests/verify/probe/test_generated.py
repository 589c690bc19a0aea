"""Runs random programs with and without dllint, and compares what they print and write.

DLLINT_TEST_RUNS sets the seeds, as in `0-200`.
"""

import json
import os
import subprocess
import sys

import pytest

from tests.verify.probe.generated import program
from tests.verify.tools import write

pytestmark = pytest.mark.long
SEEDS = range(*map(int, os.environ.get("DLLINT_TEST_RUNS", "0-8").split("-")))
WAYS = ("verify", "loaders", "check_loader", "pytest")
SUITE = "import main\n\ndef test_it():\n    main.main()\n"
PYTEST = ("-m", "pytest", "--capture=no", "-p", "no:cacheprovider", "-q")


def run(folder, text, *words, **variables):
    write(folder, {"main.py": text, "test_main.py": SUITE})
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **variables}
    done = subprocess.run(
        [sys.executable, *words], cwd=folder, env=environment, capture_output=True, text=True
    )
    files = {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")
    }
    return done, files


def under_dllint(way, folder, text):
    """The files, and whether dllint met both loaders."""
    if way == "check_loader":
        done, files = run(folder, text, "main.py", CHECK="1")
        assert done.returncode == 0, done.stderr
        return files, done.stderr.count("checked") == 2
    if way == "pytest":
        done, files = run(folder, text, *PYTEST, "--dllint-spawn", UNDER_TEST="1")
        said = done.stdout + done.stderr
        assert "LDR003" not in said
        return files, f"dllint tried {2 - said.count(' was not tried, as ')} loader" in said
    words = (way, "--no-cache", "--output-format=json", "--timeout=600", "--", sys.executable, "main.py")
    done, files = run(folder, text, "-m", "dllint", *words)
    # Both loaders may be such that they cannot be tried.
    assert done.returncode in (0, 1) or "error: no loader was tested, as it" in done.stderr, done.stderr
    # A worker runs a script without a guard again, and may really die of that.
    assert "LDR003" not in done.stdout or "__main__" not in text
    report = json.loads(done.stdout)
    if way == "verify":
        return files, "loaders_tested" in report
    results = [row["run"]["result"] for row in report["loaders"] if row["run"]["built"]]
    print(results)
    return files, len(results) == 2 and set(results) <= {"passed", "failed", "not tried"}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_program_prints_and_writes_the_same(seed, tmp_path):
    text, ingredients = program(seed)
    way = WAYS[seed % len(WAYS)]
    words, variables = (PYTEST, {"UNDER_TEST": "1"}) if way == "pytest" else (["main.py"], {})
    alone, expected = run(tmp_path / "alone", text, *words, **variables)
    assert alone.returncode == 0 and expected["printed.txt"], alone.stdout + alone.stderr
    files, met_both = under_dllint(way, tmp_path / "watched", text)
    assert files == expected, (way, ingredients)
    assert met_both
