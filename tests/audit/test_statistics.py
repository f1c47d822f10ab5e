"""The maths against scipy, brute force and simulation."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from fairops.core.audit.bands import find_shortest_decimal
from fairops.core.audit.impact import Proportion, compute_p_value, measure_impacts
from fairops.core.audit.ranking import compute_auc_interval, measure_score_distance
from fairops.core.audit.rates import measure_rate_gap, measure_rates
from fairops.core.audit.sample import LabelStatus
from fairops.core.counts import Levels

USABLE = LabelStatus("usable")


def levels_of(favorable, unfavorable=()):
    labels = np.r_[np.ones(len(favorable)), np.zeros(len(unfavorable))]
    return Levels.of(np.r_[favorable, unfavorable], labels, 1 - labels)


@pytest.mark.parametrize(
    "counts", [(7, 17, 215, 412), (12, 20, 15, 20), (0, 5, 5, 5), (3, 3, 9, 9), (4000, 9000, 4200, 9100)]
)
def test_fisher(counts):
    a, n, b, m = counts
    expected = stats.fisher_exact([[a, n - a], [b, m - b]]).pvalue
    assert compute_p_value(Proportion.of(a, n), Proportion.of(b, m)) == (pytest.approx(expected, rel=1e-6), "fisher")


def test_large_samples_get_the_z_test():
    expected = stats.chi2_contingency([[50_000, 50_000], [50_400, 49_600]], correction=False).pvalue
    assert compute_p_value(Proportion.of(50_000, 100_000), Proportion.of(50_400, 100_000)) == (
        pytest.approx(expected),
        "z",
    )


def test_fair_coins_are_rarely_called_unfair():
    random, gap_misses, false_alarms = np.random.default_rng(0), 0, 0
    sizes = [40, 300, 2000, 90, 500]
    for _ in range(200):
        selected = random.binomial(sizes, 0.5).tolist()
        tables = [
            np.array([[0, 0, 0], [n - k, k, 0], [0, 0, 0], [0, 0, 0]]) for k, n in zip(selected, sizes, strict=True)
        ]
        rows = [measure_rates({}, table, 1.0, USABLE) for table in tables]
        gap_misses += measure_rate_gap(rows, "selection_rate")["interval"][0] > 0
        found, _ = measure_impacts(
            [*map(Proportion.of, selected, sizes)], [False] * len(sizes), range(len(sizes)), None
        )
        false_alarms += any(row["significant"] for row in found)
    assert gap_misses <= 10 and false_alarms <= 10


def test_bounds_are_the_extremes_over_every_labelling():
    table = np.array([[1, 2, 0], [1, 5, 0], [4, 2, 0], [9, 9, 9]], dtype=float)
    row = measure_rates({}, table, 1.0, LabelStatus("selective"))
    for rate in ("tpr", "fpr", "precision"):
        seen = []
        for declined, accepted in product(range(5), range(3)):
            filled = table + np.array([[4 - declined, 2 - accepted, 0], [declined, accepted, 0], [-4, -2, 0], [0] * 3])
            seen.append(measure_rates({}, filled, 1.0, USABLE)[rate])
        assert row[rate] is None and row[f"{rate}_bounds"] == pytest.approx([min(seen), max(seen)])


@pytest.mark.parametrize("digits", [0, 1, 9])
def test_kolmogorov_distance_is_that_of_the_furthest_pair(digits):
    random = np.random.default_rng(digits)
    samples = [
        random.normal(shift, 1 + shift, n).round(digits) for shift, n in ((0, 300), (0.4, 900), (1, 500), (0, 7))
    ]
    pairs = {
        pair: stats.ks_2samp(*(samples[i] for i in pair), method="asymp").statistic
        for pair in combinations(range(4), 2)
    }
    found = measure_score_distance(
        [{"g": str(i)} for i in range(4)], [*map(levels_of, samples)], "favorable", [1.0] * 4
    )
    assert found["value"] == pytest.approx(max(pairs.values()))
    assert sorted(int(found[end]["g"]) for end in ("lowest", "highest")) == list(max(pairs, key=pairs.get))
    assert 0 < found["interval"][0] < found["value"] <= found["interval"][1]


def test_auc_interval_covers_at_about_its_level():
    random, truth = np.random.default_rng(1), stats.norm.cdf(1 / np.sqrt(2))
    intervals = [
        compute_auc_interval(levels_of(random.normal(1, 1, 150), random.normal(0, 1, 60)), 1.0) for _ in range(400)
    ]
    assert 0.92 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.98
    assert compute_auc_interval(levels_of([2], [1]), 1.0) == (0, 1)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(4, 5, 5), (0.4312, 0.5127, 0.5), (-3, 8, 0), (-5, -4, -4), (651.3, 668.1, 660), (1, 1 + 2**-52, 1 + 2**-52)],
)
def test_round_edges(low, high, expected):
    assert find_shortest_decimal(low, high) == expected
