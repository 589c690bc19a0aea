"""Where a value may go in the project. It follows names and not paths, so it errs towards too many places."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from dllint.fixes.analysis.codebase import ClassRef, Codebase
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.reflection import CALLING, may_fetch
from dllint.fixes.errors import NoFix
from dllint.syntax.effects import FILLERS
from dllint.syntax.nodes import (
    Comprehension,
    Def,
    DefinitionNode,
    Function,
    dotted,
    is_read,
    is_static,
    key_of,
    last_name,
    parameters,
    positional_parameters,
    string_in,
    unpacks_arguments,
)

_MAX_OCCURRENCES = 2_000
_MAX_CALLS = 3
_CONTAINERS = (ast.List, ast.Tuple, ast.Set, ast.Dict, Comprehension)
_PASSING_ON = re.compile(r"builtins\.(?:list|tuple|dict|set|zip|enumerate|sorted|reversed|iter|next|getattr)")


@dataclass(frozen=True)
class Occurrence:
    """An expression that may give the value."""

    module: ParsedModule
    node: ast.AST
    # It gives a container of it.
    is_boxed: bool = False
    # It must be called this many times first.
    calls: int = 0
    # The container is a dict that has it under this key.
    key: str | None = None
    # It is a loader that holds the value. Its batches do not.
    is_loader: bool = False
    # It comes from a lookup by a computed name, which may have fetched something else.
    is_guess: bool = False

    def at(self, node: ast.AST, *, is_boxed: bool = False, key: str | None = None) -> Occurrence:
        return replace(self, node=node, is_boxed=is_boxed, key=key)

    def read_by(self, uses: Iterable[tuple[ParsedModule, ast.expr]]) -> Iterator[Occurrence]:
        """Yields the same value at each of the uses that reads it."""
        return (replace(self, module=user, node=use) for user, use in uses if is_read(use))

    @property
    def is_bare(self) -> bool:
        """Whether the expression gives the value itself."""
        return not self.is_boxed and not self.calls

    def may_be_under(self, key: ast.AST | None) -> bool:
        return self.key is None or not isinstance(key, ast.Constant) or key.value == self.key


@dataclass
class Escapes:
    """Follows a value forwards. With `holders`, an object that may hold the value counts as the value."""

    codebase: Codebase
    holders: bool = False
    # The calls outside the project that it is handed to, by dotted name; that is empty where not known.
    receivers: dict[ast.Call, str] = field(default_factory=dict)
    # It may become an attribute of a class.
    is_on_a_class: bool = False
    _instances: dict[ast.ClassDef, list[Occurrence]] = field(default_factory=dict, init=False)

    def follow(self, starts: Iterable[Occurrence]) -> list[Occurrence]:
        """Returns the expressions, from the starts on, that give the value itself."""
        occurrences = list(dict.fromkeys(starts))
        seen = set(occurrences)
        for occurrence in occurrences:
            onward = [new for new in dict.fromkeys(self.onward(occurrence)) if new not in seen]
            occurrences += onward
            seen.update(onward)
            if len(occurrences) > _MAX_OCCURRENCES:
                raise NoFix("it goes to too many places")
        return [
            occurrence
            for occurrence in occurrences
            if not occurrence.calls and (self.holders or not occurrence.is_boxed)
        ]

    def bound(self, occurrence: Occurrence, binder: ast.AST) -> Iterator[Occurrence]:
        """Yields where the value is once it has been given to a target, a parameter or a definition."""
        if isinstance(binder, ast.Attribute):
            yield from self._bound_to_attribute(occurrence, binder)
        elif isinstance(binder, ast.Subscript):
            yield from self.bound(
                occurrence.at(binder, is_boxed=True, key=string_in(binder.slice)), binder.value
            )
        elif isinstance(binder, ast.Tuple | ast.List):
            for part in binder.elts:
                yield from self.bound(occurrence.at(part), part)
        elif isinstance(binder, ast.Starred):
            yield from self.bound(occurrence.at(binder.value), binder.value)
        elif isinstance(binder, ast.Name | ast.arg | DefinitionNode):
            yield from self._bound_to_variable(occurrence, binder)

    def _bound_to_attribute(self, occurrence: Occurrence, target: ast.Attribute) -> Iterator[Occurrence]:
        uses = self.codebase.accesses(target.attr)
        if occurrence.is_bare and self._is_class(occurrence.module, target.value):
            self.is_on_a_class = True
        if self.holders:
            yield from self._owners(occurrence, target.value)
        yield from occurrence.read_by(uses)

    def _bound_to_variable(self, occurrence: Occurrence, binder: ast.AST) -> Iterator[Occurrence]:
        module = occurrence.module
        name = dotted(binder) or getattr(binder, "arg", "")
        uses = self.codebase.uses_of(module, binder, name)
        scope = module.scope[binder]
        if occurrence.is_bare and isinstance(scope, ast.ClassDef) and not _is_property(binder):
            self.is_on_a_class = True
        if isinstance(module.owner(name, scope), ast.Module | ast.ClassDef):
            yield from self._looked_up(occurrence, name)
        yield from occurrence.read_by(uses)

    def _looked_up(self, occurrence: Occurrence, name: str) -> Iterator[Occurrence]:
        for user, lookup in self.codebase.lookups:
            source = (
                lookup.args[0] if isinstance(lookup, ast.Call) and dotted(lookup.func) == "getattr" else None
            )
            if may_fetch(lookup, name) and not (source and self.codebase.library_name(user, source)):
                fetched = replace(occurrence, module=user, node=lookup, is_guess=True)
                yield fetched
                if occurrence.calls and last_name(lookup) in CALLING:
                    yield replace(fetched, calls=occurrence.calls - 1)

    def onward(self, occurrence: Occurrence) -> Iterator[Occurrence]:
        """Yields where the value goes in one step."""
        module, node = occurrence.module, occurrence.node
        parent = module.parent[node]
        if isinstance(parent, ast.keyword | ast.Starred) and isinstance(module.parent[parent], ast.Call):
            node, parent = parent, module.parent[parent]
        if isinstance(parent, ast.Call):
            if node is not parent.func:
                yield from self._passed(occurrence, parent, node)
            elif occurrence.calls:
                yield replace(occurrence, node=parent, calls=occurrence.calls - 1)
        elif isinstance(parent, ast.Return | ast.Yield | ast.YieldFrom | ast.Lambda):
            is_boxed = occurrence.is_boxed or isinstance(parent, ast.Yield)
            yield from self._returned(replace(occurrence, is_boxed=is_boxed), module.scope[node])
        else:
            yield from self._assigned(occurrence, parent)
            yield from self._into_expression(occurrence, parent)

    def _assigned(self, occurrence: Occurrence, parent: ast.AST) -> Iterator[Occurrence]:
        """Yields where the value goes if its parent binds it to anything."""
        module, node = occurrence.module, occurrence.node
        if isinstance(parent, ast.Assign):
            for target in parent.targets:
                yield from self.bound(occurrence, target)
        elif isinstance(parent, ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
            yield from self.bound(occurrence, parent.target)
        elif isinstance(parent, ast.For | ast.AsyncFor | ast.comprehension):
            if node is parent.iter and (occurrence.is_boxed or not occurrence.is_loader):
                yield from self.bound(occurrence.at(node), parent.target)
        elif isinstance(parent, ast.withitem) and parent.optional_vars:
            yield from self.bound(occurrence, parent.optional_vars)
        elif isinstance(parent, ast.arguments):
            function = module.parent[parent]
            assert isinstance(function, Function)
            for parameter in parameters(function):
                yield from self.bound(occurrence, parameter)
        elif isinstance(parent, DefinitionNode) and node in parent.decorator_list and occurrence.calls:
            yield from self.bound(replace(occurrence, calls=occurrence.calls - 1), parent)

    def _into_expression(self, occurrence: Occurrence, parent: ast.AST) -> Iterator[Occurrence]:
        """Yields the expression around the value, if that gives the value too or holds it."""
        node = occurrence.node
        may_be_inside = occurrence.is_boxed or self.holders
        if isinstance(parent, ast.Subscript):
            if node is parent.value and occurrence.may_be_under(parent.slice):
                yield occurrence.at(parent, is_boxed=isinstance(parent.slice, ast.Slice))
        elif isinstance(parent, ast.Dict) and node in parent.values:
            key = key_of(node, parent)
            yield occurrence.at(parent, is_boxed=True, key=string_in(key) if key else occurrence.key)
        elif isinstance(parent, _CONTAINERS):
            yield occurrence.at(parent, is_boxed=True)
        elif isinstance(parent, ast.Attribute):
            # A method of a container gives its items, and any attribute of a holder may be the value.
            if call := occurrence.module.call_of(parent):
                if may_be_inside and occurrence.may_be_under(next(iter(call.args), None)):
                    yield occurrence.at(call)
            elif self.holders and is_read(parent):
                yield replace(occurrence.at(parent), is_loader=False)
        elif isinstance(parent, ast.BoolOp | ast.IfExp | ast.Await | ast.Starred | ast.NamedExpr):
            if node is not getattr(parent, "test", None):
                yield replace(occurrence, node=parent)
        elif isinstance(parent, ast.BinOp) and may_be_inside:
            yield replace(occurrence, node=parent)

    def _returned(self, occurrence: Occurrence, function: ast.AST) -> Iterator[Occurrence]:
        calls = occurrence.calls if _is_property(function) else occurrence.calls + 1
        if calls > _MAX_CALLS:
            return
        if isinstance(function, ast.Lambda):
            yield replace(occurrence, node=function, calls=calls)
        else:
            yield from self.bound(replace(occurrence, calls=calls), function)

    def _passed(self, occurrence: Occurrence, call: ast.Call, argument: ast.AST) -> Iterator[Occurrence]:
        module, callee = occurrence.module, call.func
        name = self.codebase.library_name(module, callee)
        if _PASSING_ON.fullmatch(name) or (self.holders and name != "builtins.len"):
            stays_a_loader = occurrence.is_loader and name != "builtins.next"
            is_loader = stays_a_loader or last_name(callee).endswith("Loader")
            if is_loader or not occurrence.is_loader:
                yield replace(occurrence.at(call), is_loader=is_loader)
        if name in ("builtins.setattr", "builtins.type") and len(call.args) == 3:
            if not occurrence.calls and not module.is_self(call.args[0]):
                self.is_on_a_class = True
            yield from self._kept_as(occurrence, string_in(call.args[1]) or "")
        elif isinstance(callee, ast.Attribute) and not name and callee.attr in FILLERS:
            yield from self.bound(occurrence.at(call, is_boxed=True), callee.value)
        elif not _PASSING_ON.fullmatch(name):
            yield from self._received(occurrence, call, argument, name)

    def _received(
        self, occurrence: Occurrence, call: ast.Call, argument: ast.AST, library_name: str
    ) -> Iterator[Occurrence]:
        """Yields where an argument goes in the function that gets it."""
        keyword = getattr(argument, "arg", None)
        if isinstance(argument, ast.keyword) and keyword is None:
            keyword, occurrence = occurrence.key, occurrence.at(argument)
        functions = [] if library_name else self._callees(occurrence.module, call.func)
        for home, function, skipped in functions:
            for parameter in receiving(function, call, argument, keyword, skipped):
                given = replace(occurrence, module=home)
                if parameter in (function.args.vararg, function.args.kwarg):
                    given = given.at(parameter, is_boxed=True, key=keyword)
                yield from self.bound(given, parameter)
        if not functions and not occurrence.calls:
            self.receivers[call] = library_name
            # A library keeps an argument under its own name, as a dataclass does.
            yield from self._kept_as(occurrence, keyword or dotted(argument))

    def _kept_as(self, occurrence: Occurrence, name: str) -> Iterator[Occurrence]:
        if name.isidentifier():
            yield from occurrence.read_by(self.codebase.attributes(name))

    def _callees(self, module: ParsedModule, callee: ast.expr) -> list[tuple[ParsedModule, Def, int]]:
        """Returns the project's functions that a callee may be, each with how many parameters are implied."""
        if found := self.codebase.definition(module, callee):
            home, definition = found
            if isinstance(definition, ast.ClassDef):
                return _first_constructor(self.codebase.ancestry(home, definition), skipped=1)
            return [(home, definition, 0)]
        if not isinstance(callee, ast.Attribute):
            return []
        if callee.attr == "__init__":
            classes = module.classes_around(callee)
            bases = self.codebase.ancestry(module, classes[0])[1:] if classes else []
            # `super().__init__()` fills `self`, and `Base.__init__(self)` does not.
            return _first_constructor(bases, skipped=1 if isinstance(callee.value, ast.Call) else 0)
        methods = self.codebase.methods(callee.attr)
        return [(home, method, 0 if is_static(method) else 1) for home, method in methods]

    def _owners(self, occurrence: Occurrence, owner: ast.expr) -> Iterator[Occurrence]:
        """Yields the object that the value is stored on. For `self`, that is any instance of the class."""
        module = occurrence.module
        cls = module.class_of(module.owner_of(owner)) if isinstance(owner, ast.Name) else None
        if cls is None or not module.is_self(owner):
            yield from self.bound(occurrence, owner)
            return
        if cls not in self._instances:
            self._instances[cls] = list(self._instances_of(module, cls))
        yield from self._instances[cls]

    def _instances_of(self, module: ParsedModule, cls: ast.ClassDef) -> Iterator[Occurrence]:
        for home, member in self.codebase.descendants(module, cls):
            yield from (Occurrence(home, use) for use in home.nodes(member, ast.Name) if home.is_self(use))
            yield from self.bound(Occurrence(home, member, calls=1), member)

    def _is_class(self, module: ParsedModule, node: ast.expr) -> bool:
        if self.codebase.class_named(module, node) or last_name(node) in ("cls", "type", "__class__"):
            return True
        return last_name(node)[:1].isupper() and bool(self.codebase.library_name(module, node))


def _first_constructor(classes: list[ClassRef], *, skipped: int) -> list[tuple[ParsedModule, Def, int]]:
    constructors = ((home, found) for home, cls in classes for found in home.binders("__init__", cls))
    return [(home, found, skipped) for home, found in constructors if isinstance(found, Def)][:1]


def _is_property(definition: ast.AST) -> bool:
    return any(last_name(found).endswith("property") for found in getattr(definition, "decorator_list", ()))


def receiving(
    function: Def, call: ast.Call, argument: ast.AST, keyword: str | None, skipped: int
) -> list[ast.arg]:
    """Returns the parameters that may get an argument."""
    args = function.args
    if keyword is not None:
        exact, rest = [arg for arg in (*args.args, *args.kwonlyargs) if arg.arg == keyword], args.kwarg
    elif argument in call.args and not unpacks_arguments(call):
        position = list[ast.AST](call.args).index(argument) + skipped
        exact, rest = positional_parameters(function)[position : position + 1], args.vararg
    else:
        return parameters(function)
    return exact or ([rest] if rest else [])
