"""Keeps the client's diagnostics up to date, and tells it of each failure once."""

from __future__ import annotations

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from dllint.lsp.background import WorkspaceResult
from dllint.lsp.buffers import Buffer
from dllint.lsp.view import View
from dllint.report.lsp import file_uri
from dllint.report.text import printable

# A document's version and its diagnostics.
_Shown = tuple[int | None, list[types.Diagnostic]]


class Publisher:
    def __init__(self, server: LanguageServer) -> None:
        self.client_pulls = False
        self._server = server
        self._pushed: dict[str, _Shown] = {}
        self._pulled: dict[str, _Shown] = {}
        self._failures: list[str] = []

    def publish(self, view: View, result: WorkspaceResult) -> None:
        """Sends diagnostics: those of open documents from `view`, and those of closed files from `result`."""
        failures = list(dict.fromkeys(view.outcome.failures + result.failures))
        for failure in failures:
            if failure not in self._failures:
                self.show_error(failure)
        self._failures = failures

        buffers = view.snapshot.buffers
        now = {uri: (buffer.version, view.diagnostics(buffer)) for uri, buffer in buffers.items()}
        pushed: dict[str, _Shown] = {
            file_uri(path, None): (None, diagnostics)
            for path, diagnostics in result.diagnostics.items()
            if not view.snapshot.is_open(path)
        }
        pushed.update((uri, shown) for uri, shown in now.items() if not self._is_pulled(buffers[uri]))
        self._push(pushed)
        # The client pulls for a document that it edited. For the others it has to be asked.
        self._pulled = {uri: old for uri, old in self._pulled.items() if uri in now and now[uri][0] == old[0]}
        if any(now[uri] != old for uri, old in self._pulled.items()):
            self._server.workspace_diagnostic_refresh(None)

    def pull(self, view: View, uri: str) -> list[types.Diagnostic]:
        buffer = view.snapshot.buffers.get(uri)
        if buffer is None or not self._is_pulled(buffer):
            return []
        diagnostics = view.diagnostics(buffer)
        self._pulled[uri] = (buffer.version, diagnostics)
        return diagnostics

    def show_error(self, text: str) -> None:
        message = types.ShowMessageParams(types.MessageType.Error, f"dllint: {printable(text)}")
        self._server.window_show_message(message)

    def _is_pulled(self, buffer: Buffer) -> bool:
        """Clients do not reliably pull for the cells of a notebook."""
        return self.client_pulls and buffer.cell is None

    def _push(self, now: dict[str, _Shown]) -> None:
        push = self._server.text_document_publish_diagnostics
        # Clearing comes first, since a file that was opened or closed may now have its URI spelt otherwise.
        for uri in self._pushed.keys() - now.keys():
            push(types.PublishDiagnosticsParams(uri, []))
        for uri, (version, diagnostics) in now.items():
            if self._pushed.get(uri) != (version, diagnostics):
                push(types.PublishDiagnosticsParams(uri, diagnostics, version))
        self._pushed = now
