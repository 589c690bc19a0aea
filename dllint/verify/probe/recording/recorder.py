"""What the rest of the probe tells the recorder."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..imports import after_import
from ..plan import ProbePlan
from .calls import ModelCalls
from .fetching import FetchHooks
from .journal import Journal
from .passes import Passes


class Recorder:
    def __init__(self, plan: ProbePlan, is_recording: Callable[[], bool]) -> None:
        """`is_recording` is false in an experiment of dllint's."""
        self.journal = Journal(plan)
        self.passes = Passes(self.journal)
        self.calls = ModelCalls(self.journal, self.passes, is_recording)
        self._fetching = FetchHooks(plan, is_recording)

    def install(self) -> None:
        self._fetching.install()
        self.calls.install()
        after_import("torch._dynamo", self._keep_from_the_compiler)

    def _keep_from_the_compiler(self) -> None:
        """The compiler would compile the hooks anew for each layer, and use up the model's compilations."""
        with contextlib.suppress(AttributeError):
            for hook in self.calls.hooks:
                sys.modules["torch._dynamo.eval_frame"].skip_code(hook.__code__)

    def pass_starts(self, loader: Any, iterator: Any) -> None:
        with contextlib.suppress(Exception):
            self.passes.start(loader, iterator)

    @contextlib.contextmanager
    def fetching(self) -> Iterator[None]:
        thread = self.calls.thread
        before, thread.is_fetching = thread.is_fetching, True
        try:
            yield
        finally:
            thread.is_fetching = before

    def batch_given(self, iterator: Any, batch: Any) -> None:
        with contextlib.suppress(Exception):
            self.passes.gave(iterator, batch)

    def pass_ends(self, loader: Any, iterator: Any, is_complete: bool) -> None:
        with contextlib.suppress(Exception):
            self.passes.end(iterator, loader, is_complete)
