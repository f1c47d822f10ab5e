"""One suite for every engine: the counts, decisions, checks and audits that DuckDB gives."""

import datetime as dt

import duckdb
import numpy as np
import polars as pl
import pytest

from benchmarks.like_with_like import Case, draw
from fairops.core.fit.binning import Resolution
from fairops.jobs.apply import publish
from fairops.warehouse.counts import for_fits
from tests.engines.conftest import SPARK
from tests.sources import test_tables as tables
from tests.sources.lakehouse import add_delete_file, add_deletion_vector
from tests.sources.layouts import TABLE, Layout
from tests.sources.support import FRAME, result
from tests.sources.support import NIGHT as LAST_NIGHT
from tests.sources.test_layouts import expected_outcome, outcome
from tests.sources.test_own_file import TWINS
from tests.sources.test_snapshots import just_before
from tests.support import SALT, Site, day, decisions, people

pytestmark = pytest.mark.integration

SPELLINGS = {
    "Alder": ["Straße", "STRASSE", " straße\t", "Straße"],
    "Birch": ["Zoë", "ZOË", "Zoe\u0308", "Zoë"],
    "Cedar": ["o'brien\"; -- 5% \\ ${x}"] * 4,
}


def awkward(rows, seed, on):
    """Ties, NaN, 32-bit scores, Unicode, text ids, fractional weights and rows that must be held."""
    frame = people(rows, seed=seed, on=on)
    score = frame["score"].round(2).cast(pl.Float32).scatter([0, 1, 2, 3], [None, np.nan, np.inf, -np.inf])
    names = pl.Series([SPELLINGS[name][row % 4] for row, name in enumerate(frame["group"])])
    return frame.with_columns(
        id=pl.format(
            "{}{}",
            pl.when(pl.col("id") % 2 == 0).then(pl.lit("00")).otherwise(pl.lit("Zoë-")),
            pl.col("id") + seed * 10**6,
        ),
        score=score,
        group=names.scatter([4, 5], [None, " "]),
        band=(pl.col("id") % 2).cast(pl.Float64),
        weight=(pl.col("id") % 7) / 3,
        label=pl.when(pl.col("id") % 50 > 0).then(pl.col("label").cast(pl.Int32)),
    )


HISTORY = awkward(6000, 0, day(-400))
NIGHT = awkward(2000, 1, day(0)).with_columns(
    group=pl.when(pl.int_range(2000) == 9).then(pl.lit("New")).otherwise("group")
)
LATE = awkward(30, 2, day(0))


class Files:
    settings = {}  # noqa: RUF012

    def __init__(self, site, server=None):
        self.site, self.server = site, server
        site.configure(**self.settings)

    def place(self, section, frame):
        self.site.write(f"{section}/rows.parquet", frame)
        self.site.configure(**{section: {"source": section}})

    def select(self, sql):
        return duckdb.execute(sql, {"salt": SALT}).fetchall()

    def table(self, frame):
        duckdb.sql(f"CREATE OR REPLACE TABLE exported AS FROM '{self.site.write('exported.parquet', frame)}'")
        return "duckdb", "main.exported"


class Server(Files):
    def place(self, section, frame):
        self.server.load(section, frame)
        self.site.configure(**{section: {"source": self.server.url, "table": f"public.{section}"}})

    def select(self, sql):
        return self.server.sql(sql, {"salt": SALT})

    def table(self, frame):
        self.server.load("exported", frame)
        return "postgres", "public.exported"


class Cluster(Files):
    settings = {"spark": SPARK}  # noqa: RUF012

    def select(self, sql):
        return [tuple(row) for row in self.server.sql(sql, args={"salt": SALT}).collect()]

    def table(self, frame):
        self.server.read.parquet(str(self.site.write("exported.parquet", frame))).createOrReplaceTempView("exported")
        return "spark", "exported"


def engine_for(name, request, site):
    kind = {"duckdb": Files, "postgres": Server, "spark": Cluster}[name]
    return kind(site, None if name == "duckdb" else request.getfixturevalue(name))


@pytest.fixture(params=["postgres", "spark"])
def engines(request, tmp_path):
    return Files(Site(tmp_path / "reference")), engine_for(request.param, request, Site(tmp_path / "other"))


def record(batch):
    return pl.read_parquet(batch["record"]).sort("id")


