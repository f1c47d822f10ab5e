"""Audits of groups that are known only as probabilities."""

import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from benchmarks.proxy_world import World
from fairops.warehouse.counts import for_estimates
from tests.audit.analyses import by_name
from tests.estimated.support import COLUMNS, WORLD, audit, column, rate_by_regression, read_public, set_up
from tests.support import shared


def make_certain(people):
    return people.with_columns(
        (pl.col("truth") == name).cast(float).alias(own) for name, own in WORLD.probabilities["race"].items()
    )


def test_the_census_comes_out_as_known(site):
    races = {name: f"p_{name.lower()}" for name in ("White", "Black", "Asian", "Other")}
    site.configure(
        scores={"source": str(shared("census_income.parquet")), "groups": ["race"], "id": None, "date": None},
        groups={"probabilities": {"race": races}, "place": "place"},
        outcomes={"label": "high_income"},
    )
    rows = [by_name(site.ok("audit", "--threshold", 0.5))[name] for name in races]
    assert [row["selection_rate"] for row in rows] == pytest.approx([0.376, 0.232, 0.421, 0.192], abs=6e-4)
    assert [row["selection_rate"] for row in rows] == pytest.approx([0.377, 0.226, 0.426, 0.182], abs=0.012)
    assert [row["tpr"] for row in rows] == pytest.approx([0.724, 0.599, 0.791, 0.552], abs=0.015)
    assert [row["weighted"]["selection_rate"] for row in rows] == pytest.approx([0.359, 0.315, 0.418, 0.265], abs=6e-4)
    errors = [np.diff(row["selection_rate_interval"])[0] / 3.92 for row in rows]
    assert errors == pytest.approx([0.002, 0.009, 0.005, 0.010], abs=0.0015)


def test_every_rate_is_that_of_a_regression_on_rows(site):
    people = WORLD.draw(6000, 1).with_columns(
        weight=pl.col("office") + 0.5, day=pl.date(2024, pl.col("id") % 2 + 1, 1), passed=pl.col("score") > 0.3
    )
    set_up(site, people, groups=["race", "sex"], scores={"weight": "weight", "date": "day"})
    result = audit(site, "--by", "office", "--amount", "apr", "--stage", "passed", "--stage", "accepted")
    race, sex, both = result["tables"]
    assert [table["estimated"] for table in result["tables"]] == [True, False, True]
    assert result["estimation"]["columns"] == ["race"] and "are estimated" in result["notes"][0]

    def expect(part, whole=None):
        whole = None if whole is None else people.select(whole).to_series()
        return pytest.approx(rate_by_regression(people, people[part], whole, weights=people["weight"].to_numpy()))

    assert column(race, "selection_rate") == expect("accepted")
    assert column(race, "tpr") == expect("accepted", pl.col("label"))
    assert column(race, "precision") == expect("label", pl.col("accepted"))
    assert column(both, "fpr")[::2] == expect("accepted", (pl.col("label") == 0) & (pl.col("sex") == "F"))
    # A part may have a correction of its own, which differs a little from the whole audit's.
    for part, among in ((result["segments"][1], pl.col("office") == 1), (result["months"][0], pl.col("id") % 2 == 0)):
        assert column(part["tables"][0], "selection_rate") == pytest.approx(
            expect("accepted", among).expected, abs=0.01
        )
    assert column(result["stages"][1]["tables"][0], "selection_rate") == expect("accepted", pl.col("passed"))
    assert [row["amounts"]["apr"]["mean"] for row in race["rows"]] == expect("apr")
    point = next(each for each in race["roc"] if each["group"] == {"race": "Birch"} and each["threshold"] > 0.4)
    reached = (people["score"] >= point["threshold"]).alias("reached")
    people = people.with_columns(reached)
    assert point["tpr"] == pytest.approx(expect("reached", pl.col("label")).expected[1])
    people = WORLD.miscalibrate(people, odds=2, power=1)
    assert [row["odds_doubled"]["selection_rate"] for row in race["rows"]] == expect("accepted")
    women = people.filter(sex="F")
    assert sex["rows"][0]["selection_rate"] == pytest.approx(np.average(women["accepted"], weights=women["weight"]))


