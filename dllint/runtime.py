"""`dllint.check_loader` and `dllint.check_loaders`, and the checks of their arguments."""

from __future__ import annotations

import math
import multiprocessing
import sys
import time
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

from dllint.finding import Check, Finding
from dllint.report.failure import failure_text
from dllint.report.text import printable
from dllint.verify.live.loader import failure_of_loader
from dllint.verify.probe.hooks import in_worker
from dllint.verify.probe.live.loader import loaders_held_by, loaders_in
from dllint.verify.probe.plan import NotTried
from dllint.verify.probe.recording.passes import is_stream


class Checked(NamedTuple):
    """What became of one loader. It passed if it has neither an error nor a reason."""

    # No exception, which would refer to the frames that refer to it, and so keep the loader alive.
    error: str = ""
    findings: tuple[Finding, ...] = ()
    # Whether it fails in the same way without workers.
    is_general: bool = False
    not_tried: str = ""
    checks: tuple[Check, ...] = ()


def check_each(
    subject: Any,
    method: str,
    batches: int,
    timeout: float,
    caller: tuple[str, int],
    with_duplicates: bool = False,
) -> Iterator[Checked]:
    """Tries each loader of the subject, and yields what became of it."""
    _require_method(method)
    _require_limits(batches, timeout)
    end = time.time() + timeout
    import_module("torch.utils.data")
    # A worker that imports the script again may get here.
    if in_worker():
        return
    for loader in loaders_in(subject):
        try:
            failed = failure_of_loader(loader, method, batches, _seconds_until(end), caller)
        except NotTried as reason:
            yield Checked(not_tried=printable(str(reason)))
            continue
        heading = f"the loader fails under {method}"
        if failed is None and with_duplicates and loader.num_workers > 1 and is_stream(loader):
            from dllint.verify.live.data import duplicates_of

            heading = "the loader repeats its items"
            failed = duplicates_of(loader, method, _seconds_until(end), caller)
        if failed is None:
            yield Checked()
        else:
            text = failure_text(heading, failed.findings, failed.remarks)
            yield Checked(text, tuple(failed.findings), failed.is_general)


def _seconds_until(end: float) -> float:
    return max(math.ceil((end - time.time()) * 10) / 10, 0.1)


def check_data(
    train: Any,
    evaluation: Any,
    batches: int | None,
    timeout: float,
    ignore: Iterable[str],
    caller: tuple[str, int],
) -> Checked:
    from dllint.verify.live.data import LoaderRaised, data_faults

    _require_limits(1 if batches is None else batches, timeout)
    ignored = _codes_of([ignore] if isinstance(ignore, str) else ignore)
    import_module("torch.utils.data")
    if in_worker():
        return Checked()
    sides = _loaders_of(train, "train"), _loaders_of(evaluation, "evaluation")
    try:
        findings, checks = data_faults(*sides, batches, timeout, ignored, caller)
    except NotTried as reason:
        return Checked(not_tried=printable(str(reason)))
    except LoaderRaised as error:
        return Checked(printable(str(error)))
    text = failure_text("the loaders' data is at fault", findings) if findings else ""
    return Checked(text, tuple(findings), checks=tuple(checks))


def _codes_of(names: Iterable[str]) -> set[str]:
    from dllint.rules import RULES

    codes = {name: rule.code for rule in RULES.values() for name in (rule.code, rule.name)}
    try:
        return {codes[name] for name in names}
    except KeyError as error:
        raise ValueError(f"ignore must hold codes or names of rules, not {error}") from None


def _loaders_of(subject: Any, parameter: str) -> list[Any]:
    """Accepts only loaders, since a dataset would not show its batches or their order."""
    loaders = loaders_held_by(subject)
    if not loaders:
        raise TypeError(f"{parameter} must be a DataLoader, not {type(subject).__name__}")
    return loaders


def _require_method(method: str) -> None:
    methods = multiprocessing.get_all_start_methods()
    if method not in methods:
        raise ValueError(
            f"start_method must be one of {', '.join(methods)} on {sys.platform}, not {method!r}"
        )


def _require_limits(batches: int, timeout: float) -> None:
    if not isinstance(batches, int) or batches < 1:
        raise ValueError(f"batches must be a whole number above 0, not {batches!r}")
    if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}")
