"""An Airflow home that takes nothing from the user's own Airflow."""

import json
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from fairops.errors import FairopsError

HOST = "127.0.0.1"
USER = "admin"
STEP_TIMEOUT = 600  # seconds that any one step may take

_SETTINGS = {
    "CORE__LOAD_EXAMPLES": "False",
    "CORE__PARALLELISM": "2",
    "CORE__HOSTNAME_CALLABLE": "socket.gethostname",  # the default asks DNS
    "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
    "API__HOST": HOST,
    "DAG_PROCESSOR__PARSING_PROCESSES": "1",
    "LOGGING__COLORED_CONSOLE_LOG": "False",
    "METRICS__OTEL_ON": "False",
    "METRICS__STATSD_ON": "False",
    "TRACES__OTEL_ON": "False",
    "SENTRY__SENTRY_ON": "False",
}


def airflow_is_installed() -> bool:
    """Return whether Airflow is installed."""
    # Asked of the package's metadata, since any folder called airflow in the working directory would import.
    try:
        return bool(version("apache-airflow-core"))
    except PackageNotFoundError:
        return False


def find_free_port(preferred: int = 0) -> int:
    """Return the preferred port if it is free on 127.0.0.1, and otherwise any free one."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as the server does, so a restart keeps its port
        try:
            probe.bind((HOST, preferred))
        except OSError:
            probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


@dataclass(frozen=True)
class Home:
    """The folder, port and environment of a private Airflow."""

    folder: Path
    dags: Path
    port: int = field(default_factory=find_free_port)
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def url(self) -> str:
        """The address of the API server and its pages."""
        return f"http://{HOST}:{self.port}"

    @property
    def password_file(self) -> Path:
        """The JSON file from which Airflow reads its user's password."""
        return self.folder / "passwords.json"

    @property
    def password(self) -> str:
        """The password of the admin user."""
        return str(json.loads(self.password_file.read_text())[USER])

    def prepare(self) -> None:
        """Make the folder, a random password and the database, or bring them up to date."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.password_file.exists():
            self.password_file.touch(mode=0o600)
            self.password_file.write_text(json.dumps({USER: secrets.token_urlsafe(16)}))
        migration = self.start("db", "migrate")
        try:
            if migration.wait():
                raise self.build_error("db", "Airflow could not make its database.")
        finally:  # on Ctrl-C
            migration.kill()
            migration.wait()

    def start(self, command: str, *arguments: str) -> "subprocess.Popen[bytes]":
        """Start an `airflow` command with its output in a log file, and return its process.

        It runs in a session of its own, so that Ctrl-C reaches only us, and we stop things in order.
        """
        with self.get_log_path(command).open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "airflow", command, *arguments],
                env=self.build_environment(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def get_log_path(self, command: str) -> Path:
        """Return the path of a command's log file."""
        return self.folder / f"{command}.log"

    def build_error(self, command: str, message: str) -> FairopsError:
        """Return the error for a command that failed, which points at its log."""
        return FairopsError("airflow_failed", message, f"See {self.get_log_path(command)}.")

    def build_environment(self) -> dict[str, str]:
        """Return the environment for Airflow's processes, without the user's own Airflow and telemetry settings."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "OTEL_"))}
        settings = _SETTINGS | {
            "CORE__DAGS_FOLDER": str(self.dags),
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.password_file),
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "API__PORT": str(self.port),
            "API__BASE_URL": self.url,
        }
        no_proxy = f"{HOST},{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}".rstrip(",")
        return {
            **inherited,
            **{f"AIRFLOW__{name}": value for name, value in settings.items()},
            "AIRFLOW_HOME": str(self.folder),
            "DO_NOT_TRACK": "1",
            "NO_PROXY": no_proxy,
            "no_proxy": no_proxy,
            **self.variables,
        }
