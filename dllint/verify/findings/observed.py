"""Makes findings of what a run was judged to show, and joins them with those of the source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dllint.config import Settings
from dllint.engine.selection import Selection
from dllint.finding import Check, Finding, Location, Related, Verdict
from dllint.rules import RULES
from dllint.verify.events import ProbedRun
from dllint.verify.findings.discovered import is_suppressed
from dllint.verify.judging import judge
from dllint.verify.judging.observation import Judgement, Observation
from dllint.verify.judging.recording import Recording
from dllint.verify.locator import Locator
from dllint.verify.predictions import is_confirmed, is_testable
from dllint.verify.probe.plan import CallSite, real_path

# One fault may come under either code.
_ALIKE = ({"LDR301", "LDR302"}, {"LDR401", "LDR402", "LDR403", "LDR404", "LDR405"})


def observed_codes(settings: Settings) -> set[str]:
    """Returns the codes of the selected rules that a run judges for itself."""
    every = {code for judgement in judge(Recording(ProbedRun(), Locator())) for code in judgement.codes}
    return every & Selection(settings, is_observed=True).codes


def with_observations(
    run: ProbedRun, static: Sequence[Finding], settings: Settings
) -> tuple[list[Finding], list[Check]]:
    """Returns the findings of the source, some of them now confirmed, and then the new ones."""
    locator, selection = Locator(), Selection(settings, is_observed=True)
    recording = Recording(run, locator)
    checks = [judgement for judgement in judge(recording) if selection.codes & {*judgement.codes}]
    findings = [_unless_observed(finding, recording, checks) for finding in static]
    new: dict[tuple[str, Location], Finding] = {}
    for observation in (own for judgement in checks for own in judgement.observations):
        found = finding_of_observation(observation, locator)
        if found is None:
            continue
        is_told = _confirm_predictions(findings, found)
        if (
            not is_told
            and not _is_suppressed_here_or_at_a_use(found)
            and selection.allows(found.code, found.path)
        ):
            new.setdefault((found.code, found.location), found)
    every = [*findings, *new.values()]
    return every, [check_of(judgement, every) for judgement in checks]


def _confirm_predictions(findings: list[Finding], observed: Finding) -> bool:
    """Gives its verdict to the findings that predicted it. Returns whether a confirmed one now covers it."""
    is_covered = False
    for index, finding in enumerate(findings):
        if not _predicts(finding, observed):
            continue
        if finding.code == observed.code and not is_confirmed(finding):
            findings[index] = replace(finding, verdict=observed.verdict)
        is_covered = is_covered or is_confirmed(findings[index])
    return is_covered


def _is_suppressed_here_or_at_a_use(finding: Finding) -> bool:
    first_lines = [
        replace(place, end_line=place.line) for place in (finding.location, *finding.places("use"))
    ]
    return any(is_suppressed(finding.code, finding.name, place) for place in first_lines)


def _unless_observed(finding: Finding, recording: Recording, checks: Sequence[Judgement]) -> Finding:
    """Gives a finding that has no experiment the verdict that stands if no observation meets it."""
    check = next((judgement for judgement in checks if finding.code in judgement.codes), None)
    if check is None or is_testable(finding):
        return finding
    places = [finding.location, *finding.places("use"), *finding.places("loader")]
    calls = [own for own in recording.calls if any(_holds(place, own.site) for place in places)]
    if finding.code == "LDR406" and calls and not any(own.live_layers for own in calls):
        verdict = Verdict("refuted", "program", "no dropout or batch norm was in training mode at this line")
    elif calls:
        verdict = Verdict(
            "inconclusive", "program", "this line ran, but what the run showed does not settle it"
        )
    else:
        reason = f"the check was not made, as {check.lacking}" if check.lacking else "the run did not show it"
        verdict = Verdict(
            "inconclusive", "program", f"{reason}; a command that reaches this line would settle it"
        )
    return replace(finding, verdict=verdict)


def _holds(place: Location, site: CallSite | None) -> bool:
    return (
        site is not None
        and place.line <= site[1] <= place.end_line
        and real_path(site[0]) == real_path(place.path)
    )


def finding_of_observation(observation: Observation, locator: Locator) -> Finding | None:
    """Makes a finding of an observation. Returns None if no code of the user's has a part in it."""
    related: dict[Location, Related] = {}
    for site, message, tag in observation.related:
        if site is not None:
            found = locator.loader(site) if tag in ("loader", "train") else locator.call(site)
            related.setdefault(found.location, Related(found.location, message, tag))
    if not related:
        return None
    code, (location, *others) = observation.code, related
    verdict = Verdict(
        "confirmed", "simulated" if observation.is_simulated else "program", observation.measurement
    )
    return Finding(
        code,
        RULES[code].name,
        observation.severity,
        observation.message,
        observation.help,
        location,
        tuple(related[place] for place in others),
        verdict=verdict,
    )


def _predicts(static: Finding, observed: Finding) -> bool:
    """Whether the two findings are about one fault of the same loader or call."""
    if static.code != observed.code and not any({static.code, observed.code} <= codes for codes in _ALIKE):
        return False
    theirs = [static.location, *static.places("loader"), *static.places("use")]
    if static.code in _ALIKE[0] and len(theirs) == 1:
        # It names the two pipelines, which a run does not see.
        return is_confirmed(static)
    # The faults of one loader's batches may be many, so those are told apart by their calls.
    is_about_a_call = observed.code.startswith("LDR4")
    ours = [observed.location] if is_about_a_call else [observed.location, *observed.places("use")]
    if observed.code in ("LDR406", "LDR410"):
        ours += observed.places("loader")
    return any(
        one.path == other.path and other.line <= one.line <= other.end_line
        for one in ours
        for other in theirs
    )


def check_of(judgement: Judgement, findings: Sequence[Finding]) -> Check:
    if any(finding.code in judgement.codes and is_confirmed(finding) for finding in findings):
        return Check(judgement.codes, judgement.question, "found")
    if judgement.lacking:
        return Check(judgement.codes, judgement.question, "not made", judgement.lacking)
    return Check(judgement.codes, judgement.question, "suppressed" if judgement.observations else "passed")
