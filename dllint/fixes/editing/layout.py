"""Where statements begin and end as lines, and how text is indented and wrapped."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from itertools import pairwise

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.errors import NoFix
from dllint.source.masking import mask, open_brackets, tokens

_FILE_HEADER = re.compile(r"#!|#.*coding[:=]")


def alone_on_its_lines(module: ParsedModule, statement: ast.stmt) -> bool:
    masked, start, end = module.document.masked, module.start(statement), module.end(statement)
    before, after = module.code[module.line_start(start) : start], masked[end : module.line_end(end)]
    return not before.strip() and after.strip() in ("", ";")


def lines_of(module: ParsedModule, statement: ast.stmt, *, comments: bool = False) -> tuple[int, int]:
    """Returns the span of a statement's whole lines, with its decorators and on request its comments."""
    masked = module.document.masked
    start, end = module.start(statement), module.line_end(module.end(statement))
    if decorators := getattr(statement, "decorator_list", None):
        start = masked.rindex("@", 0, module.start(decorators[0]))
    start = module.line_start(start)
    if not comments:
        return start, end
    indent = module.indent(statement)
    if hasattr(statement, "body"):
        end = _end_of_inner_comments(module, end, indent)
    return _start_of_comments(module, start, indent), end


def _start_of_comments(module: ParsedModule, start: int, indent: str) -> int:
    while start and _is_comment(module, above := module.line_start(start - 1)):
        if module.indent_at(above) != indent or _FILE_HEADER.match(module.code, above):
            break
        start = above
    return start


def _end_of_inner_comments(module: ParsedModule, end: int, indent: str) -> int:
    """Moves past the comments below a compound statement that are indented as its body."""
    masked, below = module.document.masked, end
    while below < len(masked) and not masked[below : module.line_end(below)].strip():
        if _is_comment(module, below):
            if len(module.indent_at(below)) <= len(indent):
                break
            end = module.line_end(below)
        below = module.line_end(below)
    return end


def own_lines(module: ParsedModule, statement: ast.stmt, *, comments: bool = False) -> tuple[int, int]:
    if not alone_on_its_lines(module, statement):
        raise NoFix("the statement shares a line")
    return lines_of(module, statement, comments=comments)


def blank_lines_before(module: ParsedModule, offset: int) -> int:
    before = module.code[:offset]
    return max(0, before.count("\n", len(before.rstrip())) - 1)


def after_blank_lines(module: ParsedModule, offset: int) -> int:
    while offset < len(module.code) and not module.code[offset : module.line_end(offset)].strip():
        offset = module.line_end(offset)
    return offset


def reindent(text: str, old: str, new: str) -> str:
    """Swaps the indentation of whole lines. Lines inside a string are its value, and stay."""
    masked = mask(text)
    strings = [span for span in tokens(text) if "\n" in text[slice(*span)] and not _is_prose(masked, *span)]
    lines = []
    offset = 0
    for line in text.split("\n"):
        in_string = any(start < offset < end for start, end in strings)
        offset += len(line) + 1
        lines.append(
            new + line[len(old) :] if line.strip() and line.startswith(old) and not in_string else line
        )
    return "\n".join(lines)


def relocated(module: ParsedModule, text: str, offset: int, indent: str, column: int) -> str:
    """Indents an expression that began at `offset` for a line where it begins at `column`."""
    first, _, rest = text.partition("\n")
    if not rest:
        return text
    old_column = offset - module.line_start(offset)
    depth = min((len(line) - len(line.lstrip(" ")) for line in rest.split("\n") if line.strip()), default=0)
    old, new = module.indent_at(offset), indent
    # Lines that are lined up with something on the first move with it.
    if depth > len(old) + len(module.unit) and not mask(first).rstrip().endswith(("(", "[", "{")):
        old, new = " " * min(depth, old_column), indent + " " * (column - len(indent))
    return reindent(old + text, old, new)[len(new) :]


def needs_brackets(expression: str) -> bool:
    """Whether an expression breaks a line, or has a comment, outside any bracket of its own."""
    masked = mask(expression)
    breaks = [found.start() for found in re.finditer(r"(?<!\\)\n", masked)]
    return any(open_brackets(masked, 0, offset) == 0 for offset in breaks)


def call(module: ParsedModule, callee: str, arguments: Sequence[str], indent: str, taken: int) -> str:
    """Writes a call, on several lines if it does not fit beside the `taken` columns."""
    flat = f"{callee}({', '.join(arguments)})"
    if taken + len(flat) <= module.width or len(arguments) < 3:
        return flat
    return _wrapped(module, callee, arguments, indent)


def assignment(module: ParsedModule, target: str, text: str, origin: ast.AST, indent: str) -> str:
    """Writes a whole line that assigns an expression, which stood at `origin`."""
    left = f"{indent}{target} = "
    right = "\n"
    if needs_brackets(text):
        left, right = f"{left}(", ")\n"
    return left + relocated(module, text, module.start(origin), indent, len(left)) + right


def trailing_comment(module: ParsedModule, statement: ast.stmt) -> str:
    end = module.end(statement)
    return module.code[end : module.line_end(end)].lstrip(" \t;").rstrip()


def fitted(module: ParsedModule, definition: str) -> str:
    """Puts a `def`'s parameters on lines of their own if its one-line header has grown too long."""
    header = re.search(r"(?m)^([ \t]*)((?:async )?def \w+)\((.+)\)((?: -> .*)?:)$", mask(definition))
    if (
        header is None
        or len(header[0]) <= module.width
        or re.search(r"\bdef\b", header.string[: header.start()])
    ):
        return definition
    masked, (start, end) = header.string, header.span(3)
    commas = [start + found.start() for found in re.finditer(",", header[3])]
    cuts = [start - 1, *(comma for comma in commas if open_brackets(masked, start, comma) == 0), end]
    if "lambda" in header[3] or "\n" in definition[start:end] or ") ->" in header[3]:
        return definition
    parts = [part for left, right in pairwise(cuts) if (part := definition[left + 1 : right].strip())]
    return (
        definition[: header.start(2)] + _wrapped(module, header[2], parts, header[1]) + definition[end + 1 :]
    )


def indented(module: ParsedModule, template: str, indent: str) -> str:
    """Gives a template, which is written with one tab a level, the file's indentation."""
    return re.sub(r"(?m)^(\t*)(?=.)", lambda tabs: indent + module.unit * len(tabs[1]), template)


def _wrapped(module: ParsedModule, head: str, items: Sequence[str], indent: str) -> str:
    inner = indent + module.unit
    if len(inner + ", ".join(items)) <= module.width:
        return f"{head}(\n{inner}{', '.join(items)}\n{indent})"
    return f"{head}(\n" + "".join(f"{inner}{item},\n" for item in items) + f"{indent})"


def _is_comment(module: ParsedModule, line: int) -> bool:
    end = module.line_end(line)
    blank = not module.document.masked[line:end].strip()
    # The mask blanks the line feeds in a string too.
    starts_line = line == 0 or module.document.masked[line - 1] == "\n"
    return blank and starts_line and module.code[line:end].lstrip().startswith("#")


def _is_prose(masked: str, start: int, end: int) -> bool:
    """Whether the string is a statement by itself, such as a docstring."""
    before = masked[masked.rfind("\n", 0, start) + 1 : start]
    alone = before.strip() in ("", "r", "u") and not masked[end:].partition("\n")[0].strip()
    continued = masked[: start - len(before)].endswith("\\\n")
    return alone and not continued and open_brackets(masked, 0, start) == 0
