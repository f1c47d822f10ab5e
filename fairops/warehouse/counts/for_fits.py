"""Counts rows by group, score and label for a fit. Only counts leave the engine, in as few scans as possible."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import polars as pl

from fairops.config.settings import Config
from fairops.core.audit.sample import UNKNOWN
from fairops.core.counts import Counts, Floats, Levels
from fairops.core.fit.binning import (
    EXACT,
    EXACT_SCORES,
    Grid,
    Resolution,
    choose_resolution,
    guess_grid,
    join_into_bins,
    mark_wide_cells,
    refine_grid,
)
from fairops.core.groups import Grouping
from fairops.sqltext import choose_by_range, literal
from fairops.warehouse.counts.cells import (
    GroupCells,
    MakeGrouping,
    build_cell_sql,
    build_grouping_from_cells,
    count_score_cells,
    split_by_group,
)
from fairops.warehouse.engines.engine import Engine, count_rows
from fairops.warehouse.rows import Rows

_SAMPLE = 110_000
_LARGER_SAMPLE = 2_000_000
EXACT_ROWS = 600_000  # counting this few rows exactly is as quick as planning a grid for them


@dataclass(frozen=True)
class Counted:
    """Counts, with how many rows they hold, how many were left out for each reason, and whether scores are binned."""

    counts: Counts
    rows: int
    left_out: dict[str, int]
    binned: bool


def build_grouping_maker(config: Config) -> MakeGrouping:
    """Return a function that groups spellings as the configuration says."""
    groups = config.groups
    return lambda people: Grouping.of(
        people, config.scores.groups, groups.missing, groups.merge, config.no_group_answers
    )


def build_cell_grouping_maker(config: Config) -> MakeGrouping:
    """Return a function that groups spellings so that everyone is in a group, also those who lack a value."""
    return lambda people: Grouping.of(
        people, config.scores.groups, UNKNOWN, config.groups.merge, config.no_group_answers
    )


def count_scores(
    engine: Engine, rows: Rows, make_grouping: MakeGrouping, with_propensity: bool = False, ungrouped_too: bool = False
) -> Counted:
    """Count people by group, score and label: exactly, or in bins where the scores are too many.

    Higher scores come first. If asked to, it also sums the rows' `propensity` column. With `ungrouped_too`, people who
    are in no group are counted as well, apart from the groups.
    """
    total = count_rows(engine, rows.sql)
    grid = _choose_first_grid(engine, rows, make_grouping, total) if total > EXACT_ROWS else Grid.even(EXACT)
    cells = count_score_cells(engine, rows, build_cell_sql(grid), with_propensity)
    grouping = build_grouping_from_cells(cells, make_grouping)
    groups = split_by_group(cells, grouping, ungrouped_too)
    if not len(grid.edges) and _count_distinct_scores(cells) <= EXACT_SCORES:
        return _assemble_counts(groups, grouping, cells, binned=False)

    resolution = choose_resolution(total, len(groups))
    exact_group = resolution.exact_group

    def recount(indexes: Sequence[int], finer: Grid) -> dict[int, GroupCells]:
        if not indexes:
            return {}
        theirs = rows.with_spellings([spelling for index in indexes for spelling in groups[index].spellings])
        return split_by_group(
            count_score_cells(engine, theirs, build_cell_sql(finer), with_propensity), grouping, ungrouped_too
        )

    # Groups that have cells which are too wide are counted again: small groups exactly, and large ones on a finer grid.
    while unsettled := _find_unsettled_groups(groups, resolution):
        by_size = sorted(unsettled, key=lambda index: groups[index].rows)
        running_totals = accumulate(groups[index].rows for index in by_size)
        small = [
            index
            for index, rows_so_far in zip(by_size, running_totals, strict=True)
            if rows_so_far <= EXACT_ROWS or groups[index].rows <= exact_group
        ]
        large = [index for index in by_size if index not in small]
        if large:
            grid = refine_grid(grid, [unsettled[index] for index in large], EXACT_ROWS)
        groups |= recount(small, Grid.even(EXACT)) | recount(large, grid)
    large = [index for index, group in groups.items() if group.rows > exact_group]
    for index in large:
        groups[index] = replace(groups[index], levels=join_into_bins(groups[index].levels, resolution.bins))
    return _assemble_counts(groups, grouping, cells, binned=bool(large))


def count_in_bins(
    engine: Engine, rows: Rows, grouping: Grouping, sign: float, edges: Sequence[float], floor: float
) -> Counts:
    """Count people in fixed bins: a signed score counts at the highest edge that it reaches, or else at `floor`."""
    ends = [literal(float(end)) for end in (floor, *edges)]
    moved = f"CASE WHEN score IS NOT NULL THEN {choose_by_range(f'score * {sign}', edges, ends)} END"
    rows = rows.but(select=f"SELECT {rows.groups}, weight, label, {moved} AS score FROM {rows.sql} AS r")
    cells = count_score_cells(engine, rows, "score", with_propensity=False)
    return _assemble_counts(split_by_group(cells, grouping), grouping, cells, binned=True).counts


def _assemble_counts(
    groups: Mapping[int, GroupCells], grouping: Grouping, cells: pl.DataFrame, binned: bool
) -> Counted:
    """Put the groups' cells together as Counts, and tally the rows that had no usable score or no group."""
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


