"""The start method that importing the program chooses."""

from __future__ import annotations

from dllint.domains.process_settings import PROCESS_SETTINGS
from dllint.flow import scopes
from dllint.flow.core.machine import Machine
from dllint.graphs import closure
from dllint.index.vocabulary import Topic


def run_choices(m: Machine, *, is_script: bool) -> None:
    """Top levels run only as their names are needed, but a start method that one chooses holds at once."""
    choosers = m.world.state[PROCESS_SETTINGS].choose_on_import
    own = m.root.module.path
    imported = [path for path, importers in choosers.items() if own in importers]
    if len(imported) > 1:
        every = closure([own], m.project.imported_at_once)
        imported = [path for path in reversed(every) if path in imported]
    for path in imported:
        if not (is_script and path == own) and (module := m.project.module(path)):
            for definition in m.index.about(module, Topic.START_METHOD):
                if module.is_run_by_import(definition):
                    scopes.run_on_import(m, definition)
