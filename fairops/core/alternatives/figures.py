"""Turns counted rules into the figures of a result, with None for what cannot be measured or may not be shown."""

from dataclasses import dataclass

from fairops.config.settings import FitSettings
from fairops.core.alternatives.disclosure import DECISIONS, HALVES, INTERVALS, OUTCOMES, Shown
from fairops.core.alternatives.estimates import Estimate, PairedRules, subtract
from fairops.core.alternatives.groups import EVERYONE, GroupTable, SearchGroups
from fairops.core.alternatives.recommendation import Choice, estimate_gain
from fairops.core.alternatives.rules import HELD_OUT, CountedRule
from fairops.core.audit.sample import as_headcount
from fairops.core.counts import FAVORABLE
from fairops.limits import LEAST_CELL
from fairops.results.alternatives import Condition, GroupUnderRule, HeldOutTest, RuleSummary
from fairops.results.common import Ends


@dataclass(frozen=True)
class _Compared:
    """A figure, its difference from that of the rule in use, and the interval of that difference."""

    value: float | None = None
    difference: float | None = None
    interval: Ends | None = None


class RuleFigures:
    """The figures of one rule in one edition. `shown_in_use` is None for the rule in use, which has no differences."""

    def __init__(
        self, rule: CountedRule, groups: SearchGroups, costs: FitSettings, shown: Shown, shown_in_use: Shown | None
    ) -> None:
        self.rule = rule
        self.shown = shown
        self._groups = groups
        self._costs = costs
        self._shown_in_use = shown_in_use
        self._paired = PairedRules(rule, groups, costs)

    def summarize(self) -> RuleSummary:
        """Return the rule's loss, lowest impact ratio and TPR gap."""
        own, in_use = self._paired.own, self._paired.in_use
        lowest = own.estimate_lowest_impact_ratio()
        loss = self._compare(own.estimate_loss(), in_use.estimate_loss(), OUTCOMES)
        ratio = self._compare(lowest, in_use.estimate_lowest_impact_ratio(), DECISIONS)
        gap = self._compare(own.estimate_tpr_gap(), in_use.estimate_tpr_gap(), OUTCOMES)
        return {
            "score": self.rule.score,
            "threshold": self.rule.threshold,
            "higher_is_better": self.rule.higher_is_better,
            "selection_rate": self._compare(own.estimate_selection_rate(EVERYONE), None, DECISIONS).value,
            "loss": loss.value,
            "loss_difference": loss.difference,
            "loss_difference_interval": loss.interval,
            "lowest_group": self._groups.names[lowest.groups[0]] if lowest and ratio.value is not None else None,
            "lowest_impact_ratio": ratio.value,
            "lowest_impact_ratio_difference": ratio.difference,
            "lowest_impact_ratio_difference_interval": ratio.interval,
            "tpr_gap": gap.value,
            "tpr_gap_difference": gap.difference,
            "tpr_gap_difference_interval": gap.interval,
            "withheld": self.shown.get_withheld(EVERYONE),
        }

    def list_groups(self) -> list[GroupUnderRule]:
        """Return a row for each group of each table."""
        return [row for table in self._groups.tables for row in self._list_table(table)]

    def describe_test(self, choice: Choice, failed: list[Condition]) -> HeldOutTest:
        """Return what this rule, which is the chosen one, does on the held-out half."""
        half = self.rule.on_half(HELD_OUT)
        paired = PairedRules(half, self._groups, self._costs)
        gain = estimate_gain(choice, paired) if self.shown.allows(HALVES, [choice.group, choice.reference]) else None
        loss = subtract(paired.own.estimate_loss(), paired.in_use.estimate_loss())
        if not self.shown.allows(HALVES, [EVERYONE]):
            loss = None
        assert self.rule.score is not None and self.rule.threshold is not None
        return {
            "score": self.rule.score,
            "threshold": self.rule.threshold,
            "group": self._groups.names[choice.group],
            "reference": self._groups.names[choice.reference],
            "people": as_headcount(half.people.sum()),
            "impact_ratio_difference": gain.value if gain else None,
            "impact_ratio_difference_interval": paired.compute_interval(gain) if gain else None,
            "loss_difference": loss.value if loss else None,
            "loss_difference_interval": paired.compute_interval(loss) if loss else None,
            "failed": failed,
        }

    def _list_table(self, table: GroupTable) -> list[GroupUnderRule]:
        own, in_use = self._paired.own, self._paired.in_use
        reference, reference_in_use = own.find_reference(table), in_use.find_reference(table)
        rows: list[GroupUnderRule] = []
        for group in table.groups:
            is_compared = group in table.compared
            has_outcomes = own.counts[group, FAVORABLE] >= LEAST_CELL * self._groups.design_effects[group]
            rate = self._compare(own.estimate_selection_rate(group), None, DECISIONS)
            ratio = self._compare(
                own.estimate_impact_ratio(group, reference),
                in_use.estimate_impact_ratio(group, reference_in_use),
                DECISIONS,
            )
            tpr = self._compare(own.estimate_tpr(group), in_use.estimate_tpr(group), OUTCOMES)
            rows.append(
                {
                    "group": self._groups.names[group],
                    "count": as_headcount(self._groups.sizes[group] if rate.value is None else own.counts[group].sum()),
                    "compared": is_compared,
                    "selected": None if rate.value is None else as_headcount(own.selected[group].sum()),
                    "selection_rate": rate.value,
                    "reference": None if reference is None or ratio.value is None else self._groups.names[reference],
                    "impact_ratio": ratio.value,
                    "impact_ratio_difference": ratio.difference,
                    # The normal approximation does not hold for a handful.
                    "impact_ratio_difference_interval": ratio.interval if is_compared else None,
                    "tpr": tpr.value,
                    "tpr_difference": tpr.difference,
                    "tpr_difference_interval": tpr.interval if is_compared and has_outcomes else None,
                    "withheld": self.shown.get_withheld(group),
                }
            )
        return rows

    def _compare(self, own: Estimate | None, in_use: Estimate | None, level: int) -> _Compared:
        """Return as much as may be shown of a figure, which needs its groups to be shown at `level`."""
        if not (own and self.shown.allows(level, own.groups)):
            return _Compared()
        if not (in_use and self._shown_in_use and self._shown_in_use.allows(level, in_use.groups)):
            return _Compared(own.value)
        difference = own.less(in_use)
        has_interval = self.shown.allows(INTERVALS, difference.groups)
        return _Compared(
            own.value, difference.value, self._paired.compute_interval(difference) if has_interval else None
        )
