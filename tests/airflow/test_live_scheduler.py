"""The DAGs under a real scheduler, driven over REST as a person would drive them.

`credit` goes through its life in the order of the fixtures. The others meet what can go wrong.
"""

import base64
import datetime as dt
import json
import re
import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

from fairops import Project
from fairops.demo.airflow.client import build_run_path
from fairops.demo.airflow.home import Home
from fairops.demo.airflow.processes import ALL_SERVERS, run_servers
from tests.airflow.live import DAG_FILE, PASSWORD, VAULT_SALT, ZONE, Airflow, chat_server, ensure_plugin
from tests.airflow.support import processes_of
from tests.support import Site, people

pytestmark = pytest.mark.integration
FIRST_ID = 7_000_000_000
DRIFT = {"Birch": -1.5}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, today = tmp_path_factory.mktemp("live"), dt.datetime.now(ZONE).date()
    with chat_server() as (port, messages):
        shared = {"timezone": ZONE.key, "batches": {"schedule": "0 0 * * *"}}
        credit = Site(folder / "credit").configure(
            name="credit", scores={"source": "${SCORES}"}, monitor={"notify": ["${CHAT}"]}, **shared
        )
        credit.write("scores/history.parquet", people(6000))
        faulty = Site(folder / "faulty").configure(
            name="faulty", monitor={"notify": [f"json://127.0.0.1:{port}/faulty"]}, **shared
        )
        faulty.go_live(6000)
        Site(folder / "unconnected").configure(name="unconnected", scores={"id": None}, outcomes=None)
        (folder / "dags").mkdir()
        dag_file = DAG_FILE.format(folder=str(folder), today=str(today))
        (folder / "dags" / "projects.py").write_text(dag_file)

        home = Home(folder / "airflow", folder / "dags", variables={"FAIROPS_SALT": "the-workers-own-salt"})
        home.prepare()
        ensure_plugin(home)
        with run_servers(home, *ALL_SERVERS) as servers:
            airflow = Airflow(servers)
            chat = {"conn_type": "json", "host": "127.0.0.1", "port": port, "login": "bot", "password": PASSWORD}
            vault = {"conn_type": "generic", "password": VAULT_SALT, "extra": json.dumps({"folder": "scores"})}
            for name, connection in (("chat", chat), ("vault", vault)):
                airflow.call("POST", "/connections", {"connection_id": name, **connection})
            airflow.until("the DAGs", lambda: airflow.call("GET", "/dags")["total_entries"] == 9)
            airflow.unpause("fairops_credit_fit", "fairops_credit_monitor", "fairops_unconnected_audit")
            airflow.unpause("fairops_faulty_fit", "fairops_faulty_nightly", "fairops_faulty_monitor")
            yield SimpleNamespace(airflow=airflow, credit=credit, faulty=faulty, today=today, messages=messages)
    assert not processes_of(home.folder)


def write_night(world, site, offset, rows=1500, **how):
    day = world.today + dt.timedelta(offset)
    frame = people(rows, seed=100 + offset, on=day, first_id=FIRST_ID + (100 + offset) * 10_000, **how)
    # Renamed into place, since a sensor may be looking.
    site.write("arriving.parquet", frame).rename(site.folder / "scores" / f"{day}.parquet")
    return day


def promotions(site):
    return [(each["version"], each["by"], each["reason"]) for each in Project(site.config).versions()["promotions"]]


def feed_dates(site):
    return {dt.date.fromisoformat(path.name.removeprefix("date=")) for path in site.store.glob("feed/*")}


@pytest.fixture(scope="module")
def approved(world):
    airflow = world.airflow
    run = airflow.trigger("fairops_credit_fit")
    airflow.reaches(run, "approve", "awaiting_input")
    assert promotions(world.credit) == []
    airflow.answer(run, "Approve", reason="The gaps are closed")
    assert airflow.ended(run)[0] == "success"
    return run


@pytest.fixture(scope="module")
def scheduled_night(world, approved):
    airflow = world.airflow
    write_night(world, world.credit, 1)  # in case midnight passes
    airflow.unpause("fairops_credit_nightly")
    [run] = airflow.runs_of_type("fairops_credit_nightly", "scheduled", 1)
    airflow.reaches(run, "wait_for_batch", "up_for_reschedule")
    assert not feed_dates(world.credit)
    write_night(world, world.credit, 0)
    assert airflow.ended(run)[0] == "success"
    return run


