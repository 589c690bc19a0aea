"""What stands in the way of pickling a value, as far as its own file shows.

The interpreter's pickling walk needs a heap, which a fix does not have, and reports only what is sure.
This search shares its table of handles, and also stops at what is only suspect.
"""

from __future__ import annotations

import ast
from functools import cache
from typing import Any

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.errors import NoFix
from dllint.index.vocabulary import Registry
from dllint.syntax.effects import LIST_FILLERS
from dllint.syntax.nodes import (
    Def,
    DefinitionNode,
    arguments_of,
    defaults,
    last_name,
    parameters,
    string_in,
)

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
    """Returns the local definitions that must move for a value to pickle. Any other fault raises."""
    search = _ObstacleSearch(module)
    search.visit(value, 0)
    return search.found


@cache
def _handles() -> Registry[Any]:
    """Returns the interpreter's table of unpicklable results, which a cached run has not imported."""
    from dllint.flow.core.knowledge import Knowledge
    from dllint.libraries.stdlib import handles

    handles.register(knowledge := Knowledge())
    return knowledge.callables


def pickled_attributes(module: ParsedModule, cls: ast.ClassDef) -> list[ast.expr | None]:
    """Returns the values that a class stores on its instances, unless it has a pickling hook of its own."""
    if any(getattr(member, "name", "") in ("__getstate__", "__reduce__") for member in cls.body):
        return []
    return [module.value_of(store) for store in module.own_stores(cls)]


class _ObstacleSearch:
    def __init__(self, module: ParsedModule) -> None:
        self.module = module
        self.found: list[Movable] = []
        self._seen: set[ast.AST] = set()

    def visit(self, node: ast.AST | None, depth: int) -> None:
        if node is None or node in self._seen or depth > _MAX_DEPTH:
            return
        self._seen.add(node)
        module = self.module
        if isinstance(node, Movable):
            if isinstance(node, ast.Lambda) or not module.importable(node):
                self.found.append(node)
        elif isinstance(node, ast.Name):
            self._bindings(node, depth + 1)
            self._contents(node, depth + 1)
        elif isinstance(node, ast.Call):
            self._call(node, depth)
        elif isinstance(node, ast.GeneratorExp) or module.qualified(node) in ("sys.stdout", "sys.stderr"):
            raise NoFix("a captured value cannot be pickled")
        elif isinstance(node, ast.Subscript) and string_in(node.slice) is not None:
            # A member of an HDF5 file is as much a handle as the file.
            if self._is_hdf5_file(node.value):
                raise NoFix("a captured value is part of an open file")
        else:
            for part in parts_of(node):
                self.visit(part, depth)

    def _is_hdf5_file(self, node: ast.expr) -> bool:
        module = self.module
        calls = [value for value in (node, *module.values_of(node)) if isinstance(value, ast.Call)]
        return any(module.qualified(call.func) == "h5py.File" for call in calls)

    def _bindings(self, name: ast.Name, depth: int) -> None:
        """Visits each value that the variable is given."""
        module = self.module
        for binder in module.binders_of(name):
            if isinstance(binder, ast.alias):
                if isinstance(module.parent[binder], ast.Import):
                    raise NoFix("a captured value is a module")
            elif isinstance(binder, ast.arg):
                for argument in self._arguments(binder):
                    self.visit(argument, depth)
            else:
                self.visit(binder if isinstance(binder, DefinitionNode) else module.value_of(binder), depth)

    def _contents(self, name: ast.Name, depth: int) -> None:
        """Visits each value that is put into the variable's object."""
        module = self.module
        if module.is_self(name):
            return
        for use in module.uses(name.id, module.owner_of(name)):
            part = module.parent[use]
            if not isinstance(part, ast.Attribute | ast.Subscript) or part.value is not use:
                continue
            call = module.call_of(part)
            if isinstance(part.ctx, ast.Store):
                self.visit(module.value_of(part), depth)
            elif call and call.args and last_name(call) in LIST_FILLERS:
                self.visit(call.args[-1], depth)

    def _arguments(self, parameter: ast.arg) -> list[ast.expr]:
        """Returns a parameter's default, and what the file's own calls pass for it."""
        module = self.module
        function = module.scope[parameter]
        if not isinstance(function, Def):
            return []
        found = [default] if (default := defaults(function).get(parameter)) else []
        cls = module.class_of(function)
        position = parameters(function).index(parameter) - (1 if cls else 0)
        if position < 0:
            return found
        called = cls if cls and function.name == "__init__" else function
        for call in module.calls_by_name(called.name):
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
            for argument in arguments_of(call):
                self.visit(argument, depth)
        for callee in module.binders_of(call.func):
            if isinstance(callee, ast.ClassDef):
                self.visit(callee, depth)
                for value in pickled_attributes(module, callee):
                    self.visit(value, depth + 1)
            elif isinstance(callee, Def):
                self._result(callee, depth)

    def _result(self, function: Def, depth: int) -> None:
        module = self.module
        if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in module.own_nodes(function, ast.expr)):
            raise NoFix("a captured value is a generator")
        for found in module.own_nodes(function, ast.Return):
            self.visit(found.value, depth + 1)


def parts_of(node: ast.AST) -> list[ast.expr]:
    """Returns the expressions whose values a node's value is, or holds."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return node.elts
    if isinstance(node, ast.Dict | ast.BoolOp):
        return node.values
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.ListComp | ast.SetComp):
        return [node.elt]
    return [node.value] if isinstance(node, ast.DictComp | ast.Starred) else []
