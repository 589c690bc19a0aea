"""What a Lightning trainer does to a model: it keeps each module's mode, and leaves the model on the CPU."""

from __future__ import annotations

import re
from dataclasses import dataclass

from dllint.domains import models
from dllint.domains.arrays import UNKNOWN_PLACEMENT, Placement
from dllint.domains.models import model_changes, model_devices, model_modes
from dllint.flow import attributes, callables, calls
from dllint.flow.core.guards import ALWAYS, Guard
from dllint.flow.core.knowledge import each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    FALSE,
    MISSING,
    NONE,
    Arguments,
    Function,
    Items,
    Object,
    Value,
    constant,
    is_none,
)
from dllint.index.vocabulary import Topic
from dllint.libraries.training import lightning_state

# The keywords of Lightning 2. Any other means an older version, which treats modes and devices differently.
TRAINER_KEYWORDS = frozenset(
    each(
        "",
        """accelerator strategy devices num_nodes precision logger callbacks fast_dev_run max_epochs
        min_epochs max_steps min_steps max_time limit_train_batches limit_val_batches limit_test_batches
        limit_predict_batches overfit_batches val_check_interval check_val_every_n_epoch
        num_sanity_val_steps log_every_n_steps enable_checkpointing enable_progress_bar
        enable_model_summary accumulate_grad_batches gradient_clip_val gradient_clip_algorithm
        deterministic benchmark inference_mode use_distributed_sampler profiler detect_anomaly barebones
        plugins sync_batchnorm reload_dataloaders_every_n_epochs default_root_dir enable_autolog_hparams
        model_registry""",
    )
)
# Other strategies shard the model, or train a copy of it in another process.
_PLAIN_STRATEGY = re.compile(r"auto|ddp(_find_unused_parameters_(true|false))?")
# The methods of a model or a callback that Lightning calls.
_HOOK = re.compile(
    r"on_\w+|configure_\w+|\w+_(step|dataloader)|forward|backward|setup|teardown|prepare_data"
    r"|optimizer_zero_grad|transfer_batch_to_device"
)
# Only these hooks run after the model is back on the CPU.
_LAST_HOOK = re.compile(r"on_fit_end|teardown")

# A trainer's arguments, if they are all in sight and are Lightning 2's; and the model that it last ran.
_ARGUMENTS = Slot[Arguments]()
_MODEL = Slot[Value]()


@dataclass(frozen=True)
class FitCall:
    """A model goes to `fit`, and no hook of its own or of a callback switches it to training."""

    model: Object
    mode: Value
    # The parts that have been switched by themselves, and are not in evaluation mode.
    training_parts: tuple[Object, ...]
    arguments: Arguments
    guard: Guard


def note_arguments(trainer: Object, arguments: Arguments) -> None:
    is_in_sight = not (arguments.positional or arguments.has_spread or arguments.extra)
    if is_in_sight and arguments.keywords.keys() <= TRAINER_KEYWORDS:
        trainer.memo[_ARGUMENTS] = arguments


def plain_arguments(m: Machine, trainer: Object) -> Arguments | None:
    """A trainer's arguments, if it is known to run the whole model in this process."""
    arguments = trainer.memo.get(_ARGUMENTS)
    if arguments is None or "plugins" in arguments.keywords:
        return None
    strategies = m.possible_values(arguments.keywords.get("strategy", MISSING))
    names = (str(constant(strategy)) for strategy in strategies if strategy is not MISSING)
    return arguments if all(map(_PLAIN_STRATEGY.fullmatch, names)) else None


def model_of(trainer: Object) -> Value | None:
    return trainer.state.get(_MODEL)


def callbacks_of(m: Machine, trainer: Object) -> list[Value]:
    """A trainer's callbacks. A list whose items are not all known is given as one value."""
    found: list[Value] = []
    for given in m.possible_values(trainer.attributes.get("callbacks", MISSING)):
        if isinstance(given, Items) and given.is_exact:
            found += [alternative for _, item in given.items for alternative in m.possible_values(item)]
        elif given is not MISSING and not is_none(given):
            found.append(given)
    return found


