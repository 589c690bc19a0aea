"""The slicer on the shapes that real projects have. No case has its data.

Each case is a project with one finding of the code in its name, and a phrase of its verdict.
"""

import json

import pytest

from tests.verify.tools import lint, verdicts_by_name, write

pytestmark = pytest.mark.long

ROWS = """
    from torch.utils.data import Dataset

    class Rows(Dataset):
        def __init__(self, path):
            self.file = open(path, "rb")

        def __len__(self):
            return 4

        def __getitem__(self, index):
            return self.file.read(1)
"""
LOOP = """
    if __name__ == "__main__":
        for batch in DataLoader(dataset(), num_workers=2):
            print(batch)
"""
NET = """
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(1, 2, 3)
            self.head = nn.Linear(2 * 26 * 26, 10)

        def forward(self, x):
            return self.head(self.conv(x).flatten(1))
"""
CONFIRMED, UNSETTLED = {}, {}


def notebook(*cells):
    cells = [
        {"cell_type": "markdown", "source": "A lesson"},
        *({"cell_type": "code", "source": c} for c in cells),
    ]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4})


CONFIRMED["LDR103 in a src layout, through a star import and a module's alias"] = (
    {
        "src/shop/__init__.py": "",
        "src/shop/rows.py": ROWS + "\n    raise SystemExit('this module was imported')\n",
        "src/shop/every.py": "from .rows import *",
        "scripts/train.py": """
    import shop.every as parts
    from torch.utils.data import DataLoader

    def dataset():
        Rows = parts.Rows("/no/such/rows.bin")
        return Rows
"""
        + LOOP,
    },
    "`dataset.file`",
)
CONFIRMED["LDR103 with one name for two classes, and an import in a function"] = (
    {
        "base.py": ROWS,
        "train.py": """
    from torch.utils.data import DataLoader

    class Rows:
        name = "rows.bin"

    def dataset():
        from base import Rows as Base

        return Base(Rows.name)
"""
        + LOOP,
    },
    "`dataset.file`",
)
CONFIRMED["LDR103 in a class that no loader receives"] = ({"rows.py": ROWS}, "BufferedReader")
CONFIRMED["LDR103 in a list of HDF5 files that a glob finds"] = (
    {
        "train.py": """
    import glob, h5py
    from torch.utils.data import DataLoader, Dataset, random_split

    class Shards(Dataset):
        def __init__(self, pattern, key):
            self.shards = [h5py.File(name, "r")[key] for name in sorted(glob.glob(pattern))]
            self.size = sum(shard.shape[1] for shard in self.shards)

        def __len__(self):
            return self.size

        def __getitem__(self, index):
            return self.shards[0][index]

    def dataset():
        first, rest = random_split(Shards("data/*.h5", "images"), [900, 100])
        return first
"""
        + LOOP
    },
    "`dataset.dataset.shards[0]`",
)
CONFIRMED["LDR103 in a dict view, beside a line that is not Python"] = (
    {
        "train.py": """
    import json
    from torch.utils.data import DataLoader, Dataset

    def old():
        print "epoch"

    class Keys(Dataset):
        def __init__(self):
            self.rows = {"a": 1}
            self.keys = self.rows.keys()

        def __len__(self):
            return 1

        def __getitem__(self, index):
            return list(self.keys)[index]

    dataset = Keys
"""
        + LOOP
    },
    "dict_keys",
)
CONFIRMED["LDR104 in a library's dataset that would be downloaded, with no workers by default"] = (
    {
        "train.py": """
    import argparse
    import torchvision
    import torchvision.transforms as T
    from torch.utils.data import DataLoader

    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--root", required=True)

    if __name__ == "__main__":
        args = parser.parse_args()
        steps = T.Compose([T.ToTensor(), T.Lambda(lambda x: x.view(-1))])
        data = torchvision.datasets.ImageFolder(args.root, transform=steps)
        for epoch in range(90):
            for step, (x, y) in enumerate(DataLoader(data, 8, True, num_workers=args.workers)):
                print(x)
"""
    },
    "--workers 2",
)
CONFIRMED["LDR101 in a class's method, with settings from a missing file"] = (
    {
        "trainer.py": """
    import json
    from torch.utils.data import DataLoader

    class Trainer:
        def __init__(self, rows):
            self.config = json.load(open("missing.json"))
            self.rows = rows

        def loader(self):
            pad = self.config["pad"]

            def collate(batch):
                return batch + [pad]

            return DataLoader(
                self.rows, self.config["batch"], num_workers=self.config["workers"], collate_fn=collate
            )

        def fit(self):
            for batch in self.loader():
                print(batch)
"""
    },
    "<locals>.collate",
)
CONFIRMED["LDR101 in a loader's subclass"] = (
    {
        "loaders.py": """
    from torch.utils.data import DataLoader

    class Padded(DataLoader):
        def __init__(self, dataset, **options):
            super().__init__(dataset, collate_fn=lambda batch: batch, **options)

    def make(dataset, workers=4):
        return Padded(dataset, num_workers=workers)
"""
    },
    "<lambda>",
)
CONFIRMED["LDR106 in a notebook"] = (
    {
        "lesson.ipynb": notebook(
            "%pip install torch\nfrom torch.utils.data import DataLoader, Dataset",
            "class Rows(Dataset):\n    def __len__(self): return 4\n    def __getitem__(self, i): return i",
            "!ls\nloader = DataLoader(Rows(), num_workers=2)\nbatch = next(iter(loader))",
        )
    },
    "attribute 'Rows'",
)
CONFIRMED["LDR106 in a private method"] = (
    {
        "train.py": """
    from torch.utils.data import DataLoader

    class Batcher:
        def __collate(self, batch):
            return batch

        def run(self):
            for batch in DataLoader([1, 2], num_workers=1, collate_fn=self.__collate):
                print(batch)

    if __name__ == "__main__":
        Batcher().run()
"""
    },
    "attribute '__collate'",
)
CONFIRMED["LDR201 with a constructor that reads data"] = (
    {"rows.py": ROWS.replace("self, index", "self").replace('open(path, "rb")', "open(path).read()")},
    "takes 1 positional argument",
)
CONFIRMED["LDR301 in a builder that is called for each side"] = (
    {
        "steps.py": """
    from torchvision import transforms as T

    def build(is_train, size):
        steps = [T.RandomResizedCrop(size), T.ColorJitter(0.2, 0.2)] if is_train else [T.Resize((size, size))]
        steps.append(T.ToTensor())
        if is_train:
            steps.append(T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
        return T.Compose(steps)
""",
        "train.py": """
    from torchvision.datasets import ImageFolder
    from steps import build

    def main():
        train_set = ImageFolder("data/train", transform=build(True, 32))
        val_set = ImageFolder("data/val", transform=build(False, 32))
        return train_set, val_set
""",
    },
    "in training and",
)
CONFIRMED["LDR301 in hand-written steps"] = (
    {
        "data.py": """
    import os
    import numpy as np
    import torch
    from PIL import Image
    from torch.utils.data import DataLoader, Dataset

    class TrainSet(Dataset):
        def __init__(self, root):
            self.paths = os.listdir(root)

        def __len__(self):
            return len(self.paths)

        def __getitem__(self, index):
            image = np.array(Image.open(self.paths[index]), dtype=np.float32) / 255
            return torch.from_numpy(image)

    class TestSet(TrainSet):
        def __getitem__(self, index):
            image = np.array(Image.open(self.paths[index]), dtype=np.float32)
            return torch.from_numpy(image)

    train_loader = DataLoader(TrainSet("train"))
    test_loader = DataLoader(TestSet("test"))
"""
    },
    "(200, 120, 40) in evaluation",
)
CONFIRMED["LDR303 through a split of one dataset"] = (
    {
        "train.py": """
    from torch.utils.data import DataLoader, random_split
    from torchvision import datasets, transforms

    steps = transforms.Compose([transforms.RandomHorizontalFlip(), transforms.ToTensor()])
    train_set, val_set = random_split(datasets.ImageFolder("data", transform=steps), [45000, 5000])
    train_loader = DataLoader(train_set, shuffle=True)
    val_loader = DataLoader(val_set)
"""
    },
    "2 different ways",
)
CONFIRMED["LDR402 with a model from another file, and batches that need the data"] = (
    {
        "net.py": NET,
        "train.py": """
    import torch
    import torch.nn.functional as F
    from torch.utils.data import DataLoader, TensorDataset
    from net import Net

    def train(model, loader, optimizer, device):
        for step, (x, y) in enumerate(loader):
            loss = F.cross_entropy(model(x.to(device)), y)
            loss.backward()
            optimizer.step()

    def main():
        device = torch.device("cuda")
        model = Net().to(device)
        model.load_state_dict(torch.load("start.pt"))
        loader = DataLoader(TensorDataset(*torch.load("digits.pt")), batch_size=32, num_workers=2)
        train(model, loader, torch.optim.SGD(model.parameters(), 0.1), device)

    if __name__ == "__main__":
        main()
""",
    },
    "with `y` moved to the GPU, it works",
)
CONFIRMED["LDR109 in a forked worker"] = (
    {
        "train.py": """
    import torch
    from torch.utils.data import DataLoader, Dataset

    class Rows(Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return torch.ones(2).cuda()

    def dataset():
        assert torch.cuda.is_available()
        return Rows()
"""
        + LOOP
    },
    "Cannot re-initialize CUDA",
)
CONFIRMED["LDR103 beside a model that is never built, in a comprehension of loaders"] = (
    {
        "rows.py": ROWS,
        "net.py": NET.replace("super().__init__()", "raise MemoryError('the model was built')"),
        "train.py": """
    import argparse, os, sys
    from torch.utils.data import DataLoader
    from net import Net
    from rows import Rows

    class Trainer:
        def __init__(self, root):
            if not os.path.isdir(root):
                sys.exit("get the data first")
            self.model = Net()
            self.loaders = {name: DataLoader(Rows(f"{root}/{name}"), num_workers=2) for name in ("a", "b")}

        def fit(self):
            for batch in self.loaders["a"]:
                self.model(batch)

    if __name__ == "__main__":
        parser = argparse.ArgumentParser()
        parser.add_subparsers(dest="command", required=True).add_parser("fit").add_argument("root")
        Trainer(parser.parse_args().root).fit()
""",
    },
    "`Net(...)`",
)
CONFIRMED["LDR103 in a module of the project's"] = (
    {
        "codec.py": "def decode(row): return row",
        "rows.py": "    import codec\n" + ROWS.replace('open(path, "rb")', "codec"),
    },
    "cannot pickle 'module' object",
)
UNSETTLED["LDR103 whose cure depends on settings that are absent"] = (
    {
        "train.py": ROWS
        + """
    import json
    from torch.utils.data import DataLoader

    def dataset():
        rows = Rows("rows.bin")
        if json.load(open("missing.json"))["lazy"]:
            rows.file = None
        return rows
"""
        + LOOP
    },
    "which is not known",
)


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    cases = CONFIRMED | UNSETTLED
    folders = {name: write(tmp_path_factory.mktemp("shape"), files) for name, (files, _) in cases.items()}
    return verdicts_by_name({name: lint(folder, name[:6]) for name, folder in folders.items()})


@pytest.mark.parametrize("name", CONFIRMED)
def test_confirmed(name, verdicts):
    (verdict,) = verdicts[name]
    assert verdict.status == "confirmed", verdict.detail
    assert CONFIRMED[name][1] in verdict.detail


@pytest.mark.parametrize("name", UNSETTLED)
def test_inconclusive(name, verdicts):
    (verdict,) = verdicts[name]
    assert verdict.status == "inconclusive", verdict.detail
    assert UNSETTLED[name][1] in verdict.detail
