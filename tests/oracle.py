"""Slow, plain versions of the maths, sharing no code with the product."""

from hashlib import sha256
from itertools import permutations

import numpy as np
from scipy.optimize import linprog

CONSTRAINED = {
    "equalized_odds": ["tpr", "fpr"],
    "equal_opportunity": ["tpr"],
    "predictive_equality": ["fpr"],
    "demographic_parity": ["selection_rate"],
    "max_profit": [],
}


def coin(salt, person):
    return int(sha256(f"{salt}:{person}".encode()).hexdigest()[:13], 16) / 2**52


def probability(rule, score, higher_is_better=True):
    for step in rule["steps"]:
        if score >= step["threshold"] if higher_is_better else score <= step["threshold"]:
            return step["probability"]
    return rule["otherwise"]


def rate_weights(group, label, weight, which, kind):
    counted = {"tpr": label == 1, "fpr": label == 0, "selection_rate": label >= 0}[kind]
    mine = weight * ((group == which) & counted)
    return mine / mine.sum()


def rates(group, label, weight, odds, kind):
    return np.array([rate_weights(group, label, weight, g, kind) @ odds for g in np.unique(group)])


def loss(label, weight, odds, false_positive_cost=1.0, false_negative_cost=1.0):
    cost = np.where(label == 1, false_negative_cost * (1 - odds), false_positive_cost * odds)
    return float(weight @ cost / weight.sum())


def optimum(group, score, label, weight, monotone=True, **settings):
    """The least loss, with one variable per group and score and a constraint per pair. None if infeasible."""
    owner = np.zeros_like(group) if settings.get("group_blind") else group
    cells, cell = np.unique(np.c_[owner, score], axis=0, return_inverse=True)

    def on_cells(values):
        return np.bincount(cell.ravel(), values, len(cells))

    def rows_of(kind):
        return [on_cells(rate_weights(group, label, weight, g, kind)) for g in np.unique(group)]

    limits = []
    for i in range(len(cells) - 1):
        if monotone and cells[i, 0] == cells[i + 1, 0]:
            row = np.zeros(len(cells))
            row[[i, i + 1]] = 1, -1
            limits.append((row, 0))
    for kind in CONSTRAINED[settings.get("criterion", "equalized_odds")]:
        limits += [(a - b, settings.get("tolerance", 0)) for a, b in permutations(rows_of(kind), 2)]
    if ratio := settings.get("min_impact_ratio"):
        limits += [(ratio * a - b, 0) for a, b in permutations(rows_of("selection_rate"), 2)]
    if floor := settings.get("min_tpr"):
        limits += [(-row, -floor) for row in rows_of("tpr")]
    overall = on_cells(weight) / weight.sum()
    limits.append((overall, settings.get("max_selection_rate", 1)))
    limits.append((-overall, -settings.get("min_selection_rate", 0)))

    fp, fn = settings.get("false_positive_cost", 1), settings.get("false_negative_cost", 1)
    result = linprog(
        on_cells(weight * np.where(label == 1, -fn, fp)) / weight.sum(),
        A_ub=np.array([row for row, _ in limits]),
        b_ub=[bound for _, bound in limits],
        bounds=(settings.get("explore_share", 0), 1),
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    return result.fun + fn * (weight @ label) / weight.sum() if result.status == 0 else None


def fewest_randomized(favorable, unfavorable, tpr, fpr):
    """The fewest people in any run of levels (best first) whose odds can reach these rates."""
    people = favorable + unfavorable
    shares = np.array([favorable / favorable.sum(), unfavorable / unfavorable.sum()])
    runs = [(i, j) for i in range(len(people) + 1) for j in range(i, len(people) + 1)]
    falling = np.diff(np.eye(len(people)), axis=0)
    for i, j in sorted(runs, key=lambda run: people[run[0] : run[1]].sum()):
        bounds = [(1, 1)] * i + [(0, 1)] * (j - i) + [(0, 0)] * (len(people) - j)
        limits = np.r_[np.zeros(len(falling)), tpr + 1e-9, fpr + 1e-9, 1e-9 - tpr, 1e-9 - fpr]
        if linprog(0 * people, np.r_[falling, shares, -shares], limits, bounds=bounds).status == 0:
            return people[i:j].sum()
    raise AssertionError("no monotone rule reaches these rates")
