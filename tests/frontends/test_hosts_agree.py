"""pre-commit, and the four front ends side by side on the demo."""

import re
import shutil
import sys

import pytest

from .editor import open_editor
from .project import DATASET, NO_INDEX, ROOT, TRAIN, TRAIN_WITHOUT_WORKERS, Project, notebook

pytestmark = pytest.mark.slow
DEMO_CODES = ["LDR101", "LDR103", "LDR201", "LDR301", "LDR401"]
PLACE_AND_CODE = re.compile(r"^(?:\./)?(\S+?):(\d+):(\d+): (LDR\d+) ", re.MULTILINE)
BUILD_PRODUCTS = shutil.ignore_patterns("__pycache__", ".dllint_cache")


def git(project, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    done = project.run("git", *identity, *arguments)
    assert done.returncode == 0, done.stderr


def commit_all(project):
    git(project, "init", "--quiet")
    git(project, "add", "--all")
    git(project, "commit", "--quiet", "--no-verify", "--message", "Start")


@pytest.fixture(scope="module")
def try_repo(tmp_path_factory):
    """Runs the hook from a repository of today's source, committed or not."""
    hooks = Project(tmp_path_factory.mktemp("hooks"))
    scratch = tmp_path_factory.mktemp("scratch")
    probe = ("download", "--no-deps", "--retries=0", "--timeout=10", "--dest", scratch, "hatchling")
    if shutil.which("git") is None or hooks.run(sys.executable, "-m", "pip", *probe).returncode:
        pytest.skip("pre-commit needs git, and a package index to build the hook's environment from")
    shutil.copytree(ROOT / "dllint", hooks.root / "dllint", ignore=BUILD_PRODUCTS)
    for name in (".pre-commit-hooks.yaml", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, hooks.root)
    commit_all(hooks)

    def run(project, *arguments):
        command = (sys.executable, "-m", "pre_commit", "try-repo", hooks.root, "dllint", "--color=never")
        return project.run(*command, *arguments, PRE_COMMIT_HOME=str(scratch))

    return run


@pytest.fixture
def demo(tmp_path):
    project = Project(
        shutil.copytree(ROOT / "fixtures/demo", tmp_path.resolve() / "demo", ignore=BUILD_PRODUCTS)
    )
    project.write({"dllint.toml": "output-format = 'concise'"})
    return project


def printed(done):
    assert done.returncode == 1, done.stdout + done.stderr
    return sorted(
        (path, int(line), int(column), code)
        for path, line, column, code in PLACE_AND_CODE.findall(done.stdout)
    )


def test_the_demo_shows_the_five_core_rules_and_a_trail_across_files(demo):
    findings = demo.findings()
    assert sorted(found["code"] for found in findings) == DEMO_CODES
    (handle,) = [found for found in findings if found["code"] == "LDR103"]
    assert {item["path"] for item in handle["related"]} == {
        "birdsong/store.py",
        "birdsong/datasets.py",
        "train.py",
    }


@pytest.mark.long
async def test_all_four_front_ends_give_the_same_findings_on_the_demo(demo, try_repo):
    expected = printed(demo.dllint())
    assert sorted(code for *_, code in expected) == DEMO_CODES
    assert printed(demo.flake8()) == expected

    commit_all(demo)
    assert printed(try_repo(demo, "--all-files")) == expected

    shown = []
    async with open_editor(demo) as editor:
        # One at a time, so that no file's findings depend on another being open.
        for name in sorted(path.relative_to(demo.root).as_posix() for path in demo.root.rglob("*.py")):
            editor.open(name)
            starts = [(item.range.start, item.code) for item in await editor.shown(name)]
            shown += [(name, start.line + 1, start.character + 1, code) for start, code in starts]
            editor.close(name)
    assert sorted(shown) == expected


@pytest.mark.long
def test_a_commit_is_checked_with_the_files_that_it_does_not_touch(empty, try_repo):
    empty.settings("output-format = 'concise'\nexclude = ['vendor']")
    empty.write({"dataset.py": DATASET, "train.py": TRAIN_WITHOUT_WORKERS, "unrelated.py": NO_INDEX})
    commit_all(empty)
    script = "#!/usr/bin/env python\n" + NO_INDEX
    empty.write({"train.py": TRAIN, "a.ipynb": notebook(NO_INDEX), "vendor/b.py": NO_INDEX, "server": script})
    (empty.root / "server").chmod(0o755)
    git(empty, "add", "--all")
    done = try_repo(empty)
    assert done.returncode == 1
    assert re.findall(r"^(.+): (LDR\d+) ", done.stdout, re.MULTILINE) == [
        ("a.ipynb:cell 1:5:9", "LDR201"),
        ("dataset.py:6:41", "LDR103"),
        ("server:6:9", "LDR201"),
    ], done.stdout
