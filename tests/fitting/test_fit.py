import json
import re

import duckdb
import numpy as np
import polars as pl
import pytest

import fairops
from tests import oracle
from tests.support import day, people

HISTORY = "scores/history.parquet"


def rules(version):
    return {tuple(group["group"].values()): (group["steps"], group["otherwise"]) for group in version["groups"]}


def where(rows, value, column):
    return pl.when(pl.int_range(pl.len()) < rows).then(value).otherwise(pl.col(column)).alias(column)


def test_a_version_is_readable_and_says_where_it_came_from(live):
    with open(live.version["path"]) as file:  # noqa: PTH123
        stored = json.load(file)
    assert stored["settings"]["criterion"] == "equalized_odds"
    assert stored["data"]["first_date"] == stored["data"]["last_date"] == str(day(-400))
    assert stored["data"]["rows"] == 3000
    assert re.fullmatch("[0-9a-f]{64}", stored["counts_digest"])
    assert stored["code_version"] == fairops.__version__
    assert live.ok("show", 1) == {key: value for key, value in live.version.items() if key != "new"}


def test_the_same_data_and_settings_give_the_same_version_from_any_source(site):
    frame = people(2000).with_columns(weight=pl.col("score") * 3.3)
    site.configure(scores={"weight": "weight"}).write(HISTORY, frame)
    first = site.ok("fit")
    site.write("a/1.csv", frame.reverse().head(700))
    site.write("a/2.csv", frame.reverse().tail(1300).select(reversed(frame.columns)))
    with duckdb.connect(site.folder / "w.duckdb") as database:
        database.sql(f"CREATE TABLE scored AS FROM '{site.folder / HISTORY}'")
    for source in (
        {"source": "a"},
        {"source": "a/*.csv"},
        {"source": "w.duckdb", "table": "scored"},
        {"table": None, "query": "SELECT * FROM scored -- all of it\n;"},
    ):
        again = site.configure(scores=source).ok("fit")
        assert (again["version"], again["new"]) == (first["version"], False)
    assert site.ok("fit", "--tolerance", 0.01)["version"] == 2


def test_rates_from_applied_probabilities_on_raw_rows(site):
    frame = people(4000).with_columns(sex=pl.when(pl.col("id") % 3 == 0).then(pl.lit("F")).otherwise(pl.lit("M")))
    frame = frame.with_columns(score=(100 - 100 * pl.col("score")).round(), weight=pl.col("id") % 4)
    site.configure(scores={"groups": ["group", "sex"], "higher_is_better": False, "weight": "weight"})
    site.write(HISTORY, frame)
    version = site.ok("fit", "--tolerance", 0.02, "--false-positive-cost", 2)
    site.ok("promote", 1)
    record = pl.read_parquet(site.apply(-400)["record"]).sort(pl.col("id").cast(pl.Int64))
    group = frame.select(pl.struct("group", "sex").rank("dense")).to_series().to_numpy()
    label, weight, odds = frame["label"].to_numpy(), frame["weight"].to_numpy(), record["probability"].to_numpy()
    for kind in ("tpr", "fpr", "selection_rate"):
        assert oracle.rates(group, label, weight, odds, kind) == pytest.approx([g[kind] for g in version["groups"]])
    best = oracle.optimum(group, -frame["score"].to_numpy(), label, weight, tolerance=0.02, false_positive_cost=2)
    assert oracle.loss(label, weight, odds, false_positive_cost=2) == pytest.approx(best, abs=1e-7)


def test_a_row_with_a_count_of_100_is_100_copies(site):
    frame = people(400)
    site.configure(scores={"id": None}).write(HISTORY, pl.concat([frame, *[frame.head(3)] * 99]))
    copies = site.ok("fit")
    site.configure(scores={"weight": "w", "weight_is": "count"})
    site.write(HISTORY, frame.with_columns(w=1).with_columns(where(3, 100, "w")))
    assert site.ok("fit")["version"] == copies["version"]


