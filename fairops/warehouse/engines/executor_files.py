"""Reads and writes Parquet files on Spark's executors, in Python, where Spark itself may have no connector.

The tasks here are pickled and run in the executors' Python workers, which therefore need fairops installed.
"""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from fairops import buckets

WRITTEN_PARTS = "name string, sha256 string, bytes long, rows long"  # what `WritePart` yields, as Spark writes a schema


class Upload(Protocol):
    """Puts a file into one folder. It must be possible to pickle it."""

    def put(self, name: str, data: bytes) -> None:
        """Write a new file."""


@dataclass(frozen=True)
class WrittenPart:
    """A file that one task has written."""

    name: str
    sha256: str
    bytes: int
    rows: int


@dataclass(frozen=True)
class WritePart:
    """A task that writes its partition as one file, also if that is empty.

    Each attempt takes a new name. One that Spark has given up on may still be running, and must overwrite nothing.
    """

    upload: Upload
    schema: pa.Schema

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        buffer, rows = pa.BufferOutputStream(), pa.Table.from_batches(batches, self.schema)
        # The lowest and highest values would be people's ids, and would prune nothing.
        pq.write_table(rows, buffer, compression="zstd", write_statistics=False, store_schema=False)
        name, data = f"part-{uuid.uuid4().hex[:12]}.parquet", buffer.getvalue().to_pybytes()
        self.upload.put(name, data)
        part = {"name": name, "sha256": sha256(data).hexdigest(), "bytes": len(data), "rows": len(rows)}
        yield pa.RecordBatch.from_pylist([part])


@dataclass(frozen=True)
class BucketAccess:
    """The driver's variables for one cloud. On an executor, each counts unless the executor has its own."""

    variables: Mapping[str, str] = field(repr=False)

    @classmethod
    def of(cls, url: str) -> "BucketAccess":
        """Return this process' variables for a URL's cloud, which are none for a path."""
        return cls(buckets.list_variables(url))

    @contextmanager
    def lend(self) -> Iterator[None]:
        """Set the variables for the length of a block, since a worker goes on to other jobs' tasks."""
        added = {name: value for name, value in self.variables.items() if name not in os.environ}
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added:
                del os.environ[name]

    def download(self, url: str) -> bytes:
        """Return an object's contents."""
        with self.lend(), buckets.translate_errors(url):
            bucket, key = buckets.open_bucket(url)
            return bytes(bucket.get(key).bytes())


@dataclass(frozen=True)
class BucketUpload:
    """The `Upload` to a folder in a bucket."""

    url: str
    access: BucketAccess

    def put(self, name: str, data: bytes) -> None:
        with self.access.lend(), buckets.translate_errors(self.url):
            bucket, folder = buckets.open_bucket(self.url)
            # The parts of an upload that was cut short would stay in the bucket, where no listing shows them.
            bucket.put(f"{folder}/{name}", data, use_multipart=False)


@dataclass(frozen=True)
class ReadFiles:
    """A task that is given a column `url`, and yields the rows of those files."""

    access: BucketAccess
    schema: pa.Schema

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for url in _list_urls(batches):
            for rows in pq.ParquetFile(pa.BufferReader(self.access.download(url))).iter_batches():
                yield rows.select(self.schema.names).cast(self.schema)


@dataclass(frozen=True)
class DigestFiles:
    """A task that is given a column `url`, and yields each with the SHA-256 of its file."""

    access: BucketAccess

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for url in _list_urls(batches):
            yield pa.RecordBatch.from_pylist([{"url": url, "sha256": sha256(self.access.download(url)).hexdigest()}])


def read_schema(url: str) -> pa.Schema:
    """Return the columns of a Parquet file in a bucket as Parquet itself types them, from its footer alone."""
    with buckets.translate_errors(url):
        bucket, key = buckets.open_bucket(url)
        size = bucket.head(key)["size"]
        footer = int.from_bytes(bytes(bucket.get_range(key, start=size - 8, end=size - 4)), "little") + 8
        tail = bytes(bucket.get_range(key, start=size - footer, end=size))
    schema = pq.read_metadata(pa.BufferReader(tail)).schema.to_arrow_schema()
    is_text = (pa.types.is_dictionary, pa.types.is_large_string, pa.types.is_string_view)
    return pa.schema(
        (each.name, pa.string() if any(test(each.type) for test in is_text) else each.type) for each in schema
    )


def _list_urls(batches: Iterator[pa.RecordBatch]) -> list[str]:
    return [url for batch in batches for url in batch["url"].to_pylist()]
