import re
from itertools import product

import numpy as np
import pytest

from fairops.core.fit.evidence import build_evidence
from fairops.core.solver import master_problem
from fairops.errors import Refused
from tests import oracle
from tests.core.tables import Table, random_settings, random_table


def assert_optimal(table, settings, yes_no=False):
    best = oracle.optimum(*table, monotone=not yes_no, **settings)
    if best is None:
        with pytest.raises(Refused, match="max_selection_rate"):
            table.fit(yes_no, **settings).solve_and_check()
        return
    fit = table.fit(yes_no, **settings)
    odds = table.odds(fit.predictor)
    costs = {key: value for key, value in settings.items() if key.endswith("_cost")}
    assert oracle.loss(table.label, table.weight, odds, **costs) == pytest.approx(best, abs=1e-7)
    assert build_evidence(fit).expected_loss == pytest.approx(best, abs=1e-7)
    for kind in oracle.CONSTRAINED[settings["criterion"]]:
        assert np.ptp(table.rates(odds, kind)) <= settings.get("tolerance", 0) + 1e-7
    selected, overall = table.rates(odds, "selection_rate"), np.average(odds, weights=table.weight)
    assert selected.min() >= settings.get("min_impact_ratio", 0) * selected.max() - 1e-7
    assert settings.get("min_selection_rate", 0) - 1e-7 <= overall <= settings.get("max_selection_rate", 1) + 1e-7
    assert table.rates(odds, "tpr").min() >= settings.get("min_tpr", 0) - 1e-7
    assert settings.get("explore_share", 0) <= odds.min() <= odds.max() <= 1
    for rule in fit.predictor.rules:
        falling = [band.probability for band in rule.bands()]
        assert yes_no or falling == sorted(falling, reverse=True)
        if settings.get("group_blind"):
            assert rule.steps == fit.predictor.rules[0].steps
        else:
            assert len(rule.bands()) <= 4


@pytest.mark.parametrize("seed", range(150))
def test_matches_the_naive_program(seed):
    random = np.random.default_rng(seed)
    groups = 50 if seed % 50 == 0 else int(random.integers(2, 9))
    assert_optimal(random_table(random, groups, int(random.integers(2, 30))), random_settings(random))


@pytest.mark.parametrize("seed", range(40))
def test_yes_no_predictor_matches_the_program_with_flips(seed):
    random = np.random.default_rng(1000 + seed)
    assert_optimal(random_table(random, int(random.integers(2, 7)), 2), random_settings(random), yes_no=True)


def test_a_predictor_that_is_backwards_for_one_group_is_flipped():
    table = Table(*map(np.array, ([0] * 4 + [1] * 4, [1.0, 1, 0, 0] * 2, [1, 0] * 4, [9.0, 1, 1, 9, 1, 9, 9, 1])))
    assert table.odds(table.fit(yes_no=True).predictor).tolist() == [1, 1, 0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("seed", range(12))
def test_no_rule_with_the_same_rates_randomizes_fewer_people(seed):
    random = np.random.default_rng(2000 + seed)
    fit = random_table(random, 3, 9).fit(tolerance=0.03 * (seed % 2))
    for curve, group in zip(fit.curves, build_evidence(fit).groups, strict=True):
        fewest = oracle.fewest_randomized(curve.favorable, curve.unfavorable, group.tpr, group.fpr)
        assert group.randomized_share == pytest.approx(fewest / group.people, abs=1e-9)


def test_between_equal_optima_the_deterministic_one_is_chosen():
    chances = 0
    for seed in range(120):
        random = np.random.default_rng(seed)
        label = np.concatenate([random.permutation([0, 1] * half) for half in (4, 6)])
        table = Table(np.repeat([0, 1], [8, 12]), np.r_[:8, :12].astype(float), label, np.ones(20))
        criterion = ["equal_opportunity", "demographic_parity", "equalized_odds"][seed % 3]
        best = oracle.optimum(*table, criterion=criterion)
        cut_offs = (table.score >= np.array(pair)[table.group] for pair in product(range(9), range(13)))
        if any(
            oracle.loss(label, table.weight, odds * 1.0) < best + 1e-9
            and all(np.ptp(table.rates(odds, kind)) < 1e-9 for kind in oracle.CONSTRAINED[criterion])
            for odds in cut_offs
        ):
            chances += 1
            assert set(table.odds(table.fit(criterion=criterion).predictor)) <= {0, 1}, seed
    assert chances > 20


@pytest.mark.parametrize("group_blind", [False, True])
def test_a_conflict_names_both_sides_and_the_nearest_values(group_blind):
    table = random_table(np.random.default_rng(5), 3, 12)
    settings = {"criterion": "equal_opportunity", "max_selection_rate": 0.2, "min_tpr": 0.9}
    settings["group_blind"] = group_blind
    with pytest.raises(Refused, match=r"max_selection_rate = 0.2 together with min_tpr = 0.9") as refusal:
        table.fit(**settings).solve_and_check()
    for key, past in (("max_selection_rate", -2e-4), ("min_tpr", 2e-4)):
        nearest = float(re.search(rf"{key} to (\d\.?\d*)", refusal.value.remedy)[1])
        assert oracle.optimum(*table, **settings | {key: nearest}) is not None
        assert oracle.optimum(*table, **settings | {key: nearest + past}) is None


@pytest.mark.parametrize("explore_share", [0, 0.1])
def test_neither_the_order_of_the_groups_nor_narrowing_the_ties_changes_the_rule(monkeypatch, explore_share):
    narrowed = 0
    exclude = master_problem.MasterProblem._exclude_unreachable

    def count_and_exclude(master, columns):
        nonlocal narrowed
        narrowed += 1
        exclude(master, columns)

    monkeypatch.setattr(master_problem.MasterProblem, "_exclude_unreachable", count_and_exclude)
    for seed in range(20):
        random = np.random.default_rng(seed)
        group, label = np.repeat([0, 1, 2], 20), np.tile([0, 1], 30)
        table = Table(group, random.normal(size=60) + label * (2 - group / 2), label, np.ones(60))
        rates = []
        for named, worth_a_solve in ((table, 0), (table, 1000), (table._replace(group=2 - group), 0)):
            monkeypatch.setattr(master_problem, "_COLUMNS_WORTH_A_SOLVE", worth_a_solve)
            odds = named.odds(named.fit(explore_share=explore_share).predictor)
            rates.append([*table.rates(odds, "tpr"), *table.rates(odds, "fpr")])
        assert rates[1] == pytest.approx(rates[0], abs=1e-7) == rates[2], seed
    assert narrowed >= 4
