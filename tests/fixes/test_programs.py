"""The cases before and after their fix, run with real torch and real workers."""

import json
import multiprocessing
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from .markdown import FIXED
from .tools import fix, save

METHODS = multiprocessing.get_all_start_methods()
RUNNABLE = [case for case in FIXED if not {"static", "fork"}.difference(METHODS).intersection(case.marks)]
HANDLES = [case for case in RUNNABLE if case.name.startswith("handles")]

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not (find_spec("torch") and find_spec("torchvision")), reason="needs torch"),
]


@pytest.fixture(scope="module")
def runs(data_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    jobs = {}
    for number, case in enumerate(RUNNABLE):
        before = str(save(folder, case.source, f"{number}/before/train.py"))
        after = str(save(folder, case.source, f"{number}/after/train.py"))
        fix(after)
        method = "spawn" if "spawn" in case.marks or "forkserver" not in METHODS else "forkserver"
        jobs[case, "original"] = before, None
        jobs[case, "before"] = before, method
        jobs[case, "after"] = after, method
        jobs[case, "after, no workers"] = after, None
        if case in HANDLES and "fork" in METHODS:
            jobs[case, "after, forked"] = after, "fork"
    (folder / "jobs.json").write_text(json.dumps(list(jobs.values())))
    command = [
        sys.executable,
        Path(__file__).with_name("runner.py"),
        folder / "jobs.json",
        folder / "out.json",
    ]
    done = subprocess.run(command, cwd=data_folder, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stderr
    return dict(zip(jobs, json.loads((folder / "out.json").read_text()), strict=True))


@pytest.mark.parametrize("case", RUNNABLE, ids=lambda case: case.name)
def test_it_fails_in_a_worker_before_and_runs_after(case, runs):
    original, before, after = (runs[case, stage] for stage in ("original", "before", "after"))
    assert (original["error"] is not None) == ("crashes" in case.marks), original
    assert before["error"] is not None or "num_workers" not in case.source
    assert after["error"] is None
    assert after["printed"].strip("[]\n")
    assert runs[case, "after, no workers"] == after
    if "crashes" not in case.marks:
        assert (after["printed"] != original["printed"]) == ("changes" in case.marks)
    assert not (case.safe and "changes" in case.marks)


@pytest.mark.skipif("fork" not in METHODS, reason="needs fork")
@pytest.mark.parametrize("case", HANDLES, ids=lambda case: case.name)
def test_a_lazy_handle_still_works_under_fork(case, runs):
    assert runs[case, "after, forked"] == runs[case, "original"]
