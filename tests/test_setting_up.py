"""Configuration, init and check."""

import re

import polars as pl
import pytest

from fairops.config.secrets import mask_passwords
from tests.support import people


@pytest.mark.parametrize(
    ("change", "code", "named"),
    [
        ({"fit": {"tolerence": 0.1}}, "bad_config", "fit.tolerence is not a setting. Did you mean 'tolerance'?"),
        ({"score": {"a": 1}}, "bad_config", "Did you mean 'scores'?"),
        ({"outcomes": {"favourable": "x"}}, "bad_config", "Did you mean 'favorable'?"),
        ({"fit": {"criterion": "fair"}}, "bad_config", "equalized_odds"),
        ({"fit": {"tolerance": 5}}, "bad_config", "fit.tolerance: should be less than or equal to 1"),
        ({"outcomes": {"observed_for": None}}, "bad_config", "outcomes.observed_for is required"),
        ({"outcomes": {"source": "o.csv"}}, "bad_config", "matures_after_days"),
        ({"outcomes": None}, "bad_config", "[outcomes]"),
        ({"timezone": "Mars/Base"}, "bad_config", "timezone: must be an IANA time zone"),
        ({"batches": {"schedule": "nightly"}}, "bad_config", "batches.schedule: must be a cron expression"),
        ({"batches": {"schedule": "0 0 2 * * *"}}, "bad_config", "five fields"),
        (
            {"outcomes": {"favorable": [["paid"]]}},
            "bad_config",
            "outcomes.favorable: must be a value or a list of values",
        ),
        ({"outcomes": {"where": "label = 1"}}, "bad_config", "where needs a source"),
        ({"scores": {"source": "ftp://127.0.0.1/scores"}}, "bad_config", "kind of URL"),
        ({"scores": {"score": "scor"}}, "missing_column", "no column 'scor' (scores.score)"),
        ({"scores": {"source": "nothing/*.csv"}}, "no_rows", "matches no file"),
        ({"scores": {"source": "${NOT_SET_ANYWHERE}"}}, "missing_variable", "NOT_SET_ANYWHERE"),
        ({"scores": {"score": "day"}}, "bad_column_type", "cannot serve"),
    ],
)
def test_a_bad_setting_is_named(site, change, code, named):
    site.write("scores/history.parquet", people(200))
    assert named in site.configure(**change).refused("fit", code=code)["message"]


def test_an_empty_source_is_refused(site):
    site.write("scores/history.parquet", people(0))
    assert site.refused("fit")["code"] == "no_rows"


@pytest.mark.parametrize(
    ("arguments", "code", "named"),
    [
        (("apply",), "bad_dates", "--date"),
        (("apply", "--date", "3/4/25"), "bad_dates", "3/4/25"),
        (("fit", "--tolerance", "x"), "bad_arguments", "--tolerance"),
        (("fit", "--tolerance", -1), "bad_config", "tolerance"),
        (("fit", "--nope"), "bad_arguments", "--nope"),
    ],
)
def test_bad_arguments_are_refusals_too(live, arguments, code, named):
    error = live.refused(*arguments, code=code)
    assert named in error["message"] + error["remedy"]


def test_a_variable_is_stored_and_shown_unexpanded(site, monkeypatch):
    monkeypatch.setenv("WHERE", "scores")
    assert site.configure(scores={"source": "${WHERE}/*.parquet"}).go_live()["data"]["source"] == "${WHERE}/*.parquet"


def test_written_passwords_are_masked():
    assert (
        mask_passwords("postgresql://me:p@ss@host/db?password=x&a=b") == "postgresql://me:***@host/db?password=***&a=b"
    )
    assert "secret" not in mask_passwords("host=h password='a secret' user=me") + mask_passwords(
        "postgresql://me:a secret@host/db"
    )
    assert "secret" not in mask_passwords("me:secret@account/db") + mask_passwords(
        "grpc://host?Token=secret&sslpassword=secret"
    )
    assert mask_passwords("postgresql://me@host/db") == "postgresql://me@host/db"
    assert mask_passwords("abfss://box@account.dfs.core.windows.net/a") == "abfss://box@account.dfs.core.windows.net/a"
    assert mask_passwords("postgresql://me:${PASSWORD}@host/db") == "postgresql://me:${PASSWORD}@host/db"


def test_check_lists_all_problems_at_once(site):
    site.configure(fit={"tolerence": 1, "criterion": "x"})
    problems = site.ok("check", status=2)["problems"]
    assert [problem["code"] for problem in problems] == ["bad_config"] * 2
    assert {re.search(r"fit\.\w+", problem["message"])[0] for problem in problems} == {"fit.tolerence", "fit.criterion"}
    site.configure(fit=None, scores={"groups": ["race"], "weight": "w"}, monitor={"notify": ["nonsense"]})
    site.write("scores/a.csv", people(100).with_columns(w=-1, label=pl.col("id") % 3, day=pl.lit("01/02/2025")))
    codes = sorted(problem["code"] for problem in site.ok("check", status=2)["problems"])
    assert codes == ["ambiguous_value", "bad_label", "bad_notify", "bad_weight", "missing_column"]
    assert not site.store.exists()


def test_check_looks_at_the_fit_and_the_newest_batch(site):
    site.write("scores/a.parquet", people(900))
    assert site.ok("check") == {"ok": True, "problems": []}
    site.write("scores/a.parquet", pl.concat([people(900)] * 2).with_columns(-pl.col("score")))
    assert [problem["code"] for problem in site.ok("check", status=2)["problems"]] == ["backward_score", "duplicate_id"]
