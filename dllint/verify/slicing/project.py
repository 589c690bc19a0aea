"""The files that one slice draws on. Each slice parses its own, as it edits the trees."""

from __future__ import annotations

import ast
import contextlib
import os
from collections.abc import Collection, Iterator
from functools import cached_property

from dllint.config import Settings, project_root
from dllint.configs.files import Configs
from dllint.finding import Finding, Tag
from dllint.index.disk import DiskResolver
from dllint.index.index import Index
from dllint.index.project import Project
from dllint.index.store import Files, Store
from dllint.index.vocabulary import Vocabulary
from dllint.source.discovery import list_files
from dllint.syntax.nodes import Def, DefinitionNode, Import, Parents, ancestors, binding_of, top_statement
from dllint.syntax.tree import Binding
from dllint.verify.predictions import locations_of
from dllint.verify.syntax import CannotRebuild, EditableModule, replace_node

_MAX_USERS = 6
# Every route of every slice asks about the same files.
_STORE = Store()


class EditableProject:
    """The files of one slice, and the nodes in them at the finding's locations, which are its marks."""

    def __init__(self, finding: Finding, settings: Settings) -> None:
        self.finding = finding
        self._settings = settings
        self.parents: Parents = {}
        self.sources: dict[str, EditableModule] = {}
        # Imports that were inside a function, and so say nothing of the order in which modules load.
        self.hoisted: set[ast.stmt] = set()
        # Statements that were written for the slice, and that it must keep.
        self.wanted: list[ast.stmt] = []
        # The file and line of each statement that is kept only because it might cure the fault.
        self.cures: set[tuple[str, int]] = set()
        self._definitions: dict[str, list[ast.stmt]] = {}
        locations = locations_of(finding)
        # The loader and its loop come last in a trail, and their file is likeliest to be the script.
        self.imports = DiskResolver(
            list(dict.fromkeys(place.path for place in locations[::-1])), settings.src
        )
        # By a location's index in `locations_of`.
        self.marks: dict[int, ast.AST] = {}
        for key, location in enumerate(locations):
            try:
                self.marks[key] = self.source(location.path).node_at(location)
            except CannotRebuild:
                if key == 0:
                    raise
        self.trail_sources = list(self.sources.values())
        for source in self.trail_sources:
            for module in self._imported_by(source):
                if os.path.isfile(module):
                    with contextlib.suppress(CannotRebuild):
                        self.source(module)

    def source(self, path: str) -> EditableModule:
        if path not in self.sources:
            source = self.sources[path] = EditableModule(path)
            self.parents.update(source.parents)
            for node in list(ast.walk(source.tree)):
                if isinstance(node, DefinitionNode):
                    self._definitions.setdefault(node.name, []).append(node)
                elif isinstance(node, Import):
                    self._hoist(source, node)
        return self.sources[path]

    def _hoist(self, source: EditableModule, node: Import) -> None:
        in_function = any(isinstance(outer, Def) for outer in ancestors(node, self.parents))
        if in_function and all(self.imported_module(source.path, node, alias) for alias in node.names):
            replace_node(node, [], self.parents)
            source.tree.body.insert(0, node)
            self.parents[node] = source.tree
            self.hoisted.add(node)

    def _imported_by(self, source: EditableModule) -> Iterator[str]:
        for binding in source.outline.imports:
            yield from self.imports.named_by(source.path, binding)[-1:]

    def imported_module(self, importer: str, node: Import, alias: ast.alias) -> str | None:
        """Returns the project's file or folder that an import names, or None for a library."""
        return self.imports.source_of(importer, binding_of(node, alias))

    def files_imported(self, importer: str, binding: Binding) -> list[str]:
        """Returns the project's files that an import runs, its packages' too."""
        found = self.imports.named_by(importer, binding)[-1:]
        while found and os.path.isfile(outer := self.imports.package_of(found[-1])) and outer not in found:
            found.append(outer)
        return [path for path in found if os.path.isfile(path)]

    @cached_property
    def index(self) -> Index:
        """The index of the project round the finding."""
        root = project_root(self.finding.path) or os.path.dirname(self.finding.path)
        listing = list_files(root, self._settings)
        read = (_STORE.current(path, {}) for path in sorted(listing.files))
        own = {file.path: file for file in read if not file.is_reproducer}
        files = Files(own, Configs(root, self._settings, {}))
        return Index(Project(root, files, self._settings.src, links=listing.links), Vocabulary())

    def users_of(self, definition: ast.stmt) -> list[EditableModule]:
        """Returns the files that name a top-level definition, or the class of a constructor."""
        top = top_statement(definition, self.parents)
        name = getattr(definition, "name", "")
        if not isinstance(top, DefinitionNode) or (top is not definition and name != "__init__"):
            return []
        project = self.index.project
        home = project.module(self.source_of(definition).path)
        if home is None or top.name not in home.by_name:
            return []
        paths = {user.document.path for user in self.index.users(home.by_name[top.name])}
        found = []
        # A test says less about the program than any other file. A loose match will do, as it only orders.
        for path in sorted(paths, key=lambda path: ("test" in project.relative(path), path))[:_MAX_USERS]:
            with contextlib.suppress(CannotRebuild):
                found.append(self.source(path))
        return found

    def replace(self, old: ast.AST, new: ast.AST) -> None:
        """Puts a new node in the place of an old one, and moves any mark along."""
        replace_node(old, new, self.parents)
        self.marks = {key: new if node is old else node for key, node in self.marks.items()}

    def marked(self, *roles: Tag) -> list[ast.AST]:
        return marks_with_role(self.finding, self.marks, roles)

    def definitions(self, name: str) -> list[ast.stmt]:
        return self._definitions.get(name, [])

    def source_of(self, node: ast.AST) -> EditableModule:
        top = [node, *ancestors(node, self.parents)][-1]
        return next(source for source in self.sources.values() if source.tree is top)

    def scope_of(self, node: ast.AST) -> Def | ast.Module:
        return next(own for own in ancestors(node, self.parents) if isinstance(own, Def | ast.Module))


def marks_with_role(finding: Finding, marks: dict[int, ast.AST], roles: Collection[str]) -> list[ast.AST]:
    """Returns the nodes at those related places of a finding that have one of the roles."""
    keys = [key for key, item in enumerate(finding.related, 1) if item.tag in roles]
    return [marks[key] for key in keys if key in marks]
