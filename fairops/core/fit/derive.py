"""From counts to a predictor: solve, write the odds as steps, and check the steps."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from decimal import ROUND_FLOOR, Context
from functools import cached_property

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Counts, Floats, Levels
from fairops.core.expected import ExpectedCounts, expect_counts, gaps_of
from fairops.core.groups import name_of
from fairops.core.predictor import DerivedPredictor, GroupRule, Rule, Step
from fairops.core.roc import Curve
from fairops.core.solver.column_generation import best_threshold
from fairops.core.solver.optimum import Solver
from fairops.core.solver.program import solver_failed
from fairops.criteria import CRITERIA
from fairops.errors import Refused
from fairops.wording import list_briefly

_ALLOWED_ERROR = 5e-8
_SHORT_DIGITS = 3


class Derivation:
    """The best rules for some counts. With `accepted_only`, scores below the data are never accepted."""

    def __init__(self, counts: Counts, settings: FitSettings, accepted_only: bool = False) -> None:
        self.counts = _on_common_scores(counts) if accepted_only and settings.group_blind else counts
        self.settings = settings
        self.accepted_only = accepted_only
        self.curves = [Curve.of(levels) for levels in self.counts.levels]
        self.solver = self._solver(settings)

    def rules(self, break_ties: bool = True) -> list[Rule]:
        """One for each group."""
        odds = self.solver.solve(break_ties)
        explore = self.settings.explore_share
        rules = [self._rule(c, mine, explore) for c, mine in zip(self.solver.curves, odds, strict=True)]
        return rules * len(self.curves) if self.settings.group_blind else rules

    def checked_rules(self) -> list[Rule]:
        self._refuse_undefined_rates()
        rules = self.rules()
        for group in [] if self.settings.group_blind else self.counts.small_groups:
            rules[group] = _between_scores(rules[group], self.counts.levels[group], self.counts.sign)
        self._check(self.expect_counts_of_everyone(rules))
        return rules

    def expect_counts_of_everyone(self, rules: Sequence[Rule]) -> list[ExpectedCounts]:
        """Return a tally for each group, and under a group-blind rule a last one for the people in no group."""
        curves = self.solver.groups
        return expect_counts(curves, [*rules, rules[0]][: len(curves)], self.counts.sign)

    def under(self, settings: FitSettings) -> "Derivation":
        """The same counts under other settings, reusing the curves and their hulls."""
        if self.accepted_only:
            return Derivation(self.counts, settings, self.accepted_only)
        other = copy(self)
        other.settings, other.solver = settings, self._solver(settings)
        vars(other).pop("predictor", None)
        return other

    @cached_property
    def predictor(self) -> DerivedPredictor:
        rules = self.checked_rules()
        shared = self.solver.shared
        return DerivedPredictor(
            higher_is_better=self.counts.higher_is_better,
            group_blind=self.settings.group_blind,
            grouping=self.counts.grouping,
            rules=[
                GroupRule(group=group, steps=rule.steps, otherwise=rule.otherwise)
                for group, rule in zip(self.counts.grouping.groups, rules, strict=True)
            ],
            single_threshold=self._rule(shared, best_threshold(shared, self.settings), explore=0.0),
        )

    def _solver(self, settings: FitSettings) -> Solver:
        others = [Curve.of(self.counts.ungrouped)] if self.counts.ungrouped and settings.group_blind else []
        return Solver([*self.curves, *others], settings, self.counts.yes_no, compared=len(self.curves))

    def _rule(self, curve: Curve, odds: Floats, explore: float) -> Rule:
        signed_scores = curve.levels.worst
        if self.counts.yes_no and len(curve) == 1:
            # The answer that this group never got is followed, not guessed at.
            yes = max(self.counts.sign, 0.0)
            odds = np.r_[odds, 0.0] if signed_scores[0] == yes else np.r_[float(not self.accepted_only), odds]
            signed_scores = np.array([yes, yes - 1])
        below = 0.0 if self.accepted_only else odds[-1]
        probabilities = np.where(np.r_[odds, below] == 1, 1.0, explore + (1 - explore) * np.r_[odds, below])
        return Rule(
            steps=[
                Step(threshold=self._threshold(signed_scores[last]), probability=probabilities[last])
                for last in np.flatnonzero(np.diff(probabilities))
            ],
            otherwise=probabilities[-1],
        )

    def _threshold(self, signed_score: float) -> float:
        if self._is_32_bit:
            # A 32-bit 0.3 is 0.30000001192, but 0.3 once saved as CSV. Both must reach the step.
            signed_score = min(signed_score, float(str(np.float32(signed_score))))
        return float(self.counts.sign * signed_score + 0.0)

    @cached_property
    def _is_32_bit(self) -> bool:
        with np.errstate(over="ignore"):
            ends = (end for levels in self.counts.levels for end in (levels.best, levels.worst))
            return all(np.array_equal(end, end.astype(np.float32)) for end in ends)

    def _refuse_undefined_rates(self) -> None:
        needed = {*CRITERIA[self.settings.criterion].equalizes, *(["tpr"] if self.settings.min_tpr else [])}
        lacks: dict[str, Callable[[float, float], bool]] = {
            "no outcome at all": lambda favorable, unfavorable: not favorable + unfavorable,
            "no favorable outcome, so no TPR": lambda favorable, _: "tpr" in needed and not favorable,
            "no unfavorable outcome, so no FPR": lambda _, unfavorable: "fpr" in needed and not unfavorable,
        }
        for what, applies in lacks.items():
            groups = zip(self.counts.grouping.groups, self.curves, strict=True)
            if names := [name_of(group) for group, curve in groups if applies(*curve.totals)]:
                raise Refused(
                    "undefined_rate",
                    f"{len(names)} of {len(self.curves)} groups have {what}: {list_briefly(names)}.",
                    "Fit on more data, join small groups with groups.merge or groups.pool_under, "
                    "or check outcomes.favorable.",
                )

    def _check(self, everyone: list[ExpectedCounts]) -> None:
        """The solver is not taken at its word: the steps themselves must meet every constraint."""
        groups = everyone[: len(self.curves)]
        s, gaps, total = self.settings, gaps_of(groups), ExpectedCounts.total(everyone)
        selected = [group.selected for group in groups]
        misses = [(gaps[kind] or 0.0) - s.tolerance for kind in CRITERIA[s.criterion].equalizes]
        misses += [(s.min_tpr or 0.0) - (group.rate("tpr") or 0.0) for group in groups]
        misses.append((s.min_impact_ratio or 0.0) * max(selected) - min(selected))
        misses.append((s.min_selection_rate or 0.0) - total.selected)
        if s.max_selection_rate is not None:
            misses.append(total.selected - s.max_selection_rate)
        if max(misses) > _ALLOWED_ERROR:
            raise solver_failed(f"its rule misses a constraint by {max(misses):.1e}")


def _between_scores(rule: Rule, levels: Levels, sign: float) -> Rule:
    """Return a rule that decides these people alike, with no threshold that names one by their score."""

    def shortened(signed_score: float) -> float:
        next_best = levels.best[levels.best < signed_score].max(initial=-np.inf)
        for digits in range(_SHORT_DIGITS, 17):
            floor = float(Context(prec=digits, rounding=ROUND_FLOOR).create_decimal(repr(signed_score)))
            if floor > next_best:
                return floor
        return signed_score

    steps = [step.but(threshold=sign * shortened(sign * step.threshold) + 0.0) for step in rule.steps]
    return rule.but(steps=steps)


def _on_common_scores(counts: Counts) -> Counts:
    """A rule shared by all may only rest on scores whose outcomes every group could show."""
    floors = [
        levels.worst[levels.inverse_propensity > 0].min()
        for levels in counts.levels
        if levels.inverse_propensity.any() and not levels.inverse_propensity[-1]
    ]
    floor = max(floors, default=-np.inf)

    def above_floor(levels: Levels) -> Levels:
        return replace(levels, inverse_propensity=levels.inverse_propensity * (levels.worst >= floor))

    ungrouped = counts.ungrouped and above_floor(counts.ungrouped)
    return replace(counts, levels=tuple(map(above_floor, counts.levels)), ungrouped=ungrouped)
