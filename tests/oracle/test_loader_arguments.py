"""LDR501 and LDR502 against the installed torch: dllint objects to a call exactly when torch does."""

import inspect
import json
import random

import pytest

import dllint

# For each argument: values that torch accepts in some combination, then values that it mostly rejects.
VALUES = {
    "batch_size": (["1", "4", "None"], ["0", "-1", "2.0", "True", "numpy.int64(4)"]),
    "shuffle": (["True", "False", "None"], []),
    "sampler": (["None", "RandomSampler(range(8))", "range(8)"], ["RandomSampler"]),
    "batch_sampler": (["None", "BatchSampler(range(8), 2, False)", "[[0, 1], [2, 3]]"], ["[0, 1]"]),
    "num_workers": (["0", "1", "1"], ["-1", "None", "'1'", "1.0"]),
    "collate_fn": (["None", "list"], ["'pad'"]),
    "pin_memory": (["False"], []),
    "drop_last": (["True", "False"], ["1", "None"]),
    "timeout": (["0", "60"], ["-1"]),
    "worker_init_fn": (["None", "abs"], []),
    # Fork starts quickly, and torch checks every method's name alike.
    "multiprocessing_context": (
        ["None", "'fork'", "multiprocessing.get_context('fork')"],
        ["'thread'", "multiprocessing"],
    ),
    "generator": (["None", "torch.Generator()"], ["42"]),
    "prefetch_factor": (["None", "2"], ["0", "-1"]),
    "persistent_workers": (["True", "False"], []),
}
DATASETS = ["Table()", "Table()", "Stream()"]
COMBINATIONS = 300

PROGRAM = """\
import multiprocessing, numpy, torch
from torch.utils.data import BatchSampler, DataLoader, Dataset, IterableDataset, RandomSampler

class Table(Dataset):
    def __len__(self):
        return 8
    def __getitem__(self, index):
        return index

class Stream(IterableDataset):
    def __iter__(self):
        return iter(range(8))
"""

JUDGE = """\
import json, calls

def error_of(build):
    try:
        next(iter(build()), None)
    except Exception as error:
        return repr(error)[:200]

errors = [error_of(build) for name, build in vars(calls).items() if name.startswith("call_")]
with open("errors.json", "w") as out:
    json.dump(errors, out)
"""


@pytest.fixture(scope="module")
def parameters():
    signature = inspect.signature(pytest.importorskip("torch.utils.data").DataLoader)
    return list(signature.parameters.values())


def lint(calls, folder):
    """The findings on each call, which gets a function and a line of its own."""
    functions = [f"def call_{number}(): return DataLoader({call})\n" for number, call in enumerate(calls)]
    (folder / "calls.py").write_text(PROGRAM + "".join(functions))
    findings = dllint.check([str(folder)], config={"no_cache": True, "jobs": 1})
    first = PROGRAM.count("\n") + 1
    return [[found for found in findings if found.line == first + number] for number in range(len(calls))]


def disagreements(calls, code, run_program, folder):
    findings = lint(calls, folder)
    (folder / "judge.py").write_text(JUDGE)
    status, output = run_program(folder / "judge.py", "fork", folder)
    assert status == 0, output
    errors = json.loads((folder / "errors.json").read_text())
    assert 0.1 < errors.count(None) / len(errors) < 0.9, "the calls should fall on both sides"
    return [
        f"DataLoader({call}): torch gives {error}, dllint {[(one.code, one.severity) for one in found]}"
        for call, error, found in zip(calls, errors, findings, strict=True)
        if {(one.code, one.severity) for one in found} != ({(code, "error")} if error else set())
    ]


def generated_call(rng, parameters):
    chosen = {}
    for name in rng.sample(sorted(VALUES), rng.randint(2, 5)):
        usual, odd = VALUES[name]
        chosen[name] = rng.choice(odd if odd and rng.random() < 0.1 else usual)
    if rng.random() < 0.4:
        chosen.setdefault("num_workers", "1")
    positional = [parameter for parameter in parameters[1:] if parameter.kind is not parameter.KEYWORD_ONLY]
    by_position = positional[: rng.choice([0, 0, rng.randint(1, len(positional))])]
    arguments = [chosen.pop(parameter.name, repr(parameter.default)) for parameter in by_position]
    return ", ".join(
        [rng.choice(DATASETS), *arguments, *(f"{name}={value}" for name, value in chosen.items())]
    )


def test_each_value_alone(run_program, tmp_path):
    calls = [
        f"Table(), {name}={value}{workers}"
        for name, (usual, odd) in VALUES.items()
        for value in dict.fromkeys(usual + odd)
        for workers in ([""] if name == "num_workers" else ["", ", num_workers=1"])
    ]
    calls += ["[]", "[], shuffle=True"]
    wrong = disagreements(calls, "LDR502", run_program, tmp_path)
    assert not wrong, "\n".join(wrong)


def test_generated_combinations(parameters, run_program, tmp_path):
    rng = random.Random(502)
    calls = [generated_call(rng, parameters) for _ in range(COMBINATIONS)]
    wrong = disagreements(calls, "LDR502", run_program, tmp_path)
    assert not wrong, "\n".join(wrong)


def test_one_positional_argument_too_many(parameters, run_program, tmp_path):
    defaults = [repr(parameter.default) for parameter in parameters[1:]]
    calls = [", ".join(["Table()", *defaults[:count]]) for count in range(len(defaults) + 1)]
    wrong = disagreements(calls, "LDR502", run_program, tmp_path)
    assert not wrong, "\n".join(wrong)


def test_keywords_follow_the_signature(parameters, run_program, tmp_path):
    real = [f"{parameter.name}={parameter.default!r}" for parameter in parameters[1:]]
    invented = [
        "workers=0",
        "transform=None",
        "device='cpu'",
        "seed=0",
        "Shuffle=True",
        "pin_memory_devices=''",
    ]
    calls = ["dataset=Table()", *(f"Table(), {keyword}" for keyword in real + invented)]
    wrong = disagreements(calls, "LDR501", run_program, tmp_path)
    assert not wrong, "\n".join(wrong)


def test_a_misspelt_keyword_leads_to_the_real_one(parameters, tmp_path):
    names = [parameter.name for parameter in parameters[1:]]
    findings = lint([f"Table(), {name[:2]}{name[3:]}=None" for name in names], tmp_path)
    suggested = [[(one.code, one.detail["suggestion"]) for one in found] for found in findings]
    assert suggested == [[("LDR501", name)] for name in names]
