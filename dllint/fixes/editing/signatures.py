"""Edits to a function's parameters."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.editing import layout
from dllint.fixes.editing.patch import Patch
from dllint.fixes.errors import NoFix
from dllint.syntax.nodes import Function, defaults, parameters


def take_default(patch: Patch, function: Function, arg: ast.arg) -> str:
    """Takes a default out of the signature, and returns its text."""
    module = patch.module
    if arg in function.args.posonlyargs or (function.args.vararg and arg in function.args.args):
        raise NoFix("the default cannot be passed by keyword")
    value = defaults(function)[arg]
    text = patch.take_node(value)
    patch.edit(module.end(arg), _parameter_end(module, function, arg), "")
    return f"({text})" if layout.needs_brackets(text) or isinstance(value, ast.NamedExpr) else text


def add_parameters(
    patch: Patch, function: Function, added: Sequence[str], bound: Sequence[ast.arg], *, is_first: bool = True
) -> None:
    """Adds parameters that a `partial` passes by keyword. `bound` are those that lose their defaults."""
    if not added:
        return
    module, args = patch.module, function.args
    kept = [arg for arg in defaults(function) if arg not in bound]
    if kept and not args.vararg and not args.kwonlyargs:
        added = ["*", *added]
    present = parameters(function)
    if not present:
        gap = " " if isinstance(function, ast.Lambda) else ""
        if not is_first:
            gap = ", "
        patch.insert(_opening(module, function), gap + ", ".join(added))
        return
    last = module.start(present[-1])
    own_line = not module.code[module.line_start(last) : last].strip(" \t*")
    comma = f",\n{module.indent_at(last)}" if own_line and len(present) > 1 else ", "
    if args.kwarg:
        patch.insert(module.code.rindex("**", 0, last), comma.join(added) + comma)
        return
    end = _parameter_end(module, function, present[-1])
    if slash := re.compile(r"\s*,\s*/").match(module.document.masked, end):
        end = slash.end()
    patch.insert(end, comma + comma.join(added))


def add_first_parameter(patch: Patch, function: Function, name: str) -> None:
    module = patch.module
    opening = _opening(module, function)
    is_alone = not parameters(function)
    if isinstance(function, ast.Lambda):
        text = f" {name}" if is_alone else f" {name},"
    elif is_alone:
        text = name
    elif line_break := re.compile(r"[ \t]*(\n[ \t]*)").match(module.code, opening):
        text = f"{line_break[1]}{name},"
    else:
        text = f"{name}, "
    # As a change to what comes before, so that it precedes any other new parameter.
    patch.edit(opening - 1, opening, module.code[opening - 1] + text)


def _opening(module: ParsedModule, function: Function) -> int:
    """Returns the offset at which a function's parameters begin."""
    if isinstance(function, ast.Lambda):
        return module.start(function) + len("lambda")
    return module.document.masked.index("(", module.name_span(function)[1]) + 1


def _parameter_end(module: ParsedModule, function: Function, arg: ast.arg) -> int:
    value = defaults(function).get(arg)
    if value is None:
        return module.end(arg)
    masked, end = module.document.masked, module.end(value)
    for _ in range(masked.count("(", module.end(arg), module.start(value))):
        end = masked.index(")", end) + 1
    return end
