"""Fits, nights, monitoring and searches with groups that are known only as probabilities."""

import numpy as np
import polars as pl
import pytest

import fairops
from tests.estimated.support import COLUMNS, WORLD, audit, column, rate_by_regression, set_up
from tests.support import day


def draw_nights(first, last, rows, shift=None):
    return pl.concat(
        WORLD.draw(rows, 1000 + night, shift, first_id=(1000 + night) * 10**6).with_columns(day=day(night))
        for night in range(first, last)
    )


def set_up_nights(site, people, **scores):
    return set_up(
        site, people, "scores/history.parquet", scores={"source": "scores", "date": "day", "decision": None} | scores
    )


def test_a_rule_by_group_is_refused(site):
    people = WORLD.draw(3000, 1).with_columns(day=day(-100))
    set_up_nights(site, people)
    for command in ("fit", "compare"):
        assert "--group-blind" in site.refused(command, code="estimated_group")["remedy"]
    assert site.ok("check")["ok"]
    site.write("scores/history.parquet", people.rename({"truth": "race"}))
    groups = site.settings["groups"]
    site.configure(groups=None).ok("fit")
    site.ok("promote", 1, "--reason", "while race was stated")
    site.write("scores/night.parquet", draw_nights(0, 1, 100))
    site.configure(groups=groups).refused("apply", "--date", day(0), code="estimated_group")


def test_a_group_blind_fit_meets_its_limit_on_the_estimated_groups(site):
    people = WORLD.draw(40_000, 2).with_columns(day=day(-100))
    set_up_nights(site, people).configure(fit={"group_blind": True, "criterion": "max_profit", "min_impact_ratio": 0.8})
    version = site.ok("fit", "--no-randomize")
    assert "are estimated" in version["notes"][0] and not site.ok("fit", "--no-randomize")["new"]
    groups = version["groups"]
    accepted = people["score"] >= groups[0]["steps"][0]["threshold"]
    assert [each["selection_rate"] for each in groups] == pytest.approx(rate_by_regression(people, accepted), abs=0.006)
    assert version["selection_rate"] == pytest.approx(accepted.mean())
    truth = people.with_columns(accepted=accepted).group_by("truth").agg(pl.mean("accepted")).sort("truth")["accepted"]
    assert truth.min() / truth.max() == pytest.approx(0.8, abs=0.04)
    for each, rate in zip(groups, truth, strict=True):
        assert each["intervals"]["selection_rate"][0] < rate < each["intervals"]["selection_rate"][1]


def test_a_fit_refuses_groups_that_cannot_be_measured(site):
    people = WORLD.draw(3000, 3).with_columns(pl.col(COLUMNS).mean().over("tract"), day=day(-100))
    assert (
        "hardly differ"
        in set_up_nights(site, people).refused("fit", "--group-blind", code="cannot_be_measured")["message"]
    )


def test_published_nights_are_monitored_and_audited_and_the_feed_has_no_probabilities(site):
    set_up_nights(site, draw_nights(-20, 0, 2000)).configure(fit={"group_blind": True, "criterion": "max_profit"})
    site.ok("fit")
    site.ok("promote", 1, "--reason", "first")
    nights = pl.concat([draw_nights(0, 3, 2000), draw_nights(3, 5, 2000, {"Birch": -1.5})])
    site.write("scores/nights.parquet", nights)
    site.ok("apply", "--from", day(0), "--to", day(4))
    feed = pl.read_parquet(site.store / "feed")
    assert set(feed.columns) == {"id", "decision", "version", "revision", "date"} and not feed["decision"].null_count()
    quiet = site.ok("monitor", "--from", day(0), "--to", day(2))
    assert any("are estimated" in note for note in quiet["notes"])
    (incident,) = site.ok("monitor", "--from", day(3), "--to", day(4), status=3)["incidents"]
    assert incident["group"] == {"race": "Birch"} and "estimated" in incident["message"]

    decided = nights.join(feed.select(pl.col("id").cast(int), "decision"), on="id")
    expected = rate_by_regression(decided, decided["decision"].cast(int))
    assert column(audit(site)["tables"][0], "selection_rate") == pytest.approx(expected)