@pytest.fixture(scope="module")
def alerted(world, scheduled_night):
    day = write_night(world, world.credit, 2, shift=DRIFT)
    world.airflow.trigger("fairops_credit_nightly", date=str(day))
    run = world.airflow.monitoring_of("fairops_credit_monitor", day)
    world.airflow.ended(run)
    return run


def test_an_approval_promotes_and_the_log_says_who(world, approved):
    assert promotions(world.credit) == [(1, "admin", "The gaps are closed")]
    report = world.airflow.returned(approved, "report")
    question = world.airflow.of_task(approved, "approve", "/-1/hitlDetails")
    assert "version 1 of credit" in question["subject"] and report["url"] in question["body"]
    assert "**Constraints.** None." in question["body"] and "cut-offs differ by group" in question["body"]
    status, headers, page = world.airflow.open_page(report["url"])
    assert (status, page) == (200, Path(report["report"]).read_text(encoding="utf-8"))
    assert "default-src 'none'" in headers["Content-Security-Policy"]


def test_pages_need_a_login_and_only_the_public_ones_are_served(world, approved):
    airflow, root = world.airflow, "/fairops/fairops_credit"
    status, headers, _ = airflow.open_page(f"{root}/index.html", logged_in=False)
    assert status == 307 and headers["Location"] == "/api/v2/auth/login?next=%2Ffairops%2Ffairops_credit%2Findex.html"
    assert airflow.open_page("/fairops/of-dag/fairops_credit_fit")[1]["Location"] == f"{root}/index.html"
    assert "Version 1: equalized odds" in airflow.open_page(f"{root}/index.html")[2]

    copies = airflow.home.folder / "logs" / "fairops-pages" / "fairops_credit"
    assert {path.suffix for path in copies.rglob("*") if path.is_file()} == {".html"}
    misplaced = copies / "restricted" / "reports" / "version-1-a.html"
    misplaced.parent.mkdir(parents=True)
    misplaced.write_text("about very few people")
    for key in ("restricted/reports/version-1-a.html", "reports/../restricted/reports/version-1-a.html"):
        assert airflow.open_page(f"{root}/{key}")[0] == 404
    assert "AIRFLOW__FAIROPS__PAGES" in airflow.open_page(f"{root}/reports/version-99-a.html")[2]


def test_a_rejection_promotes_nothing(world, approved):
    airflow = world.airflow
    run = airflow.trigger("fairops_credit_fit", settings={"tolerance": 0.05})
    airflow.reaches(run, "approve", "awaiting_input")
    airflow.answer(run, "Reject", reason="Too loose")
    state, tasks = airflow.ended(run)
    assert (state, tasks["approve"], tasks["promote"]) == ("success", "success", "skipped")
    assert Project(world.credit.config).show(2)["settings"]["tolerance"] == 0.05
    assert [promotion[0] for promotion in promotions(world.credit)] == [1]
    [rejection] = Project(world.credit.config).versions()["rejections"]
    assert (rejection["version"], rejection["by"], rejection["reason"]) == (2, "admin", "Too loose")


def test_an_approval_of_one_version_promotes_no_other(world, approved):
    airflow = world.airflow
    run = airflow.trigger("fairops_credit_fit", last="2024-12-31", settings={"tolerance": 0.07})
    airflow.reaches(run, "approve", "awaiting_input")
    shown = airflow.returned(run, "report")["version"]
    more = world.credit.write("scores/more.parquet", people(500, seed=9, first_id=900_000))
    for task in ("aggregate", "fit", "report"):
        body = {"dag_run_id": run["dag_run_id"], "task_ids": [task], "dry_run": False, "only_failed": False}
        airflow.call("POST", "/dags/fairops_credit_fit/clearTaskInstances", body)
        airflow.reaches(run, task, "success")
    more.unlink()
    assert airflow.returned(run, "report")["version"] == shown + 1
    assert f"version {shown} " in airflow.of_task(run, "approve", "/-1/hitlDetails")["subject"]
    airflow.answer(run, "Approve", reason="As shown")

    def asked_anew():
        task = airflow.of_task(run, "approve")
        return (task["try_number"], task["state"]) == (2, "awaiting_input")

    airflow.until("the new question", asked_anew)
    assert f"version {shown + 1} " in airflow.of_task(run, "approve", "/-1/hitlDetails")["subject"]
    airflow.answer(run, "Reject", reason=None)
    assert airflow.ended(run)[0] == "success"
    assert [promotion[0] for promotion in promotions(world.credit)] == [1]


