"""Colour and line width."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

_CODES = {
    "bold": "1",
    "dim": "2",
    "error": "1;31",
    "warning": "1;33",
    "success": "1;32",
    "frame": "1;34",
    "hint": "1;36",
    "removed": "31",
    "added": "32",
}
VERDICT_LOOKS = {"confirmed": "error", "refuted": "success", "inconclusive": "warning"}


@dataclass(frozen=True)
class Style:
    color: bool = False
    # None away from a terminal, where a sentence stays on one line.
    width: int | None = None

    def paint(self, text: str, look: str) -> str:
        return f"\x1b[{_CODES[look]}m{text}\x1b[0m" if self.color and text else text

    def wrap(self, text: str, indent: int) -> list[str]:
        """The lines of a paragraph that starts `indent` columns in."""
        if self.width is None:
            return [text]
        room = max(self.width - indent, 40)
        return textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False) or [""]