def whole_cycle(engine):
    site = engine.site.configure(scores={"groups": ["group", "band"], "weight": "weight"})
    site.configure(outcomes={"matures_after_days": 0})
    everyone = pl.concat([HISTORY, NIGHT, LATE])
    engine.place("outcomes", pl.concat([everyone, everyone.head(9)]).select("id", "label"))
    engine.place("scores", pl.concat([HISTORY, NIGHT]).drop("label"))
    version = site.ok("fit", "--to", day(-1))
    site.ok("promote", 1)
    first = site.apply(0)
    engine.place("scores", everyone.drop("label"))
    extended = site.apply(0)
    assert site.ok("verify")["ok"]
    return {
        "version": [version[key] for key in ("counts_digest", "groups", "expected_loss")],
        "left out": version["data"]["left_out"],
        "totals": [
            {key: batch[key] for key in ("rows", "accepted", "held_by_reason", "status")} for batch in (first, extended)
        ],
        "records": [(dict(record(batch).schema), record(batch).rows()) for batch in (first, extended)],
        "feed": (pl.read_parquet_schema(extended["decisions"]), decisions(extended)),
        "checks": site.run("monitor", "--date", day(0), "--json").json["nights"][0]["checks"],
        "audit": site.ok("audit")["tables"],
        "refit": site.configure(
            outcomes={"observed_for": "accepted"}, groups={"merge": {"group": {"Zoë": ["New"]}}}
        ).ok("fit")["counts_digest"],
    }


def test_a_whole_cycle_gives_the_same_results(engines):
    expected, found = map(whole_cycle, engines)
    assert len(expected["version"][1]) == 6
    assert set(expected["totals"][0]["held_by_reason"]) == {"missing_group", "unknown_group", "unusable_score"}
    for part in expected:
        assert found[part] == expected[part], part


