"""From a finding to the statements that put it to the test, and the calls that lead to those."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from dllint.syntax.nodes import (
    Def,
    ancestors,
    block_of,
    calls_to,
    has_yield,
    header_of,
    is_main_guard,
    is_read,
    last_name,
    parameters,
    statement_of,
    top_statement,
    walk,
)
from dllint.syntax.scopes import bound_by, read_by
from dllint.verify.slicing import calls, cures
from dllint.verify.slicing.effects import Effects
from dllint.verify.slicing.project import EditableProject
from dllint.verify.slicing.selection import StatementSelection
from dllint.verify.slicing.summaries import EffectSummaries
from dllint.verify.syntax import CannotRebuild, expression, replace_node, statement

PICKLING = ("LDR101", "LDR102", "LDR103", "LDR104", "LDR105", "LDR106", "LDR107")
PIPELINES = ("LDR301", "LDR302", "LDR303", "LDR305")
OPERATIONS = ("LDR401", "LDR402", "LDR403", "LDR404", "LDR407", "LDR408")
_STATEMENTS = ("LDR205", "LDR206", "LDR304", "LDR501", "LDR506", *OPERATIONS)
# Nothing of these goes to a worker.
_NOT_SENT = ("sampler", "batch_sampler", "shuffle", "pin_memory", "drop_last", "generator", "timeout")
_ABOUT_WORKERS = (
    "num_workers",
    "persistent_workers",
    "prefetch_factor",
    "multiprocessing_context",
    "timeout",
)
_MAX_CALLERS = 6


class NoSuchRoute(Exception):
    pass


class Route:
    """One way from a module's top level to the flagged code, with the functions on it cut down.

    `choices` picks among the ways: first the goal, then the caller at each level. The default is 0.
    """

    def __init__(self, project: EditableProject, choices: Sequence[int]) -> None:
        self.project, self.code = project, project.finding.code
        self.effects = Effects(project, moves_matter=self.code in OPERATIONS)
        self.summaries = EffectSummaries(project, self.effects.attributes)
        self._choices = list(choices)
        # How many choices it has made.
        self.levels = 0
        # What each module's top level must run.
        self.goals: dict[ast.Module, list[ast.stmt]] = {}
        # Whether its goals are all that the script is for, so that what follows them can go.
        self.ends_at_goal = True
        # Whether the callers, or the loader itself, are ours and not the user's.
        self.invented = False
        # A builder is pruned once all of its goals are known.
        self._later: dict[Def, list[ast.stmt]] = {}
        loaders = project.marked("loader")
        if self.code in PIPELINES and not (self.code == "LDR303" and loaders):
            self._to_pipelines()
        elif self.code in _STATEMENTS and not (self.code == "LDR206" and loaders):
            self._to_statement()
        else:
            self._to_loader(loaders)

    def _choose(self, count: int) -> int:
        self.levels += 1
        choice = self._choices.pop(0) if self._choices else 0
        if choice >= count:
            raise NoSuchRoute
        return choice

    def _statement_in_scope(self, node: ast.AST) -> ast.stmt:
        """Returns the statement of a function or module that holds the node, be it a class statement."""
        scope, own = self.project.scope_of(node), statement_of(node, self.project.parents)
        for outer in ancestors(own, self.project.parents):
            if outer is scope:
                break
            if isinstance(outer, ast.ClassDef):
                own = outer
        return own

    def _marked_statements(self, scope: ast.AST) -> list[ast.stmt]:
        """Returns a scope's statements on the trail, without those of the loaders that come later."""
        project = self.project
        others = {*project.marked("loader", "iteration", "workers", "use")}
        nodes = [node for node in project.marks.values() if node not in others and node is not scope]
        nodes += project.wanted
        found = [node for node in nodes if scope in ancestors(node, project.parents)]
        return [self._statement_in_scope(node) for node in found if project.scope_of(node) is scope]

    # Goals.

    def _to_loader(self, loaders: list[ast.AST]) -> None:
        project = self.project
        if self.code in PICKLING:
            for loader in loaders:
                drop_keywords(loader, _NOT_SENT, project)
        guesses: list[ast.AST] = [] if loaders else self._loaders_near_class()
        # The user's own loop, else a loop of ours after the loader, else a loader of ours too.
        ways: list[tuple[str, ast.AST]] = [("loop", node) for node in project.marked("iteration")[:1]]
        ways += [("loader", node) for node in loaders[:2] + guesses]
        if not loaders:
            ways += [("class", node) for node in self._dataset_classes()]
        if not ways:
            raise CannotRebuild("the finding names no loader or dataset class to build")
        kind, node = ways[self._choose(len(ways))]
        if kind == "class":
            assert isinstance(node, ast.ClassDef)
            self.invented = True
            sampler = "" if self.code in ("LDR202", "LDR207") else ", sampler=[0]"
            build = f"DataLoader({calls.construction_of(node, project)}{sampler}, num_workers=2)"
            lines = ["from torch.utils.data import DataLoader", f"next(iter({build}))"]
            goal = calls.insert_after(node, lines, project)[-1]
        else:
            goal = self._cut_loop(node) if kind == "loop" else self._start_after(node)
        self._climb([goal], 0)

    def _dataset_classes(self) -> list[ast.ClassDef]:
        """Returns the outermost of the trail's classes, which is the dataset, if there is one."""
        nodes = [self.project.marks[0], *self.project.marked("class")]
        return [node for node in nodes if isinstance(node, ast.ClassDef)][-1:]

    def _loaders_near_class(self) -> list[ast.AST]:
        found: list[ast.AST] = []
        for cls in self._dataset_classes():
            for use in calls.callers_of(cls, self.project):
                found += calls_to(self.project.scope_of(use), "DataLoader")
        return list(dict.fromkeys(found))[:2]

    def _cut_loop(self, node: ast.AST) -> ast.stmt:
        own = statement_of(node, self.project.parents)
        if isinstance(own, ast.For):
            replace_node(own.target, ast.Name("_", ast.Store()), self.project.parents)
            own.body, own.orelse = [ast.Break()], []
            self.project.parents[own.body[0]] = own
            while (
                isinstance(own.iter, ast.Call)
                and last_name(own.iter) in ("tqdm", "enumerate")
                and own.iter.args
            ):
                self.project.replace(own.iter, own.iter.args[0])
            return own
        if isinstance(node, ast.Name | ast.Attribute) and not isinstance(own, ast.Return):
            # It is handed to a framework here, which would start it.
            new = _start_of(node)
            if self.project.marks[0] not in ast.walk(own) and not any(
                mark in ast.walk(own) for mark in self.project.marked("loader")
            ):
                replace_node(own, [new], self.project.parents)
                return new
        return own

    def _start_after(self, loader: ast.AST) -> ast.stmt:
        parents = self.project.parents
        own = statement_of(loader, parents)
        if isinstance(own, ast.For) and loader in ast.walk(own.iter):
            return self._cut_loop(loader)
        if last_name(loader) == "__init__":
            new: list[ast.stmt] = [own, statement("next(iter(self))")]
        elif isinstance(own, ast.Assign) and own.value is loader:
            name = ast.unparse(own.targets[0])
            own = self._end_of_set_up(own, name)
            new = [own, statement(f"next(iter({name}))")]
        elif any(hasattr(outer, "generators") for outer in ancestors(loader, parents)):
            # It needs the comprehension's variables, so it starts where it is.
            holder = ast.Constant(None)
            replace_node(loader, holder, parents)
            replace_node(holder, _start_of(loader).value, parents)
            new = [own]
        else:
            new = [_start_of(loader)]
        replace_node(own, new, parents)
        return new[-1]

    def _end_of_set_up(self, own: ast.stmt, name: str) -> ast.stmt:
        """Returns the last statement before a loader is used for anything other than changing it."""
        block = block_of(own, self.project.parents)
        for later in block[block.index(own) + 1 :]:
            if isinstance(later, ast.Return):
                break
            if any(ast.unparse(node) == name for node in ast.walk(later) if isinstance(node, ast.expr)):
                changes_something = self.effects.changed_by(later, header_of(later))
                if not changes_something or isinstance(later, ast.For | ast.While | ast.With):
                    break
            own = later
        return own

    def _to_statement(self) -> None:
        project = self.project
        # LDR407's "use" is where the layer is built.
        uses = [] if self.code == "LDR407" else project.marked("use")
        self._choose(1)
        goal = self._statement_in_scope(uses[0] if uses else project.marks[0])
        if isinstance(goal, ast.For):
            goal = self._cut_loop(goal.iter)
        stop = statement("raise SystemExit")
        if not isinstance(goal, ast.Return):
            replace_node(goal, [goal, stop], project.parents)
            self._climb([goal, stop], 0)
        else:
            self._climb([goal], 0)

    def _to_pipelines(self) -> None:
        project = self.project
        self.ends_at_goal = False
        self._choose(1)
        goals = []
        for node in dict.fromkeys(project.marked("train", "evaluation", "holder")):
            outers = [node, *ancestors(node, project.parents)]
            fetches = any(isinstance(outer, Def) and outer.name == "__getitem__" for outer in outers)
            if fetches or isinstance(node, ast.ClassDef):
                goals += self._show_datasets(next(own for own in outers if isinstance(own, ast.ClassDef)))
            else:
                goals.append(self._statement_in_scope(node))
                if isinstance(node, ast.expr) and is_read(node):
                    self._wrap(node, "show_dataset" if self._makes_data(node) else "show_pipeline")
        if not goals:
            raise CannotRebuild("the finding names no pipeline to build")
        self._climb(goals, 0)

    def _makes_data(self, node: ast.expr) -> bool:
        members = [
            own for cls in self.project.definitions(last_name(node)) for own in getattr(cls, "body", ())
        ]
        fetches = any(getattr(own, "name", "") == "__getitem__" for own in members)
        return fetches or last_name(node).endswith(("Loader", "Dataset"))

    def _show_datasets(self, cls: ast.ClassDef) -> list[ast.stmt]:
        uses = calls.callers_of(cls, self.project)[:4]
        if not uses:
            self.invented = True
            init = [node for node in cls.body if isinstance(node, Def) and node.name == "__init__"]
            sides = _sides(init[0], cls) if init else [None]
            lines = [calls.construction_of(cls, self.project, given) for given in sides]
            uses = [own.value for own in calls.insert_after(cls, lines, self.project)]  # type: ignore[attr-defined]
        for use in uses:
            self._wrap(use, "show_dataset")
        return [self._statement_in_scope(use) for use in uses]

    def _wrap(self, node: ast.expr, helper: str) -> None:
        if last_name(self.project.parents[node]) != helper:
            wrapper = expression(f"{helper}()")
            replace_node(node, wrapper, self.project.parents)
            wrapper.args.append(node)
            self.project.parents[node] = wrapper

    # The way from a module's top level to the goals.

    def _climb(self, goals: list[ast.stmt], depth: int) -> None:
        by_scope: dict[Def | ast.Module, list[ast.stmt]] = {}
        for goal in goals:
            by_scope.setdefault(self.project.scope_of(goal), []).append(goal)
        outer_goals: list[ast.stmt] = []
        for scope, own in by_scope.items():
            if isinstance(scope, ast.Module):
                self.goals.setdefault(scope, []).extend(own)
            elif self.ends_at_goal:
                outer_goals += self._enter(scope, self._prune(scope, own), depth)
            else:
                self._later.setdefault(scope, []).extend(own)
                if len(self._later[scope]) == len(own):
                    outer_goals += self._enter_each_way(scope, depth)
        if outer_goals:
            self._climb(outer_goals, depth + 1)
        if depth == 0:
            for scope, own in self._later.items():
                self._prune(scope, own)

    def _prune(self, scope: Def, goals: list[ast.stmt]) -> set[str]:
        selection = self.select(scope, goals)
        selection.close()
        selection.apply()
        self.leave_loops_early(selection, goals)
        return selection.needed_parameters()

    def select(
        self, scope: Def | ast.Module, goals: list[ast.stmt], guarded: bool = True
    ) -> StatementSelection:
        until = goals[-1] if goals and self.ends_at_goal else None
        selection = StatementSelection(scope, self.effects, until, guarded)
        for own in [*goals, *self._marked_statements(scope)]:
            if own in selection.statements:
                selection.keep(own)
        if self.code < "LDR300":
            self._keep_cures(selection, goals)
        if not self.ends_at_goal and goals:
            self._follow_results(selection, goals)
        return selection

    def _keep_cures(self, selection: StatementSelection, goals: list[ast.stmt]) -> None:
        source = self.project.source_of(selection.scope)
        curing = cures.pickling_overrides(selection, self.summaries)
        if goals or source in self.project.trail_sources:
            curing += cures.rewriters(selection, self.summaries)
        for own in curing:
            if own not in selection.kept:
                self.project.cures.add((source.path, getattr(own, "lineno", 0)))
                selection.keep(own)

    def _follow_results(self, selection: StatementSelection, goals: list[ast.stmt]) -> None:
        """Keeps what may change or replace a pipeline after it is built, as through its dataset."""
        made = selection.aliases(bound_by(goals), through_calls=True)
        changers = [own for own in selection.changers(made) if self.effects.may_cure(header_of(own))]
        for own in selection.statements:
            uses_them = not made.isdisjoint(read_by(header_of(own)))
            builds = any(last_name(node) == "DataLoader" for node in walk(header_of(own)))
            if own in changers or (isinstance(own, ast.Return) and uses_them):
                selection.keep(own)
            elif changers and uses_them and builds:
                selection.keep(self._cut_loop(own.iter) if isinstance(own, ast.For) else own)

    def leave_loops_early(self, selection: StatementSelection, goals: list[ast.stmt]) -> None:
        """Ends the loops round the last goal after one pass, since one epoch is enough."""
        if not goals or not self.ends_at_goal:
            return
        for outer in ancestors(goals[-1], self.project.parents):
            if outer is selection.scope:
                break
            if not isinstance(outer, ast.For | ast.While) or isinstance(outer.body[-1], ast.Raise):
                continue
            if isinstance(outer, ast.While) or bound_by([outer.target]).isdisjoint(selection.needed):
                outer.body.append(ast.Break())

    def _enter(self, function: Def, needed: set[str], depth: int) -> list[ast.stmt]:
        is_generator = has_yield(function)
        callers = calls.callers_of(function, self.project) if depth < _MAX_CALLERS else []
        if depth > 2 * _MAX_CALLERS or is_generator:
            raise CannotRebuild("the calls that lead to the flagged code cannot be followed")
        # The last way is a call of our own.
        choice = self._choose(len(callers) + 1)
        if choice < len(callers):
            call = callers[choice]
        else:
            self.invented = True
            call = calls.write_call(function, self.project)
        is_method = isinstance(self.project.parents[function], ast.ClassDef)
        if not function.decorator_list or is_method:
            calls.blank_unused_arguments(call, function, needed, is_method)
        own = self._statement_in_scope(call)
        # The function no longer returns what it did.
        if (
            not isinstance(own, ast.Expr | ast.ClassDef | ast.FunctionDef)
            or getattr(own, "value", call) is not call
        ):
            between = (outer for outer in ancestors(call, self.project.parents) if outer in ast.walk(own))
            if not any(isinstance(outer, ast.Lambda | ast.comprehension | ast.ListComp) for outer in between):
                bare = ast.Expr(call)
                replace_node(own, [bare], self.project.parents)
                return [bare]
        return [own]

    def _enter_each_way(self, function: Def, depth: int) -> list[ast.stmt]:
        """Returns the calls of a builder of pipelines: one for training, and one for evaluation."""
        callers = calls.callers_of(function, self.project) if depth < _MAX_CALLERS else []
        if depth > 2 * _MAX_CALLERS:
            raise CannotRebuild("the calls that lead to the flagged code cannot be followed")
        if self._choose(2 if callers else 1) or not callers:
            self.invented = True
            callers = [
                calls.write_call(function, self.project, given) for given in _sides(function, function)
            ]
        return [self._statement_in_scope(call) for call in callers[:4]]

    def guard(self, module: ast.Module) -> None:
        """Puts the goals under a main guard, as their workers import the script. LDR107 is about its lack."""
        goals, parents = self.goals[module], self.project.parents
        is_guarded = is_main_guard(top_statement(goals[-1], parents))
        if self.ends_at_goal and self.code != "LDR107" and not is_guarded:
            index = module.body.index(top_statement(goals[0], parents))
            module.body[index:] = [calls.main_guard(module.body[index:])]


