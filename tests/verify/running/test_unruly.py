"""Whatever the user's code does, there is a verdict, and nothing is left behind."""

import http.server
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import venv
from pathlib import Path

import pytest

from tests.verify.tools import (
    PYTHON,
    command_line,
    in_program,
    in_slices,
    lint,
    run_cli,
    snapshot,
    verdicts_by_name,
    watched,
    write,
)

pytestmark = pytest.mark.long

PROGRAM = """
import ctypes, os, subprocess, sys, time, urllib.request
from torch.utils.data import DataLoader, Dataset

class Rows(Dataset):
    def __init__(self):
        {action}

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return index

if __name__ == "__main__":
    for batch in DataLoader(Rows(), num_workers=1, collate_fn=lambda batch: batch):
        pass
"""
SEGFAULT = "ctypes.string_at(0)"
# What the constructor does, and what the verdict says.
ENDINGS = {
    "raises": ("self.ratio = 1 / len('')", "ZeroDivisionError"),
    "lacks a module": (
        "import no_such_module; self.x = no_such_module.x",
        "No module named 'no_such_module'",
    ),
    "exits": ("sys.exit(3)", "SystemExit: 3|exited with status 3"),
    "segfaults": (SEGFAULT, "was killed by SIGSEGV"),
}
NOISE = (
    """print('{"findings": 1}', flush=True); os.write(2, b"\\xff\\x1b[2J"); self.text = sys.stdin.read()"""
)


def program(folder, action):
    return write(folder, {"program.py": PROGRAM.format(action=action)}) / "program.py"


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


@pytest.fixture(scope="module")
def web():
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/data.zip", requests
        server.shutdown()


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    return write(tmp_path_factory.mktemp("outside"), {"notes.txt": "precious"})


@pytest.fixture(scope="module")
def sliced(tmp_path_factory, web, outside):
    actions = {name: action for name, (action, _) in ENDINGS.items()}
    notes, new = str(outside / "notes.txt"), str(outside / "new")
    actions["downloads"] = (
        f"self.data = urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open({web[0]!r})"
    )
    actions["writes"] = "; ".join((
        f"open({notes!r}, 'w')",
        f"os.remove({notes!r})",
        f"os.makedirs({new!r})",
        f"subprocess.run(['touch', {new!r}])",
        f"import h5py, lmdb, torch; h5py.File({new!r}, 'w'); lmdb.open({new!r}); torch.save(1, {new!r})",
        "open('cache.bin', 'w').close()",
    ))  # fmt: skip
    folders = {name: tmp_path_factory.mktemp("unruly") for name in actions}
    findings = {name: lint(program(folders[name], action), "LDR101") for name, action in actions.items()}
    before = snapshot(outside), snapshot(folders["writes"])
    verdicts = verdicts_by_name(findings)
    return verdicts, before == (snapshot(outside), snapshot(folders["writes"]))


@pytest.mark.parametrize("name", ENDINGS)
def test_a_slice_that_ends_early_is_inconclusive(name, sliced):
    (verdict,) = sliced[0][name]
    assert verdict.status == "inconclusive"
    assert re.search(ENDINGS[name][1], verdict.detail)


@pytest.mark.parametrize("name", ENDINGS)
@pytest.mark.core
def test_a_program_that_ends_early_is_inconclusive(name, tmp_path):
    path = program(tmp_path, ENDINGS[name][0])
    (finding,) = in_program(lint(path), path)
    assert finding.verdict.status == "inconclusive"
    assert re.search(ENDINGS[name][1], finding.verdict.detail)


def test_a_slice_downloads_nothing(sliced, web):
    assert [verdict.status for verdict in sliced[0]["downloads"]] == ["confirmed"]
    assert web[1] == []


def test_a_slice_writes_only_in_its_own_folder(sliced):
    assert [verdict.status for verdict in sliced[0]["writes"]] == ["confirmed"]
    assert sliced[1]


def test_a_slice_that_hangs_is_stopped(tmp_path):
    (finding,) = in_slices(lint(program(tmp_path, "time.sleep(600)")), timeout=1)
    assert finding.verdict.status == "inconclusive"
    assert "time limit of 1 s" in finding.verdict.detail


