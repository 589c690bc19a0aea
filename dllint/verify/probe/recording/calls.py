"""Records the outermost calls of models, and which of them are trained."""

from __future__ import annotations

import functools
import hashlib
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from ..plan import CallSite, is_users
from ..sites import current_call
from . import tensors
from .journal import ByIdentity, Journal
from .passes import Passes, RunningPass
from .records import CallsRecord, InputRecord

_MAX_RECORDS = 1_000
_MAX_AWAITING_A_STEP = 256
# The first calls of each kind are all looked at. After those, each is this much later than the one before.
_FIRST_LOOKS, _LOOK_SPACING = 8, 1.25
_VALUES_OF_FIRST_LOOK, _VALUES_OF_A_LOOK = 1_024, 256
_WRAPPED = ("module", "_orig_mod", "_forward_module")


class _ModelKeys(NamedTuple):
    key: str
    shape: str


@dataclass
class RunningCall:
    """An outermost call of a model that has not returned yet."""

    model: Any
    inputs: list[Any]
    site: CallSite | None
    is_by_library: bool
    has_nested_calls: bool = False
    live_layers: set[str] = field(default_factory=set)
    idle_layers: set[str] = field(default_factory=set)


class _Thread(threading.local):
    call: RunningCall | None = None
    # What a dataset calls is no use of a model by the program.
    is_fetching = False


def kind_of_layer(layer: Any) -> str | None:
    """Names the kind of a layer that works differently in training. Returns None for any other."""
    nn = sys.modules["torch"].nn
    if isinstance(layer, nn.modules.batchnorm._BatchNorm):
        return "batch norm" if layer.track_running_stats else None
    if isinstance(layer, nn.modules.dropout._DropoutNd):
        return "dropout" if layer.p > 0 else None
    is_stacked = isinstance(layer, nn.RNNBase) and layer.num_layers > 1
    if is_stacked or isinstance(layer, nn.MultiheadAttention):
        return "dropout" if layer.dropout > 0 else None
    return None


