"""Finds the cut-offs that no other beats on both loss and disparity."""

import math
from collections import defaultdict
from collections.abc import Sequence

from fairops.config.settings import FitSettings
from fairops.core.alternatives.estimates import RuleEstimates
from fairops.core.alternatives.groups import SearchGroups
from fairops.core.alternatives.rules import CountedRule
from fairops.results.alternatives import FrontierMeasure

Frontier = dict[CountedRule, list[FrontierMeasure]]


def find_frontier(rules: Sequence[CountedRule], groups: SearchGroups, costs: FitSettings) -> Frontier:
    """Return the rules on either frontier, from the least loss up, each with the measures for which it is on one."""
    losses = {}
    disparities: dict[FrontierMeasure, dict[CountedRule, float]] = {"impact_ratio": {}, "tpr_gap": {}}
    for rule in rules:
        estimates = RuleEstimates(rule, groups, costs)
        if loss := estimates.estimate_loss():
            # Rounded, so that the last digits of a sum of weights do not settle a tie.
            losses[rule] = round(loss.value, 12)
            if ratio := estimates.estimate_lowest_impact_ratio():
                # A named reference can fall behind every other group, and that is no further gain.
                disparities["impact_ratio"][rule] = round(max(1 - ratio.value, 0.0), 12)
            if gap := estimates.estimate_tpr_gap():
                disparities["tpr_gap"][rule] = round(gap.value, 12)
    frontier: Frontier = defaultdict(list)
    for measure, disparity in disparities.items():
        least = math.inf
        for rule in sorted(disparity, key=lambda rule: (losses[rule], disparity[rule])):
            if disparity[rule] < least:
                least = disparity[rule]
                frontier[rule].append(measure)
    return {rule: frontier[rule] for rule in sorted(frontier, key=losses.__getitem__)}