def flatten(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {inner: leaf for key, each in items for inner, leaf in flatten(each, f"{path}/{key}").items()}


@pytest.mark.parametrize("weight", [None, "weight"])
def test_comparisons_of_like_with_like_are_the_same(engines, weight):
    frame = draw(Case(people=1500, recurring=bool(weight)), np.random.default_rng(0)).with_columns(
        income=pl.when(pl.col("id") == 1).then(999).when(pl.col("id") % 20 > 0).then("income"),
        office=pl.when(pl.col("id") % 2 > 0).then("office").otherwise(pl.col("office").str.to_uppercase()),
        screened=pl.col("decision") | (pl.col("id") % 3 == 0),
        tier=pl.when(pl.col("price") > 6).then(pl.lit("Gold")).otherwise(pl.lit("basic")),
    )
    analyses = {
        "by": ["office", "requisition"],
        "controls": ["office", "income"],
        "amounts": ["price", "tier"],
        "tiers": {"tier": ["basic", "gold"]},
        "stages": ["screened", "decision"],
    }
    results = []
    for engine in engines:
        engine.site.configure(scores={"score": None, "decision": "decision", "weight": weight}, outcomes=None)
        engine.place("scores", frame)
        audit = engine.site.configure(audit=analyses).ok("audit")
        results.append(flatten({part: audit[part] for part in ("tables", "segments", "stages", "controls")}))
    assert any(value for path, value in results[0].items() if path.endswith("adjusted/odds_ratio"))
    assert results[1] == {
        path: pytest.approx(value, rel=1e-6, abs=1e-9) if isinstance(value, float) else value
        for path, value in results[0].items()
    }


def test_binned_counts_are_the_same_and_only_counts_come_back(engines, monkeypatch):
    monkeypatch.setattr(for_fits, "EXACT_ROWS", 1000)
    monkeypatch.setattr(for_fits, "_SAMPLE", 20_000)
    monkeypatch.setattr(for_fits, "choose_resolution", lambda rows, groups: Resolution(512, 50_000))
    frame = people(400_000).with_columns(
        score=(pl.col("score") / (1 - pl.col("score"))).log(), label=pl.col("label") == 1
    )
    results = []
    for engine in engines:
        engine.place("scores", frame)
        version = engine.site.ok("fit")
        engine.site.ok("promote", 1)
        results.append((version["data"]["binned"], version["counts_digest"], decisions(engine.site.apply(-400))))
    assert results[0] == results[1]
    assert results[0][0]


def test_types_of_ids_and_dates_mean_the_same(engines):
    instant = (pl.col("day").cast(pl.Datetime) + dt.timedelta(hours=27)).dt.replace_time_zone("UTC")
    frame = people(900).with_columns(pl.col("score").round(3), id=(pl.col("id") + 2**52).cast(pl.Float64), day=instant)
    results = []
    for engine in engines:
        engine.site.configure(timezone="America/New_York")
        engine.place("scores", frame)
        engine.site.ok("promote", engine.site.ok("fit")["version"])
        results.append(record(engine.site.apply(-400)).rows())
        engine.place(
            "scores", frame.with_columns(id=pl.lit(7), day=pl.lit(str(day(1))), score=pl.col("score").cast(pl.String))
        )
        assert engine.site.refused("apply", "--date", day(1))["code"] == "duplicate_id"
    assert results[0] == results[1]


EXPORTS = {
    "awkward rows": ({"scores": {"groups": ["group", "band"]}}, lambda frame: frame),
    "merged, low scores, a fallback, float ids": (
        {
            "scores": {"higher_is_better": False},
            "groups": {"merge": {"group": {"Both": ["zoë", "STRASSE"]}}, "missing": "Zoë"},
            "apply": {"unknown_group": "group_blind"},
        },
        lambda frame: frame.with_columns(score=-pl.col("score"), id=pl.int_range(pl.len()) + 1e12),
    ),
    "yes or no, by person": (
        {"scores": {"score": None, "prediction": "yes", "person": "who"}},
        lambda frame: frame.with_columns(yes=pl.col("score") > 0.5, who=pl.int_range(pl.len()) // 2),
    ),
    "NaN as a missing person and group, and a percent sign": (
        {"scores": {"score": "risk %", "person": "who", "groups": ["band"]}, "groups": {"missing": "none"}},
        lambda frame: frame.rename({"score": "risk %"}).with_columns(
            who=pl.when(pl.int_range(pl.len()) % 99 > 0).then(pl.int_range(pl.len()) * 1.0).otherwise(np.nan),
            band=pl.when(pl.col("group").str.contains("5%")).then(np.nan).otherwise(pl.col("band") * 1.5),
        ),
    ),
    "group-blind": ({"fit": {"group_blind": True, "tolerance": 0.15}}, lambda frame: frame),
}


@pytest.mark.parametrize("case", EXPORTS)
@pytest.mark.parametrize("name", ["duckdb", "postgres", "spark"])
def test_an_export_decides_every_row_as_apply_does(name, case, site, request):
    settings, shaped = EXPORTS[case]
    engine = engine_for(name, request, site)
    site.configure(spark=None, **settings).write("scores/a.parquet", shaped(HISTORY))
    site.ok("promote", site.ok("fit")["version"])
    site.write("scores/a.parquet", shaped(NIGHT))
    applied = record(site.apply(0))
    assert applied["coin"].count() > 20
    dialect, table = engine.table(shaped(NIGHT))
    sql = site.run("export", 1, "--dialect", dialect, "--table", table).out
    assert SALT not in sql
    exported = [(key if isinstance(key, str) else str(int(key)), *rest) for key, *rest in engine.select(sql)]
    assert sorted(exported) == applied.select("id", "probability", "decision").rows()


@pytest.mark.parametrize("name", ["duckdb", "postgres", "spark"])
def test_an_export_decides_no_row_whose_id_repeats(name, live, request):
    engine = engine_for(name, request, live)
    dialect, table = engine.table(people(5).with_columns(id=pl.Series([1, 2, 2, 3, None])))
    exported = engine.select(live.configure(spark=None).run("export", 1, "--dialect", dialect, "--table", table).out)
    assert (len(exported), sorted(key for key, _, decision in exported if decision is not None)) == (5, [1, 3])


@pytest.mark.parametrize("table", ["t; DROP TABLE t", "(SELECT 1)", "read_csv('x')", ""])
def test_an_export_takes_only_a_tables_name(live, table):
    assert live.refused("export", 1, "--dialect", "duckdb", "--table", table)["code"] == "bad_arguments"


def test_spark_runs_on_two_executors_and_reads_its_catalog(spark, live):
    spark.read.parquet(str(live.folder / "scores")).createOrReplaceGlobalTempView("scored")
    for source in ({"table": "global_temp.scored"}, {"table": None, "query": "SELECT * FROM `global_temp`.scored"}):
        assert live.configure(spark=SPARK, scores={"source": "spark"} | source).ok("fit")["version"] == 1
    assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3, "the driver and two executors"
    assert live.configure(scores={"query": "SELECT * FROM nowhere"}).refused("fit")["code"] == "bad_source"


def test_spark_reads_the_feed_through_one_glob(spark, live):
    for offset in (0, 1):
        live.night(offset)
        live.apply(offset)
    feed = spark.read.parquet(f"{live.store}/feed").groupBy("date").count()
    assert sorted(map(tuple, feed.collect())) == [(day(0), 300), (day(1), 300)]


def test_spark_takes_each_files_own_date(spark, site):
    folder = f"backup of {day(1)} a+b 5%"
    for offset in range(3):
        site.write(f"{folder}/{day(offset)}.parquet", people(500, seed=offset, first_id=offset * 500).drop("day"))
    site.configure(scores={"source": f"{folder}/{{date}}.parquet", "date": None})
    expected = site.ok("fit")["data"]
    assert (expected["first_date"], expected["last_date"]) == (str(day(0)), str(day(2)))
    assert site.configure(spark=SPARK, store="other").ok("fit")["data"] == expected


@pytest.mark.parametrize("stranger", ["5000", "007", "x"])
def test_whole_ids_meet_their_text_and_nothing_else(engines, stranger):
    frame = people(900)
    other = pl.DataFrame({"id": [stranger], "label": 1 - frame["label"][7:8]})
    expected = engines[0].site.go_live(900)["counts_digest"]
    engine = engines[1]
    engine.site.configure(outcomes={"matures_after_days": 0})
    engine.place("scores", frame.drop("label"))
    engine.place(
        "outcomes", pl.concat([frame.select(pl.col("id").cast(pl.String), "label"), other]).cast({"label": pl.Int32})
    )
    assert engine.site.ok("fit")["counts_digest"] == expected


@pytest.mark.parametrize("seed", range(8))
def test_any_layout_on_spark(spark, tmp_path, seed):
    layout = Layout(seed, formats=("parquet", "parquet", "delta", "iceberg"), plain_text=True)
    assert outcome(layout.write(Site(tmp_path / "other").configure(spark=SPARK))) == expected_outcome(tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_any_types_in_postgres(postgres, tmp_path, seed):
    layout = Layout(seed, plain_text=True)
    postgres.load("laid_out", layout.typed(TABLE, unsigned=False))
    site = Site(tmp_path / "other").configure(
        timezone=layout.zone, scores={"source": postgres.url, "table": "laid_out"}
    )
    assert outcome(site) == expected_outcome(tmp_path)


def test_exact_names_and_where_mean_the_same(engines, clean):
    other = TWINS.with_columns(product=pl.lit("100% card"), amount=pl.lit("20000"), label=pl.lit(7, pl.Int8))
    ours = TWINS.with_columns(product=pl.lit("auto"), amount=pl.lit("10000"))
    engines[1].place("scores", pl.concat([ours, other, ours.with_columns(amount=pl.lit("900"))]))
    where = "Product NOT LIKE '%card' AND amount >= 1000 AND day > '2025-01-01'"
    assert result(engines[1].site.configure(scores={"where": where})) == clean


def test_where_reads_flags_and_dates_alike_and_names_what_it_cannot(engines, clean):
    ours = FRAME.with_columns(live=True, said=pl.lit("true"), parts=2)
    others = [ours.with_columns(live=False), ours.with_columns(said=pl.lit("false")), ours.with_columns(parts=0)]
    engines[1].place("scores", pl.concat([ours, *others]))
    site = engines[1].site.configure(scores={"where": "live = 1 AND day > 5"})
    assert "day > 5 do not go together" in site.refused("fit")["message"]
    where = "live = 1 AND said <> 0 AND day LIKE '2025%' AND 1 / parts > 0"
    assert result(site.configure(scores={"where": where})) == clean


def test_an_erased_person_stays_out_and_small_cells_are_left_out(engines):
    engine = engines[1]
    engine.place("scores", FRAME.with_columns(group=pl.when(pl.col("id") == 0).then(pl.lit("Lone")).otherwise("group")))
    site = engine.site.configure(fit={"criterion": "max_profit", "group_blind": True})
    before = result(site)[1]
    site.ok("erase", 160, "--reason", "on request")
    del before["160"]
    assert decisions(site.ok("apply", "--date", LAST_NIGHT)["batches"][0]) == before
    audit = site.ok("audit", "--threshold", 0.5)
    assert audit["subject"]["rows"] == 199 and audit["restricted_folder"]


def test_late_rows_are_found(engines):
    engine = engines[1]
    engine.place("scores", FRAME)
    result(engine.site)
    engine.place("scores", pl.concat([FRAME, tables.EXTRA, people(9, on=day(2))]))
    assert engine.site.ok("apply", "--date", day(2))["late_rows"] == [{"date": str(LAST_NIGHT), "rows": 30}]


@pytest.mark.parametrize("kind", [tables.Delta, tables.Iceberg])
def test_deleted_rows_stay_deleted_on_spark(spark, site, clean, kind):
    table = kind(site.configure(spark=SPARK), FRAME)
    table.append(tables.WITH_EXTRA)
    if kind is tables.Delta:
        add_deletion_vector(table.folder, range(30))
    else:
        add_delete_file(table.table, positions=list(range(30)))
    assert result(site) == clean


@pytest.mark.parametrize("name", ["duckdb", "spark"])
def test_what_spark_itself_writes(spark, site, clean, name):
    """With its default settings: INT96 timestamps in Parquet, and CSV with no header."""
    evening = (pl.col("day").cast(pl.Datetime) + dt.timedelta(hours=27)).dt.replace_time_zone("UTC")
    frame = FRAME.with_columns(day=evening, note=pl.lit('said "no", \\ left'))
    writer = spark.read.parquet(str(site.write("all.parquet", frame))).repartition(2).write
    writer.partitionBy("group").parquet(str(site.folder / "scores"))
    site.configure(timezone="America/New_York", spark=SPARK if name == "spark" else None)
    assert result(site) == clean
    if name == "duckdb":
        writer.partitionBy().csv(str(site.folder / "text"))
        assert result(site.configure(store="other", scores={"source": "text", "columns": frame.columns})) == clean


def test_spark_lists_a_url_through_its_connector(spark, site, clean, monkeypatch):
    for (on,), part in FRAME.partition_by("day", as_dict=True, include_key=False).items():
        site.write(f"a b/{on}/part [0].parquet", part)
    site.configure(spark=SPARK, scores={"source": f"file://{site.folder}/a b/{{date}}", "date": None})
    assert result(site) == clean
    site.write(f"a b/{day(2)}/a.parquet", people(9).drop("day"))
    just_before(monkeypatch, publish.Recorder, "decide", lambda: site.write(f"a b/{day(2)}/b.parquet", people(9)))
    assert site.refused("apply", "--date", day(2), status=75)["code"] == "source_changed"


@pytest.mark.parametrize("way", ["Save it as Parquet", "remove [spark]"])
def test_the_remedies_for_csv_on_spark(spark, site, clean, way):
    path = site.configure(spark=SPARK).write("scores/a.csv", FRAME)
    assert way in site.refused("fit")["remedy"]
    if way == "remove [spark]":
        site.configure(spark=None)
    else:
        path.unlink()
        site.write("scores/a.parquet", FRAME)
    assert site.ok("fit")["counts_digest"] == clean[0]


@pytest.mark.parametrize(
    ("way", "change"), [("Remove [spark]", {"spark": None}), ('to "postgresql"', {"scores": {"driver": "postgresql"}})]
)
def test_the_remedies_for_postgres_on_spark(spark, postgres, site, clean, way, change):
    Server(site.configure(spark=SPARK), postgres).place("scores", FRAME)
    assert way in site.refused("fit")["remedy"]
    assert site.configure(**change).ok("fit")["counts_digest"] == clean[0]


def test_the_sink_of_a_stream_is_read_through_sparks_catalog(spark, site, clean):
    rows = site.write("in/a.parquet", FRAME).parent
    stream = spark.readStream.schema(spark.read.parquet(str(rows)).schema).parquet(str(rows)).writeStream
    stream = stream.trigger(availableNow=True).option("checkpointLocation", str(site.folder / "checkpoint"))
    stream.start(str(sink := site.folder / "scores")).awaitTermination()
    site.write("scores/part-of-a-failed-task.parquet", tables.EXTRA)
    assert 'source = "spark" and a query' in site.refused("fit")["remedy"]
    site.configure(spark=SPARK, scores={"source": "spark", "query": f"SELECT * FROM parquet.`{sink}`"})
    assert site.ok("fit")["counts_digest"] == clean[0]


def test_a_query_of_sparks_catalog_runs_once(spark, live):
    path = live.write("night.parquet", people(2000, on=day(0)))
    sampled = (
        f"SELECT ID AS id, day, `group`, score FROM parquet.`{path}` WHERE reflect('java.lang.Math', 'random') < '0.5'"
    )
    batch = live.configure(spark=SPARK, batches={"source": "spark", "query": sampled}).apply(0)
    assert 800 < batch["rows"] == len(decisions(batch)) < 1200
