"""Tables that follow the store, in real warehouses, which are read here without fairops."""

import random
import shutil
import signal
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import closing, contextmanager
from itertools import count

import duckdb
import polars as pl
import psycopg
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.engines.servers import PASSWORD, Pooler
from tests.support import Site, day

pytestmark = pytest.mark.integration
COLUMNS = ["date", "id", "decision", "version", "revision"]


class InPostgres:
    def __init__(self, server, folder):
        self.server, self.target, self.schema = server, server.url, f"Risk {uuid.uuid4().hex[:8]}"

    def sql(self, statement, table="decisions"):
        return self.server.sql(statement.format(schema=f'"{self.schema}"', table=f'"{self.schema}".{table}'))

    def rows(self, table="decisions"):
        return self.sql("SELECT * FROM {table}", table)

    def delete(self, row_id):
        self.sql(f"DELETE FROM {{table}} WHERE id = '{row_id}'")

    def drop(self):
        self.sql("DROP TABLE {table}")

    def create_own(self):
        self.sql("CREATE SCHEMA IF NOT EXISTS {schema}")
        self.sql("CREATE TABLE {table} (date date, id text, decision boolean, version integer, revision integer)")
        self.sql(f"INSERT INTO {{table}} VALUES ('{day(0)}', 'theirs', true, 1, 1)")


class InDuckDB(InPostgres):
    def __init__(self, server, folder):
        self.target, self.schema = str(folder / "risk.duckdb"), "risk"

    def sql(self, statement, table="decisions"):
        with duckdb.connect(self.target) as connection:
            return connection.execute(statement.format(schema="risk.risk", table=f"risk.risk.{table}")).fetchall()


class InDelta:
    def __init__(self, server, folder):
        self.target, self.schema = str(folder / "lake"), "risk"

    def rows(self, table="decisions"):
        found = pl.DataFrame(DeltaTable(f"{self.target}/risk/{table}").scan())
        return found.select("date", pl.exclude("date")).rows()

    def delete(self, row_id):
        DeltaTable(f"{self.target}/risk/decisions").delete(f"id = '{row_id}'")

    def drop(self):
        shutil.rmtree(f"{self.target}/risk/decisions")

    def create_own(self):
        frame = pl.DataFrame([(day(0), "theirs", True, 1, 1)], schema=COLUMNS, orient="row")
        write_deltalake(f"{self.target}/risk/decisions", frame)


def connect(site, warehouse, *kinds):
    site.configure(deliver={"target": warehouse.target} | {kind: f"{warehouse.schema}.{kind}" for kind in kinds})
    return warehouse


@pytest.fixture(params=[InPostgres, InDuckDB, InDelta])
def warehouse(request, live, tmp_path):
    server = request.getfixturevalue("postgres") if request.param is InPostgres else None
    return connect(live, request.param(server, tmp_path), "decisions")


def feed(site):
    files = list((site.store / "feed").glob("*/*"))
    return Counter(pl.read_parquet(files, hive_partitioning=True).select(COLUMNS).rows() if files else [])


def assert_follows(site, warehouse):
    assert Counter(warehouse.rows()) == feed(site)
    assert site.ok("verify")["ok"]
    assert not any(table["behind"] or table["failure"] for table in site.ok("status")["tables"])


@contextmanager
def without_delivery(site):
    settings = site.settings["deliver"]
    yield site.configure(deliver=None)
    site.configure(deliver=settings)


def revise(site, shift, rows=300):
    site.night(0, rows, shift={"Alder": shift})
    return site.ok("apply", "--date", day(0), "--revise", "--reason", "rescored")


