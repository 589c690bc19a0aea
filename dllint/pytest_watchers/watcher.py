"""Fails the tests during which a fault was seen."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest


class FaultWatcher:
    """Fails a test at its end. A fault is not raised where it is seen, since a test could catch that."""

    def __init__(self, name: str) -> None:
        self.is_on = True
        # Since the last report: the texts of faults, and what the last lines are to count.
        self.faults: list[str] = []
        self.notes: list[str] = []
        self.all_notes: list[str] = []
        self._attribute = f"dllint_{name}_notes"

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, None, None]:
        self.is_on = item.get_closest_marker("dllint_skip") is None
        yield
        self.is_on = True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        self._add_to((yield).get_result())

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        # What a fixture does counts against the test, which still runs.
        if report.when != "setup" or not report.passed:
            self._add_to(report)

    def _add_to(self, report: Any) -> None:
        text = "\n\n".join(dict.fromkeys(self.faults))
        if text and report.passed and not hasattr(report, "wasxfail"):
            report.outcome, report.longrepr = "failed", text
        elif text:
            report.sections.append(("dllint", text))
        # On the report, which pytest-xdist sends to the process that prints the last lines.
        setattr(report, self._attribute, self.notes)
        self.faults, self.notes = [], []

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        self.all_notes += getattr(report, self._attribute, [])

    pytest_collectreport = pytest_runtest_logreport

    def pytest_unconfigure(self) -> None:
        self.is_on = False
