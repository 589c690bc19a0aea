"""Each condition of a fix, broken and then met, mostly from another file than the one that is edited."""

import pytest

from dllint.config import Options
from dllint.engine import Session
from dllint.fixes.layers import RESERVED_KEYS

from .markdown import HEAD
from .tools import findings, fix, save

ROWS = """
class Rows(Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.transform(index)
"""
CLOSURE = ROWS + "\ndef make(plan):\n    return DataLoader(Rows(lambda x: x * plan[0]), num_workers=1)\n"
FACTORY = """
def scaler(gain):
    return lambda rows: rows * gain

def make():
    return DataLoader([1], num_workers=1, collate_fn=scaler(2))
"""
LOCAL_CLASS = """
{}
def make():
    class Collate({}):
        def __call__(self, rows):
            return rows

    return DataLoader([1], num_workers=1, collate_fn=Collate())

if __name__ == "__main__":
    make()
"""
GLOBAL = "import other\nloader = DataLoader([1], num_workers=1, collate_fn=lambda rows: (rows, {}))\n"
HANDLE = """
class Lines(Dataset):
    def __init__(self, path):
        self.file = open(path)

    def __len__(self):
        return 1

    def __getitem__(self, index):
        self.file.seek(index)
        return self.file.read(1)

def make():
    return DataLoader(Lines("a"), num_workers=1)
"""
HEIR = "from train import Lines\n\nclass Heir(Lines):\n    def more(self, state):\n        {}\n"
LAYERS = """
class Net(torch.nn.Module):
    def __init__(self, names, last):
        super().__init__()
        self.parts = {}

    def forward(self, x):
        return self.parts[x](x)
"""
LAYER = "torch.nn.Linear(1, 1)"
VIEW = """
class Words(Dataset):
    def __init__(self):
        self._words = {"a": 1}.keys()

    def __len__(self):
        return len(self._words)

    def __getitem__(self, index):
        return index

def make():
    return DataLoader(Words(), num_workers=1)
"""
FORWARD = """
def pad(rows):
    return rows + [0]

def make():
    return DataLoader([1], num_workers=1, collate_fn=lambda rows: pad(rows))
"""
SHARED_VIEW = VIEW.replace('self._words = {"a": 1}', "self._ids = {}\n        self._words = self._ids")
STREAM = HANDLE.replace("        self.file.seek(index)\n", "")
DATABASE = "import sqlite3\n" + STREAM.replace("open(path)", "sqlite3.connect(path)").replace(
    "read(1)", "execute('select 1').fetchone()"
)
MOVE = "def step(model):\n    weights = torch.ones(1{})\n    weights.to('cuda')\n    return weights\n"
CASES = {
    "a copy of the dataset": (
        CLOSURE,
        "import copy, train\ntwin = copy.deepcopy(train.make([1]).dataset)",
        "unsafe",
    ),
    "a copy of something else": (CLOSURE, "import copy\n\ndef f(model):\n    copy.deepcopy(model)", "safe"),
    "a copy of what binds only a number": (
        FACTORY,
        "import copy, train\ntwin = copy.deepcopy(train.make())",
        "safe",
    ),
    "its name is read": (CLOSURE, "def show(data):\n    print(data.transform.__name__)", None),
    "it is tested for None": (CLOSURE, "def show(data):\n    print(data.transform is None)", "safe"),
    "a method of another class": (FACTORY, "from train import scaler as s\nclass A:\n    f = s(1)", None),
    "a static method": (FACTORY, "import train\nclass A:\n    f = staticmethod(train.scaler(1))", "safe"),
    "set on a class": (FACTORY, "import train\nclass A: ...\nA.f = train.scaler(1)", None),
    "set on an instance": (FACTORY, "import train\nclass A: ...\na = A()\na.f = train.scaler(1)", "safe"),
    "used as a key": (FACTORY, "import train\nranks = {train.scaler(1): 0}", "unsafe"),
    "the module's names are listed": (FACTORY, "import train\nprint(dir(train))", "unsafe"),
    "one name is looked up": (FACTORY, "import train\nprint(getattr(train, 'make'))", "safe"),
    "a plain base": (LOCAL_CLASS.format("from other import Base", "Base"), "class Base: ...", "safe"),
    "a default that is assigned again from elsewhere": (
        "GAIN = 1\n" + LOCAL_CLASS.format("", "").replace("(self, rows)", "(self, rows, gain=GAIN)"),
        "import train\ndef swap():\n    train.GAIN = 2",
        None,
    ),
    "a base with a hook": (
        LOCAL_CLASS.format("from other import Base", "Base"),
        "class Top:\n    def __init_subclass__(cls): ...\nclass Base(Top): ...",
        None,
    ),
    "a base that may be absent": (
        LOCAL_CLASS.format("from other import Base", "Base"),
        "import sys\nif sys.argv:\n    class Base: ...",
        None,
    ),
    "a base of an unknown library": (LOCAL_CLASS.format("from plugins import Base", "Base"), "", "unsafe"),
    "a global that is set at run time": (
        GLOBAL.format("other.gain()"),
        "GAIN = 1\ndef gain():\n    return GAIN\ndef set_gain():\n    global GAIN\n    GAIN = 2",
        None,
    ),
    "a global that is set on a module which is imported by name": (
        GLOBAL.format("other.GAIN"),
        "import importlib\nGAIN = 1\ndef set_gain():\n    importlib.import_module('other').GAIN = 2",
        None,
    ),
    "a registry that is filled on import": (
        GLOBAL.format("other.STEPS"),
        "STEPS = []\ndef step(f):\n    STEPS.append(f)\n    return f\n@step\ndef first(): ...",
        "safe",
    ),
    "a subclass reads the handle": (HANDLE, HEIR.format("return self.file.tell()"), "unsafe"),
    "a subclass deletes the handle": (HANDLE, HEIR.format("del self.file"), None),
    "a subclass uses the handle's key": (HANDLE, HEIR.format("del self.__dict__['file']"), None),
    "a stranger assigns the handle": (HANDLE, "def rewind(data):\n    data.file = None", None),
    "a stranger has its own": (
        HANDLE,
        "class Log:\n    def __init__(self):\n        self.file = 1",
        "unsafe",
    ),
    "a failure to open is handled": (
        HANDLE,
        "import train\ntry:\n    data = train.Lines('b')\nexcept OSError:\n    data = []",
        None,
    ),
    "the file is removed": (HANDLE, "import os, train\ndata = train.Lines('b')\nos.remove('b')", None),
    "plain keys": (LAYERS.format(f"{{f'n{{i}}': {LAYER} for i in range(2)}}"), "", "unsafe"),
    "keys from the caller": (LAYERS.format(f"{{name: {LAYER} for name in names}}"), "", None),
    "a key that a module has": (LAYERS.format(f"{{'values': {LAYER}}}"), "", None),
    "an item from the caller": (LAYERS.format(f"[{LAYER}, last]"), "", None),
    "outside code uses the list": (
        LAYERS.format(f"[{LAYER}]"),
        "def f(net):\n    return net.parts + []",
        None,
    ),
    "a view that is only read": (VIEW, "def f(data):\n    return 'a' in data._words", "safe"),
    "a view that is compared": (VIEW, "def f(a, b):\n    return a._words == b._words", None),
    "a view by getattr, only read": (VIEW, "def f(data):\n    return len(getattr(data, '_words'))", "safe"),
    "a view by getattr, as a set": (VIEW, "def f(data):\n    return getattr(data, '_words') - {1}", None),
    "a view from vars, as a set": (VIEW, "def f(data):\n    return vars(data)['_words'] <= {1}", None),
    "a view by attrgetter": (VIEW, "import operator\nget = operator.attrgetter('_words')", "unsafe"),
    "a view among all attributes": (VIEW, "import train\nprint(train.Words().__dict__)", "unsafe"),
    "a view's name as mere text": (VIEW, "print('_words')", "safe"),
    "a view of a dict that grows": (SHARED_VIEW, "def f(data):\n    data._ids['b'] = 2", None),
    "a patch by path": (FORWARD, "import mock, train\ndef f():\n    mock.patch('train.pad')", None),
    "a patch by name": (FORWARD, "import mock, train\ndef f():\n    mock.patch.object(train, 'pad')", None),
    "a patch by keyword": (FORWARD, "import mock\ndef f():\n    mock.patch.multiple('train', pad=1)", None),
    "a patch by a computed name": (FORWARD, "import train\ndef f(k):\n    setattr(train, k, 1)", None),
    "a patch of the globals": (FORWARD + "def f(new):\n    globals().update(new)", "", None),
    "a patch of something else": (FORWARD, "import train\ndef f():\n    setattr(train, 'x', 1)", "safe"),
    "a function that is looked up": (FORWARD, "import train\nf = getattr(train, 'pad')", "safe"),
    "the handle is set by name": (HANDLE, "def f(data):\n    setattr(data, 'file', None)", None),
    "a stranger skips a line": (STREAM, "def f(data):\n    data.file.readline()", None),
    "a stranger reads where all seek": (HANDLE, "def f(data):\n    data.file.readline()", "unsafe"),
    "a stranger reads the database": (DATABASE, "def f(data):\n    data.file.execute('select 2')", "unsafe"),
    "a stranger writes to it": (DATABASE, "def f(data):\n    data.file.execute('insert into t')", None),
    "a stranger configures it": (DATABASE, "def f(data):\n    data.file.row_factory = None", None),
    "the file is replaced between passes": (
        HANDLE + "def run(loader=make()):\n    for _ in 'ab':\n        list(make())\n        new.rename('a')",
        "",
        None,
    ),
    "layers are read by name": (LAYERS.format(f"[{LAYER}]"), "def f(net):\n    getattr(net, 'parts')", None),
    "a move of plain data": (MOVE.format(""), "", "unsafe"),
    "a move of what is trained": (MOVE.format(", requires_grad=True"), "", None),
    "a view that is used as a set": (VIEW, "def f(data):\n    return data._words & {'a'}", None),
}


