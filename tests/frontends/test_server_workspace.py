"""The language server and the files that are not open."""

import shutil

import psutil
import pytest
from lsprotocol import types

from .editor import eventually, open_editor
from .project import COLLATE, DATASET, NO_INDEX, TRAIN, TRAIN_WITHOUT_WORKERS, notebook

pytestmark = pytest.mark.slow
CELL = "vscode-notebook-cell:/a.ipynb#W1sZmlsZQ%3D%3D"
HANDLE = {"dataset.py": ["LDR103"]}


def workers(editor):
    below = editor.process.children(recursive=True)
    return [child for child in below if "dllint.lsp.worker" in child.cmdline()]


async def test_closed_files_follow_the_unsaved_text_and_then_the_disk(project):
    project.settings("exclude = ['old']")
    project.write({"old/a.py": NO_INDEX})
    async with open_editor(project, "neovim") as editor:
        await editor.expect(HANDLE)
        (closed,) = await editor.shown("dataset.py")
        editor.open("dataset.py")
        assert await editor.shown("dataset.py") == [closed]
        editor.close("dataset.py")
        assert await editor.shown("dataset.py") == [closed]

        editor.open("train.py", TRAIN_WITHOUT_WORKERS)
        await editor.expect({})
        editor.close("train.py")
        await editor.expect(HANDLE)
        project.settings("ignore = ['LDR103']")
        editor.notice("pyproject.toml")
        await editor.expect({"old/a.py": ["LDR201"]})
        (steps,) = editor.client.progress_reports.values()
        assert [step.kind for step in steps] == ["begin", "end"]


async def test_a_client_that_pulls_has_each_finding_once(project):
    async with open_editor(project, pull=True) as editor:
        await editor.expect(HANDLE)
        editor.open("dataset.py")
        assert [item.code for item in await editor.pull("dataset.py")] == ["LDR103"]
        assert await editor.codes("dataset.py") == []
        editor.close("dataset.py")
        await editor.expect(HANDLE)


@pytest.mark.long
async def test_the_mode_changes_without_a_restart(project):
    project.write({"noise.py": NO_INDEX})
    everything = {**HANDLE, "noise.py": ["LDR201"]}
    async with open_editor(project, options={"settings": {"diagnosticMode": "openFilesOnly"}}) as editor:
        editor.open("noise.py")
        assert await editor.codes("noise.py") == ["LDR201"] and workers(editor) == []
        editor.configure({"diagnosticMode": "workspace"})
        await editor.expect(everything)
        started = workers(editor)
        editor.configure({"diagnosticMode": "openFilesOnly"})
        await editor.expect({"noise.py": ["LDR201"]})
        await eventually(lambda: not any(worker.is_running() for worker in started))
        assert editor.client.messages == []
        editor.configure({"diagnosticMode": "open"})
        await editor.expect(everything)
        (message,) = editor.client.messages
        assert "must be 'workspace' or 'openFilesOnly', not 'open'" in message.message


@pytest.mark.long
async def test_open_files_do_not_depend_on_the_other_process(project):
    async with open_editor(project) as editor:
        await editor.expect(HANDLE)
        worker = workers(editor)[-1]
        worker.suspend()
        try:
            editor.open("train.py", COLLATE)
            assert await editor.codes("train.py") == ["LDR101"]
            assert await editor.codes("dataset.py") == ["LDR103"]
        finally:
            worker.kill()
        await editor.expect({"train.py": ["LDR101"]})
        (message,) = editor.client.messages
        assert "closed files were not checked" in message.message
        editor.change("train.py", TRAIN)
        await editor.expect(HANDLE)
        started = workers(editor)
    assert started and psutil.wait_procs(started, timeout=60)[1] == []


@pytest.mark.long
async def test_a_closed_notebook_has_its_findings_at_its_start(empty):
    empty.write({"a.ipynb": notebook("# Title", NO_INDEX)})
    async with open_editor(empty) as editor:
        await editor.expect({"a.ipynb": ["LDR201"]})
        (diagnostic,) = await editor.shown("a.ipynb")
        assert diagnostic.message.startswith("cell 2, line 5: ") and diagnostic.range.end.line == 0
        editor.open_notebook("a.ipynb", {CELL: NO_INDEX})
        await editor.expect({CELL: ["LDR201"]})
        editor.close_notebook("a.ipynb", [CELL])
        await editor.expect({"a.ipynb": ["LDR201"]})


