"""The two kinds of nights that can be monitored: published records, and decisions made elsewhere."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress

from fairops.core.drift.cohorts import build_empty_baseline, build_window_baseline
from fairops.core.drift.history import MOST_NIGHTS, History
from fairops.core.drift.shares import Reference
from fairops.core.groups import fold
from fairops.errors import FairopsError, Refused, TryLater
from fairops.jobs.context import Context
from fairops.jobs.fit.aggregate import load_counts
from fairops.jobs.fit.baseline import build_baseline
from fairops.jobs.fit.estimated import estimate_groups
from fairops.jobs.monitor.observe import BatchIdentity, Observer, ReferenceData
from fairops.sqltext import literal, literals
from fairops.store.entries import list_parts
from fairops.store.monitoring_files import read_history
from fairops.values import compute_digest
from fairops.warehouse.columns.answers import Answers
from fairops.warehouse.counts.for_fits import build_cell_grouping_maker, build_grouping_maker, count_scores
from fairops.warehouse.counts.for_monitoring import (
    count_cohorts,
    count_rows_by_day,
    find_last_report_dates,
    measure_design_effects,
)
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.request import NoRows, Window


class PublishedNights(Observer):
    """Observes the batches that fairops has published, or with `shadow`, those of one shadow version."""

    def __init__(self, context: Context, shadow: int | None, last: dt.date) -> None:
        self._shadow = shadow
        self._batches = {entry.date: entry for entry in context.store.state.list_kept_batches(shadow)}
        self._references: dict[int, ReferenceData] = {}
        super().__init__(context, {day: entry.rows for day, entry in self._batches.items()}, last)

    def build_absence_error(self, day: dt.date) -> Exception:
        """Return the error for a date that has been purged, or has not been published."""
        if day < self.context.store.state.purged_before:
            return Refused("purged", f"The rows of {day} were purged.", "Its stored checks remain: use --replay.")
        shadow = f" --shadow {self._shadow}" if self._shadow else ""
        return TryLater(
            "not_published",
            f"{day} has no published batch.",
            f"Run `fairops apply --date {day}{shadow}` first.",
        )

    def get_version(self, day: dt.date) -> int:
        """Return the version that decided this date's batch."""
        return self._batches[day].version

    def load_reference(self, day: dt.date, as_of: dt.date, labelled: bool) -> ReferenceData:
        """Return the baseline and history of the version that decided this date. Each version is loaded once."""
        number = self.get_version(day)
        store = self.context.store
        if labelled:
            self._refuse_changed_outcome(number)
        if number not in self._references:
            entry = store.state.get_fit_entry(number)
            version = store.load_version(number)
            history = read_history(store.fetch_path(entry.history)) if entry.history else History(None, {}, [])
            baseline = build_baseline(version, load_counts(self.context, entry.counts), history.held_by_group)
            config = self.context.config
            estimated = baseline.estimated or bool(config.groups.probabilities)
            reference = Reference(baseline.but(accepted_only=config.accepted_only, estimated=estimated))
            digest = f"{number} {entry.counts.sha256}"
            if config.groups.probabilities:
                digest += f" {compute_digest(config.groups.as_dict())[:8]}"
            self._references[number] = ReferenceData(reference, version.predictor.grouping, history, digest, digest)
        return self._references[number]

    def identify_batch(self, day: dt.date) -> BatchIdentity:
        """Return the key of the date's record. A record never changes, but groups that are joined to it can."""
        batch = self._batches[day]
        overrides = self.context.list_overrides([batch]).get(day) if self.context.config.accepted_only else None
        return BatchIdentity(
            " ".join(part.key for part in list_parts(batch.record)),
            not self._are_groups_joined_later(day),
            overrides.key if overrides else None,
        )

    def select_rows(self, days: Sequence[dt.date]) -> Rows:
        """Return the recorded decisions of these dates, with their groups."""
        columns = self.context.store.load_version(self.get_version(days[0])).predictor.grouping.columns
        rows = self.context.read_records([self._batches[day] for day in days], columns)
        if self._are_groups_joined_later(days[0]):
            rows = self.context.population.with_groups(rows, required=False)
        if self.context.population.proxy:
            self.context.store.load_version(self.get_version(days[0])).refuse_other_meaning(self.context.config)
        return self.context.with_probabilities(rows, [self._batches[day] for day in days])

    def add_labels(
        self, rows: Rows, days: Sequence[dt.date], as_of: dt.date, clustered: bool
    ) -> tuple[Rows | None, dict[dt.date, dt.date]]:
        """Return the rows joined to their outcomes, and the date of each night's last label if outcomes are dated."""
        dated = self.context.config.require_outcomes().known_on is not None
        carried = ["day", "score", "weight", "decision"]
        if clustered:
            carried.append("person")
        if dated:
            carried.append("known_on")
        batches = [self._batches[day] for day in days]
        if self.context.config.accepted_only and self.context.list_overrides(batches):
            # Where a person decided otherwise, an outcome or its absence says nothing of the rule or of coverage.
            rows = self.context.with_overrides(rows, batches).where("override IS NULL OR override = decision")
        window = Window(days[0], days[-1])
        read_once = not (clustered or dated)
        try:
            rows = self.context.population.with_outcomes(rows, window, as_of, carried, read_once)
        except NoRows:
            return None, {}
        return rows, find_last_report_dates(self.context.engine, rows) if dated else {}

    def _are_groups_joined_later(self, day: dt.date) -> bool:
        """Return whether this date's groups must be joined from their own source.

        A group-blind rule can decide before anyone's protected values are known.
        """
        config = self.context.config
        predictor = self.context.store.load_version(self.get_version(day)).predictor
        return (
            predictor.group_blind
            and config.groups.has_own_source
            and predictor.grouping.columns == config.scores.groups
        )

    def _refuse_changed_outcome(self, number: int) -> None:
        """Raise if a value that was favorable when this version was fitted is no longer configured as favorable."""
        fitted = self.context.store.load_version(number).data
        outcomes = self.context.config.require_outcomes()
        then = Answers.of_outcomes(outcomes.but(favorable=fitted.favorable))
        now = Answers.of_outcomes(outcomes)
        # A new word for a good outcome may join the list, as when loans start to be prepaid.
        if fold(fitted.label) == fold(outcomes.label) and not then.yes_words <= now.yes_words:
            raise Refused(
                "meaning_changed",
                f"Version {number} was fitted with outcomes.favorable = {fitted.favorable!r}, "
                f"but the configuration says {outcomes.favorable!r}.",
                "Restore the setting.",
            )


