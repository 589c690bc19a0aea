"""Wildcards that no shell has expanded."""

import os

import pytest

from .project import COLLATE

FILES = ["a.py", "a[1].py", "a1.py", "run[2]/b.py", "run2/c.py", "src/d.py", "src/deep/e.py", "venv/f.py"]


@pytest.fixture
def project(empty):
    empty.write({**dict.fromkeys(FILES, COLLATE), "src/notes.txt": "Not Python ("})
    return empty


@pytest.mark.parametrize(
    ("word", "named"),
    [
        ("*.py", FILES[:3]),
        ("a?.py", ["a1.py"]),
        (os.path.join("src", "*.py"), ["src/d.py"]),
        ("src/*", ["src/d.py", "src/deep/e.py"]),
        (os.path.join("**", "*.py"), FILES[:-1]),
        ("venv/*.py", ["venv/f.py"]),
        ("a[1].py", ["a[1].py"]),
        ("run[2]/*.py", ["run[2]/b.py"]),
    ],
)
def test_what_a_word_names(project, word, named):
    assert sorted(project.codes(word)) == sorted((name, "LDR101") for name in named)


@pytest.mark.parametrize("word", ["*.ipynb", "gone/*.py", "src/*.txt"])
def test_a_word_that_matches_nothing_is_an_error(project, word):
    done = project.dllint("a.py", word)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{word} matches no Python file" in done.stderr


@pytest.mark.skipif(os.name == "nt", reason="needs a name that Windows refuses")
def test_a_file_with_a_star_in_its_name_is_meant_itself(project):
    project.write({"a*.py": COLLATE})
    assert project.codes("a*.py") == [("a*.py", "LDR101")]
