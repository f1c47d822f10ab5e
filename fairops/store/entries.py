"""What the log can say. docs/formats.md describes each entry."""

import datetime as dt
from typing import Literal

from pydantic import Field

from fairops.core.drift.incidents import Incident
from fairops.core.drift.messages import Message
from fairops.provenance import SourceRead
from fairops.values import Value


class Stored(Value):
    """A file that an entry commits."""

    key: str
    sha256: str


class Entry(Value):
    at: dt.datetime = Field(default_factory=lambda: dt.datetime.now(dt.UTC).replace(microsecond=0))


class Fitted(Entry):
    kind: Literal["fit"] = "fit"
    version: int
    identity: str
    file: Stored
    counts: Stored
    history: Stored | None = None  # its nights as shares, from which monitoring learns how nights vary
    smoothed: bool = False  # from the start, as the counts include dates that were purged


class Promoted(Entry):
    kind: Literal["promote"] = "promote"
    version: int
    effective: dt.date | None  # None: every date
    by: str
    reason: str | None
    allowed_trivial: bool = False


class RolledBack(Entry):
    """Ends the latest promotion still standing. `version` is the one that it uncovers."""

    kind: Literal["rollback"] = "rollback"
    version: int
    effective: dt.date | None
    by: str
    reason: str | None


class Published(Entry):
    kind: Literal["batch"] = "batch"
    date: dt.date
    revision: int
    version: int
    shadow: bool
    rows: int
    held: dict[str, int]  # by reason
    record: Stored
    tally: Stored | None = None  # under restricted/: less the tally of another revision, it is one person's decision
    accepted: int | None = None  # format 1 kept the tally here
    randomized: int | None = None
    columns: list[str]  # the protected ones
    weighted: bool
    salt: str  # a keyed fingerprint
    changes: dict[str, int] = Field(default_factory=dict)  # against the revision before
    changed_ids: Stored | None = None
    by: str | None = None
    reason: str | None = None
    read: tuple[SourceRead, ...] = ()  # the batch's source first


class LateRowsFound(Entry):
    """Published dates whose source has gained rows, and how many. Zero takes back an earlier finding."""

    kind: Literal["late"] = "late"
    rows: dict[dt.date, int]


class Monitored(Entry):
    kind: Literal["monitor"] = "monitor"
    date: dt.date
    shadow: int | None
    identity: str  # of the counts and settings, so that a retry adds nothing
    saw_labels: bool
    counts: Stored
    checks: Stored
    incidents: list[Incident]  # those that this run opened, kept open or resolved
    findings: list[str]  # gaps within the version's bound, and dates with late rows, each reported once
    message: Message | None  # queued for delivery


class Sending(Entry):
    """A job's claim to the queued messages, so that no other job sends them too."""

    kind: Literal["send"] = "send"
    machine: str  # a digest of its name
    process: int | None  # None gives the claim up


class Delivered(Entry):
    kind: Literal["deliver"] = "deliver"
    message: str
    targets: list[str]  # digests of the settings, never the URLs
    complete: bool  # every target has it now


class Rejected(Entry):
    kind: Literal["reject"] = "reject"
    version: int
    by: str
    reason: str


class Withdrawn(Entry):
    kind: Literal["withdraw"] = "withdraw"
    date: dt.date
    revision: int
    by: str
    reason: str


class Renamed(Entry):
    kind: Literal["rename"] = "rename"
    former: str
    by: str


class Rewritten(Entry):
    """An entry that takes the place of files that earlier entries committed."""

    replaced: dict[str, Stored] = Field(default_factory=dict)  # by the key of the file that is gone
    removed: list[str] = Field(default_factory=list)


class Purged(Rewritten):
    kind: Literal["purge"] = "purge"
    before: dt.date  # the first date that can still be decided
    asked: dt.date | None = None  # --before, which may be later
    by: str
    reason: str | None


class Totals(Value):
    rows: int
    held: dict[str, int]


class Erased(Rewritten):
    kind: Literal["erase"] = "erase"
    token: int  # a keyed hash of the person, by which a rerun leaves them out
    through: dt.date  # later rows are new ones
    totals: dict[str, Totals]  # of the records that were replaced, by their old keys
    by: str
    reason: str


class Migrated(Rewritten):
    kind: Literal["migrate"] = "migrate"


AnyEntry = (
    Fitted | Promoted | RolledBack | Rejected | Published | Withdrawn | LateRowsFound | Monitored | Sending | Delivered
    | Purged | Erased | Renamed | Migrated
)  # fmt: skip
