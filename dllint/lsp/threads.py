"""Blocking work, off the event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Value = TypeVar("_Value")


async def in_thread(work: Callable[[], _Value], lock: threading.Lock) -> _Value:
    """Runs work in a thread, under a lock. Work that is cancelled while it waits never starts."""
    future: Future[_Value] = Future()

    def run() -> None:
        with lock:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)

    # An executor's thread would keep the server alive until a long analysis ends.
    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
