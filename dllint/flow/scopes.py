"""Names. A module's or class's own statements run only when one of their names is needed."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Literal

from dllint.flow import callables, calls, decorating, statements
from dllint.flow.core.guards import ALWAYS, Guard
from dllint.flow.core.machine import Frame, Machine
from dllint.flow.core.values import (
    MISSING,
    USUAL_TEXT,
    Choice,
    Class,
    Const,
    External,
    Object,
    ProjectModule,
    Symbol,
    Value,
)
from dllint.flow.modules import installed
from dllint.index.module import Body, Module, imports_in, is_plain_import
from dllint.index.names import NameResolver, Package, Seen
from dllint.index.patches import patches_in
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Binding, Node

_BUILTINS = frozenset(dir(builtins))
_MAX_LOADING_DEPTH = 30


class Imported(Value):
    """An import that has not been resolved yet."""

    def __init__(self, module: Module, binding: Binding) -> None:
        self.module = module
        self.binding = binding


class Scope:
    def __init__(
        self, kind: Literal["module", "class", "function"], module: Module, parent: Scope | None, born: Guard
    ) -> None:
        self.kind = kind
        self.module = module
        self.parent = parent
        self.born = born
        self.variables: dict[str, Value] = {}
        # Names declared `global` or `nonlocal`, with the scope that holds them.
        self.declared: dict[str, Scope] = {}
        # The definitions to load names from; None once the statements run in order.
        self.body: Body | None = None
        self.cls: Class | None = None
        self.loaded: set[str | Definition] = set()
        # The target of each name's latest assignment.
        self.targets: dict[str, Node] = {}
        # In a script: the names that only the main program binds.
        self.guarded: set[str] = set()

    def assigned_at(self, name: str) -> Node | None:
        return self.targets.get(name) or (self.parent.assigned_at(name) if self.parent else None)

    @property
    def is_local(self) -> bool:
        return self.kind == "function" or (self.parent is not None and self.parent.is_local)

    @property
    def top(self) -> Scope:
        return self if self.parent is None else self.parent.top


def module_scope(m: Machine, module: Module) -> Scope:
    if module.path not in m.modules:
        scope = m.modules[module.path] = Scope("module", module, None, ALWAYS)
        scope.body = module.body
        scope.variables["__name__"] = Const("imported")
    return m.modules[module.path]


def run_script(m: Machine, module: Module) -> None:
    """Runs a module's top level in order, both as the main program and as a worker imports it."""
    scope = module_scope(m, module)
    scope.body = None
    name = m.either(m.is_main, Const("__main__"), Const("__mp_main__"))
    scope.variables["__name__"] = Const("__main__") if module.document.is_notebook else name
    m.frame, m.script = Frame(scope), None if module.document.is_notebook else scope
    for definition in module.body.definitions:
        entry, alive = m.guard, m.alive
        _run_definition(m, scope, definition)
        if not m.guard.possible:
            m.guard, m.alive = entry, alive


def own_variable(m: Machine, scope: Scope, name: str) -> Value:
    """A name in this very scope, or MISSING."""
    if scope.body is not None and name not in scope.loaded:
        _load(m, scope, scope.body, name)
    value = scope.variables.get(name, MISSING)
    if type(value) is Imported:
        # An import cycle comes back here, and finds nothing.
        scope.variables[name] = MISSING
        value = scope.variables[name] = imported_value(m, value.module, value.binding)
    return value


def lookup(m: Machine, name: str, node: Node) -> Value:
    start = m.frame.scope
    scope: Scope | None = start.declared.get(name, start)
    while scope is not None:
        if scope.kind != "class" or scope is start:
            value = own_variable(m, scope, name)
            if value is not MISSING:
                if (m.process is not None or m.is_observed) and scope.kind == "module":
                    m.knowledge.observer.read(m, scope, name, value, node)
                return m.present(value, partial(m.unknown, node, name)) if type(value) is Choice else value
        scope = scope.parent
    top = start.top
    names = _ValueResolver(m)
    if name == "__file__":
        value = _file_name(m, top.module, node)
    else:
        value = _as_value(names.starred(top.module, name, {(top.module.path, name)}))
    if value is MISSING and name in _BUILTINS:
        return External(f"builtins.{name}")
    if value is MISSING:
        value = names.from_library_star(top.module, name) or MISSING
    # Importing a package's module also binds it in that package's `__init__.py`.
    if value is MISSING and (inner := m.project.imports.submodule(top.module.path, name)):
        value = ProjectModule(inner)
    if value is MISSING:
        value = symbol = m.unknown(node, name, m.give_up(f"no value of `{name}` is in sight", node))
        symbol.is_assumed, symbol.born = True, ALWAYS
    top.variables[name] = value
    return value


