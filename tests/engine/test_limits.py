"""Wherever dllint stops looking, something is unknown, and the reason names the limit.

Each project hides a fault just past one limit. Its near miss differs in one thing, and passes.
"""

import json
import os
import sys

import pytest

from dllint.cli import main
from dllint.config import Options
from dllint.engine import Session

from .tools import ROWS, lint, notebook, write

SETS = f"""\
from torch.utils.data import Dataset


{ROWS}

class Log(Rows):
    def __init__(self, held=None):
        self.held = open("log.txt")
"""
HEAD = "from torch.utils.data import ConcatDataset, DataLoader\nfrom sets import Log, Rows\n\n"
MAKE = HEAD + "def make(data):\n    return DataLoader(data, num_workers=2)\n\n"
HYDRA = """\
import hydra
from torch.utils.data import DataLoader


@hydra.main(config_path="conf", config_name="main", version_base=None)
def run(settings):
    return DataLoader(hydra.utils.instantiate(settings.data), num_workers=2)


if __name__ == "__main__":
    run()
"""
GIVEN_JSON = (
    HEAD
    + """\
import json
import sys

if __name__ == "__main__":
    settings = json.load(open(sys.argv[1]))
    DataLoader(Rows(), num_workers=settings["workers"], persistent_workers=settings["lasting"])
"""
)
FITTING = json.dumps({"workers": 2, "lasting": True})


def program(*lines, head=HEAD):
    return head + 'if __name__ == "__main__":\n' + "".join(f"    {line}\n" for line in lines)


def loading(dataset, *before, head=HEAD):
    return {"train.py": program(*before, f"DataLoader({dataset}, num_workers=2)", head=head)}


def repeated(text, count, joint=", "):
    return joint.join(text.replace("#", str(number)) for number in range(count))


def hydra_project(options, **more):
    files = {f"conf/data/o{number:03}.yaml": text for number, text in enumerate(options)}
    kinds = "from sets import Rows\n" + repeated("class Kind#(Rows):\n    pass\n", 20, "")
    return {
        "train.py": HYDRA,
        "kinds.py": kinds,
        "conf/main.yaml": "defaults:\n  - data: o000\n",
        **files,
        **more,
    }


def kinds(count):
    return [f"_target_: kinds.Kind{number}\n" for number in range(count)]


def chain(length, name):
    return "".join(f"def {name}{n + 1}(data):\n    return {name}{n}(data)\n" for n in range(length))


def lookup(count):
    classes = "from sets import Rows\n" + repeated("class Kind#(Rows):\n    pass\n", count, "")
    lines = (
        "parser = argparse.ArgumentParser()",
        "parser.add_argument('--kind', default='Kind0')",
        "data = getattr(kinds, parser.parse_args().kind)()",
    )
    return {"kinds.py": classes, **loading("data", *lines, head=HEAD + "import argparse, kinds\n")}


def registry(count):
    table = "TABLE = {}\n\ndef known(cls):\n    TABLE[cls.__name__] = cls\n    return cls\n"
    classes = (
        "from sets import Rows\n" + table + repeated("@known\nclass Kind#(Rows):\n    pass\n", count, "")
    )
    return {"kinds.py": classes, **loading("TABLE[input()]()", head=HEAD + "from kinds import TABLE\n")}


def deep_globals(depth):
    steps = "".join(f"V{n + 1} = V{n}\n" for n in range(depth))
    return {"far.py": "V0 = 1\n" + steps, **loading(f"Rows(far.V{depth})", head=HEAD + "import far\n")}


def from_yaml(text):
    head = HEAD + "import yaml\n"
    lines = ("settings = yaml.safe_load(open('run.yaml'))", "DataLoader(Rows(), num_workers=settings['n'])")
    return {"run.yaml": text, "train.py": program(*lines, head=head)}


