"""The fix loop: what it writes, what it keeps and when it leaves a file alone."""

import json
import operator
import os
import pickle
import stat
from dataclasses import replace
from functools import partial

import pytest

from dllint.finding import Edit, Fix, Location
from dllint.fixes import propose
from dllint.fixes.applying.edits import apply_edits
from dllint.fixes.errors import NoFix
from dllint.source.document import read_document

from ..markdown import HEAD
from ..tools import codebase, findings, fix, save

SOURCE = (
    HEAD
    + """

def make():
    return DataLoader([1], num_workers=1, collate_fn=lambda batch: (batch, "é"))
"""
)
FIXED = (
    HEAD
    + """

def _collate(batch):
    return (batch, "é")


def make():
    return DataLoader([1], num_workers=1, collate_fn=_collate)
"""
)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs file modes and links")


def notebook(*cells, **style):
    listed = [{"cell_type": "markdown", "metadata": {}, "source": ["lambda"]}]
    for cell in cells:
        outputs = [{"output_type": "stream", "name": "stdout", "text": ["é 1.50\n"], "source": "decoy"}]
        source = cell.splitlines(keepends=True) if style.get("indent") else cell
        listed.append({"cell_type": "code", "execution_count": 7, "outputs": outputs, "source": source})
    return json.dumps({"cells": listed, "metadata": {"kept": 1.0}, "nbformat": 4}, **style) + "\n"


def test_a_preview_gives_a_diff_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = save(tmp_path, SOURCE.rstrip(), "data/train.py")
    outcome = fix(".", write=False)
    assert path.read_bytes() == SOURCE.rstrip().encode()
    assert outcome.changes == {str(path): (SOURCE.rstrip(), FIXED.rstrip())}
    assert (outcome.fixed, outcome.result.findings) == (1, [])
    assert outcome.diff.startswith("--- data/train.py\n+++ data/train.py\n@@ ")
    assert outcome.diff.endswith("collate_fn=_collate)\n\\ No newline at end of file\n")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["latin-1", "gbk", "utf-8"])
def test_encoding_and_line_ends_are_kept(tmp_path, encoding, line_end):
    def saved(text):
        return f"# coding: {encoding}\n# \f\n{text}".replace("\n", line_end).encode(encoding)

    path = save(tmp_path, saved(SOURCE))
    fix(path)
    assert path.read_bytes() == saved(FIXED)


def test_tabs_are_kept(tmp_path):
    path = save(tmp_path, SOURCE.replace("    ", "\t"))
    fix(path)
    assert path.read_bytes() == FIXED.replace("    ", "\t").encode()


@posix_only
def test_the_file_is_replaced_whole_with_its_mode_and_through_a_link(tmp_path):
    path = save(tmp_path, SOURCE, "real/train.py")
    path.chmod(0o750)
    (link := tmp_path / "link.py").symlink_to(path)
    with path.open("rb") as reader:
        fix(link)
        assert reader.read() == SOURCE.encode()
    assert path.read_bytes() == FIXED.encode()
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o750
    assert os.listdir(path.parent) == ["train.py"]


@posix_only
def test_a_read_only_file_is_left_alone(tmp_path):
    path = save(tmp_path, SOURCE)
    path.chmod(0o444)
    outcome = fix(path)
    assert outcome.problems[0].endswith("train.py was left alone: it is read-only")
    assert (outcome.fixed, outcome.changes, len(outcome.result.findings)) == (0, {}, 1)
    assert path.read_bytes() == SOURCE.encode()


def test_a_file_that_changes_after_it_was_read_is_left_alone(tmp_path):
    path, other = save(tmp_path, SOURCE), save(tmp_path, SOURCE, "other.py")

    def save_once_all_is_fixed(found):
        if not found:
            path.write_bytes(SOURCE.encode() + b"# mine\n")
        return found

    outcome = fix(tmp_path, keep=save_once_all_is_fixed)
    assert outcome.problems[0].endswith("train.py was left alone: it changed since it was read")
    assert path.read_bytes() == SOURCE.encode() + b"# mine\n"
    assert other.read_bytes() == FIXED.encode()
    assert [found.path for found in outcome.result.findings] == [str(path)]
    assert sorted(os.listdir(tmp_path)) == ["other.py", "train.py"]


