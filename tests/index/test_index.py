"""What the index knows of a definition, and the roots that follow from it."""

import pytest

from dllint.config import Settings
from dllint.configs.files import Configs
from dllint.engine.plan.planning import make_plan
from dllint.engine.queries.context import Job
from dllint.engine.queries.engine import opened
from dllint.index.store import Files, Store
from dllint.index.vocabulary import Topic
from dllint.rules import RULES


def prepared(folder, texts, codes=RULES):
    for name, text in texts.items():
        (folder / name).write_text(text)
    files = {str(folder / name): Store().current(str(folder / name), {}) for name in sorted(texts)}
    job = Job(str(folder), {}, Settings(), tuple(codes))
    with opened(job, Files(files, Configs(str(folder), Settings(), {})), {}, {}) as queries:
        return queries.context.index, make_plan(queries)


def first_definition(index, folder, name):
    return next(
        definition
        for definition in index.project.module(str(folder / "main.py")).definitions
        if definition.name == name
    )


@pytest.mark.parametrize(
    ("head", "call", "is_a_loader"),
    [
        ("import torch", "torch.utils.data.DataLoader(x)", True),
        ("import torch.utils.data as d", "d . DataLoader (x)", True),
        ("from torch.utils.data import DataLoader as L", "L(x)", True),
        ("from compat import Batches", "Batches(x)", True),
        ("from compat import *", "Batches(x)", True),
        ("import compat", "compat.Batches(x)", True),
        ("from torch.utils.data import DataLoader", "isinstance(DataLoader(x), list)", True),
        ("from torch.utils.data import DataLoader", "(DataLoader)(x)", True),
        ("from torch.utils.data import DataLoader", "lambda DataLoader=None: 1", False),
        ("from torch.utils.data import DataLoader", "x.DataLoader", False),
        ("from graphql import DataLoader", "DataLoader(x)", False),
        ("from torch.utils.data import DataLoader", "'DataLoader(x)'  # DataLoader(x)", False),
        ("from torch.utils.data import DataLoader", "isinstance(x, DataLoader)", False),
    ],
)
def test_a_name_is_resolved_through_imports(tmp_path, head, call, is_a_loader):
    compat = "from torch.utils import data\nBatches = data.DataLoader\n"
    index, _ = prepared(
        tmp_path, {"compat.py": compat, "main.py": f"{head}\ndef build(x):\n    return {call}\n"}
    )
    assert index.is_about(first_definition(index, tmp_path, "build"), Topic.LOADER) == is_a_loader


@pytest.mark.parametrize(
    "definition",
    [
        "def build[T: (int, str)](x: T) -> list[T]:\n    return DataLoader(x)",
        'def build(x):\n    print(f"{x["a"]}", t"{x}")\n    return DataLoader(x)',
        "def build(x):\n    print 'building'\n    return DataLoader(x.cuda(async=True))",
        "def build(x):\n    return DataLoader(x) +* 1",
    ],
    ids=["type parameters", "new strings", "old syntax", "a syntax error"],
)
def test_syntax_of_any_version_is_indexed(tmp_path, definition):
    index, _ = prepared(tmp_path, {"main.py": f"from torch.utils.data import DataLoader\n{definition}\n"})
    assert index.is_about(first_definition(index, tmp_path, "build"), Topic.LOADER)


@pytest.mark.parametrize(
    ("body", "gives", "keeps"),
    [
        ("return open(x)", True, False),
        ("held = open(x)\n    both = [held, 1]\n    return both", True, False),
        ("return opened(x)", True, False),
        ("return lambda: x", True, False),
        ("def inner(): pass\n    return inner", True, False),
        ("with open(x) as file:\n        return file.read()", False, False),
        ("log = open(x)\n    return 1", False, False),
        ("x.file = opened(x)", False, True),
        ("x.files.append(open('a'))", False, True),
        ("global FILE\n    FILE = open(x)", False, True),
        ("files = []\n    files.append(open(x))", False, False),
    ],
)
def test_where_a_handle_flows(tmp_path, body, gives, keeps):
    index, _ = prepared(
        tmp_path, {"main.py": f"def opened(x):\n    return open(x)\ndef run(x):\n    {body}\n"}
    )
    run = first_definition(index, tmp_path, "run")
    assert (index.gives(run, Topic.UNPICKLABLE), index.keeps(None, run, Topic.UNPICKLABLE)) == (gives, keeps)


def test_a_call_in_an_f_string_is_reached(tmp_path):
    index, _ = prepared(
        tmp_path, {"main.py": "def score(x):\n    x.eval()\ndef show(x):\n    f'{score(x):.2f}'\n"}
    )
    assert index.reaches(first_definition(index, tmp_path, "show"), Topic.EVAL)


def test_reach_crosses_files_and_cycles(tmp_path):
    texts = {
        "main.py": "from other import second\ndef first():\n    second()\ndef apart():\n    apart()\n",
        "other.py": "from main import first\ndef second(x):\n    first()\n    x.cuda()\n",
    }
    index, _ = prepared(tmp_path, texts)
    first = first_definition(index, tmp_path, "first")
    assert index.reaches(first, Topic.MOVE) and not index.topics(first) & Topic.MOVE
    assert not index.reaches(first_definition(index, tmp_path, "apart"), Topic.MOVE)
    assert [user.name for user in index.users(first)] == ["second"]


@pytest.mark.parametrize(
    ("body", "assigned"),
    [
        ("self.a = 1", ["a"]),
        ("self.a, (self.b, c) = x", ["a", "b"]),
        ("self.a = self.b = 1", ["a", "b"]),
        ("self.a: int = 1", ["a"]),
        ("if x: self.a += 1", ["a"]),
        ("for self.a in x: pass", ["a"]),
        ("with x as self.a: pass", ["a"]),
        ("del self.a", ["a"]),
        ("self.a, self.b = f(x), g(y)", ["a", "b"]),
        ("self.a: int", []),
        ("x = self.a\n        y = 1", []),
        ("f(self.a, b=1)", []),
        ("x[self.a] = self.b == 1", []),
    ],
)
def test_the_attributes_that_a_method_assigns(tmp_path, body, assigned):
    index, _ = prepared(tmp_path, {"main.py": f"class C:\n    def run(self):\n        {body}\n"})
    assert index.summary(first_definition(index, tmp_path, "run")).assigned == assigned


PROGRAM = """\
import torch
from torch import nn
class Net(nn.Module):
    def __init__(self):
        self.layers = [nn.Linear(2, 2)]
    def forward(self, x):
        return x + torch.ones(2)
def build(data):
    return torch.utils.data.DataLoader(data)
"""


@pytest.mark.parametrize(
    ("code", "kinds"),
    [
        ("LDR501", {"function"}),
        ("LDR404", {"forward", "function"}),
        ("LDR405", {"layers"}),
        ("LDR002", set()),
    ],
)
def test_only_what_a_selected_rule_needs_is_run(tmp_path, code, kinds):
    _, plan = prepared(tmp_path, {"main.py": PROGRAM}, [code])
    assert {kind for roots in plan.roots.values() for _, kind, _ in roots} == kinds
