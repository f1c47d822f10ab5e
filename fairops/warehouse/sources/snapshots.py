"""Resolves each source of a job once, into a snapshot that stays the same for all its checks and decisions.

To read a new format of table, as delta.py and iceberg.py do:

1. Write a module with a class that implements `Snapshot`. `stage_rows` and `open_staged` in reader.py turn a library's
   stream of rows into a table, and pushdown.py says which columns and dates to ask for.
2. Add its name to `SourceFormat` in fairops/source_formats.py, and any setting of its own to `_HOW_TO_READ`.
3. If a folder marks its tables, add that to `TABLE_FORMATS` in markers.py, and to the formats that
   `build_table_format_error` takes for readable.
4. Choose it in `Snapshots._create_snapshot`.

A format of single files is added in formats.py instead.
"""

from typing import TYPE_CHECKING, Protocol

from fairops import buckets
from fairops.errors import Refused, build_missing_extra_error
from fairops.warehouse.sources.file_snapshot import FileSnapshot
from fairops.warehouse.sources.listing import anything_matches
from fairops.warehouse.sources.markers import (
    DELTA,
    ICEBERG,
    build_table_format_error,
    find_table,
    list_folder_and_parents,
)
from fairops.warehouse.sources.pattern import Pattern
from fairops.warehouse.sources.reader import Reader
from fairops.warehouse.sources.request import Request, build_source_changed_error
from fairops.warehouse.sources.storage import BucketStorage, Disk, Storage
from fairops.warehouse.sources.table import SourceTable

if TYPE_CHECKING:
    from fairops.warehouse.sources.iceberg import IcebergSnapshot

# Requests that differ in one of these settings cannot share a snapshot.
_HOW_TO_READ = ("format", "sheet", "columns", "encoding", "backslashes", "decimal", "driver", "catalog", "options")
_CATALOG_SCHEMES = ("http://", "https://", "thrift://", "sqlite://", "postgresql+")


class Snapshot(Protocol):
    """One source as it was at one moment. Each format of table has a class that implements this."""

    def open(self, request: Request) -> SourceTable:
        """Return the source as a table with the requested columns."""

    def digest_listing(self, request: Request) -> str | None:
        """Return a digest of the files that may hold the requested dates, without reading any rows."""

    def has_changed(self) -> bool:
        """Return whether the source has changed in a way that could affect what was read."""


class Snapshots:
    """The snapshots of one job's sources, each made when it is first asked for."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._snapshots: dict[tuple[object, ...], Snapshot] = {}
        self._unconfirmed: dict[Snapshot, str] = {}  # opened and not yet checked again, with their sources' names

    def open(self, request: Request) -> SourceTable:
        """Return a source as a table, and note it for `confirm_unchanged`."""
        snapshot = self.resolve(request)
        self._unconfirmed[snapshot] = request.name
        return snapshot.open(request)

    def confirm_unchanged(self) -> None:
        """Raise TryLater if a source that was opened since the last call is no longer as it was when resolved."""
        unconfirmed, self._unconfirmed = self._unconfirmed, {}
        for snapshot, name in unconfirmed.items():
            if snapshot.has_changed():
                raise build_source_changed_error(name)

    def resolve(self, request: Request) -> Snapshot:
        """Return the snapshot of a request's source. Requests that read the same source in the same way share one."""
        settings = request.settings
        reading = settings.model_dump_json(include={"source", "table", "query", *_HOW_TO_READ})
        dates = (request.night, request.path_dates) if "{date}" in f"{request.location} {settings.query}" else None
        # Only a driver applies `where` as it takes the snapshot.
        key = (reading, dates, settings.where if settings.driver else None)
        if key not in self._snapshots:
            self._snapshots[key] = self._create_snapshot(request)
        return self._snapshots[key]

    def exists(self, request: Request) -> bool:
        """Return whether anything lies at the request's path, which may be an empty marker."""
        return anything_matches(*self.locate(request))

    def locate(self, request: Request) -> tuple[Storage, Pattern]:
        """Return the storage that holds a request's files, and its path as a pattern."""
        location = request.location
        storage = self._reader.find_own_storage(location) if "://" in location else Disk()
        if storage is None and location.startswith("file://"):
            storage, location = Disk(), location.removeprefix("file://")
        if storage is None and buckets.is_bucket(location):
            storage = BucketStorage(location, request.name)
        if storage is None:
            raise Refused(
                "bad_config",
                f"{request.name} is a kind of URL that fairops cannot read.",
                "Use a path, s3://, gs://, az:// or postgresql://. "
                f"For another warehouse, set {request.setting('driver')} to its ADBC driver.",
            )
        pattern = Pattern.of(location, request.folder, request.night)
        # A path that exists is never read as a glob.
        literal = Pattern.of(location, request.folder, request.night, literally=True)
        if literal != pattern and not literal.wild and anything_matches(storage, literal):
            return storage, literal
        return storage, pattern

    def _create_snapshot(self, request: Request) -> Snapshot:
        """Choose the source's format, and take a snapshot with that format's class.

        The first that fits is used: a driver, an Iceberg catalog, an Iceberg table, a Delta table, plain files. Formats
        that need an optional library are imported only when they are chosen.
        """
        settings = request.settings
        if settings.driver:
            try:
                from fairops.warehouse.sources.adbc import QuerySnapshot
            except ImportError:
                raise build_missing_extra_error("adbc", "Reading through a driver") from None
            return QuerySnapshot(self._reader, request)
        if settings.table and (settings.format == "iceberg" or request.location.startswith(_CATALOG_SCHEMES)):
            return _import_iceberg(request).of_catalog(self._reader, request)
        storage, pattern = self.locate(request)
        if settings.table or settings.query:
            raise Refused(
                "bad_config",
                f"{request.section}.table and query are for databases and catalogs, and {request.name} is neither.",
                f"Remove the setting. For a database such as SQLite, set {request.setting('driver')}.",
            )
        if request.location.endswith((".metadata.json", ".metadata.json.gz")) and not pattern.wild:
            return _import_iceberg(request).of_metadata(self._reader, pattern.start, request)
        folder, kind = find_table(storage, list_folder_and_parents(pattern.start)) or (None, None)
        whole_table = folder == pattern.start and not pattern.wild
        if settings.format == "iceberg" or (whole_table and kind is ICEBERG):
            return _import_iceberg(request).of_folder(self._reader, storage, pattern.start, request)
        if settings.format == "delta" or (whole_table and kind is DELTA):
            from fairops.warehouse.sources.delta import DeltaSnapshot

            return DeltaSnapshot(self._reader, pattern.start, request)
        if folder and kind:
            raise build_table_format_error(request, folder.removeprefix(f"{request.folder}/"), kind)
        return FileSnapshot(self._reader, storage, pattern, request)


def _import_iceberg(request: Request) -> "type[IcebergSnapshot]":
    """Return the class that reads Iceberg tables, or refuse if its optional libraries are not installed."""
    try:
        from fairops.warehouse.sources.iceberg import IcebergSnapshot
    except ImportError:
        raise build_missing_extra_error("iceberg", f"{request.name} is an Iceberg table, and reading it") from None
    return IcebergSnapshot
