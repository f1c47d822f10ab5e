"""Reads one snapshot of an Iceberg table, with its delete files, through pyiceberg."""

import datetime as dt
import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import chain
from typing import Any

import polars as pl
import pyarrow as pa
from pyiceberg import exceptions, expressions, types
from pyiceberg.catalog import load_catalog
from pyiceberg.conversions import from_bytes
from pyiceberg.expressions.literals import literal
from pyiceberg.io import InputFile, InputStream
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFileIO, schema_to_pyarrow
from pyiceberg.table import FileScanTask, StaticTable
from pyiceberg.table import Table as IcebergTable

from fairops import buckets
from fairops.config.secrets import expand_variables
from fairops.errors import FairopsError, Refused, TryLater
from fairops.provenance import SourceRead
from fairops.values import compute_digest
from fairops.warehouse.engines.failures import translate_error
from fairops.warehouse.sources.arrow import stream_plain_rows
from fairops.warehouse.sources.markers import ICEBERG_METADATA
from fairops.warehouse.sources.pushdown import DateRange, find_date_range, select_columns
from fairops.warehouse.sources.reader import Reader, open_staged, stage_rows
from fairops.warehouse.sources.request import NoRows, Request
from fairops.warehouse.sources.storage import Storage
from fairops.warehouse.sources.table import ColumnKind, SourceTable
from fairops.wording import list_briefly

_KINDS: dict[str, ColumnKind] = {
    "date": "date",
    "timestamptz": "zoned_time",
    "timestamp": "time",
    "string": "text",
    "int": "whole",
    "long": "whole",
}
_FILES_AT_ONCE = 4  # pyiceberg holds every file that it is given in memory