class OwnDecisions(Observer):
    """Observes decisions made elsewhere: the `decision` column after the reference window, against that window."""

    def __init__(self, context: Context, last: dt.date) -> None:
        self.context = context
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
            raise self.build_absence_error(last)
        self._references: dict[dt.date | None, ReferenceData] = {}  # by the date of its labels; None without them
        self._settings = compute_digest(context.config.model_dump(mode="json", include={"scores", "groups"}))
        super().__init__(
            context, count_rows_by_day(context.engine, self._select_window(Window(self._start, last))), last
        )

    def build_absence_error(self, day: dt.date) -> Exception:
        """Return the error for a date that is not after the reference window, or has no rows yet."""
        if day < self._start:
            return Refused("bad_dates", f"{day} is not after the reference window.", f"Start at {self._start}.")
        return TryLater("batch_not_ready", f"The scores have no rows of {day}.", "Run it again once they are there.")

    def get_version(self, day: dt.date) -> None:
        """Return None, because no version made these decisions."""
        return

    def load_reference(self, day: dt.date, as_of: dt.date, labelled: bool) -> ReferenceData:
        """Return the counts of the reference window, with its outcomes if they can be read."""
        outcomes = self.context.config.outcomes
        if labelled:
            return self._load_reference_as_of(as_of if outcomes and outcomes.known_on else dt.date.max)
        # The reference's outcomes serve a projection, which is worth having but must not stop a check.
        if outcomes:
            with suppress(FairopsError):
                return self.load_reference(day, as_of, labelled=True)
        return self._load_reference_as_of(None)

    def identify_batch(self, day: dt.date) -> BatchIdentity:
        """Return a name made of the settings, the date and its row count. The user's source can change under it."""
        return BatchIdentity(f"{self._settings} {day} {self.rows_by_day[day]}", is_immutable=False)

    def select_rows(self, days: Sequence[dt.date]) -> Rows:
        """Return the rows of these dates from the scores source."""
        return self._select_window(Window(days[0], days[-1])).where(f"day IN ({literals(days)})")

    def add_labels(
        self, rows: Rows, days: Sequence[dt.date], as_of: dt.date, clustered: bool
    ) -> tuple[Rows | None, dict[dt.date, dt.date]]:
        """Return the rows of these dates read again with their labels, which count as known only on `as_of`."""
        labelled = self._select_window(Window(days[0], days[-1]), as_of).where(f"day IN ({literals(days)})")
        return labelled, dict.fromkeys(days, as_of)

    def _select_window(self, window: Window, as_of: dt.date | None = None) -> Rows:
        """Return the decided rows of a window, with labels as they were known on `as_of` if that is given."""
        return self.context.population.read_history(
            window, labelled=as_of is not None, as_of=as_of, decided=True, still_arriving=True
        )

    def _load_reference_as_of(self, as_of: dt.date | None) -> ReferenceData:
        """Return the reference with its labels as of this date, or without labels for None.

        Of those with labels, only the latest that was asked for is kept.
        """
        if as_of not in self._references:
            self._references = {key: each for key, each in self._references.items() if key is None}
            self._references[as_of] = self._count_reference(as_of)
        return self._references[as_of]

    def _count_reference(self, as_of: dt.date | None) -> ReferenceData:
        """Count the reference window: as a whole for its baseline, and night by night for its history."""
        config = self.context.config
        engine = self.context.engine
        rows = self._select_window(self._reference, as_of)
        scored = bool(config.scores.score or config.scores.prediction)
        proxy = self.context.population.proxy
        counted_rows = rows if scored else rows.with_constants(score=0.0)
        make_grouping = build_cell_grouping_maker(config) if proxy else build_grouping_maker(config)
        counts = count_scores(engine, counted_rows, make_grouping).counts
        if not counts.levels:
            raise Refused(
                "no_rows",
                "The reference window has no usable rows.",
                "Check monitor.reference_from and reference_to.",
            )
        counts = counts.with_direction(config.scores.higher_is_better)
        recurring = engine.count_repeats(rows.sql, "person") > 0
        estimator = None
        if proxy:
            counts, learned = estimate_groups(self.context, proxy, counted_rows, counts, recurring)
            estimator = learned.estimator
        else:
            counts = counts.pool_small_groups(config.groups.pool_under, labelled=False)
        bands = build_empty_baseline(counts, scored).but(estimated=proxy is not None)
        grouping = counts.grouping

        as_one_night = rows.with_constants(day=self._start)
        whole = count_cohorts(engine, as_one_night, [self._start], bands, grouping, True, estimator)
        whole = whole.with_effects(
            measure_design_effects(engine, as_one_night, [self._start], grouping, True, recurring)
        )
        reference = Reference(build_window_baseline(whole, config.accepted_only))

        sizes = count_rows_by_day(engine, rows)
        days = list(sizes)[::-1][: min(MOST_NIGHTS, bands.most_nights)]
        rows = rows.where(f"day >= {literal(days[-1])}")
        nights = count_cohorts(engine, rows, days, bands, grouping, True, estimator)
        nights = nights.with_effects(measure_design_effects(engine, rows, days, grouping, True, recurring=False))
        history = History.of(nights, reference.compute_shares(nights), sizes)
        return ReferenceData(
            reference, grouping, history, compute_digest(bands.as_dict()), compute_digest(reference.baseline.as_dict())
        )
