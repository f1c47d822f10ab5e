"""What a version promised each group, against what its published decisions did."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairops.core.audit.rates import FRACTIONS, gaps_between, rates_of
from fairops.core.audit.sample import ERROR, LabelStatus, headcount, share_interval
from fairops.core.counts import Floats
from fairops.core.expected import share
from fairops.core.fit.version_evidence import Evidence, GroupEvidence
from fairops.core.groups import Group
from fairops.criteria import RATES, Rate
from fairops.values import Result


@dataclass(frozen=True)
class Period:
    """The decisions of one version, over all its dates or one month's, by that version's groups."""

    decisions: Floats  # people by group, label and decision
    expected: Floats  # by group: the recorded probabilities added up
    by_chance: Floats
    design_effects: Floats


def promised_and_realized(
    period: Period, groups: Sequence[Group], evidence: Evidence, label_status: LabelStatus
) -> Result:
    rows = []
    for index, group in enumerate(groups):
        row: Result = {"group": group} | rates_of(
            period.decisions[index], float(period.design_effects[index]), label_status
        )
        row["expected_selection_rate"] = share(period.expected[index], row["count"])
        row["by_chance"] = headcount(period.by_chance[index])
        row["randomized_share"] = share(period.by_chance[index], row["count"])
        for rate in RATES:
            row |= _promise(row, rate, evidence.groups[index], ERROR / (len(RATES) * len(groups)))
        rows.append(row)
    decided, gaps = sum(row["count"] for row in rows), gaps_between(rows)
    return {
        "count": headcount(decided),
        "randomized_share": share(period.by_chance.sum(), decided),
        "promised_randomized_share": evidence.randomized_share,
        "gaps": {
            rate: gaps[rate] | {"promised": evidence.gaps[rate], "promised_bound": evidence.gap_bounds[rate]}
            for rate in RATES
        },
        "rows": [row for row in rows if row["count"]],
    }


def _promise(row: Result, rate: Rate, evidence: GroupEvidence, error: float) -> Result:
    """A rate departs from its promise when the sampling error of neither can explain the difference."""
    fitted = getattr(evidence, rate)
    promised = evidence.selection_rate_of_all if rate == "selection_rate" else fitted
    part, whole = FRACTIONS[rate]
    departs, seen = None, share_interval(row[part], row[whole], row["design_effect"], error)
    if promised is not None and row[rate] is not None and seen:
        low, high = (end + promised - fitted for end in evidence.intervals[rate])
        departs = seen[1] < low or seen[0] > high
    return {f"promised_{rate}": promised, f"{rate}_departs": departs}
