"""dllint's flags for pytest, which imports this in every run. So all the work is in other modules."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dllint")
    group.addoption(
        "--dllint-spawn",
        action="store_true",
        help="fail a test if a DataLoader that it iterates does not work with workers under spawn",
    )
    group.addoption(
        "--dllint-simulate-gpu",
        action="store_true",
        help="pretend a GPU, and fail a test in which tensors meet on different devices",
    )
    group.addoption(
        "--dllint-timeout",
        type=float,
        default=60,
        metavar="SECONDS",
        help="the time limit for trying one loader (default: 60)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "dllint_skip: dllint's flags do not fail this test")
    if config.getoption("dllint_spawn"):
        from dllint.pytest_watchers.spawn import SpawnWatcher

        config.pluginmanager.register(SpawnWatcher(config), "dllint-spawn")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A `conftest.py` may choose the device as it is imported."""
    if early_config.known_args_namespace.dllint_simulate_gpu:
        from dllint.pytest_watchers.gpu import GpuWatcher

        early_config.pluginmanager.register(GpuWatcher(), "dllint-gpu")
