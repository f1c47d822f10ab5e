"""Nights that vary, small groups and the calendar, through the commands."""

import datetime as dt
import shutil

import numpy as np
import polars as pl
import pytest

from fairops.jobs.context import open_context
from fairops.jobs.fit.staged import fit_staged, stage_counts
from fairops.jobs.monitor import observe
from fairops.warehouse.sources.request import Window
from tests.monitoring.nights import alerts, checks, monitor, over_weeks, run_night
from tests.support import day, people

pytestmark = pytest.mark.integration  # they run many nights
WITH_FEW = {"Alder": 0.6, "Birch": 0.385, "Few": 0.015}


def everyone(shift):
    return dict.fromkeys(("Alder", "Birch", "Cedar"), shift)


def write_nights(site, offsets, rows=lambda on: 6000, shift=lambda on: 0):
    for offset in offsets:
        frame = people(rows(day(offset)), 500 + offset, day(offset), offset * 10**6, shift=everyone(shift(day(offset))))
        site.write(f"scores/{day(offset)}.parquet", frame)


def run_range(site, last):
    site.ok("apply", "--from", day(0), "--to", day(last))
    result = site.run("monitor", "--from", day(0), "--to", day(last), "--json").json
    return {night["date"]: [c for c in night["checks"] if c["verdict"] == "alert"] for night in result["nights"]}


def alerting(nights):
    return {date: {check["kind"] for check in found} for date, found in nights.items() if found}


def test_weekends_of_the_fit_are_usual_also_after_a_purge(site):
    write_nights(site, range(-84, 21), shift=lambda on: -0.6 * (on.weekday() >= 5))
    site.ok("promote", site.ok("fit", "--to", day(-1))["version"])
    site.ok("purge", "--before", day(0))
    assert alerting(run_range(site, 20)) == {}
    assert monitor(site, 20)["notes"] == []
    assert ("selection_rate", "Alder") in alerts(run_night(site, 21, 6000, shift=everyone(-0.6)))


def test_a_fit_without_dates_learns_from_live_nights_and_says_so(watched):
    random = np.random.default_rng(0)
    write_nights(watched, range(35), shift=lambda on: random.normal(0, 0.06) - 0.1 * (on.weekday() >= 5))
    assert alerting(run_range(watched, 34)) == {}
    assert "still learning" in monitor(watched, 3)["notes"][0] and monitor(watched, 34)["notes"] == []
    assert ("selection_rate", "Cedar") in alerts(run_night(watched, 35, 6000, shift={"Cedar": -1}))


def test_a_staged_fit_keeps_its_nights(site):
    site.write("scores/history.parquet", over_weeks(people(84_000)))
    with open_context(site.config) as context:
        fit_staged(context, stage_counts(context, Window(), None, context.config.fit), context.config.fit)
    site.ok("promote", 1)
    assert not list(site.store.glob("restricted/monitor/*")) and run_night(site, 0, 1000)["notes"] == []


def test_month_ends_and_holidays(site):
    def rows(on):
        return 1600 if (on + dt.timedelta(1)).day == 1 else 100 if on == dt.date(2025, 5, 26) else 800

    write_nights(site, range(-84, 91), rows)
    site.write(f"scores/{day(58)}.parquet", people(800, on=day(58), first_id=10**9))  # April ends like any day
    site.configure(timezone="America/Chicago").ok("promote", site.ok("fit", "--to", day(-1))["version"])
    assert alerting(run_range(site, 90)) == {"2025-04-30": {"volume"}}
    for holidays, verdict in (("us-ny", "insufficient_evidence"), ("DE", "alert"), (False, "alert")):
        assert checks(monitor(site.configure(monitor={"holidays": holidays}), 84), "volume")[0]["verdict"] == verdict
    assert "ISO code" in site.configure(monitor={"holidays": "Narnia"}).refused("status", code="bad_config")["message"]


