"""A client for the small part of Airflow's REST API that is needed to drive the DAGs."""

import json
from collections.abc import Mapping
from typing import Any, TypedDict, cast
from urllib.error import URLError
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

from fairops.demo.airflow.home import STEP_TIMEOUT, USER
from fairops.demo.airflow.processes import Servers, stop


class DagRun(TypedDict):
    """The fields that we read of a run, as Airflow's API gives it."""

    dag_id: str
    dag_run_id: str
    conf: dict[str, object]


class Client:
    """A client of the private Airflow's API server, which logs in on its first call."""

    def __init__(self, servers: Servers) -> None:
        self.servers = servers
        self.home = servers.home
        self._token = ""

    def call(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Any:
        """Send a request to a path under /api/v2, and return the parsed JSON of the answer."""
        self._token = self._token or self.servers.wait_for("the API server", self._log_in)
        return self._send(method, f"/api/v2{path}", body)

    def is_ready(self) -> bool:
        """Return whether the scheduler is healthy and some DAG has been parsed."""
        scheduler = self.call("GET", "/monitor/health")["scheduler"]
        return scheduler["status"] == "healthy" and bool(self.call("GET", "/dags")["dags"])

    def unpause(self, *dag_ids: str) -> None:
        """Let the scheduler run these DAGs."""
        for dag_id in dag_ids:
            self.call("PATCH", f"/dags/{dag_id}", {"is_paused": False})

    def trigger(self, dag_id: str, **conf: object) -> DagRun:
        """Start a run with no logical date, as Airflow's command line does, and return it."""
        return cast(DagRun, self.call("POST", f"/dags/{dag_id}/dagRuns", {"logical_date": None, "conf": conf}))

    def list_runs(self, dag_id: str) -> list[DagRun]:
        """Return a DAG's newest hundred runs, newest first."""
        return list(self.call("GET", f"/dags/~/dagRuns?dag_id_pattern={dag_id}&order_by=-id&limit=100")["dag_runs"])

    def fetch_task_states(self, run: DagRun) -> dict[str, str]:
        """Return the state of each of a run's tasks, by task id."""
        tasks = self.call("GET", f"{build_run_path(run)}/taskInstances")["task_instances"]
        return {task["task_id"]: task["state"] for task in tasks}

    def answer(self, run: DagRun, choice: str, **form: object) -> None:
        """Answer the question that a run's approve task is waiting on."""
        body = {"chosen_options": [choice], "params_input": form}
        self.call("PATCH", f"{build_run_path(run)}/taskInstances/approve/-1/hitlDetails", body)

    def run_unscheduled(self, dag_id: str, conf: dict[str, str], approve_because: str | None = None) -> dict[str, str]:
        """Run a DAG once with no scheduler, by `airflow dags test`, and return the state of each task.

        If `approve_because` is given, the run's approval is granted with that reason.
        """
        process = self.home.start("dags", "test", dag_id, "--conf", json.dumps(conf))

        def has_ended() -> bool:
            if approve_because:
                runs = self.list_runs(dag_id)
                if runs and self.fetch_task_states(runs[0]).get("approve") == "awaiting_input":
                    self.answer(runs[0], "Approve", reason=approve_because)
            return process.poll() is not None

        try:
            self.servers.wait_for(dag_id, has_ended)
        finally:
            stop(process)
        runs = self.list_runs(dag_id)
        if not runs or runs[0]["conf"] != conf:
            raise self.home.build_error("dags", f"Airflow did not start {dag_id}.")
        return self.fetch_task_states(runs[0])

    def _log_in(self) -> str | None:
        """Return an access token, or None while the server does not accept connections yet."""
        try:
            answer = self._send("POST", "/auth/token", {"username": USER, "password": self.home.password})
        except URLError as error:
            if isinstance(error.reason, ConnectionError):
                return None
            raise self.home.build_error("api-server", f"Logging in to Airflow failed: {error}.") from None
        return str(answer["access_token"])

    def _send(self, method: str, path: str, body: Mapping[str, object] | None) -> Any:
        """Send one request, past any proxy, and return the parsed JSON of the answer."""
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.home.url + path, data, headers, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=STEP_TIMEOUT) as response:
            return json.load(response)


def build_run_path(run: DagRun) -> str:
    """Return a run's path in the API."""
    return f"/dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'], safe='')}"
