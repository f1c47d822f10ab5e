"""The score itself, whatever was decided: how well it ranks, and whether it satisfies equalized odds."""

import math
from collections.abc import Sequence

import numpy as np

from fairops.core.audit.sample import ERROR
from fairops.core.bounds import Interval, add_margin, kolmogorov_margin
from fairops.core.counts import Floats, Levels
from fairops.core.groups import Group
from fairops.core.roc import auc, cumulative_share
from fairops.results.audit import Distance

_FEWEST_FOR_DELONG = 20  # people of each label


def auc_interval(levels: Levels, effect: float, error: float = ERROR) -> Interval | None:
    """DeLong's, on the logit scale. With few people or no spread, Hoeffding's, which always holds."""
    from scipy.special import expit, logit, ndtri

    if (area := auc(levels.favorable, levels.unfavorable)) is None:
        return None
    variance = 0.0
    for own, other, mean in (
        (levels.unfavorable, levels.favorable, area),
        (levels.favorable, levels.unfavorable, 1 - area),
    ):
        outranked_by = (np.cumsum(other) - other / 2) / other.sum()
        variance += float((own * (outranked_by - mean) ** 2).sum() / own.sum() ** 2) * effect
    fewest = min(levels.favorable.sum(), levels.unfavorable.sum()) / effect
    if fewest < _FEWEST_FOR_DELONG or not (variance > 1e-24 and 1e-9 < area < 1 - 1e-9):
        return add_margin(area, kolmogorov_margin(fewest, error))
    margin = ndtri(1 - error / 2) * math.sqrt(variance) / (area * (1 - area))
    return float(expit(logit(area) - margin)), float(expit(logit(area) + margin))


def score_distance(groups: Sequence[Group], levels: Sequence[Levels], label: str, effects: Sequence[float]) -> Distance:
    """The largest Kolmogorov distance between two groups' scores, among people of one label.

    It is the largest gap in TPR, or in FPR, that any one threshold for everyone would have.
    """
    having = [index for index, each in enumerate(levels) if getattr(each, label).sum() > 0]
    if len(having) < 2:
        return {"value": None, "interval": None, "lowest": None, "highest": None}
    people = [getattr(levels[index], label) for index in having]
    curves = _Staircases([levels[index].worst for index in having], people)
    sizes = [each.sum() / effects[index] for index, each in zip(having, people, strict=True)]
    margins = np.array([kolmogorov_margin(size, ERROR / (2 * len(having))) for size in sizes])
    value, signed_score = curves.widest(0 * margins)
    there = [
        each[levels[index].worst >= signed_score].sum() / each.sum() for index, each in zip(having, people, strict=True)
    ]
    return {
        "value": value,
        "interval": [max(curves.widest(-margins)[0], 0.0), min(curves.widest(margins)[0], 1.0)],
        "lowest": groups[having[int(np.argmin(there))]],
        "highest": groups[having[int(np.argmax(there))]],
    }


class _Staircases:
    """Every group's accepted share as a threshold falls. All of them rise, so one sort gives their envelopes."""

    def __init__(self, signed_scores: Sequence[Floats], people: Sequence[Floats]) -> None:
        steps = [
            (signed_score[count > 0], count[count > 0])
            for signed_score, count in zip(signed_scores, people, strict=True)
        ]
        shares = [cumulative_share(count) for _, count in steps]
        joint = np.concatenate([signed_score for signed_score, _ in steps])
        order = np.argsort(-joint, kind="stable")
        self._signed_scores = joint[order]
        self._group = np.repeat(np.arange(len(steps)), [len(signed_score) for signed_score, _ in steps])[order]
        self._before = np.concatenate([each[:-1] for each in shares])[order]
        self._after = np.concatenate([each[1:] for each in shares])[order]
        self._whole_ties = np.flatnonzero(np.r_[self._signed_scores[1:] < self._signed_scores[:-1], True])

    def widest(self, margins: Floats) -> tuple[float, float]:
        """The most that the top share plus its margin exceeds the bottom one less its margin, and where."""
        own = margins[self._group]
        top = np.maximum(np.maximum.accumulate(self._after + own), margins.max())
        waiting = np.r_[(self._before - own)[1:], 1 - margins.max()]
        apart = (top - np.minimum.accumulate(waiting[::-1])[::-1])[self._whole_ties]
        return float(apart.max()), float(self._signed_scores[self._whole_ties[apart.argmax()]])
