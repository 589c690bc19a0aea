"""No number of callers, wrappers, alternatives or objects hides a fault, or makes one up."""

import pytest

from dllint.engine.running import runner

from .tools import lint, notebook, write

HEAD = """\
import argparse
import os
import sys

import torch
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Dataset, TensorDataset
from torchvision import models

"""
MAKE = """\
def make(rows, join=None, workers=2):
    return DataLoader(rows, collate_fn=join, num_workers=workers)
"""
CELLS = """\
class Cells(Dataset):
    def __init__(self, name="", transform=None):
        self.name, self.transform = name, transform

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return index
"""
OPTIONS = (
    "parser = argparse.ArgumentParser()",
    "parser.add_argument('--kind', default='k0')",
    "kind = parser.parse_args().kind",
)


def each(template, count):
    return "".join(template.replace("#", str(n)).replace("$", str(n + 1)) for n in range(count))


def program(*lines):
    return 'if __name__ == "__main__":\n' + "".join(f"    {line}\n" for line in lines)


def found(root, text, **others):
    write(root, {"main.py": HEAD + text, **{f"{name}.py": HEAD + code for name, code in others.items()}})
    return sorted(f"{finding.code} {finding.severity}" for finding in lint())


@pytest.fixture
def roots_run(monkeypatch):
    names, real = [], runner.run_root

    def watched(root, *rest):
        names.append(root.definition.qualified_name if root.definition else "the program")
        return real(root, *rest)

    monkeypatch.setattr(runner, "run_root", watched)
    return names


WRAPPERS = MAKE.replace("make", "up0") + each("def up$(rows, join):\n    return up#(rows, join)\n", 30)


@pytest.mark.parametrize("start", ["def start():\n    return {}\n", program("list({})"), "batches = {}\n"])
@pytest.mark.parametrize(("join", "wanted"), [("lambda rows: rows", ["LDR101 error"]), ("sum", [])])
def test_any_number_of_wrappers(root, start, join, wanted):
    text = "from batching import up30\n" + start.format(f"up30([1], {join})")
    assert found(root, text, batching=WRAPPERS) == wanted


def test_any_number_of_callers(root):
    callers = each("def job#():\n    return make([#])\n", 40)
    assert found(root, MAKE + callers + "def last():\n    return make([1], lambda rows: rows)\n") == [
        "LDR101 error"
    ]


def test_a_way_through_objects_that_hold_each_other(root):
    layers = each(
        "class Layer$:\n    def __init__(self, join):\n        self.inner = Layer#(join)\n"
        "    def step$(self):\n        self.inner.step#()\n",
        6,
    )
    first = "class Layer0:\n    def __init__(self, join):\n        self.join = join\n"
    first += "    def step0(self):\n        list(make([1], self.join))\n"
    text = MAKE + first + layers + program("Layer6(lambda rows: rows).step6()")
    assert found(root, text) == ["LDR101 error"]


def test_a_value_that_many_factories_hand_back(root):
    work = each("    count# = len(os.listdir('.')) + #\n", 15)
    factories = "def join0():\n    return lambda rows: rows\n"
    factories += each(f"def join$():\n{work.replace('#', '')}    return join#()\n", 8)
    assert found(root, MAKE + factories + program("list(make([1], join8()))")) == ["LDR101 error"]


def test_what_a_program_has_reached_is_no_root(root, roots_run):
    unused = "def spare():\n    return up2([1], sum)\n"
    found(root, "from batching import up30\n" + program("list(up30([1], sum))"), batching=WRAPPERS + unused)
    # A library's function that builds the loader is public, and anyone may call it.
    assert sorted(roots_run) == ["spare", "the program", "up0"]


def test_a_branch_that_the_program_does_not_take_is_still_judged(root):
    choose = "def choose(fast):\n    join = None\n    if fast:\n        join = lambda rows: rows\n"
    choose += "    return make([1], join)\n"
    assert found(root, MAKE + choose + program("list(choose(False))")) == ["LDR101 error"]


