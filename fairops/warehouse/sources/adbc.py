"""Reads any warehouse that has an ADBC driver. The query runs there once, and the needed columns stream out."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import polars as pl
from adbc_driver_manager import AdbcStatusCode, Error, dbapi

from fairops.config.secrets import expand_variables
from fairops.errors import Refused, TryLater
from fairops.provenance import SourceRead
from fairops.sql_log import log_statement
from fairops.warehouse.engines.failures import translate_error
from fairops.warehouse.sources.arrow import stream_plain_rows
from fairops.warehouse.sources.pushdown import select_columns
from fairops.warehouse.sources.reader import Reader, open_staged, stage_rows
from fairops.warehouse.sources.request import NoRows, Request
from fairops.warehouse.sources.table import SourceTable

_QUOTES_WITH_BACKTICKS = ("bigquery", "databricks", "mysql", "spark")


class QuerySnapshot:
    """A local Parquet copy of a table or query, made through an ADBC driver when the snapshot is created."""

    def __init__(self, reader: Reader, request: Request) -> None:
        self._reader = reader
        # A name, a package's name, or a path such as /usr/lib/libadbc_driver_sqlite.so.
        name = Path(str(request.settings.driver)).name.partition(".")[0]
        self._driver = name.replace("-", "_").rpartition("adbc_driver_")[2]
        # A table's name, like a query and a condition, is in the warehouse's own dialect.
        rows = expand_variables(request.settings.table) if request.settings.table else request.build_database_rows()
        condition = f"({request.settings.where}\n)" if request.settings.where else "1 = 1"
        with self._translate_errors(request), self._connect(request) as connection, connection.cursor() as cursor:
            self._execute(cursor, f"SELECT * FROM {rows} r WHERE 1 = 0")
            self._names: list[str] = cursor.fetch_record_batch().schema.names
            asked = [*request.column_names, *request.wanted_later]
            columns = [self._quote_name(name) for name in select_columns(self._names, asked, request.every_column)]
            if self._driver == "sqlite":
                columns = [_cast_sqlite_to_text(column) for column in columns]
            with self._blame_errors_on_where(request):
                self._execute(cursor, f"SELECT {', '.join(columns)} FROM {rows} r WHERE {condition}")
            batches = cursor.fetch_record_batch()
            stream = stream_plain_rows(batches.schema, batches)
            if self._driver == "sqlite":
                stream = stream.select(pl.all().cast(pl.String).replace("", None))
            self._path = stage_rows(reader, stream)

    def digest_listing(self, request: Request) -> None:
        """Return None, because a query has no files."""

    def has_changed(self) -> bool:
        """Return False, because the copy never changes."""
        return False

    def open(self, request: Request) -> SourceTable:
        """Return the copy as a table with the requested columns."""
        read = SourceRead(section=request.section, source=request.name, format=f"adbc {self._driver}")
        return open_staged(self._reader, self._path, self._names, request, read)

    def _quote_name(self, name: str) -> str:
        quote = "`" if self._driver in _QUOTES_WITH_BACKTICKS else '"'
        return quote + name.replace(quote, quote * 2) + quote

    def _execute(self, cursor: dbapi.Cursor, sql: str) -> None:
        log_statement(f"The {self._driver} driver", sql)
        cursor.execute(sql)

    def _connect(self, request: Request) -> dbapi.Connection:
        """Connect to the request's database. An SQLite file given by its path is opened read-only."""
        uri = request.location
        if self._driver == "sqlite" and not uri.startswith("file:"):
            path = request.folder / Path(uri.removeprefix("sqlite:///")).expanduser()
            if not path.is_file():
                raise NoRows("no_rows", f"{request.name} matches no file.", f"Check {request.setting('source')}.")
            uri = f"{path.absolute().as_uri()}?mode=ro"
        options = {key: expand_variables(value) for key, value in request.settings.options.items()}
        # A driver comes as a Python package, or is one that the driver manager finds by its name or path.
        package = f"adbc_driver_{self._driver}"
        driver = request.settings.driver
        if str(driver).replace("-", "_").isidentifier() and find_spec(package):
            driver = import_module(package)._driver_path()
        try:
            return dbapi.connect(driver=driver, db_kwargs={"uri": uri} | options, autocommit=True)
        except Error as error:
            if "[Driver Manager]" in str(error):
                raise Refused(
                    "missing_driver",
                    f"The ADBC driver {request.settings.driver!r} is not installed.",
                    f"Run `pip install {package.replace('_', '-')}`, or set {request.setting('driver')} "
                    "to the path of the driver's library.",
                ) from None
            failure = translate_error(error, request.name)
            if failure.code == "bad_source":  # drivers quote the part of the URI that they could not read
                remedy = (
                    f"Check {request.setting('source')} and {request.setting('options')} against the driver's manual."
                )
                failure = Refused("bad_source", f"The driver could not connect to {request.name}.", remedy)
            raise failure from None

    @contextmanager
    def _blame_errors_on_where(self, request: Request) -> Iterator[None]:
        """Report a failed query as a fault of the `where` setting, since it has just run without that condition."""
        try:
            with self._translate_errors(request):
                yield
        except Refused as refusal:
            if not (request.settings.where and refusal.code == "bad_source"):
                raise
            setting = request.setting("where")
            remedy = f"Correct {setting}. With a driver, it is in the warehouse's own SQL."
            raise Refused("bad_config", f"{setting} does not run. {refusal.message}", remedy) from None

    @contextmanager
    def _translate_errors(self, request: Request) -> Iterator[None]:
        """Turn the errors of the driver and of polars into fairops' own."""
        try:
            yield
        except (Error, pl.exceptions.PolarsError) as error:
            if getattr(error, "status_code", None) in (AdbcStatusCode.TIMEOUT, AdbcStatusCode.CANCELLED):
                message = f"The query on {request.name} ran out of time, or was cancelled."
                raise TryLater("server_down", message, "Nothing was published. Run it again.") from None
            raise translate_error(error, request.name) from None


def _cast_sqlite_to_text(column: str) -> str:
    """Return SQL for a column as text with every digit, and empty for NULL.

    In SQLite each cell has its own type. Its driver guesses one from the first rows, fails on a later row that
    differs, and keeps seven digits of the numbers in a column that also holds text.
    """
    whole = f"{column} = CAST({column} AS INTEGER) AND abs({column}) < {2**53}"
    return (
        f"CASE WHEN typeof({column}) <> 'real' THEN coalesce(CAST({column} AS TEXT), '') "
        f"WHEN {whole} THEN CAST(CAST({column} AS INTEGER) AS TEXT) ELSE quote({column}) END AS {column}"
    )
