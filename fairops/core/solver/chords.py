"""Reaching given rates while randomizing the fewest people (figure 4 of Hardt, Price and Srebro).

Drawing one of two thresholds at random gives rates on the chord between their points of the ROC curve, and a coin
decides the people between the two. A point inside the hull lies on many chords, and some span far fewer people.
"""

import numpy as np

from fairops.core.counts import Floats, Indexes
from fairops.core.roc import Curve

_CLOSE = 2e-9  # in rate; far below one person in a hundred million


def mix_thresholds(level_count: int, points: Indexes, weights: Floats) -> Floats:
    """Return each level's probability of acceptance when the thresholds at `points` are mixed with these weights."""
    kept = np.where(weights > _CLOSE, weights, 0.0)
    # A level is accepted by every threshold whose point lies beyond it.
    remaining = np.cumsum(np.bincount(points, kept, minlength=level_count + 1)[::-1])[::-1]
    probabilities: Floats = remaining[1:] / remaining[0]
    return probabilities


def minimize_randomization(curve: Curve, probabilities: Floats) -> Floats:
    """Return monotone probabilities with the same TPR and FPR, and the fewest people strictly between 0 and 1."""
    if not curve.count_randomized(probabilities):
        return probabilities
    target = _compute_rates(curve, probabilities)
    # From here on, the origin is the target.
    x, y = curve.fpr - target[0], curve.tpr - target[1]
    mixture = _find_mixture_on_curve(x, y)
    if mixture is None:
        mixture = _find_shortest_chord(curve, x, y)
    if mixture is None:
        return probabilities
    candidate = mix_thresholds(len(curve), *mixture)
    has_same_rates = np.abs(_compute_rates(curve, candidate) - target).max() <= 5 * _CLOSE
    return min(candidate, probabilities, key=curve.count_randomized) if has_same_rates else probabilities


def _compute_rates(curve: Curve, probabilities: Floats) -> Floats:
    """Return the FPR and the TPR, in that order, under these probabilities."""
    return np.array([(np.diff(curve.fpr) * probabilities).sum(), (np.diff(curve.tpr) * probabilities).sum()])


def _find_mixture_on_curve(x: Floats, y: Floats) -> tuple[Indexes, Floats] | None:
    """Return the points and weights that reach the origin, if the curve (x, y) passes through it, and otherwise None.

    That is one threshold, or the two on either side of one level.
    """
    along = x + y  # rises along the curve, so it can be searched
    end = int(np.clip(np.searchsorted(along, 0.0), 1, len(along) - 1))
    for point in (end - 1, end):
        if max(abs(x[point]), abs(y[point])) <= _CLOSE:
            return np.array([point]), np.ones(1)
    share = -along[end - 1] / (along[end] - along[end - 1])
    if abs(x[end - 1] + share * (x[end] - x[end - 1])) > _CLOSE:
        return None
    return np.array([end - 1, end]), np.array([1 - share, share])


def _find_shortest_chord(curve: Curve, x: Floats, y: Floats) -> tuple[Indexes, Floats] | None:
    """Return the points and weights of the chord through the origin that spans the fewest people, or None.

    A stretch of the curve has such a chord exactly when it turns half a circle around the origin. The chord starts at
    a point, and ends inside a level, so it mixes three thresholds.
    """
    if np.interp(0.0, x + y, y - x) < 0:
        x, y = y, x  # the curve passes on the other side; mirror it
    # Clockwise from straight down. The cut lies in the quadrant that the curve never enters.
    angle = np.arctan2(-x - y, x - y) % (2 * np.pi)
    starts = np.flatnonzero((x <= _CLOSE) & (y <= _CLOSE))
    ends = np.searchsorted(np.maximum.accumulate(angle), angle[starts] + np.pi - _CLOSE)
    starts, ends = starts[ends < len(x)], ends[ends < len(x)]
    if not len(starts):
        return None
    people_above = np.r_[0.0, np.cumsum(curve.people)]
    best = np.argmin(people_above[ends] - people_above[starts])
    start, end = starts[best], ends[best]
    # The line from the start through the origin leaves the curve inside the last level.
    # These cross products say how far each end of that level is to the side of the line.
    before = x[start] * y[end - 1] - y[start] * x[end - 1]
    after = x[start] * y[end] - y[start] * x[end]
    share = float(np.clip(before / (before - after), 0, 1)) if before != after else 1.0
    along = x + y
    far = along[end - 1] + share * (along[end] - along[end - 1])
    far_weight = -along[start] / (far - along[start])
    return np.array([start, end - 1, end]), np.array([1 - far_weight, far_weight * (1 - share), far_weight * share])