def test_a_public_wrapper_that_the_program_gives_no_workers(root):
    wrapper = "def batches(workers):\n    return make([1], lambda rows: rows, workers)\n"
    text = "from batching import batches\n" + program("list(batches(0))")
    assert found(root, text, batching=MAKE + wrapper) == ["LDR101 warning"]


RESTORE = """\
def restore():
    net = nn.Linear(2, 2)
    net.load_state_dict(torch.load("net.pt"))
    return net.eval()

def score(net, place):
    return net(torch.ones(1, 2).to(place))
"""


@pytest.mark.parametrize(
    "text",
    [
        "print(score(restore(), 'cuda'))\n",
        "def go():\n    score(restore(), 'cuda')\ngo()\n",
        "class App:\n    def __init__(self):\n        self.net = restore()\n"
        "    def go(self):\n        score(self.net, 'cuda')\n" + program("app = App()", "app.go()"),
        "def up0():\n    score(restore(), 'cuda')\n"
        + each("def up$():\n    up#()\n", 12)
        + program("up12()"),
    ],
    ids=["straight", "no guard", "an object", "wrappers"],
)
def test_a_program_without_a_loader_is_run(root, text):
    text = "from helpers import restore, score\n" + text
    assert found(root, text, helpers=RESTORE) == ["LDR401 error"]
    assert found(root, text.replace("'cuda'", "'cpu'"), helpers=RESTORE) == []


def test_a_notebook_without_a_loader_is_run(root):
    cells = notebook("from helpers import restore, score", "net = restore()", "score(net, 'cuda')")
    write(root, {"helpers.py": HEAD + RESTORE, "try.ipynb": cells})
    assert [finding.code for finding in lint()] == ["LDR401"]


NETS = each(
    "class Net#(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
    "        self.layer = nn.Linear(2, 2)\n    def forward(self, x):\n        return self.layer(x)\n",
    40,
)
LIBRARY_NETS = ["resnet18", "resnet34", "resnet50", "vgg11", "vgg13", "vgg16", "alexnet"]


def chooser(count, style):
    made = [f"Net{n}()" if n % 2 else f"models.{LIBRARY_NETS[n % 7]}()" for n in range(count)]
    if style == "returns":
        lines = [f"if kind == 'k{n}': return {net}" for n, net in enumerate(made)] + ["raise ValueError"]
    elif style == "table":
        lines = ["return {" + ", ".join(f"'k{n}': {net}" for n, net in enumerate(made)) + "}[kind]"]
    elif style == "classes":
        lines = ["return {" + ", ".join(f"'k{n}': {net[:-2]}" for n, net in enumerate(made)) + "}[kind]()"]
    else:
        lines = [f"{'el' * bool(n)}if kind == 'k{n}': net = {net}" for n, net in enumerate(made)]
        lines = ["net = None"] * (style == "none first") + [*lines, "else: raise ValueError", "return net"]
    return NETS + "def choose(kind):\n" + "".join(f"    {line}\n" for line in lines)


def training(*before, given="x"):
    loop = ("for (x,) in DataLoader(TensorDataset(torch.rand(4, 2))):", f"    net({given}).sum().backward()")
    return program(*OPTIONS, *before, *loop)


@pytest.mark.parametrize("style", ["elif", "none first", "returns", "table", "classes"])
@pytest.mark.parametrize("count", [12, 40])
def test_one_of_many_networks(root, count, style):
    choose = chooser(count, style)
    assert found(root, choose + training("net = choose(kind).cuda()")) == ["LDR401 error"]
    assert found(root, choose + training("net = choose(kind)", given="x.cuda()")) == ["LDR401 error"]
    assert found(root, choose + training("net = choose(kind).cuda()", given="x.cuda()")) == []
    assert found(root, choose + training("net = choose(kind)")) == []


def test_many_networks_that_move_their_input(root):
    choose = chooser(24, "elif").replace("self.layer(x)", "self.layer(x.cuda())")
    choose = "\n".join(line for line in choose.split("\n") if "models." not in line)
    assert found(root, choose.replace("elif", "if", 1) + training("net = choose(kind).cuda()")) == []


