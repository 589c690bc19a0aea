"""Says of each fault on the pretended GPU which rule it falls under, and where."""

from __future__ import annotations

import sys
import traceback
from typing import Any, NamedTuple

from ..failures import failure_of
from ..plan import CallSite
from ..recording.records import DeviceFault
from ..recording.tensors import tensors_in
from ..sites import current_call
from .simulation import is_marked


class _ModelCall(NamedTuple):
    model: Any
    inputs: list[Any]
    site: CallSite | None


def describe(error: Exception, operands: list[Any], loader: CallSite | None = None) -> DeviceFault | None:
    """`operands` are those on the wrong device. Returns None if no line of the user's is running."""
    site, call = current_call(), _outermost_call()
    if site is None:
        return None
    is_model_on_cpu = False
    if isinstance(error, TypeError):
        code = "LDR409"
    elif not operands:
        code = "LDR109"
    elif call is None:
        code = "LDR402"
    else:
        is_model_on_cpu = not any(map(is_marked, call.model.parameters()))
        code = "LDR404"
        if is_model_on_cpu or _is_input_left_behind(call, operands):
            code, site = "LDR401", call.site or site
    return DeviceFault(
        code,
        site,
        str(failure_of(error)),
        type(call.model).__name__ if call else None,
        call.site if call else None,
        is_model_on_cpu,
        list(operands[0].shape) if operands else None,
        loader,
    )


def _is_input_left_behind(call: _ModelCall, operands: list[Any]) -> bool:
    given = {tensor.untyped_storage().data_ptr() for tensor in call.inputs if not tensor.is_sparse}
    if any(tensor.untyped_storage().data_ptr() in given for tensor in operands):
        return True
    return bool(call.inputs) and not any(map(is_marked, call.inputs))


def _outermost_call() -> _ModelCall | None:
    """Finds the outermost running module that has weights. Losses and transforms have none."""
    calling = sys.modules["torch"].nn.Module._call_impl.__code__
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code is calling]
    for frame in reversed(frames):
        model, arguments, keywords = (frame.f_locals[name] for name in ("self", "args", "kwargs"))
        if next(model.parameters(), None) is not None:
            return _ModelCall(model, tensors_in((arguments, keywords)), current_call(frame))
    return None
