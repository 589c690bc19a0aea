"""The process that checks the workspace. It reads pickled requests, and writes a result for each."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import threading
from queue import SimpleQueue

from dllint.engine.baseline import BaselineSession
from dllint.lsp.background import Request, WorkspaceResult
from dllint.lsp.outcome import check_folders
from dllint.lsp.view import View

_NICENESS = 10


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _give_way()
    # A stray print must not get into the answers.
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    requests: SimpleQueue[Request] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests,), daemon=True).start()
    session = BaselineSession()
    while True:
        request = requests.get()
        if request.options != session.options:
            session = BaselineSession(request.options)
        pickle.dump(_check_workspace(session, request), answers)
        answers.flush()


def _give_way() -> None:
    if sys.platform == "win32":
        import psutil

        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(_NICENESS)


def _receive(requests: SimpleQueue[Request]) -> None:
    """Ends the process when the server goes, even in the middle of a check."""
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) as pipe:
            while True:
                requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


def _check_workspace(session: BaselineSession, request: Request) -> WorkspaceResult:
    # A folder of the workspace may have been deleted.
    folders = list(filter(os.path.isdir, request.snapshot.folders))
    outcome = check_folders(session, request.snapshot, folders)
    in_open_files = [finding for finding in outcome.findings if finding.path in request.snapshot.overlays]
    return WorkspaceResult(View(outcome, request.dialect).by_file(), in_open_files, outcome.failures)


if __name__ == "__main__":
    main()
