"""Every rule without a coin, tried one by one on the rows. It shares no code with the product."""

from itertools import product

import numpy as np
from scipy.optimize import linprog

from tests import oracle


def list_rules(table, yes_no=False, group_blind=False):
    """A row for each rule, with its decision on each row of the table."""
    owner = np.zeros_like(table.group) if group_blind else table.group
    by_owner = []
    for each in np.unique(owner):
        mine = owner == each
        rules = [mine & (table.score >= cut_off) for cut_off in (*np.unique(table.score[mine]), np.inf)]
        by_owner.append([*rules, mine & (table.score == 0)] if yes_no else rules)
    return np.array([np.any(combination, axis=0) for combination in product(*by_owner)], dtype=float)


def compute_losses(table, rules, settings):
    costs = settings.get("false_positive_cost", 1), settings.get("false_negative_cost", 1)
    return np.where(table.label == 1, costs[1] * (1 - rules), costs[0] * rules) @ table.weight / table.weight.sum()


def compute_misses(table, rules, settings):
    """A row for each constraint, with how far each rule is from meeting it. Each is linear in the decisions."""

    def compute_rates(kind):
        return table.rates(rules.T, kind)

    overall = rules @ table.weight / table.weight.sum()
    misses = [overall - settings.get("max_selection_rate", 1), settings.get("min_selection_rate", 0) - overall]
    for kind in oracle.CONSTRAINED[settings["criterion"]]:
        misses += [a - b - settings.get("tolerance", 0) for a, b in product(compute_rates(kind), repeat=2)]
    selected = compute_rates("selection_rate")
    tops = [selected[int(settings["reference"].removeprefix("g"))]] if "reference" in settings else selected
    misses += [settings.get("min_impact_ratio", 0) * top - rate for top, rate in product(tops, selected)]
    if settings.get("min_tpr"):
        misses += list(settings["min_tpr"] - compute_rates("tpr"))
    return np.array(misses)


def find_least_loss(table, rules, settings):
    """The least loss of any of these rules that meets the settings, or infinity."""
    allowed = compute_misses(table, rules, settings).max(axis=0) <= 1e-9
    return compute_losses(table, rules, settings)[allowed].min(initial=np.inf)


def find_least_loss_with_coins(table, rules, settings):
    """The least loss of any mixture of these rules that meets the settings, or infinity."""
    misses = compute_misses(table, rules, settings)
    losses = compute_losses(table, rules, settings)
    result = linprog(losses, misses, np.zeros(len(misses)), np.ones((1, len(rules))), [1])
    return result.fun if result.status == 0 else np.inf
