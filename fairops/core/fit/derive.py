"""From counts to a predictor: solve for each level's probability, write those as steps, and check the steps."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_FLOOR, Context
from functools import cached_property

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Counts, Floats, Levels
from fairops.core.expected import ExpectedCounts, compute_gaps, expect_counts
from fairops.core.groups import format_group
from fairops.core.predictor import DerivedPredictor, GroupRule, Rule, Step
from fairops.core.roc import Curve
from fairops.core.solver.column_generation import find_best_threshold
from fairops.core.solver.master_problem import build_solver_error
from fairops.core.solver.optimum import Solver
from fairops.criteria import CRITERIA
from fairops.errors import Refused
from fairops.wording import list_briefly

_ALLOWED_ERROR = 5e-8  # by which a rule may miss a constraint
_SHORT_DIGITS = 3  # the fewest significant digits to which a small group's threshold is rounded


class Derivation:
    """The best rules for some counts under some settings.

    With `accepted_only`, outcomes were seen only for accepted people, and scores below the data are accepted only to
    explore.
    """

    def __init__(
        self, counts: Counts, settings: FitSettings, accepted_only: bool = False, curves: Sequence[Curve] | None = None
    ) -> None:
        """`curves` are the groups' curves for these counts, if another derivation has already built them."""
        self.counts = _restrict_to_common_scores(counts) if accepted_only and settings.group_blind else counts
        self.settings = settings
        self.accepted_only = accepted_only
        self.curves = [Curve.of(levels) for levels in self.counts.levels] if curves is None else curves
        all_curves = list(self.curves)
        if settings.group_blind and self.counts.ungrouped:
            all_curves.append(Curve.of(self.counts.ungrouped))
        self.solver = Solver(all_curves, settings, self.counts.yes_no, compared=len(self.curves))

    def solve(self, break_ties: bool = True) -> list[Rule]:
        """Return the best rule for each group, unchecked. With `break_ties`, prefer an optimum with fewer coins."""
        solution = self.solver.solve(break_ties)
        rules = [
            self._build_rule(curve, probabilities, self.settings.explore_share)
            for curve, probabilities in zip(self.solver.curves, solution, strict=True)
        ]
        if self.settings.group_blind:
            return [rules[0] for _ in self.curves]
        return rules

    def solve_and_check(self) -> list[Rule]:
        """Return the best rule for each group, after checking that the rules meet every constraint.

        It raises Refused if a group lacks the outcomes for a rate that is needed. A small group's thresholds are moved
        off its people's scores.
        """
        self._refuse_undefined_rates()
        rules = self.solve()
        if not self.settings.group_blind:
            for group in self.counts.small_groups:
                rules[group] = _move_thresholds_between_scores(
                    rules[group], self.counts.levels[group], self.counts.sign
                )
        self._check_constraints(self.expect_counts_of_everyone(rules))
        return rules

    def expect_counts_of_everyone(self, rules: Sequence[Rule]) -> list[ExpectedCounts]:
        """Return each group's expected counts, and under a group-blind rule last those of any people in no group."""
        curves = self.solver.groups
        if len(curves) > len(rules):
            rules = [*rules, rules[0]]
        return expect_counts(curves, rules, self.counts.sign)

    def with_settings(self, settings: FitSettings) -> "Derivation":
        """Return a derivation of the same counts under other settings, reusing the curves and their hulls if it can."""
        if self.accepted_only:
            # Which scores are used then depends on the settings, so the curves may differ.
            return Derivation(self.counts, settings, accepted_only=True)
        return Derivation(self.counts, settings, curves=self.curves)

    @cached_property
    def predictor(self) -> DerivedPredictor:
        """The checked rules, together with the best single threshold for everyone."""
        rules = self.solve_and_check()
        shared = self.solver.shared
        return DerivedPredictor(
            higher_is_better=self.counts.higher_is_better,
            group_blind=self.settings.group_blind,
            grouping=self.counts.grouping,
            rules=[
                GroupRule(group=group, steps=rule.steps, otherwise=rule.otherwise)
                for group, rule in zip(self.counts.grouping.groups, rules, strict=True)
            ],
            single_threshold=self._build_rule(shared, find_best_threshold(shared, self.settings), explore_share=0.0),
        )

    def _build_rule(self, curve: Curve, probabilities: Floats, explore_share: float) -> Rule:
        """Return the steps that give each level of the curve its probability, with exploration added."""
        signed_scores = curve.levels.worst
        if self.counts.yes_no and len(curve) == 1:
            # The answer that this group never got is followed, not guessed at.
            yes = max(self.counts.sign, 0.0)  # the signed score of the better answer
            if signed_scores[0] == yes:
                probabilities = np.r_[probabilities, 0.0]
            else:
                after_yes = 0.0 if self.accepted_only else 1.0
                probabilities = np.r_[after_yes, probabilities]
            signed_scores = np.array([yes, yes - 1])
        below_the_data = 0.0 if self.accepted_only else probabilities[-1]
        probabilities = np.r_[probabilities, below_the_data]
        probabilities = np.where(probabilities == 1, 1.0, explore_share + (1 - explore_share) * probabilities)
        # A step ends at the last level before each change of probability.
        steps = [
            Step(threshold=self._convert_to_threshold(signed_scores[last]), probability=probabilities[last])
            for last in np.flatnonzero(np.diff(probabilities))
        ]
        return Rule(steps=steps, otherwise=probabilities[-1])

    def _convert_to_threshold(self, signed_score: float) -> float:
        """Return the threshold, as a plain score, that this signed score just reaches."""
        if self._is_32_bit:
            # A 32-bit 0.3 is 0.30000001192, but 0.3 once saved as CSV. Both must reach the step.
            signed_score = min(signed_score, float(str(np.float32(signed_score))))
        return float(self.counts.sign * signed_score + 0.0)

    @cached_property
    def _is_32_bit(self) -> bool:
        """Whether every score in the counts is exactly a 32-bit float."""
        with np.errstate(over="ignore"):
            ends = (end for levels in self.counts.levels for end in (levels.best, levels.worst))
            return all(np.array_equal(end, end.astype(np.float32)) for end in ends)

    def _refuse_undefined_rates(self) -> None:
        """Raise Refused if a group has no outcomes, or lacks those behind a rate that the settings constrain."""
        needed = CRITERIA[self.settings.criterion].equalizes
        totals = [curve.totals for curve in self.curves]
        # For each problem, whether each group has it.
        problems = {"no outcome at all": [favorable + unfavorable == 0 for favorable, unfavorable in totals]}
        if "tpr" in needed or self.settings.min_tpr:
            problems["no favorable outcome, so no TPR"] = [favorable == 0 for favorable, _ in totals]
        if "fpr" in needed:
            problems["no unfavorable outcome, so no FPR"] = [unfavorable == 0 for _, unfavorable in totals]
        for what, by_group in problems.items():
            groups = zip(self.counts.grouping.groups, by_group, strict=True)
            names = [format_group(group) for group, has_problem in groups if has_problem]
            if names:
                raise Refused(
                    "undefined_rate",
                    f"{len(names)} of {len(self.curves)} groups have {what}: {list_briefly(names)}.",
                    "Fit on more data, join small groups with groups.merge or groups.pool_under, "
                    "or check outcomes.favorable.",
                )

    def _check_constraints(self, everyone: list[ExpectedCounts]) -> None:
        """Raise an error unless the steps themselves meet every constraint. The solver is not taken at its word."""
        groups = everyone[: len(self.curves)]
        settings = self.settings
        gaps = compute_gaps(groups)
        total = ExpectedCounts.total(everyone)
        selection_rates = [group.selection_rate for group in groups]
        misses = [(gaps[kind] or 0.0) - settings.tolerance for kind in CRITERIA[settings.criterion].equalizes]
        misses += [(settings.min_tpr or 0.0) - (group.compute_rate("tpr") or 0.0) for group in groups]
        misses.append((settings.min_impact_ratio or 0.0) * max(selection_rates) - min(selection_rates))
        misses.append((settings.min_selection_rate or 0.0) - total.selection_rate)
        if settings.max_selection_rate is not None:
            misses.append(total.selection_rate - settings.max_selection_rate)
        if max(misses) > _ALLOWED_ERROR:
            raise build_solver_error(f"its rule misses a constraint by {max(misses):.1e}")


