"""Hugging Face's `TrainingArguments`, as far as they bear on loaders."""

from __future__ import annotations

from functools import partial

from dllint.flow import attributes
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import MISSING, Arguments, Const, Object, Symbol, Value, is_none
from dllint.index.vocabulary import Topic
from dllint.syntax.tree import Node

_DEFAULTS = {
    "dataloader_num_workers": 0,
    "dataloader_persistent_workers": False,
    "dataloader_prefetch_factor": None,
    "dataloader_multiprocessing_context": None,
    "dataloader_drop_last": False,
    "per_device_eval_batch_size": 8,
    "eval_strategy": "no",
    "eval_on_start": False,
}
_NEED_WORKERS = ("dataloader_persistent_workers", "dataloader_prefetch_factor")
# For each setter, the fields that it sets, with the position and name of their parameters.
_SETTERS: dict[str, dict[str, tuple[int | None, str]]] = {
    "set_dataloader": {
        "per_device_eval_batch_size": (1, "eval_batch_size"),
        "dataloader_drop_last": (2, "drop_last"),
        "dataloader_num_workers": (3, "num_workers"),
        "dataloader_persistent_workers": (5, "persistent_workers"),
        "dataloader_prefetch_factor": (6, "prefetch_factor"),
        "dataloader_multiprocessing_context": (7, "multiprocessing_context"),
    },
    "set_evaluate": {"eval_strategy": (0, "strategy"), "per_device_eval_batch_size": (2, "batch_size")},
    "set_testing": {"per_device_eval_batch_size": (0, "batch_size")},
}


def _unstated(m: Machine, field: str, arguments: Arguments) -> Value:
    """The value of a field that the call leaves out. An unknown `**kwargs` makes it an option."""
    default = Const(_DEFAULTS[field], arguments.node)
    if arguments.extra is None:
        return default
    if field in arguments.extra.attributes:
        return arguments.extra.attributes[field]
    if field == "dataloader_num_workers" and not arguments.keywords.keys().isdisjoint(_NEED_WORKERS):
        return m.unknown(arguments.node, field)
    # Any other start method than the usual one would be a guess.
    return default if field.endswith("context") else m.option(arguments.node, field, default)


class _TrainingArguments(Behaviour):
    topic = Topic.OPTION
    is_tracked = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        target.attributes.update(arguments.keywords)
        if older := arguments.keywords.get("evaluation_strategy"):
            target.attributes.setdefault("eval_strategy", older)
        for field in _DEFAULTS:
            given = target.attributes.get(field, MISSING)
            target.attributes[field] = m.present(given, partial(_unstated, m, field, arguments))

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        for field, (position, parameter) in _SETTERS.get(name, {}).items():
            given = arguments.get(position, parameter) or MISSING
            value = m.present(given, partial(_unstated, m, field, arguments))
            attributes.set_attribute(m, target, field, value, arguments.node_of(position, parameter))
        return target if name.startswith("set_") else None


def read(m: Machine, settings: Value, field: str, node: Node) -> Value:
    """A field of a trainer's `args`, which may be None or unknown."""

    def of(alternative: Value) -> Value:
        if is_none(alternative) or (isinstance(alternative, Symbol) and field.endswith("context")):
            return Const(_DEFAULTS[field], node)
        value = attributes.get_attribute(m, alternative, field, node)
        if isinstance(value, Symbol) and value.parent == (alternative, field) and value.default is None:
            value.default, value.is_option = Const(_DEFAULTS[field], alternative.origin or node), True
        return value

    return m.each(settings, of)


def register(knowledge: Knowledge) -> None:
    knowledge.kind(
        _TrainingArguments(),
        *each("transformers.*.", "TrainingArguments Seq2SeqTrainingArguments"),
        "trl.*.SFTConfig",
    )
