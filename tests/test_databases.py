"""A job may be lent the database of an earlier one, and must find nothing of that job in it."""

import subprocess
import sys
from contextlib import closing

import duckdb
import polars as pl
import pytest

from fairops.errors import FairopsError
from fairops.warehouse import databases
from fairops.warehouse.engines import duckdb as duckdb_engine
from fairops.warehouse.engines.duckdb import DuckDB

SETTINGS = "SELECT name, value FROM duckdb_settings() WHERE name <> 'temp_directory' ORDER BY name"


@pytest.fixture
def none_idle():
    databases._close_idle()


def test_no_setting_or_table_of_a_job_reaches_the_next(none_idle):
    with closing(DuckDB("UTC")) as new:
        settings = new.query(SETTINGS)
    with closing(DuckDB("Pacific/Auckland", memory_gb=0.25)) as first:
        first.register("people", pl.DataFrame({"name": ["Ada"]}))
        assert first.query("SELECT c0 FROM fairops_0").item() == "Ada"
    assert len(databases._idle) == 1
    with closing(DuckDB("UTC")) as second:
        assert not databases._idle
        assert second.query(SETTINGS).equals(settings)
        with pytest.raises(FairopsError, match="fairops_0"):
            second.query("SELECT c0 FROM fairops_0")


def test_jobs_at_the_same_time_share_no_database(none_idle):
    DuckDB("UTC").close()
    with closing(DuckDB("UTC", memory_gb=0.25)) as small, closing(DuckDB("UTC", memory_gb=1)) as large:
        assert len({each.query("SELECT current_setting('memory_limit')").item() for each in (small, large)}) == 2


def test_a_database_that_has_spilled_or_attached_a_file_is_not_lent_again(none_idle, tmp_path):
    with databases.borrow_database(tmp_path / "spill") as (connection, _):
        connection.execute("SET memory_limit = '8MB'; SET threads = 1")
        connection.execute("CREATE TEMPORARY TABLE large AS SELECT hash(range) FROM range(2000000)")
        assert list((tmp_path / "spill").iterdir())
    assert not databases._idle and not list(tmp_path.glob("spill/*"))
    with databases.borrow_database(tmp_path / "spill") as (connection, _):
        connection.execute(f"ATTACH '{tmp_path}/w.duckdb'")
    assert not databases._idle
    duckdb.connect(tmp_path / "w.duckdb").close()


def test_a_forked_child_runs_jobs_of_its_own():
    code = """
import os
from fairops.warehouse.engines.duckdb import DuckDB
DuckDB("UTC").close()
if not os.fork():
    engine = DuckDB("UTC", memory_gb=0.25)
    print(engine.connection.sql("SELECT sum(range) FROM range(1000000)").fetchall()[0][0], flush=True)
    engine.close()
    os._exit(0)
os.wait()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60, check=True)
    assert done.stdout == "499999500000\n"


@pytest.mark.parametrize("few_rows", [10, 999, 1000])
@pytest.mark.parametrize("values", [1000, 700])
@pytest.mark.parametrize("spelling", ["{}", "{} * 1000000007 - 5", "'id' || {}"], ids=["dense", "sparse", "text"])
def test_every_way_of_counting_repeats_agrees(monkeypatch, spelling, values, few_rows):
    monkeypatch.setattr(duckdb_engine, "_FEW_ROWS", few_rows)
    value = spelling.format(f"(range % {values})")
    rows = f"(SELECT CASE WHEN range NOT IN (400, 401) THEN {value} END AS id FROM range(1000))"
    with closing(DuckDB("UTC")) as engine:
        assert engine.count_repeats(rows, "id") == 1000 - values
