"""A group's ROC curve, and the polygon of rates that rules can reach on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairops.core.counts import Floats, Indexes, Levels


@dataclass(frozen=True)
class Curve:
    """Point k accepts the k best levels: from no one at 0 to everyone at len(curve)."""

    levels: Levels
    favorable: Floats
    unfavorable: Floats
    unobservable: Levels  # people at scores that the fit leaves out, who still count towards selection

    @classmethod
    def of(cls, levels: Levels) -> "Curve":
        usable = levels.labelled * levels.inverse_propensity > 0
        seen = levels if usable.all() else levels.take(usable)
        return cls(
            seen,
            seen.favorable * seen.inverse_propensity,
            seen.unfavorable * seen.inverse_propensity,
            levels.take(levels.inverse_propensity == 0),
        )

    def __len__(self) -> int:
        return len(self.levels)

    @cached_property
    def people(self) -> Floats:
        return self.favorable + self.unfavorable

    @cached_property
    def totals(self) -> tuple[float, float]:
        return float(self.favorable.sum()), float(self.unfavorable.sum())

    @cached_property
    def tpr(self) -> Floats:
        return cumulative_share(self.favorable)

    @cached_property
    def fpr(self) -> Floats:
        return cumulative_share(self.unfavorable)

    @cached_property
    def hull(self) -> Indexes:
        """The corners of the polygon that mixtures of thresholds fill, above and below the curve."""
        return np.union1d(upper_hull(self.fpr, self.tpr), upper_hull(self.tpr, self.fpr))

    def randomized(self, odds: Floats) -> float:
        """How many people's decision a coin makes."""
        return float(self.people[(odds > 0) & (odds < 1)].sum())


def cumulative_share(people: Floats) -> Floats:
    """From 0 to exactly 1; all zeros where there is nobody."""
    running: Floats = np.r_[0.0, np.cumsum(people)]
    return running / running[-1] if running[-1] > 0 else running


def auc(favorable: Floats, unfavorable: Floats) -> float | None:
    """The chance that a favorable person outranks an unfavorable one, a tie counting half."""
    if not (favorable.sum() > 0 and unfavorable.sum() > 0):
        return None
    return float(np.trapezoid(cumulative_share(favorable), cumulative_share(unfavorable)))


def upper_hull(x: Floats, y: Floats) -> Indexes:
    """Corners of the concave majorant of distinct points whose x and y never fall."""
    kept = np.flatnonzero(np.r_[True, (np.diff(x) > 0) | (np.diff(y) > 0)])
    while len(kept) > 2:
        # A point with no right turn is on or under its neighbours' chord, so all can go at once.
        dx, dy = np.diff(x[kept]), np.diff(y[kept])
        corners = kept[np.r_[True, dy[:-1] * dx[1:] > dy[1:] * dx[:-1], True]]
        stalled = len(corners) > 0.9 * len(kept)
        kept = corners
        if stalled:
            break
    xs, ys = x[kept].tolist(), y[kept].tolist()
    chain: list[int] = []
    for c in range(len(kept)):
        while len(chain) > 1:
            a, b = chain[-2:]
            if (ys[b] - ys[a]) * (xs[c] - xs[b]) > (ys[c] - ys[b]) * (xs[b] - xs[a]):
                break
            chain.pop()
        chain.append(c)
    return kept[chain]
