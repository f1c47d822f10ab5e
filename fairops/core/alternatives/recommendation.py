"""Chooses one candidate on half of the people, and tests it on the other half.

Only that one is tested, and it must meet every condition, so the error rate does not grow with the number of
candidates, groups or conditions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairops.config.settings import FitSettings
from fairops.core.alternatives.estimates import Estimate, PairedRules, Z, subtract
from fairops.core.alternatives.groups import EVERYONE, GroupTable, SearchGroups
from fairops.core.alternatives.rules import CHOOSING, HELD_OUT, CountedRule
from fairops.core.audit.impact import FOUR_FIFTHS
from fairops.core.counts import FAVORABLE, UNFAVORABLE
from fairops.limits import LEAST_CELL
from fairops.results.alternatives import Condition, Obstacle

# Noise in a score brings the groups' rates together about as fast as a lottery does. A gain must be this many times
# what a lottery would bring, since the two are alike only roughly.
_TIMES_A_LOTTERY = 2.0
# With enough people some group's ratio always falls a little, which should not hide an alternative.
_SLIGHT_FALL = 0.01


@dataclass(frozen=True)
class Choice:
    """A candidate, and the group whose impact ratio it is expected to raise."""

    rule: CountedRule
    table: GroupTable
    group: int
    reference: int


@dataclass(frozen=True)
class Recommender:
    """The groups, costs and limit on loss under which candidates are judged."""

    groups: SearchGroups
    costs: FitSettings
    max_loss_increase: float  # as a share of the loss of the rule in use

    def choose(self, candidates: Sequence[CountedRule]) -> Choice | None:
        """Return the candidate and group that look best on the choosing half, or None if none looks better at all.

        Of those that would pass the test there, the surest gain is best. Failing that, the nearest to passing is.
        """
        ranked = []
        for rule in candidates:
            if not rule.matches_rate:
                continue
            paired = PairedRules(rule.on_half(CHOOSING), self.groups, self.costs)
            harmed = self._find_harmed_ratio(paired)
            for choice in self._list_choices(rule, paired):
                margins = self._estimate_margins(choice, paired)
                if not margins or _is_harm(harmed, choice, paired):
                    continue
                weakest = min(each.value / paired.compute_standard_error(each) for each in margins.values())
                if weakest > Z:
                    ranked.append(((True, paired.compute_interval(margins["gain"])[0]), choice))
                elif weakest > 0:
                    ranked.append(((False, weakest), choice))
        return max(ranked, key=lambda each: each[0])[1] if ranked else None

    def list_obstacles(self, rule: CountedRule) -> list[Obstacle]:
        """Return why a candidate could not be chosen, for the group that it helps most surely."""
        if not rule.matches_rate:
            return ["other_rate"]
        paired = PairedRules(rule.on_half(CHOOSING), self.groups, self.costs)
        choices = list(self._list_choices(rule, paired))
        judged = [(choice, margins) for choice in choices if (margins := self._estimate_margins(choice, paired))]
        if not judged:
            return ["too_few" if choices else "nobody_behind"]
        choice, margins = max(
            judged, key=lambda each: each[1]["gain"].value / paired.compute_standard_error(each[1]["gain"])
        )
        if margins["gain"].value <= 0:
            return ["gain"]
        obstacles: list[Obstacle] = [name for name, margin in margins.items() if margin.value <= 0]
        return [*obstacles, "no_harm"] if _is_harm(self._find_harmed_ratio(paired), choice, paired) else obstacles

    def list_failed_conditions(self, choice: Choice) -> list[Condition]:
        """Return the conditions that a choice fails on the held-out half. With none, it is recommended."""
        paired = PairedRules(choice.rule.on_half(HELD_OUT), self.groups, self.costs)
        margins = self._estimate_margins(choice, paired)
        if not margins:
            return ["gain"]
        failed = [name for name, margin in margins.items() if paired.compute_interval(margin)[0] <= 0]
        if _is_harm(self._find_harmed_ratio(paired), choice, paired):
            failed.append("no_harm")
        return failed

    def _list_choices(self, rule: CountedRule, paired: PairedRules) -> Iterator[Choice]:
        """Yield a choice for each compared group that the rule in use clearly selects less than its reference."""
        for table in self.groups.tables:
            reference = paired.in_use.find_reference(table)
            for group in table.compared:
                ratio = paired.in_use.estimate_impact_ratio(group, reference)
                if reference is not None and ratio and paired.compute_interval(ratio)[1] < 1:
                    yield Choice(rule, table, group, reference)

    def _estimate_margins(self, choice: Choice, paired: PairedRules) -> dict[Condition, Estimate]:
        """Return, for each condition, a figure that is above zero if it is met. It is empty if people are too few."""
        in_use = paired.in_use
        ratio = in_use.estimate_impact_ratio(choice.group, choice.reference)
        gain = estimate_gain(choice, paired)
        loss, own_loss = in_use.estimate_loss(), paired.own.estimate_loss()
        reference_selected = in_use.selected[choice.reference].sum()
        fewest = min(
            in_use.counts[choice.group].sum() / self.groups.design_effects[choice.group],
            reference_selected / self.groups.design_effects[choice.reference],
        )
        if not (ratio and gain and loss and own_loss) or fewest < LEAST_CELL:
            return {}

        # A lottery among a share of the people closes that share of the way to a ratio of 1, and moves the loss that
        # share of the way to a pure lottery's. Ties can also make a candidate accept a few more, which is no merit.
        people = in_use.counts[EVERYONE]
        rate = in_use.selected[EVERYONE].sum() / people.sum()
        lottery_loss = (
            self.costs.false_positive_cost * people[UNFAVORABLE] * rate
            + self.costs.false_negative_cost * people[FAVORABLE] * (1 - rate)
        ) / (people[UNFAVORABLE] + people[FAVORABLE])
        way_to_go = _TIMES_A_LOTTERY * max(1 - ratio.value, 0.0)
        gain_per_loss = way_to_go / (lottery_loss - loss.value) if lottery_loss > loss.value else 0.0
        gain_from_ties = way_to_go * max(choice.rule.extra_selection_rate, 0.0) / rate
        own_gain = Estimate(gain.value - gain_from_ties, gain.influence)
        allowed_loss = Estimate(
            (1 + self.max_loss_increase) * loss.value, (1 + self.max_loss_increase) * loss.influence
        )
        return {
            "gain": own_gain,
            "more_than_noise": own_gain.less(own_loss.less(loss), times=gain_per_loss),
            "loss": allowed_loss.less(own_loss),
        }

    def _find_harmed_ratio(self, paired: PairedRules) -> float | None:
        """Return the lowest impact ratio among the compared groups whose ratio clearly falls, or None if none does."""
        harmed = []
        for table in self.groups.tables:
            reference, reference_in_use = paired.own.find_reference(table), paired.in_use.find_reference(table)
            for group in table.compared:
                ratio = paired.own.estimate_impact_ratio(group, reference)
                change = subtract(ratio, paired.in_use.estimate_impact_ratio(group, reference_in_use))
                if ratio and change and paired.compute_interval(change)[1] < -_SLIGHT_FALL:
                    harmed.append(ratio.value)
        return min(harmed, default=None)


def estimate_gain(choice: Choice, paired: PairedRules) -> Estimate | None:
    """Return by how much the chosen group's impact ratio rises, against the same reference under both rules."""
    return subtract(
        paired.own.estimate_impact_ratio(choice.group, choice.reference),
        paired.in_use.estimate_impact_ratio(choice.group, choice.reference),
    )


def _is_harm(harmed_ratio: float | None, choice: Choice, paired: PairedRules) -> bool:
    """Return whether a group falls to under four fifths, or under the ratio that the chosen group had.

    It is also harm if another group takes the lead by so much that the chosen group's ratio does not rise after all.
    """
    before = paired.in_use.estimate_impact_ratio(choice.group, choice.reference)
    leader = paired.own.find_reference(choice.table)
    after = paired.own.estimate_impact_ratio(choice.group, leader)
    if not (before and after):
        return False
    if leader != choice.reference and after.value <= before.value:
        return True
    return harmed_ratio is not None and harmed_ratio < max(float(FOUR_FIFTHS), before.value)
