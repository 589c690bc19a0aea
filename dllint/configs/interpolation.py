"""OmegaConf's `${...}`, as far as it can be told without running a resolver."""

from __future__ import annotations

import re

from dllint.configs.tree import MANDATORY, MAX_DIGITS, Branch, Keys, Leaf, Row, Tree, Unread, child, dotted

MAX_CHAIN = 32
MAX_TEXT = 4_000

_MARK = re.compile(r"(\\*)\$\{")
_RESOLVER = re.compile(r"\s*([\w.-]+)\s*:(.*)", re.DOTALL)
_STEP = re.compile(r"[^.\[\]\s]+")
_WORDS = {"null": None, "true": True, "false": False}
_DIGITS = r"[0-9](?:_?[0-9])*"
_WHOLE = r"(?:0|[1-9](?:_?[0-9])*)"
_INTEGER = re.compile(rf"[-+]?{_WHOLE}")
_FLOAT = re.compile(
    rf"[-+]?(?:(?:{_WHOLE}\.?|{_WHOLE}?\.{_DIGITS})(?:e[-+]?{_DIGITS})?|inf|nan)", re.IGNORECASE
)
_INDEX = re.compile(r"[0-9]{1,9}")
_CLOSERS = {"{": "}", "[": "]", "'": "'", '"': '"'}

# A tree, with the keys that its own relative references start from.
Found = tuple[Tree, Keys]


class _Unresolved(Exception):
    def __init__(self, reason: str, resolver: str = "") -> None:
        super().__init__(reason)
        self.resolver = resolver


class _Absent(_Unresolved):
    pass


def is_interpolated(tree: Tree | None) -> bool:
    return isinstance(tree, Leaf) and isinstance(tree.value, str) and "${" in tree.value


