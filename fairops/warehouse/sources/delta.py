"""Reads one version of a Delta table, with its deletion vectors, through the deltalake library."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import polars as pl

from fairops import buckets
from fairops.config.secrets import expand_variables
from fairops.errors import Refused, TryLater, build_missing_extra_error
from fairops.provenance import SourceRead
from fairops.sqltext import identifier, literal
from fairops.values import compute_digest
from fairops.warehouse.engines.failures import translate_error
from fairops.warehouse.sources.pushdown import Bound, find_date_range, select_columns
from fairops.warehouse.sources.reader import Reader, open_staged, stage_rows
from fairops.warehouse.sources.request import NoRows, Request
from fairops.warehouse.sources.table import ColumnKind, SourceTable

_KINDS: dict[str, ColumnKind] = {
    "date": "date",
    "timestamp": "zoned_time",
    "timestamp_ntz": "time",
    "string": "text",
    "integer": "whole",
    "long": "whole",
}


class DeltaSnapshot:
    """The version of a Delta table that was current when the snapshot was created."""

    def __init__(self, reader: Reader, folder: str, request: Request) -> None:
        try:
            from deltalake import DeltaTable
        except ImportError:
            raise build_missing_extra_error("delta", f"{request.name} is a Delta table, and reading it") from None
        self._reader = reader
        self._request = request
        self._staged: dict[tuple[object, ...], str] = {}
        options = {"allow_http": "true"} if buckets.allows_http(folder) else {}
        options |= {key: expand_variables(value) for key, value in request.settings.options.items()}
        with self._translate_errors():
            self._table = DeltaTable(folder, storage_options=options or None)
            self._kinds: dict[str, ColumnKind] = {
                field.name: _KINDS.get(field.type.type, "other") for field in self._table.schema().fields
            }

    def digest_listing(self, request: Request) -> str:
        """Return a digest of the data files that may hold the requested dates."""
        return _digest_files(self._list_files(self._build_predicate(request)))

    def has_changed(self) -> bool:
        """Return False, because a version never changes. Later commits belong to later versions."""
        return False

    def open(self, request: Request) -> SourceTable:
        """Copy the requested columns and dates to Parquet, unless that is done already, and return them as a table."""
        columns = select_columns(list(self._kinds), request.column_names, request.every_column)
        predicate = self._build_predicate(request)
        key = (*columns, predicate)
        if key not in self._staged:
            with self._translate_errors():
                rows = pl.scan_arrow_c_stream(self._table.scan(columns=columns, predicate=predicate))
                self._staged[key] = stage_rows(self._reader, rows)
        files = self._list_files(predicate)
        read = SourceRead(
            section=request.section,
            source=request.name,
            format="delta",
            snapshot=str(self._table.version()),
            file_count=len(files),
            listing_digest=_digest_files(files),
        )
        return open_staged(self._reader, self._staged[key], list(self._kinds), request, read)

    def _list_files(self, predicate: str | None) -> list[str]:
        with self._translate_errors():
            return self._table.file_uris(file_pruning_predicate=predicate)

    def _build_predicate(self, request: Request) -> str | None:
        """Return a condition that keeps the requested dates and rows with no date, or None to keep every row."""
        if not (dates := find_date_range(request, self._kinds, self._find_extremes)):
            return None
        column = identifier(dates.column)
        ends = []
        if dates.low:
            ends.append(f"{column} >= {_to_literal(dates.low)}")
        if dates.high:
            ends.append(f"{column} < {_to_literal(dates.high)}")
        return f"({' AND '.join(ends)}) OR {column} IS NULL" if ends else None

    def _find_extremes(self, column: str) -> list[tuple[object, object]]:
        """Return a column's lowest and highest value in each file, with None where the table's log does not say."""
        files = self._file_statistics
        if f"partition.{column}" in files:
            return [(value, value) for value in files[f"partition.{column}"].drop_nulls()]
        if f"min.{column}" not in files:
            return [(None, None)]
        return list(zip(files[f"min.{column}"], files[f"max.{column}"], strict=True))

    @cached_property
    def _file_statistics(self) -> pl.DataFrame:
        with self._translate_errors():
            return pl.DataFrame(self._table.get_add_actions(flatten=True))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turn the errors of deltalake into fairops' own."""
        from deltalake.exceptions import DeltaError, TableNotFoundError

        name = self._request.name
        try:
            yield
        except TableNotFoundError:
            remedy = f"Check {self._request.setting('source')}."
            raise NoRows("no_rows", f"{name} has no committed version of a Delta table.", remedy) from None
        except (DeltaError, OSError, pl.exceptions.PolarsError) as error:
            cause = " ".join(str(error).split())
            if re.search("(?i)unsupported|not supported|unknown.* feature|reader (version|feature)", cause):
                raise Refused(
                    "unsupported_feature",
                    f"{name} uses a feature of Delta that the deltalake library cannot read: {cause[:300]}",
                    'Upgrade deltalake, drop the feature from the table, or read it through source = "spark".',
                ) from None
            if re.search("(?i)not found|no such file", cause):
                raise TryLater(
                    "source_changed",
                    f"A file of {name} is gone, perhaps vacuumed while it was being read.",
                    "Nothing was published. Run it again. If that fails too, restore the table.",
                ) from None
            raise translate_error(error, name) from None


def _digest_files(files: list[str]) -> str:
    """Return a digest of the files' names. A data file never changes, and its name is never used twice."""
    return compute_digest(sorted(path.rpartition("/")[2] for path in files))


def _to_literal(bound: Bound) -> str:
    return literal(bound.isoformat() if isinstance(bound, dt.date) else bound)
