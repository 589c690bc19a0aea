"""Applies the selected rules to a run that has ended, and adds all that it shows to the root's result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from dllint.analysis.reaching import open_sinks
from dllint.analysis.roots import Run
from dllint.domains.facts import Loader
from dllint.domains.variants import ConfigRead, Variant
from dllint.engine.plan.schedule import narrow_down
from dllint.engine.queries.context import Context
from dllint.engine.results import idle_workers
from dllint.engine.results.diagnostics import weighed
from dllint.engine.results.limits import is_to_be_named, limits_of
from dllint.engine.results.root_result import LoaderRecord, RootResult
from dllint.flow.modules.installed import in_the_project, is_installed
from dllint.rules import claims
from dllint.rules.general import unreadable_source
from dllint.rules.rule import Diagnostic, Rule
from dllint.syntax.outline import Definition, definition_key
from dllint.syntax.sites import UNPARSED, site_of
from dllint.syntax.standard import is_valid


def judge(context: Context, run: Run, result: RootResult) -> None:
    guess = run.variant if run.variant is not None and not run.variant.is_named else None
    for read in run.of(ConfigRead):
        result.readers.setdefault(read.path, site_of(read.node))
    for rule in context.rules if run.facts else ():
        result.diagnostics += weighed(rule.code, _checked(rule, run, guess), context.project)
        if guess is None and rule.across_roots and (collected := list(rule.across_roots.collect(run))):
            result.collected.setdefault(rule.code, []).extend(collected)
    result.diagnostics += weighed(unreadable_source.RULE.code, _unparsed(context, run), context.project)
    result.diagnostics = list({repr(diagnostic): diagnostic for diagnostic in result.diagnostics}.values())
    result.loaders += [_record_of(run, loader) for loader in run.of(Loader) if not is_installed(loader.node)]
    result.limits += [limit for limit in limits_of(context, run) if limit not in result.limits]
    result.passed_over |= {definition.key: reason for definition, reason in run.passed_over.items()}
    if guess is None:
        narrow_down(result.reached, open_sinks(run, context.run_context, context.sinks.topics))
    result.claims |= claims.claims_of(run)


def _checked(rule: Rule, run: Run, guess: Variant | None) -> Iterator[Diagnostic]:
    """A rule's diagnostics. Under a config that is only guessed, they are warnings that name it."""
    for diagnostic in rule.check(run):
        if guess is not None:
            diagnostic = replace(
                diagnostic,
                severity="warning",
                message=f"with {guess.label}, {diagnostic.message}",
                detail={**diagnostic.detail, "variant": guess.label},
            )
        yield idle_workers.tagged(run, diagnostic)


def _unparsed(context: Context, run: Run) -> Iterator[Diagnostic]:
    for definition, problem in run.unreadable.items():
        if is_to_be_named(context, definition) and not is_valid(definition):
            subject = f"`{definition.qualified_name}`" if definition.name else "this statement"
            yield unreadable_source.diagnostic_for(site_of(definition, UNPARSED), subject, problem.reason)


def _record_of(run: Run, loader: Loader) -> LoaderRecord:
    sent = loader.workers.some & loader.may_spawn
    gaps = [f"`{path}` is not known: {gap.reason}" for gap, path in loader.gaps.items()]
    hosted = []
    for failure in loader.failures:
        if not failure.guard.meets(sent):
            continue
        if failure.is_hosted:
            hosted.append(f"`{failure.path}` is {failure.description}")
        else:
            # If it becomes a finding the loader fails. If another run overrules it, a doubt is left.
            gaps.append(f"`{failure.path}` may be {failure.description}")
    nodes = [loader.node, *loader.target.stack, *(failure.node for failure in loader.failures)]
    nodes += [gap.node for gap in loader.gaps if gap.is_limit and gap.node]
    files = {node.definition.document.path for node in nodes if not is_installed(node)}
    return LoaderRecord(
        site=site_of(loader.node),
        made_at=site_of(in_the_project(loader.target.origin or loader.node, loader.target.stack)),
        workers=loader.workers.description,
        has_workers=(loader.guard & loader.workers.some).possible,
        may_spawn=(loader.guard & loader.may_spawn).possible,
        dataset=loader.dataset_name,
        collate=loader.collate_name,
        gaps=gaps,
        hosted=hosted,
        better=claims.better_informed(run),
        files=sorted({run.root.module.path, *files}),
        root=_keys([run.root.definition] if run.root.definition else []),
        through=_keys(node.definition for node in (*loader.target.stack, loader.node)),
    )


def _keys(definitions: Iterable[Definition]) -> list[str]:
    """The key of each definition, and of the top-level definition that it is in."""
    places = {(definition.document.path, definition.address) for definition in definitions}
    places |= {(path, address.partition(".")[0]) for path, address in places}
    return sorted(definition_key(*place) for place in places)
