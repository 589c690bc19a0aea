"""Where a value may go in the project. It follows names and not paths, so it errs towards too many places."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from dllint.fixes.analysis.codebase import Codebase
from dllint.fixes.analysis.lookups import CALLING, may_fetch
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.errors import NoFix
from dllint.syntax.nodes import (
    Comprehension,
    Def,
    DefinitionNode,
    Function,
    dotted,
    is_static,
    last_name,
    parameters,
)

_MAX_PLACES = 2_000
_MAX_CALLS = 3
_CONTAINERS = (ast.List, ast.Tuple, ast.Set, ast.Dict, Comprehension)
_FILLING = ("append", "appendleft", "insert", "extend", "add", "update", "setdefault")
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

    def may_be_under(self, key: ast.AST | None) -> bool:
        return self.key is None or not isinstance(key, ast.Constant) or key.value == self.key


@dataclass
class Escapes:
    """With `holders`, an object that may hold the value counts as the value."""

    codebase: Codebase
    holders: bool = False
    # The calls outside the project that it is handed to, by dotted name; that is empty where not known.
    receivers: dict[ast.Call, str] = field(default_factory=dict)
    # It may become an attribute of a class.
    is_on_a_class: bool = False
    _instances: dict[ast.ClassDef, list[Occurrence]] = field(default_factory=dict, init=False)

    def follow(self, starts: Iterable[Occurrence]) -> list[Occurrence]:
        """The expressions that give the value itself."""
        places = list(dict.fromkeys(starts))
        seen = set(places)
        for place in places:
            onward = [new for new in dict.fromkeys(self.onward(place)) if new not in seen]
            places += onward
            seen.update(onward)
            if len(places) > _MAX_PLACES:
                raise NoFix("it goes to too many places")
        return [place for place in places if not place.calls and (self.holders or not place.is_boxed)]

    def bound(self, place: Occurrence, binder: ast.AST) -> Iterator[Occurrence]:
        """Where it is once it has been given to a target, a parameter or a definition's name."""
        module = place.module
        uses: Iterable[tuple[ParsedModule, ast.expr]] = ()
        is_bare = not place.is_boxed and not place.calls
        if isinstance(binder, ast.Attribute):
            uses = self.codebase.accesses(binder.attr)
            self.is_on_a_class |= is_bare and self._is_class(module, binder.value)
            if self.holders:
                yield from self._owners(place, binder.value)
        elif isinstance(binder, ast.Subscript):
            yield from self.bound(place.at(binder, is_boxed=True, key=_text(binder.slice)), binder.value)
        elif isinstance(binder, ast.Tuple | ast.List | ast.Starred):
            for part in getattr(binder, "elts", None) or [getattr(binder, "value", binder)]:
                yield from self.bound(place.at(part), part)
        elif isinstance(binder, ast.Name | ast.arg | DefinitionNode):
            name = dotted(binder) or getattr(binder, "arg", "")
            uses = self.codebase.uses_of(module, binder, name)
            is_property = any(map(_is_property, getattr(binder, "decorator_list", ())))
            self.is_on_a_class |= (
                is_bare and not is_property and isinstance(module.scope[binder], ast.ClassDef)
            )
            if isinstance(module.owner(name, module.scope[binder]), ast.Module | ast.ClassDef):
                yield from self._looked_up(place, name)
        for user, use in uses:
            if isinstance(getattr(use, "ctx", ast.Load()), ast.Load):
                yield replace(place, module=user, node=use)

    def _looked_up(self, place: Occurrence, name: str) -> Iterator[Occurrence]:
        for user, lookup in self.codebase.lookups:
            source = (
                lookup.args[0] if isinstance(lookup, ast.Call) and dotted(lookup.func) == "getattr" else None
            )
            if may_fetch(lookup, name) and not (source and self.codebase.library_name(user, source)):
                fetched = replace(place, module=user, node=lookup, is_guess=True)
                yield fetched
                if place.calls and last_name(lookup) in CALLING:
                    yield replace(fetched, calls=place.calls - 1)

    def onward(self, place: Occurrence) -> Iterator[Occurrence]:
        """Where it goes next."""
        module, node = place.module, place.node
        parent = module.parent[node]
        if isinstance(parent, ast.keyword | ast.Starred) and isinstance(module.parent[parent], ast.Call):
            node, parent = parent, module.parent[parent]
        if isinstance(parent, ast.Call):
            yield from (
                self._called(place, parent) if node is parent.func else self._passed(place, parent, node)
            )
        elif isinstance(parent, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
            for target in getattr(parent, "targets", None) or [getattr(parent, "target", parent)]:
                yield from self.bound(place, target)
            if isinstance(parent, ast.NamedExpr):
                yield replace(place, node=parent)
        elif isinstance(parent, ast.For | ast.AsyncFor | ast.comprehension):
            if node is parent.iter and (place.is_boxed or not place.is_loader):
                yield from self.bound(place.at(node), parent.target)
        elif isinstance(parent, ast.withitem) and parent.optional_vars:
            yield from self.bound(place, parent.optional_vars)
        elif isinstance(parent, ast.arguments):
            function = module.parent[parent]
            assert isinstance(function, Function)
            yield from (found for arg in parameters(function) for found in self.bound(place, arg))
        elif isinstance(parent, ast.Return | ast.Yield | ast.YieldFrom | ast.Lambda):
            is_boxed = place.is_boxed or isinstance(parent, ast.Yield)
            yield from self._returned(replace(place, is_boxed=is_boxed), module.scope[node])
        elif isinstance(parent, DefinitionNode) and node in parent.decorator_list and place.calls:
            yield from self.bound(replace(place, calls=place.calls - 1), parent)
        elif isinstance(parent, ast.Subscript):
            if node is parent.value and place.may_be_under(parent.slice):
                yield place.at(parent, is_boxed=isinstance(parent.slice, ast.Slice))
        elif isinstance(parent, ast.Dict) and node in parent.values:
            key = dict[ast.AST, ast.AST | None](zip(parent.values, parent.keys, strict=True))[node]
            yield place.at(parent, is_boxed=True, key=_text(key) if key else place.key)
        elif isinstance(parent, _CONTAINERS):
            yield place.at(parent, is_boxed=True)
        elif isinstance(parent, ast.Attribute):
            # A method of a container gives its items, and any attribute of a holder may be the value.
            if call := module.call_of(parent):
                if (place.is_boxed or self.holders) and place.may_be_under(next(iter(call.args), None)):
                    yield place.at(call)
            elif self.holders and isinstance(parent.ctx, ast.Load):
                yield replace(place.at(parent), is_loader=False)
        elif isinstance(parent, ast.BoolOp | ast.IfExp | ast.Await | ast.Starred):
            yield from () if node is getattr(parent, "test", None) else [replace(place, node=parent)]
        elif isinstance(parent, ast.BinOp) and (place.is_boxed or self.holders):
            yield replace(place, node=parent)

    def _called(self, place: Occurrence, call: ast.Call) -> Iterator[Occurrence]:
        if place.calls:
            yield replace(place, node=call, calls=place.calls - 1)

    def _returned(self, place: Occurrence, function: ast.AST) -> Iterator[Occurrence]:
        calls = place.calls + (not any(map(_is_property, getattr(function, "decorator_list", ()))))
        if calls <= _MAX_CALLS and isinstance(function, ast.Lambda):
            yield replace(place, node=function, calls=calls)
        elif calls <= _MAX_CALLS:
            yield from self.bound(replace(place, calls=calls), function)

    def _passed(self, place: Occurrence, call: ast.Call, argument: ast.AST) -> Iterator[Occurrence]:
        module, callee = place.module, call.func
        name = self.codebase.library_name(module, callee)
        if _PASSING_ON.fullmatch(name) or (self.holders and name != "builtins.len"):
            is_loader = last_name(call.func).endswith("Loader") or (
                place.is_loader and name != "builtins.next"
            )
            if is_loader or not place.is_loader:
                yield replace(place.at(call), is_loader=is_loader)
        if name in ("builtins.setattr", "builtins.type") and len(call.args) == 3:
            self.is_on_a_class |= not place.calls and not module.is_self(call.args[0])
            if isinstance(key := getattr(call.args[1], "value", None), str):
                yield from self._kept_as(place, key)
        elif isinstance(callee, ast.Attribute) and not name and callee.attr in _FILLING:
            yield from self.bound(place.at(call, is_boxed=True), callee.value)
        elif not _PASSING_ON.fullmatch(name):
            keyword = getattr(argument, "arg", None)
            if isinstance(argument, ast.keyword) and keyword is None:
                keyword, place = place.key, place.at(argument)
            functions = [] if name else self._callees(module, callee)
            for home, function, skipped in functions:
                for parameter in receiving(function, call, argument, keyword, skipped):
                    given = replace(place, module=home)
                    if parameter in (function.args.vararg, function.args.kwarg):
                        given = given.at(parameter, is_boxed=True, key=keyword)
                    yield from self.bound(given, parameter)
            if not functions and not place.calls:
                self.receivers[call] = name
                # A library keeps an argument under its own name, as a dataclass does.
                yield from self._kept_as(place, keyword or dotted(argument))

    def _kept_as(self, place: Occurrence, name: str) -> Iterator[Occurrence]:
        for user, use in self.codebase.attributes(name) if name.isidentifier() else ():
            if isinstance(use.ctx, ast.Load):
                yield replace(place, module=user, node=use)

    def _callees(self, module: ParsedModule, callee: ast.expr) -> list[tuple[ParsedModule, Def, int]]:
        """The project's functions that it may be, each with the number of parameters that Python fills."""
        found = self.codebase.definition(module, callee)
        lineage: list[tuple[ParsedModule, ast.ClassDef]] = []
        skipped = 1
        if found is not None and not isinstance(found[1], ast.ClassDef):
            return [(found[0], found[1], 0)]
        if found is not None and isinstance(found[1], ast.ClassDef):
            lineage = self.codebase.ancestry(found[0], found[1])[0]
        elif isinstance(callee, ast.Attribute) and callee.attr == "__init__":
            classes = [outer for outer in module.ancestors(callee) if isinstance(outer, ast.ClassDef)]
            lineage = self.codebase.ancestry(module, classes[0])[0][1:] if classes else []
            skipped = int(isinstance(callee.value, ast.Call))
        elif isinstance(callee, ast.Attribute):
            methods = self.codebase.methods(callee.attr)
            return [(home, method, int(not is_static(method))) for home, method in methods]
        constructors = ((home, found) for home, cls in lineage for found in home.binders("__init__", cls))
        return [(home, found, skipped) for home, found in constructors if isinstance(found, Def)][:1]

    def _owners(self, place: Occurrence, owner: ast.expr) -> Iterator[Occurrence]:
        """The object that it is stored on holds it. For `self`, that is any instance of the class."""
        module = place.module
        cls = module.class_of(module.owner_of(owner)) if isinstance(owner, ast.Name) else None
        if cls is None or not module.is_self(owner):
            yield from self.bound(place, owner)
            return
        if cls not in self._instances:
            self._instances[cls] = list(self._instances_of(module, cls))
        yield from self._instances[cls]

    def _instances_of(self, module: ParsedModule, cls: ast.ClassDef) -> Iterator[Occurrence]:
        for home, member in self.codebase.descendants(module, cls):
            yield from (Occurrence(home, use) for use in home.nodes(member, ast.Name) if home.is_self(use))
            yield from self.bound(Occurrence(home, member, calls=1), member)

    def _is_class(self, module: ParsedModule, node: ast.expr) -> bool:
        found = self.codebase.definition(module, node)
        is_named_so = last_name(node) in ("cls", "type", "__class__") or (
            last_name(node)[:1].isupper() and bool(self.codebase.library_name(module, node))
        )
        return is_named_so or (found is not None and isinstance(found[1], ast.ClassDef))


def _text(key: ast.AST) -> str | None:
    return key.value if isinstance(key, ast.Constant) and isinstance(key.value, str) else None


def _is_property(decorator: ast.expr) -> bool:
    return last_name(decorator).endswith("property")


def receiving(
    function: Def, call: ast.Call, argument: ast.AST, keyword: str | None, skipped: int
) -> list[ast.arg]:
    """The parameters that may get an argument."""
    args = function.args
    if keyword is not None:
        exact, rest = [arg for arg in (*args.args, *args.kwonlyargs) if arg.arg == keyword], args.kwarg
    elif argument in call.args and not any(isinstance(given, ast.Starred) for given in call.args):
        position = list[ast.AST](call.args).index(argument) + skipped
        exact, rest = [*args.posonlyargs, *args.args][position : position + 1], args.vararg
    else:
        return parameters(function)
    return exact or ([rest] if rest else [])
