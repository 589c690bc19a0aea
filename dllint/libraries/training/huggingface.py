"""Hugging Face: the `Trainer`, which builds its own loaders, Accelerate and `datasets`."""

from __future__ import annotations

from dllint.domains import access
from dllint.domains.arrays import Traits, devices, new_array
from dllint.domains.data import datasets
from dllint.domains.facts import Role
from dllint.domains.loaders import LOADER, hand_over
from dllint.flow import attributes, calls, construction, containers, unasked
from dllint.flow.core.conditions import assume_true, equals, truth
from dllint.flow.core.guards import ALWAYS, NEVER, Guard, any_of
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    FALSE,
    MISSING,
    NONE,
    Arguments,
    External,
    Object,
    Symbol,
    Table,
    Value,
    is_none,
    usual_text,
)
from dllint.index.vocabulary import Topic
from dllint.libraries.torch.loaders import LoaderKind
from dllint.libraries.training import frameworks, training_arguments
from dllint.libraries.training.loaders import run_through
from dllint.syntax.tree import Node

# The call that made a trainer, and whether it has been asked for a loader.
_MADE_AT = Slot[Node]()
_WAS_USED = Slot[bool]()
# All the trainers of a run.
_TRAINERS = Slot[list[Object]]()

_POSITIONAL = ("model", "args", "data_collator", "train_dataset", "eval_dataset")
_PREPROCESSORS = """AutoTokenizer PreTrainedTokenizerFast BertTokenizer BertTokenizerFast RobertaTokenizer
    GPT2Tokenizer GPT2TokenizerFast DistilBertTokenizer AutoProcessor AutoImageProcessor AutoFeatureExtractor
    ViTImageProcessor CLIPImageProcessor"""
_COLLATORS = """default_data_collator DefaultDataCollator DataCollatorWithPadding DataCollatorForSeq2Seq
    DataCollatorForLanguageModeling DataCollatorForTokenClassification"""
_LOADER = LoaderKind(wraps_torch=True)
_LOADER_METHODS = ("get_train_dataloader", "get_eval_dataloader", "get_test_dataloader")
# Each `dataloader_NAME` of the training arguments is passed on as `NAME`.
_PASSED_ON = ("num_workers", "persistent_workers", "prefetch_factor", "multiprocessing_context", "drop_last")


class _Trainer(Behaviour):
    """A `Trainer` builds each loader when it needs one, from its attributes as they are then."""

    topic = Topic.LOADER | Topic.TRAINER
    replaces_local_copy = True
    is_tracked = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        given = dict(zip(_POSITIONAL, arguments.positional, strict=False)) | arguments.keywords
        target.memo[_MADE_AT] = arguments.node
        m.world.memo.setdefault(_TRAINERS, []).append(target)
        for name in _POSITIONAL:
            m.write(target.attributes, name, given.get(name, MISSING), target.born)
        unasked.take_length(m, given.get("train_dataset", NONE), arguments.node)
        if model := given.get("model"):
            calls.havoc(m, model)

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        if name != "accelerator":
            return None
        return calls.call(m, External("accelerate.Accelerator"), Arguments(node))

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        attributes.initialise(target)
        if _MADE_AT not in target.memo:
            return None
        node, first = arguments.node, arguments.get(0, "eval_dataset", "test_dataset", "dataset") or NONE
        if name == "train":
            _train(m, target, node)
        elif name == "evaluate":
            _evaluate(m, target, first, node)
        elif name == "predict":
            _run(m, target, "get_test_dataloader", [first], node)
        elif name in ("evaluation_loop", "prediction_loop"):
            run_through(m, arguments.get(0, "dataloader") or NONE, node)
        elif name in _LOADER_METHODS:
            return _default_loader(m, target, name, first, node)
        elif name == "_get_dataloader":
            is_training = truth(m, arguments.get(4, "is_training") or FALSE).possible
            return _loader(m, target, first, "train" if is_training else "evaluation", node)
        elif name in ("_remove_unused_columns", "_get_collator_with_removed_columns"):
            return arguments.get(0, "dataset", "data_collator")
        return None


def _held(m: Machine, trainer: Object, name: str) -> Value:
    return m.present(trainer.attributes.get(name, MISSING), lambda: NONE)


def _setting(m: Machine, trainer: Object, field: str) -> Value:
    return training_arguments.read(m, _held(m, trainer, "args"), field, trainer.memo[_MADE_AT])


def _train(m: Machine, trainer: Object, node: Node) -> None:
    _run(m, trainer, "get_train_dataloader", [], node)
    has_data = m.when(_held(m, trainer, "eval_dataset"), lambda value: not is_none(value))
    if (evaluates := has_data & _evaluates_in_training(m, trainer)).possible:
        with m.under(evaluates):
            _evaluate(m, trainer, NONE, node)


def _evaluates_in_training(m: Machine, trainer: Object) -> Guard:
    def is_on(strategy: Value) -> Guard:
        if isinstance(strategy, External):
            return NEVER if strategy.name.endswith(".NO") else ALWAYS
        return ~equals(m, strategy, "no")

    strategies = m.alternatives(_setting(m, trainer, "eval_strategy"))
    at_intervals = any_of(guard & is_on(strategy) for guard, strategy in strategies)
    return at_intervals | truth(m, _setting(m, trainer, "eval_on_start"))


