"""`pytest --dllint-simulate-gpu`: runs a test suite on a pretended GPU."""

from __future__ import annotations

import sys
from typing import Any

from dllint.pytest_watchers.watcher import FaultWatcher
from dllint.report.failure import described
from dllint.verify.findings.observed import finding_of_observation
from dllint.verify.judging.devices import observation_of
from dllint.verify.locator import Locator
from dllint.verify.probe.imports import after_import
from dllint.verify.probe.recording.records import DeviceFault

_REAL, _USED = "real", "used"


class GpuWatcher(FaultWatcher):
    def __init__(self) -> None:
        super().__init__("gpu")
        self._locator = Locator()
        self._texts: dict[object, str] = {}
        after_import("torch", self._simulate)

    def _simulate(self) -> None:
        if sys.modules["torch"].cuda.device_count():
            self.notes.append(_REAL)
            return
        from dllint.verify.probe.gpu.simulation import simulate

        simulate(self._meet, lambda: self.notes.append(_USED))

    def _meet(self, error: Exception, operands: list[Any]) -> None:
        from dllint.verify.probe.gpu.faults import describe

        if sys.modules["torch"].utils.data.get_worker_info():
            # Only an error comes back from a worker.
            raise error
        fault = describe(error, operands) if self.is_on else None
        if fault is None:
            return
        key = (fault.code, fault.site)
        if key not in self._texts:
            self._texts[key] = self._text_of(fault)
        self.faults.append(self._texts[key])

    def _text_of(self, fault: DeviceFault) -> str:
        finding = finding_of_observation(observation_of(fault), self._locator)
        assert finding is not None, "a fault has a line of the user's"
        return described(finding)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if _REAL in self.all_notes:
            terminalreporter.write_line("dllint pretended no GPU, as this machine has one.")
        elif _USED in self.all_notes:
            terminalreporter.write_line("dllint pretended a GPU.")
        else:
            terminalreporter.write_line("dllint pretended a GPU, but no test moved anything to it.")
