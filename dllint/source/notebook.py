"""Notebooks: their code cells, and those cells as plain Python."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from dllint.source.decoding import MAX_SCRIPT_BYTES, Unreadable, with_line_feeds
from dllint.source.masking import mask, open_brackets, tokens, unclosed_string

# Cell magics whose body runs as Python in the notebook's own namespace.
_PYTHON_CELL_MAGICS = {"time", "timeit", "capture", "prun", "debug", "memit", "wandb"}
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w+).*")
_MAGIC_LINE = re.compile(
    r"""^(?P<indent>[ \t]*+)(?:
        (?P<target>[\w,. ]++=[ \t]*+)?[%!](?!=)(?:.*\\\n)*.*
      | \?.* | [\w.]++\?\??[ \t]*$
      | (?:pip3?|conda|cd|ls|mkdir|cat|rm|cp|mv)[ \t]+[\w/~"'].*
    )""",
    re.VERBOSE | re.MULTILINE,
)
_TIMED_STATEMENT = re.compile(r"[ \t]*%time +(?!(?:for|while|with|if)\b)[\w(\[]")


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
    if sum(len(text) for _, text in found) > MAX_SCRIPT_BYTES:
        raise Unreadable(f"its code is larger than the limit of {MAX_SCRIPT_BYTES // 2**20} MiB")
    return found


def without_magics(cell: str) -> str:
    """The cell as Python, with every line and column of its code in place."""
    if header := _CELL_MAGIC.match(cell):
        if header[1] not in _PYTHON_CELL_MAGICS:
            return "\n" * cell.count("\n")
        cell = "\n" * header[0].count("\n") + cell[header.end() :]
    parts = []
    copied = 0
    for magic in _magics(cell):
        parts += [cell[copied : magic.start()], _stand_in(magic)]
        copied = magic.end()
    return "".join(parts) + cell[copied:]


def _magics(cell: str) -> Iterator[re.Match[str]]:
    """The lines that look like magics, less those that continue a statement or a string."""
    scanned = depth = 0
    for magic in _MAGIC_LINE.finditer(cell):
        if magic.start() < scanned:
            continue
        opening = unclosed_string(cell[scanned : magic.start()])
        end = magic.start() if opening is None else next(tokens(cell, scanned + opening))[1]
        masked = mask(cell[scanned:end])
        depth += open_brackets(masked, 0, len(masked))
        scanned = end
        if opening is None and depth <= 0 and not masked.endswith("\\\n"):
            yield magic
            scanned, depth = magic.end(), 0


def _stand_in(magic: re.Match[str]) -> str:
    line = magic[0]
    if magic["target"] is None and _TIMED_STATEMENT.match(line):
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
