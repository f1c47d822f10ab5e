"""Sources, tables and the store in each cloud's buckets. What only S3 needs is in test_s3.py."""

import io

import duckdb
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.io import OutputFile

from fairops import buckets
from fairops.jobs.apply import publish
from fairops.warehouse.sources.iceberg import BucketFileIO
from tests.engines.conftest import SPARK
from tests.nights.test_crashes import race
from tests.sources.lakehouse import add_delete_file, iceberg_table
from tests.sources.support import FRAME, NIGHT, result
from tests.sources.test_snapshots import just_before
from tests.sources.test_tables import EXTRA, WITH_EXTRA
from tests.support import Site, day, decisions

pytestmark = pytest.mark.integration


class InBucket(Site):
    def __init__(self, folder, url):
        super().__init__(folder)
        self.url, self.bucket = url, buckets.open_bucket(url)[0]
        self.configure(scores={"source": f"{url}/scores"})

    def write(self, name, content):
        self.bucket.put(name, super().write(f"outbox/{name}", content).read_bytes())


@pytest.fixture(params=["s3", "google", "azure"])
def remote(request, tmp_path, monkeypatch):
    server = request.getfixturevalue(f"{request.param}_server")
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    return InBucket(tmp_path / "remote", server.new_bucket())


def test_sources_and_the_store(remote, live):
    remote.configure(store=f"{remote.url}/store", batches={"ready": f"{remote.url}/done/{{date}}"})
    assert remote.go_live()["counts_digest"] == live.version["counts_digest"]
    for site in (remote, live):
        site.night(0)
    remote.refused("apply", "--date", day(0), status=75, code="batch_not_ready")
    remote.write(f"done/{day(0)}", "")
    applied = race(remote, *[("apply", "--date", day(0))] * 2)
    assert sorted(each["batches"][0]["status"] for each, _ in applied) == ["published", "unchanged"]
    feed = remote.bucket.get(f"store/feed/date={day(0)}/decisions.parquet").bytes()
    assert decisions({"decisions": io.BytesIO(feed)}) == decisions(live.apply(0))
    assert [night["date"] for night in remote.ok("monitor", "--date", day(0))["nights"]] == [str(day(0))]
    assert remote.ok("verify")["decisions"] == 300
    assert remote.ok("purge", "--before", day(1))["rows"] == 300
    assert not remote.bucket.list("store/feed").collect()


def test_wildcards_and_partitions_are_those_of_a_disk(remote, clean):
    for number, ((on,), part) in enumerate(FRAME.partition_by("day", as_dict=True, include_key=False).items()):
        remote.write(f"group=all/scores/day={on}/part {number}.csv", part)
    remote.write(f"group=all/scores/day={NIGHT}/part x.csv", EXTRA.drop("day"))
    assert result(remote.configure(scores={"source": f"{remote.url}/group=all/scores/*/part [0-9].csv"})) == clean


def test_a_missing_bucket_is_refused_at_once(remote):
    remote.go_live()
    missing = f"{remote.url.partition('://')[0]}://no-such-bucket/x"
    assert remote.configure(batches={"source": missing}).refused("apply", "--date", day(0))["code"] == "no_access"
    assert remote.configure(store=missing).refused("versions")["code"] == "no_access"


def test_a_corrected_bucket_gives_the_clean_result(remote, clean):
    remote.write("scores/a.parquet", FRAME)
    missing = f"{remote.url.partition('://')[0]}://no-such-bucket/scores"
    assert "Check the bucket" in remote.configure(scores={"source": missing}).refused("fit", code="no_access")["remedy"]
    assert remote.configure(scores={"source": f"{remote.url}/scores"}).ok("fit")["counts_digest"] == clean[0]


@pytest.mark.parametrize("remote", ["azure"], indirect=True)
def test_azure_asks_for_its_account(remote, clean, monkeypatch):
    remote.write("scores/a.parquet", FRAME)
    with monkeypatch.context() as patch:
        patch.delenv("AZURE_STORAGE_ACCOUNT_NAME")
        assert "AZURE_STORAGE_ACCOUNT_NAME" in remote.refused("fit", code="no_access")["remedy"]
    assert remote.ok("fit")["counts_digest"] == clean[0]


