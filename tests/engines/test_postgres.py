import datetime as dt
import threading
import time
import uuid
from hashlib import md5

import polars as pl
import psycopg
import pytest

from fairops.demo.airflow.home import find_free_port
from fairops.warehouse.engines.postgres import Postgres
from tests.engines.servers import PASSWORD, Pooler
from tests.sources.support import FRAME, result
from tests.support import day, decisions, people

pytestmark = pytest.mark.integration


@pytest.fixture
def served(live, postgres):
    postgres.load(
        "scored", pl.concat([people(3000), live.night(0, 200_000)]).with_columns(pl.col("label").cast(pl.Int16))
    )
    return live.configure(scores={"source": postgres.url, "table": "scored"})


def test_a_fit_gets_only_counts_from_the_server(served, postgres, monkeypatch):
    fetch, sizes = Postgres._fetch, []
    monkeypatch.setattr(Postgres, "_fetch", lambda self, sql: sizes.append(len(found := fetch(self, sql))) or found)
    monkeypatch.delattr(Postgres, "stream")
    query = 'SELECT id::numeric AS id, day, "group", round(score::numeric, 2) AS score, label FROM scored -- 100%'
    version = served.configure(scores={"table": None, "query": query}).ok("fit")
    assert version["data"]["rows"] == 203_000
    assert max(sizes) <= 3 * 101
    assert PASSWORD not in str(version) + str(served.published())


def test_scores_in_the_server_join_outcomes_in_a_file(served):
    served.write("outcomes.csv", people(3000).select("id", "label"))
    served.configure(outcomes={"source": "outcomes.csv", "matures_after_days": 0})
    assert served.ok("fit", "--to", day(-1))["version"] == 1


def test_column_types_that_warehouses_have(served, postgres):
    postgres.sql("""
        DROP TABLE IF EXISTS odd; DROP DOMAIN IF EXISTS verdict, truth;
        CREATE DOMAIN truth AS boolean; CREATE DOMAIN verdict AS truth;
        CREATE TABLE odd AS SELECT id, "group", interval '1 day' AS unused, (label = 1)::verdict AS label,
            to_char(day, 'YYYYMMDD')::int AS day, CASE WHEN id <> 10000000 THEN score::text ELSE '' END AS score
        FROM scored
    """)
    served.configure(scores={"table": "odd"})
    assert served.ok("fit", "--to", day(-1))["version"] == 1
    assert served.apply(0)["held_by_reason"] == {"unusable_score": 1}


def test_a_ready_query(served):
    served.configure(batches={"ready": "SELECT count(*) > 500000 FROM scored WHERE day = '{date}'"})
    served.refused("apply", "--date", day(0), status=75, code="batch_not_ready")
    for value in ("0::numeric", "0.00", "'false'", "'f'::text", "NULL", "'NaN'::numeric", "''"):
        served.configure(batches={"ready": f"SELECT {value}"}).refused(
            "apply", "--date", day(0), status=75, code="batch_not_ready"
        )
    assert (
        served.configure(batches={"ready": "SELECT 'running'"}).refused("apply", "--date", day(0))["code"]
        == "bad_config"
    )
    for value in ("TRUE", "sum(id) FROM scored", "'yes'"):
        assert served.configure(batches={"ready": f"SELECT {value}"}).apply(0)["rows"] == 200_000


@pytest.mark.parametrize("fault", ["down", "password", "table", "url"])
def test_failures_are_clear_and_show_no_password(served, postgres, fault):
    change, status, code = {
        "down": ({"source": postgres.url.replace(str(postgres.port), str(find_free_port()))}, 75, "server_down"),
        "password": ({"source": postgres.url.replace(PASSWORD, f"{PASSWORD}x")}, 2, "bad_login"),
        "table": ({"table": "nowhere"}, 2, "bad_source"),
        "url": ({"source": postgres.url.replace(PASSWORD, f"{PASSWORD}%zz")}, 2, "bad_source"),
    }[fault]
    error = served.configure(scores=change).refused("apply", "--date", day(0), status=status)
    assert error["code"] == code
    assert PASSWORD not in str(error)


def test_a_server_that_dies_in_the_middle_of_a_batch(served, postgres, monkeypatch):
    postgres.sql(
        'INSERT INTO scored SELECT id + n * 1000000, "group", score, day, label FROM scored, generate_series(1, 4) AS n'
    )
    stream = Postgres.stream

    def dying(self, statement):
        rows = stream(self, statement)
        postgres.stop()
        return rows

    with monkeypatch.context() as patch:
        patch.setattr(Postgres, "stream", dying)
        try:
            error = served.refused("apply", "--date", day(0), status=75)
        finally:
            postgres.start()
    assert error["code"] == "server_down"
    assert served.apply(0)["rows"] == 1_000_000


@pytest.fixture
def small(site, postgres):
    postgres.sql("DROP VIEW IF EXISTS stated")
    postgres.load("small", FRAME)
    return site.configure(scores={"source": postgres.url, "table": "small"})


@pytest.mark.parametrize("groups", [{"table": "people"}, {"table": "stated"}, {"query": "SELECT * FROM people"}])
def test_a_table_that_is_truncated_and_loaded_again_is_never_seen_empty(small, postgres, clean, groups):
    postgres.load("people", FRAME.select("id", "group"))
    postgres.sql("CREATE VIEW stated AS SELECT * FROM people")
    small.configure(groups=groups)

    def commit_once_the_job_waits(loader):
        for _ in range(300):
            if postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted"):
                break
            time.sleep(0.05)
        loader.commit()

    with psycopg.connect(postgres.url) as loader:
        loader.execute('TRUNCATE people; INSERT INTO people SELECT id, "group" FROM small')
        threading.Thread(target=commit_once_the_job_waits, args=(loader,)).start()
        assert result(small) == clean
    postgres.sql("TRUNCATE people")
    assert small.refused("fit", status=75)["code"] == "groups_not_ready"


