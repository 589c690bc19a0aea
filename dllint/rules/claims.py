"""Claims: what one root's run has seen that can overrule another root's diagnostics.

A root is run with unknown arguments. Where some caller ran it with real ones, that run has the last word.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from dllint.analysis.roots import Run
from dllint.domains.facts import HooksRun, Loader, PickleResult
from dllint.flow.core.evidence import Evidence
from dllint.syntax.outline import Definition
from dllint.syntax.sites import Site, site_of
from dllint.syntax.tree import Node

ClaimKind = Literal[
    "called",  # this function was run from a real call
    "set up",  # this data module was built by a real call
    "configured",  # this root was run with a variant of its config
    "settled",  # this operation was reached from a real call, with its devices known
    "received",  # a loader received this dataset class
    "sent",  # a loader received it, with workers that may be spawned
    "no spawn",  # on one system, this loader spawns no worker
    "no fork",  # on one system, this loader forks no worker
]


class Claim(NamedTuple):
    kind: ClaimKind
    # Only a root that reaches this site's file can make the claim.
    subject: Site
    system: str = ""


# A diagnostic is dropped if other roots make all the claims of any one group.
Unless = list[list[Claim]]


def _root_site(run: Run) -> Site:
    return site_of(run.root.definition or run.root.module.definitions[0])


def called(run: Run) -> Claim:
    """The claim that this root was also run from a real call. Nobody makes it of a script."""
    definition = run.root.definition
    if definition is None:
        return Claim("called", Site("", "", 0))
    if run.root.kind == "forward":
        definition = next((member for member in definition.members if member.name == "forward"), definition)
    return Claim("called", site_of(definition))


def set_up(run: Run) -> Claim:
    return Claim("set up", _root_site(run))


def from_a_real_call(run: Run) -> list[Claim]:
    """The claims of runs that knew this root's arguments."""
    return [called(run), set_up(run)]


def better_informed(run: Run) -> list[Claim]:
    """The claims of runs that know more of this root's loaders."""
    claims = from_a_real_call(run)
    if any(variant.fills_a_blank for variant in run.variants):
        claims.append(Claim("configured", _root_site(run)))
    return claims


def unless_called(run: Run, applies: bool = True) -> Unless:
    return [[called(run)]] if applies else []


def unless_judged(run: Run, node: Node, evidence: Evidence) -> Unless:
    """A real call that gets as far as the node overrules what is assumed without one."""
    return [] if evidence.is_seen else [[called(run), Claim("settled", site_of(node))]]


def received(cls: Definition | Node, *, with_workers: bool = False) -> Claim:
    return Claim("sent" if with_workers else "received", site_of(cls))


def never_starts(loader: Loader, method: str, system: str) -> Claim:
    return Claim("no fork" if method == "fork" else "no spawn", site_of(loader.node), system)


def claims_of(run: Run) -> set[Claim]:
    claims: set[Claim] = set()
    if not run.ran_out:
        claims.update(Claim("called", site_of(callee)) for callee in run.followed - {run.root.definition})
        if run.variant is not None:
            claims.add(Claim("configured", _root_site(run)))
    for fact in run.of(HooksRun):
        claims.update(Claim("set up", site_of(cls)) for cls in fact.classes)
    for node in run.settled:
        if node.definition is not run.root.definition:
            claims.add(Claim("settled", site_of(node)))
    for pickled in run.of(PickleResult):
        if pickled.loader is not None:
            claims.update(_about_loader(run, pickled.loader, pickled))
    return claims


def _about_loader(run: Run, loader: Loader, pickled: PickleResult) -> list[Claim]:
    claims = [received(cls) for cls in pickled.classes]
    if (loader.guard & loader.workers.some & loader.may_spawn).possible:
        claims += [received(cls, with_workers=True) for cls in pickled.classes]
    for method, guard in (("spawn", loader.may_spawn), ("fork", loader.may_fork)):
        starts = loader.guard & guard
        for name, system in run.platform.systems.items():
            if not starts.meets(system):
                claims.append(never_starts(loader, method, name))
    return claims