def test_a_small_group_that_is_wholly_held_or_gone(site):
    site.go_live(100_000, shares=WITH_FEW)
    held = run_night(
        site,
        0,
        10_000,
        lambda f: f.with_columns(score=pl.when(pl.col("group") != "Few").then("score")),
        shares=WITH_FEW,
    )
    assert alerts(held) == {("held_rows", "Few")}
    assert (held["incidents"][0]["severity"], held["incidents"][0]["group"]) == ("high", {"group": "Few"})
    gone = run_night(site, 1, 10_000, lambda frame: frame.filter(pl.col("group") != "Few"), shares=WITH_FEW)
    assert alerts(gone) == {("group_mix", "Few")} and "missing from the batch" in gone["incidents"][-1]["message"]


def test_a_group_whose_scores_were_always_often_missing_is_no_alert(site):
    def thin_files(frame):
        return frame.with_columns(score=pl.when((pl.col("group") != "Few") | (pl.col("id") % 2 == 0)).then("score"))

    site.write("scores/history.parquet", thin_files(people(100_000, shares=WITH_FEW)))
    site.ok("promote", site.ok("fit")["version"])
    assert alerts(run_night(site, 0, 20_000, thin_files, shares=WITH_FEW)) == set()


def test_the_incident_of_a_group_that_vanished_is_closed(watched):
    assert run_night(watched, 0, shift={"Cedar": -1})["incidents"][0]["group"] == {"group": "Cedar"}
    for offset in (1, 2, 3):
        result = run_night(watched, offset, change=lambda frame: frame.filter(pl.col("group") != "Cedar"))
    assert [incident["kinds"] for incident in result["incidents"]] == [["group_mix"]]


def test_twelve_people_do_not_hide_a_gap_between_thousands(site):
    shares = {"Alder": 0.5, "Birch": 0.5}
    few = people(12, first_id=10**6).with_columns(group=pl.lit("Few"), label=pl.col("id") % 2)
    site.configure(fit={"criterion": "demographic_parity"}).write("scores/few.parquet", few)
    site.go_live(40_000, shares=shares)
    result = run_night(site, 0, 10_000, shares=shares, shift={"Birch": -1})
    [gap] = checks(result, "parity_gap", "alert")
    assert (gap["details"]["lowest_group"], gap["details"]["alert_line"] < 0.1) == ({"group": "Birch"}, True)
    assert [incident["kinds"] for incident in result["incidents"]] == [
        ["score_drift", "selection_rate", "roc_drift", "parity_gap"]
    ]


def test_rare_declines_that_nearly_triple(site):
    site.configure(scores={"decision": "approved"}, monitor={"reference_from": day(-7), "reference_to": day(-1)})
    for offset, rows, cedar in ((-1, 200_000, 10), (0, 30_000, 10), (1, 30_000, 27)):
        declined = pl.when(pl.col("group") == "Cedar").then(cedar).otherwise(10)
        site.write(
            f"scores/{day(offset)}.parquet",
            site.night(offset, rows).with_columns(approved=pl.col("id") % 1000 >= declined),
        )
    assert not monitor(site, 0)["alert"]
    [check] = checks(monitor(site, 1), "selection_rate", "alert")
    assert check["group"] == {"group": "Cedar"} and "2.3% were declined where 0.9% is usual" in check["summary"]


def test_a_move_far_from_the_cut_off_is_not_felt(watched):
    def lowest_lowered(frame):
        return frame.with_columns(score=pl.when(pl.col("score") < 0.2).then(pl.col("score") / 1000).otherwise("score"))

    result = run_night(watched, 0, 20_000, lowest_lowered)
    assert {check["severity"] for check in checks(result, verdict="alert")} == {"low"}
    assert {"decisions hardly feel it" in incident["message"] for incident in result["incidents"]} == {True}


def test_a_projection_foretells_the_rates(watched):
    """The weaker people of a group apply more often, so each score still means what it did."""
    watched.configure(outcomes={"matures_after_days": 90})
    frame = people(120_000, seed=3, on=day(0), first_id=10**7)
    frame = frame.filter((pl.col("group") != "Cedar") | (pl.col("score") < 0.45) | (pl.col("id") % 4 == 0))
    watched.write("scores/night.parquet", frame)
    feed = pl.read_parquet(watched.apply(0)["decisions"]).with_columns(pl.col("id").cast(pl.Int64))
    true = dict(frame.filter(group="Cedar").join(feed, on="id").group_by("label").agg(pl.mean("decision")).rows())
    result = monitor(watched, 0)
    [details] = [c["details"] for c in checks(result, "selection_rate", "alert")]
    assert (details["projected_tpr"], details["projected_fpr"]) == pytest.approx((true[1], true[0]), abs=0.02)
    assert "Projection, as outcomes are not final yet" in result["incidents"][0]["message"]