def test_every_table_is_locked_before_the_first_is_read(small, postgres, monkeypatch):
    postgres.load("people", FRAME.select("id", "group"))
    columns, blocked = Postgres._read_columns, []

    def truncating(self, rows):
        with pytest.raises(psycopg.errors.LockNotAvailable) as error:
            postgres.sql("SET lock_timeout = 50; TRUNCATE people")
        blocked.append(error)
        return columns(self, rows)

    monkeypatch.setattr(Postgres, "_read_columns", truncating)
    assert small.configure(groups={"table": "people"}).ok("fit")["data"]["rows"] == 200
    assert len(blocked) == 2


def test_a_statement_timeout_is_a_reason_to_try_later(small, postgres):
    slow = {"source": f"{postgres.url}?options=-c%20statement_timeout%3D300", "table": None}
    small.configure(scores=slow | {"query": "SELECT small.* FROM small, pg_sleep(5)"})
    assert small.refused("fit", status=75)["code"] == "query_cancelled"


def test_a_dropped_tls_connection_is_a_reason_to_try_later(small, postgres, monkeypatch):
    query = Postgres.query

    def dropping(self, statement):
        monkeypatch.setattr(Postgres, "query", query)
        threading.Timer(0.3, postgres.stop).start()
        return self._fetch("SELECT pg_sleep(20)")

    monkeypatch.setattr(Postgres, "query", dropping)
    try:
        error = small.configure(scores={"source": f"{postgres.url}?sslmode=require"}).refused("fit", status=75)
    finally:
        time.sleep(1)
        postgres.start()
    assert error["code"] == "server_down"


def test_a_corrected_url_login_or_table_gives_the_clean_result(small, postgres, clean):
    faults = {
        "Correct it.": {"source": postgres.url.replace(PASSWORD, "%zz")},
        "Check the user, password and database.": {"source": f"{postgres.url}x"},
        "Check the source and its settings.": {"source": postgres.url, "table": "nowhere"},
    }
    for remedy, fault in faults.items():
        assert small.configure(scores=fault).refused("fit")["remedy"] == remedy
    assert result(small.configure(scores={"table": "small"})) == clean


def test_a_statement_that_is_given_more_time(small, postgres, clean):
    url, slow = f"{postgres.url}?options=-c%20statement_timeout%3D", "SELECT small.* FROM small, pg_sleep(0.2)"
    error = small.configure(scores={"source": f"{url}100", "table": None, "query": slow}).refused("fit", status=75)
    assert (error["code"], "more time" in error["remedy"]) == ("query_cancelled", True)
    assert small.configure(scores={"source": f"{url}60000"}).ok("fit")["counts_digest"] == clean[0]


@pytest.mark.parametrize("way", ["in the source", "with a CAST"])
def test_dates_in_words_are_given_their_type(small, postgres, clean, way):
    postgres.load("small", FRAME.with_columns(pl.col("day").dt.strftime("%d %b %Y")))
    assert way in small.refused("fit")["remedy"]
    if way == "in the source":
        postgres.sql("ALTER TABLE small ALTER day TYPE date USING CAST(day AS date)")
    else:
        query = 'SELECT id, "group", score, CAST(day AS date), label FROM small'
        small.configure(scores={"table": None, "query": query})
    assert result(small) == clean


def test_a_latin1_database(small, postgres, clean):
    postgres.sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    url = f"{postgres.url.removesuffix('postgres')}latin"
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute('CREATE TABLE small (id int, "group" text, score float8, day date, label int)')
        cursor.executemany("INSERT INTO small VALUES (%s, %s, %s, %s, %s)", FRAME.rows())
    assert result(small.configure(scores={"source": url})) == clean


def test_behind_a_pooler_in_transaction_mode(small, postgres, clean):
    pooler = Pooler(postgres)
    try:
        assert result(small.configure(timezone="Asia/Tokyo", scores={"source": pooler.url})) == clean
        with psycopg.connect(pooler.url) as other:
            assert other.execute("SHOW jit").fetchall() == postgres.sql("SHOW jit"), "no setting of ours stays behind"
    finally:
        pooler.close()


def test_cet_has_summer_time(small, postgres):
    just_after_midnight = dt.datetime(2025, 6, 30, 22, 30, tzinfo=dt.UTC)
    postgres.load("small", FRAME.with_columns(day=just_after_midnight))
    assert small.configure(timezone="CET").ok("fit")["data"]["first_date"] == "2025-07-01"


def test_as_any_other_warehouse_through_its_driver(small, clean):
    query = 'SELECT id::numeric AS id, "group", score::numeric, day, label, now() - now() AS unused FROM small'
    small.configure(scores={"driver": "postgresql", "table": None, "query": query, "where": "\"group\" ~ '.'"})
    assert result(small) == clean
    assert small.ok("show", 1)["data"]["read"][0]["format"] == "adbc postgresql"
    small.configure(scores={"query": query.replace("id::numeric", "md5(id::text)::uuid")})
    assert str(uuid.UUID(md5(b"150").hexdigest())) in decisions(small.apply(1, "--revise", "--reason", "new ids"))
    wrong = small.settings["scores"]["source"].replace(PASSWORD, f"{PASSWORD}x")
    error = small.configure(scores={"source": wrong}).refused("fit")
    assert (error["code"], PASSWORD in str(error)) == ("bad_login", False)
