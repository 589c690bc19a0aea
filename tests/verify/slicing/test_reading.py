"""How the slicer reads code: scopes, imports and broken files. Nothing is run."""

import ast

import pytest

from dllint.index.disk import DiskResolver
from dllint.syntax.scopes import read_by
from dllint.verify.syntax import EditableModule
from tests.verify.tools import write


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("class A:\n    size = size\n    other = size", {"size"}),
        ("class A:\n    size = 1\n    other = size", set()),
        ("class A:\n    size = 1\n    def f(self): return size", {"size"}),
        ("def f(a, b=a):\n    c = b\n    return c + d", {"a", "d"}),
        ("def f():\n    global a\n    a = 1\n    return a", {"a"}),
        ("def f():\n    a = 1\n    def g():\n        nonlocal a\n    return a", set()),
        ("found = [x for x in x if y]", {"x", "y"}),
        ("count += 1", {"count"}),
    ],
)
def test_what_code_reads_from_outside(code, names):
    assert read_by(ast.parse(code).body) == names


@pytest.mark.parametrize(
    ("importer", "dotted", "found"),
    [
        ("lib/data.py", "utils", "runs/utils.py"),
        ("lib/data.py", "generated", "generated.py"),
        ("lib/data.py", "json", None),
        ("lib/inner/net.py", "torch", None),
        ("lib/__init__.py", "lib", "lib/__init__.py"),
    ],
)
def test_imports_are_found_as_the_program_finds_them(importer, dotted, found, tmp_path):
    names = ["utils", "generated", "runs/train", "runs/utils"]
    names += [f"lib/{name}" for name in ("__init__", "data", "json", "torch", "inner/__init__", "inner/net")]
    write(tmp_path, {".gitignore": "generated.py", **{f"{name}.py": "" for name in names}})
    resolver = DiskResolver([str(tmp_path / "runs/train.py"), str(tmp_path / importer)], ())
    assert resolver.resolve(str(tmp_path / importer), dotted) == (found and str(tmp_path / found))


def test_what_does_not_parse_is_left_out_and_never_respelt(tmp_path):
    text = "class A:\n    def old(self, x):\n        x.cuda(async=True)\n    def new(self): pass\n"
    (cls,) = EditableModule(str(write(tmp_path, {"a.py": text}) / "a.py")).tree.body
    assert [(type(own), own.lineno) for own in cls.body] == [(ast.Pass, 2), (ast.FunctionDef, 4)]
