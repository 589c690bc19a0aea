"""`dllint rule`."""

from __future__ import annotations

import io
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from dllint.cli import CLEAN
from dllint.cli.inputs import refuse_to_overwrite_source
from dllint.cli.terminal import Terminal
from dllint.report.json import dumps
from dllint.report.style import Style
from dllint.report.text import aligned
from dllint.rules import RULES, find_rule
from dllint.rules.rule import Rule


def run(arguments: Namespace, terminal: Terminal) -> int:
    refuse_to_overwrite_source(arguments.output_file)
    one = arguments.rule is not None
    rules = [find_rule(arguments.rule)] if one else list(RULES.values())
    style = terminal.report_style(arguments.output_file)
    if arguments.listing == "json":
        text = dumps(_data(rules[0]) if one else [_data(rule) for rule in rules])
    elif one or arguments.all:
        text = "\n".join(map(_page, rules))
        text = _rendered(text, style) if style.color else text
    else:
        text = _table(rules, style)
    terminal.deliver(text, arguments.output_file)
    return CLEAN


def _data(rule: Rule) -> dict[str, Any]:
    return {key: getattr(rule, key) for key in ("code", "name", "summary", "opt_in", "explanation")}


def _page(rule: Rule) -> str:
    parts = [f"# {rule.name} ({rule.code})", rule.summary]
    if rule.opt_in:
        parts.append(f"Off by default. Turn it on with `--extend-select {rule.code}`.")
    return "\n\n".join([*parts, rule.explanation.strip()]) + "\n"


def _table(rules: Sequence[Rule], style: Style) -> str:
    lines = []
    for rule, (code, name) in zip(rules, aligned([(rule.code, rule.name) for rule in rules]), strict=True):
        indent = len(f"{code}  {name}  ")
        first, *rest = style.wrap(f"{rule.summary} (opt-in)" if rule.opt_in else rule.summary, indent)
        lines.append(f"{style.paint(code, 'hint')}  {style.paint(name, 'bold')}  {first}")
        lines += [" " * indent + line for line in rest]
    return "\n".join(lines) + "\n"


def _rendered(markdown: str, style: Style) -> str:
    from rich.console import Console
    from rich.markdown import Markdown

    page = io.StringIO()
    console = Console(file=page, force_terminal=True, no_color=False, width=style.width or 100)
    console.print(Markdown(markdown, code_theme="ansi_dark"))
    return page.getvalue()
