"""What a job read from a source, as versions, nights and audits record it."""

import datetime as dt

from fairops.values import Value

MOST_FILES_LISTED = 10


class FileRead(Value):
    """The name, size and time of one file that a job read."""

    name: str
    bytes: int
    modified: dt.datetime


class SourceRead(Value):
    """One source that a job read, and what identifies its contents at that time."""

    section: str
    source: str  # as it is shown everywhere, with no secret in it
    format: str
    where: str | None = None
    # A Delta table's version, an Iceberg table's snapshot id, or PostgreSQL's transaction snapshot.
    snapshot: str | None = None
    file_count: int | None = None
    files: tuple[FileRead, ...] = ()  # the first few
    listing_digest: str | None = None  # of every file's name, and of its size and time where it could change
    dated: bool = False  # whether a column or the path gave the rows their dates
