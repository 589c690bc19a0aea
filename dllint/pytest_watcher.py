"""Tries each loader that a test suite iterates, and fails the tests whose loaders fail."""

from __future__ import annotations

import math
import weakref
from collections.abc import Generator
from typing import Any

import pytest

from dllint.report.text import counted, printable, relative_path
from dllint.runtime import check_each
from dllint.verify.probe import sites
from dllint.verify.probe.imports import precede
from dllint.verify.probe.loaders import in_worker
from dllint.verify.probe.outcomes import BATCHES

_TRIED, _UNTRIED = "dllint_loaders_tried", "dllint_loaders_not_tried"


class Watcher:
    def __init__(self, config: pytest.Config) -> None:
        self._timeout = config.getoption("dllint_timeout")
        if not 0 < self._timeout < math.inf:
            raise pytest.UsageError(
                f"--dllint-timeout must be a number of seconds above 0, not {self._timeout}"
            )
        self._is_on = True
        # By id, since a loader's class may define equality. A fixture's loader is tried once.
        self._errors: dict[int, list[str]] = {}
        # What has happened since the last report.
        self._pending: list[str] = []
        self._tried = 0
        self._untried: list[str] = []
        self._total = 0
        self._all_untried: list[str] = []
        precede("torch.utils.data.dataloader", "DataLoader.__iter__", self._check)

    def _check(self, loader: Any) -> None:
        if not self._is_on or in_worker():
            return
        if id(loader) not in self._errors:
            weakref.finalize(loader, self._errors.pop, id(loader), None)
            self._is_on = False
            try:
                self._errors[id(loader)] = self._errors_of(loader)
            finally:
                self._is_on = True
        self._pending += self._errors[id(loader)]

    def _errors_of(self, loader: Any) -> list[str]:
        own = loader.multiprocessing_context
        # One that asks for fork will never be spawned.
        method = "fork" if own is not None and own.get_start_method() == "fork" else "spawn"
        site = sites.current_site() or ("<unknown>", 1)
        errors = []
        for checked in check_each(loader, method, BATCHES, self._timeout, (site[0], site[1])):
            if checked.not_tried:
                place = printable(f"{relative_path(site[0])}:{site[1]}")
                self._untried.append(f"The loader at {place} was not tried, as {checked.not_tried}.")
                continue
            self._tried += 1
            # A test may well expect an error that has nothing to do with workers.
            if checked.error and not checked.is_general:
                errors.append(checked.error)
        return errors

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, None, None]:
        self._is_on = item.get_closest_marker("dllint_skip") is None
        yield
        self._is_on = True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        self._add_to((yield).get_result())

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        # What a fixture iterates counts against the test, which still runs.
        if report.when != "setup" or not report.passed:
            self._add_to(report)

    def _add_to(self, report: Any) -> None:
        """Not raised where the loader is iterated, since a test could catch that."""
        text = "\n\n".join(dict.fromkeys(self._pending))
        if text and report.passed and not hasattr(report, "wasxfail"):
            report.outcome, report.longrepr = "failed", text
        elif text:
            report.sections.append(("dllint", text))
        # On the report, which pytest-xdist sends to the process that prints the total.
        setattr(report, _TRIED, self._tried)
        setattr(report, _UNTRIED, self._untried)
        self._pending, self._tried, self._untried = [], 0, []

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        self._total += getattr(report, _TRIED, 0)
        self._all_untried += getattr(report, _UNTRIED, [])

    pytest_collectreport = pytest_runtest_logreport

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(f"dllint tried {counted(self._total, 'loader')} with workers.")
        for line in dict.fromkeys(self._all_untried):
            terminalreporter.write_line(line)

    def pytest_unconfigure(self) -> None:
        self._is_on = False
