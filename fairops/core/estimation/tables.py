"""Builds an audit's table for groups that are estimated. Its rows have the fields of any other table's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np

from fairops.core.audit.calibration import ScoreScale
from fairops.core.audit.impact import FOUR_FIFTHS, Proportion, as_scoring_impact, can_be_reference
from fairops.core.audit.rates import can_be_measured, measure_gap
from fairops.core.audit.sample import ACCEPTED, DECLINED, ERROR, HELD, LabelStatus, as_headcount
from fairops.core.audit.tables import RatioSettings, is_named_reference, is_stated_group
from fairops.core.counts import FAVORABLE, IMMATURE, UNFAVORABLE, UNLABELLED, Floats
from fairops.core.estimation.counts import Estimate, EstimatedCounts
from fairops.core.estimation.disclosure import Hidden
from fairops.core.estimation.groups import (
    Measure,
    Row,
    TableGroups,
    compute_gap_interval,
    compute_share_interval,
    get_value,
)
from fairops.core.estimation.ranking import list_roc_points, measure_auc
from fairops.results.audit import (
    AUDIT_RATES,
    AuditRate,
    AuditRow,
    AuditTable,
    Gap,
    GapName,
    Impact,
    RowFigures,
    ScoringImpact,
)
from fairops.results.estimation import NotEstimated, OtherEstimate

Scenario = Literal["odds_halved", "odds_doubled", "uncorrected"]
_MOST_ROWS_IN_A_GAP = 60  # the groups with the highest and the lowest values, among which the widest pair must be


def _mark(labels: Sequence[int] = range(4), decisions: Sequence[int] = (DECLINED, ACCEPTED)) -> Floats:
    """Return an array by label and decision that is 1 for these, and otherwise 0."""
    return np.outer(np.isin(range(4), labels), np.isin(range(3), decisions)).astype(float)


DECIDED, IS_ACCEPTED = _mark(), _mark(decisions=[ACCEPTED])
_LABELLED = [UNFAVORABLE, FAVORABLE]
_RATES: dict[AuditRate, tuple[Floats, Floats]] = {  # who counts for a rate, and among whom
    "selection_rate": (IS_ACCEPTED, DECIDED),
    "tpr": (IS_ACCEPTED, _mark([FAVORABLE])),
    "fpr": (IS_ACCEPTED, _mark([UNFAVORABLE])),
    "precision": (_mark([FAVORABLE]), _mark(_LABELLED, [ACCEPTED])),
}
_DECISION_COUNTS = {"count": DECIDED, "selected": IS_ACCEPTED, "held": _mark(decisions=[HELD])}
_OUTCOME_COUNTS = {
    "favorable": _mark([FAVORABLE]),
    "unfavorable": _mark([UNFAVORABLE]),
    "unlabelled": _mark([UNLABELLED]),
    "immature": _mark([IMMATURE]),
    "selected_favorable": _mark([FAVORABLE], [ACCEPTED]),
    "selected_unfavorable": _mark([UNFAVORABLE], [ACCEPTED]),
    "selected_labelled": _mark(_LABELLED, [ACCEPTED]),
}


@dataclass(frozen=True)
class TableCounts:
    """The counts of one table, with the first and last axes that its rows index."""

    decisions: EstimatedCounts  # by label and decision
    bands: EstimatedCounts | None = None  # by band of score and label
    auc_by_band: Floats | None = None  # everyone's
    median: EstimatedCounts | None = None  # by whether the score is above everyone's median
    scenarios: Mapping[Scenario, EstimatedCounts] = field(default_factory=dict)  # as `decisions`


@dataclass(frozen=True)
class TableBuilder:
    """Builds the tables of one set of groups, for a whole audit or for a part of it."""

    groups: TableGroups
    label_status: LabelStatus
    settings: RatioSettings
    hidden: Hidden

    def build(self, counts: TableCounts, scale: ScoreScale | None = None) -> AuditTable:
        """Return a row for each group that may have people, and the gaps between them."""
        decisions = counts.decisions
        rows = self.list_rows(decisions)
        measures = [self._measure(row, counts) for row in rows]
        everyone = decisions.everyone.sum()
        figures = [self._describe(row, own, counts, everyone) for row, own in zip(rows, measures, strict=True)]
        sources = {name: self._get_counts(name, counts) for name in (*AUDIT_RATES, "auc", "scoring_rate")}

        rates = [own["selection_rate"] for own in measures]
        reference = self._choose_reference(decisions, rows, figures, rates, DECIDED)
        if reference is not None and not is_named_reference(rows[reference].group, self.settings):
            # The highest rate is one that cannot be measured, and ratios against a lower one could pass a group.
            is_beyond = any(own.get("impossible") == "over" and not own["small"] for own in figures)
            reference = None if is_beyond else reference
        for row, own, impact in zip(
            rows, figures, self._compare(decisions, rows, figures, rates, reference), strict=True
        ):
            cast(Impact, own).update(impact)
            self._explain_missing_ratio(own)
            if "decisions" not in own["withheld"]:
                _add_other_estimates(own, row, None if reference is None else rows[reference], counts)
        scoring_rates = [own["scoring_rate"] for own in measures]
        scoring = None
        if counts.median:
            scoring = self._choose_reference(counts.median, rows, figures, scoring_rates, 1.0)
            impacts = self._compare(counts.median, rows, figures, scoring_rates, scoring, people="scored")
            for own, impact in zip(figures, impacts, strict=True):
                cast(ScoringImpact, own).update(as_scoring_impact(impact))

        gap_names: list[GapName] = [*AUDIT_RATES, "auc"]
        in_rows = sum(decisions.weighted[row.stated, ..., row.estimated].sum() for row in rows)
        table: AuditTable = {
            "by": self.groups.by,
            "unknown": as_headcount(max(round(everyone - in_rows, 6), 0.0)),
            "reference": None if reference is None else rows[reference].group,
            "scoring_reference": None if scoring is None else rows[scoring].group,
            "reference_named": reference is not None and is_named_reference(rows[reference].group, self.settings),
            "rows": figures,
            "gaps": {name: _measure_gap(sources[name], rows, [own[name] for own in measures]) for name in gap_names},
            "score_distances": {
                label: {"value": None, "interval": None, "lowest": None, "highest": None}
                for label in ("favorable", "unfavorable")
            },
            "bands": [],
            "estimated": True,
        }
        if counts.bands and scale:
            ranked = [row for row, own in zip(rows, measures, strict=True) if isinstance(own["auc"], Estimate)]
            table["roc"] = [
                each for row in ranked for each in list_roc_points(row, counts.bands, scale.edges, scale.sign)
            ]
        return table

    def list_rows(self, decisions: EstimatedCounts) -> list[Row]:
        """Return the rows in which anyone has a probability."""
        return [row for row in self.groups.rows if decisions.weighted[row.stated, ..., row.estimated].any()]

    def count_tests(self, compared: int, is_named: bool) -> int:
        """Return how many tests share the 5%: every pair of groups, unless the reference was named beforehand."""
        return self.settings.tables * max(compared - 1 if is_named else math.comb(compared, 2), 1)

    @staticmethod
    def _get_counts(measure: str, counts: TableCounts) -> EstimatedCounts:
        """Return the counts that a measure is made from."""
        return {"auc": counts.bands, "scoring_rate": counts.median}.get(measure) or counts.decisions

    def _measure(self, row: Row, counts: TableCounts) -> dict[str, Measure]:
        """Return each of a row's rates, or why it has none."""
        withheld = self.hidden.get_kinds(row)
        measures: dict[str, Measure] = {}
        for rate, (part, among) in _RATES.items():
            if "decisions" in withheld or (withheld and rate != "selection_rate"):
                measures[rate] = "withheld"
            elif not can_be_measured(rate, self.label_status):
                measures[rate] = "no_outcomes"
            else:
                measures[rate] = row.measure_share(counts.decisions, part, among)
        measures["auc"] = measures["scoring_rate"] = "no_method"
        if counts.bands and counts.auc_by_band is not None:
            measures["auc"] = "withheld" if withheld else "no_outcomes"
            if self.label_status.labels == "usable" and not withheld:
                measures["auc"] = measure_auc(row, counts.bands, counts.auc_by_band)
        if counts.median:
            is_hidden = "decisions" in withheld
            above = np.array([0.0, 1.0])
            measures["scoring_rate"] = "withheld" if is_hidden else row.measure_share(counts.median, above, np.ones(2))
        return measures

    def _describe(self, row: Row, measures: Mapping[str, Measure], counts: TableCounts, everyone: float) -> AuditRow:
        """Return a row with all that is measured on its group alone."""
        decisions, withheld = counts.decisions, self.hidden.get_kinds(row)
        expected = decisions.weighted[row.stated, ..., row.estimated]
        people = decisions.people[row.stated, ..., row.estimated]
        is_measured = isinstance(measures["selection_rate"], Estimate)
        # Where the estimate fails, the sum of the probabilities still says about how large the group is.
        size = float(people.sum() if is_measured else expected.sum())
        fields: dict[str, object] = dict.fromkeys(RowFigures.__annotations__)
        fields |= {"group": row.group, "count": as_headcount(size), "share": size / everyone, "withheld": withheld}
        is_small = bool(50 * as_headcount(size) < as_headcount(everyone))
        fields |= {"small": is_small, "excluded": is_small and self.settings.exclude_small, "left_out": 0}
        if is_measured:
            for name, marked in (_DECISION_COUNTS if withheld else _DECISION_COUNTS | _OUTCOME_COUNTS).items():
                total = float((marked * people).sum())
                fields[name] = as_headcount(total) if total >= 0 else None
            independent = decisions.count_independent(row.mark(decisions, DECIDED))
            fields["design_effect"] = float(f"{(DECIDED * people).sum() / independent:.6g}")
            if not withheld:
                coverage = row.measure_share(decisions, _mark(_LABELLED), _mark([*_LABELLED, UNLABELLED]))
                fields["label_coverage"] = get_value(coverage)
        if counts.median and isinstance(measures["scoring_rate"], Estimate):
            below, above = counts.median.people[row.stated, :, row.estimated]
            fields |= {"scored": as_headcount(below + above), "above_median": as_headcount(above)}
        reasons: dict[str, NotEstimated] = {}
        for name, measure in measures.items():
            if isinstance(measure, Estimate):
                interval = compute_share_interval(self._get_counts(name, counts), measure)
                fields |= {name: measure.value, f"{name}_interval": interval}
            else:
                reasons[name] = measure
        if reasons.get("selection_rate") == "impossible":
            fields["impossible"] = "under" if (IS_ACCEPTED * people).sum() < 0 else "over"
        reasons |= {"calibration": "no_method", "calibration_error": "no_method"}
        return cast(AuditRow, fields | {"not_measured": reasons})

    def _choose_reference(
        self,
        counts: EstimatedCounts,
        rows: Sequence[Row],
        figures: Sequence[AuditRow],
        rates: Sequence[Measure],
        among: Floats | float,
    ) -> int | None:
        """Return the named group, or else the one with the highest rate. None if its rate is unknown, or zero."""
        if self.settings.reference_is_withheld:
            return None
        named = [index for index, row in enumerate(rows) if is_named_reference(row.group, self.settings)]
        candidates = {}
        for index in named or range(len(rows)):
            row, rate = rows[index], get_value(rates[index])
            if not rate:
                continue
            marked = row.mark(counts, among)
            people = counts.estimate_total(marked).value
            size = Proportion.of(0, people, people / counts.count_independent(marked))
            is_usable = not figures[index]["excluded"] and is_stated_group(row.group, self.settings)
            if named or (is_usable and can_be_reference(size, float(counts.everyone.sum()))):
                candidates[index] = rate, people
        return max(candidates, key=lambda index: candidates[index], default=None)

    def _compare(
        self,
        counts: EstimatedCounts,
        rows: Sequence[Row],
        figures: Sequence[AuditRow],
        rates: Sequence[Measure],
        reference: int | None,
        people: Literal["count", "scored"] = "count",
    ) -> list[Impact]:
        """Return each row's ratio to the reference group's rate, with its interval and tests."""
        impacts = [cast(Impact, dict.fromkeys(Impact.__annotations__)) for _ in rows]
        theirs = None if reference is None else rates[reference]
        if reference is None or not isinstance(theirs, Estimate):
            return impacts
        taking_part = [index for index, own in enumerate(figures) if not own["excluded"] or index == reference]
        tests = self.count_tests(len(taking_part), is_named_reference(rows[reference].group, self.settings))
        for index in taking_part:
            own, impact, size = rates[index], impacts[index], figures[index][people] or 0
            if not isinstance(own, Estimate):
                continue
            # Rounded, because floats put 12 of 20 against 15 of 20 under four fifths.
            ratio = round(own.value / theirs.value, 12)
            impact["impact_ratio"] = ratio
            impact["below_four_fifths"] = ratio < float(FOUR_FIFTHS)
            impact["shortfall"] = _count_shortfall(size, theirs.value - own.value)
            impact["shortfall_to_four_fifths"] = _count_shortfall(size, FOUR_FIFTHS * theirs.value - own.value)
            if index == reference:
                continue
            low, high = counts.compute_ratio_interval(own, theirs)
            _, highest = counts.compute_ratio_interval(own, theirs, tests)
            p_value = counts.compute_p_value(own.less(theirs))
            impact["impact_ratio_interval"] = [low, high]
            impact["significantly_below_four_fifths"] = highest is not None and highest < FOUR_FIFTHS
            impact["p_value"], impact["test"], impact["significant"] = p_value, "z", p_value < ERROR / tests
            if low < FOUR_FIFTHS <= ratio and not (rows[index].is_certain and rows[reference].is_certain):
                impact["below_four_fifths"] = None  # a weak proxy must not pass a group
        return impacts

    @staticmethod
    def _explain_missing_ratio(row: AuditRow) -> None:
        reasons = row["not_measured"]
        if row["impact_ratio"] is None and not row["excluded"]:
            reasons["impact_ratio"] = reasons.get("selection_rate", "no_reference")
        elif row["impact_ratio"] is not None and row["below_four_fifths"] is None:
            reasons["below_four_fifths"] = "too_close_to_tell"


