"""Confidence bounds: how far a rule's rates in the population can be from its rates on the counts.

For a monotone rule the error in a rate is at most the Kolmogorov distance between sample and population.
The Dvoretzky-Kiefer-Wolfowitz inequality bounds that distance for all rules at once, so the bound
holds although the rule was chosen on the same data.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from fairops.core.counts import Counts, Floats
from fairops.core.roc import Curve
from fairops.criteria import Rate

CONFIDENCE = 0.95
Interval = tuple[float, float]


def kolmogorov_margin(people: float, error: float) -> float:
    """Return the Kolmogorov distance that a sample of this size exceeds with probability at most `error`."""
    return math.sqrt(math.log(2 / error) / (2 * people)) if people > 0 else math.inf


def effective_sample_size(people: Floats, inverse_propensity: Floats) -> float:
    """Return Kish's effective sample size: how many people of equal weight these reweighted people are worth."""
    sum_of_squares = (people * inverse_propensity**2).sum()
    return float((people * inverse_propensity).sum() ** 2 / sum_of_squares) if sum_of_squares > 0 else 0.0


def compute_rate_margin(counts: Counts, group: int, curve: Curve, kind: Rate) -> float:
    """Return how far one group's rate in the population can be from its rate on the counts, at CONFIDENCE.

    The margins hold for all groups' TPR and FPR together, and separately for all selection rates.
    """
    levels = curve.levels
    people = {"tpr": levels.favorable, "fpr": levels.unfavorable, "selection_rate": levels.labelled}[kind]
    # The chance of error is split evenly among the rates that must hold together (Bonferroni).
    rate_count = len(counts.levels) * (1 if kind == "selection_rate" else 2)
    error = (1 - CONFIDENCE) / rate_count
    independent_people = effective_sample_size(people, levels.inverse_propensity) / counts.design_effect(group)
    margin = kolmogorov_margin(independent_people, error)
    if counts.noise and people.sum() > 0:
        # Clipping at zero biases each noisy count by up to half the noise scale; the rest averages out.
        noisy_counts = len(curve) * (2 if kind == "selection_rate" else 1)
        margin += counts.noise * (noisy_counts / 2 + 2 * math.sqrt(noisy_counts * math.log(2 / error))) / people.sum()
    return margin


def add_margin(rate: float, margin: float) -> Interval:
    """Return the interval from `rate - margin` to `rate + margin`, clipped to between 0 and 1."""
    return max(rate - margin, 0.0), min(rate + margin, 1.0)


def bound_share_with_missing(part: float, rest: float, more_part: float, more_rest: float) -> Interval | None:
    """Return the least and greatest value of part / (part + rest), whatever the missing labels are (Manski's bounds).

    Up to `more_part` unlabelled people may belong to the part, and up to `more_rest` to the rest. The result is None if
    nobody can belong to either.
    """
    if not part + rest + more_part + more_rest > 0:
        return None
    lowest = part / (part + rest + more_rest) if part else 0.0
    highest = (part + more_part) / (part + more_part + rest) if rest else 1.0
    return float(lowest), float(highest)


def bound_gap(intervals: Sequence[Interval]) -> Interval:
    """Return the least and the greatest gap among rates that each lie in their interval."""
    if len(intervals) < 2:
        return 0.0, 0.0
    low, high = np.array(intervals).T
    widest = high[:, None] - low[None, :]
    np.fill_diagonal(widest, 0.0)
    return max(float(low.max() - high.min()), 0.0), float(widest.max())


def compute_wilson_interval(part: float, whole: float, error: float) -> Interval:
    """Return Wilson's interval, with a continuity correction, for the share `part / whole`.

    It misses the true share with a probability of about `error` or less.
    """
    z = NormalDist().inv_cdf(1 - error / 2)

    def find_end(side: int) -> float:
        corrected = min(max(part + side / 2, 0.0), whole)
        spread = z * math.sqrt(corrected * (whole - corrected) / max(whole, 1e-300) + z**2 / 4)
        return float(min(max((corrected + z**2 / 2 + side * spread) / (whole + z**2), 0.0), 1.0))

    return find_end(-1), find_end(1)


def compute_wilson_intervals(parts: Floats, wholes: Floats, error: float) -> list[Interval]:
    """Return `compute_wilson_interval` for each share `parts / wholes`."""
    return [compute_wilson_interval(part, whole, error) for part, whole in zip(parts, wholes, strict=True)]
