"""Drafts for the things that a spawned worker cannot receive, shared by LDR101 to LDR106."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from dllint.analysis.roots import Run
from dllint.domains.facts import Hazard, Loader, Shipment
from dllint.domains.loaders.start_methods import forks_by_default
from dllint.flow.core.evidence import SEEN
from dllint.flow.core.guards import NEVER, Guard
from dllint.flow.modules.installed import is_installed
from dllint.rules import claims
from dllint.rules.rule import Draft, Mark, severity_by_default
from dllint.rules.trails import (
    calls_in,
    has_workers,
    loader_marks,
    unless_private,
    unless_spared,
)
from dllint.syntax.tree import Node

_HOIST = "move it to module level, and bind what it captures with `functools.partial`"
_OUTSIDE = "make the package's object on first use in each worker, or run the loader without workers"
_REMEDIES = {
    "lambda": "replace it with a module-level function, and bind what it captures with `functools.partial`",
    "local-function": _HOIST,
    "local-class": "move the class to module level, and pass what it captures to its constructor",
    "renamed": "pass a module-level function under its own name",
    "generator": "store a list, or make the generator where it is used",
    "dict-view": "wrap it in `list(...)`",
    "module": "import the module where it is used, instead of storing it",
    "handle": "make it on first use in each worker, and leave it out in `__getstate__`",
    "main-guard": "define it above `if __name__ == '__main__':`",
    "notebook": "move it to a .py file beside the notebook, and import it",
    "recursive-getattr": "raise AttributeError at once for names that start with two underscores",
    "private-method": "rename it with one leading underscore",
}


def failing_guard(run: Run, shipment: Shipment, hazard: Hazard) -> Guard:
    loader = shipment.loader
    if loader is None:
        return hazard.guard & shipment.may_spawn
    guard = hazard.guard & loader.workers.some & loader.may_spawn
    # Colab and Kaggle run where fork is the default.
    return NEVER if hazard.is_hosted and not guard.meets(forks_by_default(run.platform)) else guard


def check_for(
    is_own: Callable[[Hazard], bool], *, needs_a_loader: bool = False
) -> Callable[[Run], Iterator[Draft]]:
    def check(run: Run) -> Iterator[Draft]:
        for shipment in run.of(Shipment):
            # A bound method takes the dataset along, and with it the same causes.
            first_slots = {hazard.node: hazard.slot for hazard in reversed(shipment.hazards)}
            for hazard in filter(is_own, () if needs_a_loader and not shipment.loader else shipment.hazards):
                is_repeat = first_slots[hazard.node] == "dataset" != hazard.slot and "__self__" in hazard.path
                if not is_repeat and (guard := failing_guard(run, shipment, hazard)).possible:
                    yield _draft(run, shipment, hazard, guard)

    return check


def _message(hazard: Hazard, has_loader: bool, platforms: str) -> str:
    certain, guessed = ("is", "may be") if hazard.access.is_direct else ("holds", "may hold")
    subject = f"`{hazard.access.text}` {certain if hazard.is_certain else guessed} {hazard.description}"
    if hazard.kind == "private-method":
        problem = "which a worker looks up under the wrong name"
    elif hazard.kind == "recursive-getattr":
        problem = "whose `__getattr__` calls itself without end while a worker loads it"
    elif hazard.can_be_pickled:
        place = "in a notebook" if hazard.kind == "notebook" else "under the main guard"
        problem = f"defined {place}, where a worker cannot import it"
    else:
        problem = (
            "a local class that cannot be pickled"
            if hazard.kind == "local-class"
            else "which cannot be pickled"
        )
    loader = "the loader" if has_loader else "any loader with workers"
    return f"{subject}, {problem}, so {loader} fails on {platforms}"


def _marks(hazard: Hazard, shipment: Shipment) -> list[Mark]:
    loader = shipment.loader
    holders = [holder.made_at for holder in hazard.holders if holder.made_at]
    known = (*(loader.stack if loader else ()), *holders)
    marks = calls_in(hazard.stack, "made in this call of `{name}`", besides=known)
    for holder in reversed(hazard.holders):
        marks += [
            Mark(holder.stored_at, "stored here", "stored"),
            Mark(holder.class_name, "an object of this class holds it", "class"),
            Mark(
                holder.made_at if holder.made_at is not holder.class_name else None,
                "that object is made here",
                "holder",
            ),
        ]
    if loader is not None:
        marks += loader_marks(loader, f"sent to this loader's workers as `{hazard.slot}`", shipment.iteration)
    return marks


def _entry_of(hazard: Hazard, loader: Loader | None) -> Node | None:
    """The project's call that makes it; or else the innermost that makes or stores what holds it."""
    holding = (node for holder in reversed(hazard.holders) for node in (holder.made_at, holder.stored_at))
    every = (*reversed(hazard.stack), *holding, loader and loader.node)
    return next((node for node in every if node and not is_installed(node)), None)


def _draft(run: Run, shipment: Shipment, hazard: Hazard, guard: Guard) -> Draft:
    loader = shipment.loader
    despite = []
    if loader is None:
        unless = [[claims.received(cls)] for cls in shipment.classes]
        if hazard.value in shipment.defaults and not unless_private(run):
            despite = [claims.received(cls, with_workers=True) for cls in shipment.classes]
    else:
        unless = unless_spared(run, loader, "spawn", guard)
    is_error = loader is not None and hazard.is_certain and hazard.fails_everywhere
    return Draft(
        hazard.node,
        _message(hazard, loader is not None, run.platform.described(guard)),
        _REMEDIES[hazard.kind],
        severity_by_default(guard) if is_error else "warning",
        _marks(hazard, shipment),
        unless,
        despite,
        detail={"slot": hazard.slot, "path": hazard.path, "kind": hazard.kind, "type": hazard.type_name},
        evidence=has_workers(loader, guard) if loader else SEEN,
        entry=_entry_of(hazard, loader),
        help_outside=_REMEDIES["handle"] if hazard.kind == "handle" else _OUTSIDE,
    )
