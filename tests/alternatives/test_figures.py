"""A search's figures, against the same worked out on rows."""

import numpy as np
import polars as pl
import pytest

from fairops.warehouse.counts import for_alternatives
from tests.alternatives.support import applicants, as_flags, by_name, decide, figures, measure, search
from tests.audit.support import rows_of, said
from tests.support import day, shared

FRAME = applicants(4000, shares=(0.5, 0.3, 0.2))


def test_the_census_figures(site):
    scores = {"source": str(shared("census_income.parquet")), "date": None, "groups": ["race"]}
    site.configure(scores=scores, outcomes={"label": "high_income"})
    flags = as_flags(["score", "score_b", "score_c"])
    result = site.ok("alternatives", *flags, "--threshold", 0.5, "--reference", "race=White")
    candidates = result["candidates"]
    assert sum(row["selected"] for row in result["baseline"]["groups"]) == 52_774
    assert [round(each["loss"], 4) for each in candidates] == [0.1945, 0.1958, 0.2184]
    assert [round(by_name(each)["Black"]["impact_ratio"], 3) for each in candidates] == [0.599, 0.633, 0.641]
    assert result["recommended"]["score"] == "score_b"


def test_messy_candidates_give_the_figures_of_their_rows(site):
    random = np.random.default_rng(1)
    frame = FRAME.with_columns(
        weight=random.integers(0, 9, len(FRAME)) / 3,
        label=pl.when(pl.col("id") % 11 > 0).then("label"),
        backward=-1e12 * pl.col("fair").exp(),
        patchy=pl.when(pl.col("id") % 4 > 0).then("fair").when(pl.col("id") % 8 == 0).then(float("nan")),
        grade=(pl.col("fair") > 1).cast(pl.Int8),
    )
    site.configure(scores={"weight": "weight"}, fit={"false_positive_cost": 3.0})
    result = search(site, frame, "twin", "fair", "backward", "patchy", "grade")
    in_use, weights = (frame["score"] >= 0).to_numpy(), frame["weight"].to_numpy()
    before = measure(frame, in_use, (3, 1), weights)
    for rule in (result["baseline"], *result["candidates"], *result["frontier"]):
        expected = measure(frame, decide(frame, rule, in_use), (3, 1), weights)
        rates, tprs = expected["rates"], expected["tprs"]
        assert (rule["selection_rate"], rule["loss"]) == pytest.approx((expected["selection_rate"], expected["loss"]))
        assert rule["lowest_impact_ratio"] == pytest.approx(min(rates.values()) / max(rates.values()))
        assert rule["tpr_gap"] == pytest.approx(max(tprs.values()) - min(tprs.values()))
        assert (rule["loss_difference"] or 0) == pytest.approx(expected["loss"] - before["loss"])
        for row in rule.get("groups", []):
            assert row["impact_ratio"] == pytest.approx(rates[row["group"]["group"]] / max(rates.values()))
    twin, fair, backward, patchy, grade = result["candidates"]
    for rule in (twin, fair, backward, patchy):
        assert rule["selection_rate"] == pytest.approx(before["selection_rate"], abs=weights.max() / weights.sum())
    assert (backward["higher_is_better"], backward["loss"]) == (False, pytest.approx(fair["loss"]))
    assert patchy["unscored"] == pytest.approx(weights[::4].sum())
    assert (grade["threshold"], grade["rate_matched"]) == (0.5, False)
    assert "grade has too many ties" in said(result) and "backward ranks people the other way" in said(result)


def test_the_frontier_is_the_tried_cutoffs_that_no_other_beats(site):
    result = search(site, FRAME, "score", "fair")
    points = {}
    for tried in result["tried"]:
        for threshold in tried["thresholds"]:
            found = measure(FRAME, (FRAME[tried["score"]] >= threshold).to_numpy())
            rates, tprs = found["rates"].values(), found["tprs"].values()
            disparities = {"impact_ratio": -min(rates) / max(rates), "tpr_gap": max(tprs) - min(tprs)}
            points[tried["score"], threshold] = {name: (found["loss"], each) for name, each in disparities.items()}
    for name in ("impact_ratio", "tpr_gap"):
        pairs = {key: point[name] for key, point in points.items()}
        unbeaten = {
            key
            for key, own in pairs.items()
            if not any(other != own and other[0] <= own[0] and other[1] <= own[1] for other in pairs.values())
        }
        assert {
            (each["score"], each["threshold"]) for each in result["frontier"] if name in each["best_for"]
        } == unbeaten


