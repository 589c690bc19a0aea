"""Code that changes how things are pickled, which any module may do as it is imported."""

from __future__ import annotations

import ast
import functools
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dllint.graphs import closure
from dllint.syntax.effects import holder_of
from dllint.syntax.nodes import Import, alias_name, binding_of, last_name
from dllint.syntax.tree import Binding, module_binding
from dllint.verify.slicing.project import EditableProject
from dllint.verify.syntax import CannotRebuild, EditableModule

PICKLING_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
_HOOKS = (*PICKLING_HOOKS, "__init__", "__getitem__", "__len__", "__iter__")
_MACHINERY = re.compile(r"\bcopyreg\b|ForkingPickler|multiprocessing\.(context\.)?reduc|\.dispatch_table")
# What `overrides_in` gives for code that matters to any finding.
_ALWAYS = "*"


def overrides_in(tree: ast.AST) -> dict[ast.AST, str]:
    """Returns the nodes that use pickle's machinery or patch something, each with the patched name."""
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
    """Whether any of these nodes of the tree changes how things are pickled, whatever the finding."""
    overrides = overrides_in(tree)
    return any(overrides.get(node) == _ALWAYS for node in nodes)


class _FileSummary(NamedTuple):
    # Each with whether it is sure to run when the module is imported.
    imports: list[tuple[Binding, bool]]
    overrides: set[str]


@functools.lru_cache(maxsize=4096)
def _summary(path: str, version: tuple[int, int]) -> _FileSummary:
    """Summarises one version of a file. This is shared, as every slice asks it of all that it imports."""
    try:
        tree = EditableModule(path).tree
    except CannotRebuild:
        return _FileSummary([], set())
    imports: list[tuple[Binding, bool]] = []
    for node in ast.walk(tree):
        if isinstance(node, Import):
            imports += ((binding_of(node, alias), node in tree.body) for alias in node.names)
        elif isinstance(node, ast.Call) and last_name(node) in ("import_module", "__import__"):
            names = [str(name.value) for name in node.args[:1] if isinstance(name, ast.Constant)]
            imports += ((module_binding(name, None), False) for name in names)
    return _FileSummary(imports, set(overrides_in(tree).values()))


class PicklingOverrides:
    """Finds the code that changes how the finding's objects are pickled, across the imports."""

    def __init__(self, project: EditableProject, attributes: set[str]) -> None:
        self._project, self._wanted = project, {*attributes, _ALWAYS}
        # Each module that has been come across, and those that it imports with whether it is sure to.
        self._imports: dict[str, list[tuple[str, bool]]] = {}
        self._with_overrides: set[str] = set()
        self._overrides: dict[EditableModule, set[ast.AST]] = {}

    def loaded_by(self, paths: list[str], surely: bool = False) -> list[str]:
        """Returns these modules, and all of the project's that importing them may, or surely will, import."""

        def imported_by(path: str) -> list[str]:
            if path not in self._imports:
                self._imports[path] = list(dict.fromkeys(self._read(path)))
            return [other for other, is_sure in self._imports[path] if is_sure or not surely]

        return closure(paths, imported_by)

    def _read(self, path: str) -> Iterator[tuple[str, bool]]:
        try:
            status = os.stat(path)
        except OSError:
            return
        summary = _summary(path, (status.st_ctime_ns, status.st_size))
        if not self._wanted.isdisjoint(summary.overrides):
            self._with_overrides.add(path)
        for binding, is_sure in summary.imports:
            yield from ((other, is_sure) for other in self._project.files_imported(path, binding))

    def is_in_reach_of(self, path: str) -> bool:
        return not self._with_overrides.isdisjoint(self.loaded_by([path]))

    def candidates(self, paths: list[str]) -> list[str]:
        """Returns the modules that these load, and that could run such code."""
        loaded = self.loaded_by(paths)
        return [path for path in loaded if self.is_in_reach_of(path)] if self._with_overrides else []

    def nodes_in(self, source: EditableModule) -> set[ast.AST]:
        if source not in self._overrides:
            found = overrides_in(source.tree)
            self._overrides[source] = {node for node, name in found.items() if name in self._wanted}
        return self._overrides[source]
