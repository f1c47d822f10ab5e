"""Finds what a fit must know about its rows beyond their counts: dates, models, and who has a label."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairops.core.counts import Counts, Floats, Levels
from fairops.core.groups import tidy
from fairops.sqltext import find_band, query
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows

_BANDS = 10


@dataclass(frozen=True)
class Calendar:
    """The first date, last date and models of the rows whose outcomes are final, and how many other rows there are."""

    first: dt.date | None
    last: dt.date | None
    models: list[str]
    immature: int
    undated: int
    rows_by_day: dict[dt.date, int]  # of all dates, final or not


def survey_calendar(engine: Engine, rows: Rows, matured_by: dt.date | None) -> Calendar:
    """Return the calendar of the rows. Outcomes are final up to `matured_by`, or all of them if that is None."""
    days = engine.query(query("count/days", rows=rows.sql))
    final = days.filter(pl.col("day") <= matured_by) if matured_by else days
    undated = int(days.filter(pl.col("day").is_null())["row_count"].sum()) if matured_by else 0
    dates = final["day"].drop_nulls().to_list()
    return Calendar(
        first=min(dates, default=None),
        last=max(dates, default=None),
        models=sorted(set(map(tidy, final["model"]))),
        immature=int(days["row_count"].sum()) - int(final["row_count"].sum()) - undated,
        undated=undated,
        rows_by_day=dict(days.drop_nulls("day").group_by("day").agg(pl.col("row_count").sum()).sort("day").rows()),
    )


def count_label_coverage(engine: Engine, rows: Rows, counts: Counts) -> tuple[Floats, Floats]:
    """Return two tables, of people and of labelled people, by stratum and band of score.

    Each has a row for each group and date. The bands are about the deciles of everyone's scores.
    """
    everyone = Levels.combine(counts.levels)
    above = np.cumsum(everyone.people) / everyone.people.sum()
    cuts = np.searchsorted(above, np.arange(1, _BANDS) / _BANDS)
    edges = np.unique(np.r_[counts.sign * everyone.worst[cuts], counts.sign * everyone.best[0]])
    cells = engine.query(
        query(
            "count/coverage",
            rows=rows.sql,
            groups=rows.groups,
            band=find_band("score", edges.tolist()),
            people=rows.sum_people(),
            labelled=rows.sum_people("label IS NOT NULL"),
        )
    )
    stratum = cells.select(pl.struct(*rows.group_columns, "day").rank("dense") - 1).to_series().to_numpy()
    tables = np.zeros((2, stratum.max() + 1, len(edges) + 1))
    tables[:, stratum, cells["band"].to_numpy()] = cells.select("people", "labelled").to_numpy().T
    return tables[0], tables[1]
