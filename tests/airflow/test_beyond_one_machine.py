"""The DAGs run on Spark, with the store and a Delta table in a bucket."""

from contextlib import closing

import polars as pl
import pytest
from deltalake import DeltaTable

from fairops.demo.airflow.client import Client
from fairops.demo.airflow.home import Home
from fairops.demo.airflow.processes import API_SERVER, run_servers
from tests.airflow.support import ROOT
from tests.engines.conftest import SMALL_LOCAL_SPARK
from tests.engines.servers import S3
from tests.support import SALT, day, people

pytestmark = pytest.mark.integration


def test_a_night_is_decided_delivered_and_monitored(site, tmp_path, monkeypatch):
    site.write("scores/history.parquet", people(3000))
    site.night(0, 3000)
    with closing(S3()) as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        bucket = server.new_bucket()
        deliver = {"target": f"{bucket}/lake", "decisions": "decisions", "feed": False}
        site.configure(store=f"{bucket}/store", deliver=deliver, spark=SMALL_LOCAL_SPARK)
        variables = {"FAIROPS_PROJECTS": str(site.config), "FAIROPS_SALT": SALT, "SPARK_LOCAL_IP": "127.0.0.1"}
        home = Home(tmp_path / "airflow", ROOT / "dags", variables=variables | server.variables)
        home.prepare()
        with run_servers(home, API_SERVER) as servers:
            airflow = Client(servers)
            fit = airflow.run_unscheduled("fairops_test_fit", {}, "On a cluster")
            assert set(fit.values()) == {"success"}, home.log_of("dags").read_text()[-5000:]
            night = airflow.run_unscheduled("fairops_test_nightly", {"date": str(day(0))})
            assert night["apply"] == night["deliver"] == "success"
            assert airflow.run_unscheduled("fairops_test_monitor", {"date": str(day(0))})["monitor"] == "success"
        table = DeltaTable(f"{bucket}/lake/decisions", storage_options={"allow_http": "true"})
        assert len(pl.DataFrame(table.scan())) == 3000 and len(table.file_uris()) == 2
        assert site.configure(spark=None).ok("verify")["problems"] == []
