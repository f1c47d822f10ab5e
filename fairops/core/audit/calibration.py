"""Whether a score means the same outcome in every group."""

from dataclasses import dataclass

import numpy as np

from fairops.core.audit.bands import SMALLEST_BAND, band_ends, publishable_starts
from fairops.core.audit.rates import listed_ends
from fairops.core.audit.sample import LabelStatus, Sample, headcount, share_interval
from fairops.core.counts import FAVORABLE, UNLABELLED, Floats
from fairops.core.expected import share
from fairops.values import Result

NO_CALIBRATION: Result = dict.fromkeys(
    ("calibration", "calibration_interval", "calibration_error", "calibration_error_interval")
)


@dataclass(frozen=True)
class Scale:
    """The bands that all groups share, and everyone's people in them."""

    edges: list[float]
    sign: float
    probabilities: bool  # every score lies from 0 to 1
    everyone: Floats  # by band and label


def calibration_of(sample: Sample, scale: Scale) -> Result:
    """The favorable share, less that of everyone with like scores; and less what the scores predict."""
    labelled = sample.bands[:, :UNLABELLED].sum(axis=1)
    favorable, total = float(sample.bands[:, FAVORABLE].sum()), float(labelled.sum())
    # In a tiny group, an average score would be next to somebody's own.
    if total < SMALLEST_BAND * sample.design_effect or not (
        interval := share_interval(favorable, total, sample.design_effect)
    ):
        return dict(NO_CALIBRATION)
    usual = scale.everyone[:, FAVORABLE] / np.maximum(scale.everyone[:, :UNLABELLED].sum(axis=1), 1e-300)
    # Where outcomes are withheld, a band may have nobody left to compare with.
    is_comparable = scale.everyone[labelled > 0, :UNLABELLED].sum(axis=1).all()
    expected = {"calibration": float(labelled @ usual) / total} if is_comparable else {}
    if scale.probabilities:
        expected["calibration_error"] = _predicted(float(sample.predicted.sum()), total, scale)
    row = dict(NO_CALIBRATION)
    for name, rate in expected.items():
        row |= {name: favorable / total - rate, f"{name}_interval": [end - rate for end in interval]}
    return row


def score_bands(sample: Sample, scale: Scale, label_status: LabelStatus) -> list[Result]:
    """The group's people and outcomes by band of score, worst first, as coarse as publishing needs."""
    starts = publishable_starts(sample.bands / sample.design_effect, sample.levels, scale.edges)
    people, predicted = np.add.reduceat(sample.bands, starts), np.add.reduceat(sample.predicted, starts)
    rows = []
    for ends, cells, scores in zip(band_ends(starts, scale.edges, scale.sign), people, predicted, strict=True):
        labelled = cells[:UNLABELLED].sum() if label_status.labels == "usable" else 0.0
        has_mean = scale.probabilities and labelled >= SMALLEST_BAND * sample.design_effect
        rows.append(
            ends
            | dict(zip(("unfavorable", "favorable", "unlabelled", "immature"), map(headcount, cells), strict=True))
            | {
                "outcome_rate": share(cells[FAVORABLE], labelled),
                "outcome_rate_interval": listed_ends(share_interval(cells[FAVORABLE], labelled, sample.design_effect)),
                "predicted_rate": _predicted(scores, labelled, scale) if has_mean else None,
            }
        )
    return rows if people.any() else []


def _predicted(scores: float, people: float, scale: Scale) -> float:
    """Where lower is better, a probability is that of the unfavorable outcome."""
    mean = float(scores / people)
    return round(mean if scale.sign > 0 else 1 - mean, 6)
