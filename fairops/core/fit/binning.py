"""Bins for scores with too many distinct values.

A group's bins are the widest intervals [j * 2**k, (j + 1) * 2**k), mirrored for negative scores, that
hold a single score or at most a set share of its people. They depend on the data alone, not on row order
or engine. Any finer grid of powers of two joins into them, so a grid guessed from a few rows lets one scan
count everything, and a wrong guess costs another scan but never a different answer.

Here the levels' signed scores are plain scores.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairops.core.counts import Floats, Levels

EXACT_SCORES = 100_000  # up to this many distinct scores, nothing is binned
EXACT, ONE_CELL = math.inf, -math.inf
_BINS_IN_ALL = 512_000
_FINEST = 1_000  # 2**1000 is still a float
_SLICE = 96  # sampled scores behind each estimate of density
_MARGIN = 1.5  # for the noise in those estimates
_SPARE_CELLS = 512  # a stretch of grid may waste this many cells, to keep the SQL short
_MOST_RANGES = 48  # singled out in one grid; a long CASE is slow to parse


@dataclass(frozen=True)
class Resolution:
    bins: int  # a bin holds one score, or at most one in this many of its group's people
    exact_group: int  # a group of up to this many rows is not binned: one person can move its hull


def resolution_for(rows: int, groups: int) -> Resolution:
    """Few rows make a rough ROC curve, and need fine bins for the same loss. Many groups share a budget of bins."""
    if rows <= 2_000_000:
        return Resolution(16_384, 50_000)
    bins = min(4_096, _BINS_IN_ALL // max(groups, 1))
    return Resolution(bins, 50_000 * bins // 4_096)


@dataclass(frozen=True)
class Grid:
    """From each edge to the next, a score's cell is trunc(score * 2**power)."""

    edges: Floats
    powers: Floats  # one more than edges

    @classmethod
    def even(cls, power: float) -> "Grid":
        return cls(np.zeros(0), np.array([power]))

    def with_ranges(self, lows: Floats, highs: Floats, powers: Any) -> "Grid":
        """At least these powers from each low to its high. The ranges rise and do not overlap."""
        ends = np.nextafter(highs, np.inf)
        edges = np.unique(np.concatenate([self.edges, lows, ends[np.isfinite(ends)]]))
        starts = np.r_[-np.inf, edges]
        within = np.searchsorted(lows, starts, side="right") - 1
        asked = np.r_[np.broadcast_to(powers, lows.shape), ONE_CELL][within]
        asked[starts >= np.r_[ends, -np.inf][within]] = ONE_CELL
        finest = np.maximum(self.powers[np.searchsorted(self.edges, starts, side="right")], asked)
        # Cells finer than floats are exact anyway, and their numbers would overflow.
        digits = finest + np.frexp(np.maximum(np.abs(np.r_[0.0, edges]), np.abs(np.r_[edges, 0.0])))[1]
        finest[np.isfinite(finest) & ((np.abs(finest) > _FINEST) | (digits > 60))] = EXACT
        changes = finest[1:] != finest[:-1]
        return Grid(edges[changes], finest[np.r_[True, changes]])


def too_wide(levels: Levels, bins: int) -> NDArray[np.bool_]:
    """The cells that hide where a bin ends."""
    wide = levels.best > levels.worst
    wide[wide] = _share_around(levels, levels.best[wide], levels.worst[wide]) > 1 / bins
    return wide


def into_bins(levels: Levels, bins: int) -> Levels:
    """Join cells, none of them too wide, into the group's bins."""
    return levels.joined(_share_around(levels, levels.worst[:-1], levels.best[1:]) > 1 / bins)


def guessed_grid(samples: Sequence[Levels], bins: int) -> Grid:
    """A grid that is probably finer than every group's bins, from exact counts of a few rows."""
    samples = [Levels.combined(samples), *(each for each in samples if len(each) > 20 * _SLICE)]
    grid = Grid.even(ONE_CELL)
    for sample in samples:
        scores, share = sample.best[::-1], sample.people[::-1] / sample.people.sum()
        cuts = np.unique(np.r_[np.arange(0, len(scores) - 1, _SLICE), len(scores) - 1])
        if len(cuts) > 1:
            # Heavy ties get cells of their own below, so they ask for no resolution here.
            held = np.add.reduceat(np.minimum(share, 1 / bins), cuts[:-1])
            own = np.ceil(np.log2(held * bins * _MARGIN) - np.log2(np.diff(scores[cuts])))
            # In a tail, the inner end of a slice is as dense as its neighbour.
            near = np.maximum(np.r_[own[1:], own[-1]], np.r_[own[0], own[:-1]])
            powers = np.where(near > own + 1, np.minimum(near, own + 4), own)
            powers[[0, -1]] += 1
            grid = grid.with_ranges(scores[cuts[:-1]], scores[cuts[1:]], powers)
    grid = _with_tails(_simplified(grid))
    for sample in samples[:_MOST_RANGES]:
        heavy = np.flatnonzero(sample.people > max(sample.people.sum() / bins, 6 * np.median(sample.people)))
        heaviest = np.sort(heavy[np.argsort(-sample.people[heavy])[:_MOST_RANGES]])
        grid = _exact_around(grid, sample.best[heaviest][::-1])
    # The cells beside zero span every small exponent, so their share is hard to foresee.
    return _exact_around(grid, np.zeros(1))


