"""The rates of the decisions made, and their gaps."""

from collections.abc import Sequence

from fairops.core.audit.sample import ACCEPTED, DECLINED, ERROR, HELD, LabelStatus, headcount, share_interval
from fairops.core.bounds import Interval, gap_interval, whatever_is_missing
from fairops.core.counts import FAVORABLE, IMMATURE, UNFAVORABLE, UNLABELLED, Floats
from fairops.core.expected import share
from fairops.core.groups import Group
from fairops.values import Result

# Each rate's numerator and denominator, by their names in a row.
FRACTIONS = {
    "selection_rate": ("selected", "count"),
    "tpr": ("selected_favorable", "favorable"),
    "fpr": ("selected_unfavorable", "unfavorable"),
    "precision": ("selected_favorable", "selected_labelled"),
}


def rates_of(decisions: Floats, effect: float, label_status: LabelStatus) -> Result:
    """From people by label and decision. Held people count towards no rate."""
    decided = decisions[:, :HELD]
    people = {
        "count": decided.sum(),
        "selected": decided[:, ACCEPTED].sum(),
        "held": decisions[:, HELD].sum(),
        "favorable": decided[FAVORABLE].sum(),
        "unfavorable": decided[UNFAVORABLE].sum(),
        "unlabelled": decided[UNLABELLED].sum(),
        "immature": decided[IMMATURE].sum(),
        "selected_favorable": decided[FAVORABLE, ACCEPTED],
        "selected_unfavorable": decided[UNFAVORABLE, ACCEPTED],
        "selected_labelled": decided[:UNLABELLED, ACCEPTED].sum(),
    }
    row: Result = {name: headcount(value) for name, value in people.items()}
    row["design_effect"] = effect
    row["label_coverage"] = share(decided[:UNLABELLED].sum(), decided[:IMMATURE].sum())
    bounds = _whatever_the_missing_labels(decided) if label_status.labels in ("accepted_only", "selective") else {}
    for rate, (part, whole) in FRACTIONS.items():
        measured = _is_measured(rate, label_status)
        row[rate] = share(row[part], row[whole]) if measured else None
        row[f"{rate}_interval"] = listed_ends(share_interval(row[part], row[whole], effect)) if measured else None
        if rate != "selection_rate":
            row[f"{rate}_bounds"] = None if measured else listed_ends(bounds.get(rate))
    return row


def gaps_between(rows: Sequence[Result]) -> dict[str, Result]:
    """Intervals hold for all groups together, since the highest and lowest are picked after looking."""
    gaps = {}
    for rate, (part, whole) in FRACTIONS.items():
        having = [row for row in rows if row[rate] is not None]
        intervals = [share_interval(row[part], row[whole], row["design_effect"], ERROR / len(having)) for row in having]
        bounds = [row[f"{rate}_bounds"] for row in rows if row.get(f"{rate}_bounds")]
        gaps[rate] = gap_of([(row["group"], row[rate]) for row in having], intervals)
        gaps[rate]["bounds"] = listed_ends(gap_interval(bounds)) if len(bounds) > 1 else None
    return gaps


def gap_of(values: Sequence[tuple[Group, float]], intervals: Sequence[Interval | None]) -> Result:
    """One group alone has no gap, which is not a gap of zero."""
    if len(values) < 2:
        return dict.fromkeys(("value", "interval", "lowest", "highest"))
    lowest, highest = min(values, key=lambda each: each[1]), max(values, key=lambda each: each[1])
    return {
        "value": highest[1] - lowest[1],
        "interval": listed_ends(gap_interval([each for each in intervals if each])),
        "lowest": lowest[0],
        "highest": highest[0],
    }


def listed_ends(interval: Interval | None) -> list[float] | None:
    return [float(end) for end in interval] if interval else None


def _is_measured(rate: str, label_status: LabelStatus) -> bool:
    return (
        rate == "selection_rate"
        or label_status.labels == "usable"
        or (rate == "precision" and label_status.accepted_are_seen)
    )


def _whatever_the_missing_labels(decided: Floats) -> dict[str, Interval | None]:
    """The least and greatest rates that any labelling of the unlabelled people would give."""
    unseen = decided[UNLABELLED]

    return {
        rate: whatever_is_missing(
            decided[label, ACCEPTED], decided[label, DECLINED], unseen[ACCEPTED], unseen[DECLINED]
        )
        for rate, label in (("tpr", FAVORABLE), ("fpr", UNFAVORABLE))
    } | {
        "precision": whatever_is_missing(
            decided[FAVORABLE, ACCEPTED], decided[UNFAVORABLE, ACCEPTED], *[unseen[ACCEPTED]] * 2
        )
    }
