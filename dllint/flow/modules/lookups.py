"""Finding a module, or something in one, by a name that is a value: `import_module`, `globals()`, `eval`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence

from dllint.flow import attributes, containers, iteration, scopes, text
from dllint.flow.core.conditions import equals
from dllint.flow.core.guards import ALWAYS, NEVER
from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import (
    MISSING,
    NONE,
    Alternative,
    Arguments,
    Class,
    Const,
    Elements,
    External,
    Object,
    ProjectModule,
    Symbol,
    Value,
    settled,
    usual_text,
)
from dllint.index.module import Module
from dllint.index.vocabulary import Topic
from dllint.syntax.outline import Definition
from dllint.syntax.tree import Node

MAX_CANDIDATES = 6
_MAX_SPELLINGS = 4
# Why an unknown that is plain data has no known value.
REASON = Slot[str](is_distinctive=True, is_minor=True)
# On an unknown: it is the result of a lookup by name.
IS_LOOKED_UP = Slot[bool]()
# On the world: some name that was looked up is not known, so code may have gone unseen.
IS_BLOCKED = Slot[bool]()

# On the world: what was tried for names that the user might give.
_CANDIDATES = Slot[list[Value]]()
_MODULE = Slot[Value]()
_DOTTED = re.compile(r"[^\W\d]\w*(?:[.:][^\W\d]\w*)*")


def by_name(
    m: Machine,
    key: Value,
    find: Callable[[str], Value],
    node: Node,
    candidates: Callable[[str | None], Sequence[str]] = lambda name: (),
) -> Value:
    """What `find` gives for the key's usual text, and for the few other names that the user may give."""

    def found(alternative: Value) -> Value:
        default = usual_text(alternative)
        others = () if isinstance(settled(alternative), Const) else candidates(default)
        are_few = len(others) <= MAX_CANDIDATES
        names = [*dict.fromkeys(filter(None, (default, *(others if are_few else ()))))]
        if are_few and not names:
            return unknown_name(m, alternative, node)
        last = Const(names.pop()) if are_few else _untried(m, node)
        picks: list[Alternative] = []
        taken = NEVER
        for name in names:
            picks.append((equals(m, alternative, name) & ~taken, Const(name)))
            taken |= picks[-1][0]
        chosen = m.choice([*picks, (~taken, last)])

        def tried(name: Value) -> Value:
            if not isinstance(name, Const):
                return name
            value = find(name.value)
            if name.value != default:
                m.world.memo.setdefault(_CANDIDATES, []).extend(m.possible_values(value))
            return value

        return m.each(chosen, tried)

    # A key with many alternatives is the variable of a loop that runs once, and is no one name.
    return m.each(key, found) if len(m.possible_values(key)) <= _MAX_SPELLINGS else unknown_name(m, key, node)


def is_a_candidate(m: Machine, cls: Class) -> bool:
    """Whether a class, or its module, was tried for a name that the program is not seen to give."""
    path = cls.scope.module.path
    return any(
        found is cls or (isinstance(found, ProjectModule) and found.path == path)
        for found in m.world.memo.get(_CANDIDATES, ())
    )


def _untried(m: Machine, node: Node) -> Symbol:
    m.world.memo[IS_BLOCKED] = True
    reason = f"an option chooses it among more definitions than the limit of {MAX_CANDIDATES}"
    return _not_found(m, reason, node)


def _not_found(m: Machine, reason: str, node: Node) -> Symbol:
    found = m.unknown(node, gap=m.give_up(reason, node))
    found.memo[IS_LOOKED_UP] = True
    return found


def unknown_name(m: Machine, key: Value, node: Node) -> Symbol:
    m.world.memo[IS_BLOCKED] = True
    source = key
    while isinstance(source, Symbol) and REASON not in source.memo and source.parent:
        source = source.parent[0]
    reason = source.memo.get(REASON) if isinstance(source, Object) else None
    because = f", as {reason}" if reason else ""
    return _not_found(m, f"it is looked up by a name that is not known{because}", node)


def siblings(m: Machine, owner: Value, key: Value, default: str | None) -> list[str]:
    """The definitions of a module that the key could name in place of its default."""
    module = m.project.module(owner.path) if isinstance(owner, ProjectModule) else None
    if module is None:
        return []
    names = [*module.by_name, *(name for name, binding in module.imported.items() if binding.level)]
    public = [name for name in names if not name.startswith("_") and _could_be(key, name)]
    if len(public) > 4 * MAX_CANDIDATES:
        # Too many to sort into kinds.
        return public
    kinds = {
        name: _kind(m, found)
        for name in public
        if isinstance(found := m.index.resolve(module, name), Definition)
    }
    if default:
        return [name for name, kind in kinds.items() if kind == kinds.get(default)]
    if datasets := [name for name, (_, topic, _) in kinds.items() if topic & Topic.DATASET]:
        return datasets
    return list(kinds) if len(set(kinds.values())) == 1 else []


def _kind(m: Machine, definition: Definition) -> tuple[str, Topic, int]:
    return definition.kind, m.index.topic_of(definition), len(m.index.summary(definition).parameters)


def _could_be(key: Value, name: str) -> bool:
    """Whether the name has the constant parts of a key that is put together."""
    known = text.fragments(key) if usual_text(key) is None else ""
    return (
        "{}" not in known or re.fullmatch(".*".join(map(re.escape, known.split("{}", 3))), name) is not None
    )


def _importers(m: Machine) -> list[Module]:
    """The program's search path starts at its script, but the code that imports may have its own."""
    return [m.root.module, m.frame.scope.module]


