"""Measuring the selection rate, TPR, FPR and precision of the decisions made, and the gaps between groups."""

from collections.abc import Sequence

from fairops.core.audit.sample import ACCEPTED, DECLINED, ERROR, HELD, LabelStatus, as_headcount, compute_share_interval
from fairops.core.bounds import Interval, bound_gap, bound_share_with_missing
from fairops.core.counts import FAVORABLE, IMMATURE, UNFAVORABLE, UNLABELLED, Floats
from fairops.core.expected import compute_share
from fairops.results.audit import AuditRate, DecisionRates, Gap, RateFigures, get_rate
from fairops.results.common import Ends, Group


def measure_rates(group: Group, decisions: Floats, design_effect: float, label_status: LabelStatus) -> DecisionRates:
    """Return a group's counts and rates, from its people by label and decision. Held people count towards no rate."""
    decided = decisions[:, :HELD]

    def measure(rate: AuditRate, part: float, whole: float) -> RateFigures:
        """Return a rate with its interval. Where the labels are partial, return only its bounds."""
        part, whole = as_headcount(part), as_headcount(whole)
        if can_be_measured(rate, label_status):
            return RateFigures(
                compute_share(part, whole),
                list_ends(compute_share_interval(part, whole, design_effect)),
                None,
                part,
                whole,
            )
        has_some_labels = label_status.labels in ("accepted_only", "selective")
        return RateFigures(None, None, list_ends(_bound_rate(decided, rate)) if has_some_labels else None, part, whole)

    selection = measure("selection_rate", decided[:, ACCEPTED].sum(), decided.sum())
    tpr = measure("tpr", decided[FAVORABLE, ACCEPTED], decided[FAVORABLE].sum())
    fpr = measure("fpr", decided[UNFAVORABLE, ACCEPTED], decided[UNFAVORABLE].sum())
    precision = measure("precision", decided[FAVORABLE, ACCEPTED], decided[:UNLABELLED, ACCEPTED].sum())
    return {
        "group": group,
        "count": selection.whole,
        "selected": selection.part,
        "held": as_headcount(decisions[:, HELD].sum()),
        "favorable": tpr.whole,
        "unfavorable": fpr.whole,
        "unlabelled": as_headcount(decided[UNLABELLED].sum()),
        "immature": as_headcount(decided[IMMATURE].sum()),
        "selected_favorable": tpr.part,
        "selected_unfavorable": fpr.part,
        "selected_labelled": precision.whole,
        "design_effect": design_effect,
        "label_coverage": compute_share(decided[:UNLABELLED].sum(), decided[:IMMATURE].sum()),
        "selection_rate": selection.value,
        "selection_rate_interval": selection.interval,
        "tpr": tpr.value,
        "tpr_interval": tpr.interval,
        "tpr_bounds": tpr.bounds,
        "fpr": fpr.value,
        "fpr_interval": fpr.interval,
        "fpr_bounds": fpr.bounds,
        "precision": precision.value,
        "precision_interval": precision.interval,
        "precision_bounds": precision.bounds,
    }


def measure_rate_gap(rows: Sequence[DecisionRates], rate: AuditRate) -> Gap:
    """Return the highest group's rate less the lowest's.

    Its interval holds for all groups together, since the highest and the lowest are picked after looking.
    """
    figures = [get_rate(row, rate) for row in rows]
    error = ERROR / max(sum(each.value is not None for each in figures), 1)
    values, intervals = [], []
    for row, each in zip(rows, figures, strict=True):
        if each.value is not None:
            values.append((row["group"], each.value))
            intervals.append(compute_share_interval(each.part, each.whole, row["design_effect"] or 1.0, error))
    gap = measure_gap(values, intervals)
    bounds = [(each.bounds[0], each.bounds[1]) for each in figures if each.bounds]
    gap["bounds"] = list_ends(bound_gap(bounds)) if len(bounds) > 1 else None
    return gap


def measure_gap(values: Sequence[tuple[Group, float]], intervals: Sequence[Interval | None]) -> Gap:
    """Return the highest value less the lowest. One group alone has no gap, which is not a gap of zero."""
    if len(values) < 2:
        return {"value": None, "interval": None, "lowest": None, "highest": None, "bounds": None}
    lowest_group, lowest = min(values, key=lambda each: each[1])
    highest_group, highest = max(values, key=lambda each: each[1])
    return {
        "value": highest - lowest,
        "interval": list_ends(bound_gap([each for each in intervals if each])),
        "lowest": lowest_group,
        "highest": highest_group,
        "bounds": None,
    }


def list_ends(interval: Interval | None) -> Ends | None:
    """Return an interval as JSON has it."""
    return [float(end) for end in interval] if interval else None


def can_be_measured(rate: AuditRate, label_status: LabelStatus) -> bool:
    """Return whether the audit's outcomes allow this rate to be measured."""
    if rate == "selection_rate" or label_status.labels == "usable":
        return True
    return rate == "precision" and label_status.accepted_are_seen


def _bound_rate(decided: Floats, rate: AuditRate) -> Interval | None:
    """Return the least and the greatest rate that any labelling of the unlabelled people would give."""
    unlabelled = decided[UNLABELLED]
    if rate == "precision":
        favorable, unfavorable = decided[FAVORABLE, ACCEPTED], decided[UNFAVORABLE, ACCEPTED]
        return bound_share_with_missing(favorable, unfavorable, unlabelled[ACCEPTED], unlabelled[ACCEPTED])
    labelled = decided[FAVORABLE if rate == "tpr" else UNFAVORABLE]
    return bound_share_with_missing(labelled[ACCEPTED], labelled[DECLINED], unlabelled[ACCEPTED], unlabelled[DECLINED])
