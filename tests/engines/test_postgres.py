import polars as pl
import pytest

from fairops.airflow.local.home import free_port
from fairops.warehouse.postgres import Postgres
from tests.engines.servers import PASSWORD
from tests.support import day, people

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
        DROP TABLE IF EXISTS odd; DROP DOMAIN IF EXISTS verdict; CREATE DOMAIN verdict AS boolean;
        CREATE TABLE odd AS SELECT id, "group", interval '1 day' AS unused, (label = 1)::verdict AS label,
            to_char(day, 'YYYYMMDD')::int AS day, CASE WHEN id <> 10000000 THEN score::text ELSE '' END AS score
        FROM scored
    """)
    served.configure(scores={"table": "odd"})
    assert served.ok("fit", "--to", day(-1))["version"] == 1
    assert served.apply(0)["held_by_reason"] == {"unusable_score": 1}


def test_a_ready_query(served):
    served.configure(batches={"ready": "SELECT count(*) > 500000 FROM scored WHERE day = '{date}'"})
    served.refused("apply", "--date", day(0), status=75)
    assert served.configure(batches={"ready": "SELECT TRUE"}).apply(0)["rows"] == 200_000


@pytest.mark.parametrize("fault", ["down", "password", "table", "url"])
def test_failures_are_clear_and_show_no_password(served, postgres, fault):
    change, status, code = {
        "down": ({"source": postgres.url.replace(str(postgres.port), str(free_port()))}, 75, "server_down"),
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
