"""Gathers the counts that one date's checks need. Each night is counted once, and its counts are reused."""

import datetime as dt
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile

import numpy as np

from fairops.core.counts import Floats
from fairops.core.drift.cohorts import LONGEST_WINDOW, Baseline, Cohorts
from fairops.core.drift.history import History, is_still_learning
from fairops.core.drift.night import Observed, Stream
from fairops.core.drift.shares import Reference
from fairops.core.drift.variation import Variation
from fairops.core.estimation.proxy import Proxy
from fairops.core.groups import Grouping
from fairops.errors import FairopsError
from fairops.jobs.context import Context
from fairops.values import compute_digest
from fairops.warehouse.counts.clusters import are_independent
from fairops.warehouse.counts.for_estimates import Estimator
from fairops.warehouse.counts.for_monitoring import count_cohorts, measure_design_effects, measure_recurrence
from fairops.warehouse.counts.for_recalibration import learn_estimator
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.request import Window

# No statement reads more rows than this, unless a night or two have more. It is also how many of the newest rows are
# counted again at each run where their source can change, as outcomes do.
_ROWS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class ReferenceData:
    """What nights are judged against: a version or a reference window, with its groups and its own nights."""

    reference: Reference
    grouping: Grouping
    history: History
    bands: str  # a digest of its groups and bands
    digest: str  # of everything else in it

    @property
    def baseline(self) -> Baseline:
        """Return the counts and rates that the reference was made from."""
        return self.reference.baseline


@dataclass(frozen=True)
class BatchIdentity:
    """A name for one date's rows, by which their counts can be reused."""

    name: str
    is_immutable: bool  # whether rows of one name are always the same
    overrides: str | None = None  # a name for people's decisions on them, where those decide who can have an outcome


@dataclass(frozen=True)
class _CountedNight:
    """The counts of one night, with what it takes to tell whether they can be used again."""

    cohorts: Cohorts
    source: str  # a digest of what it was counted from
    valid: Window  # the dates as of which these are its counts


