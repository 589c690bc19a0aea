"""The edits of one fix while it is put together."""

from __future__ import annotations

import ast
from itertools import pairwise

from dllint.finding import Edit, Fix
from dllint.fixes.analysis.codebase import Codebase
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.editing import layout
from dllint.fixes.errors import NoFix


class Patch:
    """Collects the edits of one fix to one module, and the risks that make the fix unsafe."""

    def __init__(self, module: ParsedModule, codebase: Codebase) -> None:
        self.module = module
        self.codebase = codebase
        self._edits: list[tuple[int, int, str]] = []
        self._removed: set[ast.stmt] = set()
        self._risks: list[str] = []

    def risk(self, reason: str) -> None:
        """Makes the fix unsafe. The user is shown every reason."""
        self._risks.append(reason)

    def edit(self, start: int, end: int, text: str) -> None:
        if (start, end, text) not in self._edits:
            self._edits.append((start, end, text))

    def insert(self, offset: int, text: str) -> None:
        self.edit(offset, offset, text)

    def replace(self, node: ast.AST, text: str) -> None:
        module = self.module
        # Before Python 3.12 the places of an f-string's parts can be wrong, and `{x=}` prints its source.
        if any(isinstance(outer, ast.JoinedStr) for outer in module.ancestors(node)):
            echoed = module.code[module.end(node) :].lstrip().startswith("=")
            if echoed or module.text(node) != ast.unparse(node):
                raise NoFix("it is part of an f-string")
        self.edit(module.start(node), module.end(node), text)

    def take(self, start: int, end: int) -> str:
        """Returns a span's text for use elsewhere. The edits inside it are applied, and leave the patch."""
        self._check_is_python(start, end)
        touching = [edit for edit in self._edits if start <= edit[0] and edit[1] <= end]
        inner = [edit for edit in touching if edit[1] > start and edit[0] < end]
        self._edits = [edit for edit in self._edits if edit not in inner]
        parts = []
        for edit_start, edit_end, text in _in_order(inner):
            parts += [self.module.code[start:edit_start], text]
            start = edit_end
        return "".join(parts) + self.module.code[start:end]

    def take_node(self, node: ast.AST) -> str:
        return self.take(self.module.start(node), self.module.end(node))

    def remove(self, statement: ast.stmt, *, comments: bool = False) -> None:
        """Deletes a statement's lines, and the blank lines that would be left over."""
        module = self.module
        start, end = layout.own_lines(module, statement, comments=comments)
        block = module.block(statement)
        self._removed.add(statement)
        if self._removed.issuperset(block):
            self.edit(start, end, f"{module.indent(statement)}pass\n")
            return
        above = layout.blank_lines_before(module, start)
        first = self._removed.issuperset(block[: block.index(statement)])
        if statement is not block[-1] and (above or first):
            end = layout.after_blank_lines(module, end)
        elif statement is block[-1] and block[-2] not in self._removed:
            for _ in range(above):
                start = module.line_start(start - 1)
        self.edit(start, end, "")

    def append_to(self, expression: ast.expr, suffix: str) -> None:
        """Adds a suffix such as `.cpu()`, with parentheses round the expression if it needs them."""
        if not isinstance(expression, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
            self.insert(self.module.start(expression), "(")
            suffix = f"){suffix}"
        self.insert(self.module.end(expression), suffix)

    def insert_before(self, statement: ast.stmt, line: str) -> None:
        start, _ = layout.own_lines(self.module, statement)
        self.insert(start, f"{self.module.indent(statement)}{line}\n")

    def define_above(self, top: ast.stmt, definitions: list[str]) -> None:
        """Puts definitions at module level, above one of the module's statements."""
        module = self.module
        if module.code[module.line_start(module.start(top)) : module.start(top)].strip():
            raise NoFix("the statement shares a line")
        start, _ = layout.lines_of(module, top, comments=True)
        gap = "\n" * max(0, 2 - layout.blank_lines_before(module, start)) if start else ""
        self.insert(start, gap + "".join(f"{definition}\n\n" for definition in definitions))

    def define_method(self, after: ast.stmt, text: str) -> None:
        _, end = layout.lines_of(self.module, after, comments=True)
        self.insert(end, "\n" + text)

    def fix(self, message: str) -> Fix:
        merged: list[tuple[int, int, str]] = []
        for start, end, text in _in_order(self._edits):
            # Editors disagree about edits that start at one place.
            if merged and merged[-1][0] == start:
                text = merged.pop()[2] + text
            merged.append((start, end, text))
        if self._risks:
            message += f" ({'; '.join(dict.fromkeys(self._risks))})"
        return Fix(not self._risks, message, tuple(self._located(*edit) for edit in merged))

    def _located(self, start: int, end: int, text: str) -> Edit:
        module = self.module
        self._check_is_python(start, end)
        cells = module.document.cells
        cell = next((cell for cell in cells if start < cell.end), cells[-1])
        # `code` ends each cell with a line feed that the user's text may lack.
        if end == cell.end and (module.document.is_notebook or not cell.text.endswith("\n")):
            if start == end or not text:
                start, text = start - 1, text and "\n" + text
            end, text = end - 1, text.removesuffix("\n")
        if end > cell.end or start < cell.start:
            raise NoFix("the edit would cross cells")
        return Edit(module.locate(start, end), text)

    def _check_is_python(self, start: int, end: int) -> None:
        if not self.module.document.is_notebook or start == end:
            return
        place = self.module.locate(start, end - 1)
        written = self.module.document.lines(place.cell)[place.line - 1 : place.end_line]
        read = self.module.code[self.module.line_start(start) : self.module.line_end(end - 1) - 1]
        if read != "\n".join(written):
            raise NoFix("a magic is in the way")


def _in_order(edits: list[tuple[int, int, str]]) -> list[tuple[int, int, str]]:
    ordered = sorted(edits, key=lambda edit: edit[:2])
    if any(first[1] > second[0] for first, second in pairwise(ordered)):
        raise NoFix("its edits overlap")
    return ordered
