"""The project's code that a statement may run. It goes by names, so it errs towards too much."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.main_guard.provenance import NodeRef, Provenance
from dllint.syntax.nodes import (
    Def,
    DefinitionNode,
    Function,
    arguments_of,
    children,
    dotted,
    is_main_guard,
    last_name,
)
from dllint.syntax.scopes import header

_CALLING = ("__call__", "forward")
_READING = ("__getitem__", "__getitems__", "__iter__", "__next__")
_ITERATORS = re.compile(
    r"builtins\.(list|tuple|set|dict|sorted|sum|min|max|iter|next|zip|map|filter|enumerate)$|tqdm\.|itertools\."
)
# These keep a function for later, where other libraries may call it at once.
_KEEPERS = re.compile(
    r"functools\.partial|builtins\.(isinstance|issubclass|super|print)|torch\.utils\.data\."
    r"|(torchvision|torchaudio|monai)\.(transforms|datasets)\.|albumentations\.|.*Loader$"
)
_DATASETS = re.compile(r"torch\.utils\.data\.|torchvision\.datasets\.")


class ReachableCode:
    """Every node that some statements may evaluate on import, through all the calls that they make."""

    def __init__(self, provenance: Provenance, module: ParsedModule, statements: Iterable[ast.AST]) -> None:
        self._provenance = provenance
        self._codebase = provenance.codebase
        self._roots = [NodeRef(module, statement) for statement in statements]
        self._entered: set[ast.AST] = set()
        self._called_values: set[NodeRef] = set()
        # Each node that is evaluated, in the order of running.
        self.sites: list[NodeRef] = []
        # The names of libraries' functions and classes that may be called by way of a value.
        self.applied: list[NodeRef] = []
        for root in self._roots:
            self._visit(*root)

    @cached_property
    def nodes(self) -> frozenset[ast.AST]:
        return frozenset(node for _, node in self.sites)

    def _visit(self, module: ParsedModule, node: ast.AST) -> None:
        parts: Iterable[ast.AST] = children(node)
        if isinstance(node, Function):
            parts = header(node)
        elif isinstance(node, ast.If) and (is_main_guard(node) or last_name(node.test) == "TYPE_CHECKING"):
            parts = node.orelse
        for part in parts:
            self._visit(module, part)
        self.sites.append(NodeRef(module, node))
        for callee in self._callees(module, node):
            self._enter(*callee)

    def _enter(self, module: ParsedModule, definition: ast.AST) -> None:
        if definition in self._entered:
            return
        self._entered.add(definition)
        if isinstance(definition, ast.ClassDef):
            # Python calls the other special methods unseen, at any time in an object's life.
            for method in self._methods([NodeRef(module, definition)]):
                name = getattr(method.node, "name", "")
                if name.startswith("__") and name.endswith("__") and name not in (*_CALLING, *_READING):
                    self._enter(*method)
        elif isinstance(definition, Function):
            for decorator in self._decorators(module, definition):
                for wrapper in (found for found in ast.walk(decorator.node) if isinstance(found, Function)):
                    self._enter(decorator.module, wrapper)
            body: list[ast.AST] = [*definition.body] if isinstance(definition, Def) else [definition.body]
            for part in body:
                self._visit(module, part)

    def _callees(self, module: ParsedModule, node: ast.AST) -> Iterator[NodeRef]:
        if isinstance(node, ast.Call):
            yield from self._called(module, node)
        elif isinstance(node, DefinitionNode):
            for decorator in self._decorators(module, node):
                yield decorator
                # What a factory of decorators returns is applied at once. A wrapper inside that is not.
                if any(isinstance(found, ast.Call) for found in node.decorator_list):
                    inner = (found for found in getattr(decorator.node, "body", ()) if isinstance(found, Def))
                    yield from (NodeRef(decorator.module, found) for found in inner)
        elif isinstance(node, ast.Attribute) and not self._codebase.origin(module, node):
            # A method that is named is called here or later, and a property is called by naming it.
            yield from self._methods_named(module, node)
        elif isinstance(node, ast.Subscript | ast.Starred):
            yield from self._read(NodeRef(module, node.value))
        elif isinstance(node, ast.For | ast.comprehension):
            yield from self._read(NodeRef(module, node.iter))

    def _called(self, module: ParsedModule, call: ast.Call) -> Iterator[NodeRef]:
        if found := self._codebase.definition(module, call.func):
            yield NodeRef(*found)
            return
        library = self._codebase.library_name(module, call.func)
        if dotted(call.func) == "cls":
            yield from _classes_round(module, call)
        elif not library and (
            not isinstance(call.func, ast.Attribute) or self._provenance.given(NodeRef(module, call.func))
        ):
            yield from self._applying(NodeRef(module, call.func))
        if _KEEPERS.match(library or last_name(call)):
            return
        for argument in arguments_of(call):
            for source in self._provenance.of(NodeRef(module, argument)):
                if isinstance(source.node, Function) or last_name(source.node) == "partial":
                    yield from self._applying(source)
                elif self._codebase.library_name(*source):
                    self.applied.append(source)
            if _ITERATORS.match(library):
                yield from self._read(NodeRef(module, argument))

    def _applying(self, value: NodeRef) -> Iterator[NodeRef]:
        """Yields what calling a value may run: the value itself, or any callable that went into it."""
        sources = [source for source in self._provenance.of(value) if source not in self._called_values]
        self._called_values.update(sources)
        yield from (source for source in sources if isinstance(source.node, Function | ast.ClassDef))
        made = [source for source in sources if not isinstance(source.node, Function | ast.ClassDef)]
        for module, code in self._provenance.behind(made):
            if isinstance(code, ast.ClassDef):
                yield from self._methods([NodeRef(module, code)], _CALLING)
            for found in self._provenance.callables(module, code):
                if isinstance(found.node, Function | ast.ClassDef):
                    yield found
                else:
                    self.applied.append(found)

    def _read(self, value: NodeRef) -> Iterator[NodeRef]:
        """Yields the methods that taking items from a value may run."""
        for module, node in self._provenance.of(value):
            if module.is_self(node):
                yield from self._methods(_classes_round(module, node), _READING)
            if not isinstance(node, ast.Call):
                continue
            if found := self._codebase.definition(module, node.func):
                yield from self._methods([NodeRef(*found)], _READING)
            elif last_name(node).endswith("Loader"):
                self.applied.append(NodeRef(module, node.func))
            elif _DATASETS.match(self._codebase.library_name(module, node.func)):
                yield from self._applying(NodeRef(module, node))
                yield from self._methods(self._provenance.behind([NodeRef(module, node)]), _READING)

    def _methods_named(self, module: ParsedModule, use: ast.Attribute) -> Iterable[NodeRef]:
        if last_name(use.value) == "super" or use.attr == "__init__":
            return self._methods(_classes_round(module, use), [use.attr])
        return self._methods_in_reach.get(use.attr, ())

    @cached_property
    def _methods_in_reach(self) -> dict[str, list[NodeRef]]:
        code = self._provenance.behind(self._roots)
        classes = [NodeRef(module, cls) for module, node in code for cls in module.nodes(node, ast.ClassDef)]
        found: dict[str, list[NodeRef]] = {}
        for method in self._methods(classes):
            found.setdefault(getattr(method.node, "name", ""), []).append(method)
        return found

    def _methods(self, classes: Iterable[NodeRef], names: Iterable[str] | None = None) -> Iterator[NodeRef]:
        for module, cls in classes:
            if not isinstance(cls, ast.ClassDef):
                continue
            for home, ancestor in self._codebase.ancestry(module, cls):
                methods = (member for member in ancestor.body if isinstance(member, Def))
                yield from (
                    NodeRef(home, method) for method in methods if names is None or method.name in names
                )

    def _decorators(self, module: ParsedModule, definition: ast.AST) -> Iterator[NodeRef]:
        for decorator in getattr(definition, "decorator_list", ()):
            if found := self._codebase.definition(module, getattr(decorator, "func", decorator)):
                yield NodeRef(*found)


def _classes_round(module: ParsedModule, node: ast.AST) -> list[NodeRef]:
    return [NodeRef(module, outer) for outer in module.classes_around(node)]
