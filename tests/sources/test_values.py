"""Decisions and outcomes in words, answers that name no group, and `where`."""

import duckdb
import polars as pl
import pytest

from tests.sources.support import FRAME, NIGHT, copy_of_input, result
from tests.support import SALT, day, decisions, people


def in_words(column, yes, no):
    """Each 1 and 0 as one of several words."""

    def one_of(words):
        return pl.lit(pl.Series(words)).gather(pl.col("id") % len(words))

    return pl.when(column).then(one_of(yes)).otherwise(one_of(no))


def rates(site):
    rows = site.ok("audit")["tables"][0]["rows"]
    return {next(iter(row["group"].values())): (row["selected"], row["selection_rate"]) for row in rows}


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("yes", "no", "neither"), [(["Approved", "Hired"], ["Denied", "Rejected"], "Withdrew"), ([1, 2], [3, 7], 4)]
)
@pytest.mark.integration
def test_decisions_in_words_or_codes(site, kind, yes, no, neither):
    accepted, withdrew = pl.col("score") > 0.5, pl.col("id") % 7 == 0
    status = pl.when(withdrew).then(pl.lit(neither)).otherwise(in_words(accepted, yes, no))
    site.configure(scores={"decision": "status"}).write(f"scores/a.{kind}", FRAME.with_columns(status=status))
    assert "scores.accepted" in site.refused("audit", code="bad_label")["remedy"]
    assert (
        "scores.declined"
        in site.configure(scores={"accepted": yes, "undecided": [neither]}).refused("audit", code="bad_label")["remedy"]
    )
    error = site.configure(scores={"declined": no[:1]}).refused("audit", code="bad_label")
    assert f"what {str(no[1]).lower()!r} means" in error["message"]
    expected = FRAME.filter(~withdrew).group_by("group").agg(selected=accepted.sum(), rate=accepted.mean())
    assert rates(site.configure(scores={"declined": no})) == {group: tuple(rest) for group, *rest in expected.rows()}
    assert site.ok("audit")["subject"]["held"] == {"no_decision": 29}
    assert "is in two of" in site.configure(scores={"undecided": no}).refused("audit", code="bad_config")["message"]


def test_the_shared_decisions_in_words(site):
    copy_of_input(site, "decisions-in-words").configure(scores={"accepted": "Approved"})
    approved = pl.col("decision") == "Approved"
    expected = pl.read_csv(site.folder / "loans.csv").group_by("race").agg(n=approved.sum(), rate=approved.mean())
    assert rates(site) == {race: tuple(rest) for race, *rest in expected.rows()}


@pytest.mark.parametrize("flags", [[], ["--from", NIGHT, "--to", NIGHT]])
@pytest.mark.parametrize(
    ("values", "lists", "corrected"),
    [
        (["Hired", None], {"accepted": "Hird"}, {"accepted": "Hired"}),
        (["Hired", "Rejected"], {"accepted": "Hird"}, {"accepted": "Hired"}),
        (["Hired", "Offered"], {"accepted": ["Hird", "Offered"]}, {"accepted": ["Hired", "Offered"]}),
    ],
)
@pytest.mark.integration
def test_a_misspelt_decision_is_named(site, flags, values, lists, corrected):
    status = pl.when(pl.col("score") > 0.5).then(pl.lit(values[0])).otherwise(pl.lit(values[1]))
    site.configure(scores={"decision": "status"} | lists).write("scores/a.csv", FRAME.with_columns(status=status))
    error = site.refused("audit", *flags, code="bad_label")
    assert "'Hird'" in error["message"] + error["remedy"] and "Did you mean 'Hired'?" in error["remedy"]
    assert site.ok("check", status=2)["problems"] == [error]
    accepted = FRAME.select(status.is_in(pl.Series([*values[:1], "Offered"]).implode()).sum()).item()
    site.configure(scores=corrected)
    if values[1] is None:  # the blanks may mean no
        assert "declines nobody" in site.refused("audit", code="bad_label")["message"]
        site.write("scores/a.csv", FRAME.with_columns(status=status.fill_null("Rejected")))
    assert sum(selected for selected, _ in rates(site).values()) == accepted


@pytest.mark.parametrize("apart", [{}, {"source": "scores", "matures_after_days": 0}])
def test_a_misspelt_label_is_named(site, apart):
    site.write("scores/a.csv", FRAME.with_columns(label=pl.when(pl.col("label") == 1).then(pl.lit("paid"))))
    error = site.configure(outcomes={"favorable": "payd"} | apart).refused(
        "audit", "--threshold", 0.5, code="bad_label"
    )
    assert error["message"] == "scores: label never holds 'payd' (outcomes.favorable), and no list has 'paid'."
    assert error["remedy"].startswith("Did you mean 'paid'?")


