"""Dicts that other modules fill as they are imported. Only the code that stores the wanted key is run."""

from __future__ import annotations

from dllint.flow import scopes
from dllint.flow.core.machine import Machine
from dllint.flow.core.slots import Slot
from dllint.flow.core.values import Const, Gap, Table, Value, usual_text
from dllint.index.registrants import registrants, spells
from dllint.syntax.outline import Definition

# Where the key is not known, all the registrants are run if there are no more than this.
MAX_REGISTRANTS = 8

_NOT_RUN = f"its entry in the registry is not found, or is one of more than the limit of {MAX_REGISTRANTS}"

_ASKED = Slot[set[tuple[str | None, bool]]]()
_IS_WHOLE = Slot[bool]()


def leave_open(m: Machine, table: Table) -> None:
    """Globals are run only as they are needed, so a registry has just some of its entries."""
    if table.source is None and _IS_WHOLE not in table.memo:
        table.source = m.unknown(table.origin, gap=Gap(_NOT_RUN, table.origin))


def fill(m: Machine, table: Table, key: Value) -> None:
    if not table.may_be_registry or m.loading or table.origin is None:
        return
    if table.origin.definition.document.is_installed:
        # No package is searched for what fills it.
        leave_open(m, table)
        return
    name, is_fixed = usual_text(key), isinstance(key, Const)
    asked = table.memo.setdefault(_ASKED, set())
    holder = (table.stack[0] if table.stack else table.origin).definition
    if (name, is_fixed) in asked or holder.kind != "statement":
        return
    if is_fixed and name in (None, *table.entries):
        return
    asked.add((name, is_fixed))
    _run_registrants(m, table, holder, name, is_fixed)


def _run_registrants(m: Machine, table: Table, holder: Definition, name: str | None, is_fixed: bool) -> None:
    """`name` is the key's usual text. Unless it `is_fixed`, an option may ask for any other entry."""
    definitions, are_all = registrants(m.index, holder, name)
    are_few = are_all and len(definitions) <= MAX_REGISTRANTS
    for definition in definitions:
        is_found = name in table.entries
        if (are_few and not (is_fixed and is_found)) or (spells(m.index, definition, name) and not is_found):
            _run(m, definition)
    if definitions and are_few and not is_fixed and table.entries:
        table.memo[_IS_WHOLE], table.source = True, None
    elif definitions or not are_all:
        leave_open(m, table)


def _run(m: Machine, definition: Definition) -> None:
    outer, m.is_registering = m.is_registering, True
    try:
        scopes.run_on_import(m, definition)
    finally:
        m.is_registering = outer
