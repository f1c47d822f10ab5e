"""Rules side by side on the same counts."""

from fairops.config.settings import Criterion, FitSettings
from fairops.core.counts import Counts
from fairops.core.criteria import EQUALIZED, RATES
from fairops.core.fit.derive import Derivation
from fairops.core.predictor import Predictor
from fairops.core.rates import Tally, gaps_of, loss_of, odds_at, share, tallies
from fairops.core.roc import Curve
from fairops.errors import Refused
from fairops.values import Result

# The paper's five rules, and the one further criterion.
_RULES: dict[str, tuple[Criterion, bool]] = {
    "max_profit": ("max_profit", False),
    "group_blind": ("max_profit", True),
    "equal_opportunity": ("equal_opportunity", False),
    "predictive_equality": ("predictive_equality", False),
    "equalized_odds": ("equalized_odds", False),
    "demographic_parity": ("demographic_parity", False),
}
_TOLERANCES = (0.0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5)


def criteria_and_frontier(counts: Counts, settings: FitSettings, seen_only: bool) -> Result:
    """Each rule under the given costs, tolerance and side constraints; and loss against tolerance."""
    costs = settings.model_dump(include={"false_positive_cost", "false_negative_cost"})
    fit = Derivation(counts, FitSettings(criterion="max_profit", group_blind=settings.group_blind, **costs), seen_only)
    most = Tally.total(fit.tallies_of_everyone(fit.rules())).profit(settings)

    def row(**changes: object) -> Result:
        return _summary(fit.under(settings.but(**changes)), most)

    criteria = [
        {"name": name} | row(criterion=criterion, group_blind=blind or settings.group_blind)
        for name, (criterion, blind) in _RULES.items()
    ]
    criterion = settings.criterion if EQUALIZED[settings.criterion] else "equalized_odds"
    frontier = [row(criterion=criterion, tolerance=t) for t in sorted({*_TOLERANCES, settings.tolerance})]
    brief = [{key: value for key, value in point.items() if key != "groups"} for point in frontier]
    return {"criteria": criteria, "frontier": brief, "settings": settings.as_dict()}


def _summary(fit: Derivation, most_profit: float) -> Result:
    asked = fit.settings.model_dump(include={"criterion", "tolerance", "group_blind"})
    try:
        rules = fit.checked_rules()
    except Refused as refusal:
        return asked | {"expected_loss": None, "refused": refusal.message}
    everyone = fit.tallies_of_everyone(rules)
    groups, total = everyone[: len(rules)], Tally.total(everyone)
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


def gains_and_losses(counts: Counts, before: Predictor, after: Predictor) -> list[Result]:
    """Who a change of predictor helps and harms. A person's coin is fixed, so odds only move one way."""
    rows = []
    for group, levels in zip(counts.grouping.groups, counts.levels, strict=True):
        row: Result = {"group": group, "people": float(levels.people.sum())}
        indexes = [predictor.grouping.find(group) for predictor in (before, after)]
        if all(index is not None or p.group_blind for index, p in zip(indexes, (before, after), strict=True)):
            rules = before.rule_for(indexes[0]), after.rule_for(indexes[1])
            change = odds_at(rules[1], levels.worst, counts.sign) - odds_at(rules[0], levels.worst, counts.sign)
            old, new = tallies([Curve.of(levels)] * 2, rules, counts.sign)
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
