"""The files that one slice draws on. Each slice parses its own, as it edits the trees."""

from __future__ import annotations

import ast
import contextlib
import itertools
import os
from collections.abc import Collection, Iterator

from dllint.config import Settings, project_root
from dllint.finding import Finding, Tag
from dllint.index.disk import DiskResolver
from dllint.index.store import is_reproducer
from dllint.source.decoding import Unreadable, read_bytes
from dllint.source.discovery import list_files
from dllint.syntax.nodes import Def, DefinitionNode, Import, Parents, ancestors, top_statement
from dllint.verify.predictions import locations_of
from dllint.verify.syntax import CannotRebuild, EditableModule, replace_node

_MAX_IMPORTERS = 6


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
        for node in ast.walk(source.tree):
            if isinstance(node, Import):
                yield from filter(None, (self._innermost(source.path, node, alias) for alias in node.names))

    def imported_module(self, importer: str, node: Import, alias: ast.alias) -> str | None:
        """Returns the project's file or folder that an import names, or None for a library."""
        is_from = isinstance(node, ast.ImportFrom)
        dotted, level = getattr(node, "module", alias.name) or "", getattr(node, "level", 0)
        found = self.imports.resolve(importer, dotted, level)
        if found is None or level or os.path.isfile(found):
            return found
        # A folder without `__init__.py` may hold data, and then an installed library wins.
        if not is_from:
            return found if _holds_code(found) else None
        member = self.imports.resolve(importer, f"{dotted}.{alias.name}")
        return member and package_of(member)

    def _innermost(self, importer: str, node: Import, alias: ast.alias) -> str | None:
        """Returns the module that an import names, which for `from package import module` is the inner."""
        module = self.imported_module(importer, node, alias)
        if module and isinstance(node, ast.ImportFrom):
            return self.imports.submodule(module, alias.name) or module
        return module

    def files_imported(self, importer: str, node: Import, alias: ast.alias) -> list[str]:
        """Returns the project's files that an import runs, its packages' too."""
        found = list(filter(None, [self._innermost(importer, node, alias)]))
        while found and os.path.isfile(outer := package_of(found[-1])) and outer not in found:
            found.append(outer)
        return [path for path in found if os.path.isfile(path)]

    def files_with(self, *texts: str) -> Iterator[str]:
        home = self.finding.path
        root = project_root(home) or os.path.dirname(home)
        paths = list_files(root, self._settings).files
        # A test says less about the program than any other file. A loose match will do, as it only orders.
        for path in sorted(paths, key=lambda path: ("test" in path[len(root) :], path)):
            with contextlib.suppress(Unreadable):
                data = read_bytes(path)
                if any(text.encode() in data for text in texts) and not is_reproducer(data):
                    yield path

    def importers_of(self, definition: ast.stmt) -> list[EditableModule]:
        """Returns the files that call a top-level definition, and import its module or a package above."""
        top = top_statement(definition, self.parents)
        name = getattr(definition, "name", "")
        if not isinstance(top, DefinitionNode) or (top is not definition and name != "__init__"):
            return []
        home, found = self.source_of(definition).path, []
        for path in itertools.islice(self.files_with(f"{top.name}("), _MAX_IMPORTERS):
            try:
                source = self.source(path)
            except CannotRebuild:
                continue
            folders = (module.removesuffix("__init__.py") for module in self._imported_by(source))
            if any(home.startswith(folder) for folder in folders):
                found.append(source)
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


def package_of(module: str) -> str:
    return _as_module(os.path.dirname(module.removesuffix(os.sep + "__init__.py")))


def _as_module(path: str) -> str:
    return init if os.path.isfile(init := os.path.join(path, "__init__.py")) else path


def _holds_code(folder: str) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(_as_module(entry.path).endswith(".py") for entry in entries)
    except OSError:
        return False
