"""Lists and inspects files behind a URL that a Spark cluster has a connector for, such as hdfs:// or s3a://."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from fairops.warehouse.sources.storage import Enter, ListedPath, Parts, Scratch


class Hadoop:
    """The `Storage` that Hadoop's filesystems give. It calls Spark's JVM through py4j, whose objects are untyped."""

    def __init__(self, session: Any, plain_errors: Callable[[], AbstractContextManager[None]]) -> None:
        self._apache = session._jvm.org.apache
        self._configuration = session._jsparkSession.sessionState().newHadoopConf()
        self._translate_errors = plain_errors

    def has_connector(self, url: str) -> bool:
        """Return whether the cluster has a filesystem for this URL's scheme."""
        from py4j.protocol import Py4JJavaError

        try:
            self._apache.hadoop.fs.FileSystem.getFileSystemClass(url.partition("://")[0], self._configuration)
        except Py4JJavaError:
            return False
        return True

    def find(self, path: str) -> ListedPath | None:
        status = self._fetch_status(path)
        return _build_entry((), path, status) if status and status.isFile() else None

    def is_folder(self, path: str) -> bool:
        status = self._fetch_status(path)
        return bool(status and status.isDirectory())

    def walk(self, folder: str, enter: Enter) -> Iterator[ListedPath]:
        with self._translate_errors():
            return iter(list(self._walk(folder, (), enter)) if self.is_folder(folder) else [])

    def make_readable(self, entry: ListedPath, scratch: Scratch) -> str:
        return entry.path

    def build_uri(self, url: str) -> str:
        """Return a file's URL as Spark writes it beside each row."""
        path = self._make_path(url)
        qualified = path.getFileSystem(self._configuration).makeQualified(path)
        return str(self._make_path(qualified.toString()).toUri().toString())

    def read_parquet_schema(self, url: str) -> str:
        """Return the schema in a Parquet file's footer, as text."""
        parquet = self._apache.parquet.hadoop
        file = parquet.util.HadoopInputFile.fromPath(self._make_path(url), self._configuration)
        reader = parquet.ParquetFileReader.open(file)
        try:
            return str(reader.getFileMetaData().getSchema().toString())
        finally:
            reader.close()

    def _walk(self, folder: str, parts: Parts, enter: Enter) -> Iterator[ListedPath]:
        """Yield what a folder holds, and what is in each subfolder that `enter` accepts."""
        path = self._make_path(folder)
        for status in path.getFileSystem(self._configuration).listStatus(path):
            name = status.getPath().getName()
            entry = _build_entry((*parts, name), f"{folder}/{name}", status)
            yield entry
            if entry.is_folder and enter(entry.parts):
                yield from self._walk(entry.path, entry.parts, enter)

    def _fetch_status(self, url: str) -> Any:
        """Return Hadoop's FileStatus for a URL, or None if nothing is there."""
        with self._translate_errors():
            path = self._make_path(url)
            files = path.getFileSystem(self._configuration)
            return files.getFileStatus(path) if files.exists(path) else None

    def _make_path(self, url: str) -> Any:
        return self._apache.hadoop.fs.Path(url)


def to_url(path: str) -> str:
    """Return a path as a URL, so that Spark does not look for it on the cluster's default filesystem."""
    return path if "://" in path else f"file://{Path(path).resolve()}"


def escape_glob(url: str) -> str:
    """Return a URL with its wildcards escaped, because Spark reads every path as a glob."""
    return "".join(f"\\{character}" if character in "*?[]{}\\" else character for character in url)


def _build_entry(parts: Parts, url: str, status: Any) -> ListedPath:
    """Return Hadoop's FileStatus as an entry of a listing."""
    if status.isDirectory():
        return ListedPath(parts, url, is_folder=True)
    return ListedPath(parts, url, False, status.getLen(), status.getModificationTime() / 1000)
