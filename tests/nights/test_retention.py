"""After purge and erase, nothing in the store describes those people, and everyone else is served as before."""

import datetime as dt
import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from tests.support import day, decisions, people

PERSON = "10000007"
TODAY = dt.datetime.now(dt.UTC).date()


@pytest.fixture
def nights(live):
    live.frames = [live.night(offset) for offset in (0, 1)]
    live.batches = live.ok("apply", "--from", day(0), "--to", day(1))["batches"]
    live.ok("monitor", "--from", day(0), "--to", day(1))
    return live


def stored_numbers(site):
    tables = [pl.read_parquet(path) for path in site.store.rglob("*.parquet")]
    return {value for table in tables for column in table.select(pl.col(pl.Float64)) for value in column}


def files_naming(site, person):
    def text_of(path):
        return pl.read_parquet(path).write_json() if path.suffix == ".parquet" else path.read_text()

    return [path for path in site.store.rglob("*") if path.is_file() and f'"{person}"' in text_of(path)]


def test_a_purge_of_the_future_or_of_unfinished_cohorts_is_refused(nights):
    assert nights.refused("purge", "--before", "2062-01-01")["code"] == "bad_dates"
    nights.configure(outcomes={"matures_after_days": 5000})
    assert nights.refused("purge", "--before", day(1))["code"] == "immature"
    assert nights.ok("purge", "--before", day(1), "--allow-immature")["rows"] == 300


@pytest.mark.parametrize("command", [("purge", "--before", day(1)), ("erase", PERSON), ("withdraw", "--date", day(0))])
def test_it_says_first_what_it_will_destroy(nights, command):
    before = nights.published()
    plan = nights.ok(*command, "--reason", "asked", "--dry-run")["plan"]
    assert nights.published() == before
    outcome = nights.run(*command, "--reason", "asked")
    assert outcome.status == 0
    assert plan and plan in outcome.err
    assert nights.published() != before


def test_no_purged_score_is_left_even_after_a_refit(nights):
    scores = {*people(3000)["score"], *nights.frames[0]["score"], *nights.frames[1]["score"]}
    assert len(stored_numbers(nights) & scores) > 3000
    nights.ok("purge", "--before", day(2))
    assert nights.ok("fit", "--tolerance", 0.05)["new"]
    assert not stored_numbers(nights) & scores
    assert nights.ok("verify")["ok"] and nights.run("status").status == 0


def test_a_purged_version_decides_and_is_monitored_as_before(site):
    site.go_live(60_000)
    site.night(0, rows=5000)
    site.night(1, rows=5000, shift={"Birch": -1})
    expected = pl.read_parquet(site.apply(0, "--shadow", 1)["record"])
    assert site.ok("purge", "--before", day(0))["smoothed_versions"] == [1]
    assert decisions(site.apply(0)) == dict(expected["id", "decision"].rows())
    assert not site.ok("monitor", "--date", day(0))["incidents"]
    site.apply(1)
    assert [each["group"] for each in site.ok("monitor", "--date", day(1), status=3)["incidents"] if each["group"]] == [
        {"group": "Birch"}
    ]


def test_verify_finds_what_a_purge_left(nights, tmp_path):
    shutil.copytree(nights.store / "restricted", tmp_path / "backup")
    nights.ok("purge", "--before", day(1))
    shutil.copytree(tmp_path / "backup", nights.store / "restricted", dirs_exist_ok=True)
    left = {problem["file"].split("/")[1] for problem in nights.ok("verify", status=2)["problems"]}
    assert left == {"records", "counts", "monitor"}
    nights.ok("purge", "--before", day(1))
    assert nights.ok("verify")["ok"]


def test_an_erased_person_is_gone_and_stays_gone(nights):
    nights.apply(0, "--shadow", 1)
    others = {key: decision for key, decision in decisions(nights.batches[0]).items() if key != PERSON}
    score = nights.frames[0].filter(id=int(PERSON))["score"].item()
    assert files_naming(nights, PERSON) and score in stored_numbers(nights)
    assert nights.ok("erase", PERSON, "--reason", "ticket 12")["rows"] == 2
    again = nights.apply(0)
    assert (again["status"], decisions(again), again["accepted"]) == ("unchanged", others, sum(others.values()))
    assert nights.ok("fit")["data"]["rows"] == 3599
    assert not files_naming(nights, PERSON) and score not in stored_numbers(nights)
    assert nights.ok("verify")["ok"]


def test_nothing_public_tells_one_persons_decision_by_subtraction(nights):
    nights.ok("erase", PERSON, "--reason", "ticket 12")
    nights.ok("monitor", "--date", day(0))
    entries = [json.loads(path.read_text()) for path in nights.store.glob("log/0*.json")]
    assert {entry.get("accepted") for entry in entries} == {None}
    assert len(list(nights.store.glob(f"monitor/**/date={day(0)}/*"))) == 1


def test_slips_in_an_erasure(nights):
    assert nights.refused("erase", "1000007", "--reason", "ticket")["code"] == "unknown_id"
    assert (
        "names the person"
        in nights.refused("erase", PERSON, "--reason", f"{PERSON} asked", code="bad_arguments")["message"]
    )
    broken = nights.write("scores/broken.parquet", "not Parquet")
    assert (
        "cannot be searched" in nights.refused("erase", "1000007", "--reason", "ticket", code="bad_source")["message"]
    )
    broken.unlink()
    nights.ok("withdraw", "--date", day(1), "--reason", f"appeal of {PERSON}")
    assert "seems to name this person" in nights.ok("erase", PERSON, "--reason", "ticket")["notes"][0]


