"""Rows into counts. Only counts leave the engine."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import polars as pl

from fairops.config.settings import Config
from fairops.core.binning import (
    EXACT,
    EXACT_GROUP,
    EXACT_SCORES,
    ONE_CELL,
    Grid,
    bins_for,
    guessed_grid,
    into_bins,
    refined,
    too_wide,
)
from fairops.core.counts import Counts, Floats, Levels
from fairops.core.groups import Grouping, Spelling
from fairops.errors import Refused
from fairops.limits import MAX_GROUP_SPELLINGS, MAX_GROUPS
from fairops.sqltext import LARGEST_FLOAT, by_range, literal, query
from fairops.warehouse.engine import Engine, first_row, row_count
from fairops.warehouse.rows import Rows

_SAMPLE = 110_000
_LARGER_SAMPLE = 2_000_000
EXACT_ROWS = 600_000  # counting this few rows exactly is as quick as planning a grid for them

MakeGrouping = Callable[[Mapping[Spelling, float]], Grouping]


@dataclass(frozen=True)
class Counted:
    counts: Counts
    rows: int
    left_out: dict[str, int]
    binned: bool


@dataclass(frozen=True)
class _Group:
    """One group's cells, as plain scores from the highest down."""

    levels: Levels
    spellings: list[Spelling]
    rows: int


def grouping_under(config: Config) -> MakeGrouping:
    groups = config.groups
    return lambda people: Grouping.of(people, config.scores.groups, groups.missing, groups.merge)


def count(engine: Engine, rows: Rows, grouping_of: MakeGrouping, chance: bool = False) -> Counted:
    """Exact counts, or bins where the scores are too many. Higher scores come first."""
    total = row_count(engine, rows.sql)
    bins = bins_for(total)
    grid = _first_grid(engine, rows, grouping_of, total) if total > EXACT_ROWS else Grid.even(EXACT)
    cells = _cells(engine, rows, _cell(grid), chance)
    grouping = _grouping(cells, grouping_of)
    groups = _groups(cells, grouping)
    if not len(grid.edges) and _distinct_scores(cells) <= EXACT_SCORES:
        return _counted(groups, grouping, cells, binned=False)

    def recounted(indexes: Sequence[int], finer: Grid) -> dict[int, _Group]:
        theirs = rows.of_groups([spelling for index in indexes for spelling in groups[index].spellings])
        return _groups(_cells(engine, theirs, _cell(finer), chance), grouping) if indexes else {}

    while unsettled := {i: wide for i, group in groups.items() if (wide := _wide_cells(group, bins))}:
        by_size = sorted(unsettled, key=lambda index: groups[index].rows)
        totals = accumulate(groups[index].rows for index in by_size)
        small = [i for i, n in zip(by_size, totals, strict=True) if n <= EXACT_ROWS or groups[i].rows <= EXACT_GROUP]
        large = [index for index in by_size if index not in small]
        grid = refined(grid, [unsettled[index] for index in large], EXACT_ROWS) if large else grid
        groups |= recounted(small, Grid.even(EXACT)) | recounted(large, grid)
    large = [index for index, group in groups.items() if group.rows > EXACT_GROUP]
    groups |= {index: replace(groups[index], levels=into_bins(groups[index].levels, bins)) for index in large}
    return _counted(groups, grouping, cells, binned=bool(large))


def count_in_bins(
    engine: Engine, rows: Rows, grouping: Grouping, sign: float, edges: Sequence[float], floor: float
) -> Counts:
    """Counts where each merit stands at the highest edge that it reaches, or at `floor` under them all."""
    ends = [literal(float(end)) for end in (floor, *edges)]
    moved = f"CASE WHEN score IS NOT NULL THEN {by_range(f'score * {sign}', edges, ends)} END"
    rows = rows.but(select=f"SELECT {rows.groups}, weight, label, {moved} AS score FROM {rows.sql} AS r")
    cells = _cells(engine, rows, "score", chance=False)
    return _counted(_groups(cells, grouping), grouping, cells, True).counts


def refuse_too_many(found: int, limit: int, what: str) -> None:
    if found > limit:
        raise Refused(
            "too_many_groups",
            f"scores.groups makes more than {limit:,} {what}, which is the limit.",
            "Check that it names protected columns, not an id or a number such as age. Put numbers in bands.",
        )


