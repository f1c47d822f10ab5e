"""The `deliver` task of the DAG file that ships in dags/."""

import duckdb
import pytest

from fairops.demo.airflow.client import Client
from fairops.demo.airflow.home import Home
from fairops.demo.airflow.processes import API_SERVER, run_servers
from tests.airflow.support import ROOT
from tests.support import SALT, day

pytestmark = pytest.mark.integration


def test_a_failed_delivery_fails_only_its_own_task(live, tmp_path):
    def sql(statement):
        with duckdb.connect(live.folder / "bi.duckdb") as connection:
            return connection.execute(statement).fetchall()

    live.configure(deliver={"target": "bi.duckdb", "decisions": "decisions", "metrics": "metrics"})
    live.night(0)
    sql("CREATE TABLE decisions (theirs text)")
    variables = {"FAIROPS_PROJECTS": str(live.config), "FAIROPS_SALT": SALT}
    home = Home(tmp_path / "airflow", ROOT / "dags", variables=variables)
    home.prepare()
    with run_servers(home, API_SERVER) as servers:
        airflow = Client(servers)
        nightly = airflow.run_unscheduled("fairops_test_nightly", {"date": str(day(0))})
        assert (nightly["apply"], nightly["deliver"]) == ("success", "failed")
        sql("DROP TABLE decisions")
        assert airflow.run_unscheduled("fairops_test_monitor", {"date": str(day(0))})["deliver"] == "success"
    assert (
        sql("SELECT count(*) FROM decisions")
        == sql("SELECT sum(value) FROM metrics WHERE metric = 'people'")
        == [(300,)]
    )
