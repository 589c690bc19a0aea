"""Notebooks: their code cells, and those cells as plain Python."""

from __future__ import annotations

import json
import re
from typing import Any

from dllint.source.decoding import Unreadable, with_line_feeds
from dllint.source.masking import mask, open_brackets, unclosed_string

# Cell magics whose body runs as Python in the notebook's own namespace.
_PYTHON_CELL_MAGICS = {"time", "timeit", "capture", "prun", "debug", "memit", "wandb"}
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w+).*")
_MAGIC_LINE = re.compile(
    r"""^(?P<indent>[ \t]*)(?:
        (?P<target>[\w, ]+=[ \t]*)?[%!](?!=)(?:.*\\\n)*.*
      | \?.* | [\w.]+\?\??[ \t]*$
      | (?:pip3?|conda|cd|ls|mkdir|cat|rm|cp|mv)[ \t]+[\w/~"'].*
    )""",
    re.VERBOSE | re.MULTILINE,
)


def code_cells(data: bytes) -> list[tuple[int, str]]:
    """The number of each code cell, counting all cells from 1, with its text."""
    if not data.strip() or data.startswith(b"version https://git-lfs"):
        return []
    try:
        notebook = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"it is not valid JSON ({error})") from None
    cells = _cells(notebook)
    if not _is_python(notebook.get("metadata")):
        return []
    found = []
    for number, cell in enumerate(cells, 1):
        if not isinstance(cell, dict) or cell.get("cell_type") != "code":
            continue
        source = cell.get("source", cell.get("input")) or ""
        if isinstance(source, list) and all(isinstance(line, str) for line in source):
            source = "".join(source)
        if not isinstance(source, str):
            raise Unreadable(f"the source of cell {number} is not text")
        found.append((number, with_line_feeds(source)))
    return found


def without_magics(cell: str) -> str:
    """The cell as Python, with every line and column of its code in place."""
    if header := _CELL_MAGIC.match(cell):
        if header[1] not in _PYTHON_CELL_MAGICS:
            return "\n" * cell.count("\n")
        cell = "\n" * header[0].count("\n") + cell[header.end() :]
    parts = []
    copied = 0
    for magic in _MAGIC_LINE.finditer(cell):
        before = cell[copied : magic.start()]
        if _ends_mid_statement(before):
            continue
        parts += [before, _stand_in(magic)]
        copied = magic.end()
    return "".join(parts) + cell[copied:]


def _ends_mid_statement(code: str) -> bool:
    masked = mask(code)
    continued = masked.endswith("\\\n") or open_brackets(masked, 0, len(masked)) > 0
    return continued or unclosed_string(code) is not None


def _stand_in(magic: re.Match[str]) -> str:
    line = magic[0]
    if magic["target"] is None and line.lstrip().startswith("%time "):
        return line.replace("%time ", "if 1: ", 1)
    statement = f"{magic['target']}get_ipython()" if magic["target"] else "pass"
    return magic["indent"] + statement + "\n" * line.count("\n")


def _cells(notebook: Any) -> list[Any]:
    if isinstance(notebook, dict):
        sheets = notebook.get("worksheets")
        holder = sheets[0] if isinstance(sheets, list) and sheets else notebook
        if isinstance(holder, dict) and isinstance(cells := holder.get("cells"), list):
            return cells
    raise Unreadable("it has no list of cells, so it is not a notebook")


def _is_python(metadata: Any) -> bool:
    for section, key in (("language_info", "name"), ("kernelspec", "language")):
        entry = metadata.get(section) if isinstance(metadata, dict) else None
        if isinstance(entry, dict) and isinstance(language := entry.get(key), str) and language:
            return "python" in language.lower()
    return True
