"""`dllint explain`."""

from __future__ import annotations

import os
import re
from argparse import Namespace

from dllint.cli import CLEAN, FAILURE
from dllint.cli.inputs import refuse_to_overwrite_source
from dllint.cli.options import options_from
from dllint.cli.terminal import VERBOSE, Terminal
from dllint.config import UsageError
from dllint.engine.explaining import Line, explain
from dllint.paths import stored_path
from dllint.report.explanation import as_text

# These match a place as findings print it, so that one can be pasted. The column is passed over.
_SCRIPT_PLACE = re.compile(r"(?P<path>.+?):(?P<line>[0-9]{1,9})(?::[0-9]+)?:?")
_NOTEBOOK_PLACE = re.compile(
    r"(?P<path>.+\.ipynb):(?:cell ?)?(?P<cell>[0-9]{1,9}):(?P<line>[0-9]{1,9})(?::[0-9]+)?:?", re.I
)


def run(arguments: Namespace, terminal: Terminal) -> int:
    refuse_to_overwrite_source(arguments.output_file)
    explanation = explain(options_from(arguments), _line(arguments.place))
    style = terminal.report_style(arguments.output_file)
    text = as_text(explanation, style, verbose=terminal.verbosity == VERBOSE)
    terminal.deliver(text, arguments.output_file)
    for error in explanation.errors:
        terminal.error(error)
    return FAILURE if explanation.errors else CLEAN


def _line(place: str) -> Line:
    found = _NOTEBOOK_PLACE.fullmatch(place) or _SCRIPT_PLACE.fullmatch(place)
    if found is None:
        raise UsageError(f"`{place}` names no line; write PATH:LINE, such as train.py:42")
    if not os.path.isfile(found["path"]):
        raise UsageError(f"{found['path']} is not a file")
    cell = found.groupdict().get("cell")
    return Line(stored_path(found["path"]), int(cell) if cell else None, int(found["line"]))
