"""Counts an audit by the groups that are known only as probabilities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np
import polars as pl

from fairops.core.audit.amounts import Unit
from fairops.core.estimation.calibration import Recalibration
from fairops.core.estimation.comparisons import POINTS_FROM_POWERS
from fairops.core.estimation.correction import Correction
from fairops.core.estimation.counts import EstimatedCounts
from fairops.core.estimation.proxy import Proxy
from fairops.core.estimation.tables import Scenario
from fairops.jobs.audit.analyses import Analyses
from fairops.jobs.audit.measure import Measured
from fairops.jobs.audit.splits import Name
from fairops.jobs.audit.subject import Subject, build_cutoff_sql
from fairops.jobs.context import Context
from fairops.results.common import Spelled
from fairops.sqltext import find_band, literal
from fairops.warehouse.counts.cells import build_label_code, find_cells
from fairops.warehouse.counts.clusters import are_independent, with_clusters
from fairops.warehouse.counts.for_analyses import MONTH, Number, name_months, number_segments
from fairops.warehouse.counts.for_estimates import Estimator, draw_sample
from fairops.warehouse.counts.for_recalibration import Learned, learn_estimator
from fairops.warehouse.rows import Rows

_ODDS: dict[Scenario, float] = {"odds_halved": 0.5, "odds_doubled": 2.0}


@dataclass(frozen=True)
class Parts(Generic[Name]):
    """An audit's people in named parts."""

    names: list[Name]
    counts: EstimatedCounts  # by cell, part, label and decision
    # Where parts have corrections of their own: those, and the counts under the whole audit's, which add up to it.
    corrections: list[Correction] | None = None
    pooled: EstimatedCounts | None = None


@dataclass(frozen=True)
class SummedAmount:
    """An amount, in units of about a standard deviation, with the least and the greatest that anyone has."""

    counts: EstimatedCounts  # by cell, label and the points of core/estimation/comparisons.py
    unit: Unit
    span: tuple[float, float]


@dataclass(frozen=True)
class EstimatedAudit:
    """All that an audit counts by its estimated groups. The first axis of all counts is the audit's own cells."""

    learned: Learned
    decisions: EstimatedCounts  # by label and decision
    bands: EstimatedCounts | None  # by band of score and label
    median: EstimatedCounts | None  # by whether the score is above the median
    scenarios: dict[Scenario, EstimatedCounts]  # as `decisions`
    segments: Parts[Spelled] | None
    stages: Parts[str] | None
    thresholds: Parts[float] | None
    months: Parts[str] | None
    amounts: dict[str, SummedAmount]


def count_estimated(context: Context, proxy: Proxy, subject: Subject, analyses: Analyses) -> EstimatedAudit:
    """Count the audit again by its estimated groups, in every way in which it has been counted by its stated ones."""
    counter = EstimateCounter(context, proxy, subject, analyses.full)
    splits, higher_is_better = analyses.splits, context.config.scores.higher_is_better
    frame = counter.count_in_detail()
    banding = analyses.full.banding
    scored = frame.drop_nulls("band")
    months = stages = thresholds = None
    if splits.months:
        months = counter.count_months(splits.months.names, frame)
    if splits.stages:
        names = [stage.name for stage in subject.columns.stages]
        stages = Parts(names, counter.count_each(subject.columns.list_stage_conditions()))
    if splits.thresholds:
        cutoffs = [(build_cutoff_sql(each, higher_is_better), "TRUE") for each in splits.thresholds.names]
        thresholds = Parts(splits.thresholds.names, counter.count_each(cutoffs))
    decisions = counter.arrange(frame, label=4, decision=3)
    return EstimatedAudit(
        counter.learned,
        decisions,
        counter.arrange(scored, band=len(banding.edges) + 1, label=4) if banding else None,
        counter.arrange(scored, above_median=2) if banding else None,
        counter.count_scenarios(decisions) if subject.kind != "amounts" else {},
        counter.count_segments() if splits.segments else None,
        stages,
        thresholds,
        months,
        {name: counter.sum_amount(each.number) for name, each in analyses.regressions.amounts.items()},
    )


