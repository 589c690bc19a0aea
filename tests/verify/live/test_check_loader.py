"""`dllint.check_loader`, on live loaders and real workers."""

import multiprocessing
import os
import pickle
import random
import signal
import sys
import threading
import zipfile
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Sampler, TensorDataset

import dllint

LINES = Path(__file__).read_text().splitlines()
SET_BY_THE_TEST = None
# A forked worker starts at once, so little of the time limit need be left for that.
SECONDS_TO_HANG = 6 if sys.platform == "linux" else 25
pytestmark = pytest.mark.filterwarnings("error::dllint.NotTriedWarning")


class Rows(Dataset):
    def __init__(self, fault=None, **parts):
        self.fault = fault
        vars(self).update(parts)

    def __len__(self):
        return 8

    def __getitem__(self, index):
        if self.fault == "hangs":
            threading.Event().wait()  # the wait
        if self.fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "global":
            return SET_BY_THE_TEST[index]  # the global
        return threading.Lock() if self.fault == "unsendable" else index


class Opener:
    def open(self):
        self.fh = open(__file__, "rb")  # noqa: SIM115  # the handle


class Reader(Opener):
    def __init__(self):
        self.open()


class Store:
    def __init__(self):
        self.reader = Reader()
        self.archive = zipfile.ZipFile(os.devnull, "w")  # the archive


class Stream(IterableDataset):
    def __iter__(self):
        yield from ([0] * size for size in range(1, 5))


class Epochs(Sampler):
    epoch = 0

    def __iter__(self):
        self.epoch += 1
        return iter(range(4))


class Stuck(Rows):
    def __getstate__(self):
        threading.Event().wait()


def failure(subject, *arguments, **options):
    with pytest.raises(dllint.LoaderError) as caught:
        dllint.check_loader(subject, *arguments, **options)
    return caught.value


def culprits(error):
    """By the comment on the line that each is put at."""
    assert all(finding.help and finding.help in str(error) for finding in error.findings)
    assert all(f"test_check_loader.py:{finding.line}: " in str(error) for finding in error.findings)
    return {
        LINES[finding.line - 1].rpartition("# ")[2]: (finding.code, finding.message.partition(" is ")[0])
        for finding in error.findings
    }


def children():
    return {pid for file in Path("/proc/self/task").glob("*/children") for pid in file.read_text().split()}


@pytest.fixture(autouse=True)
def leaves_no_process():
    before = children()
    yield
    assert children() <= before


def decoy():
    class Local(Rows):
        pass


def test_each_culprit_is_named_with_its_line():
    class Local(Rows):  # the class
        pass

    dataset = Rows(store=Store(), parts=[Local()])
    error = failure(DataLoader(dataset, collate_fn=lambda batch: batch))  # the lambda
    dataset.store.reader.fh.close()
    assert culprits(error) == {
        "the handle": ("LDR103", "`dataset.store.reader.fh`"),
        "the archive": ("LDR103", "`dataset.store.archive`"),
        "the class": ("LDR105", "`dataset.parts[0]`"),
        "the lambda": ("LDR101", "`collate_fn`"),
    }
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_sound_loader_passes_and_all_is_as_it_was():
    def state():
        generators = loader.generator.get_state().tolist(), torch.get_rng_state().tolist(), random.getstate()
        method = multiprocessing.get_start_method(allow_none=True)
        return *generators, method, dict(vars(loader)), dict(os.environ), loader.sampler.epoch

    data = torch.arange(8)
    loader = DataLoader(TensorDataset(data), sampler=Epochs(), generator=torch.Generator(), num_workers=2)
    before = state()
    assert dllint.check_loader(loader) is None
    assert state() == before
    assert not data.is_shared()


def test_a_dataset_is_tried_without_collating():
    assert dllint.check_loader(Stream()) is None


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.long
def test_locks_that_were_made_for_fork_are_no_fault():
    forking = multiprocessing.get_context("fork")
    assert dllint.check_loader(Rows(epoch=forking.Value("i"), queue=forking.Queue())) is None


def test_an_iterator_is_mended_by_listing_it():
    assert "`list(...)`" in failure(Rows(words=(word for word in "ab"))).findings[0].help
    with open(__file__) as stream:
        assert "in each worker" in failure(Rows(stream=stream)).findings[0].help


def test_an_empty_loader_still_has_its_objects_sent():
    assert failure(DataLoader([], worker_init_fn=lambda worker: None)).findings[0].code == "LDR102"


def test_a_wrapper_stands_for_the_loaders_in_it():
    class Prefetcher:
        def __init__(self):
            self.loaders = {"train": DataLoader(Rows(), collate_fn=lambda batch: batch)}  # inside

    assert culprits(failure(Prefetcher())) == {"inside": ("LDR101", "`collate_fn`")}


@pytest.mark.long
def test_the_loader_that_accelerate_prepares():
    accelerate = pytest.importorskip("accelerate.data_loader")
    loader = accelerate.prepare_data_loader(DataLoader(Rows(), collate_fn=lambda batch: batch))  # prepared
    assert culprits(failure(loader)) == {"prepared": ("LDR101", "`collate_fn`")}


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and forkserver")
@pytest.mark.long
def test_another_start_method():
    loader = DataLoader(Rows(), collate_fn=lambda batch: batch)
    assert dllint.check_loader(loader, "fork") is None
    assert "under forkserver" in str(failure(loader, start_method="forkserver"))
    assert dllint.check_loader(Rows(), "forkserver") is None


def test_a_global_that_only_this_process_has(monkeypatch):
    monkeypatch.setitem(globals(), "SET_BY_THE_TEST", range(8))
    error = failure(Rows("global"))
    assert list(culprits(error)) == ["the global"]
    assert "TypeError" in str(error) and "without workers the loader gives its batches" in str(error)


@pytest.mark.long
def test_a_worker_that_hangs_is_reported_where_it_waits():
    error = failure(Rows("hangs"), "fork" if sys.platform == "linux" else "spawn", timeout=SECONDS_TO_HANG)
    assert list(culprits(error)) == ["the wait"]
    assert "gave no batch" in str(error)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.long
def test_a_worker_that_is_killed():
    assert "killed by SIGKILL" in str(failure(Rows("killed")))


def test_a_batch_that_cannot_come_back():
    assert "cannot send its batch" in str(failure(Rows("unsendable")))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere pickling happens in the caller")
def test_the_time_limit_covers_pickling():
    assert "time limit of 1 s" in str(failure(Stuck(), timeout=1))


def test_too_little_time_is_not_called_a_hang():
    error = failure(Rows(), timeout=0.2)
    assert "longer `timeout`" in str(error) and not error.findings


@pytest.mark.parametrize(
    ("subject", "options", "kind", "words"),
    [
        (3, {}, TypeError, "not int"),
        ("train.py", {}, TypeError, "not str"),
        (Rows, {}, TypeError, "not the class Rows"),
        (Rows(), {"start_method": "thread"}, ValueError, "not 'thread'"),
        (Rows(), {"batches": 0}, ValueError, "batches must"),
        (Rows(), {"timeout": None}, ValueError, "timeout must"),
    ],
)
def test_bad_arguments(subject, options, kind, words):
    with pytest.raises(kind, match=words):
        dllint.check_loader(subject, **options)