def test_a_file_saved_during_the_analysis_does_not_get_stale_edits(tmp_path):
    path = save(tmp_path, SOURCE)

    def save_at_once(found):
        if not path.read_bytes().startswith(b"#"):
            path.write_bytes(b"# mine\n" + SOURCE.encode())
        return found

    fix(path, keep=save_at_once)
    assert path.read_bytes() == b"# mine\n" + FIXED.encode()


def test_a_fix_that_would_not_parse_is_not_applied(tmp_path):
    path = save(tmp_path, SOURCE)
    outcome = fix(
        path, keep=lambda found: [replace(f, fix=Fix(True, "", (Edit(f.location, "(("),))) for f in found]
    )
    assert outcome.problems[0].endswith("was left alone: the fix for LDR101 would not parse")
    assert path.read_bytes() == SOURCE.encode()


def test_fixes_that_never_settle_are_given_up(tmp_path):
    def endless(found):
        start = replace(found[0].location, end_column=found[0].column)
        return [replace(found[0], fix=Fix(True, "", (Edit(start, " "),)))]

    path = save(tmp_path, SOURCE)
    assert "did not settle" in fix(path, keep=endless).problems[0]
    assert path.read_bytes() == SOURCE.encode()


def test_more_closures_than_there_are_rounds_each_get_a_name_of_their_own(tmp_path):
    loader = "DataLoader([1], num_workers=1, collate_fn=lambda batch: batch[: k + {0}])"
    path = save(
        tmp_path, HEAD + "".join(f"def make{{0}}(k):\n    return {loader}\n".format(n) for n in range(40))
    )
    (tmp_path / "other.py").write_text("_collate_7 = None\n")
    outcome = fix(tmp_path)
    assert (outcome.fixed, outcome.result.findings) == (40, [])
    assert "_collate_7" not in path.read_text()
    names = {"DataLoader": lambda *_, collate_fn, **__: collate_fn}
    exec(path.read_text().replace(HEAD, ""), names)
    assert [len(names[f"make{n}"](1)(range(99))) for n in range(40)] == list(range(1, 41))


def test_filtered_and_suppressed_findings_are_not_fixed(tmp_path):
    assert fix(save(tmp_path, SOURCE), keep=lambda found: []).changes == {}
    assert fix(save(tmp_path, SOURCE.rstrip() + "  # noqa: LDR101\n")).changes == {}


def test_an_overlay_is_fixed_and_never_written(tmp_path):
    path = save(tmp_path, "# on disk\n")
    assert fix(path, overlays={str(path): SOURCE}).changes == {str(path): (SOURCE, FIXED)}
    assert path.read_bytes() == b"# on disk\n"


def test_only_the_named_files_change(tmp_path):
    cause = save(tmp_path, "def padder():\n    return lambda batch: batch\n", "pad.py")
    loader = save(
        tmp_path, SOURCE.replace('lambda batch: (batch, "é")', "padder()") + "from pad import padder\n"
    )
    outcome = fix(loader)
    assert outcome.changes == {}
    assert "pad.py was left alone: a fix belongs there" in outcome.problems[0]
    assert list(fix(tmp_path).changes) == [str(cause)]


def test_a_value_that_another_file_shows_cannot_be_pickled_withdraws_the_fix(tmp_path):
    save(tmp_path, "import threading\n\n\ndef guard():\n    return threading.Lock()\n", "locks.py")
    source = SOURCE.replace("def make():\n", "from locks import guard\n\n\ndef make():\n    lock = guard()\n")
    outcome = fix(save(tmp_path, source.replace('"é"', "lock")).parent)
    assert outcome.changes == {}
    assert [(found.code, found.fix) for found in outcome.result.findings] == [("LDR101", None)]