class IcebergSnapshot:
    """The snapshot of an Iceberg table that was current when the table was loaded."""

    def __init__(self, reader: Reader, table: IcebergTable, request: Request) -> None:
        self._reader = reader
        self._table = table
        self._request = request
        self._kinds: dict[str, ColumnKind] = {
            field.name: _KINDS.get(str(field.field_type), "other") for field in table.schema().fields
        }
        self._plans: dict[DateRange | None, list[FileScanTask]] = {}
        self._staged: dict[tuple[object, ...], str] = {}

    @classmethod
    def of_metadata(cls, reader: Reader, path: str, request: Request) -> "IcebergSnapshot":
        """Load the table that a .metadata.json file describes."""
        with _translate_errors(request):
            table = StaticTable.from_metadata(path, _build_properties(request))
        return cls(reader, table, request)

    @classmethod
    def of_folder(cls, reader: Reader, storage: Storage, folder: str, request: Request) -> "IcebergSnapshot":
        """Load the table in a folder from its newest metadata file."""
        return cls.of_metadata(reader, _find_newest_metadata(storage, folder, request), request)

    @classmethod
    def of_catalog(cls, reader: Reader, request: Request) -> "IcebergSnapshot":
        """Load a table from a catalog. `source` is the catalog's URI, or its name in pyiceberg's own configuration."""
        location = request.location
        name = request.settings.catalog or "default"
        properties = {"init_catalog_tables": "false"} | _build_properties(request)
        if location.startswith("sqlite:///"):
            # SQLite would create a file that is not there.
            path = request.folder / location.removeprefix("sqlite:///")
            if not path.is_file():
                raise NoRows("no_rows", f"{request.name} matches no file.", f"Check {request.setting('source')}.")
            location = f"sqlite:///{path}"
        if "://" in location:
            properties["uri"] = location
        else:
            name = location
        with _translate_errors(request):
            table_name = expand_variables(request.settings.table or "")
            if "." not in table_name:
                raise exceptions.NoSuchNamespaceError
            table = load_catalog(name, **properties).load_table(table_name)
        return cls(reader, table, request)

    def digest_listing(self, request: Request) -> str:
        """Return a digest of the data files that may hold the requested dates."""
        return _digest_files(self._plan(find_date_range(request, self._kinds, self._find_extremes)))

    def has_changed(self) -> bool:
        """Return False, because a snapshot never changes. Later commits belong to later snapshots."""
        return False

    def open(self, request: Request) -> SourceTable:
        """Copy the requested columns and dates to Parquet, unless that is done already, and return them as a table."""
        columns = select_columns(list(self._kinds), request.column_names, request.every_column)
        dates = find_date_range(request, self._kinds, self._find_extremes)
        tasks = self._plan(dates)
        key = (*columns, dates)
        if key not in self._staged:
            with _translate_errors(request):
                self._staged[key] = stage_rows(self._reader, self._stream_rows(columns, dates, tasks))
        snapshot = self._table.current_snapshot()
        read = SourceRead(
            section=request.section,
            source=request.name,
            format="iceberg",
            snapshot=str(snapshot.snapshot_id) if snapshot else None,
            file_count=len(tasks),
            listing_digest=_digest_files(tasks),
        )
        return open_staged(self._reader, self._staged[key], list(self._kinds), request, read)

    def _stream_rows(
        self, columns: Sequence[str], dates: DateRange | None, tasks: Sequence[FileScanTask]
    ) -> pl.LazyFrame:
        """Return a lazy frame of these columns and dates, read from the tasks' files a few at a time."""
        projection = self._table.schema().select(*columns)
        schema = schema_to_pyarrow(projection, include_field_ids=False)
        scan = ArrowScan(self._table.metadata, self._table.io, projection, reduce(operator.or_, _build_filters(dates)))

        starts = range(0, len(tasks), _FILES_AT_ONCE)
        batches = (scan.to_record_batches(tasks[start : start + _FILES_AT_ONCE]) for start in starts)
        return stream_plain_rows(schema, chain.from_iterable(batches))

    def _plan(self, dates: DateRange | None) -> list[FileScanTask]:
        """Return a scan task for each data file that may hold these dates, or for every file if they are None."""
        if dates not in self._plans:
            # In two steps, because pyiceberg fails on comparing a partition of nulls with a date.
            with _translate_errors(self._request):
                found = [
                    task for each in _build_filters(dates) for task in self._table.scan(row_filter=each).plan_files()
                ]
            self._plans[dates] = list({task.file.file_path: task for task in found}.values())
        return self._plans[dates]

    def _find_extremes(self, column: str) -> Iterator[tuple[object, object]]:
        """Yield a column's lowest and highest value in each file, with None where the manifest does not say."""
        field = self._table.schema().find_field(column)
        assert isinstance(field.field_type, types.PrimitiveType)
        for task in self._plan(None):
            lower = (task.file.lower_bounds or {}).get(field.field_id)
            upper = (task.file.upper_bounds or {}).get(field.field_id)
            lowest = from_bytes(field.field_type, lower) if lower else None
            highest = from_bytes(field.field_type, upper) if upper else None
            yield lowest, highest


class BucketFileIO(PyArrowFileIO):
    """Reads buckets as every other source does, so that one set of variables serves.

    Credentials that a catalog hands out, or that `options` gives, are left to pyiceberg.
    """

    def new_input(self, location: str) -> Any:
        """Return the file at a location for pyiceberg to read."""
        own_credentials = any(key.startswith(("s3.", "gcs.", "adls.")) for key in self.properties)
        return (
            _BucketObject(location)
            if buckets.is_bucket(location) and not own_credentials
            else super().new_input(location)
        )


class _BucketObject(InputFile):
    """An object in a bucket, as the kind of file that pyiceberg reads."""

    def __len__(self) -> int:
        bucket, key = buckets.open_bucket(self.location)
        return bucket.head(key)["size"]

    def exists(self) -> bool:
        """Return whether the object has any bytes."""
        return len(self) > 0

    def open(self, seekable: bool = True) -> InputStream:
        """Download the whole object, and return it as a stream."""
        bucket, key = buckets.open_bucket(self.location)
        stream: InputStream = pa.BufferReader(pa.py_buffer(bucket.get(key).bytes()))
        return stream


