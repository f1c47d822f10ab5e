"""Segments, controls and amounts, against published figures and against statsmodels on single rows."""

from itertools import product
from math import comb

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable

from tests.audit.analyses import BERKELEY, applicants, audit_of, berkeley, by_name
from tests.support import shared

WHITE = "--reference", "race=White"


def test_berkeley(site):
    audit = audit_of(site, berkeley(), "--by", "department", groups=["sex"], weight="people", weight_is="count")
    women = by_name(audit)["women"]
    within = women["stratified"]
    assert women["impact_ratio"] == pytest.approx(0.6818, abs=5e-5)
    assert [within["odds_ratio"], *within["odds_ratio_interval"]] == pytest.approx([1.1053, 0.9431, 1.2955], abs=5e-5)
    assert (within["impact_ratio"], within["p_value"]) == pytest.approx((1.0583, 0.2169), abs=5e-5)
    assert within["shortfall"] == pytest.approx(-15.36, abs=5e-3)
    assert within["homogeneity_p_value"] == pytest.approx(0.0021, abs=5e-5)
    assert by_name(audit)["men"]["stratified"] is None
    assert audit["findings"][0]["text"].startswith("The pooled figures and the segments disagree on women.")
    found = {
        each["segment"]["department"]: [(row["selected"], row["count"]) for row in each["tables"][0]["rows"]]
        for each in audit["segments"]
    }
    assert found == BERKELEY
    law = pl.read_csv(f"{audit['folder']}/tables/local_law_144_selection_rates.csv")
    assert law["count"].to_list() == [2691, 1835]


def test_the_census(site):
    frame = pl.read_parquet(shared("census_income.parquet")).with_columns(accepted=pl.col("score") >= 0.5)
    flags = "--by", "education", "--control", "education", "--control", "employer", "--amount", "hours"
    audit = audit_of(site, frame, *flags, *WHITE, "--reference", "sex=male", groups=["race", "sex"])
    black, women = by_name(audit)["Black"], by_name(audit, table=1)
    adjusted = black["adjusted"]
    assert adjusted["raw_odds_ratio"] == pytest.approx(0.4823, abs=5e-5)
    assert [adjusted["odds_ratio"], *adjusted["odds_ratio_interval"]] == pytest.approx(
        [0.5167, 0.4917, 0.5429], abs=5e-5
    )
    assert black["stratified"]["odds_ratio"] == pytest.approx(0.5227, abs=5e-5)
    [hours] = [row["amounts"]["hours"] for name, row in women.items() if name.lower() == "female"]
    assert (hours["difference"], hours["standardized_difference"]) == pytest.approx((-5.126, -0.400), abs=5e-4)


@pytest.mark.parametrize("seed", range(2))
def test_segments_agree_with_statsmodels(site, seed):
    frame = applicants(6000, seed)
    within = by_name(audit_of(site, frame, "--by", "office", *WHITE))["Black"]["stratified"]
    tables = [
        [[len(office.filter(race=race, accepted=side)) for side in (1, 0)] for race in ("Black", "White")]
        for office in frame.filter(pl.col("office") != "E").partition_by("office")  # only one race applies at E
    ]
    oracle = StratifiedTable(tables)
    assert within["odds_ratio"] == pytest.approx(oracle.oddsratio_pooled)
    assert within["odds_ratio_interval"] == pytest.approx(oracle.oddsratio_pooled_confint())
    assert within["impact_ratio"] == pytest.approx(oracle.riskratio_pooled)
    assert within["p_value"] == pytest.approx(oracle.test_null_odds().pvalue, abs=1e-12)
    assert within["homogeneity_p_value"] == pytest.approx(oracle.test_equal_odds().pvalue)


def test_small_segments_get_the_exact_test(site):
    # For each requisition: women hired, women, men hired, men.
    requisitions = [(0, 3, 2, 4), (1, 5, 3, 3), (1, 2, 1, 4), (0, 4, 1, 5), (2, 6, 4, 6), (0, 2, 0, 3), (1, 1, 0, 0)]
    rows = [
        (f"R{number}", sex, int(index < hired))
        for number, counts in enumerate(requisitions)
        for sex, hired, size in (("F", *counts[:2]), ("M", *counts[2:]))
        for index in range(size)
    ]
    frame = pl.DataFrame(rows, ["requisition", "sex", "accepted"], orient="row")
    within = by_name(audit_of(site, frame, "--by", "requisition", groups=["sex"]))["F"]["stratified"]
    ways = {}
    for hired in product(*(range(women + 1) for _, women, _, _ in requisitions)):
        counts = [
            comb(n, k) * comb(m, a + c - k) if k <= a + c else 0
            for k, (a, n, c, m) in zip(hired, requisitions, strict=True)
        ]
        ways[sum(hired)] = ways.get(sum(hired), 0) + int(np.prod(counts))
    expected = sum(each for each in ways.values() if each <= ways[5]) / sum(ways.values())
    assert (within["test"], within["segments"], within["p_value"]) == ("exact", 6, pytest.approx(expected))


