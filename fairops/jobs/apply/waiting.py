"""Whether a date's batch is there yet."""

import datetime as dt
from collections.abc import Sequence

from fairops.errors import TryLater
from fairops.jobs.context import Context
from fairops.store.entries import Published
from fairops.warehouse.arrival import read_arrived_rows
from fairops.warehouse.engines.engine import row_count
from fairops.warehouse.records import holds_same_rows
from fairops.warehouse.rows import Rows

_STALE_CANDIDATES = 3


def require_batch(context: Context, day: dt.date) -> None:
    """Raises TryLater until it is. Whether its rows can be decided is for apply to say."""
    wait_if_stale(context, read_arrived_rows(context.population, day, needs_groups=False), day)


def is_undated(context: Context, rows: Rows) -> bool:
    """Whether neither the rows nor their place says which date they are for."""
    return not (rows.dated or context.config.batches_have_own_place)


def wait_if_stale(context: Context, rows: Rows, day: dt.date, shadow: int | None = None) -> None:
    """Rows that carry no date can only be told from another night's by what they are."""
    others = [entry for entry in context.store.state.kept(shadow) if entry.date != day]
    if not (is_undated(context, rows) and others):
        return
    _wait_if_held_by(context, rows, others, day)
    # An earlier record has lost the people who were erased since, and a stale source has not.
    if (rest := context.without_erased(rows, None)) is not rows:
        _wait_if_held_by(context, rest, others, day)


def _wait_if_held_by(context: Context, rows: Rows, others: Sequence[Published], day: dt.date) -> None:
    size = row_count(context.engine, rows.sql)
    for entry in [entry for entry in others if entry.rows == size][-_STALE_CANDIDATES:]:
        if holds_same_rows(context.engine, rows, str(context.store.path(entry.record))):
            raise TryLater(
                "stale_batch",
                f"{rows.name} still holds the rows of {entry.date}, not a batch for {day}.",
                "Nothing was published. Run it again once the source has been refreshed.",
            )
