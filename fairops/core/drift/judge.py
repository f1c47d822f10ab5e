"""Decides from how a group's shares have moved whether to alert, and which nights the check's figures describe."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fairops.core.counts import Floats
from fairops.core.drift.checks import ESTIMATED, Check, grade_severity, name_check, name_subject
from fairops.core.drift.cohorts import Cohorts
from fairops.core.drift.shares import ALL_GROUPS, Reference, Share
from fairops.core.drift.variation import Variation
from fairops.core.drift.windows import Windows
from fairops.core.estimation.counts import ENOUGH_PEOPLE
from fairops.core.groups import format_group
from fairops.criteria import Rate
from fairops.results.common import Group
from fairops.results.monitoring import CheckKind, Verdict
from fairops.values import Value
from fairops.wording import format_headcount

# The fraction of its margin, and of min_change, that keeps an alert going. Without it alerts would flap. It is smaller
# after a week, by when a few extreme nights in a row would be over.
_STAYS_OPEN_AT_FIRST = 0.85
_STAYS_OPEN = 0.5
_FIRST_DAYS = 7
_WIDEST_OK_MARGIN = 0.25  # a window with so few people that it would miss a change this large cannot say "ok"
_WORTH_A_LOOK = 0.7  # of a margin. Below it no window can alert, and the figures describe the longest window.
_RARE = 0.06  # below this share, min_change shrinks in proportion
_JUDGED_RELATIVELY = [Share.ACCEPTED, Share.FPR, Share.TPR, Share.MEMBERS]
# These shares alert only on a rise (1) or only on a fall (-1).
_HARMFUL_DIRECTION = {Share.HELD: 1, Share.WITH_OUTCOME: -1}


class CheckSettings(Value):
    """The settings and the earlier results that a verdict depends on, besides the counts."""

    min_change: float
    accepted_only: bool
    labels_were_arriving: bool  # an earlier run saw outcomes
    open: dict[str, int]  # for each check that has alerted in an open incident, the days since it first did
    fresh: dict[str, int]  # for subjects just resolved, the batches that may count as evidence
    country: str | None = None  # whose public holidays count


_TOO_WEAK = "this cannot be measured: the groups are estimated, and the probabilities tell too little on these nights."
_AT_AN_END = re.compile(r"(?<![\d.])(0|100)\.0%")
_BEYOND_THE_END = "A share of 0% or 100% is no measurement here: the estimate lies at that end, or beyond it."


@dataclass(frozen=True)
class Judgement:
    """A verdict on some of one group's shares, before it is put into words."""

    verdict: Verdict
    share: Share  # the one that moved most
    nights: int  # the last nights, which the figures are to describe


@dataclass(frozen=True)
class CheckFigures:
    """The numbers and the wording that go into a check."""

    nights: int
    value: float
    margin: float
    people: float
    reference_people: float
    words: str  # the main clause of the summary
    details: Mapping[str, float | str | Group | None] = field(default_factory=dict)
    impact: float = 0.0
    afterword: str = ""  # a sentence to end the summary with


