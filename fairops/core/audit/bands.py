"""Dividing scores into bands that are coarse enough to publish, with round edges and enough people between them.

Edges are signed scores: the score, negated where lower is better.
"""

from dataclasses import dataclass

import numpy as np

from fairops.core.counts import Floats, Indexes, Levels
from fairops.limits import LEAST_CELL

MOST_BANDS = 20
SMALLEST_BAND = LEAST_CELL
SMALLEST_CELL = 5  # people of one label, in a band that is a single score


def choose_round_edges(everyone: Levels) -> list[float]:
    """Return rising edges near the quantiles of the signed score, each the shortest decimal in its neighbourhood."""
    bands = int(min(everyone.people.sum() // (2 * SMALLEST_BAND), MOST_BANDS))
    signed_scores = everyone.worst[::-1].tolist()
    cumulative_people = np.cumsum(everyone.people[::-1])
    edges = set()
    for band in range(1, bands):
        quantiles = np.array([band - 0.3, band + 0.3]) / bands
        low, high = np.searchsorted(cumulative_people, quantiles * cumulative_people[-1])
        # A score that many people share gets an edge on both sides.
        neighbourhoods = [(low, high)] if low < high else [(low - 1, low), (low, low + 1)]
        for first, last in neighbourhoods:
            if first >= 0 and last < len(signed_scores):
                edges.add(find_shortest_decimal(signed_scores[first], signed_scores[last]))
    return sorted(edges)


def find_shortest_decimal(low: float, high: float, inside: bool = False) -> float:
    """Return a short decimal above `low` and up to `high`. With `inside`, it is under `high` wherever there is room."""
    if low < 0 < high:
        return 0.0
    for digits in range(17):
        for target in (low / 2 + high / 2, high):
            rounded = float(f"{target:.{digits}e}")
            if low < rounded <= high and not (inside and rounded == high):
                return rounded
    return high


def round_for_publication(score: float) -> float:
    """Return a score to four significant digits, since a threshold or a median is somebody's own score."""
    return float(f"{score:.4g}") if abs(score) < 1e300 else score


def find_band_indexes(levels: Levels, edges: list[float]) -> Indexes:
    """Return the index of the band that each level is in. A score on an edge is in the better band."""
    return np.searchsorted(edges, levels.worst, side="right")


def find_publishable_starts(people: Floats, levels: Levels, edges: list[float]) -> Indexes:
    """Return the indexes at which one group's bands start, once those that would single someone out are joined.

    `people` is by band and label. A band is joined to a neighbour if it has too few people, or if it is a single score
    at which very few people have one of the labels.
    """
    # A level that is a bin counts as two scores, which is enough to tell it from a single one.
    distinct_scores = np.bincount(find_band_indexes(levels, edges), 1 + (levels.best > levels.worst), len(people))
    starts = [0]
    for end in range(1, len(people) + 1):
        by_label = people[starts[-1] : end].sum(axis=0)
        is_single_score = distinct_scores[starts[-1] : end].sum() < 2
        singles_out = is_single_score and np.any((by_label > 0) & (by_label < SMALLEST_CELL))
        if by_label.sum() >= SMALLEST_BAND and not singles_out:
            starts.append(end)
    # The last start has no publishable band after it, so what is left joins the band before.
    return np.array(starts[:-1] or [0], dtype=np.intp)


def list_band_ends(starts: Indexes, edges: list[float], sign: float) -> list[float | None]:
    """Return the scores at which the bands meet, worst first, with None for the two open ends."""
    # Adding 0.0 turns -0.0 into 0.0.
    return [None, *(sign * edges[start - 1] + 0.0 for start in starts[1:]), None]


@dataclass(frozen=True)
class ScoreProfile:
    """One group's outcomes and distribution by publishable band of score, as the paper's figure 7 draws them."""

    scores: Floats  # the mean score of each band
    favorable: Floats
    labelled: Floats
    edges: Floats  # scores between bands
    share_worse: Floats  # the share of the group on the worse side of each edge

    @classmethod
    def of(cls, levels: Levels, edges: list[float], sign: float, span: tuple[float, float]) -> "ScoreProfile":
        """Return the profile of one group's levels. Scores outside `span` are drawn at its ends."""
        band = find_band_indexes(levels, edges)
        scores = np.clip(sign * levels.worst, *span)
        columns = (levels.unfavorable, levels.favorable, levels.unlabelled, scores * levels.people)
        by_band = np.column_stack([np.bincount(band, column, len(edges) + 1) for column in columns]).astype(float)
        starts = find_publishable_starts(by_band[:, :3], levels, edges)
        unfavorable, favorable, unlabelled, score_sums = np.add.reduceat(by_band, starts).T
        people = np.maximum(unfavorable + favorable + unlabelled, 1e-300)
        return cls(
            scores=score_sums / people,
            favorable=favorable,
            labelled=favorable + unfavorable,
            edges=sign * np.array(edges)[starts[1:] - 1],
            share_worse=np.cumsum(people)[:-1] / people.sum(),
        )


def choose_score_range(everyone: Levels, sign: float) -> tuple[float, float]:
    """Return the lowest and the highest score to draw, leaving out outliers that would squeeze the rest."""
    is_drawable = np.abs(everyone.worst) < 1e300
    signed_scores = everyone.worst[is_drawable][::-1]
    if not len(signed_scores):
        return 0.0, 1.0
    cumulative_people = np.cumsum(everyone.people[is_drawable][::-1])
    low, high = signed_scores[np.searchsorted(cumulative_people, np.array([0.01, 0.99]) * cumulative_people[-1])]
    padding = (high - low) / 10 if high > low else np.inf
    worst = max(signed_scores[0], low - padding)
    best = min(signed_scores[-1], high + padding)
    lowest, highest = sorted([float(sign * worst), float(sign * best)])
    return lowest, highest
