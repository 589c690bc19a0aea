"""`dllint check`."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import fields

from dllint.cli import CLEAN, FAILURE
from dllint.cli.analysis import analyse, conclude, open_session, tell_troubles, wants_summary
from dllint.cli.inputs import Inputs, gather
from dllint.cli.terminal import Terminal
from dllint.config import Settings, UsageError
from dllint.engine import Session, baseline
from dllint.report.text import counted, printable


def run(arguments: Namespace, terminal: Terminal) -> int:
    inputs = gather(arguments)
    if arguments.show_settings:
        terminal.deliver(_as_toml(inputs.settings), arguments.output_file)
        return CLEAN
    if arguments.write_baseline is not None:
        return _write_baseline(arguments, inputs, terminal)
    session = open_session(arguments, inputs)
    if inputs.settings.fix or arguments.diff:
        from dllint.cli.fixing import fix

        return fix(session, inputs, arguments, terminal)
    result = analyse(session, inputs, terminal, loaders=wants_summary(inputs.settings, terminal))
    return conclude(result, session, inputs, arguments, terminal)


def _write_baseline(arguments: Namespace, inputs: Inputs, terminal: Terminal) -> int:
    if arguments.fix or arguments.diff:
        raise UsageError(
            "--write-baseline cannot be used with --fix or --diff; fix first, then record the rest"
        )
    result = analyse(Session(inputs.options), inputs, terminal)
    tell_troubles(result, terminal)
    if result.errors:
        terminal.error("the baseline was not written, because it would be incomplete")
        return FAILURE
    count = baseline.write(arguments.write_baseline, result.findings, inputs.paths, inputs.overlays)
    terminal.tell(f"Wrote {counted(count, 'finding')} to {printable(arguments.write_baseline)}.\n")
    return CLEAN


def _as_toml(settings: Settings) -> str:
    lines = [f"# From {printable(settings.file or 'the defaults')}, and the flags"]
    for item in fields(settings):
        key, value = item.name.replace("_", "-"), getattr(settings, item.name)
        if key not in ("base", "file"):
            lines.append(f"# {key} is not set" if value is None else f"{key} = {_toml_value(value)}")
    return "\n".join(lines) + "\n"


def _toml_value(value: object) -> str:
    if isinstance(value, Mapping):
        return (
            "{" + ", ".join(f"{_toml_value(key)} = {_toml_value(item)}" for key, item in value.items()) + "}"
        )
    return printable(json.dumps(value, ensure_ascii=False))
