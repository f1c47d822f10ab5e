"""Rules side by side on the same counts."""

from fairops.config.settings import FitSettings
from fairops.core.counts import Counts
from fairops.core.expected import ExpectedCounts, compute_probabilities, expect_counts, gaps_of, loss_of, share
from fairops.core.fit.derive import Derivation
from fairops.core.predictor import DerivedPredictor
from fairops.core.roc import Curve
from fairops.criteria import CRITERIA, RATES
from fairops.errors import Refused
from fairops.values import Result

_TOLERANCES = (0.0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5)


def criteria_and_frontier(counts: Counts, settings: FitSettings, accepted_only: bool) -> Result:
    """Each rule under the given costs, tolerance and side constraints; and loss against tolerance."""
    costs = settings.model_dump(include={"false_positive_cost", "false_negative_cost"})
    fit = Derivation(
        counts, FitSettings(criterion="max_profit", group_blind=settings.group_blind, **costs), accepted_only
    )
    most = ExpectedCounts.total(fit.expect_counts_of_everyone(fit.rules())).profit(settings)

    def row(**changes: object) -> Result:
        return _summary(fit.under(settings.but(**changes)), most)

    criteria = [{"name": name} | row(criterion=name) for name in CRITERIA]
    criteria.insert(1, {"name": "group_blind"} | row(criterion="max_profit", group_blind=True))
    criterion = settings.criterion if CRITERIA[settings.criterion].equalizes else "equalized_odds"
    frontier = [row(criterion=criterion, tolerance=t) for t in sorted({*_TOLERANCES, settings.tolerance})]
    brief = [{key: value for key, value in point.items() if key != "groups"} for point in frontier]
    return {"criteria": criteria, "frontier": brief, "settings": settings.as_dict()}


def _summary(fit: Derivation, most_profit: float) -> Result:
    asked = fit.settings.model_dump(include={"criterion", "tolerance", "group_blind"})
    try:
        rules = fit.checked_rules()
    except Refused as refusal:
        return asked | {"expected_loss": None, "refused": refusal.message}
    everyone = fit.expect_counts_of_everyone(rules)
    groups, total = everyone[: len(rules)], ExpectedCounts.total(everyone)
    return asked | {
        "expected_loss": loss_of(everyone, fit.settings),
        "share_of_max_profit": share(total.profit(fit.settings), most_profit),
        "selection_rate": total.rate("selection_rate"),
        "randomized_share": total.randomized / total.people,
        "gaps": gaps_of(groups),
        "groups": [
            {"group": group} | {kind: tally.rate(kind) for kind in RATES} | rule.as_dict()
            for group, tally, rule in zip(fit.counts.grouping.groups, groups, rules, strict=True)
        ],
    }


def gains_and_losses(counts: Counts, before: DerivedPredictor, after: DerivedPredictor) -> list[Result]:
    """Who a change of predictor helps and harms. A person's coin is fixed, so odds only move one way."""
    rows = []
    for group, levels in zip(counts.grouping.groups, counts.levels, strict=True):
        row: Result = {"group": group, "people": float(levels.people.sum())}
        indexes = [predictor.grouping.find(group) for predictor in (before, after)]
        if all(index is not None or p.group_blind for index, p in zip(indexes, (before, after), strict=True)):
            rules = before.rule_for(indexes[0]), after.rule_for(indexes[1])
            change = compute_probabilities(rules[1], levels.worst, counts.sign) - compute_probabilities(
                rules[0], levels.worst, counts.sign
            )
            old, new = expect_counts([Curve.of(levels)] * 2, rules, counts.sign)
            row |= {
                "gain": float((levels.people * change.clip(min=0)).sum()),
                "lose": float((levels.people * (-change).clip(min=0)).sum()),
                "before": {kind: old.rate(kind) for kind in RATES},
                "after": {kind: new.rate(kind) for kind in RATES},
            }
        else:
            row |= dict.fromkeys(("gain", "lose", "before", "after"))
        rows.append(row)
    return rows
