"""What the probe has told of one run."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass, field
from typing import Any, Literal

from dllint.verify.probe.failures import signal_name
from dllint.verify.probe.plan import EVENTS_SUFFIX

Event = dict[str, Any]


@dataclass
class ProbedRun:
    events: list[Event] = field(default_factory=list)
    # None if it was stopped.
    status: int | None = None
    timed_out: bool = False
    seconds: float = 0.0
    # The last lines that it printed.
    output: str = ""
    # The harshest step that it took to end it, or what it left running.
    force: Literal["", "interrupted", "killed"] = ""
    # What it is doing, for a progress bar.
    news: str = ""

    def all(self, name: str) -> list[Event]:
        return [event for event in self.events if event["event"] == name]

    def verdict(self, prediction: int) -> Event | None:
        """Returns the strongest of the processes' verdicts on a prediction, and of equals the latest."""
        own = [event for event in self.all("verdict") if event["prediction"] == prediction]
        return max(
            reversed(own),
            key=lambda event: (event["status"] == "confirmed", event["final"], self.ran_flagged_line(event)),
            default=None,
        )

    def ran_flagged_line(self, verdict: Event) -> bool:
        """Whether the flagged line ran in the program that gave the verdict."""
        whose = verdict["prediction"], verdict["program"]
        return any((event["prediction"], event["program"]) == whose for event in self.all("ran"))

    def settled(self) -> int:
        return len({event["prediction"] for event in self.all("verdict") if event["final"]})

    @property
    def trouble(self) -> str | None:
        """The latest failure of the probe itself."""
        events = self.all("trouble")
        return events[-1]["detail"] if events else None

    @property
    def has_failed(self) -> bool:
        return bool(self.status or self.all("crash"))

    def hides_a_crash(self) -> bool:
        """Whether the command succeeded though a Python in it crashed, as behind `tee`."""
        return self.status == 0 and bool(self.all("crash"))

    def ending(self, what: str) -> str:
        """Says how the run ended, as the start of a reason."""
        crashes = self.all("crash")
        if self.timed_out:
            return f"{what} was stopped at the time limit of {self.seconds:.0f} s"
        if self.status is not None and self.status >= 0 and crashes:
            return f"{what} failed{crashes[-1]['where']} with {crashes[-1]['text']}"
        if not self.status:
            return f"{what} ended"
        if self.status > 0:
            return f"{what} exited with status {self.status}"
        return f"{what} was killed by {signal_name(-self.status)}"

    def remark_on_stopping(self) -> str | None:
        what = "the program" if self.status is None else "a process that the program left running"
        if self.force == "killed":
            return f"{what} did not end when interrupted, and was killed: check any file that it was writing"
        if self.force or self.all("interrupted"):
            return f"{what} came to no batch at which to stop, and was interrupted as by Ctrl-C"
        if self.all("stopping") and not self.timed_out:
            return "the program was stopped between two batches, so it has not done all its work"
        return None

    def last_words(self) -> str:
        """Returns a line to add to a reason, where no exception says it all."""
        unexplained = (self.status or self.timed_out) and not self.all("crash")
        return f"\nits last output: {self.output}" if unexplained and self.output else ""


class EventReader:
    """Reads a run's events as they come. Each thread of each process writes a file of its own."""

    def __init__(self, folder: str, run: ProbedRun) -> None:
        self._folder, self._run = folder, run
        self._offsets: dict[str, int] = {}
        # The processes that are in the middle of an experiment.
        self.busy: set[int] = set()
        # A record is sent again whenever it has changed.
        self._positions: dict[str, int] = {}

    def read(self) -> bool:
        """Whether there was anything new."""
        names = [name for name in os.listdir(self._folder) if name.endswith(EVENTS_SUFFIX)]
        events = [event for name in names for event in self._new_in(os.path.join(self._folder, name))]
        for event in sorted(events, key=lambda event: event["sent"]):
            if event["event"] == "loader" and event["site"]:
                file, line, _ = event["site"]
                self._run.news = f"batch {event['latest_batch']} of {os.path.basename(file)}:{line}"
            if event["event"] == "busy":
                self.busy.add(event["pid"])
            elif event["event"] == "idle":
                self.busy.discard(event["pid"])
            elif event.get("key") in self._positions:
                self._run.events[self._positions[event["key"]]] = event
            else:
                if "key" in event:
                    self._positions[event["key"]] = len(self._run.events)
                self._run.events.append(event)
        return bool(events)

    def _new_in(self, path: str) -> list[Event]:
        offset = self._offsets.get(path, 0)
        if os.path.getsize(path) <= offset:
            return []
        with open(path, "rb") as stream:
            stream.seek(offset)
            *lines, _unfinished = stream.read().split(b"\n")
        self._offsets[path] = offset + sum(len(line) + 1 for line in lines)
        events = []
        for line in lines:
            # A killed process may have left half a line, and its id may have been used again.
            with contextlib.suppress(ValueError):
                events.append(json.loads(line))
        return events
