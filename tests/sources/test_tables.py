"""Delta and Iceberg tables give their live rows, and a night reads only its own files."""

import datetime as dt
import json
import shutil
import uuid
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from fairops.jobs.apply import job as apply
from tests.sources.lakehouse import add_delete_file, add_deletion_vector, iceberg_table, require_feature
from tests.sources.support import FRAME, NIGHT, result
from tests.support import day, decisions, people, shared

EXTRA = people(30, seed=5, on=NIGHT, first_id=900)
WITH_EXTRA = pl.concat([EXTRA, FRAME]).rechunk()  # deltalake writes chunks in any order


class Delta:
    def __init__(self, site, frame, partition=None):
        self.folder, self.partition = site.folder / "lake", partition and [partition]
        site.configure(scores={"source": "lake"})

    def append(self, frame):
        write_deltalake(self.folder, frame.to_arrow(), mode="append", partition_by=self.partition)

    def delete(self, condition):
        DeltaTable(self.folder).delete(condition)

    @property
    def snapshot(self):
        return str(DeltaTable(self.folder).version())


class Iceberg:
    def __init__(self, site, frame, partition=None):
        self.table = iceberg_table(site.folder, frame, partition)
        self.folder = Path(self.table.location().removeprefix("file://"))
        site.configure(scores={"source": str(self.folder.relative_to(site.folder))})

    def append(self, frame):
        self.table.append(frame.to_arrow())

    def delete(self, condition):
        self.table.delete(condition)

    @property
    def snapshot(self):
        return str(self.table.current_snapshot().snapshot_id)


each_format = pytest.mark.parametrize("kind", [Delta, Iceberg])


@each_format
@pytest.mark.parametrize("partition", [None, "day"])
def test_only_live_rows_are_read_and_the_snapshot_is_recorded(site, clean, kind, partition):
    table = kind(site, FRAME, partition)
    table.append(WITH_EXTRA)
    table.delete("id >= 900")
    assert result(site) == clean
    manifest = json.loads((Path(site.ok("audit")["folder"]) / "manifest.json").read_text())
    recorded = site.ok("show", 1)["data"]["read"], site.apply(1)["read"], manifest["sources"]
    assert [(read["format"], read["snapshot"]) for [read] in recorded] == [(kind.__name__.lower(), table.snapshot)] * 3


def test_a_deletion_vector(site, clean):
    table = Delta(site, FRAME)
    table.append(WITH_EXTRA)
    add_deletion_vector(table.folder, range(len(EXTRA)))
    assert result(site) == clean


def test_a_file_of_deleted_positions(site, clean):
    table = Iceberg(site, FRAME)
    table.append(WITH_EXTRA)
    add_delete_file(table.table, positions=list(range(len(EXTRA))))
    assert result(site) == clean


def test_a_feature_that_deltalake_lacks_is_named(site):
    table = Delta(site, FRAME)
    table.append(FRAME)
    require_feature(table.folder, "rowShredding")
    error = site.refused("fit")
    assert (error["code"], "rowShredding" in error["message"]) == ("unsupported_feature", True)


def test_equality_deletes_are_named(site):
    table = Iceberg(site, FRAME)
    table.append(WITH_EXTRA)
    add_delete_file(table.table, ids=EXTRA["id"].to_list())
    error = site.refused("fit")
    assert (error["code"], "equality deletes" in error["message"]) == ("unsupported_feature", True)


def test_columns_of_iceberg_that_traded_names(site, clean):
    old = FRAME.rename({"score": "new"}).with_columns(score=1 - pl.col("new"))
    table = Iceberg(site, old)
    table.append(old)
    for before, after in (("score", "old"), ("new", "score")):
        with table.table.update_schema() as update:
            update.rename_column(before, after)
    assert result(site) == clean


def test_uuids_of_iceberg_are_ids(site):
    ids = [uuid.UUID(int=number * 2**100 + 5) for number in FRAME["id"]]
    rows = FRAME.to_arrow().set_column(0, "id", pa.array([each.bytes for each in ids], pa.uuid()))
    table = iceberg_table(site.folder, FRAME).catalog.create_table("risk.other", schema=rows.schema)
    table.append(rows)
    site.configure(scores={"source": table.location()})
    assert set(result(site)[1]) == set(map(str, ids[150:]))


@pytest.mark.parametrize("way", ["catalog", "metadata file", "url"])
def test_ways_to_name_an_iceberg_table(site, clean, way):
    table = Iceberg(site, FRAME)
    table.append(FRAME)
    source = {
        "catalog": {"source": "sqlite:///catalog.db", "table": "risk.scores"},
        "metadata file": {"source": table.table.metadata_location.removeprefix("file://")},
        "url": {"source": table.table.location()},
    }[way]
    assert result(site.configure(scores=source)) == clean


def test_rival_commits_need_the_catalog(site):
    table = Iceberg(site, FRAME)
    table.append(FRAME)
    current = Path(table.table.metadata_location.removeprefix("file://"))
    shutil.copy(current, current.with_name(f"{current.name[:6]}{uuid.uuid4()}.metadata.json"))
    assert site.refused("fit")["code"] == "ambiguous_table"
    assert site.configure(scores={"source": "sqlite:///catalog.db", "table": "risk.scores"}).ok("fit")["version"] == 1
    assert (
        "no such table" in site.configure(scores={"table": "risk.other"}).refused("fit", code="bad_source")["message"]
    )


DATES = {
    "date": pl.col("day"),
    "text": pl.col("day").cast(pl.String),
    "number": pl.col("day").dt.strftime("%Y%m%d").cast(pl.Int32),
    "local time": pl.col("day").cast(pl.Datetime) + dt.timedelta(hours=23),
    "instant": (pl.col("day").cast(pl.Datetime) + dt.timedelta(hours=27)).dt.replace_time_zone("UTC"),
}


