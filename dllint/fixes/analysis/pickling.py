"""What stands in the way of pickling a value, as far as its own file shows."""

from __future__ import annotations

import ast
from functools import cache
from typing import Any

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.errors import NoFix
from dllint.index.vocabulary import Registry
from dllint.syntax.nodes import Def, DefinitionNode, defaults, last_name, nodes, parameters

Movable = ast.Lambda | DefinitionNode

# Reasons to withhold a fix that are too vague for a finding: a whole module, or a last name alone.
_SUSPECT_MODULES = ("threading.", "queue.", "csv.", "hashlib.", "weakref.", "concurrent.", "itertools.")
_SUSPECT_NAMES = frozenset(
    """SummaryWriter TemporaryFile NamedTemporaryFile mmap memoryview Pool Popen scandir Struct tqdm
    SystemRandom iterdir rglob iglob""".split()  # noqa: SIM905
)
_KEEPS_ITS_ARGUMENTS = ("partial", "defaultdict", "dict", "map", "filter", "zip", "enumerate", "iter")
_MAX_DEPTH = 6


def obstacles(module: ParsedModule, value: ast.AST) -> list[Movable]:
    """The local definitions that must move for the value to pickle. Raises `NoFix` if more is wrong."""
    search = _Search(module)
    search.visit(value, 0)
    return search.found


@cache
def _handles() -> Registry[Any]:
    """The interpreter's table of calls whose results cannot be pickled. A cached run has not imported it."""
    from dllint.flow.core.knowledge import Knowledge
    from dllint.libraries.stdlib import handles

    handles.register(knowledge := Knowledge())
    return knowledge.callables


def has_pickling_hook(cls: ast.ClassDef) -> bool:
    return any(getattr(member, "name", "") in ("__getstate__", "__reduce__") for member in cls.body)


class _Search:
    def __init__(self, module: ParsedModule) -> None:
        self.module = module
        self.found: list[Movable] = []
        self._seen: set[ast.AST] = set()

    def visit(self, node: ast.AST | None, depth: int) -> None:
        if node is None or node in self._seen or depth > _MAX_DEPTH:
            return
        self._seen.add(node)
        if isinstance(node, Movable):
            if isinstance(node, ast.Lambda) or not self.module.importable(node):
                self.found.append(node)
        elif isinstance(node, ast.Name):
            self._variable(node, depth)
        elif isinstance(node, ast.Call):
            self._call(node, depth)
        elif isinstance(node, ast.GeneratorExp) or self.module.qualified(node) in (
            "sys.stdout",
            "sys.stderr",
        ):
            raise NoFix("a captured value cannot be pickled")
        elif isinstance(node, ast.Subscript) and isinstance(getattr(node.slice, "value", None), str):
            # A member of an HDF5 file is as much a handle as the file.
            if any(self.module.qualified(call.func) == "h5py.File" for call in self._calls(node.value)):
                raise NoFix("a captured value is part of an open file")
        else:
            for part in parts_of(node):
                self.visit(part, depth)

    def _calls(self, node: ast.expr) -> list[ast.Call]:
        module = self.module
        values = map(module.value_of, module.binders_of(node)) if isinstance(node, ast.Name) else [node]
        return [value for value in values if isinstance(value, ast.Call)]

    def _variable(self, name: ast.Name, depth: int) -> None:
        module = self.module
        for binder in module.binders_of(name):
            if isinstance(binder, ast.alias):
                if isinstance(module.parent[binder], ast.Import):
                    raise NoFix("a captured value is a module")
            elif isinstance(binder, ast.arg):
                for argument in self._arguments(binder):
                    self.visit(argument, depth + 1)
            else:
                self.visit(
                    binder if isinstance(binder, DefinitionNode) else module.value_of(binder), depth + 1
                )
        for use in module.uses(name.id, module.owner_of(name)):
            part = module.parent[use]
            if (
                isinstance(part, ast.Attribute | ast.Subscript)
                and part.value is use
                and not module.is_self(use)
            ):
                call = module.call_of(part)
                if isinstance(part.ctx, ast.Store):
                    self.visit(module.value_of(part), depth + 1)
                elif call and call.args and last_name(call) in ("append", "extend", "insert"):
                    self.visit(call.args[-1], depth + 1)

    def _arguments(self, parameter: ast.arg) -> list[ast.expr]:
        """Its default, and what the file's own calls pass for it."""
        module = self.module
        function = module.scope[parameter]
        if not isinstance(function, Def):
            return []
        cls = module.class_of(function)
        called = cls.name if cls and function.name == "__init__" else function.name
        position = parameters(function).index(parameter) - (cls is not None)
        found = [default] if (default := defaults(function).get(parameter)) else []
        for callee in module.names.get(called, ()):
            if position >= 0 and (call := module.call_of(callee)):
                found += call.args[position : position + 1]
                found += [keyword.value for keyword in call.keywords if keyword.arg == parameter.arg]
        return found

    def _call(self, call: ast.Call, depth: int) -> None:
        module = self.module
        qualified, name = module.qualified(call.func), last_name(call.func)
        is_view = name in ("keys", "values", "items") and not call.args
        is_part = name in ("begin", "cursor") and isinstance(call.func, ast.Attribute)
        is_suspect = is_view or is_part or qualified.startswith(_SUSPECT_MODULES) or name in _SUSPECT_NAMES
        if is_suspect or _handles().get(qualified):
            raise NoFix(f"a captured value comes from `{name}`")
        if name in _KEEPS_ITS_ARGUMENTS or name.lstrip("_")[:1].isupper():
            for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
                self.visit(argument, depth)
        for callee in module.binders_of(call.func) if isinstance(call.func, ast.Name) else ():
            if isinstance(callee, ast.ClassDef):
                self.visit(callee, depth)
                for store in [] if has_pickling_hook(callee) else module.own_stores(callee):
                    self.visit(module.value_of(store), depth + 1)
            elif isinstance(callee, Def):
                self._result(callee, depth)

    def _result(self, function: Def, depth: int) -> None:
        yields = [*nodes(function, ast.Yield), *nodes(function, ast.YieldFrom)]
        if any(self.module.scope[found] is function for found in yields):
            raise NoFix("a captured value is a generator")
        for found in nodes(function, ast.Return):
            if self.module.scope[found] is function:
                self.visit(found.value, depth + 1)


def parts_of(node: ast.AST) -> list[ast.expr]:
    """The expressions whose values this one's value is, or holds."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return node.elts
    if isinstance(node, ast.Dict | ast.BoolOp):
        return node.values
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.ListComp | ast.SetComp):
        return [node.elt]
    return [node.value] if isinstance(node, ast.DictComp | ast.Starred) else []