def test_certain_probabilities_give_the_ordinary_audit(site):
    people = make_certain(WORLD.draw(300, 2))
    flags = "--by", "office", "--amount", "apr"
    estimated = audit(set_up(site, people, groups=["race", "sex"]), *flags)
    site.write("people.parquet", people.rename({"truth": "race"}))
    ordinary = audit(site.configure(groups=None), *flags)
    for own, theirs in zip(estimated["tables"], ordinary["tables"], strict=True):
        for key in ("group", "count", "selected", "selection_rate", "tpr", "fpr", "precision", "scoring_rate"):
            assert column(own, key) == column(theirs, key)
        assert column(own, "below_four_fifths") == column(theirs, "below_four_fifths")
    own, theirs = by_name(estimated)["Birch"], by_name(ordinary)["Birch"]
    for key in ("odds_ratio", "impact_ratio", "shortfall"):
        assert own["stratified"][key] == pytest.approx(theirs["stratified"][key])
    assert own["amounts"]["apr"]["difference"] == pytest.approx(theirs["amounts"]["apr"]["difference"])
    assert own["auc"] == pytest.approx(theirs["auc"], abs=0.01)


@pytest.mark.parametrize(
    "write",
    [
        lambda column: column * 100,
        lambda column: (column * 100).cast(str) + "%",
        lambda column: pl.when(column > 1e-7).then(column),
    ],
    ids=["percent", "percent signs", "blank for zero"],
)
def test_other_ways_of_writing_probabilities_give_the_same(site, write):
    people = WORLD.draw(2000, 3)
    expected = column(audit(set_up(site, people))["tables"][0], "selection_rate")
    set_up(site, people.with_columns(write(pl.col(COLUMNS))), "people.csv")
    assert column(audit(site)["tables"][0], "selection_rate") == pytest.approx(expected, abs=1e-5)


def test_people_without_probabilities_are_of_unknown_group(site):
    people = WORLD.draw(3000, 4)
    blank = pl.when(pl.col("id") >= 200).then(pl.col(COLUMNS)).when(pl.col("id") >= 100).then(0.0)
    table = audit(set_up(site, people.with_columns(blank)))["tables"][0]
    assert table["unknown"] == 200
    assert column(table, "selection_rate") == pytest.approx(rate_by_regression(people[200:], people[200:]["accepted"]))
    set_up(site, people.with_columns(pl.col(COLUMNS) * None)).refused("audit", code="no_probabilities")


def test_probabilities_that_do_not_add_up_are_refused(site):
    people = WORLD.draw(500, 5)
    three = {"race": dict(list(WORLD.probabilities["race"].items())[:3])}
    error = set_up(site, people, probabilities=three).refused("audit", code="bad_probabilities")
    assert "every group's column" in error["remedy"]
    assert site.ok("check", status=2)["problems"][0]["code"] == "bad_probabilities"
    marked = people.with_columns(pl.when(pl.col("id") != 7).then(pl.col(COLUMNS)).otherwise(-1))
    assert "line 9" in set_up(site, marked, "people.csv").refused("audit", code="bad_probabilities")["message"]
    assert audit(site.configure(scores={"missing_values": [-1]}))["tables"][0]["unknown"] == 1


def test_probabilities_may_have_a_source_of_their_own(site):
    people = WORLD.draw(3000, 6)
    expected = audit(set_up(site, people, groups=["race", "sex"]))["tables"][2]
    for apart in (["tract", "sex"], []):
        site.write("bisg.csv", pl.concat([people, people[:5]]).select("id", *COLUMNS, *apart).reverse())
        set_up(site, people.drop(*COLUMNS, *apart), groups=["race", "sex"], source="bisg.csv")
        assert column(audit(site)["tables"][2], "selection_rate") == pytest.approx(column(expected, "selection_rate"))
    site.write("bisg.csv", pl.concat([people, people[:5].with_columns(id=pl.col("id") + 1)]).select("id", *COLUMNS))
    site.refused("audit", code="conflicting_rows")


def test_merged_groups_and_two_estimated_columns(site):
    people = WORLD.draw(8000, 7)
    people = people.with_columns(p_f=pl.when(pl.col("sex") == "F").then(1.0).otherwise(0.0)).with_columns(
        p_m=1 - pl.col("p_f")
    )
    probabilities = WORLD.probabilities | {"sex": {"F": "p_f", "M": "p_m"}}
    merge = {"race": {"Rest": ["Cedar", "Dogwood"]}}
    race, sex, both = audit(set_up(site, people, groups=["race", "sex"], probabilities=probabilities, merge=merge))[
        "tables"
    ]
    assert [row["group"]["race"] for row in race["rows"]] == ["Alder", "Birch", "Rest"] and len(both["rows"]) == 6
    assert sex["rows"][0]["selection_rate"] == pytest.approx(people.filter(sex="F")["accepted"].mean(), abs=1e-6)
    low, high = race["rows"][1]["selection_rate_interval"]
    assert low < people.filter(truth="Birch")["accepted"].mean() < high


