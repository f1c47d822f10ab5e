"""Counts the rows under audit."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairops.core.audit.bands import find_shortest_decimal
from fairops.core.audit.sample import Sample
from fairops.core.counts import UNLABELLED, Counts, Floats, Levels
from fairops.core.groups import Grouping
from fairops.sqltext import find_band, literal, query
from fairops.warehouse.counts.cells import (
    MakeGrouping,
    build_grouping,
    build_label_code,
    refuse_too_many,
    sum_into_array,
)
from fairops.warehouse.counts.for_fits import count_scores
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows

_MOST_CELLS = 20_000_000
_KEYS = ("group", "version", "period", "label_code", "decision_code", "held", "band")


@dataclass(frozen=True)
class Median:
    """The median score, as it is written, and the threshold that picks the people who beat it."""

    score: float
    beaten_from: float | None  # a signed score that all who beat the median reach, and nobody else; None if none do


@dataclass(frozen=True)
class Banding:
    """How an audit summarizes scores: in bands whose edges are signed scores, and against the median.

    `sign` is -1 where lower is better. `probabilities` says whether the scores can be read as probabilities.
    """

    sign: float
    edges: list[float]
    median: Median
    probabilities: bool


@dataclass(frozen=True)
class AuditCounts:
    """The result of sql/count/audit.sql, with a column `group` that is each row's index in `grouping`."""

    frame: pl.DataFrame
    grouping: Grouping
    bands: int

    def build_samples(self, scores: Counts | None, cluster_sums: Floats) -> list[Sample]:
        """Return each group's counts as a Sample, with its levels from `scores` and its row of `cluster_sums`."""
        groups = len(self.grouping.groups)
        scored = self.frame.drop_nulls("band")
        decisions = sum_into_array(self.frame, "people", group=groups, label_code=4, decision_code=3)
        bands = sum_into_array(scored, "people", group=groups, band=self.bands, label_code=4)
        predicted = sum_into_array(
            scored.filter(pl.col("label_code") < UNLABELLED), "predicted", group=groups, band=self.bands
        )
        above = sum_into_array(scored, "above_median", group=groups)
        samples = []
        for index, group in enumerate(self.grouping.groups):
            position = scores.grouping.find(group) if scores else None
            levels = scores.levels[position] if scores and position is not None else Levels.of([], [], [])
            samples.append(
                Sample(
                    decisions[index], bands[index], predicted[index], float(above[index]), levels, cluster_sums[index]
                )
            )
        return samples

    def sum_by_stratum(self) -> tuple[Floats, Floats]:
        """Return the people of each group and month in two arrays: by decision and label, and by band and label."""
        frame = self.frame.with_columns(stratum=pl.struct("group", "period").rank("dense") - 1)
        strata = frame["stratum"].n_unique()
        return (
            sum_into_array(frame, "people", stratum=strata, decision_code=3, label_code=4),
            sum_into_array(frame.drop_nulls("band"), "people", stratum=strata, band=self.bands, label_code=4),
        )


def count_audit_cells(
    engine: Engine, rows: Rows, final: str, banding: Banding | None, make_grouping: MakeGrouping
) -> AuditCounts:
    """Count people by group, version, month, label, decision and band of score.

    `final` is the condition under which a row's outcome is final.
    """
    signed_score = "-score" if banding and banding.sign < 0 else "score"
    cut = banding.median.beaten_from if banding else None
    frame = engine.query(
        query(
            "count/audit",
            rows=rows.sql,
            groups=rows.groups,
            label_code=build_label_code(final),
            band=find_band(signed_score, banding.edges) if banding else "CAST(NULL AS INTEGER)",
            people=rows.sum_people(),
            above_median="0" if cut is None else rows.sum_people(f"{signed_score} >= {literal(cut)}"),
            predicted="coalesce(sum(weight * score), 0)" if banding and banding.probabilities else "0",
            expected="coalesce(sum(weight * probability), 0)",
            by_chance=rows.sum_people("probability > 0 AND probability < 1"),
            most=_MOST_CELLS + 1,
        )
    )
    refuse_too_many(len(frame), _MOST_CELLS, "combinations of group, month and score band")
    spellings = frame.group_by(rows.group_columns).agg(pl.col("people").sum())
    grouping = build_grouping(spellings, make_grouping)
    indexes = pl.Series("group", [grouping.find_index(row[:-1]) for row in spellings.iter_rows()], pl.Int64)
    frame = frame.join(spellings.drop("people").with_columns(indexes), on=rows.group_columns)
    # Sorted, so that fractional weights add up alike on every run.
    frame = frame.sort(*_KEYS, *rows.group_columns).cast(dict.fromkeys(("above_median", "predicted"), pl.Float64))
    return AuditCounts(frame, grouping, len(banding.edges) + 1 if banding else 1)


def find_median(engine: Engine, rows: Rows, everyone: Levels, sign: float) -> Median:
    """Return the exact median score. Where the middle falls inside a bin, that bin's people are counted again."""
    levels = everyone
    half = everyone.people.sum() / 2
    while True:
        reached = np.cumsum(levels.people[::-1])
        rank = int(np.searchsorted(reached, half * (1 - 1e-13)))
        middle = len(levels) - 1 - rank
        worst, best = float(levels.worst[middle]), float(levels.best[middle])
        if worst == best:
            break
        inside = f"score * {sign} BETWEEN {literal(worst)} AND {literal(best)}"
        select = f"SELECT 'all' AS g0, score, weight, label FROM {rows.sql} AS r WHERE {inside}"
        finer = count_scores(
            engine, rows.but(select=select, group_count=1), lambda people: Grouping.of(people, ["all"])
        )
        others = levels.take(np.arange(len(levels)) != middle)
        levels = Levels.combine([others, *finer.counts.with_direction(sign > 0).levels])
    if middle == 0:
        return Median(sign * worst, None)
    better = float(levels.worst[middle - 1])
    splits_evenly = reached[rank] <= half * (1 + 1e-13)
    signed_median = worst / 2 + better / 2 if splits_evenly else worst
    return Median(sign * signed_median, find_shortest_decimal(worst, better, inside=True))
