import duckdb
import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp

from tests.monitoring.nights import DRIFT, alerts, checks, monitor, over_weeks, run_night, verdicts
from tests.support import SHARES, day, people

UNKNOWN = pl.lit(None, pl.Int8)


def in_cedar(value, column):
    return pl.when(pl.col("group") == "Cedar").then(value).otherwise(column).alias(column)


def test_quiet_nights_are_ok(watched):
    for offset in range(3):
        result = run_night(watched, offset)
        assert not result["alert"]
    for kind in ("score_drift", "selection_rate", "group_mix", "held_rows", "roc_drift", "label_coverage"):
        assert verdicts(result, kind) == {"ok"}


def test_a_shift_names_its_group_and_matches_an_independent_distance(watched):
    result = run_night(watched, 0, **DRIFT)
    assert alerts(result) == {
        ("score_drift", "Cedar"),
        ("roc_drift", "Cedar"),
        ("selection_rate", "Cedar"),
        ("parity_gap", None),
    }
    now, before = (frame.filter(group="Cedar") for frame in (watched.night(0, 3000, **DRIFT), people(60_000)))
    score = checks(result, "score_drift", "alert")[0]
    assert score["value"] == pytest.approx(ks_2samp(now["score"], before["score"]).statistic, abs=0.01)
    assert (score["people"], score["reference_people"], score["details"]["direction"]) == (
        len(now),
        len(before),
        "better",
    )
    conditional = max(ks_2samp(now.filter(label=y)["score"], before.filter(label=y)["score"]).statistic for y in (0, 1))
    assert checks(result, "roc_drift", "alert")[0]["value"] == pytest.approx(conditional, abs=0.01)
    assert "ALERT. Cedar: scores are better" in watched.run("monitor", "--date", day(0)).out


def test_a_rescaled_score_is_found_though_its_roc_curve_is_the_same(watched):
    result = run_night(watched, 0, 20_000, lambda frame: frame.with_columns(in_cedar(pl.col("score") ** 1.5, "score")))
    (roc,) = checks(result, "roc_drift", "alert")
    assert roc["group"] == {"group": "Cedar"}
    assert abs(roc["details"]["auc_change"]) < 0.025


def test_scores_that_look_the_same_but_predict_worse_are_found(watched):
    def shuffled(frame):
        return frame.with_columns(in_cedar(pl.col("label").shuffle(seed=1).over("group"), "label"))

    result = run_night(watched, 0, 10_000, shuffled)
    assert alerts(result) == {("roc_drift", "Cedar"), ("parity_gap", None)}
    assert checks(result, "roc_drift", "alert")[0]["details"]["auc_change"] < -0.2


@pytest.mark.parametrize("change", [lambda frame: frame.head(8), lambda frame: frame.filter(label=1).head(30)])
def test_a_tiny_night_is_insufficient_evidence(watched, change):
    result = run_night(watched, 0, change=change)
    assert not result["alert"]
    for kind in ("score_drift", "roc_drift", "parity_gap"):
        assert verdicts(result, kind) == {"insufficient_evidence"}


def test_a_certain_but_small_shift_is_no_alert(site):
    site.configure(monitor={"min_change": 0.25}).write("scores/history.parquet", over_weeks(people(300_000)))
    site.ok("promote", site.ok("fit")["version"])
    result = run_night(site, 0, 14_000, shift={"Alder": 0.6})
    (alder, *_) = checks(result, "score_drift")
    assert alder["value"] > 2 * alder["margin"]
    assert not result["alert"]


@pytest.mark.integration
def test_a_small_group_gathers_evidence_over_nights(watched):
    results = [run_night(watched, offset, 250, shift={"Cedar": 0.5}) for offset in range(14)]
    assert not results[0]["alert"]
    assert checks(results[-1], "score_drift", "alert")[0]["nights"] > 4


@pytest.mark.integration
def test_the_same_people_every_night_are_evidence_once(watched):
    same = people(250, seed=5, first_id=10**6, shift={"Cedar": 0.3})
    for offset in range(8):
        result = run_night(watched, offset, change=lambda frame: same.with_columns(day=frame["day"][0]))
    assert not result["alert"]
    assert sum(check["people"] for check in checks(result, "score_drift")) == pytest.approx(250)


def repeat_applicants(frame):
    again = frame.filter(pl.col("score") < 0.4, pl.col("id") % 2 == 0).with_columns(who="id", id=-pl.col("id") - 1)
    return pl.concat([frame.with_columns(who="id"), again])


QUIET = {
    "people who apply again": ({"scores": {"person": "who"}}, repeat_applicants),
    "a few heavy weights": (
        {"scores": {"weight": "w"}},
        lambda frame: frame.with_columns(w=1 + 49 * (pl.col("id") % 20 == 0)),
    ),
    "heavy weights and labels missing at random": (
        {"scores": {"weight": "w"}},
        lambda frame: frame.with_columns(w=100, label=pl.when(pl.col("id") % 5 > 0).then("label")),
    ),
    "missing groups under a group-blind rule": (
        {"fit": {"group_blind": True, "criterion": "max_profit"}},
        lambda frame: frame.with_columns(group=pl.when(pl.col("id") % 7 > 0).then("group")),
    ),
    "accepted people who never get an outcome": (
        {"outcomes": {"observed_for": "accepted"}},
        lambda frame: frame.with_columns(label=pl.when(pl.col("id") % 5 > 0).then("label")),
    ),
}