def _module_path(m: Machine, dotted: str) -> str | None:
    paths = (m.project.imports.resolve(module.path, dotted) for module in _importers(m))
    return next(filter(None, paths), None)


def locate(m: Machine, dotted: str, node: Node) -> Value:
    """What a name such as `package.module.Class.method` means."""
    if not _DOTTED.fullmatch(dotted):
        return m.unknown(node, gap=m.give_up(f"`{dotted}` is no dotted name", node))
    parts = re.split("[.:]", dotted)
    if parts[0] == "__main__" and m.script is not None:
        return _within(m, ProjectModule(m.script.module.path), parts[1:], node)
    for count in range(len(parts), 0, -1):
        path = _module_path(m, ".".join(parts[:count]))
        if path is not None and (count == len(parts) or path.endswith(".py")):
            return _within(m, ProjectModule(path), parts[count:], node)
    return External(".".join(parts))


def _within(m: Machine, value: Value, names: Sequence[str], node: Node) -> Value:
    for name in names:
        value = attributes.get_attribute(m, value, name, node)
    return value


def located(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """The handler of a call that takes a dotted name."""
    node = arguments.node
    return by_name(m, arguments.get(0, "path", "name") or NONE, lambda dotted: locate(m, dotted, node), node)


def _import_module(m: Machine, name: str, arguments: Arguments) -> Value | None:
    key, node = arguments.get(0, "name") or NONE, arguments.node
    here = m.frame.scope.module.path
    package = usual_text(arguments.get(1, "package")) if name.endswith("import_module") else None
    gives_the_top = name.endswith("__import__") and arguments.get(3, "fromlist") is None

    def find(dotted: str) -> Value:
        rest = dotted.lstrip(".")
        if rest == dotted:
            return locate(m, dotted.partition(".")[0] if gives_the_top else dotted, node)
        start = (package and _module_path(m, package)) or here
        start = start if start.endswith(".py") else os.path.join(start, "__init__.py")
        path = m.project.imports.resolve(start, rest, len(dotted) - len(rest))
        return (
            ProjectModule(path) if path else m.unknown(node, gap=m.give_up(f"`{dotted}` is not found", node))
        )

    def candidates(default: str | None) -> list[str]:
        prefix, dot, _ = text.fragments(key).rpartition(".")
        found = find(prefix or dot) if dot and "{}" not in prefix and not default else None
        names = m.project.imports.submodules(found.path) if isinstance(found, ProjectModule) else []
        return [dotted for inner in names if _could_be(key, dotted := prefix + dot + inner)]

    return by_name(m, key, find, node, candidates)


def _eval(m: Machine, name: str, arguments: Arguments) -> Value | None:
    node = arguments.node

    def find(code: str) -> Value:
        if not _DOTTED.fullmatch(code):
            return m.unknown(node, gap=m.give_up("`eval` is given more than a name", node))
        first, *rest = code.split(".")
        return _within(m, scopes.lookup(m, first, node), rest, node)

    return by_name(m, arguments.get(0) or NONE, find, node)


def imported_module(m: Machine, key: Value, node: Node) -> Value:
    """An entry of `sys.modules`."""
    top = m.frame.scope.top
    if m.possible_values(key) == m.possible_values(top.variables["__name__"]):
        return ProjectModule(top.module.path)
    return by_name(m, key, lambda dotted: locate(m, dotted, node), node)


class _Namespace(Behaviour):
    """A module's `__dict__`."""

    def item(self, m: Machine, target: Object, key: Value, node: Node) -> Value | None:
        module = target.memo[_MODULE]
        if isinstance(module, External) and usual_text(key) is None:
            return External(f"{module.name}.__dict__")
        return by_name(
            m,
            key,
            lambda name: attributes.get_attribute(m, module, name, node),
            node,
            lambda default: siblings(m, module, key, default),
        )

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        owner, node = target.memo[_MODULE], arguments.node
        if name == "get" and arguments.positional:
            return self.item(m, target, arguments.positional[0], node)
        module = m.project.module(owner.path) if isinstance(owner, ProjectModule) else None
        if name != "items" or module is None:
            return None

        def produce(at: Node) -> Elements:
            members = [(key, scopes.module_member(m, module.path, key)) for key in module.by_name]
            pairs = [
                containers.new_tuple(m, [Const(key, at), value], at)
                for key, value in members
                if value is not MISSING
            ]
            return Elements([(ALWAYS, pair) for pair in pairs], are_configured=True)

        return iteration.new_iterator(m, "dict_items", node, produce)


_NAMESPACE = _Namespace()


def namespace_of(m: Machine, module: Value, node: Node) -> Object:
    made = m.new(Object(), _NAMESPACE, node)
    made.memo[_MODULE] = module
    return made


def _globals(m: Machine, name: str, arguments: Arguments) -> Value | None:
    return namespace_of(m, ProjectModule(m.frame.scope.module.path), arguments.node)


def register(knowledge: Knowledge) -> None:
    knowledge.function(_import_module, "importlib.import_module", "builtins.__import__", topic=Topic.LOOKUP)
    knowledge.function(located, *each("", "pydoc.locate pkgutil.resolve_name"), topic=Topic.LOOKUP)
    knowledge.function(_eval, "builtins.eval")
    knowledge.function(_globals, "builtins.globals", topic=Topic.LOOKUP)
    knowledge.function(lambda m, name, arguments: arguments.get(0), "importlib.reload")
