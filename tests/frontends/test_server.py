"""The language server, over standard input and output with a real client."""

import random
import re
from functools import partial

import pytest
from lsprotocol import types

from dllint.rules import RULES

from .editor import open_editor as open_any_editor
from .project import COLLATE, DATASET, NO_INDEX, TRAIN, TRAIN_WITHOUT_WORKERS

pytestmark = pytest.mark.slow
# These are about open files. The workspace's check, a process of its own, has test_server_workspace.py.
open_editor = partial(open_any_editor, options={"settings": {"diagnosticMode": "openFilesOnly"}})
FIRST, SECOND, THIRD = (f"vscode-notebook-cell:/a.ipynb#W{number}sZmlsZQ%3D%3D" for number in range(3))


def titled(actions, word):
    (action,) = [action for action in actions if word in action.title]
    return action


@pytest.mark.parametrize(
    ("profile", "encoding", "character"), [("visual-studio-code", "utf-16", 41), ("neovim", "utf-8", 44)]
)
async def test_a_diagnostic_has_the_clients_columns_and_the_trail(project, profile, encoding, character):
    async with open_editor(project, profile) as editor:
        # Neither of these ends a line for the protocol.
        editor.open("dataset.py", DATASET.replace("Dataset\n\n", "Dataset\n\f# \u2028\n"))
        (diagnostic,) = await editor.shown("dataset.py")
        assert editor.server.position_encoding == encoding and editor.server.diagnostic_provider is None
        assert (diagnostic.code, diagnostic.source, diagnostic.severity) == ("LDR103", "dllint", 1)
        assert diagnostic.range == types.Range(
            types.Position(5, character), types.Position(5, character + 10)
        )
        starts = [(item.location.uri, item.location.range.start) for item in diagnostic.related_information]
        assert (project.uri("train.py"), types.Position(6, 13)) in starts


async def test_an_unsaved_edit_refreshes_other_files_and_closing_undoes_it(project):
    async with open_editor(project) as editor:
        editor.open("dataset.py")
        editor.open("train.py")
        assert (await editor.codes("dataset.py"), await editor.codes("train.py")) == (["LDR103"], [])
        editor.change("train.py", TRAIN_WITHOUT_WORKERS)
        assert await editor.codes("dataset.py") == []
        editor.close("train.py")
        assert await editor.codes("dataset.py") == ["LDR103"]
        editor.close("dataset.py")
        assert await editor.codes("dataset.py") == []


async def test_a_client_that_pulls_is_asked_to_pull_again_and_gets_no_push(project):
    async with open_editor(project, pull=True) as editor:
        editor.open("dataset.py")
        editor.open("train.py")
        assert editor.server.diagnostic_provider.inter_file_dependencies
        assert [item.code for item in await editor.pull("dataset.py")] == ["LDR103"]
        editor.change("train.py", TRAIN + "# nothing new\n")
        assert await editor.pull("train.py") == [] and editor.client.diagnostic_refresh_count == 0
        editor.change("train.py", TRAIN_WITHOUT_WORKERS)
        assert await editor.pull("train.py") == [] and editor.client.diagnostic_refresh_count == 1
        assert await editor.pull("dataset.py") == []
        assert await editor.pull("never opened.py") == [] and editor.client.diagnostics == {}


async def test_files_and_settings_are_read_again(project):
    async with open_editor(project, "neovim") as editor:
        editor.open("dataset.py")
        assert await editor.codes("dataset.py") == ["LDR103"]
        project.settings("ignore = ['LDR103']")
        editor.notice("pyproject.toml")
        assert await editor.codes("dataset.py") == []
        project.settings("")
        editor.save("dataset.py")
        assert await editor.codes("dataset.py") == ["LDR103"]
        project.write({"train.py": TRAIN_WITHOUT_WORKERS})
        editor.notice("train.py")
        assert await editor.codes("dataset.py") == []


async def test_the_editors_own_settings(project):
    async with open_editor(project, options={"settings": {"ignore": ["LDR103"]}}) as editor:
        editor.open("dataset.py")
        assert await editor.codes("dataset.py") == []
        (registration,) = editor.registrations
        assert {"globPattern": "**/*.toml"} in registration.register_options["watchers"]
        editor.configure({})
        assert await editor.codes("dataset.py") == ["LDR103"]


