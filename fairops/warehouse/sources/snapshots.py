"""Resolving each source of a job once, into something that stays the same for all its checks and decisions."""

from typing import TYPE_CHECKING, Protocol

from fairops import buckets
from fairops.errors import Refused, missing_extra
from fairops.warehouse.sources.file_snapshot import FileSnapshot
from fairops.warehouse.sources.listing import anything_matches
from fairops.warehouse.sources.markers import DELTA, ICEBERG, find_table, folder_and_those_above, not_plain_files
from fairops.warehouse.sources.pattern import Pattern
from fairops.warehouse.sources.reader import Reader
from fairops.warehouse.sources.request import Request, source_changed
from fairops.warehouse.sources.storage import Disk, Objects, Storage
from fairops.warehouse.sources.table import SourceTable

if TYPE_CHECKING:
    from fairops.warehouse.sources.iceberg import IcebergSnapshot

_HOW_TO_READ = ("format", "sheet", "columns", "encoding", "backslashes", "decimal", "driver", "catalog", "options")
_CATALOG_SCHEMES = ("http://", "https://", "thrift://", "sqlite://", "postgresql+")


class Snapshot(Protocol):
    def open(self, request: Request) -> SourceTable: ...

    def listing_digest(self, request: Request) -> str | None:
        """Return a digest of the files that may hold the requested dates, without reading any rows."""

    def has_changed(self) -> bool: ...


class Snapshots:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._snapshots: dict[tuple[object, ...], Snapshot] = {}
        self._unconfirmed: dict[Snapshot, str] = {}  # with their names

    def open(self, request: Request) -> SourceTable:
        snapshot = self.resolve(request)
        self._unconfirmed[snapshot] = request.name
        return snapshot.open(request)

    def confirm_unchanged(self) -> None:
        """Raise TryLater if a source that was opened since the last call is no longer as it was when resolved."""
        unconfirmed, self._unconfirmed = self._unconfirmed, {}
        for snapshot, name in unconfirmed.items():
            if snapshot.has_changed():
                raise source_changed(name)

    def resolve(self, request: Request) -> Snapshot:
        settings = request.settings
        reading = settings.model_dump_json(include={"source", "table", "query", *_HOW_TO_READ})
        dates = (request.night, request.path_dates) if "{date}" in f"{request.location} {settings.query}" else None
        key = (reading, dates, settings.where if settings.driver else None)
        if key not in self._snapshots:
            self._snapshots[key] = self._new_snapshot(request)
        return self._snapshots[key]

    def exists(self, request: Request) -> bool:
        """Return whether anything lies at the request's path, which may be an empty marker."""
        return anything_matches(*self.locate(request))

    def locate(self, request: Request) -> tuple[Storage, Pattern]:
        location = request.location
        storage = self._reader.own_storage(location) if "://" in location else Disk()
        if storage is None and location.startswith("file://"):
            storage, location = Disk(), location.removeprefix("file://")
        if storage is None and buckets.is_bucket(location):
            storage = Objects(location, request.name)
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

    def _new_snapshot(self, request: Request) -> Snapshot:
        settings = request.settings
        if settings.driver:
            try:
                from fairops.warehouse.sources.adbc import QuerySnapshot
            except ImportError:
                raise missing_extra("adbc", "Reading through a driver") from None
            return QuerySnapshot(self._reader, request)
        if settings.table and (settings.format == "iceberg" or request.location.startswith(_CATALOG_SCHEMES)):
            return _iceberg(request).of_catalog(self._reader, request)
        storage, pattern = self.locate(request)
        if settings.table or settings.query:
            raise Refused(
                "bad_config",
                f"{request.section}.table and query are for databases and catalogs, and {request.name} is neither.",
                f"Remove the setting. For a database such as SQLite, set {request.setting('driver')}.",
            )
        if request.location.endswith((".metadata.json", ".metadata.json.gz")) and not pattern.wild:
            return _iceberg(request).of_metadata(self._reader, pattern.start, request)
        folder, kind = find_table(storage, folder_and_those_above(pattern.start)) or (None, None)
        whole_table = folder == pattern.start and not pattern.wild
        if settings.format == "iceberg" or (whole_table and kind is ICEBERG):
            return _iceberg(request).of_folder(self._reader, storage, pattern.start, request)
        if settings.format == "delta" or (whole_table and kind is DELTA):
            from fairops.warehouse.sources.delta import DeltaSnapshot

            return DeltaSnapshot(self._reader, pattern.start, request)
        if folder and kind:
            raise not_plain_files(request, folder.removeprefix(f"{request.folder}/"), kind)
        return FileSnapshot(self._reader, storage, pattern, request)


def _iceberg(request: Request) -> "type[IcebergSnapshot]":
    try:
        from fairops.warehouse.sources.iceberg import IcebergSnapshot
    except ImportError:
        raise missing_extra("iceberg", f"{request.name} is an Iceberg table, and reading it") from None
    return IcebergSnapshot
