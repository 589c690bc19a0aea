"""LDR002."""

from __future__ import annotations

from dllint.rules.rule import Rule

_EXPLANATION = """\
A `# noqa: LDR101` or `# dllint: ignore[...]` comment names a selected rule that reports nothing
there. Left in place, it would hide a later fault on that line.

This rule is opt-in: add it with `--extend-select LDR002`.
"""


RULE = Rule("LDR002", "unused-suppression", "A suppression comment hides nothing", _EXPLANATION, opt_in=True)
