"""Lists and fetches a source's files, whether they lie on this machine or in a bucket."""

import datetime as dt
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fairops import buckets
from fairops.warehouse.sources.request import build_source_changed_error

Parts = tuple[str, ...]  # a path, as the names of its folders and its file
Enter = Callable[[Parts], bool]  # says whether a walk should go into a folder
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
        """The time when it was last modified, in UTC."""
        return dt.datetime.fromtimestamp(self.modified, dt.UTC)


class Storage(Protocol):
    """A place that holds files: a disk, a bucket, or an engine's own file system."""

    def find(self, path: str) -> ListedPath | None:
        """Return the file at this path, if there is one."""

    def is_folder(self, path: str) -> bool:
        """Return whether there is a folder at this path."""

    def walk(self, folder: str, enter: Enter) -> Iterator[ListedPath]:
        """Yield what lies below a folder, if it exists. Folders that `enter` turns down may be left out."""

    def make_readable(self, entry: ListedPath, scratch: Scratch) -> str:
        """Return a path from which the engine can read the file."""


class Disk:
    """The storage of files on this machine."""

    def find(self, path: str) -> ListedPath | None:
        """Return the file at this path, if there is one."""
        return _stat_file((), os.path.realpath(path)) if Path(path).is_file() else None

    def is_folder(self, path: str) -> bool:
        """Return whether there is a folder at this path."""
        return Path(path).is_dir()

    def walk(self, folder: str, enter: Enter) -> Iterator[ListedPath]:
        """Yield the files and folders below a folder, going only into those that `enter` accepts."""
        return _walk(os.path.realpath(folder), (), enter, ())

    def make_readable(self, entry: ListedPath, scratch: Scratch) -> str:
        """Return the file's own path, since it needs no copy."""
        return entry.path


def _walk(folder: str, parts: Parts, enter: Enter, ancestors: Parts) -> Iterator[ListedPath]:
    """Yield what lies below a folder, following symbolic links except those that lead back to its `ancestors`."""
    try:
        with os.scandir(folder) as listing:
            children = list(listing)
    except (FileNotFoundError, NotADirectoryError):
        return
    for child in children:
        path = os.path.realpath(child.path) if child.is_symlink() else child.path
        below = (*parts, child.name)
        if not child.is_dir():
            yield _stat_file(below, path)
            continue
        yield ListedPath(below, path, is_folder=True)
        if enter(below) and path not in (*ancestors, folder):  # a link may lead back up
            yield from _walk(path, below, enter, (*ancestors, folder))


def _stat_file(parts: Parts, path: str) -> ListedPath:
    """Return the entry of a file on disk, tagged with its inode and the time of its last change."""
    try:
        status = Path(path).stat()
    except OSError:  # a broken link, or a file that has just been moved, is as good as empty
        return ListedPath(parts, path)
    return ListedPath(parts, path, False, status.st_size, status.st_mtime, f"{status.st_ino} {status.st_ctime_ns}")


class BucketStorage:
    """The storage of objects in one bucket.

    A bucket has no folders, and one listing of all that lies below a prefix is quicker than many.
    """

    def __init__(self, url: str, name: str) -> None:
        self._bucket, _ = buckets.open_bucket(url)
        self._name = name

    def find(self, path: str) -> ListedPath | None:
        """Return the object at this URL, if there is one."""
        key = _parse_key(path)
        if not key:
            return None
        with buckets.translate_errors(self._name):
            try:
                found = self._bucket.head(key)
            except FileNotFoundError:
                return None
        return ListedPath((), path, False, found["size"], found["last_modified"].timestamp(), found["e_tag"])

    def is_folder(self, path: str) -> bool:
        """Return whether any object lies below this URL."""
        return any(self.walk(path, lambda parts: False))

    def walk(self, folder: str, enter: Enter) -> Iterator[ListedPath]:
        """Yield every object below a URL. One listing gives them all, so `enter` is not asked."""
        prefix = _parse_key(folder)
        with buckets.translate_errors(self._name):
            for page in self._bucket.list(prefix):
                for found in page:
                    if below := found["path"].removeprefix(prefix).strip("/"):
                        stamp = found["size"], found["last_modified"].timestamp(), found["e_tag"]
                        yield ListedPath(tuple(below.split("/")), f"{folder.rstrip('/')}/{below}", False, *stamp)

    def make_readable(self, entry: ListedPath, scratch: Scratch) -> str:
        """Download an object to a scratch file, and return that file's path."""
        return str(self.copy(entry, scratch(f"-{entry.path.rpartition('/')[2][-100:]}")))

    def copy(self, entry: ListedPath, target: Path) -> Path:
        """Download an object to `target`. Raise TryLater if it has gone or changed since it was listed."""
        with buckets.translate_errors(self._name):
            try:
                tag = buckets.download(self._bucket, _parse_key(entry.path), target)
            except FileNotFoundError:
                raise build_source_changed_error(self._name) from None
        # Azure quotes a tag in its headers, and not in its listings.
        if (tag or "").strip('"') != (entry.tag or "").strip('"'):
            raise build_source_changed_error(self._name)
        return target


def _parse_key(url: str) -> str:
    """Return an object's key: the part of its URL after the bucket's name."""
    return url.partition("://")[2].partition("/")[2].strip("/")
