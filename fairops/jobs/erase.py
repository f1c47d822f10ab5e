"""The `erase` job: removes one person's rows everywhere, and keeps them from coming back.

Everyone else's rows stay verifiable.
"""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from fairops.errors import Refused
from fairops.jobs.context import Confirm, Context, identify_user
from fairops.jobs.deliver.tables import note_former_tables
from fairops.jobs.retention import (
    MayInclude,
    Traces,
    delete_removed,
    find_full_editions,
    find_traces,
    list_unused_keys,
    smooth_counts,
)
from fairops.parquet_files import scan, sink
from fairops.results.nights import EraseResult
from fairops.sqltext import literal
from fairops.store.entries import Erased, Published, Stored, StoredTable, Totals, list_parts
from fairops.store.erasure import compute_token, derive_erasure_key
from fairops.store.feed_files import repair_feed
from fairops.store.files import make_random_name
from fairops.store.migration import migrate
from fairops.store.override_files import keep_overrides_without, list_overridden_ids, read_overrides
from fairops.store.records import scan_record
from fairops.store.state import State
from fairops.store.store import FOLDERS_OF_NIGHTS, Store
from fairops.warehouse.engines.engine import count_rows
from fairops.warehouse.sources.request import NoRows, Window
from fairops.wording import format_count, list_briefly


@dataclass(frozen=True)
class _Match:
    """A kept record that has the person, and the ids of their rows in it."""

    entry: Published
    ids: list[str]


@dataclass(frozen=True)
class _Erasure:
    """Whom to erase and why, with what a first search of the store found."""

    person: str
    token: int  # a keyed hash of the person, which the log keeps instead of their id
    reason: str
    by: str | None
    matches: list[_Match]
    entries_seen: int  # how long the log was at that search
    is_new: bool  # False if they were erased before, and no record has had them since


def erase(
    context: Context,
    person: str,
    reason: str,
    by: str | None = None,
    allow_unknown: bool = False,
    dry_run: bool = False,
    confirm: Confirm | None = None,
) -> EraseResult:
    """Erase a person from the records and the feed, and smooth or delete the counts and reports that may describe them.

    Running it again finishes an erasure that a crash cut short.
    """
    store, state = context.store, context.store.state
    _refuse_bad_arguments(person, reason)
    erasure = _prepare_erasure(context, person, reason, by, allow_unknown)
    dates = _list_dates(erasure.matches)
    # Counts have no ids, so nobody can tell which of them hold this person. Any made since an earlier erasure do not.
    traces = find_traces(context, state, lambda first, last: erasure.is_new, _make_date_test(dates))
    rows = sum(len(match.ids) for match in erasure.matches)
    result: EraseResult = {
        "rows": rows,
        "batches": len(dates),
        "smoothed_versions": traces.versions,
        "dry_run": dry_run,
        "notes": [*_note_mentions(store, erasure), *note_former_tables(context.config, state)],
        "plan": _describe_plan(rows, len(dates), traces),
    }
    if dry_run:
        return result
    if confirm and erasure.is_new:
        confirm(result["plan"])

    migrate(store)
    entry, erased_dates, written = _commit_erasure(context, erasure)
    for key in (*list_unused_keys(written, entry), *find_full_editions(context, lambda first, last: True)):
        store.files.delete(key)
    # After a crash the same command comes here with no dates, so it looks at them all.
    for night in store.state.list_kept_batches():
        if entry is None or night.date in erased_dates:
            repair_feed(store, night.date)
    delete_removed(context)
    return result


def _refuse_bad_arguments(person: str, reason: str) -> None:
    """Refuse an empty person or reason, and a reason that names the person."""
    if not (person and reason.strip()):
        raise Refused("bad_arguments", "An erasure needs a person and a reason.", "Give both, with --reason TEXT.")
    if _is_named_in(reason, person):
        message = "The reason names the person, and the log keeps it for good."
        raise Refused("bad_arguments", message, "Nothing was erased. Refer to the request instead, as by its ticket.")


def _is_named_in(text: str, person: str) -> bool:
    """Return whether the text has the person's id as a whole word."""
    return re.search(rf"(?<!\w){re.escape(person)}(?!\w)", text) is not None


