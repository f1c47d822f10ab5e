"""Bins for scores with too many distinct values.

A group's *bins* are the widest intervals [j * 2**k, (j + 1) * 2**k), mirrored for negative scores, that hold a single
score or at most a set share of its people. To find them, keep halving any interval that holds more. For example, with
`bins = 4`, a bin may hold a quarter of these 16 people:

    score    0.10  0.20  0.30  0.55  0.60  0.70  0.80  0.90
    people      1     2     1     2     1     3     5     1

[0, 1) holds all 16, so it is halved. [0, 0.5) holds 4, and is a bin. [0.5, 1) holds 12 and each of its halves holds 6,
so they are halved again. That gives:

    bin              lowest  highest  people
    [0, 0.5)           0.10     0.30       4
    [0.5, 0.625)       0.55     0.60       3
    [0.625, 0.75)      0.70     0.70       3
    [0.75, 0.875)      0.80     0.80       5
    [0.875, 1)         0.90     0.90       1

The bin of 5 is over the limit, but holds a single score, which cannot be split. Only each bin's lowest and highest
real score are kept. The bins depend on the data alone, not on row order or engine.

The engine does not halve anything. It counts people in the *cells* of a *grid*, whose widths are also powers of two.
Any grid that is fine enough joins into the same bins. Above, cells of width 0.125 will do: the first three join into
[0, 0.5). Cells of width 0.25 will not: [0.5, 0.75) and [0.75, 1) each hold several scores and over 4 people. Such
cells are *too wide*, and are counted again on a finer grid. So a grid guessed from a few rows lets one scan count
everything, and a wrong guess costs another scan but never a different answer.

In this module the levels hold plain scores, highest first, whichever direction is better.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairops.core.counts import Floats, Levels, Mask

EXACT_SCORES = 100_000  # up to this many distinct scores, nothing is binned
EXACT = math.inf  # as a grid's power: every distinct score is a cell
ONE_CELL = -math.inf  # as a grid's power: the whole stretch is one cell
_BINS_IN_ALL = 512_000  # the budget that many groups share
_MOST_POWER = 1_000  # 2**1000 is still a float
_SCORES_PER_SLICE = 96  # sampled scores behind each estimate of density
_DENSITY_MARGIN = 1.5  # for the noise in those estimates
_SPARE_CELLS = 512  # a stretch of grid may waste this many cells, to keep the SQL short
_MOST_RANGES = 48  # singled out in one grid; a long CASE is slow to parse


@dataclass(frozen=True)
class Resolution:
    """How finely a table's scores are binned."""

    bins: int  # a bin holds one score, or at most one in this many of its group's people
    exact_group: int  # a group of up to this many rows is not binned: one person can move its hull


