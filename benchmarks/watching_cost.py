"""Times an epoch of a ResNet-18 alone, and under `dllint verify -- COMMAND`.

Usage: python benchmarks/watching_cost.py [--size PIXELS] [--samples N] [--workers N] [--rounds N]
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import hardware, measure

GOAL = 0.1
PROGRAM = """\
import pathlib, sys, time
import torch, torchvision
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import FakeData


def main(size, samples, workers):
    plain = [transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)]
    varied = transforms.Compose([transforms.RandomHorizontalFlip(), *plain])
    shape = (3, size, size)
    training = FakeData(samples, shape, 10, varied)
    held_out = FakeData(samples // 4, shape, 10, transforms.Compose(plain), random_offset=samples)
    train_loader = DataLoader(training, 32, shuffle=True, num_workers=workers)
    val_loader = DataLoader(held_out, 32, num_workers=workers)
    model = torchvision.models.resnet18(num_classes=10)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    times = []
    for epoch in range(2):
        start = time.perf_counter()
        model.train()
        for images, labels in train_loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            print(sum((model(images).argmax(1) == labels).sum() for images, labels in val_loader))
        times.append(time.perf_counter() - start)
    pathlib.Path("times").write_text(" ".join(map(str, times)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
"""


def epochs(command: list[str], folder: Path) -> list[float]:
    (folder / "times").unlink(missing_ok=True)
    measure(command, folder)
    return [float(seconds) for seconds in (folder / "times").read_text().split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--size", type=int, default=32, help="of the images; watching costs most on small ones"
    )
    parser.add_argument("--samples", type=int, default=2048)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    program = [sys.executable, "train.py", *map(str, (arguments.size, arguments.samples, arguments.workers))]
    watching = [sys.executable, "-m", "dllint", "verify", "--no-cache", "--timeout", "3600", "--", *program]
    alone, watched = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "train.py").write_text(PROGRAM)
        for _ in range(arguments.rounds):
            alone.append(epochs(program, folder))
            watched.append(epochs(watching, folder))
    for number, epoch in enumerate(("first", "second")):
        before, after = (statistics.median(times[number] for times in runs) for runs in (alone, watched))
        print(f"{epoch} epoch: {before:.2f} s alone, {after:.2f} s watched: {after / before - 1:+.1%}")
    print(f"the goal is at most {GOAL:+.0%}; the first epoch includes the trials of any workers")
    print(f"medians of {arguments.rounds} rounds; {hardware()}")


if __name__ == "__main__":
    main()
