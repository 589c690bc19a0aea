import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def run_program():
    """A function that runs a script with real torch in a folder, and gives its exit status and output."""
    pytest.importorskip("torchvision")
    if not hasattr(os, "fork"):
        pytest.skip("the runner forks once for each program")
    command = [sys.executable, str(Path(__file__).with_name("program_runner.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as runner:

        def run(program, start_method, folder):
            log = folder / "output.txt"
            print(json.dumps([str(program), start_method, str(log)]), file=runner.stdin, flush=True)
            status = json.loads(runner.stdout.readline())
            assert status is not None, f"it never ended:\n{log.read_text()}"
            return status, log.read_text()

        yield run
