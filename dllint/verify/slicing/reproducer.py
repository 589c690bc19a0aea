"""One slice: its tree, its text, and where the finding's locations are in that text."""

from __future__ import annotations

import ast
import copy
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from dllint.finding import Finding
from dllint.graphs import closure
from dllint.syntax.nodes import (
    Def,
    DefinitionNode,
    Import,
    Parents,
    is_main_guard,
    last_name,
    nodes,
    parents_in,
    statement_of,
    walk,
    with_ancestors,
)
from dllint.syntax.standard import parse
from dllint.verify.slicing.effects import attributes_of_interest, may_cure, rewrites
from dllint.verify.slicing.pickling import overrides_pickling
from dllint.verify.slicing.project import marks_with_role
from dllint.verify.slicing.standins import HELPERS
from dllint.verify.slicing.tidying import tidy

LEFT_OUT = "only a worker runs this, so it is left out"
_MAX_BORROWED_BYTES = 2**20
# A script runs this deep in its temporary folder, so that `../..` is still inside.
MAX_LEVELS_UP = 3


@dataclass
class Reproducer:
    """A standalone script that tests one finding, made of the user's own statements."""

    finding: Finding
    tree: ast.Module
    # By a location's index in `locations_of`. Those that the slice left out are missing.
    marks: dict[int, ast.AST]
    # The files that its statements come from, beside which it may borrow others.
    sources: list[str]
    # Whether we made up a call that the user's code does not have.
    invented: bool
    # Whether it leaves out code that a sound loader needs, so that it can only confirm.
    shortened: bool = False
    # How it departs from the user's code, in words.
    stand_ins: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    # See `EditableProject.cures`.
    cures: frozenset[tuple[str, int]] = frozenset()
    # Small files of the project that it reads, such as settings: the name it uses, and the real path.
    borrowed: dict[str, str] = field(default_factory=dict)
    parents: Parents = field(default_factory=dict)

    def copy(self) -> Reproducer:
        tree, marks = copy.deepcopy((self.tree, self.marks))
        notes: dict[str, Any] = {"stand_ins": [*self.stand_ins], "assumptions": [*self.assumptions]}
        return replace(self, tree=tree, marks=marks, borrowed={}, parents={}, **notes)

    def render(self) -> str:
        """Returns the text. Afterwards the tree is the one parsed from it, so its positions are true."""
        tidy(self.tree, self.marks.values(), keep_imports=self.finding.detail.get("kind") == "dict-view")
        body = ast.fix_missing_locations(self.tree).body
        imports = len(list(itertools.takewhile(lambda own: isinstance(own, Import), body)))
        helpers = "\n\n".join(HELPERS[name].strip("\n") + "\n" for name in _helpers_for(self.tree))
        head, rest = _text_of(body[:imports]), _text_of(body[imports:])
        before = "\n\n".join(part for part in (head, helpers) if part) + "\n\n"
        parsed = parse(head + "\n" * (before.count("\n") - head.count("\n")) + rest)
        twins = dict(_pairs(self.tree, parsed))
        self.marks = {key: twins[node] for key, node in self.marks.items() if node in twins}
        self.tree, self.parents = parsed, parents_in(parsed)
        return before + rest

    def borrow(self, name: str) -> bool:
        """Notes that the script needs a copy of a small file, as settings there may cure the fault."""
        name = os.path.normpath(name)
        if (
            not self.sources
            or name in self.borrowed
            or os.path.isabs(name)
            or name.count("..") > MAX_LEVELS_UP
        ):
            return False
        for real in self.in_project(name):
            if os.path.isfile(real) and os.path.getsize(real) <= _MAX_BORROWED_BYTES:
                self.borrowed[name] = real
                return True
        return False

    def in_project(self, name: str) -> list[str]:
        """Returns the files and folders that a relative path may mean to the real program."""
        origins = (*map(os.path.dirname, self.sources), os.getcwd())
        paths = (os.path.normpath(os.path.join(origin, name)) for origin in origins)
        return [path for path in paths if os.path.exists(path)]

    def attributes(self) -> set[str]:
        return attributes_of_interest(self.marks.values(), self.parents)

    def trail(self) -> set[ast.AST]:
        """Returns the marks, and all nodes that hold one."""
        return with_ancestors(self.marks.values(), self.parents)

    def may_cure(self, parts: list[Any]) -> bool:
        """Whether some code may cure the fault, by its own text or through the script's functions."""
        functions = [node for node in ast.walk(self.tree) if isinstance(node, Def)]

        def callees(code: ast.AST) -> list[ast.AST]:
            names = set(map(last_name, nodes(code, ast.Call)))
            return [function for function in functions if function.name in names]

        reached = list(walk(closure(parts, callees)))
        attributes = self.attributes()
        causes = {statement_of(own, self.parents) for own in self.marks.values()}
        return (
            may_cure(parts, attributes)
            or rewrites(reached, attributes, self.parents, causes)
            or overrides_pickling(reached, self.tree)
        )

    def missing(self) -> int:
        """Counts the places of the trail, up to its first loader, that the script lacks."""
        roles = [item.tag for item in self.finding.related]
        count = roles.index("loader") + 1 if "loader" in roles else len(roles)
        return sum(key not in self.marks for key in range(1, count + 1))

    def is_whole(self) -> bool:
        """Whether the script has the finding's whole trail, and its only loader."""
        return not self.shortened and not self.missing() and len(self.finding.places("loader")) <= 1

    def marked(self, *roles: str) -> list[ast.AST]:
        return marks_with_role(self.finding, self.marks, roles)


def _text_of(body: list[ast.stmt]) -> str:
    text = ""
    for index, own in enumerate(body):
        if index and (_stands_apart(own) or _stands_apart(body[index - 1])):
            text += "\n\n"
        text += ast.unparse(own) + "\n"
    return text


def _stands_apart(statement: ast.stmt) -> bool:
    return isinstance(statement, DefinitionNode) or is_main_guard(statement)


def _helpers_for(tree: ast.AST) -> list[str]:
    def named_in(code: ast.AST) -> list[str]:
        return [name.id for name in nodes(code, ast.Name) if name.id in HELPERS]

    used = closure(named_in(tree), lambda helper: named_in(parse(HELPERS[helper])))
    return [name for name in HELPERS if name in used]


def _pairs(ours: ast.AST, theirs: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    if type(ours) is type(theirs):
        yield ours, theirs
        for pair in zip(ast.iter_child_nodes(ours), ast.iter_child_nodes(theirs), strict=False):
            yield from _pairs(*pair)
