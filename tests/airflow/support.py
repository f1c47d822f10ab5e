import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from fairops.demo.airflow.home import Home

ROOT = Path(__file__).parents[2]


def processes_of(home):
    """Whatever still runs in this Airflow home. By its working folder, since Airflow rewrites its titles."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(home):
                found.append(process)
    return found


def addresses_of(home):
    """Where those processes listen."""
    found = set()
    for process in processes_of(home):
        with suppress(psutil.Error):
            found |= {tuple(each.laddr) for each in process.net_connections() if each.status == psutil.CONN_LISTEN}
    return found


def in_airflow(folder, code, **variables):
    """The JSON that `code` prints last. Importing Airflow writes a home and rewires logging, so never in here."""
    home = Home(folder / "airflow", ROOT / "dags", variables=variables)
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=home.build_environment(),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr + done.stdout
    return json.loads(done.stdout.splitlines()[-1])
