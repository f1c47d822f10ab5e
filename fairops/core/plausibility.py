"""Counts that contradict what the configuration says of them."""

import math
from dataclasses import dataclass

import numpy as np

from fairops.core.counts import Counts, Floats
from fairops.core.roc import auc
from fairops.errors import Refused

_SIGNIFICANT = 4.0  # standard errors
_MATERIAL_COVERAGE = 0.1


@dataclass(frozen=True)
class Ranking:
    auc: float
    standard_errors: float  # by which the AUC is above one half

    @property
    def is_backward(self) -> bool:
        return self.standard_errors < -_SIGNIFICANT


def rank_within_groups(counts: Counts) -> Ranking | None:
    """Return how well the score ranks within groups, where base rates cannot fake or hide it (van Elteren's test)."""
    lead = weight = 0.0
    for group, levels in enumerate(counts.levels):
        clustered = counts.design_effect(group)
        if (area := auc(levels.favorable, levels.unfavorable)) is not None:
            favorable, unfavorable = levels.favorable.sum() / clustered, levels.unfavorable.sum() / clustered
            size = favorable * unfavorable / (favorable + unfavorable + 1)
            lead += size * (area - 0.5)
            weight += size
    return Ranking(float(0.5 + lead / weight), float(lead / math.sqrt(weight / 12))) if weight else None


def refuse_backward_score(counts: Counts) -> None:
    ranking = rank_within_groups(counts)
    if ranking and not counts.yes_no and ranking.is_backward:
        raise Refused(
            "backward_score",
            f"The score ranks backwards: within groups its AUC is {ranking.auc:.3f}, "
            "so better scores go with worse outcomes.",
            f"Set scores.higher_is_better = {str(not counts.higher_is_better).lower()}, "
            "or set outcomes.favorable to the label of the good outcome.",
        )


def coverage_spread(people: Floats, labelled: Floats, noise: float = 0.0) -> float:
    """How much label coverage differs between score bands; 0 unless that is both real and material.

    Rows are strata, such as one group on one date, and columns are score bands. Comparing within strata
    keeps dates that simply lack outcomes from looking like a dependence on the score.
    """
    size = people.sum(axis=1, keepdims=True)
    coverage = np.divide(labelled.sum(axis=1, keepdims=True), size, out=0 * size, where=size > 0)
    mixed = ((coverage > 0) & (coverage < 1)).ravel()
    people, labelled, size, coverage = people[mixed], labelled[mixed], size[mixed], coverage[mixed]
    excess = (labelled - people * coverage).sum(axis=0)
    variance = (people * (1 - people / size) * coverage * (1 - coverage)).sum(axis=0)
    real = np.abs(excess) > _SIGNIFICANT * np.sqrt(variance + 4 * len(people) * noise**2) + 1 + len(people) * noise
    if not real.any():
        return 0.0
    shift = np.r_[excess[real] / people.sum(axis=0)[real], 0.0]
    spread = float(shift.max() - shift.min())
    return spread if spread > _MATERIAL_COVERAGE else 0.0


def selective_labels(spread: float) -> Refused:
    return Refused(
        "selective_labels",
        f'outcomes.observed_for is "everyone", but the share of people with a label differs by {spread:.0%} '
        "between score bands of the same group and date.",
        'Set observed_for = "accepted" if only accepted people get an outcome, or raise '
        "matures_after_days if some outcomes arrive sooner than others.",
    )