def _start_of(loader: ast.AST) -> ast.Expr:
    call = expression("next(iter())")
    call.args[0].args.append(loader)
    return ast.Expr(call)


def _sides(function: Def, where: ast.AST) -> list[dict[str, object] | None]:
    """Returns the values to try for the parameter that a builder branches on."""
    tests = [node.test for node in ast.walk(where) if isinstance(node, ast.If | ast.IfExp)]
    for parameter in parameters(function):
        own = [test for test in tests if any(last_name(node) == parameter.arg for node in ast.walk(test))]
        if own and any(
            word in parameter.arg for word in ("train", "split", "mode", "phase", "set", "aug", "eval")
        ):
            constants = [node.value for node in walk(own) if isinstance(node, ast.Constant)]
            values: list[object] = [*dict.fromkeys(value for value in constants if isinstance(value, str))]
            if len(values) == 1:
                values.append("val")
            return [{parameter.arg: value} for value in values[:3] or [True, False]]
    return [None]


def drop_keywords(call: ast.AST, names: Sequence[str], project: EditableProject | None = None) -> None:
    is_projects = project is not None and bool(project.definitions(last_name(call)))
    if isinstance(call, ast.Call) and last_name(call) == "DataLoader" and not is_projects:
        call.keywords = [keyword for keyword in call.keywords if keyword.arg not in names]


def drop_workers(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        drop_keywords(node, _ABOUT_WORKERS)
