import pytest


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """The working directory, with nothing to mark it as a project."""
    folder = tmp_path.resolve() / "my projéct"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("DLLINT_CACHE_DIR", raising=False)
    return folder


@pytest.fixture
def root(bare):
    (bare / "dllint.toml").touch()
    return bare
