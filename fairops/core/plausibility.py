"""Checks for counts that contradict the configuration: a score that ranks backwards, or labels that depend on it."""

import math
from dataclasses import dataclass

import numpy as np

from fairops.core.counts import Counts, Floats
from fairops.core.roc import auc
from fairops.errors import Refused

_SIGNIFICANT = 4.0  # standard errors
_MATERIAL_COVERAGE = 0.1  # a smaller difference in the share of people with a label is ignored


@dataclass(frozen=True)
class Ranking:
    """How well the score ranks favorable people above unfavorable ones, within groups."""

    auc: float
    standard_errors: float  # by which the AUC is above one half

    @property
    def is_backward(self) -> bool:
        """Whether better scores go with worse outcomes, by more than chance explains."""
        return self.standard_errors < -_SIGNIFICANT


def rank_within_groups(counts: Counts) -> Ranking | None:
    """Return how well the score ranks within groups, where base rates cannot fake or hide it (van Elteren's test)."""
    weighted_excess = total_weight = 0.0
    for group, levels in enumerate(counts.levels):
        design_effect = counts.design_effect(group)
        area = auc(levels.favorable, levels.unfavorable)
        if area is not None:
            favorable = levels.favorable.sum() / design_effect
            unfavorable = levels.unfavorable.sum() / design_effect
            weight = favorable * unfavorable / (favorable + unfavorable + 1)
            weighted_excess += weight * (area - 0.5)
            total_weight += weight
    if not total_weight:
        return None
    return Ranking(
        auc=float(0.5 + weighted_excess / total_weight),
        standard_errors=float(weighted_excess / math.sqrt(total_weight / 12)),
    )


def refuse_backward_score(counts: Counts) -> None:
    """Raise Refused if the score ranks backwards. A yes/no prediction may, because a rule can flip it."""
    ranking = rank_within_groups(counts)
    if ranking and not counts.yes_no and ranking.is_backward:
        raise Refused(
            "backward_score",
            f"The score ranks backwards: within groups its AUC is {ranking.auc:.3f}, "
            "so better scores go with worse outcomes.",
            f"Set scores.higher_is_better = {str(not counts.higher_is_better).lower()}, "
            "or set outcomes.favorable to the label of the good outcome.",
        )


def measure_coverage_spread(people: Floats, labelled: Floats, noise: float = 0.0) -> float:
    """Return how much the share of people with a label differs between score bands; 0 unless significant and material.

    Rows are strata, such as one group on one date, and columns are score bands. Comparing within strata
    keeps dates that simply lack outcomes from looking like a dependence on the score. `noise` is the scale of the
    privacy noise on each count.
    """
    size = people.sum(axis=1, keepdims=True)
    coverage = np.divide(labelled.sum(axis=1, keepdims=True), size, out=0 * size, where=size > 0)
    # A stratum in which everyone or no one has a label says nothing about the score.
    mixed = ((coverage > 0) & (coverage < 1)).ravel()
    people, labelled, size, coverage = (array[mixed] for array in (people, labelled, size, coverage))
    # For each band: its labels beyond those expected if coverage did not depend on the score, and their variance.
    excess = (labelled - people * coverage).sum(axis=0)
    variance = (people * (1 - people / size) * coverage * (1 - coverage)).sum(axis=0)
    significant = (
        np.abs(excess) > _SIGNIFICANT * np.sqrt(variance + 4 * len(people) * noise**2) + 1 + len(people) * noise
    )
    if not significant.any():
        return 0.0
    shift = np.r_[excess[significant] / people.sum(axis=0)[significant], 0.0]
    spread = float(shift.max() - shift.min())
    return spread if spread > _MATERIAL_COVERAGE else 0.0


def build_selective_labels_error(spread: float) -> Refused:
    """Return the error for labels that depend on the score, although everyone is said to get one."""
    return Refused(
        "selective_labels",
        f'outcomes.observed_for is "everyone", but the share of people with a label differs by {spread:.0%} '
        "between score bands of the same group and date.",
        'Set observed_for = "accepted" if only accepted people get an outcome, or raise '
        "matures_after_days if some outcomes arrive sooner than others.",
    )
