"""Random small programs that hand a local callable to a loader, made of what a fix could get wrong."""

import random
from textwrap import indent

# The programs' loader. Like torch's, it gives its dataset and collate to a real worker process.
LOADER = """\
import multiprocessing, os

def work(dataset, collate, pipe):
    pipe.send(repr(collate([dataset[0], dataset[1]]) if collate else [dataset[0], dataset[1]]))

class Loader:
    def __init__(self, dataset, num_workers, collate_fn=None):
        self.dataset, self.collate_fn = dataset, collate_fn

    def __iter__(self):
        context = multiprocessing.get_context(os.environ["START"])
        ours, theirs = context.Pipe()
        worker = context.Process(target=work, args=(self.dataset, self.collate_fn, theirs))
        worker.start()
        theirs.close()
        yield ours.recv()
        worker.join()
"""

# What the callable reads: its maker's set-up, the expression, what the maker then does, and what main does.
TERMS = [
    ("", "offset", "", ""),
    ("", "offset", "", ""),
    ("", "LIMIT", "", ""),
    ("step = offset + 1", "step", "", ""),
    ("partial = 4", "partial", "", ""),
    ("", "plan['gain']", "", ""),
    ("", "plan['gain']", "", ""),
    ("late = 1", "late", "late = 2", ""),
    ("", "unset_yet", "unset_yet = 6", ""),
    ("if offset < 0:\n    maybe = 1", "(maybe if offset < 0 else 0)", "", ""),
    ("held = None\ndef fill():\n    nonlocal held\n    held = [3]", "held[0]", "fill()", ""),
    ("import math", "math.floor(2.5)", "", ""),
    ("if offset < 0:\n    import absent", "(absent.x if offset < 0 else 0)", "", ""),
    ("from settings import GAIN", "GAIN", "settings.GAIN += 5", ""),
    ("", "settings.GAIN", "", "settings.GAIN = 10"),
    ("", "TABLE.get('k', 0)", "", "build.TABLE['k'] = 7"),
    ("", "from_table()", "", "build.TABLE['k'] = 7"),
    ("", "MODE", "", "build.set_mode(3)"),
    ("def twice(n):\n    return n * 2", "twice(offset)", "", ""),
    ("def scaled(n):\n    return n * offset", "scaled(2)", "", ""),
    ("", "(optional.x if optional else 0)", "", ""),
]
# Parameters after the first, and an expression that reads them.
SIGNATURES = [
    *[("", "0")] * 5,
    (", shift=1", "shift"),
    (", shift=LIMIT", "shift"),
    (", shift=settings.GAIN", "shift"),
    (", shift=offset", "shift"),
    (", *, shift=offset", "shift"),
    (", shift=1 / 4", "shift"),
    (", shift=LATER", "shift"),
    (", seen=[]", "(seen.append(0) or len(seen))"),
    (", *rest", "len(rest)"),
    (", **options", "len(options)"),
    (", /, shift=2", "shift"),
]
ANNOTATIONS = ["", "", "", " -> int", " -> list[int]", " -> Later", " -> settings.Kind", " -> note()"]
BASES = ["", "", "(Plain)", "(Listed)", "(Later)", "(settings.Kind)", "(metaclass=Counted)"]
CLASS_BODIES = ["", "", "size = 3", "size = LIMIT", "size = LATER", "size = note()", "size = settings.GAIN"]
# How a dataset calls its transform.
CALLS = [
    *["return self.transform(index)"] * 6,
    "return self.transform(value=index)",
    "try:\n    return self.transform(index, offset=8)\nexcept TypeError:\n    return self.transform(index)",
    "try:\n    return self.transform(index, 8)\nexcept TypeError:\n    return self.transform(index)",
    "return self.transform(index), len(inspect.signature(self.transform).parameters)",
    "return self.transform(index), getattr(self.transform, '__name__', None)",
    "return self.transform(index), isinstance(self.transform, types.FunctionType)",
]
# What main does with `loader` and `plan` once it has been through the loader.
SEQUELS = [
    *[""] * 8,
    "plan['gain'] = 9\nprint(list(loader))",
    "twin = data.clone(loader)\nplan['gain'] = 9\nprint(list(twin))",
    "print(build.make(1, plan) is build.make(1, plan))",
    "print(len({build.make(1, plan), build.make(1, plan)}))",
    "first, second = build.make(1, plan), build.make(1, plan)\nfirst.tag = 1\nprint(hasattr(second, 'tag'))",
    "class Holder:\n    method = build.make(1, plan)\nprint(type(Holder().method) is types.MethodType)",
    "print(sorted(name for name in vars(build) if not name.startswith('__')))",
    "print(build.make(2, plan)(1), build.make(2, plan)(1))",
    "made = build.make(2, plan)\nsetattr(build, 'add', max)\nprint(made(1))",
    "made = build.make(2, plan)\nvars(build).update(add=max, LIMIT=0)\nprint(made(1))",
    "from unittest import mock\nmade = build.make(2, plan)\n"
    "with mock.patch('build.add', max):\n    print(made(1))",
    "print(getattr(loader.dataset, 'names', 0) == getattr(data.Rows(None, 'ba'), 'names', 0))",
    "print(vars(data.Rows(None))['names'] == vars(data.Rows(None, 'ba'))['names'])",
]
BUILD = """\
import settings
{imports}
try:
    import absent as optional
except ImportError:
    optional = None

LIMIT = 5
MODE = 0
TABLE = {{}}
SUBCLASSES = []
{names}

def note():
    print("noted")
    return int

def set_mode(mode):
    global MODE
    MODE = mode

def from_table():
    return TABLE.get("k", 0)

def add(item, amount=0, more=0):
    return (item, amount, more)

class Plain:
    pass

class Listed:
    def __init_subclass__(cls):
        SUBCLASSES.append(cls.__name__)

class Counted(type):
    def __init__(cls, *arguments):
        SUBCLASSES.append("counted")

def make(offset, plan):
{maker}

LATER = 11

class Later:
    pass
"""
DATA = """\
import copy, inspect, types

class Rows:
    def __init__(self, transform, letters="ab"):
        self.transform = transform
        self.names = {names}

    def __len__(self):
        return 2

    def __getitem__(self, index):
{call}

def clone(loader):
    return {clone}(loader)

if __name__ == "__main__":
    pass
"""
MAIN = """\
import types
from worker_feed import Loader
{imports}
import build, data, settings

def main():
    print(build.SUBCLASSES, {probe})
    plan = {{"gain": 2}}
{before}
    if {is_used}:
        loader = {loader}
        print(list(loader))
{sequel}

if __name__ == "__main__":
    main()
"""


