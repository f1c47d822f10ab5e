"""Decides each date's batch with the version in force, and publishes it. A shadow is compared with the live night."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from fairops.errors import FairopsError, Refused, TryLater
from fairops.jobs.apply.late_rows import log_late_rows
from fairops.jobs.apply.overridden import note_overtaken_overrides, survey_overrides
from fairops.jobs.apply.publish import Night, RevisionRequest, StateMoved, publish
from fairops.jobs.apply.waiting import is_undated, refuse_stale_batch
from fairops.jobs.context import Context
from fairops.jobs.dates import list_scheduled_dates, resolve_date_range
from fairops.jobs.status import describe_late_rows
from fairops.results.common import SourceReadInfo
from fairops.results.nights import (
    AgainstLive,
    ApplyResult,
    BatchInfo,
    BatchRecord,
    BatchStatus,
    ShadowCounts,
    ShadowGroup,
)
from fairops.sqltext import query
from fairops.store.entries import Published
from fairops.store.feed_files import add_feed, build_feed_key, repair_feed
from fairops.store.migration import migrate
from fairops.store.state import State
from fairops.store.tally import read_tally
from fairops.store.version import Version
from fairops.warehouse.batch import Batch, read_batch

_ATTEMPTS = 8  # to publish a date that other jobs keep changing
_MOST_NIGHTS_SKIPPED = 7
_MOST_DAYS_SEARCHED = 3_000


@dataclass(frozen=True)
class ApplyOptions:
    """The flags of `fairops apply`. Those that do not go together are refused."""

    revise: bool = False
    version: int | None = None
    reason: str | None = None
    by: str | None = None
    shadow: int | None = None
    confirm_date: bool = False
    keep_missing: bool = False

    def __post_init__(self) -> None:
        if self.revise and not self.reason:
            raise Refused("bad_arguments", "--revise changes issued decisions.", "Say why, with --reason TEXT.")
        if self.revise and self.keep_missing:
            message = "--revise replaces a night with what the source gives, and --keep-missing adds to it."
            raise Refused("bad_arguments", message, "Give one of them.")
        if self.version is not None and (self.shadow is not None or not self.revise):
            raise Refused(
                "bad_arguments",
                "--version only goes with --revise. Nights are decided by the version in force.",
                "Promote the version, or try it with --shadow V.",
            )


def apply(
    context: Context, day: dt.date | None, first: dt.date | None, last: dt.date | None, options: ApplyOptions
) -> ApplyResult:
    """Decide and publish one date, or each scheduled date of a range, and then look for late rows of earlier ones.

    A range is atomic date by date, and stops at the first date that cannot be published.
    """
    first, last = resolve_date_range(day, first, last)
    days = [day] if day else list_scheduled_dates(context.config.batches.schedule, first, last)
    if not days:
        message = f"batches.schedule has no date from {first} to {last}."
        raise Refused("bad_dates", message, "Widen the range, or name one date with --date.")
    if len(days) > 1 and not (context.config.batch_date or context.config.batches_have_own_place):
        raise Refused("bad_dates", "An undated source holds one batch.", "Use --date, or set scores.date.")
    migrate(context.store)
    batches: list[BatchInfo] = []
    for each in days:
        context.progress(f"Deciding {each}")
        try:
            batches.append(_apply_date(context, each, options))
        except FairopsError as error:
            if batches:
                error.remedy += f" The {len(batches)} earlier dates of the range are done; go on from {each}."
            raise
    if options.shadow is not None:
        return {"batches": batches, "late_rows": [], "notes": []}
    context.progress("Looking for late rows")
    store = context.store
    changed = [day for day, batch in zip(days, batches, strict=True) if batch["status"] != "unchanged"]
    nights = [store.state.live[day] for day in changed if day in store.state.live]
    notes = [note for night in nights for note in note_overtaken_overrides(store, night)]
    notes += log_late_rows(context, days)
    return {"batches": batches, "late_rows": describe_late_rows(context.store.state), "notes": notes}


def _apply_date(context: Context, day: dt.date, options: ApplyOptions) -> BatchInfo:
    """Read, check and publish one date's batch, starting again whenever another job gets in between."""
    for _ in range(_ATTEMPTS):
        night = _plan_night(context, day, options)
        if not night.shadow:
            if context.config.writes_feed:
                add_feed(context.store, day)
            repair_feed(context.store, day)
        batch = read_batch(context.population, day, needs_groups=not night.version.predictor.group_blind)
        _refuse_lost_dates(context, batch)
        _refuse_unlikely_date(context, batch, night, options.confirm_date)
        night.version.refuse_other_model(batch.models, batch.rows.name, "scores.model")
        refuse_stale_batch(context, batch.rows, day, night.stream)
        try:
            entry, status = publish(context, night, batch)
        except StateMoved:
            continue
        return _describe_batch(context, entry, night.version, status)
    raise TryLater("store_busy", f"Other jobs keep changing {day}.", "Run it again when they have finished.")