def safety(finding):
    return finding.fix and ("safe" if finding.fix.safe else "unsafe")


@pytest.mark.parametrize("name", CASES)
def test_the_fix_is_as_safe_as_can_be_shown(name, tmp_path):
    source, other, expected = CASES[name]
    save(tmp_path, other + "\n", "other.py")
    save(tmp_path, "", "dllint.toml")
    save(tmp_path, "import other, train\n", "main.py")
    assert [safety(found) for found in findings(save(tmp_path, HEAD + source))] == [expected]


def test_a_file_that_is_in_no_program_with_it_does_not_count(tmp_path):
    save(tmp_path, "", "dllint.toml")
    save(tmp_path, CASES["its name is read"][1], "other.py")
    assert [safety(found) for found in findings(save(tmp_path, HEAD + CLOSURE))] == ["safe"]


def test_an_offer_is_withdrawn_when_another_file_comes_to_need_the_function(tmp_path):
    path = save(tmp_path, HEAD + CLOSURE)
    save(tmp_path, "", "dllint.toml")
    save(tmp_path, "import other, train\n", "main.py")
    offers = []
    for other in ("x = 1\n", "def show(data):\n    print(data.transform.__name__)\n", "x = 2\n"):
        save(tmp_path, other, "other.py")
        offers += map(safety, Session(Options({"jobs": 1})).analyse([str(path)]).findings)
    assert offers == ["safe", None, "safe"]


