"""Gathering what one date's checks need: from published records, or from decisions made elsewhere."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate, takewhile

from fairops.core.drift.cohorts import (
    WINDOWS,
    Baseline,
    Cohorts,
    band_edges,
    version_baseline,
    window_baseline,
)
from fairops.core.groups import Grouping, fold
from fairops.errors import FairopsError, Refused, TryLater
from fairops.jobs.aggregate import unstash
from fairops.jobs.context import Context
from fairops.warehouse.cohorts import count_cohorts, rows_by_day
from fairops.warehouse.columns.answers import Answers
from fairops.warehouse.counting import count, grouping_under
from fairops.warehouse.records import people_can_recur
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.request import NoRows, Window

# Windows stop growing at this many rows: they hold evidence enough, and a night's cost stays bounded.
_WINDOW_ROWS = 4_000_000


def nights_in_window(sizes: Sequence[int]) -> int:
    """How many of these batches, newest first, the longest window takes."""
    return max(sum(total <= _WINDOW_ROWS for total in accumulate(sizes)), 1)


class Observer(ABC):
    """Counts cohorts for any date. `rows_by_day` holds every date that can be monitored."""

    rows_by_day: dict[dt.date, int]

    def __init__(self, context: Context) -> None:
        self.context = context
        self.outcomes_fault: FairopsError | None = None

    def recent(self, day: dt.date) -> Cohorts:
        return self._count(self._days_up_to(day), day, labelled=False)

    def matured(self, day: dt.date) -> Cohorts | None:
        """The newest batches whose outcomes are final by that date. Faulty outcomes stop no other check."""
        outcomes = self.context.config.outcomes
        days = self._days_up_to(day - dt.timedelta(outcomes.matures_after_days)) if outcomes else []
        try:
            return self._count(days, day, labelled=True) if days else None
        except FairopsError as fault:
            self.outcomes_fault = fault
            return None

    def _days_up_to(self, newest: dt.date) -> list[dt.date]:
        days = [each for each in reversed(self.rows_by_day) if each <= newest][: WINDOWS[-1]]
        return days[: nights_in_window([self.rows_by_day[each] for each in days])]

    @abstractmethod
    def absent(self, day: dt.date) -> Exception:
        """Why a date that is not in `rows_by_day` cannot be monitored."""

    @abstractmethod
    def _count(self, days: list[dt.date], as_of: dt.date, labelled: bool) -> Cohorts: ...


class PublishedNights(Observer):
    def __init__(self, context: Context, shadow: int | None) -> None:
        super().__init__(context)
        self._shadow = shadow
        self._batches = {entry.date: entry for entry in context.store.log.state().kept(shadow)}
        self._baselines: dict[int, Baseline] = {}
        self.rows_by_day = {day: entry.rows for day, entry in self._batches.items()}

    def absent(self, day: dt.date) -> Exception:
        if day < self.context.store.log.state().purged_before:
            return Refused("purged", f"The rows of {day} were purged.", "Its stored checks remain: use --replay.")
        shadow = f" --shadow {self._shadow}" if self._shadow else ""
        return TryLater(
            "not_published",
            f"{day} has no published batch.",
            f"Run `fairops apply --date {day}{shadow}` first.",
        )

    def _count(self, days: list[dt.date], as_of: dt.date, labelled: bool) -> Cohorts:
        context, number = self.context, self._batches[days[0]].version
        days = list(takewhile(lambda day: self._batches[day].version == number, days))
        predictor, config = context.store.version(number).predictor, context.config
        rows = context.recorded([self._batches[day] for day in days], predictor.grouping.columns)
        if predictor.group_blind and predictor.grouping.columns == config.scores.groups:
            # Such a rule can decide before anyone's protected values are known.
            rows = context.population.with_groups(rows, required=False)
        recurring = people_can_recur(context.engine, rows, len(days)) and context.engine.repeats(rows.sql, "person") > 0
        if labelled:
            self._refuse_other_outcome(number)
            clustered = recurring or rows.weighted
            carried = ["day", "score", "weight", "decision", *["person"] * clustered]
            try:
                rows = context.population.with_outcomes(rows, Window(days[-1], days[0]), as_of, carried, not clustered)
            except NoRows:
                labelled = False  # every label is missing, which the coverage check reports
        return count_cohorts(
            context.engine, rows, days, self._baseline(number), predictor.grouping, labelled, recurring
        )

    def _baseline(self, number: int) -> Baseline:
        if number not in self._baselines:
            version = self.context.store.version(number)
            fitted = unstash(self.context, self.context.store.log.state().fitted(number).counts)
            rows, left_out = version.data.rows, version.data.left_out
            held = left_out.get("unusable_score", 0) + left_out.get("missing_group", 0)
            share = held / (held + (rows or 1))
            self._baselines[number] = version_baseline(
                number,
                fitted.counts,
                version.evidence,
                version.settings,
                share,
                version.data.clustering,
                fitted.seen_only,
            )
        return self._baselines[number]

    def _refuse_other_outcome(self, number: int) -> None:
        fitted, outcomes = self.context.store.version(number).data, self.context.config.needs_outcomes()
        then, now = Answers.of_outcomes(outcomes.but(favorable=fitted.favorable)), Answers.of_outcomes(outcomes)
        # A new word for a good outcome may join the list, as when loans start to be prepaid.
        if fold(fitted.label) == fold(outcomes.label) and not then.yes_words <= now.yes_words:
            raise Refused(
                "meaning_changed",
                f"Version {number} was fitted with outcomes.favorable = {fitted.favorable!r}, "
                f"but the configuration says {outcomes.favorable!r}.",
                "Restore the setting.",
            )


class OwnDecisions(Observer):
    """The `decision` column after the reference window, against that window."""

    def __init__(self, context: Context, last: dt.date) -> None:
        super().__init__(context)
        settings = context.config.monitor
        if not (settings.reference_from and settings.reference_to):
            raise Refused(
                "bad_config",
                "Monitoring scores.decision needs a reference window to compare with.",
                "Set monitor.reference_from and monitor.reference_to to dates that you regard as normal.",
            )
        self._reference = Window(settings.reference_from, settings.reference_to)
        self._start = settings.reference_to + dt.timedelta(days=1)
        if last < self._start:
            raise self.absent(last)
        self.rows_by_day = rows_by_day(context.engine, self._rows(Window(self._start, last)))

    def absent(self, day: dt.date) -> Exception:
        if day < self._start:
            return Refused("bad_dates", f"{day} is not after the reference window.", f"Start at {self._start}.")
        return TryLater("batch_not_ready", f"The scores have no rows of {day}.", "Run it again once they are there.")

    def _rows(self, window: Window, as_of: dt.date | None = None) -> Rows:
        """With labels as they were known on `as_of`, if it is given."""
        return self.context.population.history(window, labelled=as_of is not None, as_of=as_of, decided=True)

    def _count(self, days: list[dt.date], as_of: dt.date, labelled: bool) -> Cohorts:
        engine, known = self.context.engine, as_of if labelled else None
        baseline, grouping = self._baseline(known)
        rows = self._rows(Window(days[-1], days[0]), known)
        return count_cohorts(engine, rows, days, baseline, grouping, labelled, engine.repeats(rows.sql, "person") > 0)

    def _baseline(self, as_of: dt.date | None) -> tuple[Baseline, Grouping]:
        config, engine = self.context.config, self.context.engine
        rows = self._rows(self._reference, as_of)
        scored = bool(config.scores.score or config.scores.prediction)
        counted = rows if scored else rows.setting(score=0.0)
        counts = count(engine, counted, grouping_under(config)).counts
        if not counts.levels:
            raise Refused(
                "no_rows",
                "The reference window has no usable rows.",
                "Check monitor.reference_from and reference_to.",
            )
        counts = counts.oriented(config.scores.higher_is_better).pooled_under(config.groups.pool_under, labelled=False)
        shape = Baseline(groups=counts.grouping.groups, sign=counts.sign, edges=band_edges(counts) if scored else [])
        recurring = engine.repeats(rows.sql, "person") > 0
        as_one_night = rows.setting(day=self._start)
        reference = count_cohorts(engine, as_one_night, [self._start], shape, counts.grouping, True, recurring)
        return window_baseline(reference, config.seen_only), counts.grouping