def test_every_change_reaches_the_table(live, warehouse, tmp_path):
    connect(live, warehouse, "decisions", "metrics")
    odd = pl.Series(["O'Brien", 'say "no"', "back\\slash", "tab\tand\nline", "名前", "100%"])
    frame = live.night(0).with_columns(pl.col("id").cast(str))
    frame = frame.with_columns(id=pl.concat([odd, frame["id"][6:]]), score=frame["score"].scatter(0, None))
    live.write(f"scores/{day(0)}.parquet", frame)
    live.night(1), live.night(2)
    live.refused("deliver", "--date", "yesterday", code="bad_dates")
    assert live.run("apply", "--from", day(0), "--to", day(3)).status == 75  # the dates before it are delivered
    assert len(warehouse.rows()) == 900
    listed = live.write("list.parquet", odd.to_frame("id"))
    steps = [
        ["monitor", "--from", day(0), "--to", day(2)],
        ["override", "--file", listed, "--date", day(0), "--accept", "--reason", "appeal"],
        ["override", "O'Brien", "--date", day(0), "--undo", "--reason", "mistake"],
        ["withdraw", "--date", day(2), "--reason", "mistake"],
        ["erase", "20000007", "--reason", "asked"],
        ["purge", "--before", day(1)],
    ]
    for step in steps:
        assert [table["problem"] for table in live.ok(*step)["tables"]] == [None, None]
        assert_follows(live, warehouse)
    assert {row[0] for row in warehouse.rows("metrics")} == {day(0), day(1)}
    if isinstance(warehouse, InDelta):
        lake = tmp_path / "lake/risk/decisions"
        assert len(pl.read_parquet(list(lake.glob("date=*/*.parquet")))) == 299
        assert not any(b"2000000" in path.read_bytes() for path in lake.glob("_delta_log/*.json"))
    before = live.published()
    assert [table["dates"] for table in live.ok("deliver")["tables"]] == [[], []]
    assert live.published() == before and PASSWORD.encode() not in b"".join(before.values())


def test_other_programs_changes_are_found_and_mended(live, warehouse):
    live.night(0), live.night(1)
    live.ok("apply", "--from", day(0), "--to", day(1))
    warehouse.delete("10000003")
    assert f"--date {day(0)}" in live.refused("verify", code="table_differs")["remedy"]
    live.ok("deliver", "--date", day(0))
    assert_follows(live, warehouse)
    warehouse.drop()
    live.refused("verify", code="table_behind")
    live.ok("deliver")
    assert_follows(live, warehouse)

    shutil.copytree(live.store, live.folder / "backup")
    live.night(2), live.apply(2)
    shutil.rmtree(live.store)
    shutil.move(live.folder / "backup", live.store)
    assert revise(live, 1)["tables"][0]["problem"]["code"] == "table_ahead"
    live.ok("deliver", "--rebuild")
    assert_follows(live, warehouse)


def test_a_table_that_this_store_did_not_create(live, warehouse, tmp_path):
    warehouse.create_own()
    theirs = warehouse.rows()
    live.night(0)
    applied = live.run("apply", "--date", day(0))
    assert (applied.status, "[foreign_table]" in applied.err, len(feed(live))) == (0, True, 300)
    [table] = live.ok("status")["tables"]
    assert (table["behind"], table["failure"]) == ([str(day(0))], "foreign_table")
    for command in (["deliver"], ["deliver", "--rebuild"], ["check"], ["verify"]):
        live.refused(*command, code="foreign_table")
    assert warehouse.rows() == theirs

    warehouse.drop()
    live.ok("deliver")
    other = Site(tmp_path / "other")
    other.go_live()
    connect(other, warehouse, "decisions")
    assert other.run("deliver", "--rebuild", "--json").json["error"]["code"] == "foreign_table"
    assert_follows(live, warehouse)