class ModelCalls:
    def __init__(self, journal: Journal, passes: Passes, is_recording: Callable[[], bool]) -> None:
        self._journal, self._passes, self._is_recording = journal, passes, is_recording
        self.thread = _Thread()
        self._models = ByIdentity[_ModelKeys]()
        self._restored = ByIdentity[bool]()
        self._records: dict[tuple[Any, ...], CallsRecord] = {}
        self._next_looks: dict[str, float] = {}
        self._loaders_of_sites: dict[CallSite | None, str] = {}
        # What a `backward` has come through since the last step of its optimizer.
        self._awaiting: dict[str, tuple[CallsRecord, weakref.ref[Any]]] = {}
        # The first input since the latest batch, and the latest call's input and outputs.
        self._first_input: Callable[[], Any] = lambda: None
        self._last_input: Callable[[], Any] = lambda: None
        self._outputs: list[weakref.ref[Any]] = []
        self._batches = -1

    def install(self) -> None:
        torch = sys.modules["torch"]
        module, thread, outermost = torch.nn.Module, self.thread, self._call
        original, restore = module.__call__, module.load_state_dict
        is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)

        @functools.wraps(original)
        def call(model: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if is_compiling() or thread.is_fetching:
                return original(model, *arguments, **keywords)
            if thread.call is None:
                return outermost(original, model, arguments, keywords)
            _note_nested_call(thread.call, model)
            return original(model, *arguments, **keywords)

        @functools.wraps(restore)
        def load_state_dict(model: Any, /, *arguments: Any, **keywords: Any) -> Any:
            for part in model.modules():
                self._restored.put(part, True)
            return restore(model, *arguments, **keywords)

        module.__call__, module.load_state_dict = call, load_state_dict
        self.hooks: tuple[Any, ...] = (call, _note_nested_call, _note_layers, _is_compiled, kind_of_layer)
        sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(self._stepped)

    def _call(self, original: Any, model: Any, arguments: Any, keywords: Any) -> Any:
        call = self._shielded(self._begin, model, (arguments, keywords), sys._getframe(2))
        if call is None:
            return original(model, *arguments, **keywords)
        self.thread.call = call
        try:
            result = original(model, *arguments, **keywords)
        finally:
            self.thread.call = None
        self._shielded(self._finish, call, result)
        return result

    def _shielded(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Whatever cannot be read is left out, and the program goes on."""
        try:
            return action(*arguments)
        except Exception:
            return None

    def _begin(self, model: Any, given: Any, caller: FrameType) -> RunningCall | None:
        torch = sys.modules["torch"]
        if not self._is_recording() or torch.jit.is_tracing() or torch.utils.data.get_worker_info():
            return None
        # Losses, metrics and transforms have no weights.
        if next(model.parameters(), None) is None and not kind_of_layer(model):
            return None
        # The compiler's wrapper stands between a model and its caller.
        while caller.f_back and caller.f_globals.get("__name__") == "torch._dynamo.eval_frame":
            caller = caller.f_back
        is_by_library = not is_users(caller.f_code.co_filename)
        return RunningCall(model, tensors.tensors_in(given), current_call(caller), is_by_library)

    def _finish(self, call: RunningCall, result: Any) -> None:
        if _is_compiled(call.model) or not call.has_nested_calls:
            _note_layers(call, call.model.modules())
        outputs = tensors.tensors_in(result)
        running = self._pass_of(call)
        gets_data = self._gets_data(call, running)
        record = self._record_of(call, result, running, gets_data)
        self._outputs = [weakref.ref(output) for output in outputs]
        if record is None:
            return
        record.count, record.last_time = record.count + 1, time.time()
        with tensors.quietly():
            node = next((output.grad_fn for output in outputs if output.grad_fn is not None), None)
            if node is not None:
                node.register_hook(functools.partial(self._came_back, record, weakref.ref(call.model)))
            if call.inputs:
                if self._last_input() is call.inputs[0]:
                    record.repeats += 1
                self._last_input = weakref.ref(call.inputs[0])
            if gets_data:
                self._look_for_non_finite(record, call.inputs, outputs, running)
                self._look_at_input(record, call.inputs[0])
        self._journal.touch(record)
        self._journal.send_if_due()

    def _pass_of(self, call: RunningCall) -> RunningPass | None:
        """Returns the pass of the latest batch.

        A framework that fetches ahead uses one after its pass ends.
        """
        latest = self._passes.latest
        if latest is None:
            return None
        if latest.is_over and latest.was_used and self._loaders_of_sites.get(call.site) != latest.loader.key:
            return None
        latest.was_used = True
        self._loaders_of_sites[call.site] = latest.loader.key
        return latest

    def _gets_data(self, call: RunningCall, running: RunningPass | None) -> bool:
        if not call.inputs:
            return False
        given = call.inputs[0]
        is_first = self._batches != self._passes.batches
        if is_first:
            self._batches, self._first_input = self._passes.batches, weakref.ref(given)
        with tensors.quietly():
            if given.grad_fn is not None or any(output() is given for output in self._outputs):
                return False
        if running is None:
            return True
        return is_first or self._first_input() is given or self._passes.is_of_latest_batch(given)

    def _record_of(
        self, call: RunningCall, result: Any, running: RunningPass | None, gets_data: bool
    ) -> CallsRecord | None:
        inner = _unwrapped(call.model)
        model = self._models.get(inner) or self._models.put(inner, self._describe(inner))
        loader, has_gradients = running and running.loader.key, sys.modules["torch"].is_grad_enabled()
        live, idle = sorted(call.live_layers), sorted(call.idle_layers)
        state = (has_gradients, inner.training, gets_data, len(live), len(idle))
        key = (model.key, call.site, loader, *state)
        if key not in self._records and len(self._records) < _MAX_RECORDS:
            self._records[key] = CallsRecord(
                self._journal.new_key(),
                call.site,
                *model,
                loader=running.loader.key if running else None,
                time=time.time(),
                is_by_library=call.is_by_library,
                is_in_training_mode=inner.training,
                gets_data=gets_data,
                live_layers=live,
                idle_layers=idle,
                gives_losses=isinstance(result, Mapping) and all("loss" in str(name) for name in result),
                is_restored=bool(self._restored.get(inner)),
            )
        return self._records.get(key)

    def _describe(self, model: Any) -> _ModelKeys:
        shapes = repr([tuple(weights.shape) for weights in model.parameters()])
        shape = hashlib.sha256(shapes.encode()).hexdigest()[:12]
        return _ModelKeys(self._journal.new_key(), shape)

    def _look_for_non_finite(
        self, record: CallsRecord, inputs: list[Any], outputs: list[Any], running: RunningPass | None
    ) -> None:
        """Counts an input with NaN or infinity, unless the model masks them and gives a finite output."""
        if all(tensors.is_finite(output) for output in outputs[:2] if tensors.is_readable(output)):
            return
        if tensors.is_readable(inputs[0]) and not tensors.is_finite(inputs[0]):
            record.non_finite += 1
            place = (running.batches - 1 if running else 0, tensors.first_non_finite_row(inputs[0]))
            record.first_non_finite = record.first_non_finite or place

    def _look_at_input(self, record: CallsRecord, given: Any) -> None:
        if record.count < self._next_looks.get(record.key, 0) or not (
            tensors.is_readable(given) and given.dim()
        ):
            return
        self._next_looks[record.key] = record.count * _LOOK_SPACING if record.count >= _FIRST_LOOKS else 0
        values, means = tensors.summary(
            given, _VALUES_OF_A_LOOK if record.count > 1 else _VALUES_OF_FIRST_LOOK
        )
        is_from_batch = self._passes.is_of_latest_batch(given)
        look = InputRecord(
            record.key, tensors.type_of(given), list(given.shape), values, means, is_from_batch
        )
        self._journal.plan.emit("input", **vars(look))

    def _came_back(self, record: CallsRecord, model: weakref.ref[Any], *gradients: Any) -> None:
        if not self._is_recording():
            return
        record.backwards += 1
        # A program may change its weights by hand, with no optimizer.
        if record.is_in_training_mode:
            self._journal.steps += 1
        if len(self._awaiting) < _MAX_AWAITING_A_STEP:
            self._awaiting[record.key] = (record, model)
        self._journal.touch(record)

    def _stepped(self, optimizer: Any, *arguments: Any) -> None:
        if self._is_recording():
            self._journal.steps += 1
            self._shielded(self._note_step, optimizer)

    def _note_step(self, optimizer: Any) -> None:
        awaiting, self._awaiting = self._awaiting, {}
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        stepped = set(map(id, weights))
        records, models = [], []
        for record, reference in awaiting.values():
            model = reference()
            if model is not None and any(id(weight) in stepped for weight in model.parameters()):
                records.append(record)
                models.append(model)
        for record in records:
            record.steps += 1
            self._journal.touch(record)
        if any(record.live_layers for record in records):
            return
        idle = [record for record in records if record.idle_layers]
        if idle and _learn_in_evaluation_mode(weights, models):
            for record in idle:
                record.idle_steps += 1


def _learn_in_evaluation_mode(weights: list[Any], models: list[Any]) -> bool:
    """Whether every weight that has a gradient belongs to a layer that is in evaluation mode."""
    switched_off = [layer for model in models for layer in model.modules() if not layer.training]
    idle = {id(weight) for layer in switched_off for weight in layer.parameters(recurse=False)}
    with tensors.quietly():
        learning = {id(weight) for weight in weights if weight.grad is not None}
    return bool(learning) and learning <= idle


def _note_nested_call(call: RunningCall, part: Any) -> None:
    call.has_nested_calls = True
    _note_layers(call, part.modules() if _is_compiled(part) else [part])


def _note_layers(call: RunningCall, layers: Iterable[Any]) -> None:
    for layer in layers:
        if kind := kind_of_layer(layer):
            (call.live_layers if layer.training else call.idle_layers).add(kind)


def _is_compiled(model: Any) -> bool:
    """Whether the model is compiled, and so does not show which of its layers run."""
    return "_orig_mod" in model._modules or vars(model).get("_compiled_call_impl") is not None


def _unwrapped(model: Any) -> Any:
    """Returns the model without the wrappers that only compile, average or distribute it."""
    while len(model._modules) == 1 and next(iter(model._modules)) in _WRAPPED:
        (model,) = model._modules.values()
    return model