def test_a_scheduled_night_waits_for_its_batch_and_triggers_the_monitor_for_its_date(world, scheduled_night):
    airflow = world.airflow
    assert dt.datetime.fromisoformat(scheduled_night["logical_date"]).astimezone(dt.UTC).date() != world.today
    assert airflow.returned(scheduled_night, "apply")["date"] == str(world.today)
    monitoring = airflow.monitoring_of("fairops_credit_monitor", world.today)
    assert (monitoring["run_type"], monitoring["logical_date"]) == ("asset_triggered", None)
    assert airflow.ended(monitoring)[0] == "success"
    assert airflow.returned(monitoring, "monitor")["dates"] == [str(world.today)]


def test_the_salt_comes_from_a_connection(world, scheduled_night):
    records = pl.read_parquet(list(world.credit.store.glob(f"restricted/records/date={world.today}/*.parquet")))
    person, coin = records.drop_nulls("coin").select("id", "coin").row(0)
    assert coin == int(sha256(f"{VAULT_SALT}:{person}".encode()).hexdigest()[:13], 16) / 2**52


def test_drift_turns_the_run_red_and_is_announced_once_with_the_connections_login(world, alerted):
    assert world.airflow.ended(alerted) == ("failed", {"monitor": "success", "no_open_alert": "failed"})
    assert world.airflow.of_task(alerted, "no_open_alert")["try_number"] == 1
    [message] = [message for message in world.messages if message["type"] == "warning"]
    assert "Birch" in message["message"]
    headline, since = message["message"].partition(". ")[0], world.today + dt.timedelta(2)
    log = world.airflow.log(alerted, "no_open_alert")
    assert headline in log and "Next: Ask the score" in log and "error_detail" not in log
    note = world.airflow.call("GET", build_run_path(alerted))["note"]
    assert f"for Birch, since {since}" in note.splitlines()[0] and "**Next:** Ask the score" in note
    assert headline.partition(", among")[0] in world.airflow.open_page(re.search(r"\(<(.*?)>\)", note)[1])[2]
    assert base64.b64decode(message["authorization"].split()[1]).decode() == f"bot:{PASSWORD}"


def test_a_backfill_decides_each_date_less_the_lag_and_announces_nothing(world):
    airflow, days = world.airflow, [write_night(world, world.faulty, offset, shift=DRIFT) for offset in (-11, -10)]
    airflow.backfill("fairops_faulty_nightly", *(day + dt.timedelta(1) for day in days))
    runs = airflow.runs_of_type("fairops_faulty_nightly", "backfill", 2)
    assert [airflow.ended(run)[0] for run in runs] == ["success", "success"]
    assert feed_dates(world.faulty) == set(days)
    for day in days:
        monitoring = airflow.monitoring_of("fairops_faulty_monitor", day)
        assert airflow.ended(monitoring)[1]["monitor"] == "success"
        assert airflow.returned(monitoring, "monitor")["dates"] == [str(day)]
    assert Project(world.faulty.config).status()["incidents"]
    assert not [message for message in world.messages if message["path"] == "/faulty"]


@pytest.fixture(scope="module")
def faults(world):
    """Started together, to save time."""
    day = world.today - dt.timedelta(20)
    twice = people(50, on=day, first_id=FIRST_ID)
    world.faulty.write("scores/twice.parquet", pl.concat([twice, twice]))
    return SimpleNamespace(
        late=world.airflow.trigger("fairops_faulty_nightly"),
        refused=world.airflow.trigger("fairops_faulty_nightly", date=str(day)),
        too_early=world.airflow.trigger("fairops_faulty_monitor", date=str(day)),
        unconnected=world.airflow.trigger("fairops_unconnected_audit"),
        unanswered=world.airflow.trigger("fairops_faulty_fit", last="2024-12-31", settings={"tolerance": 0.05}),
    )


