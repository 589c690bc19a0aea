from importlib.util import find_spec
from pathlib import Path

import pytest

from tests import warm


@pytest.fixture(scope="session")
def run_program():
    """A function that runs a script with real torch in a folder, and gives its exit status and output."""
    if not (warm.CAN_FORK and find_spec("torchvision")):
        pytest.skip("needs torch, and fork")

    def run(program, start_method, folder, *options):
        runner = Path(__file__).with_name("program_runner.py")
        done = warm.TORCH.run([runner, program, start_method, *options], cwd=folder)
        return done.returncode, done.stdout + done.stderr

    return run
