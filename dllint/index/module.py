"""What a module or class body binds, read from its outline without parsing."""

from __future__ import annotations

import builtins
import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from sys import intern

from dllint.index.summaries import Summary
from dllint.source.document import Document
from dllint.syntax.outline import WORD, Definition, address_order, outline
from dllint.syntax.tree import Binding, module_binding

# A no-break space, as pasted from a web page, must not hide that a file is about loaders.
_IMPORT = re.compile(
    r"""(?:^|[;:])[ \t\f]*+(?:lazy[ \t]++)?(?:
        from\b[ \t\xa0\\\n]*+(?P<dots>[. ]*+)(?P<module>(?!import\b)[\w.]++|)
            [ \t\xa0\\\n]*+import\b[ \t\xa0\\\n]*+
            (?:\((?P<wrapped>[^()]*+)\)|(?P<names>(?:[^\n;\\]|\\\n)*+))
      | import\b(?P<modules>(?:[^\n;\\]|\\\n)*+))""",
    re.VERBOSE | re.MULTILINE,
)
_IMPORT_START = re.compile(r"(?:lazy[ \t]+)?(?:from|import)\b")
_BRANCHING = re.compile(r"(?:if|try|with|match)\b")
_MAIN_GUARD = re.compile(r"if[\s(]+__name__\s*==")
_NOT_RUN_ON_IMPORT = re.compile(rf"{_MAIN_GUARD.pattern}|(?:for|while)\b")
_TARGET = re.compile(
    r"""[ \t\f]*+(?:
        (?:def|class)[ \t]+(?P<defined>\w+)
      | (?P<changed>\w+)(?:\.\w+)+[ \t]*+\(
      | setattr[ \t]*+\(\s*+(?P<patched>\w+)
      | (?P<assigned>\(?[\w \t,.*\[\]"]++\)?)(?::[^=\n]{1,500})?[-+*/|]?=(?!=)
      | with\b.*\bas[ \t]+(?P<entered>\w+))""",
    re.VERBOSE,
)
_RENAMING = re.compile(r"\n(\w++)[ \t]*+=[ \t]*+((?!None\b|True\b|False\b)[^\W\d][\w.]*+)[ \t]*+(?=\n)")
_BUILTINS = frozenset(dir(builtins))
_FIELD = re.compile(r"(\w++)[ \t]*+:(?![ \t]*+(?:\n|(?:\w+\.)?ClassVar))")


class Body:
    """The definitions of a module or class, by the names that they bind or change."""

    def __init__(self, definitions: Sequence[Definition]) -> None:
        self.definitions = definitions

    @cached_property
    def binders(self) -> dict[str, list[Definition]]:
        table: dict[str, list[Definition]] = {}
        for definition in self.definitions:
            for name in dict.fromkeys(_targets(definition)):
                table.setdefault(name, []).append(definition)
        return table

    @cached_property
    def fields(self) -> dict[str, Definition]:
        """Annotated names in order, as a dataclass sees them."""
        statements = (definition for definition in self.definitions if definition.kind == "statement")
        found = (
            (_FIELD.match(definition.document.masked, definition.head), definition)
            for definition in statements
        )
        return {field[1]: definition for field, definition in found if field}