def test_a_proxy_that_cannot_tell_says_so_and_passes_nobody(site):
    people = WORLD.draw(3000, 8)
    by_place_alone = people.with_columns(pl.col(COLUMNS).mean().over("tract"))
    result = audit(set_up(site, by_place_alone))
    for row in result["tables"][0]["rows"]:
        assert row["selection_rate"] is None and row["below_four_fifths"] is None
        assert row["not_measured"]["impact_ratio"] == "no_variation"
    assert result["answer"]["level"] == "unmeasured" and "cannot be measured" in result["answer"]["text"]
    assert "place and group cannot be told apart" in Path(result["report"]).read_text()

    faint = people.with_columns(pl.col(COLUMNS).mean().over("tract") * 0.95 + pl.col(COLUMNS) * 0.05)
    assert by_name(audit(set_up(site, faint)))["Dogwood"]["not_measured"]["selection_rate"] == "too_weak"

    cedar = by_name(audit(set_up(site, WORLD.draw(500, 3).with_columns(accepted=pl.col("id") % 2))))["Cedar"]
    assert cedar["impact_ratio"] > 0.8 > cedar["impact_ratio_interval"][0]
    assert cedar["below_four_fifths"] is None and cedar["not_measured"]["below_four_fifths"] == "too_close_to_tell"


def test_an_impossible_estimate_is_not_clipped(site):
    # The decision looks at the name itself, which the estimate assumes that it does not.
    people = WORLD.draw(6000, 9).with_columns(accepted=(pl.col("p_birch") < 0.3).cast(int))
    assert rate_by_regression(people, people["accepted"])[1] < 0
    row = by_name(audit(set_up(site, people)))["Birch"]
    assert row["selection_rate"] is None and row["selected"] is None
    assert row["not_measured"]["selection_rate"] == "impossible"


def test_without_a_place_the_audit_says_what_is_then_assumed(site):
    people = WORLD.draw(3000, 10)
    result = audit(set_up(site, people, place=None))
    assert "where they live" in result["estimation"]["assumptions"][1]
    expected = rate_by_regression(people.with_columns(tract=0), people["accepted"])
    assert column(result["tables"][0], "selection_rate") == pytest.approx(expected)


def test_reported_groups_are_known_and_mend_a_miscalibrated_proxy(site):
    people = WORLD.miscalibrate(WORLD.draw(40_000, 11), odds=3, power=2)
    told = (
        pl.when(pl.col("id") % 5 == 0).then(pl.col("truth").str.to_uppercase()).otherwise(pl.lit("Prefer not to say"))
    )
    result = audit(set_up(site, people.with_columns(told=told), reported={"race": "told"}))
    (found,) = result["estimation"]["reported"]
    assert found["people"] == 8000 and found["corrected"] and found["power"] == pytest.approx(0.5, abs=0.03)
    birch = found["groups"][1]
    assert birch["reported"] == people.filter(pl.col("id") % 5 == 0, truth="Birch").height < birch["expected"]
    assert birch["odds_factor"] == pytest.approx(3**-0.5, rel=0.2)
    row, truth = by_name(result)["Birch"], people.filter(truth="Birch")["accepted"].mean()
    low, high = row["selection_rate_interval"]
    assert low < truth < high < row["uncorrected"]["selection_rate"]

    everyone = audit(set_up(site, people[:2000].with_columns(told="truth")))["tables"][0]
    assert column(everyone, "selection_rate") == pytest.approx(
        people[:2000].group_by("truth").agg(pl.mean("accepted")).sort("truth")["accepted"]
    )
    error = set_up(site, people[:500].with_columns(told=pl.lit("Elm"))).refused("audit", code="bad_value")
    assert "groups.merge" in error["remedy"]


def test_groups_that_only_the_accepted_report_bias_nothing(site):
    people = WORLD.draw(60_000, 12).with_columns(told=pl.when(pl.col("accepted") == 1).then("truth"))
    rows = by_name(audit(set_up(site, people, reported={"race": "told"})))
    for name, row in rows.items():
        assert row["selection_rate"] == pytest.approx(people.filter(truth=name)["accepted"].mean(), abs=0.02)


def test_a_few_people_who_are_known_stay_out_of_the_folder(site):
    people = WORLD.draw(3000, 13)
    people = make_certain(pl.concat([people.filter(pl.col("truth") != "Dogwood"), people.filter(truth="Dogwood")[:2]]))
    result = audit(set_up(site, people, groups=["race", "sex"]), "--amount", "apr")
    assert by_name(result)["Dogwood"]["count"] == 2
    public = read_public(result)
    # Everyone's total, less the other groups, would give the two away.
    assert {name for name, row in by_name(public).items() if row["selected"] is None} == {"Dogwood", "Cedar"}
    assert by_name(public)["Dogwood"]["amounts"]["apr"]["mean"] is None
    assert {point["group"]["race"] for point in public["tables"][0]["roc"]} == {"Alder", "Birch"}
    assert not Path(result["folder"], "counts/estimated.csv").exists()


