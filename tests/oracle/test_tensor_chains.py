"""Random chains of tensor operations: whenever dllint says that one raises, it does.

DLLINT_TEST_CHAINS sets how many; `-s` shows the figures. Real CPU tensors judge the types, and the devices
are judged by a GPU, or else by fake tensors.
"""

import os
import random
import re

import pytest

torch = pytest.importorskip("torch")

from array_claims import PRELUDE, faults, run  # noqa: E402
from belief import believe  # noqa: E402

COUNT = int(os.environ.get("DLLINT_TEST_CHAINS", 80))

SOURCES = [
    *("torch.randn(4, 4)", "torch.ones(4)", "torch.randn(4, 4, device='cuda')", "torch.ones(4).cuda()"),
    *(
        "torch.arange(4)",
        "torch.arange(4, device='cuda')",
        "torch.randint(0, 2, (4, 4))",
        "torch.tensor(2.0)",
    ),
    *("torch.tensor([0, 1, 2, 3])", "torch.from_numpy(np.random.rand(4, 4))", "torch.eye(4).to('cuda')"),
    *("torch.tensor(np.zeros(4, 'float32'))", "torch.as_tensor(np.ones((4, 4), np.uint8) / 255)"),
    *("torch.tensor(np.random.default_rng(0).integers(0, 2, 4))", "torch.rand(1)", "torch.ones(hide(4), 4)"),
]
MOVES = ["{a}.cuda()", "{a}.to('cuda')", "{a}.cpu()", "{a}.to({b})", "{a}.type_as({b})", "{a}.to({b}.device)"]
CASTS = [
    "{a}.float()",
    "{a}.double()",
    "{a}.long()",
    "{a}.to(torch.float32)",
    "{a} > 0",
    "{a} * 0.5",
    "{a} / 2",
]
UNARY = [
    *(
        "{a}.sum()",
        "{a}.sum(0)",
        "{a}.mean(-1, keepdim=True)",
        "{a}.argmax(1)",
        "{a}.max(0)[0]",
        "{a}.squeeze()",
    ),
    *(
        "{a}.unsqueeze(0)",
        "{a}.t()",
        "{a}.reshape(-1, 4)",
        "{a}.abs()",
        "torch.exp({a})",
        "F.relu({a})",
        "-{a}",
    ),
    *("{a}.clamp(0, 1)", "torch.zeros_like({a})", "{a}.new_ones(4)", "{a}.detach()", "{a}.repeat(4, 1)"),
    *(
        "{a}[0]",
        "{a}[:, 0]",
        "{a}[None]",
        "{a}[..., :1]",
        "{a}.cumsum(0)",
        "{a}.flip(0)",
        "{a}.square()",
        "{a}.sinc()",
    ),
]
BINARY = [
    *("{a} + {b}", "{a} * {b}", "{a} == {b}", "{a} @ {b}", "{a}.sub({b})", "torch.maximum({a}, {b})"),
    *(
        "torch.cat([{a}, {b}])",
        "torch.stack([{a}, {b}])",
        "{a}.masked_fill({b} > 0, 0)",
        "{a}.clone().copy_({b})",
    ),
    *("torch.where({a} > 0, {a}, {b})", "F.mse_loss({a}.float(), {b}.float())", "{a}.view_as({b})"),
    *("{a}[{b}.long() * 0]", "{a}[{b}.long() * 0]", "{a}.index_select(0, {b}.long() * 0)"),
]
WRITES = ["{a}.clone()\n{r}[:] = {b}", "{a}.clone()\n{r}[[0, 1, 2, 3]] = {b}", "{a}.clone()\n{r} += {b}"]
LAYERS = [
    *("nn.Linear(4, 4)({a})", "nn.Linear(4, 4).to('cuda')({a})", "nn.ReLU()({a})"),
    "nn.Sequential(nn.Linear(4, 4).to('cuda'), nn.Tanh()).to('cuda')({a})",
]
_DEVICE_ERROR = re.compile(r"same device|Mismatching .* device|Device Propagation|should be either on cpu")
_RULES = ("LDR401", "LDR402", "LDR404", "LDR407")


def outcome(lines, index):
    """ "runs", "raises" for a fault of device or of a layer's input type, or "invalid" for any other."""
    program = "\n".join(lines)
    try:
        run(program.replace(".cuda()", "").replace("cuda", "cpu"))
    except RuntimeError as error:
        return "raises" if "nn.Linear" in lines[-1] and "same dtype" in str(error) else "invalid"
    except (IndexError, TypeError):
        return "invalid"
    try:
        shown = run(f"{faked(program)}\nprint({index})")
    except Exception as error:
        return "raises" if _DEVICE_ERROR.search(str(error)) else "invalid"
    # Fake tensors accept this, but torch's `check_indices_on_cpu_or_selfdevice` does not.
    is_rejected = shown and shown[0].device.type == "cpu" and shown[1].device.type == "cuda" and shown[1].ndim
    return "raises" if is_rejected else "runs"


def faked(program):
    """A layer's fake weights cannot be moved, so they are made in place."""
    return program.replace("4).to('cuda')(", "4, device='cuda')(").replace(
        "4).to('cuda'), nn.Tanh()).to('cuda')", "4, device='cuda'), nn.Tanh())"
    )


def chain(rng):
    lines = [f"t{number} = {rng.choice(SOURCES)}" for number in range(2)]
    for _ in range(rng.randint(2, 8)):
        count = len(lines)
        names = {
            "a": f"t{rng.randrange(count - 2, count)}",
            "b": f"t{rng.randrange(count)}",
            "r": f"t{count}",
        }
        step = rng.choice(rng.choice([SOURCES, MOVES, CASTS, UNARY, UNARY, BINARY, BINARY, WRITES, LAYERS]))
        if "==" in step and names["a"] == names["b"]:
            # The interpreter takes any unknown to equal itself, even one that is a tensor.
            continue
        line = f"t{count} = {step.format(**names)}"
        result = outcome([*lines, line], "{a}, {b}".format(**names) if step.startswith("{a}[{b}") else "")
        lines += [line] * (result != "invalid")
        if result == "raises":
            return lines, True
    return lines, False


def test_predictions_come_true():
    wrong, missed, failures = [], [], 0
    for seed in range(COUNT):
        lines, raises = chain(random.Random(seed))
        sound = lines[:-1] if raises else lines
        program = "\n".join([*sound, f"print({', '.join(f't{n}' for n in range(len(sound)))})"])
        belief = believe(PRELUDE + program)
        pairs = zip(belief.printed, run(faked(program)), strict=True)
        found = [fault for pair in pairs for fault in faults(belief.machine, *pair)]
        found += [code for code, _ in belief.diagnostics if code in _RULES]
        wrong += [f"seed {seed}: {found}\n{program}"] * bool(found)
        failures += raises
        if raises and not any(code in _RULES for code, _ in believe(PRELUDE + "\n".join(lines)).diagnostics):
            missed.append("; ".join(lines))
    print(
        *missed[:20], f"{COUNT} chains, {failures} fail, {len(missed)} missed, {len(wrong)} wrong", sep="\n"
    )
    assert not wrong, "\n\n".join(wrong[:5])
    assert len(missed) <= failures * 0.2
