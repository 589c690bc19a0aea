"""What operations do with their operands on the CPU or on a GPU. `gpu_outcomes.txt` has a real GPU's answers.

Run as a script, this prints that file anew: from the GPU, or with `simulated` from dllint's pretended one.
Each line is an outcome for every placing of the operands, all on the CPU first, and then the operation.
"""

import itertools
import re
import sys
import warnings
from pathlib import Path

ON_CPU, ON_GPU, RAISES, NO_TENSOR = "c", "g", "!", "-"
HEAD = "import numpy as np\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
OPERANDS = {
    "matrix": "torch.rand(4, 4).to({})",
    "vector": "torch.rand(4).to({})",
    "number": "torch.tensor(0.5).to({})",
    "nothing": "torch.rand(0).to({})",
    "images": "torch.rand(2, 4, 4, 4).to({})",
    "series": "torch.rand(2, 4, 4).to({})",
    "indices": "torch.tensor([0, 1, 1, 0]).to({})",
    "grid": "torch.zeros(4, 4).long().to({})",
    "index": "torch.tensor(1).to({})",
    "mask": "torch.tensor([True, False, True, True]).to({})",
    "device": "{}",
}
_OPERAND = re.compile(r"<(\w+)>")


def recorded():
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    return parsed(line for line in lines if not line.startswith("#"))


def parsed(lines):
    return {operation: outcomes for outcomes, operation in (line.split(maxsplit=1) for line in lines)}


def programs(operation):
    """One for each placing. The last statement of the operation gives `result`."""
    kinds = _OPERAND.findall(operation)
    names = (f"x{number}" for number in itertools.count())
    *before, last = _OPERAND.sub(lambda _: next(names), operation).split("; ")
    for devices in itertools.product(("'cpu'", "'cuda'"), repeat=len(kinds)):
        values = [OPERANDS[kind].format(device) for kind, device in zip(kinds, devices, strict=True)]
        lines = [f"x{number} = {value}" for number, value in enumerate(values)]
        yield "\n".join([*lines, *before, f"result = {last}\n"])


def outcome(program):
    names = {}
    try:
        exec(HEAD + program, names)
    except (RuntimeError, TypeError, ValueError, AssertionError):
        return RAISES
    if not isinstance(names["result"], names["torch"].Tensor):
        return NO_TENSOR
    return ON_GPU if names["result"].is_cuda else ON_CPU


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:] == ["simulated"]:
        from dllint.verify.probe.gpu.simulation import simulate

        simulate()
    for operation in recorded():
        print(f"{''.join(map(outcome, programs(operation))):8} {operation}", flush=True)
