"""The interface to the store's files, and its implementation for a folder on disk.

A key is a path with forward slashes, relative to the store.
"""

import datetime as dt
import os
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from hashlib import file_digest
from pathlib import Path
from typing import Protocol

from fairops import scratch

FEED = "feed"
RESTRICTED = "restricted"
OVERRIDES = f"{RESTRICTED}/overrides"
_FULL_EDITIONS = (f"{RESTRICTED}/audits", f"{RESTRICTED}/alternatives")
_STAGING = f"{RESTRICTED}/staging"


class Files(Protocol):
    """A place that holds the store's files. Every write is atomic: a reader sees a whole file or none."""

    def read(self, key: str) -> bytes | None:
        """Return a file's contents, or None if there is no such file."""

    def create(self, key: str, data: bytes) -> bool:
        """Write a file unless it exists, and return whether it was written. Of racing writers, exactly one wins."""

    def write(self, key: str, data: bytes) -> None:
        """Write a file, replacing what was there."""

    def make_staging_folder(self) -> AbstractContextManager[Path]:
        """Return a context that gives a private local folder, in which to build files for `put`."""

    def remove_abandoned(self) -> None:
        """Remove the staging folders that killed jobs have left."""

    def put(self, key: str, staged: Path) -> None:
        """Move a staged file into the store, replacing what was there."""

    def fetch(self, key: str) -> Path | None:
        """Return a local path from which to read a file, or None if there is no such file."""

    def list_keys(self, prefix: str) -> list[str]:
        """Return the sorted keys of the files in a folder of the store, at any depth."""

    def delete(self, key: str) -> None:
        """Delete a file, if it exists."""

    def locate(self, key: str) -> str:
        """Return the path or URL at which users would open a file."""

    def close(self) -> None:
        """Remove any local copies that `fetch` has made."""


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file's contents, in hexadecimal."""
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def make_random_name() -> str:
    """Return random text for a file's name, so that racing writers never choose the same name."""
    return uuid.uuid4().hex[:12]


def make_timestamped_name() -> str:
    """Return a name that sorts by the time at which it was made, and is never used twice."""
    return f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%SZ}-{make_random_name()}"


class Folder:
    """The `Files` of a store in a folder, on a local or a shared filesystem."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def close(self) -> None:
        """Do nothing, because a folder holds nothing open."""

    def read(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except FileNotFoundError:
            return None

    def create(self, key: str, data: bytes) -> bool:
        with self._stage_bytes(data) as staged:
            target = self._prepare_target(key, staged)
            try:
                # Unlike an exclusive open, a link makes the file appear with its contents.
                os.link(staged, target)
            except FileExistsError:
                # On NFS a link that succeeded is sent again if its answer is lost, and then finds its own file.
                if not staged.samefile(target):
                    return False
        _sync(target.parent)
        return True

    def write(self, key: str, data: bytes) -> None:
        with self._stage_bytes(data) as staged:
            self.put(key, staged)

    def make_staging_folder(self) -> AbstractContextManager[Path]:
        return scratch.make_shared_folder(self._make_folder(_STAGING), make_random_name())

    def remove_abandoned(self) -> None:
        scratch.remove_abandoned(self.root / _STAGING)

    def put(self, key: str, staged: Path) -> None:
        target = self._prepare_target(key, staged)
        staged.replace(target)
        _sync(target.parent)

    def fetch(self, key: str) -> Path | None:
        path = self.root / key
        return path if path.is_file() else None

    def list_keys(self, prefix: str) -> list[str]:
        found = (path for path in (self.root / prefix).rglob("*") if path.is_file())
        return sorted(path.relative_to(self.root).as_posix() for path in found)

    def delete(self, key: str) -> None:
        """Delete a file, and also its date's, audit's or search's folders if that leaves them empty."""
        path = self.root / key
        path.unlink(missing_ok=True)
        for folder in list(path.parents)[: key.count("/")]:
            is_of_a_date = folder.name.startswith("date=") or folder.parent.name.startswith("date=")
            if not (is_of_a_date or any(folder.is_relative_to(self.root / area) for area in _FULL_EDITIONS)):
                break
            with suppress(OSError):  # it still holds something
                folder.rmdir()

    def locate(self, key: str) -> str:
        return str(self.root / key)

    @contextmanager
    def _stage_bytes(self, data: bytes) -> Iterator[Path]:
        """Yield the path of a file with these contents in a new staging folder."""
        with self.make_staging_folder() as folder:
            (folder / "file").write_bytes(data)
            yield folder / "file"

    def _prepare_target(self, key: str, staged: Path) -> Path:
        """Make a staged file ready to be moved in, and return its target path, whose folder then exists."""
        if key.startswith(RESTRICTED):
            # As open as the owner has made the restricted folder, and no more.
            staged.chmod((self.root / RESTRICTED).stat().st_mode & 0o666)
        _sync(staged)
        folder_key, _, name = key.rpartition("/")
        return self._make_folder(folder_key) / name

    def _make_folder(self, key: str) -> Path:
        """Return the path of a folder of the store, and create it if it is missing.

        The restricted folder is created first, so that only its owner can open it.
        """
        folder = self.root / key
        if not folder.is_dir():
            (self.root / RESTRICTED).mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(parents=True, exist_ok=True)
            _sync(folder.parent)
        return folder


def _sync(path: Path) -> None:
    """Flush a file or folder to disk before anything refers to it, so that a power cut cannot reorder the two."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
