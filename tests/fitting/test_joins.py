"""Outcomes and protected columns in sources of their own."""

import polars as pl
import pytest
from scipy.stats import mannwhitneyu

from fairops.warehouse import joins
from tests import oracle
from tests.support import SALT, day, decisions, people

APART = {"source": "outcomes.csv", "id": "loan", "matures_after_days": 30}


@pytest.fixture
def split(live):
    live.people = people(3000)
    live.outcomes = live.people.select(loan="id", label="label")
    live.write("scores/history.parquet", live.people.drop("label"))
    return live.configure(outcomes=APART)


@pytest.mark.parametrize("sift_from", [10, 0], ids=["all outcomes", "sifted"])
def test_agreeing_duplicates_and_strangers_change_nothing(split, sift_from, monkeypatch):
    monkeypatch.setattr(joins, "_SIFT_FROM", sift_from)
    split.write("outcomes.csv", split.outcomes)
    assert split.ok("fit")["version"] == 1
    strangers = split.outcomes.with_columns(pl.col("loan") + 90_000)
    split.write("outcomes.csv", pl.concat([split.outcomes, split.outcomes.head(50), strangers]))
    assert split.ok("fit")["version"] == 1


def test_conflicting_outcomes_are_refused_unless_one_is_later(split):
    wrong = split.outcomes.head(2).with_columns(label=1 - pl.col("label"))
    both = pl.concat([wrong.with_columns(known=day(-300)), split.outcomes.with_columns(known=day(-200))])
    split.write("outcomes.csv", both)
    assert "conflicting outcomes for 2 rows" in split.refused("fit", code="conflicting_rows")["message"]
    split.configure(outcomes={"known_on": "known"})
    assert split.ok("fit")["version"] == 1
    assert split.refused("fit", "--as-of", day(-350))["code"] == "no_labels"


def test_recurring_ids_need_the_outcomes_date(split):
    again = split.people.with_columns(label=1 - pl.col("label"), score=1 - pl.col("score"), day=day(-399))
    split.write("scores/again.parquet", again.drop("label"))
    split.write("outcomes.csv", split.outcomes)
    assert split.refused("fit")["code"] == "recurring_id"
    split.write("outcomes.csv", pl.concat([split.people, again]).select(loan="id", label="label", on="day"))
    version = split.configure(outcomes={"date": "on"}).ok("fit")
    assert version["data"]["rows"] == 6000
    assert sum(group["people"] * group["label_coverage"] for group in version["groups"]) == 6000
    for group in version["groups"]:
        own = pl.concat([split.people, again]).filter(**group["group"])
        good, bad = (own.filter(label=label)["score"] for label in (1, 0))
        auc = mannwhitneyu(good, bad).statistic / len(good) / len(bad)
        assert group["auc"] == pytest.approx(auc), "each date must get its own outcome"


def test_ids_that_never_match_are_refused(split):
    split.write("outcomes.csv", split.outcomes.with_columns(loan=pl.format("00{}", "loan")))
    assert "007" in split.refused("fit", code="no_labels")["remedy"]


def test_protected_columns_apart(live):
    tonight = live.night(0)
    expected = decisions(live.apply(0))
    everyone = pl.concat([people(3000), tonight])
    for name, frame in (("history", people(3000)), (day(0), tonight)):
        live.write(f"scores/{name}.parquet", frame.drop("group"))
    stated = everyone.select("id", "group")
    live.write("who.csv", pl.concat([stated.head(-1), stated.head(9).with_columns(pl.col("group").str.to_uppercase())]))
    live.configure(store="second", groups={"source": "who.csv"})
    live.store = live.folder / "second"
    assert live.ok("fit", "--to", day(-1))["counts_digest"] == live.version["counts_digest"]
    live.ok("promote", 1)
    assert decisions(live.apply(0)) == expected | {str(tonight["id"][-1]): None}

    live.write("who.csv", pl.concat([stated, stated.tail(1).with_columns(group=pl.lit("Secret"))]))
    error = live.refused("apply", "--date", day(0))
    assert error["code"] == "conflicting_rows"
    assert "Secret" not in str(error)


@pytest.mark.parametrize("spelled", ["0{}", "+{}", "{}e0", "{}.4"])
def test_text_that_only_casts_to_an_id_is_not_that_id(split, spelled):
    opposite = split.outcomes.with_columns(loan=pl.format(spelled, "loan"), label=1 - pl.col("label"))
    split.write("outcomes.parquet", pl.concat([split.outcomes.cast({"loan": pl.String}), opposite]))
    assert split.configure(outcomes={"source": "outcomes.parquet"}).ok("fit")["version"] == 1


@pytest.mark.integration
def test_a_join_larger_than_its_memory_gives_the_same_counts(site):
    rows = people(1_500_000).with_columns(pl.format("application-number-{}", "id").alias("id"))
    site.write("scores/history.parquet", rows)
    whole = site.ok("fit")
    site.write("outcomes.parquet", rows.select(loan="id", label="label"))
    site.configure(memory_gb=0.25, outcomes=APART | {"source": "outcomes.parquet"})
    assert site.ok("fit")["counts_digest"] == whole["counts_digest"]


@pytest.mark.parametrize("first_id", [10_000, 9 * 10**18])
def test_signed_and_unsigned_ids_in_one_folder_stay_exact_through_a_join(live, first_id):
    tonight = people(300, seed=1, on=day(0), first_id=first_id)
    live.write("scores/tonight.parquet", tonight.cast({"id": pl.UInt64}))
    live.write("who.parquet", tonight.select("id", "group"))
    record = pl.read_parquet(live.configure(groups={"source": "who.parquet"}).apply(0)["record"])
    assert sorted(record["id"]) == sorted(map(str, tonight["id"]))
    coins = dict(record.drop_nulls("coin").select("id", "coin").rows())
    assert coins and coins == {each: oracle.coin(SALT, each) for each in coins}
