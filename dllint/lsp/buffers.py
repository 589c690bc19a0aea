"""The editor's folders and open documents at one moment, the latter as the engine's overlays."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lsprotocol import types
from pygls.uris import to_fs_path
from pygls.workspace import TextDocument, Workspace

from dllint.paths import Speller
from dllint.report.lsp import file_uri
from dllint.source.decoding import is_config, is_notebook


@dataclass(frozen=True)
class Buffer:
    """A script, a config, or one cell of a notebook."""

    uri: str
    path: str
    cell: int | None
    text: str
    version: int | None


class Snapshot:
    def __init__(self, workspace: Workspace, previous: Snapshot | None) -> None:
        self.buffers: dict[str, Buffer] = {}
        self.overlays: dict[str, str] = {}
        self._speller = Speller()
        folders = (to_fs_path(folder.uri) for folder in workspace.folders.values())
        self.folders = [self._speller.stored_path(folder) for folder in folders if folder]
        # The version that each open document had when its file was last seen.
        self._last_on_disk: dict[str, int | None] = {}
        earlier = previous._last_on_disk if previous else {}
        for notebook in workspace.notebook_documents.values():
            if self._is_live(notebook.uri, notebook.version, earlier):
                self._add_notebook(notebook, workspace)
        for document in workspace.text_documents.values():
            is_cell = workspace.get_notebook_document(cell_uri=document.uri) is not None
            if not is_cell and _is_read(document) and self._is_live(document.uri, document.version, earlier):
                self._add_script(document)
        self._by_place = {(buffer.path, buffer.cell): buffer for buffer in self.buffers.values()}

    def buffer_at(self, path: str, cell: int | None) -> Buffer | None:
        return self._by_place.get((path, cell))

    def is_open(self, path: str) -> bool:
        return path in self.overlays or (is_notebook(path) and path + ".py" in self.overlays)

    def uri(self, path: str, cell: int | None) -> str:
        """The URI of a script or cell, in the editor's own spelling where the document is open."""
        buffer = self.buffer_at(path, cell)
        return buffer.uri if buffer else file_uri(path, cell)

    def _is_live(self, uri: str, version: int | None, earlier: Mapping[str, int | None]) -> bool:
        """An editor keeps a document open when its file is moved or deleted. Only an edit revives it."""
        is_on_disk = os.path.exists(to_fs_path(uri) or "")
        is_deleted = not is_on_disk and uri in earlier and earlier[uri] == version
        if is_on_disk or is_deleted:
            self._last_on_disk[uri] = version
        return not is_deleted

    def _add_script(self, document: TextDocument) -> None:
        path = self._speller.stored_path(_path(document.uri, ".py"))
        # Jupytext shows a notebook as a script, under the notebook's name.
        path += ".py" if is_notebook(path) else ""
        self.buffers[document.uri] = Buffer(document.uri, path, None, document.source, document.version)
        self.overlays[path] = document.source

    def _add_notebook(self, notebook: types.NotebookDocument, workspace: Workspace) -> None:
        path = self._speller.stored_path(_path(notebook.uri, ".ipynb"))
        path += "" if is_notebook(path) else ".ipynb"
        cells = [{"cell_type": "raw", "source": ""} for _ in notebook.cells]
        for number, document in _python_cells(notebook, workspace):
            self.buffers[document.uri] = Buffer(document.uri, path, number, document.source, document.version)
            cells[number - 1] = {"cell_type": "code", "source": document.source}
        self.overlays[path] = json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


def _python_cells(
    notebook: types.NotebookDocument, workspace: Workspace
) -> Iterator[tuple[int, TextDocument]]:
    for number, cell in enumerate(notebook.cells, 1):
        document = workspace.get_text_document(cell.document)
        if cell.kind == types.NotebookCellKind.Code and document.language_id == "python":
            yield number, document


def _is_read(document: TextDocument) -> bool:
    is_python = document.language_id == "python" or document.uri.endswith(".py")
    return (is_python and not document.uri.endswith(".pyi")) or is_config(document.uri)


def _path(uri: str, suffix: str) -> str:
    if path := to_fs_path(uri):
        return path
    # A document that was never saved is a project of its own, in a folder that does not exist.
    folder = "dllint-" + hashlib.sha256(uri.encode("utf-8", "replace")).hexdigest()[:16]
    return os.path.join(tempfile.gettempdir(), folder, "untitled" + suffix)
