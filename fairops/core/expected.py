"""What a rule does on counts: its rates, their gaps, and its loss."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Floats
from fairops.core.predictor import Rule
from fairops.core.roc import Curve
from fairops.criteria import RATES, Rate


def compute_probabilities(rule: Rule, signed_scores: Floats, sign: float) -> Floats:
    """The rule's probability at each level of counts."""
    thresholds = np.array([sign * step.threshold for step in rule.steps])
    odds = np.array([*(step.probability for step in rule.steps), rule.otherwise])
    return odds[np.searchsorted(-thresholds, -signed_scores, side="left")]


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None


def gap(rates: Iterable[float | None]) -> float | None:
    defined = [rate for rate in rates if rate is not None]
    return max(defined) - min(defined) if defined else None


@dataclass(frozen=True)
class ExpectedCounts:
    """Expected people under a rule."""

    favorable: float
    unfavorable: float
    accepted_favorable: float
    accepted_unfavorable: float
    randomized: float
    unobservable: float
    accepted_unobservable: float

    @classmethod
    def of(cls, curve: Curve, rule: Rule, sign: float) -> "ExpectedCounts":
        odds, unseen = compute_probabilities(rule, curve.levels.worst, sign), curve.unobservable.people
        return cls(
            *curve.totals,
            float((curve.favorable * odds).sum()),
            float((curve.unfavorable * odds).sum()),
            curve.randomized(odds),
            float(unseen.sum()),
            float((unseen * compute_probabilities(rule, curve.unobservable.worst, sign)).sum()),
        )

    @classmethod
    def total(cls, parts: Sequence["ExpectedCounts"]) -> "ExpectedCounts":
        return cls(*(sum(column) for column in zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def people(self) -> float:
        return self.favorable + self.unfavorable

    @property
    def selected(self) -> float:
        """Selection needs no outcome, so it is a share of everyone."""
        accepted = self.accepted_favorable + self.accepted_unfavorable + self.accepted_unobservable
        return accepted / (self.people + self.unobservable)

    def rate(self, kind: Rate) -> float | None:
        if kind == "tpr":
            return share(self.accepted_favorable, self.favorable)
        if kind == "fpr":
            return share(self.accepted_unfavorable, self.unfavorable)
        return self.selected if self.people + self.unobservable else None

    def cost(self, settings: FitSettings) -> float:
        missed = self.favorable - self.accepted_favorable
        return settings.false_positive_cost * self.accepted_unfavorable + settings.false_negative_cost * missed

    def profit(self, settings: FitSettings) -> float:
        """The cost saved against rejecting everyone."""
        return settings.false_negative_cost * self.favorable - self.cost(settings)


def expect_counts(curves: Sequence[Curve], rules: Sequence[Rule], sign: float) -> list[ExpectedCounts]:
    return [ExpectedCounts.of(curve, rule, sign) for curve, rule in zip(curves, rules, strict=True)]


def gaps_of(groups: Sequence[ExpectedCounts]) -> dict[Rate, float | None]:
    return {kind: gap(tally.rate(kind) for tally in groups) for kind in RATES}


def loss_of(groups: Sequence[ExpectedCounts], settings: FitSettings) -> float:
    total = ExpectedCounts.total(groups)
    return total.cost(settings) / total.people
