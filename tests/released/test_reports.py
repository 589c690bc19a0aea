"""What other programs read: the output formats, the JSON fields, and the rules' codes and names."""

import json
import re

import pytest

from .tools import RELEASE, Project, assert_has_released_fields


def test_json(recorded, tmp_path):
    report = recorded.json()
    assert report["version"] == 1
    assert_has_released_fields(report, "check")
    assert {found["severity"] for found in report["findings"]} == {"error", "warning"}
    # Only a run can show LDR003.
    rules = {(code, rule["name"]) for code, rule in RELEASE["rules"].items() if code != "LDR003"}
    findings = report["findings"] + Project("newer", tmp_path).json()["findings"]
    assert rules - {(found["code"], found["name"]) for found in findings} == set()
    (typo,) = [found for found in report["findings"] if found["cell"] and found["code"] == "LDR501"]
    place = [typo[key] for key in ("path", "cell", "line", "column", "end_line")]
    assert place == ["explore.ipynb", 3, 2, 27, 2]


def test_statistics(small):
    report = small.json("--statistics")
    assert report["version"] == 1
    assert_has_released_fields(report, "statistics")


@pytest.mark.parametrize("name", ["lsp", "sarif", "gitlab"])
def test_the_other_json_formats(small, name):
    text = small.run("train.py", "--output-format", name, status=1).stdout
    assert_has_released_fields(json.loads(text), name)
    assert '"LDR101"' in text
    # Hosts know a finding by its fingerprint, so another one would open it anew.
    assert name == "lsp" or RELEASE["fingerprint"] in text


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("full", r"error\[LDR101\] \[\*\]: .+\n +--> train\.py:5:59\n"),
        ("concise", r"train\.py:5:59: LDR101 \[\*\] \S"),
        (
            "github",
            r"::error title=dllint \(LDR101\),file=train\.py,line=5,endLine=5,col=59,endColumn=78::\S",
        ),
    ],
    ids=["full", "concise", "github"],
)
def test_the_text_formats(small, name, pattern):
    assert re.match(pattern, small.run("train.py", "--output-format", name, status=1).stdout)


def test_concise_names_the_cell(recorded):
    text = recorded.run("explore.ipynb", "--output-format", "concise", status=1).stdout
    assert text.startswith("explore.ipynb:cell 3:2:27: LDR501 ")


def test_loaders(small):
    report = small.json("loaders", status=0)
    assert report["version"] == 1
    assert_has_released_fields(report, "loaders")
    loaders = {loader["path"]: loader for loader in report["loaders"]}
    assert {loader["status"] for loader in report["loaders"]} == set(RELEASE["loader statuses"])
    assert (loaders["train.py"]["status"], loaders["train.py"]["codes"]) == ("fails", ["LDR101"])
    assert loaders["extra/imported.py"]["status"] == "unknown"
    assert loaders["extra/unused_comment.py"]["status"] == "ok"


def test_loaders_as_text_obeys_its_flags(small):
    flags = ["--output-format", "text", "--exclude", "train.py", "--loader-classes", "ourlib.data.Batches"]
    text = small.run("loaders", *flags, status=0).stdout
    assert "extra/loader_class.py:5:12" in text and "train.py" not in text


def test_the_list_of_rules(small):
    rules = small.json("rule", status=0)
    assert_has_released_fields(rules, "rule")
    listed = {rule["code"]: {"name": rule["name"], "opt_in": rule["opt_in"]} for rule in rules}
    assert {code: listed.get(code) for code in RELEASE["rules"]} == RELEASE["rules"]


def test_explaining_rules(small):
    rule = small.json("rule", "LDR101", status=0)
    assert rule["name"] == "unpicklable-collate-fn"
    assert rule["explanation"].strip() in small.run("rule", rule["name"], status=0).stdout
    everything = small.run("rule", "--all", status=0).stdout
    assert rule["explanation"].strip() in everything
    assert [code for code in RELEASE["rules"] if code not in everything] == []


@pytest.mark.parametrize("by", ["code", "name"])
def test_each_rule_is_a_selector(small, by):
    selectors = [code if by == "code" else rule["name"] for code, rule in RELEASE["rules"].items()]
    assert small.found("--select", "ALL", "--ignore", ",".join(selectors), status=0) == set()


def test_a_prefix_leaves_out_the_opt_in_rules(tmp_path):
    found = Project("newer", tmp_path).found("--select", "LDR")
    assert [code for _, code in found if RELEASE["rules"].get(code, {}).get("opt_in")] == []
