"""The scripts worth running for a finding, in the order to try them."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator

from dllint.config import Settings
from dllint.finding import Finding
from dllint.syntax.nodes import (
    Def,
    DefinitionNode,
    ancestors,
    calls_to,
    header_of,
    is_main_guard,
    last_name,
    nodes,
    parents_in,
)
from dllint.verify.slicing.calls import main_guard
from dllint.verify.slicing.effects import may_cure
from dllint.verify.slicing.linking import Linker
from dllint.verify.slicing.project import EditableProject
from dllint.verify.slicing.reproducer import LEFT_OUT, Reproducer
from dllint.verify.slicing.routes import OPERATIONS, PICKLING, PIPELINES, NoSuchRoute, Route, drop_workers
from dllint.verify.syntax import CannotRebuild, replace_node, statement

_FORKED = ("LDR108", "LDR109")
_WITHOUT_WORKERS = (*PIPELINES, *OPERATIONS, "LDR205", "LDR304")
# Only a worker calls these, and a worker that fails to start calls nothing.
_IN_WORKERS = ("__getitem__", "__getitems__", "__iter__", "__call__", "forward")
_MODEL_BASES = ("Module", "LightningModule", "Sequential", "ModuleList")
_MAX_NESTING = 5
_MAX_ROUTES = 24
_MAX_SCRIPTS = 3
_WORTH_SHORTENING_LINES = 15


def scripts_for(finding: Finding, settings: Settings) -> list[Reproducer]:
    """Those first that hold all of the finding's trail, and reach it by the user's own calls."""
    scripts = _search(finding, settings, 0)
    short = _shortened(scripts[0], settings) if finding.code in PICKLING else None
    return [short, *scripts] if short else scripts


def _search(finding: Finding, settings: Settings, first_way: int) -> list[Reproducer]:
    scripts: dict[str, Reproducer] = {}
    reason = CannotRebuild("no chain of calls leads from a module's top level to the flagged code")
    pending: list[tuple[int, ...]] = [(first_way,)]
    for _ in range(_MAX_ROUTES):
        if not pending:
            break
        choices = pending.pop(0)
        try:
            route = Route(EditableProject(finding, settings), choices)
            script = _script(route)
            scripts.setdefault(script.render(), script)
        except NoSuchRoute:
            continue
        except CannotRebuild as error:
            reason, levels = error, len(choices) + 1
        else:
            levels = route.levels
            if 0 in script.marks and not script.invented and not script.missing():
                break
        # Each neighbour takes the next way at one level, and the first way above it.
        full = (*choices, *[0] * (levels - len(choices)))
        pending += ((*full[:level], full[level] + 1) for level in range(len(choices) - 1, len(full)))
    usable = [script for script in scripts.values() if 0 in script.marks]
    if not usable:
        raise reason
    return sorted(usable, key=lambda script: (script.invented, script.missing()))[:_MAX_SCRIPTS]


def _shortened(whole: Reproducer, settings: Settings) -> Reproducer | None:
    """Starts the loader where it is built, and so skips the model, and leaves out what only workers run."""
    finding, short = whole.finding, whole.copy()
    if finding.places("iteration") and finding.places("loader") and finding.code != "LDR107":
        try:
            early = _search(finding, settings, 1)[0]
        except CannotRebuild:
            early = whole
        as_true = early.invented <= whole.invented and early.missing() <= whole.missing()
        if (
            as_true
            and whole.cures <= early.cures
            and set(_possible_cures(whole)) <= set(_possible_cures(early))
        ):
            short = early.copy()
    marks, attributes = set(short.marks.values()), whole.attributes()
    for cls in nodes(short.tree, ast.ClassDef):
        for method in (own for own in cls.body if isinstance(own, Def) and own.name in _IN_WORKERS):
            if marks.isdisjoint(ast.walk(method)) and not may_cure([method], attributes):
                method.body = [statement(f"raise NotImplementedError({LEFT_OUT!r})")]
    _leave_out_models(short, attributes)
    short.shortened = True
    short.render()
    saved = ast.unparse(whole.tree).count("\n") - ast.unparse(short.tree).count("\n")
    return short if short.stand_ins or saved >= _WORTH_SHORTENING_LINES else None


def _leave_out_models(script: Reproducer, attributes: set[str]) -> None:
    """They are slow to build, and most of a project's code. One that the dataset holds is on the trail."""
    parents = parents_in(script.tree)
    on_trail = {outer for mark in script.marks.values() for outer in (mark, *ancestors(mark, parents))}
    definitions = [node for node in ast.walk(script.tree) if isinstance(node, DefinitionNode)]
    needed = {node.name for node in definitions if node in on_trail or node.name.startswith("__")}
    models: set[str] = set()
    for _ in range(_MAX_NESTING):
        for node in (node for node in definitions if node.name not in needed):
            if isinstance(node, ast.ClassDef):
                is_model = any(last_name(base) in {*models, *_MODEL_BASES} for base in node.bases)
            else:
                used = {last_name(call) for call in ast.walk(node) if isinstance(call, ast.Call)}
                is_model = not used.isdisjoint(models) and not may_cure([node], attributes)
            if is_model:
                models.add(node.name)
    for call in nodes(script.tree, ast.Call):
        if last_name(call) in models and on_trail.isdisjoint(ast.walk(call)):
            if not on_trail.isdisjoint(list(ancestors(call, parents))[:-1]):
                script.stand_ins.append(f"{ast.unparse(call.func)}(...)")
            if isinstance(parents[call], ast.Expr):
                replace_node(parents[call], [ast.Pass()], parents)
            else:
                replace_node(call, ast.Name("ABSENT", ast.Load()), parents)