# Runs a command that sends itself a signal at its nth step: before a statement that changes the table, when rows are
# being streamed to it, or before a file is put in the store.
INTERRUPTED = """
import os, sys
from fairops.cli.app import run_command_line
from fairops.jobs.deliver.tables import KeptTable
from fairops.warehouse.targets import duckdb_file, postgres
left, only = [int(sys.argv[2])], sys.argv[3]
def step(kind, result=None):
    left[0] -= only in (kind, "any")
    if not left[0]:
        left[0] = -1
        print("interrupted", flush=True)
        os.kill(os.getpid(), int(sys.argv[1]))
    return result
def before_statement(engine, sql):
    if sql.startswith(("CREATE", "COMMENT", "DELETE", "COMMIT")):
        step("statement")
postgres.log_statement = duckdb_file.log_statement = before_statement
read_rows, link = KeptTable.read_rows, os.link
KeptTable.read_rows = lambda *given: read_rows(*given).map_batches(lambda rows: step("rows", rows), streamable=True)
os.link = lambda *paths: step("file") or link(*paths)
sys.exit(run_command_line(sys.argv[4:]))
"""


def start_interrupted(site, number, nth, only="any"):
    arguments = [str(int(number)), str(nth), only, "deliver", "--config", site.config]
    return subprocess.Popen([sys.executable, "-c", INTERRUPTED, *arguments], stdout=subprocess.PIPE, text=True)


@contextmanager
def paused_in_mid_copy(site):
    """A delivery that has planned its update and stands still within it, until the block ends."""
    with start_interrupted(site, signal.SIGSTOP, 1, "rows") as job:
        try:
            assert job.stdout.readline() == "interrupted\n"
            yield job
        finally:
            while job.poll() is None:  # its stop may come after the first signal to go on
                job.send_signal(signal.SIGCONT)
                time.sleep(0.05)


def test_sigkill_at_every_step(live, warehouse):
    live.night(0), live.apply(0)
    seen = set()
    for nth in count(1):
        old = feed(live)
        with without_delivery(live):
            revise(live, nth % 2)
        with start_interrupted(live, signal.SIGKILL, nth) as job:
            job.communicate()
        if job.returncode == 0:
            break
        assert job.returncode == -signal.SIGKILL
        seen.add([old, feed(live)].index(Counter(warehouse.rows())))
        live.ok("deliver")
        assert_follows(live, warehouse)
    assert seen == {0, 1}


def test_a_slow_job_never_overtakes_a_newer_revision(live, warehouse):
    live.night(0), live.apply(0)
    old = feed(live)
    with without_delivery(live):
        revise(live, 1)
    with paused_in_mid_copy(live) as slow:
        if not isinstance(warehouse, InDuckDB):  # whose lock keeps readers out too
            assert Counter(warehouse.rows()) == old
        with without_delivery(live):
            revise(live, -1)
        quick = live.start("deliver")
        if isinstance(warehouse, InDelta):  # with no lock to wait for, it commits first
            quick.wait(60)
        else:
            time.sleep(2)
    assert (quick.communicate()[1], quick.returncode, slow.returncode) == ("", 0, 0)
    assert {row[-1] for row in warehouse.rows()} == {3}
    assert_follows(live, warehouse)


def test_jobs_that_race_to_create_the_table(live, warehouse):
    live.night(0), live.night(1)
    jobs = [live.start("apply", "--date", day(offset)) for offset in (0, 1)]
    assert [job.communicate()[1] for job in jobs] == ["", ""]
    assert_follows(live, warehouse)


def test_a_server_that_dies_midway(live, postgres):
    warehouse = connect(live, InPostgres(postgres, None), "decisions")
    live.night(0), live.apply(0)
    old = feed(live)
    with without_delivery(live):
        revise(live, 1)
    try:
        with paused_in_mid_copy(live) as job:
            postgres.stop()
        assert job.returncode == 75
        live.night(1)
        applied = live.run("apply", "--date", day(1))
        assert (applied.status, "[server_down]" in applied.err, PASSWORD in applied.err) == (0, True, False)
        assert "is behind on 2025-03-04, 2025-03-03" in live.run("status").out
        assert "undelivered_dates" in live.run("metrics").out
    finally:
        postgres.start()
    assert Counter(warehouse.rows()) == old
    live.ok("deliver")
    assert_follows(live, warehouse)


