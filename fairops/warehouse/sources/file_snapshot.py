"""Reads a source of plain files. They are listed once, brought to Parquet, and listed again before publishing."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath

import duckdb

from fairops.errors import FairopsError, Refused
from fairops.provenance import MOST_FILES_LISTED, FileRead, SourceRead
from fairops.values import compute_digest
from fairops.warehouse.columns.names import find_positions, normalize_name
from fairops.warehouse.databases import borrow_database
from fairops.warehouse.sources.csv import Layout, stage_csv
from fairops.warehouse.sources.formats import Unpacked, has_data_suffix, unpack
from fairops.warehouse.sources.listing import File, list_files, parse_partitions
from fairops.warehouse.sources.pattern import Pattern, find_dates
from fairops.warehouse.sources.reader import Reader
from fairops.warehouse.sources.request import NoRows, Request
from fairops.warehouse.sources.storage import Storage
from fairops.warehouse.sources.table import Column, Part, Place, SourceTable, join_parts, pick_by_file


@dataclass(frozen=True)
class _Staged:
    """A Parquet file that holds one of the source's files."""

    path: str
    file: File
    place: Place
    header: tuple[str, ...] | None = None  # of text, whose cells are staged as c0, c1, ...


class FileSnapshot:
    """The Parquet files, CSV files or workbooks that a path matched when the snapshot was created."""

    def __init__(self, reader: Reader, storage: Storage, pattern: Pattern, request: Request) -> None:
        self._reader = reader
        self._storage = storage
        self._pattern = pattern
        self._request = request
        self.files = list_files(storage, pattern, request)
        self._staged_text: dict[tuple[str, ...] | None, list[_Staged]] = {}
        self._schemas: dict[str, Sequence[Column]] = {}

    def digest_listing(self, request: Request) -> str:
        """Return a digest of each file's path below the root, its size, and the time when it was modified."""
        below = [
            (*self._pattern.fixed, *file.entry.parts, file.entry.size, int(file.entry.modified)) for file in self.files
        ]
        return compute_digest(below)

    def has_changed(self) -> bool:
        """List the files again, and return whether the listing differs or now fails. A server that is down raises."""
        try:
            return list_files(self._storage, self._pattern, self._request) != self.files
        except FairopsError as error:
            if error.code == "server_down":
                raise
            return True

    def open(self, request: Request) -> SourceTable:
        """Bring the files to Parquet, and return them as one table with the requested columns."""
        kind = self._find_common_format(request)
        # Every format but Parquet is converted by `_stage_one`.
        if kind == "parquet":
            staged = [_Staged(each.path, file, Place(each.name)) for file, each in self._unpacked]
        else:
            staged = self._stage_text(request, kind)
        if unread := [each.path for each in staged if each.path not in self._schemas]:
            self._schemas |= zip(unread, self._reader.read_parquet_schemas(unread), strict=True)
        # Files are only read together if their columns agree in everything.
        alike: dict[tuple[object, ...], list[_Staged]] = defaultdict(list)
        for each in staged:
            keys = tuple(key for key, _ in each.file.partitions)
            alike[tuple(self._schemas[each.path]), each.header, keys].append(each)
        parts = [self._build_part(files, request) for files in alike.values()]
        table = join_parts(request, parts, self.describe(request, kind), self._reader.reads_spellings)
        return replace(table, paths=[file.entry.path for file in self.files if "://" not in file.entry.path])

    def describe(self, request: Request, kind: str) -> SourceRead:
        """Return the record of what was read, for a source whose files have the format `kind`."""
        first = self.files[:MOST_FILES_LISTED]
        return SourceRead(
            section=request.section,
            source=request.name,
            format=kind,
            file_count=len(self.files),
            # A folder's name can be a group, and the root can be a secret.
            files=tuple(
                FileRead(name=PurePosixPath(file.name).name, bytes=file.entry.size, modified=file.entry.modified_at)
                for file in first
            ),
            listing_digest=self.digest_listing(request),
        )

    @cached_property
    def _unpacked(self) -> list[tuple[File, Unpacked]]:
        """Each file, or each member of an archive, fetched and decompressed, with the listed file it came from."""

        def fetch(file: File) -> list[tuple[File, Unpacked]]:
            path = self._storage.make_readable(file.entry, self._reader.make_scratch_path)
            found = []
            for unpacked in unpack(path, file.name, self._request, self._reader.make_scratch_path):
                # Folders inside an archive give partition values too.
                partitions = dict(file.partitions) | parse_partitions(unpacked.member)
                found.append((replace(file, partitions=tuple(partitions.items())), unpacked))
            return found

        if "://" not in self._pattern.root:
            return [each for file in self.files for each in fetch(file)]
        with ThreadPoolExecutor(8) as pool:
            return [each for unpacked in pool.map(fetch, self.files) for each in unpacked]

    def _find_common_format(self, request: Request) -> str:
        """Return the format that all the files share, and refuse a mixture.

        A second format in one folder, or a suffix such as .bak, is usually a copy of the same rows.
        """
        if not self._unpacked:
            raise _build_empty_error(request)
        usual = next((file for file in self.files if has_data_suffix(file.name)), None)
        odd = {file.name: file for file in self.files if usual and not has_data_suffix(file.name)}
        first_format = self._unpacked[0][1].format
        odd |= {each.name: file for file, each in self._unpacked if each.format != first_format}
        if odd:
            suffix = PurePosixPath((usual or self.files[0]).name).suffix
            remedy = "Move the others away"
            if not any(file.name.endswith(suffix) for file in odd.values()):
                folders = "**/" if any(len(file.entry.parts) > 1 for file in self.files) else ""
                remedy += f", or narrow {request.setting('source')} with a pattern such as {folders}*{suffix}"
            message = f"{request.name} holds files of more than one kind, such as {next(iter(odd))}."
            raise Refused("mixed_files", message, f"{remedy}.")
        return first_format

    def _stage_text(self, request: Request, kind: str) -> list[_Staged]:
        """Convert CSV files or workbooks to Parquet. Each is parsed once, however many nights of a range read it."""
        if not self._reader.reads_spellings:
            raise Refused(
                "bad_config",
                f"{request.name} is not Parquet, and Spark reads no CSV files or workbooks here.",
                "Save it as Parquet, or remove [spark].",
            )
        key = None if request.every_column else tuple(request.column_names)
        if key not in self._staged_text:
            # A database of its own, because a row's position is its line, so the order must hold.
            with borrow_database(self._reader.make_scratch_path(".spill")) as (connection, _):
                staged = [self._stage_one(connection, file, each, request) for file, each in self._unpacked]
            self._staged_text[key] = [each for each in staged if each]
        if not self._staged_text[key]:
            raise _build_empty_error(request)
        return self._staged_text[key]

    def _stage_one(
        self, connection: duckdb.DuckDBPyConnection, file: File, unpacked: Unpacked, request: Request
    ) -> _Staged | None:
        """Convert one CSV file or workbook to Parquet. Return None if it holds nothing."""
        path = unpacked.path
        encoding = request.settings.encoding
        unit = "line"
        if unpacked.format == "workbook":
            from fairops.warehouse.sources.workbook import write_as_csv

            text = self._reader.make_scratch_path(".csv")
            write_as_csv(path, unpacked.name, request, text)
            path = str(text)
            encoding = None
            unit = "row"
        target = self._reader.make_scratch_path(".parquet")
        layout: Layout | None = stage_csv(connection, path, unpacked.name, encoding, request, target)
        if layout is None:
            return None
        return _Staged(str(target), file, Place(unpacked.name, unit, layout.lines_before_rows + 1), tuple(layout.names))

    def _build_part(self, files: list[_Staged], request: Request) -> Part:
        """Return files that share a schema as one part, with the columns and dates that their paths give."""
        stored = self._schemas[files[0].path]
        columns = _name_columns(stored, files[0], request)
        # A file's own column counts for more than a folder's name.
        own_names = {normalize_name(column.name) for column in columns}
        keys = [key for key, _ in files[0].file.partitions if normalize_name(key) not in own_names]
        date_keys = find_positions(request.date_column, keys) if request.date_column else []
        if len(date_keys) == 1:
            # If no file has the dates, one is kept so that the part still has its columns.
            files = [each for each in files if _may_hold_dates(each.file, keys[date_keys[0]], request)] or files[:1]
        part = self._reader.build_parquet_part([each.path for each in files], stored)
        for key in keys:
            values = [dict(each.file.partitions)[key] for each in files]
            columns.append(Column(key, pick_by_file(part.file, values, "VARCHAR"), "varchar", "text", typed=False))
        days: list[dt.date | None] = [each.file.day for each in files]
        path_day = pick_by_file(part.file, days, "DATE") if self._pattern.dated else None
        return replace(part, columns=columns, places=[each.place for each in files], path_day=path_day)


