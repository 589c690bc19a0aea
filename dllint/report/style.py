"""Colour and line width."""

from __future__ import annotations

from dataclasses import dataclass

from dllint.report.text import wrapped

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
# With fewer columns than this, text overflows rather than stand a word to a line.
_MIN_ROOM = 16
_MIN_ALIGNED_ROOM = 48
# Away from a terminal, only generated code and data are cut.
_MAX_CODE_WIDTH = 160


@dataclass(frozen=True)
class Style:
    color: bool = False
    # None away from a terminal, where a sentence stays on one line.
    width: int | None = None

    def paint(self, text: str, look: str) -> str:
        return f"\x1b[{_CODES[look]}m{text}\x1b[0m" if self.color and text else text

    def room(self, indent: int) -> int | None:
        return None if self.width is None else max(self.width - indent, _MIN_ROOM)

    def room_for_code(self, indent: int) -> int:
        return self.room(indent) or _MAX_CODE_WIDTH

    def hanging(self, aligned: int, least: int) -> int:
        """The indent of a paragraph's later lines: that of its first, unless this leaves little room."""
        return aligned if self.width is None or self.width - aligned >= _MIN_ALIGNED_ROOM else least

    def wrap(self, text: str, indent: int, hanging: int | None = None) -> list[str]:
        """The lines of a paragraph that starts `indent` columns in, and goes on at `hanging`."""
        first, later = self.room(indent), self.room(indent if hanging is None else hanging)
        return [text] if first is None or later is None else wrapped(text, first, later)
