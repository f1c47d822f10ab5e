"""A group's ROC curve, and the polygon of rates that rules can reach on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairops.core.counts import Floats, Indexes, Levels


@dataclass(frozen=True)
class Curve:
    """One group's ROC curve. Point k accepts the k best levels: from no one at 0 to everyone at len(curve)."""

    levels: Levels
    favorable: Floats  # by level, weighted by inverse propensity, as is the next
    unfavorable: Floats
    unobservable: Levels  # people at scores that the fit leaves out, who still count towards selection

    @classmethod
    def of(cls, levels: Levels) -> "Curve":
        """Build the curve from the levels that have labelled people and that the fit does not leave out."""
        usable = levels.labelled * levels.inverse_propensity > 0
        observed = levels if usable.all() else levels.take(usable)
        return cls(
            levels=observed,
            favorable=observed.favorable * observed.inverse_propensity,
            unfavorable=observed.unfavorable * observed.inverse_propensity,
            unobservable=levels.take(levels.inverse_propensity == 0),
        )

    def __len__(self) -> int:
        return len(self.levels)

    @cached_property
    def people(self) -> Floats:
        return self.favorable + self.unfavorable

    @cached_property
    def totals(self) -> tuple[float, float]:
        """The number of favorable people, and of unfavorable people."""
        return float(self.favorable.sum()), float(self.unfavorable.sum())

    @cached_property
    def tpr(self) -> Floats:
        """The true positive rate at each point."""
        return cumulative_share(self.favorable)

    @cached_property
    def fpr(self) -> Floats:
        """The false positive rate at each point."""
        return cumulative_share(self.unfavorable)

    @cached_property
    def hull(self) -> Indexes:
        """The points at the corners of the convex hull, above and below the curve. Mixtures of thresholds fill it."""
        return np.union1d(upper_hull(self.fpr, self.tpr), upper_hull(self.tpr, self.fpr))

    def count_randomized(self, probabilities: Floats) -> float:
        """Return how many people a coin decides, given each level's probability of acceptance."""
        return float(self.people[(probabilities > 0) & (probabilities < 1)].sum())


def cumulative_share(people: Floats) -> Floats:
    """Return the running share of the people, from a leading 0 to exactly 1; all zeros where there is nobody."""
    running: Floats = np.r_[0.0, np.cumsum(people)]
    return running / running[-1] if running[-1] > 0 else running


def auc(favorable: Floats, unfavorable: Floats) -> float | None:
    """Return the probability that a favorable person outranks an unfavorable one, a tie counting half.

    The arrays hold people by level, best first. The result is None unless both kinds of people exist.
    """
    if not (favorable.sum() > 0 and unfavorable.sum() > 0):
        return None
    return float(np.trapezoid(cumulative_share(favorable), cumulative_share(unfavorable)))


def upper_hull(x: Floats, y: Floats) -> Indexes:
    """Return the indexes of the corners of the upper convex hull, for points whose x and y never fall.

    Of a run of equal points, only the first can be a corner.
    """
    kept = np.flatnonzero(np.r_[True, (np.diff(x) > 0) | (np.diff(y) > 0)])
    while len(kept) > 2:
        # A point with no right turn is on or under its neighbours' chord, so all can go at once.
        dx, dy = np.diff(x[kept]), np.diff(y[kept])
        corners = kept[np.r_[True, dy[:-1] * dx[1:] > dy[1:] * dx[:-1], True]]
        stalled = len(corners) > 0.9 * len(kept)
        kept = corners
        if stalled:
            break
    # The passes above are fast while they drop many points. Andrew's monotone chain finishes the job.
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
