"""Keeps the probabilities from which a night's groups are estimated, beside its record.

They play no part in a decision. But the batch may be overwritten or deleted long before its outcomes are known.
"""

import datetime as dt

from fairops.errors import Refused
from fairops.jobs.apply.recording import Recorder
from fairops.jobs.context import Context
from fairops.store.entries import Published, StoredTable


def keep_probabilities(
    context: Context, recorder: Recorder, day: dt.date, rows: int, earlier: Published | None
) -> tuple[StoredTable | None, str | None]:
    """Store the batch's probabilities if it has any, and return them with a digest of their settings.

    Those of an `earlier` revision stay for the people whom the batch no longer has.
    """
    population = context.population
    try:
        select = population.select_probabilities_of_night(day)
    except Refused:
        return None, None  # no decision waits for them. Monitoring reads them from the source, and names the fault.
    if select is None:
        return None, None
    digest = population.digest_proxy_settings()
    if earlier and earlier.probabilities and earlier.proxy == digest:
        before = context.engine.read_parquet(context.locate_for_engine(earlier.probabilities))
        select = f"{select} UNION ALL SELECT * FROM {before} AS e WHERE id NOT IN (SELECT id FROM ({select}) AS n)"
    table = recorder.write("probabilities", select, rows)
    context.confirm_sources_unchanged()
    return recorder.keep(table), digest
