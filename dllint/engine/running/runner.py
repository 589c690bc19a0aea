"""Runs the planned roots, wave by wave. Only a root that has read something that changed is run again."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from dllint.analysis.roots import Root, Run, RunContext, run_root
from dllint.analysis.sinks import RootKind
from dllint.domains.variants import Variant
from dllint.engine.plan.planning import Plan
from dllint.engine.plan.schedule import Schedule, Wave
from dllint.engine.queries.context import Context
from dllint.engine.queries.engine import PARSED_FILES, QueryEngine
from dllint.engine.results.limits import out_of_steps
from dllint.engine.results.root_result import RootResult, described
from dllint.engine.running.judging import judge
from dllint.index.project import Project
from dllint.index.reads import PLAN
from dllint.syntax.outline import Definition

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class _Relevant:
    """The definitions that calls are always followed into. Asking about one is a read of the plan."""

    addresses: Mapping[str, set[str]]
    project: Project

    def __contains__(self, definition: object) -> bool:
        if not isinstance(definition, Definition):
            return False
        self.project.note(PLAN + definition.document.path)
        return definition.address in self.addresses.get(definition.document.path, ())


class Runner:
    def __init__(self, queries: QueryEngine, plan: Plan, progress: Progress | None) -> None:
        self._queries = queries
        self._plan = plan
        self._progress = progress or (lambda done, total: None)
        queries.pool.tell(partial(adopt, replace(plan, roots={})))

    def results(self, paths: Iterable[str]) -> list[RootResult]:
        """The results of these files' roots."""
        found: list[RootResult] = []
        schedule = Schedule(self._plan, paths)
        for wave in schedule:
            for result in self._run_wave(wave, schedule):
                schedule.note(result.reached, result.passed_over)
                found.append(result)
        return found

    def _run_wave(self, wave: Wave, schedule: Schedule) -> list[RootResult]:
        def report(files_left: int) -> None:
            self._progress(schedule.done - files_left, schedule.total)

        # A root's wave is no part of the query, as it changes with edits that leave its result as it is.
        subjects = [(path, (root.address, root.kind)) for path, roots in wave.items() for root in roots]
        return self._queries.ask_each(_root, subjects, PARSED_FILES, reads_whole_file=False, progress=report)


def adopt(plan: Plan, context: Context) -> None:
    """Readies one process to run the plan's roots."""
    context.run_context = RunContext(
        context.index,
        context.knowledge,
        _Relevant(plan.relevant, context.project),
        plan.process_settings,
        context.job.settings.start_method,
        passes=list(dict.fromkeys(conclude for rule in context.rules for conclude in rule.passes)),
    )


def _root(context: Context, path: str, address_and_kind: tuple[str, RootKind]) -> RootResult:
    result = result_of(context, path, *address_and_kind)
    # What is left of a run is far cheaper to collect at once than once it has aged.
    gc.collect(0)
    return result


def result_of(
    context: Context, path: str, address: str, kind: RootKind, observe: Callable[[Run], None] | None = None
) -> RootResult:
    """Runs one root with its usual config, and with each variant of that."""
    context.project.note(PLAN)
    module = context.module(path)
    root = Root(kind, module, module.definition(address) if address else None)
    result = RootResult()

    def run_with(variant: Variant | None) -> Run:
        run = run_root(root, context.run_context, variant)
        judge(context, run, result)
        if observe is not None:
            observe(run)
        return run

    try:
        run = run_with(None)
        for variant in run.variants:
            run_with(variant).release()
            gc.collect(0)
    except Exception as error:
        name = root.definition.qualified_name if root.definition else "top level"
        result.errors.append(
            f"internal error in {context.project.relative(path)}: {name}: {described(error)}"
        )
        return result
    if run.ran_out:
        result.remarks.append(out_of_steps(context, root))
    run.release()
    return result
