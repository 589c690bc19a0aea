"""Diagnostics for the things that a spawned worker cannot receive, shared by LDR101 to LDR106."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from dllint.analysis.roots import Run
from dllint.domains import handles
from dllint.domains.facts import Loader, PickleFailure, PickleResult
from dllint.domains.loaders.start_methods import forks_by_default
from dllint.flow.core.evidence import SEEN
from dllint.flow.core.guards import NEVER, Guard
from dllint.flow.modules.installed import is_installed
from dllint.rules import claims
from dllint.rules.rule import Diagnostic, RelatedSite, related_at, severity_by_default
from dllint.rules.trails import (
    calls_in,
    has_workers,
    loader_trail,
    unless_private,
    unless_spared,
)
from dllint.syntax.sites import Site, site_of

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


def failing_guard(run: Run, pickled: PickleResult, failure: PickleFailure) -> Guard:
    loader = pickled.loader
    if loader is None:
        return failure.guard & pickled.may_spawn
    guard = failure.guard & loader.workers.some & loader.may_spawn
    # Colab and Kaggle run where fork is the default.
    return NEVER if failure.is_hosted and not guard.meets(forks_by_default(run.platform)) else guard


def check_for(
    is_own: Callable[[PickleFailure], bool], *, needs_a_loader: bool = False
) -> Callable[[Run], Iterator[Diagnostic]]:
    def check(run: Run) -> Iterator[Diagnostic]:
        for pickled in run.of(PickleResult):
            if needs_a_loader and pickled.loader is None:
                continue
            # A bound method takes the dataset along, and with it the same causes.
            first_slots = {failure.node: failure.argument for failure in reversed(pickled.failures)}
            for failure in filter(is_own, pickled.failures):
                is_repeat = (
                    first_slots[failure.node] == "dataset" != failure.argument and "__self__" in failure.path
                )
                if not is_repeat and (guard := failing_guard(run, pickled, failure)).possible:
                    yield _diagnostic(run, pickled, failure, guard)

    return check


def _message(failure: PickleFailure, has_loader: bool, platforms: str) -> str:
    certain, guessed = ("is", "may be") if failure.access.is_direct else ("holds", "may hold")
    subject = f"`{failure.access.text}` {certain if failure.is_certain else guessed} {failure.description}"
    if failure.kind == "private-method":
        problem = "which a worker looks up under the wrong name"
    elif failure.kind == "recursive-getattr":
        problem = "whose `__getattr__` calls itself without end while a worker loads it"
    elif failure.can_be_pickled:
        place = "in a notebook" if failure.kind == "notebook" else "under the main guard"
        problem = f"defined {place}, where a worker cannot import it"
    elif failure.kind == "local-class":
        problem = "a local class that cannot be pickled"
    else:
        problem = "which cannot be pickled"
    loader = "the loader" if has_loader else "any loader with workers"
    return f"{subject}, {problem}, so {loader} fails on {platforms}"


def _trail(failure: PickleFailure, pickled: PickleResult) -> list[RelatedSite]:
    loader = pickled.loader
    holders = [holder.made_at for holder in failure.holders if holder.made_at]
    known = (*(loader.stack if loader else ()), *holders)
    related = calls_in(failure.stack, "made in this call of `{name}`", besides=known)
    for holder in reversed(failure.holders):
        related += [
            related_at(holder.stored_at, "stored here", "stored"),
            related_at(holder.class_name, "an object of this class holds it", "class"),
            related_at(
                holder.made_at if holder.made_at is not holder.class_name else None,
                "that object is made here",
                "holder",
            ),
        ]
    if loader is not None:
        related += loader_trail(
            loader, f"sent to this loader's workers as `{failure.argument}`", pickled.iteration
        )
    return related


def _entry_of(failure: PickleFailure, loader: Loader | None) -> Site | None:
    """The project's call that makes the value, or else the innermost that makes or stores its holder."""
    holding = (node for holder in reversed(failure.holders) for node in (holder.made_at, holder.stored_at))
    every = (*reversed(failure.stack), *holding, loader and loader.node)
    return next((site_of(node) for node in every if node and not is_installed(node)), None)


def _diagnostic(run: Run, pickled: PickleResult, failure: PickleFailure, guard: Guard) -> Diagnostic:
    loader = pickled.loader
    despite = []
    if loader is None:
        unless = [[claims.received(cls)] for cls in pickled.classes]
        if failure.value in pickled.defaults and not unless_private(run):
            despite = [claims.received(cls, with_workers=True) for cls in pickled.classes]
    else:
        unless = unless_spared(run, loader, "spawn", guard)
    is_error = loader is not None and failure.is_certain and failure.fails_everywhere
    return Diagnostic(
        site_of(failure.node),
        _message(failure, loader is not None, run.platform.described(guard)),
        _REMEDIES[failure.kind],
        severity_by_default(guard) if is_error else "warning",
        _trail(failure, pickled),
        unless,
        despite,
        detail={
            "argument": failure.argument,
            "path": failure.path,
            "kind": failure.kind,
            "type": failure.type_name,
            **handles.wrapping_of(failure.value),
            "stuck": "\n".join(failure.stuck),
            "unsure": "\n".join(failure.unsure),
        },
        evidence=has_workers(loader, guard) if loader else SEEN,
        entry=_entry_of(failure, loader),
        help_outside=_REMEDIES["handle"] if failure.kind == "handle" else _OUTSIDE,
    )
