"""Tests of the platform, and what a fork server shares: by dllint, and by the Python that runs the tests."""

import multiprocessing
import platform
import subprocess
import sys

import pytest
from belief import believe

import dllint
from dllint.flow.core.conditions import truth
from dllint.flow.core.platforms import MINORS

IMPORTS = "import multiprocessing, os, platform, sys\n"
TESTS = """
sys.platform == "linux"
sys.platform in ("win32", "darwin")
sys.platform.startswith(("linux", "cygwin"))
sys.platform[:3] == "win"
sys.platform.find("linux") >= 0
"win" in sys.platform
any(sys.platform.startswith(name) for name in ("win", "cygwin"))
all([os.name == "posix", sys.platform != "darwin"])
os.cpu_count() * (os.name != "nt")
(sys.version_info.major, sys.version_info.minor) < (3, 14)
os.name == "posix"
platform.system() != "Windows"
platform.system().casefold() in {"darwin", "linux"}
platform.uname().system == "Linux"
platform.uname()[0] == "Darwin"
os.name != "nt" and os.uname().sysname == "Linux"
"Windows" in platform.platform()
platform.platform().lower().startswith("linux")
hasattr(os, "fork")
hasattr(os, "sched_getaffinity")
hasattr(sys, "getwindowsversion")
getattr(os, "fork", None)
getattr(os, "register_at_fork", None) is None
"forkserver" in multiprocessing.get_all_start_methods()
multiprocessing.get_all_start_methods()[0] == "fork"
multiprocessing.get_start_method(allow_none=True) is None
multiprocessing.get_start_method() == "forkserver"
multiprocessing.get_context().get_start_method() == "spawn"
multiprocessing.get_context("spawn").get_start_method() == "spawn"
sys.version_info >= (3, 14)
sys.version_info > (3, 11)
sys.version_info[:2] > (3, 11)
sys.version_info[:2] == (3, 11)
(3, 9) <= sys.version_info < (3, 13)
sys.version_info.major == 3 and sys.version_info.minor < 12
{"win32": 0, "darwin": 0}.get(sys.platform, 4)
""".strip().splitlines()


def here(m):
    system = m.platform.systems[platform.system().replace("Darwin", "macOS")]
    return system & m.platform.versions[min(sys.version_info.minor, MINORS[-1])]


@pytest.mark.parametrize("test", TESTS)
def test_a_test_of_the_platform_has_the_real_answer(test):
    program = f"{IMPORTS}print(bool({test}))"
    real = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    belief = believe(program)
    m, (value,) = belief.machine, belief.printed
    holds = truth(m, value)
    assert here(m).implies(holds if real.stdout.strip() == "True" else ~holds)


READER = """
import multiprocessing

from torch.utils.data import DataLoader, Dataset
{top}


class Bytes(Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        {read}


if __name__ == "__main__":
    multiprocessing.set_start_method("forkserver")
    {guarded}
    print(len(set(DataLoader(Bytes(), batch_size=None, num_workers=2))))
"""
OPEN = 'FILE = open("data", "rb", buffering=0)'
PRELOAD = "multiprocessing.set_forkserver_preload"
# The top level, the first line under the main guard, and a worker's read.
READERS = {
    "by the script": (OPEN, "pass", "return FILE.read(1)[0]"),
    "by its import": ("import store", "pass", "return store.FILE.read(1)[0]"),
    "preloaded": ("import store", f'{PRELOAD}(["store"])', "return store.FILE.read(1)[0]"),
    "not preloaded": ("import store", f'{PRELOAD}(["torch"])', "return store.FILE.read(1)[0]"),
    "in a worker": ("", "pass", "import store; return store.FILE.read(1)[0]"),
}


@pytest.mark.slow
@pytest.mark.skipif("forkserver" not in multiprocessing.get_all_start_methods(), reason="needs a fork server")
@pytest.mark.skipif(
    sys.version_info[:2] == (3, 13) or sys.version_info[:3] == (3, 14, 0),
    reason="only the later releases of these import the script in the fork server",
)
@pytest.mark.parametrize("opened", READERS)
def test_a_fork_server_shares_a_file_where_the_finding_says(opened, tmp_path):
    pytest.importorskip("torch")
    top, guarded, read = READERS[opened]
    (tmp_path / "main.py").write_text(READER.format(top=top, guarded=guarded, read=read))
    (tmp_path / "store.py").write_text(OPEN)
    (tmp_path / "data").write_bytes(b"ab")
    real = subprocess.run([sys.executable, "main.py"], cwd=tmp_path, capture_output=True, check=True)
    # Each worker reads one byte, which is the first unless the other has moved the offset.
    is_shared = int(real.stdout) == 2

    findings = dllint.check([str(tmp_path)], config={"no_cache": True, "jobs": 1, "select": ["LDR108"]})
    endings = ("on macOS and Linux", "from Python 3.13") if sys.version_info >= (3, 13) else "and Linux"
    assert any(found.message.endswith(endings) for found in findings) == is_shared
