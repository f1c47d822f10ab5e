"""Runs all the checks of one date, and derives from earlier incidents what those checks must allow for."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairops.core.drift.checks import Check
from fairops.core.drift.cohorts import LONGEST_WINDOW, Cohorts
from fairops.core.drift.incidents import Incident
from fairops.core.drift.judge import CheckSettings, Judge
from fairops.core.drift.labelled import check_label_coverage, check_roc_drift, measure_selective_coverage
from fairops.core.drift.parity import check_parity
from fairops.core.drift.projection import with_projection
from fairops.core.drift.shares import Reference
from fairops.core.drift.unlabelled import run_unlabelled_checks
from fairops.core.drift.variation import Variation
from fairops.core.drift.volume import check_volume

_ACCEPTED_ONLY = "outcomes are seen for accepted people only, so TPR and FPR cannot be measured."
_SELECTIVE = "who has an outcome depends on the score or the decision, so TPR and FPR cannot be measured."
_IMMATURE = "no batch has final outcomes that can be read."


@dataclass(frozen=True)
class Stream:
    """The recent batches of one version, with the reference and the variation that they are judged against."""

    cohorts: Cohorts
    reference: Reference
    variation: Variation
    # Digests of what each night was counted from, and of what the variation was learned from. A later run reuses
    # whatever still has the same digest.
    sources: list[str]
    learned: str

    def build_judge(self, rules: CheckSettings) -> Judge:
        """Return the judge of these batches."""
        return Judge(self.cohorts, self.reference, self.variation, rules)


@dataclass(frozen=True)
class Observed:
    """Everything that a date's verdicts depend on. It is stored, so that they can be replayed."""

    recent: Stream
    matured: Stream | None  # judged against the version that decided them, which may be an older one
    rows_by_day: dict[dt.date, int]
    reference_rows: dict[dt.date, int]  # by each date that the reference was made from
    rules: CheckSettings


def run_checks(observed: Observed) -> list[Check]:
    """Run every check of one date, and return those that need no outcomes first.

    A drift alert about nights whose outcomes have not been measured yet gets a projection of its TPR and FPR.
    """
    judge = observed.recent.build_judge(observed.rules)
    if observed.matured:
        labelled = list(_run_labelled_checks(observed.matured.build_judge(observed.rules)))
    else:
        labelled = list(_report_immature_outcomes(judge))
    roc_dates = [check.last_date for check in labelled if check.kind == "roc_drift" and check.last_date]
    measured_until = max(roc_dates, default=dt.date.min)
    checks = [
        with_projection(judge, check) if _awaits_outcomes(check, measured_until) else check
        for check in run_unlabelled_checks(judge)
    ]
    checks.append(check_volume(judge, observed.rows_by_day, observed.reference_rows))
    if "selection_rate" in judge.baseline.intervals:
        checks.append(check_parity(judge, "selection_rate", None))
    return checks + labelled


def count_days_alerting(day: dt.date, incidents: Sequence[Incident]) -> dict[str, int]:
    """Return the days since each check first alerted, in the incidents that were open before this date."""
    before = [each for each in incidents if each.is_open_on(day - dt.timedelta(days=1))]
    return {name: (day - first).days for each in before for name, first in each.checks.items() if first < day}


def count_fresh_nights(day: dt.date, days: Sequence[dt.date], incidents: Sequence[Incident]) -> dict[str, int]:
    """Return, for each subject whose incident was resolved lately, how many batches there have been from then on.

    Only those count as evidence, so that nights which an incident has dealt with do not alert again. `days` are the
    batches up to this one.
    """
    since = {}
    for incident in incidents:
        if incident.resolved and incident.resolved < day:
            nights = sum(each >= incident.resolved for each in days[-LONGEST_WINDOW:])
            since[incident.subject] = nights
            if "parity_gap" in incident.kinds:  # a gap that had joined a group's incident is over too
                since["parity_gap"] = nights
    return {subject: nights for subject, nights in since.items() if nights < LONGEST_WINDOW}


def _awaits_outcomes(check: Check, measured_until: dt.date) -> bool:
    """Return whether this is a drift alert about nights later than the last whose ROC curve was measured."""
    is_drift = check.verdict == "alert" and check.kind in ("score_drift", "selection_rate")
    return is_drift and measured_until < (check.last_date or measured_until)


def _run_labelled_checks(judge: Judge) -> Iterator[Check]:
    """Run the checks that need outcomes, on batches that have matured."""
    selective = measure_selective_coverage(judge)
    unusable = None
    if judge.rules.accepted_only:
        unusable = _ACCEPTED_ONLY
    elif selective:
        unusable = _SELECTIVE
    yield from check_roc_drift(judge, unusable)
    for rate in judge.baseline.intervals:
        if rate != "selection_rate":
            yield check_parity(judge, rate, unusable)
    yield from check_label_coverage(judge, selective)


def _report_immature_outcomes(judge: Judge) -> Iterator[Check]:
    """Yield each check that needs outcomes as unmeasured, because no batch has matured."""
    groups = judge.baseline.groups
    if judge.baseline.edges:
        for group in groups:
            yield judge.build_unmeasured_check("roc_drift", group, _IMMATURE)
    for rate in judge.baseline.intervals:
        if rate != "selection_rate":
            yield judge.build_unmeasured_check("parity_gap", None, _IMMATURE, rate)
    for group in groups:
        yield judge.build_unmeasured_check("label_coverage", group, _IMMATURE)
