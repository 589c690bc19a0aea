"""Whether code changes an object in place, going by a standard `ast` tree."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from dllint.graphs import closure
from dllint.syntax.nodes import Def, dotted, last_name, positional_parameters
from dllint.syntax.scopes import Scopes

# The methods that put their argument into a list, and into any container.
LIST_FILLERS = frozenset(("append", "extend", "insert"))
FILLERS = LIST_FILLERS | {"appendleft", "add", "update", "setdefault"}
# The methods that change a list or dict.
MUTATORS = LIST_FILLERS | {"pop", "remove", "clear", "update", "setdefault"}


class MutatorNames(NamedTuple):
    """What the name of a call is taken to say of its effect."""

    # Methods that change their object.
    methods: re.Pattern[str]
    # Functions that change an argument.
    functions: re.Pattern[str]
    # Methods that change an argument.
    fillers: re.Pattern[str]
    # Methods that leave their object alone, though their result is dropped.
    reporters: re.Pattern[str]


# For a search of one variable's own uses, where each hit withholds a fix.
LIKELY = MutatorNames(
    methods=re.compile("|".join((*MUTATORS, r"sort|reverse|add(_\w+)?"))),
    functions=re.compile(r"shuffle|setattr|(update|merge|add_)\w*"),
    fillers=re.compile(r"shuffle|merge|(update|merge|add)_\w+"),
    reporters=re.compile(r"info|debug|dump|save|log|write|head|describe|to_csv"),
)
# For the main guard, where a hit keeps a statement outside and a miss would lose a change.
POSSIBLE = MutatorNames(
    methods=re.compile(
        LIKELY.methods.pattern + r"|discard|pop\w+|(fit|set|merge|load)(_\w+)?|[a-z]\w*_|read(lines?)?|seek"
    ),
    functions=re.compile(LIKELY.functions.pattern + r"|next|delattr|heap\w+|insort\w*|[a-z]\w*_"),
    # The guard follows a value into the project's own methods.
    fillers=re.compile("shuffle"),
    reporters=re.compile(
        LIKELY.reporters.pattern
        + r"|warning|error|exception|show|plot|close|mkdir|unlink|touch|rmdir|(save|write|print|to_)\w*"
    ),
)


def is_store(node: ast.AST) -> bool:
    """Whether the node is an attribute or item that is assigned or deleted."""
    return isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)


def is_write(node: ast.AST) -> bool:
    """Whether the node is a store, or a call of a method that changes a list or dict."""
    return is_store(node) or (isinstance(node, ast.Call) and last_name(node) in MUTATORS)


def is_changed(scopes: Scopes, node: ast.AST, names: MutatorNames, callers: tuple[Def, ...] = ()) -> bool:
    """Whether the code round an expression changes its value. The file's own functions are looked into."""
    parent = scopes.parent[node]
    if isinstance(parent, ast.Attribute | ast.Subscript) and parent.value is node:
        call = scopes.call_of(parent)
        if call is None:
            # A method that is passed on, as in `map(rows.append, more)`, will be called.
            return is_store(parent) or last_name(parent) in LIST_FILLERS
        is_in_place = any(keyword.arg == "inplace" for keyword in call.keywords)
        return is_in_place or bool(names.methods.fullmatch(last_name(parent)))
    if isinstance(parent, ast.keyword) and parent.arg in ("out", "namespace"):
        return True
    outer = scopes.parent[parent] if isinstance(parent, ast.keyword) else parent
    if not isinstance(outer, ast.Call) or outer.func is node:
        return False
    if _is_changed_by_name(scopes, outer, node, names):
        return True
    callees = [found for found in scopes.binders_of(outer.func) if isinstance(found, Def)]
    return any(
        changes_variable(scopes, callee, name, names, callers)
        for callee in callees
        if callee not in callers
        for name in _receivers(callee, outer, node)
    )


def changes_variable(
    scopes: Scopes, function: Def, name: str, names: MutatorNames, callers: tuple[Def, ...] = ()
) -> bool:
    """Whether a function changes the value of a variable, or any part of that, under any local name."""

    def with_aliases(variable: str) -> Iterator[str]:
        for part in _uses_and_parts(scopes, function, variable):
            if isinstance(assignment := scopes.parent[part], ast.Assign) and assignment.value is part:
                yield from (target.id for target in assignment.targets if isinstance(target, ast.Name))

    for variable in closure([name], with_aliases):
        for part in _uses_and_parts(scopes, function, variable):
            is_augmented = isinstance(own := scopes.parent[part], ast.AugAssign) and own.target is part
            if is_augmented or is_changed(scopes, part, names, (*callers, function)):
                return True
    return False


def _uses_and_parts(scopes: Scopes, function: Def, variable: str) -> Iterator[ast.AST]:
    return (part for use in scopes.uses(variable, function) for part in with_parts(scopes, use))


def _receivers(function: Def, call: ast.Call, argument: ast.AST) -> list[str]:
    """Returns the parameters that may get one of a call's arguments."""
    names = [parameter.arg for parameter in positional_parameters(function)]
    if argument not in call.args:
        return [keyword.arg for keyword in call.keywords if keyword.arg and keyword.value is argument]
    if any(isinstance(other, ast.Starred) for other in call.args):
        return names
    return [name for name, given in zip(names, call.args, strict=False) if given is argument]


def _is_changed_by_name(scopes: Scopes, call: ast.Call, argument: ast.AST, names: MutatorNames) -> bool:
    """Whether the name of a function or method says that it changes this argument."""
    is_function = isinstance(call.func, ast.Name) or scopes.qualified(call.func)
    if not (names.functions if is_function else names.fillers).fullmatch(last_name(call)):
        return False
    is_dropped = isinstance(scopes.parent[call], ast.Expr)
    return argument in (call.args if is_dropped else call.args[:1])


def is_called_for_effect(scopes: Scopes, node: ast.AST, names: MutatorNames) -> bool:
    """Whether a method of the expression is called, and its result dropped, for more than a report."""
    method = scopes.parent[node]
    call = scopes.call_of(method) if isinstance(method, ast.Attribute) else None
    if call is None or names.reporters.fullmatch(last_name(call)):
        return False
    return isinstance(scopes.parent[call], ast.Expr)


def with_parts(scopes: Scopes, node: ast.AST) -> Iterator[ast.AST]:
    """Yields `a`, `a.b` and `a.b[0]` for the `a` of `a.b[0]`."""
    yield node
    while isinstance(outer := scopes.parent[node], ast.Attribute | ast.Subscript) and outer.value is node:
        yield (node := outer)


def holder_of(node: ast.AST) -> str:
    """Returns the variable that a write goes through: `a` of `a.b[0].c()`, `vars(a)` or `getattr(a, ...)`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        if not isinstance(node, ast.Call):
            node = node.value
        elif node.args and dotted(node.func) in ("vars", "getattr", "type"):
            node = node.args[0]
        else:
            node = node.func
    return dotted(node)
