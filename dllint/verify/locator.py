"""From the lines and names that the probe tells of, to places in the source."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dllint.finding import Location
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.movables import parts_of
from dllint.paths import stored_path
from dllint.source.decoding import Unreadable
from dllint.source.document import read_document
from dllint.syntax.nodes import Def, DefinitionNode, last_name, nodes
from dllint.verify.events import Event

_ITERATING = ("iter", "list", "tuple", "enumerate", "zip", "sum", "tqdm")


@dataclass(frozen=True)
class Located:
    location: Location
    module: ParsedModule | None = None
    # None unless it is surely the one that is meant.
    node: ast.AST | None = None


class Locator:
    def __init__(self, overlays: Mapping[str, str] | None = None) -> None:
        self._overlays = overlays
        self._modules: dict[str, ParsedModule | None] = {}

    def cause(self, event: Event) -> Located:
        """Finds the definition, the expression that makes a stored value, or else the statement."""
        if "attribute" in event:
            stored = self.stored(event)
            return _maker(stored, event.get("view")) or stored or self.definition(event)
        if "name" in event:
            return self.definition(event)
        return self._first(event["at"], self._on_line(event["at"], ast.stmt))

    def loader(self, site: Sequence[Any]) -> Located:
        calls = self._on_line(site, ast.Call)
        calls = [call for call in calls if (call.end_lineno, call.end_col_offset) == tuple(site[1:])] or calls
        named = [call for call in calls if "Loader" in ast.unparse(call.func)]
        given_workers = [
            call for call in calls if any(key.arg in ("num_workers", None) for key in call.keywords)
        ]
        return self._first(site, [*named, *given_workers, *calls, *self._on_line(site, ast.stmt)])

    def call(self, site: Sequence[Any]) -> Located:
        """Finds the call or operation that ends at the site's column, or else the line's first."""
        expressions = self._on_line(site, ast.expr)
        exact = [node for node in expressions if (node.end_lineno, node.end_col_offset) == tuple(site[1:])]
        calls = [node for node in exact if isinstance(node, ast.Call)][-1:]
        others = [node for node in expressions if isinstance(node, ast.Call)]
        return self._first(site, [*calls, *exact, *others, *self._on_line(site, ast.stmt)])

    def is_dropped(self, site: Sequence[Any]) -> bool:
        """Whether nothing is done with the result of the call there."""
        found = self.call(site)
        parent = found.module.parent[found.node] if found.module and found.node else None
        is_discarded = isinstance(parent, ast.Assign) and ast.unparse(parent.targets[0]) == "_"
        return is_discarded or (isinstance(parent, ast.Expr) and site[2] == parent.end_col_offset)

    def names_at(self, site: Sequence[Any]) -> list[str]:
        """Returns what the loader there is assigned to, or else what its dataset is called."""
        found = self.loader(site)
        if found.module is None or not isinstance(found.node, ast.Call):
            return []
        if "Loader" not in ast.unparse(found.node.func):
            return []
        return _targets_of(found) or [ast.unparse(node) for node in found.node.args[:1]]

    def names_for_result(self, site: Sequence[Any]) -> list[str]:
        return _targets_of(self.call(site))

    def definition(self, told: Event) -> Located:
        """Finds the lambda, function or class that the probe has described."""
        module = self._module(told["at"][0])
        if module is None:
            return self._first(told["at"], [])
        name = told["name"].replace(".<locals>", "")
        if name == "<lambda>":
            named = self._on_line(told["at"], ast.Lambda)
            # A lambda's body may hold another, so the innermost is meant.
            best = [node for node in named if _holds(node.body, told["inside"])][-1:] or named
        elif told.get("is_function"):
            named = _definitions_named(module, Def, name)
            best = [node for node in named if (node.decorator_list or [node])[0].lineno == told["at"][1]]
        else:
            named = _definitions_named(module, ast.ClassDef, name)
            exact = [node for node in named if _qualified_name(module, node) == name]
            best = [
                node for node in exact for at in told["inside"] if node.lineno <= at <= node.end_lineno
            ] or exact
        found = self._first(told["at"], best or named)
        return found if len(best) == 1 else Located(found.location, module)

    def stored(self, holder: Event) -> Located | None:
        """Finds where a class gives the attribute its value."""
        cls = self.definition(holder)
        if cls.module is None or cls.node is None:
            return None
        stores = [
            node
            for node in nodes(cls.node, ast.Attribute)
            if isinstance(node.ctx, ast.Store) and node.attr == holder["attribute"]
        ]
        # `self.file = None` is not what opened it.
        giving = [node for node in stores if not isinstance(cls.module.value_of(node), ast.Constant)]
        if not stores:
            return None
        found = _found(cls.module, (giving or stores)[0])
        return found if len(giving) == 1 else Located(found.location, cls.module)

    def iterations(self, loader: Located, started: Sequence[Any] | None) -> list[Location]:
        """Finds every place where the loader's workers start.

        A run shows only the first, so there are none unless the source shows all the others.
        """
        module, call = loader.module, loader.node
        if module is None or call is None or not started or self._module(started[0]) is not module:
            return []
        uses: Sequence[Any] = [call]
        targets = getattr(module.parent[call], "targets", [])
        if len(targets) == 1 and isinstance(targets[0], ast.Name):
            named = module.uses(targets[0].id, module.owner_of(targets[0]))
            uses = [use for use in named if use is not targets[0] and not _only_asks(module, use)]
        is_seen = any(module.statement(use).lineno <= started[1] <= use.end_lineno for use in uses)
        if is_seen and all(_is_iterated(module, use) for use in uses):
            return [_found(module, use).location for use in uses]
        return []

    def _module(self, file: str) -> ParsedModule | None:
        if file not in self._modules:
            try:
                self._modules[file] = ParsedModule(read_document(stored_path(file), self._overlays))
            except Unreadable:
                self._modules[file] = None
        return self._modules[file]

    def _on_line(self, at: Sequence[Any], kind: type[ast.stmt | ast.expr]) -> list[Any]:
        """Returns the nodes of a kind that begin on the line, from the outside in."""
        module = self._module(at[0])
        everything = ast.walk(module.tree) if module else ()
        return [node for node in everything if isinstance(node, kind) and node.lineno == at[1]]

    def _first(self, at: Sequence[Any], candidates: Sequence[ast.AST]) -> Located:
        if candidates and (module := self._module(at[0])):
            return _found(module, candidates[0])
        line = max(at[1], 1)
        return Located(Location(stored_path(at[0]), None, line, 1, line, 1))


def _found(module: ParsedModule, node: ast.AST) -> Located:
    start, end = (
        module.name_span(node) if isinstance(node, DefinitionNode) else (module.start(node), module.end(node))
    )
    if isinstance(node, ast.stmt):
        end = min(end, module.line_end(start) - 1)
    return Located(module.locate(start, end), module, node)


def _targets_of(found: Located) -> list[str]:
    """Returns the names that a value is assigned to, by itself."""
    if found.module is None or found.node is None:
        return []
    holder = found.module.parent[found.node]
    targets = getattr(holder, "targets", [])
    if isinstance(holder, ast.Tuple):
        unpacked = getattr(getattr(found.module.parent[holder], "targets", [None])[0], "elts", [])
        targets = [name for name, value in zip(unpacked, holder.elts, strict=False) if value is found.node]
    return [ast.unparse(node) for node in targets if not isinstance(node, ast.Tuple)]


def _definitions_named(module: ParsedModule, kind: Any, qualified_name: str) -> list[Any]:
    name = qualified_name.rpartition(".")[2]
    return [node for node in module.scope if isinstance(node, kind) and node.name == name]


def _maker(stored: Located | None, view: str | None) -> Located | None:
    """Finds the one expression that can have made the stored value. `view` is the method of a dict view."""
    if stored is None or stored.module is None or stored.node is None:
        return None
    module = stored.module
    makers = _sources_of(module, stored.node)
    if view and module.value_of(stored.node) not in makers and None not in makers:
        makers = [maker for maker in makers if maker and last_name(maker) == view]
    if len(makers) != 1 or not isinstance(makers[0], ast.Call | ast.Subscript):
        return None
    return _found(module, makers[0]) if view in (None, last_name(makers[0])) else None


def _sources_of(module: ParsedModule, target: ast.AST) -> list[ast.AST | None]:
    """Follows a target's value back through local variables and containers. None stands for an unknown."""
    pending = [module.value_of(target)]
    sources: list[ast.AST | None] = []
    for value in pending:
        if isinstance(value, ast.Name) and module.owner_of(value) is module.scope[target]:
            values = map(module.value_of, module.binders_of(value))
            pending += [found for found in values if found not in pending]
        elif value is not None and parts_of(value):
            pending += parts_of(value)
        elif not isinstance(value, ast.Constant):
            sources.append(value)
    return sources


def _holds(node: ast.expr, span: Sequence[int]) -> bool:
    if not span:
        return False
    line, end_line, column, end_column = span
    end = (node.end_lineno or 0, node.end_col_offset or 0)
    return (node.lineno, node.col_offset) <= (line, column) and (end_line, end_column) <= end


def _qualified_name(module: ParsedModule, node: DefinitionNode) -> str:
    outer = [parent.name for parent in module.ancestors(node) if isinstance(parent, DefinitionNode)]
    return ".".join([*reversed(outer), node.name])


def _only_asks(module: ParsedModule, use: ast.AST) -> bool:
    return last_name(module.parent[use]) in ("len", "dataset", "sampler", "batch_size")


def _is_iterated(module: ParsedModule, use: ast.AST) -> bool:
    parent = module.parent[use]
    return getattr(parent, "iter", None) is use or (
        isinstance(parent, ast.Call) and last_name(parent) in _ITERATING
    )
