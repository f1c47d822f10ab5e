"""All the checks of one date."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairops.core.drift.checks import Check
from fairops.core.drift.cohorts import LONGEST_WINDOW, Cohorts
from fairops.core.drift.incidents import Incident
from fairops.core.drift.judge import CheckSettings, Judge
from fairops.core.drift.labelled import coverage_checks, roc_checks, selective_coverage
from fairops.core.drift.parity import parity_check
from fairops.core.drift.projection import with_projection
from fairops.core.drift.shares import Reference
from fairops.core.drift.unlabelled import unlabelled_checks
from fairops.core.drift.variation import Variation
from fairops.core.drift.volume import volume_check

_ACCEPTED_ONLY = "outcomes are seen for accepted people only, so TPR and FPR cannot be measured."
_SELECTIVE = "who has an outcome depends on the score or the decision, so TPR and FPR cannot be measured."
_IMMATURE = "no batch has final outcomes that can be read."


@dataclass(frozen=True)
class Stream:
    """Recent batches of one version, and what they are judged against."""

    cohorts: Cohorts
    reference: Reference
    variation: Variation
    # Digests of what each night was counted from, and of what the variation was learned from. A later run reuses
    # whatever still has the same.
    sources: list[str]
    learned: str

    def judge(self, rules: CheckSettings) -> Judge:
        return Judge(self.cohorts, self.reference, self.variation, rules)


@dataclass(frozen=True)
class Observed:
    """All that a date's verdicts depend on."""

    recent: Stream
    matured: Stream | None  # judged against the version that decided them, which may be an older one
    rows_by_day: dict[dt.date, int]
    reference_rows: dict[dt.date, int]
    rules: CheckSettings


def checks_of(observed: Observed) -> list[Check]:
    judge, matured = observed.recent.judge(observed.rules), observed.matured
    labelled = list(_labelled(matured.judge(observed.rules)) if matured else _waiting(judge))
    measured_until = max((c.last_date for c in labelled if c.kind == "roc_drift" and c.last_date), default=dt.date.min)
    checks = [
        with_projection(judge, check) if _awaits_outcomes(check, measured_until) else check
        for check in unlabelled_checks(judge)
    ]
    checks.append(volume_check(judge, observed.rows_by_day, observed.reference_rows))
    if "selection_rate" in judge.baseline.intervals:
        checks.append(parity_check(judge, "selection_rate", None))
    return checks + labelled


def open_checks(day: dt.date, incidents: Sequence[Incident]) -> dict[str, int]:
    """Return the days since each check first alerted, in the incidents that were open before this date."""
    before = [each for each in incidents if each.is_open_on(day - dt.timedelta(days=1))]
    return {name: (day - first).days for each in before for name, first in each.checks.items() if first < day}


def fresh_nights(day: dt.date, days: Sequence[dt.date], incidents: Sequence[Incident]) -> dict[str, int]:
    """Nights that an incident has dealt with are not evidence again. `days` are the batches up to this one."""
    since = {
        subject: sum(each >= incident.resolved for each in days[-LONGEST_WINDOW:])
        for incident in incidents
        if incident.resolved and incident.resolved < day
        for subject in (incident.subject, *(kind for kind in incident.kinds if kind == "parity_gap"))
    }
    return {subject: nights for subject, nights in since.items() if nights < LONGEST_WINDOW}


def _awaits_outcomes(check: Check, measured_until: dt.date) -> bool:
    is_drift = check.verdict == "alert" and check.kind in ("score_drift", "selection_rate")
    return is_drift and measured_until < (check.last_date or measured_until)


def _labelled(judge: Judge) -> Iterator[Check]:
    selective = selective_coverage(judge)
    unusable = _ACCEPTED_ONLY if judge.rules.accepted_only else _SELECTIVE if selective else None
    yield from roc_checks(judge, unusable)
    yield from (parity_check(judge, rate, unusable) for rate in judge.baseline.intervals if rate != "selection_rate")
    yield from coverage_checks(judge, selective)


def _waiting(judge: Judge) -> Iterator[Check]:
    groups = judge.baseline.groups
    yield from (judge.unmeasured("roc_drift", group, _IMMATURE) for group in groups if judge.baseline.edges)
    for rate in judge.baseline.intervals:
        if rate != "selection_rate":
            yield judge.unmeasured("parity_gap", None, _IMMATURE, rate)
    yield from (judge.unmeasured("label_coverage", group, _IMMATURE) for group in groups)
