"""Another warehouse, through its ADBC driver. PostgreSQL's driver is tested beside its server."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest

from fairops.warehouse.sources import adbc
from tests.sources.support import FRAME, NIGHT, result
from tests.support import people


@pytest.fixture
def warehouse(site):
    other = people(2000, first_id=1000).with_columns(label=None, product=pl.lit("card"))
    rows = pl.concat([other, FRAME.with_columns(product=pl.lit("auto"))], how="vertical_relaxed").cast({"day": str})
    with closing(sqlite3.connect(site.folder / "w.db")) as database, database:
        database.execute("CREATE TABLE scored (id, \"group\", score, day, label, product, secret DEFAULT (x'ff'))")
        database.executemany("INSERT INTO scored VALUES (?, ?, ?, ?, ?, ?, 1)", rows.rows())
    return site.configure(
        scores={"source": "w.db", "table": "scored", "where": "product GLOB 'a*'", "driver": "sqlite"}
    )


def test_the_condition_runs_there_and_only_needed_columns_come_out_once(warehouse, clean, monkeypatch):
    stage, staged = adbc.stage_rows, []
    monkeypatch.setattr(
        adbc, "stage_rows", lambda *given: staged.append(pl.read_parquet(path := stage(*given))) or path
    )
    assert result(warehouse) == clean
    staged.clear()
    assert warehouse.ok("check")["ok"]
    assert [(frame.columns, len(frame)) for frame in staged] == [(FRAME.columns, 200)]


def test_a_blank_among_sqlites_numbers_costs_the_others_no_digit(warehouse):
    with closing(sqlite3.connect(warehouse.folder / "w.db")) as database, database:
        database.execute("UPDATE scored SET score = CASE WHEN id = 199 THEN '' ELSE score / 3 END, id = id * 1.0")
    warehouse.ok("promote", warehouse.ok("fit")["version"])
    record = pl.read_parquet(warehouse.apply(1)["record"]).sort("id")
    assert record["score"].to_list() == [score / 3 for score in FRAME["score"][150:199]] + [None]
    assert record["id"][0] == "150"


def test_queries_for_outcomes_nights_and_readiness(warehouse, clean):
    warehouse.configure(
        outcomes={"query": "SELECT id, label FROM scored", "matures_after_days": 0},
        batches={"query": "SELECT * FROM scored WHERE day = '{date}'", "ready": "SELECT count(*) FROM scored"},
    )
    assert result(warehouse) == clean
    warehouse.configure(batches={"ready": "SELECT 0"}).refused(
        "apply", "--date", NIGHT, status=75, code="batch_not_ready"
    )


@pytest.mark.parametrize(
    ("change", "code", "named"),
    [
        ({"driver": None, "where": None}, "unsupported_format", 'Set scores.driver to "sqlite"'),
        ({"driver": "snowflake"}, "missing_driver", "pip install adbc-driver-snowflake"),
        ({"table": "nowhere"}, "bad_source", "no such table"),
        ({"source": "mistyped.db"}, "no_rows", "matches no file"),
    ],
)
def test_faults_are_named(warehouse, change, code, named):
    assert named in " ".join(warehouse.configure(scores=change).refused("fit", code=code).values())
    assert not (warehouse.folder / "mistyped.db").exists()
