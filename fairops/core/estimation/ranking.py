"""The ROC curve and the AUC of an estimated group, from its people by band of score and label."""

import numpy as np

from fairops.core.audit.bands import find_band_indexes
from fairops.core.counts import FAVORABLE, UNFAVORABLE, Floats, Levels
from fairops.core.estimation.counts import Estimate, EstimatedCounts
from fairops.core.estimation.groups import Measure, Row, compute_share_interval
from fairops.core.roc import auc
from fairops.limits import LEAST_CELL
from fairops.results.audit import RocPoint

_IS_FAVORABLE, _IS_UNFAVORABLE = np.eye(4)[FAVORABLE], np.eye(4)[UNFAVORABLE]


def measure_auc_by_band(everyone: Levels, edges: list[float]) -> Floats:
    """Return everyone's AUC inside each band of score, which is 0.5 where it has none."""
    bands = find_band_indexes(everyone, edges)
    areas = [
        auc(everyone.favorable[bands == band], everyone.unfavorable[bands == band]) for band in range(len(edges) + 1)
    ]
    return np.array([0.5 if area is None else area for area in areas])


def measure_auc(row: Row, counts: EstimatedCounts, inside_bands: Floats) -> Measure:
    """Return the AUC from rising bands. Inside each, the score is taken to rank as well as it does for everyone."""
    if reason := row.judge(counts, _IS_FAVORABLE) or row.judge(counts, _IS_UNFAVORABLE):
        return reason
    people = counts.people[row.stated, ..., row.estimated]
    favorable, unfavorable = people[:, FAVORABLE], people[:, UNFAVORABLE]
    # The share of the other label that a favorable person of each band beats, or that beats an unfavorable one.
    beaten = (np.cumsum(unfavorable) - (1 - inside_bands) * unfavorable) / unfavorable.sum()
    beating = 1 - (np.cumsum(favorable) - inside_bands * favorable) / favorable.sum()
    area = float(favorable @ beaten / favorable.sum())
    influence = np.outer(beaten - area, _IS_FAVORABLE) / favorable.sum()
    influence += np.outer(beating - area, _IS_UNFAVORABLE) / unfavorable.sum()
    # Where the labels are wholly apart nobody has any influence, so one more person is taken to be on the wrong side.
    fewest = min(counts.count_independent(row.mark(counts, label)) for label in (_IS_FAVORABLE, _IS_UNFAVORABLE))
    return Estimate(area, row.mark(counts, influence), 1 / fewest**2) if 0 <= area <= 1 else "impossible"


def list_roc_points(row: Row, counts: EstimatedCounts, edges: list[float], sign: float) -> list[RocPoint]:
    """Return the points at the edges between bands. A point is left out if either rate cannot be measured."""
    points: list[RocPoint] = []
    for start in _choose_starts(counts.weighted[row.stated, ..., row.estimated]):
        reaches = (np.arange(len(edges) + 1) >= start)[:, None]
        tpr, fpr = (row.measure_share(counts, reaches, label) for label in (_IS_FAVORABLE, _IS_UNFAVORABLE))
        if isinstance(tpr, Estimate) and isinstance(fpr, Estimate):
            points.append(
                {
                    "group": row.group,
                    "threshold": sign * edges[start - 1] + 0.0,  # adding 0.0 turns -0.0 into 0.0
                    "tpr": tpr.value,
                    "tpr_interval": compute_share_interval(counts, tpr),
                    "fpr": fpr.value,
                    "fpr_interval": compute_share_interval(counts, fpr),
                }
            )
    return points


def _choose_starts(people: Floats) -> list[int]:
    """Return the bands at which a threshold has enough labelled people between it and each of its neighbours."""
    labelled = people[:, [UNFAVORABLE, FAVORABLE]].sum(axis=1)
    starts = [0]
    for band in range(1, len(labelled)):
        if min(labelled[starts[-1] : band].sum(), labelled[band:].sum()) >= LEAST_CELL:
            starts.append(band)
    return starts[1:]
