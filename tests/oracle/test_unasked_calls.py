"""Who calls a dataset's `__len__` in the main process, and when: dllint against the installed libraries.

The datasets open a file at first use, and cannot be pickled from then on.
"""

import json
from importlib.util import find_spec

import pytest

import dllint

# Whether `__len__` is called before the last workers start, and the statements that show it.
BEFORE, NOT_BEFORE = True, False
TABLE = [
    # Python
    (NOT_BEFORE, "read(load(table))"),
    (BEFORE, "len(table); read(load(table))"),
    (BEFORE, "read(load(table or None))"),
    (BEFORE, "read(load(table) or None)"),
    (NOT_BEFORE, "table is not None and read(load(table))"),
    (BEFORE, "loader = load(table); len(loader); read(loader)"),
    (BEFORE, "loader = load(table); loader.__len__(); read(loader)"),
    (NOT_BEFORE, "loader = load(table); read(loader); len(loader)"),
    (NOT_BEFORE, "list(load(table))"),
    (NOT_BEFORE, "print(table); read(load(table))"),
    (BEFORE, "shown = Shown(); print(shown); read(load(shown))"),
    (BEFORE, "shown = Shown(); str(shown); read(load(shown))"),
    (BEFORE, "next(iter(table)); read(load(table))"),
    (BEFORE, "hasattr(table, 'size'); read(load(table))"),
    # The loader's own sampler
    (BEFORE, "read(load(table, shuffle=True))"),
    (BEFORE, "load(table, shuffle=True); read(load(table))"),
    (NOT_BEFORE, "read(load(table, shuffle=False))"),
    (BEFORE, "read(load(table, batch_size=None))"),
    # Later epochs
    (BEFORE, "loader = load(table); read(loader); read(loader)"),
    (BEFORE, "read(load(table)); read(load(table))"),
    (BEFORE, "repeat(load(table), 2)"),
    (NOT_BEFORE, "repeat(load(table), 1)"),
    (NOT_BEFORE, "repeat(load(table, persistent_workers=True), 2)"),
    (NOT_BEFORE, "repeat(load(table, sampler=[0, 1]), 2)"),
    # Samplers
    (BEFORE, "read(load(table, sampler=RandomSampler(table)))"),
    (NOT_BEFORE, "read(load(table, sampler=RandomSampler(table, num_samples=2)))"),
    (NOT_BEFORE, "read(load(table, sampler=RandomSampler(table, num_samples=2), batch_size=None))"),
    (BEFORE, "repeat(load(table, sampler=RandomSampler(table, num_samples=2)), 2)"),
    (NOT_BEFORE, "read(load(table, sampler=SequentialSampler(table)))"),
    (BEFORE, "read(load(table, sampler=SequentialSampler(table), batch_size=None))"),
    (BEFORE, "read(tqdm(load(table, sampler=SequentialSampler(table))))"),
    (NOT_BEFORE, "read(load(table, batch_sampler=BatchSampler(SequentialSampler(table), 2, False)))"),
    (BEFORE, "repeat(load(table, batch_sampler=BatchSampler(SequentialSampler(table), 2, False)), 2)"),
    (BEFORE, "read(load(table, sampler=DistributedSampler(table, 1, 0, False)))"),
    (NOT_BEFORE, "repeat(tqdm(load(table, sampler=SubsetRandomSampler([0, 1]))), 2)"),
    (NOT_BEFORE, "repeat(load(table, sampler=WeightedRandomSampler([1, 1], 2)), 2)"),
    (BEFORE, "read(load(table, sampler=Counting(table)))"),
    (NOT_BEFORE, "read(load(table, sampler=Eager(table)))"),
    (BEFORE, "read(load(table, batch_sampler=Eager(table)))"),
    (NOT_BEFORE, "read(load(table, batch_sampler=Lazy(table)))"),
    (BEFORE, "repeat(load(table, batch_sampler=Lazy(table)), 2)"),
    # Wrappers
    (BEFORE, "read(load(random_split(table, [1, 1])[0]))"),
    (BEFORE, "read(load(ConcatDataset([table])))"),
    (BEFORE, "read(load(table + table))"),
    (NOT_BEFORE, "repeat(load(Subset(table, [0, 1]), shuffle=True), 2)"),
    (BEFORE, "read(load(Wrapper(table), shuffle=True))"),
    (NOT_BEFORE, "read(load(Wrapper(table)))"),
    # Iterable datasets
    (NOT_BEFORE, "repeat(load(stream), 2)"),
    (NOT_BEFORE, "read(load(stream, batch_size=None))"),
    (NOT_BEFORE, "list(load(stream))"),
    (BEFORE, "list(load(stream)); read(load(stream))"),
    (BEFORE, "read(tqdm(load(stream)))"),
    (NOT_BEFORE, "read(load(ChainDataset([stream])))"),
    (BEFORE, "read(tqdm(load(ChainDataset([stream]))))"),
    # Progress bars and trainers
    (BEFORE, "read(tqdm(load(table)))"),
    (BEFORE, "read(tqdm(load(table), disable=True))"),
    (NOT_BEFORE, "read(tqdm(load(table), total=2))"),
    (NOT_BEFORE, "read(tqdm(enumerate(load(table))))"),
    (BEFORE, "from rich.progress import track; read(track(load(table)))"),
    (BEFORE, "import accelerate; read(accelerate.Accelerator().prepare(load(table)))"),
    (BEFORE, "import accelerate; read(accelerate.Accelerator().prepare(load(stream)))"),
    (NOT_BEFORE, "import accelerate; read(accelerate.Accelerator().prepare(load(table, drop_last=True)))"),
    (NOT_BEFORE, "import lightning; read(lightning.Fabric().setup_dataloaders(load(table)))"),
    (BEFORE, "from lightning import Trainer; from lit import Lit; Trainer().fit(Lit(), load(table))"),
    (BEFORE, "from lightning import Trainer; from lit import Lit; Trainer().test(Lit(), load(table))"),
    (BEFORE, "from hub import trainer; trainer(train_dataset=table).train()"),
    (BEFORE, "from hub import trainer; trainer(eval_dataset=table).evaluate()"),
]