@pytest.mark.parametrize("weight", [-1.0, None, float("nan"), float("inf")])
def test_a_bad_weight_is_refused(site, weight):
    site.configure(scores={"weight": "w"})
    site.write(HISTORY, people(200).with_columns(w=1.0).with_columns(where(2, weight, "w")))
    assert "w has 2 values" in site.refused("fit", code="bad_weight")["message"]


def test_unusable_rows_are_counted_and_left_out(site):
    frame = people(1000)
    site.write(HISTORY, frame)
    clean = site.ok("fit")
    scores = pl.Series("score", [None, float("nan"), float("inf"), -float("inf")])
    broken = people(4, first_id=5000).with_columns(scores)
    nameless = people(2, first_id=6000).with_columns(group=pl.Series([None, " "]))
    site.write(HISTORY, pl.concat([frame, broken, nameless]))
    site.configure(store="other")
    version = site.ok("fit")
    assert rules(version) == rules(clean)
    assert version["data"]["left_out"] == {"unusable_score": 4, "missing_group": 2}


def test_a_null_label_is_unknown_and_a_third_value_is_refused(site):
    frame = people(1000)
    site.write(HISTORY, frame)
    clean = site.ok("fit")
    site.write("scores/more.parquet", people(200, seed=1, first_id=5000).with_columns(label=pl.lit(None, pl.Int8)))
    assert rules(site.ok("fit")) == rules(clean)
    site.write("scores/more.parquet", people(3, first_id=5000).with_columns(label=pl.lit(2, pl.Int8)))
    assert "do not say what '2' means" in site.refused("fit", code="bad_label")["message"]
    assert rules(site.configure(outcomes={"unknown": [2]}).ok("fit")) == rules(clean)


def test_words_as_labels_need_the_favorable_one_named(site):
    frame = people(500)
    site.write(HISTORY, frame)
    clean = site.ok("fit")
    site.write(HISTORY, frame.with_columns(pl.col("label").replace_strict({1: "Paid ", 0: "defaulted"})))
    assert "outcomes.favorable" in site.refused("fit", code="bad_label")["remedy"]
    assert site.configure(outcomes={"favorable": "paid"}).ok("fit")["version"] == clean["version"]


def test_groups_stay_distinct_text(site):
    names = [("a,b", "c"), ("a", "b,c"), ("NA", "F"), ("None", "F"), ("<script>", "=1+1"), ("o'brien\"; --", "{x}\\")]
    frame = people(1800).with_columns(
        pl.Series("group", [names[i % 6][0] for i in range(1800)]),
        pl.Series("sex", [names[i % 6][1] for i in range(1800)]),
    )
    site.configure(scores={"groups": ["group", "sex"]}).write("scores/history.csv", frame)
    assert set(rules(site.ok("fit"))) == set(names)
    assert "<script> / =1+1" in site.run("show", 1).out
    site.ok("promote", 1)
    record = pl.read_parquet(site.apply(-400)["record"])
    assert set(record.select("group", "sex").rows()) == set(names)
    assert record["held"].null_count() == 1800


def test_spellings_are_one_group_shown_in_the_commonest(site):
    spellings = ["Female", "Female", "female", "FEMALE ", "Male"]
    site.write(HISTORY, people(1000).with_columns(group=pl.Series(spellings * 200)))
    assert [(g["group"], g["people"]) for g in site.ok("fit")["groups"]] == [
        ({"group": "Female"}, 800),
        ({"group": "Male"}, 200),
    ]


def test_a_group_with_no_favorable_outcome(site):
    site.write(HISTORY, people(900).with_columns(label=pl.col("label") * (pl.col("group") != "Cedar")))
    assert "no favorable outcome, so no TPR: Cedar" in site.refused("fit", code="undefined_rate")["message"]
    assert site.ok("fit", "--criterion", "predictive_equality")["groups"][2]["tpr"] is None