async def test_bad_settings_are_shown_once_and_spare_other_projects(project):
    project.write({"../other/dllint.toml": "selct = []", "../other/a.py": NO_INDEX})
    other = (project.root.parent / "other/a.py").as_uri()
    async with open_editor(project) as editor:
        editor.open(other, NO_INDEX)
        editor.open("dataset.py")
        assert await editor.codes("dataset.py") == ["LDR103"]
        editor.change(other, NO_INDEX + "\n")
        assert await editor.codes(other) == []
        (message,) = editor.client.messages
        assert "did you mean `select`?" in message.message
        project.write({"../other/dllint.toml": ""})
        editor.notice("../other/dllint.toml")
        assert await editor.codes(other) == ["LDR201"]


async def test_half_typed_code_keeps_the_other_findings(empty):
    typed = 'def build(data):\n    return DataLoader(data, sampler=[x for x in "é"], num_workers=2)\n'
    async with open_editor(empty) as editor:
        editor.open("new.py", NO_INDEX)
        for end in range(0, len(typed), 7):
            editor.change("new.py", NO_INDEX.replace("class Noise", typed[:end] + "\n\n\nclass Noise"))
            assert "LDR201" in await editor.codes("new.py"), typed[:end]
        for rubbish in ("\0", "(" * 5000, '"""', "\ud800" + NO_INDEX):
            editor.change("new.py", rubbish)
            await editor.shown("new.py")
        editor.change("new.py", NO_INDEX)
        assert await editor.codes("new.py") == ["LDR201"] and editor.client.messages == []


async def test_unsaved_documents_are_checked_and_excluded_ones_are_not(empty):
    empty.settings("exclude = ['old']")
    empty.write({"old/a.py": NO_INDEX})
    async with open_editor(empty) as editor:
        editor.open("untitled:Untitled-1", NO_INDEX)
        editor.open("old/a.py")
        assert (await editor.codes("untitled:Untitled-1"), await editor.codes("old/a.py")) == (["LDR201"], [])


@pytest.mark.parametrize("pull", [False, True])
async def test_a_notebook_is_one_module_of_cells(empty, pull):
    imports, definition = NO_INDEX.split("\n\n\n")
    async with open_editor(empty, pull=pull) as editor:
        editor.open_notebook(
            "a.ipynb", {FIRST: "# Title", SECOND: "%pip install torch\n" + imports, THIRD: definition}
        )
        (diagnostic,) = await editor.shown(THIRD)
        assert (diagnostic.code, diagnostic.range.start) == ("LDR201", types.Position(1, 8))

        text = editor.edited(THIRD, titled(await editor.actions(THIRD, 1), "suppress"))
        document = types.VersionedTextDocumentIdentifier(1, THIRD)
        for new, codes in ((text, []), (definition, ["LDR201"])):
            whole = types.TextDocumentContentChangeWholeDocument(new)
            content = types.NotebookDocumentCellContentChanges(document, [whole])
            editor.change_cells("a.ipynb", types.NotebookDocumentCellChanges(text_content=[content]))
            assert await editor.codes(THIRD) == codes

        removal = types.NotebookDocumentCellChangeStructure(
            types.NotebookCellArrayChange(2, 1), did_close=[types.TextDocumentIdentifier(THIRD)]
        )
        editor.change_cells("a.ipynb", types.NotebookDocumentCellChanges(structure=removal))
        assert await editor.codes(THIRD) == []


def random_edits(chance, text, encoding):
    """Ranged changes that scramble the text and then undo that, so that any misplaced one leaves a trace."""

    def position(before):
        *above, line = re.split(r"\r\n|\n", before)
        units = len(line.encode()) if encoding == "utf-8" else len(line.encode("utf-16-le")) // 2
        return types.Position(len(above), units)

    done, undone = [], []
    for _ in range(12):
        start, end = sorted(
            chance.choices([at for at in range(len(text) + 1) if text[at - 1 : at] != "\r"], k=2)
        )
        new = "".join(chance.choices(["a", "é", "😀", "\r\n", "\n", "\f", "\u2028"], k=chance.randrange(6)))
        for changes, old, put in ((done, text[start:end], new), (undone, new, text[start:end])):
            span = types.Range(position(text[:start]), position(text[:start] + old))
            changes.append(types.TextDocumentContentChangePartial(span, put))
        text = text[:start] + new + text[end:]
    return done + undone[::-1]