def _build_filters(dates: DateRange | None) -> list[expressions.BooleanExpression]:
    """Return conditions of which each wanted row meets one: it is in the range, or it has no date."""
    if dates is None:
        return [expressions.AlwaysTrue()]
    column = expressions.Reference(dates.column)
    inside: expressions.BooleanExpression = expressions.NotNull(term=column)
    for compare, end in ((expressions.GreaterThanOrEqual, dates.low), (expressions.LessThan, dates.high)):
        if end:
            inside &= compare(term=column, value=literal(end.isoformat() if isinstance(end, dt.date) else end))
    return [inside, expressions.IsNull(term=column)]


def _build_properties(request: Request) -> dict[str, str]:
    """Return pyiceberg's properties: the source's `options`, and `BucketFileIO` as its way to read files."""
    options = {key: expand_variables(value) for key, value in request.settings.options.items()}
    return {"py-io-impl": f"{__name__}.{BucketFileIO.__name__}"} | options


def _find_newest_metadata(storage: Storage, folder: str, request: Request) -> str:
    """Return the path of the metadata file with the highest number. Refuse if that may not be the current one."""
    files = []
    for entry in storage.walk(f"{folder}/metadata", lambda parts: False):
        if found := ICEBERG_METADATA.fullmatch("/".join(entry.parts)):
            files.append((int(found[1] or found[2]), entry.modified, entry.path))
    if not files:
        message = f"{request.name} has no metadata of an Iceberg table."
        raise NoRows("no_rows", message, f"Check {request.setting('source')}.")
    numbers = [number for number, _, _ in files]
    number, modified, path = max(files)
    # Numbers repeat after a commit that lost a race, and where a table was dropped and made again in one folder.
    made_again = len(set(numbers)) < len(numbers) and any(other > modified for _, other, _ in files)
    if numbers.count(number) > 1 or made_again:
        raise Refused(
            "ambiguous_table",
            f"{request.name} holds metadata files of rival commits, and only its catalog knows which is current.",
            f"Set {request.setting('source')} to the catalog, with {request.setting('table')}, "
            "or to the current .metadata.json file.",
        )
    return path


def _digest_files(tasks: Sequence[FileScanTask]) -> str:
    """Return a digest of the files' names. A data file never changes, and its name is never used twice."""
    return compute_digest(sorted(task.file.file_path.rpartition("/")[2] for task in tasks))


@contextmanager
def _translate_errors(request: Request) -> Iterator[None]:
    """Turn the errors of pyiceberg and its catalogs into fairops' own."""
    name = request.name
    try:
        yield
    except FairopsError:
        raise
    except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
        keys = list_briefly(map(request.setting, ("source", "table", "catalog")))
        remedy = (
            f"Check {keys}. Write the table as namespace.name; an SQL catalog also needs the name it was made with."
        )
        raise Refused("bad_source", f"The catalog {name} has no such table.", remedy) from None
    except (exceptions.UnauthorizedError, exceptions.ForbiddenError, exceptions.OAuthError):
        remedy = f"Give the catalog's token or credential in {request.setting('options')}."
        raise Refused("bad_login", f"{name} refused the login.", remedy) from None
    except Exception as error:  # pyiceberg lets through the errors of every library that a catalog is built on
        cause = " ".join(str(error).split())
        if isinstance(error, NotImplementedError) or re.search(
            "(?i)not (yet )?support(?!ed between)|unsupported|unknown format", cause
        ):
            raise Refused(
                "unsupported_feature",
                f"{name} uses a feature of Iceberg that pyiceberg cannot read: {cause.partition(': http')[0][:300]}.",
                'Compact the table, which rewrites its files, upgrade pyiceberg, or read it through source = "spark".',
            ) from None
        if re.search("FileNotFoundError|No such file", f"{error!r}"):
            raise TryLater(
                "source_changed",
                f"A file of {name} is gone, perhaps expired while it was being read.",
                "Nothing was published. Run it again. If that fails too, restore the table's files.",
            ) from None
        raise translate_error(error, name) from None
