"""Erase: remove one person's rows everywhere, keep everyone else's verifiable, and keep them from coming back."""

import datetime as dt
import re
from collections.abc import Sequence

import polars as pl

from fairops.errors import Refused
from fairops.jobs.context import Confirm, Context, who
from fairops.jobs.retention import delete_removed, find_full_editions, find_traces, smooth_counts
from fairops.parquet_files import scan, sink
from fairops.results.nights import EraseResult
from fairops.sqltext import literal
from fairops.store.entries import Erased, Published, Stored, Totals
from fairops.store.erasure import erasure_key, token_of
from fairops.store.feed import repair_feed
from fairops.store.files import unique
from fairops.store.migration import migrate
from fairops.store.state import State
from fairops.warehouse.engines.engine import row_count
from fairops.warehouse.sources.request import NoRows, Window
from fairops.wording import format_count


def erase(
    context: Context,
    person: str,
    reason: str,
    by: str | None = None,
    allow_unknown: bool = False,
    dry_run: bool = False,
    confirm: Confirm | None = None,
) -> EraseResult:
    store, state = context.store, context.store.state
    if not (person and reason.strip()):
        raise Refused("bad_arguments", "An erasure needs a person and a reason.", "Give both, with --reason TEXT.")
    name = re.compile(rf"(?<!\w){re.escape(person)}(?!\w)")
    if name.search(reason):
        message = "The reason names the person, and the log keeps it for good."
        raise Refused("bad_arguments", message, "Nothing was erased. Refer to the request instead, as by its ticket.")
    token = token_of(erasure_key(store), person) if state.entries else None
    was_erased = any(erasure.token == token for erasure in state.erasures)
    entries_seen, theirs = len(state.entries), _their_rows(context, state, person)
    if token is None or not (theirs or was_erased or allow_unknown or _is_in_the_source(context, person)):
        raise Refused(
            "unknown_id",
            "No kept record has that person, and neither has the scores' source.",
            "Nothing was erased. Give the person as `fairops explain` shows them: 007 and 7 differ. "
            "If they may only be in the counts of an earlier fit, pass --allow-unknown.",
        )
    dates = sorted({entry.date for entry, _ in theirs})

    def has_their_nights(first: dt.date | None, last: dt.date | None) -> bool:
        return any((first or day) <= day <= (last or day) for day in dates)

    # Counts have no ids, so nobody can tell which of them hold this person. Any made since an earlier erasure do not.
    is_new = bool(theirs) or not was_erased
    traces = find_traces(context, state, lambda first, last: is_new, has_their_nights)
    rows = sum(len(ids) for _, ids in theirs)
    result: EraseResult = {
        "rows": rows,
        "batches": len(dates),
        "smoothed_versions": traces.versions,
        "dry_run": dry_run,
        "notes": [
            f"The reason in entry {number} of the log seems to name this person, and no entry can be changed."
            for number, entry in enumerate(state.entries, 1)
            if name.search(getattr(entry, "reason", None) or "")
        ],
        "plan": (
            f"This erases for good that person's {format_count(rows, 'row')} on "
            f"{format_count(len(dates), 'date')}, with their decisions in the feed; the exact counts of "
            f"{format_count(len(traces.versions), 'fit')} and of {format_count(len(traces.counts), 'monitoring run')}; "
            "and the full editions of audits and pages."
        ),
    }
    if dry_run:
        return result
    if confirm and is_new:
        confirm(result["plan"])
    migrate(store)
    made: list[Stored] = []

    def entry_for(state: State) -> Erased | None:
        found = theirs if len(state.entries) == entries_seen else _their_rows(context, state, person)
        if not (found or is_new):
            return None
        dates[:] = sorted({entry.date for entry, _ in found})
        traces = find_traces(context, state, lambda first, last: True, has_their_nights)
        replaced, totals = _without(context, state, found)
        replaced |= smooth_counts(context, state, traces.versions)
        made.extend(replaced.values())
        latest = max((entry.date for entry in state.kept_revisions()), default=dt.date.min)
        through = max(latest, context.config.today() - dt.timedelta(days=1))
        return Erased(
            token=token,
            through=through,
            by=who(by),
            reason=reason,
            replaced=replaced,
            removed=[*traces.counts, *(entry.tally.key for entry, _ in found if entry.tally)],
            totals=totals,
        )

    entry = store.log.append(entry_for)
    unused = [stored.key for stored in made if not (entry and stored in entry.replaced.values())]
    for key in (*unused, *find_full_editions(context, lambda first, last: True)):
        store.files.delete(key)
    # After a crash the same command comes here with no dates, so it looks at them all.
    for night in store.state.kept():
        if entry is None or night.date in dates:
            repair_feed(store, night.date)
    delete_removed(context)
    return result


def _their_rows(context: Context, state: State, person: str) -> list[tuple[Published, list[str]]]:
    """Return each kept record that has the person, with their ids in it."""
    found = []
    for entry in state.kept_revisions():
        context.progress(f"Looking through {entry.date}")
        record = scan(context.store.path(entry.record)).select("id", pl.col("person").cast(pl.String))
        if ids := record.filter(pl.coalesce("person", "id") == person).collect()["id"].to_list():
            found.append((entry, ids))
    return found


def _is_in_the_source(context: Context, person: str) -> bool:
    try:
        rows = context.population.read_history(Window(), labelled=False)
    except NoRows:
        return False
    except Refused as fault:
        fault.message = f"No kept record has that person, and the scores' source cannot be searched. {fault.message}"
        fault.remedy += " Or pass --allow-unknown, if you are sure of the person."
        raise
    return row_count(context.engine, rows.where(f"CAST(person AS VARCHAR) = {literal(person)}").sql) > 0


def _without(
    context: Context, state: State, theirs: Sequence[tuple[Published, list[str]]]
) -> tuple[dict[str, Stored], dict[str, Totals]]:
    """Store the records and lists of changes again without these ids. Both results are by the old file's key."""
    store, replaced, totals = context.store, {}, {}

    def rewrite(stored: Stored, ids: Sequence[str]) -> Stored:
        with store.files.staging() as folder:
            sink(scan(store.path(stored)).filter(~pl.col("id").is_in(ids)), folder / "rest").collect()
            return store.keep(f"{stored.key.rpartition('-')[0]}-{unique()}.parquet", folder / "rest")

    for entry, ids in theirs:
        replaced[entry.record.key] = rewrite(entry.record, ids)
        totals[entry.record.key] = _totals(scan(store.path(replaced[entry.record.key])))
    for entry in state.kept_revisions():
        # A list of changes also names those whom its revision took out.
        ids = [each for other, own in theirs if other.date == entry.date for each in own]
        if ids and entry.changed_ids:
            replaced[entry.changed_ids.key] = rewrite(entry.changed_ids, ids)
    return replaced, totals


def _totals(record: pl.LazyFrame) -> Totals:
    held = record.drop_nulls("held").group_by("held").len().sort("held").collect()
    return Totals(rows=record.select(pl.len()).collect().item(), held=dict(held.rows()))
