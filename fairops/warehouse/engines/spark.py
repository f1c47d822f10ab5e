"""Spark: the same statements on executors, with only counts coming back to the driver."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

import polars as pl

from fairops.config.secrets import expanded
from fairops.config.settings import SparkSettings
from fairops.errors import Refused, missing_extra
from fairops.provenance import SourceRead
from fairops.rule.sql import build_record_sql
from fairops.sql_log import log_statement
from fairops.sqltext import identifier, query
from fairops.warehouse.engines.dialect import Dialect, escape_in_texts
from fairops.warehouse.engines.engine import Decider, RecordFiles, repeats_by_counting
from fairops.warehouse.engines.failures import Symptoms, explained
from fairops.warehouse.engines.hadoop import Hadoop, escape_glob
from fairops.warehouse.sources.pushdown import find_date_range, select_columns
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.snapshots import Snapshots
from fairops.warehouse.sources.table import Column, Part, SourceTable, join_parts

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
    "Answer from Java side is empty|CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND|FetchFailed|execute broadcast",
    bad_value="CAST_INVALID_INPUT",
)
SPARK = Dialect(
    "spark",
    {"coin_bits": "CAST(conv(substr(sha2({0}, 256), 1, 13), 16, 10) AS BIGINT)", "type_name": "typeof({0})"},
    lambda tree: escape_in_texts(tree, "${"),  # Spark would put a variable's value there
)


class Spark:
    reads_spellings = False

    def __init__(
        self, settings: SparkSettings, timezone: str, shared_folder: Callable[[], AbstractContextManager[Path]]
    ) -> None:
        """`shared_folder` gives a private folder that the executors see too, for what the driver must copy."""
        try:
            from pyspark.sql import SparkSession
        except ImportError:
            raise missing_extra("spark", "The [spark] section") from None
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
        options = _DEFAULTS | {key: expanded(value) for key, value in settings.settings.items()}
        with self._plain_errors():
            builder = SparkSession.builder.master(expanded(settings.master)).appName("fairops")
            # A session of our own, on a context that later commands of this process use again.
            self._session: Any = builder.config(map=dict(options)).getOrCreate().newSession()
            for key, value in (_REQUIRED | {"spark.sql.session.timeZone": timezone}).items():
                self._session.conf.set(key, value)
            self._hadoop = Hadoop(self._session, self._plain_errors)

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
        with self._plain_errors():
            return self._open_catalog(request) if request.location == CATALOG else self.snapshots.open(request)

    def digest_listing(self, request: Request) -> str | None:
        return None if request.location == CATALOG else self.snapshots.resolve(request).digest_listing(request)

    def parquet(self, paths: Sequence[str]) -> str:
        with self._plain_errors():
            return self._view(self._session.read.parquet(*(escape_glob(_url(path)) for path in paths)))

    def query(self, sql: str) -> pl.DataFrame:
        with self._plain_errors():
            return pl.DataFrame(self._frame(sql).toArrow())

    def stream(self, sql: str) -> pl.LazyFrame:
        return self.query(sql).lazy()

    def keep(self, sql: str) -> str:
        with self._plain_errors():
            self._kept.append(self._frame(sql).persist())
            return self._view(self._kept[-1])

    def repeats(self, rows: str, column: str) -> int:
        return repeats_by_counting(self, rows, column)

    def write(self, sql: str, path: Path, parameters: Mapping[str, str] | None = None) -> None:
        """As one Parquet file, written by an executor that sees the same folder."""
        parts = path.with_name(f"{path.name}-parts")
        with self._plain_errors(secrets=[*(parameters or {}).values()]):
            self._frame(sql, parameters).repartition(1).write.parquet(f"file://{parts.resolve()}")
        if len(written := list(parts.glob("part-*.parquet"))) != 1:
            raise Refused(
                "store_not_shared",
                "What Spark's executors wrote did not appear in the store.",
                "Put the store on a filesystem that the driver and every executor mount at the same path.",
            )
        written[0].replace(path)

    def write_record(self, sql: str, decider: Decider | None, files: RecordFiles) -> pl.DataFrame:
        if decider:
            decided = build_record_sql(
                sql, decider.optional_columns, decider.predictor, decider.placements, decider.version
            )
            self.write(decided, files.record, {"salt": decider.salt})
        else:
            self.write(sql, files.record)
        record = self.parquet([str(files.record)])
        if files.feed:
            self.write(query("decide/feed", record=record, revision=files.revision), files.feed)
        return self.query(query("count/totals", record=record))

    def is_surely_same(self, first: Path, second: Path) -> bool:
        """The driver reads no rows, so records are always compared by a join on the executors."""
        return False

    def make_scratch_path(self, suffix: str) -> Path:
        with self._scratch_lock:
            self._scratch = self._scratch or self._cleanup.enter_context(self._shared_folder())
            return self._scratch / f"{next(self._names)}{suffix}"

    def find_own_storage(self, url: str) -> Hadoop | None:
        return self._hadoop if self._hadoop.has_connector(url) else None

    def read_parquet_schemas(self, paths: Sequence[str]) -> list[Sequence[Column]]:
        footers = [self._hadoop.parquet_schema(_url(path)) for path in paths]
        columns = {}
        for footer, path in dict(zip(footers, paths, strict=True)).items():
            columns[footer] = _columns(self._read([path]))
        return [columns[footer] for footer in footers]

    def build_parquet_part(self, paths: Sequence[str], columns: Sequence[Column]) -> Part:
        from pyspark.sql.functions import broadcast

        frame = self._read(paths).selectExpr(
            "*", "_metadata.file_path AS _fairops_path", "_metadata.row_index AS _fairops_index"
        )
        if len(paths) == 1:
            return Part(self._view(frame), columns, row="_fairops_index")
        numbers = self._session.sql(
            "SELECT posexplode(:paths) AS (_fairops_number, _fairops_path)",
            args={"paths": [self._hadoop.uri(_url(p)) for p in paths]},
        )
        return Part(
            self._view(frame.join(broadcast(numbers), "_fairops_path", "left")),
            columns,
            file="_fairops_number",
            row="_fairops_index",
        )

    def _read(self, paths: Sequence[str]) -> Any:
        # Without this option Spark would take partition values from folders by rules of its own.
        reader = self._session.read.option("recursiveFileLookup", "true")
        return reader.parquet(*(escape_glob(_url(path)) for path in paths))

    def _open_catalog(self, request: Request) -> SourceTable:
        """A table or query may give other rows each time that it runs, so the executors keep what they need of it."""
        select = f"SELECT * FROM {request.build_database_rows()} AS r"
        key = (select, request.dates, request.date_column, request.every_column)
        if key not in self._catalog_rows:
            # A table's name is written for DuckDB. The user's own query is Spark's, and may count on its usual setting.
            self._session.conf.set("spark.sql.caseSensitive", "false")
            try:
                frame = self._run(SPARK.translate(select) if request.settings.table else select)
                self._catalog_rows[key] = self._fixed(frame, request)
            finally:
                self._session.conf.set("spark.sql.caseSensitive", "true")
        read = SourceRead(section=request.section, source=request.name, format="spark")
        return join_parts(request, [self._catalog_rows[key]], read, reads_spellings=False)

    def _fixed(self, frame: Any, request: Request) -> Part:
        columns = _columns(frame)
        if dates := find_date_range(request, {each.name: each.kind for each in columns}, lambda column: [(None, None)]):
            day = frame[_quoted(dates.column)]
            # As text, which Spark reads in the column's own type, and not in the zone of this machine.
            frame = frame.where(day.isNull() | (day >= str(dates.low))) if dates.low else frame
            frame = frame.where(day.isNull() | (day < str(dates.high))) if dates.high else frame
        asked = [*request.column_names, *request.wanted_later]
        kept = select_columns(frame.columns, asked, request.every_column)
        self._kept.append(frame.select(*map(_quoted, kept)).localCheckpoint())
        others = [Column(each.name, "NULL", "other", "other") for each in columns if each.name not in kept]
        return Part(self._view(self._kept[-1]), [each for each in columns if each.name in kept] + others)

    def _frame(self, sql: str, parameters: Mapping[str, str] | None = None) -> Any:
        return self._run(SPARK.translate(sql), parameters)

    def _run(self, native_sql: str, parameters: Mapping[str, str] | None = None) -> Any:
        log_statement("Spark", native_sql)
        return self._session.sql(native_sql, args=dict(parameters) if parameters else None)

    def _view(self, frame: Any) -> str:
        frame.createOrReplaceTempView(name := next(self._names))
        return name

    @contextmanager
    def _plain_errors(self, secrets: Sequence[str] = ()) -> Iterator[None]:
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException

        try:
            yield
        except (Py4JError, PySparkException, ConnectionError) as error:
            text = f"{getattr(error, 'java_exception', None) or error}"
            for secret in secrets:
                text = text.replace(secret, "***")
            raise explained(RuntimeError(text), ", ".join(dict.fromkeys(self._sources)) or "Spark", _SYMPTOMS) from None


def _columns(frame: Any) -> list[Column]:
    standard = {"timestamp": "timestamp with time zone", "timestamp_ntz": "timestamp"}
    return [Column.of(name, identifier(name), standard.get(found, found)) for name, found in frame.dtypes]


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _url(path: str) -> str:
    return path if "://" in path else f"file://{Path(path).resolve()}"
