"""What may stay outside the main guard: each kind of harm, and the ordinary code that is most like it."""

import pytest

from ..markdown import HEAD
from ..tools import findings, fix, save

SCRIPT = (
    """\
import argparse, glob, logging, os, random, shutil, subprocess, sys, time
from pathlib import Path
import numpy as np, pandas as pd
from torchvision import datasets, transforms
import other
"""
    + HEAD
    + """
parser = argparse.ArgumentParser()
parser.add_argument("--out", default="runs")
parser.add_argument("--data", default="data")
parser.add_argument("--seed", type=int)
args = parser.parse_args()
{}

class Rows(Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return x

loader = DataLoader(Rows(), num_workers=1)
for epoch in range(2):
    torch.save(list(loader), os.path.join(args.out, "epoch%d.pt" % epoch))
{}
"""
)
FILES, OUTPUT, UNKNOWN = "changes files", "repeat the output", "effects are not known"
VARIES, UNSEEDED, ORDER = "another value", "no sure seed", "another order"
STALE, EARLY = "has changed what it reads", "would see it too"
WIPE = "import shutil\ndef wipe(folder):\n    shutil.rmtree(folder)\n    return folder\n"
STEP = "class Step:\n    def __call__(self, row):\n        return row * random.random()\n"
LOG = "class Log:\n    def save(self):\n        open('log', 'w')\n    def level(self):\n        return 1\n"
WRAPPED = "def fresh(f):\n    def run():\n        os.remove('a')\n    return run\n@fresh\ndef g(): ...\n"
TABLE = "class Table:\n    def __getitem__(self, index):\n        return random.random()\n"
# How the script makes what workers read, and part of the reason for no fix. Then `other.py`, and later work.
CASES = {
    "a table": ("x = pd.read_csv(f'{args.data}/a.csv').rename(columns={'a': 'b'}).dropna()", None),
    "a table that is saved": (
        "def f():\n    t = pd.DataFrame()\n    t.to_csv('a')\n    return t\nx = f()",
        FILES,
    ),
    "a table that is saved apart": ("x = pd.DataFrame()\nx.to_csv('a')", None),
    "a shuffled table": ("x = pd.read_csv('a').sample(frac=1)", UNSEEDED),
    "a table shuffled by seed": ("x = pd.read_csv('a').sample(frac=1, random_state=0)", None),
    "transforms": (STEP + "x = transforms.Compose([transforms.RandomCrop(2), Step()])", None),
    "a transform that is applied": ("t = transforms.Compose([transforms.RandomCrop(2)])\nx = t(1)", UNSEEDED),
    "its own, applied": (STEP + "t = transforms.Compose([Step()])\nx = t(1)", UNSEEDED),
    "an object that is kept": (TABLE + "x = Table()", None),
    "an object that is indexed": (TABLE + "t = Table()\nx = t[0]", UNSEEDED),
    "a folder of images": ("x = datasets.ImageFolder(args.data)", None),
    "an unknown library": ("import tracker\nx = tracker.init()", UNKNOWN),
    "an unknown library for the work": ("import tracker\nrun = tracker.init()\nx = args.out", None),
    "an unknown base": ("import tracker\nclass Run(tracker.Run): ...\nx = Run()", UNKNOWN),
    "a program": ("x = subprocess.check_output(['make'])", UNKNOWN),
    "a wipe in another module": ("x = other.wipe(args.out)", FILES, WIPE),
    "a wipe that is mapped": ("x = list(map(other.wipe, ['a']))", FILES, WIPE),
    "a wipe from a table": ("x = {'a': other.wipe}['a']('b')", FILES, WIPE),
    "a wipe that is bound": (
        "from functools import partial\nf = partial(shutil.rmtree, 'a')\nx = f()",
        FILES,
    ),
    "a wipe on import": ("x = 1", FILES, WIPE + "wipe('runs')"),
    "a wipe under another's guard": ("x = 1", None, WIPE + "if __name__ == '__main__':\n    wipe('runs')"),
    "a wipe in a class body": ("class Settings:\n    out = other.wipe('a')\nx = 1", FILES, WIPE),
    "a wipe in a default": ("def f(out=other.wipe('a')): ...\nx = 1", FILES, WIPE),
    "a wipe on a shared line": ("x = args.out; shutil.rmtree(x)", FILES),
    "a wipe in a wrapper": (
        WRAPPED + "x = g()",
        FILES,
    ),
    "a wrapper that is not run": (
        WRAPPED + "x = 1",
        None,
    ),
    "a wipe in a property": (
        "class A:\n    @property\n    def out(self):\n        os.remove('a')\nx = A().out",
        FILES,
    ),
    "a method that is called": (LOG + "log = Log()\nx = log.save()", FILES),
    "a method that is not": (LOG + "log = Log()\nx = log.level()", None),
    "a mode from a variable": ("mode = 'w'\nx = open('a', mode)", FILES),
    "a path's file": ("x = Path('a').open('a')", FILES),
    "an option that opens a file": (
        "parser.add_argument('--log', type=argparse.FileType('w'))\nx = args",
        FILES,
    ),
    "a log file": ("x = logging.getLogger()\nx.addHandler(logging.FileHandler('a', 'w'))", FILES),
    "a log file for the work": ("logging.basicConfig(filename='a', filemode='w')\nx = args.out", None),
    "a folder made once": ("x = Path(args.out)\nx.mkdir(parents=True, exist_ok=True)", None),
    "a folder made if absent": (
        "def f(d):\n    if not os.path.exists(d):\n        os.makedirs(d)\n    return d\nx = f(args.out)",
        None,
    ),
    "a folder made anew": ("def f(d):\n    os.makedirs(d)\n    return d\nx = f(args.out)", FILES),
    "a message": ("def f():\n    print('hello')\nx = f()", OUTPUT),
    "a last message": (
        "def f():\n    if not args.out:\n        print('no')\n        sys.exit()\nx = f()",
        None,
    ),
    "a folder by the time": ("args.out = time.strftime('%H')\nx = args.out", VARIES),
    "a time on import": ("x = other.STAMP", VARIES, "import time\nNOW = time.time()\nSTAMP = str(NOW)"),
    "a time on import that is not read": ("x = other.SIZE", None, "import time\nNOW = time.time()\nSIZE = 1"),
    "a seed in a helper": ("def seed(n):\n    np.random.seed(n)\nseed(0)\nx = np.random.rand()", None),
    "a seed of another generator": ("torch.manual_seed(0)\nx = np.random.rand()", UNSEEDED),
    "a seed that may be None": ("random.seed(args.seed)\nx = random.random()", UNSEEDED),
    "a seed on a condition": ("if args.out:\n    random.seed(1)\nx = random.random()", UNSEEDED),
    "a seed from the clock": ("random.seed(time.time())\nx = random.random()", VARIES),
    "an unknown call after the seed": ("import lib\nrandom.seed(0)\nlib.go()\nx = random.random()", UNKNOWN),
    "a wipe after the seed": ("random.seed(0)\nshutil.rmtree('a')\nx = random.random()", None),
    "a generator with no seed": ("x = np.random.default_rng().permutation(3)", VARIES),
    "a generator with a seed": ("x = np.random.default_rng(0).permutation(3)", None),
    "a set as a list": ("x = list(set(args.out))", ORDER),
    "a set that is sorted": ("x = {c: n for n, c in enumerate(sorted(set(args.out) | {'a'}))}", None),
    "a set that is sorted next": ("x = list(set(args.out))\nx.sort()", None),
    "a set sorted with ties": ("x = sorted(set(args.out), key=len)", ORDER),
    "a set that is filled": ("s = set()\ns.update(args.out)\nx = [c for c in s]", ORDER),
    "a set that is looked in": ("s = set()\ns.update(args.out)\nx = [c for c in 'ab' if c in s]", None),
    "a difference of keys": ("x = list(vars(args).keys() - ['a'])", ORDER),
    "a union of sets": ("x = ''.join({'a'}.union(args.out))", ORDER),
    "a set in an object": (
        "class V:\n    def __init__(self, s):\n        self.words = [*s]\nx = V(set(args.out))",
        ORDER,
    ),
    "a set of another module": ("x = other.IDS", ORDER, "IDS = dict(zip({'a', 'b'}, range(2)))"),
    "a set that only the work lists": ("x = set(args.out)\nprint(list(x))", None),
    "the data is listed": ("x = sorted(Path(args.data).glob('*.pt'))", None),
    "the output is listed": ("x = glob.glob('runs/*.pt')", STALE),
    "other files of the output": ("x = glob.glob(args.out + '/*.png')", None),
    "the output is listed by a helper": ("def ls(d):\n    return os.listdir(d)\nx = ls(args.out)", STALE),
    "a file that is written later": ("x = np.load('a.npy')", STALE, "", "np.save('a', 1)"),
    "a file that is written first": ("np.save('a.npy', 1)\nx = np.load('a.npy')", None),
    "the folder changes": ("x = open('a').read()\nos.chdir('b')", STALE),
    "a variable that is read": ("os.environ['A'] = '1'\nx = os.environ.get('B')", None),
    "a variable that is set later": ("x = os.getenv('B')\nos.environ['B'] = '1'", STALE),
    "a variable with a default": ("os.environ['A'] = os.environ.get('A', '1')\nx = 1", None),
    "the arguments are used up": ("x = sys.argv.pop()", VARIES),
    "the arguments are replaced": ("x = args.out\nsys.argv = ['a']", STALE),
    "a generator whose seed may be None": ("x = random.Random(args.seed).random()", VARIES),
    "a method through its class": ("x = Path.unlink(Path('a'))", FILES),
    "a library's log file": ("import lib\nx = lib.set_log_file('a')", UNKNOWN),
    "a value for a second pass": ("x = 1", EARLY, "", "x = 2\nlist(loader)"),
    "a value that is dropped": ("x = [1]", EARLY, "", "del x"),
    "a value for the guard": ("x = [1]", "under the guard", "", "if __name__ == '__main__':\n    x.pop()"),
    "a computed name": ("def x():\n    return globals()['epoch']", "any of the script's globals"),
    "the script is imported": ("x = other.get", "`__main__`", "def get():\n    import __main__"),
}
# A statement that workers depend on, after what comes before it. Then `other.py`, and later work.
KEPT = {
    "a change through a part": ("x = {'a': []}\npart = x['a']", "part.append(1)"),
    "a change through another name": ("x = []\nrows = x", "rows += [1]"),
    "a change through vars": ("x = args", "vars(args).update(a=1)"),
    "a change two calls deep": ("x = []", "other.f(x)", "def f(a):\n    g(a)\ndef g(b):\n    b.append(1)"),
    "a change that gives a value": ("x = [1]", "last = x.pop()"),
    "a change of what instances share": (
        "x = 1\nclass Names(Dataset):\n    every = []\n    def __init__(self):\n"
        "        self.every.append(1)\n    def __getitem__(self, index):\n        return self.every",
        "names = Names()",
    ),
    "a setting in a helper": ("x = 1\ndef set_up():\n    torch.set_default_dtype(torch.double)", "set_up()"),
    "a setting that a kept value reads": ("other.N = len(sys.argv)", "x = other.N", "N = 0"),
    "for a process": (
        "x = 1\nimport multiprocessing as mp\ndef job():\n    return y",
        "y = os.listdir('a')",
        "",
        "mp.Process(target=job).start()",
    ),
    "for a subclass of Process": (
        "x = 1\nimport multiprocessing as mp\nclass Job(mp.Process):\n    def run(self):\n        return y",
        "y = os.listdir('a')",
        "",
        "Job().start()",
    ),
    "for torch's spawn": (
        "x = 1\ndef job(rank):\n    return y",
        "y = os.listdir('a')",
        "",
        "torch.multiprocessing.spawn(job)",
    ),
    "for another module's pool": (
        "x = 1\ndef job(n):\n    return y",
        "y = os.listdir('a')",
        "from multiprocessing import Pool\ndef each(f):\n    Pool().map(f, [1])",
        "other.each(job)",
    ),
    "for a method in a pool": (
        "x = 1\nfrom multiprocessing import Pool\nclass A:\n    def job(self, n):\n        return y",
        "y = os.listdir('a')",
        "",
        "Pool().map(A().job, [1])",
    ),
    "for a pool's initialiser": (
        "x = 1\nfrom multiprocessing import Pool\ndef start():\n    return y",
        "y = os.listdir('a')",
        "",
        "Pool(initializer=start)",
    ),
    "for a pool in a function": (
        "x = 1\nfrom multiprocessing import Pool\ndef job(n):\n    return y\n"
        "def each(f):\n    Pool().map(f, [1])",
        "y = os.listdir('a')",
        "",
        "each(job)",
    ),
    "for an unknown library": (
        "x = 1\nimport farm\ndef job():\n    return y",
        "y = os.listdir('a')",
        "",
        "farm.send(job)",
    ),
}


