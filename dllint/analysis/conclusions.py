"""Facts that can be drawn only once a root has run to its end."""

from __future__ import annotations

from dataclasses import replace

from dllint.analysis import roles, workers
from dllint.domains import models
from dllint.domains.arrays import PLACEMENT
from dllint.domains.data import sampling
from dllint.domains.facts import Iteration, Loader, PlainLayers, SampledIteration
from dllint.domains.loaders import SHUFFLES, apply_start_method
from dllint.domains.models import PARENTS, Model
from dllint.flow import callables, calls, unasked
from dllint.flow.core.guards import NEVER
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import MISSING, Function, Items, Object, Table
from dllint.syntax.tree import Assign, Call, Name, Node, walk


def send_remaining_loaders(m: Machine) -> None:
    """Starts the workers of each loader that was never seen iterated, as unseen code may do."""
    for loader in [fact for fact in m.facts if isinstance(fact, Loader)]:
        guard = loader.guard & m.alive
        if not loader.was_sent and guard.possible:
            with m.under(guard):
                if _is_only_measured(m, loader):
                    loader.workers = replace(loader.workers, some=NEVER, several=NEVER)
                if loader.hook_role:
                    # A trainer counts the batches first.
                    unasked.take_length(m, loader.target, loader.node)
                sampling.begin_epoch(m, loader, loader.node)
                apply_start_method(m, loader)
                workers.send(m, loader, None)


def _is_only_measured(m: Machine, loader: Loader) -> bool:
    """Whether the loader goes to a local variable, of which only the length is ever taken."""
    definition = loader.node.definition
    if (
        definition.kind != "def"
        or not isinstance(definition.parsed, list)
        or "len()" not in loader.target.children
    ):
        return False
    nodes = list(walk(definition.parsed))
    targets = next(
        (node.targets for node in nodes if isinstance(node, Assign) and node.value is loader.node), []
    )
    measured = _arguments_of_len(m, nodes)
    if len(targets) != 1 or not isinstance(variable := targets[0], Name) or "global" in definition.words:
        return False
    return all(
        node in (variable, *measured) for node in nodes if isinstance(node, Name) and node.id == variable.id
    )


def _arguments_of_len(m: Machine, nodes: list[Node]) -> list[Node]:
    return [
        given.value
        for node in nodes
        if isinstance(node, Call) and m.index.library_name(node.function) == "builtins.len"
        for given in node.arguments
    ]


def note_sampled_iterations(m: Machine) -> None:
    for started in [fact for fact in m.facts if isinstance(fact, Iteration)]:
        loader = started.loader
        with m.under(started.guard):
            given = [loader.arguments.get(name, MISSING) for name in ("sampler", "batch_sampler")]
            inner = [found.attributes.get("sampler", MISSING) for found in calls.reachable_nearby(m, given)]
            for guard, sampler in [
                alternative for value in given + inner for alternative in m.alternatives(value)
            ]:
                if isinstance(sampler, Object) and sampler.origin and SHUFFLES in sampler.memo:
                    role, when = roles.role_of_loader(m, loader), guard & sampler.memo[SHUFFLES]
                    m.facts.append(SampledIteration(started, role, sampler.origin, when))


def note_plain_containers(m: Machine, model: Object) -> None:
    """Records the lists and dicts in which a module keeps layers with weights."""
    classes = callables.own_classes(m, model.cls)
    methods = {
        name: callables.members_of(m, member)
        for cls in reversed(classes)
        for name in callables.member_names(cls)
        if isinstance(member := callables.class_member(m, cls, name), Function)
    }
    for name, value in model.attributes.items():
        for guard, held in m.alternatives(value):
            if not isinstance(held, Items | Table) or held.origin is None:
                continue
            with m.under(guard):
                if any(_is_loose_layer(m, found) for found in calls.reachable_nearby(m, [held])):
                    stored = next(
                        (node for stored, node, _ in model.stores.get(name, ()) if stored is held), None
                    )
                    kind = "dict" if isinstance(held, Table) else "list"
                    is_pure = _holds_only_layers(m, held)
                    m.facts.append(
                        PlainLayers(held.origin, kind, name, stored, classes[0].origin, methods, is_pure)
                    )


def _holds_only_layers(m: Machine, held: Items | Table) -> bool:
    parts = [item for _, item in (held.items if isinstance(held, Items) else held.loose)]
    parts += held.entries.values() if isinstance(held, Table) else ()
    alternatives = [
        alternative for part in parts for alternative in m.possible_values(part) if alternative is not MISSING
    ]
    is_whole = not held.gap and not (isinstance(held, Table) and held.source)
    return is_whole and all(
        isinstance(getattr(alternative, "behaviour", None), Model) for alternative in alternatives
    )


def _is_loose_layer(m: Machine, layer: Object) -> bool:
    is_free = not layer.memo.get(PARENTS) and PLACEMENT not in layer.state
    return isinstance(layer.behaviour, Model) and is_free and models.has_weights(m, layer)
