"""Stores written by released versions open, whole, and go on working. Never edit these folders."""

import json
import shutil
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from tests import oracle
from tests.support import Site, day, decisions

RELEASED = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))


def within(then, now):
    """Whether all that a release once answered is still answered. Later releases may say more."""
    if isinstance(then, dict):
        return all(key in now and within(value, now[key]) for key, value in then.items())
    if isinstance(then, list):
        return len(then) == len(now) and all(map(within, then, now))
    return now == (pytest.approx(then) if isinstance(then, float) else then)


@pytest.fixture(params=RELEASED, ids=lambda path: path.name)
def released(request, tmp_path, monkeypatch):
    monkeypatch.delenv("FAIROPS_SALT")
    site = Site(tmp_path)
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return site


def test_it_answers_as_it_did(released):
    for command, answer in json.loads((released.folder / "answers.json").read_text()).items():
        outcome = released.run(*command.split(), "--json")
        assert outcome.status in (0, 3), outcome.err
        assert within(answer, outcome.json), command


def test_the_next_night_follows_on(released):
    frame = released.night(3)
    batch = released.apply(3)
    rules = {each["group"]["group"]: each for each in released.ok("show", batch["version"])["groups"]}
    salt = (released.store / "restricted/salt").read_text()
    for key, group, score in frame.select("id", "group", "score").rows():
        assert decisions(batch)[str(key)] == (oracle.coin(salt, key) < oracle.probability(rules[group], score))
    assert released.run("monitor", "--date", day(3)).status in (0, 3)
    assert released.ok("audit", "--from", day(1))["tables"]
    assert released.ok("verify")["ok"]
    assert pl.read_parquet(released.store / "feed")["date"].n_unique() == 3


def test_it_adopts_its_owner(released):
    before = released.published()
    assert released.configure(name="another").refused("promote", 1)["code"] == "other_project"
    assert released.published() == before


def test_migrating_keeps_every_decision_and_verdict(released):
    def contents():
        feed, checks = (pl.read_parquet(released.store / area) for area in ("feed", "monitor/checks"))
        return sorted(feed["date", "id", "decision"].rows()), sorted(checks["date", "kind", "verdict"].rows())

    before, person = contents(), pl.read_parquet(released.store / "feed")["id"][0]
    assert released.run("apply", "--date", day(9)).status == 75
    assert contents() == before and released.ok("verify")["ok"]
    assert all(len(pd.read_parquet(released.store / area)) for area in ("feed", "monitor/checks"))
    released.ok("erase", person, "--reason", "on request")
    assert contents()[0] == [row for row in before[0] if row[1] != person]
    released.ok("purge", "--before", day(2))
    assert released.ok("verify")["ok"]


def test_a_replay_gives_the_stored_figures_before_and_after_migrating(released):
    stored = pl.read_parquet(released.store / "monitor/checks", hive_partitioning=False, glob=True).filter(date=day(1))
    for _ in range(2):
        [night] = released.run("monitor", "--date", day(1), "--replay", "--json").json["nights"]
        assert [(check["value"], check["summary"]) for check in night["checks"]] == stored["value", "summary"].rows()
        released.run("apply", "--date", day(9))
    assert released.ok("report")["report"]