def _counted(groups: Mapping[int, _Group], grouping: Grouping, cells: pl.DataFrame, binned: bool) -> Counted:
    nobody = Levels.of([], [], [])
    levels = tuple(groups[i].levels if i in groups else nobody for i in range(len(grouping.groups)))
    counted = sum(group.rows for group in groups.values())
    unusable = int(cells.filter(pl.col("lowest").is_null())["row_count"].sum())
    left_out = {
        "unusable_score": unusable,
        "missing_group": int(cells["row_count"].sum()) - counted - unusable,
    }
    return Counted(Counts(grouping, levels), counted, left_out, binned)


def _first_grid(engine: Engine, rows: Rows, grouping_of: MakeGrouping, total: int) -> Grid:
    sample = _cells(engine, _first(rows, _SAMPLE), "score", chance=False)
    # This also refuses an id given as a group, before the whole table is scanned.
    groups = _groups(sample, _grouping(sample, grouping_of))
    sizes = [group.rows * total / _SAMPLE for group in groups.values()]
    mostly_exact = sum(size for size in sizes if size <= EXACT_GROUP) > total / 2
    if mostly_exact or not (groups and _has_many_scores(engine, rows, sample)):
        return Grid.even(EXACT)
    return guessed_grid([group.levels for group in groups.values()], bins_for(total))


def _first(rows: Rows, most: int) -> Rows:
    return rows.but(select=f"SELECT * FROM {rows.sql} AS r LIMIT {most}")


def _cells(engine: Engine, rows: Rows, cell: str, chance: bool) -> pl.DataFrame:
    cells = engine.query(
        query(
            "counts",
            rows=(rows.where("weight > 0") if rows.weighted else rows).sql,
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


def _distinct_scores(cells: pl.DataFrame) -> int:
    return cells["lowest"].drop_nulls().n_unique()


def _has_many_scores(engine: Engine, rows: Rows, sample: pl.DataFrame) -> bool:
    """True only on proof. False leads to exact counts, which settle the question either way."""
    seen = _distinct_scores(sample)
    if seen > EXACT_SCORES or seen < 2_000:
        return seen > EXACT_SCORES
    usable = rows.where("weight > 0") if rows.weighted else rows
    sql = f"SELECT count(DISTINCT score) AS n FROM {_first(usable, _LARGER_SAMPLE).sql} AS r"
    return bool(first_row(engine, sql)["n"] > EXACT_SCORES)


def _cell(grid: Grid) -> str:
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


def _grouping(cells: pl.DataFrame, grouping_of: MakeGrouping) -> Grouping:
    people = pl.sum_horizontal("favorable", "unfavorable", "unlabelled").sum()
    spellings = cells.drop_nulls("lowest").group_by(_group_columns(cells)).agg(people)
    refuse_too_many(len(spellings), MAX_GROUP_SPELLINGS, "spellings of groups")
    grouping = grouping_of({row[:-1]: row[-1] for row in spellings.iter_rows()})
    refuse_too_many(len(grouping.groups), MAX_GROUPS, "groups")
    return grouping


def _groups(cells: pl.DataFrame, grouping: Grouping) -> dict[int, _Group]:
    parts: dict[int, dict[Spelling, pl.DataFrame]] = defaultdict(dict)
    usable = cells.drop_nulls("lowest")
    by_spelling = usable.partition_by(_group_columns(cells), as_dict=True, include_key=False)
    for spelling in sorted(by_spelling):
        if (index := grouping.index_of(spelling)) is not None:
            parts[index][spelling] = by_spelling[spelling]
    groups = {}
    for index, frames in parts.items():
        frame = pl.concat(frames.values())
        names = ("highest", "lowest", "favorable", "unfavorable", "unlabelled", "chance")
        levels = Levels(*[*(frame[name].to_numpy() + 0.0 for name in names), np.ones(len(frame))]).sorted()
        groups[index] = _Group(levels, list(frames), int(frame["row_count"].sum()))
    return groups


def _wide_cells(group: _Group, bins: int) -> tuple[Levels, Floats] | None:
    levels = group.levels
    cells = levels.take(too_wide(levels, bins) if group.rows > EXACT_GROUP else levels.best > levels.worst)
    return (cells, cells.people / group.levels.people.sum() * group.rows + 2) if len(cells) else None