@pytest.mark.parametrize("move", ["for other in nets: other.cuda()", "nets[3].cuda()", "holder.cuda()"])
def test_one_of_many_networks_is_moved_by_another_name(root, move):
    made = ("nets = [" + each("Net#(), ", 14) + "]", "holder = nn.ModuleList(nets)")
    before = (*made[: 1 + ("holder" in move)], "net = nets[int(kind)]", move)
    assert found(root, NETS + training(*before, given="x.cuda()")) == []


def nested(parts, passed=""):
    level = "class Level$(ConcatDataset):\n    def __init__(self, name, transform=None):\n"
    level += f"        super().__init__({parts.replace('@', f'Level#(name{passed})')})\n"
    return CELLS + "Level0 = Cells\n" + each(level, 8)


@pytest.mark.parametrize("order", ["{0} if kind == 'k0' else {1}", "{1} if kind != 'k0' else {0}"])
@pytest.mark.parametrize(
    "classes",
    [
        nested("[@ for name in 'a b c d e f'.split()]"),
        nested("[@, @, @, @, @]"),
        nested("[@, @, @, @, @]", ", transform"),
    ],
    ids=["a loop", "spelt out", "with a transform"],
)
def test_an_arm_that_builds_very_much_does_not_hide_another(root, classes, order):
    arms = order.format("small()", "Level8('all', abs)")
    text = classes + MAKE + "def small():\n    return Cells(transform={})\n"
    text += f"def pick(kind):\n    return {arms}\n" + program(*OPTIONS, "list(make(pick(kind)))")
    assert found(root, text.replace("{}", "lambda x: x")) == ["LDR104 error"]
    assert found(root, text.replace("{}", "abs")) == []


def test_a_dear_function_is_followed_again_for_something_new(root):
    dear = (
        "def build(join):\n"
        + each("    count = len(os.listdir('#'))\n", 150)
        + "    return make([1], join)\n"
    )
    calls = [*["list(build(None))"] * 8, "list(build(lambda rows: rows))"]
    assert found(root, MAKE + dear + program(*calls)) == ["LDR101 error"]


DATA_TESTS = each("if os.path.getsize('#') > 9: count = #\n", 12).splitlines()


def test_a_widened_variable_is_exact_where_it_was_just_set(root):
    inside = (
        "if os.path.getsize('last') > 9:",
        "    count = 0",
        "    list(make([1], lambda rows: rows, count))",
    )
    assert found(root, MAKE + program("count = 1", *DATA_TESTS, *inside)) == []


def test_no_workers_on_a_platform_outlives_tests_of_data(root):
    lines = (
        "count = 1",
        *DATA_TESTS[1:],
        "if sys.platform != 'linux' or sys.version_info >= (3, 14): count = 0",
    )
    assert found(root, MAKE + program(*lines, "list(make([1], lambda rows: rows, count))")) == []


def test_what_a_function_has_checked_holds_in_its_caller(root):
    check = "def check(options):\n    if options.workers and options.inline:\n        raise SystemExit\n"
    check += "    return options\n"
    lines = (
        "parser = argparse.ArgumentParser()",
        "parser.add_argument('--workers', type=int, default=0)",
        "parser.add_argument('--inline', action='store_true')",
        "options = parser.parse_args()",
        "options = check(options)",
        "list(make([1], (lambda rows: rows) if options.inline else None, options.workers))",
    )
    assert found(root, MAKE + check + program(*lines)) == []
    assert found(root, MAKE + check + program(*lines[:4], lines[5])) == ["LDR101 warning"]


def test_a_pass_runs_only_if_its_rule_is_selected(root, monkeypatch):
    passes, real = set(), runner.run_root

    def watched(root, setting, *rest):
        passes.update(conclude.__module__.rpartition(".")[2] for conclude in setting.passes)
        return real(root, setting, *rest)

    monkeypatch.setattr(runner, "run_root", watched)
    write(root, {"main.py": HEAD + MAKE})
    lint(select=["LDR101"])
    assert passes == set()
    lint(select=["LDR101", "LDR110"])
    assert passes == {"spawned_globals"}