class EstimateCounter:
    """Runs the statements of one audit's estimated groups."""

    def __init__(self, context: Context, proxy: Proxy, subject: Subject, measured: Measured) -> None:
        self._subject = subject
        self._measured = measured
        self._rows, self._cluster = subject.rows, None
        if not are_independent(subject.rows, subject.repeats > 0):
            self._rows, self._cluster = with_clusters(context.engine, subject.rows, subject.repeats > 0), "cluster"
        self.learned = learn_estimator(context.engine, self._rows, proxy, self._cluster)
        self.learned.refuse_without_probabilities(subject.rows)
        self._estimator = self.learned.estimator
        self._label = build_label_code(subject.final)

    def arrange(self, frame: pl.DataFrame, **sizes: int) -> EstimatedCounts:
        """Return counted sums as arrays, by the audit's cells and then by the keys that are named."""
        return self._estimator.arrange(self._with_cells(frame), cell=len(self._measured.samples), **sizes)

    def count_cells(self) -> EstimatedCounts:
        """Return everyone by cell alone."""
        return self.arrange(self._estimator.count(self._rows, {}, self._cluster))

    def count_in_detail(self) -> pl.DataFrame:
        """Return the sums by label, decision, month, band of score and side of the median."""
        keys = {
            "period": MONTH,
            "band": "CAST(NULL AS INTEGER)",
            "above_median": "0",
        }
        if banding := self._measured.banding:
            signed_score = "score" if banding.sign > 0 else "-score"
            keys["band"] = find_band(signed_score, banding.edges)
            if (cut := banding.median.beaten_from) is not None:
                keys["above_median"] = f"CASE WHEN {signed_score} >= {literal(cut)} THEN 1 ELSE 0 END"
        return self._count(self._rows, "decision", keys)

    def count_each(self, decisions: Sequence[tuple[str, str]]) -> EstimatedCounts:
        """Return a part for each pair of SQL: for a decision, and for the people among whom it is counted."""
        frames = [
            self._count(self._rows.where(among), decision, {}).with_columns(part=part)
            for part, (decision, among) in enumerate(decisions)
        ]
        return self.arrange(pl.concat(frames, how="vertical_relaxed"), part=len(frames), label=4, decision=3)

    def count_segments(self) -> Parts[Spelled]:
        """Return the people of each segment."""
        columns = self._subject.columns.by
        aliases = [column.alias for column in columns]
        frame = self._count(self._rows, "decision", dict(zip(aliases, aliases, strict=True)))
        keys = dict(zip(aliases, aliases, strict=True))
        places = self._estimator.sum_places_by(self._rows, keys)
        # Numbered together, so that a segment has one number however each frame spells it.
        both = pl.concat([frame.select(*aliases, people="everyone"), places.select(*aliases, people=0.0)])
        values, parts = number_segments(both, aliases, len(self._measured.samples))
        numbers = both.select(*aliases, part=parts).unique()
        names = [{column.name: value for column, value in zip(columns, row, strict=True)} for row in values]
        return self._split(names, keys, frame, places, lambda counted: counted.join(numbers, on=aliases))

    def count_months(self, names: list[str], frame: pl.DataFrame) -> Parts[str]:
        """Return the people of each month, given the result of `count_in_detail`."""
        keys = {"period": MONTH}
        part = name_months().replace_strict(names, range(len(names)), return_dtype=pl.Int64)
        places = self._estimator.sum_places_by(self._rows, keys)
        return self._split(names, keys, frame, places, lambda counted: counted.with_columns(part=part))

    def _split(
        self,
        names: list[Name],
        keys: Mapping[str, str],
        frame: pl.DataFrame,
        places: pl.DataFrame,
        number: Callable[[pl.DataFrame], pl.DataFrame],
    ) -> Parts[Name]:
        """Return counted parts, each counted again under a correction of its own if it needs one.

        `number` gives a frame with the `keys` its column `part`.
        """
        estimator, sizes = self._estimator, {"part": len(names), "label": 4, "decision": 3}
        pooled = self.arrange(number(frame), **sizes)
        corrections = [
            each.choose_for_part(estimator.correction) for each in estimator.solve_parts(number(places), len(names))
        ]
        if all(each.matrix is estimator.correction.matrix for each in corrections):
            return Parts(names, pooled)
        all_keys = {"label": self._label, "decision": "coalesce(decision, 2)", **keys}
        distances = self._with_cells(number(estimator.count_distances(self._rows, all_keys, self._cluster)))
        counts = estimator.arrange_by_correction(distances, corrections, cell=len(self._measured.samples), **sizes)
        return Parts(names, counts, corrections, pooled)

    def _with_cells(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(cell=find_cells(frame, self._rows.group_columns, self._measured.cells.grouping))

    def count_scenarios(self, decisions: EstimatedCounts) -> dict[Scenario, EstimatedCounts]:
        """Return the `decisions` as they would be estimated from other probabilities.

        Each takes two more passes over the rows. So with millions, only its change is measured, on a sample.
        """
        estimator = self._estimator
        if estimator.correction.is_certain:
            return {}
        recalibrations = {name: self._multiply_odds(factor) for name, factor in _ODDS.items()}
        if self.learned.uncorrected is not estimator:
            recalibrations["uncorrected"] = list(self.learned.uncorrected.recalibrations)
        size = int(self._measured.cells.frame["row_count"].sum())
        sample = draw_sample(estimator.engine, self._rows, estimator.proxy, size)

        def count(own: Sequence[Recalibration]) -> EstimatedCounts:
            rows = sample or self._rows
            other = Estimator.learn(estimator.engine, rows, estimator.proxy, own)
            keys = {"label": self._label, "decision": "coalesce(decision, 2)"}
            return self.arrange(other.count(rows, keys, with_products=False), label=4, decision=3)

        found = {name: count(own) for name, own in recalibrations.items()}
        if sample is None:
            return found
        unchanged = count(estimator.recalibrations)
        scale = decisions.everyone.sum() / unchanged.everyone.sum()
        return {
            name: replace(decisions, people=decisions.people + scale * (each.people - unchanged.people))
            for name, each in found.items()
        }

    def sum_amount(self, number: Number) -> SummedAmount:
        """Return the sums of an amount by label."""
        rows = self._rows.where(f"{number.alias} IS NOT NULL")
        value = f"(({number.alias} - {literal(number.unit.centre)}) / {literal(number.unit.scale)})"
        frames = [
            self._estimator.count(rows, {"label": "coalesce(label, 2)"}, self._cluster, times).with_columns(power=power)
            for power, times in enumerate([None, value, f"{value} * {value}"])
        ]
        by_power = self.arrange(pl.concat(frames, how="vertical_relaxed"), label=3, power=3)
        counts = by_power.apply(lambda array: np.moveaxis(np.tensordot(POINTS_FROM_POWERS, array, (1, 2)), 0, 2))
        ends = f"SELECT coalesce(min({value}), 0) AS low, coalesce(max({value}), 0) AS high FROM {rows.sql} AS r"
        low, high = self._estimator.engine.query(ends).row(0)
        return SummedAmount(counts, number.unit, (low, high))

    def _count(self, rows: Rows, decision: str, keys: Mapping[str, str]) -> pl.DataFrame:
        all_keys = {"label": self._label, "decision": f"coalesce({decision}, 2)", **keys}
        return self._estimator.count(rows, all_keys, self._cluster)

    def _multiply_odds(self, factor: float) -> list[Recalibration]:
        """Return the recalibrations under which every group but each column's largest has its odds multiplied."""
        estimator, changed = self._estimator, []
        for name, recalibration in zip(estimator.proxy.names, estimator.recalibrations, strict=True):
            sizes = estimator.proxy.select_groups([name])[1] @ estimator.correction.sizes
            offsets = recalibration.offsets + np.log(factor) * (np.arange(len(sizes)) != sizes.argmax())
            changed.append(replace(recalibration, offsets=offsets))
        return changed
