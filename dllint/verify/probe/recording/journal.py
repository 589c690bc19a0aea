"""What the parts of the recorder share, and the sending of records that have changed."""

from __future__ import annotations

import itertools
import os
import time
import weakref
from dataclasses import asdict
from multiprocessing import util
from typing import Any, Generic, TypeVar

from ..plan import ProbePlan
from .records import CallsRecord, WatchedLoader

T = TypeVar("T")

# A killed process loses this much of its counts.
_SECONDS_BETWEEN_SENDINGS = 1.0


class Journal:
    def __init__(self, plan: ProbePlan) -> None:
        self.plan = plan
        # How often a `backward` or an optimizer's step has trained a model in this process.
        self.steps = 0
        self._changed: dict[str, CallsRecord | WatchedLoader] = {}
        self._numbers = itertools.count()
        self._due = 0.0
        self._pid = 0

    def new_key(self) -> str:
        return f"{os.getpid()}.{next(self._numbers)}"

    def touch(self, record: CallsRecord | WatchedLoader) -> None:
        if self._pid != os.getpid():
            self._pid = os.getpid()
            # Unlike `atexit`, this also runs in a child of `multiprocessing`.
            util.Finalize(None, self.send, exitpriority=200)
        self._changed[record.key] = record

    def send_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.send()

    def send(self) -> None:
        self._due = time.monotonic() + _SECONDS_BETWEEN_SENDINGS
        while self._changed:
            _, record = self._changed.popitem()
            self.plan.emit("calls" if isinstance(record, CallsRecord) else "loader", **asdict(record))


class ByIdentity(Generic[T]):
    """A note on each of the program's objects, which may define equality and must not be kept alive."""

    def __init__(self) -> None:
        self._notes: dict[int, tuple[Any, T]] = {}

    def get(self, subject: Any) -> T | None:
        found = self._notes.get(id(subject))
        return None if found is None else found[1]

    def put(self, subject: Any, note: T) -> T:
        """Keeps the note, unless the subject has no weak references, as a plain list or dict has not."""
        key, notes = id(subject), self._notes
        try:
            notes[key] = weakref.ref(subject, lambda _: notes.pop(key, None)), note
        except TypeError:
            return note
        return note
