"""Above 100,000 distinct scores, bins must cost next to nothing and bend no constraint."""

import numpy as np
import polars as pl
import pytest

import fairops
from fairops.api.notebook.keywords import build_config
from fairops.core.fit.binning import Resolution, choose_resolution
from fairops.jobs.fit.aggregate import aggregate
from fairops.jobs.in_memory import _open_table
from fairops.warehouse.counts import for_fits
from fairops.warehouse.sources.request import Window
from tests import oracle
from tests.core.tables import Table

ROWS = 240_000


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def with_value(value, where):
    return lambda logit: np.where(where(np.arange(len(logit))), value, sigmoid(logit))


SHAPES = {
    "logits": lambda logit: logit,
    "crowded at 0 and 1": lambda logit: sigmoid(8 * logit),
    "narrow on a large offset": lambda logit: 1e9 + logit / 10,
    "one wild outlier": with_value(9e9, lambda row: row == 200_000),
    "outliers at both ends": lambda logit: np.r_[-1e300, 1e300, logit[2:]],
    "a third tied": with_value(0.5, lambda row: row % 3 == 0),
    "across 200 decades": lambda logit: -(10.0 ** (-20 * logit)),
}


def table_of(shape, seed=0):
    random = np.random.default_rng(seed)
    group = random.choice(3, ROWS, p=[0.68, 0.3, 0.02])
    label = (random.random(ROWS) < 0.6 - 0.1 * group).astype(int)
    logit = random.normal(size=ROWS) + (label - 0.5) * (2 - 0.3 * group) - 0.3 * group
    return Table(group, SHAPES[shape](logit), label, np.ones(ROWS))


def fitted(frame, **settings):
    return fairops.fit(frame, score="score", label="label", groups="group", **settings)


@pytest.mark.parametrize("shape", SHAPES)
def test_bins_keep_the_loss_and_the_constraints(shape):
    table = table_of(shape)
    frame = pl.DataFrame(table._asdict()).with_row_index("id")
    predictor = fitted(frame)
    assert predictor.describe()["data"]["binned"]
    odds = predictor.decide(frame, id="id", salt="x")["probability"].to_numpy()
    assert np.ptp(table.rates(odds, "tpr")) < 1e-7
    assert np.ptp(table.rates(odds, "fpr")) < 1e-7
    assert oracle.loss(table.label, table.weight, odds) == pytest.approx(predictor.expected_loss, abs=1e-9)
    unbinned = table.fit().predictor
    exact = oracle.loss(table.label, table.weight, odds_by_bands(table, unbinned))
    assert -1e-9 <= predictor.expected_loss - exact < 1e-4


def digest_counts(frame):
    """The digest of a fit's counts, which a comparison or a version would go on to solve."""
    config = build_config(
        {"score": "score", "groups": ["group"]}, outcomes={"label": "label", "observed_for": "everyone"}
    )
    with _open_table(config, frame) as context:
        return aggregate(context, config.fit, Window()).counts.digest


def odds_by_bands(table, predictor):
    odds = np.zeros(len(table.score))
    for group, rule in enumerate(predictor.rules):
        reached = [table.score >= step.threshold for step in rule.steps]
        odds += (table.group == group) * np.select(reached, [step.probability for step in rule.steps], rule.otherwise)
    return odds


@pytest.mark.parametrize("shape", SHAPES)
def test_bins_are_the_same_however_the_rows_are_ordered_and_counted(shape, monkeypatch):
    frame = pl.DataFrame(table_of(shape)._asdict())
    monkeypatch.setattr(for_fits, "choose_resolution", lambda rows, groups: Resolution(1024, 50_000))
    from_exact_counts = digest_counts(frame)
    # Large tables are counted on a grid guessed from their first rows, which sorted rows mislead.
    monkeypatch.setattr(for_fits, "EXACT_ROWS", 2_000)
    for ordered in (frame, frame.sort("score"), frame.sort("group", "score", descending=True)):
        assert digest_counts(ordered) == from_exact_counts


@pytest.mark.parametrize("settings", [{"group_blind": True, "tolerance": 0.1}, {"higher_is_better": False}])
def test_shared_rules_and_low_scores_hold_on_raw_rows(settings):
    table = table_of("logits")
    sign = 1 if settings.get("higher_is_better", True) else -1
    frame = pl.DataFrame(table._asdict()).with_row_index("id").with_columns(pl.col("score") * sign)
    predictor = fitted(frame, **settings)
    odds = predictor.decide(frame, id="id", salt="x")["probability"].to_numpy()
    assert table.rates(odds, "tpr") == pytest.approx([group["tpr"] for group in predictor.groups], abs=1e-9)
    assert np.ptp(table.rates(odds, "fpr")) <= settings.get("tolerance", 0) + 1e-7


def test_up_to_100_000_distinct_scores_are_exact():
    table = table_of("logits")
    frame = pl.DataFrame(table._asdict()).with_columns(
        pl.col("score").rank("ordinal").cast(pl.Int64) * 100_000 // (ROWS + 1)
    )
    assert frame["score"].n_unique() == 100_000
    assert not fitted(frame).describe()["data"]["binned"]


def test_many_groups_share_a_budget_of_bins_and_keep_parity_on_raw_rows():
    random = np.random.default_rng(0)
    group, label = random.integers(2, size=2_100_000), random.integers(2, size=2_100_000)
    group[:60_000] = 2 + np.arange(60_000) % 300
    frame = pl.DataFrame({"group": group, "label": label, "score": random.normal(size=len(label)) + 2 * label})
    predictor = fitted(frame)
    odds = predictor.decide(frame.with_row_index("id"), id="id", salt="x")["probability"]
    rates = frame.with_columns(odds).group_by("group", "label").agg(pl.col("probability").mean())
    assert predictor.describe()["data"]["binned"]
    assert rates.group_by("label").agg(pl.col("probability").std())["probability"].max() < 1e-7
    assert max(choose_resolution(10**9, groups).exact_group * groups for groups in range(1, 2001)) < 6_500_000
