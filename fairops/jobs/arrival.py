"""Whether a date's batch is there, for a scheduler that waits before it applies."""

import datetime as dt

from fairops.errors import TryLater
from fairops.jobs.context import Context
from fairops.warehouse.batch import arrived_rows
from fairops.warehouse.engine import row_count
from fairops.warehouse.records import holds_same_rows


def require_batch(context: Context, day: dt.date) -> None:
    """Raises TryLater until it is. Whether its rows can be decided is for apply to say."""
    rows = arrived_rows(context.population, day, needs_groups=False)
    if rows.dated or context.config.batches_have_own_place:
        return
    last = next(reversed(context.store.log.state().kept()), None)
    if last is None or last.date == day or last.rows != row_count(context.engine, rows.sql):
        return
    if holds_same_rows(context.engine, rows, str(context.store.path(last.record))):
        raise TryLater("stale_batch", f"{rows.name} still holds the rows of {last.date}.", "Refresh the source.")
