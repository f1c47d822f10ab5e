"""Brings a store of format 1 up to date. This runs before the first command that writes nights or checks."""

from fairops.core.drift.redaction import redact_checks
from fairops.store import monitoring
from fairops.store.entries import Migrated, Monitored, Stored
from fairops.store.feed import repair_feed
from fairops.store.files import RESTRICTED, unique
from fairops.store.store import Store


def migrate(store: Store) -> None:
    """Take `date` out of the files whose folder names it, and withhold the checks' figures on very few people.

    The entry comes last, so a migration that was cut short starts again.
    """
    state = store.state
    if not state.needs_migration:
        return
    for entry in state.kept():
        repair_feed(store, entry.date)
    replaced: dict[str, Stored] = {}
    for run in [entry for entry in state.entries if isinstance(entry, Monitored)]:
        if run.checks.key not in replaced:
            checks = monitoring.read_checks(store.path(run.checks))
            counted = monitoring.read_run(store.path(run.counts))
            table = monitoring.checks_table(redact_checks(checks, counted.recent, counted.matured))
            full = monitoring.encode_with_full_checks(store.path(run.counts), checks)
            replaced[run.counts.key] = store.keep_bytes(
                f"{RESTRICTED}/monitor/date={run.date}/{unique()}.parquet", full
            )
            key = f"{RESTRICTED}/runs/date={run.date}/{unique()}.parquet"
            replaced[run.checks.key] = store.keep_bytes(key, table)
        if state.runs[run.shadow].get(run.date) is run:
            table = store.path(replaced[run.checks.key]).read_bytes()
            store.files.write(monitoring.checks_key(run.date, run.shadow), table)
    committed = store.log.append(lambda state: Migrated(replaced=replaced) if state.needs_migration else None)
    # If another job finished the migration first, the files to delete are the ones that were written here.
    unused_keys = list(replaced) if committed else [stored.key for stored in replaced.values()]
    for key in unused_keys:
        store.files.delete(key)
