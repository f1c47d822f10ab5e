"""Testing whether having a label depends on the decision or the score."""

from fairops.core.audit.sample import ACCEPTED, DECLINED, HELD
from fairops.core.counts import IMMATURE, UNLABELLED, Floats
from fairops.core.plausibility import measure_coverage_spread
from fairops.results.audit import Labels


def classify_labels(decisions: Floats, bands: Floats, accepted_only: bool) -> Labels:
    """Return whether the labels speak for everyone ("usable"), or else why they do not.

    `decisions` is people by stratum, decision and label, and `bands` is people by stratum, band of score and label.
    """
    total = decisions.sum(axis=0)
    labelled = total[:, :UNLABELLED].sum(axis=1)
    if not labelled.any():
        return "immature" if total[:, IMMATURE].any() and not total[:, UNLABELLED].any() else "none"
    if accepted_only:
        return "accepted_only"
    # With no outcome on one side of the decision, every rate would be 0 or 1, however few people are on that side.
    one_sided = any(total[side, UNLABELLED] and not labelled[side] for side in (DECLINED, ACCEPTED))
    spreads = (
        measure_coverage_spread(table[..., :IMMATURE].sum(axis=2), table[..., :UNLABELLED].sum(axis=2))
        for table in (decisions[:, :HELD], bands)
    )
    return "selective" if one_sided or any(spreads) else "usable"