def choose_resolution(rows: int, groups: int) -> Resolution:
    """Return how finely to bin a table with this many rows and groups.

    Few rows make a rough ROC curve, and need fine bins for the same loss. Many groups share a budget of bins.
    """
    if rows <= 2_000_000:
        return Resolution(16_384, 50_000)
    bins = min(4_096, _BINS_IN_ALL // max(groups, 1))
    return Resolution(bins, 50_000 * bins // 4_096)


@dataclass(frozen=True)
class Grid:
    """A division of all scores into cells, for an engine to count people in.

    The rising `edges` cut the number line into stretches, each with a power. In a stretch, a score's cell is
    trunc(score * 2**power), so a higher power means narrower cells.
    """

    edges: Floats
    powers: Floats  # one more than edges

    @classmethod
    def even(cls, power: float) -> "Grid":
        """Build a grid that has the same power everywhere."""
        return cls(np.zeros(0), np.array([power]))

    def with_ranges(self, lows: Floats, highs: Floats, powers: Floats | float) -> "Grid":
        """Return a grid with at least these powers from each low to its high, both included.

        The ranges must rise and not overlap.
        """
        ends = np.nextafter(highs, np.inf)
        edges = np.unique(np.concatenate([self.edges, lows, ends[np.isfinite(ends)]]))
        starts = np.r_[-np.inf, edges]
        # The last range that starts at or before each stretch. Where there is none, -1 picks the appended value.
        range_index = np.searchsorted(lows, starts, side="right") - 1
        asked = np.r_[np.broadcast_to(powers, lows.shape), ONE_CELL][range_index]
        is_past_range = starts >= np.r_[ends, -np.inf][range_index]
        asked[is_past_range] = ONE_CELL
        finest = np.maximum(self.powers[np.searchsorted(self.edges, starts, side="right")], asked)
        # Cells finer than floats are exact anyway, and their numbers would overflow.
        largest_score = np.maximum(np.abs(np.r_[0.0, edges]), np.abs(np.r_[edges, 0.0]))
        cell_number_bits = finest + np.frexp(largest_score)[1]
        finest[np.isfinite(finest) & ((np.abs(finest) > _MOST_POWER) | (cell_number_bits > 60))] = EXACT
        changes = finest[1:] != finest[:-1]
        return Grid(edges[changes], finest[np.r_[True, changes]])


def mark_wide_cells(levels: Levels, bins: int) -> Mask:
    """Return a mask of the cells that span several scores and too many people, and must be counted more finely.

    The people that count are all those in the narrowest power-of-two interval around the cell's scores.
    """
    wide = levels.best > levels.worst
    wide[wide] = _compute_enclosing_share(levels, levels.best[wide], levels.worst[wide]) > 1 / bins
    return wide


def join_into_bins(levels: Levels, bins: int) -> Levels:
    """Join cells, none of them too wide, into the group's bins.

    Two neighbours stay apart if the narrowest power-of-two interval that holds both has too many people for one bin.
    """
    return levels.join_neighbours(_compute_enclosing_share(levels, levels.worst[:-1], levels.best[1:]) > 1 / bins)


def guess_grid(samples: Sequence[Levels], bins: int) -> Grid:
    """Return a grid that is probably finer than every group's bins, from each group's exact counts of a few rows."""
    samples = [Levels.combine(samples), *(each for each in samples if len(each) > 20 * _SCORES_PER_SLICE)]
    grid = Grid.even(ONE_CELL)
    for sample in samples:
        grid = _with_density_of(grid, sample, bins)
    grid = _with_tails(_simplify(grid))
    for sample in samples[:_MOST_RANGES]:
        # A heavy tie is a single score that very many people share.
        heavy = np.flatnonzero(sample.people > max(sample.people.sum() / bins, 6 * np.median(sample.people)))
        heaviest = np.sort(heavy[np.argsort(-sample.people[heavy])[:_MOST_RANGES]])
        grid = _with_exact_cells(grid, sample.best[heaviest][::-1])
    # The cells beside zero span every small exponent, so their share is hard to foresee.
    return _with_exact_cells(grid, np.zeros(1))


def refine_grid(grid: Grid, wide: Sequence[tuple[Levels, Floats]], exact_rows: int) -> Grid:
    """Return a finer grid, which splits the cells that were too wide.

    `wide` has, for each group, those cells and their numbers of rows. The largest get ranges of their own, which are
    exact if they hold at most `exact_rows` in all. If there are too many cells for that, every cell is also halved.
    """
    sizes = np.sort(np.concatenate([rows for _, rows in wide]))[::-1]
    if len(sizes) > _MOST_RANGES:
        grid = Grid(grid.edges, grid.powers + 1)
    largest = sizes[:_MOST_RANGES]
    ranges_left = _MOST_RANGES
    for cells, rows in wide:
        chosen = np.flatnonzero(rows >= largest[-1])[:ranges_left][::-1]
        ranges_left -= len(chosen)
        lows, highs = cells.worst[chosen], cells.best[chosen]
        # The halves cannot overflow, and the smallest float keeps the logarithm finite.
        half_widths = highs / 2 - lows / 2 + 5e-324
        finer = np.ceil(np.log2(np.minimum(rows[chosen], 16_384)) - np.log2(half_widths))
        grid = grid.with_ranges(lows, highs, EXACT if largest.sum() <= exact_rows else finer)
    return grid


def _with_density_of(grid: Grid, sample: Levels, bins: int) -> Grid:
    """Return the grid made fine enough that a cell should hold under 1 / bins of people like the sample's.

    The sample's scores are cut into slices, and each slice's density gives the power that it needs.
    """
    scores = sample.best[::-1]
    shares = sample.people[::-1] / sample.people.sum()
    cuts = np.unique(np.r_[np.arange(0, len(scores) - 1, _SCORES_PER_SLICE), len(scores) - 1])
    if len(cuts) < 2:
        return grid
    # Heavy ties get cells of their own later, so they ask for no resolution here.
    slice_shares = np.add.reduceat(np.minimum(shares, 1 / bins), cuts[:-1])
    own_powers = np.ceil(np.log2(slice_shares * bins * _DENSITY_MARGIN) - np.log2(np.diff(scores[cuts])))
    # In a tail, the inner end of a slice is as dense as its neighbour.
    neighbour_powers = np.maximum(np.r_[own_powers[1:], own_powers[-1]], np.r_[own_powers[0], own_powers[:-1]])
    powers = np.where(neighbour_powers > own_powers + 1, np.minimum(neighbour_powers, own_powers + 4), own_powers)
    powers[[0, -1]] += 1
    return grid.with_ranges(scores[cuts[:-1]], scores[cuts[1:]], powers)


def _with_exact_cells(grid: Grid, scores: Floats) -> Grid:
    """Return the grid made exact in the cells that hold these scores, so that a heavy tie has a cell to itself."""
    power = grid.powers[np.searchsorted(grid.edges, scores, side="right")]
    width = np.where(np.isfinite(power), np.exp2(-power), 0.0)
    # Widths differ, so the ends are stretched where needed to keep them rising.
    lows = np.minimum.accumulate((scores - width)[::-1])[::-1]
    highs = np.maximum.accumulate(scores + width)
    return grid.with_ranges(lows, highs, EXACT)


def _with_tails(grid: Grid) -> Grid:
    """Return the grid with cells for the few scores just beyond the sample's.

    Anything further out shares one cell on each side.
    """
    if len(grid.edges) < 2:
        return grid
    low, high = float(grid.edges[0]), float(grid.edges[-1])
    if not math.isfinite(4 * high - 4 * low):
        return grid  # the tails could overflow
    span = high - low
    # Each tail is as long as the sample's span, and as fine as the stretch beside it, up to about 2**15 cells.
    powers = np.minimum(grid.powers[[1, -2]], np.ceil(15 - np.log2(span)))
    return grid.with_ranges(np.array([low - span, high]), np.array([np.nextafter(low, -np.inf), high + span]), powers)


def _simplify(grid: Grid) -> Grid:
    """Return the grid with neighbouring stretches joined, at the finer power, wherever that adds few cells."""
    edges, powers = grid.edges.tolist(), grid.powers.tolist()
    if not edges:
        return grid
    starts: list[float] = []
    kept_powers = [powers[0]]
    needed_cells = 0.0  # what the parts of the last kept stretch would have if they were not joined
    for start, end, power in zip(edges[:-1], edges[1:], powers[1:-1], strict=True):
        cells = (end - start) * 2.0**power
        joint_power = max(power, kept_powers[-1])
        allowed_cells = 1.6 * (needed_cells + cells) + _SPARE_CELLS
        if starts and joint_power < EXACT and (end - starts[-1]) * 2.0**joint_power <= allowed_cells:
            kept_powers[-1] = joint_power
            needed_cells += cells
        else:
            starts.append(start)
            kept_powers.append(power)
            needed_cells = cells
    return Grid(np.array(starts + edges[-1:]), np.array(kept_powers + powers[-1:]))


def _compute_enclosing_share(levels: Levels, high: Floats, low: Floats) -> Floats:
    """Return the share of people in the narrowest power-of-two interval that holds each pair of scores.

    No such interval crosses zero. A pair that does gets a share of 1, so that it never shares a bin.
    """
    bottom, top = _find_enclosing_interval(high, low)
    people_above = np.r_[0.0, np.cumsum(levels.people)]
    first = np.searchsorted(-levels.worst, -top, side="left")
    last = np.searchsorted(-levels.best, -bottom, side="right")
    crosses_zero = (low < 0) & (high >= 0)
    return np.where(crosses_zero, 1.0, (people_above[last] - people_above[first]) / people_above[-1])


def _find_enclosing_interval(high: Floats, low: Floats) -> tuple[Floats, Floats]:
    """Return the lowest and highest float of the narrowest power-of-two interval that holds each pair of one sign.

    The floats in such an interval share their leading bits. So its ends are the bits that the pair has in common,
    followed by all zeros or by all ones.
    """
    near = np.minimum(np.abs(high), np.abs(low))
    far = np.maximum(np.abs(high), np.abs(low))
    far_bits = far.view(np.uint64)
    differing = near.view(np.uint64) ^ far_bits
    # This sets every bit below the highest one that differs.
    for shift in (1, 2, 4, 8, 16, 32):
        differing |= differing >> np.uint64(shift)
    mantissa = np.uint64(2**52 - 1)
    # Scores with different exponents first meet in the interval that starts at zero.
    inner = np.where(differing > mantissa, 0.0, (far_bits & ~differing).view(np.float64))
    outer = (far_bits | (differing & mantissa)).view(np.float64)
    negative = high < 0
    bottom = np.where(negative, -outer, inner)
    top = np.where(negative, -np.maximum(inner, 5e-324), outer)  # zero itself belongs to the positive side
    return bottom, top
