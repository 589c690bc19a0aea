"""Tells from its words alone that a file has nothing to do with PyTorch."""

from __future__ import annotations

from dllint.index.store import File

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
    " cuda ",
)


def is_unrelated(file: File) -> bool:
    """It is readable too."""
    words = file.words
    return isinstance(words, str) and not any(word in words for word in TORCH_WORDS)


def may_hold_code(file: File) -> bool:
    """As opposed to constants alone."""
    return not is_unrelated(file) or bool(file.held(("def", "class", "lambda")))