class Observer(ABC):
    """Counts nights for the checks, and keeps the counts for later dates. A subclass says where the rows come from.

    `rows_by_day` holds every date that can be monitored, in order. `last` is the last that this job will check. In the
    methods, `labelled` says whether outcomes are wanted, and `as_of` is the date on which they must have been known.
    """

    def __init__(self, context: Context, rows_by_day: dict[dt.date, int], last: dt.date) -> None:
        self.context = context
        self.rows_by_day = rows_by_day
        self.days = list(rows_by_day)
        self.outcomes_fault: FairopsError | None = None
        self.is_learning = False  # whether the last recent nights were judged before their variation was known
        self._last: dt.date | None = last
        self._counted: dict[tuple[bool, dt.date], _CountedNight] = {}  # by whether it has labels, and its date
        self._stored: dict[str, Cohorts] = {}  # by source
        self._recurrence: dict[str, Floats] = {}  # by the source of the night without labels
        self._variations: dict[str, Variation] = {}
        self._estimators: dict[dt.date, Estimator] = {}  # by the last night that each was learned from

    def reuse(self, earlier: Observed) -> None:
        """Take over the nights that an earlier run counted, and what it had learned."""
        streams = [earlier.recent, earlier.matured] if earlier.matured else [earlier.recent]
        for stream in streams:
            self._variations[stream.learned] = stream.variation
            for index, source in enumerate(stream.sources):
                self._stored[source] = stream.cohorts.select_night(index)
                self._recurrence[source.partition(" ")[0]] = stream.cohorts.recurrence[index]

    def gather_recent(self, day: dt.date) -> Stream:
        """Return the batches up to this date, without their outcomes."""
        return self._build_stream(day, day, labelled=False)

    def gather_matured(self, day: dt.date) -> Stream | None:
        """Return the newest batches whose outcomes are final by this date, or None if there are none.

        Faulty outcomes stop no other check: the answer is then None too, and the error is kept in `outcomes_fault`.
        """
        config = self.context.config
        if not config.outcomes:
            return None
        mature_batches = bisect_right(self.days, config.find_last_mature_date(day))
        if not mature_batches:
            return None
        try:
            return self._build_stream(self.days[mature_batches - 1], day, labelled=True)
        except FairopsError as fault:
            if self._last not in (None, day):
                # The fault may lie in a later date's outcomes, which were being counted ahead.
                self._last = None
                return self.gather_matured(day)
            self.outcomes_fault = fault
            return None

    @abstractmethod
    def build_absence_error(self, day: dt.date) -> Exception:
        """Return the error that says why a date that is not in `rows_by_day` cannot be monitored."""

    @abstractmethod
    def load_reference(self, day: dt.date, as_of: dt.date, labelled: bool) -> ReferenceData:
        """Return what that date's batch is judged against."""

    @abstractmethod
    def get_version(self, day: dt.date) -> int | None:
        """Return the version that decided a date, or None for decisions made elsewhere."""

    @abstractmethod
    def identify_batch(self, day: dt.date) -> BatchIdentity:
        """Return a name for the date's rows, and whether rows of one name are always the same."""

    @abstractmethod
    def select_rows(self, days: Sequence[dt.date]) -> Rows:
        """Return the decided rows of these dates, which are of one version and run oldest first."""

    @abstractmethod
    def add_labels(
        self, rows: Rows, days: Sequence[dt.date], as_of: dt.date, clustered: bool
    ) -> tuple[Rows | None, dict[dt.date, dt.date]]:
        """Return the rows with their labels, or None if there are none, and when each night's last label became known.

        `clustered` says that design effects will be estimated from the rows, because people recur or rows have weights.
        """

    def _build_stream(self, newest: dt.date, as_of: dt.date, labelled: bool) -> Stream:
        """Return the window of batches that ends on `newest`, with its reference and variation."""
        reference_data = self.load_reference(newest, as_of, labelled)
        days = self._list_window(newest)
        nights = self._gather_nights(reference_data, days, as_of, labelled)
        variation, learned = self._learn_variation(reference_data, newest, as_of, labelled)
        # Nights from before the window are dropped, so that a long range of dates does not fill the memory.
        for has_labels, day in list(self._counted):
            if has_labels == labelled and day < days[-1]:
                del self._counted[has_labels, day]
        cohorts = replace(Cohorts.of_nights([each.cohorts for each in nights]), baseline=reference_data.baseline)
        return Stream(cohorts, reference_data.reference, variation, [each.source for each in nights], learned)

    def _list_window(self, newest: dt.date) -> list[dt.date]:
        """Return the last batches of one version, newest first."""
        end = bisect_right(self.days, newest)
        version = self.get_version(newest)
        days = reversed(self.days[max(end - LONGEST_WINDOW, 0) : end])
        return list(takewhile(lambda day: self.get_version(day) == version, days))

    def _learn_variation(
        self, reference_data: ReferenceData, newest: dt.date, as_of: dt.date, labelled: bool
    ) -> tuple[Variation, str]:
        """Return how the nights of this batch's version vary, and a digest of what that was learned from.

        It is learned only once for each digest.
        """
        version = self.get_version(newest)
        live_days = [day for day in self.days[: bisect_right(self.days, newest)] if self.get_version(day) == version]
        size = max(self.rows_by_day[day] for day in live_days[:7])
        count = reference_data.history.count_live_nights_to_learn_from(len(live_days) - 1, size)
        if not labelled:
            self.is_learning = is_still_learning(count)
        days = live_days[: min(count or 0, reference_data.baseline.most_nights)][::-1]
        sources = [self._digest_source(reference_data, day, labelled) for day in days]
        learned = compute_digest(reference_data.digest, sources, size if count is not None else None)[:16]
        if learned not in self._variations:
            nights = [each.cohorts for each in self._gather_nights(reference_data, days, as_of, labelled)]
            live = Cohorts.of_nights(nights) if nights else None
            self._variations[learned] = reference_data.history.estimate_variation(reference_data.reference, live, size)
        return self._variations[learned], learned

    def _digest_source(self, reference_data: ReferenceData, day: dt.date, labelled: bool) -> str:
        """Return a digest of what a night is counted from.

        With labels it has a second word, for the outcomes' settings and the overrides. The first is the digest of the
        night without them.
        """
        config = self.context.config
        batch = self.identify_batch(day)
        rows = compute_digest(reference_data.bands, batch.name, config.scores.weight_is)[:16]
        if not labelled:
            return rows
        return f"{rows} {compute_digest(config.require_outcomes().as_dict(), batch.overrides)[:8]}"

    def _gather_nights(
        self, reference_data: ReferenceData, days: list[dt.date], as_of: dt.date, labelled: bool
    ) -> list[_CountedNight]:
        """Return the counts of these nights, newest first, and count only those that cannot be reused.

        Counts come from earlier dates of this job, or from an earlier run. The latter are not trusted for the newest
        nights if their source can change.
        """
        recounted_if_changeable = days[: self._count_nights_that_fit(days)]
        for day in days:
            source = self._digest_source(reference_data, day, labelled)
            night = self._counted.get((labelled, day))
            if night and (night.source != source or (night.valid.last or as_of) < as_of):
                del self._counted[labelled, day]  # its counts are out of date
            can_change = labelled or not self.identify_batch(day).is_immutable
            if source in self._stored and not (can_change and day in recounted_if_changeable):
                self._counted.setdefault((labelled, day), _CountedNight(self._stored[source], source, Window()))
        missing = [day for day in reversed(days) if (labelled, day) not in self._counted]
        if missing:
            ahead = self._list_nights_ahead(reference_data, missing, labelled)
            for day, night in self._count_nights(reference_data, [*missing, *ahead], self._last or as_of, labelled):
                self._counted[labelled, day] = night
        nights = {day: self._counted[labelled, day] for day in days}
        # Counted ahead, these have outcomes that were not known yet on this date.
        too_new = [day for day in reversed(days) if as_of not in nights[day].valid]
        nights.update(self._count_nights(reference_data, too_new, as_of, labelled))
        return list(nights.values())

    def _list_nights_ahead(self, reference_data: ReferenceData, days: list[dt.date], labelled: bool) -> list[dt.date]:
        """Return later nights that this job will need, as far as they can be counted in the same statement."""
        if self._last is None:
            return []
        last = self.context.config.find_last_mature_date(self._last) if labelled else self._last
        later = self.days[bisect_right(self.days, days[-1]) : bisect_right(self.days, last)]
        version = self.get_version(days[-1])
        later = list(
            takewhile(lambda day: self.get_version(day) == version and (labelled, day) not in self._counted, later)
        )
        most = min(self._count_nights_that_fit([*days, *later]), reference_data.baseline.most_nights)
        return later[: max(most - len(days), 0)]

    def _count_nights_that_fit(self, days: Sequence[dt.date], least: int = 1) -> int:
        """Return how many of the first of these nights one statement may read."""
        return max(sum(total <= _ROWS_AT_ONCE for total in accumulate(self.rows_by_day[day] for day in days)), least)

    def _count_nights(
        self, reference_data: ReferenceData, days: list[dt.date], as_of: dt.date, labelled: bool
    ) -> Iterator[tuple[dt.date, _CountedNight]]:
        """Count these nights, oldest first, in as few statements as fit, and yield each date with its counts."""
        engine = self.context.engine
        outcomes = self.context.config.outcomes
        labels_are_dated = labelled and outcomes is not None and outcomes.known_on is not None
        while days:
            size = self._count_nights_that_fit(days)
            estimator = None
            if proxy := self.context.population.proxy:
                estimator, alike = self._learn_estimator(proxy, days)
                size = min(size, alike)
            part, days = days[:size], days[size:]
            rows = self.select_rows(part)
            recurring = self._has_recurring_people(part)
            has_labels = False
            last_known: dict[dt.date, dt.date] = {}
            if labelled:
                labelled_rows, last_known = self.add_labels(rows, part, as_of, recurring or rows.weighted)
                # Without any outcomes every label is missing, which the coverage check reports.
                if labelled_rows is not None:
                    rows = labelled_rows
                    has_labels = True
            baseline, grouping = reference_data.baseline, reference_data.grouping
            cohorts = count_cohorts(engine, rows, part, baseline, grouping, has_labels, estimator, LONGEST_WINDOW)
            cohorts = cohorts.with_effects(measure_design_effects(engine, rows, part, grouping, has_labels, recurring))
            if recurring:
                by_night = [self._measure_recurrence(reference_data, day) for day in part]
                cohorts = replace(cohorts, recurrence=np.array(by_night))
            for index, day in enumerate(part):
                valid = Window(last_known.get(day), as_of) if labels_are_dated else Window()
                source = self._digest_source(reference_data, day, labelled)
                yield day, _CountedNight(cohorts.select_night(index), source, valid)

    def _learn_estimator(self, proxy: Proxy, days: list[dt.date]) -> tuple[Estimator, int]:
        """Return the estimator for the first of these nights, and how many of them in a row it serves.

        One night has too few people in each place, so the places' means come from a window of nights. That window
        moves on at a version's 1st, 2nd, 4th, 8th, 16th and every 28th night, so a night's counts are the same in
        whichever run it is counted.
        """
        version = self.get_version(days[0])
        live_days = [day for day in self.days if self.get_version(day) == version]
        position = bisect_left(live_days, days[0]) + 1
        if position < LONGEST_WINDOW:
            start = 2 ** (position.bit_length() - 1)
            end = min(2 * start, LONGEST_WINDOW)
        else:
            start = position - position % LONGEST_WINDOW
            end = start + LONGEST_WINDOW
        newest = live_days[start - 1]
        if newest not in self._estimators:
            window = self._list_window(newest)
            rows = self.select_rows(window[: self._count_nights_that_fit(window)][::-1])
            cluster = None if are_independent(rows, recurring=False) else "weight"
            learned = learn_estimator(self.context.engine, rows, proxy, cluster, for_later_rows=True)
            self._estimators[newest] = learned.estimator
        if days[0] == newest:
            return self._estimators[newest], 1
        served = live_days[start : end - 1]
        return self._estimators[newest].on_later_rows(), len(list(takewhile(served.__contains__, days)))

    def _has_recurring_people(self, days: list[dt.date]) -> bool:
        """Return whether anyone has several rows in these nights and those just before them."""
        before = self._list_window(days[0])
        between = self.days[bisect_left(self.days, days[0]) + 1 : bisect_right(self.days, days[-1])]
        rows = self.select_rows([*reversed(before[: self._count_nights_that_fit(before, least=2)]), *between])
        return self.context.engine.count_repeats(rows.sql, "person") > 0

    def _measure_recurrence(self, reference_data: ReferenceData, day: dt.date) -> Floats:
        """Return, for each window that ends on this date and each group, on how many nights a person is counted."""
        source = self._digest_source(reference_data, day, labelled=False)
        if source not in self._recurrence:
            window = self._list_window(day)
            days = window[: self._count_nights_that_fit(window, least=2)]
            rows = self.select_rows(days[::-1])
            self._recurrence[source] = measure_recurrence(self.context.engine, rows, days, reference_data.grouping)
        return self._recurrence[source]