class Module:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.path = document.path
        # The dotted name, if the module is installed.
        self.name = ""
        self._class_bodies: dict[Definition, Body] = {}
        # `Index.summary` fills it, and notes the read.
        self.summaries: dict[Definition, Summary] = {}

    @cached_property
    def definitions(self) -> list[Definition]:
        """Every definition, the members of classes too."""
        every = list(self.body.definitions)
        for definition in every:
            every += definition.members
        return every

    @property
    def shape(self) -> str:
        """All that can be learned of the module without reading a function.

        For a notebook, the whole text.
        """
        document = self.document
        if document.is_notebook:
            return repr((document.is_hosted, document.cells))
        parts = [
            (definition.address, definition.name if definition.kind == "def" else definition.source)
            for definition in self.definitions
        ]
        return repr((parts, self.imports, self.renamings, self.edits_path, bool(document.unclosed_strings)))

    @cached_property
    def edits_path(self) -> bool:
        return any(
            binding.member == "path"
            or (not binding.member and f"{binding.name}.path" in self.document.masked)
            for binding in self.imports
            if binding.module == "sys"
        )

    @cached_property
    def is_program(self) -> bool:
        """Whether its top level has a main guard or a loop."""
        masked = self.document.masked
        return self.document.is_notebook or any(
            _NOT_RUN_ON_IMPORT.match(masked, definition.head) for definition in self.body.definitions
        )

    @cached_property
    def has_main_guard(self) -> bool:
        return any(
            _MAIN_GUARD.match(self.document.masked, definition.head) for definition in self.body.definitions
        )

    def runs_on_import(self, definition: Definition) -> bool:
        return not _NOT_RUN_ON_IMPORT.match(self.document.masked, definition.head)

    def is_run_by_import(self, definition: Definition) -> bool:
        """Whether a definition is a statement of the top level, outside any main guard."""
        return (
            definition.kind == "statement" and definition.parent is None and self.runs_on_import(definition)
        )

    @property
    def imports_at_once(self) -> list[Binding]:
        """The imports that run when the module is imported."""
        statements = filter(self.is_run_by_import, self.body.definitions)
        return [binding for definition in statements for binding in imports_in(definition.masked)]

    @cached_property
    def renamings(self) -> dict[str, str]:
        """Each global that a line such as `Loader = data.DataLoader` makes, with that dotted name."""
        return dict(_RENAMING.findall("\n" + self.document.masked))

    @cached_property
    def aliases(self) -> list[tuple[str, str]]:
        """Each other name that the module gives something, with the last word of the original."""
        imported = [(binding.name, binding.member) for binding in self.imports if binding.member]
        renamed = [(name, dotted.rpartition(".")[2]) for name, dotted in self.renamings.items()]
        return [(name, original) for name, original in imported + renamed if name != original]

    def may_bind(self, name: str) -> bool:
        """Whether the name can mean anything outside a function that uses it."""
        return (
            name in self.imported
            or name in self.body.binders
            or name in _BUILTINS
            or bool(self.stars and name)
        )

    @cached_property
    def body(self) -> Body:
        return Body(outline(self.document))

    def body_of(self, definition: Definition) -> Body:
        if definition not in self._class_bodies:
            self._class_bodies[definition] = Body(definition.members)
        return self._class_bodies[definition]

    @cached_property
    def imports(self) -> list[Binding]:
        """Every import, those inside functions too."""
        return imports_in(self.document.masked)

    @cached_property
    def imported(self) -> dict[str, Binding]:
        return {binding.name: binding for binding in reversed(self.imports)}

    @cached_property
    def stars(self) -> list[Binding]:
        return [binding for binding in reversed(self.imports) if binding.name == "*"]

    @cached_property
    def by_name(self) -> dict[str, Definition]:
        return {definition.name: definition for definition in self.body.definitions if definition.name}

    def definition(self, address: str) -> Definition:
        first, *inner = address_order(address)
        definition = self.body.definitions[first]
        for number in inner:
            definition = definition.members[number]
        return definition

    def definition_at(self, offset: int) -> Definition | None:
        """The innermost definition that holds this offset."""
        found, definitions = None, self.body.definitions
        while (index := bisect_right(definitions, offset, key=lambda definition: definition.start)) > 0:
            found = definitions[index - 1]
            definitions = found.members
        return found


def is_plain_import(definition: Definition) -> bool:
    masked = definition.document.masked
    return (
        _IMPORT_START.match(masked, definition.head) is not None
        and masked.find(";", definition.head, definition.end) < 0
    )


def imports_in(masked: str) -> list[Binding]:
    bindings = []
    position = start = 0
    while (word := masked.find("import", position)) >= 0:
        start = max(start, _statement_start(masked, position, word))
        found = _IMPORT.match(masked, start)
        if found is None or found.end() <= word:
            position = word + len("import")
            continue
        position = found.end()
        listed = found["modules"] or found["wrapped"] or found["names"] or ""
        for item in listed.replace("\\", " ").split(","):
            name, _, alias = map(intern, [*item.split(), "", "", ""][:3])
            if name and found["modules"]:
                bindings.append(module_binding(name, alias))
            elif name:
                module = intern(found["module"])
                bindings.append(Binding(alias or name, module, name, found["dots"].count(".")))
    return bindings


def _statement_start(masked: str, least: int, offset: int) -> int:
    """The start of the logical line, or the `;` or `:` before the offset. 0 if that is before `least`."""
    line_end = masked.rfind("\n", least, offset)
    while line_end > 0 and masked[line_end - 1] == "\\":
        line_end = masked.rfind("\n", least, line_end)
    least = max(least, line_end)
    return max(line_end + 1, masked.rfind(";", least, offset), masked.rfind(":", least, offset))


def _targets(definition: Definition) -> list[str]:
    if definition.name:
        return [definition.name]
    masked = definition.document.masked
    if _NOT_RUN_ON_IMPORT.match(masked, definition.head):
        return []
    text = masked[definition.head : definition.end]
    names = [binding.name for binding in imports_in(text)]
    starts = [0]
    if _BRANCHING.match(text) or ";" in text:
        starts += [found.end() for found in re.finditer(r"[\n:;]", text)]
    for start in starts:
        while found := _TARGET.match(text, start):
            assigned = found["assigned"]
            if assigned is None:
                names.append(found["defined"] or found["changed"] or found["patched"] or found["entered"])
                break
            names += [word[0] for part in assigned.split(",") if (word := WORD.search(part))]
            start = found.end()
    return names
