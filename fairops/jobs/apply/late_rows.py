"""Finds rows that reached the source after their date was published."""

import datetime as dt
from collections.abc import Sequence

from fairops.errors import FairopsError
from fairops.jobs.context import Context
from fairops.sqltext import literal, query
from fairops.store.entries import LateRowsFound, Published
from fairops.store.state import State
from fairops.warehouse.opening import open_columns
from fairops.warehouse.rows import NO_DAY, is_in_window
from fairops.warehouse.sources.request import NoRows, Window
from fairops.wording import list_briefly

_BATCHES_LOOKED_AT = 7  # so that a night costs the same after a week as after a year
_MOST_ROWS_ALWAYS_COMPARED = 100_000


def log_late_rows(context: Context, applied: Sequence[dt.date]) -> list[str]:
    """Log what has changed about the late rows of the batches before those just applied. Return any faults met."""
    config, log = context.config, context.store.log
    if not (config.batch_date or config.batches_have_own_place):
        return []
    faults = []
    earlier = [entry for entry in log.get_state().list_kept_batches() if entry.date < applied[0]][-_BATCHES_LOOKED_AT:]
    late_rows = dict.fromkeys(applied, 0)
    changed = [entry for entry in earlier if _may_have_changed(context, entry)]
    for entries in _group_by_source(context, changed):
        try:
            late_rows |= _count_late_rows(context, entries)
        except NoRows:
            pass  # a source need not keep old batches
        except FairopsError as error:  # tonight is published, so it must not fail for another date's rows
            faults.append(
                f"Late rows of {list_briefly(entry.date for entry in entries)} may have been missed. {error.message}"
            )
    revisions = {entry.date: entry.revision for entry in earlier}

    def build_entry(state: State) -> LateRowsFound | None:
        updates = {
            day: rows
            for day, rows in late_rows.items()
            if state.late_rows.get(day, 0) != rows and (not rows or state.live[day].revision == revisions[day])
        }
        return LateRowsFound(rows=updates) if updates else None

    log.append(build_entry)
    return faults


def _group_by_source(context: Context, entries: list[Published]) -> list[list[Published]]:
    """Return the batches in lists that can each be read at once: one by one if each has its own place, else all."""
    if context.config.batches_have_own_place:
        return [[entry] for entry in entries]
    return [entries] if entries else []


def _may_have_changed(context: Context, entry: Published) -> bool:
    """Return whether a published batch's source may have late rows, and so must be counted.

    A source of files tells by its listing, without any of them being read.
    """
    if entry.read and not (entry.read[0].dated or context.config.batches_have_own_place):
        return False
    request = context.population.build_batch_request(Window(entry.date, entry.date), night=entry.date)
    try:
        digest = context.engine.digest_listing(request)
    except FairopsError as error:
        return not isinstance(error, NoRows)
    known = entry.read[0].listing_digest if entry.read else None
    return digest is None or digest != known or entry.date in context.store.state.late_rows


def _count_late_rows(context: Context, entries: Sequence[Published]) -> dict[dt.date, int]:
    """Return, for each of these batches' dates, how many rows the source has that its record lacks.

    Comparing ids is costly, so a large batch in a shared source is compared only if its number of rows has changed.
    """
    config, engine = context.config, context.engine
    dates = Window(entries[0].date, entries[-1].date)
    request = context.population.build_batch_request(dates, night=dates.last)
    columns = open_columns(engine, request)
    own_place = literal(dates.last) if config.batches_have_own_place else NO_DAY
    day = columns.read_day(config.batch_date) or own_place
    dated = f"(SELECT {day} AS day, '' AS model FROM {columns.sql} AS r WHERE {is_in_window(day, dates)})"
    sizes = {each: rows for each, _, rows in engine.query(query("count/days", rows=dated)).rows()}
    late = dict.fromkeys((entry.date for entry in entries), 0)
    for entry in entries:
        # Fewer rows than were published can still be new ones, where the source keeps only what came last.
        size = sizes.get(entry.date, 0)
        is_quick = config.batches_have_own_place or entry.rows <= _MOST_ROWS_ALWAYS_COMPARED
        if size and (size != entry.rows or is_quick):
            rows = context.population.read_night(entry.date, needs_groups=False)
            ids = rows.where(f"day = {literal(entry.date)}") if rows.dated else rows
            record = context.read_record_files(entry)
            late[entry.date] = engine.query(query("decide/late_rows", rows=ids.sql, record=record)).item()
    return late
