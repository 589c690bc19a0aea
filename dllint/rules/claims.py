"""What one root's run proves about another's guesses.

A root is run with unknown arguments. Where some caller ran it with real ones, that run has the last word.
"""

from __future__ import annotations

from dllint.analysis.roots import Run
from dllint.domains.facts import HooksRun, Loader, PickleResult
from dllint.flow.core.evidence import Evidence
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Node


def _key(definition: Definition | Node) -> str:
    return (
        definition.key
        if isinstance(definition, Definition)
        else f"{definition.index}:{definition.definition.key}"
    )


def file_of(claim: str) -> str:
    """Only a root that reaches this file can make the claim."""
    return claim.partition("@")[2]


def called(run: Run) -> str:
    """The claim that this root was also run from a real call."""
    definition = run.root.definition
    if definition is not None and run.root.kind == "forward":
        definition = next((member for member in definition.members if member.name == "forward"), definition)
    return called_by_key(_key(definition) if definition else "")


def called_by_key(key: str) -> str:
    return f"called {key}"


def _root_key(run: Run) -> str:
    return _key(run.root.definition or run.root.module.definitions[0])


def set_up(run: Run) -> str:
    """The claim that this data module was also built by a real call."""
    return f"set up {_root_key(run)}"


def from_a_real_call(run: Run) -> list[str]:
    """The claims of runs that knew this root's arguments."""
    return [called(run), set_up(run)]


def better_informed(run: Run) -> list[str]:
    """The claims of runs that know more of this root's loaders."""
    claims = from_a_real_call(run)
    if any(variant.fills_a_blank for variant in run.variants):
        claims.append(f"configured {_root_key(run)}")
    return claims


def unless_called(run: Run, applies: bool = True) -> list[list[str]]:
    return [[called(run)]] if applies else []


def unless_judged(run: Run, node: Node, evidence: Evidence) -> list[list[str]]:
    """A real call that gets this far overrules what is assumed without one."""
    return [] if evidence.is_seen else [[called(run), f"settled {_key(node)}"]]


def received(cls: Definition | Node, *, with_workers: bool = False) -> str:
    return f"{'sent' if with_workers else 'received'} {_key(cls)}"


def never_starts(loader: Loader, method: str, system: str) -> str:
    return f"no {method} on {system} {_key(loader.node)}"


def claims_of(run: Run) -> set[str]:
    claims = {
        called_by_key(definition.key)
        for definition in run.followed
        if definition is not run.root.definition and not run.ran_out
    }
    if run.variant is not None and not run.ran_out:
        claims.add(f"configured {_root_key(run)}")
    claims.update(f"set up {_key(cls)}" for fact in run.of(HooksRun) for cls in fact.classes)
    claims.update(
        f"settled {_key(node)}" for node in run.settled if node.definition is not run.root.definition
    )
    for pickled in run.of(PickleResult):
        loader = pickled.loader
        if loader is None:
            continue
        claims.update(map(received, pickled.classes))
        if (loader.guard & loader.workers.some & loader.may_spawn).possible:
            claims.update(received(cls, with_workers=True) for cls in pickled.classes)
        for method, guard in (("spawn", loader.may_spawn), ("fork", loader.may_fork)):
            starts = loader.guard & guard
            spared = (name for name, system in run.platform.systems.items() if not starts.meets(system))
            claims.update(never_starts(loader, method, name) for name in spared)
    return claims
