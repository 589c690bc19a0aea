"""What every format is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dllint.finding import Coverage, Finding, Location
from dllint.report.style import Style
from dllint.source.decoding import Unreadable
from dllint.source.document import Document, read_document


class Sources:
    """The code that findings point at, each file read once."""

    def __init__(self, overlays: Mapping[str, str] | None = None) -> None:
        self.overlays = overlays or {}
        self._documents: dict[str, Document | None] = {}
        self._lines: dict[tuple[str, int | None], list[str]] = {}

    def lines(self, path: str, cell: int | None) -> list[str]:
        """The lines of a script or cell; none if the file cannot be read."""
        if (path, cell) not in self._lines:
            document = self._document(path)
            self._lines[path, cell] = document.lines(cell) if document else []
        return self._lines[path, cell]

    def line(self, location: Location, number: int) -> str:
        lines = self.lines(location.path, location.cell)
        return lines[number - 1] if 0 < number <= len(lines) else ""

    def _document(self, path: str) -> Document | None:
        if path not in self._documents:
            try:
                self._documents[path] = read_document(path, self.overlays)
            except Unreadable:
                self._documents[path] = None
        return self._documents[path]


@dataclass(frozen=True)
class Report:
    findings: Sequence[Finding]
    sources: Sources = field(default_factory=Sources)
    style: Style = field(default_factory=Style)
    unsafe_fixes: bool = False
    verbose: bool = False
    # What the run of a program tested, if one was run.
    coverage: Coverage | None = None

    @property
    def loaders_tested(self) -> int:
        return sum(
            loader.count for loader in (self.coverage.built if self.coverage else ()) if loader.was_tested
        )

    def is_fixable(self, finding: Finding) -> bool:
        """Whether adding `--fix` to this run would fix the finding."""
        return finding.fix is not None and (finding.fix.safe or self.unsafe_fixes)


def is_refuted(finding: Finding) -> bool:
    return finding.verdict is not None and finding.verdict.status == "refuted"
