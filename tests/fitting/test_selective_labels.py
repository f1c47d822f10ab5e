"""Outcomes seen for accepted people only: go live, observe, refit, and compare with the truth."""

import numpy as np
import polars as pl
import pytest

from tests import oracle
from tests.support import day, people

ROWS = 60_000


def night_with_outcomes_of_the_accepted(site, offset):
    truth = site.night(offset, ROWS)
    feed = pl.read_parquet(site.apply(offset)["decisions"]).select(pl.col("id").cast(pl.Int64), "decision")
    seen = truth.join(feed, on="id").with_columns(label=pl.when("decision").then("label")).drop("decision")
    site.write(f"scores/{day(offset)}.parquet", seen)
    return truth


def true_rates(version, truth, kind):
    rules = {group["group"]["group"]: group for group in version["groups"]}
    odds = np.array([oracle.probability(rules[g], s) for g, s in truth.select("group", "score").rows()])
    return oracle.rates(truth["group"].to_numpy(), truth["label"].to_numpy(), np.ones(len(truth)), odds, kind)


def test_everyone_is_refused_when_only_the_accepted_have_labels(live):
    night_with_outcomes_of_the_accepted(live, 0)
    assert 'observed_for = "accepted"' in live.refused("fit", code="selective_labels")["remedy"]


def test_labels_missing_at_random_or_by_date_are_fine(site):
    site.write("scores/a.parquet", people(20_000).with_columns(label=pl.when(pl.col("id") % 3 > 0).then("label")))
    later = people(20_000, on=day(0), first_id=10**6, shift={"Alder": 2, "Birch": 2})
    site.write("scores/b.parquet", later.with_columns(label=pl.lit(None, pl.Int8)))
    assert site.ok("fit")["groups"][0]["label_coverage"] == pytest.approx(1 / 3, abs=0.02)


def test_without_exploring_a_refit_never_accepts_unseen_scores(live):
    truth = night_with_outcomes_of_the_accepted(live, 0)
    refit = live.configure(outcomes={"observed_for": "accepted"}).ok(
        "fit", "--from", day(0), "--false-negative-cost", 9
    )
    for before, after in zip(live.version["groups"], refit["groups"], strict=True):
        assert after["otherwise"] == 0
        assert after["steps"][-1]["threshold"] >= before["steps"][-1]["threshold"]
        mine = truth.filter(group=after["group"]["group"])
        assert after["spoken_for"] == pytest.approx((mine["score"] >= before["steps"][-1]["threshold"]).mean())
    assert refit["trivial"] == "accepts_all_seen"
    live.ok("promote", refit["version"], "--allow-trivial")
    for command in (("show", 2), ("versions",), ("compare", "--from", day(0)), ("diff", 1, 2), ("status",)):
        assert "accepted people only" in " ".join(live.run(*command).out.split())


def test_with_exploring_a_refit_recovers_the_truth(site):
    first = site.configure(fit={"explore_share": 0.1}).go_live()
    assert [group["otherwise"] for group in first["groups"]] == [0.1] * 3
    truth = night_with_outcomes_of_the_accepted(site, 0)
    refit = site.configure(outcomes={"observed_for": "accepted"}).ok("fit", "--from", day(0))
    for kind in ("tpr", "fpr"):
        true = true_rates(refit, truth, kind)
        assert true == pytest.approx([group[kind] for group in refit["groups"]], abs=0.02)
        assert np.ptp(true) <= refit["gap_bounds"][kind]
    assert [group["spoken_for"] for group in refit["groups"]] == [1, 1, 1]


def test_nights_that_gave_low_scores_no_chance_do_not_bias_the_others(live):
    night_with_outcomes_of_the_accepted(live, 0)
    live.ok("promote", live.ok("fit", "--to", day(-1), "--explore-share", 0.2)["version"])
    truth = night_with_outcomes_of_the_accepted(live, 1)
    refit = live.configure(outcomes={"observed_for": "accepted"}).ok("fit", "--from", day(0))
    assert true_rates(refit, truth, "fpr") == pytest.approx([group["fpr"] for group in refit["groups"]], abs=0.02)


def test_only_a_persons_first_decision_counts(live):
    truth = night_with_outcomes_of_the_accepted(live, 0)
    live.write(f"scores/{day(1)}.parquet", truth.head(500).with_columns(day=day(1)))
    live.apply(1)
    refit = live.configure(outcomes={"observed_for": "accepted"}).ok("fit", "--from", day(0))
    assert refit["data"]["left_out"] == {"later_decision": 500}


@pytest.mark.parametrize("blind", [False, True])
def test_a_cut_off_from_before_fairops_is_not_passed(site, blind):
    cut_off = pl.when(pl.col("group") == "Cedar").then(0.5).otherwise(0.4)
    site.write("scores/a.parquet", people(9000).with_columns(label=pl.when(pl.col("score") >= cut_off).then("label")))
    site.configure(outcomes={"observed_for": "accepted"}, fit={"criterion": "max_profit", "group_blind": blind})
    lowest = [group["steps"][-1]["threshold"] for group in site.ok("fit", "--false-negative-cost", 50)["groups"]]
    assert lowest == pytest.approx([0.5 if blind else 0.4] * 2 + [0.5], abs=0.01)


@pytest.fixture
def cut_off(site):
    """Only scores above 0.3 got an outcome, and above 0.6 in Cedar."""
    seen = pl.col("score") >= pl.when(pl.col("group") == "Cedar").then(0.6).otherwise(0.3)
    site.write("scores/a.parquet", people(9000).with_columns(label=pl.when(seen).then("label")))
    return site.configure(outcomes={"observed_for": "accepted"})


@pytest.mark.parametrize("explore", [0, 0.1])
def test_selection_constraints_hold_among_everyone(cut_off, explore):
    fit = ("fit", "--explore-share", explore, "--criterion")
    parity = true_rates(cut_off.ok(*fit, "demographic_parity"), people(9000), "selection_rate")
    assert np.ptp(parity) < 1e-7 < parity[0] - explore
    ratio = true_rates(cut_off.ok(*fit, "max_profit", "--min-impact-ratio", 0.8), people(9000), "selection_rate")
    assert ratio.min() / ratio.max() == pytest.approx(0.8)
    capped = true_rates(cut_off.ok(*fit, "max_profit", "--max-selection-rate", 0.3), people(9000), "selection_rate")
    assert capped @ people(9000)["group"].value_counts().sort("group")["count"].to_numpy() == pytest.approx(2700)


def test_a_floor_that_needs_unseen_scores_is_refused(cut_off):
    for floor in ("--min-selection-rate", "--min-tpr"):
        assert cut_off.refused("fit", "--criterion", "demographic_parity", floor, 0.9)["code"] == "infeasible"


def test_accepting_everyone_seen_is_no_parity(cut_off):
    assert cut_off.ok("fit", "--false-positive-cost", 0.05)["trivial"] == "accepts_all_seen"
    assert cut_off.refused("promote", 1)["code"] == "trivial_rule"
