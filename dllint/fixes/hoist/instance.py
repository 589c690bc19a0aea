"""What becomes of `self` in a function that a method makes."""

from __future__ import annotations

import ast
import re

from dllint.finding import Finding
from dllint.fixes.analysis.codebase import is_in_any
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.movables import movables_in, pickled_attributes
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.fixes.hoist.captures import Mover
from dllint.fixes.hoist.functions import variable_names
from dllint.syntax.effects import is_store
from dllint.syntax.nodes import Def, Function

_PLAIN_BASE = re.compile(
    r"builtins\.object|abc\.ABC|typing\.Generic|torch\.utils\.data\.(?:dataset\.)?\w*Dataset"
)


def method_and_class(module: ParsedModule, use: ast.Name) -> tuple[Def, ast.ClassDef]:
    method = module.owner_of(use)
    cls = module.class_of(method)
    assert cls is not None and isinstance(method, Def)
    return method, cls


def has_plain_bases(patch: Patch, cls: ast.ClassDef) -> bool:
    """Whether a class's bases outside the project add no hooks and no private names."""
    return all(map(_PLAIN_BASE.fullmatch, patch.codebase.foreign_bases(patch.module, cls)))


def already_travels(module: ParsedModule, finding: Finding, cls: ast.ClassDef) -> bool:
    """Whether the instance is itself on the way to the workers."""
    if cls in module.marked(finding, "class"):
        return True
    stores = module.marked(finding, "stored")
    return any(
        module.is_self(getattr(store, "value", store)) and module.inside(store, cls) for store in stores
    )


def bind_attributes(
    patch: Patch, function: Function, uses: list[ast.Name], move: Mover
) -> dict[str, str] | None:
    """Binds the attributes that a function reads in place of the whole object, if all are plain settings.

    Returns the text of each attribute, by the name of its new parameter.
    """
    module = patch.module
    method, cls = method_and_class(module, uses[0])
    descendants = patch.codebase.descendants(module, cls)
    members = {getattr(member, "name", "") for member in cls.body}
    taken = variable_names(function)
    reads = []
    values: list[ast.expr | None] = []
    for use in uses:
        read = module.parent[use]
        if not isinstance(read, ast.Attribute) or is_store(read):
            return None
        stores = [(user, found) for user, found in patch.codebase.attributes(read.attr) if is_store(found)]
        if read.attr in members or read.attr.lstrip("_") in taken:
            return None
        if patch.codebase.is_assigned_by_string(read.attr):
            return None
        own = [store for user, store in stores if is_in_any(descendants, user, store)]
        if not _is_set_up(module, own, method, function):
            return None
        if not all(user.is_own_attribute(store) for user, store in stores):
            return None
        reads.append(read)
        values += map(module.value_of, own)
    bound: dict[str, str] = {}
    for read in reads:
        name = read.attr.lstrip("_")
        if not name.isidentifier() or bound.setdefault(name, module.text(read)) != module.text(read):
            raise NoFix("two attributes would share a name")
        patch.replace(read, name)
    _move_held(module, values, function, move)
    patch.risk(f"`{next(iter(bound.values()))}` is read at once, so later values of it are missed")
    return bound


def send_whole(patch: Patch, finding: Finding, function: Function, use: ast.Name, move: Mover) -> None:
    """Checks that the instance can go to the workers with one of its methods."""
    module = patch.module
    _, cls = method_and_class(module, use)
    if already_travels(module, finding, cls):
        patch.risk("a deep copy of the object then uses its own attributes")
        return
    if not module.importable(cls) and not isinstance(module.scope[cls], ast.ClassDef):
        raise NoFix("the instance's class is local")
    _move_held(module, pickled_attributes(module, cls), function, move)
    patch.risk(f"the whole {cls.name} is sent to each worker")


def _is_set_up(module: ParsedModule, stores: list[ast.Attribute], method: Def, function: Function) -> bool:
    """Whether all stores of an attribute run before the function is made, and one of them always does."""
    if not all(
        store in module.parent and _set_up_before(module, store, method, function) for store in stores
    ):
        return False
    return any(module.parent[module.statement(store)] is module.scope[store] for store in stores)


def _set_up_before(module: ParsedModule, store: ast.Attribute, method: Def, function: Function) -> bool:
    scope = module.scope[store]
    if scope is method:
        return module.end(module.statement(store)) < module.start(function)
    return getattr(scope, "name", "") in ("__init__", "__post_init__") and method.name != "__init__"


def _move_held(module: ParsedModule, values: list[ast.expr | None], function: Function, move: Mover) -> None:
    for value in filter(None, values):
        for movable in movables_in(module, value):
            if movable is not function:
                move(movable)
