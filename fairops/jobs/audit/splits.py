"""Counts an audit by segment, stage, cut-off and month, and decides which of those counts may be handed on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from fairops.config.settings import Scores
from fairops.core.audit.parts import PartCounts, PartScores, Visible
from fairops.core.audit.sample import ACCEPTED, DECLINED, HELD
from fairops.core.counts import UNLABELLED, Floats
from fairops.core.groups import Spelling
from fairops.errors import Refused
from fairops.jobs.audit.measure import Measured
from fairops.jobs.audit.subject import Subject, build_cutoff_sql
from fairops.limits import LEAST_CELL
from fairops.results.common import Spelled
from fairops.warehouse.counts.cells import sum_into_array
from fairops.warehouse.counts.for_analyses import AnalysisCounter, name_months

_LONGEST_MONTH = 31
MOST_MONTHLY_ROWS = 5_000

Name = TypeVar("Name")


@dataclass(frozen=True)
class Split(Generic[Name]):
    """An audit's people in named parts.

    `implied` holds further parts that follow from these by subtraction, and so must not be very small either.
    """

    names: list[Name]
    counts: PartCounts
    implied: list[PartCounts] = field(default_factory=list)
    least_design_effect: float = 0.0  # where the counts do not know how often people recur
    visible: Visible | None = None  # None: everything

    def withhold(self, visible: Visible) -> "Split[Name]":
        """Return the split with only those of the visible cells that have enough people in every part."""
        for counts in (self.counts, *self.implied):
            visible = visible.restrict(counts, self.least_design_effect)
        return replace(self, visible=None if visible.is_everything else visible)


@dataclass(frozen=True)
class Splits:
    """Every way in which an audit is split. Each is None unless it was asked for, or there are several months."""

    segments: Split[Spelled] | None
    stages: list[Split[str]]  # one for each, since a small stage need not hide the first ones
    thresholds: Split[float] | None
    months: Split[str] | None
    stages_by_month: list[Split[str]]  # for each stage, its months
    skipped: list[float]  # for each stage after the first, the people who passed it but not the one before

    @property
    def withholds(self) -> bool:
        splits = self.segments, *self.stages, self.thresholds, self.months, *self.stages_by_month
        return any(split and split.visible for split in splits)

    def withhold(self, shown: Measured) -> "Splits":
        """Return the splits for the edition that may be handed on, whose own tables are made from `shown`."""
        visible = Visible.from_withheld(shown.withheld)
        # The tables of promises split published decisions by version too, and a month must give no more away.
        by_month = np.isin(np.arange(len(visible.decisions)), shown.split_by_month)
        has_versions = shown.cells.frame["version"].is_not_null().any()
        of_months = Visible(visible.decisions & by_month, visible.outcomes & by_month) if has_versions else visible
        return Splits(
            self.segments.withhold(visible) if self.segments else None,
            [stage.withhold(visible) for stage in self.stages],
            self.thresholds.withhold(visible) if self.thresholds else None,
            self.months.withhold(of_months) if self.months else None,
            [stage.withhold(of_months) for stage in self.stages_by_month],
            self.skipped,
        )


def count_splits(
    counter: AnalysisCounter, subject: Subject, measured: Measured, thresholds: Sequence[float], scores: Scores
) -> Splits:
    """Count every split of the audit. One of amounts alone has no decisions to split, and has only its months."""
    months = _count_months(subject, measured)
    if subject.kind == "amounts":
        return Splits(None, [], None, months, [], [])
    if subject.kind == "column" and scores.decision:
        _refuse_blanks_for_no(scores.decision, sum_into_array(measured.cells.frame, "people", decision_code=3), scores)
    stages, skipped = _count_stages(counter, subject, scores)
    by = [column.alias for column in subject.columns.by]
    return Splits(
        build_segment_split(subject, *counter.count_segments(by)) if by else None,
        stages,
        _count_thresholds(counter, sorted(set(thresholds)), scores.higher_is_better)
        if len(set(thresholds)) > 1
        else None,
        months,
        _count_stages_by_month(counter, subject, months) if months else [],
        skipped,
    )


def build_segment_split(subject: Subject, values: list[Spelling], counts: PartCounts) -> Split[Spelled]:
    """Return counted segments, with each of their values under the name of its column."""
    names = [column.name for column in subject.columns.by]
    return Split([dict(zip(names, row, strict=True)) for row in values], counts)


def _count_stages(counter: AnalysisCounter, subject: Subject, scores: Scores) -> tuple[list[Split[str]], list[float]]:
    """Count each stage among those who passed the one before, and the people who passed it without that.

    Those who pass a stage are the next one's people, so a stage is only shown if the next could be too.
    """
    stages = subject.columns.stages
    counts, skipped = _count_funnel(subject, counter.count_decisions)
    splits = []
    for index, (stage, own) in enumerate(zip(stages, counts, strict=True)):
        _refuse_blanks_for_no(stage.name, own.people.sum(axis=(0, 1, 2)), scores)
        splits.append(Split([stage.name], own, [*counts[: index + 2], *skipped[: index + 1]]))
    return splits, [float(each.people.sum()) for each in skipped]


def _count_stages_by_month(counter: AnalysisCounter, subject: Subject, months: Split[str]) -> list[Split[str]]:
    counts, skipped = _count_funnel(subject, partial(counter.count_decisions_by_month, months=months.names))
    return [
        replace(months, counts=own, implied=[months.counts, *counts[: index + 2], *skipped[: index + 1]])
        for index, own in enumerate(counts)
    ]


def _count_funnel(
    subject: Subject, count: Callable[[str, str], PartCounts]
) -> tuple[list[PartCounts], list[PartCounts]]:
    """Return each stage's people, and for each after the first, those who passed it without passing the one before."""
    skipped = [
        count("1", f"{stage.alias} = 1 AND coalesce({before.alias}, 0) = 0")
        for before, stage in pairwise(subject.columns.stages)
    ]
    return [count(decision, among) for decision, among in subject.columns.list_stage_conditions()], skipped


