"""The design effect, which converts a number of counted people to a number of independent ones.

Scoring someone again, or giving their row a sampling weight, adds people to a count and no evidence. The design effect
is how many counted people are worth one independent one. Fits, audits and monitoring all divide by it.
"""

import numpy as np

from fairops.core.counts import Floats


def design_effect(sums: Floats) -> Floats:
    """Return Kish's design effect from sums whose last two axes are cells and then (weight, weight times cluster).

    A row's cluster is its person's whole weight. The cell with the largest ratio counts, because a rate is less
    certain where its rare side, such as the few who were accepted, has the heavy people. Where nobody was counted it
    is 1.
    """
    weights, clustered = sums[..., 0], sums[..., 1]
    ratios = np.divide(clustered, weights, out=np.zeros(weights.shape), where=weights > 0).max(axis=-1, initial=0.0)
    # Sums of floats differ in their last digits from run to run, and a retry must give the same verdicts.
    rounded = [float(f"{ratio:.6g}") or 1.0 for ratio in ratios.ravel()]
    return np.reshape(rounded, ratios.shape)