def test_a_backward_score_is_refused(site):
    site.write(HISTORY, people(900).with_columns(-pl.col("score")))
    remedy = site.refused("fit", code="backward_score")["remedy"]
    assert "higher_is_better = false" in remedy
    assert "outcomes.favorable" in remedy


def test_a_trivial_rule_is_called_that_and_needs_an_override(site):
    constant = pl.when(pl.col("group") == "Cedar").then(0.5).otherwise("score").alias("score")
    site.write(HISTORY, people(2000).with_columns(constant))
    version = site.ok("fit", "--false-negative-cost", 1.5)
    assert version["trivial"] == "accepts_everyone"
    assert "accepts everyone or nearly so: Cedar forces it" in version["notes"][0]
    assert site.refused("promote", 1)["code"] == "trivial_rule"
    assert site.ok("promote", 1, "--allow-trivial")["allowed_trivial"]
    nobody = site.ok("fit", "--false-positive-cost", 5)
    assert (nobody["trivial"], nobody["impact_ratio"], nobody["gaps"]["selection_rate"]) == ("accepts_no_one", None, 0)


def test_a_late_fraction_among_whole_scores_is_read(site):
    lines = [f"{i},A,{i % 2 * 5},{day(0)},{i % 2}\n" for i in range(100_000)] + [f"-1,A,0.4,{day(0)},1\n"]
    site.write("scores/history.csv", "id,group,score,day,label\n" + "".join(lines))
    assert site.ok("fit")["groups"][0]["steps"] == [{"threshold": 0.4, "probability": 1.0}]


def test_merging_and_pooling_are_applied_and_said(site):
    shares = {"Alder": 0.5, "Birch": 0.2, "Cedar": 0.2, "Elm": 0.05, "Fir": 0.05}
    site.configure(groups={"merge": {"group": {"B or C": ["birch", "Cedar", "Unseen"]}}, "pool_under": 300})
    version = site.go_live(shares=shares)
    assert list(rules(version)) == [("Alder",), ("B or C",), ("(pooled)",)]
    assert sum("together only" in note for note in version["notes"]) == 2
    site.night(0, shares={"Cedar": 0.4, "Unseen": 0.3, "Fir": 0.3})
    record = pl.read_parquet(site.apply(0)["record"])
    assert set(record["group"]) == {"Cedar", "Unseen", "Fir"}
    for name, score, probability in record.select("group", "score", "probability").rows():
        assert probability == oracle.probability(version["groups"][2 if name == "Fir" else 1], score)


def test_missing_values_can_be_a_group(site):
    site.configure(groups={"missing": "not stated"})
    site.write(HISTORY, people(1000).with_columns(pl.col("group").replace("Cedar", None)))
    expected = dict(people(1000)["group"].replace("Cedar", "not stated").value_counts().rows())
    assert {group["group"]["group"]: group["people"] for group in site.ok("fit")["groups"]} == expected


def test_an_id_given_as_a_group_is_refused(site):
    site.configure(scores={"groups": ["ref"]}).write(HISTORY, people(30_000).with_columns(ref="id"))
    assert site.refused("fit")["code"] == "too_many_groups"


def test_a_window_and_immature_cohorts(site):
    for offset in range(4):
        site.night(offset)
    data = site.ok("fit", "--from", day(1), "--to", day(2))["data"]
    assert (data["first_date"], data["last_date"], data["rows"]) == (str(day(1)), str(day(2)), 600)
    data = site.configure(outcomes={"matures_after_days": 10}).ok("fit", "--as-of", day(12))["data"]
    assert (data["last_date"], data["left_out"]) == (str(day(2)), {"immature": 300})
    assert "left out: 1,200 immature" in site.refused("fit", "--as-of", day(5), code="no_rows")["message"]