def run_stage(m: Machine, trainer: Object, stage: str, arguments: Arguments) -> None:
    """Applies `fit`, `test` or the like to the given model, or else to the trainer's last one."""
    given = arguments.get(0, "model")
    model = model_of(trainer) if given is None or is_none(given) else m.each(given, models.as_model)
    if model is None:
        return
    m.write(trainer.state, _MODEL, model, trainer.born, NONE)
    if stage == "fit":
        m.world.memo[models.HAS_OPTIMIZER] = True
    for guard, alternative in m.alternatives(model):
        with m.under(guard):
            if (
                isinstance(alternative, Object)
                and alternative.cls
                and isinstance(alternative.behaviour, models.Model)
            ):
                _run_model(m, trainer, stage, alternative, arguments)
            else:
                calls.havoc(m, alternative)


def _run_model(m: Machine, trainer: Object, stage: str, model: Object, arguments: Arguments) -> None:
    owners = _owners_of_hooks(m, trainer, model)
    if stage == "fit":
        model.memo.setdefault(models.FITTED_AT, m.tick())
    if owners is None:
        model_changes.forget(m, model)
        return
    has_own_switch = any(callables.method_of(m, model, name) for name in ("train", "eval"))
    hooks = [(owner, hook) for owner in owners for hook in hooks_of(m, owner)]
    if has_own_switch or _any_reaches(m, hooks, Topic.TRAIN):
        model_modes.may_switch(m, model, MISSING)
    elif stage == "fit":
        _note_fit(m, model, arguments)
    if _any_reaches(m, hooks, Topic.EVAL):
        model_modes.may_switch(m, model, FALSE)
    _move_back(m, trainer, model, hooks, arguments)


def _any_reaches(m: Machine, hooks: list[tuple[Object, Function]], topics: Topic) -> bool:
    return any(may_reach(m, owner, hook, topics) for owner, hook in hooks)


def _note_fit(m: Machine, model: Object, arguments: Arguments) -> None:
    parts = model_modes.parts_with_a_mode(m, model)
    training = tuple(part for part in parts if constant(model_modes.mode_of(m, part)) is not False)
    m.facts.append(FitCall(model, model_modes.mode_of(m, model), training, arguments, m.guard))


def _move_back(
    m: Machine, trainer: Object, model: Object, hooks: list[tuple[Object, Function]], arguments: Arguments
) -> None:
    """A stage ends with the model on the CPU, unless a strategy or a late hook may put it elsewhere."""
    last = [(owner, hook) for owner, hook in hooks if _LAST_HOOK.fullmatch(hook.name)]
    may_be_moved = _any_reaches(m, last, Topic.MOVE)
    is_on_cpu = plain_arguments(m, trainer) is not None and not may_be_moved
    # A constructor that was put off must not move it afterwards.
    constructor = callables.method_of(m, model, "__init__")
    if constructor is not None and may_reach(m, model, constructor, Topic.MOVE):
        attributes.initialise(model)
    model_devices.move(
        m, model, Placement(cpu=ALWAYS, made_at=arguments.node) if is_on_cpu else UNKNOWN_PLACEMENT
    )


def _owners_of_hooks(m: Machine, trainer: Object, model: Object) -> list[Object] | None:
    """The model and the project's callbacks. None if code that cannot be read may have hooks too."""
    if _ARGUMENTS not in trainer.memo or callables.method_of(m, model, "configure_callbacks"):
        return None
    owners = []
    for owner in (model, *callbacks_of(m, trainer)):
        if not isinstance(owner, Object):
            return None
        if owner.cls is not None and not callables.unread_base(m, owner.cls):
            owners.append(owner)
        elif not lightning_state.is_an_observer(owner):
            return None
    return owners


def hooks_of(m: Machine, owner: Object, pattern: re.Pattern[str] = _HOOK) -> list[Function]:
    names = {name for cls in callables.own_classes(m, owner.cls) for name in callables.member_names(cls)}
    methods = (callables.method_of(m, owner, name) for name in sorted(filter(pattern.fullmatch, names)))
    return [method for method in methods if method is not None]


def may_reach(m: Machine, owner: Object, method: Function, topics: Topic) -> bool:
    """Whether a method can reach these topics. A local class's can reach what its enclosing code does."""
    if method.definition is None:
        return bool(method.node and m.index.reaches(method.node.definition, topics))
    return m.index.reaches_on(owner.cls.definition if owner.cls else None, method.definition, topics)
