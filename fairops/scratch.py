"""Private folders for a job's personal rows, which do not outlive the job even if it is killed."""

import fcntl
import os
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import gettempdir, mkdtemp

MACHINE = sha256(socket.gethostname().encode()).hexdigest()[:12]
# A lock is only trusted on the machine that took it, since not every shared filesystem passes locks on.
_LOCK = f".lock-{MACHINE}"
_ABANDONED_AFTER = 24 * 3600  # seconds


@contextmanager
def make_temporary_folder() -> Iterator[Path]:
    """Yield a new folder in TMPDIR that only this user can open."""
    for leftover in Path(gettempdir()).glob("fairops-*"):
        _remove_if_unlocked(leftover)
    with _lock_then_remove(Path(mkdtemp(prefix="fairops-"))) as folder:
        yield folder


@contextmanager
def make_shared_folder(parent: Path, name: str) -> Iterator[Path]:
    """Yield a new folder in `parent`, which jobs on other machines use too. Its name starts with the time."""
    remove_abandoned(parent)
    folder = parent / f"{int(time.time())}-{name}"
    folder.mkdir()
    with _lock_then_remove(folder):
        yield folder


def remove_abandoned(parent: Path) -> None:
    """Remove the shared folders of this machine's killed jobs, and any that is a day old."""
    for leftover in parent.glob("*"):
        if leftover.name < str(int(time.time()) - _ABANDONED_AFTER):
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            _remove_if_unlocked(leftover)


@contextmanager
def _lock_then_remove(folder: Path) -> Iterator[Path]:
    """Hold a lock that marks a folder as in use, and remove the folder at the end of the block."""
    try:
        with (folder / ".locking").open("w") as lock:
            # The file gets its real name only once it is locked, so that no other job finds it unlocked.
            # On a filesystem without locks, an abandoned folder is only removed by its age.
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
                (folder / ".locking").rename(folder / _LOCK)
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_if_unlocked(folder: Path) -> None:
    """Remove a folder of this user and this machine if nothing holds its lock, which means that its job is dead."""
    with suppress(OSError):
        if folder.lstat().st_uid == os.getuid():
            with (folder / _LOCK).open("r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)
