"""On Spark every executor writes its share of a night, and no one machine handles all of it."""

import threading
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
import psutil
import pytest
from deltalake import DeltaTable

from fairops.store.bucket import Bucket
from tests.engines.conftest import SPARK
from tests.support import Site, day, decisions, people

pytestmark = pytest.mark.integration

ROWS = 8000
NIGHT = people(ROWS, 1, on=day(0), first_id=10**6)
LATE = people(400, 2, on=day(0), first_id=2 * 10**6)


def go_live(site, **settings):
    site.configure(batches={"source": "batches/{date}"}, **settings).go_live()
    for number, part in enumerate(NIGHT.iter_slices(ROWS // 4)):
        site.write(f"batches/{day(0)}/{number}.parquet", part)
    return site


@pytest.fixture
def expected(tmp_path):
    """The same night on DuckDB."""
    site = go_live(Site(tmp_path / "reference"))
    return site, decisions(site.apply(0))


def list_tasks(spark, after_stage):
    """For each finished task, by Spark's own metrics: its executor, the most rows in or out, and its result's bytes."""
    context = spark.sparkContext
    context._jsc.sc().listenerBus().waitUntilEmpty()
    store, tasks = context._jsc.sc().statusStore(), []
    for stage in range(after_stage + 1, find_last_stage(spark) + 1):
        found = store.taskList(stage, 0, 1000) if context.statusTracker().getStageInfo(stage) else None
        for task in (found.apply(index) for index in range(found.size() if found else 0)):
            assert task.status() == "SUCCESS", task.errorMessage().get()[:3000]
            metrics = task.taskMetrics().get()
            rows = max(
                metrics.inputMetrics().recordsRead(),
                metrics.shuffleReadMetrics().recordsRead(),
                metrics.shuffleWriteMetrics().recordsWritten(),
                metrics.outputMetrics().recordsWritten(),
            )
            tasks.append((task.executorId(), rows, metrics.resultSize()))
    return tasks


def find_last_stage(spark):
    return spark.sparkContext._jsc.sc().dagScheduler().nextStageId() - 1


def read_table(location):
    table = DeltaTable(str(location), storage_options={"allow_http": "true"})
    return dict(pl.DataFrame(table.scan(columns=["id", "decision"])).rows())


@pytest.mark.parametrize("kind", ["folder", "bucket"])
def test_no_task_and_no_driver_handles_a_whole_night(kind, site, expected, spark, s3_server, monkeypatch):
    reference, decided = expected
    root = site.folder
    if kind == "bucket":
        for name, value in s3_server.variables.items():
            monkeypatch.setenv(name, value)
        root = s3_server.new_bucket()
    go_live(site, store=f"{root}/store", deliver={"target": f"{root}/lake", "decisions": "decisions", "feed": False})
    # Spark would otherwise hand any shuffle of under a megabyte to one task.
    site.configure(spark=SPARK | {"settings": {"spark.sql.adaptive.coalescePartitions.minPartitionSize": "1b"}})
    fetch, before = Bucket.fetch, find_last_stage(spark)
    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "fetch", lambda self, key: pytest.fail(key) if "/record-" in key else fetch(self, key))
        for name in ("fairops.jobs.apply.recording.hash_file", "fairops.store.store.hash_file", "polars.scan_parquet"):
            patch.setattr(name, lambda path, **_: pytest.fail(f"the driver read {path}"))
        batch = site.apply(0)
    tasks = list_tasks(spark, before)
    assert ROWS / 4 <= max(rows for _, rows, _ in tasks) < 0.6 * ROWS
    assert len({executor for executor, rows, _ in tasks if rows > ROWS / 3}) == 2
    assert max(size for _, _, size in tasks) < 20_000
    table = f"{root}/lake/decisions"
    assert batch["decisions"] is None and read_table(table) == decided
    assert len(DeltaTable(table, storage_options={"allow_http": "true"}).file_uris()) == 2

    # Late rows, an override and an erasure reach the record's parts and the table, as they reach a feed.
    for each in (reference, site):
        each.write(f"batches/{day(0)}/late.parquet", LATE)
        extended = each.apply(0)
        assert extended["changes"] == {"added": 400}
        flip = "--decline" if decided["1000001"] else "--accept"
        each.ok("override", 1000001, "--date", day(0), flip, "--reason", "appeal")
        each.ok("erase", 1000002, "--reason", "asked", "--yes")
    assert read_table(table) == dict(pl.read_parquet(reference.store / "feed", columns=["id", "decision"]).rows())
    site.configure(spark=None)
    assert site.ok("verify")["problems"] == [] and site.ok("explain", 1000001, "--date", day(0))
    assert site.ok("audit")["tables"] == reference.ok("audit")["tables"]
    if kind == "folder":
        assert len(list(Path(extended["record"]).iterdir())) == 2 and not (site.store / "feed").exists()


def test_a_killed_executor_changes_no_decision(site, expected, spark):
    go_live(site).configure(spark=SPARK)
    cluster = psutil.Process(spark.sparkContext._gateway.proc.pid)
    staging, killed, done = site.store / "restricted/staging", [], threading.Event()

    def kill_one_while_the_record_is_written():
        while not (done.is_set() or any(staging.glob("*/record-*/_temporary/*/_temporary/*"))):
            time.sleep(0.002)
        for child in [] if done.is_set() else cluster.children():
            with suppress(psutil.Error):
                if not killed and "CoarseGrainedExecutorBackend" in str(child.cmdline()):
                    child.kill()
                    killed.append(child)

    killer = threading.Thread(target=kill_one_while_the_record_is_written)
    killer.start()
    outcome = site.run("apply", "--date", day(0), "--json")
    done.set()
    killer.join()
    assert killed and outcome.status in (0, 75), outcome.err
    if outcome.status:
        assert not list((site.store / "feed").rglob("*.parquet"))
    assert decisions(site.apply(0)) == expected[1] and site.ok("verify")["ok"]
