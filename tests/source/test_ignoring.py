"""Discovery against `git ls-files`. Set DLLINT_TEST_TREES for a longer series."""

import os
import random
import shutil
import subprocess

import pytest

from .test_discovery import listed, make

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is the reference")

FOLDERS = ["a", "b", "ab", "Data", "a b", "a.py", "é", "[a]", "#a", "!a"]
FILES = [f"{stem}.py" for stem in ("a", "b1", "ab", "B", " a", "é", "[a]", "#a", "!a", "-", "]")] + [
    "a.ipynb"
]
WILD = r"""* * * ** ** *.py *.py a* *b* *a*b* ?.py ??.py ? [ab] [!a]* [^a-b].py [a-c]?.py [b-a]* []a].py
    [[:upper:]]* [[:alpha:]][[:digit:]].py [[:punct:]]* [[:nope:]]* [a [[]a]* \[a\]* [\]].py [!]]* [+-\]].py
    \#a* \!a* a\ b \a a\ **.py . .. data *.PY a[/]b [[:a]* [a-b-c].py [a-].py""".split()  # noqa: SIM905


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return folder


def git(folder, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.invalid"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)
    return os.fsdecode(done.stdout)


def listed_by_git(folder):
    found = set()
    for name in git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if name and (folder / name / ".git").exists():
            found.update(f"{name.rstrip('/')}/{inner}" for inner in listed_by_git(folder / name))
        elif name.endswith((".py", ".ipynb")):
            found.add(name)
    return sorted(found)


def ignore_file(chance):
    lines = chance.choice([[], [], [], ["*", "!*/"], ["/*"]])
    for _ in range(chance.randint(1, 6)):
        names = [
            chance.choice(chance.choice([WILD, WILD, FOLDERS, FILES])) for _ in range(chance.randint(1, 3))
        ]
        start = chance.choice(["", "", "", "!", "!", "/", "!/", "**/", "#", " "])
        lines.append(
            start + "/".join(names) + chance.choice(["", "", "", "/", "/**", "  ", "/ ", "\\ ", "\t"])
        )
    end = chance.choice(["\n", "\r\n"])
    return (chance.choice(["", "\ufeff"]) + end.join(lines) + chance.choice(["", end])).encode()


def grow(root, chance, *, nested):
    folders = [root]
    for _ in range(8):
        folders.append(chance.choice(folders) / chance.choice(FOLDERS))
        folders[-1].mkdir(parents=True, exist_ok=True)
    files = [folder / name for folder in folders for name in chance.sample(FILES, 4)]
    files = [file for file in files if not file.is_dir()]
    for file in files:
        file.touch()
    git(root, "init", "-q", "--template=")
    git(root, "--literal-pathspecs", "add", "--", *chance.sample(files, chance.choice([0, 0, 3])))
    (root / ".git/info").mkdir()
    for path in [
        root / ".gitignore",
        root / ".git/info/exclude",
        *(at / ".gitignore" for at in folders[1:4]),
    ]:
        if chance.random() < 0.6:
            path.write_bytes(ignore_file(chance))
    if nested:
        grow(chance.choice(folders) / "inner", chance, nested=False)
    return folders


@pytest.mark.skipif(os.name == "nt", reason="needs names that Windows refuses")
def test_random_trees(tmp_path):
    counts = set()
    for seed in range(int(os.environ.get("DLLINT_TEST_TREES", 60))):
        chance, root = random.Random(seed), tmp_path / str(seed)
        below = chance.choice(grow(root, chance, nested=seed % 4 == 0))
        expected = listed_by_git(root)
        assert listed(root) == expected, seed
        counts.add(len(expected))
        # A folder that is ignored as a whole is still checked when it is named.
        if inside := listed_by_git(below):
            assert listed(below) == inside, seed
        shutil.rmtree(root)
    assert len(counts) > 15


def test_a_tracked_file_is_listed_whatever_the_patterns_say(tmp_path, monkeypatch):
    make(tmp_path, "data/feed.py", "data/dump.py", "data/raw/a.py")
    (tmp_path / ".gitignore").write_text("data\n")
    git(tmp_path, "init", "-q")
    assert listed(tmp_path) == []
    git(tmp_path, "add", "-f", "data/feed.py")
    monkeypatch.setenv("GIT_INDEX_FILE", "of another repository's hook")
    assert listed(tmp_path) == ["data/feed.py"]
    assert listed(tmp_path, exclude=("data",)) == []
    assert listed(tmp_path / "data/raw") == ["a.py"]


def test_patterns_apply_without_git(tmp_path, monkeypatch):
    make(tmp_path, "a.py", "out/b.py", ".git/HEAD")
    (tmp_path / ".gitignore").write_text("out\n")
    assert listed(tmp_path) == ["a.py"]
    monkeypatch.setenv("PATH", "")
    assert listed(tmp_path) == ["a.py"]


def test_the_users_own_ignore_file_and_case_setting(tmp_path, home):
    make(tmp_path, "a.py", "b.py", "c.py")
    make(home, ".config/git/ignore")
    (home / ".config/git/ignore").write_text("a.py\nC.py\n")
    (home / "other").write_text("b.py\n")
    git(tmp_path, "init", "-q")
    for setting, expected in {
        ("core.ignoreCase", "false"): ["b.py", "c.py"],
        ("core.ignoreCase", "true"): ["b.py"],
        ("core.excludesFile", "~/other"): ["a.py", "c.py"],
    }.items():
        git(tmp_path, "config", *setting)
        assert listed(tmp_path) == listed_by_git(tmp_path) == expected


def test_a_worktree_shares_its_repositorys_exclusions(tmp_path):
    git(tmp_path, "init", "-q")
    git(tmp_path, "commit", "-q", "--allow-empty", "-m", "Start")
    git(tmp_path, "worktree", "add", "-q", "second")
    make(tmp_path, "second/a.py", "second/b.py", ".git/info/exclude")
    (tmp_path / ".git/info/exclude").write_text("b.py\n")
    assert listed(tmp_path / "second") == listed_by_git(tmp_path / "second") == ["a.py"]


@pytest.mark.skipif(os.name == "nt", reason="needs a shell")
def test_a_repositorys_file_monitor_is_not_run(tmp_path):
    make(tmp_path, "a.py")
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", "a.py")
    git(tmp_path, "config", "core.fsmonitor", "touch ran; false")
    (tmp_path / ".gitignore").write_text("a.py\n")
    assert listed(tmp_path) == ["a.py"] and not (tmp_path / "ran").exists()
    git(tmp_path, "ls-files")
    assert (tmp_path / "ran").exists()


def test_many_wildcards_take_no_time(tmp_path):
    make(tmp_path, name := "a/" * 30 + "a" * 100 + ".py")
    (tmp_path / ".gitignore").write_text("*a" * 30 + "*b\n" + "**/a/" * 15 + "b\n" + "[a-" * 300 + "\n")
    assert listed(tmp_path) == [name]


@pytest.mark.parametrize(
    ("setting", "for_git", "on_disk"),
    [("core.ignoreCase", "Data", "data"), ("core.precomposeUnicode", "\u00e9", "e\u0301")],
)
def test_names_are_compared_as_git_does_on_windows_and_macos(tmp_path, setting, for_git, on_disk):
    make(tmp_path, f"{for_git}/tracked.py", f"{for_git}/other.py")
    (tmp_path / ".gitignore").write_bytes(for_git.encode())
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", "-f", f"{for_git}/tracked.py")
    git(tmp_path, "config", setting, "true")
    (tmp_path / for_git).rename(tmp_path / on_disk)
    assert listed(tmp_path) == [f"{on_disk}/tracked.py"]
