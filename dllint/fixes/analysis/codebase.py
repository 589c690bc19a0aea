"""The project as a fix sees it. A fix edits one file, but any file may use what it changes."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import NamedTuple

from dllint.finding import Finding
from dllint.fixes.analysis import reflection
from dllint.fixes.analysis.module import ModuleCache, ParsedModule
from dllint.fixes.errors import NoFix
from dllint.graphs import closure
from dllint.index.module import Module
from dllint.index.names import NameResolver, Package, Seen
from dllint.index.project import Project
from dllint.index.reads import TEXT
from dllint.syntax.effects import is_store
from dllint.syntax.nodes import Def, DefinitionNode, binding_of, dotted, root_name

# A fix whose proof would take more code than this, besides its own files, is withheld.
_MAX_CHARACTERS = 750_000
# There is room for a whole proof, or each fix would parse again what the one before it had.
_PARSED = ModuleCache(_MAX_CHARACTERS * 4 // 3)


class Global(NamedTuple):
    """A variable of one of the project's modules."""

    module: ParsedModule
    name: str

    @property
    def binders(self) -> list[ast.AST]:
        return self.module.binders(self.name, self.module.tree)

    @property
    def definition(self) -> DefinitionNode | None:
        binders = self.binders
        return binders[0] if len(binders) == 1 and isinstance(binders[0], DefinitionNode) else None


# The text is the dotted name of something outside the project.
Origin = Global | Package | str
ClassRef = tuple[ParsedModule, ast.ClassDef]


def is_in_any(classes: Iterable[ClassRef], module: ParsedModule, node: ast.AST) -> bool:
    """Whether a node of the module lies in one of the classes."""
    return any(home is module and module.inside(node, cls) for home, cls in classes)


