"""What a rule is expected to do on counts: its rates, the gaps between groups' rates, and its loss."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Floats
from fairops.core.predictor import Rule
from fairops.core.roc import Curve
from fairops.criteria import RATES, Rate


def compute_probabilities(rule: Rule, signed_scores: Floats, sign: float) -> Floats:
    """Return the rule's probability of acceptance at each signed score."""
    thresholds = np.array([sign * step.threshold for step in rule.steps])
    probabilities = np.array([*(step.probability for step in rule.steps), rule.otherwise])
    return probabilities[np.searchsorted(-thresholds, -signed_scores, side="left")]


def compute_share(part: float, whole: float) -> float | None:
    """Return part / whole, or None if the whole is empty."""
    return float(part / whole) if whole > 0 else None


def compute_gap(rates: Iterable[float | None]) -> float | None:
    """Return the highest rate minus the lowest, ignoring undefined rates. None if no rate is defined."""
    defined = [rate for rate in rates if rate is not None]
    return max(defined) - min(defined) if defined else None


@dataclass(frozen=True)
class ExpectedCounts:
    """The expected numbers of people that a rule accepts, and the totals that they are out of."""

    favorable: float
    unfavorable: float
    accepted_favorable: float
    accepted_unfavorable: float
    randomized: float  # people whose decision a coin makes
    unobservable: float  # people at scores that had no chance of an outcome; not among the favorable or unfavorable
    accepted_unobservable: float

    @classmethod
    def of(cls, curve: Curve, rule: Rule, sign: float) -> "ExpectedCounts":
        """Apply a rule to one group's curve."""
        probabilities = compute_probabilities(rule, curve.levels.worst, sign)
        unobservable = curve.unobservable
        unobservable_probabilities = compute_probabilities(rule, unobservable.worst, sign)
        favorable, unfavorable = curve.totals
        return cls(
            favorable=favorable,
            unfavorable=unfavorable,
            accepted_favorable=float((curve.favorable * probabilities).sum()),
            accepted_unfavorable=float((curve.unfavorable * probabilities).sum()),
            randomized=curve.count_randomized(probabilities),
            unobservable=float(unobservable.people.sum()),
            accepted_unobservable=float((unobservable.people * unobservable_probabilities).sum()),
        )

    @classmethod
    def total(cls, parts: Sequence["ExpectedCounts"]) -> "ExpectedCounts":
        """Add up the expected counts of several groups."""
        return cls(
            favorable=sum(part.favorable for part in parts),
            unfavorable=sum(part.unfavorable for part in parts),
            accepted_favorable=sum(part.accepted_favorable for part in parts),
            accepted_unfavorable=sum(part.accepted_unfavorable for part in parts),
            randomized=sum(part.randomized for part in parts),
            unobservable=sum(part.unobservable for part in parts),
            accepted_unobservable=sum(part.accepted_unobservable for part in parts),
        )

    @property
    def people(self) -> float:
        """The people at scores where outcomes could be seen."""
        return self.favorable + self.unfavorable

    @property
    def selection_rate(self) -> float:
        """The share accepted. Selection needs no outcome, so the unobservable people count too."""
        accepted = self.accepted_favorable + self.accepted_unfavorable + self.accepted_unobservable
        return accepted / (self.people + self.unobservable)

    def compute_rate(self, kind: Rate) -> float | None:
        """Return the TPR, FPR or selection rate, or None if its denominator is empty."""
        if kind == "tpr":
            return compute_share(self.accepted_favorable, self.favorable)
        if kind == "fpr":
            return compute_share(self.accepted_unfavorable, self.unfavorable)
        return self.selection_rate if self.people + self.unobservable else None

    def compute_cost(self, settings: FitSettings) -> float:
        """Return the total cost of the false positives and false negatives."""
        missed = self.favorable - self.accepted_favorable
        return settings.false_positive_cost * self.accepted_unfavorable + settings.false_negative_cost * missed

    def compute_profit(self, settings: FitSettings) -> float:
        """Return the cost saved against rejecting everyone."""
        return settings.false_negative_cost * self.favorable - self.compute_cost(settings)


def expect_counts(curves: Sequence[Curve], rules: Sequence[Rule], sign: float) -> list[ExpectedCounts]:
    """Return the expected counts of each curve under the rule at the same index."""
    return [ExpectedCounts.of(curve, rule, sign) for curve, rule in zip(curves, rules, strict=True)]


def compute_gaps(groups: Sequence[ExpectedCounts]) -> dict[Rate, float | None]:
    """Return, for each kind of rate, the gap between the highest group and the lowest."""
    return {kind: compute_gap(group.compute_rate(kind) for group in groups) for kind in RATES}


def compute_impact_ratio(groups: Sequence[ExpectedCounts], reference: int | None) -> float | None:
    """Return the lowest selection rate over that of the group `reference`, or else the highest. None if that is 0."""
    rates = [group.selection_rate for group in groups]
    return compute_share(min(rates), max(rates) if reference is None else rates[reference])


def compute_loss(groups: Sequence[ExpectedCounts], settings: FitSettings) -> float:
    """Return the expected cost of mistakes per person, over all the groups."""
    total = ExpectedCounts.total(groups)
    return total.compute_cost(settings) / total.people
