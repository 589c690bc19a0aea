"""Rewrites the generated part of docs/rules.md from the rules' own explanations."""

import re
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import Path

from dllint.fixes import FIXABLE
from dllint.rules import RULES
from dllint.rules.rule import Rule

PAGE = Path(__file__).resolve().parents[1] / "docs" / "rules.md"
MARKER = "<!-- scripts/rules_page.py writes the rest of this page from dllint/rules/. Edit it there. -->"
FAMILIES = {
    "LDR0": "Source and run failures",
    "LDR1": "Workers",
    "LDR2": "Datasets and batches",
    "LDR3": "Transforms",
    "LDR4": "Models and devices",
    "LDR5": "Loader arguments and use",
}
_EXAMPLES = re.compile(r"Faulty:\n\n```python\n(.*?)\n```\n\nMended:\n\n```python\n(.*?)\n```", re.DOTALL)


def _index() -> str:
    rows = ["| Family | Rules |", "|---|---|"]
    for prefix, rules in groupby(RULES.values(), key=lambda rule: rule.code[:4]):
        links = (f"[{rule.code} {rule.name}](#{rule.code.lower()}-{rule.name})" for rule in rules)
        rows.append(f"| {FAMILIES[prefix]} | {'<br>'.join(links)} |")
    return "\n".join(rows)


def _diff(examples: re.Match[str]) -> str:
    """The two examples as one, so that the lines which they share are read once."""
    faulty, mended = (example.splitlines() for example in examples.groups())
    # Blank lines count as junk, or they would be matched across unrelated code.
    matcher = SequenceMatcher(lambda line: not line, faulty, mended)
    lines = []
    for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if change == "equal":
            lines += [f" {line}".rstrip() for line in faulty[old_start:old_end]]
        else:
            lines += [f"-{line}" for line in faulty[old_start:old_end]]
            lines += [f"+{line}" for line in mended[new_start:new_end]]
    return "\n".join(["```diff", *lines, "```"])


def _section(rule: Rule) -> str:
    notes = " Opt-in." * rule.opt_in + " [Fixable](reference/fixes.md)." * (rule.code in FIXABLE)
    explanation = _EXAMPLES.sub(_diff, rule.explanation.strip())
    return f"### {rule.code} {rule.name}\n\n{rule.summary}.{notes}\n\n{explanation}"


def regenerated(page: str) -> str:
    written, marker, _ = page.partition(MARKER)
    if not marker:
        raise SystemExit(f"{PAGE} has lost the line: {MARKER}")
    legend = "In each example, `-` marks the faulty lines and `+` the mended ones."
    parts = [written + marker, "## All rules", _index(), legend, *map(_section, RULES.values())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(regenerated(PAGE.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