class Codebase:
    """The files that can be in one program with those of a finding, going by their imports and by its run."""

    def __init__(self, project: Project, finding: Finding) -> None:
        self._project = project
        self._own = list(dict.fromkeys([finding.path, *(item.location.path for item in finding.related)]))
        # The programs that matter are those which import one of these files.
        self._concerned = self._own
        self.is_of_a_run = "loaded" in finding.detail
        self._loaded = [
            path for path in finding.detail.get("loaded", "").splitlines() if path in project.files
        ]
        self._modules: dict[str, ParsedModule] = {}
        # The size of the modules that have been read, besides the finding's own.
        self._characters = 0
        self._is_limited = False
        self._search = cache(self._searched)
        self._names = _VariableResolver(self, project)
        self._global = cache(
            lambda module, name: self._names.variable(self._names.outline_of(module), name, set())
        )
        self.origin = cache(self._origin)
        self.references = cache(self._references)

    @cached_property
    def _program(self) -> set[str]:
        def paths() -> set[str]:
            importers = closure(self._concerned, self._importers_of)
            return set(closure([*importers, *self._own, *self._loaded], self._project.imported_by))

        key = ("program", frozenset(self._concerned), frozenset(self._own), tuple(self._loaded))
        return self._project.remembered(key, paths)

    def keep_to(self, script: str) -> None:
        """Leaves out the programs that never run a script, if only that changes. Call it first."""
        self._concerned = [script]

    def _importers_of(self, path: str) -> list[str]:
        return self._project.remembered(("importers", path), lambda: self._project.importers_of(path))

    @cached_property
    def lookups(self) -> list[tuple[ParsedModule, ast.expr]]:
        """The expressions that may fetch any module or definition. Only a finding of a run needs them."""
        if not self.is_of_a_run:
            return []
        # `model.eval()` loads nothing.
        loading = [
            found for word in reflection.LOADING for found in self.mentioning(word, after=r"\b(?!\(\))")
        ]
        modules = dict.fromkeys([*map(self.module, self._own), *loading])
        return [(module, found) for module in modules for found in reflection.lookups_in(module)]

    def _source_of(self, path: str) -> Module | None:
        self._project.note(TEXT + path)
        return self._project.module(path)

    def module(self, path: str) -> ParsedModule:
        if path not in self._modules:
            source = self._source_of(path)
            if source is None:
                raise NoFix("a file cannot be read")
            if path not in self._own:
                self._characters += len(source.document.code)
            if self._is_limited and self._characters > _MAX_CHARACTERS:
                raise NoFix("the proof would read too much of the project")
            self._modules[path] = _PARSED.module_of(source.document)
        return self._modules[path]

    @contextmanager
    def limited(self) -> Iterator[None]:
        """Withholds the fix as soon as a file passes the size limit, and not only at the next search."""
        self._is_limited = True
        try:
            yield
        finally:
            self._is_limited = False

    def mentioning(self, word: str, before: str = "", after: str = r"\b") -> list[ParsedModule]:
        """Returns the modules whose code has the word, between the patterns `before` and `after`."""
        return self._search(word, before, after)

    def _searched(self, word: str, before: str, after: str) -> list[ParsedModule]:
        # A search that starts with a literal is many times faster than one that starts with `\b`.
        pattern = rf"{before}{re.escape(word)}(?<!\w{re.escape(word)}){after}"
        holders = (path for path in self._project.search(word) if path in self._program)
        paths = [path for path in holders if self._has(path, pattern)]
        return self._within_limit(paths, f"too much code uses `{word}`")

    def _has(self, path: str, pattern: str) -> bool:
        def is_found() -> bool:
            source = self._source_of(path)
            return source is not None and re.search(pattern, source.document.code) is not None

        return self._project.remembered(("has", path, pattern), is_found)

    def imported_with(self, module: ParsedModule) -> list[ParsedModule]:
        """Returns the other modules that importing this one may run."""
        paths = closure([module.document.path], self._project.imported_by)[1:]
        readable = [path for path in paths if path.endswith(".py")]
        return self._within_limit(readable, "it imports too much of the project to check")

    def _within_limit(self, paths: list[str], reason: str) -> list[ParsedModule]:
        unread = filter(None, map(self._source_of, set(paths).difference(self._modules, self._own)))
        if self._characters + sum(len(source.document.code) for source in unread) > _MAX_CHARACTERS:
            raise NoFix(reason)
        return [self.module(path) for path in paths]

    def attributes(self, name: str) -> list[tuple[ParsedModule, ast.Attribute]]:
        """Returns every `x.name` of the project, whatever `x` is."""
        modules = self.mentioning(name, r"\.\s*")
        return [(module, use) for module in modules for use in module.attributes.get(name, ())]

    def spellings(self, name: str) -> list[tuple[ParsedModule, ast.expr]]:
        """Returns the expressions that reach an attribute or global by string, as `getattr(x, "name")`."""
        modules = self.mentioning(name, "[\"'.:]", "[\"']")
        texts = [(module, text) for module in modules for text in module.strings.get(name, ())]
        return [(module, use) for module, text in texts if (use := reflection.lookup_by(module, text))]

    def accesses(self, name: str) -> list[tuple[ParsedModule, ast.expr]]:
        """Returns every `x.name` of the project, and every lookup by string that gives its value."""
        spelt = [(module, use) for module, use in self.spellings(name) if reflection.gives_value(use)]
        return [*self.attributes(name), *spelt]

    def is_assigned_by_string(self, name: str) -> bool:
        return any(reflection.assigns(use) for _, use in self.spellings(name))

    def is_assigned(self, name: str) -> bool:
        """Whether any object may be given an attribute of this name."""
        return self.is_assigned_by_string(name) or any(is_store(use) for _, use in self.attributes(name))

    def is_rebound(self, target: Global) -> bool:
        """Whether anything but the module's own plain assignments may give the global a value."""
        return any(is_store(use) for _, use in self.references(target)) or bool(self.rebindings(target))

    def rebindings(self, target: Global) -> list[tuple[ParsedModule, ast.expr]]:
        """Returns what may give a global another value without naming it in code, as `mock.patch` does."""
        found = [(module, use) for module, use in self.spellings(target.name) if reflection.assigns(use)]
        home = target.module
        namespaces: list[tuple[ParsedModule, ast.expr]] = [(home, use) for use in home.own_namespaces]
        namespaces += [(home, call) for call in home.calls_by_name("globals")]
        for user, alias in self.importers(home, reflection.FILLS_A_MODULE):
            name = alias.asname or alias.name.rpartition(".")[2]
            uses = [*user.names.get(name, ()), *user.attributes.get(name, ())]
            namespaces += [
                (user, use) for use in uses if self.origin(user, use) == Package(home.document.path)
            ]
        # Such as `patch.multiple("module", name=...)`.
        for user in self.mentioning("multiple", r"patch\."):
            namespaces += [(user, text) for text in user.strings.get(home.name, ())]
        return found + [pair for pair in namespaces if reflection.may_fill(*pair, target.name)]

    def methods(self, name: str) -> list[tuple[ParsedModule, Def]]:
        return [
            (module, found)
            for module in self.mentioning(name, r"def\s+")
            for cls in module.classes
            for found in module.binders(name, cls)
            if isinstance(found, Def)
        ]

    def _references(self, target: Global) -> Sequence[tuple[ParsedModule, ast.expr]]:
        """Returns every expression that names the variable, under any alias."""
        found: list[tuple[ParsedModule, ast.expr]] = []
        names = self._project.names_for(target.name)
        for module in dict.fromkeys(user for name in names for user in self.mentioning(name)):
            uses: list[ast.expr] = [use for name in names for use in module.attributes.get(name, ())]
            uses += [use for name in names for use in module.names.get(name, ())]
            found += [(module, use) for use in uses if self.origin(module, use) == target]
            members = [
                use for use in module.attributes.get(target.name, ()) if self.is_of_a_run or is_store(use)
            ]
            if members and any(reflection.lookups_in(module)):
                found += [(module, use) for use in members if self._may_be_fetched(module, use.value)]
        return found

    def _may_be_fetched(self, module: ParsedModule, node: ast.expr) -> bool:
        """Whether an expression may be a module that was loaded by name."""
        return not module.is_self(node) and not isinstance(self.origin(module, node), str | Package)

    def _origin(self, module: ParsedModule, node: ast.AST) -> Origin | None:
        """Resolves a dotted name. None stands for a local variable, or an attribute of a variable."""
        root = root_name(node)
        if root is None or not dotted(node):
            return None
        if module.owner_of(root) is module.tree:
            found = self._global(module, root.id)
            found = found or (f"builtins.{root.id}" if hasattr(builtins, root.id) else None)
        else:
            found = self._names.imported_by_all(module, module.binders_of(root), set())
        found, is_whole = self._names.within(found, dotted(node).split(".")[1:], set())
        return found if is_whole else None

    def library_name(self, module: ParsedModule, node: ast.AST) -> str:
        origin = self.origin(module, node)
        return origin if isinstance(origin, str) else ""

    def definition(self, module: ParsedModule, node: ast.AST) -> tuple[ParsedModule, DefinitionNode] | None:
        """Returns the one function or class, local or not, that a dotted name means."""
        origin = self.origin(module, node)
        if isinstance(origin, Global):
            return (origin.module, origin.definition) if origin.definition else None
        binders = module.binders_of(node)
        return (module, binders[0]) if len(binders) == 1 and isinstance(binders[0], DefinitionNode) else None

    def ancestry(self, module: ParsedModule, cls: ast.ClassDef) -> list[ClassRef]:
        """Returns the class and its bases in the project, the nearest first."""

        def own_bases(heir: ClassRef) -> Iterator[ClassRef]:
            return (base for base in self._bases(*heir) if not isinstance(base, str))

        return closure([(module, cls)], own_bases)

    def foreign_bases(self, module: ParsedModule, cls: ast.ClassDef) -> set[str]:
        """Returns the dotted names of a class's bases outside the project. An unknown one is empty."""
        bases = (base for heir in self.ancestry(module, cls) for base in self._bases(*heir))
        return {base for base in bases if isinstance(base, str)}

    def _bases(self, module: ParsedModule, cls: ast.ClassDef) -> Iterator[ClassRef | str]:
        for written in cls.bases:
            base = written.value if isinstance(written, ast.Subscript) else written
            yield self.class_named(module, base) or self.library_name(module, base)

    def class_named(self, module: ParsedModule, node: ast.AST) -> ClassRef | None:
        """Returns the project's one class that a dotted name means."""
        found = self.definition(module, node)
        return (found[0], found[1]) if found and isinstance(found[1], ast.ClassDef) else None

    def descendants(self, module: ParsedModule, cls: ast.ClassDef) -> list[ClassRef]:
        """Returns the class and its subclasses, the nearest first."""
        return closure([(module, cls)], self._subclasses)

    def _subclasses(self, base: ClassRef) -> Iterator[ClassRef]:
        for user, use in self.uses_of(*base):
            heir = user.parent[use]
            if isinstance(heir, ast.Subscript):
                heir = user.parent[heir]
            if isinstance(heir, ast.ClassDef):
                yield user, heir

    def hierarchy(self, module: ParsedModule, cls: ast.ClassDef) -> list[ClassRef]:
        """Returns the class with its bases and its subclasses in the project."""
        return self.ancestry(module, cls) + self.descendants(module, cls)[1:]

    def uses_of(
        self, module: ParsedModule, binder: ast.AST, name: str = ""
    ) -> list[tuple[ParsedModule, ast.expr]]:
        """Returns every expression that names the variable which a definition or assignment binds."""
        name = name or getattr(binder, "name", "")
        owner = module.owner(name, module.scope[binder])
        if owner is module.tree:
            return list(self.references(Global(module, name)))
        local: list[tuple[ParsedModule, ast.expr]] = [(module, use) for use in module.uses(name, owner)]
        return [*local, *self.attributes(name)] if isinstance(owner, ast.ClassDef) else local

    def users(self, module: ParsedModule, pattern: str = "") -> list[ParsedModule]:
        """Returns the modules that import this one. Only those whose code has the pattern are parsed."""
        paths = self._importers_of(module.document.path)
        return [self.module(path) for path in paths if self._has(path, pattern)]

    def importers(self, module: ParsedModule, pattern: str = "") -> Iterator[tuple[ParsedModule, ast.alias]]:
        """Yields the imports of the module itself, and those of all its names with `*`."""
        path = module.document.path
        for other in self.users(module, pattern):
            for alias in other.aliases:
                if alias.name == "*":
                    star = binding_of(other.parent[alias], alias)
                    is_import_of_it = self._project.imports.source_of(other.document.path, star) == path
                else:
                    is_import_of_it = self._names.imported_by_all(other, [alias], set()) == Package(path)
                if is_import_of_it:
                    yield other, alias

    def reached(
        self, module: ParsedModule, code: Iterable[ast.AST]
    ) -> tuple[set[Global], list[tuple[ParsedModule, ast.AST]]]:
        """Returns the globals that some code names through the project's definitions, and that code."""
        named: set[Global] = set()
        pending = [(module, node) for node in code]
        for home, node in pending:
            for use in (*home.nodes(node, ast.Name), *home.nodes(node, ast.Attribute)):
                origin = self.origin(home, use)
                if isinstance(origin, Global) and origin not in named:
                    named.add(origin)
                    pending += [(origin.module, b) for b in origin.binders if isinstance(b, DefinitionNode)]
        return named, pending


