"""dllint as a user gets it: installed without torch, and run away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DEMO_CODES = ["LDR101", "LDR103", "LDR201", "LDR301", "LDR401"]
BUILD_PRODUCTS = shutil.ignore_patterns("__pycache__", ".dllint_cache")
# These would let a command reach the checkout, or the repository whose hook runs the tests.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))
}

pytestmark = pytest.mark.long


def attempt(*command, folder=None):
    return subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, encoding="utf-8")


def run(*command, folder=None, status=0):
    done = attempt(*command, folder=folder)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of today's source, committed or not."""
    folder = tmp_path_factory.mktemp("packaging")
    probe = ("download", "--no-deps", "--retries=0", "--timeout=10", "--dest", folder, "hatchling")
    if attempt(sys.executable, "-m", "pip", *probe).returncode:
        pytest.skip("no package index answers, so the build backend and dependencies cannot be installed")
    copy = folder / "source"
    shutil.copytree(ROOT / "dllint", copy / "dllint", ignore=BUILD_PRODUCTS)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source):
    # With no flag, `build` makes the wheel out of the source distribution, which tests both.
    run(sys.executable, "-m", "build", "--outdir", source.parent / "dist", source)
    (built,) = (source.parent / "dist").glob("*.whl")
    return built


@pytest.fixture
def git_url(source):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    run("git", "init", "--quiet", folder=source)
    run("git", "add", "--all", folder=source)
    run("git", *identity, "commit", "--quiet", "--no-verify", "--message", "Start", folder=source)
    return f"git+{source.as_uri()}"


def files_in(package):
    paths = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(package.parent).as_posix() for path in paths}


def test_the_wheel_holds_the_whole_package_and_its_licence(source, wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    metadata = {name for name in names if ".dist-info/" in name}
    assert names - metadata == files_in(source / "dllint")
    assert any(name.endswith("/LICENSE") for name in metadata)


@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_a_fresh_install_lints_the_demo_without_torch(origin, request, tmp_path):
    requirement = request.getfixturevalue(origin)
    home = tmp_path.resolve() / "environment"
    venv.create(home, symlinks=os.name != "nt")
    programs = home / ("Scripts" if os.name == "nt" else "bin")
    python = shutil.which("python", path=programs)
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement)
    demo = shutil.copytree(ROOT / "fixtures" / "demo", tmp_path / "demo", ignore=BUILD_PRODUCTS)

    assert "No module named 'torch'" in attempt(python, "-c", "import torch", folder=demo).stderr
    imported = run(python, "-c", "import dllint; print(dllint.__file__)", folder=demo)
    assert Path(imported.strip()).is_relative_to(home)

    report = run(programs / "dllint", "--output-format", "json", folder=demo, status=1)
    assert sorted(found["code"] for found in json.loads(report)["findings"]) == DEMO_CODES
    assert "error[LDR103]" in run(python, "-m", "dllint", folder=demo, status=1)