def _choose_first_grid(engine: Engine, rows: Rows, make_grouping: MakeGrouping, total: int) -> Grid:
    """Choose the grid for the first full scan from a sample of the rows. It is exact unless bins will be needed."""
    sample = count_score_cells(engine, _take_first(rows, _SAMPLE), "score", with_propensity=False)
    # This also refuses an id given as a group, before the whole table is scanned.
    groups = split_by_group(sample, build_grouping_from_cells(sample, make_grouping))
    sizes = [group.rows * total / _SAMPLE for group in groups.values()]
    resolution = choose_resolution(total, len(groups))
    mostly_exact = sum(size for size in sizes if size <= resolution.exact_group) > total / 2
    if mostly_exact or not (groups and _has_many_scores(engine, rows, sample)):
        return Grid.even(EXACT)
    return guess_grid([group.levels for group in groups.values()], resolution.bins)


def _take_first(rows: Rows, most: int) -> Rows:
    return rows.but(select=f"SELECT * FROM {rows.sql} AS r LIMIT {most}")


def _count_distinct_scores(cells: pl.DataFrame) -> int:
    return cells["lowest"].drop_nulls().n_unique()


def _has_many_scores(engine: Engine, rows: Rows, sample: pl.DataFrame) -> bool:
    """Return True if a sample proves that there are too many distinct scores to count exactly.

    False proves nothing. It leads to exact counts, which settle the question either way.
    """
    seen = _count_distinct_scores(sample)
    if seen > EXACT_SCORES or seen < 2_000:
        return seen > EXACT_SCORES
    sql = f"SELECT count(DISTINCT score) AS n FROM {_take_first(rows.counted, _LARGER_SAMPLE).sql} AS r"
    return bool(engine.query(sql).item() > EXACT_SCORES)


def _find_unsettled_groups(
    groups: Mapping[int, GroupCells], resolution: Resolution
) -> dict[int, tuple[Levels, Floats]]:
    """Return, for each group that has any, the cells that must be counted more finely, and about their number of rows.

    In a group that is small enough to be counted exactly, those are all the cells that span several scores.
    """
    unsettled = {}
    for index, group in groups.items():
        levels = group.levels
        is_binned = group.rows > resolution.exact_group
        wide = levels.take(mark_wide_cells(levels, resolution.bins) if is_binned else levels.best > levels.worst)
        if len(wide):
            unsettled[index] = wide, wide.people / levels.people.sum() * group.rows + 2
    return unsettled