@pytest.mark.parametrize("remote", ["s3"], indirect=True)
@pytest.mark.parametrize("way", ["Rename that object", "narrow the path"])
def test_the_remedies_for_a_key_that_cannot_be_read(remote, s3_server, clean, way):
    remote.write("scores/rows/a.parquet", FRAME)
    odd = {"Bucket": remote.url.removeprefix("s3://"), "Key": "scores//notes.txt"}
    (client := s3_server.client()).put_object(**odd, Body=b"x")
    assert way in remote.refused("fit")["remedy"]
    if way == "narrow the path":
        remote.configure(scores={"source": f"{remote.url}/scores/rows"})
    else:
        client.copy_object(Bucket=odd["Bucket"], Key="notes.txt", CopySource=odd)
        client.delete_object(**odd)
    assert remote.ok("fit")["counts_digest"] == clean[0]


def test_a_batch_that_is_unfinished_or_replaced_waits(remote, monkeypatch):
    remote.go_live()
    remote.night(0)
    remote.write("scores/_temporary/0/part-1.parquet", "x")
    assert remote.refused("apply", "--date", day(0), status=75)["code"] == "source_incomplete"
    remote.bucket.delete("scores/_temporary/0/part-1.parquet")
    just_before(monkeypatch, publish.Recorder, "decide", lambda: remote.night(0, 301))
    assert remote.refused("apply", "--date", day(0), status=75)["code"] == "source_changed"


def test_a_duckdb_file_keeps_its_log(remote, clean):
    with duckdb.connect(path := remote.folder / "w.duckdb") as database:
        database.execute(f"CREATE TABLE t AS FROM '{Site.write(remote, 'all.parquet', WITH_EXTRA)}'; CHECKPOINT")
        database.execute("PRAGMA disable_checkpoint_on_shutdown; DELETE FROM t WHERE id >= 900")
    for name in ("w.duckdb", "w.duckdb.wal"):
        remote.write(name, path.with_name(name).read_bytes())
    assert result(remote.configure(scores={"source": f"{remote.url}/w.duckdb", "table": "t"})) == clean


def in_delta(remote):
    url, options = f"{remote.url}/lake", {"allow_http": "true"}
    write_deltalake(url, WITH_EXTRA.to_arrow(), partition_by=["day"], storage_options=options)
    DeltaTable(url, storage_options=options).delete("id >= 900")
    return url


class WritingFileIO(BucketFileIO):
    def new_output(self, location):
        return _Upload(location)


class _Upload(OutputFile):
    def __len__(self):
        return len(self.to_input_file())

    def exists(self):
        return False

    def to_input_file(self):
        return BucketFileIO().new_input(self.location)

    def create(self, overwrite=False):
        bucket, key = buckets.open_bucket(self.location)

        class Uploaded(io.BytesIO):
            def close(self):
                if not self.closed:
                    bucket.put(key, self.getvalue())
                super().close()

        return Uploaded()


def in_iceberg(remote):
    table = iceberg_table(remote.folder, FRAME, warehouse=remote.url, **{"py-io-impl": f"{__name__}.WritingFileIO"})
    table.append(WITH_EXTRA.to_arrow())
    add_delete_file(table, positions=list(range(len(EXTRA))))
    return table.location()


@pytest.mark.parametrize("make", [in_delta, in_iceberg])
def test_a_table(remote, clean, make):
    url = make(remote)
    assert remote.configure(scores={"source": f"{url}/**/*.parquet"}).refused("fit")["code"] == "inside_a_table"
    assert result(remote.configure(scores={"source": url})) == clean


@pytest.mark.parametrize("remote", ["s3"], indirect=True)
@pytest.mark.parametrize("make", [in_delta, in_iceberg, None])
def test_spark_reads_a_bucket_that_it_has_no_connector_for(spark, remote, clean, make):
    remote.write("scores/a.parquet", FRAME)
    remote.configure(spark=SPARK, scores={"source": make(remote)} if make else {})
    assert result(remote) == clean
    assert not list((remote.store / "restricted/staging").iterdir())