def with_bases(count):
    files = {f"c{n}.yaml": f"_base_: c{n + 1}.yaml\n" for n in range(count)}
    head = HEAD + "from mmengine import Config\n"
    return {**files, f"c{count}.yaml": "n: 2\n", **loading("Rows()", "Config.fromfile('c0.yaml')", head=head)}


def parts_in_a_config(last):
    listed = repeated("  - _target_: sets.Rows\n", 110, "") + f"  - _target_: sets.{last}\n"
    return hydra_project([f"_target_: torch.utils.data.ConcatDataset\ndatasets:\n{listed}"])


def busy(steps):
    return repeated("count = #", steps, "\n    ")


OUTER = """\
class Box:
    pass
def inner():
    {2}
    return {1}
def outer():
    {0}
    return [inner(), Box()]
"""
DEAR = "def dear():\n    {0}\n    return Step()\n\nclass Step:\n    pass\n"
FILL = "def fill(held, n):\n    return fill(held, n - 1) if n else held.append(lambda: 1)\n"
IGNORING = {".gitignore": "data/\n_version.py\nwandb/\n"}

# The words of the reason, the project that is past the limit, and its near miss.
LIMITS = {
    "a file that cannot be decoded": (
        "not valid utf-8",
        {"train.py": b"# caf\xe9\n" + MAKE.encode()},
        {"train.py": b"# coding: latin-1\n# caf\xe9\n" + loading("Rows()")["train.py"].encode()},
    ),
    "a file that is too large": ("limit of 10 MiB", {"train.py": "#" * (10 * 2**20 + 1)}, loading("Rows()")),
    "a notebook that is no JSON": ("JSON", {"work.ipynb": "{"}, {"work.ipynb": notebook("x = 1")}),
    "a string that is never closed": (
        "never closed",
        {"train.py": HEAD + "NOTE = '''so far\n" + MAKE},
        {"train.py": program("DataLoader(Rows(), num_workers=2)", "'''done'''")},
    ),
    "a string that is never closed in a cell": (
        "never closed",
        {"work.ipynb": notebook(HEAD, '"""so far\nDataLoader(Log(), num_workers=2)', "x = 1")},
        {"work.ipynb": notebook(HEAD, '!echo """', "DataLoader(Rows(), num_workers=2)")},
    ),
    "a syntax error in a caller": (
        "syntax error",
        {"train.py": MAKE + "def one():\n    make(Rows())\n\ndef two():\n    make(Log() +* 2)\n"},
        {"train.py": MAKE + "def one():\n    make(Rows())\n\ndef two():\n    return 1 +* 2\n"},
    ),
    "a syntax error in a statement": (
        "syntax error",
        loading("data", head=HEAD + "data = Rows()\ndata.held = open('a' +* 2)\n"),
        {"work.ipynb": notebook(HEAD, "pip install torch", "DataLoader(Rows(), num_workers=2)")},
    ),
    "valid code that is nested too deeply": (
        "nested more deeply",
        loading("Rows(held())", head=HEAD + "def held():\n    return open('a')" + " or 1" * 1200 + "\n"),
        loading("Rows(held())", head=HEAD + "def held():\n    return 1" + " or 1" * 100 + "\n"),
    ),
    "an ignored package": (
        "ignore patterns",
        {**IGNORING, "data/__init__.py": MAKE, "run.py": "from data import make\nmake([1])\n"},
        {**IGNORING, "wandb/run/files/code.py": MAKE, **loading("Rows()", head=HEAD + "import wandb\n")},
    ),
    "an ignored file": (
        "ignore patterns",
        {**IGNORING, "_version.py": "def build():\n    pass\n", "run.py": "from . import _version\n"},
        {**IGNORING, "_version.py": "version = '1'\n", "run.py": "from . import _version\n"},
    ),
    "a config that does not parse": ("does not parse", from_yaml("n: [2\n"), from_yaml("n: 2\n")),
    "a config that is too deep": ("limit of 64", from_yaml("n: " + "[" * 70 + "]" * 70), from_yaml("n: 2")),
    "an option that does not parse": (
        "does not parse",
        hydra_project([*kinds(1), "_target_: [sets.Log\n"]),
        hydra_project(kinds(2)),
    ),
    "a candidate that does not parse": (
        "does not parse",
        {"train.py": GIVEN_JSON, "a.json": FITTING, "b.json": FITTING[:-1]},
        {"train.py": GIVEN_JSON, "a.json": FITTING, "b.json": '{"note": "lasting workers"}\n{}\n'},
    ),
    "variants": (
        "limit of 12 other configs",
        hydra_project([*kinds(13), "_target_: sets.Log\n"]),
        hydra_project(kinds(13)),
    ),
    "overrides": (
        "limit of 400",
        hydra_project([*kinds(1) * 401, "_target_: sets.Log\n"]),
        hydra_project(kinds(1) * 401),
    ),
    "candidates": (
        "limit of 400",
        {"train.py": GIVEN_JSON, **{f"runs/{n}.json": FITTING for n in range(401)}},
        {"train.py": GIVEN_JSON, "a.json": FITTING, **{f"labels/{n}/l.json": "{}" for n in range(401)}},
    ),
    "files that are searched": (
        "limit of 2,000",
        {"train.py": GIVEN_JSON, **{f"labels/{n}.json": "{}" for n in range(2001)}},
        {"dllint.toml": "exclude = ['labels']", "train.py": GIVEN_JSON, "labels/0.json": "{}"},
    ),
    "bases": ("limit of 16", with_bases(17), with_bases(3)),
    "items of a display": (
        "limit of 100 items",
        loading(f"ConcatDataset([{repeated('Rows()', 120)}, Log()])"),
        loading(f"Rows([{repeated('(-#, {1: [2]})', 120)}])"),
    ),
    "items that are appended": (
        "limit of 100 items",
        loading("Rows(held)", "held = []", repeated("held.append(#)", 120, "; "), "held.append(open('a'))"),
        loading("Rows(held)", "held = []", repeated("held.append([#])", 120, "; ")),
    ),
    "items of a config": (
        "limit of 100 items",
        parts_in_a_config("Log"),
        hydra_project(["_target_: sets.Rows\nheld:\n" + repeated("  - {name: a#}\n", 120, "")]),
    ),
    "items of a loop": (
        "limit of 10",
        loading("ConcatDataset([part for part in parts])", f"parts = [{repeated('Rows()', 15)}]"),
        loading("Rows([name for name in names])", f"names = [{repeated('#', 15)}]"),
    ),
    "effects on the items of a loop": (
        "limit of 10",
        loading(
            "parts[11]", f"parts = [{repeated('Rows()', 12)}]", "for part in parts: part.held = lambda: 1"
        ),
        loading("parts[11]", f"parts = [{repeated('Rows()', 12)}]", "for part in parts: print(part)"),
    ),
    "effects of the items of a loop": (
        "limit of 10",
        loading("data", "data = Rows()", f"for step in [{repeated('lambda d: #', 12)}]: step(data)"),
        loading("data", "data = Rows()", f"for step in [{repeated('lambda d: #', 9)}]: step(data)"),
    ),
    "recursion": (
        "nested too deeply",
        loading("Rows(held)", "held = []", "fill(held, 4)", head=HEAD + FILL),
        loading("Rows(held)", "held = []", "fill(held, 0)", head=HEAD + FILL.replace("lambda: 1", "1")),
    ),
    "items of a table": (
        "limit of 100 items",
        loading(f"Rows([{repeated('dict(id=#, of=held)', 120)}])", "held = Rows()"),
        loading(f"Rows([{repeated('dict(id=#, of=held)', 120)}])", "held = (1, 2)"),
    ),
    "an ignored folder that is put on the path": (
        "ignore patterns",
        {**IGNORING, "data/lib.py": MAKE, "run.py": "import sys\nsys.path.append('data')\nimport lib\n"},
        {**IGNORING, "data/lib.py": MAKE, "run.py": "import sys\nsys.path.append('data')\nimport os\n"},
    ),
    "an ignored file that only imports": (
        "ignore patterns",
        {**IGNORING, "_version.py": "from sets import Log\n", "run.py": "import _version\n"},
        {**IGNORING, "_version.py": "import os  # class\nNAME = 'torch'\n", "run.py": "import _version\n"},
    ),
    "items of a map": (
        "limit of 10",
        loading(
            "Rows(list(map(same, held)))",
            "same = lambda x: x",
            f"held = [{repeated('Rows()', 15)}]",
        ),
        loading("Rows(list(map(same, held)))", "same = lambda x: x", f"held = [{repeated('#', 15)}]"),
    ),
    "items that are not known": (
        "`vendor.parts`",
        loading("next(iter([Rows(), *vendor.parts()]))", head=HEAD + "import vendor\n"),
        loading("next(iter([Rows(), Rows()]))"),
    ),
    "entries of a display": (
        "limit of 256 entries",
        loading(f"Rows({{{repeated('#: 1', 300)}, -1: open('a')}})"),
        loading(f"Rows({{{repeated('#: [1]', 300)}}})"),
    ),
    "entries under unknown keys": (
        "limit of 10",
        loading(
            "Rows(held)", "held = {}", repeated("held[input()] = #", 12, "; "), "held[input()] = open('a')"
        ),
        loading("Rows(held)", "held = {}", repeated("held[input()] = #", 13, "; ")),
    ),
    "entries that a key may name": (
        "limit of 10",
        loading(f"Rows({{{repeated('#: Rows()', 13)}}}[input()])"),
        loading(f"Rows({{{repeated('#: 1', 13)}}}[input()])"),
    ),
    "definitions that an option may name": ("limit of 6", lookup(7), lookup(6)),
    "registrants": ("limit of 8", registry(9), registry(8)),
    "nested calls": (
        "nested too deeply",
        loading("Rows(on60(Rows()))", head=HEAD + "def on0(data):\n    return Log()\n" + chain(60, "on")),
        loading("Rows(on5(Rows()))", head=HEAD + "def on0(data):\n    return data\n" + chain(5, "on")),
    ),
    "nested globals": ("limit of 30 levels", deep_globals(40), deep_globals(20)),
    "depth of what is sent": (
        "limit of 14 objects",
        loading("Rows(" * 20 + "Log()" + ")" * 20),
        loading("Rows(" * 10 + ")" * 10),
    ),
    "objects that are sent": (
        "limit of 1,500 objects",
        loading(f"Rows([{repeated('[' + repeated('[]', 40) + ']', 40)}, Log()])"),
        loading(f"Rows([{repeated('[' + repeated('[]', 20) + ']', 20)}])"),
    ),
    "ways to what is sent": (
        "more ways than the limit of 4",
        loading("Rows(held)", "held = []", repeated("if input():\n        held = [held, #]", 40, "\n    ")),
        loading("Rows(held)", "held = []", repeated("if input():\n        held = [held, #]", 2, "\n    ")),
    ),
    "steps for calls": (
        "steps for it are used up",
        {"train.py": program("make(Rows())", busy(13_500), "make(Log())", head=MAKE)},
        {"train.py": program("make(Rows())", busy(10), head=MAKE)},
    ),
    "steps of one call": (
        "past its limit of steps",
        loading("Rows(outer())", head=HEAD + OUTER.format(busy(600), "open('a')", busy(30))),
        loading("Rows(outer())", head=HEAD + OUTER.format(busy(10), "1", busy(1))),
    ),
    "repeats of a dear function": (
        "limit of 200 steps",
        loading("Rows([dear(), dear(), dear(), dear()])", head=HEAD + DEAR.format(busy(150))),
        loading("Rows([dear(), dear(), dear(), dear()])", head=HEAD + DEAR.format(busy(10))),
    ),
    "steps of a root": (
        "ran out of steps",
        {
            "train.py": MAKE
            + "def a():\n    make(Rows())\ndef b():\n    "
            + "x = 1\n    " * 37_000
            + "make(Log())\n"
        },
        {
            "train.py": MAKE
            + "def a():\n    make(Rows())\ndef b():\n    "
            + "x = 1\n    " * 100
            + "make(Rows())\n"
        },
    ),
}