def test_an_offer_is_withdrawn_when_an_import_brings_such_a_file_into_the_program(tmp_path):
    path = save(tmp_path, HEAD + CLOSURE)
    save(tmp_path, "", "dllint.toml")
    save(tmp_path, CASES["its name is read"][1], "other.py")
    save(tmp_path, "import tools, train\n", "main.py")
    offers = []
    for tools in ("# import other\n", "import other\n"):
        save(tmp_path, tools, "tools.py")
        offers += map(safety, Session(Options({"jobs": 1})).analyse([str(path)]).findings)
    assert offers == ["safe", None]


def test_a_path_that_changes_later_is_kept_as_it_was(tmp_path):
    source = HANDLE.replace("open(path)", "open(options.path)") + "import options\noptions.path = 'b'\n"
    path = save(tmp_path, HEAD + source)
    fix(path)
    assert "self._file_path = options.path\n" in path.read_text()


@pytest.mark.parametrize(("other", "is_kept"), [("train.PATH = 'b'", True), ("print(train.PATH)", False)])
def test_a_global_path_is_kept_if_another_file_assigns_it(other, is_kept, tmp_path):
    path = save(tmp_path, HEAD + "PATH = 'a'\n" + HANDLE.replace("open(path)", "open(PATH)"))
    save(tmp_path, f"import train\n{other}\n", "other.py")
    fix(path)
    assert ("self._file_path = PATH\n" in path.read_text()) == is_kept


def test_the_message_gives_every_risk(tmp_path):
    [finding] = findings(save(tmp_path, HEAD + STREAM))
    assert "at first use; each process reads it from the start" in finding.fix.message


def test_the_reserved_keys_are_those_that_torch_refuses():
    torch = pytest.importorskip("torch")
    attributes = {name for name in dir(torch.nn.ModuleDict()) if not name.startswith(("_", "register_"))}
    assert attributes <= RESERVED_KEYS


