"""Random scripts with no main guard, made of what a worker must and must not run again."""

import random

SCRIPT = """\
import argparse, collections, glob, json, logging, multiprocessing
import os, pathlib, random, shutil, sys, time, uuid
from concurrent.futures import ProcessPoolExecutor
from worker_feed import Loader
import tools

WORDS = "ash birch cedar elm fir hazel larch oak pine rowan yew".split()
OUT = "out"
{set_up}

def value():
    return {value}

class Rows:
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return value()

{before}
loader = Loader(Rows(), num_workers=1)
history = []
for epoch in range(2):
    for batch in loader:
        print(batch == repr([value(), value()]))
        history.append(epoch)
    pathlib.Path(OUT, f"epoch{{epoch}}.txt").write_text("saved")
{after}
"""
TOOLS = """\
import os, shutil, uuid

SETTINGS = {{"gain": 1}}
{on_import}

def wipe(folder):
    shutil.rmtree(folder)
    os.makedirs(folder)

def configure(options):
    options.scale = 7

class Journal:
    def __init__(self, name):
        self.name = name
        self.start()

    def start(self):
        with open(self.name, "w") as stream:
            stream.write("started ")

class Numbering:
    def __init__(self):
        self.ids = {{}}

    def encode(self, word):
        return self.ids.setdefault(word, len(self.ids))
"""
OPTIONS = """\
def get_options():
    parser = argparse.ArgumentParser()
    parser.add_argument("--out", default="out")
    parser.add_argument("--scale", type=int, default=2)
    options = parser.parse_args()
    {}
    return options
options = get_options()"""
POOL = "with ProcessPoolExecutor(1, multiprocessing.get_context(os.environ['START'])) as pool:\n    {}"
# What workers read: the statements that make it, the expression, and what the imported module does.
ORDINARY = [
    (OPTIONS.format("pass"), "options.scale", ""),
    (OPTIONS.format("os.makedirs(options.out, exist_ok=True)"), "options.scale", ""),
    (OPTIONS.format("pass") + "\ntools.configure(options)", "options.scale", ""),
    ("ids = {word: n for n, word in enumerate(sorted(set(WORDS)))}", "ids", ""),
    ("known = set(WORDS[:3])", "'ash' in known", ""),
    ("with open('data/rows.json') as stream:\n    rows = json.load(stream)", "rows", ""),
    ("files = sorted(glob.glob(os.path.join('data', '*.json')))", "files", ""),
    ("random.seed(1)\nspent = random.random()\nnoise = random.random()", "noise", ""),
    ("rng = random.Random(1)\nunread = rng.random()\ndrawn = rng.random()", "drawn", ""),
    ("table = {}\nsame = table\nsame['k'] = 3", "table", ""),
    ("nested = [[1]]\nfor row in nested:\n    row.append(2)", "nested", ""),
    ("numbering = tools.Numbering()\ncoded = [numbering.encode(w) for w in WORDS]", "numbering.ids", ""),
    ("seen = collections.defaultdict(int)\nfirst = seen['a']", "dict(seen)", ""),
    ("tools.SETTINGS['gain'] = 4", "tools.SETTINGS", ""),
    ("setattr(tools, 'SETTINGS', {'gain': 5})", "tools.SETTINGS", ""),
    ("shutil.rmtree(OUT)\nos.mkdir(OUT)\nstarted = time.time()", "0", "TOKEN = uuid.uuid4()"),
]
HARMFUL = [
    (OPTIONS.format("tools.wipe(options.out)"), "options.scale", ""),
    (OPTIONS.format("open('log.txt', 'a').write('run ')"), "options.scale", ""),
    (OPTIONS.format("os.system('echo run >> log.txt')"), "options.scale", ""),
    (OPTIONS.format("print(options)"), "options.scale", ""),
    ("journal = tools.Journal('log.txt')", "journal.name", ""),
    ("logging.basicConfig(filename='log.txt', level='INFO')", "logging.info('read')", ""),
    ("ids = {word: n for n, word in enumerate(set(WORDS))}", "ids", ""),
    ("def distinct(items):\n    return {item for item in items}\norder = list(distinct(WORDS))", "order", ""),
    ("bucket = hash(WORDS[0])", "bucket", ""),
    ("", "hash(WORDS[0])", ""),
    ("def stamp():\n    return time.time_ns()\nstamped = stamp()", "stamped", ""),
    ("mixed = WORDS[:]\nrandom.shuffle(mixed)", "mixed", ""),
    ("saved = sorted(os.listdir(OUT))", "saved", ""),
    ("resumed = os.path.exists(f'{OUT}/epoch0.txt')", "resumed", ""),
    ("os.environ['DEPTH'] = os.environ.get('DEPTH', '') + 'x'", "os.environ['DEPTH']", ""),
    ("", "tools.TOKEN", "TOKEN = uuid.uuid4()"),
    ("", "0", "shutil.rmtree('out')\nos.mkdir('out')"),
]
# The work above and below the loop.
WORK = [
    *[("", "")] * 3,
    ("", "STEPS = len(history)\nprint(STEPS)"),
    ("", "open('log.txt', 'a').write('done ')"),
    ("print(max(1, 2))", "def max(*_):\n    return 0"),
    (
        "names = [word.upper() for word in open('data/rows.json')]\ndef name(n):\n    return names[n]",
        POOL.format("print(list(pool.map(name, [0])))"),
    ),
    (
        "print('start')\nsize = len(WORDS)\nclass Job:\n    def __call__(self):\n        return size",
        POOL.format("print(pool.submit(Job()).result())"),
    ),
    ("", "WORDS = WORDS[::-1]\nprint([batch == repr([value(), value()]) for batch in loader])"),
]


def script(seed):
    """The files of one script, and whether all that workers read is ordinary."""
    rng = random.Random(seed)
    parts = rng.sample(ORDINARY, rng.choice([1, 2]))
    is_ordinary = rng.random() < 0.5
    if not is_ordinary:
        parts[rng.randrange(len(parts))] = rng.choice(HARMFUL)
    before, after = rng.choice(WORK)
    set_up, values, on_import = zip(*parts, strict=True)
    files = {
        "main.py": SCRIPT.format(
            set_up="\n".join(set_up), value=", ".join(values), before=before, after=after
        ),
        "tools.py": TOOLS.format(on_import="\n".join(on_import)),
        "data/rows.json": "[4, 5]",
        "out/earlier.txt": "kept",
    }
    return files, is_ordinary
