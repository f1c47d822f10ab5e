"""Purge: erase personal rows past their retention limit. Digests and totals stay in the log."""

import datetime as dt
import re

from fairops.jobs.context import Context, who
from fairops.store.entries import Purged
from fairops.store.files import RESTRICTED
from fairops.store.state import State
from fairops.values import Result

_PERSONAL = ("feed", f"{RESTRICTED}/records", f"{RESTRICTED}/shadow")


def purge(context: Context, before: dt.date, by: str | None = None, reason: str | None = None) -> Result:
    store = context.store

    def entry_for(state: State) -> Purged | None:
        # Purged dates can never be decided, so a date far ahead must not close the nights to come.
        days = [day for stream in state.batches.values() for day in stream if state.purged_before <= day < before]
        if not days:
            return None
        return Purged(before=min(before, max(days) + dt.timedelta(days=1)), by=who(by), reason=reason)

    # Logged first: after a crash the rows are unreachable, and the same command finishes erasing them.
    already = store.log.state().purged_before
    store.log.append(entry_for)
    state = store.log.state()
    erased = [
        key
        for prefix in _PERSONAL
        for key in store.files.keys(prefix)
        if (match := re.search(r"/date=([\d-]{10})/", key)) and match[1] < str(state.purged_before)
    ]
    for key in erased:
        store.files.delete(key)
    batches = [entry for day, entry in state.live.items() if already <= day < state.purged_before]
    return {
        "before": str(before),
        "batches": len(batches),
        "rows": sum(entry.rows for entry in batches),
        "files": len(erased),
    }
