"""A trial changes nothing of the program's, and says "not tried" where it could not help that."""

import ctypes
import glob
import multiprocessing
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time

import pytest
import torch
from torch.utils.data import DataLoader, Dataset, Sampler, TensorDataset

import dllint
from dllint.verify.probe.isolation import landlock
from tests.verify.tools import snapshot, write

DRAWS = []
pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("error::dllint.NotTriedWarning")]


class Rows(Dataset):
    def __init__(self, action=None, *arguments):
        self.action, self.arguments = action, arguments

    def __len__(self):
        return 4

    def __getitem__(self, index):
        if self.action:
            self.action(*self.arguments)
        return index


class Noted(Sampler):
    def __iter__(self):
        DRAWS.append("drawn")
        return iter([3, 1])


class Forgetful(Rows):
    def __getstate__(self):
        del self.table
        return vars(self)


class Closing(Rows):
    def __getstate__(self):
        self.file.close()
        return {**vars(self), "file": None}


def fail():
    raise KeyError("label")


def rearrange(folder):
    """It must see its own changes."""
    shutil.rmtree(folder / "old", ignore_errors=True)
    assert not (folder / "old/model.pt").exists()
    (folder / "old/deep").mkdir(parents=True)
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        file.write(b"new")
    os.replace(file.name, folder / "old/deep/index")
    assert (folder / "old/deep/index").read_bytes() == b"new" and os.listdir(folder / "old") == ["deep"]
    with open(folder / "notes", "a+") as notes:
        notes.write(" more")
        notes.seek(0)
        assert notes.read().startswith("kept more")
    torch.save(torch.ones(1), folder / "cache.pt")
    assert torch.load(folder / "cache.pt") == 1


def list_own_files(folder):
    (folder / "split/cats").mkdir(parents=True, exist_ok=True)
    (folder / "split/cats/0.png").touch()
    assert [names for _, _, names in os.walk(folder / "split")] == [[], ["0.png"]]
    assert glob.glob(f"{folder}/*/*/*.png") == [str(folder / "split/cats/0.png")]


def read_stores(folder, temporary, names):
    """Everyday ways to read, none of which a trial may break or take for a write."""
    import lmdb

    class Reader:
        opener = open

    assert (tempfile.gettempdir(), os.environ.get("TMPDIR")) == temporary and names[0] == "a"
    Reader().opener(__file__).close()
    with lmdb.open(str(folder), readonly=True) as store:
        assert isinstance(store, lmdb.Environment)
    assert sqlite3.connect(folder / "rows.db").execute("select count(*) from rows").fetchone() == (0,)
    raise KeyError("the only fault")


def write_natively(path):
    if ctypes.CDLL(None, use_errno=True).truncate(os.fsencode(path), 0):
        raise RuntimeError(os.strerror(ctypes.get_errno()))


def count(tensor, value, queue):
    tensor += 1
    with value.get_lock():
        value.value += 1
    queue.put("seen")


def call(owner, name):
    getattr(owner, name)()


def connect(port):
    socket.create_connection(("127.0.0.1", port)).close()


def why_not(subject):
    with pytest.warns(dllint.NotTriedWarning) as told:
        dllint.check_loader(subject)
    return str(told[0].message)


@pytest.fixture
def without_fork(monkeypatch):
    """The way of macOS and Windows."""
    monkeypatch.delattr(os, "fork", raising=False)


@pytest.fixture(params=["in a copy", "in the program"])
def either_way(request):
    if request.param == "in the program":
        request.getfixturevalue("without_fork")
    elif sys.platform != "linux":
        pytest.skip("only Linux has copies")


@pytest.mark.core
def test_files_change_only_in_pretence(tmp_path):
    before = snapshot(write(tmp_path, {"old/model.pt": "good", "notes": "kept"}))
    dllint.check_loader(Rows(rearrange, tmp_path))
    assert snapshot(tmp_path) == before


def test_listings_show_what_was_written_in_pretence(tmp_path):
    dllint.check_loader(Rows(list_own_files, tmp_path))
    assert os.listdir(tmp_path) == []


def test_reading_hides_no_fault_and_makes_none(tmp_path):
    import lmdb

    lmdb.open(str(tmp_path)).close()
    sqlite3.connect(tmp_path / "rows.db").execute("create table rows (row)").connection.close()
    with multiprocessing.Manager() as manager:
        names = manager.list("ab")
        assert len(names) == 2
        dataset = Rows(read_stores, tmp_path, (tempfile.gettempdir(), os.environ.get("TMPDIR")), names)
        with pytest.raises(dllint.LoaderError, match="the only fault"):
            dllint.check_loader(dataset)


