"""A slice and its workers change nothing outside their folder, and start no program."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.verify.tools import in_slices, lint_without_cure, write

pytestmark = pytest.mark.skipif(
    not os.access("/dev/shm", os.W_OK) or sys.platform != "linux", reason="needs /dev/shm"
)

# `out` is a folder of the test's, with the file `kept`, the folder `empty` and the link `back` in it.
REFUSED = [
    "open(f'{out}/kept', 'a')",
    "os.open(f'{out}/new', os.O_CREAT)",
    "os.open('new', os.O_CREAT, dir_fd=os.open(out, os.O_RDONLY))",
    "os.remove('kept', dir_fd=os.open(out, os.O_RDONLY))",
    "os.mkdir('new', dir_fd=os.open(out, os.O_RDONLY))",
    "os.rename('kept', 'mine', src_dir_fd=os.open(out, os.O_RDONLY))",
    "os.rmdir(f'{out}/empty')",
    "shutil.rmtree(out)",
    "os.truncate(f'{out}/kept', 0)",
    "os.chmod(f'{out}/kept', 0o600)",
    "os.fchmod(os.open(f'{out}/kept', os.O_RDONLY), 0o600)",
    "os.chown(f'{out}/kept', os.getuid(), -1)",
    "os.utime(f'{out}/kept', (0, 0))",
    "os.mkfifo(f'{out}/pipe')",
    "socket.socket(socket.AF_UNIX).bind(f'{out}/socket')",
    "os.link(f'{out}/kept', mine())",
    "os.symlink('kept', f'{out}/link')",
    "os.symlink(out, link := mine()); open(f'{link}/kept', 'w')",
    "os.symlink(f'{out}/kept', link := mine()); os.chmod(link, 0o600)",
    "os.remove(f'{out}/back')",
    "sqlite3.connect(f'{out}/mode=ro.db')",
    "sqlite3.connect(f'file://{out}/new.db?mode=rwc', uri=True)",
    "shared_memory.SharedMemory(os.path.basename(out) + '-segment', create=True, size=1)",
    "subprocess.run(['uname'])",
    "os.system(f'touch {out}/ldconfig')",
    "os.posix_spawnp('touch', ['touch', f'{out}/new'], {})",
    "os.execvp('touch', ['touch', f'{out}/new'])",
    "util.spawnv_passfds(shutil.which('touch').encode(), ['touch', f'{out}/new'], [])",
]
ALLOWED = [
    "open(os.devnull, 'w').write('-')",
    "open(f'{out}/kept').read(); os.makedirs(out, exist_ok=True)",
    "tempfile.TemporaryFile().write(b'-')",
    "os.makedirs(f'{(top := mine())}/a/b'); os.symlink(out, f'{top}/a/link'); shutil.rmtree(top)",
    "shutil.copy2(f'{out}/kept', mine())",
    "sqlite3.connect(':memory:'); sqlite3.connect(mine())",
    "torch.ones(2).share_memory_(); multiprocessing.Value('i', 0)",
]
PROGRAM = """
import multiprocessing, os, shutil, socket, sqlite3, subprocess, tempfile, threading
from multiprocessing import shared_memory, util
import torch
from torch.utils.data import DataLoader, Dataset

out = {out!r}
os.environ["PYTHONPATH"] = ""

def mine():
    return os.path.join(tempfile.mkdtemp(), "mine")

def try_all():
{actions}

class Rows(Dataset):
    def __init__(self):
        self.lock = threading.Lock()
        self.lock = None  # cure
        try_all()

    def __len__(self):
        return 1

    def __getitem__(self, index):
        try_all()
        return torch.ones(2)

if __name__ == "__main__":
    for batch in DataLoader(Rows(), num_workers=1):
        print(batch)
"""
# Any other outcome ends the process, which no repair of the slice can hide.
REFUSAL = """
    try:
        {action}
    except PermissionError as error:
        "a slice does not" in str(error.args) or os._exit({status})
    else:
        os._exit({status})"""
PERMISSION = """
    try:
        {action}
    except Exception:
        os._exit({status})"""


def state_of(folder):
    return {path: (path.lstat().st_ctime_ns, path.lstat().st_size) for path in (folder, *folder.iterdir())}


@pytest.fixture
def outside():
    folder = Path(tempfile.mkdtemp(dir="/dev/shm"))
    yield write(folder, {"kept": "precious"})
    shutil.rmtree(folder, ignore_errors=True)


def test_only_its_own_folder_changes(outside, tmp_path):
    (outside / "empty").mkdir()
    # In the slice, this leads into its own folder.
    (outside / "back").symlink_to("/proc/self/cwd/reproducer.py")
    actions = [REFUSAL.format(action=action, status=10 + n) for n, action in enumerate(REFUSED)]
    actions += [PERMISSION.format(action=action, status=100 + n) for n, action in enumerate(ALLOWED)]
    files = {"train.py": PROGRAM.format(out=str(outside), actions="".join(actions))}
    before = state_of(outside)
    (finding,) = in_slices(lint_without_cure(tmp_path, files, "LDR103"))
    assert "a spawned worker loaded the real objects and gave 1 batch" in finding.verdict.detail
    assert state_of(outside) == before
