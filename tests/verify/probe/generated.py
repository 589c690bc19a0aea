"""Random programs, each of whose parts would show it if anything but the program itself ran it."""

import random
import sys
import textwrap
from typing import NamedTuple


class Part(NamedTuple):
    """Of a dataset: lines of its constructor, lines that make `value` from `index`, and further members."""

    setup: str
    fetch: str
    members: str = ""
    # Whether it gives the same result each time only with at most one worker.
    is_ordered: bool = False
    needs_fork: bool = False


DROP = "def __getstate__(self):\n    return {**vars(self), 'file': None}"
PARTS = {
    "scales in place": Part(
        "self.rows = torch.full((8, 2), 64.0)", "self.rows[index] /= 2\nvalue += self.rows[index, 0].item()"
    ),
    "counts in a shared tensor": Part(
        "self.hits = torch.zeros(8).share_memory_()\nWATCHED.append(self.hits.tolist)",
        "self.hits[index] += 1",
    ),
    "counts in a shared value": Part(
        "self.count = multiprocessing.Value('i')\nWATCHED.append(lambda: self.count.value)",
        "with self.count.get_lock():\n    self.count.value += 1",
    ),
    "counts in a manager": Part(
        "self.seen = multiprocessing.Manager().dict()\nWATCHED.append(lambda: sorted(self.seen.items()))",
        "self.seen[index] = self.seen.get(index, 0) + 1",
    ),
    "counts in a mapped file": Part(
        "np.zeros(8, 'uint8').tofile(f'{name}.map')",
        "np.memmap(f'{self.name}.map', 'uint8')[index] += 1",
    ),
    "counts in a file that it has mapped": Part(
        "self.map = np.memmap(f'{name}.hits', 'uint8', 'w+', shape=8)", "self.map[index] += 1"
    ),
    "takes from a queue": Part(
        "self.queue = multiprocessing.SimpleQueue()\nfor item in range(40):\n    self.queue.put(item)",
        "value += self.queue.get()",
        is_ordered=True,
    ),
    "fills a cache": Part(
        "os.makedirs(name, exist_ok=True)",
        "path = f'{self.name}/{index}.npy'\nif not os.path.exists(path):\n"
        "    np.save(path, np.random.rand(2))\nvalue += np.load(path)[0]",
    ),
    "fills a cache by renaming": Part(
        "pass",
        "path = pathlib.Path(f'{self.name}-{index}.pt')\nif not path.exists():\n"
        "    torch.save(torch.rand(1), f'{path}.part')\n    os.replace(f'{path}.part', path)\n"
        "value += torch.load(path).item()",
    ),
    "keeps a log": Part("pass", "with open(f'{self.name}-{index}.log', 'a') as log:\n    log.write('read')"),
    "writes to a database": Part(
        "sqlite3.connect(f'{name}.db').execute('create table reads (row)').connection.close()",
        "with contextlib.closing(sqlite3.connect(f'{self.name}.db')) as base, base:\n"
        "    base.execute('insert into reads values (?)', (index,))",
        is_ordered=True,
    ),
    "removes its input": Part(
        "for row in range(8):\n    open(f'{name}-{row}.todo', 'w').close()",
        "path = f'{self.name}-{index}.todo'\nif os.path.exists(path):\n    os.remove(path)\n    value += 100",
    ),
    "runs a program": Part(
        "pass",
        'code = f\'open("{self.name}-{index}.ran", "a").write("x")\'\n'
        "subprocess.run([sys.executable, '-S', '-c', code])",
    ),
    "prints": Part("pass", "os.write(1, b'.')"),
    "reads on from an offset": Part(
        "self.file = open(__file__, 'rb', buffering=0)",
        "self.file = self.file or open(__file__, 'rb', buffering=0)\nvalue += self.file.read(1)[0]",
        DROP,
        is_ordered=True,
    ),
    "drops its state when pickled": Part(
        "self.table = {'step': 3}",
        "value += getattr(self, 'table', {}).get('step', 0)",
        "def __getstate__(self):\n    vars(self).pop('table', None)\n    return vars(self)",
    ),
    "closes its file when pickled": Part(
        "self.file = open(__file__, 'rb')\nWATCHED.append(lambda file=self.file: file.closed)",
        "pass",
        "def __getstate__(self):\n    self.file.close()\n    return {**vars(self), 'file': None}",
    ),
    "draws from its own generator": Part("self.rng = np.random.default_rng(1)", "value += self.rng.random()"),
    "draws from the global ones": Part(
        "pass", "value += random.random() + np.random.rand() + torch.rand(1).item()"
    ),
    "holds a lambda": Part("self.step = lambda row: row + 1", "value = self.step(value)", needs_fork=True),
    "holds `open`": Part("self.opener = open", "self.opener(__file__).close()"),
}
ORDERS = {
    "in order": "batch_size=2",
    "shuffled": "batch_size=2, shuffle=True",
    "shuffled by a generator": "batch_size=2, shuffle=True, generator=torch.Generator().manual_seed(2)",
    "a generator function": "batch_sampler=([row, row + 1] for row in range(0, 8, 2))",
    "lines of a file": "batch_size=2, sampler=Lines()",
    "a pipe": "batch_size=2, sampler=Piped()",
    "a thread": "batch_size=2, sampler=Fed()",
    "a sampler that counts": "batch_size=2, sampler=Counting()",
    "distributed": "batch_size=2, sampler=DistributedSampler(data, num_replicas=1, rank=0)",
    "a stream": "batch_size=2",
}
ON_IMPORT = {
    "nothing": "",
    "a log": "logging.basicConfig(filename='run.log', filemode='w', level='INFO', format='%(message)s')",
    "a fresh folder": "shutil.rmtree('out', ignore_errors=True)\nos.makedirs('out')",
    "a line of history": "with open('history', 'a') as history:\n    history.write('imported')",
    "a copy of itself": "shutil.copy(__file__, f'copy{len(glob.glob(\"copy*\"))}.txt')",
}
USES = {
    "sums": "total += batch.sum().item()",
    "trains": "model(batch.float()).sum().backward()\noptimizer.step()",
    "forgets eval": "with torch.no_grad():\n    total += model(batch.float()).sum().item()",
    "forgets the device": "total += model.to(device)(batch.float()).sum().item()",
}
SAMPLERS = """
class Lines(Sampler):
    def __init__(self):
        pathlib.Path("order.txt").write_text("3\\n1\\n7\\n0\\n2\\n6\\n5\\n4\\n")
        self.file = open("order.txt")

    def __iter__(self):
        return (int(line) for line in self.file)

class Piped(Sampler):
    def __init__(self):
        reader, writer = os.pipe()
        os.write(writer, bytes(range(8)))
        os.close(writer)
        self.file = open(reader, "rb", buffering=0)

    def __iter__(self):
        return (byte[0] for byte in iter(lambda: self.file.read(1), b""))

class Fed(Sampler):
    def __init__(self):
        self.queue = queue.Queue(1)
        threading.Thread(target=lambda: [self.queue.put(row % 8) for row in range(99)], daemon=True).start()

    def __iter__(self):
        return (self.queue.get() for _ in range(8))

class Counting(Sampler):
    passes = 0

    def __iter__(self):
        Counting.passes += 1
        return iter(random.sample(range(8), 8 - Counting.passes % 2 * 2))
"""
PROGRAM = """
import contextlib, glob, logging, multiprocessing, os, pathlib, queue, random, shutil, sqlite3, subprocess
import sys, threading, weakref
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset, Sampler

{on_import}
WATCHED = []
{samplers}
{classes}

def never_called():
    # A finding that gets no verdict, so that `verify` does not stop the program early.
    return DataLoader([], batchsize=1)

def check(loader):
    if "CHECK" in os.environ:
        import dllint
        with contextlib.suppress(dllint.LoaderError):
            dllint.check_loader(loader)
        print(file=sys.stderr, end="checked ")

def main():
    os.dup2(os.open("printed.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
{start}
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.Sequential(nn.Linear(1, 4), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6) if {trains} else None
    total = 0.0
{loops}
    weights = [value.tolist() for value in model.state_dict().values()]
    draws = random.random(), np.random.rand(), torch.rand(1).item()
    print(total, weights, draws, [look() for look in WATCHED], flush=True)
    os.dup2(2, 1)

{entry}
"""
LOOP = """
data = {cls}({name!r})
{name}_loader = DataLoader(data, {arguments})
check({name}_loader)
for epoch in range(2):
    for batch in {name}_loader:
{use}
        logging.info(batch.tolist())
        seen.append(batch.tolist())
print(seen, flush=True)
if os.path.isdir("out"):
    torch.save(seen, "out/{name}.pt")
del data, {name}_loader
print("dropped", flush=True)
"""
DATASET = """
class {cls}({base}):
    def __init__(self, name):
        self.name = name
        weakref.finalize(self, print, "freed", flush=True).atexit = False
{setup}

    def __len__(self):
        return 8

    def __getitem__(self, index):
        value = float(index)
{fetch}
        return torch.tensor([value])

{members}
"""
STREAM = "def __iter__(self):\n    for index in range(8):\n        yield self[index]"
STARTS = {
    "default": "",
    "spawn": "multiprocessing.set_start_method('spawn', force=True)",
    # As on macOS.
    "no fork": "multiprocessing.set_start_method('spawn', force=True)\nvars(os).pop('fork', None)\n"
    "torch.multiprocessing.set_sharing_strategy('file_system')",
}


