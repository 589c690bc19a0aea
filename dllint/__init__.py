"""A linter for PyTorch data pipelines."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from dllint.config import Options, UsageError
from dllint.finding import Finding, LoaderError, NotTriedWarning
from dllint.version import __version__

__all__ = ["Finding", "LoaderError", "NotTriedWarning", "UsageError", "__version__", "check", "check_loader"]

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
    remedy. Nothing that the program computes or writes is changed. Where that rules out a trial, it warns
    with `NotTriedWarning`.
    """
    import warnings

    from dllint.runtime import check_each

    __tracebackhide__ = True  # For pytest.
    frame = sys._getframe(1)
    caller = frame.f_code.co_filename, frame.f_lineno
    for checked in check_each(loader, start_method, batches, timeout, caller):
        if checked.error:
            raise LoaderError(checked.error, checked.findings)
        if checked.not_tried:
            warnings.warn(f"the loader was not tried, as {checked.not_tried}", NotTriedWarning, stacklevel=2)
