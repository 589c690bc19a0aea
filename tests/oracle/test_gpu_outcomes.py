"""The rules about devices, and the pretended GPU, against what a real GPU did."""

import sys

import pytest
from belief import believe
from gpu_outcomes import HEAD, ON_CPU, ON_GPU, RAISES, parsed, programs, recorded

from dllint.domains.arrays import Array
from dllint.domains.arrays.devices import available
from tests import warm

RECORDED = recorded()
SCRIPT = sys.modules["gpu_outcomes"].__file__
# The simulation lets these faults pass.
MISSED = (
    "meshgrid",
    "tensor_split",
    "torch.FloatTensor(<",
    "Generator",
    "with_logits(<number>",
    "autograd.grad",
    "Adam(",
)
# It saves a tensor as the CPU's, so that the program's files open on the machine that wrote them.
SAVED = ("pickle.loads", "torch.load(y)")


def answers(*arguments):
    done = warm.TORCH.run([SCRIPT, *arguments])
    assert done.returncode == 0, done.stderr
    return parsed(done.stdout.splitlines())


def test_a_real_gpu_still_gives_the_record():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")
    assert answers() == RECORDED


def test_the_simulation_gives_the_record():
    pytest.importorskip("torch")
    simulated = answers("simulated")
    for operation, real in RECORDED.items():
        differences = [pair for pair in zip(real, simulated[operation], strict=True) if len(set(pair)) > 1]
        if any(words in operation for words in MISSED):
            assert {truth for truth, _ in differences} == {RAISES}, operation
        elif any(words in operation for words in SAVED):
            assert differences == [(ON_GPU, ON_CPU)], operation
        else:
            assert simulated[operation] == real, operation


def test_the_rules_say_nothing_that_a_gpu_denies():
    wrong, predicted = [], 0
    for operation, outcomes in RECORDED.items():
        for program, real in zip(programs(operation), outcomes, strict=True):
            belief = believe(f"{HEAD}{program}print(result)")
            is_said_to_raise = any(code in ("LDR401", "LDR402", "LDR409") for code, _ in belief.diagnostics)
            predicted += is_said_to_raise
            if real != RAISES and (is_said_to_raise or is_misplaced(belief, real)):
                wrong.append(program)
    assert wrong == []
    assert predicted > "".join(RECORDED.values()).count(RAISES) / 2


def is_misplaced(belief, real):
    (result,) = belief.printed
    if not isinstance(result, Array) or real not in (ON_CPU, ON_GPU):
        return False
    elsewhere = result.placement.cpu if real == ON_GPU else result.placement.gpu
    return elsewhere.meets(available(belief.machine))