def _move_thresholds_between_scores(rule: Rule, levels: Levels, sign: float) -> Rule:
    """Return a rule that decides these people alike, with no threshold that names one by their score."""

    def shorten(signed_score: float) -> float:
        """Return the score rounded down to the fewest digits that keep it above the next lower score."""
        next_best = levels.best[levels.best < signed_score].max(initial=-np.inf)
        for digits in range(_SHORT_DIGITS, 17):
            floor = float(Context(prec=digits, rounding=ROUND_FLOOR).create_decimal(repr(signed_score)))
            if floor > next_best:
                return floor
        return signed_score

    steps = [step.but(threshold=sign * shorten(sign * step.threshold) + 0.0) for step in rule.steps]
    return rule.but(steps=steps)


def _restrict_to_common_scores(counts: Counts) -> Counts:
    """Return the counts with the scores left out at which some group's outcomes could not be seen.

    A rule shared by all may only rest on scores whose outcomes every group could show.
    """
    # The worst observable score of each group that has unobservable people below it.
    floors = [
        levels.worst[levels.inverse_propensity > 0].min()
        for levels in counts.levels
        if levels.inverse_propensity.any() and not levels.inverse_propensity[-1]
    ]
    floor = max(floors, default=-np.inf)

    def leave_out_below_floor(levels: Levels) -> Levels:
        return replace(levels, inverse_propensity=levels.inverse_propensity * (levels.worst >= floor))

    ungrouped = counts.ungrouped
    if ungrouped:
        ungrouped = leave_out_below_floor(ungrouped)
    return replace(counts, levels=tuple(map(leave_out_below_floor, counts.levels)), ungrouped=ungrouped)