PARTS = """\
from torch.utils.data import *

class Opening:
    def __init__(self):
        self.file = None
    def __len__(self):
        if self.file is None:
            self.file = open(__file__)
        return 2

class Table(Opening, Dataset):
    def __getitem__(self, index):
        len(self)
        return 0
    @property
    def size(self):
        return len(self)

class Shown(Table):
    def __repr__(self):
        return str(len(self))

class Stream(Opening, IterableDataset):
    def __iter__(self):
        return iter([get_worker_info().id])

class Wrapper(Dataset):
    def __init__(self, inner):
        self.inner = inner
    def __len__(self):
        return len(self.inner)
    def __getitem__(self, index):
        return self.inner[index]

class Counting(Sampler):
    def __init__(self, source):
        self.count = len(source)
    def __iter__(self):
        return iter(range(self.count))

class Eager(Sampler):
    def __init__(self, source):
        self.source = source
    def __iter__(self):
        return iter([[0]] * len(self.source))

class Lazy(Eager):
    def __iter__(self):
        yield [0] * len(self.source)

def load(dataset, **options):
    return DataLoader(dataset, num_workers=1, **options)

def read(loader):
    for batch in loader:
        pass

def repeat(loader, epochs):
    for epoch in range(epochs):
        read(loader)
"""

LIT = """\
import lightning, torch

class Lit(lightning.LightningModule):
    def training_step(self, batch):
        self.trainer.should_stop = True
    def test_step(self, batch):
        pass
    def configure_optimizers(self):
        return None
"""

HUB = """\
import torch, transformers

def trainer(**datasets):
    settings = transformers.TrainingArguments("out", dataloader_num_workers=1, report_to=[])
    return transformers.Trainer(torch.nn.Linear(1, 1), settings, **datasets)
"""

PROGRAM = """\
from tqdm import tqdm
from torch.utils.data import *
from parts import Counting, Eager, Lazy, Shown, Stream, Table, Wrapper, load, read, repeat

if __name__ == "__main__":
    table, stream = Table(), Stream()
    {}
"""

JUDGE = """\
import json, multiprocessing.util, os, runpy, traceback
from dllint.verify.probe import plan
from dllint.verify.probe.trials import prefork

def fails(path):
    # Spawned workers that have imported torch already.
    prefork.prepare(2, lambda: None)
    try:
        runpy.run_path(path, run_name="__main__")
    except Exception:
        # Lightning raises another error while it tidies up.
        if "TypeError: cannot pickle" not in traceback.format_exc():
            raise
        return True
    return False

if __name__ == "__main__":
    os.environ[plan.PLAN_VARIABLE] = ""
    multiprocessing.util.spawnv_passfds = prefork.launcher(multiprocessing.util.spawnv_passfds)
    outcomes = [fails(os.path.abspath(f"row_{number}.py")) for number in range(COUNT)]
    with open("outcomes.json", "w") as out:
        json.dump(outcomes, out)
"""


def write(folder, programs):
    files = {"pyproject.toml": "", "parts.py": PARTS, "lit.py": LIT, "hub.py": HUB, **programs}
    for name, text in files.items():
        (folder / name).write_text(text)


def test_the_table_is_what_the_libraries_do(run_program, tmp_path):
    for package in ("accelerate", "lightning", "rich", "transformers"):
        if find_spec(package) is None:
            pytest.skip(f"needs {package}")
    programs = {f"row_{number}.py": PROGRAM.format(row) for number, (_, row) in enumerate(TABLE)}
    write(tmp_path, {**programs, "judge.py": JUDGE.replace("COUNT", str(len(TABLE)))})
    status, output = run_program(tmp_path / "judge.py", "spawn", tmp_path)
    assert status == 0, output
    outcomes = json.loads((tmp_path / "outcomes.json").read_text())
    assert [row for (is_before, row), fails in zip(TABLE, outcomes, strict=True) if fails != is_before] == []


@pytest.mark.parametrize(("is_before", "row"), TABLE)
def test_dllint_follows_the_table(is_before, row, tmp_path):
    write(tmp_path, {"main.py": PROGRAM.format(row)})
    findings = dllint.check([str(tmp_path)], config={"no_cache": True, "jobs": 1})
    assert [(found.code, found.severity) for found in findings] == (
        [("LDR103", "error")] if is_before else []
    )
