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
from dllint.syntax.nodes import (
    Def,
    DefinitionNode,
    Import,
    Parents,
    is_main_guard,
    last_name,
    parents_in,
    statement_of,
    walk,
)
from dllint.syntax.standard import parse
from dllint.verify.slicing.effects import attributes_of_interest, may_cure, rewrites
from dllint.verify.slicing.pickling import overrides_pickling
from dllint.verify.slicing.standins import HELPERS
from dllint.verify.slicing.tidying import tidy

LEFT_OUT = "only a worker runs this, so it is left out"
_MAX_BORROWED_BYTES = 2**20
# A script runs this deep in its temporary folder, so that `../..` is still inside.
MAX_LEVELS_UP = 3


@dataclass
class Reproducer:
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
    # See `Project.cures`.
    cures: frozenset[tuple[str, int]] = frozenset()
    # Small files of the project that it reads, such as settings: the name it uses, and the real path.
    borrowed: dict[str, str] = field(default_factory=dict)
    parents: Parents = field(default_factory=dict)

    def copy(self) -> Reproducer:
        tree, marks = copy.deepcopy((self.tree, self.marks))
        notes: dict[str, Any] = {"stand_ins": [*self.stand_ins], "assumptions": [*self.assumptions]}
        return replace(self, tree=tree, marks=marks, borrowed={}, parents={}, **notes)

    def render(self) -> str:
        """The text. Afterwards the tree is the one parsed from it, so its positions are true."""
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
        """Settings in a file may be what cures the fault, so a slice gets a copy of the real ones."""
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
        """What a relative path may mean to the real program."""
        origins = (*map(os.path.dirname, self.sources), os.getcwd())
        paths = (os.path.normpath(os.path.join(origin, name)) for origin in origins)
        return [path for path in paths if os.path.exists(path)]

    def attributes(self) -> set[str]:
        marks = self.marks.values()
        return attributes_of_interest(marks, (statement_of(node, self.parents) for node in marks))

    def may_cure(self, parts: list[Any]) -> bool:
        """By the code's own text, or through the script's functions."""
        functions = [node for node in ast.walk(self.tree) if isinstance(node, Def)]
        nodes = list(walk(parts))
        for node in nodes:
            name = last_name(node)
            for function in [own for own in functions if own.name == name and isinstance(node, ast.Call)]:
                functions.remove(function)
                nodes += ast.walk(function)
        attributes, causes = (
            self.attributes(),
            {statement_of(own, self.parents) for own in self.marks.values()},
        )
        return (
            may_cure(parts, attributes)
            or rewrites(nodes, attributes, self.parents, causes)
            or overrides_pickling(nodes, self.tree)
        )

    def missing(self) -> int:
        """How many places of the trail, up to its first loader, the script lacks."""
        roles = [item.role for item in self.finding.related]
        count = roles.index("loader") + 1 if "loader" in roles else len(roles)
        return sum(key not in self.marks for key in range(1, count + 1))

    def is_whole(self) -> bool:
        """Whether it has the finding's whole trail, and its only loader."""
        return not self.shortened and not self.missing() and len(self.finding.places("loader")) <= 1

    def marked(self, *roles: str) -> list[ast.AST]:
        keys = [key for key, item in enumerate(self.finding.related, 1) if item.role in roles]
        return [self.marks[key] for key in keys if key in self.marks]


def _text_of(body: list[ast.stmt]) -> str:
    text = ""
    for previous, own in zip([None, *body], body, strict=False):
        apart = any(
            isinstance(node, DefinitionNode) or (node and is_main_guard(node)) for node in (previous, own)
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
