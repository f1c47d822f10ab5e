"""The `purge` job: erases everything that describes the people of old dates. Digests and sizes stay in the log."""

import datetime as dt
from collections.abc import Sequence

from fairops.errors import Refused
from fairops.jobs.context import Confirm, Context, identify_user
from fairops.jobs.deliver.tables import note_former_tables
from fairops.jobs.retention import (
    Traces,
    delete_removed,
    find_full_editions,
    find_traces,
    list_unused_keys,
    smooth_counts,
)
from fairops.results.nights import PurgeResult
from fairops.store.entries import Published, Purged, Stored
from fairops.store.migration import migrate
from fairops.store.state import State
from fairops.wording import format_count


def purge(
    context: Context,
    before: dt.date,
    by: str | None = None,
    reason: str | None = None,
    allow_immature: bool = False,
    dry_run: bool = False,
    confirm: Confirm | None = None,
) -> PurgeResult:
    """Erase the records of all dates before `before`, and smooth or delete the counts and reports that describe them.

    Dates whose outcomes are not final yet need `allow_immature`.
    """
    store, state = context.store, context.store.state
    today = context.config.today()
    if before > today:
        message = f"--before {before} is in the future, and would erase decisions that are still in use."
        raise Refused("bad_dates", message, f"Nothing was erased. Check the year: the latest date allowed is {today}.")

    def is_old(first: dt.date | None, last: dt.date | None) -> bool:
        return first is None or first < before

    def list_old_batches(state: State) -> list[Published]:
        return [entry for entry in state.list_kept_revisions() if entry.date < before]

    nights = [entry for entry in state.list_kept_batches() if entry.date < before]
    if not allow_immature:
        _refuse_immature(context, nights)
    traces = find_traces(context, state, in_history=is_old, in_nights=is_old)
    result: PurgeResult = {
        "before": str(before),
        "batches": len(nights),
        "rows": sum(entry.rows for entry in nights),
        "first_date": str(nights[0].date) if nights else None,
        "last_date": str(nights[-1].date) if nights else None,
        "smoothed_versions": traces.versions,
        "dry_run": dry_run,
        "plan": _describe_plan(nights, traces),
        "files": 0,
        "notes": note_former_tables(context.config, state),
    }
    if dry_run:
        return result
    if confirm and (list_old_batches(state) or traces.versions or traces.counts):
        confirm(result["plan"])
    migrate(store)
    written: list[Stored] = []

    def build_entry(state: State) -> Purged | None:
        found = find_traces(context, state, is_old, is_old)
        days = [entry.date for entry in list_old_batches(state)]
        if not (days or found.versions or found.counts):
            return None
        replaced = smooth_counts(context, state, found.versions)
        written.extend(replaced.values())
        # Purged dates can never be decided, so dates that were never published stay open.
        closed = max(days) + dt.timedelta(days=1) if days else state.purged_before
        return Purged(
            before=closed, asked=before, by=identify_user(by), reason=reason, replaced=replaced, removed=found.counts
        )

    # Logged first: after a crash the rows are unreachable, and the same command finishes erasing them.
    entry = store.log.append(build_entry)
    unused = list_unused_keys(written, entry)
    editions = find_full_editions(context, is_old)
    for key in (*unused, *editions):
        store.files.delete(key)
    return {**result, "files": delete_removed(context) + len(editions)}


def _refuse_immature(context: Context, nights: Sequence[Published]) -> None:
    """Refuse to purge nights whose outcomes are not final yet."""
    matured_by = context.config.find_last_mature_date()
    if young := [entry for entry in nights if entry.date > matured_by]:
        raise Refused(
            "immature",
            f"{len(young):,} of those batches, from {young[0].date}, have outcomes that are not final yet, "
            "so no audit or monitoring could ever judge their decisions.",
            f"Nothing was erased. Use --before {young[0].date}, or pass --allow-immature.",
        )


def _describe_plan(nights: Sequence[Published], traces: Traces) -> str:
    """Return the sentence that tells a user what is about to be destroyed."""
    rows = format_count(sum(entry.rows for entry in nights), "row")
    dates = f", {nights[0].date} to {nights[-1].date}" if nights else ""
    return (
        f"This erases for good the {rows} of {format_count(len(nights), 'batch', 'batches')}{dates}, "
        "with their feed, earlier revisions and shadows; the exact counts of "
        f"{format_count(len(traces.versions), 'fit')} and of {format_count(len(traces.counts), 'monitoring run')}; "
        "and the full editions of audits, searches and pages that may describe those people."
    )