def test_paired_intervals_are_those_of_a_bootstrap_of_people(site):
    weights = np.random.default_rng(2).lognormal(sigma=0.7, size=len(FRAME))
    frame = FRAME.with_columns(weight=weights)
    site.configure(scores={"weight": "weight"})
    (fair,) = search(site, pl.concat([frame] * 3), "fair", flags=("--threshold", 0, "--reference", "Alder"))[
        "candidates"
    ]
    in_use = (frame["score"] >= 0).to_numpy()
    accepted = decide(frame, fair, in_use)
    label, group = frame["label"].to_numpy(), frame["group"].to_numpy()
    drawn = weights * np.random.default_rng(3).poisson(size=(1000, len(frame)))

    def mean(values, among=True):
        return drawn @ (values * among) / (drawn @ (np.ones(len(frame)) * among))

    def ratio(decisions):
        return mean(decisions, group == "Cedar") / mean(decisions, group == "Alder")

    for (low, high), differences in (
        (fair["loss_difference_interval"], mean(accepted != label) - mean(in_use != label)),
        (by_name(fair)["Cedar"]["impact_ratio_difference_interval"], ratio(accepted) - ratio(in_use)),
    ):
        assert high - low == pytest.approx(2 * 1.96 * differences.std(), rel=0.08)


def test_several_protected_columns_give_the_ratios_of_an_audit(site):
    frame = FRAME.with_columns(sex=pl.when(pl.col("id") % 9 > 0).then(pl.format("sex {}", pl.col("id") % 2)))
    baseline = search(site.configure(scores={"groups": ["group", "sex"]}), frame, "fair")["baseline"]
    audit = site.ok("audit", "--threshold", 0)
    expected = rows_of(audit, "group") | rows_of(audit, "sex") | rows_of(audit)
    found = {name: row["impact_ratio"] for name, row in by_name(baseline).items()}
    assert found == pytest.approx({name: row["impact_ratio"] for name, row in expected.items()})


@pytest.mark.parametrize("key", ["id", "name", None])
def test_a_shuffled_csv_gives_the_result_of_parquet(site, key):
    frame = FRAME.with_columns(
        id=pl.when(pl.col("id") % 3 == 0).then(pl.col("id") + 10**18).otherwise(pl.col("id") - 9),
        name=pl.format("Zoë-{}", "id"),
    )
    expected = search(site.configure(scores={"id": key}), frame, "twin", "fair")
    site.write("other.csv", frame.sample(fraction=1, shuffle=True, seed=0))
    site.configure(scores={"source": "other.csv"})
    found = site.ok("alternatives", *as_flags(["twin", "fair"]), "--threshold", 0)
    assert figures(found) == figures(expected)
    assert found["held_out"]["people"] == pytest.approx(len(frame) / 2, rel=0.05)


@pytest.mark.parametrize("key", ["id", None])
def test_cutoffs_from_a_sample_are_counted_on_everyone(site, monkeypatch, key):
    monkeypatch.setattr(for_alternatives, "EXACT_ROWS", 1000)
    monkeypatch.setattr(for_alternatives, "_SAMPLE", 30_000)
    frame = applicants(60_000)
    result = search(site.configure(scores={"id": key}), frame, "score", "fair")
    same, fair = result["candidates"]
    assert (same["threshold"], same["loss_difference"]) == (0, 0)
    assert fair["selection_rate"] == pytest.approx(same["selection_rate"], abs=0.001)
    assert fair["loss"] == pytest.approx(measure(frame, decide(frame, fair, False))["loss"])
    assert result["held_out"]["people"] == pytest.approx(len(frame) / 2, rel=0.02)


def test_rows_that_count_many_people_are_split_between_the_halves(site):
    rows = applicants(40_000).with_columns(pl.col("score", "fair").round(0), twin=pl.col("score").round(0))
    rows = rows.with_columns(fair=pl.col("fair") + (pl.col("id") % 40) / 50)
    counted = rows.group_by("group", "label", "score", "fair", "day").agg(weight=pl.len(), id=pl.col("id").min())
    expected = search(site, rows, "fair", flags=("--threshold", 1))
    found = search(
        site.configure(scores={"weight": "weight", "weight_is": "count"}), counted, "fair", flags=("--threshold", 1)
    )
    for key in ("loss", "loss_difference_interval", "lowest_impact_ratio"):
        assert found["candidates"][0][key] == pytest.approx(expected["candidates"][0][key])
    assert found["held_out"]["people"] == pytest.approx(20_000, abs=400)


