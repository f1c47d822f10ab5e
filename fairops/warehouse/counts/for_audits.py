"""Audited rows into counts."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairops.core.audit.bands import roundest
from fairops.core.audit.sample import Sample
from fairops.core.counts import UNLABELLED, Counts, Floats, Levels
from fairops.core.groups import Grouping
from fairops.sqltext import band_of, literal, query
from fairops.warehouse.counts.cells import MakeGrouping, grouping_among, refuse_too_many, summed
from fairops.warehouse.counts.for_fits import count
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows

_MOST_CELLS = 20_000_000
_KEYS = ("group", "version", "period", "label_code", "decision_code", "held", "band")


@dataclass(frozen=True)
class Median:
    score: float
    beaten_from: float | None  # a signed score that exactly the people above the median reach


@dataclass(frozen=True)
class Banding:
    """How scores are summed up, in signed score."""

    sign: float
    edges: list[float]
    median: Median
    probabilities: bool


@dataclass(frozen=True)
class AuditCounts:
    """The result of sql/audit.sql, with each row's `group` in `grouping`."""

    frame: pl.DataFrame
    grouping: Grouping
    bands: int

    def samples(self, scores: Counts | None, cluster_sums: Floats) -> list[Sample]:
        """One for each group."""
        groups, scored = len(self.grouping.groups), self.frame.drop_nulls("band")
        decisions = summed(self.frame, "people", group=groups, label_code=4, decision_code=3)
        bands = summed(scored, "people", group=groups, band=self.bands, label_code=4)
        predicted = summed(scored.filter(pl.col("label_code") < UNLABELLED), "predicted", group=groups, band=self.bands)
        above = summed(scored, "above_median", group=groups)
        places = [scores.grouping.find(group) if scores else None for group in self.grouping.groups]
        levels = [scores.levels[at] if scores and at is not None else Levels.of([], [], []) for at in places]
        return [
            Sample(decisions[i], bands[i], predicted[i], float(above[i]), levels[i], cluster_sums[i])
            for i in range(groups)
        ]

    def by_stratum(self) -> tuple[Floats, Floats]:
        """People of each group and month: by decision and label, and by band and label."""
        frame = self.frame.with_columns(stratum=pl.struct("group", "period").rank("dense") - 1)
        strata = frame["stratum"].n_unique()
        return (
            summed(frame, "people", stratum=strata, decision_code=3, label_code=4),
            summed(frame.drop_nulls("band"), "people", stratum=strata, band=self.bands, label_code=4),
        )


def count_cells(
    engine: Engine, rows: Rows, final: str, banding: Banding | None, grouping_of: MakeGrouping
) -> AuditCounts:
    """`final` is the condition under which a row's outcome is final."""
    signed_score = "-score" if banding and banding.sign < 0 else "score"
    cut = banding.median.beaten_from if banding else None
    frame = engine.query(
        query(
            "count/audit",
            rows=rows.sql,
            groups=rows.groups,
            final=final,
            band=band_of(signed_score, banding.edges) if banding else "CAST(NULL AS INTEGER)",
            people=rows.people(),
            above_median="0" if cut is None else rows.people(f"{signed_score} >= {literal(cut)}"),
            predicted="coalesce(sum(weight * score), 0)" if banding and banding.probabilities else "0",
            expected="coalesce(sum(weight * probability), 0)",
            by_chance=rows.people("probability > 0 AND probability < 1"),
            most=_MOST_CELLS + 1,
        )
    )
    refuse_too_many(len(frame), _MOST_CELLS, "combinations of group, month and score band")
    spellings = frame.group_by(rows.group_columns).agg(pl.col("people").sum())
    grouping = grouping_among(spellings, grouping_of)
    indexes = pl.Series("group", [grouping.index_of(row[:-1]) for row in spellings.iter_rows()], pl.Int64)
    frame = frame.join(spellings.drop("people").with_columns(indexes), on=rows.group_columns)
    # Sorted, so that fractional weights add up alike on every run.
    frame = frame.sort(*_KEYS, *rows.group_columns).cast(dict.fromkeys(("above_median", "predicted"), pl.Float64))
    return AuditCounts(frame, grouping, len(banding.edges) + 1 if banding else 1)


def median_of(engine: Engine, rows: Rows, everyone: Levels, sign: float) -> Median:
    """Exact: where the middle falls inside a bin, that bin's people are counted again."""
    levels, half = everyone, everyone.people.sum() / 2
    while True:
        reached = np.cumsum(levels.people[::-1])
        rank = int(np.searchsorted(reached, half * (1 - 1e-13)))
        middle = len(levels) - 1 - rank
        worst, best = float(levels.worst[middle]), float(levels.best[middle])
        if worst == best:
            break
        inside = f"score * {sign} BETWEEN {literal(worst)} AND {literal(best)}"
        select = f"SELECT 'all' AS g0, score, weight, label FROM {rows.sql} AS r WHERE {inside}"
        finer = count(engine, rows.but(select=select, group_count=1), lambda people: Grouping.of(people, ["all"]))
        others = levels.take(np.arange(len(levels)) != middle)
        levels = Levels.combined([others, *finer.counts.oriented(sign > 0).levels])
    if middle == 0:
        return Median(sign * worst, None)
    better = float(levels.worst[middle - 1])
    splits_evenly = reached[rank] <= half * (1 + 1e-13)
    return Median(sign * (worst / 2 + better / 2 if splits_evenly else worst), roundest(worst, better, inside=True))