def test_an_advantage_in_every_segment_is_reported_before_a_pooled_disadvantage(site):
    counts = [("easy", "F", 90, 100), ("easy", "M", 720, 900), ("hard", "F", 180, 900), ("hard", "M", 10, 100)]
    rows = [(job, sex, int(n < hired)) for job, sex, hired, size in counts for n in range(size)]
    frame = pl.DataFrame(rows, ["job", "sex", "accepted"], orient="row")
    first = audit_of(site, frame, "--by", "job", groups=["sex"])["findings"][0]["text"]
    assert "its selection rate is significantly below that of M (impact ratio 0.370)" in first
    assert "Within the same job it is significantly above it (impact ratio 1.222" in first


def fit_on_rows(frame, controls):
    return smf.logit(f"accepted ~ C(race, Treatment('White')) + {controls}", frame.to_pandas()).fit(disp=0, tol=1e-12)


def measure_marginal_effect(model, frame, race):
    rates = [model.predict(frame.with_columns(race=pl.lit(each)).to_pandas()).mean() for each in (race, "White")]
    return rates[0] - rates[1]


@pytest.mark.parametrize("seed", range(2))
def test_categorical_controls_agree_with_statsmodels(site, seed):
    frame = applicants(5000, seed)
    rows = by_name(audit_of(site, frame, "--control", "office", "--control", "purpose", *WHITE))
    model = fit_on_rows(frame, "office + purpose")
    for race in ("Black", "Asian"):
        name, adjusted = f"C(race, Treatment('White'))[T.{race}]", rows[race]["adjusted"]
        assert adjusted["odds_ratio"] == pytest.approx(np.exp(model.params[name]), rel=1e-6)
        assert adjusted["odds_ratio_interval"] == pytest.approx(list(np.exp(model.conf_int().loc[name])), rel=1e-6)
        assert adjusted["p_value"] == pytest.approx(model.pvalues[name], rel=1e-4)
        assert adjusted["marginal_effect"] == pytest.approx(measure_marginal_effect(model, frame, race), abs=1e-6)


def test_the_marginal_effects_interval_agrees_with_statsmodels(site):
    frame = applicants(5000, 3).filter(pl.col("race") != "Asian")
    adjusted = by_name(audit_of(site, frame, "--control", "office", "--control", "income", *WHITE))["Black"]["adjusted"]
    margins = fit_on_rows(frame, "office + income").get_margeff(dummy=True)
    assert adjusted["marginal_effect_interval"] == pytest.approx(list(margins.conf_int()[0]), abs=1e-4)


@pytest.mark.parametrize(("rows", "seed"), [(800, 0), (20_000, 1), (100_000, 2)])
def test_numeric_controls_agree_with_statsmodels_within_a_tenth_of_a_standard_error(site, rows, seed):
    frame = applicants(rows, seed).with_columns(debt=pl.when(pl.int_range(rows) % 11 > 0).then("debt"))
    controls = "--control", "income", "--control", "debt", "--control", "purpose"
    adjusted = by_name(audit_of(site, frame, *controls, *WHITE))["Black"]["adjusted"]
    filled = frame.with_columns(no_debt=pl.col("debt").is_null(), debt=pl.col("debt").fill_null(0))
    model, name = fit_on_rows(filled, "income + debt + no_debt + purpose"), "C(race, Treatment('White'))[T.Black]"
    assert np.log(adjusted["odds_ratio"]) == pytest.approx(model.params[name], abs=model.bse[name] / 10)
    low, high = np.log(adjusted["odds_ratio_interval"])
    assert (high - low) / 2 / stats.norm.ppf(0.975) == pytest.approx(model.bse[name], rel=0.01)
    assert adjusted["marginal_effect"] == pytest.approx(measure_marginal_effect(model, filled, "Black"), abs=2e-4)


