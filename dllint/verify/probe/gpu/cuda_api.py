"""What `torch.cuda` answers under the pretended GPU, so that a program which asks does not crash."""

from __future__ import annotations

import sys
import time
import types
from collections.abc import Callable
from typing import Any

import torch

from ..imports import stand_in

_NAME, _MEMORY = "simulated GPU", 16 * 2**30
_ANSWERS = {
    "device_count": 1,
    "current_device": 0,
    "is_current_stream_capturing": False,
    "is_bf16_supported": True,
    "get_device_name": _NAME,
    "get_device_capability": (8, 0),
    "get_device_properties": types.SimpleNamespace(
        name=_NAME, total_memory=_MEMORY, major=8, minor=0, multi_processor_count=1
    ),
    "mem_get_info": (_MEMORY, _MEMORY),
    "memory_summary": "",
    **dict.fromkeys(
        ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), 0
    ),
    **dict.fromkeys(("synchronize", "set_device", "empty_cache", "reset_peak_memory_stats"), None),
    **dict.fromkeys(("set_rng_state", "set_rng_state_all"), None),
}
_ACCELERATOR_ANSWERS = {
    "is_available": True,
    "device_count": 1,
    "current_accelerator": torch.device("cuda"),
    "current_device_index": 0,
    "get_memory_info": (_MEMORY, _MEMORY),
    **dict.fromkeys(
        ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), 0
    ),
    **dict.fromkeys(("synchronize", "set_device_index", "empty_cache", "reset_peak_memory_stats"), None),
}
_TENSOR_TYPES = ("Bool", "Byte", "Double", "Float", "Half", "Int", "Long")


def giving(value: Any) -> Callable[..., Any]:
    # A function each: the compiler asserts that no two of torch's names share one.
    return lambda *arguments, **keywords: value


def _outside_torch(answer: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    """Told of an accelerator, torch itself would pin memory and open streams on it."""

    def ask(*arguments: Any, **keywords: Any) -> Any:
        is_torch = sys._getframe(1).f_globals.get("__name__", "").startswith("torch.")
        return original(*arguments, **keywords) if is_torch else answer

    return ask


class _Queue:
    """A stream, or a block that chooses a stream or a device. All work is done at once, so none waits."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def __enter__(self) -> None:
        pass

    def __exit__(self, *details: object) -> None:
        pass

    wait_stream = wait_event = synchronize = giving(None)


class _Event(_Queue):
    def record(self, stream: Any = None) -> None:
        self.time = time.perf_counter()

    def elapsed_time(self, end: _Event) -> float:
        return (end.time - self.time) * 1000

    wait = giving(None)


def _replace(module: Any, name: str, make: Callable[..., Any]) -> None:
    replacement = stand_in(getattr(module, name), make)
    # Where pickle will look for it.
    replacement.__module__ = module.__name__
    setattr(module, name, replacement)


def _on_device(cpu_type: Any) -> Callable[..., Any]:
    def make(*arguments: Any, **keywords: Any) -> Any:
        return cpu_type(*(item.cpu() if torch.is_tensor(item) else item for item in arguments)).cuda()

    return make


def _restore(storage: Any, location: str) -> Any:
    """Puts a storage that `torch.load` has read on the pretended device."""
    if not location.startswith("cuda"):
        return None
    return torch.empty(0, dtype=torch.uint8).set_(storage).cuda().untyped_storage()


def pretend() -> None:
    for name, answer in _ANSWERS.items():
        setattr(torch.cuda, name, giving(answer))
    # Random numbers come from the CPU's generator.
    torch.cuda.get_rng_state = lambda *arguments, **keywords: torch.get_rng_state()
    torch.cuda.get_rng_state_all = lambda: [torch.get_rng_state()]
    generator = torch.Generator
    _replace(torch, "Generator", lambda device=None: generator())
    for name, kind in (("Event", _Event), ("Stream", _Queue), ("device", _Queue)):
        _replace(torch.cuda, name, kind)
    for name in ("stream", "current_stream", "default_stream"):
        setattr(torch.cuda, name, giving(_Queue()))
    for name in _TENSOR_TYPES:
        _replace(torch.cuda, f"{name}Tensor", _on_device(getattr(torch, f"{name}Tensor")))
    torch.serialization.register_package(0, giving(None), _restore)
    torch.backends.cudnn.version = giving(None)
    if hasattr(torch, "accelerator"):
        torch.accelerator.is_available = giving(False)
        for name, answer in _ACCELERATOR_ANSWERS.items():
            if hasattr(torch.accelerator, name):
                setattr(torch.accelerator, name, _outside_torch(answer, getattr(torch.accelerator, name)))
    torch.nn.RNNBase.flatten_parameters = giving(None)
