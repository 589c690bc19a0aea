"""An editor's side of the protocol, on pytest-lsp's client."""

import asyncio
import re
import sys
import time
from contextlib import asynccontextmanager

import psutil
from lsprotocol import types
from pytest_lsp import client_capabilities, make_test_lsp_client

# Only reached when a test fails.
PATIENCE = 120


def capabilities(profile, *, pull=False, markdown=True):
    found = client_capabilities(profile)
    if not markdown:
        found.text_document.hover = None
    found.text_document.diagnostic = types.DiagnosticClientCapabilities() if pull else None
    found.workspace.diagnostics = types.DiagnosticWorkspaceClientCapabilities(refresh_support=pull)
    found.notebook_document = types.NotebookDocumentClientCapabilities(
        types.NotebookDocumentSyncClientCapabilities()
    )
    return found


async def eventually(holds, describe=str):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, describe()
        await asyncio.sleep(0.02)


@asynccontextmanager
async def open_editor(project, profile="visual-studio-code", *, pull=False, markdown=True, options=None):
    editor = Editor(project)
    client = editor.client
    await client.start_io(sys.executable, "-m", "dllint", "server", cwd=project.root)
    try:
        params = types.InitializeParams(
            capabilities(profile, pull=pull, markdown=markdown),
            root_uri=project.root.as_uri(),
            initialization_options=options,
        )
        editor.server = (await asyncio.wait_for(client.initialize_session(params), PATIENCE)).capabilities
        yield editor
    finally:
        await asyncio.wait_for(client.shutdown_session(), PATIENCE)
        await client.stop()


class Editor:
    def __init__(self, project):
        self.project = project
        self.client = make_test_lsp_client()
        self.server = None
        self.texts = {}
        self.registrations = []
        self.version = 0

        @self.client.feature(types.CLIENT_REGISTER_CAPABILITY)
        def register(params):
            self.registrations += params.registrations

    @property
    def process(self):
        return psutil.Process(self.client._server.pid)

    def configure(self, settings):
        params = types.DidChangeConfigurationParams({"dllint": settings})
        self.client.workspace_did_change_configuration(params)

    def change_folders(self, added=(), removed=()):
        def folders(paths):
            return [types.WorkspaceFolder(path.as_uri(), path.name) for path in paths]

        event = types.WorkspaceFoldersChangeEvent(folders(added), folders(removed))
        self.client.workspace_did_change_workspace_folders(types.DidChangeWorkspaceFoldersParams(event))

    def uri(self, name):
        return name if ":" in name else self.project.uri(name)

    def open(self, name, text=None):
        self.texts[name] = self.project.read(name) if text is None else text
        item = types.TextDocumentItem(self.uri(name), "python", self.version, self.texts[name])
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def change(self, name, text):
        self.texts[name] = text
        self.version += 1
        document = types.VersionedTextDocumentIdentifier(self.version, self.uri(name))
        whole = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [whole]))

    def save(self, name):
        self.project.write({name: self.texts[name]})
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(self.identifier(name)))

    def close(self, name):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.identifier(name)))

    def notice(self, name, kind=types.FileChangeType.Changed):
        event = types.FileEvent(self.uri(name), kind)
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    def open_notebook(self, name, cells):
        """`cells` maps each cell's URI to its text. One that starts with `# ` is Markdown."""
        self.texts |= cells
        listed, items = [], []
        for uri, text in cells.items():
            is_markdown = text.startswith("# ")
            kind = types.NotebookCellKind.Markup if is_markdown else types.NotebookCellKind.Code
            listed.append(types.NotebookCell(kind, uri))
            items.append(types.TextDocumentItem(uri, "markdown" if is_markdown else "python", 0, text))
        document = types.NotebookDocument(self.uri(name), "jupyter-notebook", 0, listed)
        self.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(document, items))

    def close_notebook(self, name, cells):
        document = types.NotebookDocumentIdentifier(self.uri(name))
        params = types.DidCloseNotebookDocumentParams(document, list(map(self.identifier, cells)))
        self.client.notebook_document_did_close(params)

    def change_cells(self, name, changes):
        self.version += 1
        document = types.VersionedNotebookDocumentIdentifier(self.version, self.uri(name))
        event = types.NotebookDocumentChangeEvent(cells=changes)
        self.client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(document, event))

    async def shown(self, name):
        """What has been pushed, once the server has caught up: it answers for actions only then."""
        await self.actions(name, 0, only=["refactor"])
        return list(self.client.diagnostics.get(self.uri(name), []))

    async def codes(self, name):
        return [diagnostic.code for diagnostic in await self.shown(name)]

    async def expect(self, codes_by_name):
        """Waits until these are all that has been pushed, as the background gets round to it."""

        def pushed():
            return {
                uri: [item.code for item in items] for uri, items in self.client.diagnostics.items() if items
            }

        expected = {self.uri(name): codes for name, codes in codes_by_name.items()}
        await eventually(lambda: pushed() == expected, pushed)

    async def pull(self, name):
        params = types.DocumentDiagnosticParams(self.identifier(name))
        return list(
            (await asyncio.wait_for(self.client.text_document_diagnostic_async(params), PATIENCE)).items
        )

    async def actions(self, name, line, only=None):
        cursor = types.Position(line, 0)
        context = types.CodeActionContext([], only)
        params = types.CodeActionParams(self.identifier(name), types.Range(cursor, cursor), context)
        return list(await asyncio.wait_for(self.client.text_document_code_action_async(params), PATIENCE))

    async def hover(self, name, line, character):
        params = types.HoverParams(self.identifier(name), types.Position(line, character))
        return await asyncio.wait_for(self.client.text_document_hover_async(params), PATIENCE)

    def edited(self, name, action):
        """The document's text after the action."""
        encoding = {"utf-8": "utf-8", "utf-16": "utf-16-le"}[self.server.position_encoding]
        unit = len("a".encode(encoding))
        lines = [line.encode(encoding) for line in re.findall(r"[^\n]*\n|[^\n]+", self.texts[name])]

        def offset(position):
            return sum(map(len, lines[: position.line])) + position.character * unit

        data = b"".join(lines)
        edits = sorted(action.edit.changes[self.uri(name)], key=lambda edit: edit.range.start)
        for edit in reversed(edits):
            data = (
                data[: offset(edit.range.start)]
                + edit.new_text.encode(encoding)
                + data[offset(edit.range.end) :]
            )
        return data.decode(encoding)

    def identifier(self, name):
        return types.TextDocumentIdentifier(self.uri(name))
