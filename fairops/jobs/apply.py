"""Apply: decide each date's batch with the version in force, and publish it."""

import datetime as dt
from dataclasses import dataclass

from fairops.errors import FairopsError, Refused, TryLater, listed
from fairops.jobs.arrival import is_undated, wait_if_stale
from fairops.jobs.context import Context
from fairops.jobs.dates import one_or_range, scheduled
from fairops.jobs.late_rows import log_late_rows
from fairops.jobs.publish import Moved, Night, Revision, publish
from fairops.jobs.shadow import against_live
from fairops.jobs.status import describe_late_rows
from fairops.store.entries import Published
from fairops.store.feed import feed_key, repair_feed
from fairops.store.state import State
from fairops.store.version import Version
from fairops.values import Result
from fairops.warehouse.batch import Batch, read_batch

_ATTEMPTS = 8
_DAYS_AHEAD = 180


@dataclass(frozen=True)
class Options:
    revise: bool = False
    version: int | None = None
    reason: str | None = None
    by: str | None = None
    shadow: int | None = None

    def __post_init__(self) -> None:
        if self.revise and not self.reason:
            raise Refused("bad_arguments", "--revise changes issued decisions.", "Say why, with --reason TEXT.")
        if self.version is not None and (self.shadow is not None or not self.revise):
            raise Refused(
                "bad_arguments",
                "--version only goes with --revise. Nights are decided by the version in force.",
                "Promote the version, or try it with --shadow V.",
            )


def apply(
    context: Context, day: dt.date | None, first: dt.date | None, last: dt.date | None, options: Options
) -> Result:
    """A range is atomic date by date, and stops at the first date that cannot be published."""
    first, last = one_or_range(day, first, last)
    days = [day] if day else scheduled(context.config.batches.schedule, first, last)
    if not days:
        message = f"batches.schedule has no date from {first} to {last}."
        raise Refused("bad_dates", message, "Widen the range, or name one date with --date.")
    if len(days) > 1 and not (context.config.batch_date or context.config.batches_have_own_place):
        raise Refused("bad_dates", "An undated source holds one batch.", "Use --date, or set scores.date.")
    batches: list[Result] = []
    for each in days:
        context.progress(f"Deciding {each}")
        try:
            batches.append(_apply_date(context, each, options))
        except FairopsError as error:
            if batches:
                error.remedy += f" The {len(batches)} earlier dates of the range are done; go on from {each}."
            raise
    if options.shadow is not None:
        return {"batches": batches, "late_rows": []}
    context.progress("Looking for late rows")
    log_late_rows(context, days)
    return {"batches": batches, "late_rows": describe_late_rows(context.store.log.state())}


def _apply_date(context: Context, day: dt.date, options: Options) -> Result:
    for _ in range(_ATTEMPTS):
        night = _night(context, day, options)
        if night.published and not night.shadow:
            repair_feed(context.store, day)
        batch = read_batch(context.population, day, needs_groups=not night.version.predictor.group_blind)
        _refuse_lost_dates(context, batch)
        _refuse_far_future(context, batch, day)
        _refuse_other_model(context, batch, night.version)
        wait_if_stale(context, batch.rows, day, night.stream)
        try:
            entry, status = publish(context, night, batch)
        except Moved:
            continue
        return _described(context, entry, night.version) | {"status": status}
    raise TryLater("store_busy", f"Other jobs keep changing {day}.", "Run it again when they have finished.")


def _night(context: Context, day: dt.date, options: Options) -> Night:
    state = context.store.log.state()
    if day < state.purged_before:
        message = f"Rows before {state.purged_before} were purged, so {day} cannot be decided or compared."
        raise Refused("purged", message, "Choose a later date.")
    published = state.batches[options.shadow].get(day)
    if options.version is not None and published is None:
        raise Refused("not_published", f"{day} has no published batch to revise.", "Run it without --version.")
    # Late rows join a night under the version that decided it.
    chosen = (options.shadow, options.version, published.version if published else None)
    number = next((number for number in chosen if number is not None), None)
    version = context.store.version(_in_force(state, day) if number is None else number)
    version.refuse_other_meaning(context.config)
    revision = Revision(options.by, options.reason) if options.revise else None
    return Night(day, version, published, options.shadow is not None, revision)


def _in_force(state: State, day: dt.date) -> int:
    if promotion := state.in_force(day):
        return promotion.version
    raise Refused("no_version", f"No version is in force on {day}.", "Run `fairops fit`, then `fairops promote V`.")


def _refuse_lost_dates(context: Context, batch: Batch) -> None:
    """A source that told its nights apart by date, and no longer does, would put them all in tonight's batch."""
    config, (source, *_) = context.config, batch.rows.read
    if not (config.batch_date and is_undated(context, batch.rows)):
        return
    earlier = (entry.read[0] for entry in context.store.log.state().live.values() if entry.read)
    if any(each.dated and each.source == source.source for each in earlier):
        raise Refused(
            "missing_column",
            f"{batch.rows.name} has no column {config.batch_date!r} (scores.date), which it had on earlier nights.",
            "Nothing was published. Restore the column. "
            "If all its rows are now always one night's batch, set batches.date = false.",
        )


def _refuse_far_future(context: Context, batch: Batch, day: dt.date) -> None:
    """No promotion can start before a published date, so a mistyped year would block them all."""
    latest = max(context.config.today(), context.store.log.state().next_date or dt.date.min)
    if is_undated(context, batch.rows) and (day - latest).days > _DAYS_AHEAD:
        message = f"{day} is more than {_DAYS_AHEAD} days ahead, and the rows carry no date that confirms it."
        raise Refused("bad_dates", message, "Check the year.")


def _refuse_other_model(context: Context, batch: Batch, version: Version) -> None:
    expected = version.data.model or ""
    if batch.models == {expected}:
        return
    if not context.config.scores.model:
        message = f"Version {version.version} is bound to the upstream model {expected!r}."
        raise Refused("other_model", message, "Set scores.model again, so that the batch can be checked.")
    raise Refused(
        "other_model",
        f"{batch.rows.name} has scores from model {listed(map(repr, sorted(batch.models - {expected})))}, "
        f"but version {version.version} was fitted {f'on {expected!r}' if expected else 'without scores.model'}.",
        "Nothing was published. Fit and promote a version on that model's scores, or rescore the batch.",
    )


def _described(context: Context, entry: Published, version: Version) -> Result:
    files = context.store.files
    facts = entry.model_dump(
        mode="json",
        include={"date", "version", "revision", "shadow", "rows", "accepted", "randomized", "changes", "read"},
    )
    return facts | {
        "held": sum(entry.held.values()),
        "held_by_reason": entry.held,
        "decisions": None if entry.shadow else files.location(feed_key(entry.date)),
        "record": files.location(entry.record.key),
        "changed_ids": files.location(entry.changed_ids.key) if entry.changed_ids else None,
        "observed_for": version.data.observed_for,
        **({"against_live": against_live(context, entry)} if entry.shadow else {}),
    }
