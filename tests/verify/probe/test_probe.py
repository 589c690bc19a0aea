"""The probe by itself: what it may import, and its pretended GPU."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import dllint.verify
from dllint.verify.probe.experiments import EXPERIMENTS
from tests.verify.tools import PYTHON

PROBE = Path(dllint.verify.__file__).parent / "probe"
SETUP = "x = torch.ones(2, 4); g = x.cuda(); y = torch.zeros(2, dtype=torch.long)"
WORKS = [
    "nn.Linear(4, 2).cuda()(g).sum().backward()",
    "nn.LSTM(4, 2).cuda()(g[None])",
    "nn.MultiheadAttention(4, 2).cuda()(g, g, g)",
    "nn.BatchNorm1d(4).to('cuda')(g)",
    "nn.DataParallel(nn.Linear(4, 2))(x)",
    "g + torch.tensor(2.0)",
    "g[y]",
    "g[g > 0] = 2",
    "g + g.new_tensor([1, 2, 3, 4]) + g.new_zeros(4) + torch.ones_like(g)",
    "g + torch.arange(4, device=g.device) + x.to(g) + x.type_as(g) + x.type(torch.cuda.FloatTensor)",
    "g + F.one_hot(y.cuda(), 4)",
    "F.cross_entropy(g, y.to(0)).item()",
    "g.cpu() + x; g.cpu().numpy(); repr(g)",
    "m = nn.Linear(4, 2).cuda(); o = torch.optim.Adam(m.parameters()); m(g).sum().backward(); o.step(); m(g)",
    "m = nn.Linear(4, 2).cuda(); m.load_state_dict(nn.Linear(4, 2).state_dict()); copy.deepcopy(m)(g)",
    "nn.Linear(4, 2).cuda().cpu()(x)",
    "assert g.is_cuda and not x.is_cuda and g.device.type == 'cuda' and g.view(-1).half().is_cuda",
    "g + torch.randn(4, device='cuda', generator=torch.Generator('cuda')) + torch.cuda.FloatTensor(4)",
    "f = io.BytesIO(); torch.save(g, f); f.seek(0); g + torch.load(f, map_location='cuda:0')",
    "a = torch.cuda.Event(enable_timing=True); a.record(); assert a.elapsed_time(a) == 0",
    "with torch.cuda.stream(torch.cuda.Stream()), torch.cuda.device(0), torch.random.fork_rng(): g + g",
    "assert torch.cuda.get_device_properties(0).total_memory",
    "assert isinstance(torch.Generator(), torch.Generator)",
]
FAILS = [
    "nn.Linear(4, 2).cuda()(x)",
    "nn.Linear(4, 2, bias=False)(g)",
    "nn.Conv2d(1, 1, 1).cuda()(x[None, None])",
    "nn.Embedding(3, 2).cuda()(y)",
    "F.cross_entropy(g, y)",
    "x[y.cuda()]",
    "torch.cat([g, x])",
    "g + torch.zeros(4)",
    "g + torch.zeros_like(g, device='cpu')",
    "x.cuda(); g * x",
    "x + torch.cuda.FloatTensor(4)",
    "f = io.BytesIO(); torch.save(x, f); f.seek(0); x + torch.load(f, map_location='cuda')",
]
RUNNER = """
import copy, io, json, sys, torch
from torch import nn
import torch.nn.functional as F
from probe.gpu.simulation import simulate

simulate()
errors = {}
for snippet in json.load(sys.stdin):
    try:
        exec(sys.argv[1] + "\\n" + snippet)
        errors[snippet] = None
    except Exception as error:
        errors[snippet] = repr(error)
print(json.dumps(errors))
"""


@pytest.fixture(scope="module")
def errors():
    command = [PYTHON, "-B", "-c", RUNNER, SETUP]
    run = subprocess.run(
        command, cwd=PROBE.parent, input=json.dumps(WORKS + FAILS), capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize("snippet", WORKS)
def test_the_simulation_accepts(snippet, errors):
    assert errors[snippet] is None


@pytest.mark.parametrize("snippet", FAILS)
def test_the_simulation_rejects(snippet, errors):
    assert "Expected all tensors to be on the same device" in (errors[snippet] or "")


@pytest.mark.parametrize("path", sorted(PROBE.rglob("*.py")), ids=lambda path: path.name)
def test_the_probe_is_python_3_9_and_needs_only_torch(path):
    nodes = list(ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    assert {module.partition(".")[0] for module in modules} <= {*sys.stdlib_module_names, "torch"}


def test_a_rule_has_an_experiment_unless_it_is_listed_here():
    from dllint.rules import RULES

    without = {
        f"LDR{number}" for number in (110, 111, 209, 210, 306, 307, 308, 309, 406, 409, 410, 507, 508, 509)
    }
    assert set(EXPERIMENTS) == {code for code in RULES if not code.startswith("LDR0")} - without
