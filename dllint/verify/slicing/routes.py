"""From a finding to the statements that put it to the test, and the calls that lead to those."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from dllint.syntax.nodes import (
    Def,
    ancestors,
    blocks_of,
    calls_to,
    header_of,
    is_main_guard,
    last_name,
    parameters,
    statement_of,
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
    """`choices` picks among the ways: first the goal, then the caller at each level. The default is 0."""

    def __init__(self, project: EditableProject, choices: Sequence[int]) -> None:
        self.project, self.code = project, project.finding.code
        self.effects = Effects(project, moves_matter=self.code in OPERATIONS)
        self.reach = EffectSummaries(project, self.effects.attributes)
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
        """In a class body, the class statement."""
        scope, own = self.project.scope_of(node), statement_of(node, self.project.parents)
        for outer in ancestors(own, self.project.parents):
            if outer is scope:
                break
            own = outer if isinstance(outer, ast.ClassDef) else own
        return own

    def _marked_statements(self, scope: ast.AST) -> list[ast.stmt]:
        """Not those of the loaders that come later in the trail."""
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
        ways += [] if loaders else [("class", node) for node in self._dataset_classes()]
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
        """The outermost of the trail's classes is the dataset."""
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
            # It may yet be changed, so it starts where it is next used for anything else.
            name = ast.unparse(own.targets[0])
            block = next(found for found in blocks_of(parents[own]) if own in found)
            for later in block[block.index(own) + 1 :]:
                used = any(
                    ast.unparse(node) == name for node in ast.walk(later) if isinstance(node, ast.expr)
                )
                if isinstance(later, ast.Return) or (
                    used and not self.effects.changed_by(later, header_of(later))
                ):
                    break
                if used and isinstance(later, ast.For | ast.While | ast.With):
                    break
                own = later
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

    def _to_statement(self) -> None:
        project = self.project
        # LDR407's "use" is where the layer is built.
        nodes = (project.marked("use")[:1] if self.code != "LDR407" else []) or [project.marks[0]]
        self._choose(1)
        goal = self._statement_in_scope(nodes[0])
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
                if isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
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
                outer_goals += (
                    self._enter_each_way(scope, depth) if len(self._later[scope]) == len(own) else []
                )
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
        source = self.project.source_of(scope)
        curing = cures.lessons(selection, self.reach) if self.code < "LDR300" else []
        if self.code < "LDR300" and (goals or source in self.project.trail_sources):
            curing += cures.handlers(selection, self.reach)
        for own in curing:
            if own not in selection.kept:
                self.project.cures.add((source.path, getattr(own, "lineno", 0)))
                selection.keep(own)
        if not self.ends_at_goal and goals:
            self._follow_results(selection, goals)
        return selection

    def _follow_results(self, selection: StatementSelection, goals: list[ast.stmt]) -> None:
        """A pipeline may be changed or replaced after it is built, through the dataset that gets it."""
        made = selection.aliases(bound_by(goals), through_calls=True)
        changers = [own for own in selection.changers(made) if self.effects.may_cure(header_of(own))]
        for own in selection.statements:
            uses_them = not made.isdisjoint(read_by(header_of(own)))
            builds = any(last_name(node) == "DataLoader" for node in walk(header_of(own)))
            is_simple = isinstance(own, ast.Assign)
            if own in changers or (isinstance(own, ast.Return) and uses_them):
                selection.keep(own)
            elif changers and uses_them and builds:
                selection.keep(own if is_simple or not isinstance(own, ast.For) else self._cut_loop(own.iter))

    def leave_loops_early(self, selection: StatementSelection, goals: list[ast.stmt]) -> None:
        """One epoch is enough."""
        for goal in goals[-1:] if self.ends_at_goal else ():
            for outer in ancestors(goal, self.project.parents):
                if outer is selection.scope:
                    break
                counts = isinstance(outer, ast.For) and bound_by([outer.target]).isdisjoint(selection.needed)
                if (counts or isinstance(outer, ast.While)) and not isinstance(outer.body[-1], ast.Raise):  # type: ignore[attr-defined]
                    outer.body.append(ast.Break())  # type: ignore[attr-defined]

    def _enter(self, function: Def, needed: set[str], depth: int) -> list[ast.stmt]:
        is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))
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
        """A builder is called once for training, and once for evaluation."""
        callers = calls.callers_of(function, self.project) if depth < _MAX_CALLERS else []
        if depth > 2 * _MAX_CALLERS:
            raise CannotRebuild("the calls that lead to the flagged code cannot be followed")
        if self._choose(bool(callers) + 1) or not callers:
            self.invented = True
            callers = [
                calls.write_call(function, self.project, given) for given in _sides(function, function)
            ]
        return [self._statement_in_scope(call) for call in callers[:4]]

    def guard(self, module: ast.Module) -> None:
        """The goal starts workers, which import the script again. Only LDR107 is about that."""
        goal = self.goals[module][-1]
        top = [goal, *ancestors(goal, self.project.parents)][-2]
        if self.ends_at_goal and self.code != "LDR107" and not is_main_guard(top):
            assert isinstance(top, ast.stmt)
            first = [self.goals[module][0], *ancestors(self.goals[module][0], self.project.parents)][-2]
            index = module.body.index(first)  # type: ignore[arg-type]
            module.body[index:] = [calls.main_guard(module.body[index:])]


def _start_of(loader: ast.AST) -> ast.Expr:
    call = expression("next(iter())")
    call.args[0].args.append(loader)
    return ast.Expr(call)


def _sides(function: Def, where: ast.AST) -> list[dict[str, object] | None]:
    """Values of the parameter that a builder branches on."""
    tests = [node.test for node in ast.walk(where) if isinstance(node, ast.If | ast.IfExp)]
    for parameter in parameters(function):
        own = [test for test in tests if any(last_name(node) == parameter.arg for node in ast.walk(test))]
        if own and any(
            word in parameter.arg for word in ("train", "split", "mode", "phase", "set", "aug", "eval")
        ):
            constants = [node.value for node in walk(own) if isinstance(node, ast.Constant)]
            words = list(dict.fromkeys(value for value in constants if isinstance(value, str)))
            values: list[object] = [*words, *(["val"] if len(words) == 1 else [])] if words else [True, False]
            return [{parameter.arg: value} for value in values[:3]]
    return [None]


def drop_keywords(call: ast.AST, names: Sequence[str], project: EditableProject | None = None) -> None:
    is_projects = project is not None and bool(project.definitions(last_name(call)))
    if isinstance(call, ast.Call) and last_name(call) == "DataLoader" and not is_projects:
        call.keywords = [keyword for keyword in call.keywords if keyword.arg not in names]


def drop_workers(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        drop_keywords(node, _ABOUT_WORKERS)
