"""Comparing rules on the same counts: one criterion with another, and one predictor with its replacement."""

from fairops.config.settings import FitSettings
from fairops.core.counts import Counts
from fairops.core.expected import (
    ExpectedCounts,
    compute_gaps,
    compute_loss,
    compute_probabilities,
    compute_share,
    expect_counts,
)
from fairops.core.fit.derive import Derivation
from fairops.core.predictor import DerivedPredictor, Rule
from fairops.core.roc import Curve
from fairops.criteria import CRITERIA, RATES
from fairops.errors import Refused
from fairops.results.common import Group
from fairops.results.versions import (
    ComparedGroup,
    ComparedRule,
    Comparison,
    FrontierPoint,
    GroupChange,
    RefusedRule,
    RuleInfo,
    RulePerformance,
    RuleSettings,
    SettingsInfo,
)

_TOLERANCES = (0.0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5)


def compare_criteria(counts: Counts, settings: FitSettings, accepted_only: bool) -> Comparison:
    """Return the best rule under each criterion, and under one criterion at a range of tolerances.

    All of them keep to the given costs and side constraints.
    """
    unconstrained = FitSettings(
        criterion="max_profit",
        group_blind=settings.group_blind,
        false_positive_cost=settings.false_positive_cost,
        false_negative_cost=settings.false_negative_cost,
    )
    fit = Derivation(counts, unconstrained, accepted_only)
    max_profit = ExpectedCounts.total(fit.expect_counts_of_everyone(fit.solve())).compute_profit(settings)

    settings_by_name: list[tuple[str, FitSettings]] = [(name, settings.but(criterion=name)) for name in CRITERIA]
    settings_by_name.insert(1, ("group_blind", settings.but(criterion="max_profit", group_blind=True)))
    criteria: list[ComparedRule | RefusedRule] = []
    for name, rule_settings in settings_by_name:
        try:
            performance, groups = _solve_and_summarize(fit.with_settings(rule_settings), max_profit)
            criteria.append({"name": name, **performance, "groups": groups})
        except Refused as refusal:
            criteria.append({"name": name, **_describe_refusal(rule_settings, refusal)})

    # A tolerance means nothing to a criterion that holds no rate equal.
    criterion = settings.criterion if CRITERIA[settings.criterion].equalizes else "equalized_odds"
    frontier: list[FrontierPoint | RefusedRule] = []
    for tolerance in sorted({*_TOLERANCES, settings.tolerance}):
        rule_settings = settings.but(criterion=criterion, tolerance=tolerance)
        try:
            performance, _ = _solve_and_summarize(fit.with_settings(rule_settings), max_profit)
            frontier.append(performance)
        except Refused as refusal:
            frontier.append(_describe_refusal(rule_settings, refusal))
    return {"criteria": criteria, "frontier": frontier, "settings": settings.dump_as(SettingsInfo)}


def count_gains_and_losses(counts: Counts, before: DerivedPredictor, after: DerivedPredictor) -> list[GroupChange]:
    """Return how many people of each group a change of predictor helps and harms.

    A person's coin is fixed, so a higher probability can only gain them acceptance, and a lower one only lose it.
    """
    changes: list[GroupChange] = []
    for group, levels in zip(counts.grouping.groups, counts.levels, strict=True):
        people = float(levels.people.sum())
        change: GroupChange = {
            "group": group,
            "people": people,
            "gain": None,
            "lose": None,
            "before": None,
            "after": None,
        }
        old_rule, new_rule = _find_rule(before, group), _find_rule(after, group)
        if old_rule and new_rule:
            old_probabilities = compute_probabilities(old_rule, levels.worst, counts.sign)
            rise = compute_probabilities(new_rule, levels.worst, counts.sign) - old_probabilities
            curve = Curve.of(levels)
            old, new = expect_counts([curve, curve], [old_rule, new_rule], counts.sign)
            change["gain"] = float((levels.people * rise.clip(min=0)).sum())
            change["lose"] = float((levels.people * (-rise).clip(min=0)).sum())
            change["before"] = {rate: old.compute_rate(rate) for rate in RATES}
            change["after"] = {rate: new.compute_rate(rate) for rate in RATES}
        changes.append(change)
    return changes


def _solve_and_summarize(fit: Derivation, max_profit: float) -> tuple[RulePerformance, list[ComparedGroup]]:
    """Return what the best rule does to everyone, and to each group."""
    rules = fit.solve_and_check()
    everyone = fit.expect_counts_of_everyone(rules)
    by_group, total = everyone[: len(rules)], ExpectedCounts.total(everyone)
    performance: RulePerformance = {
        **fit.settings.dump_as(RuleSettings),
        "expected_loss": compute_loss(everyone, fit.settings),
        "share_of_max_profit": compute_share(total.compute_profit(fit.settings), max_profit),
        "selection_rate": total.compute_rate("selection_rate"),
        "randomized_share": total.randomized / total.people,
        "gaps": compute_gaps(by_group),
    }
    groups: list[ComparedGroup] = [
        {
            "group": group,
            "tpr": expected.compute_rate("tpr"),
            "fpr": expected.compute_rate("fpr"),
            "selection_rate": expected.compute_rate("selection_rate"),
            **rule.dump_as(RuleInfo),
        }
        for group, expected, rule in zip(fit.counts.grouping.groups, by_group, rules, strict=True)
    ]
    return performance, groups


def _describe_refusal(settings: FitSettings, refusal: Refused) -> RefusedRule:
    return {
        "criterion": settings.criterion,
        "tolerance": settings.tolerance,
        "group_blind": settings.group_blind,
        "expected_loss": None,
        "refused": refusal.message,
    }


def _find_rule(predictor: DerivedPredictor, group: Group) -> Rule | None:
    """Return the predictor's rule for a group, or None if it has none. A group-blind rule serves any group."""
    index = predictor.grouping.find(group)
    return predictor.get_rule(index) if index is not None or predictor.group_blind else None
