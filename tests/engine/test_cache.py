"""The cache never changes a finding."""

import os
import random
import shutil

import pytest

from dllint.config import Options
from dllint.engine import Session

from .tools import DATASET, LAMBDA, PAIR, TRAIN, brief, finish, lint, notebook, start, write

FOUND = [("lines.py", "LDR103")]
SHIELDED = DATASET + "\n    def __getstate__(self):\n        return {}\n"
INHERITING = "from base import Lines as Base\n\n\nclass Lines(Base):\n    pass\n"
MAKER = LAMBDA.replace("(data):", "(data, workers=0):").replace("=2", "=workers")
MODEL = "import torch\n\nmodel = torch.nn.Linear(2, 2).cuda()\nmodel(torch.ones(2))\n"
# What each file may hold. Most of them change a finding in some other file.
VERSIONS = {
    "lines.py": [DATASET, "\n\n" + DATASET, SHIELDED, INHERITING, b"\0", DATASET + "def broken(:\n"],
    "lines/__init__.py": [SHIELDED, "from base import *\n"],
    "base.py": [DATASET, SHIELDED, DATASET.replace("open(path)", "lambda: 0")],
    "train.py": [TRAIN, TRAIN.replace("=2", "=0"), TRAIN.replace("=2,", "=2,  # noqa"), TRAIN + "main()\n"],
    "maker.py": [MAKER, MAKER.replace("lambda batch: batch", "list")],
    "caller.py": [f"from maker import build\n\ndef run():\n    return build([1], {n})\n" for n in (0, 4)],
    "model.py": [MODEL, "import defaults\n" + MODEL, MODEL.replace(".cuda()", "")],
    "defaults.py": ["import torch\ntorch.set_default_device('cuda')\n", ""],
    "trial.ipynb": [notebook(TRAIN), notebook("", LAMBDA), "{"],
    "dllint.toml": ["", 'start-method = "fork"', 'ignore = ["LDR103"]', 'exclude = ["base.py"]'],
}


def cached(*paths, **settings):
    return lint(*paths, no_cache=False, **settings)


def was_analysed():
    calls = []
    Session().analyse(["."], progress=lambda done, total: calls.append(done))
    return len(calls)


def cache_files(root):
    files = sorted((root / ".dllint_cache").glob("*.json"))
    assert files
    return files


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_edits_renames_and_deletions_between_runs(root, seed):
    chance = random.Random(seed)
    write(
        root,
        {name: VERSIONS[name][0] for name in ("lines.py", "base.py", "train.py", "maker.py", "model.py")},
    )
    lasting = Session(Options({"jobs": 1, "no_cache": True}))
    seen = set()
    for _ in range(25):
        scripts, action = sorted(root.rglob("*.py")), chance.random()
        if action < 0.15 and scripts:
            chance.choice(scripts).unlink()
        elif action < 0.3 and scripts:
            chance.choice(scripts).replace(root / chance.choice(["lines.py", "base.py", "moved.py"]))
        else:
            name = chance.choice(list(VERSIONS))
            write(root, {name: chance.choice(VERSIONS[name])})
        expected = lint()
        assert cached() == expected
        assert lint(session=lasting) == expected
        seen.add(tuple(expected))
    assert len(seen) > 4


def test_only_files_whose_sources_changed_run_again(root):
    write(root, {**PAIR, "other.py": LAMBDA})
    assert [was_analysed(), was_analysed()] == [3, 0]
    write(root, {"other.py": LAMBDA.replace("=2", "=3")})
    assert was_analysed() == 1
    write(root, {"lines.py": SHIELDED})
    assert was_analysed() == 2


def test_a_setting_in_a_file_that_is_only_imported_is_noticed(root):
    write(root, {"model.py": "import defaults\n" + MODEL, "defaults.py": ""})
    assert brief(cached()) == [("model.py", "LDR401")]
    write(root, {"defaults.py": VERSIONS["defaults.py"][0]})
    assert cached() == []


def test_a_fix_notices_a_new_neighbour(root):
    write(root, {"run.py": LAMBDA + "\nloader = build([1])\nfor batch in loader:\n    print(batch)\n"})
    before = cached("run.py")
    write(root, {"other.py": "from run import loader\n"})
    assert cached("run.py") == lint("run.py") != before


def test_an_edit_that_keeps_the_size_and_time_is_noticed(root):
    write(root, PAIR)
    session = Session()
    assert brief(lint(session=session)) == FOUND
    before = os.stat("train.py")
    write(root, {"train.py": TRAIN.replace("=2", "=0")})
    os.utime("train.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert lint(session=session) == cached() == []


def test_unsaved_text_does_not_outlive_its_run(root):
    write(root, PAIR)
    session = Session()
    assert lint(session=session, overlays={str(root / "lines.py"): SHIELDED}) == []
    assert not (root / ".dllint_cache").exists()
    assert brief(lint(session=session)) == FOUND


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: random.Random(0).randbytes(500),
        lambda data: data.replace(b"LDR103", b"LDR104"),
    ],
    ids=["empty", "cut short", "noise", "altered"],
)
def test_a_corrupt_cache_is_replaced(root, damage):
    write(root, PAIR)
    expected = cached()
    for file in cache_files(root):
        file.write_bytes(damage(file.read_bytes()))
    assert cached() == expected
    assert not was_analysed()


def test_another_projects_cache_is_not_believed(root):
    write(root, {**PAIR, "../other/dllint.toml": "", "../other/a.py": LAMBDA})
    expected = cached()
    cached("../other")
    for theirs, ours in zip(cache_files(root.parent / "other"), cache_files(root), strict=True):
        shutil.copy(theirs, ours)
    assert cached() == expected


@pytest.mark.parametrize("obstacle", ["file", "link", "folders", "read-only"])
def test_a_cache_that_cannot_be_written(root, obstacle):
    if obstacle == "link" and os.name == "nt":
        pytest.skip("needs links")
    write(root, PAIR)
    cached()
    folder, files = root / ".dllint_cache", cache_files(root)
    if obstacle == "read-only":
        folder.chmod(0o555)
        if os.access(folder, os.W_OK):
            pytest.skip("this user may write anywhere")
    else:
        shutil.rmtree(folder)
    if obstacle == "file":
        folder.touch()
    elif obstacle == "link":
        folder.symlink_to(root)
    elif obstacle == "folders":
        for file in files:
            file.mkdir(parents=True)
    write(root, {"a.py": LAMBDA})
    before = set(root.rglob("*"))
    assert brief(cached()) == [("a.py", "LDR101"), *FOUND]
    assert set(root.rglob("*")) == before


def test_where_the_cache_goes(root, monkeypatch):
    write(root, PAIR)
    lint()
    monkeypatch.setenv("DLLINT_CACHE_DIR", str(root / "from-variable"))
    cached()
    cached(cache_dir="from-setting")
    assert sorted(path.parent.name for path in root.glob("*/.gitignore")) == ["from-setting", "from-variable"]


@pytest.mark.slow
def test_runs_at_once_share_a_cache(root):
    write(root, PAIR)
    runs = [start("--output-format", "json") for _ in range(3)]
    first, *others = map(finish, runs)
    assert (first[0], first[2]) == (1, "")
    assert others == [first, first]
    assert not was_analysed()
    assert cached() == lint()
    assert not list(root.glob(".dllint_cache/*.json.*"))
