"""Code that changes how things are pickled, which any module may do as it is imported."""

from __future__ import annotations

import ast
import functools
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dllint.syntax.effects import holder_of
from dllint.syntax.nodes import Import, alias_name, last_name
from dllint.verify.slicing.project import EditableProject
from dllint.verify.syntax import CannotRebuild, EditableModule

PICKLING_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
_HOOKS = (*PICKLING_HOOKS, "__init__", "__getitem__", "__len__", "__iter__")
_MACHINERY = re.compile(r"\bcopyreg\b|ForkingPickler|multiprocessing\.(context\.)?reduc|\.dispatch_table")
# What `lessons_in` gives for code that matters to any finding.
_ALWAYS = "*"


def overrides_in(tree: ast.AST) -> dict[ast.AST, str]:
    """The nodes that use pickle's machinery or patch something, each with the name that it patches."""
    nodes = list(ast.walk(tree))
    imported = {
        alias_name(alias): f"{getattr(node, 'module', '')}.{alias.name}"
        for node in nodes
        if isinstance(node, Import)
        for alias in node.names
    }
    found: dict[ast.AST, str] = {}
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute):
            origin = imported.get(holder_of(node), "")
            is_store = isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load)
            if _MACHINERY.search(f"{origin}.{last_name(node)}") or (is_store and last_name(node) in _HOOKS):
                found[node] = _ALWAYS
            elif is_store and origin:
                found[node] = last_name(node)
        elif isinstance(node, ast.Call) and last_name(node) == "setattr":
            found |= {name: _ALWAYS for name in node.args[1:2] if getattr(name, "value", None) in _HOOKS}
    return found


def overrides_pickling(nodes: Iterable[ast.AST], tree: ast.AST) -> bool:
    lessons = overrides_in(tree)
    return any(lessons.get(node) == _ALWAYS for node in nodes)


class _Summary(NamedTuple):
    # Each with whether it is sure to run when the module is imported.
    imports: list[tuple[Import, bool]]
    lessons: set[str]


@functools.lru_cache(maxsize=4096)
def _summary(path: str, version: tuple[int, int]) -> _Summary:
    """Each slice parses its own files, but this is asked of every file that they import."""
    try:
        tree = EditableModule(path).tree
    except CannotRebuild:
        return _Summary([], set())
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, Import):
            imports.append((node, node in tree.body))
        elif isinstance(node, ast.Call) and last_name(node) in ("import_module", "__import__"):
            names = [str(name.value) for name in node.args[:1] if isinstance(name, ast.Constant)]
            imports += ((ast.Import([ast.alias(name)]), False) for name in names)
    return _Summary(imports, set(overrides_in(tree).values()))


class PicklingOverrides:
    def __init__(self, project: EditableProject, attributes: set[str]) -> None:
        self._project, self._wanted = project, {*attributes, _ALWAYS}
        # Each module that has been come across, and those that it imports with whether it is sure to.
        self._imports: dict[str, list[tuple[str, bool]]] = {}
        self._with_lessons: set[str] = set()
        self._lessons: dict[EditableModule, set[ast.AST]] = {}

    def loaded_by(self, paths: list[str], surely: bool = False) -> list[str]:
        """These modules, and all of the project's that importing them may import."""
        found = list(dict.fromkeys(paths))
        for path in found:
            if path not in self._imports:
                self._imports[path] = list(dict.fromkeys(self._read(path)))
            new = {other: None for other, is_sure in self._imports[path] if is_sure or not surely}
            found += (other for other in new if other not in found)
        return found

    def _read(self, path: str) -> Iterator[tuple[str, bool]]:
        try:
            status = os.stat(path)
        except OSError:
            return
        summary = _summary(path, (status.st_ctime_ns, status.st_size))
        if not self._wanted.isdisjoint(summary.lessons):
            self._with_lessons.add(path)
        for node, is_sure in summary.imports:
            for alias in node.names:
                yield from ((other, is_sure) for other in self._project.files_imported(path, node, alias))

    def is_in_reach_of(self, path: str) -> bool:
        return not self._with_lessons.isdisjoint(self.loaded_by([path]))

    def candidates(self, paths: list[str]) -> list[str]:
        """The modules that these load, and that could run such code."""
        loaded = self.loaded_by(paths)
        return [path for path in loaded if self.is_in_reach_of(path)] if self._with_lessons else []

    def nodes_in(self, source: EditableModule) -> set[ast.AST]:
        if source not in self._lessons:
            found = overrides_in(source.tree)
            self._lessons[source] = {node for node, name in found.items() if name in self._wanted}
        return self._lessons[source]
