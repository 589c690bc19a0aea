"""Builds the tree of one file."""

from __future__ import annotations

import json
import re
import tomllib
from bisect import bisect_right
from collections.abc import Hashable
from typing import Any

import yaml

from dllint.configs.tree import MAX_DIGITS, Branch, Keys, Leaf, Row, Tree, Unread, WholeFile, Written
from dllint.source.decoding import Unreadable
from dllint.source.document import Document

MAX_DEPTH = 64
# The most values in a file, with every alias expanded.
MAX_VALUES = 50_000

YamlLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD = "tag:yaml.org,2002:"
_SCALARS = ("null", "bool", "int", "float")
_CONTAINERS = (None, "!", *(_STANDARD + name for name in ("map", "seq", "python/tuple", "python/list")))
# YAML 1.1 takes `1e-3` for text. OmegaConf takes it for the number that its author meant.
_EXPONENT = re.compile(r"[-+]?[0-9]+(?:_[0-9]+)*(?:\.[0-9_]*)?[eE][-+]?[0-9]+")


class Reading:
    """`tree` is what the file holds, and `places` its entries by their index."""

    def __init__(self, document: Document) -> None:
        self.places: list[Written] = []
        self._definition = WholeFile(document)
        self._values = 0
        self._deepest = 0
        # Each anchor's tree, with its number of values and its height.
        self._anchors: dict[str, tuple[Tree, int, int]] = {}
        top, text = self._place((), (1, 1, 1, 1)), document.cells[0].text
        self.tree: Tree
        try:
            if document.path.endswith((".json", ".toml")):
                is_json = document.path.endswith(".json")
                data = json.loads(text, parse_int=_json_integer) if is_json else tomllib.loads(text)
                self.tree = self._from_data(data, top)
            else:
                self.tree = self._from_yaml(YamlLoader(text), top)
                _count_only_line_feeds(text, self.places)
        except Unreadable as problem:
            # JSON that is past a limit is a data set.
            self.tree = Unread(problem.reason, top, is_data=document.path.endswith(".json"))
        except RecursionError:
            self.tree = Unread(_too_deep().reason, top)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            self.tree = Unread(f"line {line} does not parse ({error.problem})", top)
        except (yaml.YAMLError, ValueError) as error:
            self.tree = Unread(f"it does not parse ({str(error).splitlines()[0]})", top)

    def _place(self, keys: Keys, span: tuple[int, int, int, int] | None) -> Written:
        self._count(1, len(keys))
        place = Written(keys, span)
        place.definition, place.index = self._definition, len(self.places)
        self.places.append(place)
        return place

    def _count(self, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise _too_deep()
        if self._values > MAX_VALUES:
            raise Unreadable(f"it expands to more than the limit of {MAX_VALUES:,} values")

    def _from_data(self, data: object, at: Written) -> Tree:
        def part(key: Hashable, value: object) -> Tree:
            return self._from_data(value, self._place((*at.keys, key), None))

        if isinstance(data, dict):
            return Branch({key: part(key, value) for key, value in data.items()}, at)
        if isinstance(data, list):
            return Row(tuple(part(index, value) for index, value in enumerate(data)), at)
        if isinstance(data, int) and abs(data) >= 10**MAX_DIGITS:
            return _too_long(at)
        is_plain = data is None or isinstance(data, str | int | float)
        return Leaf(data, at) if is_plain else Unread("it is a date or a time", at, is_data=True)

    def _from_yaml(self, events: Any, top: Written) -> Tree:
        """Builds the tree from the parser's events, since PyYAML's composer recurses without a limit."""
        events.get_event()
        if isinstance(events.get_event(), yaml.StreamEndEvent):
            return Branch({}, top)
        tree = self._node(events, top)
        events.get_event()
        if not isinstance(events.get_event(), yaml.StreamEndEvent):
            raise Unreadable("it holds more than one document")
        return Branch({}, top) if isinstance(tree, Leaf) and tree.value is None else tree

    def _node(self, events: Any, at: Written) -> Tree:
        event, before = events.get_event(), self._values
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, at)
        self._anchors.pop(event.anchor, None)
        deepest, self._deepest = self._deepest, len(at.keys)
        tree: Tree
        if isinstance(event, yaml.ScalarEvent):
            tree = _scalar(events, event, at)
        else:
            is_list = isinstance(event, yaml.SequenceStartEvent)
            tree = self._row(events, at) if is_list else self._branch(events, at)
            events.get_event()
            tree = tree if event.tag in _CONTAINERS else _tagged(event.tag, at)
        if event.anchor:
            self._anchors[event.anchor] = tree, self._values - before, self._deepest - len(at.keys)
        self._deepest = max(deepest, self._deepest)
        return tree

    def _alias(self, event: Any, at: Written) -> Tree:
        if event.anchor not in self._anchors:
            return Unread(f"`*{event.anchor}` refers to itself, or to nothing", at)
        tree, size, height = self._anchors[event.anchor]
        self._count(size, len(at.keys) + height)
        return tree

    def _row(self, events: Any, at: Written) -> Row:
        items: list[Tree] = []
        while not isinstance(first := events.peek_event(), yaml.SequenceEndEvent):
            items.append(self._node(events, self._place((*at.keys, len(items)), _span(first, first))))
        return Row(tuple(items), at)

    def _branch(self, events: Any, at: Written) -> Branch:
        own: dict[Hashable, Tree] = {}
        included: list[Tree] = []
        while not isinstance(first := events.peek_event(), yaml.MappingEndEvent):
            key = self._node(events, self._place((*at.keys, "?"), _span(first, first)))
            name = key.value if isinstance(key, Leaf) else object()
            value = self._node(events, self._place((*at.keys, name), _span(first, events.peek_event())))
            if name == "<<" and not first.style:
                included[:0] = value.items if isinstance(value, Row) else [value]
            elif isinstance(key, Leaf):
                own[name] = value
        shared = [tree.entries for tree in reversed(included) if isinstance(tree, Branch)]
        rest = next((tree for tree in included if isinstance(tree, Unread)), None)
        return Branch({key: tree for entries in (*shared, own) for key, tree in entries.items()}, at, rest)


