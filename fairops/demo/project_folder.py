"""Sets up and locks the demo's folder. A second demo replaces what the first one made, and nothing else."""

import datetime as dt
import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairops.demo.lender import CONFIG, Lender
from fairops.errors import Refused

_MARKER = ".fairops-demo"  # holds the first night's date
_MADE_FOLDERS = ("scores", "outcomes", "store", "dags", "airflow")
_ELSEWHERE = "Name a new or empty folder: fairops demo DIR."
_DAG_FILE = '''\
"""The Airflow DAGs of the simulated lender."""

from pathlib import Path

from fairops.airflow.factory import project_dags

globals().update(project_dags(Path(__file__).parents[1] / "fairops.toml"))
'''


@contextmanager
def create_demo_folder(folder: Path, first_night: dt.date) -> Iterator[Lender]:
    """Set the folder up for a new demo, and yield its lender while the folder is locked."""
    try:
        _refuse_others_work(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARKER).touch()
    except OSError as error:
        raise Refused("no_access", f"{folder}: {error.strerror}.", _ELSEWHERE) from None
    with _lock_folder(folder):
        for name in _MADE_FOLDERS:
            if (folder / name).exists():
                shutil.rmtree(folder / name)
        (folder / _MARKER).write_text(str(first_night))
        (folder / "fairops.toml").write_text(CONFIG)
        (folder / "dags").mkdir()
        (folder / "dags" / "demo_dags.py").write_text(_DAG_FILE)
        yield Lender(folder, first_night)


@contextmanager
def open_demo_folder(folder: Path) -> Iterator[Lender]:
    """Yield the lender of an earlier demo while its folder is locked."""
    try:
        first_night = dt.date.fromisoformat((folder / _MARKER).read_text())
    except (OSError, ValueError):
        raise Refused("no_demo", f"{folder} holds no demo.", f"Make one with: fairops demo {folder}") from None
    with _lock_folder(folder):
        yield Lender(folder, first_night)


def _refuse_others_work(folder: Path) -> None:
    """Refuse a folder with files that the demo did not make, or with a configuration that has been edited."""
    config = folder / "fairops.toml"
    if not (folder / _MARKER).exists():
        if folder.exists() and any(folder.iterdir()):
            raise Refused("not_empty", f"{folder} is not empty, and the demo did not make it.", _ELSEWHERE)
    # An edited configuration may have turned the folder into a real project, with a store that matters.
    elif config.exists() and config.read_bytes() != CONFIG.encode():
        message = f"{config} has been edited, so the demo will not replace this project."
        raise Refused("not_empty", message, f"Remove the folder yourself. Or: {_ELSEWHERE}")


@contextmanager
def _lock_folder(folder: Path) -> Iterator[None]:
    """Lock the folder for the length of the block, and refuse if another demo holds it."""
    with (folder / _MARKER).open() as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused("in_use", f"A demo or its Airflow is running in {folder}.", "Stop that one first.") from None
        yield