@pytest.mark.integration
def test_a_table_in_which_nobody_is_accepted_says_so_in_its_lists(site):
    site.write("scores/a.csv", FRAME.with_columns(status=pl.lit("Rejected")))
    error = site.configure(scores={"decision": "status", "accepted": "Hired"}).refused("audit", code="bad_label")
    assert error["remedy"].endswith("If it is right, list 'Rejected' in scores.declined.")
    assert set(rates(site.configure(scores={"declined": "Rejected"})).values()) == {(0, 0.0)}


def test_a_night_may_accept_nobody_and_have_only_bad_outcomes(site):
    history = FRAME.head(150).with_columns(advice=in_words(pl.col("score") > 0.5, ["Hired"], ["Fired"]))
    site.write(
        "scores/2025-02-20.csv", history.with_columns(label=in_words(pl.col("label") == 1, ["paid"], ["unpaid"]))
    )
    site.write(f"scores/{NIGHT}.csv", FRAME.tail(50).with_columns(advice=pl.lit("Fired"), label=pl.lit("unpaid")))
    scores = {"source": "scores/{date}.csv", "score": None, "prediction": "advice", "accepted": "Hired"}
    assert len(result(site.configure(scores=scores, outcomes={"favorable": "paid"}))[1]) == 50
    assert [night["date"] for night in site.ok("monitor", "--date", NIGHT, status=3)["nights"]] == [str(NIGHT)]
    site.configure(store="other", scores={"decision": "advice", "prediction": None})
    assert site.ok("audit", "--from", NIGHT, "--to", NIGHT)["subject"]["rows"] == 50
    site.configure(monitor={"reference_from": "2025-02-20", "reference_to": "2025-02-20"})
    site.write("outcomes.csv", FRAME.select("id", label=pl.lit("unpaid")))
    site.configure(outcomes={"source": "outcomes.csv", "matures_after_days": 0})
    assert [night["date"] for night in site.ok("monitor", "--date", NIGHT, status=3)["nights"]] == [str(NIGHT)]


def test_outcomes_with_several_words_each(site, clean):
    label = in_words(pl.col("label") == 1, ["paid", "Prepaid"], ["late", "charged off"])
    site.configure(outcomes={"favorable": ["paid", "prepaid"]}).write("scores/a.csv", FRAME.with_columns(label=label))
    assert "outcomes.unfavorable" in site.refused("fit", code="bad_label")["remedy"]
    assert result(site.configure(outcomes={"unfavorable": ["late", "charged off"]})) == clean
    [night] = site.ok("monitor", "--date", NIGHT)["nights"]
    assert sum(check["people"] for check in night["checks"] if check["kind"] == "roc_drift") == 50


def test_a_prediction_in_words_is_frozen_and_exported(site):
    site.write("scores/a.parquet", FRAME.with_columns(advice=in_words(pl.col("score") > 0.5, ["Go"], ["Stop"])))
    _, applied = result(site.configure(scores={"score": None, "prediction": "advice", "accepted": "go"}))
    duckdb.sql(f"CREATE OR REPLACE VIEW advised AS FROM '{site.folder}/scores/a.parquet' WHERE day = '{NIGHT}'")
    exported = duckdb.execute(site.ok("export", 1, "--dialect", "duckdb", "--table", "advised")["sql"], {"salt": SALT})
    assert {str(key): decision for key, _, decision in exported.fetchall()} == applied
    assert site.configure(scores={"accepted": "stop"}).refused("apply", "--date", NIGHT)["code"] == "meaning_changed"


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_answers_that_name_no_group(site, kind):
    answers = ["Decline to Self-Identify", "unknown", r"\N", "None of these"]
    site.write(f"scores/a.{kind}", people(3000).with_columns(people(3000)["group"].scatter(range(400), answers * 100)))

    def groups(**settings):
        version = site.configure(groups=settings).ok("fit")
        return {each["group"]["group"]: each["people"] for each in version["groups"] if each["people"] <= 400}

    assert groups() == {"None of these": 100}
    assert groups(merge={"group": {"Other": ["Unknown", "None of these"]}}) == {"Other": 200}
    assert groups(merge=None, unknown=["none of these"]) == {"Decline to Self-Identify": 100, "unknown": 100}
    assert groups(unknown=None, missing="Not stated") == {"None of these": 100, "Not stated": 300}


