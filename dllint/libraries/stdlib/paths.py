"""Paths, and the calls of the standard library and pandas that are unpicklable only in some uses."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from itertools import accumulate

from dllint.domains.handles import Handle, contents_of
from dllint.flow import containers, iteration
from dllint.flow.core.guards import ALWAYS
from dllint.flow.core.knowledge import Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import NONE, Arguments, Const, Elements, Symbol, Value, is_none, usual_text
from dllint.flow.text import partly_known
from dllint.index.vocabulary import Topic
from dllint.libraries.stdlib.handles import FILE
from dllint.syntax.tree import Node

# Calls that give plain data, or what has just come out of a pickle. The exceptions are in `handles.py`.
_GIVE_DATA = [
    *each("", "os.* glob.* fnmatch.* pathlib.* json.* pickle.* math.* statistics.* string.* re.* time.*"),
    *each("", "datetime.* random.* bisect.* heapq.* operator.* ast.* decimal.* fractions.* uuid.*"),
    *each("configparser.", "ConfigParser RawConfigParser"),
    *("collections.Counter", "csv.Sniffer", "array.array", "joblib.load"),
    *each("builtins.", "sum any all ord chr divmod pow slice bytes bytearray complex"),
]


_MAX_PARENTS = 6
_PARTS: dict[str, Callable[[str], str]] = {
    "parent": lambda path: posixpath.dirname(path.rstrip("/")),
    "name": posixpath.basename,
    "stem": lambda path: posixpath.splitext(posixpath.basename(path))[0],
    "suffix": lambda path: posixpath.splitext(path)[1],
}
_OS_PARTS: dict[str, list[Callable[[str], str]]] = {
    "dirname": [posixpath.dirname],
    "basename": [posixpath.basename],
    "splitext": [lambda path: posixpath.splitext(path)[0], _PARTS["suffix"]],
}
_RENAMINGS: dict[str, Callable[[str, str], str]] = {
    "with_suffix": lambda path, suffix: posixpath.splitext(path)[0] + suffix,
    "with_name": lambda path, name: posixpath.join(posixpath.dirname(path), name),
}


def generator(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return iteration.new_iterator(m, "generator", arguments.node, lambda at: Elements([]))


def _read_in_chunks(m: Machine, name: str, arguments: Arguments) -> Value | None:
    chunks = arguments.get(None, "chunksize")
    if isinstance(chunks, Const) and not is_none(chunks):
        return Handle("a chunked reader of an open file").open(m, name, arguments.node)
    return None


def path_method(m: Machine, path: Symbol, name: str, arguments: Arguments) -> Value | None:
    """The methods of a `pathlib.Path` that give a handle, its text or another path."""
    if name == "open":
        return FILE.opened(m, "builtins.open", arguments.shifted([path]))
    if name in ("read_text", "read_bytes"):
        return contents_of(m, path, arguments.node)
    if name in ("glob", "rglob", "iterdir"):
        found = m.unknown(arguments.node)
        found.type_name = path.type_name
        return iteration.new_iterator(m, "generator", arguments.node, lambda at: Elements([(ALWAYS, found)]))
    if name in ("resolve", "absolute", "expanduser", "joinpath", "as_posix"):
        parts: list[Value] = [path, *arguments.positional] if name == "joinpath" else [path]
        return joined(m, "" if name == "as_posix" else path.type_name, Arguments(arguments.node, parts))
    if name in _RENAMINGS and arguments.positional:
        return _made(m, path.type_name, [path, arguments.positional[0]], arguments.node, _RENAMINGS[name])
    return None


def part_of(m: Machine, path: Value, name: str, node: Node) -> Value | None:
    """The attributes of a `pathlib.Path` whose text is known."""
    if usual_text(path) is None:
        return None
    if name == "parents":
        parents = accumulate(
            range(_MAX_PARENTS), lambda last, _: part_of(m, last, "parent", node) or last, initial=path
        )
        return containers.new_tuple(m, [*parents][1:], node)
    if name not in _PARTS:
        return None
    return _made(m, "pathlib.Path" if name == "parent" else "", [path], node, _PARTS[name])


def _made(m: Machine, type_name: str, parts: list[Value], node: Node, combine: Callable[..., str]) -> Symbol:
    path = partly_known(m, parts, node, lambda texts: combine(*texts))
    path.type_name = type_name
    return path


def _endless(m: Machine, name: str, arguments: Arguments) -> Value | None:
    repeated = arguments.get(0, "object") if name.endswith("repeat") else None
    elements = Elements([(ALWAYS, repeated)] if repeated else [])
    return iteration.new_iterator(m, name, arguments.node, lambda at: elements)


def joined(m: Machine, name: str, arguments: Arguments) -> Value | None:
    type_name = name if name.startswith("pathlib") else ""
    return _made(m, type_name, arguments.positional or [Const(".")], arguments.node, posixpath.join)


def _part(m: Machine, name: str, arguments: Arguments) -> Value | None:
    path, node = arguments.get(0) or NONE, arguments.node
    if usual_text(path) is None:
        return None
    parts = [_made(m, "", [path], node, part) for part in _OS_PARTS[name.rpartition(".")[2]]]
    return parts[0] if len(parts) == 1 else containers.new_tuple(m, [*parts], node)


def register(knowledge: Knowledge) -> None:
    knowledge.function(generator, *each("os.", "walk fwalk"), "glob.iglob", topic=Topic.UNPICKLABLE)
    knowledge.function(_read_in_chunks, "pandas.read_csv", "pandas.read_table", "pandas.read_json")
    knowledge.function(
        joined, *each("os.path.", "join expanduser abspath realpath normpath"), "os.fspath", "pathlib.Path"
    )
    knowledge.function(_part, *(f"os.path.{name}" for name in _OS_PARTS))
    knowledge.gives_data.add(True, _GIVE_DATA)
    knowledge.function(_endless, *each("itertools.", "count repeat"), topic=Topic.UNPICKLABLE)
