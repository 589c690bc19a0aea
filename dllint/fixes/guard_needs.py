"""Which of a script's statements must run in a worker too, and so stay outside the main guard."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from dllint.fixes.module import Module, NoFix, is_main_guard
from dllint.fixes.scopes import Def, Definition, Function, Import, dotted, last_name, nodes, root_name

# Settings of the process, which a worker needs as much as its parent does.
_SET_UP = re.compile(
    r"sys\.(path|setrecursionlimit)|os\.(environ|chdir|putenv)|warnings\.|site\.|matplotlib\.(use|pyplot\.switch)"
    r"|torch\.set_default_dtype|torch\.multiprocessing\.set_sharing|cv2\.(setNumThreads|ocl)|PIL\.|dotenv\."
    r"|torchaudio\.set_|torchvision\.set_"
)
_RANDOM = re.compile(
    r"(?:numpy\.)?random\.(?!Random|default_rng)|torch\.(?:rand|normal|bernoulli|multinomial)|.*\.random_split"
)
_MUTATORS = frozenset("append extend insert add update setdefault pop remove sort reverse clear".split())  # noqa: SIM905
_READERS = ("print", "pprint", "len", "info", "debug", "dump", "save", "log", "write", "init")


def is_declaration(module: Module, statement: ast.stmt) -> bool:
    """Whether it only imports, defines or sets up the process."""
    if isinstance(statement, Import | Definition | ast.Pass) or is_main_guard(statement):
        return True
    if isinstance(statement, ast.If | ast.Try):
        handlers = getattr(statement, "handlers", ())
        inner = [*statement.body, *statement.orelse, *(found for arm in handlers for found in arm.body)]
        optional_import = isinstance(statement, ast.Try) and isinstance(statement.body[0], Import)
        return optional_import or all(is_declaration(module, found) for found in inner)
    if isinstance(statement, ast.Expr):
        is_docstring = statement is module.tree.body[0] and isinstance(statement.value, ast.Constant)
        return is_docstring or bool(
            _SET_UP.match(module.qualified(getattr(statement.value, "func", statement)))
        )
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    holders = [getattr(target, "value", target) for target in targets if not isinstance(target, ast.Name)]
    return any(_SET_UP.match(module.qualified(holder) + ".") for holder in holders) or any(
        re.fullmatch(r"__\w+__", dotted(target)) for target in targets
    )


class Needs:
    def __init__(self, module: Module, loaders: list[ast.AST], exported: Iterable[str]) -> None:
        """`loaders` are the calls that build them. `exported` are the names that other files import."""
        self.module = module
        self.statements = {found for found in module.tree.body if is_declaration(module, found)}
        self._names: set[str] = set()
        self._run: set[ast.AST] = set()
        for statement in list(self.statements):
            if not is_main_guard(statement):
                self._need_what_runs(statement)
        for definition in self._for_workers(loaders):
            self._run_definition(definition)
        for name in exported:
            self._need(name)
        self._keep_random_state()

    def _for_workers(self, loaders: list[ast.AST]) -> list[ast.AST]:
        """The module's functions and classes that a worker may run."""
        module = self.module
        feeding = self._feeding(loaders)
        found: list[ast.AST] = []
        for statement in module.tree.body:
            for definition in self._definitions(statement):
                uses = module.uses(definition.name, module.tree)
                if isinstance(definition, ast.ClassDef):
                    members = {getattr(member, "name", "") for member in definition.body}
                    travels = bool(members & {"__getitem__", "__iter__", "get"}) and "forward" not in members
                    wanted = travels or definition.name in feeding or ("__call__" in members and not loaders)
                else:
                    passed = any(module.call_of(use) is None for use in uses)
                    wanted = passed and (definition.name in feeding or not loaders)
                if wanted:
                    found.append(definition)
        return found

    def _definitions(self, statement: ast.stmt) -> list[Definition]:
        inner = [statement] if isinstance(statement, Definition) else nodes(statement, ast.stmt)
        return [found for found in inner if isinstance(found, Definition) and self.module.importable(found)]

    def _feeding(self, loaders: list[ast.AST]) -> set[str]:
        """The names that the loaders' arguments may be computed from."""
        module = self.module
        names: set[str] = set()
        seen: set[ast.AST] = set()
        pending = list(loaders)
        while pending:
            node = pending.pop()
            for name in [] if node in seen else nodes(node, ast.Name):
                names.add(name.id)
                owner = module.owner_of(name)
                pending += map(module.statement, self._changes(name.id, owner))
                for binder in module.binders_of(name):
                    if not isinstance(binder, ast.arg):
                        value = None if isinstance(binder, Definition) else module.value_of(binder)
                        pending.append(
                            value or getattr(module.statement(binder), "iter", module.statement(binder))
                        )
                    elif isinstance(owner, Def):
                        pending.append(owner.args)
                        cls = module.class_of(owner)
                        pending += [cls] if cls else []
                        pending += filter(
                            None, map(module.call_of, module.names.get(getattr(cls, "name", owner.name), ()))
                        )
            seen.add(node)
        return names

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
        self._run.add(definition)
        self._keep(self.module.top(definition))
        for name in self.module.free_names(definition):
            # A constructor has run by the time that the object is sent.
            method = next(
                (found for found in self.module.ancestors(name) if isinstance(found, Function)), None
            )
            in_constructor = getattr(method, "name", "") == "__init__" and not self._is_built_in_worker(
                definition
            )
            passed_on = self.module.call_of(name) is None and any(
                isinstance(found, Def) for found in self.module.binders_of(name)
            )
            if (
                not in_constructor
                or passed_on
                or any(isinstance(found, ast.ClassDef) for found in self.module.binders_of(name))
            ):
                self._need(name.id)

    def _is_built_in_worker(self, definition: ast.AST) -> bool:
        module = self.module
        uses = module.uses(getattr(definition, "name", ""), module.tree)
        calls = [use for use in uses if last_name(module.parent[use]) != "super"]
        return any(
            module.scope[use] is not module.tree or module.top(use) in self.statements for use in calls
        )

    def _need(self, name: str, *, runs: bool = True) -> None:
        module = self.module
        binders = module.binders(name, module.tree)
        for binder in binders if runs else ():
            if isinstance(binder, Definition) and module.importable(binder):
                self._run_definition(binder)
        if name in self._names:
            return
        self._names.add(name)
        is_variable = not all(isinstance(binder, Definition | ast.alias) for binder in binders)
        for node in (*binders, *(self._changes(name, module.tree) if is_variable else ())):
            self._keep_effect(node, set())

    def _keep_effect(self, node: ast.AST, seen: set[ast.AST]) -> None:
        """Keeps the statement that runs the node, be it through the module's functions."""
        module = self.module
        top = module.top(node)
        if top is node or not isinstance(top, Definition):
            self._keep(top)
        elif isinstance(top, Def) and top not in seen and top not in self._run:
            for use in module.uses(top.name, module.tree):
                if module.call_of(use):
                    self._keep_effect(use, seen | {top})

    def _keep(self, statement: ast.stmt) -> None:
        if statement not in self.statements:
            self.statements.add(statement)
            self._need_what_runs(statement)
            for name in nodes(statement, ast.Name):
                if (
                    isinstance(name.ctx, ast.Store)
                    and self.module.owner_of(name) is self.module.tree
                    and not hasattr(statement, "body")
                ):
                    self._need(name.id)

    def _changes(self, name: str, owner: ast.AST) -> list[ast.AST]:
        """The uses that may change the variable's value in place."""
        module = self.module
        found: list[ast.AST] = []
        for use in module.uses(name, owner):
            statement = module.statement(use)
            outer: ast.AST = use
            while (
                isinstance(part := module.parent[outer], ast.Attribute | ast.Subscript)
                and part.value is outer
            ):
                outer = part
            call = module.call_of(outer)
            action = (
                statement.value
                if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
                else None
            )
            stored = outer is not use and not isinstance(getattr(outer, "ctx", None), ast.Load)
            called_on = (
                outer is not use
                and call is not None
                and (
                    last_name(call) in _MUTATORS
                    or last_name(call).startswith("add_")
                    or (action is not None and root_name(action) is use and module.scope[use] is owner)
                )
            )
            handed = action is not None and use in action.args and self._may_change_arguments(action)
            if stored or handed or (called_on and last_name(outer) not in _READERS):
                found.append(use)
        return found

    def _may_change_arguments(self, call: ast.Call) -> bool:
        module = self.module
        binders = module.binders_of(call.func) if isinstance(call.func, ast.Name) else []
        if len(binders) == 1 and isinstance(function := binders[0], Def):
            own = {arg.arg for arg in function.args.args}
            stores = [
                found for found in ast.walk(function) if isinstance(found, ast.Attribute | ast.Subscript)
            ]
            changed = [
                found for found in stores if isinstance(found.ctx, ast.Store) or last_name(found) in _MUTATORS
            ]
            return any(dotted(found.value) in own for found in changed)
        return last_name(call) in ("shuffle", "setattr") or last_name(call).startswith(
            ("update", "merge", "add_")
        )

    def _keep_random_state(self) -> None:
        """A worker must draw the same numbers for what it computes again."""
        module = self.module
        body = module.tree.body
        drawing = [found for found in body if found in self.statements and self._draws(found)]
        if not drawing:
            return
        earlier = body[: body.index(drawing[-1]) + 1]
        seeds = [
            found
            for found in earlier
            if isinstance(found, ast.Expr) and "seed" in last_name(found.value).lower()
        ]
        if not seeds or body.index(seeds[0]) > body.index(drawing[0]):
            raise NoFix("workers would compute other random values")
        for statement in earlier:
            if statement in seeds or self._draws(statement):
                self._keep(statement)

    def _draws(self, statement: ast.stmt) -> bool:
        if isinstance(statement, Definition) or is_main_guard(statement):
            return False
        calls = [call for call in nodes(statement, ast.Call) if "seed" not in last_name(call)]
        return any(_RANDOM.match(self.module.qualified(call.func)) for call in calls)
