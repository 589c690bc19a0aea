"""Lightning: data modules, the trainer and Fabric."""

from __future__ import annotations

from functools import partial

from dllint.domains.facts import HooksRun, Role
from dllint.domains.loaders import LOADER
from dllint.flow import attributes, callables, calls, construction, containers
from dllint.flow.construction import IS_ASSUMED
from dllint.flow.core.copying import replace
from dllint.flow.core.knowledge import Behaviour, Knowledge
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import MISSING, NONE, Arguments, Class, Const, Function, Method, Object, Value
from dllint.flow.intrinsics.wrappers import PARTIAL
from dllint.index.vocabulary import Topic
from dllint.libraries.torch import loaders, nn
from dllint.libraries.training import (
    frameworks,
    hyperparameters,
    lightning_checkpoints,
    lightning_models,
    lightning_state,
)
from dllint.libraries.training.lightning_state import PACKAGES
from dllint.libraries.training.loaders import run_through
from dllint.syntax.tree import Node

_HAS_ESCAPED = Slot[bool]()
_WAS_SET_UP = Slot[bool]()
_DATA_MODULES = Slot[list[Object]]()

LOADER_HOOKS: dict[str, Role] = {
    "train_dataloader": "train",
    "val_dataloader": "evaluation",
    "test_dataloader": "evaluation",
    "predict_dataloader": "evaluation",
}
# The methods of a model that are called with their inputs already on its device.
MODEL_ENTRIES = ("forward", "training_step", "validation_step", "test_step")
_STAGES = {
    "fit": ("train_dataloader", "val_dataloader"),
    "validate": ("val_dataloader",),
    "test": ("test_dataloader",),
    "predict": ("predict_dataloader",),
}


def note_data_module(m: Machine, module: Object) -> None:
    m.world.memo.setdefault(_DATA_MODULES, []).append(module)


class DataModule(Behaviour):
    topic = Topic.DATA_MODULE
    has_no_other_attributes = True
    is_tracked = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        return None

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        return hyperparameters.save(m, target, arguments) if name == "save_hyperparameters" else None

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        if name in ("save_hyperparameters", "trainer"):
            return attributes.child(m, target, name, node)
        return None

    def escape(self, m: Machine, target: Object, arguments: Arguments) -> None:
        target.memo[_HAS_ESCAPED] = True


class LightningModule(nn.TorchModule):
    def class_attribute(self, m: Machine, cls: Class, name: str, node: Node) -> Value | None:
        if name != "load_from_checkpoint":
            return None
        return m.new(Object(), lightning_checkpoints.Restorer(cls), node)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name == "save_hyperparameters":
            return hyperparameters.save(m, target, arguments)
        if name in ("freeze", "unfreeze"):
            return super().method(
                m, target, "eval" if name == "freeze" else "train", Arguments(arguments.node)
            )
        return super().method(m, target, name, arguments)


def run_hooks(m: Machine, module: Object, stage: Value, hooks: tuple[str, ...], node: Node) -> list[Object]:
    """Calls a module's data hooks in the trainer's order, and gives the loaders."""
    has_hooks = any(callables.method_of(m, module, hook) for hook in hooks)
    if not has_hooks and not isinstance(module.behaviour, DataModule):
        return []
    _set_up(m, module, stage, node)
    loaders = []
    for hook in hooks:
        method = callables.method_of(m, module, hook)
        # With no trainer in sight, its caller may pass anything.
        arguments = construction.unknown_arguments(m, node) if IS_ASSUMED in module.memo else Arguments(node)
        made = m.each(module.attributes.get(hook, MISSING), partial(_call_hook, m, module, method, arguments))
        for found in calls.reachable_nearby(m, [made]):
            if loader := found.state.get(LOADER):
                loader.hook_role = LOADER_HOOKS[hook]
                loaders.append(found)
    return loaders


def _set_up(m: Machine, module: Object, stage: Value, node: Node) -> None:
    """Runs what comes before a module is asked for loaders: its constructor, `prepare_data` and `setup`."""
    attributes.initialise(module)
    module.memo[_WAS_SET_UP] = True
    is_out_of_sight = _HAS_ESCAPED in module.memo or not m.runs_a_program
    if is_out_of_sight and isinstance(module.behaviour, DataModule) and "trainer" not in module.attributes:
        lightning_state.attach_unseen(m, module, node)
    if IS_ASSUMED not in module.memo:
        m.facts.append(
            HooksRun(tuple(cls.definition for cls in callables.own_classes(m, module.cls) if cls.definition))
        )
    if _assigns(m, module, "prepare_data"):
        calls.call_special(m, module, "prepare_data", [], node)
    calls.call_special(m, module, "setup", [stage], node)