def refined(grid: Grid, wide: Sequence[tuple[Levels, Floats]], exact_rows: int) -> Grid:
    """A grid that splits each group's wide cells, which are given with their numbers of rows."""
    sizes = np.sort(np.concatenate([rows for _, rows in wide]))[::-1]
    if len(sizes) > _MOST_RANGES:
        grid = Grid(grid.edges, grid.powers + 1)
    room = _MOST_RANGES
    for cells, rows in wide:
        chosen = np.flatnonzero(rows >= sizes[:_MOST_RANGES][-1])[:room][::-1]
        lows, highs, room = cells.worst[chosen], cells.best[chosen], room - len(chosen)
        finer = np.ceil(np.log2(np.minimum(rows[chosen], 16_384)) - np.log2(highs / 2 - lows / 2 + 5e-324))
        grid = grid.with_ranges(lows, highs, EXACT if sizes[:_MOST_RANGES].sum() <= exact_rows else finer)
    return grid


def _exact_around(grid: Grid, scores: Floats) -> Grid:
    """Exact scores in the cells that hold these, so that a heavy tie shares a cell with nothing."""
    power = grid.powers[np.searchsorted(grid.edges, scores, side="right")]
    width = np.where(np.isfinite(power), np.exp2(-power), 0.0)
    highs = np.maximum.accumulate(scores + width)
    return grid.with_ranges(np.minimum.accumulate((scores - width)[::-1])[::-1], highs, EXACT)


def _with_tails(grid: Grid) -> Grid:
    """Cells for the few scores just beyond the sample's. Anything further out shares one cell on each side."""
    if len(grid.edges) < 2 or not np.isfinite(span := 4 * float(grid.edges[-1]) - 4 * float(grid.edges[0])):
        return grid
    (low, high), span = grid.edges[[0, -1]], span / 4
    powers = np.minimum(grid.powers[[1, -2]], np.ceil(15 - np.log2(span)))
    return grid.with_ranges(np.array([low - span, high]), np.array([np.nextafter(low, -np.inf), high + span]), powers)


def _simplified(grid: Grid) -> Grid:
    """Join neighbouring stretches while that adds few cells."""
    edges, powers = grid.edges.tolist(), grid.powers.tolist()
    starts: list[float] = []
    kept = [powers[0]]
    useful = 0.0
    for start, end, power in zip(edges[:-1], edges[1:], powers[1:-1], strict=True):
        cells, joint = (end - start) * 2.0**power, max(power, kept[-1])
        if starts and joint < EXACT and (end - starts[-1]) * 2.0**joint <= 1.6 * (useful + cells) + _SPARE_CELLS:
            kept[-1], useful = joint, useful + cells
        else:
            starts.append(start)
            kept.append(power)
            useful = cells
    return Grid(np.array(starts + edges[-1:]), np.array(kept + powers[-1:])) if edges else grid


def _share_around(levels: Levels, high: Floats, low: Floats) -> Floats:
    """The share of people in the narrowest power-of-two interval that holds both scores."""
    near, far = np.minimum(np.abs(high), np.abs(low)), np.maximum(np.abs(high), np.abs(low))
    far_bits = far.view(np.uint64)
    differing = near.view(np.uint64) ^ far_bits
    for shift in (1, 2, 4, 8, 16, 32):
        differing |= differing >> np.uint64(shift)
    mantissa = np.uint64(2**52 - 1)
    # Scores with different exponents first meet in the interval that starts at zero.
    inner = np.where(differing > mantissa, 0.0, (far_bits & ~differing).view(np.float64))
    outer = (far_bits | (differing & mantissa)).view(np.float64)
    negative = high < 0
    top = np.where(negative, -np.maximum(inner, 5e-324), outer)
    bottom = np.where(negative, -outer, inner)
    above = np.r_[0.0, np.cumsum(levels.people)]
    first = np.searchsorted(-levels.worst, -top, side="left")
    last = np.searchsorted(-levels.best, -bottom, side="right")
    return np.where((low < 0) & ~negative, 1.0, (above[last] - above[first]) / above[-1])
