import json
from contextlib import closing

import pytest

from fairops.demo.airflow.client import Client
from fairops.demo.airflow.home import Home
from fairops.demo.airflow.processes import API_SERVER, run_servers
from tests.engines.servers import PostgreSQL
from tests.support import people

pytestmark = pytest.mark.integration
PASSWORD = "s3cr:t/p@ss w0rd"


def test_the_fit_dag_reads_postgresql_through_a_connection(site, tmp_path):
    site.configure(scores={"source": "${WAREHOUSE_URL}", "table": "scores"})
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags" / "credit.py").write_text(
        "from fairops.airflow.factory import project_dags\n"
        f"globals().update(project_dags({str(site.config)!r}, retries=0, connections=dict(WAREHOUSE_URL='warehouse')))"
    )
    with closing(PostgreSQL()) as server:
        server.load("scores", people(3000))
        server.sql(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'; GRANT SELECT ON scores TO reader")
        place = {"conn_type": "postgres", "host": "127.0.0.1", "port": server.port, "schema": "postgres"}
        extra = {"sslmode": "disable", "connect_timeout": 10, "cursor": "dictcursor", "options": "-c work_mem=8MB"}
        connection = json.dumps(place | {"login": "reader", "password": PASSWORD, "extra": extra})
        home = Home(tmp_path / "airflow", tmp_path / "dags", variables={"AIRFLOW_CONN_WAREHOUSE": connection})
        home.prepare()
        with run_servers(home, API_SERVER) as servers:
            tasks = Client(servers).run_unscheduled("fairops_test_fit", {}, "From the warehouse")
    assert set(tasks.values()) == {"success"}, home.log_of("dags").read_text()[-5000:]
    data = site.ok("show", 1)["data"]
    assert data["rows"] == 3000 and "${WAREHOUSE_URL}" in data["source"]
    kept = [*home.folder.rglob("*.log"), *site.store.rglob("*")]
    assert not [path for path in kept if path.is_file() and b"w0rd" in path.read_bytes()]
