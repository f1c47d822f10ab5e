"""The cells that a counting query returns, sorted into groups and arrays."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairops.core.counts import Floats, Levels
from fairops.core.fit.binning import (
    EXACT,
    ONE_CELL,
    Grid,
)
from fairops.core.groups import Grouping, Spelling
from fairops.errors import Refused
from fairops.limits import MAX_GROUP_SPELLINGS, MAX_GROUPS
from fairops.sqltext import LARGEST_FLOAT, by_range, literal, query
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows

MakeGrouping = Callable[[Mapping[Spelling, float]], Grouping]


@dataclass(frozen=True)
class GroupCells:
    """One group's cells, as plain scores from the highest down."""

    levels: Levels
    spellings: list[Spelling]
    rows: int


def refuse_too_many(found: int, limit: int, what: str) -> None:
    if found > limit:
        raise Refused(
            "too_many_groups",
            f"scores.groups makes more than {limit:,} {what}, which is the limit.",
            "Check that it names protected columns, not an id or a number such as age. Put numbers in bands.",
        )


def cells_of(engine: Engine, rows: Rows, cell: str, chance: bool) -> pl.DataFrame:
    cells = engine.query(
        query(
            "count/counts",
            rows=rows.counted.sql,
            groups=rows.groups,
            cell=cell,
            favorable=rows.people("label = 1"),
            unfavorable=rows.people("label = 0"),
            unlabelled=rows.people("label IS NULL") if rows.weighted else "NULL",
            chance=rows.people(times="chance") if chance else "NULL",
        )
    )
    labelled = pl.col("favorable") + pl.col("unfavorable")
    return cells.with_columns(
        pl.col("unlabelled").cast(pl.Float64).fill_null(pl.col("row_count") - labelled),
        pl.col("chance").cast(pl.Float64).fill_null(labelled),
    )


def cell_sql(grid: Grid) -> str:
    """SQL for a number that is the same for the scores of one cell, and differs between cells."""
    starts, cells = [-LARGEST_FLOAT, *grid.edges.tolist()], []
    ends = [*np.nextafter(grid.edges, -np.inf).tolist(), LARGEST_FLOAT]
    for start, end, power in zip(starts, ends, grid.powers.tolist(), strict=True):
        if power == EXACT:
            cells.append("score")
        elif power == ONE_CELL:
            cells.append(literal(start if start > -LARGEST_FLOAT else end))
        else:
            # No stretch crosses zero. A cell that an edge cuts must not take the number of one beyond it.
            rounded, clipped, edge = ("floor", "greatest", start) if start >= 0 else ("ceil", "least", end)
            cell = f"{rounded}(score * {literal(2.0**power)}) * {literal(2.0**-power)}"
            cells.append(f"{clipped}({cell}, {literal(edge)})")
    return f"CASE WHEN score IS NOT NULL THEN {by_range('score', grid.edges.tolist(), cells)} END"


def _group_columns(cells: pl.DataFrame) -> list[str]:
    return cells.columns[: cells.columns.index("lowest")]


def grouping_in(cells: pl.DataFrame, grouping_of: MakeGrouping) -> Grouping:
    people = pl.sum_horizontal("favorable", "unfavorable", "unlabelled").sum()
    return grouping_among(cells.drop_nulls("lowest").group_by(_group_columns(cells)).agg(people), grouping_of)


def grouping_among(spellings: pl.DataFrame, grouping_of: MakeGrouping) -> Grouping:
    """`spellings` has the protected values, and then their people."""
    refuse_too_many(len(spellings), MAX_GROUP_SPELLINGS, "spellings of groups")
    grouping = grouping_of({row[:-1]: row[-1] for row in spellings.iter_rows()})
    refuse_too_many(len(grouping.groups), MAX_GROUPS, "groups")
    return grouping


def by_group(cells: pl.DataFrame, grouping: Grouping, ungrouped_too: bool = False) -> dict[int, GroupCells]:
    """With `ungrouped_too`, people in no group come under the index after the last group's."""
    parts: dict[int, dict[Spelling, pl.DataFrame]] = defaultdict(dict)
    usable = cells.drop_nulls("lowest")
    by_spelling = usable.partition_by(_group_columns(cells), as_dict=True, include_key=False)
    for spelling in sorted(by_spelling):
        if (index := grouping.index_of(spelling)) is not None or ungrouped_too:
            parts[len(grouping.groups) if index is None else index][spelling] = by_spelling[spelling]
    groups = {}
    for index, frames in parts.items():
        frame = pl.concat(frames.values())
        names = ("highest", "lowest", "favorable", "unfavorable", "unlabelled", "chance")
        levels = Levels(*[*(frame[name].to_numpy() + 0.0 for name in names), np.ones(len(frame))]).sorted()
        groups[index] = GroupCells(levels, list(frames), int(frame["row_count"].sum()))
    return groups


def summed(frame: pl.DataFrame, column: str, /, **sizes: int) -> Floats:
    """A column added up into an array, whose axes are other columns."""
    places = np.ravel_multi_index([frame[axis].cast(pl.Int64).to_numpy() for axis in sizes], [*sizes.values()])
    totals = np.bincount(places, frame[column].cast(pl.Float64).to_numpy(), int(np.prod([*sizes.values()])))
    return totals.astype(float).reshape([*sizes.values()])
