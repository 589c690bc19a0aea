"""Pickles a loader's parts as for a worker, so that the worker shares nothing with the program.

A real start moves tensors to shared memory, and hands on locks, shared values and queues. A trial's worker
gets stand-ins for those.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing import connection, heap, reduction, synchronize
from types import FrameType
from typing import Any

from ..imports import unwrapped
from ..plan import NotTried, is_users
from . import copies, trial_confinement
from .confinement import Confined

_MUTEXES = (synchronize.Lock, synchronize.RLock)
_LOCKS = (*_MUTEXES, synchronize.Semaphore, synchronize.BoundedSemaphore)
_STREAMS = (socket.socket, connection.Connection, getattr(connection, "PipeConnection", socket.socket))
_PICKLING_HOOKS = ("__getstate__", "__reduce__", "__reduce_ex__")
_READ_STREAM = "read from a queue, pipe or socket of the program's"


class StandIns:
    """Makes the stand-ins of one trial and keeps them alive, so it must live as long as the worker."""

    def __init__(self) -> None:
        # By id: the stand-ins, and what the trial has made for itself. These travel as they are.
        self._own: dict[int, Any] = {}
        self._storages: dict[int, Any] = {}
        # Those that are made while pickling. How they fare in a real start is what the trial is to show.
        self._temporary: set[int] = set()

    def own(self, value: Any) -> Any:
        self._own[id(value)] = value
        return value

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Puts the stand-ins into the table of reducers, which the program's own picklers inherit too."""
        torch = sys.modules["torch"]
        table: dict[type, Any] = reduction.ForkingPickler._extra_reducers  # type: ignore[attr-defined]
        makers: dict[type, Callable[[Any], Any]] = {
            **dict.fromkeys(_LOCKS, _new_lock),
            **dict.fromkeys(_STREAMS, lambda stream: CutStream()),
            **dict.fromkeys((torch.Tensor, torch.nn.Parameter), _on_cpu),
            heap.Arena: _copied_arena,
            _storage_class(): self._copied_storage,
        }
        usual = {kind: table[kind] for kind in makers if kind in table}
        table.update({kind: self._reducer(make, usual.get(kind)) for kind, make in makers.items()})
        table[torch.default_generator.__class__] = self._reduce_generator
        try:
            yield
        finally:
            for kind in (*makers, torch.default_generator.__class__):
                del table[kind]
            table.update(usual)

    def _reducer(self, make: Callable[[Any], Any], usual: Any) -> Callable[[Any], Any]:
        thread = threading.get_ident()

        def reduce(value: Any) -> Any:
            is_programs = id(value) not in self._own and threading.get_ident() == thread
            stand_in = make(value) if is_programs else value
            if stand_in is not value:
                return _same, (self.own(stand_in),)
            return usual(value) if usual else value.__reduce_ex__(2)

        return reduce

    def _reduce_generator(self, generator: Any) -> Any:
        reduced = generator.__reduce_ex__(2)
        self._temporary.update(part.untyped_storage()._cdata for part in reduced[2] if hasattr(part, "dtype"))
        return reduced

    def _copied_storage(self, storage: Any) -> Any:
        """Makes one copy for all the views of a tensor."""
        if storage._cdata in self._temporary:
            self._temporary.remove(storage._cdata)
            return storage
        if storage._cdata not in self._storages:
            self._storages[storage._cdata] = storage.clone()
        return self._storages[storage._cdata]


def _storage_class() -> type:
    torch = sys.modules["torch"]
    cls: type = getattr(torch, "UntypedStorage", None) or torch.Storage
    return cls


def has_stand_in(value: Any) -> bool:
    """Whether the value can be sent, though its own reducer would share it."""
    return type(value) in (*_LOCKS, *_STREAMS, heap.Arena, _storage_class())


def _same(value: Any) -> Any:
    return value


def _new_lock(lock: Any) -> Any:
    """Makes a like lock for spawn. Where spawn is the default, the program's own can be sent too."""
    inner = lock._semlock
    if isinstance(lock, _MUTEXES):
        value = 1
    elif sys.platform == "darwin":
        # It does not tell a semaphore's value.
        value = 0 if inner._is_zero() else 1
    else:
        value = inner._get_value()
    twin = object.__new__(type(lock))
    spawning = multiprocessing.get_context("spawn")
    synchronize.SemLock.__init__(twin, inner.kind, value, inner.maxvalue, ctx=spawning)
    return twin


def _copied_arena(arena: Any) -> Any:
    """Copies the memory of a `Value` or an `Array`."""
    twin: Any = object.__new__(heap.Arena)
    # In the temporary folder, as on macOS.
    twin._dir_candidates = []
    twin.__init__(arena.size)
    twin.buffer[:] = arena.buffer[:]
    return twin


def _on_cpu(tensor: Any) -> Any:
    with sys.modules["torch"]._C.DisableTorchFunction():
        if tensor.device.type not in ("cpu", "meta"):
            raise NotTried(f"it holds a tensor on {tensor.device}, which a worker would share")
    return tensor


class CutStream:
    """Stands for one end of a queue or a pipe, or for a socket. What is sent to it goes nowhere."""

    def send(self, *arguments: Any) -> None:
        pass

    send_bytes = sendall = close = send

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("__"):
            raise AttributeError(name)
        return _refuse


def _refuse(*arguments: Any, **keywords: Any) -> None:
    trial_confinement.note(f"it would {_READ_STREAM}")
    raise Confined(f"a trial does not {_READ_STREAM}")


@contextlib.contextmanager
def pickling(is_disposable: bool) -> Iterator[None]:
    """In the program's own process, undoes what `__getstate__` and its kin do to their objects."""
    if is_disposable:
        with unwrapped() if copies.is_copy() else contextlib.nullcontext():
            yield
        return
    if sys.getprofile() is not None:
        raise NotTried("a profiler is running, and dllint needs its hook to pickle without a trace")
    watch = _PicklingWatch()
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)
        watch.undo()
        if watch.refusal:
            raise watch.refusal


class _PicklingWatch:
    def __init__(self) -> None:
        self.refusal: NotTried | None = None
        self._before: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}
        self._hooks: list[FrameType] = []

    def __call__(self, frame: FrameType, event: str, argument: Any) -> None:
        name = getattr(argument, "__name__", "") if event == "c_call" else frame.f_code.co_name
        if event == "call" and name in _PICKLING_HOOKS and frame.f_code.co_argcount:
            self._hooks.append(frame)
            state = getattr(frame.f_locals[frame.f_code.co_varnames[0]], "__dict__", None)
            if type(state) is dict:
                self._before.setdefault(id(state), (state, dict(state)))
        elif event == "return" and self._hooks and self._hooks[-1] is frame:
            self._hooks.pop()
        elif event in ("call", "c_call") and name == "close" and self._hooks:
            caller = frame if event == "c_call" else frame.f_back
            if caller is not None and (caller in self._hooks or is_users(caller.f_code.co_filename)):
                # That could not be undone. Raising here keeps the call from happening.
                self.refusal = NotTried(
                    f"its `{self._hooks[-1].f_code.co_name}` closes what the program has open"
                )
                raise self.refusal

    def undo(self) -> None:
        for state, before in self._before.values():
            state.update(before)
            for name in state.keys() - before.keys():
                del state[name]
