"""`dllint.check_loader`, and the checks of its arguments."""

from __future__ import annotations

import math
import multiprocessing
import sys
import time
from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

from dllint.finding import Finding
from dllint.report.failure import failure_text
from dllint.report.text import printable
from dllint.verify.live import failure_of_loader
from dllint.verify.probe.live import loaders_in
from dllint.verify.probe.loaders import in_worker
from dllint.verify.probe.plan import NotTried


class Checked(NamedTuple):
    """What became of one loader. It passed if it has neither an error nor a reason."""

    # No exception, which would refer to the frames that refer to it, and so keep the loader alive.
    error: str = ""
    findings: tuple[Finding, ...] = ()
    # Whether it fails in the same way without workers.
    is_general: bool = False
    not_tried: str = ""


def check_each(
    subject: Any, method: str, batches: int, timeout: float, caller: tuple[str, int]
) -> Iterator[Checked]:
    """For each loader of the subject."""
    _require_valid(method, batches, timeout)
    end = time.time() + timeout
    import_module("torch.utils.data")
    # A worker that imports the script again may get here.
    for loader in () if in_worker() else loaders_in(subject):
        seconds = max(math.ceil((end - time.time()) * 10) / 10, 0.1)
        try:
            failed = failure_of_loader(loader, method, batches, seconds, caller)
        except NotTried as reason:
            yield Checked(not_tried=printable(str(reason)))
            continue
        if failed is None:
            yield Checked()
        else:
            text = failure_text(method, failed.findings, failed.remarks)
            yield Checked(text, tuple(failed.findings), failed.is_general)


def _require_valid(method: str, batches: int, timeout: float) -> None:
    methods = multiprocessing.get_all_start_methods()
    if method not in methods:
        raise ValueError(
            f"start_method must be one of {', '.join(methods)} on {sys.platform}, not {method!r}"
        )
    if not isinstance(batches, int) or batches < 1:
        raise ValueError(f"batches must be a whole number above 0, not {batches!r}")
    if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}")
