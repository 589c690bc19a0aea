"""Times `dllint verify` on ten pickling findings, in units of one `import torch`.

Usage: python benchmarks/verify_cost.py [--python PATH] [--rounds N]
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GOAL = 10
PROGRAM = """\
import random, sqlite3, threading, zipfile
from torch.utils.data import DataLoader, Dataset


class Rows(Dataset):
    def __init__(self, path):
        self.part = {part}

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return index


def main():
    for batch in DataLoader(Rows("absent/data"), num_workers=2{arguments}):
        print(batch)


if __name__ == "__main__":
    main()
"""
# Each fault has a program, a loader and so a control of its own. The first four need a stand-in.
FAULTS = [
    ('open(path, "rb")', ""),
    ("open(path)", ""),
    ("zipfile.ZipFile(path)", ""),
    ("sqlite3.connect(path)", ""),
    ("threading.Lock()", ""),
    ("(letter for letter in path)", ""),
    ("random", ""),
    ("lambda row: row", ""),
    ("path", ", collate_fn=lambda batch: batch"),
    ("path", ", worker_init_fn=lambda worker: None"),
]


def timed(command: list[str], folder: str) -> tuple[float, str]:
    start = time.perf_counter()
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if run.returncode > 1:
        sys.exit(run.stderr)
    return time.perf_counter() - start, run.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="an interpreter with torch")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    verify = [sys.executable, "-m", "dllint", "verify", "--no-cache", "--output-format", "json"]
    imports, runs = [], []
    with tempfile.TemporaryDirectory() as folder:
        for number, (part, extra) in enumerate(FAULTS):
            Path(folder, f"fault{number}.py").write_text(PROGRAM.format(part=part, arguments=extra))
        for _ in range(arguments.rounds):
            imports.append(timed([arguments.python, "-c", "import torch"], folder)[0])
            seconds, output = timed([*verify, "--python", arguments.python, "."], folder)
            runs.append(seconds)
            statuses = [finding["verdict"]["status"] for finding in json.loads(output)["findings"]]
            if statuses != ["confirmed"] * len(FAULTS):
                sys.exit(f"not all {len(FAULTS)} findings were confirmed:\n{output}")
    one_import, one_run = statistics.median(imports), statistics.median(runs)
    print(f"import torch: {one_import:.2f} s")
    print(f"dllint verify, {len(FAULTS)} findings confirmed with their controls: {one_run:.2f} s")
    print(f"cost: {one_run / one_import:.1f} imports (the goal is {GOAL} or fewer)")
    load = f", load average {os.getloadavg()[0]:.1f}" if hasattr(os, "getloadavg") else ""
    print(f"medians of {arguments.rounds} rounds, {os.cpu_count()} cores{load}")


if __name__ == "__main__":
    main()
