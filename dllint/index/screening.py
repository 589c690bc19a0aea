"""Tells from its words alone that a file has nothing to do with PyTorch."""

from __future__ import annotations

import sys

from dllint.index.module import Module
from dllint.index.store import File
from dllint.syntax.outline import WORD

# A file with none of these can have no root. They are here so that asking does not import the analysis.
TORCH_WORDS = (
    "torch",
    "oader",
    "Dataset",
    "monai",
    "albumentations",
    "timm",
    "transformers",
    "lightning",
    "hydra",
    "ultralytics",
    " cuda ",
)


def is_unrelated(file: File) -> bool:
    """Whether a file is readable, and has none of the words of PyTorch."""
    words = file.words
    return isinstance(words, str) and not any(word in words for word in TORCH_WORDS)


def imports_a_package(file: File) -> bool:
    """Whether a file imports any package but the standard library's."""
    bindings = file.module.imports if isinstance(file.module, Module) else ()
    return any(
        not own.level and own.module.partition(".")[0] not in sys.stdlib_module_names for own in bindings
    )


def defines_code(module: Module) -> bool:
    """Whether a module holds more than constants."""
    words = set(WORD.findall(module.document.masked))
    return not words.isdisjoint(("def", "class", "lambda", "torch"))