def _file_name(m: Machine, module: Module, node: Node) -> Value:
    path = m.unknown(node)
    path.memo[USUAL_TEXT], path.is_configured = module.path.replace(os.sep, "/"), True
    return path


def assign(m: Machine, name: str, value: Value, node: Node | None = None) -> None:
    scope = m.frame.scope
    scope = scope.declared.get(name, scope)
    if scope is m.script and (name in scope.guarded or name not in scope.variables) and m.process is None:
        if m.guard.implies(m.is_main):
            scope.guarded.add(name)
        else:
            scope.guarded.discard(name)
    if scope.kind == "module" and node is not None:
        m.knowledge.observer.wrote(m, scope, name, value, node)
    if type(value) is Imported and name in scope.variables and m.guard is not scope.born:
        # One of several imports of a name, as in `try: import ... except ImportError`.
        value = imported_value(m, value.module, value.binding)
    if (scope is m.frame.scope and name not in scope.variables) or type(value) is Imported:
        m.replace(scope.variables, name, value)
        return
    if m.guard is not scope.born or scope is not m.frame.scope:
        own_variable(m, scope, name)
    m.write(scope.variables, name, value, scope.born)


class _ValueResolver(NameResolver[Value]):
    """Resolves a name by running the statements that bind it."""

    def __init__(self, m: Machine) -> None:
        super().__init__(m.project.imports)
        self._m = m

    def module(self, path: str) -> Module | None:
        project = self._m.project
        if problem := project.problem_in(path):
            self._m.stop_looking(f"`{project.relative(path)}` is not read: {problem}", None)
        return project.module(path)

    def bound(self, module: Module, name: str, seen: Seen) -> Value | None:
        m = self._m
        if not may_load(m, module):
            reason = f"`{m.project.relative(module.path)}` is a program of its own"
            return m.unknown(None, name, m.give_up(reason, None))
        value = own_variable(m, module_scope(m, module), name)
        return None if value is MISSING else value

    def from_library_star(self, module: Module, name: str) -> Value | None:
        dotted = self._m.project.from_library_star(module, name)
        return library_value(self._m, dotted, None, module) if dotted else None


def _as_value(found: Value | Package | str | None) -> Value:
    # Only `imported` gives a dotted name.
    assert not isinstance(found, str)
    return ProjectModule(found.path) if isinstance(found, Package) else found or MISSING


def module_member(m: Machine, path: str, name: str) -> Value:
    """An attribute of one of the project's modules, or MISSING."""
    return _as_value(_ValueResolver(m).member(path, name, set()))


def may_load(m: Machine, module: Module) -> bool:
    return module.path in m.modules or m.project.may_load(m.root.module, module)


def imported_value(m: Machine, module: Module, binding: Binding) -> Value:
    known = None if module.document.is_installed else m.knowledge.callables.get(binding.dotted)
    if binding.member and getattr(known, "replaces_local_copy", False):
        return External(binding.dotted)
    found = _ValueResolver(m).imported(module, binding, set())
    if found is None:
        return m.unknown(None, binding.name, m.give_up(f"the import of `{binding.name}` is not found", None))
    return library_value(m, found, None, module) if isinstance(found, str) else _as_value(found)


def library_value(m: Machine, name: str, node: Node | None, user: Module | None = None) -> Value:
    """What a dotted name from outside the project stands for, in the module that uses it."""
    if not m.project.may_be_installed(name):
        return known_value(m, name, node)
    is_at_home = user is not None and user.name.partition(".")[0] == name.partition(".")[0]
    read = installed.source_of(m, name, node) if is_at_home else installed.constant_of(m, name, node)
    return read or External(name)