class _VariableResolver(NameResolver[Global]):
    """Resolves a name to a variable. A proof must know of all bindings, so it goes on only if they agree."""

    def __init__(self, codebase: Codebase, project: Project) -> None:
        super().__init__(project.imports)
        self._codebase, self._project = codebase, project

    def module(self, path: str) -> Module | None:
        return self.outline_of(self._codebase.module(path)) if path.endswith(".py") else None

    def outline_of(self, module: ParsedModule) -> Module:
        outline = self._project.module(module.document.path)
        assert outline is not None
        return outline

    def bound(self, module: Module, name: str, seen: Seen) -> Origin | None:
        variable = Global(self._codebase.module(module.path), name)
        if not variable.binders:
            return None
        return self.imported_by_all(variable.module, variable.binders, seen) or variable

    def imported_by_all(self, module: ParsedModule, binders: list[ast.AST], seen: Seen) -> Origin | None:
        """Returns what the binders give, if they are all imports of one thing."""
        origins = set()
        for alias in binders:
            if not isinstance(alias, ast.alias):
                return None
            binding = binding_of(module.parent[alias], alias)
            origins.add(self.imported(self.outline_of(module), binding, set(seen)))
        return origins.pop() if len(origins) == 1 else None

    def member(self, path: str, name: str, seen: Seen) -> Origin | None:
        found = super().member(path, name, seen)
        if found is None and path.endswith(".py"):
            # Other code may give a module any name.
            return Global(self._codebase.module(path), name)
        return found