DEAR = "def build(given):\n" + each("    count = len(os.listdir('#'))\n", 100)


@pytest.mark.parametrize(
    ("use", "usual", "last"),
    [
        ("given['join']", "{'join': None}", "{'join': lambda rows: rows}"),
        ("given.join", "argparse.Namespace(join=None)", "argparse.Namespace(join=lambda rows: rows)"),
        ("JOIN, given['workers']", "{'workers': 0}", "{'workers': 2}"),
    ],
)
def test_a_dear_function_is_followed_again_if_what_it_gets_holds_something_new(root, use, usual, last):
    text = MAKE + "JOIN = lambda rows: rows\n" + DEAR + f"    return make([1], {use})\n"
    calls = [f"list(build({given}))" for given in (usual, usual, usual, usual, last)]
    assert found(root, text + program(*calls)) == ["LDR101 error"]


def test_a_dear_function_is_followed_again_once_its_object_has_changed(root):
    text = CELLS + MAKE + DEAR + "    return make(given)\n"
    lines = (
        "cells = Cells()",
        *["list(build(cells))"] * 4,
        "cells.transform = lambda x: x",
        "list(build(cells))",
    )
    assert found(root, text + program(*lines)) == ["LDR104 error"]


@pytest.mark.parametrize(
    "lines",
    [
        ("size, count = (8, 0) if small() else (16, 0) if small() else (32, 0)", "join = lambda rows: rows"),
        (
            "is_small = small()",
            "count = 0 if is_small else 2 if small() else 8",
            "join = is_small and (lambda r: r)",
        ),
        ("count, join = int(sys.argv[1]), lambda rows: rows", "assert count == 0"),
        (
            "count, is_small = 2, small()",
            "join = (lambda r: r) if is_small else None",
            "if is_small: raise OSError",
        ),
    ],
    ids=["always 0", "0 with the lambda", "a checked count", "a checked flag"],
)
def test_tests_of_data_that_rule_a_fault_out_are_kept(root, lines):
    small = "def small():\n    return os.path.getsize(input()) < 9\n"
    assert found(root, MAKE + small + program(*lines, "list(make([1], join or None, count))")) == []


def test_a_short_call_is_followed_at_the_end_of_a_long_one(root):
    choose = "def choose():\n    torch.multiprocessing.set_start_method('fork')\n"
    prepare = "def prepare():\n" + each("    count = len(os.listdir('#'))\n", 400) + "    choose()\n"
    text = MAKE + choose + prepare + program("prepare()", "list(make([1], lambda rows: rows))")
    assert found(root, text) == []


@pytest.mark.parametrize("call", ["show(net, x)", "show_on_net(x)", "Shower(net).show(x)"])
def test_a_helper_that_only_calls_the_model_is_followed(root, call):
    helpers = "def show(model, x):\n    print(model(x))\ndef show_on_net(x):\n    print(net(x))\n"
    helpers += "class Shower:\n    def __init__(self, model):\n        self.model = model\n"
    helpers += "    def show(self, x):\n        print(self.model(x))\n"
    text = helpers + program("net, x = nn.Linear(2, 2), torch.ones(1, 2).cuda()", call)
    assert found(root, text) == ["LDR401 error"]
    assert found(root, text.replace(".cuda()", "")) == []


def test_the_faulty_one_of_many_datasets_is_kept(root):
    arms = each("    if kind == 'k#': return Cells('#')\n", 20) + "    return Cells(transform=lambda x: x)\n"
    text = CELLS + MAKE + "def pick(kind):\n" + arms + program(*OPTIONS, "list(make(pick(kind)))")
    assert found(root, text) == ["LDR104 warning"]


def test_a_helper_that_turns_the_workers_off(root):
    lines = ("parser = argparse.ArgumentParser()", "parser.add_argument('--workers', type=int, default=4)")
    lines += (
        "options = parser.parse_args()",
        "settle(options)",
        "list(make([1], lambda r: r, options.workers))",
    )
    assert found(root, MAKE + "def settle(options):\n    options.workers = 0\n" + program(*lines)) == []
