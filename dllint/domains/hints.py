"""What a name suggests. A hint is the last evidence, after what a value is and how it is used."""

from __future__ import annotations

import re
from collections.abc import Iterable

from dllint.domains.facts import Role

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SUFFIX = r"(?:set|data|dataset|loader|dataloader|transforms?|ds|dl|tf|tfms)?"
_TRAIN = re.compile(rf"(?:train|training|trainval|trn|pretrain|fit){_SUFFIX}")
_EVALUATION = re.compile(
    rf"(?:val|vali|valid|validation|test|testing|eval|evaluation|inference|infer|dev){_SUFFIX}"
)

DEVICE = re.compile(r"device|gpu|cuda|rank|accel|\bdev\b|mps|xpu", re.IGNORECASE)
SETTINGS = re.compile(r"arg|opt|cfg|conf|param|setting|flags|accelerator", re.IGNORECASE)
DTYPE = re.compile(r"dtype|precision|float|format", re.IGNORECASE)
TRANSFORM = re.compile(r"transform|augment|\baug|_aug|preprocess|tfm|pipeline", re.IGNORECASE)
LOADER_VARIABLE = re.compile(r"loaders?(?:_\w+)?$|^dl$|_dl$|^dl_", re.IGNORECASE)
LOSS = re.compile(r"^(?:criterion|loss_fn|loss_func|loss_function)$")
STREAM = re.compile(r"dataset|source|stream|pipe|iter|^ds$|_ds$|loader|reader|queue|generator", re.IGNORECASE)
DATASET_CLASS = re.compile(r"dataset|_cls$|_class$", re.IGNORECASE)


def words_in(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]


def _roles_in(name: str) -> set[Role]:
    found: set[Role] = set()
    for word in words_in(name):
        if _TRAIN.fullmatch(word):
            found.add("train")
        elif _EVALUATION.fullmatch(word):
            found.add("evaluation")
    return found


def role_of_names(names: Iterable[str]) -> Role | None:
    """The role that the names agree on. A variable's name beats that of the function that made it."""
    variables = [name for name in names if not name.endswith("()") and _roles_in(name)]
    functions = [name for name in names if name.endswith("()") and _roles_in(name)]
    found = set().union(*map(_roles_in, variables or functions[-1:]))
    return found.pop() if len(found) == 1 else None


def is_a_scoring_verb(function_name: str) -> bool:
    """`predict` is none, since training code calls its forward pass that too."""
    return function_name.strip("_") in ("evaluate", "validate")


def without_role(name: str) -> str:
    return "_".join(word for word in words_in(name) if not _roles_in(word))


def stem_of(name: str) -> str:
    """What tells one pair of pipelines from another: `image` for `train_image_transform`."""
    return "_".join(word for word in words_in(name) if not _roles_in(word) and not _FILLER.fullmatch(word))


def is_test_time_augmentation(names: Iterable[str]) -> bool:
    return any("tta" in words_in(name) for name in names)


_FILLER = re.compile(
    r"(?:trans|transform|transformation|transformer|tf|tfm|t|aug|augment|augmentation|pipeline|preprocess|step|data|get|build|make|default)s?"
)
_ITERATED_LOADER = re.compile(r"[Ll]oader|_dl$|^dl$")


def is_iterated_loader(name: str) -> bool:
    return _ITERATED_LOADER.search(name) is not None


def iterated_loaders_in(words: str) -> list[str]:
    """The names of loaders among words that stand between spaces."""
    return list(filter(is_iterated_loader, words.split())) if "oader" in words or "dl " in words else []


def is_worker_count(parameter: str) -> bool:
    return "worker" in parameter


def is_entry_point(function_name: str) -> bool:
    return function_name == "main"


def is_worker_identity(attribute: str) -> bool:
    return attribute in ("worker_id", "worker_info", "split_by_worker", "shard")


# The dotted key of a config that picks a kind of data by a bare name.
DATA_CHOICE = re.compile(
    r"(?:data|loader|collat|transform|pipeline)(?:.*(?:type|name|class)|\w*)$", re.IGNORECASE
)


SEEDING = re.compile(r"seed|set_?(?:rng_|random_)?state|fork_rng|determinism", re.IGNORECASE)
PICKING = re.compile(r"(?:randint|randrange|choice|integers)$")
_HELD_OUT = re.compile(rf"(?:val|vali|valid|validation|test|testing|dev){_SUFFIX}")
_MASKS = re.compile(r"(?:mask|msk|seg|segm|segmap|segmentation|trimap)s?")
_TRUTHS = re.compile(r"(?:label|lbl|target|gt|annotation|anno|ann|truth|depth)s?")
RANK = re.compile(r"(?:^|_)rank(?:$|_)|^gpu(?:_?id)?$|^proc(?:ess)?_?(?:id|index)$|shard", re.IGNORECASE)
TELLING = re.compile(r"print|log|info|debug|warn|write|save|tqdm", re.IGNORECASE)


def is_held_out(names: Iterable[str]) -> bool:
    """Whether the names are of a validation or test set, and not just of anything that is evaluated."""
    return any(_HELD_OUT.fullmatch(word) for name in names for word in words_in(name))


def is_mask(names: Iterable[str]) -> bool:
    return any(_MASKS.fullmatch(word) for name in names for word in words_in(name))


def is_ground_truth(names: Iterable[str]) -> bool:
    return any(_MASKS.fullmatch(w) or _TRUTHS.fullmatch(w) for name in names for w in words_in(name))


def is_of_another_pairing(names: Iterable[str]) -> bool:
    """A "target" beside a "source" is another domain, and the mask of inpainting belongs to no image."""
    words = {word for name in names for word in words_in(name)}
    return bool(words & {"source", "src", "inpaint", "inpainting", "unpaired", "unaligned"})


def is_adaptation(names: Iterable[str]) -> bool:
    """Whether the names suggest a model that is trained on unlabelled test images on purpose."""
    words = (word for name in names for word in words_in(name))
    return any(
        word in ("source", "src", "target", "tgt") or word.startswith(("unlabel", "unsup")) for word in words
    )


def is_test_code(relative_path: str) -> bool:
    return bool({"tests", "test", "testing", "unittests"} & set(relative_path.split("/")[:-1]))
