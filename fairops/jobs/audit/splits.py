"""Counts an audit by segment, stage, cut-off and month, and decides which of those counts may be handed on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from fairops.core.audit.parts import PartCounts, PartScores, Visible
from fairops.core.audit.sample import DECLINED
from fairops.core.counts import UNLABELLED
from fairops.jobs.audit.measure import Measured
from fairops.jobs.audit.subject import Subject, build_cutoff_sql
from fairops.results.common import Spelled
from fairops.warehouse.counts.cells import sum_into_array
from fairops.warehouse.counts.for_analyses import AnalysisCounter

_LONGEST_MONTH = 31
_MOST_MONTHLY_ROWS = 5_000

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
    stages: Split[str] | None
    thresholds: Split[float] | None
    months: Split[str] | None

    @property
    def withholds(self) -> bool:
        return any(split and split.visible for split in (self.segments, self.stages, self.thresholds, self.months))

    def withhold(self, shown: Measured) -> "Splits":
        """Return the splits for the edition that may be handed on, whose own tables are made from `shown`."""
        visible = Visible.from_withheld(shown.withheld)
        # The tables of promises split published decisions by version too, and a month must give no more away.
        by_month = np.isin(np.arange(len(visible.decisions)), shown.split_by_month)
        has_versions = shown.cells.frame["version"].is_not_null().any()
        of_months = Visible(visible.decisions & by_month, visible.outcomes & by_month) if has_versions else visible
        return Splits(
            self.segments.withhold(visible) if self.segments else None,
            self.stages.withhold(visible) if self.stages else None,
            self.thresholds.withhold(visible) if self.thresholds else None,
            self.months.withhold(of_months) if self.months else None,
        )


def count_splits(
    counter: AnalysisCounter, subject: Subject, measured: Measured, thresholds: Sequence[float], higher_is_better: bool
) -> Splits:
    """Count every split of the audit. One of amounts alone has no decisions to split."""
    if subject.kind == "amounts":
        return Splits(None, None, None, None)
    return Splits(
        _count_segments(counter, subject) if subject.columns.by else None,
        _count_stages(counter, subject) if subject.columns.stages else None,
        _count_thresholds(counter, sorted(set(thresholds)), higher_is_better) if len(set(thresholds)) > 1 else None,
        _count_months(subject, measured),
    )


def _count_segments(counter: AnalysisCounter, subject: Subject) -> Split[Spelled]:
    columns = subject.columns.by
    values, counts = counter.count_segments([column.alias for column in columns])
    return Split([{column.name: value for column, value in zip(columns, row, strict=True)} for row in values], counts)


def _count_stages(counter: AnalysisCounter, subject: Subject) -> Split[str]:
    """Count each stage among those who passed the one before. `implied` has those who passed it without that."""
    stages = subject.columns.stages
    counts, skipped = [counter.count_decisions(stages[0].alias)], []
    for before, stage in pairwise(stages):
        counts.append(counter.count_decisions(stage.alias, among=f"{before.alias} = 1"))
        skipped.append(counter.count_decisions("1", among=f"{stage.alias} = 1 AND coalesce({before.alias}, 0) = 0"))
    return Split([stage.name for stage in stages], _stack(counts), skipped)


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
    frame = measured.cells.frame.with_columns(month=pl.col("period").dt.strftime("%Y-%m").fill_null("undated"))
    months, cells = frame["month"].unique().sort().to_list(), len(measured.samples)
    if len(months) < 2 or len(months) * cells > _MOST_MONTHLY_ROWS:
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
