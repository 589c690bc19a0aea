"""Chooses the files to edit or to name. Every run makes the same choice."""

from __future__ import annotations

import ast
import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

from pinned import scripts_in


@dataclass(frozen=True)
class Definition:
    """A class or function at the top of a file."""

    path: Path
    name: str


@dataclass(frozen=True)
class DatasetClass(Definition):
    # Of the whole file.
    text: str
    # Of the last statement of its `__getitem__`.
    line: int
    indent: int

    def edited(self, number: int) -> str:
        lines = self.text.split("\n")
        lines.insert(self.line - 1, f"{' ' * self.indent}edited = {number}")
        return "\n".join(lines)


_D = TypeVar("_D", bound=Definition)


def training_scripts(folder: Path) -> Iterator[Path]:
    for path in _shuffled(folder):
        data = path.read_bytes().lower()
        if _is_script(data) and b"train" in data and b"dataloader" in data:
            yield path


def dataset_classes(folder: Path) -> Iterator[DatasetClass]:
    """Those with `Dataset` in the name of a base, and a `__getitem__` that returns something."""
    for path, text, tree in _parsed(_shuffled(folder), b"def __getitem__"):
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and any("Dataset" in ast.unparse(base) for base in node.bases):
                for method in filter(_is_working_getitem, node.body):
                    last = method.body[-1]
                    yield DatasetClass(path, node.name, text, last.lineno, last.col_offset)


def loader_builders(folder: Path) -> Iterator[Definition]:
    """Those that call something whose name ends in `DataLoader`, in files that are no scripts."""
    library_files = (path for path in _shuffled(folder) if not _is_script(path.read_bytes()))
    for path, _, tree in _parsed(library_files, b"DataLoader("):
        for node in tree.body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and any(map(_builds_loader, ast.walk(node))):
                yield Definition(path, node.name)


def most_used_first(definitions: Iterable[_D], corpus: Path) -> list[_D]:
    """By the number of files in its own library that have its name as a word."""

    @cache
    def files_of(library: str) -> list[bytes]:
        return [path.read_bytes() for path in scripts_in(corpus / library)]

    def users(definition: _D) -> int:
        name = definition.name.encode()
        word = re.compile(rb"\b%b\b" % name)
        library = definition.path.relative_to(corpus).parts[0]
        return sum(1 for data in files_of(library) if name in data and word.search(data))

    return sorted(definitions, key=users, reverse=True)


def of_different_files(definitions: Iterable[_D], count: int) -> list[_D]:
    """The first ones, with no two from one file."""
    chosen: dict[Path, _D] = {}
    for definition in definitions:
        chosen.setdefault(definition.path, definition)
        if len(chosen) == count:
            break
    return list(chosen.values())


def _shuffled(folder: Path) -> list[Path]:
    scripts = scripts_in(folder)
    random.Random(0).shuffle(scripts)
    return scripts


def _parsed(paths: Iterable[Path], holding: bytes) -> Iterator[tuple[Path, str, ast.Module]]:
    for path in paths:
        if holding not in path.read_bytes():
            continue
        try:
            text = path.read_text(encoding="utf-8")
            tree = ast.parse(text)
        except (SyntaxError, ValueError):
            continue
        yield path, text, tree


def _is_script(data: bytes) -> bool:
    return b"\nif __name__ ==" in data


def _is_working_getitem(node: ast.stmt) -> bool:
    if not isinstance(node, ast.FunctionDef) or node.name != "__getitem__":
        return False
    has_room_for_a_line = node.body[-1].lineno > node.lineno
    return has_room_for_a_line and any(isinstance(inner, ast.Return) for inner in ast.walk(node))


def _builds_loader(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith("DataLoader")