@pytest.mark.parametrize("case", QUIET)
def test_nights_that_are_like_the_history_raise_nothing(site, case):
    settings, shaped = QUIET[case]
    site.configure(**settings).write("scores/history.parquet", shaped(people(30_000)))
    site.ok("promote", site.ok("fit")["version"])
    assert [alerts(run_night(site, offset, change=shaped)) for offset in range(3)] == [set()] * 3


def test_weights_that_add_up_to_one_lose_no_evidence(site):
    site.configure(scores={"weight": "w"}).write("scores/history.parquet", people(9000).with_columns(w=1 / 9000))
    site.ok("promote", site.ok("fit")["version"])
    result = run_night(site, 0, change=lambda frame: frame.with_columns(w=1 / 3000), **DRIFT)
    assert ("score_drift", "Cedar") in alerts(result)


def test_outcomes_that_stop_arriving_are_an_alert(watched):
    watched.write("outcomes.parquet", watched.night(0, 3000).select("id", "label"))
    watched.configure(outcomes={"source": "outcomes.parquet", "matures_after_days": 0})
    assert not run_night(watched, 0)["alert"]
    (watched.folder / "outcomes.parquet").unlink()
    assert alerts(run_night(watched, 1)) == {("label_coverage", group) for group in SHARES}


def test_a_group_blind_night_is_checked_with_groups_that_came_later(site):
    site.configure(fit={"group_blind": True, "criterion": "max_profit"}).go_live(9000)
    site.configure(groups={"source": "who.parquet"})
    tonight = site.night(0, 3000, **DRIFT)
    site.apply(0)
    site.write("who.parquet", tonight.select("id", "group"))
    assert ("score_drift", "Cedar") in alerts(monitor(site, 0))


def test_another_favorable_label_is_refused(watched):
    run_night(watched, 0)
    assert watched.configure(outcomes={"favorable": "yes"}).run("monitor", "--date", day(0)).status == 0
    outcome = watched.configure(outcomes={"favorable": 0}).run("monitor", "--date", day(0), "--json")
    assert (outcome.status, outcome.json["error"]["code"]) == (2, "meaning_changed")
    assert "outcomes.favorable" in outcome.err and "the configuration says 0." in outcome.err


def test_mix_held_rows_and_coverage(watched):
    watched.configure(apply={"max_held_share": 0.5})

    def spoiled(frame):
        return frame.with_columns(
            in_cedar(pl.when(pl.col("id") % 3 == 0).then("label"), "label"),
            score=pl.when(pl.col("id") % 10 > 0).then("score"),
        )

    result = run_night(watched, 0, change=spoiled, shares={"Alder": 0.35, "Birch": 0.3, "Cedar": 0.35})
    expected = {("group_mix", "Alder"), ("group_mix", "Cedar"), ("label_coverage", "Cedar")}
    expected |= {("held_rows", group) for group in ("Alder", "Birch", "Cedar", None)}
    assert alerts(result) == expected


def test_a_night_of_a_fifth_of_the_usual_rows_is_an_alert(site):
    site.write("scores/history.parquet", over_weeks(people(84 * 200)))
    site.ok("promote", site.ok("fit")["version"])
    run_night(site, 7, 200)  # once a live night is of their size, the reference's dates say what is usual
    result = run_night(site, 8, 40)
    assert alerts(result) == {("volume", None)}
    [check] = checks(result, "volume")
    assert (check["details"]["observed"], check["details"]["expected"]) == pytest.approx((40, 200))


@pytest.mark.integration
def test_volume_knows_weekends(watched):
    random = np.random.default_rng(0)
    for offset in range(24):
        watched.night(offset, int(random.normal(1, 0.03) * (100 if offset % 7 > 4 else 1000)))
    watched.night(24, 100)
    watched.ok("apply", "--from", day(0), "--to", day(24))
    # A Saturday is judged once there are three earlier weekend days.
    for offset, verdict in (
        (5, "insufficient_evidence"),
        (12, "insufficient_evidence"),
        (19, "ok"),
        (21, "ok"),
    ):
        assert verdicts(monitor(watched, offset), "volume") == {verdict}
    assert alerts(monitor(watched, 24)) == {("volume", None)}


def test_missing_labels_are_never_unfavorable(watched):
    result = run_night(watched, 0, change=lambda frame: frame.with_columns(label=UNKNOWN))
    assert not result["alert"]
    assert verdicts(result, "roc_drift") == verdicts(result, "parity_gap") == {"insufficient_evidence"}


