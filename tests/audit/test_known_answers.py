"""Published figures."""

import polars as pl
import pytest

from tests.audit.support import rows_of, said, selections, sheet
from tests.support import shared


def test_propublica_compas_rates(site):
    scores = {"source": str(shared("compas.csv")), "date": None, "score": "decile_score", "groups": ["race", "sex"]}
    site.configure(scores=scores | {"higher_is_better": False}, outcomes={"label": "two_year_recid", "favorable": 0})
    result = site.ok("audit", "--threshold", 4)
    rows = rows_of(result, "race")
    for race, published in {"African-American": (3696, 44.85, 27.99), "Caucasian": (2454, 23.45, 47.72)}.items():
        row = rows[race]
        assert (row["count"], round(100 - 100 * row["tpr"], 2), round(100 * row["fpr"], 2)) == published
    assert [table["by"] for table in result["tables"]] == [["race"], ["sex"], ["race", "sex"]]
    # Not Asian women, who are two people and both accepted: the best rate among the groups of 30 or more.
    cells = (
        pl.read_csv(shared("compas.csv"))
        .group_by("race", "sex")
        .agg(pl.len(), rate=(pl.col("decile_score") <= 4).mean())
    )
    best = cells.filter(pl.col("len") >= 30).top_k(1, by="rate")
    assert result["tables"][-1]["reference"] == best.select("race", "sex").row(0, named=True)


def test_the_papers_case_study_from_weighted_rows(site):
    scores = {"source": str(shared("fico/counts.csv")), "date": None, "weight": "weight", "groups": ["race"]}
    scores["weight_is"] = "count"
    costs = {"false_positive_cost": 0.82, "false_negative_cost": 0.18}
    result = site.configure(scores=scores, outcomes={"label": "repaid"}, fit=costs).ok("audit", "--threshold", 50)
    kept = {rule["name"]: round(100 * rule["share_of_max_profit"], 3) for rule in result["comparison"]["criteria"]}
    assert (kept["group_blind"], kept["equal_opportunity"], kept["equalized_odds"]) == (99.35, 92.898, 80.423)


def test_local_law_144_by_sex(site):
    result = selections(site, [("Male", 667, 1390), ("Female", 555, 1181), (None, 100, 250)]).ok("audit")
    rows = rows_of(result)
    assert (rows["Male"]["impact_ratio"], round(rows["Female"]["impact_ratio"], 3)) == (1, 0.979)
    assert result["tables"][0]["unknown"] == 250
    female = sheet(result, "tables/local_law_144_selection_rates.csv")[0]
    assert (female["group.group"], female["selected"], female["count"]) == ("Female", "555", "1181")


def test_local_law_144_small_category_is_listed_even_when_left_out(site):
    counts = [("Native American", "F", 7, 17), ("White", "M", 215, 412), ("White", "F", 300, 600)]
    selections(site, counts, groups=("race", "sex"))
    small = rows_of(site.ok("audit"))["Native American / F"]
    assert (round(small["impact_ratio"], 3), small["below_four_fifths"], small["small"]) == (0.789, True, True)
    assert (small["shortfall"], small["shortfall_to_four_fifths"], small["significant"]) == (2, 1, False)
    small = rows_of(site.ok("audit", "--exclude-small"))["Native American / F"]
    assert (small["count"], small["selection_rate"], small["impact_ratio"]) == (17, 7 / 17, None)


def test_exactly_two_percent_is_not_small_and_a_small_group_sets_no_standard(site):
    rows = rows_of(selections(site, [("a", 39, 39), ("b", 20, 40), ("c", 600, 1921)]).ok("audit", "--exclude-small"))
    assert [row["excluded"] for row in rows.values()] == [True, False, False]
    assert rows["b"]["impact_ratio"] == 1


@pytest.mark.parametrize(("selected", "flagged"), [(12, False), (11, True)])
def test_exactly_four_fifths_is_not_flagged(site, selected, flagged):
    rows = rows_of(selections(site, [("a", selected, 20), ("b", 15, 20)]).ok("audit"))
    assert rows["a"]["below_four_fifths"] is flagged


def test_nobody_selected(site):
    result = selections(site, [("a", 0, 20), ("b", 0, 30)]).ok("audit")
    assert result["tables"][0]["gaps"]["selection_rate"]["value"] == 0
    assert [row["impact_ratio"] for row in rows_of(result).values()] == [None, None]
    assert "the rate to compare with is zero" in said(result)


def test_named_reference(site):
    selections(site, [("a", "x", 5, 20), ("b", "x", 10, 20), ("c", "y", 20, 20)], groups=("race", "sex"))
    result = site.ok("audit", "--reference", "race=B")
    assert [row["impact_ratio"] for row in rows_of(result, "race").values()] == [0.5, 1, 2]
    assert result["tables"][1]["reference"] == {"sex": "y"}
    both = site.ok("audit", "--reference", "b", "--reference", "sex=x")
    assert both["tables"][2]["reference"] == {"race": "b", "sex": "x"}
    assert "race=a" in site.refused("audit", "--reference", "race=d", code="bad_reference")["remedy"]
