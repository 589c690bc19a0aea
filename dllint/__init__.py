"""A linter for PyTorch data pipelines."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from dllint.config import Options, UsageError
from dllint.finding import Check, Finding, LoaderError, NotTriedWarning
from dllint.version import __version__

__all__ = [
    "Check",
    "Finding",
    "LoaderError",
    "NotTriedWarning",
    "UsageError",
    "__version__",
    "check",
    "check_loader",
    "check_loaders",
]

_Path = str | os.PathLike[str]


def check(paths: _Path | Iterable[_Path], config: _Path | Mapping[str, Any] | None = None) -> list[Finding]:
    """Lints files and folders, and returns the findings in order.

    `config` is a settings file, or settings that override those found beside the code. Raises `UsageError`
    for a missing path or bad settings, and `RuntimeError` for an internal error.
    """
    from dllint.engine import Session

    # A pool would need the caller's script to have a main guard.
    overrides: dict[str, Any] = {"jobs": 1}
    if config is None or isinstance(config, Mapping):
        options = Options({**overrides, **(config or {})})
    else:
        options = Options(overrides, config_file=os.fspath(config))
    named = [paths] if isinstance(paths, str | os.PathLike) else paths
    result = Session(options).analyse([os.fspath(path) for path in named])
    if result.errors:
        raise RuntimeError("; ".join(result.errors))
    return result.findings


def check_loader(
    loader: object, start_method: str = "spawn", *, batches: int = 3, timeout: float = 60
) -> None:
    """Takes a few batches from a live loader or dataset through real workers, within `timeout` seconds.

    Raises `LoaderError` if they do not come, with the object at fault, the line that defined it and the
    remedy; or if several workers give the same items. Nothing that the program computes or writes is
    changed. Where that rules out a trial, it warns with `NotTriedWarning`.
    """
    import warnings

    from dllint.runtime import check_each

    __tracebackhide__ = True  # For pytest.
    frame = sys._getframe(1)
    caller = frame.f_code.co_filename, frame.f_lineno
    for checked in check_each(loader, start_method, batches, timeout, caller, with_duplicates=True):
        if checked.error:
            raise LoaderError(checked.error, checked.findings)
        if checked.not_tried:
            warnings.warn(f"the loader was not tried, as {checked.not_tried}", NotTriedWarning, stacklevel=2)


def check_loaders(
    train: object,
    evaluation: object,
    *,
    batches: int | None = None,
    timeout: float = 60,
    ignore: Iterable[str] = (),
) -> list[Check]:
    """Reads copies of two live loaders, and compares what they give, within `timeout` seconds.

    Raises `LoaderError` for inputs that are scaled differently or not finite, evaluation samples that vary
    or are training samples, classes that are numbered differently, training batches in the order of their
    labels, and workers that repeat each other. Otherwise it returns what was and was not checked.
    `batches` limits each pass, and `ignore` names rules to leave out.
    """
    import warnings

    from dllint.runtime import check_data

    __tracebackhide__ = True  # For pytest.
    frame = sys._getframe(1)
    checked = check_data(
        train, evaluation, batches, timeout, ignore, (frame.f_code.co_filename, frame.f_lineno)
    )
    if checked.error:
        raise LoaderError(checked.error, checked.findings)
    if checked.not_tried:
        warnings.warn(f"the loaders were not checked, as {checked.not_tried}", NotTriedWarning, stacklevel=2)
    return list(checked.checks)
