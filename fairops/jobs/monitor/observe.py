"""Gathering what one date's checks need. Each night is counted once, and its counts are reused."""

import datetime as dt
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile

import numpy as np

from fairops.core.counts import Floats
from fairops.core.drift.cohorts import LONGEST_WINDOW, Cohorts
from fairops.core.drift.history import History, is_still_learning
from fairops.core.drift.night import Observed, Stream
from fairops.core.drift.shares import Reference
from fairops.core.drift.variation import Variation
from fairops.core.groups import Grouping
from fairops.errors import FairopsError
from fairops.jobs.context import Context
from fairops.values import digest_of
from fairops.warehouse.counts.for_monitoring import count_cohorts, effects_by_night, recurrence
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.request import Window

# No statement reads more rows than this, unless a night or two have more. It is also how many of the newest rows are
# counted again at each run where their source can change, as outcomes do.
_ROWS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Watched:
    """A version, or a reference window: what nights are judged against."""

    reference: Reference
    grouping: Grouping
    history: History
    bands: str  # a digest of its groups and bands
    digest: str  # of all the rest


@dataclass(frozen=True)
class _Night:
    cohorts: Cohorts
    source: str
    valid: Window  # the dates as of which these are its counts


class Observer(ABC):
    """`rows_by_day` holds every date that can be monitored, in order. `last` is the last that this job will check."""

    def __init__(self, context: Context, rows_by_day: dict[dt.date, int], last: dt.date) -> None:
        self.context = context
        self.rows_by_day = rows_by_day
        self.days = list(rows_by_day)
        self.outcomes_fault: FairopsError | None = None
        self.is_learning = False  # whether the last recent nights were judged before their variation was known
        self._last: dt.date | None = last
        self._counted: dict[tuple[bool, dt.date], _Night] = {}  # by whether it has labels, and its date
        self._stored: dict[str, Cohorts] = {}  # by source
        self._recurrence: dict[str, Floats] = {}  # by the source of the night without labels
        self._variations: dict[str, Variation] = {}

    def reuse(self, earlier: Observed) -> None:
        """Take over the nights that an earlier run counted, and what it had learned."""
        for stream in filter(None, (earlier.recent, earlier.matured)):
            self._variations[stream.learned] = stream.variation
            for index, source in enumerate(stream.sources):
                self._stored[source] = stream.cohorts.night(index)
                self._recurrence[source.partition(" ")[0]] = stream.cohorts.recurrence[index]

    def recent(self, day: dt.date) -> Stream:
        return self._stream(day, day, labelled=False)

    def matured(self, day: dt.date) -> Stream | None:
        """The newest batches whose outcomes are final by that date. Faulty outcomes stop no other check."""
        config = self.context.config
        if not (config.outcomes and (final := bisect_right(self.days, config.last_mature_date(day)))):
            return None
        try:
            return self._stream(self.days[final - 1], day, labelled=True)
        except FairopsError as fault:
            if self._last not in (None, day):
                # The fault may lie in a later date's outcomes, which were being counted ahead.
                self._last = None
                return self.matured(day)
            self.outcomes_fault = fault
            return None

    @abstractmethod
    def absent(self, day: dt.date) -> Exception:
        """Why a date that is not in `rows_by_day` cannot be monitored."""

    @abstractmethod
    def watched(self, day: dt.date, as_of: dt.date, labelled: bool) -> Watched:
        """Return what that date's batch is judged against."""

    @abstractmethod
    def version_of(self, day: dt.date) -> int | None: ...

    @abstractmethod
    def identify(self, day: dt.date) -> tuple[str, bool]:
        """Return a name for the date's rows, and whether rows of one name are always the same."""

    @abstractmethod
    def rows_of(self, days: Sequence[dt.date]) -> Rows: ...

    @abstractmethod
    def with_labels(
        self, rows: Rows, days: Sequence[dt.date], as_of: dt.date, clustered: bool
    ) -> tuple[Rows | None, dict[dt.date, dt.date]]:
        """Return the rows with their labels, or None if there are none, and when each night's last became known."""

    def _stream(self, newest: dt.date, as_of: dt.date, labelled: bool) -> Stream:
        watched, days = self.watched(newest, as_of, labelled), self._window(newest)
        nights = self._nights(watched, days, as_of, labelled)
        variation, learned = self._variation(watched, newest, as_of, labelled)
        self._counted = {key: night for key, night in self._counted.items() if key[0] != labelled or key[1] >= days[-1]}
        cohorts = replace(Cohorts.of_nights([each.cohorts for each in nights]), baseline=watched.reference.baseline)
        return Stream(cohorts, watched.reference, variation, [each.source for each in nights], learned)

    def _window(self, newest: dt.date) -> list[dt.date]:
        """Return the last batches of one version, newest first."""
        end, version = bisect_right(self.days, newest), self.version_of(newest)
        days = reversed(self.days[max(end - LONGEST_WINDOW, 0) : end])
        return list(takewhile(lambda day: self.version_of(day) == version, days))

    def _variation(self, watched: Watched, newest: dt.date, as_of: dt.date, labelled: bool) -> tuple[Variation, str]:
        own = [
            day
            for day in self.days[: bisect_right(self.days, newest)]
            if self.version_of(day) == self.version_of(newest)
        ]
        size = max(self.rows_by_day[day] for day in own[:7])
        count = watched.history.live_nights_to_learn_from(len(own) - 1, size)
        if not labelled:
            self.is_learning = is_still_learning(count)
        days = own[: min(count or 0, watched.reference.baseline.most_nights)][::-1]
        sources = [self._source(watched, day, labelled) for day in days]
        learned = digest_of(watched.digest, sources, size if count is not None else None)[:16]
        if learned not in self._variations:
            nights = [each.cohorts for each in self._nights(watched, days, as_of, labelled)]
            live = Cohorts.of_nights(nights) if nights else None
            self._variations[learned] = watched.history.variation(watched.reference, live, size)
        return self._variations[learned], learned

    def _source(self, watched: Watched, day: dt.date, labelled: bool) -> str:
        config = self.context.config
        rows = digest_of(watched.bands, self.identify(day)[0], config.scores.weight_is)[:16]
        return f"{rows} {digest_of(config.needs_outcomes().as_dict())[:8]}" if labelled else rows

    def _nights(self, watched: Watched, days: list[dt.date], as_of: dt.date, labelled: bool) -> list[_Night]:
        newest = days[: self._fitting(days)]
        for day in days:
            source, night = self._source(watched, day, labelled), self._counted.get((labelled, day))
            if night and (night.source != source or (night.valid.last or as_of) < as_of):
                del self._counted[labelled, day]
            can_change = labelled or not self.identify(day)[1]
            if source in self._stored and not (can_change and day in newest):
                self._counted.setdefault((labelled, day), _Night(self._stored[source], source, Window()))
        if missing := [day for day in reversed(days) if (labelled, day) not in self._counted]:
            ahead = self._ahead(watched, missing, labelled)
            for day, night in self._count(watched, [*missing, *ahead], self._last or as_of, labelled):
                self._counted[labelled, day] = night
        nights = {day: self._counted[labelled, day] for day in days}
        # Counted ahead, these have outcomes that were not known yet on this date.
        too_new = [day for day in reversed(days) if as_of not in nights[day].valid]
        return list((nights | dict(self._count(watched, too_new, as_of, labelled))).values())

    def _ahead(self, watched: Watched, days: list[dt.date], labelled: bool) -> list[dt.date]:
        """Return later nights that this job will need, as far as they can be counted in the same statement."""
        if self._last is None:
            return []
        last = self.context.config.last_mature_date(self._last) if labelled else self._last
        later = self.days[bisect_right(self.days, days[-1]) : bisect_right(self.days, last)]
        version = self.version_of(days[-1])
        later = list(
            takewhile(lambda day: self.version_of(day) == version and (labelled, day) not in self._counted, later)
        )
        room = min(self._fitting([*days, *later]), watched.reference.baseline.most_nights) - len(days)
        return later[: max(room, 0)]

    def _fitting(self, days: Sequence[dt.date], least: int = 1) -> int:
        """Return how many of the first of these nights one statement may read."""
        return max(sum(total <= _ROWS_AT_ONCE for total in accumulate(self.rows_by_day[day] for day in days)), least)

    def _count(
        self, watched: Watched, days: list[dt.date], as_of: dt.date, labelled: bool
    ) -> Iterator[tuple[dt.date, _Night]]:
        """`days` run oldest first."""
        engine, outcomes = self.context.engine, self.context.config.outcomes
        while days:
            part, days = days[: self._fitting(days)], days[self._fitting(days) :]
            rows, recurring = self.rows_of(part), self._people_recur(part)
            with_labels, known = (
                self.with_labels(rows, part, as_of, recurring or rows.weighted) if labelled else (None, {})
            )
            # Without any outcomes every label is missing, which the coverage check reports.
            rows, has_labels = with_labels or rows, with_labels is not None
            cohorts = replace(
                count_cohorts(engine, rows, part, watched.reference.baseline, watched.grouping, has_labels),
                effects=effects_by_night(engine, rows, part, watched.grouping, has_labels, recurring),
            )
            if recurring:
                cohorts = replace(cohorts, recurrence=np.array([self._recurrence_of(watched, day) for day in part]))
            changes = labelled and outcomes is not None and outcomes.known_on is not None
            for index, day in enumerate(part):
                valid = Window(known.get(day), as_of) if changes else Window()
                yield day, _Night(cohorts.night(index), self._source(watched, day, labelled), valid)

    def _people_recur(self, days: list[dt.date]) -> bool:
        """Return whether anyone has several rows in these nights and those just before them."""
        before = self._window(days[0])
        between = self.days[bisect_left(self.days, days[0]) + 1 : bisect_right(self.days, days[-1])]
        rows = self.rows_of([*reversed(before[: self._fitting(before, least=2)]), *between])
        return self.context.engine.repeats(rows.sql, "person") > 0

    def _recurrence_of(self, watched: Watched, day: dt.date) -> Floats:
        if (source := self._source(watched, day, labelled=False)) not in self._recurrence:
            days = (window := self._window(day))[: self._fitting(window, least=2)]
            self._recurrence[source] = recurrence(self.context.engine, self.rows_of(days[::-1]), days, watched.grouping)
        return self._recurrence[source]
