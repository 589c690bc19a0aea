"""Cells as plain Python, against a real IPython shell."""

import ast
import json
import os
import random
import subprocess
import sys
from dataclasses import fields, is_dataclass

import pytest

from dllint.source.document import Document
from dllint.source.ipython import without_magics
from dllint.syntax.outline import outline
from dllint.syntax.parsing import locate, statements_of

SHELL = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

shell, runs = InteractiveShell.instance(), []
for cell in json.load(sys.stdin):
    seen = []
    for name in ("time", "timeit"):
        shell.user_ns.pop(name, None)
    shell.user_ns["see"] = lambda value: seen.append(value) or value
    with capture_output():
        runs.append(seen if shell.run_cell(cell).success else None)
print(json.dumps(runs))
"""
RUNNERS = ["%time", "%time  ", "%timeit -n1 -r1", "%timeit -r 1 -q -n 1 -p 2", "%prun -q -s time -l 1"]
SIMPLE = ["see(N)", "é = see(N); see(é)", "for i in [N]: see(i)", "if N: see(N)", "[see(N), \\\n see(N)]"]
OTHERS = [
    "%pwd",
    "%pwd see(N)",
    "d = {}; see(N)\nd['k'] = %pwd",
    "(a, b) = %time see([N, 2])\nsee(b)",
    "t = %timeit -o -n1 -r1 see(N)",
    "%time %pwd",
    "%time",
    "see.__name__?",
    "see(N) # why?",
    "see('a=%d' % N)",
    "see(N\n% 7\n, )",
    "time = timeit = N\nsee(time if time else timeit)",
    "x = '''\n%time see(N)\n'''",
]
HEADERS = ["%%time", "%%capture out", "%%prun -q", "%%timeit -n1 -r1", "%%timeit -n 1 -r 1 see(N)"]
PASTED = [
    ("In [3]: ", "   ...: "),
    ("[ins] In [12]: ", "      ...: "),
    (">>> ", "... "),
    ("  ", "  "),
    ("\t", "\t"),
]


def random_cell(chance):
    def block(depth):
        lines = []
        for _ in range(chance.randint(1, 3)):
            runner, simple = chance.choice(RUNNERS), chance.choice(SIMPLE)
            choices = [simple, f"{runner} {simple}", f"{runner} {simple}", chance.choice(OTHERS)]
            if depth < 2 and chance.random() < 0.3:
                lines += ["if True:", *(f"    {line}" for line in block(depth + 1))]
            else:
                lines += chance.choice(choices).split("\n")
        return lines

    lines = block(0)
    if chance.random() < 0.3:
        indent = chance.choice(["", "", "  "])
        lines = [chance.choice(HEADERS), *(indent + line for line in lines)]
    if chance.random() < 0.5:
        first, others = chance.choice(PASTED)
        lines = [first + lines[0], *(others + line for line in lines[1:])]
    text = chance.choice(["", "\n"]) + "\n".join(lines)
    return "".join(str(chance.randrange(1, 1000)) if character == "N" else character for character in text)


def test_random_cells_run_what_ipython_runs(tmp_path):
    cells = [
        random_cell(random.Random(seed)) for seed in range(int(os.environ.get("DLLINT_TEST_CELLS", 200)))
    ]
    cells += [
        "time see(1)",
        "timeit -n1 -r1 see(1)",
        "%%capture\n%%time\nsee(1)",
        "%%capture\n%%html\nsee(1)",
    ]
    cells += [
        "%time %time see(1)",
        "for i in [1]:\n   ...:     see(i)",
        "def f():\n    '''\n    >>> a\n    '''\n    ...",
    ]
    done = subprocess.run(
        [sys.executable, "-c", SHELL],
        input=json.dumps(cells),
        env={**os.environ, "IPYTHONDIR": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    for cell, expected in zip(cells, json.loads(done.stdout), strict=True):
        assert values_seen(without_magics(cell)) == expected, cell
        assert_columns_are_kept(cell)


def values_seen(code):
    seen = []
    exec(code, {"see": lambda value: seen.append(value) or value, "get_ipython": object, "_": None})
    return seen


def assert_columns_are_kept(cell):
    document = Document("/a.ipynb", json.dumps({"cells": [{"cell_type": "code", "source": cell}]}))
    lines, found = cell.split("\n"), 0
    for definition in outline(document):
        pending = [statements_of(definition)]
        while pending:
            node = pending.pop()
            if isinstance(node, list | tuple):
                pending += node
            elif getattr(node, "id", None) == "see":
                at = locate(definition, node.index)
                assert lines[at.line - 1][at.column - 1 : at.end_column - 1] == "see", cell
                found += 1
            elif is_dataclass(node):
                pending += [getattr(node, field.name) for field in fields(node)]
    assert found == sum(getattr(node, "id", None) == "see" for node in ast.walk(ast.parse(document.code))), (
        cell
    )


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("!pip install torch\nx = 1", "pass\nx = 1"),
        ("pip install torch\ncd data", "pass\npass"),
        ("if a:\n    %matplotlib inline", "if a:\n    pass"),
        ("!wget a \\\n  -O b\nx = 1", "pass\n\nx = 1"),
        ("!echo it's (\n%ls", "pass\npass"),
        ("files = !ls\nself.t = %timeit -o f()", "files = get_ipython()\nself.t = _;         f()"),
        ("torch.ones?\n??torch", "pass\npass"),
        ("%lprun -f step -u 1e-3 run()", "\f" * 23 + "run()"),
        (",print a b\n/print 1", "pass\npass"),
        ("# why\n%%time\nx = 1", "\n\nx = 1"),
        ("%%bash\nfor f in *; do\ndone", "\n\n"),
        ("x = '''\n%a (\n'''\n%b", "x = '''\n%a (\n'''\npass"),
        ("x = (a\n% b\n% c)\n!ls", "x = (a\n% b\n% c)\npass"),
    ],
)
def test_magics_become_python_on_the_same_lines(cell, python):
    assert without_magics(cell) == python
    ast.parse(python)


@pytest.mark.parametrize(
    "cell",
    [
        "x = (a\n!= b)",
        "x = a \\\n% b",
        "ls = 1\ncat (a)",
        "time -a if b else c\ntime (a)",
        'x = """\n!a\n?b\n"""',
    ],
)
def test_python_that_looks_like_a_magic_is_left_alone(cell):
    assert without_magics(cell) == cell
