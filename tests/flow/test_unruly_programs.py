"""Programs that would not end, or would fill the memory, if they were followed faithfully."""

import pytest

import dllint
from dllint.config import Options
from dllint.engine import Session

HEADER = "import torch\nfrom torch.utils.data import DataLoader, Dataset\n"
BUILD = """
def build(data, options):
{}
    return DataLoader(data, num_workers=2, collate_fn=lambda batch: batch)
"""


def lines(template, count):
    return "".join(template.format(n=n, next=n + 1) + "\n" for n in range(count))


# What comes before `build`, and what it does before it makes its loader.
PROGRAMS = {
    "recursion": ("def f(d): return f(DataLoader(d))", "    data = f(data) if options.a else data"),
    "mutual recursion": (
        "def f(d): return g(d) if d else DataLoader(d)\ndef g(d): return [f(d), f(d)]",
        "    data = f(data)",
    ),
    "a class that makes itself": (
        "class A(Dataset):\n    def __init__(self, n): self.inner = A(n - 1) if n else None",
        "    data = A(options.depth)",
    ),
    "attributes that call themselves": (
        "class A:\n    def __getattr__(self, name): return self.inner.other\n"
        "    @property\n    def size(self): return self.size",
        "    data = [A().size, A().missing]",
    ),
    "bases in a ring": ("class A(B): pass\nclass B(A, Dataset): pass", "    data = A()"),
    "names in a ring": ("a = b\nb = a", "    data = a"),
    "a list that holds itself": ("", "    data = [1]\n    data.append(data)\n    same = data == [1, data]"),
    "a long loop": ("", "    for i in range(10**12):\n        data = [data]"),
    "loops in loops": (
        "",
        "".join(" " * (4 + n) + "for i in (1, 2, 3):\n" for n in range(18)) + " " * 30 + "x = i",
    ),
    "huge constants": ("", "    x = 9**9**9**9, 'a' * 10**12, [0] * 10**12, 1 << 10**12, 1 / 0"),
    "a huge literal": ("", "    data = data[0x" + "f" * 5000 + "]"),
    "doubling": ("", "    x, y, n = 'a', [1], 3\n" + "    x, y, n = x + x, [*y, *y], n * n\n" * 60),
    "doubling by format": ("", "    x = 'a'\n" + "    x = f'{x}{x}'\n" * 60),
    "a tree that shares its branches": ("", "    data = (data, data)\n" * 60),
    "hundreds of branches": ("", lines("    if options.a{n}:\n        data = [data, {n}]", 300)),
    "hundreds of arms": (
        "",
        "    if options.a:\n        pass\n"
        + lines("    elif options.name == 'n{n}':\n        data = {n}", 300),
    ),
    "hundreds of early returns": ("", lines("    if options.a{n} and options.a{next}:\n        return", 200)),
    "a long chain of calls": (lines("def f{n}(d): return f{next}(d)", 400), "    data = f0(data)"),
    "a long chain of methods": (
        "class A:\n"
        + lines("    def f{n}(self): return self.f{next}()", 600)
        + "    def f600(self): DataLoader([])",
        "",
    ),
    "a long chain of bases": (
        "class A0(Dataset): pass\n" + lines("class A{next}(A{n}): pass", 100),
        "    data = A100()",
    ),
}


def findings_in(folder, files):
    for name, text in {"dllint.toml": "", **files}.items():
        (folder / name).write_text(text)
    return [finding.code for finding in dllint.check(folder, {"no_cache": True})]


@pytest.mark.parametrize(("before", "inside"), PROGRAMS.values(), ids=PROGRAMS)
def test_the_loader_after_it_is_still_judged(tmp_path, before, inside):
    assert "LDR101" in findings_in(tmp_path, {"main.py": HEADER + before + BUILD.format(inside)})


@pytest.mark.parametrize("imported", ["collate", "*"])
def test_an_import_cycle(tmp_path, imported):
    main = HEADER + f"from a import {imported}" + BUILD.format("").replace("lambda batch: batch", "collate")
    files = {
        "main.py": main,
        "a.py": f"import main\nfrom b import {imported}\n",
        "b.py": "from a import *\nfrom main import build\ncollate = lambda batch: batch\n",
    }
    assert findings_in(tmp_path, files) == ["LDR101"]


def test_a_function_that_uses_up_the_steps_is_given_up_alone(tmp_path):
    prepare = "def prepare(data):\n    DataLoader(data)\n" + "    size = 1\n" * 37_000
    main = HEADER + prepare + BUILD.format("    prepare(data)")
    (tmp_path / "main.py").write_text(main)
    result = Session(Options({"no_cache": True}, isolated=True)).analyse([str(tmp_path)])
    assert "LDR101" in [finding.code for finding in result.findings]
    assert "the analysis of `build` in `main.py` ran out of steps" in result.remarks
