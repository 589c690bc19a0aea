"""Times one command, and describes the machine. For Linux and macOS."""

from __future__ import annotations

import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    # Of the largest single process among the command and its children.
    peak_megabytes: float
    output: str
    errors: str


def measure(command: Sequence[str], folder: Path, environment: Mapping[str, str] | None = None) -> Run:
    """Stops the benchmark if the command fails: a linter that crashes is fast."""
    inherited = {name: value for name, value in os.environ.items() if name != "DLLINT_CACHE_DIR"}
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, stdout=out, stderr=err, env={**inherited, **(environment or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        output, errors = (stream.read().decode("utf-8", "replace") for stream in (out, err))
    # Status 1 means findings, unless it comes from Python itself.
    if process.returncode not in (0, 1) or (process.returncode == 1 and not output.strip()):
        sys.exit(f"`{' '.join(command)}` ended with status {process.returncode}:\n{errors[-2000:]}")
    peak = usage.ru_maxrss * _MAXRSS_BYTES / 1e6
    return Run(seconds, usage.ru_utime + usage.ru_stime, peak, output, errors)


def median_seconds(runs: Iterable[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def median_cpu_seconds(runs: Iterable[Run]) -> float:
    return statistics.median(run.cpu_seconds for run in runs)


def peak_megabytes(runs: Iterable[Run]) -> float:
    return max(run.peak_megabytes for run in runs)


def hardware() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    system = f"{platform.system()} {platform.machine()}"
    return f"{_processor()}, {cores} cores, {memory:.0f} GiB, {system}, Python {platform.python_version()}"


def _processor() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    model = re.search(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()
