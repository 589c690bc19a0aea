"""What becomes of `self` in a function that a method makes."""

from __future__ import annotations

import ast
import re

from dllint.finding import Finding
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.pickling import has_pickling_hook, obstacles
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.fixes.hoist.captures import Mover
from dllint.syntax.nodes import Def, Function, nodes

_PLAIN_BASE = re.compile(
    r"builtins\.object|abc\.ABC|typing\.Generic|torch\.utils\.data\.(?:dataset\.)?\w*Dataset"
)


def method_and_class(module: ParsedModule, use: ast.Name) -> tuple[Def, ast.ClassDef]:
    method = module.owner_of(use)
    cls = module.class_of(method)
    assert cls is not None and isinstance(method, Def)
    return method, cls


def has_plain_bases(patch: Patch, cls: ast.ClassDef) -> bool:
    """Whether its bases outside the project add no hooks and no private names."""
    return all(map(_PLAIN_BASE.fullmatch, patch.codebase.ancestry(patch.module, cls)[1]))


def already_travels(module: ParsedModule, finding: Finding, cls: ast.ClassDef) -> bool:
    """Whether the instance is itself on the way to the workers."""
    if any(module.covering(place)[:1] == [cls] for place in finding.places("class")):
        return True
    stored = [module.covering(place) for place in finding.places("stored")]
    return any(
        found and module.is_self(getattr(found[0], "value", found[0])) and cls in found for found in stored
    )


def bind_attributes(
    patch: Patch, function: Function, uses: list[ast.Name], move: Mover
) -> dict[str, str] | None:
    """Binds the attributes that it reads in place of the whole object, where they are plain settings."""
    module = patch.module
    method, cls = method_and_class(module, uses[0])
    members = {getattr(member, "name", "") for member in cls.body}
    taken = {name.id for name in nodes(function, ast.Name)} | {arg.arg for arg in nodes(function, ast.arg)}
    reads = [module.parent[use] for use in uses]
    family = [member for _, member in patch.codebase.descendants(module, cls)]
    values = []
    for read in reads:
        if not isinstance(read, ast.Attribute) or not isinstance(read.ctx, ast.Load):
            return None
        named = patch.codebase.attributes(read.attr)
        stores = [(user, found) for user, found in named if not isinstance(found.ctx, ast.Load)]
        own = [store for user, store in stores if any(user.inside(store, member) for member in family)]
        if read.attr in members or read.attr.lstrip("_") in taken:
            return None
        if patch.codebase.is_assigned_by_string(read.attr):
            return None
        if not all(
            store in module.parent and _set_up_before(module, store, method, function) for store in own
        ):
            return None
        is_always_set = any(module.parent[module.statement(store)] is module.scope[store] for store in own)
        if not is_always_set or any(not user.is_self(store.value) for user, store in stores):
            return None
        values += [module.value_of(store) for store in own]
    bound: dict[str, str] = {}
    for read in reads:
        assert isinstance(read, ast.Attribute)
        name = read.attr.lstrip("_")
        if not name.isidentifier() or bound.setdefault(name, module.text(read)) != module.text(read):
            raise NoFix("two attributes would share a name")
        patch.replace(read, name)
    _clear(module, values, function, move)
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
    if not has_pickling_hook(cls):
        _clear(module, [module.value_of(store) for store in module.own_stores(cls)], function, move)
    patch.risk(f"the whole {cls.name} is sent to each worker")


def _set_up_before(module: ParsedModule, store: ast.Attribute, method: Def, function: Function) -> bool:
    scope = module.scope[store]
    if scope is method:
        return module.end(module.statement(store)) < module.start(function)
    return getattr(scope, "name", "") in ("__init__", "__post_init__") and method.name != "__init__"


def _clear(module: ParsedModule, values: list[ast.expr | None], function: Function, move: Mover) -> None:
    for value in filter(None, values):
        for obstacle in obstacles(module, value):
            if obstacle is not function:
                move(obstacle)
