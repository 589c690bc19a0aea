import sys
from pathlib import Path

import pytest

# The other files of tests/oracle hold dllint's tables against libraries, which take long to import.
ALWAYS_RUN_ORACLES = ("test_programs.py", "test_gpu_outcomes.py")


def pytest_addoption(parser, pluginmanager):
    parser.addoption(
        "--all", action="store_true", help="add the library oracles, and tests that are marked long"
    )
    parser.addoption(
        "--quick", action="store_true", help="leave out tests that need torch or are marked slow"
    )
    # A test that needs torch skips itself where there is none, so hiding it picks the same tests everywhere.
    # The conftest of a named folder looks for torch before the options are parsed.
    if "--quick" in pluginmanager.get_plugin("pytestconfig").invocation_params.args:
        sys.modules.update(torch=None, torchvision=None)


def pytest_ignore_collect(collection_path, config):
    is_an_oracle = collection_path.parent == Path(__file__).with_name("oracle")
    if is_an_oracle and collection_path.name not in ALWAYS_RUN_ORACLES and not config.getoption("all"):
        return True
    return None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        marks = {mark.name for mark in item.iter_markers()}
        if "slow" in marks and config.getoption("quick"):
            return False
        return "long" not in marks or "core" in marks or config.getoption("all")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