def test_decisions_made_elsewhere_are_monitored_alike_night_by_night_and_as_a_range(site):
    people = pl.concat([draw_nights(-14, 5, 1500), draw_nights(5, 7, 1500, {"Cedar": -1.5})])
    set_up_nights(site, people, decision="accepted", groups=["race", "sex"])
    site.configure(monitor={"reference_from": day(-14), "reference_to": day(-1)})
    assert not site.ok("monitor", "--date", day(4))["incidents"]
    alone = site.ok("monitor", "--date", day(6), status=3)
    assert {each["group"]["race"] for each in alone["incidents"] if each["group"]} == {"Cedar"}
    site.configure(store="another")
    in_range = site.ok("monitor", "--from", day(0), "--to", day(6), status=3)
    for own, other in zip(alone["nights"][0]["checks"], in_range["nights"][-1]["checks"], strict=True):
        assert own["people"] == pytest.approx(other["people"], rel=1e-3) or own["nights"] != other["nights"]


def test_a_search_estimates_each_candidates_ratios_and_finds_a_fairer_score(site):
    people = WORLD.draw(60_000, 4)
    merit = (pl.col("score") / (1 - pl.col("score"))).log()
    noise = pl.Series(np.random.default_rng(0).normal(size=len(people)))
    people = people.with_columns(old=merit - 0.5 * (pl.col("truth") == "Birch")).with_columns(
        noisy=pl.col("old") + 0.2 * noise
    )
    set_up(site, people, groups=["race", "sex"], scores={"score": "old", "decision": None})
    result = site.ok("alternatives", "--threshold", 0, "--score", "score", "--score", "noisy", "--reference", "Alder")
    assert result["recommended"]["score"] == "score" and result["estimation"]["place"] == "tract"
    best = result["recommended"]
    rates = rate_by_regression(people, people["score"] >= best["threshold"])
    rows = [row for row in best["groups"] if list(row["group"]) == ["race"]]
    assert [row["impact_ratio"] for row in rows] == pytest.approx(rates / rates[0])
    assert best["selection_rate"] == pytest.approx((people["score"] >= best["threshold"]).mean())

    def true_ratio(accepted):
        return people.filter(accepted, truth="Birch").height / people.filter(accepted, truth="Alder").height

    sizes = people.filter(truth="Alder").height / people.filter(truth="Birch").height
    gain = sizes * (true_ratio(pl.col("score") >= best["threshold"]) - true_ratio(pl.col("old") >= 0))
    low, high = rows[1]["impact_ratio_difference_interval"]
    assert low < gain < high < low + 0.06


def test_probabilities_outlive_their_batch_until_a_person_is_erased(site):
    set_up_nights(site, WORLD.draw(6000, 5).with_columns(day=day(-50)))
    site.configure(
        fit={"group_blind": True, "criterion": "max_profit"}, batches={"source": "tonight.csv", "date": False}
    )
    site.ok("fit")
    site.ok("promote", 1, "--reason", "first")
    nights = [draw_nights(night, night + 1, 1500) for night in range(3)]
    for offset, night in enumerate(nights):
        # No decision waits for probabilities, even if they are faulty.
        site.write("tonight.csv", night.drop("day").with_columns(pl.col(COLUMNS) * (1 if offset < 2 else 7)))
        site.apply(offset, "--confirm-date")
    gone = nights[0]["id"][0]
    site.ok("erase", gone, "--reason", "asked", "--yes")
    kept = pl.read_parquet(site.store / "restricted/records/*/probabilities-*.parquet", hive_partitioning=False)
    assert len(kept) == 2999 and str(gone) not in kept["id"] and site.ok("verify")["ok"]
    feed = pl.read_parquet(site.store / "feed").select(pl.col("id").cast(int), pl.col("decision").cast(int))
    decided = pl.concat(nights[:2]).join(feed, on="id")
    table = audit(site, "--to", day(1))["tables"][0]
    assert column(table, "selection_rate") == pytest.approx(rate_by_regression(decided, decided["decision"]))


def test_a_table_in_memory_is_fitted_too():
    people = WORLD.draw(5000, 6)
    proxy = {"groups": "race", "probabilities": WORLD.probabilities, "place": "tract"}
    predictor = fairops.fit(
        people.to_pandas(), score="score", label="label", group_blind=True, criterion="max_profit", **proxy
    )
    assert not predictor.decide(people, id="id", salt="any")["decision"].null_count()
