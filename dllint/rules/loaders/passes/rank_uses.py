"""Whether a program does more with its rank than set itself up, pick a device and keep the others quiet.

Numbers are not followed through arithmetic, so this goes by how the code that ran uses the names of a rank.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dllint.domains import hints
from dllint.domains.loaders.ranks import SPAWNED
from dllint.flow.core.machine import Machine
from dllint.index.vocabulary import Topic
from dllint.syntax import tree as s
from dllint.syntax.outline import Definition

_SETTING_UP = ("init_process_group", "set_device", "device", "to", "cuda", "load", "barrier", "add_argument")


def may_divide_work(m: Machine, definitions: Iterable[Definition]) -> bool:
    pending = list(definitions)
    seen = set(pending)
    for definition in pending:
        uses = _Uses(m, definition)
        if uses.any_matters(m.parse(definition)):
            return True
        pending += [callee for callee in uses.callees if callee not in seen]
        seen.update(uses.callees)
    return False


class _Uses:
    def __init__(self, m: Machine, definition: Definition) -> None:
        self._m = m
        self._definition = definition
        self._given = (
            m.index.summary(definition).parameters[:1] if definition in m.world.memo.get(SPAWNED, ()) else []
        )
        # The functions that the definition hands the rank to.
        self.callees: list[Definition] = []

    def is_rank(self, word: str) -> bool:
        return word in self._given or hints.RANK.search(word) is not None

    def any_matters(self, nodes: Iterable[object]) -> bool:
        return any(map(self._matters, s.children(nodes)))

    def _matters(self, node: s.Node) -> bool:
        match node:
            case s.Assign(targets=targets) if all(self._holds_a_rank(s.last_word(t)) for t in targets):
                return False
            case s.Assign():
                return self.any_matters([node.value])
            case s.Compare(left=left, links=[(_, right)]) if self._is_plain(left) and _is_literal(right):
                return False
            case s.If(test=test) | s.Conditional(test=test) if self._is_plain(test):
                return self.any_matters([node.body, node.otherwise])
            case s.Unary(operator="not") if self._is_plain(node.value):
                return False
            case s.FunctionDef():
                return self.any_matters(node.body)
            case s.Call():
                return self._call_matters(node)
            case s.Name() | s.Attribute() | s.Subscript() if self._is_plain(node):
                return True
            case s.Return(value=value) if value and self.is_rank(self._definition.name):
                return False
        return self.any_matters(s.parts_of(node))

    def _holds_a_rank(self, name: str) -> bool:
        return self.is_rank(name) or bool(hints.DEVICE.search(name))

    def _is_plain(self, node: s.Node) -> bool:
        """Whether an expression is the rank itself."""
        return self.is_rank(s.last_word(node))

    def _call_matters(self, call: s.Call) -> bool:
        name, index = s.last_word(call), self._m.index
        target = index.resolve(self._m.project.module_of(self._definition), s.spelling(call.function))
        if isinstance(target, Definition) and target.kind == "class":
            target = next(iter(index.method(target, "__init__")), None)
        is_a_wrapper = isinstance(target, str) and index.topic_of(target) & Topic.PARALLEL
        if is_a_wrapper or name in _SETTING_UP or hints.TELLING.search(name):
            return False
        if self._is_plain(call):
            return True
        return self.any_matters([call.function, *self._unclaimed(call, target)])

    def _unclaimed(self, call: s.Call, target: object) -> Iterator[s.Node]:
        """The arguments, but for a rank that stays one in the function that gets it."""
        callee = target if isinstance(target, Definition) and target.kind == "def" else None
        names = self._m.index.summary(callee).parameters[callee.parent is not None :] if callee else []
        for position, argument in enumerate(call.arguments):
            name = argument.keyword.id if argument.keyword else "".join(names[position : position + 1])
            if callee is not None and self._is_plain(argument.value) and self._holds_a_rank(name):
                self.callees.append(callee)
            elif name != "device":
                yield argument.value


def _is_literal(node: s.Node) -> bool:
    return all(isinstance(part, s.Constant | s.Unary | s.Display) for part in s.walk([node]))
