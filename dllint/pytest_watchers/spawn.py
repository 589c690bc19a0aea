"""`pytest --dllint-spawn`: tries each loader that a test suite iterates."""

from __future__ import annotations

import math
import weakref
from typing import Any

import pytest

from dllint.pytest_watchers.watcher import FaultWatcher
from dllint.report.text import counted, printable, relative_path
from dllint.runtime import check_each
from dllint.verify.probe import sites
from dllint.verify.probe.hooks import in_worker
from dllint.verify.probe.imports import precede
from dllint.verify.probe.trials.outcomes import BATCHES

_TRIED = "tried"


class SpawnWatcher(FaultWatcher):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__("spawn")
        self._timeout = config.getoption("dllint_timeout")
        if not 0 < self._timeout < math.inf:
            raise pytest.UsageError(
                f"--dllint-timeout must be a number of seconds above 0, not {self._timeout}"
            )
        # By id, since a loader's class may define equality. A fixture's loader is tried once.
        self._errors: dict[int, list[str]] = {}
        precede("torch.utils.data.dataloader", "DataLoader.__iter__", self._check)

    def _check(self, loader: Any) -> None:
        if not self.is_on or in_worker():
            return
        if id(loader) not in self._errors:
            weakref.finalize(loader, self._errors.pop, id(loader), None)
            self.is_on = False
            try:
                self._errors[id(loader)] = self._errors_of(loader)
            finally:
                self.is_on = True
        self.faults += self._errors[id(loader)]

    def _errors_of(self, loader: Any) -> list[str]:
        own = loader.multiprocessing_context
        # One that asks for fork will never be spawned.
        method = "fork" if own is not None and own.get_start_method() == "fork" else "spawn"
        site = sites.current_site() or ("<unknown>", 1)
        errors = []
        for checked in check_each(loader, method, BATCHES, self._timeout, (site[0], site[1])):
            if checked.not_tried:
                place = printable(f"{relative_path(site[0])}:{site[1]}")
                self.notes.append(f"The loader at {place} was not tried, as {checked.not_tried}.")
                continue
            self.notes.append(_TRIED)
            # A test may well expect an error that has nothing to do with workers.
            if checked.error and not checked.is_general:
                errors.append(checked.error)
        return errors

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        tried = self.all_notes.count(_TRIED)
        terminalreporter.write_line(f"dllint tried {counted(tried, 'loader')} with workers.")
        for line in dict.fromkeys(note for note in self.all_notes if note != _TRIED):
            terminalreporter.write_line(line)