def test_an_override_writes_only_its_row_and_an_open_snapshot_keeps_its_night(live, postgres):
    warehouse = connect(live, InPostgres(postgres, None), "decisions")
    live.night(0), live.apply(0)
    live.ok("override", "10000003", "--date", day(0), "--accept", "--reason", "appeal")
    assert sorted(warehouse.sql("SELECT count(*) FROM {table} GROUP BY xmin::text")) == [(1,), (299,)]
    with psycopg.connect(postgres.url) as reader:
        reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        everything = f'SELECT * FROM "{warehouse.schema}".decisions'
        before = Counter(reader.execute(everything).fetchall())
        assert revise(live, 1)["tables"][0]["problem"] is None
        live.ok("deliver", "--rebuild")
        assert Counter(reader.execute(everything).fetchall()) == before != feed(live)


def test_a_damaged_record_leaves_the_table_as_it_was(live, warehouse):
    live.night(0), live.apply(0)
    old = feed(live)
    with without_delivery(live):
        record = live.folder / revise(live, 1)["batches"][0]["record"]
    record.write_bytes(b"PAR1" + bytes(200) + record.read_bytes()[204:])
    assert live.run("deliver", "--json").json["error"]["code"] == "store_damaged"
    assert Counter(warehouse.rows()) == old


def test_the_duckdb_file_that_the_scores_come_from(live, tmp_path):
    warehouse = connect(live, InDuckDB(None, tmp_path), "decisions")
    live.night(0)
    warehouse.sql(f"CREATE TABLE scores AS FROM '{live.folder}/scores/*.parquet'")
    live.configure(scores={"source": warehouse.target, "table": "scores"})
    assert live.ok("apply", "--date", day(0))["tables"][0]["problem"] is None
    assert live.ok("check")["ok"]
    live.configure(scores={"source": "scores", "table": None})
    with duckdb.connect(warehouse.target):  # as a notebook keeps it open
        assert revise(live, 1)["tables"][0]["problem"] is None
        assert_follows(live, warehouse)


def test_a_user_with_few_rights_behind_a_pooler(live, postgres):
    warehouse = InPostgres(postgres, None)
    warehouse.sql("CREATE SCHEMA {schema}")
    role = f"r{uuid.uuid4().hex}"
    warehouse.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    warehouse.target = postgres.url.replace("tester", role)
    connect(live, warehouse, "decisions")
    live.night(0)
    assert "permission denied" in live.ok("apply", "--date", day(0))["tables"][0]["problem"]["message"]
    warehouse.sql(f"GRANT USAGE, CREATE ON SCHEMA {{schema}} TO {role}")
    live.ok("deliver")
    with closing(Pooler(postgres)) as pooler:
        live.configure(deliver={"target": pooler.url})
        revise(live, 1)
        assert_follows(live, warehouse)


def test_delta_in_a_bucket(live, s3_server, monkeypatch):
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    warehouse = InDelta(None, live.folder)
    warehouse.target = f"{s3_server.new_bucket()}/lake"
    connect(live, warehouse, "decisions", "metrics")
    s3_server.client().put_object(Bucket=warehouse.target.split("/")[2], Key="lake/risk/metrics/a.parquet", Body=b"1")
    live.night(0)
    problems = [table["problem"] for table in live.ok("apply", "--date", day(0))["tables"]]
    assert (problems[0], problems[1]["code"]) == (None, "foreign_table")
    live.configure(deliver={"metrics": None})
    live.ok("erase", "10000003", "--reason", "asked")
    assert_follows(live, warehouse)


def test_a_table_that_catches_up_gets_whole_nights_whose_last_change_is_an_override(live, warehouse):
    first = live.night(0)["id"].to_list()
    live.night(1), live.night(2)

    def appeal(row):
        live.ok("override", first[row], "--date", day(0), "--accept", "--reason", "appeal")

    changes = [
        lambda: live.ok("apply", "--from", day(0), "--to", day(1)),
        lambda: (revise(live, 0.5), live.apply(2)),
    ]
    for row, change in enumerate(changes):
        with without_delivery(live):
            change()
            appeal(row)
        live.ok("deliver")
        assert_follows(live, warehouse)
    warehouse.drop()
    live.ok("deliver")
    assert_follows(live, warehouse)


