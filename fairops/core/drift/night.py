"""All the checks of one date."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairops.core.checks import Check
from fairops.core.drift.cohorts import WINDOWS, Cohorts
from fairops.core.drift.judge import Judge, Rules
from fairops.core.drift.labelled import coverage_checks, roc_checks, selective_coverage
from fairops.core.drift.parity import parity_check
from fairops.core.drift.unlabelled import unlabelled_checks
from fairops.core.drift.volume import volume_check
from fairops.core.incidents import Incident

_ACCEPTED_ONLY = "outcomes are seen for accepted people only, so TPR and FPR cannot be measured."
_SELECTIVE = "who has an outcome depends on the score or the decision, so TPR and FPR cannot be measured."
_IMMATURE = "no batch has final outcomes that can be read."


@dataclass(frozen=True)
class Observed:
    """All that a date's verdicts depend on."""

    recent: Cohorts
    matured: Cohorts | None  # judged against the version that decided them, which may be an older one
    rows_by_day: dict[dt.date, int]
    rules: Rules


def checks_of(observed: Observed) -> list[Check]:
    judge = Judge(observed.recent, observed.rules)
    checks = [*unlabelled_checks(judge), volume_check(judge, observed.rows_by_day)]
    if "selection_rate" in judge.baseline.gap_bounds:
        checks.append(parity_check(judge, "selection_rate", None))
    return checks + list(_labelled(Judge(observed.matured, observed.rules)) if observed.matured else _waiting(judge))


def rules_on(
    day: dt.date,
    days: Sequence[dt.date],
    incidents: Sequence[Incident],
    min_change: float,
    seen_only: bool,
    labels_were_arriving: bool,
) -> Rules:
    """`days` are the batches up to this one. Nights that an incident has dealt with are not evidence again."""
    earlier = [incident for incident in incidents if incident.opened < day]
    since = {
        incident.subject: sum(each >= incident.resolved for each in days[-WINDOWS[-1] :])
        for incident in earlier
        if incident.resolved and incident.resolved < day
    }
    return Rules(
        min_change=min_change,
        seen_only=seen_only,
        labels_were_arriving=labels_were_arriving,
        open=[incident.subject for incident in earlier if (incident.resolved or day) >= day],
        fresh={subject: nights for subject, nights in since.items() if nights < WINDOWS[-1]},
    )


def _labelled(judge: Judge) -> Iterator[Check]:
    selective = selective_coverage(judge)
    unusable = _ACCEPTED_ONLY if judge.rules.seen_only else _SELECTIVE if selective else None
    yield from roc_checks(judge, unusable)
    yield from (parity_check(judge, kind, unusable) for kind in judge.baseline.gap_bounds if kind != "selection_rate")
    yield from coverage_checks(judge, selective)


def _waiting(judge: Judge) -> Iterator[Check]:
    groups = judge.baseline.groups
    yield from (judge.unmeasured("roc_drift", group, _IMMATURE) for group in groups if judge.baseline.edges)
    for kind in judge.baseline.gap_bounds:
        if kind != "selection_rate":
            yield judge.unmeasured("parity_gap", None, _IMMATURE, rate=kind)
    yield from (judge.unmeasured("label_coverage", group, _IMMATURE) for group in groups)
