"""Gives findings their fixes, or the reason why they have none."""

from __future__ import annotations

import gc
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from dllint.engine.queries.context import Context
from dllint.engine.queries.engine import PARSED_FILES, QueryEngine
from dllint.engine.results.root_result import described
from dllint.finding import IN_A_PACKAGE, Finding, Fix
from dllint.fixes import FIXABLE, propose
from dllint.index.project import Project
from dllint.source.decoding import is_config

if TYPE_CHECKING:
    from dllint.fixes.analysis.codebase import Codebase


class Offer(NamedTuple):
    fix: Fix | None = None
    withheld: str | None = None
    # An internal error.
    error: str | None = None


def with_fixes(queries: QueryEngine, findings: list[Finding]) -> tuple[list[Finding], list[str]]:
    """Gives the findings with their fixes, and the internal errors of the fixes that crashed."""
    fixable = {position: finding for position, finding in enumerate(findings) if _is_fixable(finding)}
    subjects = ((finding.path, (finding, finding.detail)) for finding in fixable.values())
    offers = queries.ask_each(offer, subjects, PARSED_FILES)
    findings = list(findings)
    errors: list[str] = []
    for position, found in zip(fixable, offers, strict=True):
        findings[position] = _with_offer(findings[position], found, errors)
    return findings, errors


def with_fix_in(project: Project, finding: Finding, errors: list[str]) -> Finding:
    """Gives a fix to a finding that no analysis made. An internal error is added to `errors`."""
    return _with_offer(finding, _offer_in(project, finding), errors)


def _with_offer(finding: Finding, found: Offer, errors: list[str]) -> Finding:
    if found.error:
        errors.append(found.error)
    return replace(finding, fix=found.fix, fix_withheld=found.withheld)


def offer(context: Context, path: str, finding_and_detail: tuple[Finding, object]) -> Offer:
    """Works out a finding's fix. The detail is part of the query, since a finding's `repr` leaves it out."""
    context.project_for_fixes.reads = context.project.reads
    return _offer_in(context.project_for_fixes, finding_and_detail[0])


def _offer_in(project: Project, finding: Finding) -> Offer:
    from dllint.fixes.analysis.codebase import Codebase
    from dllint.fixes.errors import NoFix

    if IN_A_PACKAGE in finding.detail:
        return Offer(withheld="its cause is in an installed package")
    in_code = replace(
        finding,
        related=tuple(
            item for item in finding.related if item.tag != "package" and not is_config(item.location.path)
        ),
    )
    try:
        return _proposed(in_code, Codebase(project, in_code))
    except NoFix as reason:
        return Offer(withheld=str(reason))
    except RecursionError:
        return Offer(withheld="the code is nested too deeply")
    except Exception as error:
        place = f"{finding.path}:{finding.line}"
        return Offer(error=f"internal error in the fix for {finding.code} at {place}: {described(error)}")
    finally:
        # The collector is off, and a fix's caches refer to their owners.
        gc.collect(0)


def _proposed(finding: Finding, codebase: Codebase) -> Offer:
    fix = propose(finding, codebase)
    if fix is None:
        return Offer()
    in_cells = [edit.location for edit in fix.edits if edit.location.cell is not None]
    if not all(codebase.module(place.path).document.takes_edit(place) for place in in_cells):
        return Offer(withheld="a magic is in the way")
    return Offer(fix)


def _is_fixable(finding: Finding) -> bool:
    places = (finding.location, *finding.places("loader"))
    return finding.code in FIXABLE and not any(is_config(place.path) for place in places)
