"""Rows into counts. Only counts leave the engine, and as few scans as possible make them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import polars as pl

from fairops.config.settings import Config
from fairops.core.counts import Counts, Floats, Levels
from fairops.core.fit.binning import (
    EXACT,
    EXACT_SCORES,
    Grid,
    Resolution,
    guessed_grid,
    into_bins,
    refined,
    resolution_for,
    too_wide,
)
from fairops.core.groups import Grouping
from fairops.sqltext import by_range, literal
from fairops.warehouse.counts.cells import GroupCells, MakeGrouping, by_group, cell_sql, cells_of, grouping_in
from fairops.warehouse.engines.engine import Engine, first_row, row_count
from fairops.warehouse.rows import Rows

_SAMPLE = 110_000
_LARGER_SAMPLE = 2_000_000
EXACT_ROWS = 600_000  # counting this few rows exactly is as quick as planning a grid for them


@dataclass(frozen=True)
class Counted:
    counts: Counts
    rows: int
    left_out: dict[str, int]
    binned: bool


def grouping_under(config: Config) -> MakeGrouping:
    groups = config.groups
    return lambda people: Grouping.of(
        people, config.scores.groups, groups.missing, groups.merge, config.no_group_answers
    )


def count(
    engine: Engine, rows: Rows, grouping_of: MakeGrouping, chance: bool = False, ungrouped_too: bool = False
) -> Counted:
    """Exact counts, or bins where the scores are too many. Higher scores come first."""
    total = row_count(engine, rows.sql)
    grid = _first_grid(engine, rows, grouping_of, total) if total > EXACT_ROWS else Grid.even(EXACT)
    cells = cells_of(engine, rows, cell_sql(grid), chance)
    grouping = grouping_in(cells, grouping_of)
    groups = by_group(cells, grouping, ungrouped_too)
    if not len(grid.edges) and _distinct_scores(cells) <= EXACT_SCORES:
        return _counted(groups, grouping, cells, binned=False)

    resolution = resolution_for(total, len(groups))
    exact_group = resolution.exact_group

    def recounted(indexes: Sequence[int], finer: Grid) -> dict[int, GroupCells]:
        theirs = rows.of_groups([spelling for index in indexes for spelling in groups[index].spellings])
        return by_group(cells_of(engine, theirs, cell_sql(finer), chance), grouping, ungrouped_too) if indexes else {}

    while unsettled := {i: wide for i, group in groups.items() if (wide := _wide_cells(group, resolution))}:
        by_size = sorted(unsettled, key=lambda index: groups[index].rows)
        totals = accumulate(groups[index].rows for index in by_size)
        small = [i for i, n in zip(by_size, totals, strict=True) if n <= EXACT_ROWS or groups[i].rows <= exact_group]
        large = [index for index in by_size if index not in small]
        grid = refined(grid, [unsettled[index] for index in large], EXACT_ROWS) if large else grid
        groups |= recounted(small, Grid.even(EXACT)) | recounted(large, grid)
    large = [index for index, group in groups.items() if group.rows > exact_group]
    groups |= {
        index: replace(groups[index], levels=into_bins(groups[index].levels, resolution.bins)) for index in large
    }
    return _counted(groups, grouping, cells, binned=bool(large))


def count_in_bins(
    engine: Engine, rows: Rows, grouping: Grouping, sign: float, edges: Sequence[float], floor: float
) -> Counts:
    """Counts where each signed score stands at the highest edge that it reaches, or at `floor` under them all."""
    ends = [literal(float(end)) for end in (floor, *edges)]
    moved = f"CASE WHEN score IS NOT NULL THEN {by_range(f'score * {sign}', edges, ends)} END"
    rows = rows.but(select=f"SELECT {rows.groups}, weight, label, {moved} AS score FROM {rows.sql} AS r")
    cells = cells_of(engine, rows, "score", chance=False)
    return _counted(by_group(cells, grouping), grouping, cells, True).counts


def _counted(groups: Mapping[int, GroupCells], grouping: Grouping, cells: pl.DataFrame, binned: bool) -> Counted:
    nobody = Levels.of([], [], [])
    levels = tuple(groups[i].levels if i in groups else nobody for i in range(len(grouping.groups)))
    ungrouped = groups[len(levels)].levels if len(levels) in groups else None
    counted = sum(group.rows for group in groups.values())
    unusable = int(cells.filter(pl.col("lowest").is_null())["row_count"].sum())
    left_out = {
        "unusable_score": unusable,
        "missing_group": int(cells["row_count"].sum()) - counted - unusable,
    }
    return Counted(Counts(grouping, levels, ungrouped=ungrouped), counted, left_out, binned)


def _first_grid(engine: Engine, rows: Rows, grouping_of: MakeGrouping, total: int) -> Grid:
    sample = cells_of(engine, _first(rows, _SAMPLE), "score", chance=False)
    # This also refuses an id given as a group, before the whole table is scanned.
    groups = by_group(sample, grouping_in(sample, grouping_of))
    sizes = [group.rows * total / _SAMPLE for group in groups.values()]
    resolution = resolution_for(total, len(groups))
    mostly_exact = sum(size for size in sizes if size <= resolution.exact_group) > total / 2
    if mostly_exact or not (groups and _has_many_scores(engine, rows, sample)):
        return Grid.even(EXACT)
    return guessed_grid([group.levels for group in groups.values()], resolution.bins)


def _first(rows: Rows, most: int) -> Rows:
    return rows.but(select=f"SELECT * FROM {rows.sql} AS r LIMIT {most}")


def _distinct_scores(cells: pl.DataFrame) -> int:
    return cells["lowest"].drop_nulls().n_unique()


def _has_many_scores(engine: Engine, rows: Rows, sample: pl.DataFrame) -> bool:
    """True only on proof. False leads to exact counts, which settle the question either way."""
    seen = _distinct_scores(sample)
    if seen > EXACT_SCORES or seen < 2_000:
        return seen > EXACT_SCORES
    sql = f"SELECT count(DISTINCT score) AS n FROM {_first(rows.counted, _LARGER_SAMPLE).sql} AS r"
    return bool(first_row(engine, sql)["n"] > EXACT_SCORES)


def _wide_cells(group: GroupCells, resolution: Resolution) -> tuple[Levels, Floats] | None:
    levels = group.levels
    is_binned = group.rows > resolution.exact_group
    cells = levels.take(too_wide(levels, resolution.bins) if is_binned else levels.best > levels.worst)
    return (cells, cells.people / group.levels.people.sum() * group.rows + 2) if len(cells) else None