def _count_shortfall(people: float, difference: float) -> int:
    return max(math.ceil(round(people * difference, 6)), 0)


def _measure_gap(counts: EstimatedCounts, rows: Sequence[Row], measures: Sequence[Measure]) -> Gap:
    found = [(row.group, each) for row, each in zip(rows, measures, strict=True) if isinstance(each, Estimate)]
    gap = measure_gap([(group, each.value) for group, each in found], [])
    if len(found) > 1:
        values = sorted((each for _, each in found), key=lambda each: each.value)
        del values[_MOST_ROWS_IN_A_GAP // 2 : -_MOST_ROWS_IN_A_GAP // 2]
        gap["interval"] = compute_gap_interval(counts, values)
    return gap


def _add_other_estimates(figures: AuditRow, row: Row, reference: Row | None, counts: TableCounts) -> None:
    """Add what weighting by the probabilities gives, and for a measured row, what each scenario does."""

    def describe(people: Floats) -> OtherEstimate:
        own, theirs = _compute_selection_rate(people, row), reference and _compute_selection_rate(people, reference)
        return {"selection_rate": own, "impact_ratio": own / theirs if own is not None and theirs else None}

    figures["weighted"] = describe(counts.decisions.weighted)
    if figures["selection_rate"] is not None:
        for name, scenario in counts.scenarios.items():
            figures[name] = describe(scenario.people)


def _compute_selection_rate(people: Floats, row: Row) -> float | None:
    """Return a row's selection rate in some counts by label and decision, or None if it is impossible."""
    declined, accepted, _ = people[row.stated, ..., row.estimated].sum(axis=0)
    return float(accepted / (declined + accepted)) if min(declined, accepted) >= 0 and declined + accepted else None
