import re
from dataclasses import replace

import numpy as np
import pytest

from fairops.config.settings import FitSettings
from fairops.core.fit.derive import Derivation
from fairops.core.fit.evidence import build_evidence
from fairops.core.solver.without_coins import branch_and_bound
from fairops.errors import Refused
from tests.core import brute_force
from tests.core.tables import Table, random_settings, random_table


def draw_case(seed):
    """A table, its settings, and whether it is of a yes/no predictor. Some groups have one score, or one label."""
    random = np.random.default_rng(seed)
    yes_no = seed % 4 == 0
    groups = int(random.integers(1, 6 if yes_no else 5))
    table = random_table(random, groups, 2 if yes_no else int(random.integers(1, (30, 30, 12, 6)[groups - 1])))
    settings = random_settings(random)
    settings.pop("explore_share", None)
    if random.random() < 0.4:
        settings["tolerance"] = round(random.uniform(0, 0.4), 1)  # which small groups can meet exactly
    if random.random() < 0.3:
        settings |= {"false_positive_cost": 0.82, "false_negative_cost": 0.18 * random.integers(1, 8)}
    reference = random.integers(groups)
    if random.random() < 0.3 and table.weight[table.group == reference].sum() >= 10:
        settings |= {"reference": f"g{reference:03}", "min_impact_ratio": random.uniform(0.6, 1)}
    if random.random() < 0.15:
        table.score[table.group == 0] = random.integers(2)
    if settings["criterion"] in ("demographic_parity", "equal_opportunity") and random.random() < 0.2:
        table.label[table.group == 0] = 1
    return table, settings, yes_no


def assert_meets_settings(table, settings, fit, loss):
    decisions = table.odds(fit.predictor)[None]
    assert set(decisions.ravel()) <= {0, 1}
    assert brute_force.compute_misses(table, decisions, settings).max() <= 1e-9
    assert brute_force.compute_losses(table, decisions, settings)[0] == pytest.approx(loss, abs=1e-10)


def read_remedies(remedy):
    ways = remedy.split(". ")[0].split(", or ")
    return [{name: float(value) for name, value in re.findall(r"(\w+) to (\d(?:\.\d+)?)", way)} for way in ways]


def check_case(seed):
    table, settings, yes_no = draw_case(seed)
    rules = brute_force.list_rules(table, yes_no, settings.get("group_blind", False))
    least = brute_force.find_least_loss(table, rules, settings)
    fit = table.fit(yes_no, randomize=False, **settings)
    found = fit.solver.found_without_coins
    assert found.is_proved
    assert found.loss == pytest.approx(least, abs=1e-10)
    try:
        assert_meets_settings(table, settings, fit, least)
        assert build_evidence(fit).randomized_share == 0
    except Refused as refusal:
        assert refusal.code == "infeasible"
        shares = rules @ table.weight / table.weight.sum()
        trivial = rules[np.minimum(shares, 1 - shares) <= 0.002]
        assert brute_force.find_least_loss(table, trivial, settings) == pytest.approx(least, abs=1e-10)
        for changes in read_remedies(refusal.remedy):
            assert changes
            followed = settings | changes
            least = brute_force.find_least_loss(table, rules, followed)
            assert_meets_settings(table, followed, table.fit(yes_no, randomize=False, **followed), least)


@pytest.mark.parametrize("seed", range(80))
def test_the_rule_is_the_best_of_all_or_the_remedy_works(seed):
    check_case(seed)


@pytest.mark.parametrize("seed", range(4))
def test_the_named_tolerances_are_the_least_that_do_what_is_said(seed):
    random = np.random.default_rng(seed)
    group = np.repeat([0, 1, 2], [97, 61, 43])
    label = (random.random(len(group)) < 0.5) * 1.0
    table = Table(group, np.round(2 * (random.normal(size=len(group)) + 1.5 * label)), label, np.ones(len(group)))
    settings = {"criterion": "equalized_odds"}
    with pytest.raises(Refused, match=r"accepts (everyone|no one)") as refusal:
        table.fit(randomize=False, **settings).solve_and_check()
    rules = brute_force.list_rules(table)

    def find_least_loss(tolerance):
        return brute_force.find_least_loss(table, rules, settings | {"tolerance": tolerance})

    nearest = read_remedies(refusal.value.remedy)[0]["tolerance"]
    assert find_least_loss(nearest) < find_least_loss(nearest - 1e-4) == find_least_loss(0)
    good = float(re.findall(r"tolerance (?:to )?(0\.\d+)", refusal.value.remedy)[-1])
    with_coins = brute_force.find_least_loss_with_coins(table, rules, settings)
    assert find_least_loss(good) <= with_coins + 1e-9 < find_least_loss(good - 1e-4)


