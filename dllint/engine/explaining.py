"""What the analysis knows about one line, and where it lost the trail."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from dllint.analysis.roots import Run
from dllint.analysis.tracing import CallTracer, TracedCall, Withheld
from dllint.config import Options, UsageError
from dllint.engine.plan.planning import Plan, make_plan
from dllint.engine.plan.schedule import Schedule
from dllint.engine.queries.context import Context, Job
from dllint.engine.queries.engine import opened
from dllint.engine.results.diagnostics import findings_from, location_of, sites_in
from dllint.engine.results.suppressing import Suppressions
from dllint.engine.running import runner
from dllint.engine.scope import scopes_for
from dllint.engine.selection import Selection
from dllint.engine.session import Session, files_of
from dllint.finding import Finding, Location
from dllint.flow.core.values import Gap
from dllint.graphs import closure
from dllint.index.module import Module
from dllint.index.project import Project
from dllint.index.store import Store
from dllint.rules import RULES
from dllint.rules.rule import Diagnostic
from dllint.source.decoding import Unreadable, is_config
from dllint.syntax.limits import on_deep_stack
from dllint.syntax.outline import Definition
from dllint.syntax.parsing import statements_of
from dllint.syntax.sites import site_of
from dllint.syntax.tree import Call, ClassDef, Node, last_word, spelling, walk


class Line(NamedTuple):
    path: str
    cell: int | None
    number: int

    def starts(self, location: Location) -> bool:
        return (location.path, location.cell, location.line) == self


class Remark(NamedTuple):
    text: str
    location: Location | None = None


@dataclass
class Account:
    """What some roots agree on about one call."""

    call: Remark
    known: tuple[str, ...]
    roots: dict[Remark, None] = field(default_factory=dict, compare=False)
    lost: dict[Remark, None] = field(default_factory=dict, compare=False)


@dataclass
class Explanation:
    accounts: list[Account] = field(default_factory=list)
    # Why there is no account, or why one may be missing.
    silence: list[Remark] = field(default_factory=list)
    # Findings that involve the line, each with why it is not reported, if it is not.
    findings: list[tuple[Finding, str | None]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def explain(options: Options, line: Line) -> Explanation:
    """Runs the roots that can reach a line, and tells what they know there. Raises `UsageError`."""
    if is_config(line.path):
        return Explanation(silence=[Remark("a config's values are shown at the Python line that uses them")])
    scope = scopes_for([line.path], options, {})[0]
    files = files_of(scope, Store(), {})
    if line.path not in scope.named:
        return Explanation(silence=[Remark("the file is excluded, so nothing in it is analysed")])
    module = files[line.path].module
    if isinstance(module, Unreadable):
        return Explanation(silence=[Remark(f"the file is not read: {module.reason}")])
    job = Job(scope.root, scope.links, scope.settings, tuple(sorted(RULES)))
    with opened(job, files, {}, {}) as queries:
        plan = make_plan(queries)
        trace = _LineTrace(queries.project, module, line)
        queries.pool.tell(partial(runner.adopt, plan))
        context = queries.context
        context.run_context = replace(context.run_context, tracer=trace.tracer)
        unmerged = on_deep_stack(lambda: trace.run(context, plan))
        found = findings_from(queries, unmerged)
    reported = Session(options).analyse([line.path]).findings
    trace.judge(reported, found, Selection(scope.settings))
    return trace.explanation


class _LineTrace:
    def __init__(self, project: Project, module: Module, line: Line) -> None:
        self._project = project
        self._module = module
        self._line = line
        self._definition = _definition_on(module, line)
        self._nodes: set[Node] = set()
        self._was_run = False
        self.tracer = CallTracer(self._nodes.__contains__)
        self.explanation = Explanation()

    def run(self, context: Context, plan: Plan) -> list[Diagnostic]:
        explanation, definition = self.explanation, self._definition
        try:
            self._nodes.update(self._subjects(definition) if definition else ())
        except Unreadable as problem:
            explanation.silence.append(Remark(f"the code round it is not read: {problem.reason}"))
            return []
        users = set(closure([self._line.path], self._project.importers_of))
        diagnostics: list[Diagnostic] = []
        schedule = Schedule(plan, users)
        for wave in schedule:
            for path, roots in wave.items():
                for root in roots:
                    result = runner.result_of(
                        context, path, root.address, root.kind, partial(self._observe, context)
                    )
                    schedule.note(result.reached, result.passed_over)
                    diagnostics += result.diagnostics
                    explanation.errors += result.errors
        if not explanation.accounts:
            explanation.silence.insert(0, Remark(self._why_unseen()))
        return diagnostics

    def judge(self, reported: list[Finding], unmerged: list[Finding], selection: Selection) -> None:
        suppressions, judged = Suppressions(self._project), set()
        for finding in reported + unmerged:
            places = (finding.location, *(related.location for related in finding.related))
            if (finding.code, finding.location) in judged or not any(map(self._line.starts, places)):
                continue
            judged.add((finding.code, finding.location))
            if finding in reported:
                why = None
            elif not selection.allows(finding.code, finding.path):
                why = "the rule is not selected for that file"
            elif suppressions.hide(finding):
                why = "a comment suppresses it"
            else:
                why = "another root, which knows more, rules it out or reports it elsewhere"
            self.explanation.findings.append((finding, why))

    def _subjects(self, definition: Definition) -> list[Node]:
        """The calls and classes that start on the line. Failing those, the innermost call that spans it."""
        nodes = [node for node in walk(statements_of(definition)) if isinstance(node, Call | ClassDef)]
        placed = [(node, self._located(node.name if isinstance(node, ClassDef) else node)) for node in nodes]
        found = [node for node, at in placed if self._line.starts(at)]
        spanning = [(at.order, node) for node, at in placed if at.line < self._line.number <= at.end_line]
        found = found or [node for _, node in sorted(spanning, key=lambda pair: pair[0])[-1:]]
        return found + [node.name for node in found if isinstance(node, ClassDef)]

    def _located(self, node: Node) -> Location:
        return location_of(self._project, site_of(node))

    def _observe(self, context: Context, run: Run) -> None:
        for traced in self.tracer.finish():
            self._add_account(run, traced)
        silence = self.explanation.silence
        doubts = [*self._doubts_of(run), *self._approximate(context, run)]
        silence += [doubt for doubt in dict.fromkeys(doubts) if doubt not in silence]

    def _add_account(self, run: Run, traced: TracedCall) -> None:
        accounts = self.explanation.accounts
        call = Remark(f"`{spelling(traced.node)}`", self._located(traced.node))
        withheld = [fact for fact in run.of(Withheld) if fact.node is traced.node]
        reasons = [f"{fact.code} is not reported, because {fact.reason}" for fact in withheld]
        account = Account(call, tuple(dict.fromkeys([*traced.known, *reasons])))
        if account not in accounts:
            accounts.append(account)
        account = accounts[accounts.index(account)]
        account.roots[_root_of(run)] = None
        account.lost |= dict.fromkeys(self._remark(gap, subject) for gap, subject in traced.gaps.items())

    def _doubts_of(self, run: Run) -> Iterator[Remark]:
        """Says where a run gave up on the line's definition: for want of steps, or at a call of it."""
        definition, root = self._definition, run.root
        if definition is None:
            return
        is_in_the_script = root.definition is None and root.module is self._module and not definition.name
        if is_in_the_script or definition is root.definition or definition in run.followed:
            self._was_run = True
            if run.ran_out:
                start = _root_of(run)
                yield start._replace(text=f"{start.text} ran out of steps")
        if definition.name:
            yield from (self._remark(gap, "") for gap in run.gaps if last_word(gap.node) == definition.name)

    def _approximate(self, context: Context, run: Run) -> Iterator[Remark]:
        """Names the diagnostics on the line that are dropped for their evidence."""
        for rule in context.rules:
            for diagnostic in rule.check(run):
                if not diagnostic.evidence.is_approximate:
                    continue
                locations = (location_of(self._project, site) for site in sites_in(diagnostic))
                if any(map(self._line.starts, locations)):
                    reason = "it rests on a condition that was dropped, or on a guess that nothing bears out"
                    yield Remark(f"{rule.code} is not reported, because {reason}")

    def _remark(self, gap: Gap, subject: str) -> Remark:
        text = f"`{subject}` is not known: {gap.reason}" if subject else gap.reason
        return Remark(text, self._located(gap.node) if gap.node else None)

    def _why_unseen(self) -> str:
        definition = self._definition
        if definition is None or not self._nodes:
            return "there is no call or class on this line"
        if definition.kind == "class":
            return f"no root makes an instance of `{definition.name}`"
        name = f"`{definition.qualified_name}`" if definition.name else "this statement"
        if self._was_run:
            return f"{name} is run, but no way through it reaches this call"
        return f"{name} is not run: it is no root, and no root follows a call to it"


def _definition_on(module: Module, line: Line) -> Definition | None:
    document = module.document
    if document.is_notebook != (line.cell is not None):
        form = "PATH:CELL:LINE for a notebook" if document.is_notebook else "PATH:LINE for a script"
        raise UsageError(f"give the place as {form}")
    cell = next((cell for cell in document.cells if cell.number == line.cell), None)
    if cell is None:
        raise UsageError(f"the notebook has no code cell {line.cell}")
    lines = [f"{text}\n" for text in document.code[cell.start : cell.end].rstrip("\n").split("\n")]
    if not 0 < line.number <= len(lines):
        raise UsageError(f"there is no line {line.number}: the last line of code is {len(lines)}")
    return module.definition_at(cell.start + sum(map(len, lines[: line.number])) - 1)


def _root_of(run: Run) -> Remark:
    definition, document = run.root.definition, run.root.module.document
    line = document.line_at(definition.head) if definition else 1
    return Remark(
        f"`{definition.qualified_name}`" if definition else "the top level", document.locate(line, 1, line, 1)
    )