class Resolver:
    def __init__(self, root: Tree) -> None:
        self._root = root
        self._known: dict[tuple[Tree, Keys], Found] = {}
        self._chain: list[Keys] = []
        self._depth = 0

    def resolve(self, tree: Tree, keys: Keys) -> Found:
        """What the entry at these keys stands for."""
        try:
            return self._followed(tree, keys)
        except _Unresolved as problem:
            return Unread(str(problem), tree.at, is_data=True, resolver=problem.resolver), keys

    def _followed(self, tree: Tree, keys: Keys) -> Found:
        if not isinstance(tree, Leaf) or not isinstance(tree.value, str):
            return tree, keys
        if tree.value == MANDATORY:
            raise _Absent(f"`{dotted(keys)}` is left for the command line to give")
        if not is_interpolated(tree):
            return tree, keys
        if keys in self._chain:
            raise _Unresolved(f"`{dotted(keys)}` refers to itself")
        if (tree, keys) not in self._known:
            self._chain.append(keys)
            try:
                self._known[tree, keys] = self._expanded(tree.value, tree, keys)
            except _Absent as problem:
                # The default of `oc.select` does not cover an entry that is there, and broken.
                raise _Unresolved(str(problem)) from None
            finally:
                self._chain.pop()
        return self._known[tree, keys]

    def _expanded(self, text: str, leaf: Leaf, keys: Keys) -> Found:
        _check_length(text)
        result, position = "", 0
        while mark := _MARK.search(text, position):
            result += text[position : mark.start()] + "\\" * (len(mark[1]) // 2)
            if len(mark[1]) % 2:
                result, position = result + "${", mark.end()
                continue
            position = _next(text, mark.end(), "}") + 1
            if position > len(text):
                raise _Unresolved("a `${` is not closed")
            if self._depth >= MAX_CHAIN:
                raise _Unresolved(f"it is more than the limit of {MAX_CHAIN} references away")
            self._depth += 1
            try:
                found = self._reference(text[mark.end() : position - 1], leaf, keys)
            finally:
                self._depth -= 1
            if mark.end() == len("${") and position == len(text):
                return found
            result += _as_text(found[0])
            _check_length(result)
        return Leaf(result + text[position:], leaf.at), keys

    def _reference(self, inner: str, leaf: Leaf, keys: Keys) -> Found:
        call = _RESOLVER.fullmatch(inner)
        if call is None:
            return self._selected(_as_text(self._expanded(inner, leaf, keys)[0]).strip(), keys)
        name, (subject, *defaults) = call[1], split(call[2])
        if name == "oc.select":
            path = _as_text(self._argument(subject, leaf, keys)[0])
            try:
                return self._selected(path, keys)
            except _Absent:
                return self._argument(defaults[0] if defaults else "null", leaf, keys)
        if name not in ("oc.decode", "oc.env", "env") or not (defaults or name == "oc.decode"):
            raise _Unresolved(f"it comes from the resolver `{name}`, which is not run", name)
        given = self._argument(subject if name == "oc.decode" else defaults[0], leaf, keys)[0]
        if isinstance(given, Leaf) and given.value is None:
            return Leaf(None, leaf.at), keys
        if name == "oc.env":
            return Leaf(_as_text(given), leaf.at), keys
        return self._argument(_as_text(given).strip(), leaf, keys)

    def _argument(self, text: str, leaf: Leaf, keys: Keys) -> Found:
        if not is_word(text):
            raise _Unresolved(f"the argument `{text}` is not read")
        value = scalar(text)
        if not isinstance(value, str):
            return Leaf(value, leaf.at), keys
        found = self._expanded(value, leaf, keys)
        is_quoted = value != text and "${" in value
        return (Leaf(_as_text(found[0]), leaf.at), keys) if is_quoted else found

    def _selected(self, path: str, start: Keys) -> Found:
        ups = len(path) - len(path.lstrip("."))
        if ups > len(start):
            raise _Absent(f"`{path}` leads out of the config")
        tree: Tree = self._root
        keys: Keys = ()
        # What was merged in unread may add keys at any depth.
        is_open = False
        for step in (*(start[:-ups] if ups else ()), *_STEP.findall(path)):
            is_open = is_open or isinstance(tree, Unread) or (isinstance(tree, Branch) and bool(tree.rest))
            key = int(str(step)) if isinstance(tree, Row) and _INDEX.fullmatch(str(step)) else step
            found = child(tree, key)
            if found is None and (is_open or _is_made_by_code(tree)):
                raise _Unresolved(f"`{path}` is in a part that is not read")
            if found is None:
                raise _Absent(f"there is no `{path}`")
            tree, keys = self._followed(found, (*keys, key))
        return tree, keys


def is_word(text: str) -> bool:
    """Whether `scalar` can read the text: it is no list or mapping, and has no escape."""
    return not text.startswith(("[", "{")) and "\\" not in text


def scalar(text: str) -> object:
    """The value of a word, quoted or not, that is a resolver's argument or an override's value."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if len(text) > MAX_DIGITS:
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)


def split(text: str) -> list[str]:
    """Splits the text at the commas outside quotes and brackets."""
    parts, start = [], 0
    while start <= len(text):
        end = _next(text, start, ",")
        parts.append(text[start:end].strip())
        start = end + 1
    return parts


def _next(text: str, start: int, wanted: str) -> int:
    """The first position of `wanted` outside quotes and brackets, or else the end of the text."""
    closers: list[str] = []
    is_escaped = False
    for position in range(start, len(text)):
        character, is_quoted = text[position], bool(closers) and closers[-1] in "'\""
        if is_escaped or character == "\\":
            is_escaped = not is_escaped
        elif not closers and character == wanted:
            return position
        elif closers and character == closers[-1]:
            closers.pop()
        elif character in _CLOSERS and (not is_quoted or text.startswith("${", position - 1)):
            closers.append(_CLOSERS[character])
    return len(text)


def _check_length(text: str) -> None:
    if len(text) > MAX_TEXT:
        raise _Unresolved(f"it expands to more than the limit of {MAX_TEXT:,} characters")


def _is_made_by_code(tree: Tree) -> bool:
    return isinstance(tree, Leaf) and not (tree.value is None or isinstance(tree.value, str | int | float))


def _as_text(tree: Tree) -> str:
    if isinstance(tree, Leaf) and not _is_made_by_code(tree):
        return str(tree.value)
    raise _Unresolved(tree.reason if isinstance(tree, Unread) else "a part of it is no plain value")
