"""What a Lightning trainer holds. A data module that is sent to workers takes all that along.

A `LightningModule` does not: it leaves its trainer out of its pickled state.
"""

from __future__ import annotations

from dllint.domains import access
from dllint.flow import attributes, callables, calls
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import MISSING, NONE, Arguments, Const, Object, Value
from dllint.syntax.tree import Node

PACKAGES = ("lightning", "pytorch_lightning", "lightning_fabric")

# No program can spell this attribute, so no read of it starts the work that is put off.
_STRATEGY = "<strategy>"
_GIVEN = ("callbacks", "logger")
_PICKLABLE = """ModelCheckpoint EarlyStopping LearningRateMonitor TQDMProgressBar RichProgressBar ModelSummary
    Timer TensorBoardLogger CSVLogger WandbLogger"""


class _Base(Behaviour):
    """`Callback` and `Logger`, which hold nothing."""

    has_no_other_attributes = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        return None


def is_an_observer(callback: Object) -> bool:
    """Whether a callback is one of Lightning's own that leave the model as it is."""
    path = callback.type_name.split(".")
    return callback.cls is None and path[0] in PACKAGES and path[-1] in _PICKLABLE.split()


def keep_arguments(m: Machine, trainer: Object, arguments: Arguments) -> None:
    # The strategy is pickled first, so that the callbacks are seen as their hooks leave them.
    trainer.attributes[_STRATEGY] = MISSING
    for name in _GIVEN:
        m.write(trainer.attributes, name, arguments.keywords.get(name, MISSING), trainer.born)
    if arguments.extra is not None and not arguments.keywords.keys() >= set(_GIVEN):
        _hold_unknown(m, trainer, "<arguments>", "its callbacks and loggers are not known", arguments.node)


def _hold_unknown(m: Machine, trainer: Object, slot: str, reason: str, node: Node) -> None:
    trainer.attributes[slot] = m.unknown(node, gap=m.give_up(reason, node))
    access.hide(trainer, slot)


def attach_unseen(m: Machine, module: Object, node: Node) -> None:
    trainer = attributes.child(m, module, "trainer", node)
    _hold_unknown(m, trainer, _STRATEGY, "the trainer that it is given to is not in sight", node)
    m.write(module.attributes, "trainer", trainer, module.born)


def attach(m: Machine, trainer: Object, module: Object, model: Value, stage: str, node: Node) -> None:
    """Gives a data module its trainer.

    The trainer's setup is put off until a worker is sent the trainer, which is rare.
    """
    m.write(module.attributes, "trainer", trainer, module.born)
    strategy = m.new(Object(), Behaviour(), node)
    strategy.attributes["lightning_module"] = model
    m.write(trainer.attributes, _STRATEGY, strategy, trainer.born)
    access.spell(trainer, _STRATEGY, ".strategy")
    access.hide(strategy, "schedulers")
    frame = m.frame

    def set_up() -> None:
        with m.back_at(strategy.born, strategy.stack, None), m.inside(frame):
            callbacks = trainer.attributes.get("callbacks", NONE)
            run_hook(m, callbacks, "setup", [trainer, model, Const(stage)], node)
            if stage == "fit":
                strategy.attributes["schedulers"] = run_hook(m, model, "configure_optimizers", [], node)
                run_hook(m, callbacks, "on_fit_start", [trainer, model], node)

    strategy.pending = set_up


def run_hook(m: Machine, owners: Value, name: str, given: list[Value], node: Node) -> Value:
    def run(owner: Value) -> Value:
        if not isinstance(owner, Object):
            return NONE
        for _, item in getattr(owner, "items", ()):
            m.each(item, run)
        method = callables.method_of(m, owner, name)
        method_node = callables.function_node(m, method) if method else None
        if method is None or method_node is None:
            return NONE
        return calls.run_function(m, method, method_node, Arguments(node, [owner, *given]))

    return m.each(owners, run)


def register(knowledge: Knowledge) -> None:
    for package in PACKAGES:
        knowledge.kind(_Base(), *each(f"{package}.*.", "Callback Logger LightningLoggerBase"))
        knowledge.gives_data.add(True, each(f"{package}.*.", _PICKLABLE))
