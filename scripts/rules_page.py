"""Rewrites the generated part of docs/rules.md from the rules' own explanations."""

import re
from pathlib import Path

from dllint.fixes import FIXABLE
from dllint.rules import RULES
from dllint.rules.rule import Rule

PAGE = Path(__file__).resolve().parents[1] / "docs" / "rules.md"
MARKER = "<!-- scripts/rules_page.py writes the rest of this page from dllint/rules/. Edit it there. -->"


def _row(rule: Rule) -> str:
    link = f"[{rule.code}](#{rule.code.lower()}-{rule.name})"
    notes = ["opt-in"] * rule.opt_in + ["[fix](reference/fixes.md)"] * (rule.code in FIXABLE)
    return f"| {link} | `{rule.name}` | {rule.summary} | {', '.join(notes)} |"


def _section(rule: Rule) -> str:
    explanation = re.sub(r"\n{3,}(?=Faulty:)", "\n\n", rule.explanation.strip())
    return f"### {rule.code} {rule.name}\n\n{rule.summary}.\n\n{explanation}"


def regenerated(page: str) -> str:
    written, marker, _ = page.partition(MARKER)
    if not marker:
        raise SystemExit(f"{PAGE} has lost the line: {MARKER}")
    table = "\n".join(["| Code | Name | Reports | Notes |", "|---|---|---|---|", *map(_row, RULES.values())])
    return "\n\n".join([written + marker, "## All rules", table, *map(_section, RULES.values())]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(regenerated(PAGE.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
