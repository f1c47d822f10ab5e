"""`init` writes every direction, says it in a sentence, and asks where it cannot tell."""

import tomllib

import polars as pl
import pytest

from fairops import Project
from tests.sources.support import copy_of_input
from tests.support import day, people

PEOPLE = people(900).rename({"group": "race"})
RISK, BAD = 1 - pl.col("score"), 1 - pl.col("label")


@pytest.fixture
def fresh(site, monkeypatch):
    site.config.unlink()
    monkeypatch.chdir(site.folder)
    return site


def written(site, *flags, source="a.csv"):
    assert site.ok("init", source, *flags)["problems"] == []
    return tomllib.loads(site.config.read_text())


def test_it_writes_a_configuration_that_works(fresh, monkeypatch):
    names = {"id": "Application ID", "race": "Race", "score": "credit_score", "day": "scored_on", "label": "repaid"}
    fresh.write("data/loans.csv", "Loans export\n\n" + PEOPLE.rename(names).write_csv(separator=";"))
    monkeypatch.chdir(fresh.folder / "data")
    settings = written(fresh, source="loans.csv")
    assert settings["scores"] == {
        "source": "data/loans.csv",
        "id": "Application ID",
        "date": "scored_on",
        "score": "credit_score",
        "groups": ["Race"],
        "higher_is_better": True,
    }
    assert settings["outcomes"] == {"label": "repaid", "favorable": 1, "observed_for": "everyone"}
    fresh.ok("promote", fresh.ok("fit")["version"])
    assert fresh.ok("apply", "--date", day(-400))["batches"][0]["rows"] == 900
    assert fresh.refused("init", "loans.csv")["code"] == "config_exists"


def test_it_says_each_direction(fresh):
    fresh.write("a.csv", PEOPLE.select("race", risk_score=RISK, high_priced=BAD))
    said = fresh.run("init", "a.csv", "--label", "high_priced").out
    assert "A lower `risk_score` is better for the person" in said
    assert "`high_priced` = 0 is the good outcome." in said


@pytest.mark.parametrize(
    ("columns", "asks", "answer", "expected"),
    [
        ({"score": "score", "label": "label"}, "--favorable", ["--favorable", 1], (True, 1)),
        ({"score": "score", "no_default": "label"}, "--favorable", ["--favorable", 1], (True, 1)),
        ({"score": RISK, "defaulted": BAD}, "--lower-is-better", ["--lower-is-better"], (False, 0)),
        ({"risk_score": "score", "repaid": "label"}, "--higher-is-better", ["--higher-is-better"], (True, 1)),
        ({"score": "score"}, "--higher-is-better", ["--higher-is-better"], (True, None)),
        ({"score": "score", "outcome": pl.col("label") + 1}, "--favorable", ["--favorable", 2], (True, 2)),
    ],
)
def test_it_asks_where_names_or_data_leave_doubt(fresh, columns, asks, answer, expected):
    fresh.write("a.csv", PEOPLE.select("race", **columns))
    assert asks in fresh.refused("init", "a.csv", code="direction_unclear")["remedy"]
    assert not fresh.config.exists()
    settings = written(fresh, *answer)
    assert (settings["scores"]["higher_is_better"], settings.get("outcomes", {}).get("favorable")) == expected


def test_it_asks_for_columns_and_for_who_has_an_outcome(fresh):
    fresh.write("a.csv", PEOPLE.select("score", x="race", repaid=pl.when(pl.col("id") > 9).then("label")))
    assert "--group" in fresh.refused("init", "a.csv", code="missing_column")["remedy"]
    assert "--observed-for" in fresh.refused("init", "a.csv", "--group", "x", code="bad_config")["remedy"]
    assert written(fresh, "--group", "x", "--observed-for", "everyone")["scores"]["groups"] == ["x"]


@pytest.mark.parametrize(
    ("name", "values", "flags", "expected"),
    [
        ("hired", [0, 1, 0], [], {"accepted": 1}),
        ("denied", [0, 1, 0], [], {"accepted": 0}),
        (
            "status",
            ["Hired", "Rejected", "Withdrew"],
            [],
            {"accepted": "Hired", "declined": "Rejected", "undecided": "Withdrew"},
        ),
        ("action_taken", [1, 2, 3], ["--accepted", 1, "--accepted", 2], {"accepted": [1, 2]}),
    ],
)
def test_decisions_with_no_score(fresh, name, values, flags, expected):
    fresh.write("a.csv", PEOPLE.select("race", pl.lit(pl.Series(name, values)).gather(pl.col("id") % 3)))
    if flags:
        assert "--accepted" in fresh.refused("init", "a.csv", code="direction_unclear")["remedy"]
    assert written(fresh, *flags)["scores"] == {"source": "a.csv", "decision": name, "groups": ["race"]} | expected
    assert fresh.ok("audit")["subject"]["rows"] == 900


