"""Runs statements on Spark's executors, with only counts coming back to the driver."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import polars as pl

from fairops.buckets import is_bucket
from fairops.config.secrets import expand_variables
from fairops.config.settings import SparkSettings
from fairops.errors import Refused, build_missing_extra_error
from fairops.provenance import SourceRead
from fairops.rule.sql import build_record_sql
from fairops.sql_log import log_statement
from fairops.sqltext import identifier, query
from fairops.warehouse.engines.dialect import Dialect, escape_in_texts
from fairops.warehouse.engines.engine import (
    Decider,
    Destination,
    RecordFiles,
    WrittenFile,
    WrittenRecord,
    count_repeats_in_sql,
)
from fairops.warehouse.engines.failures import Symptoms, translate_error
from fairops.warehouse.engines.hadoop import Hadoop, escape_glob, to_url
from fairops.warehouse.engines.spark_parts import Parts
from fairops.warehouse.sources.pushdown import find_date_range, select_columns
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.snapshots import Snapshots
from fairops.warehouse.sources.table import Column, Part, SourceTable, join_parts

if TYPE_CHECKING:
    from fairops.warehouse.engines.executor_files import Upload, WrittenPart

CATALOG = "spark"  # as a source: a table or query of Spark's own catalog
# Plans hold the salt, and each of these would show them.
_DEFAULTS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.eventLog.enabled": "false",
    "spark.log.level": "OFF",
}
# What the statements mean depends on these, so users cannot change them.
_REQUIRED = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "true",  # a file may have both SEX and sex
    "spark.sql.parquet.inferTimestampNTZ.enabled": "true",
    "spark.sql.parquet.int96TimestampConversion": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.parquet.compression.codec": "snappy",
}
_SYMPTOMS = Symptoms(
    out_of_memory="OutOfMemoryError",
    server_down="SparkContext.* (shut down|stopped)|ExecutorLost|stopped SparkContext|masters are unresponsive|"
    "Answer from Java side is empty|CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND|FetchFailed|execute broadcast|"
    "Python worker exited unexpectedly|is down, or broke off",
    bad_value="CAST_INVALID_INPUT",
)
SPARK = Dialect(
    "spark",
    {"coin_bits": "CAST(conv(substr(sha2({0}, 256), 1, 13), 16, 10) AS BIGINT)", "type_name": "typeof({0})"},
    lambda tree: escape_in_texts(tree, "${"),  # Spark would put a variable's value there
)


class Spark:
    """The `Engine` that runs on a Spark cluster. It is also the `Reader` through which sources reach their files."""

    reads_spellings = False

    def __init__(
        self, settings: SparkSettings, timezone: str, shared_folder: Callable[[], AbstractContextManager[Path]]
    ) -> None:
        """Start a session. `shared_folder` makes a private folder that executors see too, for the driver's copies."""
        try:
            from pyspark.sql import SparkSession
        except ImportError:
            raise build_missing_extra_error("spark", "The [spark] section") from None
        if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
            raise Refused("no_java", "Spark needs Java, and none was found.", "Install Java 17, or set JAVA_HOME.")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        self._names = (f"fairops_{number}" for number in count())
        self._sources: list[str] = []
        self._kept: list[Any] = []
        self._catalog_rows: dict[tuple[object, ...], Part] = {}
        self._shared_folder = shared_folder
        self._scratch: Path | None = None
        self._scratch_lock = Lock()  # files are fetched on several threads
        self._cleanup = ExitStack()
        self.snapshots = Snapshots(self)
        options = _DEFAULTS | {key: expand_variables(value) for key, value in settings.settings.items()}
        with self._translate_errors():
            builder = SparkSession.builder.master(expand_variables(settings.master)).appName("fairops")
            # A session of our own, on a context that later commands of this process use again.
            self._session: Any = builder.config(map=dict(options)).getOrCreate().newSession()
            # A new session starts from the context's settings, which may be those of whoever started it.
            own = {key: value for key, value in options.items() if self._session.conf.isModifiable(key)}
            for key, value in (own | _REQUIRED | {"spark.sql.session.timeZone": timezone}).items():
                self._session.conf.set(key, value)
            self._hadoop = Hadoop(self._session, self._translate_errors)
            self._parts = Parts(self._session)

    def close(self) -> None:
        for frame in self._kept:
            frame.unpersist()
        self._cleanup.close()

    def open(self, request: Request) -> SourceTable:
        self._sources.append(request.name)
        if request.location.startswith(("postgresql://", "postgres://")) and not request.settings.driver:
            raise Refused(
                "bad_config",
                f"Spark cannot run its statements inside {request.name}.",
                f'Remove [spark], or set {request.setting("driver")} to "postgresql" to stream the rows out.',
            )
        with self._translate_errors():
            return self._open_catalog(request) if request.location == CATALOG else self.snapshots.open(request)

    def digest_listing(self, request: Request) -> str | None:
        return None if request.location == CATALOG else self.snapshots.resolve(request).digest_listing(request)

    def read_parquet(self, paths: Sequence[str]) -> str:
        with self._translate_errors():
            if is_bucket(paths[0]):
                self._kept.append(self._parts.read_from_bucket(paths).persist())  # or each statement would fetch them
                return self._register_view(self._kept[-1])
            return self._register_view(self._session.read.parquet(*(escape_glob(to_url(path)) for path in paths)))

    def query(self, sql: str) -> pl.DataFrame:
        with self._translate_errors():
            return pl.DataFrame(self._build_frame(sql).toArrow())

    def query_numbers(self, sql: str) -> Sequence[int]:
        return self.query(sql).row(0)

    def stream(self, sql: str) -> pl.LazyFrame:
        """Return a statement's rows, which on Spark are all collected on the driver first."""
        return self.query(sql).lazy()

    def keep(self, sql: str) -> str:
        with self._translate_errors():
            self._kept.append(self._build_frame(sql).persist())
            return self._register_view(self._kept[-1])

    def count_repeats(self, rows: str, column: str) -> int:
        return count_repeats_in_sql(self, rows, column)

    def write(self, sql: str, destination: Destination) -> list[WrittenFile]:
        with self._translate_errors():
            return self._parts.write(self._build_frame(sql), destination)

    def write_record(self, sql: str, decider: Decider | None, files: RecordFiles) -> WrittenRecord:
        parameters = {}
        if decider:
            sql = build_record_sql(
                sql, decider.optional_columns, decider.predictor, decider.placements, decider.version
            )
            parameters = {"salt": decider.salt}
        with self._translate_errors(secrets=list(parameters.values())):
            written = self._parts.write(self._build_frame(sql, parameters), files.record)
        record = self.read_parquet([file.location for file in written])
        if files.feed:
            with self._translate_errors():
                feed = self._build_frame(query("decide/feed", record=record, revision=files.revision))
                self._parts.write_one_file(feed, files.feed)
        return WrittenRecord(written, self.query(query("count/totals", record=record)))

    def upload(self, sql: str, rows: int, upload: "Upload") -> "list[WrittenPart]":
        """Have every executor write its share of a statement's rows, which have an id, and return those files."""
        with self._translate_errors():
            return self._parts.upload(self._build_frame(sql), rows, upload)

    def digest_files(self, locations: Sequence[str]) -> list[str]:
        """Return the SHA-256 of each of the files of one table, which only the executors read."""
        with self._translate_errors():
            return self._parts.digest(locations)

    def is_surely_same(self, first: Sequence[str], second: Sequence[str]) -> bool:
        """Return False, because the driver reads no rows. Records are always compared by a join on the executors."""
        return False

    def make_scratch_path(self, suffix: str) -> Path:
        with self._scratch_lock:
            self._scratch = self._scratch or self._cleanup.enter_context(self._shared_folder())
            return self._scratch / f"{next(self._names)}{suffix}"

    def find_own_storage(self, url: str) -> Hadoop | None:
        return self._hadoop if self._hadoop.has_connector(url) else None

    def read_parquet_schemas(self, paths: Sequence[str]) -> list[Sequence[Column]]:
        footers = [self._hadoop.read_parquet_schema(to_url(path)) for path in paths]
        columns = {}
        # Spark is asked about one file for each distinct schema.
        for footer, path in dict(zip(footers, paths, strict=True)).items():
            columns[footer] = _list_columns(self._read([path]))
        return [columns[footer] for footer in footers]

    def build_parquet_part(self, paths: Sequence[str], columns: Sequence[Column]) -> Part:
        from pyspark.sql.functions import broadcast

        frame = self._read(paths).selectExpr(
            "*", "_metadata.file_path AS _fairops_path", "_metadata.row_index AS _fairops_index"
        )
        if len(paths) == 1:
            return Part(self._register_view(frame), columns, row="_fairops_index")
        numbers = self._session.sql(
            "SELECT posexplode(:paths) AS (_fairops_number, _fairops_path)",
            args={"paths": [self._hadoop.build_uri(to_url(path)) for path in paths]},
        )
        return Part(
            self._register_view(frame.join(broadcast(numbers), "_fairops_path", "left")),
            columns,
            file="_fairops_number",
            row="_fairops_index",
        )

    def _read(self, paths: Sequence[str]) -> Any:
        """Return a Spark DataFrame of exactly these Parquet files."""
        # Without this option Spark would take partition values from folders by rules of its own.
        reader = self._session.read.option("recursiveFileLookup", "true")
        return reader.parquet(*(escape_glob(to_url(path)) for path in paths))

    def _open_catalog(self, request: Request) -> SourceTable:
        """Return a table or query of Spark's own catalog as a source.

        It may give other rows each time that it runs, so the executors keep what they need of it.
        """
        select = f"SELECT * FROM {request.build_database_rows()} AS r"
        key = (select, request.dates, request.date_column, request.every_column)
        if key not in self._catalog_rows:
            # A table's name is written for DuckDB. The user's own query is Spark's, and may count on its usual setting.
            self._session.conf.set("spark.sql.caseSensitive", "false")
            try:
                frame = self._run(SPARK.translate(select) if request.settings.table else select)
                self._catalog_rows[key] = self._checkpoint(frame, request)
            finally:
                self._session.conf.set("spark.sql.caseSensitive", "true")
        read = SourceRead(section=request.section, source=request.name, format="spark")
        return join_parts(request, [self._catalog_rows[key]], read, reads_spellings=False)

    def _checkpoint(self, frame: Any, request: Request) -> Part:
        """Checkpoint the dates and columns that a request needs on the executors, and return them as a Part.

        The other columns are listed too, by name only.
        """
        columns = _list_columns(frame)
        kinds = {column.name: column.kind for column in columns}
        if dates := find_date_range(request, kinds, lambda column: [(None, None)]):
            day = frame[_quote_name(dates.column)]
            # As text, which Spark reads in the column's own type, and not in the zone of this machine.
            if dates.low:
                frame = frame.where(day.isNull() | (day >= str(dates.low)))
            if dates.high:
                frame = frame.where(day.isNull() | (day < str(dates.high)))
        asked = [*request.column_names, *request.wanted_later]
        kept = select_columns(frame.columns, asked, request.every_column)
        self._kept.append(frame.select(*map(_quote_name, kept)).localCheckpoint())
        others = [Column(each.name, "NULL", "other", "other") for each in columns if each.name not in kept]
        return Part(self._register_view(self._kept[-1]), [each for each in columns if each.name in kept] + others)

    def _build_frame(self, sql: str, parameters: Mapping[str, str] | None = None) -> Any:
        """Return a Spark DataFrame for a statement in DuckDB's dialect."""
        return self._run(SPARK.translate(sql), parameters)

    def _run(self, native_sql: str, parameters: Mapping[str, str] | None = None) -> Any:
        """Return a Spark DataFrame for a statement in Spark's own dialect."""
        log_statement("Spark", native_sql)
        return self._session.sql(native_sql, args=dict(parameters) if parameters else None)

    def _register_view(self, frame: Any) -> str:
        """Register a Spark DataFrame as a temporary view, and return the view's name."""
        name = next(self._names)
        frame.createOrReplaceTempView(name)
        return name

    @contextmanager
    def _translate_errors(self, secrets: Sequence[str] = ()) -> Iterator[None]:
        """Turn Spark's errors inside this block into errors with a remedy, in which the secrets are masked."""
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException

        try:
            yield
        except (Py4JError, PySparkException, ConnectionError) as error:
            text = f"{getattr(error, 'java_exception', None) or error}"
            for secret in secrets:
                text = text.replace(secret, "***")
            if found := re.search(r"(ModuleNotFoundError|ImportError): .*|Cannot run program .*", text):
                raise Refused(
                    "missing_extra",
                    f"Spark's executors cannot reach a bucket or a Delta table from their Python: {found[0][:200]}",
                    "Install this release of fairops there, with the driver's extras, and name that Python in "
                    "PYSPARK_PYTHON.",
                ) from None
            if found := re.search(r"fairops\.errors\.Refused: (.*)", text):
                remedy = "Give the executors the same access to the bucket as the driver has."
                raise Refused("no_access", f"On one of Spark's executors: {found[1]}", remedy) from None
            if "PythonException" in text and (errors := re.findall(r"(?m)^[\w.]+(?:Error|Later): .*", text)):
                text = f"{errors[-1]}\n{text}"  # the first line would only say that there was one
            raise translate_error(
                RuntimeError(text), ", ".join(dict.fromkeys(self._sources)) or "Spark", _SYMPTOMS
            ) from None


def _list_columns(frame: Any) -> list[Column]:
    """Return the columns of a Spark DataFrame, with its timestamp types under their standard names."""
    standard = {"timestamp": "timestamp with time zone", "timestamp_ntz": "timestamp"}
    return [Column.of(name, identifier(name), standard.get(found, found)) for name, found in frame.dtypes]


def _quote_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
