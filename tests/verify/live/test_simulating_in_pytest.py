"""`pytest --dllint-simulate-gpu`."""

import subprocess
import sys

import pytest
import torch

from tests.verify.tools import write

FILES = {
    "conftest.py": """
        import pytest, torch
        DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

        @pytest.fixture
        def model():
            return torch.nn.Linear(2, 2).to(DEVICE)
    """,
    "test_model.py": """
        import pytest, torch

        def test_sound(model):
            assert model(torch.ones(2, device=model.weight.device)).cpu().detach().numpy().shape == (2,)

        def test_two_faults(model):
            scores = model(torch.ones(2))
            scores.detach().numpy()

        def test_caught(model):
            try:
                model.bias + torch.ones(2)
            except Exception:
                pass

        @pytest.mark.dllint_skip
        def test_left_alone(model):
            model(torch.ones(2))
    """,
}


@pytest.mark.skipif(torch.cuda.device_count() > 0, reason="a real GPU is not replaced")
@pytest.mark.parametrize("flags", [[], pytest.param(["-n", "1"], marks=pytest.mark.long)])
def test_each_fault_fails_its_test(flags, tmp_path):
    words = [sys.executable, "-m", "pytest", "-rA", "--dllint-simulate-gpu", *flags]
    printed = subprocess.run(words, cwd=write(tmp_path, FILES), capture_output=True, text=True).stdout
    assert "2 failed, 2 passed" in printed
    assert "PASSED test_model.py::test_sound" in printed
    assert "PASSED test_model.py::test_left_alone" in printed
    for code, source in [
        ("401", "7: scores = model("),
        ("409", "8: scores.detach()"),
        ("402", "12: model.bias"),
    ]:
        assert f"test_model.py:{source}" in printed.partition(f"LDR{code} ")[2].splitlines()[1]
    assert "dllint pretended a GPU." in printed