@pytest.mark.long
async def test_folders_join_and_leave_the_workspace(project):
    project.write({"inner/a.py": NO_INDEX, "../second/b.py": COLLATE, "../third/dllint.toml": "selct = []"})
    second, third = (project.root.parent / name for name in ("second", "third"))
    in_second = {(second / "b.py").as_uri(): ["LDR101"]}
    async with open_editor(project) as editor:
        editor.change_folders(added=[third, second, project.root / "inner", project.root / "gone"])
        await editor.expect({**HANDLE, "inner/a.py": ["LDR201"], **in_second})
        (message,) = editor.client.messages
        assert "did you mean `select`?" in message.message
        editor.change_folders(removed=[project.root])
        await editor.expect({"inner/a.py": ["LDR201"], **in_second})
        editor.change_folders(removed=[third, second, project.root / "inner", project.root / "gone"])
        await editor.expect({})


@pytest.mark.long
async def test_a_finding_stays_when_its_file_is_opened_in_a_folder_that_is_no_project(empty):
    (empty.root / "pyproject.toml").unlink()
    empty.write({"data/lines.py": DATASET, "train.py": TRAIN.replace("from dataset", "from data.lines")})
    async with open_editor(empty) as editor:
        await editor.expect({"data/lines.py": ["LDR103"]})
        editor.open("data/lines.py", "\n" + DATASET)
        await editor.shown("data/lines.py")
        await editor.expect({"data/lines.py": ["LDR103"]})
        assert await editor.hover("data/lines.py", 6, 41) is not None


async def test_a_folder_is_moved_and_deleted(empty):
    empty.write({"v1.0/dataset.py": DATASET, "v1.0/train.py": TRAIN})
    async with open_editor(empty) as editor:
        await editor.expect({"v1.0/dataset.py": ["LDR103"]})
        (registration,) = editor.registrations
        kind = types.WatchKind.Create | types.WatchKind.Delete
        assert {"globPattern": "**/*", "kind": kind} in registration.register_options["watchers"]

        (empty.root / "v1.0").rename(empty.root / "v2.0")
        editor.notice("v2.0", types.FileChangeType.Created)
        await editor.expect({"v2.0/dataset.py": ["LDR103"]})
        (empty.root / "v2.0").rename(empty.root / "v3.0")
        renamed = types.FileRename(editor.uri("v2.0"), editor.uri("v3.0"))
        editor.client.workspace_did_rename_files(types.RenameFilesParams([renamed]))
        await editor.expect({"v3.0/dataset.py": ["LDR103"]})
        shutil.rmtree(empty.root / "v3.0")
        editor.notice("v3.0", types.FileChangeType.Deleted)
        await editor.expect({})


@pytest.mark.long
async def test_an_open_document_whose_file_is_gone_counts_only_once_it_is_edited(empty):
    empty.write({"old/a.py": NO_INDEX, "old/a.ipynb": notebook(COLLATE)})
    async with open_editor(empty) as editor:
        editor.open("old/a.py")
        editor.open_notebook("old/a.ipynb", {CELL: COLLATE})
        await editor.expect({"old/a.py": ["LDR201"], CELL: ["LDR101"]})
        (empty.root / "old").rename(empty.root / "new")
        editor.notice("old", types.FileChangeType.Deleted)
        moved = {"new/a.py": ["LDR201"], "new/a.ipynb": ["LDR101"]}
        await editor.expect(moved)
        editor.change("old/a.py", NO_INDEX + "\n")
        await editor.expect({**moved, "old/a.py": ["LDR201"]})


async def test_messages_about_documents_that_are_not_open_do_nothing(project):
    async with open_editor(project) as editor:
        editor.open("dataset.py", NO_INDEX)
        editor.open_notebook("a.ipynb", {CELL: COLLATE})
        await editor.expect({"dataset.py": ["LDR201"], CELL: ["LDR101"]})
        editor.close("dataset.py")
        editor.close_notebook("a.ipynb", [CELL])

        for name in ("dataset.py", "never opened.py", CELL):
            editor.change(name, COLLATE)
            editor.client.text_document_did_save(types.DidSaveTextDocumentParams(editor.identifier(name)))
            assert await editor.hover(name, 4, 60) is None and await editor.actions(name, 4) == []
            editor.close(name)
        editor.change_cells("a.ipynb", types.NotebookDocumentCellChanges())
        editor.close_notebook("a.ipynb", [CELL])
        late = types.CodeAction("fix all", data=editor.uri("dataset.py"))
        assert not (await editor.client.code_action_resolve_async(late)).edit.changes
        await editor.expect(HANDLE)
        assert editor.client.messages == []