def test_a_person_scored_many_times_is_evidence_once(site):
    frame = people(1000)
    site.write(HISTORY, frame)
    once = site.ok("fit")
    site.write(HISTORY, pl.concat(frame.with_columns(day=day(offset)) for offset in range(9)))
    assert site.ok("fit")["gap_bounds"] == pytest.approx(once["gap_bounds"])


def test_a_yes_no_predictor(site):
    site.configure(scores={"score": None, "prediction": "approved"})
    frame = people(3000).with_columns(
        approved=pl.when(pl.col("score") > 0.5).then(pl.lit("Yes")).otherwise(pl.lit("no"))
    )
    site.write(HISTORY, frame)
    group = frame["group"].rank("dense").to_numpy()
    best = oracle.optimum(
        group, 1.0 * (frame["score"] > 0.5).to_numpy(), frame["label"].to_numpy(), np.ones(3000), False
    )
    assert site.ok("fit")["expected_loss"] == pytest.approx(best, abs=1e-7)
    site.ok("promote", 1)
    odds = pl.read_parquet(site.apply(-400)["record"]).sort(pl.col("id").cast(pl.Int64))["probability"].to_numpy()
    assert oracle.loss(frame["label"].to_numpy(), np.ones(3000), odds) == pytest.approx(best, abs=1e-7)


def test_diff_counts_who_gains_and_loses(live):
    live.ok("fit", "--criterion", "max_profit")
    frame, versions = people(3000), [live.ok("show", number)["groups"] for number in (1, 2)]
    groups = live.ok("diff", 1, 2)["groups"]
    assert [found["group"]["group"] for found in groups] == ["Alder", "Birch", "Cedar"]
    for index, found in enumerate(groups):
        scores = frame.filter(group=found["group"]["group"])["score"]
        change = np.array(
            [oracle.probability(versions[1][index], s) - oracle.probability(versions[0][index], s) for s in scores]
        )
        assert (found["gain"], found["lose"]) == pytest.approx((change[change > 0].sum(), -change[change < 0].sum()))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (("fit",), "Version 1: equalized odds Fitted on"),
        (("compare",), "Under a tolerance of 0 points. Loss is in mistakes per person."),
        (("versions",), "1 (in force)"),
        (("show", 1), f"Fitted on 3,000 people from scores, {day(-400)} to {day(-400)}."),
        (("diff", 1, 1), "From version 1 to 1, among the people 1 was fitted on:"),
        (("status",), "test: version 1 is in force."),
    ],
    ids=["fit", "compare", "versions", "show", "diff", "status"],
)
def test_commands_print_text(live, command, words):
    outcome = live.run(*command)
    assert outcome.status == 0
    assert words in " ".join(outcome.out.split())


@pytest.mark.parametrize(
    ("flags", "trivial"),
    [
        (["--group-blind"], "accepts_everyone"),
        (["--max-selection-rate", 0.0005], None),
        (["--criterion", "max_profit", "--false-negative-cost", 5000, "--group-blind"], None),
    ],
    ids=["a handful declined", "a tiny cap", "rare declines that pay"],
)
def test_a_rule_that_sets_a_handful_apart_is_trivial_unless_that_was_wanted(site, flags, trivial):
    # One person of each group has the worst score, so declining just them keeps parity.
    groups = [
        people(20_000, seed=n, shares={name: 1.0}, shift={name: n}, first_id=n * 10**5) for n, name in enumerate("AB")
    ]
    groups = [pl.concat([each.filter(label=1).head(12_000), each.filter(label=0).head(6000)]) for each in groups]
    worst = [each.tail(1).with_columns(score=0.0, id=-pl.col("id")) for each in groups]
    worst += [each.head(1).with_columns(score=1e-9, id=pl.col("id") + 10**6) for each in groups]  # favorable ones
    site.write("scores/a.parquet", pl.concat(groups + worst))
    version = site.ok("fit", *flags)
    assert 0 < min(version["selection_rate"], 1 - version["selection_rate"]) < 0.002
    assert version["trivial"] == trivial
