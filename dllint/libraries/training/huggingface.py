"""Hugging Face: the `Trainer`, which builds its own loaders, Accelerate and `datasets`."""

from __future__ import annotations

from dllint.domains import access, devices
from dllint.domains.arrays import Traits, new_array
from dllint.domains.loaders import LOADER, hand_over
from dllint.domains.survey import program_uses
from dllint.flow import attributes, calls, construction, iteration, unasked
from dllint.flow.conditions import assume_true
from dllint.flow.knowledge import Behaviour, Knowledge, each
from dllint.flow.machine import Machine
from dllint.flow.slots import Slot
from dllint.flow.values import MISSING, NONE, Arguments, Const, Object, Symbol, Value, is_none
from dllint.index.vocabulary import Topic
from dllint.libraries.torch.loaders import LoaderKind
from dllint.libraries.training import frameworks

_GIVEN = Slot[dict[str, Value]]()

_POSITIONAL = ("model", "args", "data_collator", "train_dataset", "eval_dataset")
_PREPROCESSORS = """AutoTokenizer PreTrainedTokenizerFast BertTokenizer BertTokenizerFast RobertaTokenizer
    GPT2Tokenizer GPT2TokenizerFast DistilBertTokenizer AutoProcessor AutoImageProcessor AutoFeatureExtractor
    ViTImageProcessor CLIPImageProcessor"""
_COLLATORS = """default_data_collator DefaultDataCollator DataCollatorWithPadding DataCollatorForSeq2Seq
    DataCollatorForLanguageModeling DataCollatorForTokenClassification"""
_LOADER = LoaderKind()
_UNSTATED = Const(0)
_LOADERS = Slot[dict[str, Object]]()


class _TrainingArguments(Behaviour):
    topic = Topic.OPTION

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        target.attributes.update(arguments.keywords)
        if arguments.extra is None:
            target.attributes.setdefault("dataloader_num_workers", Const(0))


class _Trainer(Behaviour):
    topic = Topic.LOADER | Topic.TRAINER
    replaces_local_copy = True

    def construct(self, m: Machine, target: Object, arguments: Arguments) -> None:
        given = target.memo[_GIVEN] = (
            dict(zip(_POSITIONAL, arguments.positional, strict=False)) | arguments.keywords
        )
        for name in _POSITIONAL:
            m.write(target.attributes, name, given.get(name, MISSING), target.born)
        for method, name in (("train", "train_dataset"), ("evaluate", "eval_dataset")):
            if name in given and not is_none(given[name]):
                target.memo.setdefault(_LOADERS, {})[method] = _loader(
                    m, given, given[name], method, arguments
                )
        unasked.take_length(m, given.get("train_dataset", NONE), arguments.node)
        if model := given.get("model"):
            calls.outdate(m, model)

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        if name not in ("train", "evaluate", "predict") or _GIVEN not in target.memo:
            return None
        loader = target.memo.get(_LOADERS, {}).get(name)
        if name != "train" and (dataset := arguments.get(0, "eval_dataset", "test_dataset")):
            loader = _loader(m, target.memo[_GIVEN], dataset, name, arguments)
        own = (
            calls.call_special(m, target, "get_train_dataloader", [], arguments.node)
            if name == "train"
            else None
        )
        for found in calls.reachable_nearby(m, [own or NONE], 0):
            if LOADER in found.state:
                hand_over(m, found)
        if loader is not None:
            unasked.take_length(m, loader, arguments.node)
            iteration.iterate(m, loader, arguments.node)
        return None


def _loader(m: Machine, given: dict[str, Value], dataset: Value, method: str, arguments: Arguments) -> Object:
    settings = m.present(given.get("args", MISSING), lambda: NONE)
    count = m.each(
        settings, lambda option: Const(0) if is_none(option) else _stated_count(m, option, arguments)
    )
    keywords = {"num_workers": count, "collate_fn": given.get("data_collator", NONE)}
    if context := getattr(settings, "attributes", {}).get("dataloader_multiprocessing_context"):
        keywords["multiprocessing_context"] = context
    call = Arguments(arguments.node, [dataset], keywords)
    loader = construction.construct_library_object(m, "transformers.Trainer", _LOADER, call)
    if _UNSTATED in m.alternatives(count):
        loader.state[LOADER].unseen_workers = m.give_up(
            "the command line may give it workers", arguments.node
        )
    loader.state[LOADER].hook_role = "train" if method == "train" else "evaluation"
    hand_over(m, loader)
    return loader


def _stated_count(m: Machine, settings: Value, arguments: Arguments) -> Value:
    """Arguments that are parsed from the command line have no workers until the user asks for some."""
    count = attributes.get_attribute(m, settings, "dataloader_num_workers", arguments.node)
    if isinstance(count, Symbol) and count.parent and count.parent[0] is settings:
        return count if program_uses(m, Topic.TRAINER_WORKERS) else _UNSTATED
    return count


def encoded_batch(m: Machine, arguments: Arguments) -> Value | None:
    """What a tokenizer or processor returns: a dict of CPU tensors, which moves in place."""
    if "device" in arguments.keywords or m.process is not None:
        return None
    traits = Traits(is_plain=False, is_whole_batch=True)
    return new_array(m, arguments.node, traits, devices.fresh_cpu(m, arguments.node))


def dataset_method(m: Machine, target: Symbol, name: str, arguments: Arguments) -> Value | None:
    """An unknown that is a `datasets.Dataset` keeps its transform until it gets a format."""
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
    """It pickles, and so does what it gives."""
    made = m.unknown(arguments.node)
    made.type_name = name.rpartition(".")[0]
    return assume_true(made)


def register(knowledge: Knowledge) -> None:
    knowledge.kind(
        _TrainingArguments(),
        *each("transformers.*.", "TrainingArguments Seq2SeqTrainingArguments"),
        "trl.*.SFTConfig",
    )
    knowledge.kind(_Trainer(), *each("transformers.*.", "Trainer Seq2SeqTrainer"), "trl.*.SFTTrainer")
    knowledge.kind(frameworks.Preparer(), "accelerate.*.Accelerator")
    knowledge.function(
        _preprocessor, *(f"{name}.from_pretrained" for name in each("transformers.", _PREPROCESSORS))
    )
    knowledge.gives_data.add(True, each("transformers.*.", _COLLATORS))
    knowledge.about(Topic.TRAINER_WORKERS, ".dataloader_num_workers")
    knowledge.about(Topic.INPUT, ".return_tensors")
