import datetime as dt
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from fairops.demo.airflow.processes import stop
from fairops.demo.lender import NIGHTS
from fairops.demo.project_folder import create_demo_folder
from tests.airflow.support import ROOT, addresses_of, processes_of

pytestmark = pytest.mark.integration


def ask(url, body=None, **headers):
    request = Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json", **headers})
    with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
        return json.load(response)


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_it_serves_the_demo_on_loopback_behind_a_login_and_stops_cleanly(tmp_path):
    today = dt.datetime.now(dt.UTC).date()
    with create_demo_folder(tmp_path, today - dt.timedelta(NIGHTS)):
        home = tmp_path / "airflow"
    command = ["make", "--old-file=install", "airflow", f"BIN={Path(sys.executable).parent}", f"DEMO={tmp_path}"]
    make = subprocess.Popen([*command, "PORT=0"], cwd=ROOT, stdout=subprocess.PIPE, text=True)
    try:
        said = ""
        while "Ctrl-C" not in said:
            line = make.stdout.readline()
            assert line, said
            said += line
        url, port = re.search(r"http://127\.0\.0\.1:(\d+)", said).group(0, 1)
        assert addresses_of(home) == {("127.0.0.1", int(port))}
        assert (tmp_path / "scores" / f"{today}.parquet").exists()

        with pytest.raises(HTTPError, match="401"):
            ask(f"{url}/api/v2/dags")
        with pytest.raises(HTTPError, match="401"):
            ask(f"{url}/auth/token", {"username": "admin", "password": "admin"})
        password = json.loads((home / "passwords.json").read_text())["admin"]
        token = ask(f"{url}/auth/token", {"username": "admin", "password": password})["access_token"]
        dags = ask(f"{url}/api/v2/dags", Authorization=f"Bearer {token}")["dags"]
        assert {dag["dag_id"] for dag in dags} == {f"fairops_demo_{v}" for v in ("fit", "nightly", "monitor", "audit")}

        make.terminate()
        assert "Airflow has stopped." in make.communicate(timeout=300)[0]
        assert not processes_of(home)
    finally:
        stop(make)
