"""Where a script may hand its code to a process that is no loader's worker."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from dllint.fixes.main_guard.libraries import ActionKind, kind_of_function
from dllint.fixes.main_guard.provenance import NodeRef
from dllint.fixes.main_guard.script import ScriptAnalysis
from dllint.syntax.nodes import Function, arguments_of, is_main_guard, last_name, nodes

_STARTS = re.compile(
    r"Pool|\w*Process|ProcessPool\w*|Parallel|spawn|start_processes|process_map|\w+_launcher"
)
_ASKS_FOR_PROCESSES = ("num_proc", "n_jobs", "processes", "nprocs")
_SUBMITS = re.compile(r"\w*map\w*|\w*apply\w*|submit|filter|run_in_executor|delayed")


def handovers(script: ScriptAnalysis) -> Iterator[ast.AST]:
    """Yields the calls whose arguments may run in another process, and the classes that are one."""
    module, codebase = script.module, script.codebase
    has_processes = any(map(_is_start, _calls_behind(script, script.site(module.tree))))
    for call in nodes(module.tree, ast.Call):
        library = codebase.library_name(module, call.func)
        callee = codebase.definition(module, call.func)
        if library and kind_of_function(library, call) is not ActionKind.UNKNOWN:
            continue
        may_submit = has_processes and not callee and _SUBMITS.fullmatch(last_name(call))
        if may_submit or _STARTS.fullmatch(last_name(call)):
            yield call
        elif library:
            yield from _functions_given(script, call)
        elif callee and callee[0] is not module:
            calls = _calls_behind(script, NodeRef(*callee))
            if any(_is_start(found) or last_name(found).endswith("Loader") for found in calls):
                yield call
    for cls in module.classes:
        if any(map(_STARTS.fullmatch, map(last_name, cls.bases))):
            yield cls


def starts_processes(script: ScriptAnalysis, senders: list[ast.AST], flagged: ast.stmt) -> Iterator[ast.stmt]:
    """Yields the other statements of the script that may start a pool, or a loader's workers."""
    module = script.module
    for statement in module.tree.body:
        summary = script.in_main(statement)
        calls = [node for _, node in summary.code.sites if isinstance(node, ast.Call)]
        if any(map(_is_start, calls)):
            yield statement
        elif module.start(statement) > module.start(flagged) and (calls or isinstance(statement, ast.For)):
            only_builds = getattr(statement, "value", None) in senders
            behind = [] if only_builds else _calls_behind(script, script.site(statement))
            if is_main_guard(statement) or any(
                call in senders or last_name(call).endswith("Loader") for call in behind
            ):
                yield statement


def _functions_given(script: ScriptAnalysis, call: ast.Call) -> Iterator[ast.expr]:
    for argument in arguments_of(call):
        sources = script.provenance.of(script.site(argument))
        if any(isinstance(node, Function) or last_name(node) == "partial" for _, node in sources):
            yield argument


def _calls_behind(script: ScriptAnalysis, site: NodeRef) -> list[ast.Call]:
    return [call for home, code in script.provenance.behind([site]) for call in home.nodes(code, ast.Call)]


def _is_start(call: ast.AST) -> bool:
    keywords = getattr(call, "keywords", ())
    return bool(_STARTS.fullmatch(last_name(call))) or any(k.arg in _ASKS_FOR_PROCESSES for k in keywords)