def test_the_folder_has_the_sums_behind_each_interval(site):
    result = audit(set_up(site, WORLD.draw(5000, 14), groups=["race", "sex"]))
    assert result["restricted_folder"] is None
    sums = pl.read_csv(Path(result["folder"], "counts/estimated.csv")).filter(pl.col("group.race") == "Birch")
    accepted = (sums["decision"] == "accepted").cast(float)
    rate = (sums["people"] * accepted).sum() / sums["people"].sum()
    margin = 1.959964 * (sums["product.Birch"] * (accepted - rate) ** 2).sum() ** 0.5 / sums["people"].sum()
    assert by_name(result)["Birch"]["selection_rate_interval"] == pytest.approx([rate - margin, rate + margin])
    law = pl.read_csv(Path(result["folder"], "tables/local_law_144_selection_rates.csv"))
    assert set(law["by"]) == {"sex"}
    assert "estimated" in Path(result["report"]).read_text()


@pytest.mark.parametrize("key, scale", [("id", 1), ("id", 100), (None, 1)])
def test_probabilities_as_weights_are_refused(site, key, scale):
    people = World(3, 50).draw(200, 15).with_columns(day=dt.date(2024, 1, 1))
    long = people.unpivot(COLUMNS[:3], index=["id", "day", "score", "label"], variable_name="group", value_name="p")
    site.write("scores/long.parquet", long.with_columns(pl.col("p") * scale))
    site.configure(scores={"weight": "p", "id": key})
    for command in (["audit", "--threshold", 0.5], ["fit"]):
        assert "groups.probabilities" in site.refused(*command, code="weights_are_probabilities")["remedy"]
    site.write("scores/long.parquet", long.with_columns(p=pl.col("p") + 1))
    assert site.ok("audit", "--threshold", 0.5)["estimation"] is None


def test_on_many_rows_other_odds_are_tried_on_a_sample(site, monkeypatch):
    exact = by_name(audit(set_up(site, WORLD.draw(60_000, 16))))["Birch"]
    monkeypatch.setattr(for_estimates, "SAMPLE", 15_000)
    sampled = by_name(audit(site))["Birch"]
    assert sampled["selection_rate"] == pytest.approx(exact["selection_rate"])
    assert sampled["odds_doubled"] != pytest.approx(exact["odds_doubled"])
    assert sampled["odds_doubled"] == pytest.approx(exact["odds_doubled"], abs=0.006)


def test_segments_that_differ_in_who_lives_there_are_each_corrected(site):
    people = World(4, 300, place_effect=0.0).draw(120_000, 17)
    people = people.with_columns(office=(pl.col("p_birch").mean().over("tract") > 0.08).cast(int))
    result = audit(set_up(site, people), "--by", "office")
    for segment in result["segments"]:
        own = people.filter(office=int(segment["segment"]["office"]))
        assert column(segment["tables"][0], "selection_rate") == pytest.approx(rate_by_regression(own, own["accepted"]))


def test_one_person_without_probabilities_cannot_be_read_by_subtraction(site):
    people = WORLD.draw(3000, 18).with_columns(pl.when(pl.col("id") > 0).then(pl.col(COLUMNS)))
    result = audit(set_up(site, people))
    public = read_public(result)["tables"][0]
    assert result["tables"][0]["unknown"] == 1 and public["unknown"] == 0
    assert sum(column(public, "selected")) == pytest.approx(people["accepted"].sum())


def test_a_few_answers_show_nobodys_probabilities_and_one_groups_answers_correct_nothing(site):
    people = WORLD.draw(8000, 19)
    set_up(site, people.with_columns(told=pl.when(pl.col("id") == 0).then("truth")), reported={"race": "told"})
    assert audit(site)["estimation"]["reported"][0]["groups"] == []
    set_up(site, people.with_columns(told=pl.when(pl.col("truth") == "Birch").then("truth")))
    assert not audit(site)["estimation"]["reported"][0]["corrected"]


@pytest.mark.parametrize("rate, side", [(0, "under"), (1, "over")])
def test_an_estimate_beyond_an_end_needs_attention(site, rate, side):
    people = WORLD.draw(8000, 20)
    decided = pl.when((pl.col("truth") == "Birch") | (pl.col("p_birch") > 0.8)).then(rate).otherwise(pl.col("id") % 2)
    result = set_up(site, people.with_columns(accepted=decided)).ok("audit")
    assert by_name(result)["Birch"]["impossible"] == side and result["answer"]["level"] == "attention"
    assert (result["tables"][0]["reference"] is None) == (side == "over")
