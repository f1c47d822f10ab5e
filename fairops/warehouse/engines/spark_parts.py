"""Has Spark's executors write, read and digest tables in parts, so that no one machine handles all of a night.

In a folder Spark does that itself. A bucket is reached from the executors' Python, by executor_files.py.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairops.buckets import is_bucket
from fairops.errors import Refused
from fairops.warehouse.engines.engine import Destination, WrittenFile
from fairops.warehouse.engines.hadoop import escape_glob, to_url

if TYPE_CHECKING:
    from fairops.warehouse.engines.executor_files import Upload, WrittenPart

LEAST_ROWS_OF_A_PART = 1_000
_MOST_ROWS_OF_A_PART = 2_000_000  # a part is digested, and sent to a bucket, from memory


class Parts:
    """The tables in parts of one Spark session. Sessions and DataFrames come from pyspark, which is not typed here."""

    def __init__(self, session: Any) -> None:
        self._session = session

    def write(self, frame: Any, destination: Destination) -> list[WrittenFile]:
        """Write a DataFrame that has a column `id`, with a part for each of the cluster's cores if it is large."""
        if destination.url:
            from fairops.warehouse.engines.executor_files import BucketAccess, BucketUpload

            parts = self.upload(
                frame, destination.rows, BucketUpload(destination.url, BucketAccess.of(destination.url))
            )
            return [WrittenFile(f"{destination.url}/{part.name}", part.sha256) for part in parts]
        paths = [
            str(path) for path in self._write_to_folder(self._spread(frame, destination.rows), destination.staging)
        ]
        return [WrittenFile(path, digest) for path, digest in zip(paths, self.digest(paths), strict=True)]

    def write_one_file(self, frame: Any, path: Path) -> None:
        """Write a DataFrame as one file, which takes one task through all its rows."""
        (written,) = self._write_to_folder(frame.repartition(1), path.with_name(f"{path.name}-parts"))
        written.replace(path)

    def upload(self, frame: Any, rows: int, upload: "Upload") -> "list[WrittenPart]":
        """Write a DataFrame of about so many rows through an `Upload`, and return the parts of the tasks that count."""
        from pyspark.sql.pandas.types import to_arrow_schema

        from fairops.warehouse.engines.executor_files import WRITTEN_PARTS, WritePart, WrittenPart

        task = WritePart(upload, to_arrow_schema(frame.schema, timezone="UTC"))
        return [WrittenPart(*row) for row in self._spread(frame, rows).mapInArrow(task, WRITTEN_PARTS).collect()]

    def read_from_bucket(self, urls: Sequence[str]) -> Any:
        """Return a DataFrame of the Parquet files at these URLs, which have the same columns."""
        from pyspark.sql.pandas.types import from_arrow_schema

        from fairops.warehouse.engines.executor_files import BucketAccess, ReadFiles, read_schema

        schema = read_schema(urls[0])
        return self._list_urls(urls).mapInArrow(ReadFiles(BucketAccess.of(urls[0]), schema), from_arrow_schema(schema))

    def digest(self, locations: Sequence[str]) -> list[str]:
        """Return the SHA-256 of each of some files, which are all in one folder."""
        if is_bucket(locations[0]):
            from fairops.warehouse.engines.executor_files import BucketAccess, DigestFiles

            task = DigestFiles(BucketAccess.of(locations[0]))
            found = self._list_urls(locations).mapInArrow(task, "url string, sha256 string").collect()
        else:
            files = self._session.read.format("binaryFile").load([escape_glob(to_url(each)) for each in locations])
            found = files.selectExpr("path", "sha2(content, 256)").collect()
        by_name = {location.rpartition("/")[2]: digest for location, digest in found}
        return [by_name[location.rpartition("/")[2]] for location in locations]

    def _spread(self, frame: Any, rows: int) -> Any:
        """Return the rows in partitions by their ids, so that a task that is run again gets the same ones."""
        cores = self._session.sparkContext.defaultParallelism
        parts = max(min(cores, rows // LEAST_ROWS_OF_A_PART), -(-rows // _MOST_ROWS_OF_A_PART), 1)
        return frame.repartition(parts, "id")

    def _list_urls(self, urls: Sequence[str]) -> Any:
        """Return a DataFrame with a partition for each URL."""
        from pyspark.sql.functions import col, element_at, lit

        numbers = self._session.range(1, len(urls) + 1, numPartitions=len(urls))
        return numbers.select(element_at(lit(list(urls)), col("id").cast("int")).alias("url"))

    @staticmethod
    def _write_to_folder(frame: Any, folder: Path) -> list[Path]:
        frame.write.parquet(to_url(str(folder)))
        if not (written := sorted(folder.glob("part-*.parquet"))):
            raise Refused(
                "store_not_shared",
                "What Spark's executors wrote did not appear in the store.",
                "Put the store in a bucket, or on a filesystem that the driver and every executor mount at one path.",
            )
        return written
