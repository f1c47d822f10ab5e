"""Two ways to run the demo's fit and last night: as calls, or as DAGs. Both run the same jobs."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairops.api.project import Project
from fairops.demo.airflow.client import Client
from fairops.demo.airflow.home import USER, Home
from fairops.demo.airflow.processes import API_SERVER, run_servers

_REASON = "The first version of the simulated lender"


class DirectRunner:
    """A runner that calls the jobs directly."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.dag_runs: dict[str, dict[str, str]] = {}  # the state of each task, by DAG

    def fit_and_promote(self, day: dt.date) -> None:
        """Fit a version on what was known on this date, and put it in force."""
        self.project.promote(self.project.fit(as_of=day)["version"], by=USER, reason=_REASON)

    def run_night(self, day: dt.date) -> None:
        """Decide a date's batch, and monitor it."""
        self.project.apply(day)
        self.project.monitor(day)


class DagRunner(DirectRunner):
    """A runner that has Airflow run the jobs as DAGs."""

    def __init__(self, project: Project, client: Client) -> None:
        super().__init__(project)
        self._client = client

    def fit_and_promote(self, day: dt.date) -> None:
        self._run("fit", {"date": str(day)}, "promote", approve_because=_REASON)

    def run_night(self, day: dt.date) -> None:
        self._run("nightly", {"date": str(day)}, "apply")
        self._run("monitor", {"date": str(day)}, "monitor")  # its last task fails, as it should under an alert

    def _run(self, verb: str, conf: dict[str, str], must_succeed: str, approve_because: str | None = None) -> None:
        """Run one DAG and note its tasks' states. Fail unless the task `must_succeed` did."""
        dag_id = f"fairops_demo_{verb}"
        states = self._client.run_unscheduled(dag_id, conf, approve_because)
        self.dag_runs[dag_id] = states
        if states.get(must_succeed) != "success":
            raise self._client.home.build_error("dags", f"{dag_id} failed: {states}.")


def build_home(folder: Path, port: int) -> Home:
    """Return the Airflow home inside a demo's folder."""
    return Home(folder / "airflow", folder / "dags", port)


@contextmanager
def start_dag_runner(home: Home, project: Project) -> Iterator[DagRunner]:
    """Yield a runner of DAGs, with an API server running, which is the only way to answer the approval."""
    home.prepare()
    with run_servers(home, API_SERVER) as servers:
        yield DagRunner(project, Client(servers))
