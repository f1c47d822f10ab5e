"""Two ways to run the demo's fit and last night: as calls, or as DAGs. Both run the same jobs."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairops.api.project import Project
from fairops.demo.airflow.client import Client
from fairops.demo.airflow.home import USER, Home
from fairops.demo.airflow.processes import API_SERVER, running

_REASON = "The first version of the simulated lender"


class Calls:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.dag_runs: dict[str, dict[str, str]] = {}  # the state of each task, by DAG

    def fit_and_promote(self, day: dt.date) -> None:
        self.project.promote(self.project.fit(as_of=day)["version"], by=USER, reason=_REASON)

    def night(self, day: dt.date) -> None:
        self.project.apply(day)
        self.project.monitor(day)


class Dags(Calls):
    def __init__(self, project: Project, client: Client) -> None:
        super().__init__(project)
        self._client = client

    def fit_and_promote(self, day: dt.date) -> None:
        self._run("fit", {"date": str(day)}, "promote", approve_because=_REASON)

    def night(self, day: dt.date) -> None:
        self._run("nightly", {"date": str(day)}, "apply")
        self._run("monitor", {"date": str(day)}, "monitor")  # its last task fails, as it should under an alert

    def _run(self, verb: str, conf: dict[str, str], must_succeed: str, approve_because: str | None = None) -> None:
        dag_id = f"fairops_demo_{verb}"
        states = self.dag_runs[dag_id] = self._client.run_unscheduled(dag_id, conf, approve_because)
        if states.get(must_succeed) != "success":
            raise self._client.home.failure("dags", f"{dag_id} failed: {states}.")


def home_of(folder: Path, port: int) -> Home:
    return Home(folder / "airflow", folder / "dags", port)


@contextmanager
def dags_in(home: Home, project: Project) -> Iterator[Dags]:
    """With an API server beside them, which is the only way to answer the approval."""
    home.prepare()
    with running(home, API_SERVER) as servers:
        yield Dags(project, Client(servers))
