"""The protocol's messages, and what the server does on each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from dllint.config import Options
from dllint.lsp import watching
from dllint.lsp.background import Background, Request, WorkspaceResult
from dllint.lsp.buffers import Snapshot
from dllint.lsp.checker import Checker
from dllint.lsp.documents import ExactWorkspace
from dllint.lsp.edits import differences
from dllint.lsp.hover import rule_hover
from dllint.lsp.outcome import Outcome
from dllint.lsp.progress import shown_progress
from dllint.lsp.publisher import Publisher
from dllint.lsp.view import Dialect, View
from dllint.report.text import printable
from dllint.version import __version__

_FIX_ALL = "source.fixAll.dllint"
_NOTEBOOK_FIX_ALL = "notebook.source.fixAll.dllint"
_FIX_ALL_TITLE = "dllint: fix all that can be fixed"
_DIAGNOSTIC_MODES = ("workspace", "openFilesOnly")
_CHANGES = (
    types.TEXT_DOCUMENT_DID_OPEN,
    types.TEXT_DOCUMENT_DID_CHANGE,
    types.TEXT_DOCUMENT_DID_SAVE,
    types.TEXT_DOCUMENT_DID_CLOSE,
    types.NOTEBOOK_DOCUMENT_DID_OPEN,
    types.NOTEBOOK_DOCUMENT_DID_CHANGE,
    types.NOTEBOOK_DOCUMENT_DID_SAVE,
    types.NOTEBOOK_DOCUMENT_DID_CLOSE,
    types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS,
)
# For the editors that do not watch the disk.
_FILE_OPERATIONS = (
    types.WORKSPACE_DID_CREATE_FILES,
    types.WORKSPACE_DID_RENAME_FILES,
    types.WORKSPACE_DID_DELETE_FILES,
)


class Server(LanguageServer):
    def __init__(self, options: Options) -> None:
        # Every cell is synchronised, so that cells have the numbers that the command line gives them.
        notebooks = types.NotebookDocumentFilterWithNotebook(notebook="jupyter-notebook")
        super().__init__(
            "dllint",
            __version__,
            text_document_sync_kind=types.TextDocumentSyncKind.Incremental,
            notebook_document_sync=types.NotebookDocumentSyncOptions([notebooks], save=True),
        )
        self.was_shut_down = False
        self._checker = Checker(options, self._snapshot, self._deliver)
        self._background = Background(self._deliver_workspace_result, self._progress)
        self._publisher = Publisher(self)
        self._checks_workspace = True
        self._outcome: Outcome | None = None
        self._workspace_result = WorkspaceResult()

        self._on(types.INITIALIZE, self._initialize)
        self._on(types.INITIALIZED, self._start)
        self._on(types.SHUTDOWN, self._shut_down)
        self._on(types.WORKSPACE_DID_CHANGE_CONFIGURATION, self._reconfigure)
        kinds: list[str] = [types.CodeActionKind.QuickFix, _FIX_ALL, _NOTEBOOK_FIX_ALL]
        actions = types.CodeActionOptions(kinds, resolve_provider=True)
        self._on(types.TEXT_DOCUMENT_CODE_ACTION, self._code_actions, actions)
        self._on(types.CODE_ACTION_RESOLVE, self._resolve)
        self._on(types.TEXT_DOCUMENT_HOVER, self._hover)
        for method in _CHANGES:
            self._on(method, self._changed)
        self._on(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, self._changed_on_disk)
        anything = types.FileOperationFilter(types.FileOperationPattern("**/*"), scheme="file")
        for method in _FILE_OPERATIONS:
            self._on(method, self._changed, types.FileOperationRegistrationOptions([anything]))

    def _on(self, method: str, handler: Callable[[Any], Any], options: object = None) -> None:
        # pygls sets attributes on a handler, which a bound method does not allow.
        wrapped = partial(handler)
        wrapped.__name__ = handler.__name__  # type: ignore[attr-defined]
        self.feature(method, options)(wrapped)

    def _capability(self, path: str) -> Any:
        found: Any = self.client_capabilities
        for name in path.split("."):
            found = getattr(found, name, None)
        return found

    def _supports(self, path: str) -> bool:
        return bool(self._capability(path))

    def _initialize(self, params: types.InitializeParams) -> None:
        # pygls has just made its workspace, and has no setting for the class of its documents.
        self.workspace.__class__ = ExactWorkspace
        if not self.workspace.folders and self.workspace.root_uri:
            self.workspace.add_folder(types.WorkspaceFolder(self.workspace.root_uri, "root"))
        # A client that cannot be told to pull again would miss what an edit changes in other files.
        self._publisher.client_pulls = self._supports("text_document.diagnostic") and self._supports(
            "workspace.diagnostics.refresh_support"
        )
        if self._publisher.client_pulls:
            provider = types.DiagnosticOptions(True, workspace_diagnostics=False, identifier="dllint")
            self._on(types.TEXT_DOCUMENT_DIAGNOSTIC, self._pull, provider)
        self._configure_from(params.initialization_options, "settings")

    def _start(self, params: types.InitializedParams) -> None:
        if self._supports("workspace.did_change_watched_files.dynamic_registration"):
            options = types.DidChangeWatchedFilesRegistrationOptions(watching.WATCHERS)
            registration = types.Registration(
                "dllint-files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options
            )
            self.client_register_capability(types.RegistrationParams([registration]))
        self._checker.check_again()

    def _shut_down(self, params: None) -> None:
        self.was_shut_down = True
        self._background.stop()

    def _reconfigure(self, params: types.DidChangeConfigurationParams) -> None:
        self._configure_from(params.settings, "dllint")
        self._checker.invalidate()

    def _configure_from(self, holder: object, key: str) -> None:
        settings = holder.get(key) if isinstance(holder, dict) else None
        # Lua has one empty table, which arrives as a list.
        if not isinstance(settings, dict) and settings != []:
            return
        settings = dict(settings)
        mode = settings.pop("diagnosticMode", "workspace")
        if mode not in _DIAGNOSTIC_MODES:
            modes = " or ".join(map(repr, _DIAGNOSTIC_MODES))
            self._publisher.show_error(f"`diagnosticMode` must be {modes}, not {mode!r}")
        self._checks_workspace = mode != "openFilesOnly"
        self._checker.configure({name.replace("-", "_"): value for name, value in settings.items()})

    def _changed(self, params: object) -> None:
        self._checker.invalidate()

    def _changed_on_disk(self, params: types.DidChangeWatchedFilesParams) -> None:
        if any(map(watching.matters, params.changes)):
            self._checker.check_again()

    def _snapshot(self) -> Snapshot:
        return Snapshot(self.workspace, self._outcome.snapshot if self._outcome else None)

    def _dialect(self) -> Dialect:
        encoding = self.workspace.position_encoding or types.PositionEncodingKind.Utf16
        shows_related = self._supports("text_document.publish_diagnostics.related_information") or (
            self._publisher.client_pulls and self._supports("text_document.diagnostic.related_information")
        )
        return Dialect(encoding, shows_related)

    def _view(self, outcome: Outcome) -> View:
        return View(outcome, self._dialect())

    def _deliver(self, outcome: Outcome) -> None:
        if self.was_shut_down:
            return
        self._outcome = outcome
        if self._checks_workspace and outcome.snapshot.folders:
            self._background.check(Request(self._checker.options, outcome.snapshot, self._dialect()))
        else:
            self._background.stop()
            self._workspace_result = WorkspaceResult()
        self._publisher.publish(self._view(outcome), self._workspace_result)

    def _deliver_workspace_result(self, request: Request, result: WorkspaceResult) -> None:
        assert self._outcome is not None
        self._workspace_result = result
        # In a folder that is no project, an open file is checked with its neighbours alone, which finds less.
        if request.snapshot is self._outcome.snapshot:
            self._outcome.add(result.in_open_files)
        self._publisher.publish(self._view(self._outcome), result)

    def _progress(self) -> AbstractContextManager[None]:
        can_show = self._supports("window.work_done_progress")
        return shown_progress(self.work_done_progress) if can_show else nullcontext()

    async def _pull(self, params: types.DocumentDiagnosticParams) -> types.DocumentDiagnosticReport:
        view = self._view(await self._checker.current())
        return types.RelatedFullDocumentDiagnosticReport(self._publisher.pull(view, params.text_document.uri))

    async def _hover(self, params: types.HoverParams) -> types.Hover | None:
        view = self._view(await self._checker.current())
        buffer = view.snapshot.buffers.get(params.text_document.uri)
        if buffer is None:
            return None
        formats = self._capability("text_document.hover.content_format") or ()
        return rule_hover(
            view.diagnostics(buffer), params.position, markdown=types.MarkupKind.Markdown in formats
        )

    async def _code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        view = self._view(await self._checker.current())
        buffer = view.snapshot.buffers.get(params.text_document.uri)
        if buffer is None:
            return []
        only = params.context.only
        actions: list[types.CodeAction] = []
        if _is_wanted(types.CodeActionKind.QuickFix, only):
            actions += view.quick_fixes(buffer, params.range)
        kind = _NOTEBOOK_FIX_ALL if only and _is_wanted(_NOTEBOOK_FIX_ALL, only) else _FIX_ALL
        if not _is_wanted(kind, only):
            return actions
        failure = view.outcome.unchecked.get(buffer.path)
        if failure and self._supports("text_document.code_action.disabled_support"):
            disabled = types.CodeActionDisabled(printable(failure))
            actions.append(types.CodeAction(_FIX_ALL_TITLE, kind=kind, disabled=disabled))
        elif self._has_fixes(view, buffer.path):
            action = types.CodeAction(_FIX_ALL_TITLE, kind=kind, data=buffer.uri)
            resolves = self._capability("text_document.code_action.resolve_support")
            # Editors ask for actions whenever the cursor moves, so the work waits until one is chosen.
            can_wait = not only and resolves is not None and "edit" in resolves.properties
            actions.append(action if can_wait else await self._resolve(action))
        return actions

    def _has_fixes(self, view: View, path: str) -> bool:
        fixes = [item.fix for item in view.outcome.findings if item.fix]
        here = [fix for fix in fixes if all(edit.location.path == path for edit in fix.edits)]
        return any(fix.safe or self._checker.allows_unsafe_fixes(path) for fix in here)

    async def _resolve(self, action: types.CodeAction) -> types.CodeAction:
        if action.edit is not None or not isinstance(action.data, str):
            return action
        outcome = await self._checker.current()
        edits = []
        if buffer := outcome.snapshot.buffers.get(action.data):
            fixed = await self._checker.fixed_text(outcome.snapshot, buffer.path)
            # If the text has changed meanwhile, these edits would land in the wrong places.
            if fixed is not None and self._snapshot().overlays == outcome.snapshot.overlays:
                edits = differences(buffer.path, outcome.snapshot.overlays[buffer.path], fixed)
        action.edit = self._view(outcome).workspace_edit(edits)
        return action


def _is_wanted(kind: str, only: Sequence[str] | None) -> bool:
    return not only or any(kind == wanted or kind.startswith(wanted + ".") for wanted in only)
