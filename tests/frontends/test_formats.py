"""Each format, on findings made by hand so that every part of one is present."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import jsonschema
import pytest
from lsprotocol import converters, types

from dllint.config import OUTPUT_FORMATS
from dllint.finding import Edit, Finding, Fix, LoaderSummary, Location, Related, Verdict
from dllint.report import Report, loaders, render, statistics
from dllint.report.style import Style
from dllint.report.summary import summary

from .project import DATASET, TRAIN, notebook

SARIF_SCHEMA = json.loads((Path(__file__).parent / "sarif/sarif-schema-2.1.0.json").read_text("utf-8"))
HOSTILE = "\x1b[2J\x07\x9b\u202e\r\n::error::[x](1) {0} 100%"


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    (project.root / ".git").mkdir()
    monkeypatch.chdir(project.root)


def span(name, text, fragment):
    before = text[: text.index(fragment)].split("\n")
    through = text[: text.index(fragment) + len(fragment)].split("\n")
    path = str(Path(name).absolute())
    return Location(path, None, len(before), len(before[-1]) + 1, len(through), len(through[-1]) + 1)


def handle(**changes):
    call = span("dataset.py", DATASET, "open(path)")
    related = (
        Related(span("dataset.py", DATASET, "self.stream"), "stored here", "stored"),
        Related(span("dataset.py", DATASET, "Lines"), "on this dataset", "class"),
        Related(
            span("train.py", TRAIN, 'DataLoader(Lines("lines.txt"), num_workers=2)'), "the loader", "loader"
        ),
    )
    fix = Fix(True, "keep the path", (Edit(call, "path"),))
    name = "unpicklable-dataset-attribute"
    return replace(
        Finding("LDR103", name, "error", "an open file", "open it later", call, related, fix), **changes
    )


def sarif_results(*findings):
    log = json.loads(render("sarif", Report(findings)))
    jsonschema.validate(log, SARIF_SCHEMA)
    return log["runs"][0]["results"]


def test_full_shows_the_source_the_trail_and_the_remedy():
    finding = handle(
        notes=("left   right", "1      2"), verdict=Verdict("confirmed", "slice", "it failed\nso")
    )
    assert render("full", Report([finding])) == """\
error[LDR103] [*]: an open file
 --> dataset.py:6:41
  |
4 | class Lines(Dataset):
  |       ----- on this dataset
5 |     def __init__(self, path):
6 |         self.mood = "é😀"; self.stream = open(path)
  |                                          ^^^^^^^^^^
  |                            ----------- stored here
  |
 ::: train.py:7:14
  |
7 |     loader = DataLoader(Lines("lines.txt"), num_workers=2)
  |              --------------------------------------------- the loader
  |
  = note: left   right
          1      2
  = help: open it later
  = confirmed (slice): it failed
                       so
  = fix: keep the path
6 -         self.mood = "é😀"; self.stream = open(path)
6 +         self.mood = "é😀"; self.stream = path

