import json
import re
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

import fairops
from fairops.core.solver.without_coins import branch_and_bound
from fairops.values import compute_digest
from tests.support import SALT, people

HISTORY = "scores/history.parquet"
COLUMNS = {"score": "score", "label": "label", "groups": "group"}


@pytest.fixture
def coinless(site):
    site.write(HISTORY, people(3000))
    return site.configure(fit={"randomize": False, "tolerance": 0.1})


def probabilities(version):
    return {band["probability"] for group in version["groups"] for band in group["bands"]}


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_a_version_without_coins_is_shown_applied_and_exported(coinless, higher_is_better):
    frame = people(3000).with_columns(score=pl.col("score") * (1 if higher_is_better else -1))
    coinless.configure(scores={"higher_is_better": higher_is_better}).write(HISTORY, frame)
    version = coinless.ok("fit")
    assert (probabilities(version), version["randomized_share"]) == ({0, 1}, 0)
    assert 0 < version["held_out"]["gaps"]["tpr"] < version["gap_bounds"]["tpr"]
    assert "no coin may decide" in coinless.run("show", 1).out
    assert "no coin may decide" in Path(coinless.ok("report", 1)["report"]).read_text()
    coinless.ok("promote", 1)
    record = pl.read_parquet(coinless.apply(-400)["record"]).with_columns(pl.col("id").cast(pl.Int64))
    decided = frame.join(record.select("id", "decision"), on="id")
    for label in (0, 1):
        assert np.ptp(decided.filter(label=label).group_by("group").mean()["decision"].to_numpy()) <= 0.1
    assert (decided["decision"] != decided["label"].cast(bool)).mean() == pytest.approx(version["expected_loss"])
    with duckdb.connect() as database:
        database.register("scores", frame)
        sql = coinless.ok("export", 1, "--dialect", "duckdb", "--table", "scores")["sql"]
        exported = database.sql(sql, params={"salt": SALT}).pl()
    assert exported["decision"].sum() == decided["decision"].sum()


def test_a_tolerance_that_leaves_a_trivial_rule_is_refused_with_one_that_works(coinless):
    error = coinless.refused("fit", "--tolerance", 0, code="infeasible")
    nearest, good = re.findall(r"tolerance (?:to )?(0\.\d+)", error["remedy"])
    poor = coinless.ok("fit", "--tolerance", nearest)
    assert poor["trivial"] is None
    assert any("gives up" in note and "At tolerance" in note for note in poor["notes"])
    with_coins = coinless.ok("fit", "--tolerance", 0, "--randomize")
    assert coinless.ok("fit", "--tolerance", good)["expected_loss"] <= with_coins["expected_loss"]


def test_a_rule_that_meets_the_tolerance_by_luck_has_no_held_out_figures_from_poorer_halves(coinless):
    version = coinless.ok("fit", "--criterion", "equal_opportunity", "--tolerance", 0)
    assert [group["tpr"] for group in version["groups"]] == pytest.approx([8 / 9] * 3)
    assert version["held_out"] is None


def test_a_rule_that_the_costs_make_trivial_is_stored_as_trivial(coinless):
    coinless.write(HISTORY, people(3000).with_columns(pl.col("score").round()))
    assert coinless.ok("fit", "--false-positive-cost", 100)["trivial"] == "accepts_no_one"


def test_exploring_needs_coins(coinless):
    assert "randomize = false forbids" in coinless.refused("fit", "--explore-share", 0.1, code="bad_config")["message"]


def test_a_search_that_stopped_says_so(coinless, monkeypatch):
    flags = ("--criterion", "equal_opportunity", "--tolerance", 0.02, "--max-selection-rate", 0.3)
    best = coinless.ok("fit", *flags)
    assert not any("not proved" in note for note in best["notes"])
    monkeypatch.setattr(branch_and_bound, "MOST_WORK", 5000)
    stopped = fairops.fit(people(3000), **COLUMNS, **best["settings"])
    shortfall = float(re.search(r"not proved the best.* up to (\S+) less", " ".join(stopped.notes))[1])
    assert 0 <= stopped.expected_loss - best["expected_loss"] <= shortfall
    assert "* The search stopped at its limit" in coinless.run("compare", *flags).out


