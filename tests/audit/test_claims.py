"""Each sentence of a finding is what was tested."""

import polars as pl
import pytest
from scipy import stats

from tests.audit.support import rows_of, said, selections, sheet
from tests.support import day, people


def test_repeated_ids_are_evidence_once_with_or_without_dates(site):
    once = people(400, shares={"Alder": 0.5, "Birch": 0.5})
    site.configure(scores={"date": None}).write("scores/a.parquet", pl.concat([once] * 5))
    table = once.group_by("group").agg(yes=(pl.col("score") >= 0.5).sum(), no=(pl.col("score") < 0.5).sum())
    birch = rows_of(site.ok("audit", "--threshold", 0.5))["Birch"]
    assert birch["p_value"] == pytest.approx(stats.fisher_exact(table.drop("group").rows()).pvalue)
    repeated = site.ok("fit")["gap_bounds"]
    site.write("scores/a.parquet", once)
    assert repeated == pytest.approx(site.ok("fit")["gap_bounds"])


def test_the_size_of_sampling_weights_is_no_evidence(site):
    site.write("scores/a.parquet", people(900).with_columns(w=1000))
    plain = site.ok("fit")["gap_bounds"]
    assert site.configure(scores={"weight": "w"}).ok("fit")["gap_bounds"] == pytest.approx(plain)
    assert site.configure(scores={"weight_is": "count"}).ok("fit")["gap_bounds"]["tpr"] < plain["tpr"] / 10


def test_a_group_blind_cap_counts_people_of_no_group(site):
    frame = people(3000, on=day(0)).with_columns(group=pl.when(pl.col("score") < 0.8).then("group"))
    site.configure(fit={"criterion": "max_profit", "group_blind": True, "max_selection_rate": 0.3})
    site.write("scores/a.parquet", frame)
    site.ok("promote", site.ok("fit")["version"])
    assert pl.read_parquet(site.apply(0)["record"])["probability"].mean() == pytest.approx(0.3)


def test_every_row_of_a_group_blind_comparison_is_group_blind(live):
    blind = live.ok("compare", "--group-blind")["criteria"]
    best = live.ok("fit", "--group-blind", "--criterion", "max_profit")["expected_loss"]
    assert min(each["expected_loss"] for each in blind) == pytest.approx(best)


def test_the_headline_names_the_lowest_ratio_that_has_evidence(site):
    counts = [("Asian", 800, 1000), ("White", 6000, 10_000), ("Black", 96, 300), ("Few", 0, 2)]
    assert "Black is accepted at 32.0%" in selections(site, counts).ok("audit")["findings"][0]["text"]


def test_significantly_under_four_fifths_is_about_the_ratio(site):
    result = selections(site, [("a", 2500, 5000), ("b", 1990, 5000), ("c", 1000, 5000)]).ok("audit")
    rows = rows_of(result)
    assert [(rows[name]["significant"], rows[name]["significantly_below_four_fifths"]) for name in "bc"] == [
        (True, False),
        (True, True),
    ]
    assert "2 of 3 groups are under four fifths (1 significantly)" in said(result)


@pytest.mark.parametrize("top", [("Few", 2, 2), ("Decline to self identify", 90, 100), ("Race Not Available", 90, 100)])
def test_the_reference_is_a_real_group_of_some_size(site, top):
    selections(site, [top, ("White", 250, 500), ("Black", 140, 300)]).configure(groups={"missing": "Not stated"})
    assert site.ok("audit")["tables"][0]["reference"] == {"group": "White"}


def test_local_law_144_follows_the_rule_whatever_the_options(site):
    selections(site, [("Asian", 120, 200), ("White", 250, 500), (None, 90, 100)])
    name = "tables/local_law_144_selection_rates.csv"
    plain = sheet(site.ok("audit"), name)
    assert [(row["impact_ratio"][:5], row["unknown"]) for row in plain] == [("1.0", "100"), ("0.833", "100")]
    site.configure(groups={"missing": "Not stated"})
    assert sheet(site.ok("audit", "--reference", "group=White"), name) == plain


def test_a_backward_score_is_said_first(site):
    site.write("scores/a.parquet", people(2000).with_columns(score=1 - pl.col("score")))
    assert "ranks backwards" in site.ok("audit", "--threshold", 0.5)["findings"][0]["text"]


def test_no_promise_is_called_kept_where_no_group_is_known(site):
    site.configure(fit={"criterion": "max_profit", "group_blind": True}).go_live()
    site.write("scores/night.parquet", people(300, on=day(0)).with_columns(group=pl.lit(None, pl.String)))
    site.apply(0)
    assert "no rate can be set beside the fitted one" in said(site.ok("audit"))
