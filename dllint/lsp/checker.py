"""Runs the engine on the open documents, off the event loop and one run at a time."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from dllint.config import Options
from dllint.engine.baseline import BaselineSession
from dllint.lsp.buffers import Snapshot
from dllint.lsp.outcome import Outcome, check_open_files
from dllint.lsp.threads import in_thread

_TYPING_PAUSE = 0.15
# An editor opens excluded files too, and no two keystrokes give the same text to cache.
_SERVER_SETTINGS = {"jobs": 1, "force_exclude": True, "no_cache": True}


class Checker:
    def __init__(
        self, options: Options, snapshot: Callable[[], Snapshot], deliver: Callable[[Outcome], None]
    ) -> None:
        self._flags = options
        self._snapshot = snapshot
        self._deliver = deliver
        self._engine = threading.Lock()
        self._session = BaselineSession(self._options_with({}))
        # The task gives an outcome, and how many of the changes that outcome has seen.
        self._task: asyncio.Task[tuple[Outcome, int]] | None = None
        self._changes = 0
        self._last_edit = 0

    @property
    def options(self) -> Options:
        return self._session.options

    def configure(self, settings: Mapping[str, Any]) -> None:
        options = self._options_with(settings)
        if options != self.options:
            self._session = BaselineSession(options)

    def invalidate(self) -> None:
        """Checks again after an edit, and drops the result of the run that is under way."""
        self.check_again()
        self._last_edit = self._changes

    def check_again(self) -> None:
        """Checks again after a change on disk.

        The run that is under way still counts, since a program may write on and on.
        """
        self._changes += 1
        if self._task is None or self._task.done():
            self._task = asyncio.ensure_future(self._catch_up())

    async def current(self) -> Outcome:
        """The outcome for the documents as they are now."""
        self._task = self._task or asyncio.ensure_future(self._catch_up())
        changes = self._changes
        while True:
            outcome, seen = await asyncio.shield(self._task)
            if seen >= max(changes, self._last_edit):
                return outcome

    def allows_unsafe_fixes(self, path: str) -> bool:
        return self.options.settings_for(path).unsafe_fixes

    async def fixed_text(self, snapshot: Snapshot, path: str) -> str | None:
        """The open file after all the fixes that stay within it, or None if there are none."""
        return await in_thread(partial(self._fix, snapshot, path), self._engine)

    def _options_with(self, settings: Mapping[str, Any]) -> Options:
        """The editor's settings beat the server's flags, which beat settings files."""
        return replace(self._flags, overrides={**self._flags.overrides, **settings, **_SERVER_SETTINGS})

    async def _catch_up(self) -> tuple[Outcome, int]:
        while True:
            edit = self._last_edit
            await asyncio.sleep(_TYPING_PAUSE)
            if edit == self._last_edit:
                seen = self._changes
                check = partial(check_open_files, self._session, self._snapshot())
                outcome = await in_thread(check, self._engine)
                # The positions of an outdated outcome would point at the wrong text.
                if edit == self._last_edit:
                    break
        self._deliver(outcome)
        if seen != self._changes:
            self._task = asyncio.ensure_future(self._catch_up())
        return outcome, seen

    def _fix(self, snapshot: Snapshot, path: str) -> str | None:
        from dllint.engine.fixing import fix_paths

        unsafe = self.allows_unsafe_fixes(path)
        outcome = fix_paths(self._session, [path], unsafe=unsafe, write=False, overlays=snapshot.overlays)
        return outcome.changes[path][1] if path in outcome.changes else None
