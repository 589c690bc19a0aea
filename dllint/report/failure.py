"""The text of the error for a live loader that fails."""

from __future__ import annotations

import linecache
import os
import textwrap
from collections.abc import Sequence

from dllint.finding import Finding
from dllint.report.text import printable, printable_lines, relative_path


def failure_text(heading: str, findings: Sequence[Finding], remarks: Sequence[str] = ()) -> str:
    return "\n\n".join([heading, *map(described, findings), *map(printable, remarks)])


def described(finding: Finding) -> str:
    on_disk = os.path.exists(finding.path)
    # IPython's name for a cell is no path.
    name = os.path.basename(finding.path)
    source = linecache.getline(name if name.startswith("<") else finding.path, finding.line).strip()
    where = f"{printable(_shortest(finding.path))}:{finding.line}" if on_disk else f"line {finding.line}"
    detail = finding.verdict.detail if finding.verdict else ""
    evidence = [line for line in printable_lines(detail) if line and finding.message not in line]
    lines = [f"{where}: {printable(source)}" if source else where, *evidence, f"help: {finding.help}"]
    return f"{finding.code} {printable(finding.message)}\n" + textwrap.indent("\n".join(lines), "    ")


def _shortest(path: str) -> str:
    relative = relative_path(path)
    return path if relative.startswith("../") else relative
