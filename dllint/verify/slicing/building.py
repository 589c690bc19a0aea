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
    walk,
    with_ancestors,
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
    """Returns the scripts, first those that hold the whole trail and reach it by the user's own calls."""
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
        full = choices + tuple(0 for _ in range(len(choices), levels))
        pending += ((*full[:level], full[level] + 1) for level in range(len(choices) - 1, len(full)))
    usable = [script for script in scripts.values() if 0 in script.marks]
    if not usable:
        raise reason
    return sorted(usable, key=lambda script: (script.invented, script.missing()))[:_MAX_SCRIPTS]


def _shortened(whole: Reproducer, settings: Settings) -> Reproducer | None:
    """Returns a script without the models and what only workers run, if that saves enough."""
    short = _started_early(whole, settings).copy()
    attributes = whole.attributes()
    _leave_out_worker_methods(short, attributes)
    _leave_out_models(short, attributes)
    short.shortened = True
    short.render()
    saved = ast.unparse(whole.tree).count("\n") - ast.unparse(short.tree).count("\n")
    return short if short.stand_ins or saved >= _WORTH_SHORTENING_LINES else None


def _started_early(whole: Reproducer, settings: Settings) -> Reproducer:
    """Returns a script that starts the loader where it is built, unless that is less true than `whole`."""
    finding = whole.finding
    if not finding.places("iteration") or not finding.places("loader") or finding.code == "LDR107":
        return whole
    try:
        early = _search(finding, settings, 1)[0]
    except CannotRebuild:
        return whole
    is_as_true = early.invented <= whole.invented and early.missing() <= whole.missing()
    keeps_cures = whole.cures <= early.cures and set(_possible_cures(whole)) <= set(_possible_cures(early))
    return early if is_as_true and keeps_cures else whole


def _leave_out_worker_methods(script: Reproducer, attributes: set[str]) -> None:
    marks = set(script.marks.values())
    for cls in nodes(script.tree, ast.ClassDef):
        for method in (own for own in cls.body if isinstance(own, Def) and own.name in _IN_WORKERS):
            if marks.isdisjoint(ast.walk(method)) and not may_cure([method], attributes):
                method.body = [statement(f"raise NotImplementedError({LEFT_OUT!r})")]


def _leave_out_models(script: Reproducer, attributes: set[str]) -> None:
    """Drops the calls that build models, which are slow. One that the dataset holds is on the trail."""
    parents = parents_in(script.tree)
    trail = with_ancestors(script.marks.values(), parents)
    builders = _model_builders(script.tree, trail, attributes)
    for call in nodes(script.tree, ast.Call):
        if last_name(call) in builders and trail.isdisjoint(ast.walk(call)):
            if not trail.isdisjoint(list(ancestors(call, parents))[:-1]):
                script.stand_ins.append(f"{ast.unparse(call.func)}(...)")
            if isinstance(parents[call], ast.Expr):
                replace_node(parents[call], [ast.Pass()], parents)
            else:
                replace_node(call, ast.Name("ABSENT", ast.Load()), parents)


def _model_builders(tree: ast.Module, trail: set[ast.AST], attributes: set[str]) -> set[str]:
    """Returns the names of the model classes off the trail, and of the functions that build one."""
    definitions = [node for node in ast.walk(tree) if isinstance(node, DefinitionNode)]
    needed = {node.name for node in definitions if node in trail or node.name.startswith("__")}
    candidates = [node for node in definitions if node.name not in needed]
    builders: set[str] = set()
    for _ in range(_MAX_NESTING):
        for node in candidates:
            if _builds_a_model(node, builders, attributes):
                builders.add(node.name)
    return builders


def _builds_a_model(definition: DefinitionNode, builders: set[str], attributes: set[str]) -> bool:
    if isinstance(definition, ast.ClassDef):
        return any(last_name(base) in {*builders, *_MODEL_BASES} for base in definition.bases)
    return bool(calls_to(definition, *builders)) and not may_cure([definition], attributes)


def _possible_cures(script: Reproducer) -> Iterator[str]:
    """Yields the text of each statement that may cure the fault, outside the classes off the trail."""
    attributes, trail = script.attributes(), script.trail()
    concerned = (top for top in script.tree.body if top in trail or not isinstance(top, ast.ClassDef))
    for own in walk(concerned):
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
        search = project.index.project.search
        for path in (*search("copyreg"), *search("ForkingPickler")):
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
    guards = [own for own in tree.body if is_main_guard(own)]
    if finding.detail.get("kind") == "notebook" and guards:
        # A notebook has no file for a worker to import.
        guards[-1].body.insert(0, statement("del __file__"))
    tree.body.insert(0, main_guard([statement(line) for line in lines]))