def listed(root, files, paths=(".",), session=None):
    write(root, {"sets.py": SETS, **files})
    session = session or Session(Options({"jobs": 1, "no_cache": True}))
    result = session.analyse(paths, loaders=True)
    assert result.errors == []
    return result.loaders


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_names_itself_and_fails_the_gate(root, name):
    words, files, _ = LIMITS[name]
    unknown = [loader for loader in listed(root, files) if loader.status == "unknown"]
    assert any(words in reason for loader in unknown for reason in loader.reasons), unknown
    assert not any(loader.passes_gate for loader in unknown)


@pytest.mark.parametrize("name", LIMITS)
def test_its_near_miss_passes(root, name):
    assert [loader for loader in listed(root, LIMITS[name][2]) if not loader.passes_gate] == []


def test_an_unreadable_import_is_the_reason_of_a_named_script(root):
    files = {"util.py": b"# caf\xe9\n", **loading("Rows(util.x)", head=HEAD + "import util\n")}
    (loader, place) = listed(root, files, ["train.py"])
    assert place.is_unread and loader.reasons[0] == "`util.py` is not read: it is not valid utf-8"


@pytest.mark.skipif(sys.platform == "win32", reason="making a link takes a privilege")
def test_a_link_that_is_taken_for_data_may_be_imported(root):
    write(root.parent, {"far/inner/build.py": MAKE, **{f"far/{n}.png": "" for n in range(200)}})
    os.symlink(root.parent / "far", root / "near")
    (place,) = listed(root, {"run.py": "import os\nimport near.inner.build\n"})
    assert (place.is_unread, place.location.line) == (True, 2) and "over 200 entries" in place.reasons[0]


