"""The related places that rules about loaders share."""

from __future__ import annotations

from dllint.analysis.roots import Run
from dllint.domains import hints
from dllint.domains.facts import Iteration, Loader
from dllint.flow.core.evidence import SEEN, Evidence, assumed
from dllint.flow.core.guards import Guard
from dllint.flow.core.values import Stack, written_calls
from dllint.rules import claims
from dllint.rules.rule import RelatedSite, related_at

_MAX_CALLS = 3


def calls_in(stack: Stack, message: str, *, besides: Stack = ()) -> list[RelatedSite]:
    """The calls on a stack, innermost first."""
    calls = [(node, name) for node, name in written_calls(stack) if node not in besides]
    related = [
        related_at(node, message.format(name=name)) for node, name in calls if not hints.is_entry_point(name)
    ]
    return related[:_MAX_CALLS]


def loader_trail(loader: Loader, message: str, iteration: Iteration | None = None) -> list[RelatedSite]:
    related = [
        related_at(loader.node, message, "loader"),
        *calls_in(loader.stack, "built in this call of `{name}`"),
    ]
    if loader.workers.some.possible:
        related.append(
            related_at(
                loader.workers.origin, f"its number of workers: {loader.workers.description}", "workers"
            )
        )
        if iteration is not None:
            related.append(related_at(iteration.node, "its workers start here", "iteration"))
    return related


def has_workers(loader: Loader, guard: Guard) -> Evidence:
    known = guard & loader.workers.is_known
    is_seen = known.by_default if guard.by_default else known.possible
    return SEEN if is_seen else assumed("the loader has workers")


def unless_private(run: Run) -> claims.Unless:
    """Anyone may give a public function workers; a private one has only its visible callers."""
    definition = run.root.definition
    return claims.unless_called(run, definition is not None and definition.is_private)


def unless_spared(run: Run, loader: Loader, method: str, failing: Guard) -> claims.Unless:
    """The claims that a caller spares one of the failing systems such workers.

    That caller's run then says what fails.
    """
    systems = (name for name, system in run.platform.systems.items() if failing.meets(system))
    spared = [[claims.called(run), claims.never_starts(loader, method, name)] for name in systems]
    if run.root.kind == "data-module" and not failing.by_default:
        # It takes a caller to give this one workers, and a real caller has been run.
        spared.append([claims.set_up(run)])
    return [*spared, *unless_private(run)]
