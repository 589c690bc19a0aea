"""Python files that a program loads by their paths, as configs often are."""

from __future__ import annotations

from dllint.flow.core.knowledge import Behaviour, Knowledge, each
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import NONE, Arguments, Object, ProjectModule, Value
from dllint.flow.modules import lookups
from dllint.index.vocabulary import Topic
from dllint.libraries.configuration import locating
from dllint.syntax.tree import Node

_MODULE = Slot[Value]()


class _Spec(Behaviour):
    """A module's spec, or its loader. The module's top level runs as its names are needed."""

    def attribute(self, m: Machine, target: Object, name: str, node: Node) -> Value | None:
        return target if name == "loader" else None

    def method(self, m: Machine, target: Object, name: str, arguments: Arguments) -> Value | None:
        return {"exec_module": NONE, "load_module": target.memo[_MODULE]}.get(name)


_SPEC = _Spec()


def _module_at(m: Machine, path: Value | None, node: Node) -> Value:
    def module(alternative: Value) -> Value:
        found = locating.find(
            m, alternative, lambda file: file.endswith(".py") and bool(m.project.module(file))
        )
        if found is None:
            return m.unknown(node, gap=m.give_up("the Python file that is loaded here is not found", node))
        return ProjectModule(found)

    # A file that is added later may be the one.
    m.project.paths()
    return m.each(path or NONE, module)


def _load_source(m: Machine, name: str, arguments: Arguments) -> Value:
    return _module_at(m, arguments.get(1, "location", "path", "pathname"), arguments.node)


def _spec(m: Machine, name: str, arguments: Arguments) -> Value:
    spec = m.new(Object(), _SPEC, arguments.node)
    spec.memo[_MODULE] = _load_source(m, name, arguments)
    return spec


def _module_from_spec(m: Machine, name: str, arguments: Arguments) -> Value | None:
    spec = arguments.get(0, "spec")
    return spec.memo.get(_MODULE) if isinstance(spec, Object) else None


def _run_path(m: Machine, name: str, arguments: Arguments) -> Value:
    node = arguments.node

    def namespace(module: Value) -> Value:
        return lookups.namespace_of(m, module, node) if isinstance(module, ProjectModule) else module

    return m.each(_module_at(m, arguments.get(0, "path_name"), node), namespace)


def register(knowledge: Knowledge) -> None:
    specs = each("importlib.", "util.spec_from_file_location machinery.SourceFileLoader")
    knowledge.function(_spec, *specs, topic=Topic.LOOKUP)
    knowledge.function(_module_from_spec, "importlib.util.module_from_spec")
    knowledge.function(_load_source, "imp.load_source", topic=Topic.LOOKUP)
    knowledge.function(_run_path, "runpy.run_path", topic=Topic.LOOKUP)
