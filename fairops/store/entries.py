"""The kinds of entry in the store's log. docs/formats.md describes each of them."""

import datetime as dt
from typing import Literal

from pydantic import Field

from fairops.core.drift.incidents import Incident
from fairops.core.drift.messages import Message
from fairops.provenance import SourceRead
from fairops.results.alternatives import Verdict
from fairops.results.delivery import TableKind
from fairops.values import Value


class Stored(Value):
    """A file that an entry commits."""

    key: str
    sha256: str


class StoredInParts(Value):
    """A table that several machines wrote at once, as the files in one folder. An entry commits them all."""

    key: str  # of the folder
    parts: list[Stored]


StoredTable = Stored | StoredInParts


def list_parts(table: StoredTable) -> list[Stored]:
    """Return the files that together hold a table."""
    return table.parts if isinstance(table, StoredInParts) else [table]


class Entry(Value):
    """The base of every log entry. `at` is when the entry was made, in UTC."""

    at: dt.datetime = Field(default_factory=lambda: dt.datetime.now(dt.UTC).replace(microsecond=0))


class Fitted(Entry):
    """A version was fitted, and stored with the counts that it was fitted on."""

    kind: Literal["fit"] = "fit"
    version: int
    identity: str
    file: Stored
    counts: Stored
    history: Stored | None = None  # its nights as shares, from which monitoring learns how nights vary
    smoothed: bool = False  # from the start, as the counts include dates that were purged


class Promoted(Entry):
    """A version was put in force."""

    kind: Literal["promote"] = "promote"
    version: int
    effective: dt.date | None  # None: every date
    by: str
    reason: str | None
    allowed_trivial: bool = False


class RolledBack(Entry):
    """The latest promotion that still stood was ended. `version` is the one that is in force again."""

    kind: Literal["rollback"] = "rollback"
    version: int
    effective: dt.date | None
    by: str
    reason: str | None


class Published(Entry):
    """A revision of one date's decisions was published, either live or as a version's shadow."""

    kind: Literal["batch"] = "batch"
    date: dt.date
    revision: int
    version: int
    shadow: bool
    rows: int
    held: dict[str, int]  # by reason
    record: StoredTable
    # Under restricted/, because the difference between two revisions' tallies can give away one person's decision.
    tally: Stored | None = None
    accepted: int | None = None  # format 1 kept the tally here
    randomized: int | None = None
    columns: list[str]  # the protected ones
    weighted: bool
    has_reasons: bool = False  # whether the record has the column of reason codes
    has_feed: bool = True  # False: only the table of [deliver] has its decisions
    # The columns that its groups are estimated from, if the batch had them, and a digest of their settings.
    probabilities: StoredTable | None = None
    proxy: str | None = None
    salt: str  # a keyed fingerprint
    changes: dict[str, int] = Field(default_factory=dict)  # against the revision before
    changed_ids: StoredTable | None = None
    by: str | None = None
    reason: str | None = None
    read: tuple[SourceRead, ...] = ()  # the batch's source first


class Overridden(Entry):
    """People decided some rows themselves. Which rows, how and why is in the files, under restricted/."""

    kind: Literal["override"] = "override"
    files: dict[dt.date, Stored]  # each has all the overrides of its date so far
    by: str


class FeedAdded(Entry):
    """A date that was published without a feed is to have one."""

    kind: Literal["feed"] = "feed"
    date: dt.date


class LateRowsFound(Entry):
    """The source has gained this many rows for dates that are published. Zero takes back an earlier finding."""

    kind: Literal["late"] = "late"
    rows: dict[dt.date, int]


class Monitored(Entry):
    """A monitoring run checked one date, of the live decisions or of a version's shadow."""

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
    metrics: Stored | None = None  # the figures of its date, and those on the outcomes of `outcome_dates`
    outcome_dates: list[dt.date] = Field(default_factory=list)


class Sending(Entry):
    """A job claimed the queued messages, so that no other job sends them too."""

    kind: Literal["send"] = "send"
    machine: str  # a digest of its name
    process: int | None  # None gives the claim up


class Delivered(Entry):
    """A queued message reached some of its targets."""

    kind: Literal["deliver"] = "deliver"
    message: str
    targets: list[str]  # digests of the settings, never the URLs
    complete: bool  # every target has it now


class TableDelivered(Entry):
    """A table of [deliver] was brought up to the log, or that failed."""

    kind: Literal["table"] = "table"
    table: str  # a digest of its settings, never the URL
    holds: TableKind
    through: int  # the entry up to which it is known to have every change
    dates: list[dt.date]  # that were written or removed
    failure: str | None  # an error's code. Its words could quote a row.


class Rejected(Entry):
    """Someone decided that a version is not to be used."""

    kind: Literal["reject"] = "reject"
    version: int
    by: str
    reason: str


class Withdrawn(Entry):
    """A date's live decisions were taken back."""

    kind: Literal["withdraw"] = "withdraw"
    date: dt.date
    revision: int
    by: str
    reason: str


class Renamed(Entry):
    """The project that owns the store has a new name, and was called `former` before."""

    kind: Literal["rename"] = "rename"
    former: str
    by: str


class Tried(Value):
    """A candidate score, and the cut-offs that a search tried on it."""

    score: str
    higher_is_better: bool
    thresholds: list[float]


class Searched(Entry):
    """Candidate scores were searched for a less discriminatory alternative to the rule in use."""

    kind: Literal["search"] = "search"
    by: str
    in_use: str
    first: dt.date | None  # these three as they were asked for
    last: dt.date | None
    as_of: dt.date | None
    reference: dict[str, str]
    max_loss_increase: float
    tried: list[Tried]
    chosen: str | None  # the score that was tested on the held-out people, at `threshold`
    threshold: float | None
    verdict: Verdict
    files: list[Stored]  # of the edition that may be handed on; purge and erase delete the full one


class Rewritten(Entry):
    """The base of the entries that replace or remove files that earlier entries committed."""

    replaced: dict[str, Stored] = Field(default_factory=dict)  # by the key of the file that is gone
    removed: list[str] = Field(default_factory=list)


class Purged(Rewritten):
    """The data of the dates before a cutoff was removed."""

    kind: Literal["purge"] = "purge"
    before: dt.date  # the first date that can still be decided
    asked: dt.date | None = None  # --before, which may be later
    by: str
    reason: str | None


class Totals(Value):
    """The number of rows in a record, and how many of them were held for each reason."""

    rows: int
    held: dict[str, int]


class Erased(Rewritten):
    """One person's rows were taken out of the store."""

    kind: Literal["erase"] = "erase"
    token: int  # a keyed hash of the person, by which a rerun leaves them out
    through: dt.date  # later rows are new ones
    totals: dict[str, Totals]  # of the records that were replaced, by the old key of each of their replaced files
    by: str
    reason: str


class Migrated(Rewritten):
    """The files of format 1 were brought up to date."""

    kind: Literal["migrate"] = "migrate"


AnyEntry = (
    Fitted | Promoted | RolledBack | Rejected | Published | Withdrawn | FeedAdded | LateRowsFound | Monitored
    | Sending | Delivered | Purged | Erased | Renamed | Migrated | Searched | Overridden | TableDelivered
)  # fmt: skip