@pytest.mark.parametrize("seed", range(15))
def test_with_coins_the_impact_ratio_is_taken_against_the_reference(seed):
    random = np.random.default_rng(seed)
    table = random_table(random, 3, 5)
    table = table._replace(weight=table.weight * 20)
    settings = random_settings(random) | {"reference": f"g{seed % 3:03}", "min_impact_ratio": random.uniform(0.7, 1)}
    for name in ("explore_share", "max_selection_rate"):
        settings.pop(name, None)
    rules = brute_force.list_rules(table, group_blind=settings.get("group_blind", False))
    fit = table.fit(**settings)
    evidence = build_evidence(fit)
    assert evidence.expected_loss == pytest.approx(brute_force.find_least_loss_with_coins(table, rules, settings))
    selected = table.rates(table.odds(fit.predictor), "selection_rate")
    assert (evidence.impact_ratio or 0) * selected[seed % 3] == pytest.approx(selected.min())


@pytest.mark.parametrize("seed", range(12))
def test_people_whose_outcomes_could_not_be_seen_count_towards_selection_alone(seed):
    random = np.random.default_rng(seed)
    table = random_table(random, 3, 8)
    table.score[np.searchsorted(table.group, [0, 1, 2])] = 7
    cut_offs = random.integers(4, size=3)
    seen = table.score >= cut_offs[table.group]
    counts = table.counts()
    levels = [
        replace(each, inverse_propensity=(each.worst >= cut_off) * 1.0)
        for each, cut_off in zip(counts.levels, cut_offs, strict=True)
    ]
    settings = {"criterion": "demographic_parity", "tolerance": 0.2, "max_selection_rate": random.uniform(0.2, 0.6)}
    fit = Derivation(counts.with_levels(levels), FitSettings(randomize=False, **settings), accepted_only=True)
    rules = brute_force.list_rules(table) * seen
    rules = rules[brute_force.compute_misses(table, rules, settings).max(axis=0) <= 1e-9]
    least = brute_force.compute_losses(table._replace(weight=table.weight * seen), rules, settings).min()
    assert fit.solver.found_without_coins.loss == pytest.approx(least)


def test_a_search_that_must_stop_keeps_to_the_constraints_and_bounds_the_optimum(monkeypatch):
    monkeypatch.setattr(branch_and_bound, "MOST_WORK", 1500)
    stopped = 0
    for seed in range(20):
        table = random_table(np.random.default_rng(seed), 3, 12)
        settings = {"criterion": "equal_opportunity", "tolerance": 0.2, "max_selection_rate": 0.35}
        found = table.fit(randomize=False, **settings).solver.found_without_coins
        least = brute_force.find_least_loss(table, brute_force.list_rules(table), settings)
        assert found.lower_bound - 1e-12 <= least <= found.loss + 1e-12
        stopped += found.loss > least + 1e-12
    assert stopped > 2


def test_hundreds_of_groups_get_the_best_window_of_rates():
    table = random_table(np.random.default_rng(0), 200, 30)
    tprs, losses = [], []
    for group in range(200):
        own = Table(*(column[table.group == group] for column in table))
        rules = brute_force.list_rules(own)
        tprs.append(own.rates(rules.T, "tpr")[0])
        losses.append(brute_force.compute_losses(own, rules, {}) * own.weight.sum() / table.weight.sum())
    lows = np.unique(np.concatenate(tprs))[:, None]
    by_window = sum(
        np.where((tpr >= lows - 1e-9) & (tpr <= lows + 0.3 + 1e-9), loss, np.inf).min(axis=1)
        for tpr, loss in zip(tprs, losses, strict=True)
    )
    found = table.fit(randomize=False, criterion="equal_opportunity", tolerance=0.3).solver.found_without_coins
    assert (found.loss, found.is_proved) == (pytest.approx(by_window.min()), True)
