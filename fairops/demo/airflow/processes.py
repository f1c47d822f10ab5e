"""Starts Airflow's processes, and stops them so that none is left behind."""

import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from fairops.demo.airflow.home import STEP_TIMEOUT, Home

# No triggerer: the sensor reschedules and the approval awaits input, so nothing defers.
API_SERVER = ("api-server",)
ALL_SERVERS = (API_SERVER, ("scheduler", "--skip-serve-logs"), ("dag-processor",))
_GRACE = 15  # seconds between SIGTERM and SIGKILL

Found = TypeVar("Found")


class Servers:
    """The running processes of a private Airflow, by the names of their commands."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def check(self) -> None:
        """Raise an error if any of the processes has stopped."""
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise self.home.build_error(name, f"Airflow's {name} stopped with status {process.returncode}.")

    def wait_for(self, what: str, look: Callable[[], Found | None]) -> Found:
        """Call `look` until it returns something true, and return that. Fail if a server stops or time runs out."""
        deadline = time.monotonic() + STEP_TIMEOUT
        while not (found := look()):
            self.check()
            if time.monotonic() > deadline:
                raise self.home.build_error(list(self.processes)[-1], f"Waited {STEP_TIMEOUT} seconds for {what}.")
            time.sleep(0.5)
        return found


@contextmanager
def run_servers(home: Home, *commands: tuple[str, ...]) -> Iterator[Servers]:
    """Run these Airflow commands for the length of the block."""
    servers = Servers(home)
    with _treat_signals_as_interrupts():
        try:
            for command in commands:
                servers.processes[command[0]] = home.start(*command)
            yield servers
        finally:
            stop(*servers.processes.values())


def stop(*processes: "subprocess.Popen[bytes]") -> None:
    """Stop the processes and all their descendants, first with SIGTERM and then with SIGKILL.

    Descendants are found one by one, since workers and tasks leave their parent's process group.
    """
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
def _treat_signals_as_interrupts() -> Iterator[None]:
    """Make `kill` and a closed terminal raise KeyboardInterrupt in this block, so that they stop the servers too."""
    may_handle = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if may_handle else ()
    before = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