def _name_columns(stored: Sequence[Column], staged: _Staged, request: Request) -> list[Column]:
    """Return a staged file's columns under their real names: from its header, the `columns` setting, or itself."""
    if staged.header:
        cells = {column.name: column.sql for column in stored}
        # Of columns with the same name, the first is used. Staging has checked that wanted ones hold the same values.
        first = {name: staged.header.index(name) for name in staged.header}
        return [
            Column(name.strip(), cells.get(f"c{at}", "NULL"), "varchar", "text", False) for name, at in first.items()
        ]
    if not (names := request.settings.columns):
        return list(stored)
    if len(names) != len(stored):
        message = f"{request.setting('columns')} has {len(names)} names, and {staged.place.name} {len(stored)} columns."
        raise Refused("bad_config", message, "Name every column of the file, in order, or remove the setting.")
    return [replace(column, name=name) for column, name in zip(stored, names, strict=True)]


def _may_hold_dates(file: File, key: str, request: Request) -> bool:
    """Return False only if the file's partition `key` is an ISO date outside the requested dates."""
    value = dict(file.partitions)[key] or ""
    day = next(find_dates(value), None) if request.settings.date_format is None else None
    return str(day) != value or day is None or day in request.dates


def _build_empty_error(request: Request) -> NoRows:
    return NoRows("no_rows", f"{request.name} is empty.", f"Check {request.setting('source')}.")
