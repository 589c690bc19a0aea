"""The ways to ask which system and which Python this is. Each answer is a choice by `m.platform`."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from functools import partial

from dllint.flow import containers, exceptions
from dllint.flow.core.conditions import assume_true
from dllint.flow.core.guards import NEVER, Guard, any_of
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Const, External, Items, Object, Value, constant
from dllint.index.vocabulary import Topic
from dllint.libraries.stdlib import handles
from dllint.syntax.tree import Node

# Each tuple has the values on Windows, macOS and Linux.
_SYS_PLATFORM = ("win32", "darwin", "linux")
_OS_NAME = ("nt", "posix", "posix")
_SYSTEM = ("Windows", "Darwin", "Linux")
_DESCRIPTION = ("Windows", "macOS", "Linux")
_NAMES = {name.lower() for name in (*_SYS_PLATFORM, *_OS_NAME, *_SYSTEM)}

_VERSION_INFO = Slot[Value]()
_FIRST_WORDS = Slot[tuple[str, ...]](is_distinctive=True)


def _by_system(m: Machine, node: Node | None, texts: tuple[str, ...]) -> Value:
    return m.choice(zip(m.platform.systems.values(), (Const(text, node) for text in texts), strict=True))


def _named_tuple(m: Machine, fields: dict[str, Value], node: Node | None) -> Items:
    made = containers.new_tuple(m, [*fields.values()], node)
    made.attributes.update(fields)
    return made


def _unknown_fields(m: Machine, names: str, node: Node | None) -> dict[str, Value]:
    return {name: m.unknown(node, name) for name in names.split()}


def _version_info(m: Machine, node: Node | None) -> Value:
    if _VERSION_INFO not in m.world.memo:
        rest = _unknown_fields(m, "micro releaselevel serial", node)
        m.world.memo[_VERSION_INFO] = m.choice(
            (guard, _named_tuple(m, {"major": Const(3), "minor": Const(minor), **rest}, node))
            for minor, guard in m.platform.versions.items()
        )
    return m.world.memo[_VERSION_INFO]


def _system(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return _by_system(m, arguments.node, _SYSTEM)


def _uname(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node = arguments.node
    if name == "os.uname":
        exceptions.throw(m, m.platform.windows, AttributeError)
        first, rest = "sysname", "nodename release version machine"
    else:
        first, rest = "system", "node release version machine processor"
    return _named_tuple(m, {first: _by_system(m, node, _SYSTEM), **_unknown_fields(m, rest, node)}, node)


class _Description(Behaviour):
    """What `platform.platform()` gives, of which only the first word is known."""

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        words, prefix = target.memo[_FIRST_WORDS], constant(arguments.get(0))
        if name in ("lower", "upper"):
            return _description(m, tuple(getattr(word, name)() for word in words), arguments.node)
        if name == "startswith" and isinstance(prefix, str) and prefix.isalpha():
            return m.boolean(_systems_where(m, words, lambda word: word.startswith(prefix)))
        return None

    def contains(self, m: Machine, target: Object, member: Value) -> Guard | None:
        part = constant(member)
        if not isinstance(part, str):
            return None
        known = _systems_where(m, target.memo[_FIRST_WORDS], lambda word: part in word)
        return None if known is NEVER else known


def _systems_where(m: Machine, words: tuple[str, ...], test: Callable[[str], bool]) -> Guard:
    return any_of(guard for guard, word in zip(m.platform.systems.values(), words, strict=True) if test(word))


def _description(m: Machine, words: tuple[str, ...], node: Node) -> Value:
    made = assume_true(m.unknown(node))
    made.behaviour, made.memo[_FIRST_WORDS] = _Description(), words
    return made


def _matched(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """Works out a match in one of the platform's names, which are too short for any pattern to be slow."""
    pattern, subject = constant(arguments.get(0, "pattern")), arguments.get(1, "string") or NONE
    flags = arguments.get(2, "flags")
    ignores_case = isinstance(flags, External) and flags.name in ("re.I", "re.IGNORECASE")
    texts = [constant(alternative) for alternative in m.possible_values(subject)]
    is_a_test = all(isinstance(text, str) and text.lower() in _NAMES for text in texts)
    if not (is_a_test and isinstance(pattern, str) and (flags is None or ignores_case)):
        return m.either(m.atom(), handles.MATCH.opened(m, name, arguments), NONE)
    try:
        with warnings.catch_warnings(action="ignore"):
            find = getattr(
                re.compile(pattern, re.IGNORECASE if ignores_case else 0), name.removeprefix("re.")
            )
    except (re.error, OverflowError):
        return None

    def result(text: Value) -> Value:
        return handles.MATCH.opened(m, name, arguments) if find(constant(text)) else NONE

    return m.each(subject, result)


def register(knowledge: Knowledge) -> None:
    knowledge.values["sys.platform"] = partial(_by_system, texts=_SYS_PLATFORM)
    knowledge.values["os.name"] = partial(_by_system, texts=_OS_NAME)
    knowledge.values["sys.version_info"] = _version_info
    knowledge.function(_matched, *each("re.", "match search fullmatch"), topic=Topic.UNPICKLABLE)
    knowledge.function(_system, "platform.system")
    knowledge.function(_uname, "os.uname", "platform.uname")
    knowledge.function(
        lambda m, name, arguments: _description(m, _DESCRIPTION, arguments.node), "platform.platform"
    )
    for name in each("os.", "fork forkpty register_at_fork uname getuid setsid"):
        knowledge.exists_on[name] = lambda platform: ~platform.windows
    for name in ("sys.getwindowsversion", "sys.winver", "os.startfile"):
        knowledge.exists_on[name] = lambda platform: platform.windows
    knowledge.exists_on["os.sched_getaffinity"] = lambda platform: platform.linux
    for name in ("fcntl", "grp", "posix", "pwd", "resource", "termios"):
        knowledge.imports_on[name] = lambda platform: ~platform.windows
    for name in ("msvcrt", "nt", "winreg", "winsound"):
        knowledge.imports_on[name] = lambda platform: platform.windows
