"""What a nested function takes from the code round it, and whether that can be bound in advance."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from dllint.finding import Finding
from dllint.fixes import imports
from dllint.fixes.module import Module, NoFix
from dllint.fixes.patch import Patch
from dllint.fixes.pickling import Movable, obstacles
from dllint.fixes.scopes import Def, Definition, Function, header, nodes
from dllint.fixes.timing import timing

_READS_ITS_FRAME = ("locals", "vars", "eval", "exec", "super", "__class__")


@dataclass
class Captures:
    # Each variable to bind, with its uses in the function.
    values: dict[str, list[ast.Name]] = field(default_factory=dict)
    # The uses of the instance, where the function is made in a method.
    instance: list[ast.Name] = field(default_factory=list)
    # The function's uses of its own name.
    recursion: list[ast.Name] = field(default_factory=list)
    # Imports of the enclosing code, for the function to repeat.
    imports: list[str] = field(default_factory=list)
    # The variables that it assigns with `nonlocal`.
    state: list[str] = field(default_factory=list)


# Moves a definition to module level. True if no local variable is left of it.
Mover = Callable[[Movable], bool]


def captures_of(patch: Patch, function: Function, move: Mover) -> Captures:
    """Local definitions that the function needs are moved on the way."""
    module = patch.module
    found = Captures()
    for name, uses in _body_variables(module, function).items():
        owner = module.owner_of(uses[0])
        binders = module.binders(name, owner)
        if name in _READS_ITS_FRAME and not binders and _reads_the_frame(module, function, uses):
            raise NoFix(f"it uses {name}")
        if owner is module.tree and _stays_global(patch, name, binders, function):
            continue
        if binders == [function]:
            found.recursion = uses
        elif module.is_self(uses[0]):
            found.instance = uses
        elif statement := only_import(module, binders):
            if not timing(module, name, owner, function).bound and owner is not module.tree:
                patch.risk(f"`{name}` is not always imported")
            if not imported_globally(module, name, statement):
                found.imports.append(statement)
        else:
            gone = [
                move(obstacle) and [obstacle] == _definitions(module, binders)
                for obstacle in obstacles(module, uses[0])
            ]
            if not any(gone):
                found.values[name] = uses
                if any(module.inside(binder, function) for binder in binders):
                    found.state.append(name)
    return found


def only_import(module: Module, binders: list[ast.AST]) -> str | None:
    """The import statement that binds a variable, if nothing else does."""
    statements = {imports.statement_for(module, b) if isinstance(b, ast.alias) else None for b in binders}
    return statements.pop() if len(statements) == 1 else None


def imported_globally(module: Module, name: str, statement: str) -> bool:
    binders = [binder for binder in module.binders(name, module.tree) if module.importable(binder)]
    return only_import(module, binders) == statement


def binding_point(patch: Patch, finding: Finding, function: Function, captures: Captures) -> ast.AST:
    """Where the captured values can be bound: at the function, or failing that at its first use."""
    module = patch.module
    owners = {name: module.owner_of(uses[0]) for name, uses in captures.values.items()}
    for point in (function, *_first_use(module, function)):
        if all(timing(module, name, owner, point, function).settled for name, owner in owners.items()):
            return point
    for name, owner in owners.items():
        when = timing(module, name, owner, function, function)
        if (
            when.later
            and not when.deferred
            and not (when.bound and _done_before(module, finding, when.later))
        ):
            raise NoFix(f"{name} gets its value later")
        if when.later or when.repeated:
            patch.risk(f"`{name}` is bound at once, and can change later")
        elif not when.bound:
            patch.risk(f"`{name}` is read at once, and may have no value")
    return function


def _body_variables(module: Module, function: Function) -> dict[str, list[ast.Name]]:
    outside = {name for part in header(function) for name in nodes(part, ast.Name)}
    variables: dict[str, list[ast.Name]] = {}
    for name in module.free_names(function):
        if name not in outside:
            variables.setdefault(name.id, []).append(name)
    return variables


def _definitions(module: Module, binders: list[ast.AST]) -> list[ast.AST | None]:
    return [binder if isinstance(binder, Definition) else module.value_of(binder) for binder in binders]


def _reads_the_frame(module: Module, function: Function, uses: list[ast.Name]) -> bool:
    for use in uses:
        call = module.call_of(use)
        in_own_class = any(
            isinstance(outer, ast.ClassDef) and module.inside(outer, function)
            for outer in module.ancestors(use)
        )
        if not in_own_class and (call is None or not call.args or use.id in ("eval", "exec")):
            return True
    return False


def _stays_global(patch: Patch, name: str, binders: list[ast.AST], function: Function) -> bool:
    module = patch.module
    elsewhere = [binder for binder in binders if not module.importable(binder)]
    if len(elsewhere) < len(binders) and all(isinstance(binder, ast.alias) for binder in binders):
        return True
    enclosing = list(module.ancestors(function))
    assigns_it = any(binder is not function and module.inside(binder, function) for binder in elsewhere)
    if not assigns_it and any(module.scope[binder] in enclosing for binder in elsewhere):
        return False
    if any(not module.inside(binder, function) for binder in elsewhere):
        patch.risk(f"a worker may not see the value that the global `{name}` gets at run time")
    return True


def _first_use(module: Module, function: Function) -> list[ast.stmt]:
    if not isinstance(function, Def) or function.args.defaults or any(function.args.kw_defaults):
        return []
    owner = module.scope[function]
    uses = [use for use in module.uses(function.name, owner) if not module.inside(use, function)]
    if not uses or module.binders(function.name, owner) != [function]:
        return []
    first = min(uses, key=module.start)
    block = module.block(function)
    return [found for found in block[block.index(function) + 1 :] if module.inside(first, found)]


def _done_before(module: Module, finding: Finding, binders: list[ast.AST]) -> bool:
    """Whether the loader has been iterated, in the same scope, by the time that these bindings run."""
    first = min(binders, key=module.start)
    loops = [module.covering(place) for place in finding.places("iteration")]
    return bool(loops) and all(
        found
        and module.scope[found[0]] is module.scope[first]
        and module.start(found[0]) < module.start(first)
        for found in loops
    )
