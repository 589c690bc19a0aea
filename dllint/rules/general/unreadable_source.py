"""LDR001."""

from __future__ import annotations

from dllint.finding import Finding, Location
from dllint.rules.rule import Diagnostic, Rule
from dllint.syntax.sites import Site

_EXPLANATION = """\
A file cannot be opened or decoded, a triple-quoted string is never closed, or a definition that the
analysis needs has a syntax error. Faults in that code go unseen, so `dllint loaders --strict` fails too.
The rest of the file and of the project is still checked, and any other syntax error in code that has
nothing to do with data loading is not reported. Nor are the blanks of an exercise in a notebook.

A script of more than 10 MiB, or a notebook of more than 200 MiB, is not opened. Code that Python accepts
is never reported otherwise: if dllint cannot read it, the loaders that it bears on are unknown.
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