def _plan_night(context: Context, day: dt.date, options: ApplyOptions) -> Night:
    """Return what publishing this date means as the log stands: under which version, and as which revision."""
    state = context.store.state
    if day < state.purged_before:
        message = f"Rows before {state.purged_before} were purged, so {day} cannot be decided or compared."
        raise Refused("purged", message, "Choose a later date.")
    published = state.batches[options.shadow].get(day)
    if options.version is not None and published is None:
        raise Refused("not_published", f"{day} has no published batch to revise.", "Run it without --version.")
    version = context.store.load_own_version(_choose_version(state, day, published, options))
    version.refuse_other_meaning(context.config)
    if published and options.version is not None and options.version != published.version:
        state.refuse_rejected(version.version)
        was_promoted = any(each.entry.version == version.version for each in state.promotions)
        version.refuse_trivial(was_promoted, f"through `fairops promote {version.version} --allow-trivial` first")
    if options.shadow is None:
        last_revision = max((entry.revision for entry in state.list_revisions(day)), default=0)
    else:
        last_revision = published.revision if published else 0
    return Night(
        day=day,
        version=version,
        published=published,
        shadow=options.shadow is not None,
        revision=RevisionRequest(options.by, options.reason) if options.revise else None,
        next_revision=last_revision + 1,
        erasures=len(state.erasures),
        keep_missing=options.keep_missing,
    )


def _choose_version(state: State, day: dt.date, published: Published | None, options: ApplyOptions) -> int:
    """Return the number of the version that is to decide a date."""
    if options.shadow is not None:
        return options.shadow
    if options.version is not None:
        return options.version
    if published:
        return published.version  # late rows join a night under the version that decided it
    if promotion := state.find_in_force(day):
        return promotion.version
    raise Refused("no_version", f"No version is in force on {day}.", "Run `fairops fit`, then `fairops promote V`.")


def _refuse_lost_dates(context: Context, batch: Batch) -> None:
    """Refuse a source that had a date column on earlier nights and now lacks it.

    All its nights would otherwise be taken for tonight's batch.
    """
    config = context.config
    source = batch.rows.read[0]
    if not (config.batch_date and is_undated(context, batch.rows)):
        return
    earlier = (entry.read[0] for entry in context.store.state.live.values() if entry.read)
    if any(each.dated and each.source == source.source for each in earlier):
        raise Refused(
            "missing_column",
            f"{batch.rows.name} has no column {config.batch_date!r} (scores.date), which it had on earlier nights.",
            "Nothing was published. Restore the column. "
            "If all its rows are now always one night's batch, set batches.date = false.",
        )


