"""`check_loader` from scripts and notebooks, and `pytest --dllint-spawn`."""

import subprocess
import sys

import pytest

from tests import warm
from tests.verify.tools import write

pytestmark = pytest.mark.long

UNGUARDED = """
import multiprocessing, os, sys
import torch
from torch.utils.data import DataLoader, Dataset
import dllint

if "--no-fork" in sys.argv:
    del os.fork
STEPS = {}

def step(function):
    STEPS[function.__name__] = function
    return function

@step
def double(value):
    return value * SCALE

class Rows(Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return STEPS["double"](index)

def collate(batch):
    return batch

for batch in range(1):
    with open("trained", "a") as log:
        log.write("once")
try:
    dllint.check_loader(DataLoader(Rows(), collate_fn=lambda batch: batch))
except dllint.LoaderError as error:
    print(error)
else:
    sys.exit("the lambda passed")
SCALE = 2
loader = DataLoader(Rows(), shuffle=True, generator=torch.Generator(), collate_fn=collate, num_workers=1)
state = loader.generator.get_state()
dllint.check_loader(loader)
assert torch.equal(state, loader.generator.get_state())
assert multiprocessing.get_start_method(allow_none=True) is None
import psutil
# Without a copy, Python's own resource tracker stays, as after any start under spawn.
left = [" ".join(child.cmdline()) for child in psutil.Process().children()]
assert all("resource_tracker" in command and "--no-fork" in sys.argv for command in left)
print("passed")
"""
GUARDED = """
import time
import dllint

class Slow(list):
    def __setstate__(self, state):
        time.sleep(600)  # loading

if __name__ == "__main__":
    class Hidden(list):
        pass

    slow = Slow()
    slow.first = None
    # The second fills the pipe, which the worker has stopped reading.
    for dataset in (Hidden([1]), [slow, bytes(1_000_000)]):
        try:
            dllint.check_loader(dataset, timeout=25)
        except dllint.LoaderError as error:
            print(error)
"""
NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
shell.run_cell("import dllint\\nclass Rows(list):\\n    def first(self): pass")
shell.run_cell("try: dllint.check_loader(Rows([1]))\\nexcept dllint.LoaderError as error: print(error)")
"""
SUITE = """
import pytest
from torch.utils.data import DataLoader

class Broken(list):
    def __getitem__(self, index):
        raise KeyError(index)

@pytest.fixture(scope="module")
def loader():
    return DataLoader([1, 2], collate_fn=lambda batch: batch)

def test_lambda(loader):
    with pytest.raises(Exception):
        assert not list(loader)

def test_lambda_again(loader):
    list(loader)

def test_never_iterated(loader):
    assert len(loader) == 2

@pytest.mark.dllint_skip
def test_marked(loader):
    list(loader)

def test_sound():
    assert list(DataLoader([1, 2], batch_size=None)) == [1, 2]

def test_expected_error():
    with pytest.raises(KeyError):
        list(DataLoader(Broken([1])))

def test_forked():
    list(DataLoader([1], collate_fn=lambda batch: batch, num_workers=1, multiprocessing_context="fork"))
"""


def python(folder, files, *words):
    return warm.TORCH.run(words, cwd=write(folder, files))


def new_python(folder, files, *words):
    command = [sys.executable, *words]
    return subprocess.run(command, cwd=write(folder, files), capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("words", [["-I", "train.py"], ["-m", "train", "--no-fork"]])
def test_a_script_without_a_guard_is_not_run_again(tmp_path, words):
    run = new_python(tmp_path, {"train.py": UNGUARDED}, *words)
    assert (run.returncode, run.stderr) == (0, "")
    assert "train.py:32: dllint.check_loader(" in run.stdout
    assert run.stdout.count("`collate_fn` is a lambda") == run.stdout.count("passed") == 1
    assert (tmp_path / "trained").read_text() == "once"


def test_a_guarded_script_is_imported_as_a_real_worker_would(tmp_path):
    run = python(tmp_path, {"train.py": GUARDED}, "train.py")
    assert "LDR106 `dataset` is an instance of the class `Hidden`" in run.stdout, run.stderr
    assert "train.py:9: class Hidden(list):" in run.stdout
    assert "train.py:6: time.sleep(600)" in run.stdout


def test_a_class_from_a_notebook_cell(tmp_path):
    run = python(tmp_path, {}, "-c", NOTEBOOK)
    assert "LDR106 `dataset` is an instance of the class `Rows`" in run.stdout, run.stderr
    assert "line 2: class Rows(list):" in run.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="one of its loaders forks")
@pytest.mark.parametrize("flags", [[], ["-n", "1"]])
def test_the_pytest_flag_fails_the_tests_whose_loaders_fail(tmp_path, flags):
    run = python(
        tmp_path, {"test_data.py": SUITE}, "-m", "pytest", "--dllint-spawn", "--strict-markers", *flags
    )
    failed = [line.split()[1] for line in run.stdout.splitlines() if line.startswith("FAILED")]
    assert failed == ["test_data.py::test_lambda", "test_data.py::test_lambda_again"], run.stdout
    assert "test_data.py:10: return DataLoader" in run.stdout
    assert "dllint tried 4 loaders" in run.stdout and "2 failed, 5 passed" in run.stdout


def test_without_the_flag_pytest_loads_next_to_nothing(tmp_path):
    test = """
        import sys

        def test_modules():
            loaded = {name for name in sys.modules if name.startswith(("dllint.", "torch"))}
            names = ("pytest_plugin", "config", "finding", "paths", "version")
            assert loaded == {f"dllint.{name}" for name in names}
    """
    run = new_python(tmp_path, {"test_idle.py": test}, "-m", "pytest")
    assert run.returncode == 0 and "dllint tried" not in run.stdout, run.stdout
