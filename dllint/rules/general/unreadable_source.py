"""LDR001."""

from __future__ import annotations

from dllint.finding import Finding, Location
from dllint.rules.rule import Diagnostic, Rule
from dllint.syntax.sites import Site

_EXPLANATION = """\
A file cannot be opened or decoded, a triple-quoted string is never closed, or a needed definition has a
syntax error. A script over 10 MiB, or a notebook over 200 MiB, is not opened. Faults in that code go
unseen, so `dllint loaders --strict` fails too. The rest of the project is still checked.

Syntax errors that have no bearing on data loading are not reported, nor are the blanks of an exercise
in a notebook. Other valid Python that dllint cannot read only makes its loaders unknown.
"""


_HELP = "mend it, or add the file to `exclude`"


def diagnostic_for(site: Site, subject: str, reason: str) -> Diagnostic:
    return Diagnostic(site, f"{subject} is not checked: {reason}", _HELP, "warning")


def finding_for(location: Location, message: str) -> Finding:
    """The finding for a whole file, which has no definitions to point at."""
    return Finding(RULE.code, RULE.name, "warning", message, _HELP, location)


RULE = Rule(
    "LDR001",
    "unreadable-source",
    "Code that the analysis needs cannot be read",
    _EXPLANATION,
)
