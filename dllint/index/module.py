"""What a module or class body binds, read from its outline without parsing."""

from __future__ import annotations

import builtins
import re
from bisect import bisect_right
from functools import cached_property

from dllint.index.summaries import Entry
from dllint.source.document import Document
from dllint.syntax.outline import WORD, Piece, address_order, outline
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
      | (?P<changed>\w+)(?:\.\w+)+\(
      | (?P<assigned>\(?[\w \t,.*\[\]"]++\)?)(?::[^=\n]{1,500})?[-+*/|]?=(?!=)
      | with\b.*\bas[ \t]+(?P<entered>\w+))""",
    re.VERBOSE,
)
_RENAMING = re.compile(r"\n(\w++)[ \t]*+=[ \t]*+((?!None\b|True\b|False\b)[^\W\d][\w.]*+)[ \t]*+(?=\n)")
_BUILTINS = frozenset(dir(builtins))
_FIELD = re.compile(r"(\w++)[ \t]*+:(?![ \t]*+(?:\n|(?:\w+\.)?ClassVar))")


class Body:
    """The pieces of a module or class, by the names that they bind or change."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = pieces

    @cached_property
    def binders(self) -> dict[str, list[Piece]]:
        table: dict[str, list[Piece]] = {}
        for piece in self.pieces:
            for name in dict.fromkeys(_targets(piece)):
                table.setdefault(name, []).append(piece)
        return table

    @cached_property
    def fields(self) -> dict[str, Piece]:
        """Annotated names in order, as a dataclass sees them."""
        statements = (piece for piece in self.pieces if piece.kind == "statement")
        found = ((_FIELD.match(piece.document.masked, piece.head), piece) for piece in statements)
        return {field[1]: piece for field, piece in found if field}


class Module:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.path = document.path
        # The dotted name of one that is installed.
        self.name = ""
        self._class_bodies: dict[Piece, Body] = {}
        # `Index.entry` fills it, and notes the read.
        self.entries: dict[Piece, Entry] = {}

    @cached_property
    def pieces(self) -> list[Piece]:
        """Members of classes too."""
        every = list(self.body.pieces)
        for piece in every:
            every += piece.members
        return every

    @property
    def shape(self) -> str:
        """All that can be learned without reading a function. That of a notebook is all of it."""
        document = self.document
        if document.is_notebook:
            return repr((document.is_hosted, document.cells))
        parts = [
            (piece.address, piece.name if piece.kind == "def" else piece.source) for piece in self.pieces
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
            _NOT_RUN_ON_IMPORT.match(masked, p.head) for p in self.body.pieces
        )

    @cached_property
    def has_main_guard(self) -> bool:
        return any(_MAIN_GUARD.match(self.document.masked, piece.head) for piece in self.body.pieces)

    def runs_on_import(self, piece: Piece) -> bool:
        return not _NOT_RUN_ON_IMPORT.match(self.document.masked, piece.head)

    def is_run_by_import(self, piece: Piece) -> bool:
        """Whether it is a statement of the top level, outside any main guard."""
        return piece.kind == "statement" and piece.parent is None and self.runs_on_import(piece)

    @cached_property
    def imports_at_once(self) -> list[Binding]:
        """Those that importing it runs."""
        statements = filter(self.is_run_by_import, self.body.pieces)
        return [binding for piece in statements for binding in imports_in(piece.masked)]

    @cached_property
    def renamings(self) -> dict[str, str]:
        """Each global that a line such as `Loader = data.DataLoader` makes, with that dotted name."""
        return dict(_RENAMING.findall("\n" + self.document.masked))

    @cached_property
    def aliases(self) -> list[tuple[str, str]]:
        """Each other name that it gives something, with the last word of the original."""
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

    def body_of(self, definition: Piece) -> Body:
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
    def definitions(self) -> dict[str, Piece]:
        return {piece.name: piece for piece in self.body.pieces if piece.name}

    def piece(self, address: str) -> Piece:
        first, *inner = address_order(address)
        piece = self.body.pieces[first]
        for number in inner:
            piece = piece.members[number]
        return piece

    def piece_at(self, offset: int) -> Piece | None:
        """The innermost piece that holds this offset."""
        found, pieces = None, self.body.pieces
        while (index := bisect_right(pieces, offset, key=lambda piece: piece.start)) > 0:
            found = pieces[index - 1]
            pieces = found.members
        return found


def is_plain_import(piece: Piece) -> bool:
    masked = piece.document.masked
    return _IMPORT_START.match(masked, piece.head) is not None and masked.find(";", piece.head, piece.end) < 0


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
            name, _, alias = [*item.split(), "", "", ""][:3]
            if name and found["modules"]:
                bindings.append(module_binding(name, alias))
            elif name:
                bindings.append(Binding(alias or name, found["module"], name, found["dots"].count(".")))
    return bindings


def _statement_start(masked: str, least: int, offset: int) -> int:
    """The start of the logical line, or the `;` or `:` before the offset. 0 if that is before `least`."""
    line_end = masked.rfind("\n", least, offset)
    while line_end > 0 and masked[line_end - 1] == "\\":
        line_end = masked.rfind("\n", least, line_end)
    least = max(least, line_end)
    return max(line_end + 1, masked.rfind(";", least, offset), masked.rfind(":", least, offset))


def _targets(piece: Piece) -> list[str]:
    if piece.name:
        return [piece.name]
    masked = piece.document.masked
    if _NOT_RUN_ON_IMPORT.match(masked, piece.head):
        return []
    text = masked[piece.head : piece.end]
    names = [binding.name for binding in imports_in(text)]
    starts = [0]
    if _BRANCHING.match(text) or ";" in text:
        starts += [found.end() for found in re.finditer(r"[\n:;]", text)]
    for start in starts:
        while found := _TARGET.match(text, start):
            assigned = found["assigned"]
            if assigned is None:
                names.append(found["defined"] or found["changed"] or found["entered"])
                break
            names += [word[0] for part in assigned.split(",") if (word := WORD.search(part))]
            start = found.end()
    return names
