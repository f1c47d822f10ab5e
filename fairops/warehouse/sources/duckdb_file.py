"""Finding a .duckdb file, and bringing it to this machine with its write-ahead log."""

from pathlib import Path

from fairops.errors import Refused
from fairops.provenance import FileRead
from fairops.warehouse.sources.formats import is_sqlite, sqlite_needs_driver
from fairops.warehouse.sources.listing import list_files
from fairops.warehouse.sources.pattern import Pattern
from fairops.warehouse.sources.request import Request, source_changed
from fairops.warehouse.sources.storage import Objects, Scratch, Storage


def is_duckdb_file(request: Request) -> bool:
    settings = request.settings
    by_name = request.location.lower().endswith((".duckdb", ".ddb", ".db")) and not request.location.startswith(
        "sqlite:"
    )
    return settings.format == "duckdb" or (by_name and not (settings.format or settings.driver))


def local_database(storage: Storage, pattern: Pattern, request: Request, scratch: Scratch) -> tuple[str, FileRead]:
    """Return a path to attach, and what to record of it."""
    file, *others = list_files(storage, pattern, request)
    if others:
        message = f"{request.name} matches {len(others) + 1:,} databases, and only one can be read at a time."
        raise Refused("bad_config", message, f"Name one in {request.setting('source')}.")
    path = storage.readable(file.entry, scratch)
    if isinstance(storage, Objects):
        # Commits since the last checkpoint are only in the log.
        if log := storage.find(f"{file.entry.path}.wal"):
            storage.copy(log, Path(f"{path}.wal"))
        if list_files(storage, pattern, request) != [file]:
            raise source_changed(request.name)
    if is_sqlite(path):
        raise sqlite_needs_driver(request, file.name)
    return path, FileRead(name=Path(file.name).name, bytes=file.entry.size, modified=file.entry.modified_at)
