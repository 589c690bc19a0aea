"""Holds what dllint believes of tensors, arrays and data frames against the real ones."""

import contextlib
import functools
import random
import warnings

import numpy as np
import torch
from belief import believe
from torch._subclasses import FakeTensorMode

from dllint.domains.arrays import VARIES, Array
from dllint.domains.arrays.devices import available
from dllint.domains.data.collation import UNCOLLATABLE
from dllint.flow.containers import exact_items
from dllint.flow.core.values import Const, Items, Object

# `hide` gives its argument back, which dllint cannot see.
PRELUDE = """\
import random
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from copyreg import hide
"""
_NAMES = {"np": np, "torch": torch, "F": torch.nn.functional, "nn": torch.nn, "random": random}
_TYPES = {"int32": "int", "int64": "int", "float16": "half"}
_CHUNK = 60
HAS_GPU = torch.cuda.is_available()


@functools.lru_cache(maxsize=1000)
def _compiled(source):
    return compile(source, "example", "exec")


def with_a_gpu():
    """Where there is none, fake tensors stand in."""
    return contextlib.nullcontext() if HAS_GPU else FakeTensorMode(allow_non_fake_inputs=True)


def run(source, **names):
    """What a program prints."""
    printed = []
    mode = with_a_gpu() if "cuda" in source else contextlib.nullcontext()
    known = {**_NAMES, **names, "hide": lambda value: value, "print": lambda *values: printed.extend(values)}
    with warnings.catch_warnings(), mode:
        warnings.simplefilter("ignore")
        exec(_compiled(source), known)
    return printed


def runnable(programs, limit, **names):
    """A few programs that the libraries accept, with what they print. The first, the plainest, is tried."""
    found = []
    for program in programs[:1] + random.Random(0).sample(programs[1:], len(programs[1:])):
        with contextlib.suppress(Exception):
            found.append((program, run(program, **names)))
        if len(found) == limit:
            break
    return found


def compare(examples, imports=""):
    """Fails on any wrong belief, and gives the programs of whose first value something is known."""
    wrong, understood = [], []
    for start in range(0, len(examples), _CHUNK):
        chunk = examples[start : start + _CHUNK]
        belief = believe(PRELUDE + imports + "\n".join(program for program, _ in chunk))
        assert len(belief.printed) == sum(len(real) for _, real in chunk)
        believed = iter(belief.printed)
        for program, real in chunk:
            pairs = [(next(believed), value) for value in real]
            wrong += [f"{program!r}: {fault}" for pair in pairs for fault in faults(belief.machine, *pair)]
            understood += [program] * is_understood(pairs[0][0])
        wrong += [f"{code} in {chunk[0][0]!r} or after" for code, _ in belief.diagnostics if code == "LDR402"]
    assert not wrong, f"{len(wrong)} wrong:\n" + "\n".join(wrong[:6])
    return understood


def is_understood(value):
    return isinstance(value, Array | Items | Const) or (
        isinstance(value, Object) and UNCOLLATABLE in value.memo
    )


def faults(m, believed, real):
    if isinstance(believed, Const):
        if isinstance(real, torch.Tensor | np.ndarray) or believed.value != real:
            yield f"{believed.value!r}, but really {real!r}"
    elif isinstance(believed, Items):
        items = exact_items(m, believed)
        if items is None:
            # Each example stands for all the items.
            pairs = [(example, item) for _, example in believed.items for item in real]
            yield from (fault for pair in pairs for fault in faults(m, *pair))
        elif not isinstance(real, tuple | list) or len(items) != len(real):
            yield f"{len(items)} items, but really {real!r}"
        else:
            yield from (fault for pair in zip(items, real, strict=True) for fault in faults(m, *pair))
    elif isinstance(believed, Array):
        parts = real if isinstance(real, tuple) and not believed.traits.is_plain else [real]
        yield from (fault for part in parts for fault in _array_faults(m, believed, part))
    elif is_understood(believed) and type(real).__name__ not in believed.memo[UNCOLLATABLE].split():
        yield f"{believed.memo[UNCOLLATABLE]}, but really {type(real)}"


def _array_faults(m, array, real):
    traits = array.traits
    expected = {"tensor": torch.Tensor, "numpy": (np.ndarray, np.generic)}[traits.kind]
    if not isinstance(real, expected):
        yield f"{traits.kind}, but really {type(real)}"
        return
    dtype = str(real.dtype).removeprefix("torch.")
    if traits.dtype not in (None, "text" if dtype.startswith("<U") else _TYPES.get(dtype, dtype)):
        yield f"{traits.dtype}, but really {dtype}"
    if not traits.may_be_scalar and real.ndim == 0:
        yield "has dimensions, but really none"
    if traits.shape is not None:
        shape = tuple(real.shape)[: len(traits.shape) if traits.may_have_more_dimensions else None]
        pairs = zip(traits.shape, shape, strict=False)
        if len(shape) != len(traits.shape) or any(ours not in (None, VARIES, its) for ours, its in pairs):
            yield f"shape {traits.shape}, but really {tuple(real.shape)}"
    if traits.kind == "tensor":
        elsewhere = array.placement.cpu if real.device.type == "cuda" else array.placement.gpu
        if elsewhere.meets(available(m)):
            yield f"not on {real.device}, but really so"
