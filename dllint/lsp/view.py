"""An outcome as the protocol's diagnostics and code actions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from lsprotocol import converters, types

from dllint.finding import Edit, Finding
from dllint.lsp.buffers import Buffer
from dllint.lsp.edits import suppression
from dllint.lsp.outcome import Outcome
from dllint.report.lsp import Translator
from dllint.report.text import place, printable

_CONVERTER = converters.get_converter()
# These rules are about the text of the file, which a comment would not mend.
_NEVER_SUPPRESSED = ("LDR001", "LDR002")


@dataclass(frozen=True)
class Dialect:
    """How a client wants its diagnostics."""

    encoding: str
    shows_related: bool


class View:
    def __init__(self, outcome: Outcome, dialect: Dialect) -> None:
        self.outcome = outcome
        self.snapshot = outcome.snapshot
        self._translator = Translator(outcome.sources, dialect.encoding, outcome.snapshot.uri)
        self._shows_related = dialect.shows_related

    def diagnostics(self, buffer: Buffer) -> list[types.Diagnostic]:
        return [self._diagnostic(finding) for finding in self.outcome.findings_in(buffer)]

    def by_file(self) -> dict[str, list[types.Diagnostic]]:
        """The diagnostics of closed files.

        A closed notebook's are at its start, as its cells have no address.
        """
        files: dict[str, list[types.Diagnostic]] = {}
        for finding in self.outcome.findings:
            diagnostic = self._diagnostic(finding)
            if finding.cell is not None:
                diagnostic.range = types.Range(types.Position(0, 0), types.Position(0, 0))
                diagnostic.message = f"cell {finding.cell}, line {finding.line}: {diagnostic.message}"
            files.setdefault(finding.path, []).append(diagnostic)
        return files

    def quick_fixes(self, buffer: Buffer, selection: types.Range) -> Iterator[types.CodeAction]:
        lines = self.outcome.sources.lines(buffer.path, buffer.cell)
        for finding in self.outcome.findings_in(buffer):
            if finding.line - 1 > selection.end.line or finding.location.end_line - 1 < selection.start.line:
                continue
            if (fix := finding.fix) and all(map(self._can_apply, fix.edits)):
                title = printable(fix.message) + ("" if fix.safe else " (unsafe)")
                yield self._action(finding, title, fix.edits, preferred=fix.safe)
            if finding.code not in _NEVER_SUPPRESSED and (comment := suppression(finding, lines)):
                yield self._action(finding, "suppress for this line", [comment], preferred=False)

    def workspace_edit(self, edits: Iterable[Edit]) -> types.WorkspaceEdit:
        data = self._translator.edit(map(self._with_own_line_ends, edits))
        return _CONVERTER.structure(data, types.WorkspaceEdit)

    def _diagnostic(self, finding: Finding) -> types.Diagnostic:
        data = self._translator.diagnostic(finding)
        # Fixes travel as code actions.
        del data["data"]
        if not self._shows_related:
            del data["relatedInformation"]
            for item in finding.related:
                data["message"] += f"\n{place(item.location)}: {printable(item.message)}"
        return _CONVERTER.structure(data, types.Diagnostic)

    def _action(
        self, finding: Finding, title: str, edits: Iterable[Edit], preferred: bool
    ) -> types.CodeAction:
        return types.CodeAction(
            title=f"dllint ({finding.code}): {title}",
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[self._diagnostic(finding)],
            is_preferred=preferred,
            edit=self.workspace_edit(edits),
        )

    def _can_apply(self, edit: Edit) -> bool:
        """The cells of a closed notebook have no address."""
        span = edit.location
        return span.cell is None or self.snapshot.buffer_at(span.path, span.cell) is not None

    def _with_own_line_ends(self, edit: Edit) -> Edit:
        buffer = self.snapshot.buffer_at(edit.location.path, edit.location.cell)
        if buffer is None or "\r\n" not in buffer.text:
            return edit
        return replace(edit, text=edit.text.replace("\r\n", "\n").replace("\n", "\r\n"))
