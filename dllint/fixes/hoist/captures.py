"""What a nested function takes from the code round it, and whether that can be bound in advance."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from dllint.finding import Finding
from dllint.fixes.analysis.codebase import Global
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.analysis.movables import Movable, movables_in
from dllint.fixes.analysis.mutations import run_time_changes
from dllint.fixes.analysis.timing import timing
from dllint.fixes.editing import imports
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.fixes.hoist.conditions import check_worker_sees_the_same
from dllint.syntax.nodes import Def, DefinitionNode, Function, nodes
from dllint.syntax.scopes import header

_READS_ITS_FRAME = ("locals", "vars", "eval", "exec", "super", "__class__")


@dataclass
class Captures:
    """What a function takes from the scopes round it."""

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
    # The globals among `values`.
    shared: set[Global] = field(default_factory=set)


# Moves a definition to module level. True if no local variable is left of it.
Mover = Callable[[Movable], bool]


def captures_of(patch: Patch, function: Function, move: Mover) -> Captures:
    """Sorts the variables that a function captures. Local definitions that it needs are moved on the way."""
    module = patch.module
    found = Captures()
    for name, uses in _body_variables(module, function).items():
        use = uses[0]
        binders = module.binders_of(use)
        if name in _READS_ITS_FRAME and not binders and _reads_the_frame(module, function, uses):
            raise NoFix(f"it uses `{name}`")
        origin = patch.codebase.origin(module, use)
        if module.owner_of(use) is module.tree and _stays_global(patch, use, function):
            continue
        if isinstance(origin, Global):
            found.shared.add(origin)
        statement = only_import(module, binders)
        # Importing a variable again may give a later value.
        is_variable = isinstance(origin, Global) and not origin.definition
        if binders == [function]:
            found.recursion = uses
        elif module.is_self(use):
            found.instance = uses
        elif statement and not is_variable:
            if not timing(module, name, module.owner_of(use), function).bound:
                raise NoFix(f"`{name}` is not always imported")
            if not imported_globally(module, name, statement, module.top(function)):
                found.imports.append(statement)
        elif not _move_definitions_in(module, use, move):
            found.values[name] = uses
            if any(module.inside(binder, function) for binder in binders):
                found.state.append(name)
    check_worker_sees_the_same(patch, function, found.shared)
    return found


def _move_definitions_in(module: ParsedModule, variable: ast.Name, move: Mover) -> bool:
    """Moves the local definitions that a variable holds. Returns whether the variable is then gone."""
    values = [
        binder if isinstance(binder, DefinitionNode) else module.value_of(binder)
        for binder in module.binders_of(variable)
    ]
    is_gone = False
    for movable in movables_in(module, variable):
        if move(movable) and values == [movable]:
            is_gone = True
    return is_gone


def check_bound(patch: Patch, finding: Finding, bound: Iterable[tuple[str, ast.expr | None]]) -> None:
    """Withholds the fix if a value, given by its name and expression, is known not to pickle.

    One that may not pickle makes the fix unsafe.
    """
    stuck, local, unsure = (finding.detail.get(key, "").splitlines() for key in ("stuck", "local", "unsure"))
    for name, value in bound:
        # The local definitions that the source shows are moved too.
        if name in stuck or (name in local and not (value and movables_in(patch.module, value))):
            raise NoFix(f"the captured `{name}` cannot be pickled either")
        if name in unsure:
            patch.risk(f"the captured `{name}` may not pickle either")


def only_import(module: ParsedModule, binders: list[ast.AST]) -> str | None:
    """Returns the import statement that binds a variable, if nothing else does."""
    statements = {imports.statement_for(module, b) if isinstance(b, ast.alias) else None for b in binders}
    return statements.pop() if len(statements) == 1 else None


def imported_globally(module: ParsedModule, name: str, statement: str, top: ast.stmt) -> bool:
    binders = module.binders(name, module.tree)
    is_there = any(module.is_unconditional(found) and module.runs_before(found, top) for found in binders)
    return is_there and only_import(module, binders) == statement and not module.has_star_import


def binding_point(patch: Patch, finding: Finding, function: Function, captures: Captures) -> ast.AST:
    """Returns where the captured values can be bound: at the function, or else at its first use."""
    module = patch.module
    owners = {name: module.owner_of(uses[0]) for name, uses in captures.values.items()}
    for point in (function, *_first_use(module, function)):
        if all(timing(module, name, owner, point, function).settled for name, owner in owners.items()):
            return point
    for name, owner in owners.items():
        when = timing(module, name, owner, function, function)
        if not when.bound or when.elsewhere or (when.later and not _done_before(module, finding, when.later)):
            raise NoFix(f"`{name}` may get its value later")
        if not when.settled:
            patch.risk(f"`{name}` is bound at once, so its later values are missed")
    return function


def _body_variables(module: ParsedModule, function: Function) -> dict[str, list[ast.Name]]:
    outside = {name for part in header(function) for name in nodes(part, ast.Name)}
    variables: dict[str, list[ast.Name]] = {}
    for name in module.free_names(function):
        if name not in outside:
            variables.setdefault(name.id, []).append(name)
    return variables


def _reads_the_frame(module: ParsedModule, function: Function, uses: list[ast.Name]) -> bool:
    for use in uses:
        call = module.call_of(use)
        in_own_class = any(module.inside(cls, function) for cls in module.classes_around(use))
        if not in_own_class and (call is None or not call.args or use.id in ("eval", "exec")):
            return True
    return False


def _stays_global(patch: Patch, use: ast.Name, function: Function) -> bool:
    """Whether the function can go on reading the global, and need not be given its value."""
    module = patch.module
    binders = module.binders_of(use)
    elsewhere = [binder for binder in binders if not module.importable(binder)]
    if any(binder is not function and module.inside(binder, function) for binder in elsewhere):
        return True
    if elsewhere:
        is_imported_twice = len(elsewhere) < len(binders) and only_import(module, binders)
        return bool(is_imported_twice) or not any(
            module.scope[b] in module.ancestors(function) for b in elsewhere
        )
    # A container that the program fills must travel with the function, as the worker's own stays empty.
    variable = patch.codebase.origin(module, use)
    if not isinstance(variable, Global) or variable.definition or len(variable.binders) != 1:
        return True
    changes = run_time_changes(patch.codebase, variable)
    is_rebound = any(not isinstance(getattr(change, "ctx", None), ast.Load) for _, change in changes)
    is_own = all(user is module and module.inside(change, function) for user, change in changes)
    return is_rebound or is_own or not binders


def _first_use(module: ParsedModule, function: Function) -> list[ast.stmt]:
    if not isinstance(function, Def) or function.args.defaults or any(function.args.kw_defaults):
        return []
    owner = module.scope[function]
    uses = [use for use in module.uses(function.name, owner) if not module.inside(use, function)]
    if not uses or module.binders(function.name, owner) != [function]:
        return []
    first = min(uses, key=module.start)
    return [found for found in module.statements_after(function) if module.inside(first, found)]


def _done_before(module: ParsedModule, finding: Finding, binders: list[ast.AST]) -> bool:
    """Whether the loader has been iterated, in the same scope, by the time that these bindings run."""
    first = min(binders, key=module.start)
    loops = [module.node_at(place) for place in finding.places("iteration")]
    return bool(loops) and all(loop and module.comes_before(loop, first) for loop in loops)
