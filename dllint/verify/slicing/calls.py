"""Finds the calls that lead to a function, and writes one where there is none."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from dllint.syntax.nodes import (
    Def,
    alias_name,
    ancestors,
    defaults,
    is_static,
    last_name,
    nodes,
    parameters,
    parents_in,
    positional_parameters,
    statement_of,
    statements_in,
)
from dllint.syntax.scopes import read_by
from dllint.verify.slicing.project import EditableProject
from dllint.verify.syntax import EditableModule, replace_node, statement

WORKER_COUNT = re.compile(r"worker|n_?cpu|n_?jobs|threads|n_?procs?$", re.IGNORECASE)
_LIGHTNING_STAGES = {"test_dataloader": "test", "predict_dataloader": "predict"}


def callers_of(function: Def | ast.ClassDef, project: EditableProject) -> list[ast.Call]:
    """Returns the calls that may be of a function, the likeliest first. Files off the trail come second.

    Names alone decide, since a wrong guess only costs a script that does not reach the finding.
    """
    return _callers_in(project.trail_sources, function, project) or _callers_in(
        project.users_of(function), function, project
    )


def _callers_in(
    sources: list[EditableModule], function: Def | ast.ClassDef, project: EditableProject
) -> list[ast.Call]:
    marks = set(project.marks.values())

    def closeness(call: ast.Call) -> tuple[bool, int]:
        scope = project.scope_of(call)
        on_trail = any(node in marks for node in ast.walk(call))
        return on_trail, sum(project.scope_of(node) is scope for node in marks)

    found = [call for source in sources for call in _calls_of(function, source.tree, project)]
    outside = [call for call in found if function not in ancestors(call, project.parents)]
    return sorted(outside, key=closeness, reverse=True)


def _calls_of(function: Def | ast.ClassDef, tree: ast.Module, project: EditableProject) -> Iterator[ast.Call]:
    owner = project.parents[function]
    names = _called_as(function, owner, tree)
    # A function of the same name in the caller's file is the one that is meant.
    namesakes = [node for node in project.definitions(function.name) if node in tree.body]
    is_shadowed = isinstance(owner, ast.Module) and bool(namesakes) and function not in namesakes
    for call in nodes(tree, ast.Call):
        name = last_name(call)
        if name not in names:
            if name == function.name == "__init__" and call in project.marks.values():
                yield call
            continue
        needs_a_dot = is_shadowed or (isinstance(owner, ast.ClassDef) and name == function.name)
        if isinstance(call.func, ast.Attribute) or not needs_a_dot:
            yield call


def _called_as(function: Def | ast.ClassDef, owner: ast.AST, tree: ast.Module) -> set[str]:
    """Returns the last names by which a file may call the function."""
    if isinstance(owner, ast.ClassDef) and function.name == "__init__":
        return _spellings(owner.name, tree)
    names = _spellings(function.name, tree)
    if isinstance(owner, ast.ClassDef) and function.name in ("forward", "__call__"):
        names |= _instances(tree, _spellings(owner.name, tree))
    return names


def _spellings(name: str, tree: ast.Module) -> set[str]:
    return {name, *(alias_name(alias) for alias in nodes(tree, ast.alias) if alias.name == name)}


def _instances(tree: ast.AST, classes: set[str]) -> set[str]:
    """Returns the names that are assigned something made by one of the classes."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and any(
            last_name(inner) in classes for inner in ast.walk(node.value)
        ):
            names |= {last_name(target) for target in node.targets}
    return names - {""}


def blank_unused_arguments(call: ast.Call, function: Def, needed: set[str], is_method: bool) -> None:
    positional = positional_parameters(function)
    if is_method and not is_static(function):
        if ast.unparse(call.func).endswith(".__init__") and not ast.unparse(call.func).startswith("super("):
            return
        positional = positional[1:]
    for index, (parameter, argument) in enumerate(zip(positional, call.args, strict=False)):
        if isinstance(argument, ast.Starred):
            break
        if parameter.arg not in needed:
            call.args[index] = ast.Constant(None)
    unused = {parameter.arg for parameter in parameters(function)} - needed
    for keyword in call.keywords:
        if keyword.arg in unused:
            keyword.value = ast.Constant(None)