def test_a_slow_batch_is_no_hang():
    with pytest.raises(dllint.LoaderError, match="longer `timeout`") as caught:
        dllint.check_loader(DataLoader(Rows(time.sleep, 1), batch_sampler=[[0] * 99]), timeout=15)
    assert not caught.value.findings


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has copies")
def test_a_sampler_that_waits_for_a_thread_is_given_up():
    indices = (threading.Event().wait() for _ in range(2))
    assert "perhaps a thread" in why_not(DataLoader(Rows(), sampler=indices))


def has_landlock():
    code = f"import sys, {landlock.__name__} as landlock; sys.exit(not landlock.restrict('/dev'))"
    return subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_native_code_cannot_write_either(tmp_path):
    if not has_landlock():
        pytest.skip("needs Landlock")
    write(tmp_path, {"model.pt": "good"})
    assert "refused a write" in why_not(Rows(write_natively, tmp_path / "model.pt"))
    assert (tmp_path / "model.pt").read_text() == "good"


@pytest.mark.core
def test_shared_memory_and_queues_are_left_alone(either_way):
    tensor, value, queue = torch.zeros(2).share_memory_(), multiprocessing.Value("i"), multiprocessing.Queue()
    private = torch.zeros(2)
    dataset = Rows(count, tensor, value, queue)
    dataset.private = private
    state = torch.get_rng_state()
    dllint.check_loader(dataset)
    assert torch.equal(state, torch.get_rng_state())
    assert (tensor.tolist(), value.value, queue.empty(), private.is_shared()) == ([0, 0], 0, True, False)


def test_a_queue_is_not_read(either_way):
    queue = multiprocessing.SimpleQueue()
    queue.put("mine")
    assert "queue, pipe or socket" in why_not(Rows(call, queue, "get"))
    assert not queue.empty()


def test_a_worker_that_waits_for_the_program_has_not_hung():
    assert "waiting for a signal" in why_not(Rows(call, multiprocessing.Event(), "wait"))


@pytest.mark.core
def test_no_server_is_contacted():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert "use the network" in why_not(Rows(connect, server.getsockname()[1]))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_sampler_of_the_user_s_is_drawn_from_elsewhere(either_way):
    dllint.check_loader(DataLoader(Rows(), sampler=Noted()))
    assert DRAWS == []
    with pytest.raises(dllint.LoaderError, match="KeyError"):
        dllint.check_loader(DataLoader(Rows(fail), sampler=Noted(), batch_size=None))


@pytest.mark.core
def test_a_generator_that_cannot_be_copied_is_no_pass(without_fork):
    batches = ([index] for index in range(4))
    assert "sampler cannot be copied" in why_not(DataLoader(Rows(fail), batch_sampler=batches))
    assert next(batches) == [0]


def test_what_getstate_removes_is_still_there(either_way):
    dataset = Forgetful()
    dataset.table = {}
    dllint.check_loader(dataset)
    assert dataset.table == {}


def test_getstate_closes_nothing(without_fork):
    dataset = Closing()
    with open(__file__) as dataset.file:
        assert "`__getstate__` closes" in why_not(dataset)
        assert not dataset.file.closed


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has copies")
def test_a_sampler_s_pipe_is_not_drained():
    reader, writer = os.pipe()
    os.write(writer, bytes([1, 2]))
    indices = (os.read(reader, 1)[0] for _ in range(2))
    assert "pipe, socket or writable file" in why_not(DataLoader(Rows(), sampler=indices))
    assert list(indices) == [1, 2]
    os.close(reader), os.close(writer)


def test_torch_s_threads_do_not_hang_a_trial():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        dllint.check_loader(TensorDataset(torch.ones(200, 1000) + 1))
    finally:
        torch.set_num_threads(threads)


@pytest.mark.skipif(sys.platform == "win32", reason="needs Unix sockets")
@pytest.mark.parametrize("flags", [[], ["--no-fork"]])
def test_tensors_get_through_the_socket_of_macos_under_a_long_temporary_folder(flags, tmp_path):
    text = """
        import os, sys
        import dllint, torch
        torch.multiprocessing.set_sharing_strategy("file_system")
        if __name__ == "__main__":
            if sys.argv[1:]:
                del os.fork
            for data in ([1.0], torch.utils.data.TensorDataset(torch.ones(2)), [torch.ones(2)]):
                loader = torch.utils.data.DataLoader(data, num_workers=1, multiprocessing_context="spawn")
                dllint.check_loader(loader)
                assert list(loader)
    """
    # The longest under which torch itself works here.
    with tempfile.TemporaryDirectory(prefix="x" * 52, dir="/tmp") as folder:
        command = [sys.executable, "-W", "error::RuntimeWarning", "main.py", *flags]
        environment = {**os.environ, "TMPDIR": folder}
        run = subprocess.run(
            command, cwd=write(tmp_path, {"main.py": text}), env=environment, capture_output=True
        )
    assert run.returncode == 0, run.stderr
