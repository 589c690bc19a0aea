"""`dllint.check_loaders`, and the duplicates that `check_loader` reports."""

import os
import threading
import time

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, get_worker_info

import dllint

pytestmark = pytest.mark.filterwarnings("error::dllint.NotTriedWarning")


class Rows(Dataset):
    def __init__(self, seed, count=64, prepare=None, classes=("no", "yes")):
        noise = torch.Generator().manual_seed(seed)
        self.rows = torch.rand(count, 32, generator=noise)
        self.labels = torch.randint(0, 2, (count,), generator=noise).tolist()
        self.prepare, self.reads = prepare, 0
        self.class_to_idx = {name: number for number, name in enumerate(classes)}

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        self.reads += 1
        return self.prepare(self.rows[index]) if self.prepare else self.rows[index], self.labels[index]


class Noisy(Rows):
    def __init__(self, seed):
        super().__init__(seed)
        self.noise = np.random.default_rng(0)

    def __getitem__(self, index):
        return self.rows[index] + self.noise.normal(), self.labels[index]


class Stream(IterableDataset):
    def __init__(self, is_sharded):
        self.rows, self.is_sharded = Rows(0), is_sharded

    def __iter__(self):
        worker = get_worker_info()
        share = range(worker.id, 64, worker.num_workers) if self.is_sharded else range(64)
        return (self.rows[at] for at in share)


def shuffled(data, **options):
    return DataLoader(data, 8, shuffle=True, **options)


def changed(data, change):
    change(data)
    return data


def halves(overlap):
    data = Rows(0, 128)
    return shuffled(Subset(data, range(64 + overlap))), DataLoader(Subset(data, range(64, 128)), 8)


FAULTY = {
    "LDR210": lambda: (
        shuffled(changed(Rows(0), lambda data: data.rows[5].fill_(torch.inf))),
        DataLoader(Rows(1), 8),
    ),
    "LDR301": lambda: (shuffled(Rows(0)), DataLoader(Rows(1, prepare=lambda row: row * 255), 8)),
    "LDR302": lambda: (shuffled(Rows(0)), DataLoader(Rows(1, prepare=lambda row: row.double()), 8)),
    "LDR303": lambda: (
        shuffled(Rows(0)),
        DataLoader(Rows(1, prepare=lambda row: row[torch.randperm(32)]), 8),
    ),
    "LDR306": lambda: halves(overlap=10),
    "LDR309": lambda: (shuffled(Rows(0)), DataLoader(Rows(1, classes=("yes", "no")), 8)),
    "LDR509": lambda: (
        DataLoader(changed(Rows(0), lambda data: data.labels.sort()), 8),
        DataLoader(Rows(1), 8),
    ),
}


@pytest.fixture(params=["in a copy of the process", "with no fork"])
def anywhere(request, monkeypatch):
    if request.param == "with no fork":
        monkeypatch.delattr(os, "fork", raising=False)


def codes_of(train, evaluation, **options):
    with pytest.raises(dllint.LoaderError) as caught:
        dllint.check_loaders(train, evaluation, **options)
    assert f"{os.path.basename(__file__)}:" in str(caught.value)
    return [finding.code for finding in caught.value.findings]


@pytest.mark.parametrize("code", FAULTY)
def test_a_fault_raises(code, anywhere):
    assert codes_of(*FAULTY[code]()) == [code]


def test_sound_loaders_give_what_was_checked(anywhere):
    checks = dllint.check_loaders(*halves(overlap=0))
    assert {check.codes[0] for check in checks if check.result == "passed"} == set(FAULTY)
    assert {check.codes[0] for check in checks if check.result == "not made"} == {"LDR207", "LDR208"}


def test_evaluating_on_all_the_training_data_is_a_fault_when_it_is_called_evaluation():
    train_set = Rows(0)
    assert codes_of(shuffled(train_set), DataLoader(train_set, 8)) == ["LDR306"]


def test_nothing_of_the_program_changes(anywhere):
    data, order = Rows(0, prepare=lambda row: row.add_(torch.rand(()) / 9)), torch.Generator().manual_seed(0)
    before = data.rows.clone(), order.get_state(), torch.get_rng_state()
    dllint.check_loaders(shuffled(data, generator=order), DataLoader(Rows(1), 8))
    assert all(map(torch.equal, before, (data.rows, order.get_state(), torch.get_rng_state())))
    assert data.reads == 0


def test_a_rule_can_be_left_out():
    checks = dllint.check_loaders(*FAULTY["LDR306"](), ignore=["LDR306"])
    assert [check.result for check in checks if check.codes == ("LDR306",)] == ["suppressed"]


def test_workers_that_repeat_each_other_are_found():
    evaluation = DataLoader(Rows(1), 8)
    assert codes_of(DataLoader(Stream(is_sharded=False), 8, num_workers=2), evaluation) == ["LDR207"]
    assert codes_of(shuffled(Noisy(0), num_workers=2), evaluation) == ["LDR208"]
    checks = dllint.check_loaders(DataLoader(Stream(is_sharded=True), 8, num_workers=2), evaluation)
    assert [check.result for check in checks if check.codes == ("LDR207",)] == ["passed"]


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.long)])
@pytest.mark.skipif("sys.platform != 'linux'", reason="needs fork")
def test_check_loader_reports_duplicates(method):
    dllint.check_loader(DataLoader(Stream(is_sharded=True), 8, num_workers=2), method)
    with pytest.raises(dllint.LoaderError, match="repeats its items\n\nLDR207"):
        dllint.check_loader(DataLoader(Stream(is_sharded=False), 8, num_workers=2), method)


def test_slow_loaders_are_judged_by_what_came_in_time(anywhere):
    def slow(scale):
        return Rows(scale, 10_000, lambda row: time.sleep(0.005) or row * scale)

    assert codes_of(shuffled(slow(1)), DataLoader(slow(255), 8), timeout=12) == ["LDR301"]


def test_a_loader_that_raises_is_named(anywhere):
    with pytest.raises(dllint.LoaderError, match="the evaluation loader failed with ZeroDivisionError"):
        dllint.check_loaders(shuffled(Rows(0)), DataLoader(Rows(1, prepare=lambda row: 1 / 0), 8))


def test_what_cannot_be_copied_is_not_tried(monkeypatch):
    monkeypatch.delattr(os, "fork", raising=False)
    locked = changed(Rows(0), lambda data: setattr(data, "lock", threading.local()))
    with pytest.warns(dllint.NotTriedWarning, match="cannot be copied"):
        assert dllint.check_loaders(shuffled(locked), DataLoader(Rows(1))) == []


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"train": Rows(0)}, TypeError, "train must be a DataLoader, not Rows"),
        ({"batches": 0}, ValueError, "batches must be"),
        ({"timeout": -1}, ValueError, "timeout must be"),
        ({"ignore": ["LDR999"]}, ValueError, "not 'LDR999'"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        dllint.check_loaders(**{"train": shuffled(Rows(0)), "evaluation": DataLoader(Rows(1)), **options})