"""  # fmt: skip


def test_full_underlines_each_line_of_a_span_under_tabs(project):
    text = "x = f(\n\t1,\n)\n"
    project.write({"a.py": text})
    finding = handle(location=span("a.py", text, "f(\n\t1,\n)"), related=(), fix=None)
    assert render("full", Report([finding])).split("\n")[3:9] == [
        "1 | x = f(",
        "  |     ^^",
        "2 |     1,",
        "  |     ^^",
        "3 | )",
        "  | ^",
    ]


def test_full_shows_only_the_labelled_stretches_of_a_huge_line(project):
    text = f"x = [{'0, ' * 5000}first, {'0, ' * 5000}second]\n"
    project.write({"a.py": text})
    related = (Related(span("a.py", text, "second"), "then"),)
    rows = render("full", Report([handle(location=span("a.py", text, "first"), related=related)])).split("\n")
    assert max(map(len, rows)) < 200
    assert rows[3].index("first") == rows[4].index("^^^^^")
    assert rows[5].index("second") == rows[6].index("------ then")


def test_full_keeps_the_trail_when_a_file_has_gone(project):
    (project.root / "train.py").unlink()
    assert "::: train.py:7:14 the loader" in render("full", Report([handle()]))


def test_colour_changes_nothing_but_colour():
    for name in ("full", "concise"):
        coloured = render(name, Report([handle()], style=Style(color=True)))
        assert "\x1b[" in coloured
        assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == render(name, Report([handle()]))


def test_an_unsafe_fix_is_marked_only_where_fix_would_apply_it():
    finding = handle(fix=replace(handle().fix, safe=False))
    assert render("concise", Report([finding])) == "dataset.py:6:41: LDR103 an open file\n"
    assert (
        render("concise", Report([finding], unsafe_fixes=True))
        == "dataset.py:6:41: LDR103 [*] an open file\n"
    )
    assert summary(Report([finding, handle(severity="warning")]), files=3) == (
        "Found 1 error and 1 warning in 1 of 3 files.\n"
        "[*] 1 fixable with `--fix` (1 more with `--unsafe-fixes`).\n"
    )


def test_json_has_the_documented_fields():
    finding = handle(related=handle().related[:1], verdict=Verdict("refuted", "program", "it ran"))
    place = {"path": "dataset.py", "cell": None, "line": 6, "column": 41, "end_line": 6, "end_column": 51}
    assert json.loads(render("json", Report([finding]))) == {
        "version": 1,
        "findings": [
            {
                "code": "LDR103",
                "name": "unpicklable-dataset-attribute",
                "severity": "error",
                "message": "an open file",
                "help": "open it later",
                **place,
                "related": [{**place, "column": 27, "end_column": 38, "message": "stored here"}],
                "notes": [],
                "fix": {"safe": True, "message": "keep the path", "edits": [{**place, "text": "path"}]},
                "fix_withheld": None,
                "verdict": {"status": "refuted", "evidence": "program", "detail": "it ran"},
            }
        ],
    }


def test_lsp_is_publish_diagnostics_params_in_utf16(project):
    (data,) = json.loads(render("lsp", Report([handle()])))
    params = converters.get_converter().structure(data, types.PublishDiagnosticsParams)
    (diagnostic,) = params.diagnostics
    assert params.uri == project.uri("dataset.py")
    assert diagnostic.range == types.Range(types.Position(5, 41), types.Position(5, 51))
    assert diagnostic.related_information[-1].location.uri == project.uri("train.py")
    assert diagnostic.data["fix"]["edit"]["changes"][params.uri][0]["newText"] == "path"


def test_sarif_is_valid_and_has_the_trail_as_a_code_flow():
    assert sarif_results() == []
    (result,) = sarif_results(handle(verdict=Verdict("confirmed", "slice", "it failed")))
    steps = [step["location"] for step in result["codeFlows"][0]["threadFlows"][0]["locations"]]
    files = [step["physicalLocation"]["artifactLocation"]["uri"] for step in steps]
    assert files == ["dataset.py", "dataset.py", "dataset.py", "train.py"]
    assert steps[0]["physicalLocation"]["region"]["startColumn"] == 41
    assert "[train.py:7:14](3)" in result["message"]["text"]
    assert result["fixes"][0]["artifactChanges"][0]["replacements"][0]["insertedContent"] == {"text": "path"}


def test_ci_formats_give_paths_from_the_repository_root(project, monkeypatch):
    finding = handle()
    (project.root / "tools").mkdir()
    monkeypatch.chdir("tools")
    assert render("github", Report([finding])).startswith(
        "::error title=dllint (LDR103),file=dataset.py,line=6,endLine=6,col=41,endColumn=51::"
    )
    assert json.loads(render("gitlab", Report([finding])))[0]["location"]["path"] == "dataset.py"
    assert (
        sarif_results(finding)[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        == "dataset.py"
    )


def test_fingerprints_are_distinct_and_last_when_lines_move(project):
    def marks(*findings):
        return [issue["fingerprint"] for issue in json.loads(render("gitlab", Report(findings)))]

    before = marks(handle(), handle())
    project.write({"dataset.py": "\n\n" + DATASET})
    moved = handle(location=span("dataset.py", "\n\n" + DATASET, "open(path)"))
    assert marks(moved, moved) == before
    assert len(set(before)) == 2


@pytest.mark.parametrize("name", OUTPUT_FORMATS)
def test_every_format_shows_the_verdict_and_the_fix(name):
    text = render(name, Report([handle(verdict=Verdict("inconclusive", "simulated", "no data"))]))
    assert "inconclusive" in text and "simulated" in text
    assert ("[*]" if name == "concise" else "keep the path") in text


@pytest.mark.parametrize("name", OUTPUT_FORMATS)
def test_every_format_names_the_cell(project, name):
    project.write({"a.ipynb": notebook("# Title", "x = 1\nf = open(x)")})
    location = Location(str(project.root / "a.ipynb"), 2, 2, 5, 2, 12)
    text = render(name, Report([handle(location=location, related=(), fix=None)]))
    assert re.search(r'cell("?: | |=)2', text)


def hostile(project):
    if os.name == "nt":
        pytest.skip("needs a name that Windows refuses")
    name = "a,b:c\x1b[31m\n%41 #.py"
    text = "f = open(path)  # \x1b]0;title\x07 \u202e\n"
    project.write({name: text})
    location = span(name, text, "open(path)")
    return handle(
        message=HOSTILE,
        help=HOSTILE,
        notes=(HOSTILE,),
        location=location,
        related=(Related(replace(location, column=1), HOSTILE),),
        fix=Fix(True, HOSTILE, (Edit(location, HOSTILE),)),
        verdict=Verdict("confirmed", "slice", HOSTILE),
    )


@pytest.mark.parametrize("name", OUTPUT_FORMATS)
def test_no_format_passes_on_control_characters(project, name):
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", render(name, Report([hostile(project)])))


def test_one_finding_stays_one_line_for_concise_and_github(project):
    report = Report([hostile(project)])
    assert render("concise", report).count("\n") == 1
    command = re.fullmatch(r"::error ([^:]*)::(.*)\n", render("github", report))
    properties = dict(pair.split("=", 1) for pair in command[1].split(","))
    assert unquote(properties["file"]) == "a,b:c\\x1b[31m\n%41 #.py"
    assert "100%25" in command[2]


def test_sarif_escapes_links_placeholders_and_paths(project):
    finding = hostile(project)
    (result,) = sarif_results(finding)
    assert "\\[x\\](1) {{0}}" in result["message"]["text"] and "[x](1)" not in result["message"]["text"]
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert re.fullmatch(r"[\w%.]+", uri) and unquote(uri) == Path(finding.path).name


def test_statistics_put_the_commonest_first():
    other = handle(code="LDR101", name="unpicklable-collate-fn", fix=None)
    report = Report([other, handle(), handle(fix=None, verdict=Verdict("refuted", "slice", ""))])
    assert statistics.as_table(report) == (
        "2  LDR103  [-]  unpicklable-dataset-attribute  1 refuted\n1  LDR101       unpicklable-collate-fn\n"
    )
    assert statistics.as_table(Report([])) == ""


def test_the_table_of_loaders_says_why_and_neutralises_text():
    place = handle().related[-1].location
    listed = [
        LoaderSummary(place, "2", "Lines", "default", "fails", codes=("LDR103",)),
        LoaderSummary(place, "args.n", "make\x1b()", "default", "unknown", ("the dataset is not known",)),
    ]
    assert loaders.as_table(listed, Style()).split("\n") == [
        "Loader         Workers  Dataset     Collate  Under spawn",
        "train.py:7:14  2        Lines       default  fails (LDR103)",
        "train.py:7:14  args.n   make\\x1b()  default  unknown",
        "    because the dataset is not known",
        "",
    ]


def test_line_hashes_are_those_of_github(project):
    from dllint.report.line_hashes import line_hashes

    # As github/codeql-action gives them.
    assert line_hashes("") == ["c129715d7a2bc9a3:1"]
    expected = ["271789c17abda88f:1", "54703d4cd895b18:1", "180aee12dab6264:1", "a23a3dc5e078b07b:1"]
    assert line_hashes("a\r\n\tb\rc \nd") == expected
    (result,) = json.loads(project.dllint("--output-format=sarif").stdout)["runs"][0]["results"]
    line = result["locations"][0]["physicalLocation"]["region"]["startLine"]
    own = line_hashes(project.read("dataset.py"))[line - 1]
    assert result["partialFingerprints"]["primaryLocationLineHash"] == own
