"""Files as people save them, and files that cannot be read."""

import os
import random
import sys

import libcst
import pytest

from dllint.config import Options
from dllint.engine import Session
from dllint.syntax.standard import try_parse

from .tools import DATASET, LAMBDA, PAIR, TRAIN, brief, finish, lint, notebook, start, write

SAVED_AS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "mixed line ends": lambda text: text.replace(":\n", ":\r\n"),
    "latin-1": lambda text: text.replace("#", "# coding: latin-1, café", 1).encode("latin-1"),
    "GBK": lambda text: text.replace("#", "# coding=gbk 数据", 1).encode("gbk"),
    "Shift JIS": lambda text: (text.replace("#", "# coding: sjis", 1) + "x = '表'\n").encode("sjis"),
    "tabs": lambda text: text.replace("    ", "\t"),
    "two spaces": lambda text: text.replace("    ", "  "),
    "form feed lines": lambda text: text.replace("\n\n", "\n\f\n"),
    "form feeds before code": lambda text: text.replace("\ndef", "\n\fdef").replace("\n    ", "\n\f    "),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "no final line end": lambda text: text.rstrip(),
    "other separators in a comment": lambda text: text.replace("#", "# \u2028 \x85 \x0b \x1c (", 1),
    "non-ASCII names": lambda text: text.replace("Lines", "数据集").replace("stream", "flüß"),
    "an old print elsewhere": lambda text: text + "\ndef banner():\n    print 'hello'\n\nprint 'bye'\n",
    "an old async argument": lambda text: text.replace("print(batch)", "batch.cuda(async=True)"),
    "type parameters": lambda text: (
        text.replace("Lines(Dataset)", "Lines[T](Dataset[T])") + "type A[T] = T\n"
    ),
    "reused quotes": lambda text: text.replace("print(batch)", 'print(f"{batch["("]}", t"{batch["a"]}")'),
    "a comment in a field": lambda text: text.replace("print(batch)", 'print(f"{batch  # } or " (\n}")'),
    "t-strings side by side": lambda text: text.replace("print(batch)", 'print(t"{batch}" Rt"(" tr"")'),
    "except without brackets": lambda text: text.replace(
        "print(batch)", "try: pass\n        except A, B: pass"
    ),
}
if hasattr(libcst, "LazyImport"):
    SAVED_AS["lazy imports"] = lambda text: text.replace("from ", "lazy from ")

UNREADABLE = {
    "binary": (lambda: random.Random(0).randbytes(4000), "null bytes"),
    "UTF-16": (lambda: LAMBDA.encode("utf-16"), "UTF-16"),
    "undeclared latin-1": (lambda: f"# é\n{LAMBDA}".encode("latin-1"), "not valid utf-8"),
    "too large": (lambda: LAMBDA + "#" * 11 * 2**20, "10 MiB"),
}
PAST_A_LIMIT = {
    "brackets": lambda: "[" * 5000 + "]" * 5000,
    "operators": lambda: "1" + " + 1" * 20_000,
    "lambdas": lambda: "lambda a, b: " * 5000 + "1",
    "size": lambda: "'" + "a" * 3 * 2**20 + "'",
}


def words_at(finding, root):
    text = (root / finding.path).read_text(encoding="utf-8")
    return text.split("\n")[finding.line - 1][finding.column - 1 : finding.location.end_column - 1]


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_the_same_finding_on_the_same_lines(root, save):
    write(root, {name: save("#\n" + text) for name, text in PAIR.items()})
    (finding,) = lint()
    assert (finding.code, finding.line, finding.places("loader")[0].line) == ("LDR103", 7, 8)
    assert finding.location.end_column - finding.column == len("open(path)")


def test_a_fix_is_placed_by_the_text_as_it_is_written(root):
    write(
        root,
        {"a.py": DATASET.replace("\n    def __getitem__(self, index)", "\n\f    def __getitem__ (self)")},
    )
    (finding,) = lint(select=["LDR201"])
    assert words_at(finding, root) == "__getitem__"
    assert finding.fix.edits[0].location.column == len("\f    def __getitem__ (self)")


def test_columns_count_code_points(root):
    write(root, {"données/数据 1.py": LAMBDA.replace("    return", "\tmood = 'é😀'; return")})
    (finding,) = lint()
    assert words_at(finding, root) == "lambda batch: batch"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf_8(root):
    name = os.fsdecode(b"caf\xe9.py")
    write(root, {name: LAMBDA})
    assert brief(lint(no_cache=False)) == brief(lint(no_cache=False)) == [(name, "LDR101")]


def test_a_notebook_with_magics_and_broken_cells(root):
    cells = [
        "%load_ext autoreload\n!pip install torch",
        "%%bash\necho 'DataLoader(",
        "text = '''never closed",
        "\ud83d = 1",
        "%%time\n" + TRAIN.replace("        print(batch)", "        !echo {batch}"),
    ]
    write(root, {"lines.py": DATASET, "trial.ipynb": notebook(*cells)})
    (finding,) = lint()
    (loader,) = finding.places("loader")
    assert (finding.code, loader.cell, loader.line, loader.column) == ("LDR103", 5, 8, 14)


