"""The edits that findings offer."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from dllint.finding import Finding, Fix

if TYPE_CHECKING:
    from dllint.fixes.analysis.codebase import Codebase

# The module of this package, and its function, that mends each code. It is imported at first need.
_FIXERS = {
    **dict.fromkeys(("LDR101", "LDR102", "LDR103", "LDR104", "LDR105", "LDR106", "LDR108"), "workers.fix"),
    "LDR107": "main_guard.arranging.fix",
    "LDR201": "dataset_methods.add_index",
    "LDR202": "dataset_methods.respell_method",
    "LDR401": "devices.move_operand",
    "LDR402": "devices.move_operand",
    "LDR403": "devices.keep_result",
    "LDR405": "layers.register",
    "LDR409": "devices.bring_back",
    "LDR410": "modes.switch_back",
    "LDR501": "keywords.respell",
}
FIXABLE = frozenset(_FIXERS)


def propose(finding: Finding, codebase: Codebase) -> Fix | None:
    """Returns a finding's fix, or None if its kind has none. Raises `NoFix` where one is withheld."""
    module, function = _FIXERS[finding.code].rsplit(".", 1)
    fix: Fix | None = getattr(import_module(f"{__name__}.{module}"), function)(finding, codebase)
    return fix
