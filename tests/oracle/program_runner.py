"""Runs programs as `__main__`, each in a fork of this process, so that torch is imported only once.

Reads one JSON line a program, [path, start method, log file], and answers with its exit status.
Workers that a program spawns are real, fresh interpreters.
"""

import json
import multiprocessing
import os
import runpy
import signal
import sys
from contextlib import suppress

import torch._dynamo  # the first optimizer would import it
import torchvision  # noqa: F401

TIME_LIMIT = 300


def run(path, start_method, log):
    os.setsid()
    with open(log, "w") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    os.chdir(os.path.dirname(log))
    multiprocessing.set_start_method(start_method, force=True)
    sys.argv = [path]
    sys.path[0] = os.path.dirname(path)
    runpy.run_path(path, run_name="__main__")


def main():
    torch.set_num_threads(1)
    for line in sys.stdin:
        program = multiprocessing.get_context("fork").Process(target=run, args=json.loads(line))
        program.start()
        program.join(TIME_LIMIT)
        status = program.exitcode
        # The program leads its own group, so this ends only the workers that it left behind.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(program.pid, signal.SIGKILL)
        print(json.dumps(status), flush=True)


if __name__ == "__main__":
    main()
