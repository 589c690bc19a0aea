"""One file's code, with the way from offsets and lines to locations."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from dllint.finding import Location
from dllint.source.decoding import decode, is_notebook, read_bytes, with_line_feeds
from dllint.source.ipython import without_magics
from dllint.source.masking import mask, unclosed_string
from dllint.source.notebook import code_cells, is_hosted


@dataclass(frozen=True, slots=True)
class Cell:
    """A notebook's code cell, or the whole of a script (whose number is None)."""

    number: int | None
    # The text as the user wrote it, with line feeds for line ends.
    text: str
    # The cell's place in `Document.code`.
    first_line: int
    start: int
    end: int


class Document:
    def __init__(self, path: str, data: bytes | str) -> None:
        """Raises `Unreadable`. Text is an editor's buffer; a notebook's is its JSON."""
        self.path = path
        self.is_notebook = is_notebook(path)
        # The file is a notebook for Colab or Kaggle, where workers are forked.
        self.is_hosted = False
        # The file is an installed package's, and no part of the project.
        self.is_installed = False
        sources: list[tuple[int | None, str]]
        if self.is_notebook:
            encoded = data.encode("utf-8", "replace") if isinstance(data, str) else data
            sources = [*code_cells(encoded)]
            self.is_hosted = is_hosted(encoded)
        else:
            text = data.removeprefix("\ufeff") if isinstance(data, str) else decode(data)
            sources = [(None, with_line_feeds(text))]
        self.cells: list[Cell] = []
        parts = []
        line, offset = 1, 0
        for number, text in sources:
            code = without_magics(text) if self.is_notebook else text
            if self.is_notebook or not code.endswith("\n"):
                code += "\n"
            self.cells.append(Cell(number, text, line, offset, offset + len(code)))
            parts.append(code)
            line += code.count("\n")
            offset += len(code)
        # All cells as one module of plain Python.
        self.code = "".join(parts)
        self._last_line = (0, 1)

    @cached_property
    def masked(self) -> str:
        # Cell by cell, so that an unclosed string stays in its own.
        return "".join(mask(self.code[cell.start : cell.end - 1]) + "\n" for cell in self.cells)

    @cached_property
    def unclosed_strings(self) -> list[tuple[int, int]]:
        """The spans in `code` of the strings that swallow the rest of their script or cell."""
        spans = []
        for cell in self.cells:
            if self.masked.endswith('"\n', cell.start, cell.end):
                start = unclosed_string(self.code[cell.start : cell.end - 1])
                if start is not None:
                    spans.append((cell.start + start, cell.end))
        return spans

    def line_at(self, offset: int) -> int:
        # Counted from the last answer, so that a pass over a long file stays linear.
        known, line = self._last_line
        line += self.code.count("\n", known, offset) - self.code.count("\n", offset, known)
        self._last_line = (offset, line)
        return line

    def locate(self, line: int, column: int, end_line: int, end_column: int) -> Location:
        """The location of a span in `code`, whose lines and columns count from 1."""
        if not self.cells:
            return Location(self.path, None, 1, 1, 1, 1)
        cell = self.cells[max(0, bisect_right(self.cells, line, key=lambda cell: cell.first_line) - 1)]
        shift = cell.first_line - 1
        return Location(self.path, cell.number, line - shift, column, end_line - shift, end_column)

    def lines(self, cell: int | None) -> list[str]:
        """The lines of one cell, or of a script, as the user wrote them."""
        return next((found.text.split("\n") for found in self.cells if found.number == cell), [])

    def takes_edit(self, at: Location) -> bool:
        """Whether an edit that was worked out on `code` means the same in the text as it was written."""
        cell = next(cell for cell in self.cells if cell.number == at.cell)
        lines = zip(cell.text.split("\n"), self.code[cell.start : cell.end].split("\n"), strict=False)
        for number, (written, read) in enumerate(lines, 1):
            if written == read:
                continue
            is_shifted = read.startswith("\f")
            # IPython cuts prompts and indentation from a cell as a whole, and new lines would lack them.
            if is_shifted and not written.lstrip().startswith("%"):
                return False
            if at.line <= number <= at.end_line and (
                is_shifted or (number, 1) < (at.end_line, at.end_column)
            ):
                return False
        return True


def read_document(path: str, overlays: Mapping[str, str] | None = None) -> Document:
    """Raises `Unreadable`."""
    return Document(path, overlays[path] if overlays and path in overlays else read_bytes(path))
