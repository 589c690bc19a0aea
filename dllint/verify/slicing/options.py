"""A slice's command-line options: values for the required ones, and others worth trying."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from dllint.syntax.nodes import ancestors, calls_to, last_name, nodes, parents_in, string_in
from dllint.verify.slicing.calls import WORKER_COUNT
from dllint.verify.syntax import expression

_MAX_VARIANTS = 8
_PARSES = ("parse_args", "parse_known_args")


@dataclass(frozen=True)
class _Option:
    name: str
    # None for a positional one.
    flag: str | None
    keywords: dict[str, Any]

    def words(self, value: object) -> list[str]:
        return [*([self.flag] if self.flag else []), str(value)]


def destination_of(call: ast.Call) -> str | None:
    flags = [
        node.value for node in call.args if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    for keyword in call.keywords:
        if keyword.arg == "dest":
            return str(keyword.value.value) if isinstance(keyword.value, ast.Constant) else None
    if not flags or len(flags) != len(call.args):
        return None
    return next((flag for flag in flags if flag.startswith("--")), flags[0]).lstrip("-").replace("-", "_")


def _options_in(tree: ast.AST) -> list[_Option]:
    options = []
    for call in sorted(calls_to(tree, "add_argument"), key=lambda node: node.lineno):
        name = destination_of(call)
        flags = [str(node.value) for node in call.args if isinstance(node, ast.Constant)]
        if name is None or not flags:
            continue
        keywords: dict[str, Any] = {}
        for keyword in call.keywords:
            keywords[keyword.arg or ""] = last_name(keyword.value)
            with contextlib.suppress(ValueError, TypeError):
                keywords[keyword.arg or ""] = ast.literal_eval(keyword.value)
        options.append(_Option(name, max(flags, key=len) if flags[0].startswith("-") else None, keywords))
    return options


def _is_required(option: _Option) -> bool:
    if option.flag is None:
        return option.keywords.get("nargs") not in ("?", "*", "REMAINDER")
    return option.keywords.get("required") is True


def _choices(option: _Option) -> list[Any]:
    choices = option.keywords.get("choices")
    if isinstance(choices, set):
        return sorted(choices, key=str)
    return list(choices) if isinstance(choices, list | tuple) else []


def _base(options: list[_Option], needs_workers: bool) -> dict[str, list[str]]:
    words = {}
    for option in options:
        counts = WORKER_COUNT.search(option.name) and option.keywords.get("type") == "int"
        if counts and (_is_required(option) or (needs_workers and not option.keywords.get("default"))):
            words[option.name] = option.words(2)
        elif _is_required(option):
            made_up = 1 if option.keywords.get("type") in ("int", "float") else "absent"
            words[option.name] = option.words(next(iter(_choices(option)), made_up))
    return words


def command_lines(tree: ast.Module, marks: Collection[ast.AST], needs_workers: bool) -> list[list[str]]:
    """Returns the least that the parser accepts, then that with one option changed which a branch reads."""
    options = _options_in(tree)
    base = _base(options, needs_workers)
    tests = _tested_nodes(tree, marks)
    tested = [last_name(node) for node in tests]
    keys = [key for table in nodes(tree, ast.Dict) for key in table.keys]
    literals = [text for text in map(string_in, [*tests, *keys]) if text is not None and text != "__main__"]
    options.sort(key=lambda option: tested.index(option.name) if option.name in tested else len(tested))
    lines = [base]
    for option in options:
        for words in _alternatives(option, option.name in tested, literals):
            if base.get(option.name) != words:
                lines.append(base | {option.name: words})
    return [[word for words in line.values() for word in words] for line in lines[: 1 + _MAX_VARIANTS]]


def _tested_nodes(tree: ast.Module, marks: Collection[ast.AST]) -> list[ast.AST]:
    """Returns the nodes of all branches' tests, first of the branches round a mark."""
    parents = parents_in(tree)
    nearest = {outer for mark in marks for outer in ancestors(mark, parents)}
    branches = [node for node in ast.walk(tree) if isinstance(node, ast.If | ast.IfExp)]
    branches.sort(key=lambda branch: branch not in nearest)
    return [node for branch in branches for node in ast.walk(branch.test)]


def _alternatives(option: _Option, is_tested: bool, literals: list[str]) -> list[list[str]]:
    """Returns the words for each other value of an option that is worth trying."""
    default, action = option.keywords.get("default"), option.keywords.get("action")
    if action in ("store_true", "store_false") and option.flag:
        return [[option.flag]] if is_tested else []
    if action is not None or option.keywords.get("type", "str") != "str":
        return []
    values = _choices(option) if literals else []
    if not values and (is_tested or default in literals):
        values = list(dict.fromkeys(literals)) or ["absent"]
    return [option.words(value) for value in values if value != default]


def set_command_line(tree: ast.Module, words: list[str]) -> None:
    for node in calls_to(tree, *_PARSES):
        if isinstance(node.func, ast.Attribute):
            given = [*node.args[:1], *(keyword.value for keyword in node.keywords if keyword.arg == "args")]
            if not given or not isinstance(given[0], ast.List):
                node.args[:1] = [expression(repr(words))]
                node.keywords = [keyword for keyword in node.keywords if keyword.arg != "args"]
