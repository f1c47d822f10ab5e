"""Recognizing a trivial rule: one that accepts everyone, accepts no one or ignores the score."""

from collections.abc import Sequence

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Floats
from fairops.core.predictor import Rule
from fairops.core.roc import Curve
from fairops.criteria import CRITERIA
from fairops.results.versions import Trivial

HANDFUL = 0.002  # of the people


def classify_trivial_rule(
    curves: Sequence[Curve], rules: Sequence[Rule], sign: float, settings: FitSettings, single_selection_rate: float
) -> Trivial | None:
    """Return the way in which the groups' rules are trivial, or None if they are not.

    They are trivial if they decide for everyone in the data as a constant probability would, or for all but a handful.
    `single_selection_rate` is that of the best single threshold.
    """
    probabilities, shares = _compute_band_shares(curves, rules, sign)
    median = probabilities[np.searchsorted(np.cumsum(shares), 0.5)]
    # Singling out very few is no fault where the best threshold does so too, or where the settings ask for it.
    most_accepted = settings.max_selection_rate or 1.0
    most_declined = 1 - (settings.min_selection_rate or 0.0)
    smallest_side = min(single_selection_rate, 1 - single_selection_rate, most_accepted, most_declined)
    handful = min(HANDFUL, smallest_side / 20) + 1e-9
    if shares @ np.abs(probabilities - median) > handful:
        return None
    if median <= settings.explore_share + handful:
        return "accepts_no_one"
    if not any(len(curve.unobservable) for curve in curves):
        return "accepts_everyone" if median >= 1 - handful else "ignores_score"
    # The rule still declines the scores that had no outcomes, which is empty only as a claim of parity.
    claims_parity = {"tpr", "fpr"}.intersection(CRITERIA[settings.criterion].equalizes)
    return "accepts_all_seen" if median >= 1 - handful and claims_parity else None


def bound_trivial_loss(curves: Sequence[Curve], settings: FitSettings) -> float:
    """Return a loss per person that no trivial rule without coins gets under, on these curves and within the cap."""
    favorable, unfavorable = np.sum([curve.totals for curve in curves], axis=0)
    observed = favorable + unfavorable
    everyone = observed + sum(curve.unobservable.people.sum() for curve in curves)
    costs = [settings.false_negative_cost * favorable]
    if settings.max_selection_rate is None or settings.max_selection_rate >= (1 - 2 * HANDFUL) * observed / everyone:
        costs.append(settings.false_positive_cost * unfavorable)
    most_saved = (HANDFUL + 1e-9) * max(settings.false_negative_cost, settings.false_positive_cost)
    return float(min(costs) / observed - most_saved)


def _compute_band_shares(curves: Sequence[Curve], rules: Sequence[Rule], sign: float) -> tuple[Floats, Floats]:
    """Return the probability of each band of each group, rising, and each band's share of all people."""
    bands = []
    for rule, curve in zip(rules, curves, strict=True):
        ends = curve.levels.count_reaching([sign * step.threshold for step in rule.steps])
        parts = np.split(curve.people, ends)
        bands += [(band.probability, inside.sum()) for band, inside in zip(rule.bands(), parts, strict=True)]
    probabilities, people = np.array(sorted(bands)).T
    return probabilities, people / people.sum()
