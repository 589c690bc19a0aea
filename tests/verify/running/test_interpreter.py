"""Which Python runs the user's code."""

import sys
import venv
from pathlib import Path

import pytest

from dllint.config import Settings, UsageError
from dllint.source.environment import environment_for
from dllint.verify.running.interpreter import command_with, interpreter_with_torch
from tests.verify.tools import run_cli


@pytest.fixture(autouse=True)
def nothing_is_active(monkeypatch):
    for variable in ("DLLINT_PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(variable, raising=False)


def environment(folder, *, has_torch):
    venv.create(folder, symlinks=sys.platform != "win32")
    if has_torch:
        packages = environment_for(Settings(python=str(folder)), str(folder)).folders[0]
        Path(packages, "torch.py").touch()
    return str(folder)


def chosen(root, python=None, command=None):
    return str(Path(interpreter_with_torch(python, command, str(root))).parents[1])


def test_code_runs_in_the_environment_whose_packages_are_read(tmp_path, monkeypatch):
    own = environment(tmp_path / ".venv", has_torch=True)
    assert chosen(tmp_path) == own == environment_for(Settings(), str(tmp_path)).name
    for variable in ("CONDA_PREFIX", "VIRTUAL_ENV", "DLLINT_PYTHON"):
        folder = environment(tmp_path / variable, has_torch=True)
        monkeypatch.setenv(variable, folder)
        assert chosen(tmp_path) == folder == environment_for(Settings(), str(tmp_path)).name
    assert chosen(tmp_path, python=own) == own
    assert command_with(["python", "train.py"], None, str(tmp_path)) == ["python", "train.py"]


@pytest.mark.parametrize("command", [None, ["torchrun", "train.py"]])
def test_a_project_s_environment_without_torch_is_passed_over(tmp_path, monkeypatch, command):
    environment(tmp_path / ".venv", has_torch=False)
    other = environment(tmp_path / "other", has_torch=True)
    monkeypatch.setattr(sys, "executable", other)
    assert chosen(tmp_path, command=command) == other


def test_nothing_stands_in_for_the_selected_interpreter(tmp_path, monkeypatch):
    environment(tmp_path / ".venv", has_torch=True)
    monkeypatch.setenv("DLLINT_PYTHON", environment(tmp_path / "bare", has_torch=False))
    with pytest.raises(UsageError, match="needs torch"):
        chosen(tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows starts a script in another way")
def test_a_bare_script_runs_in_the_environment_of_the_named_project(tmp_path):
    own = environment(tmp_path / "project/.venv", has_torch=True)
    (tmp_path / "project/pyproject.toml").touch()
    (tmp_path / "project/train.py").write_text("import sys\nopen('prefix', 'w').write(sys.prefix)\n")
    run_cli(tmp_path, "project/train.py", "--", "project/train.py")
    assert (tmp_path / "prefix").read_text() == own