def script(folder, set_up, other="", later=""):
    save(folder, "", "dllint.toml")
    save(folder, other + "\n", "other.py")
    return save(folder, SCRIPT.format(set_up, later))


def missing_guard(path):
    [finding] = [found for found in findings(path) if found.code == "LDR107"]
    return finding


@pytest.mark.parametrize("name", CASES)
def test_only_what_is_repeatable_stays_outside(name, tmp_path):
    set_up, reason, *rest = CASES[name]
    finding = missing_guard(script(tmp_path, set_up, *rest))
    if reason is None:
        assert (finding.fix_withheld, bool(finding.fix)) == (None, True)
    else:
        assert finding.fix is None and reason in finding.fix_withheld


@pytest.mark.parametrize("name", KEPT)
def test_what_another_process_depends_on_stays_outside(name, tmp_path):
    before, statement, *rest = KEPT[name]
    path = script(tmp_path, f"print('start')\n{before}\n{statement}", *rest)
    assert fix(path).changes
    assert {statement, before.splitlines()[0], "    print('start')"} <= {*path.read_text().splitlines()}


def test_a_function_that_the_main_process_alone_runs_keeps_nothing_outside(tmp_path):
    set_up = "x = 1\nlog = open('log', 'w')\ndef key(n):\n    log.write(n)"
    path = script(tmp_path, set_up, "", "sorted('ab', key=key)\npd.Series().map(key)")
    fix(path)
    assert "    log = open('log', 'w')\n" in path.read_text()


def test_the_message_names_what_each_worker_reads_again(tmp_path):
    message = missing_guard(script(tmp_path, "x = pd.read_csv('a.csv')")).fix.message
    assert "each worker runs `pd.read_csv` (train.py:14) again" in message
