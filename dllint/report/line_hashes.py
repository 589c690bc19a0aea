"""The `primaryLocationLineHash` by which GitHub knows an alert again. Its upload warns of any other value."""

from __future__ import annotations

import re
from collections import Counter

_WINDOW, _BASE, _MODULUS = 100, 37, 2**64
_END_OF_FILE = 0xFFFF


def line_hashes(text: str) -> list[str]:
    """For each line, a hash of the 100 UTF-16 units from its start on, not counting spaces and tabs."""
    dense = re.sub(r"[ \t]", "", re.sub(r"\r\n?", "\n", text))
    units = [*memoryview(dense.encode("utf-16", "surrogatepass")).cast("H")[1:], _END_OF_FILE]
    starts = [0, *(index + 1 for index, unit in enumerate(units) if unit == ord("\n"))]
    units += [0] * _WINDOW
    seen: Counter[int] = Counter()
    hashes = []
    for start in starts:
        value = 0
        for unit in units[start : start + _WINDOW]:
            value = (value * _BASE + unit) % _MODULUS
        seen[value] += 1
        hashes.append(f"{value:x}:{seen[value]}")
    return hashes
