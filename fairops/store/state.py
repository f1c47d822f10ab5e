"""The state of a store, which is built by applying the log's entries in order."""

import datetime as dt
from collections import defaultdict
from dataclasses import dataclass

from fairops.core.drift.incidents import Incident
from fairops.core.drift.messages import Message
from fairops.errors import Refused
from fairops.results.common import Group
from fairops.store.entries import (
    AnyEntry,
    Delivered,
    Erased,
    FeedAdded,
    Fitted,
    LateRowsFound,
    Migrated,
    Monitored,
    Overridden,
    Promoted,
    Published,
    Purged,
    Rejected,
    Renamed,
    Rewritten,
    RolledBack,
    Searched,
    Sending,
    Stored,
    StoredInParts,
    StoredTable,
    TableDelivered,
    Withdrawn,
    list_parts,
)


@dataclass
class Promotion:
    """A promotion, and the rollback that ended it, if there was one."""

    entry: Promoted
    rollback: RolledBack | None = None

    def covers(self, day: dt.date) -> bool:
        """Return whether the promotion has started by this date, and has not been rolled back by then."""
        started = self.entry.effective is None or self.entry.effective <= day
        ended = self.rollback is not None and (self.rollback.effective is None or self.rollback.effective <= day)
        return started and not ended


class State:
    """What the log's entries add up to: versions, promotions, published dates, monitoring runs and incidents."""

    def __init__(self) -> None:
        self.entries: list[AnyEntry] = []  # with the files and totals that they have now
        self.project: str | None = None  # None until an entry of format 2 says
        self.former_names: set[str] = set()
        self.needs_migration = False
        self.versions: dict[int, Fitted] = {}
        self.promotions: list[Promotion] = []
        self.rejections: dict[int, Rejected] = {}  # of versions that have not been promoted since
        # The current revision of each date, under None for live decisions and a version for its shadow.
        self.batches: dict[int | None, dict[dt.date, Published]] = defaultdict(dict)
        self.withdrawals: dict[dt.date, Withdrawn] = {}  # of dates that have not been published again
        self.overrides: dict[dt.date, Stored] = {}  # the latest file of each date that has not been purged
        self.runs: dict[int | None, dict[dt.date, Monitored]] = defaultdict(dict)
        self.incidents: dict[str, Incident] = {}
        self.findings: set[str] = set()
        self.queued: dict[str, Message] = {}
        self.delivered: dict[str, set[str]] = defaultdict(set)  # targets, by message
        self.sending: Sending | None = None
        self.late_rows: dict[dt.date, int] = {}  # that are in the source, and not decided yet
        self.purged_before = dt.date.min
        self.history_purged_before = dt.date.min  # also of dates that were never published
        self.erasures: list[Erased] = []
        self.removed: set[str] = set()  # keys of files that must be gone
        self.smoothed: set[int] = set()  # versions whose exact counts are gone
        self.salt: str | None = None  # the salt's fingerprint, as the first live batch recorded it
        # For the tables of [deliver]: the number of the last entry that changed each date's feed, that did so other
        # than by an override, and that changed its metrics.
        self.feed_changed: dict[dt.date, int] = {}
        self.record_changed: dict[dt.date, int] = {}
        self.metrics_changed: dict[dt.date, int] = {}
        self.outcome_metrics: dict[dt.date, Stored] = {}  # of the last run that measured each date's outcomes
        self.open_after_run: dict[dt.date, list[Group | None]] = {}  # the group of each incident that was open then
        self.deliveries: dict[str, TableDelivered] = {}  # the last to each table
        self._added_feeds: set[dt.date] = set()
        self._positions: dict[str, list[int]] = defaultdict(list)  # in `entries`, of those that name each key

    def add(self, entry: AnyEntry) -> None:
        """Apply the log's next entry."""
        self.entries.append(entry)
        for stored in list_entry_files(entry):
            self._positions[stored.key].append(len(self.entries) - 1)
        if isinstance(entry, Rewritten):
            self._rewrite(entry)
        match entry:
            case Fitted():
                self.versions[entry.version] = entry
                if entry.smoothed:
                    self.smoothed.add(entry.version)
            case Promoted():
                self.promotions.append(Promotion(entry))
                self.rejections.pop(entry.version, None)
            case RolledBack():
                self.standing[-1].rollback = entry
            case Rejected():
                self.rejections[entry.version] = entry
            case Published():
                self._publish(entry)
            case Overridden():
                self.overrides |= entry.files
                self.feed_changed |= dict.fromkeys(entry.files, len(self.entries))
            case Withdrawn():
                self._withdraw(entry)
            case FeedAdded():
                self._added_feeds.add(entry.date)
            case LateRowsFound():
                self.late_rows = {day: rows for day, rows in sorted((self.late_rows | entry.rows).items()) if rows}
            case Monitored():
                self.runs[entry.shadow][entry.date] = entry
                self.incidents |= {incident.id: incident for incident in entry.incidents}
                self.findings.update(entry.findings)
                if entry.message:
                    self.queued[entry.message.id] = entry.message
                if entry.shadow is None:
                    self._note_metrics(entry)
            case TableDelivered():
                self.deliveries[entry.table] = entry
            case Sending():
                self.sending = entry if entry.process else None
            case Delivered():
                self.delivered[entry.message].update(entry.targets)
                if entry.complete:
                    self.queued.pop(entry.message, None)
            case Purged():
                self._note_new_records(*(day for day in self.live if self.purged_before <= day < entry.before))
                self.purged_before = max(self.purged_before, entry.before)
                self.history_purged_before = max(self.history_purged_before, entry.asked or entry.before)
                self.late_rows = {day: rows for day, rows in self.late_rows.items() if day >= self.purged_before}
                self.overrides = {day: file for day, file in self.overrides.items() if day >= self.purged_before}
            case Erased():
                self.erasures.append(entry)
            case Renamed():
                self.former_names.add(entry.former)
            case Migrated():
                self.needs_migration = False

    @property
    def live(self) -> dict[dt.date, Published]:
        """The current revision of each date's live decisions."""
        return self.batches[None]

    @property
    def standing(self) -> list[Promotion]:
        """The promotions that have not been rolled back, oldest first."""
        return [promotion for promotion in self.promotions if promotion.rollback is None]

    @property
    def next_date(self) -> dt.date | None:
        """The first date that a promotion may touch. None while nothing is published."""
        return max(self.live) + dt.timedelta(days=1) if self.live else None

    @property
    def open_incidents(self) -> list[Incident]:
        """The incidents that have not been resolved."""
        return [incident for incident in self.incidents.values() if incident.resolved is None]

    def find_in_force(self, day: dt.date) -> Promoted | None:
        """Return the latest promotion that covers the date, or None if none does."""
        return next((each.entry for each in reversed(self.promotions) if each.covers(day)), None)

    def list_kept_batches(self, shadow: int | None = None) -> list[Published]:
        """Return the current revision of each date whose record has not been purged, in order of date.

        These are the live batches, or those of one version's shadow.
        """
        return [entry for day, entry in sorted(self.batches[shadow].items()) if day >= self.purged_before]

    def list_kept_revisions(self) -> list[Published]:
        """Return every batch that has not been purged, including earlier revisions, shadows and withdrawn nights."""
        return [entry for entry in self.entries if isinstance(entry, Published) and entry.date >= self.purged_before]

    def list_revisions(self, day: dt.date) -> list[Published]:
        """Return every live revision of a date, oldest first."""
        return [
            entry for entry in self.entries if isinstance(entry, Published) and entry.date == day and not entry.shadow
        ]

    def list_override_files(self, day: dt.date) -> list[Stored]:
        """Return every file of a date's overrides, oldest first."""
        return [entry.files[day] for entry in self.entries if isinstance(entry, Overridden) and day in entry.files]

    def list_kept_files(self) -> list[Stored]:
        """Return every file that an entry commits, except those that were purged, erased or replaced."""
        files: list[Stored] = []
        for entry in self.entries:
            if isinstance(entry, Overridden):
                files += [stored for day, stored in entry.files.items() if day >= self.purged_before]
            elif not (isinstance(entry, Published) and entry.date < self.purged_before):
                files += list_entry_files(entry)
        return [stored for stored in files if stored.key not in self.removed]

    def has_feed(self, day: dt.date) -> bool:
        """Return whether a date has live decisions that are also to be in the feed."""
        return day in self.live and (self.live[day].has_feed or day in self._added_feeds)

    def get_fit_entry(self, version: int) -> Fitted:
        """Return the entry that committed a version, and refuse a number that the store does not have."""
        if version not in self.versions:
            known = f"The store has versions 1 to {len(self.versions)}" if self.versions else "The store has none"
            raise Refused(
                "no_such_version",
                f"There is no version {version}. {known}.",
                "List them with `fairops versions`, or make one with `fairops fit`.",
            )
        return self.versions[version]

    def refuse_rejected(self, version: int) -> None:
        """Refuse a version that was rejected and has not been promoted since."""
        if rejection := self.rejections.get(version):
            raise Refused(
                "rejected",
                f"Version {version} was rejected by {rejection.by}: {rejection.reason}",
                f"Choose another version, or overrule that with `fairops promote {version} --reason TEXT`.",
            )

    def _publish(self, entry: Published) -> None:
        """Make a batch the current revision of its date."""
        self.batches[entry.version if entry.shadow else None][entry.date] = entry
        if not entry.shadow:
            self._note_new_records(entry.date)
            self._added_feeds.discard(entry.date)
            self.salt = self.salt or entry.salt
            self.late_rows.pop(entry.date, None)
            self.withdrawals.pop(entry.date, None)

    def _withdraw(self, entry: Withdrawn) -> None:
        """Take a date out of the live decisions.

        Monitoring goes on as if the date had never been checked, apart from what it has announced.
        """
        day = entry.date
        self.withdrawals[day] = entry
        del self.live[day]
        self._note_new_records(day)
        self.metrics_changed[day] = len(self.entries)
        self.outcome_metrics.pop(day, None)
        self.late_rows.pop(day, None)
        self.runs[None].pop(day, None)
        if all(other < day for other in self.runs[None]):
            # What people have been told stands. The next run resolves an incident that this date opened, and says so.
            kept = [each for each in self.incidents.values() if each.announced or each.opened != day]
            self.incidents = {each.id: each if each.announced else each.as_before(day) for each in kept}

    def _note_new_records(self, *days: dt.date) -> None:
        """Note that the last entry changed the rule's decisions of these dates, or took them away."""
        for day in days:
            self.feed_changed[day] = self.record_changed[day] = len(self.entries)

    def _note_metrics(self, run: Monitored) -> None:
        """Note the dates whose metrics a live run has changed, and which incidents were open on its own."""
        self.metrics_changed |= dict.fromkeys([run.date, *run.outcome_dates], len(self.entries))
        self.open_after_run[run.date] = [each.group for each in self.incidents.values() if each.is_open_on(run.date)]
        if run.metrics:
            self.outcome_metrics |= dict.fromkeys(run.outcome_dates, run.metrics)

    def _rewrite(self, entry: Rewritten) -> None:
        """Note which files are gone, and point the earlier entries that named a replaced file at its replacement."""
        self.removed.update(entry.removed, entry.replaced)
        for key, replacement in entry.replaced.items():
            self._positions[replacement.key] = self._positions.pop(key, [])
            for position in self._positions[replacement.key]:
                old = self.entries[position]
                totals = entry.totals.get(key) if isinstance(entry, Erased) else None
                new = _replace_file(old, key, replacement)
                if totals:
                    new = new.but(rows=totals.rows, held=totals.held)
                self.entries[position] = new
                self._replace_entry(old, new)

    def _replace_entry(self, old: AnyEntry, new: AnyEntry) -> None:
        """Put a rewritten entry in place of the old one among the versions, current batches or current runs."""
        match new:
            case Fitted():
                if new.counts != self.versions[new.version].counts:
                    self.smoothed.add(new.version)
                self.versions[new.version] = new
            case Published():
                current = self.batches[new.version if new.shadow else None]
                if current.get(new.date) is old:
                    current[new.date] = new
                    if not new.shadow:
                        self._note_new_records(new.date)
            case Monitored() if self.runs[new.shadow].get(new.date) is old:
                self.runs[new.shadow][new.date] = new
            case Overridden() if isinstance(old, Overridden):
                self.overrides |= {
                    day: new.files[day] for day in new.files if self.overrides.get(day) == old.files[day]
                }


def _replace_file(entry: AnyEntry, key: str, replacement: Stored) -> AnyEntry:
    """Return the entry with another file in place of the one that has this key."""
    if isinstance(entry, Overridden):
        return entry.but(files={day: replacement if each.key == key else each for day, each in entry.files.items()})
    changes: dict[str, StoredTable] = {}
    for name, value in entry:
        if isinstance(value, Stored) and value.key == key:
            changes[name] = replacement
        elif isinstance(value, StoredInParts):
            changes[name] = value.but(parts=[replacement if part.key == key else part for part in value.parts])
    return entry.but(**changes)


def list_entry_files(entry: AnyEntry) -> list[Stored]:
    """Return the files that an entry's own fields name."""
    if isinstance(entry, Searched):
        return entry.files
    if isinstance(entry, Overridden):
        return list(entry.files.values())
    return [part for _, value in entry if isinstance(value, StoredTable) for part in list_parts(value)]
