"""The three ways to run a command. Each gives a function that times one, or gives None if it has no such command."""

import datetime as dt
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.cases import NIGHT, parquet
from benchmarks.harness import FAIROPS, Timing, timed
from fairops import Project
from fairops.demo.airflow.client import Client, build_run_path
from fairops.demo.airflow.home import Home
from fairops.demo.airflow.processes import ALL_SERVERS, run_servers

COMMANDS = ("fit", "compare", "apply", "apply again", "explain", "monitor", "audit")
Run = Callable[[str], Timing | None]

# Nothing is due by itself. The monitor DAG stays paused, and misses the nights, until its own turn.
_DAG_FILE = """
from datetime import date

from fairops.airflow.factory import project_dags

globals().update(project_dags({config!r}, retries=0, audit_schedule=None, catchup_from=date(2200, 1, 1)))
"""
_NEXT_DAY = str(dt.date.fromisoformat(NIGHT) + dt.timedelta(1))
# The DAG, its date, and the task that ends what the command does.
_DAGS = {
    "fit": ("fit", _NEXT_DAY, "fit"),
    "apply": ("nightly", NIGHT, "apply"),
    "apply again": ("nightly", NIGHT, "apply"),
    "monitor": ("monitor", NIGHT, "monitor"),
    "audit": ("audit", _NEXT_DAY, "audit"),
}


def _call(folder: Path, command: str) -> tuple[str, list[str], dict[str, str]]:
    """The verb, its arguments and its options."""
    verb, ids = command.split()[0], []
    if verb == "explain":
        ids = pl.scan_parquet(folder / f"store/feed/date={NIGHT}/*").select("id").tail(1).collect()["id"].to_list()
    return verb, ids, {"date": NIGHT} if verb in ("apply", "explain", "monitor") else {}


@contextmanager
def cli(folder: Path) -> Iterator[Run]:
    """As whole processes."""

    def run(command: str) -> Timing:
        verb, arguments, options = _call(folder, command)
        return timed([*FAIROPS, verb, *arguments, *(f"--{k}={v}" for k, v in options.items()), "--json"], folder)

    yield run


@contextmanager
def python(folder: Path) -> Iterator[Run]:
    """As calls of `Project`, in a process that has made its imports."""

    def run(command: str, folder: Path = folder) -> Timing:
        verb, arguments, options = _call(folder, command)
        os.sync()
        start = time.perf_counter()
        result = getattr(Project(folder / "fairops.toml"), verb)(*arguments, **options)
        return Timing(time.perf_counter() - start, None, result)

    with TemporaryDirectory() as scratch:
        parquet(1000)(warm_up := Path(scratch))
        Project(warm_up / "fairops.toml").promote(run("fit", warm_up).printed["version"])
        for command in COMMANDS:
            run(command, warm_up)
    yield run


@contextmanager
def airflow(folder: Path) -> Iterator[Run]:
    """From the trigger to the end of the last task, under a live scheduler on the same machine."""
    (folder / "dags").mkdir()
    (folder / "dags/benchmark.py").write_text(_DAG_FILE.format(config=str(folder / "fairops.toml")))
    home = Home(folder / "airflow", folder / "dags")
    home.prepare()
    with run_servers(home, *ALL_SERVERS) as servers:
        client = Client(servers)
        servers.wait_for("the DAGs", client.is_ready)
        yield lambda command: _dag_run(client, *_DAGS[command]) if command in _DAGS else None


def _dag_run(client: Client, verb: str, date: str, task: str) -> Timing:
    client.unpause(dag_id := f"fairops_benchmark_{verb}")
    os.sync()
    start = dt.datetime.now(dt.UTC)
    run = client.trigger(dag_id, date=date)

    def has_settled() -> bool:
        has_ended = client.call("GET", build_run_path(run))["state"] in ("success", "failed")
        return has_ended or client.fetch_task_states(run).get("approve") == "awaiting_input"

    client.servers.wait_for(dag_id, has_settled)
    last = client.call("GET", f"{build_run_path(run)}/taskInstances/{task}")
    if last["state"] != "success":
        raise SystemExit(f"{dag_id} failed: {client.fetch_task_states(run)}")
    return Timing((dt.datetime.fromisoformat(last["end_date"]) - start).total_seconds(), None, None)


INTERFACES = {"cli": cli, "python": python, "airflow": airflow}
