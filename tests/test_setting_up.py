"""Configuration, init and check."""

import polars as pl
import pytest

from fairops.config.secrets import shown
from tests.support import people


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"fit": {"tolerence": 0.1}}, "fit.tolerence is not a setting. Did you mean 'tolerance'?"),
        ({"score": {"a": 1}}, "Did you mean 'scores'?"),
        ({"outcomes": {"favourable": "x"}}, "Did you mean 'favorable'?"),
        ({"fit": {"criterion": "fair"}}, "equalized_odds"),
        ({"fit": {"tolerance": 5}}, "fit.tolerance"),
        ({"outcomes": {"observed_for": None}}, "outcomes.observed_for is required"),
        ({"outcomes": {"source": "o.csv"}}, "matures_after_days"),
        ({"outcomes": None}, "[outcomes]"),
        ({"timezone": "Mars/Base"}, "timezone"),
        ({"batches": {"schedule": "nightly"}}, "cron"),
        ({"batches": {"schedule": "0 0 2 * * *"}}, "five fields"),
        ({"outcomes": {"favorable": [["paid"]]}}, "outcomes.favorable: must be a value or a list of values"),
        ({"outcomes": {"where": "label = 1"}}, "where needs a source"),
        ({"scores": {"source": "ftp://127.0.0.1/scores"}}, "kind of URL"),
        ({"scores": {"score": "scor"}}, "no column 'scor' (scores.score)"),
        ({"scores": {"source": "nothing/*.csv"}}, "matches no file"),
        ({"scores": {"source": "${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE"),
        ({"scores": {"score": "day"}}, "cannot serve"),
    ],
)
def test_a_bad_setting_is_named(site, change, named):
    site.write("scores/history.parquet", people(200))
    assert named in site.configure(**change).refused("fit")["message"]


def test_an_empty_source_is_refused(site):
    site.write("scores/history.parquet", people(0))
    assert site.refused("fit")["code"] == "no_rows"


@pytest.mark.parametrize(
    "arguments",
    [
        ("apply",),
        ("apply", "--date", "3/4/25"),
        ("fit", "--tolerance", "x"),
        ("fit", "--tolerance", -1),
        ("fit", "--nope"),
    ],
)
def test_bad_arguments_are_refusals_too(live, arguments):
    assert live.refused(*arguments)["code"].startswith("bad_")


def test_a_variable_is_stored_and_shown_unexpanded(site, monkeypatch):
    monkeypatch.setenv("WHERE", "scores")
    assert site.configure(scores={"source": "${WHERE}/*.parquet"}).go_live()["data"]["source"] == "${WHERE}/*.parquet"


def test_written_passwords_are_masked():
    assert shown("postgresql://me:p@ss@host/db?password=x&a=b") == "postgresql://me:***@host/db?password=***&a=b"
    assert "secret" not in shown("host=h password='a secret' user=me") + shown("postgresql://me:a secret@host/db")
    assert "secret" not in shown("me:secret@account/db") + shown("grpc://host?Token=secret&sslpassword=secret")
    assert shown("postgresql://me@host/db") == "postgresql://me@host/db"
    assert shown("abfss://box@account.dfs.core.windows.net/a") == "abfss://box@account.dfs.core.windows.net/a"
    assert shown("postgresql://me:${PASSWORD}@host/db") == "postgresql://me:${PASSWORD}@host/db"


def test_check_lists_all_problems_at_once(site):
    site.configure(fit={"tolerence": 1, "criterion": "x"})
    assert len(site.ok("check", status=2)["problems"]) == 2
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
