"""Reaching given rates while randomizing the fewest people (the paper's figure 4)."""

import numpy as np

from fairops.core.counts import Floats, Indexes
from fairops.core.roc import Curve

_CLOSE = 2e-9  # in rate; far below one person in a hundred million


def odds_of_mixture(levels: int, points: Indexes, weights: Floats) -> Floats:
    """Each level's probability when threshold `points[i]` is drawn with chance `weights[i]`."""
    kept = np.where(weights > _CLOSE, weights, 0.0)
    remaining = np.cumsum(np.bincount(points, kept, minlength=levels + 1)[::-1])[::-1]
    odds: Floats = remaining[1:] / remaining[0]
    return odds


def narrowest(curve: Curve, odds: Floats) -> Floats:
    """Monotone odds with the same TPR and FPR, and the fewest people strictly between 0 and 1."""
    if not curve.randomized(odds):
        return odds
    target = _rates(curve, odds)
    x, y = curve.fpr - target[0], curve.tpr - target[1]
    mixture = _on_curve(x, y) or _shortest_chord(curve, x, y)
    better = odds if mixture is None else odds_of_mixture(len(curve), *mixture)
    faithful = np.abs(_rates(curve, better) - target).max() <= 5 * _CLOSE
    return min(better, odds, key=curve.randomized) if faithful else odds


def _rates(curve: Curve, odds: Floats) -> Floats:
    return np.array([(np.diff(curve.fpr) * odds).sum(), (np.diff(curve.tpr) * odds).sum()])


def _on_curve(x: Floats, y: Floats) -> tuple[Indexes, Floats] | None:
    """The one level or threshold that reaches the origin, if the curve passes through it."""
    along = x + y
    end = int(np.clip(np.searchsorted(along, 0.0), 1, len(along) - 1))
    for point in (end - 1, end):
        if max(abs(x[point]), abs(y[point])) <= _CLOSE:
            return np.array([point]), np.ones(1)
    share = -along[end - 1] / (along[end] - along[end - 1])
    if abs(x[end - 1] + share * (x[end] - x[end - 1])) > _CLOSE:
        return None
    return np.array([end - 1, end]), np.array([1 - share, share])


def _shortest_chord(curve: Curve, x: Floats, y: Floats) -> tuple[Indexes, Floats] | None:
    """The chord through the origin that spans the fewest people.

    A stretch of the curve has such a chord exactly when it turns half a circle around the origin.
    """
    if np.interp(0.0, x + y, y - x) < 0:
        x, y = y, x  # the curve passes on the other side; mirror it
    # Clockwise from straight down. The cut lies in the quadrant that the curve never enters.
    turn = np.arctan2(-x - y, x - y) % (2 * np.pi)
    starts = np.flatnonzero((x <= _CLOSE) & (y <= _CLOSE))
    ends = np.searchsorted(np.maximum.accumulate(turn), turn[starts] + np.pi - _CLOSE)
    starts, ends = starts[ends < len(x)], ends[ends < len(x)]
    if not len(starts):
        return None
    above = np.r_[0.0, np.cumsum(curve.people)]
    best = np.argmin(above[ends] - above[starts])
    start, end = starts[best], ends[best]
    # The line from the start through the origin leaves the curve inside the last level.
    before, after = (x[start] * y[point] - y[start] * x[point] for point in (end - 1, end))
    share = float(np.clip(before / (before - after), 0, 1)) if before != after else 1.0
    along = x + y
    far = along[end - 1] + share * (along[end] - along[end - 1])
    reach = -along[start] / (far - along[start])
    return np.array([start, end - 1, end]), np.array([1 - reach, reach * (1 - share), reach * share])
