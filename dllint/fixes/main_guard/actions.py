"""All that some code does besides computing values."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.main_guard.libraries import (
    DRAWS_IN_USE,
    OWN_GENERATORS,
    ActionKind,
    kind_of_function,
    kind_of_method,
)
from dllint.fixes.main_guard.provenance import NodeRef, Provenance
from dllint.syntax.effects import MUTATORS, is_store
from dllint.syntax.nodes import argument, dotted, last_name

_NO_ARGUMENTS = ast.Call(ast.Name("_"), [], [])
# A spawned process starts with its parent's, as they are by then.
INHERITED = ("os.environ", "sys.argv")
_EXISTS = ("exists", "isdir", "is_dir")


@dataclass(frozen=True)
class Action:
    """One effect of a call, a read or a store, at its place in the code."""

    kind: ActionKind
    # A library's dotted name, or a method's bare one.
    name: str
    site: NodeRef

    def __str__(self) -> str:
        node = self.site.node
        written = dotted(getattr(node, "func", node)) or self.name
        return f"`{written}` ({self.site})"


def actions_at(provenance: Provenance, site: NodeRef) -> list[Action]:
    """Returns the effects of evaluating one node, without those of the project's code that it calls."""
    module, node = site
    if isinstance(node, ast.Call):
        found = [
            replace(action, kind=_kind_in_context(provenance, action, node))
            for action in _of_call(provenance, module, node)
        ]
        return [action for action in found if action.kind is not ActionKind.PURE]
    if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        return []
    name = provenance.codebase.library_name(module, node.value if isinstance(node, ast.Subscript) else node)
    if name and is_store(node):
        return [Action(ActionKind.SETS, name, site)]
    if name == "sys.argv" and last_name(module.parent[node]) in MUTATORS:
        return [Action(ActionKind.SETS, name, site)]
    if name == "sys.stdin":
        return [Action(ActionKind.VARIES, name, site)]
    if name == "sys.stdout":
        return [Action(ActionKind.PRINTS, name, site)]
    if name in INHERITED and isinstance(node, ast.Subscript):
        return [Action(ActionKind.READS, name, site)]
    return []


def actions_applied(provenance: Provenance, site: NodeRef) -> list[Action]:
    """Returns the effects of a library's name that went into something which is called."""
    name = provenance.codebase.library_name(*site)
    if DRAWS_IN_USE.match(name):
        return [Action(ActionKind.DRAWS, name, site)]
    kind = kind_of_function(name, _NO_ARGUMENTS)
    is_function = site.module.call_of(site.node) is None and not isinstance(
        site.module.parent[site.node], ast.Attribute
    )
    # Most names that no table knows are constants.
    if is_function and kind in (ActionKind.DRAWS, ActionKind.VARIES, ActionKind.PRINTS, ActionKind.WRITES):
        return [Action(kind, name, site)]
    return []


def _of_call(provenance: Provenance, module: ParsedModule, call: ast.Call) -> Iterator[Action]:
    codebase, site = provenance.codebase, NodeRef(module, call)
    for home, callee in provenance.of(NodeRef(module, call.func)):
        names = {codebase.library_name(home, callee)}
        if isinstance(callee, ast.ClassDef):
            names = codebase.foreign_bases(home, callee)
        elif isinstance(callee, ast.Name) and names == {""} and not isinstance(callee.ctx, ast.Store):
            # It comes from `import *`, or from one of several imports.
            binders = home.binders_of(callee)
            if not binders or isinstance(binders[0], ast.alias):
                names = {home.qualified(callee) if binders else callee.id}
        elif isinstance(callee, ast.Attribute) and names == {""}:
            yield Action(kind_of_method(callee.attr, call), callee.attr, site)
        yield from (Action(kind_of_function(name, call), name, site) for name in sorted(names) if name)


def _kind_in_context(provenance: Provenance, action: Action, call: ast.Call) -> ActionKind:
    """Corrects an action's kind with what the call alone does not show."""
    module, kind = action.site.module, action.kind
    statement = module.statement(call)
    if kind is ActionKind.PRINTS and _ends_the_program(module.block(statement)[-1]):
        return ActionKind.PURE
    if last_name(call) in ("mkdir", "makedirs") and _makes_if_absent(module.parent[statement]):
        return ActionKind.MAKES_FOLDER
    if last_name(call) in _EXISTS and _makes_if_absent(statement):
        return ActionKind.PURE
    if action.name in ("os.environ.get", "os.getenv") and _gives_a_default(statement, call):
        return ActionKind.PURE
    if action.name.startswith("sys.argv.") and last_name(call) in MUTATORS:
        # A worker is handed the arguments as they are afterwards.
        return ActionKind.VARIES
    if kind is ActionKind.SEEDS:
        return kind if _is_seeded(provenance, module, call) else ActionKind.DRAWS
    if OWN_GENERATORS.fullmatch(action.name):
        return ActionKind.PURE if _is_seeded(provenance, module, call) else kind
    return (
        ActionKind.PURE
        if kind is ActionKind.DRAWS and _has_its_own_generator(provenance, module, call)
        else kind
    )


def _is_seeded(provenance: Provenance, module: ParsedModule, call: ast.Call) -> bool:
    return not _may_be_none(provenance, module, argument(call, 0, "seed"))


def _has_its_own_generator(provenance: Provenance, module: ParsedModule, call: ast.Call) -> bool:
    """Whether a draw avoids the global generators. Its own is judged where that is made."""
    given = (argument(call, None, keyword) for keyword in ("random_state", "generator"))
    if not all(_may_be_none(provenance, module, seed) for seed in given):
        return True
    if not isinstance(call.func, ast.Attribute):
        return False
    makers = provenance.of(NodeRef(module, call.func.value))
    names = [provenance.codebase.library_name(home, getattr(node, "func", node)) for home, node in makers]
    return bool(names) and all(map(OWN_GENERATORS.fullmatch, names))


def _gives_a_default(statement: ast.stmt, call: ast.Call) -> bool:
    """Whether the statement is like `os.environ["A"] = os.environ.get("A", "1")`, which can repeat."""
    if not isinstance(statement, ast.Assign) or statement.value is not call or not call.args:
        return False
    return ast.unparse(statement.targets[0]) == f"os.environ[{ast.unparse(call.args[0])}]"


def _may_be_none(provenance: Provenance, module: ParsedModule, seed: ast.expr | None) -> bool:
    if seed is None:
        return True
    for source in provenance.of(NodeRef(module, seed)):
        options = provenance.option_defaults(source)
        values = [source] if options is None else options
        if not values or any(ast.unparse(value.node) == "None" for value in values):
            return True
    return False


def _ends_the_program(statement: ast.stmt) -> bool:
    """Whether the statement exits. A main process that has workers did not come this way."""
    return isinstance(statement, ast.Expr) and last_name(statement.value) in ("exit", "quit")


def _makes_if_absent(statement: ast.AST) -> bool:
    if not isinstance(statement, ast.If) or statement.orelse or not isinstance(statement.test, ast.UnaryOp):
        return False
    made = [last_name(getattr(inner, "value", inner)) for inner in statement.body]
    return last_name(statement.test.operand) in _EXISTS and set(made) <= {"mkdir", "makedirs"}
