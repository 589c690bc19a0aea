"""Runs a program as `__main__`: `program_runner.py PATH START_METHOD [cold-workers] [pretended-gpu]`.

Unless its workers are to be cold, a spawned one has imported torch already, and nothing of the program's.
"""

import multiprocessing
import multiprocessing.util
import os
import runpy
import sys
from pathlib import Path

from dllint.verify.probe.gpu import simulation
from dllint.verify.probe.plan import PLAN_VARIABLE
from dllint.verify.probe.trials import prefork

MAX_WORKERS = 4


def main(path, start_method, *options):
    has_workers = "num_workers" in Path(path).read_text()
    if has_workers and start_method == "spawn" and "cold-workers" not in options:
        os.environ[PLAN_VARIABLE] = ""
        prefork.prepare(MAX_WORKERS, lambda: None)
        multiprocessing.util.spawnv_passfds = prefork.launcher(multiprocessing.util.spawnv_passfds)
    if "pretended-gpu" in options:
        simulation.simulate()
    multiprocessing.set_start_method(start_method, force=True)
    sys.argv = [path]
    sys.path[0] = os.path.dirname(path)
    runpy.run_path(path, run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
