"""Where the store's bytes live. Keys are paths with forward slashes, relative to the store."""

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
_STAGING = f"{RESTRICTED}/staging"


class Files(Protocol):
    """Every write is atomic: a reader sees a whole file or none."""

    def read(self, key: str) -> bytes | None: ...

    def create(self, key: str, data: bytes) -> bool:
        """Write unless the key exists. Of racing writers, exactly one gets True."""

    def write(self, key: str, data: bytes) -> None: ...

    def staging(self) -> AbstractContextManager[Path]:
        """A private local folder in which to build files for `put`."""

    def remove_abandoned(self) -> None:
        """Remove what killed jobs have left in staging."""

    def put(self, key: str, staged: Path) -> None:
        """Move a staged file in, replacing what was there."""

    def fetch(self, key: str) -> Path | None:
        """A local path from which to read the key."""

    def keys(self, prefix: str) -> list[str]: ...

    def delete(self, key: str) -> None: ...

    def location(self, key: str) -> str:
        """The key as users would open it."""

    def close(self) -> None: ...


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def unique() -> str:
    """Part of a file's name, so that racing writers never share one."""
    return uuid.uuid4().hex[:12]


def new_name() -> str:
    """Sorts by time, and is never used twice."""
    return f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%SZ}-{unique()}"


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def close(self) -> None:
        """Nothing is held open."""

    def read(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except FileNotFoundError:
            return None

    def create(self, key: str, data: bytes) -> bool:
        with self._staged(data) as staged:
            target = self._prepared(key, staged)
            try:
                # Unlike an exclusive open, a link makes the file appear with its contents.
                os.link(staged, target)
            except FileExistsError:
                # On NFS a link that succeeded is sent again if its answer is lost, and then meets itself.
                if not staged.samefile(target):
                    return False
        _sync(target.parent)
        return True

    def write(self, key: str, data: bytes) -> None:
        with self._staged(data) as staged:
            self.put(key, staged)

    def staging(self) -> AbstractContextManager[Path]:
        return scratch.shared_folder(self._folder(_STAGING), unique())

    def remove_abandoned(self) -> None:
        scratch.remove_abandoned(self.root / _STAGING)

    def put(self, key: str, staged: Path) -> None:
        target = self._prepared(key, staged)
        staged.replace(target)
        _sync(target.parent)

    def fetch(self, key: str) -> Path | None:
        path = self.root / key
        return path if path.is_file() else None

    def keys(self, prefix: str) -> list[str]:
        found = (path for path in (self.root / prefix).rglob("*") if path.is_file())
        return sorted(path.relative_to(self.root).as_posix() for path in found)

    def delete(self, key: str) -> None:
        path = self.root / key
        path.unlink(missing_ok=True)
        for folder in list(path.parents)[: key.count("/")]:
            if not (folder.name.startswith("date=") or folder.is_relative_to(self.root / RESTRICTED / "audits")):
                break
            with suppress(OSError):  # it still holds something
                folder.rmdir()

    def location(self, key: str) -> str:
        return str(self.root / key)

    @contextmanager
    def _staged(self, data: bytes) -> Iterator[Path]:
        with self.staging() as folder:
            (folder / "file").write_bytes(data)
            yield folder / "file"

    def _prepared(self, key: str, staged: Path) -> Path:
        if key.startswith(RESTRICTED):
            # As open as the owner has made the restricted folder, and no more.
            staged.chmod((self.root / RESTRICTED).stat().st_mode & 0o666)
        _sync(staged)
        return self._folder(key.rpartition("/")[0]) / key.rpartition("/")[2]

    def _folder(self, key: str) -> Path:
        folder = self.root / key
        if not folder.is_dir():
            (self.root / RESTRICTED).mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(parents=True, exist_ok=True)
            _sync(folder.parent)
        return folder


def _sync(path: Path) -> None:
    """Reach the disk before anything refers to this, so that a power cut cannot reorder the two."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
