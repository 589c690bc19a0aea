"""Fixes random programs, and compares their output and files. DLLINT_TEST_PROGRAMS sets how many."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from dllint.config import Options
from dllint.engine import Session
from dllint.engine.fixing import fix_paths

from .generated import LOADER, program
from .generated_scripts import script
from .tools import save

COUNT = int(os.environ.get("DLLINT_TEST_PROGRAMS", "40"))
pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"),
]


def run(folder, method):
    """What a copy of the program prints and the files that it leaves, or None if it crashes."""
    copy = shutil.copytree(folder, folder.with_suffix(".run"))
    variables = {**os.environ, "START": method, "PYTHONPATH": str(folder.parent / "installed")}
    variables.pop("PYTHONHASHSEED", None)
    done = subprocess.run(
        [sys.executable, "-S", "-B", "main.py"], cwd=copy, env=variables, capture_output=True, timeout=60
    )
    paths = (path for path in copy.rglob("*") if path.is_file() and path.suffix != ".py")
    files = {path.relative_to(copy): path.read_bytes() for path in paths}
    shutil.rmtree(copy)
    return None if done.returncode else (done.stdout, files)


def fix(folder, *, unsafe):
    settings = {"jobs": 1, "no_cache": True, "loader_classes": ("worker_feed.Loader",)}
    outcome = fix_paths(Session(Options(settings, isolated=True)), [str(folder)], unsafe=unsafe, write=True)
    assert outcome.result.errors == outcome.problems == []
    return outcome


def trial(seed, folder):
    """What became of the program. It is a fault if the word is in capitals."""
    for name, text in program(seed).items():
        save(folder, text, name)
    before = run(folder, "fork")
    if before is None:
        return "crashes as it is"
    outcome = fix(folder, unsafe=False)
    if outcome.changes:
        methods = ["fork"] if outcome.result.findings else ["fork", "spawn"]
        if any(run(folder, method) != before for method in methods):
            return "CHANGED"
    if not outcome.result.findings:
        return "safe" if outcome.changes else "no finding"
    outcome = fix(folder, unsafe=True)
    if not outcome.changes:
        return "withheld"
    methods = ["fork"] if outcome.result.findings else ["fork", "spawn"]
    return "CRASHED" if any(run(folder, method) is None for method in methods) else "unsafe"


def guard_trial(seed, folder):
    files, is_ordinary = script(seed)
    for name, text in files.items():
        save(folder, text, name)
    before = run(folder, "fork")
    if before is None:
        return "crashes as it is"
    outcome = fix(folder, unsafe=True)
    kind = "ordinary" if is_ordinary else "harmful"
    if not outcome.changes:
        return f"{kind}, withheld" if outcome.result.findings[0].fix_withheld else "NO REASON"
    return f"{kind}, fixed" if run(folder, "fork") == run(folder, "spawn") == before else "CHANGED"


def tally_of(one_trial, folder):
    save(folder, LOADER, "installed/worker_feed.py")
    results = {seed: one_trial(seed, folder / str(seed)) for seed in range(COUNT)}
    tally = Counter(results.values())
    print(dict(tally))
    assert {seed: result for seed, result in results.items() if result.isupper()} == {}
    return tally


def test_a_safe_fix_changes_nothing_and_an_unsafe_one_never_crashes(tmp_path):
    assert tally_of(trial, tmp_path)["safe"] > COUNT / 5


def test_a_guarded_script_does_under_spawn_what_it_did_under_fork(tmp_path):
    tally = tally_of(guard_trial, tmp_path)
    assert tally["ordinary, fixed"] > 3 * tally["ordinary, withheld"]