def test_erasure_leaves_nobody_in_the_files_of_a_killed_job_or_of_a_lake_that_was_away(live, tmp_path):
    lake = connect(live, InDelta(None, tmp_path), "decisions")
    first, second = map(str, live.night(0)["id"][:2])
    live.apply(0)

    def list_stored_ids():
        return set(pl.read_parquet(list((tmp_path / "lake").glob("*/*/date=*/*.parquet")))["id"])

    (part,) = (tmp_path / "lake").glob("*/*/date=*/*.parquet")
    shutil.copy(part, part.with_name("never-committed.parquet"))
    (own := part.parents[1] / "README.txt").write_text("Kept by the lake's owner.")
    live.ok("erase", first, "--reason", "asked")
    assert own.exists() and first not in list_stored_ids() and second in list_stored_ids()

    (tmp_path / "lake").rename(tmp_path / "away")
    live.ok("erase", second, "--reason", "asked")
    shutil.rmtree(tmp_path / "lake")
    (tmp_path / "away").rename(tmp_path / "lake")
    live.ok("deliver")
    assert second not in list_stored_ids()
    assert_follows(live, lake)


def test_erasure_says_where_it_cannot_reach(live, tmp_path):
    connect(live, InDuckDB(None, tmp_path), "decisions")
    first, second, third = live.night(0)["id"][:3]
    live.apply(0)
    live.ok("override", second, "--date", day(0), "--accept", "--reason", f"same household as {first}")
    (note,) = live.ok("erase", first, "--reason", "asked")["notes"]
    assert f"override of {second}" in note
    live.configure(deliver={"decisions": "risk.renamed"})
    for command in (["erase", third, "--reason", "asked"], ["purge", "--before", day(0)]):
        (note,) = live.ok(*command)["notes"]
        assert "no longer names" in note


def test_turning_the_feed_off_and_on_loses_no_night(live, tmp_path):
    warehouse = connect(live, InDuckDB(None, tmp_path), "decisions")
    live.night(0), live.night(1)
    live.apply(0)
    live.configure(deliver={"feed": False})
    assert revise(live, 0.5)["batches"][0]["decisions"] and live.apply(1)["decisions"] is None
    assert {row[0] for row in feed(live)} == {day(0)} and live.ok("verify")["ok"]
    live.configure(deliver={"feed": True})
    again = live.apply(1)
    assert again["status"] == "unchanged" and again["decisions"]
    assert_follows(live, warehouse)
    live.configure(deliver={"target": "store/feed"}).refused("deliver", code="bad_config")


@pytest.mark.parametrize("seed", range(2))
def test_a_table_catches_up_with_changes_in_any_order(live, tmp_path, seed):
    warehouse, choose = connect(live, InDuckDB(None, tmp_path), "decisions"), random.Random(seed)
    for offset in range(3):
        live.night(offset, 60)
    live.ok("apply", "--from", day(0), "--to", day(2))

    def change():
        date, row_id, *_ = choose.choice(sorted(feed(live)))
        kind = choose.choice(["--accept", "--decline", "--undo", "erase", "revise"])
        if kind == "revise":
            live.night((date - day(0)).days, 60, shift={"Alder": choose.random()})
            live.ok("apply", "--date", date, "--revise", "--reason", "rescored")
        elif kind == "erase":
            live.ok("erase", row_id, "--reason", "asked")
        else:
            live.ok("override", row_id, "--date", date, kind, "--reason", "appeal")

    for _ in range(4):
        with without_delivery(live):
            for _ in range(5):
                change()
        live.ok("deliver")
        assert_follows(live, warehouse)