def test_a_private_fit_has_no_coins_and_says_that_it_is_of_bins(coinless):
    coinless.configure(groups={"declared": {"group": ["Alder", "Birch", "Cedar"]}})
    version = coinless.ok("fit", "--epsilon", 50, "--score-bins", "0.2,0.3,0.4,0.5,0.6,0.7", "--tolerance", 0.2)
    assert probabilities(version) == {0, 1}
    assert any("bins' edges" in note for note in version["notes"])


def test_no_score_without_outcomes_is_accepted(coinless):
    coinless.write(HISTORY, people(3000).with_columns(label=pl.when(pl.col("score") >= 0.3).then("label")))
    version = coinless.configure(outcomes={"observed_for": "accepted"}).ok("fit", "--criterion", "demographic_parity")
    assert probabilities(version) == {0, 1}
    assert min(group["steps"][-1]["threshold"] for group in version["groups"]) >= 0.3
    assert version["gaps"]["selection_rate"] <= 0.1


def test_compare_prices_coins_as_fit_does_and_gives_impact_ratios(coinless):
    without, with_coins = coinless.ok("fit"), coinless.ok("fit", "--randomize")
    for flag, own in (("--no-randomize", without), ("--randomize", with_coins)):
        comparison = coinless.ok("compare", flag)
        rule = next(rule for rule in comparison["criteria"] if rule["name"] == "equalized_odds")
        assert rule["coins"] == {
            "loss_with": pytest.approx(with_coins["expected_loss"]),
            "loss_without": pytest.approx(without["expected_loss"]),
            "trivial_without": None,
            "proved": True,
        }
        selected = [group["selection_rate"] for group in own["groups"]]
        assert rule["impact_ratio"] == pytest.approx(min(selected) / max(selected))
        exact = comparison["frontier"][0]
        assert "accepts" in (exact["refused"] if own is without else exact["coins"]["trivial_without"])


@pytest.mark.parametrize("randomize", [True, False])
def test_a_reference_is_one_version_however_it_is_written(coinless, randomize):
    coinless.configure(fit={"randomize": randomize, "criterion": "max_profit", "min_impact_ratio": 0.9})
    version = coinless.ok("fit", "--reference", "birch")
    assert version["settings"]["reference"] == {"group": "Birch"}
    alder, birch, cedar = (group["selection_rate"] for group in version["groups"])
    assert cedar / alder < 0.8 < 0.9 - 1e-7 <= version["impact_ratio"] == pytest.approx(min(cedar / birch, 1))
    assert not coinless.ok("fit", "--reference", "group=Birch")["new"]
    assert not coinless.configure(fit={"reference": {"group": "Birch"}}).ok("fit")["new"]
    assert "under four fifths of the highest" in Path(coinless.ok("report", 1)["report"]).read_text()


def test_a_reference_must_be_one_group_that_is_not_tiny(coinless):
    for command in ("fit", "compare"):
        error = coinless.refused(command, "--reference", "Oak", code="bad_reference")
        assert "group=Alder, group=Birch, group=Cedar" in error["remedy"]
    frame = people(3000).with_columns(sex=pl.when(pl.col("id") % 2 == 0).then(pl.lit("F")).otherwise(pl.lit("M")))
    by_two = COLUMNS | {"groups": ["group", "sex"]}
    with pytest.raises(fairops.Refused, match="group=Alder with sex=F"):
        fairops.fit(frame, **by_two, reference="Alder")
    named = fairops.fit(frame, **by_two, reference=["M", "group=Alder"]).describe()["settings"]["reference"]
    assert list(named.items()) == [("group", "Alder"), ("sex", "M")]
    frame = frame.with_columns(group=pl.when(pl.col("id") < 9).then(pl.lit("Few")).otherwise("group"))
    with pytest.raises(fairops.Refused, match="fewer than 10"):
        fairops.fit(frame, **COLUMNS, reference="Few")


def test_a_default_fit_has_the_identity_that_it_had_without_these_settings(live):
    stored = json.loads(Path(live.version["path"]).read_text())
    del stored["settings"]["randomize"], stored["settings"]["reference"]
    parts = {key: stored[key] for key in ("settings", "meaning", "counts_digest", "predictor")}
    identity = compute_digest(parts, None, "everyone", None)
    assert any(identity in path.read_text() for path in (live.store / "log").rglob("*") if path.is_file())