@pytest.mark.parametrize("profile", ["visual-studio-code", "neovim"])
@pytest.mark.parametrize("name", ["a.py", FIRST])
@pytest.mark.long
async def test_ranged_edits(empty, profile, name):
    text = "from torch.utils.data import DataLoader\r\n\f#\u2028\r\nDataLoader('é😀', num_worker=2)"
    async with open_editor(empty, profile) as editor:

        def send(changes):
            editor.version += 1
            document = types.VersionedTextDocumentIdentifier(editor.version, editor.uri(name))
            if name == FIRST:
                content = types.NotebookDocumentCellContentChanges(document, changes)
                editor.change_cells("a.ipynb", types.NotebookDocumentCellChanges(text_content=[content]))
            else:
                editor.client.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))

        editor.open_notebook("a.ipynb", {FIRST: text}) if name == FIRST else editor.open(name, text)
        assert editor.server.text_document_sync.change == types.TextDocumentSyncKind.Incremental
        (before,) = await editor.shown(name)
        for seed in range(10):
            send(random_edits(random.Random(seed), text, editor.server.position_encoding))
        assert await editor.shown(name) == [before]
        to_the_end = types.Range(before.range.start, types.Position(2, 999))
        send([types.TextDocumentContentChangePartial(to_the_end, "num_workers=2)")])
        assert await editor.shown(name) == []


async def test_cells_are_added_and_moved(empty):
    def splice(start, count, uris, opened=None):
        cells = [types.NotebookCell(types.NotebookCellKind.Code, uri) for uri in uris]
        array = types.NotebookCellArrayChange(start, count, cells)
        structure = types.NotebookDocumentCellChangeStructure(array, opened)
        editor.change_cells("a.ipynb", types.NotebookDocumentCellChanges(structure=structure))

    async with open_editor(empty) as editor:
        imports = "from torch.utils.data import DataLoader\noptions = {}"
        editor.open_notebook("a.ipynb", {FIRST: imports, SECOND: "DataLoader([1], **options)"})
        splice(1, 0, [THIRD], [types.TextDocumentItem(THIRD, "python", 0, "options = dict(num_worker=2)")])
        assert await editor.codes(SECOND) + await editor.codes(THIRD) == ["LDR501"]
        splice(1, 2, [SECOND, THIRD])
        assert await editor.codes(SECOND) + await editor.codes(THIRD) == []


@pytest.mark.parametrize("profile", ["visual-studio-code", "neovim"])
async def test_the_suppression_suits_the_line(project, profile):
    comment = "# dllint: ignore[LDR103]"
    line = '        self.mood = "é😀"; self.stream = open(path)'
    cases = {
        line: f"{line}  {comment}",
        f"{line}  # why": f"{line}  # why  {comment}",
        f"{line}  # dllint: ignore[LDR101] -- why": f"{line}  # dllint: ignore[LDR101, LDR103] -- why",
        f"{line}; \\\n pass": f"        {comment}\n{line}; \\\n pass",
        f'{line}; """\n"""': f'        {comment}\n{line}; """\n"""',
    }
    async with open_editor(project, profile) as editor:
        editor.open("dataset.py")
        for before, after in cases.items():
            editor.change("dataset.py", DATASET.replace(line, before).replace("\n", "\r\n"))
            text = editor.edited("dataset.py", titled(await editor.actions("dataset.py", 5), "suppress"))
            assert text == DATASET.replace(line, after).replace("\n", "\r\n")
            editor.change("dataset.py", text)
            assert await editor.codes("dataset.py") == []


