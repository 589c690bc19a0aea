"""Tells the user that the workspace is being checked: until then, no diagnostics does not mean no faults."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from lsprotocol import types
from pygls.progress import Progress


@contextmanager
def shown_progress(progress: Progress) -> Iterator[None]:
    """Shows progress during a `with` block, which does not wait for the client's consent."""
    token = str(uuid.uuid4())
    is_over = False

    def begin(result: None) -> None:
        if not is_over:
            progress.begin(token, types.WorkDoneProgressBegin("dllint", message="checking the workspace"))

    progress.create(token, begin)
    try:
        yield
    finally:
        is_over = True
        if token in progress.tokens:
            progress.end(token, types.WorkDoneProgressEnd())