def test_code_that_appears_in_an_ignored_folder_is_noticed_through_the_cache(root):
    session = Session(Options({"jobs": 1}))
    assert listed(root, {**IGNORING, "data/a.csv": "", "run.py": "import data\n"}, session=session) == []
    assert len(listed(root, {"data/__init__.py": ""}, session=session)) == 1


def test_an_ignored_package_that_is_named_is_read(root):
    files = {
        **IGNORING,
        "data/__init__.py": MAKE,
        "run.py": program("make(Rows())", head=HEAD + "from data import make\n"),
    }
    assert [loader.status for loader in listed(root, files, [".", "data"])] == ["ok"]


@pytest.mark.parametrize("far", [{"data.py": b"# caf\xe9\n"}, {**IGNORING, "data/__init__.py": ""}])
def test_what_a_named_file_imports_by_way_of_others_counts(root, far):
    files = {"run.py": "import near\n", "near.py": "import data\n", "apart.py": "", **far}
    assert [place.is_unread for place in listed(root, files, ["run.py"])] == [True]
    assert listed(root, files, ["apart.py"]) == []


@pytest.mark.parametrize(
    ("named", "count"), [("run.py", 1), ("sets.py", 1), ("making.py", 1), ("apart.py", 0)]
)
def test_a_loader_is_listed_for_each_file_that_it_concerns(root, named, count):
    run = program("make(Log())", head=HEAD + "from making import make\n")
    files = {"making.py": MAKE, "run.py": run, "apart.py": "import making\n"}
    assert [loader.status for loader in listed(root, files, [named])] == ["fails"] * count