FILLERS = """
def put(source, target):
    target.update(source)

def put_by_alias(target):
    same = target
    same[1] = 1

def put_later(target):
    list(map(target[0].append, [1]))

def grow(target):
    target |= {1: 1}
"""
TABLE = """
NAMES = {}

def make():
    return DataLoader([1], num_workers=1, collate_fn=lambda rows: NAMES[rows[0]])
"""


@pytest.mark.parametrize(
    ("change", "travels"),
    [
        ("TABLE[1] = 'one'", True),
        ("TABLE[0].fillna(0, inplace=True)", True),
        ("random.shuffle(TABLE[0])", True),
        ("numpy.add(1, 2, out=TABLE[0])", True),
        ("put({}, TABLE)", True),
        ("put_by_alias(TABLE)", True),
        ("put_later(TABLE)", True),
        ("grow(TABLE)", True),
        ("other.add_labels(TABLE)", True),
        ("put(TABLE, {})", False),
        ("other.update(TABLE)", False),
        ("print(TABLE[1])", False),
    ],
)
def test_a_table_travels_if_it_is_changed_under_a_name_that_was_passed_on(change, travels, tmp_path):
    path = save(tmp_path, HEAD + TABLE)
    save(tmp_path, "from train import NAMES as TABLE\n", "relay.py")
    imports = "import random\nimport numpy\nfrom relay import TABLE\n"
    save(tmp_path, f"{imports}\n{FILLERS}\ndef fill(other):\n    {change}\n", "other.py")
    fix(path)
    assert "lambda" not in path.read_text()
    assert ("NAMES=NAMES" in path.read_text()) == travels


CAPTURING = """
import other

def make(given):
    return DataLoader([1], num_workers=1, collate_fn=lambda rows: (rows, given))

if __name__ == "__main__":
    make([1])
    make(other.build())
"""


@pytest.mark.parametrize(
    ("built", "is_withheld"),
    [
        ("open('rows.txt')", True),
        ("{'lock': threading.Lock()}", True),
        ("(row for row in [1])", True),
        ("Holder()", True),
        ("init", True),
        ("Careful()", False),
        ("open('rows.txt').read()", False),
    ],
)
def test_a_move_is_withheld_if_any_caller_passes_what_does_not_pickle(built, is_withheld, tmp_path):
    holder = "class Holder:\n    def __init__(self):\n        self.lock = threading.Lock()\n"
    careful = "class Careful(Holder):\n    def __getstate__(self):\n        return {}\n"
    save(
        tmp_path,
        f"import threading, torch.nn.init as init\n{holder}{careful}def build():\n    return {built}\n",
        "other.py",
    )
    [finding] = findings(save(tmp_path, HEAD + CAPTURING))
    assert (finding.fix is None) == is_withheld
    assert finding.fix_withheld == ("the captured `given` cannot be pickled either" if is_withheld else None)


@pytest.mark.parametrize(
    ("built", "is_safe"),
    [
        ("vendor.connect()", False),
        ("torch.load('weights.pt').keys()", False),
        ("list(torch.load('weights.pt').keys())", True),
    ],
)
def test_a_move_is_unsafe_if_a_captured_value_may_not_pickle(built, is_safe, tmp_path):
    save(tmp_path, f"import torch\nimport vendor\ndef build():\n    return {built}\n", "other.py")
    [finding] = findings(save(tmp_path, HEAD + CAPTURING))
    assert finding.fix.safe == is_safe


@pytest.mark.parametrize(
    ("source", "is_withheld"),
    [("open(path, 'rb')", True), ("io.BufferedReader(open(path, 'rb'))", True), ("str(path)", False)],
)
@pytest.mark.parametrize(("code", "method"), [("LDR103", "spawn"), ("LDR108", "fork")])
def test_a_handle_is_not_opened_again_on_another(code, method, source, is_withheld, tmp_path):
    text = HANDLE.replace("open(path)", "gzip.open(other.source(path))")
    text = text.replace("num_workers=1", f"num_workers=2, multiprocessing_context={method!r}")
    save(tmp_path, f"import io\ndef source(path):\n    return {source}\n", "other.py")
    found = findings(save(tmp_path, f"import gzip\nimport other\n{HEAD}{text}"))
    [finding] = [finding for finding in found if finding.code == code]
    assert finding.fix_withheld == ("it is opened on another handle" if is_withheld else None)