def test_a_prediction(fresh):
    fresh.write("a.csv", PEOPLE.select("race", flag=pl.col("score") > 0.5, repaid="label"))
    assert written(fresh, "--prediction", "flag")["scores"]["higher_is_better"] is True
    assert fresh.ok("fit")["meaning"]["prediction"] == "flag"


def test_it_takes_no_models_id_and_prefers_the_probability(fresh):
    columns = {"model_id": pl.lit("v7"), "office_id": pl.col("id") % 3, "customer_id": "id", "birth_date": "day"}
    columns |= {"score": (pl.col("score") > 0.5).cast(pl.Int8), "probability": "score", "repaid": "label"}
    fresh.write("a.csv", PEOPLE.select("race", **columns))
    scores = written(fresh)["scores"]
    assert (scores["id"], scores["score"], "date" in scores) == ("customer_id", "probability", False)


def test_remedies_name_flags_while_there_is_no_configuration(fresh):
    fresh.write("a.csv", PEOPLE.write_csv(include_header=False).replace("Cedar", "Zoë").encode("cp1252"))
    assert "--encoding" in fresh.refused("init", "a.csv", code="bad_encoding")["remedy"]
    error = fresh.refused("init", "a.csv", "--encoding", "cp1252", code="no_header")
    assert "--columns" in error["remedy"] and "Alder" not in str(error) and "Birch" not in str(error)
    flags = "--encoding", "cp1252", "--columns", "id,race,score,day,repaid", "--where", "id >= 100"
    assert written(fresh, *flags)["scores"]["columns"] == ["id", "race", "score", "day", "repaid"]
    assert fresh.ok("fit")["data"]["rows"] == 800


def test_no_keyword_is_dropped(fresh):
    with pytest.raises(TypeError, match="unexpected keyword argument 'favourable'"):
        Project(fresh.config).init(fresh.write("a.csv", PEOPLE), favourable="paid")


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [("decisions-only", "hires.csv", {"decision": "hired"}), ("repeated-header", "loans.csv", {"score": "score"})],
)
def test_the_shared_inputs(fresh, name, source, expected):
    copy_of_input(fresh, name).config.unlink()
    assert written(fresh, source=source)["scores"].items() >= (expected | {"id": "application_id"}).items()


@pytest.mark.parametrize("name", ["status", "decision", "action"])
def test_it_asks_which_decision_accepts(fresh, name):
    fresh.write("a.csv", PEOPLE.select("race", pl.col("label").alias(name), credit_score_type=pl.col("id") % 9))
    assert "--accepted" in fresh.refused("init", "a.csv", "--decision", name, code="direction_unclear")["remedy"]
    assert "score" not in written(fresh, "--decision", name, "--accepted", 0)["scores"]


def test_a_value_that_is_called_declined_is_declined(fresh):
    fresh.write("a.csv", PEOPLE.select("race", status=pl.col("label").replace_strict({1: "Hired", 0: "Pending"})))
    said = fresh.ok("init", "a.csv", "--declined", "Pending")["assumptions"]
    assert "`status` = Pending means that the person was declined." in said


@pytest.mark.parametrize(
    "option",
    ["AWS_SECRET_ACCESS_KEY", "credential", "s3.secret-access-key", "sas_key", "adbc.sql.authorization_header"],
)
def test_it_writes_no_secret(fresh, option):
    fresh.write("a.csv", PEOPLE)
    assert (
        "holds a password" in fresh.refused("init", "a.csv", "--option", f"{option}=hush", code="bad_config")["message"]
    )
    assert (
        "holds a password"
        in fresh.refused("init", "ann:hu/sh@account/db", "--driver", "snowflake", code="bad_config")["message"]
    )


def test_it_quotes_nobody_from_a_file_of_words_with_no_header(fresh):
    words = PEOPLE.select("race", pl.col("label").replace_strict({1: "taken", 0: "left"}))
    fresh.write("a.csv", words.write_csv(include_header=False))
    assert fresh.refused("init", "a.csv")["code"] == "no_header"