def test_the_parts_of_a_gap_add_up_and_ignore_the_controls_order(site):
    frame = applicants(20_000, 0)
    found = []
    for controls in (["income", "office", "noise"], ["noise", "office", "income"]):
        flags = [word for control in controls for word in ("--control", control)]
        found.append(by_name(audit_of(site, frame, *flags, *WHITE))["Black"]["adjusted"])
    assert found[0]["explained"] == pytest.approx(found[1]["explained"], abs=1e-5)
    adjusted, model = found[0], fit_on_rows(frame, "income + office + noise")
    rates = dict(frame.group_by("race").agg(pl.col("accepted").mean()).rows())
    as_if_white = model.predict(frame.filter(race="Black").with_columns(race=pl.lit("White")).to_pandas()).mean()
    assert adjusted["raw_gap"] == pytest.approx(rates["Black"] - rates["White"])
    assert sum(adjusted["explained"].values()) == pytest.approx(as_if_white - rates["White"], abs=2e-4)
    assert adjusted["unexplained"] == pytest.approx(rates["Black"] - as_if_white, abs=2e-4)
    assert abs(adjusted["explained"]["noise"]) < 0.001 and adjusted["explained"]["income"] < -0.03


def test_a_proxy_is_named(site):
    frame = applicants(8000, 0)
    moved = np.random.default_rng(1).random(len(frame)) < 0.1
    frame = frame.with_columns(
        tract=pl.when((pl.col("race") == "Black") ^ pl.Series(moved)).then(pl.lit("south")).otherwise(pl.lit("north"))
    )
    audit = audit_of(site, frame, "--control", "tract", "--control", "noise", *WHITE)
    pair = frame.filter(pl.col("race") != "Asian").with_columns(black=(pl.col("race") == "Black").cast(int))
    weights = pair.select(1 / pl.len().over("race")).to_series()
    expected = smf.wls("black ~ tract", pair.to_pandas(), weights=weights.to_numpy()).fit().rsquared
    assert by_name(audit)["Black"]["adjusted"]["proxy_by_control"] == pytest.approx(
        {"tract": expected, "noise": 0}, abs=2e-3
    )
    assert [
        each["level"] for each in audit["findings"] if "tract alone goes far to tell Black from White" in each["text"]
    ] == ["attention"]


@pytest.mark.parametrize(
    ("change", "control", "reason"),
    [
        ({"accepted": pl.col("accepted") * (pl.col("race") != "Black")}, "office", "one_decision"),
        ({"office": pl.when(race="Black").then(pl.lit("own")).otherwise("office")}, "office", "no_overlap"),
        ({"accepted": (pl.col("office") < "C").cast(int)}, "office", "separation"),
        ({"accepted": (pl.col("debt") < 0.35).cast(int)}, "debt", "separation"),
        ({"accepted": (pl.col("debt") + pl.col("noise") / 9 < 0.35).cast(int)}, "debt noise", "separation"),
    ],
)
def test_separation_gets_a_statement_and_no_number(site, change, control, reason):
    flags = [word for name in control.split() for word in ("--control", name)]
    audit = audit_of(site, applicants(3000, 0).with_columns(**change), *flags, *WHITE)
    adjusted = by_name(audit)["Black"]["adjusted"]
    assert (adjusted["reason"], adjusted["odds_ratio"], adjusted["marginal_effect"]) == (reason, None, None)
    assert any(
        each["level"] == "unmeasured" and "no adjusted odds ratio for" in each["text"] for each in audit["findings"]
    )


def test_a_category_in_which_everyone_is_declined_leaves_the_others_result(site):
    frame = applicants(5000, 0).with_columns(accepted=pl.col("accepted") * (pl.col("office") != "A"))
    audit = audit_of(site, frame, "--control", "office", *WHITE)
    model = fit_on_rows(frame.filter(pl.col("office") != "A"), "office")
    expected = np.exp(model.conf_int().loc["C(race, Treatment('White'))[T.Black]"])
    assert by_name(audit)["Black"]["adjusted"]["odds_ratio_interval"] == pytest.approx(list(expected), rel=1e-6)
    assert any(
        note.startswith(f"For {len(frame.filter(office='A')):,} people, the controls") for note in audit["notes"]
    )


