"""What dllint has to say, as plain data."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

Severity = Literal["error", "warning"]

# What a related place is to its finding. Fixes and the verifier find their way by it.
# For LDR101 to LDR106 they run from the cause outwards: "stored", "class" and "holder" for each object,
# innermost first, and then "loader", "workers" and "iteration".
Tag = Literal[
    "step",  # a call that the value passes through
    "stored",  # the assignment target that puts it on an object
    "holder",  # the expression that makes such an object
    "class",  # the name in that object's class statement
    "loader",  # the call that builds a loader
    "workers",  # where the worker count comes from
    "iteration",  # where the loader starts its workers
    "train",  # the expression that builds the training pipeline
    "evaluation",  # the expression that builds the evaluation pipeline
    "augmentation",  # a random step
    "model",  # where a model is made, or moved
    "input",  # where a tensor is made, or moved
    "use",  # the call or operation that goes wrong
    "package",  # any place in an installed package
    "reader",  # the code that reads the config which the finding is in
]

# The keys of a finding's `detail`:
#   argument     LDR101 to LDR106: "dataset", "collate_fn" or "worker_init_fn"
#   path         LDR101 to LDR106: the way to the object in dllint's model, such as `dataset.store.file`
#   kind         LDR101 to LDR106: a `FailureKind`. LDR201: "no-index" or "extra-required".
#   stuck        The captured variables that cannot be pickled either, a line each
#   unsure       The captured variables of which that is not known
#   wraps        For a handle, present if it was opened on another
#   type         For a handle, the dotted name of what opened it
#   method       LDR108: the start method. LDR202: the wanted method. LDR410: "train" or "unfreeze".
#   aspect       LDR301, LDR302: "normalization", "channels", "order", "type" or "size"
#   cpu          LDR401: the side that was left behind, "input" or "model"
#   device       LDR401, LDR402: the source text of the other side's device; empty for a bare `.cuda()`
#   holds        LDR405: "layers" or "more". LDR409: "call", "tensor" or "list".
#   suggestion   LDR501: the nearest keyword
#   error        LDR502: the name of the exception that torch raises
#   cause        The tag of the place that it stems from. Findings that share that place are shown as one.
#   idle option  The worker count is an option that stays 0
#   variant      The label of the guessed config that it was found with
# A finding of a run also has "loaded" (the imported files), "sent" (for LDR107, the definitions that go to
# workers), "local" (captured variables that hold local definitions), "access" ("read" for a read-only
# file) and "obstacle" (why there is no fix).


@dataclass(frozen=True, slots=True)
class Location:
    """A span. The path is absolute; lines and code-point columns count from 1; the end is exclusive."""

    path: str
    cell: int | None
    line: int
    column: int
    end_line: int
    end_column: int

    @property
    def order(self) -> tuple[str, int, int, int]:
        return (self.path, self.cell or 0, self.line, self.column)


@dataclass(frozen=True, slots=True)
class Related:
    location: Location
    message: str
    tag: Tag = "step"


@dataclass(frozen=True, slots=True)
class Edit:
    location: Location
    text: str


@dataclass(frozen=True, slots=True)
class Fix:
    safe: bool
    message: str
    edits: tuple[Edit, ...]


@dataclass(frozen=True, slots=True)
class Verdict:
    status: Literal["confirmed", "refuted", "inconclusive"]
    evidence: Literal["slice", "program", "simulated"]
    detail: str


@dataclass(frozen=True, slots=True)
class Finding:
    """One fault: where to edit, and in `related` the way from there to each loader or use."""

    code: str
    name: str
    severity: Severity
    message: str
    help: str
    location: Location
    related: tuple[Related, ...] = ()
    fix: Fix | None = None
    verdict: Verdict | None = None
    # Lines shown under the excerpt, such as two pipelines side by side.
    notes: tuple[str, ...] = ()
    # Why it has no fix, where others of its kind have one.
    fix_withheld: str | None = None
    # What fixes and the verifier need beyond locations. It is private; the keys are listed above.
    detail: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def path(self) -> str:
        return self.location.path

    @property
    def cell(self) -> int | None:
        return self.location.cell

    @property
    def line(self) -> int:
        return self.location.line

    @property
    def column(self) -> int:
        return self.location.column

    @property
    def order(self) -> tuple[str, int, int, int, str]:
        return (*self.location.order, self.code)

    def places(self, tag: Tag) -> list[Location]:
        return [related.location for related in self.related if related.tag == tag]

    def in_python(self) -> Finding:
        """Moves a finding that lies in a config to its loader, or else to the code that reads the config."""
        if not (readers := self.places("reader")):
            return self
        at = next((place for place in self.places("loader") if place.path.endswith(".py")), readers[0])
        written = Related(self.location, "it is written here", "step")
        message = f"{self.message} (in {os.path.basename(self.path)}:{self.line})"
        return replace(self, location=at, message=message, related=(written, *self.related))


class LoaderError(RuntimeError):
    """A live loader's batches did not come through its workers, or are at fault."""

    def __init__(self, message: str, findings: tuple[Finding, ...] = ()) -> None:
        super().__init__(message)
        self.findings = findings


class NotTriedWarning(RuntimeWarning):
    """A live loader could not be tried without harm to the program, so nothing is known of it."""


# The reason of a loader that fails for something other than its start method.
ANY_START_METHOD = "it raises under any start method"
# In a finding's detail: its cause lies in an installed package.
IN_A_PACKAGE = "in a package"
NO_WORKERS = "it has no workers"
# What a suppression comment names to accept a loader that is unknown.
UNKNOWN_LOADER = "unknown-loader"

RunResult = Literal["failed", "inconclusive", "not tried", "never started", "passed"]


@dataclass(frozen=True, slots=True)
class BuiltLoader:
    """What a run showed of `count` like loaders that were built at one place."""

    kind: str
    dataset: str
    collate: str
    workers: int
    result: RunResult
    reasons: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    count: int = 1

    @property
    def was_tested(self) -> bool:
        return self.result in ("passed", "failed")


@dataclass(frozen=True, slots=True)
class LoaderSummary:
    """What is known of one loader under spawn."""

    location: Location
    workers: str
    dataset: str
    collate: str
    status: Literal["ok", "fails", "unknown"]
    # Why it is unknown, or why nothing can fail.
    reasons: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    # Whether suppression comments cover all that is wrong or unknown.
    accepted: bool = False
    # None unless a program was run.
    built: tuple[BuiltLoader, ...] | None = None
    # It is no loader that was found, but a place that was not read and may hide some.
    is_unread: bool = False

    @property
    def result(self) -> RunResult | None:
        """The worst result that the run gave the loaders of this place."""
        if self.built is None:
            return None
        return min(
            (loader.result for loader in self.built), key=get_args(RunResult).index, default="never started"
        )

    @property
    def passes_gate(self) -> bool:
        return self.status == "ok" or self.accepted


@dataclass(frozen=True, slots=True)
class Check:
    """One question that is asked of a run, or of live loaders."""

    codes: tuple[str, ...]
    question: str
    result: Literal["found", "passed", "suppressed", "not made"]
    # Why it was not made.
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class Coverage:
    """What a run of the program has put to the test."""

    # Those of the source and those of the run, joined.
    loaders: list[LoaderSummary]
    checks: list[Check]

    @property
    def built(self) -> list[BuiltLoader]:
        return [built for loader in self.loaders for built in loader.built or ()]
