"""The folder that is handed on gives no small group's figures, not even by subtraction."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.audit.support import rows_of, said, selections, sheet
from tests.support import day, people


def public(result):
    return json.loads((Path(result["folder"]) / "tables.json").read_text())


@pytest.mark.parametrize("seed", range(12))
def test_no_sum_or_difference_of_published_figures_is_one_small_cell(site, seed):
    random = np.random.default_rng(seed)
    cells = list(product(["a", "b", "c", None], ["F", "M", None]))
    sizes = random.choice([1, 3, 8, 14, 60, 400], len(cells))
    counts = [(*cell, random.integers(size + 1), size) for cell, size in zip(cells, sizes, strict=True)]
    result = selections(site, counts, groups=("race", "sex")).ok("audit")
    shown = [row for table in public(result)["tables"] for row in table["rows"] if row["selected"] is not None]
    lines = sheet(result, "counts/decisions.csv")
    counted = {(line["group.race"] or None, line["group.sex"] or None): line["decision"] for line in lines}
    known = [[cell == each for cell in cells] for each, decision in counted.items() if decision != "withheld"]
    for row in shown:
        inside = [cell in counted and row["group"].items() <= {("race", cell[0]), ("sex", cell[1])} for cell in cells]
        assert row["selected"] == sum(each[2] for each, own in zip(counts, inside, strict=True) if own)
        known.append(inside)
    known = np.array(known, dtype=float)
    for alone in np.eye(len(cells))[sizes < 10]:
        assert np.linalg.matrix_rank(np.vstack([known, alone])) > np.linalg.matrix_rank(known)
    listed = {tuple(row["group"].values()): row["count"] for row in public(result)["tables"][-1]["rows"]}
    assert listed == {cell: size for cell, size in zip(cells, sizes, strict=True) if None not in cell}


def test_one_blank_does_not_hide_a_large_group_that_fails(site):
    counts = [("Black", "F", 40, 150), ("Black", "M", 40, 150), ("Black", None, 1, 1)]
    result = selections(site, [*counts, ("White", "F", 450, 900), ("White", "M", 450, 900)], ("race", "sex")).ok(
        "audit"
    )
    black = rows_of(public(result), "race")["Black"]
    assert (black["selected"], black["count"], black["left_out"]) == (80, 300, 1)
    assert "Black" in public(result)["findings"][0]["text"] and public(result)["findings"][0]["level"] == "attention"
    assert rows_of(result, "race")["Black"]["selected"] == 81


def test_a_lone_person_is_listed_and_their_side_of_the_median_is_not_told(site):
    frame = people(401).with_columns(group=pl.when(pl.col("id") == 0).then(pl.lit("Alone")).otherwise("group"))
    site.write("scores/a.parquet", frame)
    rows = rows_of(public(site.ok("audit", "--threshold", 0.5)))
    alone = rows.pop("Alone")
    assert (alone["count"], alone["selected"], alone["favorable"], alone["above_median"]) == (1, None, None, None)
    assert sum(row["above_median"] for row in rows.values()) == 200


def test_local_law_144_gives_small_categories_on_request_and_says_so(site):
    selections(site, [("a", 1, 3), ("b", 100, 300), ("c", 150, 300)])
    name = "tables/local_law_144_selection_rates.csv"
    assert sheet(site.ok("audit"), name)[0]["selected"] == ""
    asked = sheet(site.ok("audit", "--publish-small-categories"), name)[0]
    assert asked["selected"] == "1" and "one person" in asked["notice"]


def test_no_month_is_one_person_scored_again_and_again(site):
    site.configure(fit={"criterion": "max_profit"}).go_live()
    site.night(-3, rows=3000)
    again = pl.concat(people(1, on=day(offset)).with_columns(group=pl.lit("Birch")) for offset in range(14))
    site.write("scores/again.parquet", again)
    site.apply(-3)
    site.ok("apply", "--from", day(0), "--to", day(13))
    result = site.ok("audit")
    assert {row["month"] for row in sheet(result, "counts/decisions.csv") if row["group.group"] == "Birch"} == {""}
    assert "once for each of their rows" in said(result)


def test_leaving_people_out_does_not_turn_a_failure_into_a_pass(site):
    counts = [(race, sex, selected, 200) for race, selected in (("a", 100), ("b", 81)) for sex in "FM"]
    shown = public(selections(site, [*counts, ("b", None, 0, 9)], ("race", "sex")).ok("audit"))
    assert "could put the impact ratio under four fifths for b" in shown["findings"][0]["text"]
    assert "By race, no impact ratio" not in said(shown) and "unknown for 9 people (1.1%)" in said(shown)


def test_a_withheld_reference_does_not_clear_the_others(site):
    counts = [("a", "F", 38, 40), ("a", "M", 38, 40), ("c", "F", 2, 6), ("c", "M", 3, 7)]
    counts += [("b", "F", 30, 60), ("b", "M", 30, 60)]
    text = said(public(selections(site, counts, ("race", "sex")).ok("audit")))
    assert "significantly lower, for b / F" in text and "By race and sex, no impact ratio" not in text


def test_a_broken_promise_is_named_although_its_figures_are_withheld(site):
    site.configure(fit={"criterion": "max_profit"}).go_live(6000)
    frame = people(3000, on=day(0), shift={"Birch": -1})
    few_declined = (pl.col("group") != "Birch") | (pl.col("label") == 1) | (pl.col("id") < 30)
    site.write("scores/night.parquet", frame.filter(few_declined))
    site.apply(0)
    text = said(public(site.ok("audit")))
    assert "than sampling noise explains for Birch. The figures are withheld" in text
    assert "among the groups that are shown, no measured rate" in text


def test_two_small_cells_that_protect_each_other_cost_no_margin(site):
    counts = [("a", "F", 60, 100), ("a", "M", 60, 100), ("b", "F", 0, 6), ("b", "M", 0, 5)]
    by_race, by_sex, _ = public(selections(site, counts, ("race", "sex")).ok("audit"))["tables"]
    assert [row["selected"] for table in (by_race, by_sex) for row in table["rows"]] == [120, 0, 60, 60]


def with_few_unlabelled(frame, group, count):
    """Return the people with no label for the first `count` of a group."""
    ids = frame.filter(group=group)["id"].head(count).to_list()
    return frame.with_columns(label=pl.when(~pl.col("id").is_in(ids)).then("label")), ids


def test_a_few_people_without_an_outcome_are_in_no_figure(site):
    frame, ids = with_few_unlabelled(people(4000).with_columns(branch=pl.col("id") % 2), "Alder", 2)
    editions = []
    for score in (0.1, 0.9):
        changed = frame.with_columns(score=pl.when(pl.col("id").is_in(ids)).then(score).otherwise("score"))
        site.write("scores/a.parquet", changed)
        result = site.ok("audit", "--threshold", 0.5, "--by", "branch")
        assert rows_of(result)["Alder"]["selected"] == changed.filter(pl.col("score") >= 0.5, group="Alder").height
        editions.append({path.name: path.read_text() for path in Path(result["folder"]).glob("*/*.csv")})
    assert editions[0] == editions[1] and "decisions.csv" in editions[0]
    shown, labelled = rows_of(public(result))["Alder"], frame.drop_nulls("label").filter(group="Alder")
    assert (shown["count"], shown["left_out"]) == (labelled.height, 2)
    assert shown["tpr"] == rows_of(result)["Alder"]["tpr"] is not None


def test_outcomes_are_withheld_where_those_without_one_are_few_but_not_a_slight_part(site):
    frame = people(4000)
    frame = pl.concat([frame.filter(pl.col("group") != "Alder"), frame.filter(group="Alder").head(100)])
    site.write("scores/a.parquet", with_few_unlabelled(frame, "Alder", 8)[0])
    result = site.ok("audit", "--threshold", 0.5)
    shown, full = rows_of(public(result))["Alder"], rows_of(result)["Alder"]
    assert (shown["count"], shown["selected"], shown["tpr"]) == (100, full["selected"], None) and full["tpr"]


def test_a_promise_says_nothing_of_a_few_people_without_an_outcome(site):
    site.write("scores/a.parquet", with_few_unlabelled(people(2000), "Alder", 3)[0])
    for group in site.ok("fit")["groups"]:
        assert group["selection_rate_of_all"] == pytest.approx(group["selection_rate"])


def test_a_small_combinations_few_unlabelled_people_cost_no_large_row_its_outcomes(site):
    frame = people(4000).with_columns(sex=pl.when(pl.col("id") % 2 == 0).then(pl.lit("F")).otherwise(pl.lit("M")))
    small = frame.filter(group="Cedar", sex="F").head(42)
    rest = frame.filter((pl.col("group") != "Cedar") | (pl.col("sex") == "M"))
    site.write("scores/a.parquet", pl.concat([with_few_unlabelled(small, "Cedar", 3)[0], rest]))
    result = site.configure(scores={"groups": ["group", "sex"]}).ok("audit", "--threshold", 0.5)
    women = rows_of(public(result), "sex")["F"]
    assert women["left_out"] == 3 and women["tpr"] == rows_of(result, "sex")["F"]["tpr"] is not None


def test_a_reference_that_changes_with_who_is_left_out_is_not_called_withheld(site):
    row = pl.int_range(pl.len())
    frame = pl.DataFrame({"id": range(803), "group": ["a"] * 400 + ["b"] * 403}).with_columns(
        hired=(row % 400 < 200) & (row != 400), label=pl.when(row < 800).then(row % 2), branch=row // 2 % 2
    )
    site.write("scores/a.parquet", frame)
    site.configure(scores={"decision": "hired", "score": None, "date": None})
    result = site.ok("audit", "--by", "branch")
    assert result["tables"][0]["reference"] != public(result)["tables"][0]["reference"]
    assert not any("are withheld for" in finding["text"] for finding in public(result)["findings"])