def test_an_answer_that_names_no_group_is_held_and_exported_alike(live):
    frame = people(300, on=day(0))
    frame = frame.with_columns(frame["group"].scatter([0, 1], ["Prefer not to say", r"\N"]))
    path = live.write("scores/night.parquet", frame)
    assert live.apply(0)["held_by_reason"] == {"missing_group": 2}
    live.configure(groups={"missing": "Alder"}).ok("fit")
    batch = live.apply(0, "--revise", "--version", 2, "--reason", "missing values count as Alder")
    duckdb.sql(f"CREATE OR REPLACE VIEW answered AS FROM '{path}'")
    exported = duckdb.execute(live.ok("export", 2, "--dialect", "duckdb", "--table", "answered")["sql"], {"salt": SALT})
    assert batch["held"] == 0
    assert {str(key): decision for key, _, decision in exported.fetchall()} == decisions(batch)


def test_the_latest_outcome_wins_even_if_it_is_pending(site):
    frame = people(600)
    first = frame.select("id", pl.col("label").cast(pl.String), known=day(-300))
    taken_back = first.head(40).with_columns(label=pl.lit("pending"), known=day(-200))
    site.write("scores/a.parquet", frame.drop("label"))
    site.write("outcomes.csv", pl.concat([first, taken_back, first.head(10).with_columns(known=day(-100))]))
    outcomes = {"source": "outcomes.csv", "known_on": "known", "unknown": ["pending"], "matures_after_days": 0}
    site.configure(outcomes=outcomes)
    audits = [site.ok("audit", "--threshold", 0.5, "--as-of", day(offset)) for offset in (-250, -150, -50)]
    assert [audit["subject"]["labelled"] for audit in audits] == [600, 560, 570]


OURS = {"Product Line": pl.lit("auto"), "amount": pl.lit(10_000), "opened": pl.lit(day(5)), "live": pl.lit(True)}
THEIRS = {"Product Line": pl.lit("card"), "amount": pl.lit(900), "opened": pl.lit(day(-5)), "live": pl.lit(False)}


@pytest.mark.parametrize("kind", ["parquet", "csv", "folders"])
@pytest.mark.parametrize(
    "condition",
    [
        "product_line = 'auto' -- ours",
        "\"Product Line\" LIKE 'a%' OR amount IS NULL",
        "amount >= 1000",
        "amount / 2 BETWEEN 500 AND 1e6",
        "opened > '2025-03-03' AND year(opened) = 2025",
        "live",
        "live = 1",
        "opened LIKE '2025-03%' AND length(amount) = 5",
        "amount / (amount - 900) > 1",
        "amount > '1000'",
        "amount IN ('10000', '7')",
        "CAST(amount AS DOUBLE) > id + 1000",
        "opened - INTERVAL 1 DAY > DATE '2025-03-03'",
        "coalesce(amount, 0) > 1000",
        "product_line = 'auto' AND score <= 1",
    ],
)
def test_rows_that_fail_where_do_not_exist(site, clean, kind, condition):
    # The other product has the same ids, a label of its own, and scores that would be refused.
    other = FRAME.with_columns(**THEIRS, label=pl.lit(7, pl.Int8), score=pl.lit("n/k"))
    for name, frame in (("ours", FRAME.with_columns(**OURS)), ("theirs", other)):
        if kind == "folders":
            folders = "/".join(f"{key}={frame[key][0]}" for key in OURS)
            site.write(f"scores/{folders}/a.parquet", frame.drop(*OURS))
        else:
            site.write(f"scores/{name}.{kind}", frame)
    assert result(site.configure(scores={"where": condition})) == clean
    assert site.ok("show", 1)["data"]["read"][0]["where"] == condition


def test_batches_take_the_scores_where_unless_they_have_their_own(site):
    site.configure(scores={"where": "id % 2 = 0"}, batches={"source": "inbox.csv"}).go_live()
    site.write("inbox.csv", pl.concat([people(10, on=day(0)), people(10, on=day(1))]))
    assert site.apply(0)["rows"] == 5
    assert site.configure(batches={"where": "true"}).apply(1)["rows"] == 10


@pytest.mark.parametrize(
    ("condition", "code", "named"),
    [
        ("prodct = 'auto'", "missing_column", "no column 'prodct' (scores.where)"),
        ("id > 1; DROP TABLE t", "bad_config", "not one SQL condition"),
        ("id IN (SELECT 1)", "bad_config", "cannot use (SELECT 1)"),
        ("random() < 0.5", "bad_config", "cannot use RANDOM()"),
        ("CAST(score AS INT) = 1", "bad_config", "cannot use CAST"),
        ("\"group\" <> ''", "bad_config", "counts as NULL"),
        ("id = 'seven'", "bad_config", "scores.where does not run"),
    ],
)
def test_a_bad_where_is_named(live, condition, code, named):
    assert named in live.configure(scores={"where": condition}).refused("fit", code=code)["message"]


