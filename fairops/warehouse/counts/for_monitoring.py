"""Counts decided rows for monitoring."""

import datetime as dt
from collections.abc import Sequence

import numpy as np
import polars as pl

from fairops.core.counts import UNLABELLED, Floats
from fairops.core.drift.cohorts import LONGEST_WINDOW, WINDOWS, Baseline, Cohorts
from fairops.core.groups import Grouping
from fairops.core.independence import design_effect
from fairops.sqltext import find_band, literal, query
from fairops.warehouse.counts.cells import sum_into_array
from fairops.warehouse.counts.clusters import BY_LABEL, ONE_CELL, sum_clusters
from fairops.warehouse.counts.estimated_cells import count_by_band, measure_proxy_effects, name_estimated_groups
from fairops.warehouse.counts.for_estimates import Estimator
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows


def count_cohorts(
    engine: Engine,
    rows: Rows,
    days: Sequence[dt.date],
    baseline: Baseline,
    grouping: Grouping,
    labelled: bool,
    estimator: Estimator | None = None,
    nights_judged: int = 1,
) -> Cohorts:
    """Count the rows of `days`, which run newest first, by night, group, band of score, label and decision.

    Every row is taken for an independent person, so the design effects in the result are only those of an `estimator`.
    Its own error is the same on all the `nights_judged` together.
    """
    signed_score = "score" if baseline.sign > 0 else "-score"
    band = find_band(signed_score, baseline.edges) if baseline.edges else "0"
    label = "label" if labelled else "CAST(NULL AS INTEGER)"
    effects = np.ones((len(days), len(baseline.groups)))
    if estimator:
        keys = {"day": "day", "band": band, "label": label, "decision": "decision"}
        cells = name_estimated_groups(count_by_band(estimator, rows, keys), rows)
        night = f"CASE day {' '.join(f'WHEN {literal(day)} THEN {index}' for index, day in enumerate(days))} END"
        effects = measure_proxy_effects(estimator, rows, grouping, night, len(days), label, nights_judged)
    else:
        parts = {"groups": rows.groups, "band": band, "label": label, "people": rows.sum_people()}
        cells = engine.query(query("count/cohorts", rows=rows.sql, **parts))
    spellings = cells.select(rows.group_columns).unique()
    indexes = pl.Series("group", [grouping.find_index(spelling) for spelling in spellings.rows()], pl.Int64)
    # People who stated all their protected values, and yet are in no known group, are the strangers.
    stated = pl.Series("stated", [None not in grouping.spell_unmerged(each) for each in spellings.rows()], pl.Boolean)
    cells = cells.join(spellings.with_columns(indexes, stated), on=rows.group_columns).with_columns(
        pl.col("label").fill_null(UNLABELLED),
        night=pl.col("day").replace_strict(days, range(len(days)), return_dtype=pl.Int64),
    )
    if rows.weighted or estimator:
        # So that fractional weights add up alike on every run.
        cells = cells.sort("night", *rows.group_columns, "band", "label", "decision")
    is_held = pl.col("decision").is_null() | pl.col("band").is_null()
    has_group = pl.col("group").is_not_null()
    placed = cells.filter(~is_held & has_group)
    others = cells.filter(~is_held & ~has_group)
    nights = len(days)
    groups = len(baseline.groups)
    bands = len(baseline.edges) + 1
    return Cohorts(
        baseline,
        list(days),
        scores=sum_into_array(placed, "people", night=nights, group=groups, band=bands, label=3),
        accepted=sum_into_array(placed.filter(decision=1), "people", night=nights, group=groups, band=bands),
        decisions=sum_into_array(placed, "people", night=nights, group=groups, label=3, decision=2),
        held=sum_into_array(cells.filter(is_held), "people", night=nights),
        held_in_group=sum_into_array(cells.filter(is_held & has_group), "people", night=nights, group=groups),
        held_strangers=sum_into_array(cells.filter(is_held & ~has_group & pl.col("stated")), "people", night=nights),
        strangers=sum_into_array(others.filter("stated"), "people", night=nights),
        ungrouped=sum_into_array(others.filter(~pl.col("stated")), "people", night=nights),
        effects=effects,
        recurrence=np.ones((nights, len(WINDOWS), groups)),
    )


def measure_design_effects(
    engine: Engine, rows: Rows, days: Sequence[dt.date], grouping: Grouping, labelled: bool, recurring: bool
) -> Floats:
    """Return the design effect of each night and group, with no regard to other nights."""
    nights = [f"day = {literal(day)}" for day in days]
    parts = (nights[start : start + LONGEST_WINDOW] for start in range(0, len(nights), LONGEST_WINDOW))
    cells = BY_LABEL if labelled else ONE_CELL
    sums = [sum_clusters(engine, rows.where(" OR ".join(part)), grouping, cells, recurring, part) for part in parts]
    return design_effect(np.concatenate(sums))


def measure_recurrence(engine: Engine, rows: Rows, days: Sequence[dt.date], grouping: Grouping) -> Floats:
    """Return, for each of WINDOWS and each group, on how many of its nights a person is counted.

    `days` run newest first. In a window that is longer than they are, people are taken to recur at the same pace.
    """
    lengths = np.minimum(WINDOWS, len(days))
    windows = [f"day >= {literal(days[nights - 1])}" for nights in lengths]
    effects = design_effect(sum_clusters(engine, rows, grouping, ONE_CELL, True, windows))
    extra_nights = (effects / effects[0] - 1).clip(0)
    extended: Floats = 1 + extra_nights * ((np.array(WINDOWS) - 1) / np.maximum(lengths - 1, 1))[:, None]
    return extended


def count_rows_by_day(engine: Engine, rows: Rows) -> dict[dt.date, int]:
    """Return the number of rows of each date, in order of date. Rows with no date are left out."""
    days = engine.query(query("count/days", rows=rows.sql)).drop_nulls("day")
    return dict(days.group_by("day").agg(pl.col("row_count").sum()).sort("day").rows())


def find_last_report_dates(engine: Engine, rows: Rows) -> dict[dt.date, dt.date]:
    """Return the date on which the last of each night's labels was reported."""
    return dict(engine.query(query("count/last_known", rows=rows.sql)).drop_nulls().rows())