def _refuse_unlikely_date(context: Context, batch: Batch, night: Night, confirmed: bool) -> None:
    """Refuse to publish undated rows under a date that is in the future, or old and long after the last night.

    A night published ahead of its time holds up promotions, and hides the alerts of the nights before it.
    """
    if night.published or confirmed or not is_undated(context, batch.rows):
        return
    schedule = context.config.batches.schedule
    today = context.config.today()
    state = context.store.state
    is_ahead = night.day > today and any(_list_scheduled_between(schedule, today, night.day))
    last = max(state.live, default=None)
    is_recent = night.day > today - dt.timedelta(_MOST_NIGHTS_SKIPPED)
    skips_nights = (
        last and not is_recent and len(_list_scheduled_between(schedule, last, night.day)) > _MOST_NIGHTS_SKIPPED
    )
    if is_ahead or skips_nights:
        cause = "is in the future" if is_ahead else f"is long after the last published night, {last}"
        raise Refused(
            "bad_dates",
            f"{night.day} {cause}, and the rows carry no date that confirms it.",
            "Nothing was published. Check the date. If it is right, pass --confirm-date.",
        )


def _list_scheduled_between(schedule: str, after: dt.date, before: dt.date) -> list[dt.date]:
    """Return the scheduled dates strictly between two dates, looking no further than _MOST_DAYS_SEARCHED."""
    days = min((before - after).days - 1, _MOST_DAYS_SEARCHED)
    return list_scheduled_dates(schedule, after + dt.timedelta(1), after + dt.timedelta(days)) if days > 0 else []


def _describe_batch(context: Context, entry: Published, version: Version, status: BatchStatus) -> BatchInfo:
    """Return a published batch's totals and files and, for a shadow, how it compares with the live night."""
    files, tally = context.store.files, read_tally(context.store, entry)
    batch: BatchRecord = {
        "date": str(entry.date),
        "revision": entry.revision,
        "version": entry.version,
        "shadow": entry.shadow,
        "rows": entry.rows,
        "changes": entry.changes,
        "read": [source.dump_as(SourceReadInfo) for source in entry.read],
        "accepted": tally.accepted,
        "randomized": tally.randomized,
        "held": sum(entry.held.values()),
        "held_by_reason": entry.held,
        "decisions": files.locate(build_feed_key(entry.date))
        if context.store.state.has_feed(entry.date) and not entry.shadow
        else None,
        "record": files.locate(entry.record.key),
        "changed_ids": files.locate(entry.changed_ids.key) if entry.changed_ids else None,
        "observed_for": version.data.observed_for,
    }
    if entry.shadow:
        batch["against_live"] = _compare_with_live(context, entry)
    elif entry.date in context.store.state.overrides:
        batch["overridden"] = survey_overrides(context.store, entry).rows
    return {**batch, "status": status}


def _compare_with_live(context: Context, shadow: Published) -> AgainstLive | None:
    """Return who would gain and lose under the shadow, by group. None if its date has no live decisions."""
    live = context.store.state.live.get(shadow.date)
    if live is None:
        return None
    shadow_rows = context.read_records([shadow], shadow.columns)
    live_rows = context.read_records([live], shadow.columns)
    groups = ", ".join(f"shadow.{name}" for name in shadow_rows.group_columns)
    counts = context.engine.query(query("decide/shadow", shadow=shadow_rows.sql, live=live_rows.sql, groups=groups))
    by_group: list[ShadowGroup] = []
    for row in counts.sort(shadow_rows.group_columns).iter_slices(1):
        values = row.select(shadow_rows.group_columns).row(0)
        group = {name: value or None for name, value in zip(shadow.columns, values, strict=True)}
        by_group.append({"group": group, **_sum_shadow_counts(row)})
    return {"live_version": live.version, **_sum_shadow_counts(counts), "groups": by_group}


def _sum_shadow_counts(counts: pl.DataFrame) -> ShadowCounts:
    """Return the totals of these rows of the comparison."""
    return {
        "compared": int(counts["compared"].sum()),
        "same": int(counts["same"].sum()),
        "gain": int(counts["gain"].sum()),
        "lose": int(counts["lose"].sum()),
        "held_by_either": int(counts["held_by_either"].sum()),
    }
