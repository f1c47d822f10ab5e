"""What is recommended, and what is not."""

import numpy as np
import polars as pl
import pytest

from benchmarks.alternatives_claims import DESIGNS, count_recommendations
from tests.alternatives.support import applicants, search
from tests.audit.support import said

FRAME = applicants(20_000)


def is_held_out(ids):
    return ((ids * 1583458089 + 1013904223) % (2**31 - 1)) ** 2 % (2**31 - 1) % 2 == 1


def test_a_real_gain_is_recommended_and_noise_is_not(site):
    result = search(site, FRAME, "twin", "fair")
    assert (result["verdict"], result["recommended"]) == ("recommended", result["candidates"][1])
    assert result["held_out"]["people"] == is_held_out(FRAME["id"].to_numpy()).sum()
    result = search(site, FRAME, "score", "twin")
    assert (result["verdict"], result["recommended"]) == ("none_found", None)
    assert "None found" in said(result) and "1 earlier search" in said(result)


def test_a_gain_on_the_choosing_half_alone_does_not_hold(site):
    overfitted = np.where(is_held_out(FRAME["id"].to_numpy()), FRAME["twin"], FRAME["fair"])
    result = search(site, FRAME.with_columns(overfitted=overfitted), "overfitted")
    assert result["candidates"][0]["lowest_impact_ratio_difference_interval"][0] > 0
    assert (result["recommended"], result["held_out"]["score"]) == (None, "overfitted")
    assert "gain" in result["held_out"]["failed"]


def test_the_score_in_use_with_noise_added_is_no_alternative_at_any_allowed_loss(site):
    frame = FRAME.with_columns(blurred=pl.col("score") + np.random.default_rng(1).normal(size=len(FRAME)))
    result = search(site, frame, "blurred", flags=("--threshold", 0, "--max-loss-increase", 1))
    assert result["candidates"][0]["lowest_impact_ratio_difference_interval"][0] > 0
    assert result["verdict"] == "none_found"


def test_a_gain_must_stay_within_the_allowed_loss(site):
    frame = FRAME.with_columns(rough=pl.col("fair") + np.random.default_rng(1).normal(scale=0.7, size=len(FRAME)))
    assert search(site, frame, "rough")["verdict"] == "none_found"
    assert search(site, frame, "rough", flags=("--threshold", 0, "--max-loss-increase", 0.3))["recommended"]


def test_a_gain_for_one_group_may_not_set_another_back(site):
    frame = applicants(20_000, shares=(0.5, 0.4, 0.1))
    frame = frame.with_columns(traded=pl.col("fair") - 1.0 * (pl.col("group") == "Cedar"))
    result = search(site, frame, "traded", flags=("--threshold", 0, "--max-loss-increase", 1))
    _, birch, cedar = result["candidates"][0]["groups"]
    assert birch["impact_ratio_difference_interval"][0] > 0 > cedar["impact_ratio_difference_interval"][1]
    assert result["verdict"] == "none_found"


def test_one_group_alone_has_no_verdict(site):
    result = search(site, FRAME.head(500).with_columns(group=pl.lit("Alder")), "fair")
    assert (result["verdict"], result["baseline"]["lowest_impact_ratio"]) == ("not_measurable", None)


@pytest.mark.integration
@pytest.mark.parametrize("design", DESIGNS)
def test_noise_is_recommended_in_at_most_one_run_in_twenty(design):
    assert count_recommendations(design, real_gain=False, runs=20) <= 1
    assert count_recommendations(design, real_gain=True, runs=5) >= 3
