"""One slice: its tree, its text, and where the finding's locations are in that text."""

from __future__ import annotations

import ast
import copy
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from dllint.config import Settings
from dllint.finding import Finding
from dllint.verify.slicing.calls import main_guard
from dllint.verify.slicing.linking import Linker
from dllint.verify.slicing.names import is_main_guard
from dllint.verify.slicing.project import Project
from dllint.verify.slicing.routes import OPERATIONS, PIPELINES, NoSuchRoute, Route, drop_workers
from dllint.verify.slicing.standins import HELPERS
from dllint.verify.slicing.tidying import tidy
from dllint.verify.syntax import DEFINITIONS, CannotRebuild, Parents, last_name, parents_in, parse, statement

_FORKED = ("LDR108", "LDR109")
_WITHOUT_WORKERS = (*PIPELINES, *OPERATIONS, "LDR205", "LDR304")
_MAX_ROUTES = 24
_MAX_SCRIPTS = 3
_MAX_BORROWED_BYTES = 2**20
# A script runs this deep in its temporary folder, so that `../..` is still inside.
MAX_LEVELS_UP = 3


@dataclass
class Script:
    finding: Finding
    tree: ast.Module
    # By a location's index in `locations_of`. Those that the slice left out are missing.
    marks: dict[int, ast.AST]
    # The files that its statements come from, beside which it may borrow others.
    sources: list[str]
    # Whether we made up a call that the user's code does not have.
    invented: bool
    # How it departs from the user's code, in words.
    stand_ins: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    # Small files of the project that it reads, such as settings: the name it uses, and the real path.
    borrowed: dict[str, str] = field(default_factory=dict)
    parents: Parents = field(default_factory=dict)

    def copy(self) -> Script:
        tree, marks = copy.deepcopy((self.tree, self.marks))
        return Script(self.finding, tree, marks, self.sources, self.invented)

    def render(self) -> str:
        """The text. Afterwards the tree is the one parsed from it, so its positions are true."""
        tidy(self.tree, self.marks.values(), keep_imports=self.finding.detail.get("kind") == "dict-view")
        body = ast.fix_missing_locations(self.tree).body
        imports = len(list(itertools.takewhile(_is_import, body)))
        helpers = "\n\n".join(HELPERS[name].strip("\n") + "\n" for name in _helpers_for(self.tree))
        head, rest = _text_of(body[:imports]), _text_of(body[imports:])
        before = "\n\n".join(part for part in (head, helpers) if part) + "\n\n"
        parsed = parse(head + "\n" * (before.count("\n") - head.count("\n")) + rest)
        twins = dict(_pairs(self.tree, parsed))
        self.marks = {key: twins[node] for key, node in self.marks.items() if node in twins}
        self.tree, self.parents = parsed, parents_in(parsed)
        return before + rest

    def borrow(self, name: str) -> bool:
        """Settings in a file may be what cures the fault, so a slice gets a copy of the real ones."""
        name = os.path.normpath(name)
        if not self.sources or name in self.borrowed or os.path.isabs(name) or name.count("..") > MAX_LEVELS_UP:
            return False
        for origin in (*map(os.path.dirname, self.sources), os.getcwd()):
            real = os.path.normpath(os.path.join(origin, name))
            if os.path.isfile(real) and os.path.getsize(real) <= _MAX_BORROWED_BYTES:
                self.borrowed[name] = real
                return True
        return False

    def is_whole(self) -> bool:
        """Whether it has the finding's whole trail, and its only loader."""
        return not _missing(self) and len(self.finding.places("loader")) <= 1

    def marked(self, *roles: str) -> list[ast.AST]:
        keys = [key for key, item in enumerate(self.finding.related, 1) if item.role in roles]
        return [self.marks[key] for key in keys if key in self.marks]


def _is_import(own: ast.stmt) -> bool:
    return isinstance(own, ast.Import | ast.ImportFrom)


def _text_of(body: list[ast.stmt]) -> str:
    text = ""
    for previous, own in zip([None, *body], body, strict=False):
        apart = any(
            isinstance(node, DEFINITIONS) or (node and is_main_guard(node)) for node in (previous, own)
        )
        text += "\n\n" * (apart and previous is not None) + ast.unparse(own) + "\n"
    return text


def _helpers_for(tree: ast.AST) -> list[str]:
    used: set[str] = set()
    pending = [tree]
    while pending:
        new = {
            node.id for node in ast.walk(pending.pop()) if isinstance(node, ast.Name)
        } & HELPERS.keys() - used
        used |= new
        pending += (parse(HELPERS[name]) for name in new)
    return [name for name in HELPERS if name in used]


def _pairs(ours: ast.AST, theirs: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    if type(ours) is type(theirs):
        yield ours, theirs
        for pair in zip(ast.iter_child_nodes(ours), ast.iter_child_nodes(theirs), strict=False):
            yield from _pairs(*pair)


def scripts_for(finding: Finding, settings: Settings) -> list[Script]:
    """The likeliest first: those that hold all of the finding's trail, reached by the user's own calls."""
    scripts: dict[str, Script] = {}
    reason = CannotRebuild("no chain of calls leads from a module's top level to the flagged code")
    pending: list[tuple[int, ...]] = [()]
    for _ in range(_MAX_ROUTES):
        if not pending:
            break
        choices = pending.pop(0)
        try:
            route = Route(Project(finding, settings), choices)
            script = _script(route)
            scripts.setdefault(script.render(), script)
        except NoSuchRoute:
            continue
        except CannotRebuild as error:
            reason, levels = error, len(choices) + 1
        else:
            levels = route.levels
            if 0 in script.marks and not script.invented and not _missing(script):
                break
        # Each neighbour takes the next way at one level, and the first way above it.
        full = (*choices, *[0] * (levels - len(choices)))
        pending += ((*full[:level], full[level] + 1) for level in range(max(0, len(choices) - 1), len(full)))
    usable = [script for script in scripts.values() if 0 in script.marks]
    if not usable:
        raise reason
    return sorted(usable, key=lambda script: (script.invented, _missing(script)))[:_MAX_SCRIPTS]


def _missing(script: Script) -> int:
    """How many places of the trail, up to its first loader, the script lacks."""
    roles = [item.role for item in script.finding.related]
    count = roles.index("loader") + 1 if "loader" in roles else len(roles)
    return sum(key not in script.marks for key in range(1, count + 1))


def _script(route: Route) -> Script:
    project, finding = route.project, route.project.finding
    linker = Linker(route)
    tree = linker.link()
    if finding.code in _WITHOUT_WORKERS:
        drop_workers(tree)
    else:
        _set_start_method(tree, finding)
    return Script(finding, tree, dict(project.marks), list(linker.selections), route.invented)


def _set_start_method(tree: ast.Module, finding: Finding) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and last_name(node) == "set_start_method" and len(node.args) == 1:
            node.keywords = [ast.keyword("force", ast.Constant(True))]
    method = "fork" if finding.code in _FORKED else "spawn"
    lines = [statement("import multiprocessing"), statement(f"multiprocessing.set_start_method({method!r})")]
    if finding.detail.get("kind") == "notebook":
        # A notebook has no file for a worker to import.
        guard = next(own for own in reversed(tree.body) if is_main_guard(own))
        guard.body.insert(0, statement("del __file__"))  # type: ignore[attr-defined]
    tree.body.insert(0, main_guard(lines))
