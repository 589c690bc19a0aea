"""What a run has and has not checked, as a table."""

from __future__ import annotations

from collections.abc import Sequence

from dllint.finding import Check
from dllint.report.style import Style
from dllint.report.text import aligned

_HEADINGS = ("Check", "Result")
_LOOKS = {"found": "error", "passed": "success", "suppressed": "dim", "not made": "warning"}
_REASON_INDENT = 4


def as_table(checks: Sequence[Check], style: Style) -> str:
    if not checks:
        return ""
    # A rule's code is printed only with a finding, since scripts search the output for codes.
    rows = [(check.question, check.result) for check in checks]
    headings, *body = aligned([_HEADINGS, *rows])
    lines = [style.paint("  ".join(headings).rstrip(), "bold")]
    for check, (*facts, result) in zip(checks, body, strict=True):
        lines.append("  ".join([*facts, style.paint(result.rstrip(), _LOOKS[check.result])]))
        reason = style.wrap(f"because {check.reason}", _REASON_INDENT) if check.reason else []
        lines += [" " * _REASON_INDENT + style.paint(line, "dim") for line in reason]
    return "\n".join(lines) + "\n"
