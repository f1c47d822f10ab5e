"""Comparing rules on the same counts: one criterion with another, and one predictor with its replacement."""

from fairops.config.settings import FitSettings
from fairops.core.counts import Counts
from fairops.core.expected import (
    ExpectedCounts,
    compute_gaps,
    compute_impact_ratio,
    compute_loss,
    compute_probabilities,
    compute_share,
    expect_counts,
)
from fairops.core.fit.derive import Derivation
from fairops.core.fit.without_coins import compute_loss_with_coins, explain_lack_of_rule
from fairops.core.predictor import DerivedPredictor, Rule
from fairops.core.roc import Curve
from fairops.criteria import CRITERIA, RATES
from fairops.errors import Refused
from fairops.results.common import Group
from fairops.results.versions import (
    CoinCost,
    ComparedGroup,
    ComparedRule,
    Comparison,
    FrontierPoint,
    GroupChange,
    RefusedRule,
    RuleInfo,
    RulePerformance,
    SettingsInfo,
)

_TOLERANCES = (0.0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5)


def compare_criteria(
    counts: Counts, settings: FitSettings, accepted_only: bool, price_coins: bool = False
) -> Comparison:
    """Return the best rule under each criterion, and under one criterion at a range of tolerances.

    All of them keep to the given costs and side constraints. With `price_coins`, or if the settings forbid coins, each
    is solved both with coins and without.
    """
    unconstrained = FitSettings(
        criterion="max_profit",
        group_blind=settings.group_blind,
        reference=settings.reference,
        false_positive_cost=settings.false_positive_cost,
        false_negative_cost=settings.false_negative_cost,
    )
    fit = Derivation(counts, unconstrained, accepted_only)
    settings = settings.but(reference=fit.settings.reference)
    price_coins = price_coins or not settings.randomize
    max_profit = ExpectedCounts.total(fit.expect_counts_of_everyone(fit.solve())).compute_profit(settings)

    settings_by_name: list[tuple[str, FitSettings]] = [(name, settings.but(criterion=name)) for name in CRITERIA]
    settings_by_name.insert(1, ("group_blind", settings.but(criterion="max_profit", group_blind=True)))
    criteria: list[ComparedRule | RefusedRule] = []
    for name, rule_settings in settings_by_name:
        try:
            performance, groups = _solve_and_summarize(fit.with_settings(rule_settings), max_profit, price_coins)
            criteria.append({"name": name, **performance, "groups": groups})
        except Refused as refusal:
            # Without coins, the remedy names the tolerance that this criterion needs.
            reason = refusal.message if settings.randomize else f"{refusal.message} {refusal.remedy}"
            criteria.append({"name": name, **_describe_refusal(rule_settings, reason)})

    # A tolerance means nothing to a criterion that holds no rate equal.
    criterion = settings.criterion if CRITERIA[settings.criterion].equalizes else "equalized_odds"
    frontier: list[FrontierPoint | RefusedRule] = []
    for tolerance in sorted({*_TOLERANCES, settings.tolerance}):
        point = fit.with_settings(settings.but(criterion=criterion, tolerance=tolerance))
        frontier.append(_solve_frontier_point(point, max_profit, price_coins))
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


def _solve_frontier_point(fit: Derivation, max_profit: float, price_coins: bool) -> FrontierPoint | RefusedRule:
    """Return what the best rule at one tolerance does, or why there is none."""
    try:
        fit.refuse_unfit_groups()
        # Asking first spares the search for a remedy, which the rest of the frontier shows.
        if cause := explain_lack_of_rule(fit):
            return _describe_refusal(fit.settings, cause)
        performance, _ = _solve_and_summarize(fit, max_profit, price_coins)
    except Refused as refusal:
        return _describe_refusal(fit.settings, refusal.message)
    return performance


def _solve_and_summarize(
    fit: Derivation, max_profit: float, price_coins: bool
) -> tuple[RulePerformance, list[ComparedGroup]]:
    """Return what the best rule does to everyone, and to each group."""
    rules = fit.solve_and_check()
    everyone = fit.expect_counts_of_everyone(rules)
    by_group, total = everyone[: len(rules)], ExpectedCounts.total(everyone)
    performance: RulePerformance = {
        "criterion": fit.settings.criterion,
        "tolerance": fit.settings.tolerance,
        "group_blind": fit.settings.group_blind,
        "expected_loss": compute_loss(everyone, fit.settings),
        "share_of_max_profit": compute_share(total.compute_profit(fit.settings), max_profit),
        "selection_rate": total.compute_rate("selection_rate"),
        "randomized_share": total.randomized / total.people,
        "gaps": compute_gaps(by_group),
        "impact_ratio": compute_impact_ratio(by_group, fit.reference),
    }
    if price_coins and not fit.settings.explore_share:  # exploring needs coins
        performance["coins"] = _price_coins(fit, performance["expected_loss"])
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


def _price_coins(fit: Derivation, loss: float) -> CoinCost:
    """Return the least loss with coins and without, given the fit's own, which is one of the two."""
    without = fit.with_settings(fit.settings.but(randomize=False)) if fit.settings.randomize else fit
    found = without.solver.found_without_coins
    has_rule = found.probabilities is not None
    return {
        "loss_with": loss if fit.settings.randomize else compute_loss_with_coins(fit),
        "loss_without": found.loss if has_rule else None,
        "trivial_without": without.classify_trivial(without.solve()) if has_rule else None,
        "proved": found.is_proved,
    }


def _describe_refusal(settings: FitSettings, reason: str) -> RefusedRule:
    return {
        "criterion": settings.criterion,
        "tolerance": settings.tolerance,
        "group_blind": settings.group_blind,
        "expected_loss": None,
        "refused": reason,
    }


def _find_rule(predictor: DerivedPredictor, group: Group) -> Rule | None:
    """Return the predictor's rule for a group, or None if it has none. A group-blind rule serves any group."""
    index = predictor.grouping.find(group)
    return predictor.get_rule(index) if index is not None or predictor.group_blind else None
