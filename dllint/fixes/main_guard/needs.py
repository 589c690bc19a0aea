"""Which of a script's statements must run in a worker too, and so stay outside the main guard."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from itertools import pairwise

from dllint.fixes.analysis.codebase import Global
from dllint.fixes.analysis.module import ParsedModule
from dllint.fixes.errors import NoFix
from dllint.fixes.main_guard.actions import Action, actions_at
from dllint.fixes.main_guard.libraries import ActionKind, generators_of
from dllint.fixes.main_guard.processes import handovers, starts_processes
from dllint.fixes.main_guard.provenance import NodeRef
from dllint.fixes.main_guard.script import ScriptAnalysis
from dllint.fixes.main_guard.worker_code import feeders, worker_code
from dllint.syntax.nodes import Def, DefinitionNode, Import, dotted, is_main_guard, last_name

# Settings that matter to the main process alone.
_OF_THE_MAIN_PROCESS = re.compile(
    r"logging\.|sys\.(std|argv|excepthook)|torch\.(?!set_default_(dtype|tensor)|multiprocessing)|matplotlib\.(?!use)"
)
# Those that change what a worker computes, and that it is not handed, wherever the work makes them.
_WORKERS_SETTINGS = re.compile(
    r"(torch|torchvision|torchaudio|PIL|csv|locale|decimal|copyreg|builtins)\.|.*\.register"
)
_SETS_UP_LOGGING = re.compile(r"logging\.(basicConfig|config\.|.*FileHandler)|loguru\.logger\.add")
_MAKES_A_CLASS = re.compile(
    r"collections\.namedtuple|typing\.NamedTuple|enum\.\w+|dataclasses\.make_dataclass"
)


def is_declaration(script: ScriptAnalysis, statement: ast.stmt) -> bool:
    """Whether a top-level statement only imports, defines or sets up the process."""
    module = script.module
    if isinstance(statement, Import | DefinitionNode | ast.Pass) or is_main_guard(statement):
        return True
    if isinstance(statement, ast.If | ast.Try):
        handlers = getattr(statement, "handlers", ())
        inner = [*statement.body, *statement.orelse, *(found for arm in handlers for found in arm.body)]
        optional_import = isinstance(statement, ast.Try) and isinstance(statement.body[0], Import)
        return optional_import or all(is_declaration(script, found) for found in inner)
    if isinstance(statement, ast.Expr):
        is_docstring = statement is module.tree.body[0] and isinstance(statement.value, ast.Constant)
        return is_docstring or any(
            map(_is_setting, actions_at(script.provenance, script.site(statement.value)))
        )
    if not isinstance(statement, ast.Assign):
        return False
    if _MAKES_A_CLASS.fullmatch(module.qualified(getattr(statement.value, "func", statement))):
        return True
    stores = (
        action
        for target in statement.targets
        for action in actions_at(script.provenance, script.site(target))
    )
    return any(map(_is_setting, stores)) or any(
        re.fullmatch(r"__\w+__", dotted(target)) for target in statement.targets
    )


def is_sure_seed(action: Action) -> bool:
    module, node = action.site
    conditions = (outer for outer in module.ancestors(node) if isinstance(outer, ast.If | ast.IfExp))
    return action.kind is ActionKind.SEEDS and not any(conditions)


def _is_setting(action: Action) -> bool:
    """Whether the action is a setting that a worker needs as much as its parent does."""
    return action.kind is ActionKind.SETS and not _OF_THE_MAIN_PROCESS.match(action.name)


class WorkerNeeds:
    """The script's statements and globals that a worker needs, worked out to a fixed point."""

    def __init__(
        self,
        script: ScriptAnalysis,
        flagged: ast.stmt,
        loaders: list[ast.AST],
        exported: Iterable[str],
        sent: list[Global],
    ) -> None:
        """Starts from the calls that build the `loaders`, and from the code that a run saw `sent` to workers.

        `exported` are the names that other files import from the script.
        """
        self._script = script
        self.module = module = script.module
        self.statements = {found for found in module.tree.body if is_declaration(script, found)}
        self._names: set[str] = set()
        self._run: set[ast.AST] = set()
        senders = [*loaders, *handovers(script)]
        # The statements that may start a process.
        self.starters = [flagged, *starts_processes(script, senders, flagged)]
        self._worker_code = [*worker_code(module, senders), *feeders(module, senders)]
        self._worker_code += [
            found.definition for found in sent if found.module is module and found.definition
        ]
        self._sent = [found for found in sent if found.module is not module]
        for statement in module.tree.body:
            if statement in self.statements and not is_main_guard(statement):
                self._need_what_runs(statement)
        for definition in self._worker_code:
            if isinstance(definition, DefinitionNode | ast.Lambda):
                self._run_definition(definition)
        for name in exported:
            self._need(name)
        _, code = self._reached(self._worker_code)
        # Each node of the code that may run in a worker, in any module.
        self.worker_sites = [NodeRef(home, part) for home, node in code for part in home.nodes(node, ast.AST)]
        self._keep_settings()
        # The globals, of any module, that a worker must find as the main process has them.
        self.variables: set[Global] = set()
        count = 0
        while count < len(self.statements):
            count = len(self.statements)
            self._keep_changes()
            self._keep_random_state()
            self._keep_lines_whole()

    def _reached(self, code: Iterable[ast.AST]) -> tuple[set[Global], list[tuple[ParsedModule, ast.AST]]]:
        """Returns the globals and code that are reached from this code and from what other modules send."""
        codebase = self._script.codebase
        named, reached = codebase.reached(self.module, code)
        for sent in self._sent:
            more_named, more = codebase.reached(sent.module, sent.binders)
            named |= {sent, *more_named}
            reached += more
        return named, reached

    def _need_what_runs(self, statement: ast.stmt) -> None:
        """Needs the globals that running the statement reads. Defining a function does not run it."""
        module = self.module
        for name in module.free_names(statement):
            scope = module.scope[name]
            while scope is not module.tree and not isinstance(scope, Def):
                scope = module.scope[scope]
            if scope is module.tree and isinstance(name.ctx, ast.Load):
                self._need(name.id, runs=not isinstance(module.parent[name], ast.ClassDef | ast.arg))

    def _run_definition(self, definition: ast.AST) -> None:
        if definition in self._run:
            return
        module = self.module
        self._run.add(definition)
        self._keep(module.top(definition))
        for name in module.free_names(definition):
            if module.owner_of(name) is module.tree and not self._is_read_before_sending(name, definition):
                self._need(name.id)

    def _is_read_before_sending(self, name: ast.Name, cls: ast.AST) -> bool:
        """Whether the name is a value that only a constructor reads, of a class that only the work builds."""
        module = self.module
        if not isinstance(cls, ast.ClassDef) or getattr(module.scope[name], "name", "") != "__init__":
            return False
        if any(isinstance(binder, DefinitionNode) for binder in module.binders_of(name)):
            return False
        uses = [use for use in module.uses(cls.name, module.tree) if last_name(module.parent[use]) != "super"]
        in_work = [use for use in uses if module.scope[use] is module.tree]
        return in_work == uses and not any(module.top(use) in self.statements for use in uses)

    def _need(self, name: str, *, runs: bool = True) -> None:
        module = self.module
        self._names.add(name)
        if not runs:
            return
        for binder in module.binders(name, module.tree):
            if isinstance(binder, DefinitionNode) and module.importable(binder):
                self._run_definition(binder)

    def _keep(self, statement: ast.stmt) -> None:
        if statement in self.statements:
            return
        self.statements.add(statement)
        # A constructor that was passed over may now run in a worker.
        self._run = {found for found in self._run if not isinstance(found, ast.ClassDef)}
        self._need_what_runs(statement)

    def _keep_changes(self) -> None:
        """Keeps the work that binds or changes a global, of any module, which a worker may read."""
        module, script = self.module, self._script
        work = [
            found
            for found in self.statements
            if not isinstance(found, DefinitionNode) and not is_main_guard(found)
        ]
        read, _ = self._reached([*self._run, *self._worker_code, *work])
        self.variables |= {
            variable for variable in read if variable.module is not module or variable.definition
        }
        self.variables |= {Global(module, name) for name in self._names if module.binders(name, module.tree)}
        self.variables |= {
            Global(module, found.name) for found in self._run if isinstance(found, DefinitionNode)
        }
        for variable in sorted(self.variables, key=lambda found: (found.name, found.module.name)):
            for statement in script.changers(variable):
                if is_main_guard(statement):
                    raise NoFix(
                        f"workers would not see what `{variable.name}` gets under the guard that is there"
                    )
                self._keep(statement)

    def _keep_lines_whole(self) -> None:
        for pair in pairwise(self.module.tree.body):
            if pair[0].end_lineno == pair[1].lineno and self.statements.intersection(pair):
                self._keep(pair[0])
                self._keep(pair[1])

    def _keep_settings(self) -> None:
        """Keeps the work that sets up a library, and the log if workers write to it."""
        script = self._script
        in_workers = (action for site in self.worker_sites for action in actions_at(script.provenance, site))
        workers_log = any(action.kind is ActionKind.LOGS for action in in_workers)
        for statement in self.module.tree.body:
            for action in script.on_import(self.module, statement).actions:
                is_missed = _is_setting(action) and _WORKERS_SETTINGS.match(action.name)
                if is_missed or (workers_log and _SETS_UP_LOGGING.match(action.name)):
                    self._keep(statement)

    def _keep_random_state(self) -> None:
        """Keeps all that moves a generator between its seed and a draw that a worker repeats."""
        script = self._script
        wanted: set[str] = set()
        for statement in reversed(self.module.tree.body):
            actions = script.on_import(self.module, statement).actions
            movers = [
                action
                for action in actions
                if action.kind in (ActionKind.SEEDS, ActionKind.DRAWS, ActionKind.UNKNOWN)
            ]
            if any(wanted & generators_of(action.name) for action in movers) and self._is_seeded(statement):
                self._keep(statement)
            if statement not in self.statements:
                continue
            for action in reversed(actions):
                if action.kind is ActionKind.DRAWS:
                    wanted |= generators_of(action.name)
                elif is_sure_seed(action):
                    wanted -= generators_of(action.name)

    def _is_seeded(self, statement: ast.stmt) -> bool:
        """Whether the statement, or one above it, seeds a generator."""
        above = self.module.tree.body[: self.module.tree.body.index(statement) + 1]
        summaries = (self._script.on_import(self.module, found) for found in above)
        return any(is_sure_seed(action) for summary in summaries for action in summary.actions)
