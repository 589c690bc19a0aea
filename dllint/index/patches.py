"""Code that sets an attribute of one of the project's classes, outside the class's own body."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from dllint.index.index import Index
from dllint.syntax.outline import Definition

_PATCH = re.compile(
    r"""\bsetattr[ \t]*+\(\s*+(?P<given>[\w.]++)
      | (?<![\w.])(?P<owner>[\w.]+)\.(?P<name>\w++)[ \t]*+=(?!=)""",
    re.VERBOSE,
)


def patches_in(index: Index, code: Definition) -> Iterator[tuple[Definition, str | None]]:
    """Each class that the code sets an attribute of, with that attribute. None, for `setattr`, is any."""
    index.project.note_text(code)
    module = index.project.module_of(code)
    for found in _PATCH.finditer(code.masked):
        owner = index.resolve(module, found["given"] or found["owner"])
        if isinstance(owner, Definition) and owner.kind == "class":
            yield owner, found["name"]


def may_be_given(index: Index, cls: Definition, names: Collection[str]) -> bool:
    """Whether any code in the project may set one of these attributes on a class."""
    patches = (patch for user in index.users(cls) for patch in patches_in(index, user))
    return any(owner is cls and (name is None or name in names) for owner, name in patches)
