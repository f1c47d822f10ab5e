"""Where a source's files lie: on this machine, or in a bucket."""

import datetime as dt
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fairops import buckets
from fairops.warehouse.sources.request import source_changed

Parts = tuple[str, ...]
Enter = Callable[[Parts], bool]
Scratch = Callable[[str], Path]  # gives a new private path with this suffix, which lasts for one job


@dataclass(frozen=True)
class ListedPath:
    """A file or a folder. Two entries are equal if the file has not changed between them."""

    parts: Parts  # its path below where the walk began
    path: str  # where the storage finds it, with symbolic links followed
    is_folder: bool = False
    size: int = 0
    modified: float = 0.0  # in seconds since 1970
    tag: str | None = None  # changes with the contents, also where a copy has kept the size and the time

    @property
    def modified_at(self) -> dt.datetime:
        return dt.datetime.fromtimestamp(self.modified, dt.UTC)


class Storage(Protocol):
    def find(self, path: str) -> ListedPath | None:
        """Return the file at this path, if there is one."""

    def is_folder(self, path: str) -> bool: ...

    def walk(self, folder: str, enter: Enter) -> Iterator[ListedPath]:
        """Yield what lies below a folder, if it exists. Folders that `enter` turns down may be left out."""

    def readable(self, entry: ListedPath, scratch: Scratch) -> str:
        """Return a path from which the engine can read the file."""


class Disk:
    def find(self, path: str) -> ListedPath | None:
        return _file((), os.path.realpath(path)) if Path(path).is_file() else None

    def is_folder(self, path: str) -> bool:
        return Path(path).is_dir()

    def walk(self, folder: str, enter: Enter) -> Iterator[ListedPath]:
        return _walk(os.path.realpath(folder), (), enter, ())

    def readable(self, entry: ListedPath, scratch: Scratch) -> str:
        return entry.path


def _walk(folder: str, parts: Parts, enter: Enter, ancestors: Parts) -> Iterator[ListedPath]:
    try:
        with os.scandir(folder) as listing:
            children = list(listing)
    except (FileNotFoundError, NotADirectoryError):
        return
    for child in children:
        path, below = os.path.realpath(child.path) if child.is_symlink() else child.path, (*parts, child.name)
        if not child.is_dir():
            yield _file(below, path)
            continue
        yield ListedPath(below, path, is_folder=True)
        if enter(below) and path not in (*ancestors, folder):  # a link may lead back up
            yield from _walk(path, below, enter, (*ancestors, folder))


def _file(parts: Parts, path: str) -> ListedPath:
    try:
        status = Path(path).stat()
    except OSError:  # a broken link, or a file that has just been moved, is as good as empty
        return ListedPath(parts, path)
    return ListedPath(parts, path, False, status.st_size, status.st_mtime, f"{status.st_ino} {status.st_ctime_ns}")


class Objects:
    """One bucket. It has no folders, and one listing of all that lies below a prefix is quicker than many."""

    def __init__(self, url: str, name: str) -> None:
        self._bucket, _ = buckets.bucket_of(url)
        self._name = name

    def find(self, path: str) -> ListedPath | None:
        with buckets.plain_errors(self._name):
            try:
                found = self._bucket.head(key) if (key := _key(path)) else None
            except FileNotFoundError:
                return None
        return found and ListedPath((), path, False, found["size"], found["last_modified"].timestamp(), found["e_tag"])

    def is_folder(self, path: str) -> bool:
        return any(self.walk(path, lambda parts: False))

    def walk(self, folder: str, enter: Enter) -> Iterator[ListedPath]:
        prefix = _key(folder)
        with buckets.plain_errors(self._name):
            for page in self._bucket.list(prefix):
                for found in page:
                    if below := found["path"].removeprefix(prefix).strip("/"):
                        stamp = found["size"], found["last_modified"].timestamp(), found["e_tag"]
                        yield ListedPath(tuple(below.split("/")), f"{folder.rstrip('/')}/{below}", False, *stamp)

    def readable(self, entry: ListedPath, scratch: Scratch) -> str:
        return str(self.copy(entry, scratch(f"-{entry.path.rpartition('/')[2][-100:]}")))

    def copy(self, entry: ListedPath, target: Path) -> Path:
        with buckets.plain_errors(self._name):
            try:
                tag = buckets.download(self._bucket, _key(entry.path), target)
            except FileNotFoundError:
                raise source_changed(self._name) from None
        # Azure quotes a tag in its headers, and not in its listings.
        if (tag or "").strip('"') != (entry.tag or "").strip('"'):
            raise source_changed(self._name)
        return target


def _key(url: str) -> str:
    return url.partition("://")[2].partition("/")[2].strip("/")
