"""Holds what dllint reads of installed libraries against real pickle. It exits 1 if dllint is ever wrong.

Usage: python benchmarks/package_pickling.py --python PATH
The interpreter needs torch, and the libraries of package_pickling.txt. One that is absent is left out.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

PROGRAM = """\
import {module}
from torch.utils.data import DataLoader, Dataset


class Rows(Dataset):
    def __init__(self, part=None):
        self.part = part

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return index


if __name__ == "__main__":
    path, folder, rows = "one.nii", "images", Rows()
    loader = DataLoader(Rows({expression}), num_workers=1)
"""
TRUTH = """\
import json, pathlib, pickle, sys
import PIL.Image

pathlib.Path("images/cat").mkdir(parents=True)
pathlib.Path("one.nii").touch()
PIL.Image.new("RGB", (8, 8)).save("images/cat/one.png")
truths = {}
for name in sys.argv[1:]:
    try:
        exec(pathlib.Path(name).read_text())
    except Exception as error:
        truths[name] = f"not made ({error!r})"
        continue
    try:
        pickle.dumps(loader.dataset)
        truths[name] = "ok"
    except Exception:
        truths[name] = "fails"
pathlib.Path("truths").write_text(json.dumps(truths))
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    python = parser.parse_args().python
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    objects = [line.split(" ", 1) for line in lines if not line.startswith("#")]
    expressions = {f"case{number}.py": expression for number, (_, expression) in enumerate(objects)}
    with tempfile.TemporaryDirectory() as folder:
        for name, (module, expression) in zip(expressions, objects, strict=True):
            Path(folder, name).write_text(PROGRAM.format(module=module, expression=expression))
        listing = [
            sys.executable,
            "-m",
            "dllint",
            "loaders",
            "-n",
            "--output-format=json",
            "--python",
            python,
        ]
        loaders = json.loads(subprocess.run(listing, cwd=folder, capture_output=True, check=True).stdout)
        subprocess.run([python, "-c", TRUTH, *expressions], cwd=folder, capture_output=True, check=True)
        truths = json.loads(Path(folder, "truths").read_text())
    said = {loader["path"]: loader for loader in loaders["loaders"]}
    counts: Counter[str] = Counter()
    for name, expression in expressions.items():
        truth, status = truths[name], said[name]["status"]
        if truth not in ("ok", "fails"):
            outcome = "left out"
        elif status == "unknown":
            outcome = "unknown"
        else:
            outcome = "right" if status == truth else "wrong"
        counts[outcome] += 1
        if outcome != "right":
            print(f"{outcome}: {expression}: really {truth};", *said[name]["reasons"][:1])
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in ("right", "unknown", "wrong", "left out")))
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