class Judge:
    """Gives verdicts on the recent nights of one version, and builds checks from them.

    In its methods, `index` is a group's place in the baseline, or ALL_GROUPS.
    """

    def __init__(self, cohorts: Cohorts, reference: Reference, variation: Variation, rules: CheckSettings) -> None:
        self.cohorts = cohorts
        self.reference = reference
        self.baseline = reference.baseline
        self.rules = rules
        windows = Windows(cohorts, reference, variation)
        self.windows = windows
        # In points, by window, group and share.
        self.margins: Floats = windows.to_points(np.hypot(windows.margin, windows.reference_margin))
        self._sampling_margins = windows.to_points(np.hypot(windows.sampling_margin, windows.reference_margin))
        # By group and share: the smallest change that is worth an alert.
        self.least_change: Floats = np.full(reference.values.shape, rules.min_change)
        rarity = np.minimum(reference.values, 1 - reference.values)[:, _JUDGED_RELATIVELY] / _RARE
        self.least_change[:, _JUDGED_RELATIVELY] *= rarity.clip(0.01, 1)
        self.least_change[ALL_GROUPS, Share.MEMBERS] = rules.min_change / 4  # a few misspelt groups are no new one

    def get_hysteresis(self, kind: CheckKind, group: Group | None, rate: Rate | None = None) -> float:
        """Return the fraction of its margin that a change must exceed: 1, or less if the check is already alerting."""
        days = self.rules.open.get(name_check(kind, group, rate))
        if days is None:
            return 1.0
        return _STAYS_OPEN_AT_FIRST if days <= _FIRST_DAYS else _STAYS_OPEN

    def count_usable_nights(self, kind: CheckKind, group: Group | None) -> int:
        """Return how many of the last nights are evidence: all, or those since its incident was resolved."""
        return min(len(self.cohorts.days), self.rules.fresh.get(name_subject(kind, group), len(self.cohorts.days)))

    def get_group(self, index: int) -> Group | None:
        """Return the group at this index, or None for ALL_GROUPS."""
        return self.baseline.groups[index] if index >= 0 else None

    def judge_shares(self, kind: CheckKind, index: int, shares: Sequence[Share]) -> Judgement | None:
        """Return the verdict on some shares of one group, or None if there is nobody to measure one of them on.

        It is an alert if, in any window that is still evidence, a share has moved by more than both its margin and the
        least change that matters.
        """
        windows = self.windows
        group = self.get_group(index)
        longest = self.count_usable_nights(kind, group)
        hysteresis = self.get_hysteresis(kind, group)
        if not windows.people[longest - 1, index, shares].all():
            return None
        margins = np.hypot(
            hysteresis * windows.margin[:longest, index, shares], windows.reference_margin[index, shares]
        )
        # By share: its largest change in any window, in units of that window's margin.
        moved = (np.abs(windows.change[:longest, index, shares]) / margins).max(axis=0)
        most_moved_first = [shares[at] for at in np.argsort(-moved) if moved[at] > _WORTH_A_LOOK]

        without_alert = Judgement("ok", shares[int(np.argmax(moved))], longest)
        evidence_limit = longest
        alerts = []
        for share in most_moved_first:
            movement = windows.get_movement(index, share)
            nights, evidence_nights = movement.find_current_nights(evidence_limit)
            has_eased = evidence_nights < longest
            # The share that moved most says best whether the change is over, so it limits the others' evidence.
            if share == without_alert.share:
                without_alert = Judgement("ok", share, evidence_nights if has_eased else nights)
                evidence_limit = evidence_nights
            # Nights since a change has eased are judged as any others.
            factor = 1.0 if has_eased else hysteresis
            matters = self._measure_harmful_change(index, share) > factor * self.least_change[index, share]
            strongest = (movement.compute_strength(factor) * matters)[:evidence_nights].max()
            if strongest > 1:
                alerts.append(
                    (strongest, Judgement("alert", share, nights if matters[nights - 1] else evidence_nights))
                )
        if alerts:
            _, judgement = max(alerts, key=lambda each: each[0])
            return judgement
        if self._sampling_margins[longest - 1, index, shares].max() > _WIDEST_OK_MARGIN:
            return Judgement("insufficient_evidence", without_alert.share, without_alert.nights)
        return without_alert

    def _measure_harmful_change(self, index: int, share: Share) -> Floats:
        """Return the size of a share's change in each window, or 0 where it went in a direction that cannot alert."""
        change = (self.windows.observed - self.windows.usual)[:, index, share]
        if share in _HARMFUL_DIRECTION:
            return np.maximum(change * _HARMFUL_DIRECTION[share], 0)
        return np.abs(change)

    def get_observed_and_usual(self, index: int, share: Share, nights: int) -> tuple[float, float]:
        """Return a share over the last nights, and what is usual on such nights."""
        at = nights - 1, index, share
        return float(self.windows.observed[at]), float(self.windows.usual[at])

    def compute_impact(self, index: int, share: Share, nights: int) -> float:
        """Return the share of the usually accepted who are now declined or, after a rise, the other way round.

        It is 0 unless the change in acceptance is both real and large enough to keep an alert going.
        """
        at = nights - 1, index, share
        observed, usual = self.get_observed_and_usual(index, share, nights)
        is_real = abs(self.windows.change[at]) > 2 * self.windows.deviation[at]
        if not (is_real and abs(observed - usual) > _STAYS_OPEN * self.least_change[index, share]):
            return 0.0
        return (usual - observed) / usual if observed < usual else (observed - usual) / (1 - usual)

    def build_figures(self, index: int, judgement: Judgement, value: float, words: str) -> CheckFigures:
        """Return a check's figures, with the margin and the people of the judgement's share and nights."""
        at = judgement.nights - 1, index, judgement.share
        reference_people = self.reference.people[index, judgement.share]
        return CheckFigures(judgement.nights, value, self.margins[at], self.windows.people[at], reference_people, words)

    def build_check(
        self, kind: CheckKind, group: Group | None, verdict: Verdict, figures: CheckFigures, rate: Rate | None = None
    ) -> Check:
        """Return the check with this verdict and these figures, and write its summary."""
        first = self.cohorts.days[figures.nights - 1]
        last = self.cohorts.days[0]
        when = f"on {last}" if first == last else f"from {first} to {last}"
        # The check of volume has said how many there are already.
        among = "" if kind == "volume" else f" among {format_headcount(round(figures.people))}"
        about = "Between groups: " if rate else _format_prefix(group)
        is_alert = verdict == "alert"
        afterword = figures.afterword
        if self.baseline.estimated and (group or rate):
            if not is_alert and figures.people < ENOUGH_PEOPLE:
                return self.build_unmeasured_check(kind, group, _TOO_WEAK, rate)
            about = about.removesuffix(": ") + ESTIMATED
            among = f" among people worth {figures.people:,.0f} of known group"
            if _AT_AN_END.search(figures.words):
                afterword = f"{afterword} {_BEYOND_THE_END}".strip()
        details = dict(figures.details)
        if is_alert or figures.impact:
            details["impact"] = float(figures.impact)
        return Check(
            kind=kind,
            group=group,
            rate=rate,
            verdict=verdict,
            severity=grade_severity(figures.impact) if is_alert else None,
            value=figures.value,
            margin=figures.margin,
            people=figures.people,
            reference_people=figures.reference_people,
            version=self.baseline.version,
            first_date=first,
            last_date=last,
            nights=figures.nights,
            summary=f"{about}{figures.words},{among} {when}. {afterword}".strip(),
            details=details,
        )

    def build_unmeasured_check(self, kind: CheckKind, group: Group | None, why: str, rate: Rate | None = None) -> Check:
        """Return a check that has no figures, and whose summary says why."""
        return Check(
            kind=kind,
            group=group,
            rate=rate,
            verdict="insufficient_evidence",
            value=None,
            margin=None,
            people=0,
            reference_people=0,
            version=self.baseline.version,
            first_date=None,
            last_date=None,
            nights=0,
            summary=f"{_format_prefix(group)}{why}",
        )


def _format_prefix(group: Group | None) -> str:
    return f"{format_group(group)}: " if group else "All groups: "
