"""Claims about new people, against populations that are known exactly."""

import numpy as np
import pytest

from fairops.core.fit.evidence import build_evidence
from tests import oracle
from tests.core.tables import Table

LEVELS = 40


def population(groups):
    """Every cell of group, score and label, weighted by its probability."""
    group, score, label = (axis.ravel() for axis in np.mgrid[:groups, :LEVELS, :2])
    density = np.exp(-(((score - LEVELS / 2 - (label - 0.5) * (12 - group) + group) / 7) ** 2) / 2) / (1 + group)
    return Table(group, score.astype(float), label, density / density.sum())


def sample_of(truth, people, random):
    return truth._replace(weight=random.multinomial(people, truth.weight).astype(float))


@pytest.mark.parametrize(("groups", "people"), [(2, 400), (5, 20_000)])
def test_the_bound_covers_the_populations_gaps(groups, people):
    truth, random = population(groups), np.random.default_rng(groups)
    covered, true_gaps, held_out_gaps = 0, [], []
    for _ in range(60):
        fit = sample_of(truth, people, random).fit()
        evidence, odds = build_evidence(fit), truth.odds(fit.predictor)
        rates = {kind: truth.rates(odds, kind) for kind in ("tpr", "fpr")}
        covered += all(
            np.ptp(true) <= evidence.gap_bounds[kind]
            and all(
                g.intervals[kind][0] <= rate <= g.intervals[kind][1]
                for g, rate in zip(evidence.groups, true, strict=True)
            )
            for kind, true in rates.items()
        )
        true_gaps.append(np.ptp(rates["tpr"]))
        held_out_gaps.append(evidence.held_out.gaps["tpr"])
    assert covered >= 57
    assert evidence.gap_bounds["tpr"] < 12 * np.mean(true_gaps), "a bound that says nothing would cover too"
    assert np.mean(true_gaps) < np.mean(held_out_gaps) < 3 * np.mean(true_gaps)


def test_held_out_loss_is_not_flattered_by_the_fit():
    truth, random = population(4), np.random.default_rng(0)
    losses = []
    for _ in range(60):
        fit = sample_of(truth, 400, random).fit(criterion="max_profit")
        evidence = build_evidence(fit)
        true = oracle.loss(truth.label, truth.weight, truth.odds(fit.predictor))
        losses.append((evidence.expected_loss, true, evidence.held_out.expected_loss))
    on_the_fit, true, held_out = np.mean(losses, axis=0)
    assert on_the_fit < true - 0.01
    assert held_out == pytest.approx(true, abs=0.012)


@pytest.mark.parametrize("criterion", ["equalized_odds", "equal_opportunity"])
@pytest.mark.parametrize("noise", [0.01, 0.05, 0.2])
def test_theorem_4_5_a_nearly_bayes_score_gives_a_nearly_optimal_rule(criterion, noise):
    group, bayes, error, label = (axis.ravel() for axis in np.mgrid[:2, 1:20, -2:3, :2])
    bayes = bayes / 20
    density = np.exp(-(((bayes - 0.55 + 0.2 * group) / (0.3 - 0.1 * group)) ** 2)) * np.where(label, bayes, 1 - bayes)
    ideal = Table(group, bayes, label, density)
    noisy = ideal._replace(score=np.clip(bayes + noise * error * (1 + group), 0, 1))
    distance = max(
        np.abs(ideal.rates(1.0 * (ideal.score > t), kind) - ideal.rates(1.0 * (noisy.score > t), kind)).max()
        for t in np.r_[ideal.score, noisy.score]
        for kind in ("tpr", "fpr")
    )
    best = oracle.optimum(*ideal, monotone=False, criterion=criterion)
    loss = oracle.loss(label, density, noisy.odds(noisy.fit(criterion=criterion).predictor))
    assert best - 1e-9 <= loss <= best + 2 * np.sqrt(2) * distance


def test_the_group_with_the_weakest_score_is_named_with_its_cost():
    truth = population(4)
    limit = build_evidence(truth.fit()).limited_by
    others = Table(*(column[truth.group < 3] for column in truth))
    odds = truth.odds(truth.fit().predictor)[truth.group < 3]
    saved = oracle.loss(others.label, others.weight, odds) - oracle.optimum(*others)
    assert limit.group == {"g": "g003"}
    assert limit.cost == pytest.approx(saved * others.weight.sum(), abs=1e-7)
