"""One run of a program under the probe, from its start to the end of its last process."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from dllint.config import UsageError
from dllint.verify.probe.plan import PLAN_VARIABLE
from dllint.verify.processes import end_all
from dllint.verify.workspace import Workspace, uninterrupted

Event = dict[str, Any]

_POLL_SECONDS = 0.01
_MAX_LOG_BYTES = 2**22
_TAIL_BYTES = 2**14
_TAIL_LINES = 6
_STACK_LINES = ("  ", "Traceback (most", "Stack (most", "Current thread", "Extension modules:")


class Child(Protocol):
    @property
    def pid(self) -> int: ...

    def poll(self) -> int | None: ...

    def wait(self) -> int: ...


# Takes the variables to add to the environment, and the file for all output.
Launch = Callable[[dict[str, str], str], Child]


@dataclass
class Run:
    events: list[Event] = field(default_factory=list)
    # None if it was stopped.
    status: int | None = None
    timed_out: bool = False
    seconds: float = 0.0
    # The last lines that it printed.
    output: str = ""

    def all(self, name: str) -> list[Event]:
        return [event for event in self.events if event["event"] == name]

    def verdict(self, claim: int) -> Event | None:
        """Of several processes' verdicts, the strongest and then the latest."""
        own = [event for event in self.all("verdict") if event["claim"] == claim]
        return max(reversed(own), key=lambda e: (e["status"] == "confirmed", e["final"]), default=None)

    def settled(self) -> int:
        return len({event["claim"] for event in self.all("verdict") if event["final"]})

    def ending(self, what: str) -> str:
        """How it ended, as the start of a reason."""
        crashes = self.all("crash")
        if self.timed_out:
            return f"{what} was stopped at the time limit of {self.seconds:.0f} s"
        if self.status and self.status > 0 and crashes:
            return f"{what} failed with {crashes[-1]['error']}"
        if not self.status:
            return f"{what} ended"
        if self.status > 0:
            return f"{what} exited with status {self.status}"
        with contextlib.suppress(ValueError):
            return f"{what} was killed by {signal.Signals(-self.status).name}"
        return f"{what} was killed by signal {-self.status}"

    def last_words(self) -> str:
        """A line to add to a reason, where no exception says it all."""
        unexplained = (self.status or self.timed_out) and not self.all("crash")
        return f"\nits last output: {self.output}" if unexplained and self.output else ""


def launcher(command: Sequence[str], environment: dict[str, str], folder: str | None = None) -> Launch:
    def launch(variables: dict[str, str], log: str) -> Child:
        try:
            with open(log, "ab") as output:
                return subprocess.Popen(
                    command,
                    cwd=folder,
                    env=environment | variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
        except OSError as error:
            raise UsageError(f"cannot run `{command[0]}`: {error.strerror}") from None

    return launch


def run_under_probe(
    workspace: Workspace,
    launch: Launch,
    claims: list[dict[str, Any]],
    seconds: float,
    on_progress: Callable[[int], None] = lambda settled: None,
    **switches: bool,
) -> Run:
    """Stops the program once every claim is settled, if there is any."""
    folder = workspace.new_folder()
    plan, events, log = (os.path.join(folder, name) for name in ("plan.json", "events", "output"))
    deadline = time.time() + seconds
    with open(plan, "w", encoding="utf-8") as stream:
        fields = {"scratch": workspace.folder, "events": events, "deadline": deadline, "timeout": seconds}
        json.dump(
            {"claims": claims, "start_method": workspace.settings.start_method, **fields, **switches}, stream
        )
    run = Run(seconds=workspace.timeout)
    with open(events, "a+b") as source, contextlib.ExitStack() as stack:
        with uninterrupted():
            child = launch({PLAN_VARIABLE: plan}, log)
            stack.callback(_end, child, f"{PLAN_VARIABLE}={plan}")
        reader = _Reader(source, run)
        while True:
            run.status = child.poll()
            if reader.read():
                on_progress(run.settled())
                if claims and run.settled() == len(claims) and not reader.busy:
                    break
            run.timed_out = run.status is None and time.time() > deadline
            if run.status is not None or run.timed_out:
                break
            _trim(log)
            time.sleep(_POLL_SECONDS)
        run.output = tail_of(log)
    return run


def _end(child: Child, mark: str) -> None:
    with uninterrupted():
        end_all(child.pid, mark)
        child.wait()


class _Reader:
    def __init__(self, source: Any, run: Run) -> None:
        self.source, self.run = source, run
        self.busy: set[int] = set()
        self._rest = b""

    def read(self) -> bool:
        *lines, self._rest = (self._rest + self.source.read()).split(b"\n")
        for line in lines:
            with contextlib.suppress(ValueError):
                event = json.loads(line)
                if event["event"] == "busy":
                    self.busy.add(event["pid"])
                elif event["event"] == "idle":
                    self.busy.discard(event["pid"])
                else:
                    self.run.events.append(event)
        return bool(lines)


def _trim(log: str) -> None:
    """A program that prints without end must not fill the disk."""
    with contextlib.suppress(OSError):
        if os.path.getsize(log) > _MAX_LOG_BYTES:
            with open(log, "r+b") as stream:
                stream.seek(-_TAIL_BYTES, os.SEEK_END)
                tail = stream.read()
                stream.seek(0)
                stream.truncate(stream.write(tail))


def tail_of(log: str) -> str:
    try:
        with open(log, "rb") as stream:
            stream.seek(max(0, os.path.getsize(log) - _TAIL_BYTES))
            text = stream.read().decode("utf-8", "replace")
    except OSError:
        return ""
    lines = [line[:300] for line in text.splitlines() if line.strip() and not line.startswith(_STACK_LINES)]
    return "\n".join(lines[-_TAIL_LINES:])