MISSPELT = "DataLoader([1], num_worker=2)"
IMPORT = "from torch.utils.data import DataLoader"


@pytest.mark.parametrize(
    ("cell", "is_fixed"),
    [
        (f"if 'é':\n    %timeit -n 1 for batch in {MISSPELT}: pass", False),
        (f"loader = %time {MISSPELT}", False),
        (f"%%timeit loader = {MISSPELT}\nlist(loader)", False),
        (f">>> def build():\n...     return {MISSPELT}", False),
        (f"In [2]: size = 1\n\nloader = {MISSPELT}", False),
        (f"%%time\n  loader = {MISSPELT}", False),
        (f"%time size = 1\nloader = {MISSPELT}\n!ls", True),
        (f"%%capture\nloader = {MISSPELT}", True),
    ],
)
def test_code_that_ipython_rewrites_is_checked_in_place_and_not_edited(root, cell, is_fixed):
    write(root, {"a.ipynb": notebook(f"In [1]: {IMPORT}", cell)})
    (finding,) = lint()
    assert (finding.code, finding.cell, finding.fix is not None) == ("LDR501", 2, is_fixed)
    assert cell.split("\n")[finding.line - 1][finding.column - 1 :].startswith("num_worker=")


@pytest.mark.parametrize(
    ("imports", "is_fixed"),
    [(f"{IMPORT}\n%matplotlib inline", True), (f"  {IMPORT}", False), (f"In [1]: {IMPORT}", False)],
)
def test_an_import_is_added_only_to_a_cell_that_can_take_it(root, imports, is_fixed):
    write(
        root,
        {"a.ipynb": notebook(imports, "DataLoader([1], num_workers=2, collate_fn=lambda rows: rows[0])")},
    )
    (finding,) = lint()
    assert (finding.code, finding.fix is not None) == ("LDR101", is_fixed)


@pytest.mark.skipif(os.name == "nt" or os.geteuid() == 0, reason="needs permissions that hold")
def test_a_closed_folder_is_reported(root):
    (root / "closed").mkdir(mode=0)
    (finding,) = lint()
    (root / "closed").chmod(0o700)
    assert brief([finding]) == [("closed", "LDR001")] and "Permission denied" in finding.message


@pytest.mark.parametrize(("content", "reason"), UNREADABLE.values(), ids=UNREADABLE)
def test_an_unreadable_file_is_reported_and_its_neighbours_checked(root, content, reason):
    write(root, {"a.py": content(), "b.py": "from a import *\n" + LAMBDA, "c.ipynb": "{"})
    findings = lint()
    assert brief(findings) == [("a.py", "LDR001"), ("b.py", "LDR101"), ("c.ipynb", "LDR001")]
    assert reason in findings[0].message


@pytest.mark.parametrize("expression", PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_a_function_past_a_limit_is_reported_and_its_neighbours_checked(root, expression):
    write(root, {"a.py": f"{LAMBDA}\ndef other():\n    return DataLoader({expression()})\n"})
    result = Session(Options({"jobs": 1, "no_cache": True})).analyse(["."], loaders=True)
    is_valid = try_parse((root / "a.py").read_text()) is not None
    assert [finding.code for finding in result.findings] == (["LDR101"] if is_valid else ["LDR101", "LDR001"])
    (refused,) = [place for place in result.loaders if place.is_unread]
    assert "limit" in refused.reasons[0]


def test_classes_nested_past_any_reason(root):
    nest = "".join(" " * depth + "class A:\n" for depth in range(1100))
    write(root, {"a.py": LAMBDA + nest + " " * 1100 + "def f(): DataLoader([])\n"})
    assert ("a.py", "LDR101") in brief(lint())


@pytest.mark.skipif(os.name == "nt", reason="needs links and named pipes")
def test_links_and_pipes(bare):
    write(bare, {"a.py": "import loop\n" + LAMBDA})
    (bare / "loop").symlink_to(".")
    (bare / "self.py").symlink_to("self.py")
    os.mkfifo("pipe.py")
    assert brief(lint()) == brief(lint("a.py")) == [("a.py", "LDR101")]
    assert brief(lint("pipe.py")) == [("pipe.py", "LDR001")]


def modules_imported(*arguments):
    status, _, log = finish(start(*arguments, PYTHONPROFILEIMPORTTIME="1"))
    return status, {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_libcst_and_the_analysis_are_imported_only_when_needed(root):
    heavy = {"libcst", "dllint.flow.core.machine"}
    write(root, {"a.py": "import json\n\ndef read(path):\n    return json.load(open(path))\n"})
    for arguments in (["--version"], []):
        status, imported = modules_imported(*arguments)
        assert (status, imported & heavy) == (0, set())
    write(root, {"b.py": LAMBDA})
    for expected in (heavy, set()):
        status, imported = modules_imported()
        assert (status, imported & heavy) == (1, expected)


def test_a_project_without_torch_still_gets_the_general_rules(root):
    write(root, {"a.py": "x = 1  # noqa: LDR101\n"})
    assert lint() == []
    assert brief(lint(extend_select=["LDR002"])) == [("a.py", "LDR002")]
    write(root, {"b.py": b"\0"})
    assert brief(lint()) == [("b.py", "LDR001")]