def test_codes_are_categories_on_request_and_csv_gives_what_parquet_does(site):
    frame = applicants(3000, 0).with_columns(branch=pl.col("office").rank("dense") * 7 % 5)
    flags = "--control", "branch", "--control", "income", "--amount", "apr", "--by", "branch", *WHITE
    site.configure(audit={"categories": ["branch"]})
    typed = audit_of(site, frame, *flags)
    assert [each["kind"] for each in typed["controls"]] == ["categories", "number"]
    site.write("people.csv", frame)
    text = site.configure(scores={"source": "people.csv"}).ok("audit", *flags)
    assert text["controls"] == typed["controls"] and text["segments"] == typed["segments"]
    for key, figure in (("adjusted", "odds_ratio"), ("stratified", "odds_ratio")):
        assert by_name(text)["Black"][key][figure] == pytest.approx(by_name(typed)["Black"][key][figure], rel=1e-9)


def test_amounts_agree_with_scipy_and_statsmodels(site):
    frame = applicants(6000, 0).with_columns(apr=pl.when(accepted=1).then("apr"))
    site.configure(outcomes={"label": "repaid", "observed_for": "everyone"})
    audit = audit_of(
        site, frame, "--amount", "apr", "--control", "office", "--control", "income", *WHITE, labelled=True
    )
    apr = by_name(audit)["Black"]["amounts"]["apr"]
    priced = frame.drop_nulls("apr")
    for figures, rows in ((apr, priced), (apr["by_outcome"]["unfavorable"], priced.filter(repaid=0))):
        black, white = (rows.filter(race=race)["apr"].to_numpy() for race in ("Black", "White"))
        welch = stats.ttest_ind(black, white, equal_var=False)
        assert (figures["people"], figures["mean"]) == (len(black), pytest.approx(black.mean()))
        assert figures["difference_interval"] == pytest.approx(list(welch.confidence_interval()))
        assert figures["p_value"] == pytest.approx(welch.pvalue, rel=1e-5)
        pooled = stats.ttest_ind(black, white).statistic * np.sqrt(1 / len(black) + 1 / len(white))
        assert figures["standardized_difference"] == pytest.approx(pooled)
        model = smf.ols("apr ~ C(race, Treatment('White')) + office + income", rows.to_pandas()).fit(cov_type="HC1")
        name = "C(race, Treatment('White'))[T.Black]"
        assert figures["adjusted_difference"] == pytest.approx(model.params[name], rel=1e-6)
        assert figures["adjusted_difference_interval"] == pytest.approx(
            list(model.conf_int().loc[name]), abs=model.bse[name] / 10
        )


def test_amounts_need_no_decision_and_tiers_have_an_order(site):
    frame = applicants(3000, 0).select(
        "race", "apr", grade=pl.col("apr").floor().clip(5, 7).replace_strict({5: "A", 6: "B", 7: "C"})
    )
    site.write("people.parquet", frame)
    scores = {"source": "people.parquet", "groups": ["race"], "id": None, "date": None, "score": None}
    site.configure(scores=scores, outcomes=None, audit={"amounts": ["apr", "grade"]})
    assert "audit.tiers" in site.refused("audit", code="bad_value")["remedy"]
    assert (
        site.configure(audit={"tiers": {"grade": ["A", "B"]}})
        .refused("audit", code="bad_value")["message"]
        .endswith("C.")
    )
    assert site.configure(audit={"tiers": {"grade": ["a", "B", "C"]}}).ok("check")["ok"]
    audit = site.ok("audit")
    black = by_name(audit)["Black"]
    assert (audit["subject"]["kind"], audit["tables"][0]["reference"]) == ("amounts", {"race": "White"})
    assert (black["count"], black["selected"], black["selection_rate"]) == (len(frame.filter(race="Black")), None, None)
    expected = frame.filter(race="Black")["grade"].replace_strict({"A": 1, "B": 2, "C": 3}).mean()
    assert black["amounts"]["grade"]["mean"] == pytest.approx(expected)
    assert "selected" not in site.run("audit").out


@pytest.mark.parametrize(
    ("flags", "code", "named"),
    [
        (["--control", "race"], "bad_config", "a protected column"),
        (["--by", "accepted"], "bad_config", "the decision"),
        (["--control", "apr", "--amount", "apr"], "bad_config", "an amount"),
        (["--control", "ofice"], "missing_column", "audit.controls[0]"),
        (["--control", "office", "--control", "Office"], "bad_config", "names a column twice"),
        (["--control", "name"], "too_many_levels", "name has 600"),
    ],
)
def test_slips_are_refused(site, flags, code, named):
    audit_of(site, applicants(600, 0).with_columns(name=pl.format("person {}", pl.int_range(600))))
    assert named in site.refused("audit", *flags, code=code)["message"]


