"""`make airflow`: the demo project under a live Airflow on 127.0.0.1, until Ctrl-C."""

import argparse
import datetime as dt
import sys
import time
from contextlib import suppress
from pathlib import Path

from fairops.cli.text import say
from fairops.demo.airflow.client import Client
from fairops.demo.airflow.home import USER, airflow_is_installed, find_free_port
from fairops.demo.airflow.processes import ALL_SERVERS, run_servers
from fairops.demo.lender import Lender
from fairops.demo.project_folder import open_demo_folder
from fairops.demo.runners import build_home
from fairops.demo.story import run_demo
from fairops.errors import FairopsError, build_missing_extra_error


def serve(folder: Path, port: int) -> None:
    """Run Airflow on the demo project until it is interrupted. If the folder has no project, run the demo first."""
    if not airflow_is_installed():
        raise build_missing_extra_error("airflow", "A live Airflow")
    if not (folder / "fairops.toml").exists():
        run_demo(folder, airflow=False, say=say)
    with open_demo_folder(folder) as lender:
        _write_days_up_to_today(lender)
        home = build_home(folder, find_free_port(port))
        print("\nStarting Airflow.", flush=True)
        home.prepare()
        with run_servers(home, *ALL_SERVERS) as servers:
            servers.wait_for("the scheduler and the DAGs", Client(servers).is_ready)
            say(f"Airflow is at {home.url}", f"Log in as {USER}, with the password in {home.password_file}")
            say("The DAGs start paused. Unpause the monitor, then trigger the nightly one for today's batch, or a fit.")
            print("Ctrl-C stops it.", flush=True)
            while True:
                servers.check()
                time.sleep(1)


def _write_days_up_to_today(lender: Lender) -> None:
    """Write the applications of each day since the demo's last night, so that the nightly DAG has a batch to find."""
    day = lender.nights[-1] + dt.timedelta(days=1)
    while day <= dt.datetime.now(dt.UTC).date():
        lender.write_day(day)
        day += dt.timedelta(days=1)


def main() -> None:
    """Read the command line, and serve until Ctrl-C."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="A demo's folder. If there is none yet, the demo runs first.")
    parser.add_argument("--port", type=int, default=8080, help="If it is taken, a free one is used.")
    arguments = parser.parse_args()
    if not 0 <= arguments.port < 2**16:
        parser.error("--port must be from 0 to 65535")
    try:
        with suppress(KeyboardInterrupt):
            serve(arguments.folder.absolute(), arguments.port)
    except FairopsError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    say("Airflow has stopped.")


if __name__ == "__main__":
    main()
