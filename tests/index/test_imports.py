"""What a name refers to, across the files of a project."""

import os

import pytest

from dllint.config import Settings
from dllint.configs.files import Configs
from dllint.index.project import Project
from dllint.index.store import File, Files
from dllint.index.vocabulary import Registry
from dllint.syntax.outline import Definition

ROOT = os.path.abspath("/project")
DEFINED = "class A: pass\n"


def resolved(files, name="A", src=()):
    """The file that defines the name as the first file sees it, or its dotted name outside the project."""
    paths = {os.path.normpath(os.path.join(ROOT, path)): text for path, text in files.items()}
    roots = [os.path.join(ROOT, folder) for folder in src]
    libraries = Registry()
    libraries.add(True, ["datasets.*"])
    project = Project(
        ROOT,
        Files({path: File(path, text) for path, text in paths.items()}, Configs(ROOT, Settings(), {})),
        roots,
        libraries,
    )
    target = project.names.lookup(project.module(next(iter(paths))), name, set())
    return project.relative(target.document.path) if isinstance(target, Definition) else target


@pytest.mark.parametrize(
    ("importer", "statement", "home", "others"),
    [
        ("run/main.py", "from data import A", "run/data.py", {"data.py": DEFINED}),
        ("run/main.py", "from data import A", "data.py", {}),
        ("main.py", "from pkg.data import A", "src/pkg/data.py", {}),
        ("main.py", "from data import A", "data/__init__.py", {"data.py": DEFINED}),
        ("main.py", "from datasets import A", "datasets.py", {}),
        ("main.py", "from datasets.birds import A", "datasets/birds.py", {}),
        ("pkg/a/main.py", "from ..data import A", "pkg/data.py", {}),
        ("pkg/main.py", "from .import A", "pkg/__init__.py", {}),
        ("pkg/main.py", "from data import A", "data.py", {"pkg/__init__.py": "", "pkg/data.py": DEFINED}),
        ("main.py", "from pkg import A", "pkg/data.py", {"pkg/__init__.py": "from .data import *"}),
        ("main.py", "from pkg import B as A", "data.py", {"pkg.py": "from data import A as B"}),
        ("main.py", "def f():\n    from data import A", "data.py", {}),
        ("main.py", "try: from data import A\nexcept ImportError: pass", "data.py", {}),
        ("main.py", "from\xa0data\xa0import\xa0A", "data.py", {}),
        ("main.py", "lazy from data import A", "data.py", {}),
        ("main.py", "from tool import A", "vendor/x/tool/__init__.py", {}),
    ],
)
def test_an_import_finds_the_file_that_a_run_would(importer, statement, home, others):
    assert resolved({importer: statement, home: DEFINED, **others}) == home


@pytest.mark.parametrize(
    ("statement", "name"),
    [("import pkg.data", "pkg.data.A"), ("import pkg.data as d", "d.A"), ("from pkg import data", "data.A")],
)
def test_a_dotted_name_goes_through_modules(statement, name):
    assert resolved({"main.py": statement, "pkg/data.py": DEFINED}, name) == "pkg/data.py"


def test_a_folder_or_a_far_file_does_not_hide_a_library():
    files = {"main.py": "from datasets import A", "datasets/prepare.py": "", "other/datasets.py": DEFINED}
    assert resolved(files) == "datasets.A"
    assert resolved({"datasets.py": "from datasets import A"}) == "datasets.A"


@pytest.mark.parametrize(
    ("first_line", "found"),
    [("import sys; sys.path.append(x)", True), ("import _paths", True), ("import plain", False)],
)
def test_a_folder_that_is_added_to_the_path(first_line, found):
    def home(dotted):
        files = {
            "app/main.py": f"{first_line}\nfrom {dotted} import A",
            "app/_paths.py": "import sys\nsys.path.insert(0, folder)",
            "app/plain.py": "",
            "app/lib/pkg/__init__.py": "",
        }
        names = ("datasets/factory", "opts", "json", "pkg/inner")
        return resolved(files | {f"{top}/lib/{name}.py": DEFINED for name in names for top in ("app", "old")})

    assert home("datasets.factory") == ("app/lib/datasets/factory.py" if found else "datasets.factory.A")
    assert home("opts") == ("app/lib/opts.py" if found else "opts.A")
    assert home("json") == "json.A"
    assert home("inner") != "app/lib/pkg/inner.py"


def test_two_candidates_are_not_guessed_between_unless_src_names_one():
    files = {"main.py": "from tool import A", "a/tool/__init__.py": DEFINED, "b/tool/__init__.py": DEFINED}
    assert resolved(files) == "tool.A"
    assert resolved(files, src=["b"]) == "b/tool/__init__.py"


@pytest.mark.parametrize("imported", ["A", "*"])
def test_cycles_and_endless_chains_resolve_to_nothing(imported):
    assert resolved({"a.py": f"from b import {imported}", "b.py": f"from a import {imported}"}) is None
    assert resolved({f"m{n}.py": f"from m{n + 1} import {imported}" for n in range(1000)}) is None


def test_a_relative_import_above_the_top_resolves_to_nothing():
    assert resolved({"a.py": "from ......... import A"}) is None


def test_a_package_without_an_init_may_be_several_folders():
    files = {"run/main.py": "from tools import data", "run/tools/plots.py": "", "tools/data.py": DEFINED}
    assert resolved(files, "data.A") == "tools/data.py"


@pytest.mark.parametrize(
    ("listing", "home"), [("__all__ = ['_A']\n", "data.py"), ("__all__ = []\n", None), ("", None)]
)
def test_a_star_import_gives_a_private_name_only_if_it_is_listed(listing, home):
    assert resolved({"main.py": "from data import *", "data.py": listing + "class _A: pass\n"}, "_A") == home


@pytest.mark.parametrize("init", [{"pkg/__init__.py": "from .data import B"}, {}])
def test_a_star_import_of_a_package_gives_its_modules(init):
    files = {"main.py": "from pkg import *", "pkg/data.py": DEFINED, **init}
    assert resolved(files, "data.A") == "pkg/data.py"
