"""Decided rows into the counts that monitoring runs on."""

import datetime as dt
from collections.abc import Sequence

import polars as pl

from fairops.core.counts import UNLABELLED
from fairops.core.drift.cohorts import Baseline, Cohorts, windows_of
from fairops.core.groups import Grouping
from fairops.core.independence import design_effect
from fairops.sqltext import band_of, literal, query
from fairops.warehouse.cells import summed
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.independence import BY_LABEL, ONE_CELL, cluster_sums
from fairops.warehouse.rows import Rows


def count_cohorts(
    engine: Engine,
    rows: Rows,
    days: Sequence[dt.date],
    baseline: Baseline,
    grouping: Grouping,
    labelled: bool,
    recurring: bool,
) -> Cohorts:
    """`days` run newest first. `recurring` says whether a person has several rows."""
    merit = "score" if baseline.sign > 0 else "-score"
    cells = engine.query(
        query(
            "cohorts",
            rows=rows.sql,
            groups=rows.groups,
            band=band_of(merit, baseline.edges) if baseline.edges else "0",
            label="label" if labelled else "CAST(NULL AS INTEGER)",
            people=rows.people(),
        )
    )
    spellings = cells.select(rows.group_columns).unique()
    indexes = pl.Series("group", [grouping.index_of(spelling) for spelling in spellings.rows()], pl.Int64)
    stated = pl.Series("stated", [None not in grouping.own_values(each) for each in spellings.rows()], pl.Boolean)
    cells = cells.join(spellings.with_columns(indexes, stated), on=rows.group_columns).with_columns(
        pl.col("label").fill_null(UNLABELLED),
        night=pl.col("day").replace_strict(days, range(len(days)), return_dtype=pl.Int64),
    )
    # Sorted, so that fractional weights add up alike on every run.
    cells = cells.sort("night", *rows.group_columns, "band", "label", "decision")
    held = pl.col("decision").is_null() | pl.col("band").is_null()
    placed = cells.filter(~held & pl.col("group").is_not_null())
    others = cells.filter(~held & pl.col("group").is_null())
    windows = [f"day >= {literal(days[nights - 1])}" for nights in windows_of(len(days))]
    nights, groups = len(days), len(baseline.groups)
    return Cohorts(
        baseline,
        list(days),
        scores=summed(placed, "people", night=nights, group=groups, band=len(baseline.edges) + 1, label=3),
        decisions=summed(placed, "people", night=nights, group=groups, label=3, decision=2),
        held=summed(cells.filter(held), "people", night=nights),
        strangers=summed(others.filter("stated"), "people", night=nights),
        ungrouped=summed(others.filter(~pl.col("stated")), "people", night=nights),
        clustering=design_effect(
            cluster_sums(engine, rows, grouping, BY_LABEL if labelled else ONE_CELL, recurring, windows)
        ),
    )


def rows_by_day(engine: Engine, rows: Rows) -> dict[dt.date, int]:
    days = engine.query(query("days", rows=rows.sql)).drop_nulls("day")
    return dict(days.group_by("day").agg(pl.col("row_count").sum()).sort("day").rows())
