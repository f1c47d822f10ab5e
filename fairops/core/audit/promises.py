"""Comparing the rates that a version promised each group with those of its published decisions."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairops.core.audit.rates import measure_rate_gap, measure_rates
from fairops.core.audit.sample import ERROR, LabelStatus, as_headcount, compute_share_interval
from fairops.core.counts import Floats
from fairops.core.expected import compute_share
from fairops.core.fit.version_evidence import Evidence, GroupEvidence
from fairops.criteria import RATES, Rate
from fairops.results.audit import DecisionRates, PromiseFigures, PromiseRow, get_rate
from fairops.results.common import Group


@dataclass(frozen=True)
class PeriodCounts:
    """The decisions of one version, over all its dates or one month's, by that version's groups."""

    decisions: Floats  # people by group, label and decision
    expected: Floats  # by group: the recorded probabilities added up
    by_chance: Floats  # by group: the people whose decision a coin made
    design_effects: Floats  # by group


def compare_with_promises(
    period: PeriodCounts, groups: Sequence[Group], evidence: Evidence, label_status: LabelStatus
) -> PromiseFigures:
    """Return each group's rates in the period, and their gaps, beside those that the version promised."""
    error = ERROR / (len(RATES) * len(groups))
    rows: list[PromiseRow] = []
    for index, group in enumerate(groups):
        rates = measure_rates(group, period.decisions[index], float(period.design_effects[index]), label_status)
        promised = evidence.groups[index]
        rows.append(
            {
                **rates,
                "expected_selection_rate": compute_share(period.expected[index], rates["count"]),
                "by_chance": as_headcount(period.by_chance[index]),
                "randomized_share": compute_share(period.by_chance[index], rates["count"]),
                "promised_tpr": promised.tpr,
                "tpr_departs": _departs_from_promise(rates, "tpr", promised, error),
                "promised_fpr": promised.fpr,
                "fpr_departs": _departs_from_promise(rates, "fpr", promised, error),
                "promised_selection_rate": promised.selection_rate_of_all,
                "selection_rate_departs": _departs_from_promise(rates, "selection_rate", promised, error),
            }
        )
    decided = sum(row["count"] for row in rows)
    return {
        "count": as_headcount(decided),
        "randomized_share": compute_share(period.by_chance.sum(), decided),
        "promised_randomized_share": evidence.randomized_share,
        "gaps": {
            rate: {
                **measure_rate_gap(rows, rate),
                "promised": evidence.gaps[rate],
                "promised_bound": evidence.gap_bounds[rate],
            }
            for rate in RATES
        },
        "rows": [row for row in rows if row["count"]],
    }


def _departs_from_promise(rates: DecisionRates, rate: Rate, promised: GroupEvidence, error: float) -> bool | None:
    """Return whether a rate is further from its promise than the sampling error of the two can explain."""
    figures = get_rate(rates, rate)
    realized = compute_share_interval(figures.part, figures.whole, rates["design_effect"] or 1.0, error)
    if rate not in promised.intervals or figures.value is None or realized is None:
        return None
    # The fit's interval is for labelled people, and the promised selection rate is for everyone.
    shift = 0.0
    if rate == "selection_rate":
        shift = (promised.selection_rate_of_all or 0) - (promised.selection_rate or 0)
    low, high = (end + shift for end in promised.intervals[rate])
    return realized[1] < low or realized[0] > high
