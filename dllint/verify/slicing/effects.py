"""Whether a statement might change the objects of a finding, and so cure it.

A slice that left such a statement out could confirm a fault that the real program does not have.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable

from dllint.syntax.effects import LIKELY, MUTATORS, changes_variable, holder_of, is_store, is_write
from dllint.syntax.nodes import (
    Def,
    Import,
    Parents,
    ancestors,
    arguments_of,
    last_name,
    parameters,
    statement_of,
    walk,
)
from dllint.syntax.scopes import Scopes
from dllint.verify.slicing.project import EditableProject

# These change how things are pickled, found or placed, without touching the things.
_GLOBAL_EFFECTS = frozenset(
    "copyreg ForkingPickler reduction set_start_method globals managers Manager set_default_device "  # noqa: SIM905
    "set_default_tensor_type set_default_dtype set_sharing_strategy __qualname__ __module__ environ".split()
)
_SETTERS = ("setattr", "delattr", "__setattr__", "__delattr__")
_NAMESPACES = ("vars", "__dict__")
_DYNAMIC = frozenset((*_SETTERS, *_NAMESPACES, "__class__"))
_MOVES = frozenset(("to", "cuda", "cpu", "float", "double", "half"))
_LOADER_PARTS = ("dataset", "collate_fn", "worker_init_fn", "num_workers", "transform", "transforms")
_MAX_DEPTH = 4


def attributes_of_interest(marks: Iterable[ast.AST], parents: Parents) -> set[str]:
    """Returns the names of the attributes through which the finding's objects may be changed."""
    names = {*_LOADER_PARTS, "multiprocessing_context"}
    for node in marks:
        names.add(last_name(node) or getattr(node, "name", ""))
        names.update(map(last_name, getattr(statement_of(node, parents), "targets", ())))
    return names - {""}


def may_cure(nodes: Iterable[ast.AST], attributes: set[str]) -> bool:
    """Whether some code may change one of the attributes, going by its own text alone."""
    for node in walk(nodes):
        if _has_global_effect(node) or (last_name(node) in _DYNAMIC and not _is_class_name(node)):
            return True
        if is_write(node) and _attribute_in(getattr(node, "func", node)) in attributes:
            return True
    return False


def rewrites(nodes: Iterable[ast.AST], attributes: set[str], parents: Parents, causes: set[ast.stmt]) -> bool:
    """Whether any node writes one of the attributes, other than the causes and a constructor on its `self`.

    This is stricter than `may_cure`, as it is for code that is many calls away.
    """
    for node in nodes:
        target = _written_by(node, attributes)
        if target is None:
            continue
        function = next((outer.name for outer in ancestors(node, parents) if isinstance(outer, Def)), "")
        is_own = function in ("__init__", "__post_init__") and holder_of(target) == "self"
        if not is_own and statement_of(node, parents) not in causes:
            return True
    return False


def _written_by(node: ast.AST, attributes: set[str]) -> ast.AST | None:
    """Returns the expression through which the node may write one of the attributes."""
    if isinstance(node, ast.Call) and last_name(node) in _SETTERS:
        return node.args[0] if node.args else node.func
    if isinstance(node, ast.Assign) and last_name(node.value) in _NAMESPACES:
        return node.value
    if not is_write(node):
        return None
    target = node.func if isinstance(node, ast.Call) else node
    is_dynamic = any(last_name(inner) in _NAMESPACES for inner in ast.walk(target))
    return target if is_dynamic or _attribute_in(target) in {*attributes, "__class__"} else None


def _is_class_name(node: ast.AST) -> bool:
    """Whether the node only reads an object's class, as in `self.__class__.__name__`."""
    return isinstance(node, ast.Attribute) and node.attr == "__class__" and isinstance(node.ctx, ast.Load)


def _attribute_in(node: ast.AST) -> str:
    """Returns the `b` of `a.b`, `a.b[0]` or `a.b.append`."""
    if isinstance(node, ast.Attribute) and node.attr in MUTATORS:
        node = node.value
    while isinstance(node, ast.Subscript):
        node = node.value
    return node.attr if isinstance(node, ast.Attribute) else ""


