"""A project whose every part has several versions, most of which change a finding in another file."""

from .tools import notebook

IMPORTS = "import torch\nfrom torch import nn\nfrom torch.utils.data import DataLoader, Dataset\n"
PICTURES = "from torchvision import datasets, transforms as T\n"
GUARD = "if __name__ == '__main__':\n    main()\n"
ITERATE = "    for batch in {}:\n        print(batch)\n"
SAMPLES = "    def __len__(self):\n        return 2\n    def __getitem__(self, i):\n        return i\n"
HOLDING = "class {}(Dataset):\n    def __init__(self):\n        self.held = {}\n" + SAMPLES
HELD = ["1", "lambda: 0", "open('a')"]


def pipeline(mean):
    return f"T.Compose([T.ToTensor(), T.Normalize([{mean}] * 3, [0.5] * 3)])"


def loop(dataset, workers=2):
    return ITERATE.format(f"DataLoader({dataset}, num_workers={workers})")


# Each file is a list of parts, and each part a list of versions.
PARTS = {
    "lib/__init__.py": [["", "from lib.lines import Lines\n"]],
    "lib/helpers.py": [
        ["import threading\n", "# A comment.\nimport threading\n", "import fake as threading\n"],
        [f"def resource():\n    return {held}\n" for held in (*HELD, "threading.Lock()", "(:")],
        ["", "def unrelated():\n    return 1\n", "def unrelated():\n\n    return 2\n"],
        [f"def count():\n    return {workers}\n" for workers in (2, 0)],
    ],
    "lib/lines.py": [
        [IMPORTS + "from lib.helpers import resource\n", IMPORTS + "from .other import resource\n"],
        ["class Lines(Dataset):\n"],
        [f"    def __init__(self):\n        self.held = {held}\n" for held in ("resource()", *HELD)],
        [
            "",
            "    def __getstate__(self):\n        return {}\n",
            "    def __getstate__(self):\n        return vars(self)\n",
        ],
        [SAMPLES, "    def __getitem__(self, i):\n        return None\n"],
    ],
    "lib/other.py": [[f"def resource():\n    return {held}\n" for held in HELD]],
    "lib/compat.py": [
        [
            "from torch.utils.data import DataLoader as Batches\n",
            "from torch.utils import data\nBatches = data.DataLoader\n",
            "from builtins import dict as Batches\n",
        ]
    ],
    "lib/making.py": [
        ["from lib.compat import Batches\n"],
        [f"def build(data, workers={workers}):\n" for workers in (2, 0)],
        [
            f"    return Batches(data, num_workers=workers, collate_fn={fn})\n"
            for fn in ("lambda b: b", "list")
        ],
    ],
    "lib/registry.py": [["KINDS = {}\ndef register(cls):\n    KINDS[cls.__name__] = cls\n    return cls\n"]],
    "lib/named.py": [
        [IMPORTS],
        [HOLDING.format("Named", held) for held in HELD],
        ["", "def main(): ...\n" + GUARD],
    ],
    "lib/net.py": [
        [IMPORTS + "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n"],
        [f"        self.layer = nn.{layer}\n" for layer in ("Dropout()", "Identity()")],
        [
            f"    def forward(self, x):\n        return self.layer(x){more}\n"
            for more in ("", " + torch.ones(2)")
        ],
    ],
    "plugin.py": [
        [IMPORTS + "from lib.registry import register\n"],
        ["@register\n", ""],
        [HOLDING.format("Plugged", held) for held in reversed(HELD)],
    ],
    "by_registry.py": [
        [IMPORTS + "from lib.registry import KINDS\ndef main():\n" + loop("KINDS['Plugged']()") + GUARD]
    ],
    "by_import.py": [
        [IMPORTS + "from lib import helpers, lines, making\ndef main():\n"],
        [
            loop("lines.Lines()", "helpers.count()"),
            loop("lines.Lines()", 0),
            *(ITERATE.format(f"making.build([1], {workers})") for workers in (0, 4)),
        ],
        [GUARD, "main()\n", "main()  # noqa: LDR107\n"],
    ],
    "by_config.py": [
        [IMPORTS + "import hydra\n@hydra.main(config_path='conf', config_name='main')\ndef main(cfg):\n"],
        [loop("hydra.utils.instantiate(cfg.data)", "cfg.workers") + GUARD],
    ],
    "conf/main.yaml": [
        [f"defaults:\n  - data: {name}\n" for name in ("first", "second")],
        ["workers: 2\n", "workers: 0\n", "# A comment.\nworkers: 4\n"],
    ],
    "conf/data/first.yaml": [["_target_: lib.named.Named\n", "_target_: lib.lines.Lines\n", "{"]],
    "conf/data/second.yaml": [["_target_: plugin.Plugged\n", "_target_: lib.named.Named\n"]],
    "fit/train.py": [
        [IMPORTS + PICTURES + "from lib.net import Net\ndef main():\n    model = Net()\n"],
        [f"    data = datasets.ImageFolder('a', {pipeline(mean)})\n" for mean in (0.5, 0.4)],
        ["    for x, y in DataLoader(data):\n        model(x).sum().backward()\n"],
        ["", "    model.eval()\n"],
        ["    torch.save(model, 'whole.pt')\n" + GUARD],
    ],
    "serve/predict.py": [
        [IMPORTS + PICTURES + "from PIL import Image\nfrom lib.net import Net\ndef main():\n"],
        ["    model = Net().eval()\n    model.load_state_dict(torch.load('w.pt'))\n"],
        [f"    print(model({pipeline(mean)}(Image.open('a'))[None]))\n" for mean in (0.4, 0.5)],
        [GUARD],
    ],
    "serve/score.py": [
        [IMPORTS + "def main():\n    model = torch.load('whole.pt')\n"],
        ["", "    model.eval()\n"],
        ["    test_loader = DataLoader(torch.ones(4, 2))\n    with torch.no_grad():\n"],
        ["        for x in test_loader:\n            model(x)\n" + GUARD],
    ],
    "placing.py": [
        ["import torch\nimport defaults\n"],
        ["model = torch.nn.Linear(2, 2).cuda()\nmodel(torch.ones(2))\n", ""],
    ],
    "defaults.py": [["", "import torch\ndef use():\n    torch.set_default_device('cuda')\n"]],
    "trial.ipynb": [
        [
            notebook(IMPORTS, f"from lib.lines import Lines\nlist(DataLoader(Lines(), num_workers={n}))")
            for n in (2, 0)
        ]
    ],
}


class Shifting:
    def __init__(self, root, chance):
        self.root = root
        self._chance = chance
        self._chosen = {name: [versions[0] for versions in parts] for name, parts in PARTS.items()}
        for name in PARTS:
            self._save(name)

    def present(self):
        return [name for name in PARTS if (self.root / name).exists()]

    def edit(self):
        """Changes one part, or removes or restores one file."""
        chance = self._chance
        absent = [name for name in PARTS if name not in self.present()]
        if chance.random() < 0.12:
            (self.root / chance.choice(self.present())).unlink()
        elif absent and chance.random() < 0.3:
            self._save(chance.choice(absent))
        else:
            places = [
                (name, n) for name, parts in PARTS.items() for n, part in enumerate(parts) for _ in part[1:]
            ]
            name, position = chance.choice(places)
            others = [text for text in PARTS[name][position] if text != self._chosen[name][position]]
            self._chosen[name][position] = chance.choice(others)
            self._save(name)

    def _save(self, name):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(self._chosen[name]))
