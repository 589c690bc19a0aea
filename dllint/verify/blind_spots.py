"""What a slice looked for and did not find, and what that leaves of its verdict."""

from __future__ import annotations

import ast
import os

from dllint.syntax.nodes import Comprehension, ancestors, last_name, statement_of
from dllint.verify.events import ProbedRun
from dllint.verify.slicing.reproducer import Reproducer

# What is inside one of these may not be evaluated, though its line runs.
_OPTIONAL = (ast.IfExp, ast.BoolOp, Comprehension, ast.Lambda)
_MAX_LENT = 200


def _name_of(missed: str, path: str) -> str:
    folder = os.path.dirname(path)
    return os.path.relpath(os.path.join(folder, missed), folder)


def lend_what_was_missed(script: Reproducer, run: ProbedRun, path: str) -> bool:
    """Whether the script at `path` now has a file of the project's that it lacked."""
    missed = [event["path"] for event in run.all("absent")] + [event["missing"] for event in run.all("crash")]
    return sum(script.borrow(_name_of(name, path)) for name in missed[:_MAX_LENT] if name) > 0


def doubt_about(status: str, script: Reproducer, run: ProbedRun, path: str) -> str | None:
    """Says why the slice's verdict may not hold for the real program."""
    if status == "refuted":
        return _doubt_about_refutation(script, run)
    return _doubt_about_confirmation(script, run, path)


def _doubt_about_refutation(script: Reproducer, run: ProbedRun) -> str | None:
    if absences := run.all("absent"):
        return f"the slice {absences[0]['what']}"
    if any(last_name(node) == "argv" for node in ast.walk(script.tree)):
        return "the slice has no command line"
    cause, parents = script.marks[0], script.parents
    inside = set(ast.walk(statement_of(cause, parents)))
    if any(isinstance(outer, _OPTIONAL) and outer in inside for outer in ancestors(cause, parents)):
        return "the flagged expression may not have been evaluated"
    return None


def _doubt_about_confirmation(script: Reproducer, run: ProbedRun, path: str) -> str | None:
    statements = {node.lineno: node for node in ast.walk(script.tree) if isinstance(node, ast.stmt)}
    for event in run.all("absent"):
        own = statements.get(event["line"])
        if own is None or not event["path"] or not script.in_project(_name_of(event["path"], path)):
            continue
        # A folder or a large file is not lent, so the real program takes the other arm.
        outer = script.parents[own]
        choice = outer if isinstance(outer, ast.Try) and own in outer.body else own
        if isinstance(choice, ast.If | ast.Try) and script.may_cure([choice]):
            return f"the slice {event['what']}, which the project has"
    return None