def test_a_loader_is_listed_for_the_file_that_holds_what_is_past_a_limit(root):
    table = HEAD + f"def rows():\n    return Rows([{repeated('#', 100)}, lambda: 1])\n"
    files = {"table.py": table, **loading("rows()", head=HEAD + "from table import rows\n")}
    assert [loader.status for loader in listed(root, files, ["table.py"])] == ["unknown"]


def test_a_comment_accepts_a_place(root):
    files = {
        **IGNORING,
        "data/__init__.py": "",
        "run.py": "def run():\n    import data  # dllint: ignore[unknown-loader]\n",
    }
    assert [place.passes_gate for place in listed(root, files)] == [True]


def test_named_configs_have_no_limit(root):
    files = hydra_project(
        [*kinds(13), "_target_: sets.Log\n"], **{"dllint.toml": "config-files = ['conf/data']"}
    )
    assert [loader.status for loader in listed(root, files)] == ["fails"]


@pytest.mark.parametrize("count", [450, 2100])
def test_labels_do_not_crowd_out_the_config(root, count):
    labels = {f"a/{n}.json": '{"label": 1}' for n in range(count)}
    write(root, {"sets.py": SETS, "train.py": GIVEN_JSON, "z/run.json": FITTING.replace("2", "0"), **labels})
    assert [finding.code for finding in lint(select=("LDR5",))] == ["LDR502"]


