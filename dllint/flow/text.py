"""Strings: constant, partly known, or known but for options."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from dllint.flow import containers
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    USUAL_TEXT,
    Arguments,
    Const,
    Elements,
    Symbol,
    Value,
    constant,
    settled,
    usual,
)
from dllint.syntax.tree import Node

# What is known of a string, with `{}` for each part that is not.
FRAGMENTS = Slot[str](is_distinctive=True, is_minor=True)
MAX_TEXT = 1000

_CHANGING = ("lower", "upper", "casefold", "strip", "lstrip", "rstrip", "replace", "title", "capitalize")
_TRIMMING = ("removeprefix", "removesuffix")
_ASKING = ("startswith", "endswith", "isdigit")
_SEARCHING = ("find", "rfind", "count")
_SPLITTING = ("split", "rsplit", "partition", "rpartition")
_FIELDS = {"format": re.compile(r"\{(\w*)\}"), "%": re.compile(r"%()[sd]")}


def fragments(value: Value | None) -> str:
    """What is known of a string's text, its default's included."""
    if isinstance(value, Symbol):
        return value.memo.get(FRAGMENTS) or fragments(value.default)
    text = constant(value)
    return text if isinstance(text, str) else ""


def joined(m: Machine, parts: Sequence[Value], node: Node) -> Value:
    texts = [part.value for part in parts if isinstance(part, Const) and type(part.value) in (str, int)]
    if len(texts) == len(parts) and len(whole := "".join(map(str, texts))) <= MAX_TEXT:
        return Const(whole, node)
    return partly_known(m, parts, node)


def partly_known(
    m: Machine, parts: Sequence[Value], node: Node, combine: Callable[[list[str]], str] = "".join
) -> Symbol:
    made = m.unknown(node)
    made.memo[FRAGMENTS] = combine([fragments(part) or "{}" for part in parts])[-MAX_TEXT:]
    texts = [constant(usual(part)) for part in parts]
    unknowns = [part for part in parts if not isinstance(part, Const)]
    made.is_option = any(
        getattr(part, "is_option", False) or getattr(part, "name", "") == "sys.argv" for part in unknowns
    )
    made.is_assumed = any(isinstance(part, Symbol) and part.is_assumed for part in unknowns)
    if all(type(text) in (str, int) for text in texts):
        whole = combine([str(text) for text in texts])
        made.is_configured = all(isinstance(settled(part), Const) for part in unknowns)
        if len(whole) <= MAX_TEXT:
            made.memo[USUAL_TEXT] = whole
    return made


def formatted(
    m: Machine, form: Value, given: Sequence[Value], named: Mapping[str, Value], node: Node, *, style: str
) -> Value:
    """The result of `form.format(...)` or `form % ...`. Only plain fields are filled in."""
    if not isinstance(text := constant(form), str):
        return partly_known(m, [form, m.unknown(node)], node)
    pieces = _FIELDS[style].split(text)
    literals, fields = pieces[::2], pieces[1::2]
    values = {**{str(position): value for position, value in enumerate(given)}, **named}
    names = [name or str(position) for position, name in enumerate(fields)]
    has_other_fields = ("%" if style == "%" else "{") in "".join(literals)
    if has_other_fields or not values.keys() >= set(names):
        return partly_known(m, [form, m.unknown(node)], node)
    parts: list[Value] = [Const(literals[0])] if literals[0] else []
    for name, after in zip(names, literals[1:], strict=True):
        parts.append(values[name])
        if after:
            parts.append(Const(after))
    return joined(m, parts, node)


def method(m: Machine, text: Value, name: str, arguments: Arguments) -> Value | None:
    """Calls a string method on a constant, or on an unknown with a usual text."""
    node = arguments.node
    if name == "format":
        return formatted(m, text, arguments.positional, arguments.keywords, node, style=name)
    if name == "join" and (items := containers.exact_items(m, arguments.get(0))):
        return joined(m, [part for item in items for part in (text, item)][1:], node)
    result = _applied(m, constant(usual(text)), name, arguments)
    if isinstance(result, list | tuple):
        # The parts that an option gives are fixed only where they make up a dotted name.
        if not isinstance(settled(text), Const) and constant(arguments.get(0)) not in (".", ":"):
            return None
        pieces = Elements([(ALWAYS, Const(piece, node)) for piece in result], is_exact=True)
        return containers.new_items(m, type(result).__name__, pieces, node)
    if result is None:
        return None
    if not isinstance(text, Symbol):
        return Const(result, node)
    if isinstance(result, bool):
        asked = (name, *map(constant, arguments.values()))
        return Const(result, node) if text.is_configured else m.boolean(m.question(text, asked, result))
    if isinstance(result, int):
        return None
    return text if result == constant(usual(text)) else _changed(m, text, str(result), node)


def _applied(m: Machine, text: object, name: str, arguments: Arguments) -> object:
    def plain(value: Value) -> object:
        items = containers.exact_items(m, value)
        return constant(value, ...) if items is None else tuple(constant(item, ...) for item in items)

    if not isinstance(text, str) or name not in (*_CHANGING, *_TRIMMING, *_ASKING, *_SEARCHING, *_SPLITTING):
        return None
    keywords = {key: plain(value) for key, value in arguments.keywords.items()}
    try:
        result = getattr(text, name)(*map(plain, arguments.positional), **keywords)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if isinstance(result, str) and len(result) > MAX_TEXT else result


def _changed(m: Machine, original: Symbol, result: str, node: Node) -> Symbol:
    if ("text", result) not in original.children:
        made = original.children["text", result] = m.unknown(node, original.label)
        made.default = Const(result, node)
        made.is_option, made.is_configured = original.is_option, original.is_configured
    return original.children["text", result]
