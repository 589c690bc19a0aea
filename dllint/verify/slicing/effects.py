"""Whether a statement might change the objects of a finding, and so cure it.

A slice that left such a statement out could confirm a fault that the real program does not have.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable

from dllint.syntax.effects import MUTATORS, holder_of, is_store, is_write
from dllint.syntax.nodes import Def, Import, Parents, ancestors, last_name, parameters, statement_of, walk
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


def attributes_of_interest(marks: Iterable[ast.AST], statements: Iterable[ast.stmt]) -> set[str]:
    names = {*_LOADER_PARTS, "multiprocessing_context"}
    names.update(last_name(node) or getattr(node, "name", "") for node in marks)
    for statement in statements:
        names.update(last_name(target) for target in getattr(statement, "targets", ()))
    return names - {""}


def may_cure(nodes: Iterable[ast.AST], attributes: set[str]) -> bool:
    """By its own text, without following calls."""
    for node in walk(nodes):
        if _has_global_effect(node) or (last_name(node) in _DYNAMIC and not _is_class_name(node)):
            return True
        if is_write(node) and _attribute_in(getattr(node, "func", node)) in attributes:
            return True
    return False


def rewrites(nodes: Iterable[ast.AST], attributes: set[str], parents: Parents, causes: set[ast.stmt]) -> bool:
    """Stricter than `may_cure`, for code that is many calls away: only writes, and no constructor's own."""
    for node in nodes:
        name = last_name(node)
        target: ast.AST
        if isinstance(node, ast.Call) and name in _SETTERS:
            target = (node.args or [node.func])[0]
        elif isinstance(node, ast.Assign) and last_name(node.value) in _NAMESPACES:
            target = node.value
        elif is_write(node):
            target = node.func if isinstance(node, ast.Call) else node
            is_dynamic = any(last_name(inner) in _NAMESPACES for inner in ast.walk(target))
            if not is_dynamic and _attribute_in(target) not in {*attributes, "__class__"}:
                continue
        else:
            continue
        function = next((outer.name for outer in ancestors(node, parents) if isinstance(outer, Def)), "")
        is_own = function in ("__init__", "__post_init__") and holder_of(target) == "self"
        if not is_own and statement_of(node, parents) not in causes:
            return True
    return False


def _is_class_name(node: ast.AST) -> bool:
    """`self.__class__.__name__` only reads."""
    return isinstance(node, ast.Attribute) and node.attr == "__class__" and isinstance(node.ctx, ast.Load)


def _attribute_in(node: ast.AST) -> str:
    """`b` of `a.b`, `a.b[0]` and `a.b.append`."""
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
    def __init__(self, project: EditableProject, moves_matter: bool) -> None:
        self.project = project
        marks = list(project.marks.values())
        self.attributes = attributes_of_interest(
            marks, (statement_of(node, project.parents) for node in marks)
        )
        self._methods = MUTATORS | _MOVES if moves_matter else MUTATORS
        self._known: dict[tuple[ast.AST, bool], bool] = {}

    def is_global(self, nodes: Iterable[ast.AST]) -> bool:
        """Whether the code acts at a distance, itself or through the project's functions."""
        return any(
            _has_global_effect(node) or (isinstance(node, ast.Call) and self._callee_acts(node, False, 1))
            for node in walk(nodes)
        )

    def may_cure(self, nodes: list[ast.AST]) -> bool:
        calls = (node for node in walk(nodes) if isinstance(node, ast.Call))
        callees = [callee for call in calls for callee in self.project.definitions(last_name(call))]
        return may_cure([*nodes, *(node for node in callees if isinstance(node, Def))], self.attributes)

    def changed_by(self, statement: ast.stmt, nodes: Iterable[ast.AST]) -> set[str]:
        """The names whose objects the code may change."""
        changed: set[str] = set()
        for node in walk(nodes):
            if is_store(node):
                changed.add(holder_of(node))
            elif isinstance(node, ast.Call):
                arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
                receiver = holder_of(node.func) if isinstance(node.func, ast.Attribute) else ""
                if last_name(node) in _DYNAMIC or self._callee_acts(node, True, 1):
                    inner = walk(arguments)
                    changed |= {receiver, *(name.id for name in inner if isinstance(name, ast.Name))}
                elif last_name(node) in self._methods or self._is_for_effect(statement, node):
                    changed.add(receiver)
        return changed - {""}

    def _is_for_effect(self, statement: ast.stmt, call: ast.Call) -> bool:
        """A library's method whose result is dropped."""
        is_bare = isinstance(statement, ast.Expr) and statement.value is call
        return is_bare and not self.project.definitions(last_name(call))

    def _callee_acts(self, call: ast.Call, on_arguments: bool, depth: int) -> bool:
        callees = [node for node in self.project.definitions(last_name(call)) if isinstance(node, Def)]
        return depth <= _MAX_DEPTH and any(self._acts(callee, on_arguments, depth) for callee in callees)

    def _acts(self, function: Def, on_arguments: bool, depth: int) -> bool:
        key = (function, on_arguments)
        if key not in self._known:
            self._known[key] = False
            nodes = list(walk(function.body))
            calls = [node for node in nodes if isinstance(node, ast.Call)]
            if on_arguments:
                handed = {parameter.arg for parameter in parameters(function)} - {"self"}
                acts = (
                    may_cure(function.body, self.attributes)
                    or any(
                        is_write(node, self._methods) and holder_of(getattr(node, "func", node)) in handed
                        for node in nodes
                    )
                    or any(
                        last_name(c) in self._methods & _MOVES and holder_of(c.func) == "self" for c in calls
                    )
                    or any(last_name(call) == "add_argument" for call in calls)
                )
            else:
                acts = any(map(_has_global_effect, nodes))
            self._known[key] = acts or any(self._callee_acts(call, on_arguments, depth + 1) for call in calls)
        return self._known[key]
