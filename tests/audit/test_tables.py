"""Tables against the raw rows."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from fairops import Project
from tests.audit.support import Html, rows_of, said
from tests.support import day, people


def with_sex(frame):
    return frame.with_columns(sex=pl.Series(np.random.default_rng(5).choice(["F", "M"], len(frame))))


def expected_row(frame, median, sign=1):
    merit, label = sign * frame["score"].to_numpy(), frame["label"].to_numpy() == 1
    accepted = merit >= sign * 0.5
    return {
        "count": len(frame),
        "selected": accepted.sum(),
        "tpr": accepted[label].mean(),
        "fpr": accepted[~label].mean(),
        "precision": label[accepted].mean(),
        "above_median": (merit > sign * median).sum(),
        "auc": stats.mannwhitneyu(merit[label], merit[~label]).statistic / label.sum() / (~label).sum(),
        "calibration_error": label.mean() - (merit.mean() if sign > 0 else 1 + merit.mean()),
    }


@pytest.mark.parametrize(("rows", "digits", "sign"), [(2000, 15, 1), (2001, 1, 1), (2001, 15, -1), (130_001, 15, -1)])
def test_every_table_matches_the_rows(site, rows, digits, sign):
    frame = with_sex(people(rows)).with_columns(score=(0.5 + sign * (pl.col("score") - 0.5)).round(digits))
    frame = frame if rows < 100_000 else frame.with_columns(sex=pl.lit("F"))  # so that a group is binned
    site.write("scores/a.parquet", frame)
    result = site.configure(scores={"groups": ["group", "sex"], "higher_is_better": sign > 0}).ok(
        "audit", "--threshold", 0.5
    )
    assert ("fine bins" in said(result)) == (rows > 100_000)
    assert result["subject"]["median"] == pytest.approx(frame["score"].median(), rel=1e-3)
    assert [table["by"] for table in result["tables"]] == [["group"], ["sex"], ["group", "sex"]]
    for table in result["tables"]:
        assert sum(row["count"] for row in table["rows"]) == rows
        for row in table["rows"]:
            expected = expected_row(frame.filter(**row["group"]), frame["score"].median(), sign)
            assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_a_count_is_that_many_copies(site):
    frame = people(400).with_columns(weight=pl.col("id") % 4)
    site.configure(scores={"id": None}).write("scores/a.parquet", frame[np.repeat(np.arange(400), frame["weight"])])
    copies = rows_of(site.ok("audit", "--threshold", 0.5))
    site.configure(scores={"weight": "weight", "weight_is": "count"}).write("scores/a.parquet", frame)
    assert rows_of(site.ok("audit", "--threshold", 0.5)) == copies


def test_calibration_finds_the_group_that_the_score_underrates(site):
    random = np.random.default_rng(2)
    score, group = random.uniform(0.1, 0.7, 20_000), random.choice(["a", "b"], 20_000)
    label = random.random(20_000) < score + 0.2 * (group == "b")
    site.configure(scores={"id": None, "date": None})
    site.write("scores/a.parquet", pl.DataFrame({"score": score, "group": group, "label": label}))
    rows = rows_of(site.ok("audit", "--threshold", 0.5))
    for name, measure, truth in (
        ("a", "calibration", -0.1),
        ("b", "calibration", 0.1),
        ("b", "calibration_error", 0.2),
    ):
        low, high = rows[name][f"{measure}_interval"]
        assert low < truth < high < low + 0.03


def test_unknown_groups_spellings_and_unusable_scores(site):
    frame = pl.DataFrame(
        {
            "group": ["Female", "female ", "Female", None, "NA", "NA", "NA"],
            "site": ["x", "x", None, "x", "x", "x", "x"],
            "score": [0.9, 0.1, 0.9, 0.9, float("nan"), None, 0.9],
        }
    )
    site.configure(scores={"id": None, "date": None, "groups": ["group", "site"]}, outcomes=None)
    site.write("scores/a.parquet", frame)
    result = site.ok("audit", "--threshold", 0.5)
    assert [table["unknown"] for table in result["tables"]] == [1, 1, 2]
    counts = {name: (row["count"], row["selected"], row["held"]) for name, row in rows_of(result, "group").items()}
    assert counts == {"Female": (3, 2, 0), "NA": (1, 1, 2)}
    assert rows_of(result, "site")["x"]["count"] == 4
    assert result["subject"]["held"] == {"unusable_score": 2}
    assert "cannot be measured" in said(result)


def test_immature_cohorts_count_for_selection_only(site):
    old, young = people(500, on=day(0)), people(500, seed=1, on=day(20), first_id=500)
    site.write("scores/a.parquet", pl.concat([old, young, people(9, on=day(40), first_id=1000)]))
    site.configure(outcomes={"matures_after_days": 30})
    row = rows_of(site.ok("audit", "--threshold", 0.5, "--as-of", day(30)))["Alder"]
    mature = expected_row(old.filter(group="Alder"), 0)
    assert row["count"] == mature["count"] + row["immature"] and row["immature"] == len(young.filter(group="Alder"))
    assert (row["tpr"], row["auc"], row["label_coverage"]) == pytest.approx((mature["tpr"], mature["auc"], 1))
    early = site.ok("audit", "--threshold", 0.5, "--as-of", day(29))
    assert early["subject"]["labels"] == "immature" and rows_of(early)["Alder"]["tpr"] is None


@pytest.mark.parametrize(("observed_for", "labels"), [("accepted", "accepted_only"), ("everyone", "selective")])
def test_labels_of_the_accepted_never_show_parity(site, observed_for, labels):
    frame = people(2000).with_columns(approved=pl.col("score") >= 0.5)
    site.write("scores/a.parquet", frame.with_columns(label=pl.when("approved").then("label")))
    result = site.configure(scores={"decision": "approved"}, outcomes={"observed_for": observed_for}).ok("audit")
    assert result["subject"]["labels"] == labels and result["comparison"] is None
    assert result["tables"][0]["gaps"]["tpr"]["value"] is None
    assert list(rows_of(result)) == ["Alder", "Birch", "Cedar"]
    for name, row in rows_of(result).items():
        truth = expected_row(frame.filter(group=name), 0)
        assert (row["tpr"], row["fpr"], row["auc"]) == (None, None, None)
        assert all(row[f"{rate}_bounds"][0] <= truth[rate] <= row[f"{rate}_bounds"][1] for rate in ("tpr", "fpr"))
        assert row["precision"] == (pytest.approx(truth["precision"]) if observed_for == "accepted" else None)
    assert "not measurable" in Html(result).text


@pytest.mark.parametrize(("chance", "labels"), [(pl.lit(0.6), "usable"), (0.3 + pl.col("score") / 2, "selective")])
def test_labels_that_depend_on_the_score(site, chance, labels):
    kept = pl.Series(np.random.default_rng(3).random(8000)) < chance
    site.write("scores/a.parquet", people(8000).with_columns(label=pl.when(kept).then("label")))
    assert site.ok("audit", "--threshold", 0.5)["subject"]["labels"] == labels


def test_rescoring_the_same_people_is_no_new_evidence(site):
    site.write("scores/0.parquet", people(300, on=day(0)))
    once = rows_of(site.ok("audit", "--threshold", 0.5))["Birch"]
    site.write("scores/1.parquet", people(300, on=day(1)))
    twice = rows_of(site.ok("audit", "--threshold", 0.5))["Birch"]
    assert twice["count"] == 2 * once["count"] and twice["tpr_interval"] == pytest.approx(once["tpr_interval"])


def test_a_prediction_is_its_own_decision(site):
    frame = people(600).with_columns(approved=pl.col("score") >= 0.5)
    site.configure(scores={"score": None, "prediction": "approved"}).write("scores/a.csv", frame)
    row = rows_of(Project(site.config).audit())["Cedar"]
    assert row["fpr"] == pytest.approx(expected_row(frame.filter(group="Cedar"), 0)["fpr"])


@pytest.mark.parametrize(
    "change",
    [
        {"score": pl.lit(0.5)},
        {"score": pl.lit(None, pl.Float64)},
        {"score": pl.when(pl.col("id") == 0).then(-1.7e308).when(pl.col("id") == 1).then(1.7e308).otherwise("score")},
        {"score": 1 - pl.col("score") * 1e-12},
        {"group": pl.lit(None, pl.String)},
        {"group": pl.lit("one")},
        {"group": pl.col("id").cast(pl.String)},
        {"label": pl.lit(1)},
        {"label": pl.lit(None, pl.Int8)},
    ],
)
def test_degenerate_data_still_gets_a_report(site, change):
    site.write("scores/a.parquet", people(90).with_columns(**change))
    result = site.ok("audit", "--threshold", 0.5)
    assert result["subject"]["people"] == 90
    assert not any("nan" in (value or "") or "inf," in (value or "") for _, value in Html(result).attributes)


def test_refusals(site):
    site.write("scores/a.parquet", people(50))
    assert "--threshold" in site.refused("audit", code="nothing_to_audit")["remedy"]
    assert site.refused("audit", "--threshold", "nan")["code"] == "bad_arguments"
    assert site.refused("audit", "--threshold", 0.5, "--shadow", 1)["code"] == "bad_arguments"
    assert site.refused("audit", "--threshold", 0.5, "--from", day(0))["code"] == "no_rows"
    assert site.refused("audit", "--shadow", 1)["code"] == "no_such_version"
    assert site.refused("report")["code"] == "not_monitored"
    assert not (site.store / "audits").exists()
