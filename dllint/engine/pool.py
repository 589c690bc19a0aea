"""Runs units, in other processes where there are enough to repay starting them."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from dllint.config import Settings
from dllint.engine.planning import Plan
from dllint.engine.units import Outcome, UnitRunner
from dllint.library import knowledge_for
from dllint.project.project import Project
from dllint.project.store import Store
from dllint.source.limits import on_deep_stack

_MIN_UNITS_PER_PROCESS = 8
# Each process parses shared base classes again, so more than this gains little.
_MAX_PROCESSES = 12
_CHUNK = 6

# The runner of a pool process. A forked one inherits it, with everything that has been read.
_runner: UnitRunner | None = None


@dataclass(frozen=True)
class _Recipe:
    """What a spawned process needs to make its own runner."""

    root: str
    paths: list[str]
    overlays: Mapping[str, str]
    plan: Plan
    settings: Settings


def _prepare(recipe: _Recipe | None) -> None:
    global _runner
    # The parent alone answers Ctrl-C, and ends the others.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()
    if recipe is not None:
        store, libraries = Store(), knowledge_for(recipe.settings).callables.packages()
        files = {path: store.current(path, recipe.overlays) for path in recipe.paths}
        project = Project(recipe.root, files, recipe.settings.src, libraries)
        _runner = UnitRunner(project, recipe.plan, recipe.settings)


def _run_chunk(paths: list[str]) -> list[Outcome]:
    runner = _runner
    assert runner is not None
    return on_deep_stack(lambda: [runner.run(path) for path in paths])


def _process_count(jobs: int, units: int) -> int:
    if jobs == 0:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        jobs = min(cores, _MAX_PROCESSES, units // _MIN_UNITS_PER_PROCESS)
    return min(jobs, units)


def run_units(
    project: Project,
    plan: Plan,
    settings: Settings,
    overlays: Mapping[str, str],
    paths: list[str],
    done: Callable[[str, Outcome], None],
) -> None:
    runner = UnitRunner(project, plan, settings)
    left = dict.fromkeys(paths)
    processes = _process_count(settings.jobs, len(paths))
    if processes > 1:
        recipe = _Recipe(project.root, list(project.files), dict(overlays), plan, settings)
        for path, outcome in _in_processes(runner, recipe, paths, processes):
            del left[path]
            done(path, outcome)
    # All of them without a pool; with one, those that a killed process left.
    for path in left:
        done(path, on_deep_stack(partial(runner.run, path)))


def _in_processes(
    runner: UnitRunner, recipe: _Recipe, paths: list[str], processes: int
) -> Iterator[tuple[str, Outcome]]:
    import multiprocessing
    import threading
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    global _runner
    if multiprocessing.current_process().daemon:
        return
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    if can_fork:
        import dllint.source.lowering  # noqa: F401  (LibCST is then imported once, not in each process)

        _runner = runner
    context = multiprocessing.get_context("fork" if can_fork else "spawn")
    others = set(multiprocessing.active_children())
    try:
        pool = ProcessPoolExecutor(processes, context, _prepare, (None if can_fork else recipe,))
    except (OSError, NotImplementedError):
        return
    try:
        size = max(1, min(_CHUNK, len(paths) // (4 * processes)))
        chunks = [paths[start : start + size] for start in range(0, len(paths), size)]
        futures = {pool.submit(_run_chunk, chunk): chunk for chunk in chunks}
        for future in as_completed(futures):
            yield from zip(futures[future], future.result(), strict=True)
    except (BrokenExecutor, OSError):
        return
    finally:
        _runner = None
        for child in set(multiprocessing.active_children()) - others:
            child.kill()
        pool.shutdown(cancel_futures=True)
