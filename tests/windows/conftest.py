import sys

import pytest
from frontends.conftest import empty, project  # noqa: F401


@pytest.fixture(autouse=True, scope="package")
def on_windows():
    if sys.platform != "win32":
        pytest.skip("needs Windows; scripts/test-windows runs it under Wine")
