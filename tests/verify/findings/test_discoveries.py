"""Program mode finds what the static pass cannot."""

import pytest

from tests.verify.tools import in_program, write

pytestmark = pytest.mark.long

# The program goes on past each failure, so that one run shows them all.
HIDDEN = """
import importlib, os, zipfile
import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset

class Reader:
    def __init__(self):
        self.fh = None
        self.fh = importlib.import_module("io").open(os.__file__, "rb")  # the handle

class Rows(Dataset):
    def __init__(self, **parts):
        vars(self).update(parts)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return index

def main():
    class Local(Rows):  # the class
        pass

    dataset = ConcatDataset([Rows(reader=Reader()), Rows(transform=[lambda row: row]), Local()])  # the lambda
    quiet = lambda worker: None  # noqa: LDR102
    for batch in DataLoader(dataset, num_workers=1, worker_init_fn=quiet):
        pass

if __name__ == "__main__":
    main()
"""
WORKERS = """
import contextlib, ctypes, os, sys, threading, time
from torch.utils.data import DataLoader, Dataset

class Rows(Dataset):
    def __init__(self, fault):
        self.fault = fault

    def __len__(self):
        return 20

    def __getitem__(self, index):
        if self.fault == "raises" or (self.fault == "late" and index == 15):
            raise ValueError(f"row {index} is damaged")  # raises
        if self.fault == "segfaults":
            print("decoding frame 7", file=sys.stderr)
            ctypes.string_at(0)  # segfaults
        if self.fault == "hangs":
            time.sleep(600)  # hangs
        return threading.Lock() if self.fault == "unsendable" else index

if __name__ == "__main__":
    if sys.argv[1:] == ["hang"]:
        list(DataLoader(Rows("hangs"), num_workers=1))
    with contextlib.suppress(RuntimeError):
        list(DataLoader(Rows("segfaults"), num_workers=1))
    with contextlib.suppress(RuntimeError):
        list(DataLoader(Rows("unsendable"), num_workers=1, collate_fn=list, timeout=0.5))  # unsendable
    list(DataLoader(Rows("late"), num_workers=1))
"""
# With a pickle that fills the pipe, a real parent waits for ever on the dead worker.
UNGUARDED = """
from torch.utils.data import DataLoader

for batch in DataLoader(list(range(200_000)), batch_size=50_000, num_workers=1):  # the loop
    pass
"""


def run(folder, text, *arguments, **options):
    findings = in_program([], write(folder, {"program.py": text}) / "program.py", *arguments, **options)
    assert {finding.verdict.status for finding in findings} == {"confirmed"}
    lines = text.lstrip("\n").splitlines()
    by_comment = {lines[finding.line - 1].partition("# ")[2]: finding for finding in findings}
    assert len(by_comment) == len(findings)
    return by_comment


@pytest.mark.core
def test_unpicklable_objects_are_named_by_their_paths(tmp_path):
    found = run(tmp_path, HIDDEN)
    assert {comment: (finding.code, finding.message.split("`")[1]) for comment, finding in found.items()} == {
        "the handle": ("LDR103", "dataset.datasets[0].reader.fh"),
        "the lambda": ("LDR104", "dataset.datasets[1].transform[0]"),
        "the class": ("LDR105", "dataset.datasets[2]"),
    }
    assert "BufferedReader" in found["the handle"].verdict.detail
    assert "<lambda>" in found["the lambda"].verdict.detail
    assert all(len(finding.places("loader")) == 1 for finding in found.values())


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    return run(tmp_path_factory.mktemp("workers"), WORKERS)


def test_each_failing_loader_has_one_finding(failures):
    assert {comment: finding.code for comment, finding in failures.items()} == dict.fromkeys(
        ("segfaults", "unsendable", "raises"), "LDR003"
    )


def test_a_dead_worker_is_reported_with_its_signal_and_stderr(failures):
    assert "SIGSEGV" in failures["segfaults"].message
    assert "decoding frame 7" in failures["segfaults"].verdict.detail


def test_a_batch_that_cannot_be_sent_is_reported(failures):
    assert "cannot pickle '_thread.lock'" in failures["unsendable"].message


def test_a_failure_after_the_first_batches_is_reported(failures):
    assert "ValueError: row 15 is damaged" in failures["raises"].message


def test_a_worker_that_never_answers_is_reported_where_it_waits(tmp_path):
    found = run(tmp_path, WORKERS, "hang", timeout=30)
    assert list(found) == ["hangs"]
    assert "gave no batch" in found["hangs"].message


def test_a_missing_guard_does_not_hang_the_verifier(tmp_path):
    assert {comment: finding.code for comment, finding in run(tmp_path, UNGUARDED).items()} == {
        "the loop": "LDR107"
    }


def test_a_sound_program_has_no_findings(tmp_path):
    text = """
        import multiprocessing
        import torch
        from torch.utils.data import DataLoader

        class Rows(list):
            pass

        if __name__ == "__main__":
            multiprocessing.set_start_method("spawn")
            rows = Rows(torch.ones(2) for _ in range(4))
            rows.shared = multiprocessing.Value("i"), multiprocessing.Lock()
            assert len(list(DataLoader(rows, num_workers=1))) == 4
    """
    assert in_program([], write(tmp_path, {"program.py": text}) / "program.py") == []
