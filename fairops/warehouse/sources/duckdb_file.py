"""Finds a .duckdb file, and brings it to this machine with its write-ahead log."""

from pathlib import Path

from fairops.errors import Refused
from fairops.provenance import FileRead
from fairops.warehouse.sources.formats import build_sqlite_error, is_sqlite
from fairops.warehouse.sources.listing import list_files
from fairops.warehouse.sources.pattern import Pattern
from fairops.warehouse.sources.request import Request, build_source_changed_error
from fairops.warehouse.sources.storage import BucketStorage, Scratch, Storage


def is_duckdb_file(request: Request) -> bool:
    """Return whether the source is a DuckDB database, going by its `format` setting or else by its suffix."""
    settings = request.settings
    if settings.format:
        return settings.format == "duckdb"
    if settings.driver or request.location.startswith("sqlite:"):
        return False
    return request.location.lower().endswith((".duckdb", ".ddb", ".db"))


def fetch_database(storage: Storage, pattern: Pattern, request: Request, scratch: Scratch) -> tuple[str, FileRead]:
    """Return a local path from which to attach the database, and the file's name, size and time for the record."""
    file, *others = list_files(storage, pattern, request)
    if others:
        message = f"{request.name} matches {len(others) + 1:,} databases, and only one can be read at a time."
        raise Refused("bad_config", message, f"Name one in {request.setting('source')}.")
    path = storage.make_readable(file.entry, scratch)
    if isinstance(storage, BucketStorage):
        # Commits since the last checkpoint are only in the log.
        if log := storage.find(f"{file.entry.path}.wal"):
            storage.copy(log, Path(f"{path}.wal"))
        if list_files(storage, pattern, request) != [file]:
            raise build_source_changed_error(request.name)
    if is_sqlite(path):
        raise build_sqlite_error(request, file.name)
    return path, FileRead(name=Path(file.name).name, bytes=file.entry.size, modified=file.entry.modified_at)