def _assigns(m: Machine, module: Object, name: str) -> bool:
    method = callables.method_of(m, module, name)
    return bool(method and method.definition and m.index.summary(method.definition).assigned)


def _call_hook(
    m: Machine, module: Object, method: Function | None, arguments: Arguments, own: Value
) -> Value:
    """Calls a loader hook. `own` is the instance's attribute of that name, which comes before the method."""
    if isinstance(own, Method | Function) or getattr(own, "behaviour", None) is PARTIAL:
        return calls.call(m, own, arguments)
    return calls.call(m, method, arguments.shifted([module])) if method else NONE


def run_remaining_modules(m: Machine) -> None:
    """Runs the hooks of the data modules that no visible trainer took, as one elsewhere will."""
    for module in list(m.world.memo.get(_DATA_MODULES, ())):
        if (
            _WAS_SET_UP not in module.memo
            and IS_ASSUMED not in module.memo
            and m.guard.meets(module.born)
            and module.origin
        ):
            with m.under(m.guard & module.born):
                run_hooks(
                    m, module, m.option(module.origin, "stage", None), tuple(LOADER_HOOKS), module.origin
                )


class _Trainer(Behaviour):
    topic = Topic.TRAINER
    replaces_local_copy = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        lightning_state.keep_arguments(m, target, arguments)
        lightning_models.note_arguments(target, arguments)

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        return lightning_models.model_of(target) if name in ("model", "lightning_module") else None

    def havoc(self, m: Machine, target: Object) -> None:
        calls.havoc(m, lightning_models.model_of(target) or NONE)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name not in _STAGES:
            return None
        node = arguments.node
        for given in list(calls.reachable_nearby(m, arguments.values())):
            with m.under(m.guard & given.born):
                if isinstance(given.behaviour, DataModule):
                    lightning_state.attach(m, target, given, arguments.get(0, "model") or NONE, name, node)
                found = run_hooks(m, given, Const(name), _STAGES[name], node) if given.cls else []
                if LOADER in given.state:
                    found = [given]
                for loader in found:
                    run_through(m, loader, node)
        lightning_models.run_stage(m, target, name, arguments)
        if name == "fit":
            lightning_checkpoints.note_saving(m, target, node)
        others = {key: value for key, value in arguments.keywords.items() if key != "model"}
        return calls.unfollowed(m, replace(arguments, positional=arguments.positional[1:], keywords=others))


def _from_datasets(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """Gives a tuple of loaders in place of the data module, which a trainer takes just as well."""
    keywords = {"num_workers": arguments.get(5, "num_workers") or Const(0)}
    loaders: list[Value] = []
    for position, hook in enumerate(LOADER_HOOKS):
        if dataset := arguments.get(position, hook.replace("dataloader", "dataset")):
            call = Arguments(arguments.node, [dataset], keywords)
            loaders.append(loader := construction.construct_library_object(m, name, _PLAIN_LOADER, call))
            loader.state[LOADER].hook_role = LOADER_HOOKS[hook]
    return containers.new_tuple(m, loaders, arguments.node)


def _trainer_from_arguments(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return construction.construct_library_object(m, name, _Trainer(), arguments)


_PLAIN_LOADER = loaders.LoaderKind(has_own_collate=False)


def register(knowledge: Knowledge) -> None:
    knowledge.function(
        _from_datasets, *(f"{package}.*.from_datasets" for package in PACKAGES), topic=Topic.LOADER
    )
    knowledge.function(
        _trainer_from_arguments,
        *(f"{package}.Trainer.from_argparse_args" for package in PACKAGES),
        topic=Topic.TRAINER,
    )
    for package in PACKAGES:
        knowledge.function(
            lambda m, name, arguments: arguments.get(0, "parent_parser"), f"{package}.*.add_argparse_args"
        )
        knowledge.kind(DataModule(), f"{package}.*.LightningDataModule")
        knowledge.kind(LightningModule(), f"{package}.*.LightningModule")
        knowledge.kind(_Trainer(), f"{package}.*.Trainer")
        knowledge.kind(frameworks.Preparer(), f"{package}.*.Fabric")
    knowledge.about(Topic.TRAINER, ".fit()")
    knowledge.about(Topic.WEIGHTS, ".load_from_checkpoint()")
    knowledge.about(Topic.EVAL, ".freeze()")
    knowledge.about(Topic.TRAIN, ".unfreeze()")