async def test_a_quick_fix_and_fix_all_do_what_the_command_does(empty):
    text = COLLATE.replace("[1, 2]", '["é", "😀"]')
    empty.write({"a.py": text})
    fixed = empty.dllint("--fix", "--stdin-filename", "a.py", stdin=text).stdout
    assert "lambda" not in fixed
    async with open_editor(empty) as editor:
        editor.open("a.py")
        assert await editor.actions("a.py", 0, only=["quickfix"]) == []
        quick_fix, _ = await editor.actions("a.py", 4, only=["quickfix"])
        assert quick_fix.is_preferred and editor.edited("a.py", quick_fix) == fixed
        (on_save,) = await editor.actions("a.py", 0, only=["source.fixAll"])
        assert on_save.kind == "source.fixAll.dllint" and editor.edited("a.py", on_save) == fixed
        (from_menu,) = await editor.actions("a.py", 0)
        assert editor.server.code_action_provider.resolve_provider
        assert editor.edited("a.py", await editor.client.code_action_resolve_async(from_menu)) == fixed
    assert empty.read("a.py") == text


async def test_fix_all_says_why_a_file_was_not_checked(empty):
    empty.settings("selct = []")
    async with open_editor(empty) as editor:
        editor.open("a.py", COLLATE)
        (action,) = await editor.actions("a.py", 0, only=["source.fixAll"])
        assert action.edit is None and "unknown setting `selct`" in action.disabled.reason


async def test_fix_all_in_a_notebook_edits_the_cell(empty):
    cell = "Data = DataLoader([1], num_worker=2)"
    async with open_editor(empty, options={"settings": {"unsafe-fixes": True}}) as editor:
        editor.open_notebook("a.ipynb", {FIRST: "from torch.utils.data import DataLoader", SECOND: cell})
        (action,) = await editor.actions(FIRST, 0, only=["notebook.source.fixAll"])
        assert editor.edited(SECOND, action) == cell.replace("num_worker", "num_workers")


@pytest.mark.parametrize(("profile", "start"), [("visual-studio-code", 41), ("neovim", 44)])
async def test_hovering_on_a_finding_gives_its_rule(project, profile, start):
    async with open_editor(project, profile) as editor:
        editor.open("dataset.py")
        hover = await editor.hover("dataset.py", 5, start)
        assert hover.contents.kind == "markdown"
        assert RULES["LDR103"].explanation.strip() in hover.contents.value
        assert hover.range == (await editor.shown("dataset.py"))[0].range
        assert await editor.hover("dataset.py", 5, start - 1) is None
        assert await editor.hover("dataset.py", 999, 0) is None
        assert await editor.hover("never opened.py", 5, start) is None
        editor.change("dataset.py", DATASET.replace("open(path)", "str(path)"))
        assert await editor.hover("dataset.py", 5, start) is None


async def test_hovering_in_a_cell_with_a_client_that_has_no_markdown(empty):
    async with open_editor(empty, pull=True, markdown=False) as editor:
        editor.open_notebook("a.ipynb", {FIRST: "# Title", SECOND: NO_INDEX})
        contents = (await editor.hover(SECOND, 4, 10)).contents
        assert contents.kind == "plaintext" and RULES["LDR201"].summary in contents.value


async def test_a_hover_has_each_rule_there_and_none_of_the_users_text(empty):
    call = "DataLoader([1], num_workers=2, collate_fn=lambda batch: DataLoader(batch, **{'[a](b)': 1}))"
    async with open_editor(empty) as editor:
        editor.open("a.py", f"from torch.utils.data import DataLoader\n{call}\n")
        by_code = {item.code: item for item in await editor.shown("a.py")}
        inner = by_code["LDR501"]
        assert "[a](b)" in inner.message
        hover = await editor.hover("a.py", 1, inner.range.start.character)
        assert re.findall(r"^### .* \((\w+)\)$", hover.contents.value, re.MULTILINE) == ["LDR101", "LDR501"]
        assert hover.range == inner.range and "[a](b)" not in hover.contents.value


def test_the_server_ends_when_its_client_goes(empty):
    done = empty.dllint("server", stdin="Content-Length: 5\r\n\r\nhello")
    assert done.returncode == 1 and "internal error" not in done.stderr