@pytest.mark.parametrize(
    ("condition", "named"),
    [
        (
            "day > 5 AND \"group\" > 'A' AND score <> 'x'",
            "day > 5 do not go together, or grow too large (day is of type date)",
        ),
        (
            "id >= 0 AND id * 100000000000000000 >= id",
            "id * 100000000000000000 >= id do not go together, or grow too large",
        ),
    ],
)
def test_a_where_that_the_engine_rejects_is_named_by_its_part(site, condition, named):
    site.write("scores/a.parquet", FRAME)
    error = site.configure(scores={"where": condition}).refused("fit")
    assert (error["code"], named in error["message"], "Error" in error["message"]) == ("bad_config", True, False)


@pytest.mark.parametrize("condition", ["id <= label", "day >= '2025-03-04 12:00:00'"])
def test_text_is_never_compared_by_its_spelling_in_place_of_its_value(site, condition):
    site.configure(scores={"where": condition}).write("scores/a.csv", FRAME)
    assert site.refused("fit")["code"] == "ambiguous_value"


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("condition", ["product <> 'card'", "product IS NOT NULL", "code = '1'"])
def test_empty_text_and_codes_mean_the_same_in_every_format(site, clean, kind, condition):
    ours, theirs = (
        FRAME.with_columns(product=pl.lit("auto"), code=1.0),
        FRAME.with_columns(product=pl.lit(""), code=2.0),
    )
    site.write(f"scores/a.{kind}", pl.concat([ours, theirs]))
    assert result(site.configure(scores={"where": condition})) == clean


def test_a_group_that_is_a_flag_in_one_file_and_a_number_in_another(site):
    flags = FRAME.with_columns(group=pl.col("group") == "Alder")
    site.write("scores/a.parquet", flags.head(100))
    site.write("scores/b.parquet", flags.tail(100).cast({"group": pl.Int8}))
    assert "true or false in some files" in site.refused("fit", code="bad_column_type")["message"]


def test_long_numbers_are_never_compared_as_floats(site):
    site.write("scores/a.csv", FRAME.with_columns(account=pl.col("id") + 10**17))
    assert site.configure(scores={"where": f"account <> {10**17 + 5}"}).refused("fit")["code"] == "ambiguous_value"
    assert site.configure(scores={"where": f"account <> '{10**17 + 5}'"}).ok("fit")["data"]["rows"] == 199


@pytest.mark.parametrize(
    ("accepted", "other", "remedy"),
    [
        (["Hired", "Selected"], "Not selected", None),
        (["Hired", "code_2"], "code_3", None),
        (["Hired", "Piad"], "Paid", "Did you mean 'Paid'?"),
        (["Hired"], "None", "List it in scores.declined"),
    ],
)
@pytest.mark.integration
def test_an_opposite_is_no_misspelling(site, accepted, other, remedy):
    site.write(
        "scores/a.csv",
        FRAME.with_columns(status=pl.when(pl.col("id") < 80).then(pl.lit("Hired")).otherwise(pl.lit(other))),
    )
    site.configure(scores={"decision": "status", "accepted": accepted})
    if remedy:
        assert remedy in site.refused("audit", code="bad_label")["remedy"]
        site.configure(scores={"declined": other})
    assert sum(row["selected"] for row in site.ok("audit")["tables"][0]["rows"]) == 80


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("where", ["ratio > 0.4", "ratio IS NOT NULL", "flag <> 'true'", "opened > '2025-1-1'"])
def test_where_on_nan_truths_in_quotes_and_short_dates(site, kind, where):
    is_early = pl.col("id") < 120
    frame = FRAME.with_columns(
        ratio=pl.when(is_early).then(0.5).otherwise(float("nan")),
        flag=~is_early,
        opened=pl.when(is_early).then(pl.date(2025, 2, 1)).otherwise(pl.date(2024, 2, 1)),
    )
    site.write(f"scores/a.{kind}", frame.write_csv().replace("true", "True") if kind == "csv" else frame)
    assert site.configure(scores={"where": where}).ok("fit")["data"]["rows"] == 120


def test_an_export_keeps_to_where_and_decides_no_rounded_id(live):
    loans = people(4).with_columns(
        id=pl.Series(["1", "1", "4.1E+15", "2"]), product=pl.Series(["auto", "home", "auto", "home"])
    )
    duckdb.register("loans", loans)
    sql = live.configure(scores={"where": "product = 'auto'"}, batches={"source": "inbox"}).ok(
        "export", 1, "--dialect", "duckdb", "--table", "loans"
    )["sql"]
    decided = {key: decision is not None for key, _, decision in duckdb.execute(sql, {"salt": SALT}).fetchall()}
    assert decided == {"1": True, "4.1E+15": False}
