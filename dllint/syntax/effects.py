"""Whether code changes an object in place, going by a standard `ast` tree."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from typing import NamedTuple

from dllint.syntax.nodes import dotted, last_name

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
    # Methods that leave their object alone, though their result is dropped.
    reporters: re.Pattern[str]


# For a search of one variable's own uses, where each hit withholds a fix.
LIKELY = MutatorNames(
    methods=re.compile("|".join((*MUTATORS, r"sort|reverse|add(_\w+)?"))),
    functions=re.compile(r"shuffle|setattr|(update|merge|add_)\w*"),
    reporters=re.compile(r"info|debug|dump|save|log|write|head|describe|to_csv"),
)
# For the main guard, where a hit keeps a statement outside and a miss would lose a change.
POSSIBLE = MutatorNames(
    methods=re.compile(
        LIKELY.methods.pattern + r"|discard|pop\w+|(fit|set|merge|load)(_\w+)?|[a-z]\w*_|read(lines?)?|seek"
    ),
    functions=re.compile(LIKELY.functions.pattern + r"|next|delattr|heap\w+|insort\w*|[a-z]\w*_"),
    reporters=re.compile(
        LIKELY.reporters.pattern
        + r"|warning|error|exception|show|plot|close|mkdir|unlink|touch|rmdir|(save|write|print|to_)\w*"
    ),
)


def is_store(node: ast.AST) -> bool:
    """Whether the node is an attribute or item that is assigned or deleted."""
    return isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)


def is_write(node: ast.AST, methods: Collection[str] = MUTATORS) -> bool:
    """Whether the node is a store, or a call of one of the methods."""
    return is_store(node) or (isinstance(node, ast.Call) and last_name(node) in methods)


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
