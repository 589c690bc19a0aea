"""A pretended GPU. All is computed on the CPU; a mark on a tensor's storage says that it is on the device.

Views and `parameter.data = ...` share storage, and so the mark. An operation on marked and
unmarked tensors is a fault, as under CUDA. One device is pretended, so `cuda:0` and `cuda:1` are alike.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

from . import cuda_api

_MARK = "_dllint_on_device"
_CUDA = torch.device("cuda", 0)
_MISMATCH = "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
_BAD_FORK = "Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, you must use the 'spawn' start method"  # noqa: E501
_LENGTHS = "'lengths' argument should be a 1D CPU int64 tensor, but got 1D cuda:0 Long tensor"

# CUDA's kernels take some arguments of these from the CPU.
_MIXING = (
    "copy",
    "_foreach_",
    "_fused_",
    "_pack_padded",
    "_pad_packed",
    "_ctc_loss",
    "ctc_loss",
    "_has_",
    "set_",
    "fill",
    "resize_as",
    "bernoulli",
)
_PUTTING = ("index_put", "index_put_", "_index_put_impl_")
# Most kernels take a number that is a tensor on the CPU. These do not.
_STRICT = (
    *("bucketize", "cat", "clamp", "clamp_", "index_select", "normal", "stack"),
    *("mse_loss", "nll_loss_forward", "smooth_l1_loss"),
)
# Their tensors only give sizes and values, and say nothing of where the result goes.
_FACTORIES = (
    "arange",
    "empty",
    "eye",
    "full",
    "linspace",
    "ones",
    "rand",
    "randint",
    "randn",
    "randperm",
    "zeros",
)
_UNCHECKED_CALLS = ("backward", "grad", "ctc_loss", "__repr__", "__format__", "__deepcopy__", "__reduce_ex__")


class _State(threading.local):
    # Inside a torch function that was given a marked tensor: what it creates is on the device too.
    on_device = False
    unchecked = False
    # The process in which CUDA would have been initialised.
    initialised_in = 0


_state = _State()


def _raise(error: Exception, operands: list[Any]) -> None:
    raise error


# Gets each error that CUDA would raise, with the operands that are on the wrong device. If it returns, the
# operation is done all the same.
_on_fault: Callable[[Exception, list[Any]], None] = _raise
_on_first_use: Callable[[], None] | None = None


@contextlib.contextmanager
def _setting(name: str, value: bool) -> Iterator[None]:
    before = getattr(_state, name)
    setattr(_state, name, value)
    try:
        yield
    finally:
        setattr(_state, name, before)


def _storage(tensor: Any) -> Any:
    with torch._C.DisableTorchFunction():
        try:
            return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()
        except (RuntimeError, NotImplementedError):
            return None


def is_marked(tensor: Any) -> bool:
    with _setting("unchecked", True):
        return bool(getattr(_storage(tensor), _MARK, False))


def _tensors(value: Any) -> list[Any]:
    return [item for item in tree_flatten(value)[0] if isinstance(item, torch.Tensor)]


def _mark(value: Any, on_device: bool = True) -> Any:
    for tensor in _tensors(value):
        if (storage := _storage(tensor)) is not None:
            setattr(storage, _MARK, on_device)
    return value


def _use_device() -> None:
    global _on_first_use
    if _on_first_use is not None:
        _on_first_use()
        _on_first_use = None
    if torch.utils.data.get_worker_info() is None:
        _state.initialised_in = os.getpid()
    elif _state.initialised_in not in (0, os.getpid()):
        _on_fault(RuntimeError(_BAD_FORK), [])


def _wants_device(device: Any) -> bool:
    return isinstance(device, int) or torch.device(device).type == "cuda"


def _moved(tensor: Any, on_device: bool, dtype: Any = None) -> Any:
    if on_device:
        _use_device()
    with _setting("unchecked", True):
        converted = tensor if dtype is None else tensor.to(dtype)
        return converted if is_marked(tensor) == on_device else _mark(converted.clone(), on_device)


def _to(tensor: Any, *arguments: Any, **keywords: Any) -> Any:
    model = next(
        (item for item in (*arguments, keywords.get("other")) if isinstance(item, torch.Tensor)), None
    )
    if model is not None:
        return _moved(tensor, is_marked(model), model.dtype)
    given = [keywords.get("device"), keywords.get("dtype"), *arguments]
    devices = [item for item in given if type(item) in (str, int, torch.device)]
    if not devices or (
        not isinstance(devices[0], int) and torch.device(devices[0]).type not in ("cpu", "cuda")
    ):
        return NotImplemented
    dtype = next((item for item in given if isinstance(item, torch.dtype)), None)
    return _moved(tensor, _wants_device(devices[0]), dtype)


def _type(tensor: Any, dtype: Any = None, *rest: Any, **keywords: Any) -> Any:
    if dtype is None and is_marked(tensor):
        return tensor.type().replace("torch.", "torch.cuda.")
    if dtype is None or isinstance(dtype, torch.dtype):
        return NotImplemented
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    return _moved(tensor, ".cuda." in name, getattr(torch, name.rpartition(".")[2]).dtype)


def _numpy(tensor: Any, *arguments: Any, **keywords: Any) -> Any:
    if is_marked(tensor) and not keywords.get("force"):
        _on_fault(
            TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first."), [tensor]
        )
    return NotImplemented


def _pinned(tensor: Any, *arguments: Any, **keywords: Any) -> Any:
    if is_marked(tensor):
        _on_fault(
            RuntimeError(f"cannot pin '{_type(tensor)}' only dense CPU tensors can be pinned"), [tensor]
        )
    return tensor


def _gradient(tensor: Any) -> Any:
    return _mark(tensor.grad, is_marked(tensor))


_METHODS: dict[str, Callable[..., Any]] = {
    "to": _to,
    "cuda": lambda tensor, *rest, **keywords: _moved(tensor, True),
    "cpu": lambda tensor, *rest, **keywords: _moved(tensor, False),
    "type_as": lambda tensor, other: _moved(tensor, is_marked(other), other.dtype),
    "type": _type,
    "numpy": _numpy,
    "__array__": _numpy,
    "pin_memory": _pinned,
    "record_stream": lambda tensor, stream: None,
    "get_device": lambda tensor: 0 if is_marked(tensor) else -1,
}
_PROPERTIES: dict[str, Callable[[Any], Any]] = {
    "device": lambda tensor: _CUDA if is_marked(tensor) else tensor.device,
    "is_cuda": is_marked,
    "is_cpu": lambda tensor: not is_marked(tensor),
    "grad": _gradient,
}


class _Moves(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords, name = keywords or {}, getattr(function, "__name__", "")
        if arguments and isinstance(arguments[0], torch.Tensor):
            if name == "__get__":
                read = _PROPERTIES.get(getattr(function.__self__, "__name__", ""))
                return read(arguments[0]) if read else function(*arguments)
            if name in _METHODS:
                result = _METHODS[name](*arguments, **keywords)
                if result is not NotImplemented:
                    return result
        keywords = {key: value for key, value in keywords.items() if key != "pin_memory"}
        device = keywords.get("device")
        if device is not None and name != "_parse_to" and (_wants_device(device) or str(device) == "cpu"):
            made = function(*arguments, **{**keywords, "device": "cpu"})
            return self._placed(made, _wants_device(device), _tensors(arguments))
        if name in _FACTORIES and "out" not in keywords:
            return _mark(function(*arguments, **keywords), False)
        return self._computed(function, name, arguments, keywords)

    def _computed(self, function: Any, name: str, arguments: Any, keywords: Any) -> Any:
        """Calls a function whose inputs decide where its result is."""
        if name == "_pack_padded_sequence" and is_marked(arguments[1]):
            _on_fault(RuntimeError(_LENGTHS), [arguments[1]])
        inputs = _tensors((arguments, keywords))
        marked = any(map(is_marked, inputs))
        unchecked = _state.unchecked or name in _UNCHECKED_CALLS
        with _setting("on_device", marked), _setting("unchecked", unchecked):
            result = function(*arguments, **keywords)
        if marked and name in ("new", "new_tensor", "__deepcopy__", "grad"):
            _mark(result)
        elif name in ("_pack_padded_sequence", "_pad_packed_sequence"):
            _mark(result[1], False)
        elif name in ("ctc_loss", "pad_sequence"):
            _mark(result, is_marked(inputs[0]))
        return result

    def _placed(self, made: Any, on_device: bool, inputs: list[Any]) -> Any:
        if not isinstance(made, torch.Tensor):
            return made
        if any(_storage(made) is _storage(tensor) for tensor in inputs):
            return _moved(made, on_device)
        if on_device:
            _use_device()
        return _mark(made, on_device)


class _Checks(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first operation imports the compiler, which takes seconds.
        return False

    def __torch_dispatch__(
        self, operation: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunction():
            keywords = keywords or {}
            inputs = _tensors((arguments, keywords))
            marks = [is_marked(tensor) for tensor in inputs]
            name = operation.overloadpacket.__name__
            if any(marks) and not _state.unchecked and not name.startswith(_MIXING):
                _check(name, inputs, marks)
            result = operation(*arguments, **keywords)
            if any(marks) or (_state.on_device and not inputs):
                own = [_storage(tensor) for tensor in inputs]
                _mark([new for new in _tensors(result) if not any(_storage(new) is old for old in own)])
            return result


def _check(name: str, inputs: list[Any], marks: list[bool]) -> None:
    """Reports a fault if CUDA would refuse this operation, some of whose inputs are on the device."""
    if name in _PUTTING:
        # Indices may be anywhere, and so may a single value.
        is_fault = inputs[-1].dim() > 0 and marks[-1] != marks[0]
    elif name == "index":
        is_fault = not marks[0]
    elif name.endswith("_") and not marks[0]:
        is_fault = True
    else:
        is_fault = any(
            not mark and (tensor.dim() > 0 or name in _STRICT) for tensor, mark in zip(inputs, marks)
        )
    if is_fault:
        _on_fault(RuntimeError(_MISMATCH), [tensor for tensor, mark in zip(inputs, marks) if not mark])


class _Parallel(torch.nn.Module):  # type: ignore[misc]
    """`DataParallel`, which moves its inputs."""

    def __init__(self, module: Any, *arguments: Any, **keywords: Any) -> None:
        super().__init__()
        self.module = module.cuda()

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        arguments, keywords = tree_map(_on_device, (arguments, keywords))
        return self.module(*arguments, **keywords)


def _on_device(value: Any) -> Any:
    return value.cuda() if isinstance(value, torch.Tensor) else value


def _is_available() -> bool:
    # Asking is enough to spoil a later fork.
    if torch.utils.data.get_worker_info() is None:
        _state.initialised_in = os.getpid()
    return True


def simulate(
    on_fault: Callable[[Exception, list[Any]], None] = _raise, on_first_use: Callable[[], None] | None = None
) -> None:
    global _on_fault, _on_first_use
    _on_fault, _on_first_use = on_fault, on_first_use
    cuda_api.pretend()
    torch.cuda.is_available = _is_available
    torch.nn.DataParallel = torch.nn.parallel.DataParallel = _Parallel
    for mode in (_Checks(), _Moves()):
        mode.__enter__()
        # Some versions of torch crash if the interpreter ends inside a mode.
        atexit.register(mode.__exit__, None, None, None)
