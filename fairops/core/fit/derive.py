"""From counts to a predictor: solve for each level's probability, write those as steps, and check the steps."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_FLOOR, Context
from functools import cached_property

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Counts, Floats, Levels
from fairops.core.expected import ExpectedCounts, compute_gaps, expect_counts
from fairops.core.fit.reference import find_reference
from fairops.core.fit.trivial import classify_trivial_rule
from fairops.core.fit.without_coins import require_useful_rule
from fairops.core.groups import format_group
from fairops.core.predictor import DerivedPredictor, GroupRule, Rule, Step
from fairops.core.roc import Curve
from fairops.core.solver.column_generation import find_best_threshold
from fairops.core.solver.master_problem import build_solver_error
from fairops.core.solver.optimum import Solver, SolverInputs
from fairops.criteria import CRITERIA
from fairops.errors import Refused
from fairops.limits import LEAST_CELL
from fairops.results.versions import Trivial
from fairops.wording import list_briefly

_ALLOWED_ERROR = 5e-8  # by which a rule may miss a constraint
_SHORT_DIGITS = 3  # the fewest significant digits to which a small group's threshold is rounded


class Derivation:
    """The best rules for some counts under some settings.

    With `accepted_only`, outcomes were seen only for accepted people, and scores below the data are accepted only to
    explore.
    """

    def __init__(
        self, counts: Counts, settings: FitSettings, accepted_only: bool = False, inputs: SolverInputs | None = None
    ) -> None:
        """`inputs` are the curves for these counts and costs, if another derivation has already built them."""
        needs_restricting = accepted_only and settings.group_blind and inputs is None
        self.counts = _restrict_to_common_scores(counts) if needs_restricting else counts
        self.reference = find_reference(settings, counts.grouping)
        # However the reference was written, a version names it one way.
        reference_group = None if self.reference is None else counts.grouping.groups[self.reference]
        self.settings = settings.but(reference=reference_group)
        self.accepted_only = accepted_only
        if inputs is None:
            inputs = self._build_inputs([Curve.of(levels) for levels in self.counts.levels], settings)
        self.curves = inputs.curves[: inputs.compared]
        self.solver = Solver(inputs, self.settings, self.reference)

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

        It raises Refused if a group is unfit, or no rule meets the constraints, or forbidding coins leaves only a
        trivial one. A small group's thresholds are moved off its people's scores.
        """
        self.refuse_unfit_groups()
        require_useful_rule(self)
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
        """Return a derivation of the same counts and costs under other constraints, reusing what it can."""
        if settings.group_blind == self.settings.group_blind:
            return Derivation(self.counts, settings, self.accepted_only, self.solver.inputs)
        if self.accepted_only:
            # Which scores are used then depends on the settings, so the curves may differ.
            return Derivation(self.counts, settings, accepted_only=True)
        return Derivation(self.counts, settings, inputs=self._build_inputs(self.curves, settings))

    def classify_trivial(self, rules: Sequence[Rule]) -> Trivial | None:
        """Return the way in which these rules of the groups are trivial, or None if they are not."""
        single = expect_counts(self.curves, [self._single_threshold] * len(rules), self.counts.sign)
        selection_rate = ExpectedCounts.total(single).selection_rate
        return classify_trivial_rule(self.curves, rules, self.counts.sign, self.settings, selection_rate)

    def refuse_unfit_groups(self) -> None:
        """Raise Refused if a group lacks the outcomes for a needed rate, or is too small to be the reference."""
        self._refuse_undefined_rates()
        if self.reference is not None and self.reference in self.counts.small_groups:
            name = format_group(self.counts.grouping.groups[self.reference])
            raise Refused(
                "bad_reference",
                f"The reference {name} has fewer than {LEAST_CELL} people, whose rate says little.",
                "Name a larger group, or leave the reference out.",
            )

    @cached_property
    def predictor(self) -> DerivedPredictor:
        """The checked rules, together with the best single threshold for everyone."""
        rules = self.solve_and_check()
        return DerivedPredictor(
            higher_is_better=self.counts.higher_is_better,
            group_blind=self.settings.group_blind,
            grouping=self.counts.grouping,
            rules=[
                GroupRule(group=group, steps=rule.steps, otherwise=rule.otherwise)
                for group, rule in zip(self.counts.grouping.groups, rules, strict=True)
            ],
            single_threshold=self._single_threshold,
        )

    @cached_property
    def _single_threshold(self) -> Rule:
        """The best threshold for everyone, with no constraint."""
        shared = self.solver.shared
        return self._build_rule(shared, find_best_threshold(shared, self.settings), explore_share=0.0)

    def _build_inputs(self, curves: Sequence[Curve], settings: FitSettings) -> SolverInputs:
        """Return the groups' curves for the solver, and under a group-blind rule that of any people in no group."""
        all_curves = list(curves)
        if settings.group_blind and self.counts.ungrouped:
            all_curves.append(Curve.of(self.counts.ungrouped))
        return SolverInputs(all_curves, settings, self.counts.yes_no, compared=len(curves))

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
        top = max(selection_rates) if self.reference is None else selection_rates[self.reference]
        misses.append((settings.min_impact_ratio or 0.0) * top - min(selection_rates))
        misses.append((settings.min_selection_rate or 0.0) - total.selection_rate)
        if settings.max_selection_rate is not None:
            misses.append(total.selection_rate - settings.max_selection_rate)
        if not settings.randomize:
            misses.append(total.randomized)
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