def _possible_cures(script: Reproducer) -> Iterator[str]:
    """Outside the classes that have nothing to do with the finding."""
    attributes = script.attributes()
    on_trail = {outer for mark in script.marks.values() for outer in (mark, *ancestors(mark, script.parents))}
    for top in script.tree.body:
        for own in () if isinstance(top, ast.ClassDef) and top not in on_trail else ast.walk(top):
            if isinstance(own, ast.stmt) and not isinstance(own, DefinitionNode):
                parts = header_of(own)
                if may_cure(parts, attributes):
                    yield " ".join(map(ast.unparse, parts))


def _script(route: Route) -> Reproducer:
    project, finding = route.project, route.project.finding
    linker = Linker(route)
    tree = linker.link()
    if finding.code in _WITHOUT_WORKERS:
        drop_workers(tree)
    else:
        _set_start_method(tree, finding)
    sources = list(linker.selections)
    if route.invented and finding.code in PICKLING:
        for path in project.files_with("copyreg", "ForkingPickler"):
            if path not in sources:
                name = os.path.basename(path)
                raise CannotRebuild(f"no caller is in sight, and {name} may change how things are pickled")
    script = Reproducer(
        finding, tree, dict(project.marks), sources, route.invented, cures=frozenset(project.cures)
    )
    script.stand_ins, script.assumptions = linker.stand_ins, linker.assumptions
    return script


def _set_start_method(tree: ast.Module, finding: Finding) -> None:
    for node in calls_to(tree, "set_start_method"):
        if len(node.args) == 1:
            node.keywords = [ast.keyword("force", ast.Constant(True))]
    method = "fork" if finding.code in _FORKED else "spawn"
    lines = ["import multiprocessing", f"multiprocessing.set_start_method({method!r})"]
    guards = [own for own in tree.body if isinstance(own, ast.If) and is_main_guard(own)]
    if finding.detail.get("kind") == "notebook" and guards:
        # A notebook has no file for a worker to import.
        guards[-1].body.insert(0, statement("del __file__"))
    tree.body.insert(0, main_guard([statement(line) for line in lines]))
