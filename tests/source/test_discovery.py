import os

import pytest

from dllint.config import Settings, UsageError
from dllint.source.discovery import list_files


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def listed(root, **settings):
    files = list_files(str(root), Settings(base=str(root), **settings)).files
    return [os.path.relpath(path, root).replace(os.sep, "/") for path in files]


def test_scripts_and_notebooks_outside_environments_and_caches(tmp_path):
    make(tmp_path, "a.py", "b/c.ipynb", "d.py/e.py", "f.pyi", "g.txt", ".venv/h.py", "env/pyvenv.cfg")
    make(tmp_path, "env/i.py", "conda/conda-meta/history", "conda/j.py", "b/.ipynb_checkpoints/c.ipynb")
    assert listed(tmp_path) == ["a.py", "b/c.ipynb", "d.py/e.py"]


def test_exclusions(tmp_path):
    make(tmp_path, "a.py", "old/b.py", "src/old/c.py", "src/a.py", "src/d_test.py")
    assert listed(tmp_path, exclude=("old",), extend_exclude=("./src/a.py", "*_test.py")) == ["a.py"]
    assert "src/old/c.py" in listed(tmp_path, exclude=("/old",))
    with pytest.raises(UsageError, match="not a valid file pattern"):
        listed(tmp_path, exclude=("a\\",))


@pytest.mark.skipif(os.name == "nt", reason="needs links and named pipes")
def test_loops_of_links_and_named_pipes_are_passed_over(tmp_path):
    make(tmp_path, "sub/a.py")
    for name, target in {"sub/up": "..", "self.py": "self.py", "gone.py": "no", "b.py": "sub/a.py"}.items():
        (tmp_path / name).symlink_to(target)
    os.mkfifo(tmp_path / "pipe.py")
    os.mkfifo(tmp_path / ".gitignore")
    assert listed(tmp_path) == ["sub/a.py"]


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_what_lies_behind_links_is_listed_once(tmp_path):
    make(tmp_path, "project/z/own.py", "lib/deep/a.py", "lib/b.py", "beside.py", "images/tools/c.py")
    make(tmp_path, *(f"images/{number}.png" for number in range(300)))
    root = tmp_path / "project"
    links = {"a": "z", "first": "../lib/deep", "second": "../lib", "up": "..", "images": "../images"}
    for name, target in {**links, "../lib/back": "../project"}.items():
        (root / name).symlink_to(target)
    assert listed(root) == ["first/a.py", "second/b.py", "z/own.py"]
    assert listed(root, exclude=("first", "/z")) == ["a/own.py", "second/b.py", "second/deep/a.py"]


def test_the_metadata_files_of_macos_are_not_source(tmp_path):
    make(tmp_path, "a.py", "._a.py", "__MACOSX/._b.ipynb", ".c.py", "_d.py")
    assert listed(tmp_path) == [".c.py", "_d.py", "a.py"]
