"""The edits that findings offer."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dllint.finding import Finding, Fix
    from dllint.source.document import Document

# The module of this package that mends each code. It is imported at the first such finding.
_FIXERS: dict[str, str] = {}


def fix_for(finding: Finding, read: Callable[[str], Document]) -> Fix | None:
    """The fix for a finding, or None where no fix is right."""
    if finding.code not in _FIXERS:
        return None
    fix: Fix | None = import_module(f"dllint.fixes.{_FIXERS[finding.code]}").fix(finding, read)
    return fix
