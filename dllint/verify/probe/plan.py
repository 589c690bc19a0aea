"""What the verifier asks of the probe, and the events that go back."""

from __future__ import annotations

import contextlib
import functools
import json
import linecache
import os
import sys
import sysconfig
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Optional

PLAN_VARIABLE = "DLLINT_PROBE_PLAN"
# Set for the workers of a trial: the folder that takes their output.
TRIAL_VARIABLE = "DLLINT_PROBE_TRIAL"
EVENTS_SUFFIX = ".events"
# In the scratch folder. Its name is short, as the paths of sockets have a limit.
TEMPORARY_FOLDER = "t"

# The verifier asks for something by making a file of that name in the run's folder.
# Stop at a batch at which no file is open for writing.
FINISH = "finish"
# Stop at the next batch.
STOP = "stop"
# Give up all experiments too.
ABANDON = "abandon"
# No batch has come, so stop as at Ctrl-C.
INTERRUPT = "interrupt"
# The probe touches this file for as long as a harsher step would cut a write short.
HOLD = "hold"
_HOLD_SECONDS = 2.0

# A file, a line, and the column where the call ends, if Python tells it.
CallSite = tuple[str, int, Optional[int]]

PROBE_FOLDER = os.path.dirname(os.path.realpath(__file__))
# The probe runs alone, or as a part of dllint, which may be a checkout.
_OWN_FOLDER = (
    os.path.dirname(os.path.dirname(PROBE_FOLDER)) if __name__.startswith("dllint.") else PROBE_FOLDER
)


class NotTried(Exception):
    """An experiment cannot be made without harm to the program. The text says why."""


class OutOfTime(NotTried):
    pass


def is_held(folder: str) -> bool:
    """Whether some process of a run has just asked not to be cut short."""
    try:
        return time.time() - os.path.getmtime(os.path.join(folder, HOLD)) < _HOLD_SECONDS
    except OSError:
        return False


@functools.cache
def real_path(path: str) -> str:
    """Spells a path for comparing only. The disks of macOS ignore case, though `normcase` there does not."""
    real = os.path.normcase(os.path.realpath(path))
    return real.lower() if sys.platform == "darwin" else real


@functools.cache
def is_users(file: str) -> bool:
    """Whether the file is outside the standard library, installed packages and dllint."""
    if file.startswith("<"):
        return file.startswith("<ipython")
    others = tuple(real_path(folder) + os.sep for folder in (_OWN_FOLDER, sysconfig.get_path("stdlib")))
    return not is_installed(file) and not real_path(file).startswith(others)


def is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(real_path(file).split(os.sep))


@dataclass(frozen=True)
class SourceRange:
    """A piece of source. Columns are in UTF-8 bytes from 0, as code objects give them."""

    path: str
    # The class name of its syntax node.
    kind: str
    line: int
    end_line: int
    end_column: int
    # The lines of its statement; of a compound statement, only the header.
    first: int
    last: int
    # Its source, if it is an expression or a simple statement.
    text: str
    # The source of the call that it is an argument of.
    call: str
    # What it defines, the keyword that it is or is given to, or the last name of what it calls.
    name: str
    # What its statement assigns to.
    target: str
    # In a notebook, the lines of the cell: a kernel runs it under a made-up file name.
    cell: list[str] | None

    def in_file(self, file: str) -> bool:
        if self.cell is None:
            return real_path(file) == real_path(self.path)
        own = "".join(self.cell[self.line - 1 : self.line]).strip()
        return is_users(file) and linecache.getline(file, self.line).strip() == own

    def holds(self, file: str, line: int) -> bool:
        return self.line <= line <= self.end_line and self.in_file(file)

    def statement_holds(self, file: str, line: int) -> bool:
        return self.first <= line <= self.last and self.in_file(file)


@dataclass(frozen=True)
class Prediction:
    """A finding as the probe reads it: what is to go wrong, and where."""

    number: int
    code: str
    severity: str
    detail: dict[str, str]
    place: SourceRange
    related: list[tuple[str, SourceRange]]

    def places(self, role: str) -> list[SourceRange]:
        return [place for own, place in self.related if own == role]


@dataclass
class ProbePlan:
    predictions: list[Prediction]
    # A folder that the verifier removes afterwards, and the one inside it that belongs to this run.
    scratch: str
    folder: str
    deadline: float
    timeout: float
    start_method: str
    # A slice is confined to `scratch`. Only its predictions are tested, and its own failures are no findings.
    is_slice: bool = False
    # Whether to pretend a GPU, if there is none.
    simulate: bool = False
    # Whether a loader that has no workers is tried with one.
    lend_worker: bool = False
    # Whether to record what loaders give and models get.
    observe: bool = False
    # Each pass over a loader ends after this many batches.
    batches: int | None = None

    def time_left(self) -> float:
        return self.deadline - time.time()

    def is_abandoned(self) -> bool:
        return self.is_asked(ABANDON)

    def is_asked(self, request: str) -> bool:
        return os.path.exists(os.path.join(self.folder, request))

    def emit(self, event: str, **fields: Any) -> None:
        line = json.dumps({"event": event, "pid": os.getpid(), "sent": time.time(), **fields}) + "\n"
        # A file for each thread, as appending is not atomic on Windows.
        name = f"{os.getpid()}-{threading.get_ident()}{EVENTS_SUFFIX}"
        with contextlib.suppress(OSError), open(os.path.join(self.folder, name), "ab") as stream:
            stream.write(line.encode())

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """Asks the verifier not to stop the program yet, as more may be found."""
        self.emit("busy")
        try:
            yield
        finally:
            self.emit("idle")


def write_plan(plan: ProbePlan, path: str) -> None:
    with open(path, "w", encoding="utf-8") as stream:
        json.dump(asdict(plan), stream)


def read_plan(path: str) -> ProbePlan:
    with open(path, encoding="utf-8") as stream:
        data = json.load(stream)
    for prediction in data["predictions"]:
        prediction["place"] = SourceRange(**prediction["place"])
        prediction["related"] = [(role, SourceRange(**place)) for role, place in prediction["related"]]
    data["predictions"] = [Prediction(**prediction) for prediction in data["predictions"]]
    return ProbePlan(**data)
