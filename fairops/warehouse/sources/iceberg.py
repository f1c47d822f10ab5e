"""A snapshot of an Iceberg table, read by pyiceberg with its delete files."""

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
from fairops.config.secrets import expanded
from fairops.errors import FairopsError, Refused, TryLater
from fairops.provenance import SourceRead
from fairops.values import digest_of
from fairops.warehouse.engines.failures import explained
from fairops.warehouse.sources.arrow import plain_rows
from fairops.warehouse.sources.markers import ICEBERG_METADATA
from fairops.warehouse.sources.pushdown import DateRange, date_range, wanted_columns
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
        with _plain_errors(request):
            table = StaticTable.from_metadata(path, _properties(request))
        return cls(reader, table, request)

    @classmethod
    def of_folder(cls, reader: Reader, storage: Storage, folder: str, request: Request) -> "IcebergSnapshot":
        return cls.of_metadata(reader, _newest_metadata(storage, folder, request), request)

    @classmethod
    def of_catalog(cls, reader: Reader, request: Request) -> "IcebergSnapshot":
        """`source` is the catalog's URI, or its name in pyiceberg's own configuration."""
        location, name = request.location, request.settings.catalog or "default"
        properties = {"init_catalog_tables": "false"} | _properties(request)
        if location.startswith("sqlite:///"):
            # SQLite would create a file that is not there.
            if not (path := request.folder / location.removeprefix("sqlite:///")).is_file():
                raise NoRows("no_rows", f"{request.name} matches no file.", f"Check {request.setting('source')}.")
            location = f"sqlite:///{path}"
        if "://" in location:
            properties["uri"] = location
        else:
            name = location
        with _plain_errors(request):
            if "." not in (table_name := expanded(request.settings.table or "")):
                raise exceptions.NoSuchNamespaceError
            table = load_catalog(name, **properties).load_table(table_name)
        return cls(reader, table, request)

    def listing_digest(self, request: Request) -> str:
        return _digest(self._plan(date_range(request, self._kinds, self._extremes)))

    def has_changed(self) -> bool:
        """A snapshot never does. Later commits belong to later snapshots."""
        return False

    def open(self, request: Request) -> SourceTable:
        columns = wanted_columns(list(self._kinds), request.column_names, request.every_column)
        dates = date_range(request, self._kinds, self._extremes)
        tasks = self._plan(dates)
        if (key := (*columns, dates)) not in self._staged:
            with _plain_errors(request):
                self._staged[key] = stage_rows(self._reader, self._rows(columns, dates, tasks))
        snapshot = self._table.current_snapshot()
        read = SourceRead(
            section=request.section,
            source=request.name,
            format="iceberg",
            snapshot=str(snapshot.snapshot_id) if snapshot else None,
            file_count=len(tasks),
            listing_digest=_digest(tasks),
        )
        return open_staged(self._reader, self._staged[key], list(self._kinds), request, read)

    def _rows(self, columns: Sequence[str], dates: DateRange | None, tasks: Sequence[FileScanTask]) -> pl.LazyFrame:
        projection = self._table.schema().select(*columns)
        schema = schema_to_pyarrow(projection, include_field_ids=False)
        scan = ArrowScan(self._table.metadata, self._table.io, projection, reduce(operator.or_, _filters(dates)))

        starts = range(0, len(tasks), _FILES_AT_ONCE)
        batches = (scan.to_record_batches(tasks[start : start + _FILES_AT_ONCE]) for start in starts)
        return plain_rows(schema, chain.from_iterable(batches))

    def _plan(self, dates: DateRange | None) -> list[FileScanTask]:
        if dates not in self._plans:
            # In two steps, because pyiceberg fails on comparing a partition of nulls with a date.
            with _plain_errors(self._request):
                found = [task for each in _filters(dates) for task in self._table.scan(row_filter=each).plan_files()]
            self._plans[dates] = list({task.file.file_path: task for task in found}.values())
        return self._plans[dates]

    def _extremes(self, column: str) -> Iterator[tuple[object, object]]:
        field = self._table.schema().find_field(column)
        assert isinstance(field.field_type, types.PrimitiveType)
        for task in self._plan(None):
            bounds = [(each or {}).get(field.field_id) for each in (task.file.lower_bounds, task.file.upper_bounds)]
            lowest, highest = (from_bytes(field.field_type, bound) if bound else None for bound in bounds)
            yield lowest, highest


class BucketFileIO(PyArrowFileIO):
    """Reads buckets as every other source does, so that one set of variables serves.

    Credentials that a catalog hands out, or that `options` gives, are left to pyiceberg.
    """

    def new_input(self, location: str) -> Any:
        own_credentials = any(key.startswith(("s3.", "gcs.", "adls.")) for key in self.properties)
        return _Object(location) if buckets.is_bucket(location) and not own_credentials else super().new_input(location)


class _Object(InputFile):
    def __len__(self) -> int:
        bucket, key = buckets.bucket_of(self.location)
        return bucket.head(key)["size"]

    def exists(self) -> bool:
        return len(self) > 0

    def open(self, seekable: bool = True) -> InputStream:
        bucket, key = buckets.bucket_of(self.location)
        stream: InputStream = pa.BufferReader(pa.py_buffer(bucket.get(key).bytes()))
        return stream


def _filters(dates: DateRange | None) -> list[expressions.BooleanExpression]:
    """Return conditions of which each wanted row meets one: it is in the range, or it has no date."""
    if dates is None:
        return [expressions.AlwaysTrue()]
    column = expressions.Reference(dates.column)
    inside: expressions.BooleanExpression = expressions.NotNull(term=column)
    for compare, end in ((expressions.GreaterThanOrEqual, dates.low), (expressions.LessThan, dates.high)):
        if end:
            inside &= compare(term=column, value=literal(end.isoformat() if isinstance(end, dt.date) else end))
    return [inside, expressions.IsNull(term=column)]


def _properties(request: Request) -> dict[str, str]:
    options = {key: expanded(value) for key, value in request.settings.options.items()}
    return {"py-io-impl": f"{__name__}.{BucketFileIO.__name__}"} | options


def _newest_metadata(storage: Storage, folder: str, request: Request) -> str:
    files = [
        (int(found[1] or found[2]), entry.modified, entry.path)
        for entry in storage.walk(f"{folder}/metadata", lambda parts: False)
        if (found := ICEBERG_METADATA.fullmatch("/".join(entry.parts)))
    ]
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


def _digest(tasks: Sequence[FileScanTask]) -> str:
    """A data file never changes, and its name is never used twice."""
    return digest_of(sorted(task.file.file_path.rpartition("/")[2] for task in tasks))


@contextmanager
def _plain_errors(request: Request) -> Iterator[None]:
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
        raise explained(error, name) from None
