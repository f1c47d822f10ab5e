"""Measures of the score itself, whatever was decided: how well it ranks, and whether it satisfies equalized odds."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from fairops.core.audit.sample import ERROR
from fairops.core.bounds import Interval, add_margin, kolmogorov_margin
from fairops.core.counts import Floats, Levels
from fairops.core.roc import auc, cumulative_share
from fairops.results.audit import Distance
from fairops.results.common import Group

_FEWEST_FOR_DELONG = 20  # people of each label


def compute_auc_interval(levels: Levels, design_effect: float, error: float = ERROR) -> Interval | None:
    """Return a confidence interval for the AUC, or None unless there are people of both labels.

    It is DeLong's, on the logit scale. With few people or no spread it is Hoeffding's, which always holds.
    """
    from scipy.special import expit, logit, ndtri

    area = auc(levels.favorable, levels.unfavorable)
    if area is None:
        return None
    variance = 0.0
    for own, other, mean in (
        (levels.unfavorable, levels.favorable, area),
        (levels.favorable, levels.unfavorable, 1 - area),
    ):
        outranked_by = (np.cumsum(other) - other / 2) / other.sum()
        variance += float((own * (outranked_by - mean) ** 2).sum() / own.sum() ** 2) * design_effect
    fewest = min(levels.favorable.sum(), levels.unfavorable.sum()) / design_effect
    if fewest < _FEWEST_FOR_DELONG or not (variance > 1e-24 and 1e-9 < area < 1 - 1e-9):
        return add_margin(area, kolmogorov_margin(fewest, error))
    margin = ndtri(1 - error / 2) * math.sqrt(variance) / (area * (1 - area))
    return float(expit(logit(area) - margin)), float(expit(logit(area) + margin))


def measure_score_distance(
    groups: Sequence[Group],
    levels: Sequence[Levels],
    label: Literal["favorable", "unfavorable"],
    design_effects: Sequence[float],
) -> Distance:
    """Return the largest Kolmogorov distance between two groups' scores, among people of one label.

    It is the largest gap in TPR, or in FPR, that any one threshold for everyone would have.
    """
    people = [each.favorable if label == "favorable" else each.unfavorable for each in levels]
    compared = [index for index, counts in enumerate(people) if counts.sum() > 0]
    if len(compared) < 2:
        return {"value": None, "interval": None, "lowest": None, "highest": None}
    curves = _AcceptanceCurves([levels[index].worst for index in compared], [people[index] for index in compared])
    independent_people = [people[index].sum() / design_effects[index] for index in compared]
    margins = np.array([kolmogorov_margin(size, ERROR / (2 * len(compared))) for size in independent_people])
    distance, threshold = curves.find_widest_gap(np.zeros(len(compared)))
    low, _ = curves.find_widest_gap(-margins)
    high, _ = curves.find_widest_gap(margins)
    accepted_shares = [
        people[index][levels[index].worst >= threshold].sum() / people[index].sum() for index in compared
    ]
    return {
        "value": distance,
        "interval": [max(low, 0.0), min(high, 1.0)],
        "lowest": groups[compared[int(np.argmin(accepted_shares))]],
        "highest": groups[compared[int(np.argmax(accepted_shares))]],
    }


class _AcceptanceCurves:
    """Every group's accepted share as a common threshold falls.

    Each is a rising step function. So one sort of all their steps, best score first, gives the highest and the lowest
    share at every threshold.
    """

    def __init__(self, signed_scores: Sequence[Floats], people: Sequence[Floats]) -> None:
        step_scores = [scores[counts > 0] for scores, counts in zip(signed_scores, people, strict=True)]
        shares = [cumulative_share(counts[counts > 0]) for counts in people]
        all_scores = np.concatenate(step_scores)
        order = np.argsort(-all_scores, kind="stable")
        # For each step: its score, its group, and that group's share before and after it.
        self._signed_scores = all_scores[order]
        self._group = np.repeat(np.arange(len(step_scores)), [len(scores) for scores in step_scores])[order]
        self._share_before = np.concatenate([each[:-1] for each in shares])[order]
        self._share_after = np.concatenate([each[1:] for each in shares])[order]
        # A threshold cannot separate equal scores, so it can stop only at the last step of each score.
        self._last_of_score = np.flatnonzero(np.r_[self._signed_scores[1:] < self._signed_scores[:-1], True])

    def find_widest_gap(self, margins: Floats) -> tuple[float, float]:
        """Return the widest gap between the groups' shares, and the signed score at which it occurs.

        A gap is the highest of the shares plus their `margins`, less the lowest of the shares less their margins.
        """
        step_margins = margins[self._group]
        highest = np.maximum(np.maximum.accumulate(self._share_after + step_margins), margins.max())
        # A group's share is the one before its next step, or 1 after its last. So the lowest is among the later steps.
        before_next_step = np.r_[(self._share_before - step_margins)[1:], 1 - margins.max()]
        lowest = np.minimum.accumulate(before_next_step[::-1])[::-1]
        gaps = (highest - lowest)[self._last_of_score]
        return float(gaps.max()), float(self._signed_scores[self._last_of_score[gaps.argmax()]])
