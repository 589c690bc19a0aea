import os
import shutil
import subprocess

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


@pytest.mark.skipif(not shutil.which("git"), reason="git is the reference")
@pytest.mark.parametrize("folder", [".", "sub"])
def test_ignore_files_mean_what_they_mean_to_git(tmp_path, folder):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    names = ["top.py", "gen_a.py", "gen_keep.py", "out/a.py", "local.py", "x/y/deep.py", "#a.py", "mine.py"]
    make(tmp_path, *names, *(f"sub/{name}" for name in names))
    patterns = (
        "\ufeff/top.py\r\n# note\r\ngen_*\r\n!gen_keep.py\r\nout/\r\n!out/a.py\r\n**/y/*.py  \r\n\\#a.py\r\n!"
    )
    (tmp_path / ".gitignore").write_bytes(patterns.encode())
    (tmp_path / "sub/.gitignore").write_text("local.py\n!gen_a.py\n")
    make(tmp_path, ".git/info/exclude")
    (tmp_path / ".git/info/exclude").write_text("mine.py\n")
    git = ["git", "ls-files", "--others", "--exclude-standard", "*.py"]
    expected = subprocess.check_output(git, cwd=tmp_path / folder, text=True).split()
    assert listed(tmp_path / folder) == sorted(expected)
    assert len(expected) < len(listed(tmp_path / folder, respect_gitignore=False))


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
    assert listed(tmp_path) == ["b.py", "sub/a.py"]