def test_a_loader_is_looked_at_under_each_condition(root):
    branches = [f"if input() == '{n}':\n        list(loader)" for n in range(3)]
    lines = ("data = Rows()", "loader = DataLoader(data, num_workers=2)", *branches[:2])
    (loader,) = listed(root, {"train.py": program(*lines, "data.held = open('a')", branches[2])})
    assert loader.status == "fails"


def test_the_commands_name_what_was_not_read(root, capsys):
    write(root, LIMITS["an ignored package"][1])
    assert main(["check", "--no-cache"]) == 0
    assert capsys.readouterr().out.splitlines()[1:] == [
        "At run.py:1:1, `data` is imported, but not read: git's ignore patterns leave it out.",
        "No loaders were found; 1 place not read, and so unknown.",
    ]
    assert main(["loaders", "--no-cache", "--strict", "--output-format", "json"]) == 1
    (entry,) = json.loads(capsys.readouterr().out)["loaders"]
    assert (entry["status"], entry["unread"]) == ("unknown", True)


LOADER = "DataLoader(Log(), num_workers=2)"


@pytest.mark.parametrize(
    "body",
    [
        f"    if data:\n    \tif data:\n            return {LOADER}\n",
        f"\tif data:\n         \treturn {LOADER}\n",
        f"\t if data:\n\t\t\treturn {LOADER}\n",
        f"    (size): int = 1\n    return {LOADER}\n",
        f"    text = {repeated(repr('a'), 3500, ' ')}\n    return {LOADER}\n",
        f"    total = data{' or 1' * 1200}\n    return {LOADER}\n",
    ],
    ids=["spaces-tab", "tab-spaces", "mixed", "bracketed-target", "many-strings", "long-chain"],
)
def test_valid_python_is_never_unreadable_source(root, body):
    code = HEAD + "def build(data):\n" + body
    compile(code, "train.py", "exec")
    (loader,) = listed(root, {"train.py": code})
    assert loader.status == ("fails" if "\t" in body else "unknown")
    assert "LDR001" not in [finding.code for finding in lint()]


def test_a_valid_file_that_is_cut_in_the_wrong_place_is_no_unreadable_source(root):
    code = HEAD + f"if input():\n    pass\n\\\nelse:\n    {LOADER}\n"
    compile(code, "train.py", "exec")
    assert not all(loader.passes_gate for loader in listed(root, {"train.py": code}))
    assert "LDR001" not in [finding.code for finding in lint()]


def test_tabs_that_python_refuses_are_a_syntax_error(root):
    write(root, {"train.py": HEAD + f"def build(data):\n        size = 1\n\treturn {LOADER}\n"})
    assert [finding.code for finding in lint()] == ["LDR001"]


def test_a_string_that_is_never_closed_is_reported_once_at_its_line(root):
    write(root, {"train.py": HEAD + f"def build():\n    {LOADER}\n    '''so far\n    return 1\n"})
    assert [(finding.code, finding.line) for finding in lint()] == [("LDR001", 6)]
