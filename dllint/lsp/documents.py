"""pygls's documents, put right where they would misplace a ranged edit, or fail on a closed document."""

from __future__ import annotations

import io
from collections.abc import Sequence
from urllib.parse import unquote

from lsprotocol import types
from pygls.workspace import TextDocument, Workspace


class _Document(TextDocument):
    @property
    def lines(self) -> Sequence[str]:
        """`str.splitlines` also breaks at form feeds and U+2028, and the protocol does not."""
        return io.StringIO(self.source, newline="").readlines()

    def apply_change(self, change: types.TextDocumentContentChangeEvent) -> None:
        if isinstance(change, types.TextDocumentContentChangePartial):
            lines = self.lines
            # A column past the end of its line means that end.
            for position in (change.range.start, change.range.end):
                line = "".join(lines[position.line : position.line + 1]).rstrip("\r\n")
                position.character = min(position.character, self.position_codec.client_num_units(line))
        super().apply_change(change)


class ExactWorkspace(Workspace):
    """Ignores a change to what is not open. VS Code sends one when it reverts a file that it has closed."""

    def update_text_document(
        self, text_doc: types.VersionedTextDocumentIdentifier, change: types.TextDocumentContentChangeEvent
    ) -> None:
        if unquote(text_doc.uri) in self.text_documents:
            super().update_text_document(text_doc, change)

    def update_notebook_document(self, params: types.DidChangeNotebookDocumentParams) -> None:
        if self.get_notebook_document(notebook_uri=params.notebook_document.uri) is not None:
            super().update_notebook_document(params)

    def _create_text_document(
        self,
        doc_uri: str,
        source: str | None = None,
        version: int | None = None,
        language_id: str | None = None,
    ) -> TextDocument:
        return _Document(doc_uri, source, version, language_id, position_codec=self.position_codec)
