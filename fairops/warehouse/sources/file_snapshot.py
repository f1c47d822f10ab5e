"""A snapshot of files: listed once, each brought to Parquet, and listed again before anything is published."""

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
from fairops.values import digest_of
from fairops.warehouse.columns.names import plain_name, positions_of
from fairops.warehouse.sources.csv import Layout, stage_csv
from fairops.warehouse.sources.formats import Unpacked, has_data_suffix, unpack
from fairops.warehouse.sources.listing import File, list_files, partitions_of
from fairops.warehouse.sources.pattern import Pattern, dates_in
from fairops.warehouse.sources.reader import Reader
from fairops.warehouse.sources.request import NoRows, Request
from fairops.warehouse.sources.storage import Storage
from fairops.warehouse.sources.table import Column, Part, Place, SourceTable, by_file, join_parts


@dataclass(frozen=True)
class _Staged:
    """A Parquet file that holds one of the source's files."""

    path: str
    file: File
    place: Place
    header: tuple[str, ...] | None = None  # of text, whose cells are staged as c0, c1, ...


class FileSnapshot:
    def __init__(self, reader: Reader, storage: Storage, pattern: Pattern, request: Request) -> None:
        self._reader = reader
        self._storage = storage
        self._pattern = pattern
        self._request = request
        self.files = list_files(storage, pattern, request)
        self._staged_text: dict[tuple[str, ...] | None, list[_Staged]] = {}
        self._schemas: dict[str, Sequence[Column]] = {}

    def listing_digest(self, request: Request) -> str:
        below = [
            (*self._pattern.fixed, *file.entry.parts, file.entry.size, int(file.entry.modified)) for file in self.files
        ]
        return digest_of(below)

    def has_changed(self) -> bool:
        try:
            return list_files(self._storage, self._pattern, self._request) != self.files
        except FairopsError as error:
            if error.code == "server_down":
                raise
            return True

    def open(self, request: Request) -> SourceTable:
        kind = self._format(request)
        if kind == "parquet":
            staged = [_Staged(each.path, file, Place(each.name)) for file, each in self._unpacked]
        else:
            staged = self._stage_text(request, kind)
        if unread := [each.path for each in staged if each.path not in self._schemas]:
            self._schemas |= zip(unread, self._reader.parquet_schemas(unread), strict=True)
        # Files are only read together if their columns agree in everything.
        alike: dict[tuple[object, ...], list[_Staged]] = defaultdict(list)
        for each in staged:
            keys = tuple(key for key, _ in each.file.partitions)
            alike[tuple(self._schemas[each.path]), each.header, keys].append(each)
        parts = [self._part(files, request) for files in alike.values()]
        table = join_parts(request, parts, self.describe(request, kind), self._reader.reads_spellings)
        return replace(table, paths=[file.entry.path for file in self.files if "://" not in file.entry.path])

    def describe(self, request: Request, kind: str) -> SourceRead:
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
            listing_digest=self.listing_digest(request),
        )

    @cached_property
    def _unpacked(self) -> list[tuple[File, Unpacked]]:
        def fetch(file: File) -> list[tuple[File, Unpacked]]:
            path = self._storage.readable(file.entry, self._reader.scratch)
            return [
                (replace(file, partitions=tuple((dict(file.partitions) | partitions_of(each.member)).items())), each)
                for each in unpack(path, file.name, self._request, self._reader.scratch)
            ]

        if "://" not in self._pattern.root:
            return [each for file in self.files for each in fetch(file)]
        with ThreadPoolExecutor(8) as pool:
            return [each for unpacked in pool.map(fetch, self.files) for each in unpacked]

    def _format(self, request: Request) -> str:
        """A second format in one folder, or a suffix such as .bak, is usually a copy of the same rows."""
        if not self._unpacked:
            raise _empty(request)
        usual = next((file for file in self.files if has_data_suffix(file.name)), None)
        odd = {file.name: file for file in self.files if usual and not has_data_suffix(file.name)}
        odd |= {each.name: file for file, each in self._unpacked if each.format != self._unpacked[0][1].format}
        if odd:
            suffix, remedy = PurePosixPath((usual or self.files[0]).name).suffix, "Move the others away"
            if not any(file.name.endswith(suffix) for file in odd.values()):
                folders = "**/" if any(len(file.entry.parts) > 1 for file in self.files) else ""
                remedy += f", or narrow {request.setting('source')} with a pattern such as {folders}*{suffix}"
            message = f"{request.name} holds files of more than one kind, such as {next(iter(odd))}."
            raise Refused("mixed_files", message, f"{remedy}.")
        return self._unpacked[0][1].format

    def _stage_text(self, request: Request, kind: str) -> list[_Staged]:
        """Parsed once, however many nights of a range read it."""
        if not self._reader.reads_spellings:
            raise Refused(
                "bad_config",
                f"{request.name} is not Parquet, and Spark reads no CSV files or workbooks here.",
                "Save it as Parquet, or remove [spark].",
            )
        key = None if request.every_column else tuple(request.column_names)
        if key not in self._staged_text:
            connection = duckdb.connect()  # its own, because a row's position is its line, so the order must hold
            staged = (self._stage_one(connection, file, each, request) for file, each in self._unpacked)
            self._staged_text[key] = [each for each in staged if each]
        if not self._staged_text[key]:
            raise _empty(request)
        return self._staged_text[key]

    def _stage_one(
        self, connection: duckdb.DuckDBPyConnection, file: File, unpacked: Unpacked, request: Request
    ) -> _Staged | None:
        path, encoding, unit = unpacked.path, request.settings.encoding, "line"
        if unpacked.format == "workbook":
            from fairops.warehouse.sources.workbook import write_as_csv

            write_as_csv(path, unpacked.name, request, text := self._reader.scratch(".csv"))
            path, encoding, unit = str(text), None, "row"
        target = self._reader.scratch(".parquet")
        layout: Layout | None = stage_csv(connection, path, unpacked.name, encoding, request, target)
        if layout is None:
            return None
        return _Staged(str(target), file, Place(unpacked.name, unit, layout.lines_before_rows + 1), tuple(layout.names))

    def _part(self, files: list[_Staged], request: Request) -> Part:
        stored = self._schemas[files[0].path]
        columns = _named_columns(stored, files[0], request)
        # A file's own column counts for more than a folder's name.
        own_names = {plain_name(column.name) for column in columns}
        keys = [key for key, _ in files[0].file.partitions if plain_name(key) not in own_names]
        if request.date_column and len(dated_by := positions_of(request.date_column, keys)) == 1:
            files = [each for each in files if _may_hold_dates(each.file, keys[dated_by[0]], request)] or files[:1]
        part = self._reader.parquet_part([each.path for each in files], stored)
        for key in keys:
            values = [dict(each.file.partitions)[key] for each in files]
            columns.append(Column(key, by_file(part.file, values, "VARCHAR"), "varchar", "text", typed=False))
        days: list[dt.date | None] = [each.file.day for each in files]
        path_day = by_file(part.file, days, "DATE") if self._pattern.dated else None
        return replace(part, columns=columns, places=[each.place for each in files], path_day=path_day)


def _named_columns(stored: Sequence[Column], staged: _Staged, request: Request) -> list[Column]:
    if staged.header:
        cells = {column.name: column.sql for column in stored}
        # Of columns with one name the first stands for all: staging has seen to it that wanted ones are the same.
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
    value = dict(file.partitions)[key] or ""
    day = next(dates_in(value), None) if request.settings.date_format is None else None
    return str(day) != value or day is None or day in request.dates


def _empty(request: Request) -> NoRows:
    return NoRows("no_rows", f"{request.name} is empty.", f"Check {request.setting('source')}.")