def _has_global_effect(node: ast.AST) -> bool:
    if isinstance(node, Import):
        return "multiprocessing.managers" in ast.unparse(node) or any(
            a.name == "managers" for a in node.names
        )
    if isinstance(node, ast.Subscript) and is_store(node):
        return last_name(node.value) in ("modules", "environ", "globals")
    if is_store(node):
        return last_name(node) in _GLOBAL_EFFECTS or "sys.modules" in ast.unparse(node)
    if isinstance(node, ast.Call):
        words = set(ast.unparse(node.func).replace("(", ".").split("."))
        if "environ" in words and words.isdisjoint(MUTATORS):
            return False
        return not words.isdisjoint(_GLOBAL_EFFECTS - {"__qualname__", "__module__"})
    return False


class Effects:
    """What statements do to the finding's objects, through the functions that their calls name."""

    def __init__(self, project: EditableProject, moves_matter: bool) -> None:
        self.project = project
        self.attributes = attributes_of_interest(project.marks.values(), project.parents)
        self._methods = MUTATORS | _MOVES if moves_matter else MUTATORS
        self._known: dict[tuple[ast.AST, bool], bool] = {}

    def is_global(self, nodes: Iterable[ast.AST]) -> bool:
        """Whether the code acts at a distance, itself or through the project's functions."""
        return any(
            _has_global_effect(node)
            or (isinstance(node, ast.Call) and self._callee_acts(node, on_arguments=False))
            for node in walk(nodes)
        )

    def may_cure(self, nodes: list[ast.AST]) -> bool:
        calls = (node for node in walk(nodes) if isinstance(node, ast.Call))
        callees = [callee for call in calls for callee in self.project.definitions(last_name(call))]
        return may_cure([*nodes, *(node for node in callees if isinstance(node, Def))], self.attributes)

    def changed_by(self, statement: ast.stmt, nodes: Iterable[ast.AST]) -> set[str]:
        """Returns the names whose objects the code may change."""
        changed: set[str] = set()
        for node in walk(nodes):
            if is_store(node):
                changed.add(holder_of(node))
            elif isinstance(node, ast.Call):
                receiver = holder_of(node.func) if isinstance(node.func, ast.Attribute) else ""
                if last_name(node) in _DYNAMIC or self._callee_acts(node, on_arguments=True):
                    inner = walk(arguments_of(node))
                    changed |= {receiver, *(name.id for name in inner if isinstance(name, ast.Name))}
                elif last_name(node) in self._methods or self._is_for_effect(statement, node):
                    changed.add(receiver)
        return changed - {""}

    def _is_for_effect(self, statement: ast.stmt, call: ast.Call) -> bool:
        """Whether the call is of a library's method, and its result is dropped."""
        is_bare = isinstance(statement, ast.Expr) and statement.value is call
        return is_bare and not self.project.definitions(last_name(call))

    def _callee_acts(self, call: ast.Call, on_arguments: bool, depth: int = 1) -> bool:
        callees = [node for node in self.project.definitions(last_name(call)) if isinstance(node, Def)]
        return depth <= _MAX_DEPTH and any(self._acts(callee, on_arguments, depth) for callee in callees)

    def _acts(self, function: Def, on_arguments: bool, depth: int) -> bool:
        """Whether a function, or one that it calls, changes its arguments or else acts at a distance."""
        key = (function, on_arguments)
        if key not in self._known:
            self._known[key] = False
            nodes = list(walk(function.body))
            acts = self._changes_arguments(function) if on_arguments else any(map(_has_global_effect, nodes))
            calls = (node for node in nodes if isinstance(node, ast.Call))
            self._known[key] = acts or any(self._callee_acts(call, on_arguments, depth + 1) for call in calls)
        return self._known[key]

    def _changes_arguments(self, function: Def) -> bool:
        scopes = Scopes(ast.Module([function], []))
        handed = {parameter.arg for parameter in parameters(function)} - {"self"}
        if any(changes_variable(scopes, function, name, LIKELY) for name in handed):
            return True
        for call in (node for node in walk(function.body) if isinstance(node, ast.Call)):
            moves = last_name(call) in self._methods & _MOVES and holder_of(call.func) in {*handed, "self"}
            if moves or last_name(call) == "add_argument":
                return True
        return may_cure(function.body, self.attributes)
