"""Stages, several cut-offs and months, and what the folder that is handed on may say of them."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

from tests.audit.analyses import applicants, audit_of, by_name
from tests.support import day, people

STAGES = ["screened", "interviewed", "hired"]


def funnel(rows=3000):
    """Women pass the interview less often. Some candidates withdraw before it."""
    random = np.random.default_rng(0)
    sex = random.choice(["F", "M"], rows)
    screened = random.random(rows) < 0.6
    stayed = random.random(rows) < 0.9
    interviewed = screened & stayed & (random.random(rows) < np.where(sex == "F", 0.35, 0.6))
    frame = pl.DataFrame({"sex": sex, "screened": screened, "interviewed": interviewed, "stayed": stayed})
    return frame.with_columns(
        interviewed=pl.when("screened", "stayed").then("interviewed"),
        hired=pl.when("interviewed").then(pl.Series(random.random(rows) < 0.5)),
    )


def audit_funnel(site, frame, groups=("sex",)):
    site.write("people.parquet", frame)
    scores = {"source": "people.parquet", "groups": list(groups), "id": None, "date": None, "score": None}
    return site.configure(scores=scores, outcomes=None, audit={"stages": STAGES}).ok("audit")


def read_public(audit):
    return json.loads(Path(audit["folder"], "tables.json").read_text())


def test_each_stage_is_among_those_who_passed_the_one_before(site):
    frame = funnel()
    audit = audit_funnel(site, frame)
    women = frame.filter(sex="F")
    reached = [women, women.filter("screened"), women.filter("interviewed")]
    assert [each["stage"] for each in audit["stages"]] == STAGES
    for stage, rows in zip(audit["stages"], reached, strict=True):
        row, decisions = by_name(stage)["F"], rows[stage["stage"]]
        assert (row["count"], row["selected"], row["held"]) == (
            decisions.count(),
            decisions.sum(),
            decisions.null_count(),
        )
    overall, withdrew = by_name(audit)["F"], len(women.filter("screened", ~pl.col("stayed")))
    assert (overall["count"], overall["selected"], overall["held"]) == (
        len(women) - withdrew,
        women["hired"].sum(),
        withdrew,
    )
    marked = [
        each["text"] for each in audit["findings"] if each["level"] == "attention" and "At the stage" in each["text"]
    ]
    assert [text.partition(" is accepted")[0] for text in marked] == ["At the stage interviewed, F"]
    assert audit["restricted_folder"] is None


def test_someone_hired_without_an_interview_counts_overall_and_is_named(site):
    frame = pl.concat([funnel(), pl.DataFrame({"sex": ["F"], "screened": [False], "hired": [True]})], how="diagonal")
    audit = audit_funnel(site, frame)
    assert by_name(audit)["F"]["selected"] == frame.filter(sex="F")["hired"].sum()
    assert "1 person passed hired without passing interviewed, and is not in the tables of hired." in audit["notes"]
    # Less the last stage, the overall table would give her away.
    assert [list(by_name(stage)) for stage in read_public(audit)["stages"]] == [["F", "M"], ["M"], ["M"]]


def test_a_group_of_which_few_reach_a_stage_is_in_no_stage_of_the_folder(site):
    frame = funnel()
    few = frame.filter(sex="F", screened=False).head(30).vstack(frame.filter(sex="F", interviewed=True).head(2))
    audit = audit_funnel(site, frame.vstack(few.with_columns(sex=pl.lit("X"))))
    assert by_name(audit["stages"][2])["X"]["count"] == 2
    assert [list(by_name(stage)) for stage in read_public(audit)["stages"]] == [["F", "M"]] * 3
    assert set(pl.read_csv(f"{audit['folder']}/counts/stages.csv")["group.sex"]) == {"F", "M"}


def test_a_small_last_stage_leaves_the_first_in_the_folder(site):
    frame = funnel()
    few = pl.concat([frame.filter(sex=sex, hired=hired).head(2) for sex in "FM" for hired in (True, False)])
    public = read_public(audit_funnel(site, frame.filter(~pl.col("interviewed").fill_null(False)).vstack(few)))
    assert [(stage["stage"], list(by_name(stage))) for stage in public["stages"]] == [("screened", ["F", "M"])]
    assert any(each["text"].startswith("Figures by stage are withheld for F, M") for each in public["findings"])


def test_a_column_of_yes_and_blanks_is_refused(site):
    frame = funnel()
    audit_funnel(site, frame)
    site.write("people.parquet", frame.with_columns(screened=pl.when("screened").then(pl.lit("Yes"))))
    assert site.refused("audit", code="bad_label")["message"].startswith("screened declines nobody")
    site.configure(audit={"stages": []}, scores={"decision": "screened"})
    assert site.refused("audit", code="bad_label")["message"].startswith("screened declines nobody")


@pytest.mark.parametrize("overlap", [1, 3])
def test_an_adjusted_figure_that_rests_on_a_few_people_is_withheld(site, overlap):
    frame = applicants(3000, 0)
    shared = frame.with_row_index().filter(race="Asian")["index"].head(overlap)
    office = frame["race"].replace_strict({"Asian": "X"}, default="Y").scatter(shared, "Y")
    accepted = frame["accepted"].scatter(shared, [1, 0, 0][:overlap])
    flags = "--control", "office", "--amount", "apr", "--reference", "race=White"
    audit = audit_of(site, frame.with_columns(office=office, accepted=accepted), *flags)
    public = by_name(read_public(audit))
    assert public["Asian"]["adjusted"]["odds_ratio"] is public["Asian"]["amounts"]["apr"]["adjusted_difference"] is None
    assert public["Black"]["adjusted"]["odds_ratio"] and public["Black"]["amounts"]["apr"]["adjusted_difference"]
    assert not by_name(audit)["Asian"]["amounts"]["apr"]["adjusted_significant"]


def test_a_person_alone_in_one_of_a_few_segments_cannot_be_solved_for(site):
    frame = applicants(3000, 0).sort("race")
    frame = frame.with_columns(frame["purpose"].scatter(0, None))
    public = read_public(audit_of(site, frame, "--by", "purpose", "--control", "purpose", "--reference", "race=White"))
    asian, black = by_name(public)["Asian"], by_name(public)["Black"]
    assert (asian["stratified"], asian["adjusted"]["reason"]) == (None, "withheld")
    assert black["stratified"] and black["adjusted"]["odds_ratio"]
    assert any(each["text"].startswith("Figures across segments are withheld for Asian") for each in public["findings"])


def test_a_single_segment_is_only_significant_among_all_of_them(site):
    frame = applicants(8000, 0).with_columns(team=pl.int_range(8000) % 20)
    audit = audit_of(site, frame, "--by", "team", "--reference", "race=White")
    rows = [by_name(each)["Black"] for each in audit["segments"]]
    assert [row["significant"] for row in rows] == [row["p_value"] < 0.05 / 2 / 20 for row in rows]
    assert any(0.05 / 40 < row["p_value"] < 0.05 / 2 for row in rows)


def test_several_cut_offs_are_what_each_gives_alone(site):
    site.write("scores/history.parquet", people(6000))
    together = site.ok("audit", "--threshold", 0.6, "--threshold", 0.4, "--threshold", 0.5)
    assert together["subject"]["threshold"] == 0.6
    assert [each["threshold"] for each in together["thresholds"]] == [0.4, 0.5, 0.6]
    for each in together["thresholds"]:
        alone = by_name(site.ok("audit", "--threshold", each["threshold"]))
        for name, row in by_name(each).items():
            for key in ("count", "selected", "tpr_interval", "fpr", "impact_ratio", "p_value"):
                assert row[key] == alone[name][key]


def test_two_cut_offs_do_not_give_away_the_person_between_them(site):
    frame = people(6000)
    site.write("scores/history.parquet", frame)
    score = frame.filter(pl.col("score") > 0.5, group="Cedar")["score"].min()
    audit = site.ok("audit", "--threshold", score, "--threshold", np.nextafter(score, 1))
    lower, higher = (by_name(each)["Cedar"]["selected"] for each in audit["thresholds"])
    assert lower - higher == 1
    assert [list(by_name(each)) for each in read_public(audit)["thresholds"]] == [["Alder", "Birch"]] * 2


def test_each_month_is_measured(site):
    dates = [dt.date(2024, month, 15) for month in (1, 2, 3)]
    frame = pl.concat(people(3000, seed, on=date, first_id=seed * 10_000) for seed, date in enumerate(dates))
    site.write("scores/history.parquet", frame)
    months = site.ok("audit", "--threshold", 0.5)["months"]
    assert [each["month"] for each in months] == ["2024-01", "2024-02", "2024-03"]
    for month, date in zip(months, dates, strict=True):
        row = by_name(month)["Cedar"]
        alone = by_name(site.ok("audit", "--threshold", 0.5, "--from", date, "--to", date))["Cedar"]
        for key in ("count", "selection_rate_interval", "tpr", "fpr", "precision", "impact_ratio", "p_value"):
            assert row[key] == alone[key]
        scores = [frame.filter(day=date, group="Cedar", label=label)["score"] for label in (1, 0)]
        assert row["auc"] == pytest.approx(
            stats.mannwhitneyu(*scores).statistic / len(scores[0]) / len(scores[1]), abs=0.01
        )


def test_a_month_with_one_person_takes_their_group_out_of_every_month_of_the_folder(site):
    frames = [people(3000, month, on=dt.date(2024, month, 1), first_id=month * 10_000) for month in (1, 2)]
    site.write("scores/history.parquet", pl.concat([*frames, people(1, on=dt.date(2024, 3, 1), shares={"Cedar": 1.0})]))
    audit = site.ok("audit", "--threshold", 0.5)
    assert by_name(audit["months"][2])["Cedar"]["count"] == 1
    public = read_public(audit)
    assert {each["month"]: list(by_name(each)) for each in public["months"]} == {
        name: ["Alder", "Birch"] for name in ["2024-01", "2024-02"]
    }
    assert (
        by_name(public)["Cedar"]["selected"] == by_name(audit)["Cedar"]["selected"] and audit["local_law_144_is_whole"]
    )


def test_published_decisions_take_their_columns_from_the_source(live):
    night = live.night(0, 3000).with_columns(office=pl.col("id") % 3, apr=5 + pl.col("score"))
    live.write(f"scores/{day(0)}.parquet", night)
    feed = pl.read_parquet(live.apply(0)["decisions"]).select(pl.col("id").cast(int), "decision")
    audit = live.ok("audit", "--by", "office", "--amount", "apr", "--control", "office")
    decided = night.join(feed, on="id").filter(group="Birch")
    found = {each["segment"]["office"]: by_name(each)["Birch"]["selected"] for each in audit["segments"]}
    assert found == {str(office): rows["decision"].sum() for (office,), rows in decided.group_by("office")}
    assert by_name(audit)["Birch"]["amounts"]["apr"]["mean"] == pytest.approx(decided["apr"].mean())
    live.write(f"scores/{day(0)}.parquet", night.vstack(night.head(1)))
    live.refused("audit", "--by", "office", code="conflicting_rows")
    live.write(f"scores/{day(0)}.parquet", night.with_columns(pl.col("id") + 10**9))
    live.refused("audit", "--by", "office", code="no_rows")


def test_small_segments_and_rare_amounts_stay_out_of_the_folder(site):
    frame = applicants(4000, 0).with_row_index()
    first_asian = frame.filter(race="Asian")["index"][0]
    frame = frame.with_columns(
        office=pl.when(index=first_asian).then(pl.lit("annex")).otherwise("purpose"),
        fee=pl.when((pl.col("race") != "Asian") | (pl.col("index") == first_asian)).then(pl.col("income").round()),
    )
    audit = audit_of(site, frame, "--by", "office", "--amount", "fee", "--control", "debt", "--reference", "race=White")
    fee, public = frame["fee"][first_asian], read_public(audit)
    assert by_name(audit)["Asian"]["amounts"]["fee"]["mean"] == pytest.approx(fee)
    assert (
        by_name(public)["Asian"]["amounts"]["fee"]["people"],
        by_name(public)["Asian"]["amounts"]["fee"]["mean"],
    ) == (None, None)
    assert by_name(public)["Black"]["amounts"]["fee"]["mean"] == by_name(audit)["Black"]["amounts"]["fee"]["mean"]
    assert {each["segment"]["office"]: list(by_name(each)) for each in public["segments"]} == {
        name: ["Black", "White"] for name in ["car", "home", "study"]
    }
    for name, key in (("Black", "stratified"), ("Asian", "adjusted")):
        assert by_name(public)[name][key]["odds_ratio"] == float(f"{by_name(audit)[name][key]['odds_ratio']:.3g}")
    texts = "".join(path.read_text() for path in Path(audit["folder"]).rglob("*.*"))
    assert "annex" not in texts and f"{fee:.0f}" not in texts and f"{fee:,.0f}" not in texts
    assert not Path(audit["folder"], "counts/controls.csv").exists()
    assert Path(audit["restricted_folder"], "counts/controls.csv").exists()


def test_the_folders_counts_give_the_adjusted_odds_ratio_again(site):
    audit = audit_of(site, applicants(20_000, 0), "--control", "purpose", "--reference", "race=White")
    counts = pl.read_csv(f"{audit['folder']}/counts/controls.csv").rename(
        {"group.race": "race", "control.purpose": "purpose"}
    )
    counts = counts.with_columns(accepted=(pl.col("decision") == "accepted").cast(int)).to_pandas()
    formula = "accepted ~ C(race, Treatment('White')) + purpose"
    model = smf.glm(formula, counts, family=sm.families.Binomial(), freq_weights=counts["people"]).fit()
    expected = np.exp(model.params["C(race, Treatment('White'))[T.Black]"])
    assert by_name(audit)["Black"]["adjusted"]["odds_ratio"] == pytest.approx(expected)


def test_users_text_stays_text(site):
    frame = applicants(3000, 0).with_columns(
        pl.col("purpose").replace({"car": "<script>", "home": "=1+1", "study": "o'brien\"; --"})
    )
    frame = frame.rename({"apr": "<b>apr_interval", "debt": "=debt"})
    audit = audit_of(
        site, frame, "--by", "purpose", "--control", "purpose", "--control", "=debt", "--amount", "<b>apr_interval"
    )
    folder = Path(audit["restricted_folder"])
    page = (folder / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>apr" not in page
    assert set(pl.read_csv(folder / "tables/segments.csv")["segment.purpose"]) == {"<script>", "'=1+1", "o'brien\"; --"}


def applicants_of_three_months(rows):
    dates = [dt.date(2024, month, 15) for month in (1, 2, 3)]
    frame = pl.concat(applicants(rows, seed).with_columns(day=date) for seed, date in enumerate(dates))
    return dates, frame.with_columns(screened=(pl.col("noise") > -1).cast(int) | pl.col("accepted"))


def test_each_month_has_the_comparisons_of_an_audit_of_that_month_alone(site):
    dates, frame = applicants_of_three_months(3000)
    flags = ["--reference", "White", "--by", "office", "--control", "purpose", "--control", "debt", "--amount", "apr"]
    flags += ["--stage", "screened", "--stage", "accepted"]
    audit = audit_of(site, frame, *flags, date="day")
    month, alone = audit["months"][1], site.ok("audit", *flags, "--from", dates[1], "--to", dates[1])
    row, expected = by_name(month)["Black"], by_name(alone)["Black"]
    for key in ("odds_ratio", "impact_ratio", "p_value", "shortfall"):
        assert row["stratified"][key] == pytest.approx(expected["stratified"][key])
    assert row["adjusted"]["odds_ratio_interval"] == pytest.approx(
        expected["adjusted"]["odds_ratio_interval"], rel=0.005
    )
    for key in ("mean", "difference_interval", "adjusted_difference"):
        assert row["amounts"]["apr"][key] == pytest.approx(expected["amounts"]["apr"][key])
    for own, stage in zip(month["stages"], alone["stages"], strict=True):
        assert by_name(own)["Black"]["selected"] == by_name(stage)["Black"]["selected"]
    assert pl.read_csv(Path(audit["folder"], "tables/adjusted_by_month.csv"))["month"].n_unique() == 3


def test_one_amount_in_a_month_takes_its_group_out_of_the_amounts_of_every_month_of_the_folder(site):
    dates, frame = applicants_of_three_months(600)
    in_march = (pl.col("race") == "Asian") & (pl.col("day") == dates[2])
    frame = frame.with_columns(apr=pl.when(~in_march | (in_march.cum_sum() == 1)).then("apr"))
    site.configure(audit={"amounts": ["apr"]})
    audit = audit_of(site, frame, date="day", decision=None)
    assert by_name(audit["months"][2])["Asian"]["amounts"]["apr"]["people"] == 1
    for month in read_public(audit)["months"]:
        rows = by_name(month)
        assert rows["Asian"]["amounts"]["apr"]["mean"] is None and rows["Black"]["amounts"]["apr"]["mean"]
        assert rows["Black"]["selection_rate"] is None
    assert not list(Path(audit["folder"]).glob("counts/*month*"))


def test_a_note_says_when_there_are_too_many_rows_for_months(site):
    months = [dt.date(1900 + index // 12, index % 12 + 1, 1) for index in range(1300)]
    frame = pl.DataFrame({"day": months}).join(pl.DataFrame({"race": list("ABCD")}), how="cross")
    audit = audit_of(site, frame.with_columns(accepted=pl.int_range(pl.len()) % 3 % 2), date="day")
    assert audit["months"] == [] and any("no tables by month" in note for note in audit["notes"])


def test_a_month_in_which_a_control_matters_far_more_is_fitted_on_bands_of_its_own(site):
    dates, frame = applicants_of_three_months(2000)
    in_march = pl.col("day") == dates[2]
    steep = pl.col("noise") * 6 + pl.Series(np.random.default_rng(5).logistic(size=len(frame))) > 0
    frame = frame.with_columns(accepted=pl.when(in_march).then(steep.cast(int)).otherwise("accepted"))
    audit = audit_of(site, frame, "--reference", "White", "--control", "noise", "--control", "debt", date="day")
    fitted = smf.logit("accepted ~ C(race, Treatment('White')) + noise + debt", frame.filter(in_march).to_pandas()).fit(
        disp=0
    )
    expected = np.exp(fitted.params["C(race, Treatment('White'))[T.Black]"])
    assert by_name(audit["months"][2])["Black"]["adjusted"]["odds_ratio"] == pytest.approx(expected, rel=0.02)


def test_months_whose_reference_is_withheld_have_no_ratios_against_another(site):
    _, frame = applicants_of_three_months(1000)
    is_white = pl.col("race") == "White"
    frame = frame.with_columns(day=pl.when(~is_white | (is_white.cum_sum() > 1)).then("day"))
    public = read_public(audit_of(site, frame, "--reference", "White", "--control", "purpose", date="day"))
    for month in public["months"]:
        assert {(row["impact_ratio"], row["adjusted"]) for row in month["tables"][0]["rows"]} == {(None, None)}
    assert any("by month are withheld for White" in finding["text"] for finding in public["findings"])