def test_a_batch_that_misses_its_deadline_fails_the_run(world, faults):
    airflow, run = world.airflow, faults.late
    assert airflow.ended(run) == ("failed", {"wait_for_batch": "failed", "apply": "upstream_failed"})
    # The deadline is never retried.
    assert sum("AirflowSensorTimeout" in line for line in airflow.log(run, "wait_for_batch").splitlines()) == 1
    yesterday = dt.datetime.fromisoformat(run["run_after"]).astimezone(ZONE).date() - dt.timedelta(1)
    assert f"The batch for {yesterday} has not arrived" in airflow.log(run, "wait_for_batch")


def test_a_refusal_is_not_retried(world, faults):
    airflow, run = world.airflow, faults.refused
    assert airflow.ended(run) == ("failed", {"wait_for_batch": "success", "apply": "failed"})
    assert airflow.of_task(run, "apply")["try_number"] == 1
    assert "Remove the duplicates" in airflow.log(run, "apply")
    assert dt.date.fromisoformat(run["conf"]["date"]) not in feed_dates(world.faulty)


def test_try_again_later_is_retried(world, faults):
    airflow, run = world.airflow, faults.too_early
    assert airflow.ended(run) == ("failed", {"monitor": "failed", "no_open_alert": "upstream_failed"})
    assert airflow.of_task(run, "monitor")["try_number"] == 2


def test_a_missing_connection_is_refused_by_name(world, faults):
    airflow, run = world.airflow, faults.unconnected
    assert airflow.ended(run) == ("failed", {"audit": "failed"})
    assert airflow.of_task(run, "audit")["try_number"] == 1
    assert "no connection 'warehouse'" in airflow.log(run, "audit")


def test_silence_is_no_approval(world, faults):
    state, tasks = world.airflow.ended(faults.unanswered)
    assert (state, tasks["approve"], tasks["promote"]) == ("failed", "failed", "upstream_failed")
    assert "Nobody answered in time" in world.airflow.log(faults.unanswered, "approve")
    assert [promotion[0] for promotion in promotions(world.faulty)] == [1]


def test_an_audit_covers_the_days_before_its_run(world, scheduled_night):
    airflow, night = world.airflow, write_night(world, world.credit, -3)
    assert airflow.ended(airflow.trigger("fairops_credit_nightly", date=str(night)))[0] == "success"
    airflow.unpause("fairops_credit_audit")
    due = night + dt.timedelta(1)
    airflow.backfill("fairops_credit_audit", due, due)
    [run] = airflow.runs_of_type("fairops_credit_audit", "backfill", 1)
    assert airflow.ended(run)[0] == "success"
    audit = airflow.returned(run, "audit")
    assert (audit["first"], audit["last"]) == (str(due - dt.timedelta(30)), str(night))
    assert airflow.open_page(audit["url"])[2] == Path(audit["report"]).read_text(encoding="utf-8")
    assert audit["url"] in airflow.call("GET", build_run_path(run))["note"]


def test_a_rule_that_ignores_the_score_needs_the_approvers_override(world, alerted):
    airflow = world.airflow
    run = airflow.trigger("fairops_credit_fit", settings={"min_selection_rate": 1})
    airflow.reaches(run, "approve", "awaiting_input")
    assert "accepts everyone" in airflow.of_task(run, "approve", "/-1/hitlDetails")["body"]
    airflow.answer(run, "Approve", reason=None, allow_trivial=True)
    assert airflow.ended(run)[0] == "success"
    promotion = Project(world.credit.config).versions()["promotions"][-1]
    assert promotion["allowed_trivial"] and run["dag_run_id"] in promotion["reason"]


def test_airflow_keeps_references_but_no_row_salt_or_password(world, alerted, faults):
    home = world.airflow.home.folder
    with closing(sqlite3.connect(f"file:{home / 'airflow.db'}?mode=ro", uri=True, timeout=60)) as database:
        kept = "\n".join(database.iterdump())
    xcoms = [
        json.dumps(world.airflow.returned({"dag_id": each["dag_id"], "dag_run_id": each["run_id"]}, each["task_id"]))
        for each in world.airflow.call("GET", "/dags/~/dagRuns/~/taskInstances/~/xcomEntries?limit=100")["xcom_entries"]
    ]
    assert xcoms and max(map(len, xcoms)) < 1000
    assert not [value for value in xcoms if "Birch" in value]
    kept += "".join(path.read_text() for path in home.rglob("*.log"))
    person = FIRST_ID + 100 * 10_000 + 1
    for private in (VAULT_SALT, "the-workers-own-salt", "w0rd", str(person), str(FIRST_ID + 1)):
        assert private not in kept
