import ast
import json

import pytest

from dllint.source.decoding import Unreadable
from dllint.source.notebook import code_cells, without_magics


def code(source):
    return {"cell_type": "code", "source": source}


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("!pip install torch\nx = 1", "pass\nx = 1"),
        ("pip install torch\ncd data", "pass\npass"),
        ("if a:\n    %matplotlib inline", "if a:\n    pass"),
        ("!wget a \\\n  -O b\nx = 1", "pass\n\nx = 1"),
        ("!echo it's (\n%ls", "pass\npass"),
        ("files = !ls\nself.t = %timeit -o f()", "files = get_ipython()\nself.t = get_ipython()"),
        ("torch.ones?\n??torch", "pass\npass"),
        ("%time x = f()", "if 1: x = f()"),
        ("%time for a in b: f(a)", "pass"),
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
    "cell", ["x = (a\n!= b)", "x = a \\\n% b", "ls = 1\ncat (a)", 'x = """\n!a\n?b\n"""']
)
def test_python_that_looks_like_a_magic_is_left_alone(cell):
    assert without_magics(cell) == cell


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_cells_are_numbered_among_all_cells(encoding):
    cells = [{"cell_type": "markdown", "source": "# é"}, code(["a\r\n", "é"]), None, code("b"), code(None)]
    data = json.dumps({"cells": cells}, ensure_ascii=False).encode(encoding)
    assert code_cells(data) == [(2, "a\né"), (4, "b"), (5, "")]


def test_format_3():
    data = json.dumps({"worksheets": [{"cells": [{"cell_type": "code", "input": ["a"]}]}]})
    assert code_cells(data.encode()) == [(1, "a")]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "version https://git-lfs.github.com/spec/v1\n",
        json.dumps({"cells": [code("x <- 1")], "metadata": {"kernelspec": {"language": "R"}}}),
    ],
)
def test_no_python_is_no_error(text):
    assert code_cells(text.encode()) == []


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        pytest.param('{"cells": [', "not valid JSON", id="cut short"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        pytest.param("[]", "no list of cells", id="a list"),
        pytest.param(json.dumps({"cells": [code([1])]}), "cell 1 is not text", id="a number"),
        pytest.param(json.dumps({"cells": [code("#" * 2**20)] * 11}), "10 MiB", id="too much code"),
    ],
)
def test_a_refusal_names_its_cause(text, reason):
    with pytest.raises(Unreadable, match=reason):
        code_cells(text.encode())
