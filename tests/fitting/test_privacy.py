import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.support import people

BINS = [round(edge, 2) for edge in np.arange(0.05, 1, 0.05)]


@pytest.fixture
def private(site):
    strangers = people(7, first_id=10**6).with_columns(group=pl.lit("Undeclared"))
    site.write("scores/history.parquet", pl.concat([people(20_000), strangers]))
    declared = {"group": ["alder", "birch", "cedar"]}
    return site.configure(groups={"declared": declared}, fit={"epsilon": 0.5, "score_bins": BINS})


def test_only_noisy_counts_are_stored_and_each_fit_is_new(private):
    versions = [private.ok("fit") for _ in range(2)]
    assert [version["version"] for version in versions] == [1, 2]
    frame = people(20_000).with_columns(bin=pl.Series(np.searchsorted(BINS, people(20_000)["score"], side="right")))
    true = np.zeros((3, len(BINS) + 1))
    for group, band, label in frame.select(pl.col("group").rank("dense") - 1, "bin", "label").rows():
        true[group, len(BINS) - band] += label
    noise = np.concatenate(
        [pl.read_parquet(path)["favorable"] - true.ravel() for path in (private.store / "restricted/counts").iterdir()]
    )
    # Discrete Laplace noise of scale 2 has a mean size of 1.92; these limits are over six errors away.
    assert len(noise) == 120
    assert 0.7 < np.abs(noise).mean() < 3.4
    stored = json.loads(Path(versions[0]["path"]).read_text())
    assert (stored["data"]["rows"], stored["data"]["first_date"], stored["data"]["left_out"]) == (None, None, {})
    assert "Undeclared" not in json.dumps(stored)
    assert "Alder" not in json.dumps(stored), "a spelling comes from the data"
    assert {step["threshold"] for group in versions[0]["groups"] for step in group["steps"]} <= set(BINS)


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_a_private_rule_is_nearly_fair_on_the_true_rows(private, higher_is_better):
    frame = people(20_000)
    private.write(
        "scores/history.parquet", frame if higher_is_better else frame.with_columns(score=1 - pl.col("score"))
    )
    version = private.configure(scores={"higher_is_better": higher_is_better}).ok("fit")
    private.ok("promote", 1)
    record = pl.read_parquet(private.apply(-400)["record"]).with_columns(pl.col("id").cast(pl.Int64))
    tpr = record.join(frame.filter(label=1), on="id").group_by("group").agg(pl.col("probability").mean())["probability"]
    assert tpr.max() - tpr.min() < min(0.04, version["gap_bounds"]["tpr"])
    assert version["expected_loss"] < 0.3
    assert private.ok("monitor", "--date", frame["day"][0])["alert"] is False


@pytest.mark.parametrize("without", [{"groups": None}, {"fit": {"score_bins": None}}, {"scores": {"weight": "id"}}])
def test_a_private_fit_needs_its_declarations(private, without):
    assert "private fit needs" in private.configure(**without).refused("fit", code="bad_config")["message"]


@pytest.mark.parametrize(("above", "code"), [(0.3, "selective_labels"), (2, "no_labels")])
def test_labels_are_checked_on_the_noisy_counts(private, above, code):
    private.write(
        "scores/history.parquet", people(20_000).with_columns(label=pl.when(pl.col("score") > above).then("label"))
    )
    assert private.refused("fit")["code"] == code


def test_a_person_with_several_rows_would_have_less_privacy_than_stated(private):
    private.write("scores/again.parquet", people(5))
    assert private.refused("fit")["code"] == "recurring_id"
