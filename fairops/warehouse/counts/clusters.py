"""Sums weights by person, from which core/independence.py computes the design effect.

A cluster is all the rows of one person.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairops.core.counts import Floats
from fairops.core.groups import Grouping
from fairops.sqltext import literal, query
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows


@dataclass(frozen=True)
class Partition:
    """A division of each group's rows into `count` cells, each of which has its own design effect."""

    sql: str  # a row's cell, from 0
    count: int


ONE_CELL = Partition("0", 1)
BY_LABEL = Partition("coalesce(label, 2)", 3)
BY_LABEL_AND_DECISION = Partition("coalesce(label, 2) * 3 + coalesce(decision, 2)", 9)


def are_independent(rows: Rows, recurring: bool) -> bool:
    """Return whether each counted person is one piece of evidence. `recurring` says if people have several rows."""
    return not recurring and (rows.weights_are_counts or not rows.weighted)


def with_clusters(engine: Engine, rows: Rows, recurring: bool) -> Rows:
    """Return the rows with a column `cluster`: the whole weight of the row's person, or 1 where that is one person."""
    alone = literal(1.0) if rows.weights_are_counts else "weight"
    if not recurring:
        return rows.but(select=f"SELECT r.*, {alone} AS cluster FROM {rows.sql} AS r")
    of_person = f"OVER (PARTITION BY {rows.groups}, person)"
    # A row of counts is that many people, and each of them is scored as often as the row recurs.
    whole = (
        f"sum(weight) {of_person} / max(weight) {of_person}" if rows.weights_are_counts else f"sum(weight) {of_person}"
    )
    clustered = query("count/clustered_rows", rows=rows.sql, alone=alone, whole_person=whole)
    return rows.but(select=f"SELECT * FROM {engine.keep(clustered)} AS r")


def sum_clusters(
    engine: Engine,
    rows: Rows,
    grouping: Grouping,
    cells: Partition,
    recurring: bool,
    windows: Sequence[str] = ("TRUE",),
) -> Floats:
    """Return the sums of weight, and of weight times the person's whole weight, by window, group and cell.

    Those two sums are the last axis. Each window is an SQL condition, and `recurring` says whether a person can have
    several rows. The sums are zero where every row is independent.
    """
    found = np.zeros((len(windows), len(grouping.groups), cells.count, 2))
    if are_independent(rows, recurring):
        return found
    whole_person = f"OVER (PARTITION BY {rows.groups}, person)" if recurring and cells.count > 1 else None
    heaviest = f"max(heaviest) {whole_person}" if whole_person else "heaviest"
    # For window n: w is the weight in a cell, t the person's whole weight, and s the sum of their products.
    # `alone` is that sum for rows with no person, each of which is a cluster of its own.
    parts, totals, sums = [], [], []
    for n, window in enumerate(windows):
        own = f"CASE WHEN {window} THEN weight ELSE 0 END"
        parts.append(f"sum({own}) AS w{n}, sum({own} * {'1' if rows.weights_are_counts else 'weight'}) AS alone{n}")
        total = f"sum(w{n}) {whole_person}" if whole_person else f"w{n}"
        # A row of counts is that many people, and each of them is scored as often as the row recurs.
        totals.append(f"{total} / nullif({heaviest}, 0) AS t{n}" if rows.weights_are_counts else f"{total} AS t{n}")
        clustered = f"CASE WHEN person IS NULL THEN alone{n} ELSE w{n} * t{n} END"
        sums.append(f"sum(w{n}) AS w{n}, coalesce(sum({clustered}), 0) AS s{n}")
    result = engine.query(
        query(
            "count/independence",
            rows=rows.sql,
            groups=rows.groups,
            person="person" if recurring else "CAST(NULL AS INTEGER)",
            cell=cells.sql,
            parts=", ".join(parts),
            totals=", ".join(totals),
            sums=", ".join(sums),
        )
    )
    for row in result.iter_rows():
        cell, *values = row[rows.group_count :]
        # Each estimated group takes the sums of everyone who may be in it.
        for group in set(map(grouping.find_index, rows.fill_in_estimated(row[: rows.group_count]))) - {None}:
            found[:, group, cell] += np.reshape(np.array(values, dtype=float), (-1, 2))
    return found
