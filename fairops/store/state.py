"""What the log's entries add up to."""

import datetime as dt
from collections import defaultdict
from dataclasses import dataclass

from fairops.core.incidents import Incident
from fairops.errors import Refused
from fairops.store.entries import (
    AnyEntry,
    Delivered,
    Fitted,
    LateRowsFound,
    Message,
    Monitored,
    Promoted,
    Published,
    Purged,
    RolledBack,
)


@dataclass
class Promotion:
    entry: Promoted
    rollback: RolledBack | None = None

    def covers(self, day: dt.date) -> bool:
        ended = self.rollback is not None and (self.rollback.effective or day) <= day
        return (self.entry.effective or day) <= day and not ended


class State:
    def __init__(self) -> None:
        self.entries: list[AnyEntry] = []
        self.versions: dict[int, Fitted] = {}
        self.promotions: list[Promotion] = []
        # The current revision of each date, under None for live decisions and a version for its shadow.
        self.batches: dict[int | None, dict[dt.date, Published]] = defaultdict(dict)
        self.runs: dict[int | None, dict[dt.date, Monitored]] = defaultdict(dict)
        self.incidents: dict[str, Incident] = {}
        self.findings: set[str] = set()
        self.queued: dict[str, Message] = {}
        self.delivered: dict[str, set[str]] = defaultdict(set)  # targets, by message
        self.late_rows: dict[dt.date, int] = {}  # that are in the source, and not decided yet
        self.purged_before = dt.date.min
        self.salt: str | None = None

    def add(self, entry: AnyEntry) -> None:
        self.entries.append(entry)
        match entry:
            case Fitted():
                self.versions[entry.version] = entry
            case Promoted():
                self.promotions.append(Promotion(entry))
            case RolledBack():
                self.standing[-1].rollback = entry
            case Published():
                self.batches[entry.version if entry.shadow else None][entry.date] = entry
                self.salt = self.salt or (None if entry.shadow else entry.salt)
                if not entry.shadow:
                    self.late_rows.pop(entry.date, None)
            case LateRowsFound():
                self.late_rows = {day: rows for day, rows in sorted((self.late_rows | entry.rows).items()) if rows}
            case Monitored():
                self.runs[entry.shadow][entry.date] = entry
                self.incidents |= {incident.id: incident for incident in entry.incidents}
                self.findings.update(entry.findings)
                self.queued |= {entry.message.id: entry.message} if entry.message else {}
            case Delivered():
                self.delivered[entry.message].update(entry.targets)
                if entry.complete:
                    self.queued.pop(entry.message, None)
            case Purged():
                self.purged_before = max(self.purged_before, entry.before)
                self.late_rows = {day: rows for day, rows in self.late_rows.items() if day >= self.purged_before}

    @property
    def live(self) -> dict[dt.date, Published]:
        return self.batches[None]

    @property
    def standing(self) -> list[Promotion]:
        return [promotion for promotion in self.promotions if promotion.rollback is None]

    @property
    def next_date(self) -> dt.date | None:
        """The first date that a promotion may touch. None while nothing is published."""
        return max(self.live) + dt.timedelta(days=1) if self.live else None

    @property
    def open_incidents(self) -> list[Incident]:
        return [incident for incident in self.incidents.values() if incident.resolved is None]

    def in_force(self, day: dt.date) -> Promoted | None:
        """The latest promotion that covers the date."""
        return next((each.entry for each in reversed(self.promotions) if each.covers(day)), None)

    def kept(self, shadow: int | None = None) -> list[Published]:
        """Current revisions whose records have not been purged, in order of date."""
        return [entry for day, entry in sorted(self.batches[shadow].items()) if day >= self.purged_before]

    def revisions(self, day: dt.date) -> list[Published]:
        return [e for e in self.entries if isinstance(e, Published) and e.date == day and not e.shadow]

    def fitted(self, version: int) -> Fitted:
        if version not in self.versions:
            known = f"The store has versions 1 to {len(self.versions)}" if self.versions else "The store has none"
            raise Refused(
                "no_such_version",
                f"There is no version {version}. {known}.",
                "List them with `fairops versions`, or make one with `fairops fit`.",
            )
        return self.versions[version]
