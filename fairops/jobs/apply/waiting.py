"""Tells whether a date's batch has arrived yet."""

import datetime as dt
from collections.abc import Sequence

from fairops.errors import TryLater
from fairops.jobs.context import Context
from fairops.store.entries import Published
from fairops.warehouse.arrival import read_arrived_rows
from fairops.warehouse.engines.engine import count_rows
from fairops.warehouse.records import holds_same_rows
from fairops.warehouse.rows import Rows

_STALE_CANDIDATES = 3


def require_batch(context: Context, day: dt.date) -> None:
    """Raise TryLater unless the date's batch has arrived. Whether its rows can be decided is for `apply` to say."""
    refuse_stale_batch(context, read_arrived_rows(context.population, day, needs_groups=False), day)


def is_undated(context: Context, rows: Rows) -> bool:
    """Return whether neither the rows nor their place says which date they are for."""
    return not (rows.dated or context.config.batches_have_own_place)


def refuse_stale_batch(context: Context, rows: Rows, day: dt.date, shadow: int | None = None) -> None:
    """Raise TryLater if undated rows are those of another night, so the source has not been refreshed.

    Rows that carry no date can only be told from another night's by their contents.
    """
    others = [entry for entry in context.store.state.list_kept_batches(shadow) if entry.date != day]
    if not (is_undated(context, rows) and others):
        return
    _refuse_rows_of_other_night(context, rows, others, day)
    # An earlier record has lost the people who were erased since, and a stale source has not.
    rest = context.without_erased(rows, None)
    if rest is not rows:
        _refuse_rows_of_other_night(context, rest, others, day)


def _refuse_rows_of_other_night(context: Context, rows: Rows, others: Sequence[Published], day: dt.date) -> None:
    """Raise TryLater if the rows are those of one of the latest other records of the same size."""
    size = count_rows(context.engine, rows.sql)
    for entry in [entry for entry in others if entry.rows == size][-_STALE_CANDIDATES:]:
        if holds_same_rows(context.engine, rows, context.read_record_files(entry)):
            raise TryLater(
                "stale_batch",
                f"{rows.name} still holds the rows of {entry.date}, not a batch for {day}.",
                "Nothing was published. Run it again once the source has been refreshed.",
            )
