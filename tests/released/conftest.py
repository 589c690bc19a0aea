import pytest

pytest.register_assert_rewrite(f"{__package__}.tools")

from .tools import Project  # noqa: E402


@pytest.fixture
def small(tmp_path):
    return Project("small", tmp_path)


@pytest.fixture
def recorded(tmp_path):
    return Project("recorded", tmp_path)


@pytest.fixture
def runnable(tmp_path):
    return Project("runnable", tmp_path)