@pytest.mark.parametrize("observed_for", ["accepted", "everyone"])
def test_outcomes_of_the_accepted_never_show_parity(watched, observed_for):
    frame = watched.configure(outcomes={"observed_for": observed_for}).night(0, 20_000)
    feed = pl.read_parquet(watched.apply(0)["decisions"]).select(pl.col("id").cast(pl.Int64), "decision")
    seen = frame.join(feed, on="id")
    watched.write(
        f"scores/{day(0)}.parquet", seen.with_columns(label=pl.when("decision").then("label")).drop("decision")
    )
    result = monitor(watched, 0)
    assert verdicts(result, "roc_drift") == verdicts(result, "parity_gap") == {"insufficient_evidence"}
    assert verdicts(result, "score_drift") == {"ok"}
    assert result["alert"] == (observed_for == "everyone")
    tpr = seen.filter(label=1).group_by("group").agg(pl.col("decision").mean())["decision"]
    bounds = checks(result, "parity_gap")[0]["details"]
    assert bounds["low"] <= tpr.max() - tpr.min() <= bounds["high"]


def test_a_gap_is_ok_only_when_shown_to_be_small(site):
    site.go_live(300_000)
    assert verdicts(run_night(site, 0, 1000), "parity_gap") == {"insufficient_evidence"}
    assert verdicts(run_night(site, 1, 300_000), "parity_gap") == {"ok"}


@pytest.mark.integration
def test_monthly_refits_with_90_day_outcomes(site):
    site.write("outcomes/history.parquet", people(30_000).select("id", "label", known=pl.lit(day(-310))))
    site.configure(outcomes={"source": "outcomes", "known_on": "known", "matures_after_days": 90})
    site.write("scores/history.parquet", people(30_000).drop("label"))
    for month in range(5):
        offset = 30 * month
        version = site.ok("fit", "--as-of", day(offset), "--tolerance", month / 100)["version"]
        site.ok("promote", version)
        frame = site.night(offset, 10_000)
        if month == 1:
            frame = frame.with_columns(in_cedar(pl.col("label").shuffle(seed=1).over("group"), "label"))
        site.write(f"scores/{day(offset)}.parquet", frame.drop("label"))
        # Bad outcomes arrive first, so an immature cohort would look terrible.
        known = pl.when(pl.col("label") == 0).then(pl.lit(day(offset + 20))).otherwise(pl.lit(day(offset + 90)))
        site.write(f"outcomes/{month}.parquet", frame.select("id", "label", known=known))
        site.apply(offset)
        result = monitor(site, offset)
        assert {check["version"] for check in checks(result, "score_drift")} == {month + 1}
        if month < 3:
            assert verdicts(result, "roc_drift") == {"insufficient_evidence"}
        else:
            assert {(c["version"], c["last_date"]) for c in checks(result, "roc_drift")} == {
                (month - 2, str(day(offset - 90)))
            }
        assert (("roc_drift", "Cedar") in alerts(result)) == (month == 4)


def test_verdicts_can_be_reproduced_after_labels_change(watched):
    first = run_night(watched, 0)
    entries = len(list((watched.store / "log").iterdir()))
    assert monitor(watched, 0) == first
    assert len(list((watched.store / "log").iterdir())) == entries
    corrected = watched.night(0, 3000).with_columns(label=1 - pl.col("label"))
    watched.write(f"scores/{day(0)}.parquet", corrected)
    assert monitor(watched, 0, "--replay")["nights"] == first["nights"]
    assert verdicts(monitor(watched, 0), "roc_drift") == {"alert"}


def test_checks_and_incidents_can_be_queried(watched):
    run_night(watched, 0, **DRIFT)
    found = duckdb.sql(
        f"""SELECT "group" ->> 'group' FROM '{watched.store}/monitor/checks/*/*.parquet'
            WHERE kind = 'score_drift' AND verdict = 'alert'"""
    )
    assert found.fetchall() == [("Cedar",)]
    assert pl.read_parquet(watched.store / "monitor/incidents.parquet")["opened"].to_list() == [day(0)]


def test_a_night_that_is_not_published_waits(watched):
    watched.refused("monitor", "--date", day(0), status=75, code="not_published")


@pytest.mark.parametrize("score", ["score", None])
def test_decisions_made_elsewhere_against_a_reference_window(site, score):
    site.configure(scores={"decision": "approved", "score": score})
    for offset, rows, how in ((-1, 30_000, {}), (0, 5000, {}), (1, 5000, DRIFT)):
        site.write(
            f"scores/{day(offset)}.parquet",
            site.night(offset, rows, **how).with_columns(approved=pl.col("score") > 0.5),
        )
    assert "reference_from" in site.refused("monitor", "--date", day(0), code="bad_config")["remedy"]
    site.configure(monitor={"reference_from": day(-7), "reference_to": day(-1)})
    quiet = monitor(site, 0)
    assert not quiet["alert"]
    gaps = [check["verdict"] for check in checks(quiet, "parity_gap")]
    assert gaps == ["insufficient_evidence"] * 3, "one cut-off leaves these groups far apart"
    drifted = alerts(monitor(site, 1))
    assert ("selection_rate", "Cedar") in drifted
    assert (("score_drift", "Cedar") in drifted) == bool(score)
