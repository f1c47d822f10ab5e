"""An audit folder's manifest: the settings, sources, versions and batches that its figures come from."""

import datetime as dt
from pathlib import Path

from pydantic import JsonValue

from fairops import __version__
from fairops.config.secrets import shown
from fairops.jobs.audit.subject import Subject
from fairops.jobs.context import Context
from fairops.store.files import sha256_of
from fairops.warehouse.engines.transcript import Transcript
from fairops.warehouse.sources.table import SourceTable

FORMAT = 2
_MOST_BYTES_HASHED = 2**30  # of one source: past it, hashing would take longer than the audit
# These may hold a password, so a source stands under `sources` only, masked as it is everywhere.
_LOCATION_KEYS = {"source", "table", "query", "options"}


def build_manifest(context: Context, subject: Subject, transcript: Transcript) -> dict[str, JsonValue]:
    """Return the part of manifest.json that both editions share."""
    state, config = context.store.state, context.config
    sections = config.model_dump(mode="json", include={"scores", "groups", "outcomes", "fit"}, exclude_none=True)
    tables = {(table.read.section, table.read.source): table for table in transcript.tables}
    return {
        "format": FORMAT,
        "name": config.name,
        "created_at": dt.datetime.now(dt.UTC).replace(microsecond=0).isoformat(),
        "code_version": __version__,
        "settings": {
            name: {key: value for key, value in section.items() if key not in _LOCATION_KEYS}
            for name, section in sections.items()
        },
        "sources": [_describe_source(table) for table in tables.values()],
        "versions": [
            {"version": each.version, **state.fitted(each.version).file.as_dict()} for each in subject.versions
        ],
        "batches": [
            batch.model_dump(mode="json", include={"date", "revision", "version", "rows", "record"})
            for batch in subject.batches
        ],
    }


def _describe_source(table: SourceTable) -> dict[str, JsonValue]:
    """Return what was read from a source, with a digest of each file's contents if the files are local."""
    source, query = table.read.as_dict(), table.request.settings.query
    source["query"] = shown(query) if query else None
    if paths := [Path(path) for path in table.paths]:
        sizes = [path.stat().st_size for path in paths]
        can_hash = sum(sizes) <= _MOST_BYTES_HASHED
        source["files"] = [
            {"name": path.name, "bytes": size, "sha256": sha256_of(path) if can_hash else None}
            for path, size in zip(paths, sizes, strict=True)
        ]
    return source