def known_value(m: Machine, name: str, node: Node | None) -> Value:
    known = m.knowledge.values.get(name)
    return External(name) if known is None else known(m, node)


def _load(m: Machine, scope: Scope, body: Body, name: str) -> None:
    scope.loaded.add(name)
    if name not in body.binders:
        return
    definitions = [definition for definition in body.binders[name] if definition not in scope.loaded]
    if not definitions:
        return
    if m.loading > _MAX_LOADING_DEPTH:
        m.stop_looking(f"globals rest on each other past the limit of {_MAX_LOADING_DEPTH} levels", None)
        return
    if len(definitions) == 1 and _bindings_of(definitions[0]):
        # By far the commonest case, and it runs nothing.
        _run_definition(m, scope, definitions[0])
        scope.loaded.add(definitions[0])
        return
    if is_plain_import(definitions[0]):
        # The rest call a module's functions, or change shared state at a time that is not known here.
        definitions = [
            definition
            for definition in definitions
            if definition.name
            or is_plain_import(definition)
            or _rebinds(definition, name)
            or any(patches_in(m.index, definition))
        ]
    with _loading(m, scope):
        for definition in definitions:
            _run_once(m, scope, definition)
        _forget_what_may_change(m, scope.variables.get(name, MISSING))


def run_on_import(m: Machine, definition: Definition) -> None:
    """Runs one definition of a module's top level, unless that has been run."""
    module = m.project.module_of(definition)
    if not may_load(m, module):
        return
    scope = module_scope(m, module)
    if scope.body is not None and definition.name:
        own_variable(m, scope, definition.name)
    elif scope.body is not None:
        with _loading(m, scope):
            _run_once(m, scope, definition)


@contextmanager
def _loading(m: Machine, scope: Scope) -> Iterator[None]:
    m.loading += 1
    try:
        with m.back_at(scope.born, (), None), m.inside(Frame(scope)):
            yield
    finally:
        m.loading -= 1


def _run_once(m: Machine, scope: Scope, definition: Definition) -> None:
    if definition not in scope.loaded:
        scope.loaded.add(definition)
        m.guard = scope.born
        _run_definition(m, scope, definition)


@lru_cache(maxsize=4096)
def _bindings_of(definition: Definition) -> list[Binding]:
    """The bindings of a plain import statement, which needs no parsing."""
    return imports_in(definition.masked) if is_plain_import(definition) else []


def _rebinds(definition: Definition, name: str) -> bool:
    return definition.masked.lstrip().removeprefix(name).lstrip().startswith("=")


def _forget_what_may_change(m: Machine, value: Value) -> None:
    """Other code may run between a global's making and its use."""
    for alternative in m.possible_values(value):
        if isinstance(alternative, Object) and alternative.origin is not None:
            alternative.behaviour.havoc(m, alternative)
    # A model is changed in place wherever it is kept, as by `[net.eval() for net in nets]`.
    namespaces = (found for found in m.possible_values(value) if isinstance(found, Symbol))
    parts = [part for namespace in namespaces for part in namespace.attributes.values()]
    for held in calls.reachable_nearby(m, [value, *parts]):
        if held.behaviour.is_whole:
            held.behaviour.havoc(m, held)


def _has_a_table(m: Machine, module: Module, name: str) -> bool:
    return module.document.is_installed and m.knowledge.has_table(f"{module.name}.{name}")


def _run_definition(m: Machine, scope: Scope, definition: Definition) -> None:
    if definition.name and scope.kind == "module" and _has_a_table(m, scope.module, definition.name):
        scope.variables[definition.name] = External(f"{scope.module.name}.{definition.name}")
    elif definition.kind == "def":
        decorating.define(m, callables.function_from(m, definition))
    elif definition.kind == "class":
        decorating.define(m, callables.class_from(m, definition))
    elif bindings := _bindings_of(definition):
        for binding in bindings:
            scope.variables[binding.name] = Imported(scope.module, binding)
    elif definition.words:
        statements.run_block(m, m.parse(definition))
        if definition in m.unreadable:
            for name in definition.words & scope.variables.keys():
                if isinstance(value := scope.variables[name], Const):
                    scope.variables[name] = m.unknown(None, name)
                else:
                    _forget_what_may_change(m, value)
