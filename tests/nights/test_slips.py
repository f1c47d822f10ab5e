"""Slips of the hand and of the machine: each is refused, or can be taken back."""

import datetime as dt
import os
import signal
import time
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest

import fairops
from tests.support import SALT, Site, day, people

TODAY = dt.datetime.now(dt.UTC).date()


def test_a_store_belongs_to_one_project(live):
    live.configure(name="other")
    for command in (("fit",), ("promote", 1), ("apply", "--date", day(0)), ("purge", "--before", day(0))):
        assert live.refused(*command)["code"] == "other_project"
    assert live.refused("rename", "--from", "tset")["code"] == "bad_arguments"
    live.ok("rename", "--from", "test")
    live.night(0)
    assert live.apply(0)["version"] == 1
    assert live.configure(name="test").refused("status")["code"] == "other_project"


def test_a_rejection_is_logged_and_holds_on_every_path(live):
    live.ok("promote", live.ok("fit", "--tolerance", 0.1)["version"])
    live.night(0)
    live.apply(0)
    assert live.refused("reject", 2, "--reason", "no")["code"] == "in_force"
    live.ok("reject", 1, "--reason", "too many coins", "--by", "board")
    assert [(each["by"], each["reason"]) for each in live.ok("versions")["rejections"]] == [("board", "too many coins")]
    revise = "apply", "--date", day(0), "--revise", "--version", 1, "--reason", "again"
    for command in (("promote", 1), ("rollback",), ("export", 1, "--dialect", "duckdb", "--table", "t"), revise):
        assert live.refused(*command)["code"] == "rejected"
    assert live.ok("promote", 1, "--reason", "overruled")["changed"]


def test_a_mistyped_date_ahead_is_refused_and_can_be_withdrawn(live):
    live.configure(batches={"source": "inbox.parquet"}).write("inbox.parquet", people(200).drop("day"))
    ahead = TODAY + dt.timedelta(90)
    assert live.refused("apply", "--date", ahead)["code"] == "bad_dates"
    live.ok("apply", "--date", ahead, "--confirm-date")
    live.ok("withdraw", "--date", ahead, "--reason", "mistyped")
    live.ok("apply", "--date", TODAY)
    live.ok("fit", "--tolerance", 0.1)
    assert live.ok("promote", 2)["effective"] == str(TODAY + dt.timedelta(1))
    assert [path.name for path in live.store.glob("feed/*")] == [f"date={TODAY}"]


def test_a_range_does_not_undo_a_withdrawal(live):
    for offset in (0, 1):
        live.night(offset)
        live.apply(offset)
    live.ok("withdraw", "--date", day(1), "--reason", "bad scores")
    assert "bad scores" in live.refused("apply", "--from", day(0), "--to", day(1), code="withdrawn")["message"]
    assert live.apply(1, "--revise", "--reason", "they were right")["revision"] == 2


def test_no_argument_is_dropped(live):
    outcome = live.run("fit", "--tolerance", 0.04, "--tolerance", 0.06)
    assert outcome.status == 2 and "more than once" in outcome.err
    assert "--tolerance" in outcome.err and "[bad_arguments]" in outcome.err


def test_frames_meet_the_guards_of_apply():
    frame, roles = people(900).with_columns(model=pl.lit("v1")), {"score": "score", "label": "label", "groups": "group"}
    predictor, trivial = fairops.fit(frame, model="model", **roles), fairops.fit(frame, min_selection_rate=1, **roles)
    slips = [
        (predictor, frame.with_columns(model=pl.lit("v2")), "other_model"),
        (predictor, pl.concat([frame, frame.head(1)]), "duplicate_id"),
        (predictor, frame.with_columns(pl.col("group").replace("Birch", "B")), "too_many_held"),
        (trivial, frame, "trivial_rule"),
    ]
    for rule, rows, code in slips:
        with pytest.raises(fairops.Refused) as refusal:
            rule.decide(rows, id="id", salt=SALT)
        assert refusal.value.code == code


def test_a_link_that_succeeds_and_reports_failure_loses_nothing(live, monkeypatch):
    def as_on_nfs(*arguments, link=os.link):
        link(*arguments)
        raise FileExistsError

    live.night(0)
    monkeypatch.setattr(os, "link", as_on_nfs)
    assert Path(live.apply(0)["record"]).exists()
    assert live.ok("verify")["ok"]


def test_text_stays_text_and_secrets_stay_hidden(live, monkeypatch):
    live.write("scores/night.parquet", people(50, on=day(0)).with_columns(id=pl.format("\x1b[2J{}", "id")))
    live.apply(0)
    live.write("scores/night.parquet", people(50, on=day(0)))
    refused = live.run("apply", "--date", day(0))
    assert refused.status == 2 and "[2J" in refused.err and "\x1b" not in refused.err
    monkeypatch.setenv("FAIROPS_SALT", "\udcff")
    assert "UTF-8" in live.refused("apply", "--date", day(0))["message"]
    no_server = f"postgresql:///db?host={live.folder}&sslpassword=hush"
    other = Site(live.folder / "other").configure(scores={"source": no_server, "table": "scores"})
    said = str(other.refused("fit", status=75))
    assert "sslpassword=***" in said and "hush" not in said


@pytest.mark.parametrize("area", ["feed", "monitor/checks"])
def test_common_readers_open_the_stores_tables(live, area):
    for offset in (0, 1):
        live.night(offset)
        live.apply(offset)
        live.ok("monitor", "--date", day(offset))
    by_duckdb = duckdb.sql(f"SELECT date FROM '{live.store / area}/*/*.parquet'").pl()
    for table in (pd.read_parquet(live.store / area), pl.read_parquet(live.store / area), by_duckdb):
        assert set(map(str, table["date"])) == {str(day(0)), str(day(1))}


@pytest.mark.integration
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_job_leaves_no_rows_behind(live, tmp_path, how):
    live.configure(batches={"source": "inbox.csv"}).write("inbox.csv", people(1_500_000, on=day(0)))
    (temporary := tmp_path / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary)}
    job = live.start("apply", "--date", day(0), env=environment)
    while job.poll() is None and not list(temporary.glob("fairops-*/*.csv")):
        time.sleep(0.002)
    job.send_signal(how)
    job.communicate()
    assert job.returncode == {signal.SIGTERM: 128 + signal.SIGTERM, signal.SIGKILL: -signal.SIGKILL}[how]
    if how == signal.SIGKILL:
        assert list(temporary.iterdir())
        live.start("fit", env=environment).communicate()
    assert not list(temporary.iterdir())