def test_an_erasure_does_not_make_a_stale_batch_look_new(live):
    live.configure(batches={"source": "inbox.parquet"}).write("inbox.parquet", people(200).drop("day"))
    live.ok("apply", "--date", TODAY - dt.timedelta(1))
    live.ok("erase", 7, "--reason", "ticket")
    assert live.refused("apply", "--date", TODAY, status=75)["code"] == "stale_batch"


def test_checks_and_alerts_give_no_figure_of_a_lone_person(site):
    site.go_live(6000)
    frame = people(400, on=day(0))
    site.write(
        "scores/night.parquet", frame.filter((pl.col("group") != "Cedar") | (pl.col("group").is_first_distinct()))
    )
    site.apply(0)
    printed = site.run("monitor", "--date", day(0), "--json").json["nights"][0]["checks"]
    [lone] = [check for check in printed if (check["kind"], check["group"]) == ("selection_rate", {"group": "Cedar"})]
    assert lone["people"] == 1 and lone["value"] is not None
    stored = pl.read_parquet(site.store / "monitor/checks").filter(pl.col("group").str.contains("Cedar"))
    own = stored.filter(pl.col("kind") != "group_mix")
    assert len(own) >= 3 and own["value"].is_null().all() and set(own["details"]) == {"{}"}


def test_a_tiny_group_of_the_fit_stays_under_restricted(site):
    history = people(3000).with_columns(group=pl.when(pl.col("id") < 6).then(pl.lit("Few")).otherwise("group"))
    site.configure(fit={"criterion": "max_profit"}).write("scores/history.parquet", history)
    site.ok("promote", site.ok("fit")["version"])
    site.night(0, shares={"Alder": 0.5, "Few": 0.5})
    site.apply(0)
    site.ok("monitor", "--date", day(0), status=3)  # half the night is of a group that was six people
    site.ok("report", 1)
    assert not [*site.store.glob("versions/*"), *site.store.glob("reports/*")]
    checks = pl.read_parquet(site.store / "monitor/checks").filter(pl.col("group").str.contains("Few"))
    assert set(checks.filter(pl.col("kind").str.ends_with("drift"))["details"]) == {"{}"}


@pytest.mark.parametrize("command", [("purge", "--before", day(1)), ("erase", PERSON)])
def test_full_editions_of_audits_go_too(nights, command):
    nights.write("scores/lone.parquet", people(1, first_id=9000).with_columns(group=pl.lit("Lone")))
    assert nights.ok("audit", "--threshold", 0.5)["restricted_folder"]
    nights.ok(*command, "--reason", "asked")
    assert not list(nights.store.glob("restricted/audits/*/*")) and list(nights.store.glob("audits/*/report.html"))


@pytest.mark.parametrize("criterion", ["max_profit", "equalized_odds"])
def test_a_purge_takes_a_tiny_groups_outcomes_out_of_its_version(site, criterion):
    few = people(6, first_id=9000).sort("score").with_columns(group=pl.lit("Few"), label=pl.Series([0, 1, 0, 1, 1, 1]))
    site.configure(fit={"criterion": criterion}).write("scores/few.parquet", few)
    before = site.go_live()
    assert before["groups"][-1]["auc"] == 7 / 8
    site.night(0)
    site.apply(0)
    site.ok("purge", "--before", day(0))
    refit = site.ok("fit", "--to", day(-1), "--false-positive-cost", 1.0001)
    after = site.ok("show", 1)
    for version in (after, refit):
        assert [version["groups"][-1][name] for name in ("auc", "tpr", "fpr", "selection_rate")] == [None] * 4
        assert not {step["threshold"] for step in version["groups"][-1]["steps"]} & set(few["score"])
    assert (
        after["groups"][:-1] == before["groups"][:-1] and after["groups"][-1]["steps"] == before["groups"][-1]["steps"]
    )
    assert after["gaps"]["tpr"] == (before["gaps"]["tpr"] if criterion == "equalized_odds" else None)
    assert len(list(site.store.glob("restricted/versions/0001*"))) == 1 and site.ok("verify")["ok"]
    site.write(f"scores/{day(1)}.parquet", people(600, on=day(1), first_id=10**8, shares={"Alder": 0.5, "Few": 0.5}))
    site.apply(1)
    for command in ("show 1", "versions", "report 1", "report 2", "diff 1 2", "audit"):
        assert site.run(*command.split()).status == 0, command
    assert site.run("monitor", "--date", day(1)).status == 3, "half the night is of a group that was six people"


def test_pages_and_small_audits_of_format_1_go_too(nights):
    kept = [nights.ok("report")["report"], nights.ok("audit")["report"]]
    gone = [nights.write("store/reports/monitoring-old.html", "<html>Zuni: 100% among 1 people</html>")]
    for name, size in (("small", 1), ("large", 50)):
        nights.write(f"store/audits/{name}/manifest.json", '{"format": 1}')
        counts = f"group.race,version,month,label,decision,people\nZuni,1,2025-03,favorable,accepted,{size}\n"
        (gone if size < 10 else kept).append(nights.write(f"store/audits/{name}/counts/decisions.csv", counts))
    nights.ok("erase", PERSON, "--reason", "ticket")
    assert all(Path(path).exists() for path in kept) and not any(path.exists() for path in gone)