def test_a_name_that_a_neighbour_imports_stays_outside_the_guard(tmp_path):
    script = HEAD + "print(1)\nsize = sum([2])\nfor batch in DataLoader([1], num_workers=1):\n    pass\n"
    path = save(tmp_path, script)
    save(tmp_path, "from train import size\n", "report.py")
    fix(tmp_path)
    assert "\nsize = sum([2])\n" in path.read_text()
    assert "\n    print(1)\n" in path.read_text()


def test_a_library_module_gets_no_new_public_name(tmp_path):
    source = HEAD + "\n\ndef make():\n    def pad(batch):\n        return batch\n\n"
    path = save(tmp_path, source + "    return DataLoader([1], num_workers=1, collate_fn=pad)\n")
    fix(path, unsafe=False)
    assert "\ndef _pad(batch):\n" in path.read_text()
    assert "collate_fn=_pad)" in path.read_text()


@pytest.mark.parametrize("style", [{"indent": 1, "ensure_ascii": False}, {"indent": 2}, {}])
def test_a_notebook_changes_only_in_its_source(tmp_path, monkeypatch, style):
    monkeypatch.chdir(tmp_path)
    first = "%matplotlib inline\n" + HEAD.rstrip()
    cell = "!ls\nloader = DataLoader(['é'], num_workers=1, collate_fn={})\nlist(loader)"
    path = save(tmp_path, notebook(first, cell.format("lambda batch: batch[0]"), **style), "n.ipynb")
    outcome = fix(path)
    first = first.replace("import torch", "from operator import itemgetter\n\nimport torch")
    assert path.read_bytes() == notebook(first, cell.format("itemgetter(0)"), **style).encode()
    assert "--- n.ipynb:cell 3\n" in outcome.diff
    assert outcome.result.findings == []


@pytest.mark.parametrize(
    ("function", "stand_in", "safe"),
    [
        ("lambda x: x.sum(axis=0)", 'methodcaller("sum", axis=0)', True),
        ("lambda x: x[row, :]", "itemgetter(np.s_[row, :])", False),
        ("lambda x: np.sum(x, axis=row)", "partial(np.sum, axis=row)", False),
    ],
)
def test_a_notebook_gets_an_importable_stand_in(tmp_path, function, stand_in, safe):
    np = pytest.importorskip("numpy")
    cell = f'import numpy as np\nrow = 1\nlist(DataLoader(["a"], num_workers=1, collate_fn={function}))'
    path = save(tmp_path, notebook(HEAD, cell, indent=1), "n.ipynb")
    assert findings(path)[0].fix.safe == safe
    assert fix(path).result.findings == []
    assert read_document(str(path)).cells[-1].text == cell.replace(function, stand_in)
    names = {**vars(operator), "partial": partial, "np": np, "row": 1}
    sent, batch = pickle.loads(pickle.dumps(eval(stand_in, names))), np.arange(6).reshape(2, 3)
    assert sent(batch).tolist() == eval(function, names)(batch).tolist()


def test_nothing_is_moved_to_the_top_of_a_notebook(tmp_path):
    """A worker could not import it from there either."""
    path = save(tmp_path, notebook(SOURCE, indent=1), "n.ipynb")
    assert [(found.code, found.fix) for found in findings(path)] == [("LDR101", None)]


@pytest.mark.parametrize("text", ["", "x = (", "\n" * 9, SOURCE.replace("lambda batch:", "len(batch) + ")])
def test_a_finding_that_no_longer_fits_the_text_has_no_fix(tmp_path, text):
    [finding] = findings(save(tmp_path, SOURCE))
    save(tmp_path, text)
    with pytest.raises(NoFix):
        propose(finding, codebase(tmp_path, finding))


def test_unsaved_text_keeps_its_byte_order_mark():
    edit = Edit(Location("a.py", None, 1, 1, 1, 2), "y")
    assert apply_edits("a.py", "\ufeffx = 1\n", [edit]) == "\ufeffy = 1\n"
