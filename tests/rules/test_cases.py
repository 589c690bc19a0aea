"""Runs every case in cases/*.md through the whole linter."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_cases import differences, read_cases
from sinks import reached_sinks, sinks_of

from dllint.config import Options
from dllint.engine import Session
from dllint.engine.results.loaders import NOT_REACHED
from dllint.rules import RULES

CASES = {
    page.stem: [replace(case, page=page.stem) for case in read_cases(page.read_text(encoding="utf-8"))]
    for page in sorted(Path(__file__).with_name("cases").glob("*.md"))
}
SETTINGS = {"no_cache": True, "jobs": 1}


def every_case():
    for page, cases in CASES.items():
        for case in cases:
            yield pytest.param(case, id=f"{page}-{re.sub(r'[^A-Za-z0-9]+', '_', case.title).strip('_')}")


def analyse(case, folder, *, loaders=False):
    # An empty pyproject.toml ends the project at this folder.
    for name, text in {"pyproject.toml": "", **case.files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    settings = dict(SETTINGS)
    if case.page.startswith("LDR") and "pyproject.toml" not in case.files:
        settings["extend_select"] = (case.page,)
    result = Session(Options(settings)).analyse([str(folder)], loaders=loaders)
    assert result.errors == []
    return result


@pytest.mark.parametrize("case", list(every_case()))
def test_case(case, tmp_path):
    is_silent = not case.expectations
    with reached_sinks() as reached:
        result = analyse(case, tmp_path, loaders=is_silent)
    if wrong := differences(case, result.findings, tmp_path):
        pytest.fail("\n".join(wrong), pytrace=False)
    if is_silent:
        passed_by = [loader for loader in result.loaders if NOT_REACHED in loader.reasons]
        is_reached = bool(reached & sinks_of(case.page)) and not passed_by
        assert is_reached != case.is_unreached, f"reached {sorted(reached)}, and passed by {passed_by}"


def test_every_rule_has_a_hit_and_a_near_miss():
    # These come only from running code.
    for code in sorted(set(RULES) - {"LDR003", "LDR210", "LDR309", "LDR509"}):
        hits = [any(wanted.code == code for wanted in case.expectations) for case in CASES.get(code, [])]
        assert set(hits) == {True, False}, (
            f"cases/{code}.md needs a case that expects {code}, and one that does not"
        )