def _too_deep() -> Unreadable:
    return Unreadable(f"it is nested more deeply than the limit of {MAX_DEPTH}")


def _too_long(at: Written) -> Unread:
    return Unread(f"it has more than the limit of {MAX_DIGITS} digits", at, is_data=True)


def _json_integer(digits: str) -> int:
    """Reads only as many digits as it takes to be past the limit. Python refuses a very long number."""
    return int(digits[: MAX_DIGITS + 2])


def _count_only_line_feeds(text: str, places: list[Written]) -> None:
    """Moves the spans to an editor's lines. YAML ends lines at three more characters."""
    starts = [0, *(end.end() for end in re.finditer("[\n\x85\u2028\u2029]", text))]
    true_starts = [start for start in starts if start == 0 or text[start - 1] == "\n"]
    if starts == true_starts:
        return

    def moved(line: int, column: int) -> tuple[int, int]:
        offset = starts[min(line, len(starts)) - 1] + column - 1
        line = bisect_right(true_starts, offset)
        return line, offset - true_starts[line - 1] + 1

    for place in places:
        if place.span is not None:
            place.span = (*moved(*place.span[:2]), *moved(*place.span[2:]))


def _scalar(loader: Any, event: Any, at: Written) -> Tree:
    is_implicit = event.tag in (None, "!")
    tag = loader.resolve(yaml.ScalarNode, event.value, event.implicit) if is_implicit else event.tag
    kind = tag.removeprefix(_STANDARD)
    if is_implicit and not event.style and _EXPONENT.fullmatch(event.value):
        kind = "float"
    if kind not in _SCALARS:
        return Leaf(event.value, at) if is_implicit or kind == "str" else _tagged(tag, at)
    if len(event.value) > MAX_DIGITS:
        return _too_long(at)
    try:
        return Leaf(getattr(loader, f"construct_yaml_{kind}")(yaml.ScalarNode(tag, event.value)), at)
    except (ValueError, LookupError, OverflowError):
        return Unread(f"it is no valid {kind}", at)


def _tagged(tag: str, at: Written) -> Unread:
    return Unread(f"it has the tag `{tag.replace(_STANDARD, '!!')}`", at)


def _span(first: Any, last: Any) -> tuple[int, int, int, int]:
    """The span of a key, with its value if that ends on the same line."""
    start, end = first.start_mark, last.end_mark
    is_one_line = isinstance(last, yaml.ScalarEvent) and end.line == start.line
    end = end if is_one_line else first.end_mark
    return start.line + 1, start.column + 1, end.line + 1, end.column + 1