def test_weights_that_are_counts_give_what_single_rows_do(site):
    frame = applicants(4000, 0).select(
        "race", "office", "purpose", "accepted", pl.col("debt").round(1), pl.col("apr").round()
    )
    flags = "--by", "office", "--control", "purpose", "--control", "debt", "--amount", "apr", *WHITE
    single = by_name(audit_of(site, frame, *flags))["Black"]
    counted = frame.group_by(pl.all()).len()
    together = by_name(audit_of(site, counted, *flags, weight="len", weight_is="count"))["Black"]
    for key in ("odds_ratio_interval", "p_value"):
        assert together["stratified"][key] == pytest.approx(single["stratified"][key])
        assert together["adjusted"][key] == pytest.approx(single["adjusted"][key], rel=1e-6)
    for key in ("difference_interval", "adjusted_difference_interval"):
        assert together["amounts"]["apr"][key] == pytest.approx(single["amounts"]["apr"][key])


def test_scoring_everyone_again_adds_no_evidence(site):
    frame = applicants(3000, 0).with_row_index("person")
    flags = "--by", "office", "--control", "purpose", "--amount", "apr", *WHITE
    once = by_name(audit_of(site, frame, *flags))["Black"]
    again = by_name(audit_of(site, pl.concat([frame] * 4), *flags, person="person"))["Black"]
    assert again["stratified"]["odds_ratio_interval"] == pytest.approx(once["stratified"]["odds_ratio_interval"])
    assert again["adjusted"]["odds_ratio_interval"] == pytest.approx(once["adjusted"]["odds_ratio_interval"], rel=0.01)
    assert again["amounts"]["apr"]["difference_interval"] == pytest.approx(
        once["amounts"]["apr"]["difference_interval"]
    )


@pytest.mark.parametrize(("column", "value", "accepted"), [("debt", 999_999, 0), ("income", 999_999_999, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_one_extreme_value_does_not_cancel_a_control(site, column, value, accepted, seed):
    frame = applicants(10_000, seed)
    # A strong control spreads people over many bands, so that the extreme value has company in its own.
    log_odds = 4 - 12 * frame["debt"] + 0.5 * (frame["income"].log() - 11)
    frame = frame.with_columns(accepted=(log_odds > np.random.default_rng(9).logistic(size=10_000)).cast(pl.Int64))
    usual = smf.logit("accepted ~ C(race, Treatment('White')) + income + debt", frame[1:].to_pandas()).fit(disp=0)
    frame = frame.with_columns(frame[column].scatter(0, value), frame["accepted"].scatter(0, accepted))
    audit = audit_of(site, frame, "--control", "income", "--control", "debt", *WHITE)
    found = np.log(by_name(audit)["Black"]["adjusted"]["odds_ratio"])
    assert found == pytest.approx(usual.params.iloc[2], abs=usual.bse.iloc[2] / 10)
    assert any(f"very far from the rest: {column}." in note for note in audit["notes"])


@pytest.mark.parametrize("word", ["Exempt", "$1,200"])
def test_a_word_among_numbers_does_not_make_them_categories(site, word):
    frame = applicants(800, 0).with_columns(pl.col("debt").round(2))
    expected = by_name(audit_of(site, frame.with_columns(frame["debt"].clone().scatter(0, None)), "--control", "debt"))
    site.write("people.parquet", frame.with_columns(frame["debt"].cast(pl.String).scatter(0, word)))
    refusal = site.refused("audit", "--control", "debt", code="bad_value")
    assert word in refusal["message"] and "audit.categories" in refusal["remedy"]
    found = by_name(site.configure(scores={"missing_values": [word]}).ok("audit", "--control", "debt"))
    assert found["Black"]["adjusted"]["odds_ratio"] == pytest.approx(expected["Black"]["adjusted"]["odds_ratio"])


def test_the_rounding_of_floats_is_no_difference(site):
    frame = applicants(2000, 0).with_columns(grid=pl.col("office").rank("dense") * 0.35, fee=0.1)
    black = by_name(audit_of(site, frame, "--control", "office", "--amount", "grid", "--amount", "fee", *WHITE))[
        "Black"
    ]
    assert black["amounts"]["grid"]["adjusted_difference_interval"] == [0, 0]
    assert black["amounts"]["fee"]["difference"] == 0