def indented(text, levels):
    return textwrap.indent(text.strip("\n"), "    " * levels)


def program(seed):
    """Its text, and the names of its ingredients."""
    rng = random.Random(seed)
    start = rng.choice(["default", "default", "default", "spawn", "no fork"])
    forks = start == "default" and sys.platform == "linux" and sys.version_info < (3, 14)
    # Several spawned workers would race over these.
    on_import = rng.choice([*ON_IMPORT] if forks else ["nothing", "a line of history"])
    is_guarded = not forks or rng.random() < 0.7
    classes, loops, names = [], [], [start, on_import]
    uses = rng.sample(sorted(USES), 2)
    for name, use in zip(("train", "val"), uses, strict=True):
        chosen = _parts(rng, forks)
        order = rng.choice(sorted(ORDERS))
        is_ordered = order == "a stream" or any(PARTS[part].is_ordered for part in chosen)
        workers = rng.choice([0, 1] if is_ordered else [0, 1, 2])
        classes.append(_dataset(name.title(), [PARTS[part] for part in chosen], order == "a stream"))
        arguments = f"{ORDERS[order]}, num_workers={workers}"
        if workers and rng.random() < 0.2:
            arguments += ", persistent_workers=True"
        loop = LOOP.format(cls=name.title(), name=name, arguments=arguments, use=indented(USES[use], 2))
        loops.append(indented("seen = []" + loop, 1))
        names += [*chosen, order, f"{workers} workers", use]
    text = PROGRAM.format(
        on_import=ON_IMPORT[on_import],
        samplers=SAMPLERS,
        classes="".join(classes),
        start=indented(STARTS[start], 1),
        trains="trains" in uses,
        loops="\n".join(loops),
        entry='if __name__ == "__main__":\n    main()'
        if is_guarded
        else 'if "UNDER_TEST" not in os.environ:\n    main()',
    )
    return text, names


def _parts(rng, forks):
    """At most one of them has a say in pickling."""
    chosen = rng.sample([part for part in PARTS if forks or not PARTS[part].needs_fork], 3)
    pickling = [part for part in chosen if PARTS[part].members]
    return [part for part in chosen if part not in pickling[1:]]


def _dataset(cls, parts, is_stream):
    members = [part.members for part in parts if part.members]
    return DATASET.format(
        cls=cls,
        base="IterableDataset" if is_stream else "Dataset",
        setup=indented("\n".join(part.setup for part in parts), 2),
        fetch=indented("\n".join(part.fetch for part in parts), 2),
        members=indented("\n\n".join([*members, STREAM] if is_stream else members), 1),
    )