def _callable(rng, value):
    """The lines that define `made`."""
    parameters, extra = rng.choice(SIGNATURES)
    result = f"(value, {value}, {extra})"
    annotation = rng.choice([*ANNOTATIONS, " -> optional.Array"])
    form = rng.choice(["lambda", "lambda", "def", "def", "def", "forward", "state", "class", "class"])
    if form == "lambda":
        return f"made = lambda value{parameters}: {result}"
    if form == "forward":
        return f"made = lambda value: add(value, {value})"
    if form == "def":
        return f"def made(value{parameters}){annotation}:\n    return {result}"
    if form == "state":
        head = f"count = 0\ndef made(value{parameters}){annotation}:\n    nonlocal count\n"
        return f"{head}    count += 1\n    return count, {result}"
    counts = rng.choice(["", "", "        Local.calls += 1\n"])
    base = rng.choice([*BASES, "(optional.Base)"])
    return (
        f"class Local{base}:\n    calls = 0\n    {rng.choice(CLASS_BODIES)}\n"
        f"    def __call__(self, value{parameters}){annotation}:\n{counts}"
        f"        return self.calls, getattr(self, 'size', 0), {result}\nmade = Local()"
    )


def program(seed):
    """The files of one program. Some of them crash as they are, and so show nothing."""
    rng = random.Random(seed)
    terms = rng.sample(TERMS, rng.choice([0, 1, 1, 1, 2]))
    definition = _callable(rng, " + ".join(term[1] for term in terms) or "0")
    maker = [*(term[0] for term in terms), definition, *(term[2] for term in terms), "return made"]
    made = "build.make(3, plan)"
    as_collate = rng.random() < 0.4
    clash = rng.choice([None, None, None, "takes", "gives", "own"])
    needs_optional = "optional.Array" in definition or "optional.Base" in definition
    return {
        "settings.py": "GAIN = 1\n\nclass Kind:\n    pass\n",
        "scoring.py": "def partial(guess):\n    return 'scored'\n",
        "data.py": DATA.format(
            call=indent(rng.choice(CALLS), " " * 8),
            clone=rng.choice(["copy.deepcopy", "copy.copy"]),
            names=rng.choice(["letters", "letters", "{letter: 0 for letter in letters}.keys()"]),
        ),
        "build.py": BUILD.format(
            imports="from scoring import *" if clash == "takes" else "",
            names="_made = _collate = functools = 'taken'" if clash == "own" else "",
            maker=indent("\n".join(filter(None, maker)), " " * 4),
        ),
        "main.py": MAIN.format(
            imports="from scoring import *\nfrom build import *" if clash == "gives" else "",
            probe={"takes": "build.partial(0)", "gives": "partial(0)", "own": "build._made"}.get(clash, ""),
            before=indent("\n".join(term[3] for term in terms), " " * 4),
            is_used="build.optional is not None" if needs_optional else "plan",
            loader=f"Loader([1, 2], num_workers=1, collate_fn={made})"
            if as_collate
            else f"Loader(data.Rows({made}), num_workers=1)",
            sequel=indent(rng.choice(SEQUELS), " " * 8),
        ),
    }
