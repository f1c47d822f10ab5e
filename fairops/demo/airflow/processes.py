"""Starting Airflow's processes, and leaving none of them behind."""

import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from fairops.demo.airflow.home import PATIENCE, Home

# No triggerer: the sensor reschedules and the approval awaits input, so nothing defers.
API_SERVER = ("api-server",)
ALL_SERVERS = (API_SERVER, ("scheduler", "--skip-serve-logs"), ("dag-processor",))
_GRACE = 15  # seconds between SIGTERM and SIGKILL

Found = TypeVar("Found")


class Servers:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def check(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise self.home.failure(name, f"Airflow's {name} stopped with status {process.returncode}.")

    def wait_for(self, what: str, look: Callable[[], Found | None]) -> Found:
        deadline = time.monotonic() + PATIENCE
        while not (found := look()):
            self.check()
            if time.monotonic() > deadline:
                raise self.home.failure(list(self.processes)[-1], f"Waited {PATIENCE} seconds for {what}.")
            time.sleep(0.5)
        return found


@contextmanager
def running(home: Home, *commands: tuple[str, ...]) -> Iterator[Servers]:
    servers = Servers(home)
    with _signals_as_interrupts():
        try:
            for command in commands:
                servers.processes[command[0]] = home.start(*command)
            yield servers
        finally:
            stop(*servers.processes.values())


def stop(*processes: "subprocess.Popen[bytes]") -> None:
    """With their descendants, since workers and tasks leave their parent's process group."""
    import psutil  # type: ignore[import-untyped]  # it comes with Airflow

    family = []
    for process in (each for each in processes if each.poll() is None):
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            family += [parent, *parent.children(recursive=True)]
    try:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.terminate()
        psutil.wait_procs(family, timeout=_GRACE)
    finally:  # also on a second Ctrl-C
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        for process in processes:
            process.wait()


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """So that `kill` and a closed terminal stop the servers as Ctrl-C does."""
    may_handle = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if may_handle else ()
    before = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
