"""A document as one standard `ast` tree, less the definitions that do not parse, for fixes and slices."""

from __future__ import annotations

import ast
import re
import warnings

from dllint.source.document import Document
from dllint.syntax.outline import Definition, outline

# `x.cuda(async=True)` and `print x`, which can be made to parse with every column in place.
_OLD_SYNTAX = re.compile(r"\basync(?=[ \t]*=)|\bprint (?=[ \t]*[\w\"])")
# Type parameters, and the prefix of a t-string, a lazy import or a type alias.
_NEW_SYNTAX = re.compile(
    r"""(\b(?:def|class)\s+\w+)\s*\[(?:[^\[\]]|\[[^\[\]]*\])*\]
    | \b(?:[tT][rR]?|[rR][tT])(?=") | \blazy\s+(?=import|from) | \btype[ \t]+(?=\w+\s*[=\[])""",
    re.VERBOSE,
)
# Python parses such a number, but `ast.dump` and `ast.unparse` cannot print it.
_UNPRINTABLE = re.compile(r"0[xXoObB][\da-fA-F_]{3500}")
# Under its usual recursion limit, which is raised here, Python refuses a deeper tree.
_MAX_COMPILED_DEPTH = 3_000
REFUSALS = (SyntaxError, ValueError, RecursionError, MemoryError)


def parse(code: str) -> ast.Module:
    if _UNPRINTABLE.search(code):
        raise ValueError("a number has too many digits")
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(code)


def try_parse(code: str) -> ast.Module | None:
    try:
        return parse(code)
    except REFUSALS:
        return None


def parse_document(document: Document, *, to_run: bool = False) -> tuple[ast.Module, list[Definition]]:
    """The tree, and the definitions that stand in it as `pass`. Old syntax is respelt unless `to_run`."""
    if tree := try_parse(document.code):
        return tree, []
    code = document.code if to_run else _modernised(document)
    broken = [found for definition in outline(document) for found in _broken(code, definition)]
    for definition in reversed(broken):
        indent = re.split(r"[^ \t]", code[definition.start : definition.end], maxsplit=1)[0]
        blank = indent + "pass" + "\n" * code.count("\n", definition.start, definition.end)
        code = code[: definition.start] + blank + code[definition.end :]
    if tree := try_parse(code):
        return tree, broken
    return ast.Module([], []), outline(document)


def _modernised(document: Document) -> str:
    characters = list(document.code)
    for found in _OLD_SYNTAX.finditer(document.masked):
        characters[found.end() - 1] = "_" if found[0] == "async" else ","
    return "".join(characters)


def statements_in_definition(definition: Definition) -> list[ast.stmt] | None:
    """A definition's statements. If this Python refuses it, its strings are blanked and it is respelt."""
    source = definition.source
    tree = _parse_definition(source, definition)
    if tree is None:
        masked = (
            definition.document.masked[definition.start : definition.colon] + " pass"
            if definition.members
            else definition.masked
        )
        masked = _OLD_SYNTAX.sub(lambda old: "async_" if old[0] == "async" else "print,", masked)
        tree = _parse_definition(_NEW_SYNTAX.sub(r"\1", masked), definition)
    if tree is not None and definition.is_indented and isinstance(header := tree.body[0], ast.If):
        return header.body + tree.body[1:]
    return None if tree is None else tree.body


def is_valid(definition: Definition) -> bool:
    """Whether the Python that runs dllint accepts it, alone or in its file."""
    tree = _parse_definition(definition.source, definition) or try_parse(definition.document.code)
    return tree is not None and _depth_of(tree) <= _MAX_COMPILED_DEPTH


def _depth_of(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level:
        depth += 1
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return depth


def _parse_definition(text: str, definition: Definition) -> ast.Module | None:
    return try_parse("if 1:\n" + text if definition.is_indented else text)


def _broken(code: str, definition: Definition) -> list[Definition]:
    if _parse_definition(code[definition.start : definition.end], definition):
        return []
    return [found for member in definition.members for found in _broken(code, member)] or [definition]
