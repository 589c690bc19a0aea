"""Faults that need workers, where their count is an option that is 0 and that the project never raises.

The project runs as it is, so each such option gets one warning, and its loaders are not said to fail.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from dllint.analysis.roots import Run
from dllint.domains.facts import Loader
from dllint.finding import Finding, Related
from dllint.flow.core.values import MISSING, Choice, Symbol, constant, usual
from dllint.rules.rule import Diagnostic
from dllint.syntax.sites import site_of

# The key of `detail` that names the option.
OPTION = "idle option"


def tagged(run: Run, diagnostic: Diagnostic) -> Diagnostic:
    """Names the option in the diagnostic's detail, if its loaders' workers are idle."""
    count = next((step.site for step in diagnostic.related if step.tag == "workers"), None)
    if count is None or diagnostic.severity == "error":
        return diagnostic
    loaders = [
        loader for loader in run.of(Loader) if (node := loader.workers.origin) and site_of(node) == count
    ]
    if not loaders or not all(map(_is_idle, loaders)) or _is_for_its_users(run, loaders[0]):
        return diagnostic
    return replace(diagnostic, detail={**diagnostic.detail, OPTION: repr(count)})


def _is_for_its_users(run: Run, loader: Loader) -> bool:
    """A parameter of a package's function is set by code that is not in the project."""
    count = loader.target.attributes.get("num_workers", MISSING)
    values = [value for _, value in count.alternatives] if isinstance(count, Choice) else [count]
    is_a_parameter = any(isinstance(value, Symbol) and value.is_assumed for value in values)
    return is_a_parameter and run.is_in_a_package


def _is_idle(loader: Loader) -> bool:
    count = loader.target.attributes.get("num_workers", MISSING)
    alternatives = count.alternatives if isinstance(count, Choice) else [(loader.guard, count)]
    possible = [value for guard, value in alternatives if guard.meets(loader.guard)]
    is_an_option = any(isinstance(value, Symbol) and value.is_option for value in possible)
    return is_an_option and all(constant(usual(value)) == 0 for value in possible)


def one_for_each_option(findings: Iterable[Finding]) -> list[Finding]:
    """Keeps the first of an option's findings by its code. The rest become its related places."""
    kept = []
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        if OPTION in finding.detail:
            groups.setdefault(finding.detail[OPTION], []).append(finding)
        else:
            kept.append(finding)
    for group in groups.values():
        first, *others = sorted(group, key=lambda finding: (finding.code, finding.order))
        also = [
            Related(other.location, f"with workers, {other.code} applies here too", "step")
            for other in others
        ]
        kept.append(replace(first, related=(*first.related, *also)))
    return kept
