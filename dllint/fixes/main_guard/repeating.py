"""Shows that a worker can run again what stays outside the guard, and gets the same."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dllint.fixes.analysis.codebase import Global
from dllint.fixes.errors import NoFix
from dllint.fixes.main_guard.actions import INHERITED, Action, actions_at
from dllint.fixes.main_guard.libraries import ActionKind, generators_of
from dllint.fixes.main_guard.needs import WorkerNeeds, is_sure_seed
from dllint.fixes.main_guard.paths import overlap, paths_of
from dllint.fixes.main_guard.script import ScriptAnalysis, StatementSummary
from dllint.fixes.main_guard.set_order import order_shown
from dllint.syntax.nodes import Import

_EFFECTS = {
    ActionKind.WRITES: "each worker would run {} again, which changes files",
    ActionKind.PRINTS: "each worker would repeat the output of {}",
    ActionKind.UNKNOWN: "each worker would run {} again, and its effects are not known",
}
_TOO_EARLY = "workers that start before {} would see it too"
_CHANGING = (ActionKind.WRITES, ActionKind.MAKES_FOLDER, ActionKind.SETS)


def check_imports(script: ScriptAnalysis) -> list[list[StatementSummary]]:
    """Checks that a worker can import the project's modules again. Returns the statements of each."""
    modules = []
    for home in script.codebase.imported_with(script.module):
        modules.append([script.on_import(home, statement) for statement in home.tree.body])
        _check_effects(modules[-1])
    return modules


def check_repeatable(
    script: ScriptAnalysis, needs: WorkerNeeds, imported: list[list[StatementSummary]]
) -> list[Action]:
    """Checks what stays outside, given the result of `check_imports`. Returns the reads that repeat."""
    module = script.module
    kept = [statement for statement in module.tree.body if statement in needs.statements]
    own = {statement: script.on_import(module, statement) for statement in kept}
    _check_effects(own.values())
    _check_values(own.values(), own.values())
    needed = _needed_on_import(imported, needs, own.values())
    _check_sets(script, needs, [*own.values(), *needed])
    _check_workers(script, needs)
    _check_timing(script, needs)
    reads = [(0, action) for summary in needed for action in summary.actions]
    for statement, summary in own.items():
        reads += [(module.tree.body.index(statement), action) for action in summary.actions]
    reads = [(position, action) for position, action in reads if action.kind is ActionKind.READS]
    _check_reads(script, needs, reads)
    return [action for _, action in reads]


def _check_effects(summaries: Iterable[StatementSummary]) -> None:
    actions = [action for summary in summaries for action in summary.actions]
    for kind, reason in _EFFECTS.items():
        if found := next((action for action in actions if action.kind is kind), None):
            raise NoFix(reason.format(found))


def _check_values(summaries: Iterable[StatementSummary], needed: Iterable[StatementSummary]) -> None:
    """Checks that the `needed` ones give the same values each time. `summaries` are in running order."""
    seeded: set[str] = set()
    needed = set(needed)
    for summary in summaries:
        for action in summary.actions:
            generators = generators_of(action.name)
            if is_sure_seed(action):
                seeded |= generators
            elif summary in needed and action.kind is ActionKind.VARIES:
                raise NoFix(f"{action} would give each worker another value")
            elif summary in needed and action.kind is ActionKind.DRAWS and not generators <= seeded:
                raise NoFix(f"{action} has no sure seed, so each worker would draw other values")


def _needed_on_import(
    modules: list[list[StatementSummary]], needs: WorkerNeeds, own: Iterable[StatementSummary]
) -> list[StatementSummary]:
    """Returns the imported modules' statements that make values for a worker, and checks those values."""
    wanted = needs.variables.union(*(summary.named for summary in own))
    summaries = [summary for found in modules for summary in found]
    needed: list[StatementSummary] = []
    while new := [summary for summary in summaries if summary not in needed and _makes(summary, wanted)]:
        needed += new
        wanted = wanted.union(*(summary.named for summary in new))
    for found in modules:
        _check_values(found, needed)
    return needed


def _makes(summary: StatementSummary, variables: set[Global]) -> bool:
    return bool(summary.changed & variables) or any(
        found.definition in summary.code.nodes for found in variables
    )


def _check_sets(script: ScriptAnalysis, needs: WorkerNeeds, summaries: list[StatementSummary]) -> None:
    code = [site for summary in summaries for site in summary.code.sites]
    repeated = {node for _, node in (*code, *needs.worker_sites)}
    for site in order_shown(script.codebase, code):
        if site.node in repeated:
            raise NoFix(f"a set ({site}) may have another order in each worker")


def _check_workers(script: ScriptAnalysis, needs: WorkerNeeds) -> None:
    for action in _of_workers(script, needs):
        home, node = action.site
        if action.name == "builtins.hash" and getattr(home.scope[node], "name", "") != "__hash__":
            raise NoFix(f"{action} would give each worker another value")
        if action.name in ("builtins.globals", "builtins.eval", "builtins.exec") and home is script.module:
            raise NoFix(f"a worker may read any of the script's globals, through {action}")
    if script.codebase.mentioning("__main__", r"""(import\s+|from\s+|modules\[["'])"""):
        raise NoFix("a worker may read any of the script's globals, through `__main__`")


def _of_workers(script: ScriptAnalysis, needs: WorkerNeeds) -> Iterator[Action]:
    return (action for site in needs.worker_sites for action in actions_at(script.provenance, site))


def _check_timing(script: ScriptAnalysis, needs: WorkerNeeds) -> None:
    """Checks that no worker starts before a change that it would make too, as it runs all that stays."""
    body = script.module.tree.body
    starts = [body.index(statement) for statement in needs.starters]
    for variable in sorted(needs.variables, key=lambda found: (found.name, found.module.name)):
        changers = [found for found in script.changers(variable) if not isinstance(found, Import)]
        positions = [body.index(statement) for statement in changers]
        made = positions[0] if positions and variable.module is script.module else -1
        if positions and any(made < start < positions[-1] for start in starts):
            raise NoFix(_TOO_EARLY.format(f"the change to `{variable.name}` ({script.site(changers[-1])})"))
    late = [statement for statement in body[min(starts) + 1 :] if statement in needs.statements]
    for action in (action for found in late for action in script.on_import(script.module, found).actions):
        if action.kind is ActionKind.SETS and action.name.startswith(
            ("os.environ", "torch.set_default", "PIL.")
        ):
            raise NoFix(_TOO_EARLY.format(action))


def _check_reads(script: ScriptAnalysis, needs: WorkerNeeds, reads: list[tuple[int, Action]]) -> None:
    """Checks that nothing changes what was read, between the main process's reading and a worker's."""
    if not reads:
        return
    body = script.module.tree.body
    writes = [(len(body), action) for action in _of_workers(script, needs)]
    writes += [(at, action) for at, found in enumerate(body) for action in script.in_main(found).actions]
    written = [
        (at, action, paths_of(script.provenance, action)) for at, action in writes if action.kind in _CHANGING
    ]
    first_start = min(map(body.index, needs.starters))
    for position, read in reads:
        paths = paths_of(script.provenance, read)
        for at, write, others in written:
            is_later = at >= min(position, first_start)
            if is_later and any(overlap(one, other) for one in paths for other in others):
                raise NoFix(f"each worker would run {read} again, after {write} has changed what it reads")


def reads_files(read: Action) -> bool:
    return not read.name.startswith((*INHERITED, "os.getenv", "parse_"))