def _note_mentions(store: Store, erasure: _Erasure) -> Iterator[str]:
    """Yield a note on each reason that names the person and stays, because it belongs to something else."""
    person, state = erasure.person, store.state
    for number, entry in enumerate(state.entries, 1):
        if _is_named_in(getattr(entry, "reason", None) or "", person):
            yield f"The reason in entry {number} of the log seems to name this person, and no entry can be changed."
    for day in sorted(day for day in state.overrides if day >= state.purged_before):
        own = {row_id for match in erasure.matches if match.entry.date == day for row_id in match.ids}
        others = read_overrides(store, day, [each for each in list_overridden_ids(store, day) if each not in own])
        if ids := sorted({each.id for each in others if _is_named_in(f"{each.reason} {each.notice or ''}", person)}):
            yield (
                f"On {day}, the override of {list_briefly(ids)} has a reason that seems to name this person. "
                "It stays until that date is purged."
            )


def _prepare_erasure(context: Context, person: str, reason: str, by: str | None, allow_unknown: bool) -> _Erasure:
    """Search the store for the person. Unless `allow_unknown`, refuse one whom neither it nor the source knows."""
    state = context.store.state
    token = compute_token(derive_erasure_key(context.store), person) if state.entries else None
    was_erased = any(erasure.token == token for erasure in state.erasures)
    entries_seen = len(state.entries)
    matches = _search_records(context, state, person)
    if token is None or not (matches or was_erased or allow_unknown or _is_in_the_source(context, person)):
        raise Refused(
            "unknown_id",
            "No kept record has that person, and neither has the scores' source.",
            "Nothing was erased. Give the person as `fairops explain` shows them: 007 and 7 differ. "
            "If they may only be in the counts of an earlier fit, pass --allow-unknown.",
        )
    return _Erasure(person, token, reason, by, matches, entries_seen, is_new=bool(matches) or not was_erased)


def _describe_plan(rows: int, dates: int, traces: Traces) -> str:
    """Return the sentence that tells a user what is about to be destroyed."""
    return (
        f"This erases for good that person's {format_count(rows, 'row')} on "
        f"{format_count(dates, 'date')}, with their decisions in the feed; the exact counts of "
        f"{format_count(len(traces.versions), 'fit')} and of {format_count(len(traces.counts), 'monitoring run')}; "
        "and the full editions of audits, searches and pages."
    )


def _commit_erasure(context: Context, erasure: _Erasure) -> tuple[Erased | None, list[dt.date], list[Stored]]:
    """Write the files that replace those with the person in them, and commit the entry that says so.

    Return the entry, or None if nothing was left to erase; the dates that had the person; and every file written, also
    by attempts that lost to another job.
    """
    dates: list[dt.date] = []
    written: list[Stored] = []

    def build_entry(state: State) -> Erased | None:
        nonlocal dates
        matches = erasure.matches
        if len(state.entries) != erasure.entries_seen:
            matches = _search_records(context, state, erasure.person)
        if not (matches or erasure.is_new):
            return None
        dates = _list_dates(matches)
        traces = find_traces(context, state, lambda first, last: True, _make_date_test(dates))
        unfinished = _find_unfinished_files(context, state)
        replaced, totals = _rewrite_records(context, state, matches)
        replaced |= _rewrite_overrides(context, state, matches)
        replaced |= smooth_counts(context, state, traces.versions)
        written.extend(replaced.values())
        latest = max((entry.date for entry in state.list_kept_revisions()), default=dt.date.min)
        through = max(latest, context.config.today() - dt.timedelta(days=1))
        return Erased(
            token=erasure.token,
            through=through,
            by=identify_user(erasure.by),
            reason=erasure.reason,
            replaced=replaced,
            removed=[*traces.counts, *unfinished, *(match.entry.tally.key for match in matches if match.entry.tally)],
            totals=totals,
        )

    entry = context.store.log.append(build_entry)
    return entry, dates, written


def _list_dates(matches: Sequence[_Match]) -> list[dt.date]:
    return sorted({match.entry.date for match in matches})


