"""Projects under one live scheduler, and a chat server for their alerts."""

import datetime as dt
import json
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import entry_points
from zoneinfo import ZoneInfo

from fairops.demo.airflow.client import Client, build_run_path
from fairops.demo.airflow.home import HOST

# Its midnight is 10:00 of the day before in UTC, so a date taken in the wrong zone is a wrong date.
ZONE = ZoneInfo("Pacific/Kiritimati")
PASSWORD = "p@ss/w0rd of the chat"
VAULT_SALT = "a-salt-kept-in-airflow"

DAG_FILE = """
from datetime import date, timedelta

from fairops.airflow.factory import project_dags

second = timedelta(seconds=1)
quick = dict(retries=1, retry_delay=second, poke_interval=2 * second)
globals().update(
    project_dags(
        {folder!r} + "/credit/fairops.toml",
        catchup_from=date.fromisoformat({today!r}),
        audit_schedule="0 0 * * *",
        audit_days=30,
        approvers=dict(admin="admin"),
        connections=dict(CHAT="chat", FAIROPS_SALT=("vault", "password"), SCORES=("vault", "folder")),
        **quick,
    )
)
globals().update(
    project_dags(
        {folder!r} + "/faulty/fairops.toml",
        catchup_from=date(2200, 1, 1),
        lag_days=1,
        # A poke that comes round before the scheduler has seen the last one end costs a try.
        batch_deadline=15 * second,
        approval_deadline=second,
        **dict(quick, poke_interval=15 * second),
    )
)
globals().update(
    project_dags({folder!r} + "/unconnected/fairops.toml", audit_schedule=None, connections=dict(URL="warehouse"))
)
"""


def ensure_plugin(home):
    """An editable install that is older than the entry point lacks it."""
    if not entry_points(group="airflow.plugins", name="fairops"):
        (home.folder / "plugins").mkdir()
        (home.folder / "plugins" / "pages.py").write_text("from fairops.airflow.plugin import FairopsPlugin\n")


class Airflow(Client):
    def until(self, what, look):
        return self.servers.wait_for(what, look)

    def backfill(self, dag_id, first, last):
        ends = (dt.datetime.combine(day, dt.time.min, ZONE).isoformat() for day in (first, last))
        body = dict(zip(("from_date", "to_date"), ends, strict=True))
        self.call("POST", "/backfills", {"dag_id": dag_id, "max_active_runs": 1, **body})

    def runs_of_type(self, dag_id, run_type, count):
        """The oldest few, once they exist."""

        def enough():
            runs = [run for run in reversed(self.list_runs(dag_id)) if run["run_type"] == run_type]
            return len(runs) >= count and runs[:count]

        return self.until(f"{count} {run_type} runs of {dag_id}", enough)

    def ended(self, run):
        """The run's state, and its tasks'."""
        state = self.until(
            run["dag_id"], lambda: {self.call("GET", build_run_path(run))["state"]} & {"success", "failed"}
        )
        return state.pop(), self.fetch_task_states(run)

    def reaches(self, run, task, state):
        def there():
            assert self.call("GET", build_run_path(run))["state"] not in ("success", "failed"), self.fetch_task_states(
                run
            )
            return self.fetch_task_states(run).get(task) == state

        self.until(f"{task} to be {state}", there)

    def of_task(self, run, task, more=""):
        return self.call("GET", f"{build_run_path(run)}/taskInstances/{task}{more}")

    def returned(self, run, task):
        return self.of_task(run, task, "/xcomEntries/return_value")["value"]

    def log(self, run, task):
        folder = self.home.folder / "logs" / f"dag_id={run['dag_id']}" / f"run_id={run['dag_run_id']}"
        return "".join(path.read_text() for path in (folder / f"task_id={task}").rglob("*.log"))

    def open_page(self, url, logged_in=True):
        """The status, headers and text of the answer to a browser's request, without following a redirection."""
        headers = {"Accept": "text/html"} | ({"Cookie": f"_token={self._token}"} if logged_in else {})
        with closing(HTTPConnection(HOST, self.home.port, timeout=60)) as connection:
            connection.request("GET", url.removeprefix(self.home.url), headers=headers)
            answer = connection.getresponse()
            return answer.status, answer.headers, answer.read().decode()

    def monitoring_of(self, dag_id, day):
        """The run that the decisions of this date triggered."""

        def triggered():
            for run in self.list_runs(dag_id):
                events = self.call("GET", f"{build_run_path(run)}/upstreamAssetEvents")["asset_events"]
                if any(event["extra"]["date"] == str(day) for event in events):
                    return run
            return None

        return self.until(f"the monitor run of {day}", triggered)


@contextmanager
def chat_server():
    """Yields its port, and the list that receives each message."""
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            messages.append(body | {"path": self.path, "authorization": self.headers["Authorization"]})
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port, messages
        finally:
            server.shutdown()