@each_format
@pytest.mark.parametrize(
    ("written", "partition"), [*((each, None) for each in DATES), ("date", "day"), ("text", "day")]
)
def test_a_night_reads_only_its_own_files(site, kind, written, partition):
    nights = [people(300, seed=n, on=day(n), first_id=n * 1000).with_columns(day=DATES[written]) for n in range(3)]
    table = kind(site.configure(timezone="America/New_York"), nights[0], partition)
    table.append(nights[0])
    site.ok("promote", site.ok("fit")["version"])
    table.append(nights[2])
    others = list(table.folder.rglob("*.parquet"))
    table.append(nights[1])
    for path in others:
        path.write_bytes(b"not to be read")
    batch = site.apply(1)
    assert (set(decisions(batch)), batch["read"][0]["file_count"]) == (set(nights[1]["id"].cast(pl.String)), 1)


@each_format
def test_dates_that_do_not_sort_as_text_are_not_pushed_down(site, clean, kind):
    frame = FRAME.with_columns(pl.col("day").dt.strftime("%d %b %Y"))
    kind(site, frame, "day").append(frame)
    assert result(site) == clean


@each_format
def test_rows_with_no_date_are_not_lost_to_the_pushdown(site, kind):
    table = kind(site, FRAME, "day")
    table.append(FRAME)
    site.ok("promote", site.ok("fit")["version"])
    table.append(EXTRA.with_columns(day=pl.lit(None, pl.Date)))
    assert site.refused("apply", "--date", NIGHT)["code"] == "stray_rows"


@each_format
def test_a_commit_during_a_job_is_not_seen_until_the_next(site, kind, monkeypatch):
    table = kind(site, FRAME, "day")
    table.append(FRAME)
    site.ok("promote", site.ok("fit")["version"])
    before, publish = table.snapshot, apply.publish
    with monkeypatch.context() as patch:
        patch.setattr(apply, "publish", lambda *arguments: table.append(EXTRA) or publish(*arguments))
        batch = site.apply(1)
    assert (batch["rows"], batch["read"][0]["snapshot"]) == (50, before)
    table.append(people(10, on=day(2), first_id=5000))
    assert site.ok("apply", "--date", day(2))["late_rows"] == [{"date": str(NIGHT), "rows": 30}]


@each_format
@pytest.mark.parametrize("inside", ["**/*.parquet", "{data}day={{date}}", "{data}day=2025-03-04/*.parquet", "parent"])
def test_a_path_into_a_table_is_refused_with_a_remedy_that_works(site, clean, kind, inside):
    table = kind(site, FRAME, "day")
    table.append(WITH_EXTRA)
    table.delete("id >= 900")
    folder = site.settings["scores"]["source"]
    path = f"{folder}/{inside.format(data='data/' if kind is Iceberg else '')}"
    error = site.configure(scores={"source": "**/*.parquet" if inside == "parent" else path}).refused(
        "fit", code="inside_a_table"
    )
    assert kind.__name__ in error["message"]
    assert result(site.configure(scores={"source": error["remedy"].split('"')[1]})) == clean


@pytest.mark.parametrize(
    ("marker", "named"),
    [(".hoodie/hoodie.properties", "Hudi"), ("_spark_metadata/0", "Spark stream"), ("snapshot/snapshot-1", "Paimon")],
)
@pytest.mark.parametrize(
    "source", ["scores", "scores/*/*.parquet", "scores/day={date}", "scores/day=2025-03-04/a.parquet"]
)
def test_other_table_formats_are_named(site, marker, named, source):
    site.write("scores/day=2025-03-04/a.parquet", FRAME)
    site.write(f"scores/{marker}", "v1")
    assert named in site.configure(scores={"source": source}).refused("fit", code="unsupported_format")["message"]


@pytest.mark.integration
def test_the_compas_months_from_a_delta_table(site, tmp_path):
    frame = pl.read_csv(shared("compas.csv")).with_columns(pl.col("month").str.to_date())
    for _, month in sorted(frame.partition_by("month", as_dict=True).items()):
        write_deltalake(site.folder / "lake", month.to_arrow(), mode="append", partition_by=["month"])
    scores = {"source": "lake", "date": "month", "score": "decile_score", "groups": ["race"], "higher_is_better": False}
    site.configure(scores=scores, outcomes={"label": "two_year_recid", "favorable": 0})
    site.configure(batches={"schedule": "0 2 1 * *"})
    assert site.ok("fit")["expected_loss"] == pytest.approx(0.368586, abs=1e-6)
    site.ok("promote", 1)
    months = ("--from", frame["month"].min(), "--to", frame["month"].max())
    sizes = {batch["date"]: batch["rows"] for batch in site.ok("apply", *months)["batches"]}
    assert sizes == {str(month): rows for month, rows in frame["month"].value_counts().rows()}
    assert len(site.run("monitor", *months, "--json").json["nights"]) == 24
    rows = {row["group"]["race"]: row for row in site.ok("audit")["tables"][0]["rows"]}
    assert (rows["African-American"]["count"], rows["Caucasian"]["count"]) == (3696, 2454)
    assert site.ok("verify")["decisions"] == 7214


def test_a_zoned_text_between_plain_dates_is_not_pruned(live):
    written = [str(day(-9)), f"{day(-1)} 23:30:00Z", str(day(0)), str(day(9))]
    frame = people(4).with_columns(day=pl.Series(written))
    Delta(live, frame).append(frame)
    assert set(decisions(live.configure(timezone="Asia/Tokyo").apply(0))) == {"1", "2"}