def arguments_for(function: Def, is_method: bool, given: dict[str, object] | None = None) -> str:
    """Writes stand-ins for the parameters that have no default, and workers where a count is asked for."""
    arguments = function.args
    positional = positional_parameters(function)
    if is_method and not is_static(function):
        positional = positional[1:]
    parts = []
    for parameter in [*positional, *arguments.kwonlyargs]:
        default = defaults(function).get(parameter)
        is_count = WORKER_COUNT.search(parameter.arg) and not re.search("init|persist", parameter.arg)
        if given and parameter.arg in given:
            value = repr(given[parameter.arg])
        elif is_count and (default is None or ast.unparse(default) in ("0", "None")):
            value = "2"
        elif default is None:
            value = "0" if "rank" in parameter.arg or parameter.arg == "gpu" else "ABSENT"
        else:
            continue
        parts.append(value if parameter in arguments.posonlyargs else f"{parameter.arg}={value}")
    if arguments.kwarg and _passes_on_to_loader(function, arguments.kwarg.arg):
        parts.append("num_workers=2")
    return ", ".join(parts)


def _passes_on_to_loader(function: Def, keywords: str) -> bool:
    if "num_workers" in ast.unparse(function):
        return False
    calls = [call for call in nodes(function, ast.Call) if "Loader" in last_name(call)]
    return any(
        keywords in read_by(item.value for item in call.keywords if item.arg is None) for call in calls
    )


def construction_of(
    cls: ast.ClassDef, project: EditableProject, given: dict[str, object] | None = None
) -> str:
    init = _method(cls, "__init__", project)
    if init is None:
        fields = [own for own in cls.body if isinstance(own, ast.AnnAssign) and own.value is None]
        return f"{cls.name}({', '.join('ABSENT' for _ in fields if cls.decorator_list)})"
    return f"{cls.name}({arguments_for(init, True, given)})"


def _method(cls: ast.ClassDef, name: str, project: EditableProject, depth: int = 0) -> Def | None:
    own = next((node for node in cls.body if isinstance(node, Def) and node.name == name), None)
    bases = [base for node in cls.bases for base in project.definitions(last_name(node)) if base is not cls]
    inherited = (_method(base, name, project, depth + 1) for base in bases if isinstance(base, ast.ClassDef))
    return own or (next(filter(None, inherited), None) if depth < 8 else None)


def write_call(function: Def, project: EditableProject, given: dict[str, object] | None = None) -> ast.Call:
    """Adds a call of a function that nothing in sight calls."""
    owner = project.parents[function]
    if not isinstance(owner, ast.ClassDef):
        # A command-line library's decorator would read the real command line.
        function.decorator_list.clear()
        text = f"{function.name}({arguments_for(function, False, given)})"
        return _last_call(insert_after(function, [text], project))
    if function.name == "__init__":
        return _last_call(insert_after(owner, [construction_of(owner, project, given)], project))
    lines = [f"instance = {construction_of(owner, project)}"]
    setup = _method(owner, "setup", project)
    if setup is not None and setup is not function:
        stage = _LIGHTNING_STAGES.get(function.name, "fit")
        lines.append(f"instance.setup({arguments_for(setup, True, {'stage': stage})})")
    lines.append(f"instance.{function.name}({arguments_for(function, True, given)})")
    written = insert_after(owner, lines, project)
    project.wanted += written
    return _last_call(written)


def _last_call(statements: list[ast.stmt]) -> ast.Call:
    last = statements[-1]
    assert isinstance(last, ast.Expr) and isinstance(last.value, ast.Call)
    return last.value


def insert_after(definition: ast.stmt, lines: list[str], project: EditableProject) -> list[ast.stmt]:
    """Adds lines after a definition. At module level they go last, under a main guard of their own."""
    new = [statement(line) for line in lines]
    scope = project.scope_of(definition)
    while isinstance(project.parents[definition], ast.ClassDef):
        definition = statement_of(project.parents[definition], project.parents)
    if isinstance(scope, ast.Module):
        guard = main_guard(new)
        scope.body.append(guard)
        project.parents |= {guard: scope, **parents_in(guard)}
    else:
        # What a nested function reads may be assigned after its definition.
        block = [
            own for own in statements_in(scope.body) if project.parents[own] is project.parents[definition]
        ]
        last = block[-1]
        ordered = [*new, last] if isinstance(last, ast.Return) else [last, *new]
        replace_node(last, ordered, project.parents)
    return new


def main_guard(body: list[ast.stmt]) -> ast.If:
    guard: ast.If = statement('if __name__ == "__main__": pass')
    guard.body = body
    return guard