@pytest.mark.parametrize("known_on", [None, "known"])
def test_a_range_gives_what_single_nights_give_and_counts_each_once(watched, tmp_path_factory, monkeypatch, known_on):
    frames = [watched.night(offset, 2000, shift={"Cedar": -float(offset > 5)}) for offset in range(9)]
    late = pl.when(pl.col("id") % 50 == 0).then(4).otherwise(1)
    watched.write(
        "outcomes.parquet", pl.concat(frames).select("id", "label", known=pl.col("day") + pl.duration(days=late))
    )
    watched.configure(outcomes={"source": "outcomes.parquet", "matures_after_days": 2, "known_on": known_on})
    watched.ok("apply", "--from", day(0), "--to", day(8))
    shutil.copytree(watched.store, backup := tmp_path_factory.mktemp("backup") / "store")
    counted, count = [], observe.count_cohorts

    def counting(engine, rows, days, baseline, grouping, labelled, *rest):
        counted.extend([] if labelled else days)
        return count(engine, rows, days, baseline, grouping, labelled, *rest)

    monkeypatch.setattr(observe, "count_cohorts", counting)
    singly = [monitor(watched, offset)["nights"][0]["checks"] for offset in range(9)]
    shutil.rmtree(watched.store)
    shutil.copytree(backup, watched.store)
    at_once = watched.ok("monitor", "--from", day(0), "--to", day(8), status=3)
    assert [night["checks"] for night in at_once["nights"]] == singly
    assert counted == 2 * [day(offset) for offset in range(9)]
    assert watched.ok("monitor", "--from", day(0), "--to", day(8), "--replay", status=3)["nights"] == at_once["nights"]


@pytest.mark.parametrize("settings", [{}, {"max_selection_rate": 0.01, "criterion": "max_profit"}])
@pytest.mark.parametrize("levels", [20, None])
def test_an_erasure_does_not_move_what_is_usual(site, settings, levels):
    def scored(frame):
        return frame.with_columns((pl.col("score") * levels).floor()) if levels else frame

    site.configure(fit=settings).write("scores/history.parquet", scored(over_weeks(people(168_000))))
    site.ok("promote", site.ok("fit")["version"])
    before = checks(run_night(site, 0, 6000, scored), "selection_rate")
    site.ok("erase", 7, "--reason", "on request")
    after = monitor(site, 0)
    assert not after["alert"]
    usual = [[check["details"]["expected"] for check in each] for each in (before, checks(after, "selection_rate"))]
    assert len(usual[0]) == 3
    assert usual[1] == pytest.approx(usual[0], abs=1e-4)


def test_a_new_group_that_is_wholly_held(watched):
    result = run_night(watched, 0, 6000, shares={"Alder": 0.49, "Birch": 0.295, "Cedar": 0.2, "New": 0.015})
    assert alerts(result) == {("held_rows", None)} and "does not know" in result["incidents"][0]["message"]


def test_a_fall_in_volume_stays_open_until_it_is_said_to_be_usual(watched):
    write_nights(watched, range(62), rows=lambda on: 600 if on < day(22) else 180)
    assert list(alerting(run_range(watched, 61))) == [str(day(offset)) for offset in range(22, 57)]
    assert pl.read_parquet(watched.store / "monitor/incidents.parquet")["resolved"].to_list() == [day(59)]


def test_many_groups_that_drift_at_once_are_one_incident(site):
    shares = {f"group {index:02}": 0.05 for index in range(20)}
    site.go_live(60_000, shares=shares)
    [incident] = run_night(site, 0, 10_000, shares=shares, shift=dict.fromkeys(shares, -1.5))["incidents"]
    assert incident["group"] is None and "20 groups are affected" in incident["message"]
    assert run_night(site, 1, 10_000, shares=shares)["incidents"] == []