def test_a_program_that_prints_without_end_is_stopped(tmp_path):
    path = program(tmp_path, "pass")
    flood = write(tmp_path, {"flood.py": "while True: print('epoch ' * 20)"}) / "flood.py"
    (finding,) = in_program(lint(path), flood, timeout=1)
    assert finding.verdict.status == "inconclusive"
    assert "time limit of 1 s" in finding.verdict.detail
    assert len(finding.verdict.detail) < 3000


@pytest.mark.parametrize("command", [(), ("--", PYTHON, "program.py")], ids=["slice", "program"])
def test_printing_and_reading_leave_the_json_whole(command, tmp_path):
    program(tmp_path, NOISE)
    run, findings = run_cli(tmp_path, ".", "--python", PYTHON, *command, input="for dllint")
    assert [finding["verdict"]["status"] for finding in findings] == ["confirmed"]
    assert run.returncode == 1 and "findings" not in run.stderr and "\x1b" not in run.stderr


@pytest.fixture
def temporary():
    """Short enough for the sockets under it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
@pytest.mark.parametrize(
    ("command", "number"),
    [((), signal.SIGINT), (("--", PYTHON, "program.py"), signal.SIGTERM)],
    ids=["slice", "program"],
)
def test_an_interrupt_leaves_no_process_or_file(command, number, tmp_path, temporary):
    project = tmp_path / "project"
    # Two processes, of which one leaves the group, and both ignore polite signals.
    action = (
        "import signal, tempfile; signal.signal(2, signal.SIG_IGN); signal.signal(15, signal.SIG_IGN); "
        "os.fork() or os.setsid(); os.close(tempfile.mkstemp(f'.{os.getpid()}.pid')[0]); time.sleep(600)"
    )
    program(project, action)
    environment = {**os.environ, "TMPDIR": str(temporary)}
    words = command_line(".", "--python", PYTHON, *command)
    with subprocess.Popen(words, cwd=project, env=environment, stderr=subprocess.PIPE, text=True) as process:
        while len(files := list(temporary.rglob("*.pid"))) < 2:
            assert process.poll() is None
            time.sleep(0.05)
        pids = [int(file.suffixes[-2][1:]) for file in files]
        assert all(map(is_running, pids))
        process.send_signal(number)
        if command:
            # Each further one gives up a gentler way of stopping the program.
            assert "again to hurry" in process.stderr.readline()
            for _ in range(2):
                time.sleep(1)
                process.send_signal(number)
            assert "was killed" in process.stderr.readline()
        assert process.stderr.read() == "dllint: interrupted\n"
    assert process.returncode == 130
    assert not any(map(is_running, pids))
    # A program's own temporary files are its own.
    assert sorted(temporary.iterdir()) == (sorted(files) if command else [])


def test_an_interpreter_without_torch_is_a_usage_error(tmp_path):
    venv.create(tmp_path / "bare", symlinks=os.name != "nt")
    program(tmp_path / "project", "pass")
    run, _ = run_cli(tmp_path / "project", ".", "--python", tmp_path / "bare")
    assert run.returncode == 2
    assert "running your code needs torch" in run.stderr
    environment = {**os.environ, "VIRTUAL_ENV": str(tmp_path / "bare")}
    run, _ = run_cli(tmp_path / "project", ".", env=environment)
    assert run.returncode == 2
    assert f"{Path(tmp_path, 'bare')}" in run.stderr


@pytest.mark.core
def test_a_missing_program_is_a_usage_error(tmp_path):
    program(tmp_path, "pass")
    run, _ = run_cli(tmp_path, ".", "--", "./no-such-program")
    assert run.returncode == 2
    assert "cannot run `./no-such-program`" in run.stderr


@pytest.mark.core
def test_a_crash_is_no_success_when_there_are_no_findings(tmp_path):
    write(tmp_path, {"program.py": "raise KeyError('learning_rate')"})
    trouble = watched(tmp_path / "program.py").trouble
    assert trouble.startswith("no loader was tested")
    assert "KeyError: 'learning_rate'" in trouble


def test_the_users_sitecustomize_still_runs(tmp_path, monkeypatch):
    write(tmp_path, {"site/sitecustomize.py": "import sys; sys.greeting = 'hello'"})
    write(tmp_path, {"program.py": "import sys; sys.exit(sys.greeting)"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert "its last output: hello" in watched(tmp_path / "program.py").trouble