def test_the_rule_in_use_may_be_a_column_of_decisions(site):
    frame = FRAME.with_columns(hired=pl.when(pl.col("id") >= 100).then(pl.col("score") >= 0))
    result = search(site.configure(scores={"decision": "hired", "score": None}), frame, "fair", flags=())
    assert result["baseline"]["loss"] == pytest.approx(measure(frame[100:], frame["hired"][100:].to_numpy())["loss"])
    assert (result["baseline"]["kind"], result["subject"]["people"]) == ("column", 3900)
    assert "Left out: 100 rows" in said(result)


def test_the_rule_in_use_may_be_a_group_blind_version_and_no_other(site):
    site.write("scores/a.parquet", FRAME)
    assert "--threshold" in site.refused("alternatives", "--score", "fair", code="no_rule_in_use")["remedy"]
    site.ok("promote", site.ok("fit")["version"])
    assert "each group" in site.refused("alternatives", "--score", "fair", code="no_rule_in_use")["message"]
    version = site.configure(fit={"group_blind": True, "tolerance": 0.15}).ok("fit")
    site.ok("promote", version["version"])
    baseline = site.ok("alternatives", "--score", "fair")["baseline"]
    assert (baseline["version"], baseline["loss"]) == (2, pytest.approx(version["expected_loss"]))


def test_lower_is_better(site):
    expected = search(site, FRAME, "score", "fair")
    site.configure(scores={"higher_is_better": False})
    found = search(site, FRAME.with_columns(-pl.col("score", "fair")), "score", "fair")
    assert [(-each["threshold"], each["loss"]) for each in found["candidates"]] == [
        (each["threshold"], each["loss"]) for each in expected["candidates"]
    ]


@pytest.mark.parametrize(
    ("labels", "outcomes", "seen"),
    [
        ("none", None, True),
        ("immature", {"matures_after_days": 36_000}, True),
        ("accepted_only", {"observed_for": "accepted"}, pl.col("score") >= 0),
        ("selective", {}, pl.col("fair") >= -0.5),
    ],
)
def test_without_everyones_outcomes_there_are_only_impact_ratios(site, labels, outcomes, seen):
    result = search(site.configure(outcomes=outcomes), FRAME.with_columns(label=pl.when(seen).then("label")), "fair")
    (fair,) = result["candidates"]
    assert (result["subject"]["labels"], result["verdict"]) == (labels, "not_measurable")
    assert (fair["loss"], fair["tpr_gap"], result["recommended"], result["frontier"]) == (None, None, None, [])
    assert fair["lowest_impact_ratio_difference_interval"][0] > 0


def test_dates_choose_the_rows(site):
    frame = FRAME.with_columns(day=pl.lit(day(0)) + pl.duration(days=pl.col("id") % 4))
    subject = search(site, frame, "fair", flags=("--threshold", 0, "--from", day(1), "--as-of", day(2)))["subject"]
    assert (subject["people"], subject["first_date"], subject["last_date"]) == (2000, str(day(1)), str(day(2)))


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--score", "fare", "--threshold", 0], "missing_column"),
        (["--score", "fair", "--score", "fair", "--threshold", 0], "bad_arguments"),
        (["--score", "fair", "--threshold", "nan"], "bad_arguments"),
        (["--score", "fair", "--threshold", 0, "--max-loss-increase", 5], "bad_arguments"),
        (["--score", "fair", "--threshold", 620], "too_few_people"),
        (["--score", "fair", "--threshold", 0, "--reference", "group=Elm"], "bad_reference"),
        (["--score", "same", "--threshold", 0], "constant_score"),
        (["--score", "empty", "--threshold", 0], "constant_score"),
    ],
)
def test_refusals(site, flags, code):
    site.write("scores/a.parquet", FRAME.with_columns(same=1.0, empty=pl.lit(None, pl.Float64)))
    assert site.refused("alternatives", *flags)["code"] == code


def test_a_rule_in_use_that_prefers_bad_outcomes_is_refused(site):
    site.configure(outcomes={"favorable": 0}).write("scores/a.parquet", FRAME)
    error = site.refused("alternatives", "--score", "fair", "--threshold", 0, code="backward_score")
    assert "outcomes.favorable" in error["remedy"]
