"""docs/rules.md agrees with the rules, and their examples are Python."""

import ast
import re
import runpy

import pytest

from dllint.rules import RULES

from .pages import PAGES, ROOT, code_blocks, name_of

# These are about source text or come only from `verify`, so the static pass finds nothing in an example.
WITHOUT_EXAMPLES = {"LDR001", "LDR002", "LDR003", "LDR210", "LDR309", "LDR509"}


def test_the_page_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts" / "rules_page.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert page == script["regenerated"](page), "run `python scripts/rules_page.py`"


@pytest.mark.parametrize("code", sorted(set(RULES) - WITHOUT_EXAMPLES))
def test_a_rule_has_a_faulty_and_a_mended_example_that_parse(code):
    _, faulty, mended = re.split(r"^(?:Faulty|Mended):$", RULES[code].explanation, flags=re.MULTILINE)
    (before,), (after,) = code_blocks(faulty, "python"), code_blocks(mended, "python")
    assert ast.dump(ast.parse(before)) != ast.dump(ast.parse(after))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_code_that_a_page_names_is_a_rule(page):
    named = set(re.findall(r"\bLDR\d{3}\b", page.read_text(encoding="utf-8")))
    # The flake8 plugin reports its own failures as LDR000.
    assert named - {"LDR000"} <= set(RULES)


@pytest.mark.parametrize("code", [code for code, rule in RULES.items() if "Faulty:" in rule.explanation])
def test_the_page_shows_both_examples_in_one_diff(code):
    page = (ROOT / "docs" / "rules.md").read_text(encoding="utf-8")
    (diff,) = code_blocks(page.split(f"### {code} ")[1].split("\n### ")[0], "diff")
    sides = [
        "".join(f"{line[1:]}\n" for line in diff.splitlines() if not line.startswith(other)) for other in "+-"
    ]
    assert sides == code_blocks(RULES[code].explanation, "python")
