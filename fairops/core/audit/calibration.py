"""Measuring calibration: whether a score means the same outcome in every group."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fairops.core.audit.bands import SMALLEST_BAND, find_publishable_starts, list_band_ends
from fairops.core.audit.rates import list_ends
from fairops.core.audit.sample import LabelStatus, Sample, as_headcount, compute_share_interval
from fairops.core.counts import FAVORABLE, IMMATURE, UNFAVORABLE, UNLABELLED, Floats
from fairops.core.expected import compute_share
from fairops.results.audit import Calibration, ScoreBand
from fairops.results.common import Group

NO_CALIBRATION: Calibration = {
    "calibration": None,
    "calibration_interval": None,
    "calibration_error": None,
    "calibration_error_interval": None,
}


@dataclass(frozen=True)
class ScoreScale:
    """The bands of score that all groups share, and the counts of everyone in them."""

    edges: list[float]  # rising signed scores
    sign: float  # -1 where a lower score is better, and otherwise 1
    probabilities: bool  # every score lies from 0 to 1
    everyone: Floats  # by band and label


def measure_calibration(sample: Sample, scale: ScoreScale) -> Calibration:
    """Return how far a group's share of favorable outcomes is from what its scores would suggest.

    `calibration` is that share less the share among everyone with like scores. `calibration_error` is that share less
    the mean predicted probability, and is measured only where scores are probabilities.
    """
    labelled = sample.bands[:, :UNLABELLED].sum(axis=1)
    favorable, total = float(sample.bands[:, FAVORABLE].sum()), float(labelled.sum())
    interval = compute_share_interval(favorable, total, sample.design_effect)
    calibration = NO_CALIBRATION.copy()
    # In a tiny group, an average score would be next to somebody's own.
    if total < SMALLEST_BAND * sample.design_effect or interval is None:
        return calibration
    everyone_labelled = scale.everyone[:, :UNLABELLED].sum(axis=1)
    # Where outcomes are withheld, a band may have nobody left to compare with.
    if everyone_labelled[labelled > 0].all():
        overall_rate_by_band = scale.everyone[:, FAVORABLE] / np.maximum(everyone_labelled, 1e-300)
        expected_rate = float(labelled @ overall_rate_by_band) / total
        calibration["calibration"] = favorable / total - expected_rate
        calibration["calibration_interval"] = [end - expected_rate for end in interval]
    if scale.probabilities:
        predicted = _compute_predicted_rate(float(sample.predicted.sum()), total, scale)
        calibration["calibration_error"] = favorable / total - predicted
        calibration["calibration_error_interval"] = [end - predicted for end in interval]
    return calibration


def measure_score_bands(group: Group, sample: Sample, scale: ScoreScale, label_status: LabelStatus) -> list[ScoreBand]:
    """Return a group's people and outcomes by band of score, worst first, in bands that are large enough to publish."""
    starts = find_publishable_starts(sample.bands / sample.design_effect, sample.levels, scale.edges)
    people, score_sums = np.add.reduceat(sample.bands, starts), np.add.reduceat(sample.predicted, starts)
    if not people.any():
        return []
    bands: list[ScoreBand] = []
    ends = pairwise(list_band_ends(starts, scale.edges, scale.sign))
    for (threshold, until), by_label, score_sum in zip(ends, people, score_sums, strict=True):
        labelled = by_label[:UNLABELLED].sum() if label_status.labels == "usable" else 0.0
        has_mean = scale.probabilities and labelled >= SMALLEST_BAND * sample.design_effect
        bands.append(
            {
                "group": group,
                "threshold": threshold,
                "until": until,
                "unfavorable": as_headcount(by_label[UNFAVORABLE]),
                "favorable": as_headcount(by_label[FAVORABLE]),
                "unlabelled": as_headcount(by_label[UNLABELLED]),
                "immature": as_headcount(by_label[IMMATURE]),
                "outcome_rate": compute_share(by_label[FAVORABLE], labelled),
                "outcome_rate_interval": list_ends(
                    compute_share_interval(by_label[FAVORABLE], labelled, sample.design_effect)
                ),
                "predicted_rate": _compute_predicted_rate(score_sum, labelled, scale) if has_mean else None,
            }
        )
    return bands


def _compute_predicted_rate(score_sum: float, people: float, scale: ScoreScale) -> float:
    """Return the mean predicted probability of the favorable outcome.

    Where lower is better, a score is the probability of the unfavorable outcome.
    """
    mean = float(score_sum / people)
    return round(mean if scale.sign > 0 else 1 - mean, 6)
