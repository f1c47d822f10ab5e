"""Coarse bands of score that are fit to publish: round edges, and enough people between them."""

from dataclasses import dataclass

import numpy as np

from fairops.core.counts import Floats, Indexes, Levels
from fairops.limits import LEAST_CELL

MOST_BANDS = 20
SMALLEST_BAND = LEAST_CELL
SMALLEST_CELL = 5  # people of one label, in a band that is a single score


def round_edges(everyone: Levels) -> list[float]:
    """Rising signed scores near the quantiles, each the shortest decimal in its neighbourhood."""
    bands = int(min(everyone.people.sum() // (2 * SMALLEST_BAND), MOST_BANDS))
    signed_scores, reached = everyone.worst[::-1].tolist(), np.cumsum(everyone.people[::-1])
    edges = set()
    for band in range(1, bands):
        low, high = np.searchsorted(reached, np.array([band - 0.3, band + 0.3]) / bands * reached[-1])
        # A score that many people share gets an edge on both sides.
        spans = [(low, high)] if low < high else [(low - 1, low), (low, low + 1)]
        edges |= {roundest(signed_scores[a], signed_scores[b]) for a, b in spans if a >= 0 and b < len(signed_scores)}
    return sorted(edges)


def roundest(low: float, high: float, inside: bool = False) -> float:
    """A short decimal above `low` and up to `high`; with `inside`, under `high` wherever there is room."""
    if low < 0 < high:
        return 0.0
    for digits in range(17):
        for near in (low / 2 + high / 2, high):
            if low < (short := float(f"{near:.{digits}e}")) <= high and not (inside and short == high):
                return short
    return high


def blurred(score: float) -> float:
    """A threshold or a median is somebody's score, so only its first digits are shown."""
    return float(f"{score:.4g}") if abs(score) < 1e300 else score


def band_indexes(levels: Levels, edges: list[float]) -> Indexes:
    return np.searchsorted(edges, levels.worst, side="right")


def publishable_starts(people: Floats, levels: Levels, edges: list[float]) -> Indexes:
    """Where one group's bands start, once those that would single someone out are joined to a neighbour.

    `people` is by band and label.
    """
    scores = np.bincount(band_indexes(levels, edges), 1 + (levels.best > levels.worst), len(people))
    starts = [0]
    for end in range(1, len(people) + 1):
        cells = people[starts[-1] : end].sum(axis=0)
        singles_out = scores[starts[-1] : end].sum() < 2 and np.any((cells > 0) & (cells < SMALLEST_CELL))
        if cells.sum() >= SMALLEST_BAND and not singles_out:
            starts.append(end)
    # The last start has no publishable band after it, so what is left joins the band before.
    return np.array(starts[:-1] or [0], dtype=np.intp)


def band_ends(starts: Indexes, edges: list[float], sign: float) -> list[float | None]:
    """Return the scores at which the bands meet, worst first, with None for the two open ends."""
    return [None, *(sign * edges[start - 1] + 0.0 for start in starts[1:]), None]


@dataclass(frozen=True)
class Profile:
    """One group by score, to draw: the paper's figure 7."""

    scores: Floats  # the middle of each band
    favorable: Floats
    labelled: Floats
    edges: Floats  # scores between bands
    worse: Floats  # the share of the group on the worse side of each edge

    @classmethod
    def of(cls, levels: Levels, edges: list[float], sign: float, span: tuple[float, float]) -> "Profile":
        """Scores outside `span` are drawn at its ends."""
        band, scores = band_indexes(levels, edges), np.clip(sign * levels.worst, *span)
        columns = (levels.unfavorable, levels.favorable, levels.unlabelled, scores * levels.people)
        table = np.column_stack([np.bincount(band, column, len(edges) + 1) for column in columns]).astype(float)
        starts = publishable_starts(table[:, :3], levels, edges)
        bad, good, unlabelled, total = np.add.reduceat(table, starts).T
        people = np.maximum(bad + good + unlabelled, 1e-300)
        between = sign * np.array(edges)[starts[1:] - 1]
        return cls(total / people, good, good + bad, between, np.cumsum(people)[:-1] / people.sum())


def score_span(everyone: Levels, sign: float) -> tuple[float, float]:
    """The scores worth drawing: all of them, but for outliers that would squeeze the rest."""
    usual = np.abs(everyone.worst) < 1e300
    signed_scores, reached = everyone.worst[usual][::-1], np.cumsum(everyone.people[usual][::-1])
    if not len(signed_scores):
        return 0.0, 1.0
    low, high = signed_scores[np.searchsorted(reached, np.array([0.01, 0.99]) * reached[-1])]
    room = (high - low) / 10 if high > low else np.inf
    ends = sorted(float(sign * end) for end in (max(signed_scores[0], low - room), min(signed_scores[-1], high + room)))
    return ends[0], ends[1]
