"""The little of Airflow's REST API that driving the DAGs takes."""

import json
from collections.abc import Mapping
from typing import Any, TypedDict, cast
from urllib.error import URLError
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

from fairops.demo.airflow.home import PATIENCE, USER
from fairops.demo.airflow.processes import Servers, stop


class DagRun(TypedDict):
    """The fields that we read of a run, as Airflow's API gives it."""

    dag_id: str
    dag_run_id: str
    conf: dict[str, object]


class Client:
    def __init__(self, servers: Servers) -> None:
        self.servers, self.home = servers, servers.home
        self._token = ""

    def call(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Any:
        self._token = self._token or self.servers.wait_for("the API server", self._log_in)
        return self._send(method, f"/api/v2{path}", body)

    def is_ready(self) -> bool:
        scheduler = self.call("GET", "/monitor/health")["scheduler"]
        return scheduler["status"] == "healthy" and bool(self.call("GET", "/dags")["dags"])

    def unpause(self, *dag_ids: str) -> None:
        for dag_id in dag_ids:
            self.call("PATCH", f"/dags/{dag_id}", {"is_paused": False})

    def trigger(self, dag_id: str, **conf: object) -> DagRun:
        """With no logical date, as Airflow's command line does."""
        return cast(DagRun, self.call("POST", f"/dags/{dag_id}/dagRuns", {"logical_date": None, "conf": conf}))

    def runs(self, dag_id: str) -> list[DagRun]:
        """The newest hundred, newest first."""
        return list(self.call("GET", f"/dags/~/dagRuns?dag_id_pattern={dag_id}&order_by=-id&limit=100")["dag_runs"])

    def task_states(self, run: DagRun) -> dict[str, str]:
        tasks = self.call("GET", f"{path_of(run)}/taskInstances")["task_instances"]
        return {task["task_id"]: task["state"] for task in tasks}

    def answer(self, run: DagRun, choice: str, **form: object) -> None:
        body = {"chosen_options": [choice], "params_input": form}
        self.call("PATCH", f"{path_of(run)}/taskInstances/approve/-1/hitlDetails", body)

    def run_unscheduled(self, dag_id: str, conf: dict[str, str], approve_because: str | None = None) -> dict[str, str]:
        """One run with no scheduler, by `airflow dags test`. Returns the state of each task."""
        process = self.home.start("dags", "test", dag_id, "--conf", json.dumps(conf))

        def has_ended() -> bool:
            waiting = self.runs(dag_id)[:1] if approve_because else []
            if waiting and self.task_states(waiting[0]).get("approve") == "awaiting_input":
                self.answer(waiting[0], "Approve", reason=approve_because)
            return process.poll() is not None

        try:
            self.servers.wait_for(dag_id, has_ended)
        finally:
            stop(process)
        runs = self.runs(dag_id)
        if not runs or runs[0]["conf"] != conf:
            raise self.home.failure("dags", f"Airflow did not start {dag_id}.")
        return self.task_states(runs[0])

    def _log_in(self) -> str | None:
        try:
            answer = self._send("POST", "/auth/token", {"username": USER, "password": self.home.password})
        except URLError as error:
            if isinstance(error.reason, ConnectionError):
                return None
            raise self.home.failure("api-server", f"Logging in to Airflow failed: {error}.") from None
        return str(answer["access_token"])

    def _send(self, method: str, path: str, body: Mapping[str, object] | None) -> Any:
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        headers |= {"Authorization": f"Bearer {self._token}"} if self._token else {}
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.home.url + path, data, headers, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE) as response:
            return json.load(response)


def path_of(run: DagRun) -> str:
    return f"/dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'], safe='')}"
