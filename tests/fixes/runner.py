"""Runs programs as `__main__` with real torch, one after another, so that torch is imported once.

Reads a JSON list of [path, start method or null for no workers], and writes what each printed and raised.
"""

import contextlib
import gc
import io
import json
import multiprocessing
import runpy
import sys

import torch

_INIT = torch.utils.data.DataLoader.__init__


def run(path, method):
    def init(self, *args, **keywords):
        if method is None:
            keywords["num_workers"] = 0
        _INIT(self, *args, **keywords)

    torch.utils.data.DataLoader.__init__ = init
    multiprocessing.set_start_method(method, force=True)
    printed, error = io.StringIO(), None
    try:
        with contextlib.redirect_stdout(printed):
            runpy.run_path(path, run_name="__main__")
    except Exception as raised:
        error = f"{type(raised).__name__}: {raised}"
    gc.collect()
    return {"printed": printed.getvalue(), "error": error}


if __name__ == "__main__":
    # Spares each collection a walk over torch's own objects.
    gc.freeze()
    multiprocessing.set_forkserver_preload(["torch", "h5py", "lmdb"])
    with open(sys.argv[1], encoding="utf-8") as stream:
        results = [run(path, method) for path, method in json.load(stream)]
    with open(sys.argv[2], "w", encoding="utf-8") as stream:
        json.dump(results, stream)
