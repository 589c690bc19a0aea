"""LDR002."""

from __future__ import annotations

from dllint.rules.rule import Rule

_EXPLANATION = """\
A `# noqa: LDR101` or `# dllint: ignore[...]` comment names a selected rule that reports nothing
there. Left in place, it would hide a later fault on that line.
"""


RULE = Rule("LDR002", "unused-suppression", "A suppression comment hides nothing", _EXPLANATION, opt_in=True)
