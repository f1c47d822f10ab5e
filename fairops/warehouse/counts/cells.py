"""Counts rows in cells, and sorts the cells into groups and arrays.

A cell holds the people whose group is spelled in one way, and who have one score or fall in one stretch of scores.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairops.core.counts import IMMATURE, UNLABELLED, Floats, Indexes, Levels
from fairops.core.fit.binning import (
    EXACT,
    ONE_CELL,
    Grid,
)
from fairops.core.groups import Grouping, Spelling
from fairops.errors import Refused
from fairops.limits import MAX_GROUP_SPELLINGS, MAX_GROUPS
from fairops.sqltext import LARGEST_FLOAT, choose_by_range, literal, query
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows

# Decides what the groups are, from the number of people under each spelling.
MakeGrouping = Callable[[Mapping[Spelling, float]], Grouping]


@dataclass(frozen=True)
class GroupCells:
    """One group's cells, from the highest score down. Their scores are as written, and not yet signed."""

    levels: Levels
    spellings: list[Spelling]
    rows: int


def refuse_too_many(found: int, limit: int, what: str) -> None:
    """Refuse more than `limit` groups, or of whatever else `what` says that scores.groups makes."""
    if found > limit:
        raise Refused(
            "too_many_groups",
            f"scores.groups makes more than {limit:,} {what}, which is the limit.",
            "Check that it names protected columns, not an id or a number such as age. Put numbers in bands.",
        )


def count_score_cells(engine: Engine, rows: Rows, cell: str, with_propensity: bool) -> pl.DataFrame:
    """Count the people of each spelling and cell by their label. `cell` is SQL for a row's cell.

    `with_propensity` sums the rows' `propensity` column, their probability of having an outcome seen. Without it,
    labelled people have a propensity of 1, and the others of 0.
    """
    cells = engine.query(
        query(
            "count/counts",
            rows=rows.counted.sql,
            groups=rows.groups,
            cell=cell,
            favorable=rows.sum_people("label = 1"),
            unfavorable=rows.sum_people("label = 0"),
            unlabelled=rows.sum_people("label IS NULL") if rows.weighted else "NULL",
            propensity_sum=rows.sum_people(times="propensity") if with_propensity else "NULL",
        )
    )
    labelled = pl.col("favorable") + pl.col("unfavorable")
    return cells.with_columns(
        pl.col("unlabelled").cast(pl.Float64).fill_null(pl.col("row_count") - labelled),
        pl.col("propensity_sum").cast(pl.Float64).fill_null(labelled),
    )


def build_cell_sql(grid: Grid) -> str:
    """Return SQL for a number that is the same for the scores of one cell of the grid, and differs between cells."""
    cells = []
    starts = [-LARGEST_FLOAT, *grid.edges.tolist()]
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
    return f"CASE WHEN score IS NOT NULL THEN {choose_by_range('score', grid.edges.tolist(), cells)} END"


def _list_group_columns(cells: pl.DataFrame) -> list[str]:
    return cells.columns[: cells.columns.index("lowest")]


def build_grouping_from_cells(cells: pl.DataFrame, make_grouping: MakeGrouping) -> Grouping:
    """Return the grouping of the people in these cells who have a usable score."""
    people = pl.sum_horizontal("favorable", "unfavorable", "unlabelled").sum()
    return build_grouping(cells.drop_nulls("lowest").group_by(_list_group_columns(cells)).agg(people), make_grouping)


def build_grouping(spellings: pl.DataFrame, make_grouping: MakeGrouping) -> Grouping:
    """Return the grouping of these spellings, and refuse too many spellings or groups.

    `spellings` has a column for each protected value, and then one for the number of people.
    """
    refuse_too_many(len(spellings), MAX_GROUP_SPELLINGS, "spellings of groups")
    grouping = make_grouping({row[:-1]: row[-1] for row in spellings.iter_rows()})
    refuse_too_many(len(grouping.groups), MAX_GROUPS, "groups")
    return grouping


def split_by_group(cells: pl.DataFrame, grouping: Grouping, ungrouped_too: bool = False) -> dict[int, GroupCells]:
    """Return the cells that have a usable score, under their group's index.

    With `ungrouped_too`, people in no group come under the index after the last group's.
    """
    parts: dict[int, dict[Spelling, pl.DataFrame]] = defaultdict(dict)
    usable = cells.drop_nulls("lowest")
    by_spelling = usable.partition_by(_list_group_columns(cells), as_dict=True, include_key=False)
    for spelling in sorted(by_spelling):
        index = grouping.find_index(spelling)
        if index is not None:
            parts[index][spelling] = by_spelling[spelling]
        elif ungrouped_too:
            parts[len(grouping.groups)][spelling] = by_spelling[spelling]
    groups = {}
    for index, frames in parts.items():
        frame = pl.concat(frames.values())
        names = ("highest", "lowest", "favorable", "unfavorable", "unlabelled", "propensity_sum")
        columns = [frame[name].to_numpy() + 0.0 for name in names]  # adding zero turns -0.0 into 0.0
        inverse_propensity = np.ones(len(frame))
        levels = Levels(*[*columns, inverse_propensity]).sort_and_join()
        groups[index] = GroupCells(levels, list(frames), int(frame["row_count"].sum()))
    return groups


def find_cells(frame: pl.DataFrame, columns: list[str], grouping: Grouping) -> Indexes:
    """Return the index in `grouping` of each row's protected values, all of which it must know."""
    spellings = frame.select(columns).unique()
    indexes = pl.Series("cell", [grouping.find_index(row) for row in spellings.iter_rows()], pl.Int64)
    return (
        frame.select(columns)
        .join(spellings.with_columns(indexes), on=columns, maintain_order="left")["cell"]
        .to_numpy()
    )


def sum_into_array(frame: pl.DataFrame, column: str, /, **sizes: int) -> Floats:
    """Add up a column into an array. Each keyword names a column of indexes that is an axis, and gives its length."""
    shape = list(sizes.values())
    places = np.ravel_multi_index([frame[axis].cast(pl.Int64).to_numpy() for axis in sizes], shape)
    totals = np.bincount(places, frame[column].cast(pl.Float64).to_numpy(), int(np.prod(shape)))
    return totals.astype(float).reshape(shape)


def build_label_code(final: str) -> str:
    """Return the SQL of an audited row's label code. `final` is the condition under which its outcome is final."""
    return f"CASE WHEN {final} THEN coalesce(label, {UNLABELLED}) ELSE {IMMATURE} END"
