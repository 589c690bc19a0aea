"""What Hydra and OmegaConf keep for one process: the resolvers of `${name:...}`, and `HydraConfig`."""

from __future__ import annotations

from dllint.domains.facts import WorkerRun
from dllint.domains.loaders import main_state
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Value, constant
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

# Hydra registers these when it starts, and not when it is imported.
_OF_HYDRA = ("hydra", "now", "python_version")
_HYDRA_STATE = "Hydra's state"
_RESOLVE_FIRST = "call `OmegaConf.resolve` on the config before the workers get it"
# Where each resolver is registered, or None if a spawned worker does that too.
_REGISTERED = Slot[dict[object, Node | None]]()


def note_read(m: Machine, resolver: str, node: Node) -> None:
    """Records that reading an entry runs a resolver, which a spawned worker may lack."""
    registered = m.world.state.get(_REGISTERED, {})
    if resolver in _OF_HYDRA and resolver not in registered:
        main_state.note_need(m, node, _HYDRA_STATE, _RESOLVE_FIRST)
    elif registered_at := registered.get(resolver):
        main_state.note_need(m, node, f"the resolver `{resolver}`", _RESOLVE_FIRST, registered_at)


def _register_resolver(m: Machine, name: str, arguments: Arguments) -> Value | None:
    resolver, registered = constant(arguments.get(0, "name")), m.world.state.get(_REGISTERED, {})
    is_in_main_alone = m.process is None and not m.loading and m.guard.implies(m.is_main)
    place = registered.get(resolver, arguments.node) if is_in_main_alone else None
    m.replace(m.world.state, _REGISTERED, {**registered, resolver: place})
    return NONE


def _read_state(m: Machine, name: str, arguments: Arguments) -> Value | None:
    remedy = "ask for it in the main process, and hand the value to the dataset"
    main_state.note_need(m, arguments.node, _HYDRA_STATE, remedy)
    return m.unknown(arguments.node)


def _is_initialized(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if not isinstance(m.process, WorkerRun):
        return None
    return m.boolean(~main_state.when_spawned(m) & m.question(m.world, "hydra is initialized"))


def _may_set_state(m: Machine, name: str, arguments: Arguments) -> Value | None:
    if isinstance(m.process, WorkerRun):
        m.process.has_unread_start = True
    return None


def register(knowledge: Knowledge) -> None:
    registering = each("omegaconf.*.", "register_new_resolver register_resolver")
    knowledge.function(_register_resolver, *registering, topic=Topic.CONFIG)
    state = "hydra.core.hydra_config.HydraConfig"
    knowledge.function(_read_state, f"{state}.get", "hydra.utils.get_original_cwd")
    knowledge.function(_is_initialized, f"{state}.initialized")
    knowledge.function(_may_set_state, f"{state}.instance", "hydra.core.utils.setup_globals")