def _refuse_blanks_for_no(column: str, by_decision: Floats, scores: Scores) -> None:
    """Refuse a column that has only yes and blanks. If the blanks mean no, every group would seem to pass at 100%."""
    if by_decision[ACCEPTED] and not by_decision[DECLINED] and by_decision[HELD] >= LEAST_CELL and not scores.undecided:
        raise Refused(
            "bad_label",
            f"{column} declines nobody, and is blank for {by_decision[HELD]:,.0f} people. "
            "A blank may mean no, or that there is no decision yet.",
            "Write no for those who were declined, in the source or with scores.query. "
            "If they all still wait, give them a word, and list it in scores.undecided.",
        )


def _count_thresholds(counter: AnalysisCounter, thresholds: list[float], higher_is_better: bool) -> Split[float]:
    """Count each cut-off. `implied` has the people whose scores lie between two neighbouring ones."""
    counts = _stack([counter.count_decisions(build_cutoff_sql(each, higher_is_better)) for each in thresholds])
    between = []
    for sums in (counts.people, counts.clustered):
        difference = np.abs(np.diff(sums, axis=0)).round(9)
        difference[..., DECLINED] = 0  # the same people as those under ACCEPTED
        between.append(difference)
    return Split(thresholds, counts, [PartCounts(between[0], between[1])])


def _count_months(subject: Subject, measured: Measured) -> Split[str] | None:
    """Return the audit's own counts by month, or None if there are not several months, or far too many rows."""
    frame = measured.cells.frame.with_columns(month=name_months())
    months, cells = frame["month"].unique().sort().to_list(), len(measured.samples)
    if len(months) < 2 or len(months) * cells > MOST_MONTHLY_ROWS:
        return None
    frame = frame.with_columns(part=pl.col("month").rank("dense") - 1)
    people = sum_into_array(frame, "people", part=len(months), group=cells, label_code=4, decision_code=3)
    # A month's people recur no more often than those of the whole audit.
    clustered = people * np.array([sample.design_effect for sample in measured.samples])[:, None, None]
    scored, sizes = frame.drop_nulls("band"), {"part": len(months), "group": cells, "band": measured.cells.bands}
    scores = PartScores(
        sum_into_array(scored, "people", **sizes, label_code=4),
        sum_into_array(scored.filter(pl.col("label_code") < UNLABELLED), "predicted", **sizes),
        sum_into_array(scored, "above_median", part=len(months), group=cells),
    )
    # A month's rows may all be one person's, night after night.
    most_rows_of_a_person = min(subject.repeats + 1, _LONGEST_MONTH) if subject.repeats else 0
    return Split(months, PartCounts(people, clustered, scores), least_design_effect=most_rows_of_a_person)


def _stack(parts: list[PartCounts]) -> PartCounts:
    return PartCounts(
        np.concatenate([part.people for part in parts]), np.concatenate([part.clustered for part in parts])
    )
