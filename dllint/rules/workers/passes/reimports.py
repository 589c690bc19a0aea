"""Which objects a spawned worker makes for itself, by importing the program."""

from __future__ import annotations

import os
from collections.abc import Iterable

from dllint.domains.facts import Loader, WorkerRun
from dllint.flow.core.guards import ALWAYS, NEVER, Guard
from dllint.flow.core.machine import Machine
from dllint.flow.core.values import Items, Object, Table, Value
from dllint.graphs import closure
from dllint.rules.workers.passes.spawned_globals import reads_by_name

# The fork server imports the main script only from a later release of this version on.
# 3.13.16 and 3.14.8 do, where 3.13.0 and 3.14.0 do not. No version does under `python -m`, or if the preload
# list lacks "__main__".
_PRELOADS_THE_SCRIPT = 13


def _imported_with(m: Machine, paths: Iterable[str]) -> list[str]:
    return closure(paths, m.project.imported_at_once)


def note_reimported(m: Machine) -> None:
    """Notes which of the files and generators that workers use come to them by an import."""
    for run in [fact for fact in m.facts if isinstance(fact, WorkerRun)]:
        used = {use.target for use in (*run.reads, *run.draws)}
        homes = {target: home for target in used if (home := _home_of(m, target))}
        if run.loader is not None and homes:
            for target in homes.keys() & _held_by(m, [read.value for read in reads_by_name(run)]):
                run.reimported[target] = _is_preloaded(m, run.loader, homes[target])


def _home_of(m: Machine, made: Object) -> str | None:
    """The file whose import makes the object."""
    outermost = (*made.stack, made.origin)[0]
    if outermost is None or outermost.definition.kind == "def" or not made.born.meets(~m.is_main):
        return None
    document = outermost.definition.document
    return None if document.is_notebook else document.path


def _held_by(m: Machine, values: list[Value]) -> set[Object]:
    found: set[Object] = set()
    while values:
        for _, alternative in m.alternatives(values.pop(), ALWAYS):
            if isinstance(alternative, Object) and alternative not in found:
                found.add(alternative)
                values += alternative.attributes.values()
                if isinstance(alternative, Items):
                    values += (item for _, item in alternative.items)
                elif isinstance(alternative, Table) and not alternative.is_shut:
                    values += (*alternative.entries.values(), *(item for _, item in alternative.loose))
    return found


def _is_preloaded(m: Machine, loader: Loader, path: str) -> Guard:
    """Where a fork server imports the file itself, and forks the workers after that."""
    root = m.root.module
    named = (m.project.imports.resolve(root.path, name) for name in loader.preloaded if name != "__main__")
    # A script that is imported by its name is another module than the one whose objects the workers use.
    if path in _imported_with(m, filter(None, named)) and not (m.script and path == root.path):
        return ALWAYS
    # The server is told of the script only if that is run by its path, and not by `python -m`.
    needs_its_package = os.path.basename(root.path) == "__main__.py" or any(b.level for b in root.imports)
    has_no_path = root.document.is_notebook or (m.script is not None and needs_its_package)
    if "__main__" not in loader.preloaded or has_no_path or path not in _imported_with(m, [root.path]):
        return NEVER
    return m.platform.python_from(_PRELOADS_THE_SCRIPT)