def _make_date_test(dates: Sequence[dt.date]) -> MayInclude:
    """Return a test of whether a range of dates has any of these."""

    def includes_a_date(first: dt.date | None, last: dt.date | None) -> bool:
        return any((first or dt.date.min) <= day <= (last or dt.date.max) for day in dates)

    return includes_a_date


def _search_records(context: Context, state: State, person: str) -> list[_Match]:
    """Return each kept record that has the person, with their ids in it."""
    matches = []
    for entry in state.list_kept_revisions():
        context.progress(f"Looking through {entry.date}")
        record = scan_record(context.store, entry).select("id", pl.col("person").cast(pl.String))
        if ids := record.filter(pl.coalesce("person", "id") == person).collect()["id"].to_list():
            matches.append(_Match(entry, ids))
    return matches


def _is_in_the_source(context: Context, person: str) -> bool:
    """Return whether the scores' source has a row of the person, on any date."""
    try:
        rows = context.population.read_history(Window(), labelled=False)
    except NoRows:
        return False
    except Refused as fault:
        fault.message = f"No kept record has that person, and the scores' source cannot be searched. {fault.message}"
        fault.remedy += " Or pass --allow-unknown, if you are sure of the person."
        raise
    return count_rows(context.engine, rows.where(f"CAST(person AS VARCHAR) = {literal(person)}").sql) > 0


def _rewrite_records(
    context: Context, state: State, matches: Sequence[_Match]
) -> tuple[dict[str, Stored], dict[str, Totals]]:
    """Store the records, lists of changes and probabilities again, without the person's rows.

    Return the new files and the new records' totals, both by the old file's key.
    """
    store = context.store
    replaced: dict[str, Stored] = {}
    totals: dict[str, Totals] = {}

    def rewrite(table: StoredTable, ids: Sequence[str]) -> dict[str, Stored]:
        """Store again each of a table's files that has any of the ids, and return the new files by the old keys."""
        rewritten = {}
        for part in list_parts(table):
            rows = scan(store.fetch_path(part))
            if rows.select(pl.col("id").is_in(ids).any()).collect().item():
                with store.files.make_staging_folder() as folder:
                    sink(rows.filter(~pl.col("id").is_in(ids)), folder / "rest").collect()
                    key = f"{part.key.rpartition('-')[0]}-{make_random_name()}.parquet"
                    rewritten[part.key] = store.keep(key, folder / "rest")
        return rewritten

    for match in matches:
        parts = rewrite(match.entry.record, match.ids)
        replaced |= parts
        rest = scan_record(store, match.entry).filter(~pl.col("id").is_in(match.ids))
        totals |= dict.fromkeys(parts, _count_totals(rest))
    for entry in state.list_kept_revisions():
        # A list of changes also names those whom its revision took out.
        ids = [row_id for match in matches if match.entry.date == entry.date for row_id in match.ids]
        for table in (entry.changed_ids, entry.probabilities):
            if ids and table:
                replaced |= rewrite(table, ids)
    return replaced, totals


def _rewrite_overrides(context: Context, state: State, matches: Sequence[_Match]) -> dict[str, Stored]:
    """Store again each file of overrides that has the person's rows, and return the new files by the old keys."""
    replaced = {}
    for day in _list_dates(matches):
        ids = [row_id for match in matches if match.entry.date == day for row_id in match.ids]
        for stored in state.list_override_files(day):
            if rest := keep_overrides_without(context.store, day, stored, ids):
                replaced[stored.key] = rest
    return replaced


def _find_unfinished_files(context: Context, state: State) -> list[str]:
    """Return the files of nights and overrides that no entry names, as a job leaves them if it is killed.

    A job that is still under way loses nothing: the erasure takes its entry's number, and it writes its files again.
    """
    logged = {stored.key for stored in state.list_kept_files()}
    return [key for area in FOLDERS_OF_NIGHTS for key in context.store.files.list_keys(area) if key not in logged]


def _count_totals(record: pl.LazyFrame) -> Totals:
    """Return how many rows a record has, and how many are held for each reason."""
    held = record.drop_nulls("held").group_by("held").len().sort("held").collect()
    return Totals(rows=record.select(pl.len()).collect().item(), held=dict(held.rows()))