def _evaluate(m: Machine, trainer: Object, given: Value, node: Node) -> None:
    """Runs a loader over the evaluation data, or one for each dataset in a dict."""
    data = m.each(
        given, lambda alternative: _held(m, trainer, "eval_dataset") if is_none(alternative) else alternative
    )
    if not isinstance(data, Table):
        _run(m, trainer, "get_eval_dataloader", [data], node)
        return
    for guard, _, dataset in containers.entries_of(m, data):
        with m.under(guard):
            _run(m, trainer, "get_eval_dataloader", [dataset], node)


def _run(m: Machine, trainer: Object, method: str, given: list[Value], node: Node) -> None:
    run_through(m, _ask_for_loader(m, trainer, method, given, node), node)


def _ask_for_loader(m: Machine, trainer: Object, method: str, given: list[Value], node: Node) -> Value:
    """Calls a trainer's `get_*_dataloader`, which a subclass or an assignment may have replaced."""
    trainer.memo[_WAS_USED] = True
    made = calls.call_method(m, trainer, method, Arguments(node, given))
    for found in calls.reachable_nearby(m, [made], 0):
        if LOADER in found.state:
            found.state[LOADER].hook_role = _role_of(method)
            hand_over(m, found)
    return made


def _role_of(method: str) -> Role:
    return "train" if method == "get_train_dataloader" else "evaluation"


def _default_loader(m: Machine, trainer: Object, method: str, given: Value, node: Node) -> Value:
    """The loader that `Trainer` itself builds. One for its own data is listed where the trainer is made."""
    role = _role_of(method)
    own = _held(m, trainer, "train_dataset" if role == "train" else "eval_dataset")
    if isinstance(own, Table) and usual_text(given):
        given = containers.get_item(m, own, given, node)
    dataset = m.each(given, lambda alternative: own if is_none(alternative) else alternative)
    if is_none(dataset):
        dataset = m.unknown(node, gap=m.give_up("it is not known what data the trainer is given", node))
    is_own = is_none(given) or given is own or given in getattr(own, "entries", {}).values()
    return _loader(m, trainer, dataset, role, trainer.memo[_MADE_AT] if is_own else node)


def _loader(m: Machine, trainer: Object, dataset: Value, role: Role, node: Node) -> Object:
    trainer.memo[_WAS_USED] = True
    keywords = {name: _setting(m, trainer, f"dataloader_{name}") for name in _PASSED_ON}
    keywords["drop_last"] = m.either(datasets.when_a_stream(m, dataset), FALSE, keywords["drop_last"])
    if role == "evaluation":
        keywords["batch_size"] = _setting(m, trainer, "per_device_eval_batch_size")
    call = Arguments(node, [dataset], keywords)
    call.nodes = {name: value.origin for name, value in keywords.items() if value.origin}
    keywords["collate_fn"] = _held(m, trainer, "data_collator")
    loader = construction.construct_library_object(m, "transformers.Trainer", _LOADER, call)
    loader.state[LOADER].hook_role = role
    hand_over(m, loader)
    return loader


def run_remaining_trainers(m: Machine) -> None:
    """Builds the loaders of the trainers that were never seen to run, as unread code will."""
    for trainer in list(m.world.memo.get(_TRAINERS, ())):
        if _WAS_USED in trainer.memo:
            continue
        for method, name in zip(_LOADER_METHODS, ("train_dataset", "eval_dataset"), strict=False):
            has_data = trainer.born & m.when(_held(m, trainer, name), lambda value: not is_none(value))
            if has_data.possible:
                with m.under(has_data):
                    _ask_for_loader(m, trainer, method, [], trainer.memo[_MADE_AT])


def encoded_batch(m: Machine, arguments: Arguments) -> Value | None:
    """What a tokenizer or processor returns: a dict of CPU tensors, which moves in place."""
    if "device" in arguments.keywords or m.process is not None:
        return None
    traits = Traits(is_plain=False, is_whole_batch=True)
    return new_array(m, arguments.node, traits, devices.fresh_cpu(m, arguments.node))


def dataset_method(m: Machine, target: Symbol, name: str, arguments: Arguments) -> Value | None:
    """The methods that set and clear the transform of an unknown that is a `datasets.Dataset`."""
    transform = arguments.get(0, "transform")
    if name in ("set_format", "reset_format") and "transform" in target.attributes:
        name, transform = "set_transform", NONE
    if name not in ("set_transform", "with_transform") or transform is None:
        return None
    holder = target if name == "set_transform" else m.unknown(arguments.node, gap=target.gap)
    attributes.set_attribute(m, holder, "transform", transform, arguments.node)
    access.hide(holder, "transform")
    return holder


def _preprocessor(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """A tokenizer or processor. It pickles, and so do its results."""
    made = m.unknown(arguments.node)
    made.type_name = name.rpartition(".")[0]
    return assume_true(made)


def register(knowledge: Knowledge) -> None:
    knowledge.kind(_Trainer(), *each("transformers.*.", "Trainer Seq2SeqTrainer"), "trl.*.SFTTrainer")
    knowledge.kind(frameworks.Preparer(), "accelerate.*.Accelerator")
    knowledge.function(
        frameworks.rebuilt_loader, *each("accelerate.*.", "prepare_data_loader skip_first_batches")
    )
    knowledge.function(
        _preprocessor, *(f"{name}.from_pretrained" for name in each("transformers.", _PREPROCESSORS))
    )
    knowledge.gives_data.add(True, each("transformers.*.", _COLLATORS))
    knowledge.about(Topic.LOADER | Topic.TRAINER, *(f".{name}()" for name in _LOADER_METHODS))
    knowledge.about(Topic.INPUT, ".return_tensors")
