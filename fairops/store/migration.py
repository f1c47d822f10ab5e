"""Brings a store of format 1 up to date. This runs before the first command that writes nights or checks."""

from fairops.core.drift.redaction import redact_checks
from fairops.store import monitoring_files
from fairops.store.entries import Migrated, Monitored, Stored
from fairops.store.feed_files import repair_feed
from fairops.store.files import RESTRICTED, make_random_name
from fairops.store.store import Store


def migrate(store: Store) -> None:
    """Take `date` out of the files whose folder names it, and withhold the checks' figures on very few people.

    The entry comes last, so a migration that was cut short starts again.
    """
    state = store.state
    if not state.needs_migration:
        return
    for entry in state.list_kept_batches():
        repair_feed(store, entry.date)
    replaced: dict[str, Stored] = {}
    for run in [entry for entry in state.entries if isinstance(entry, Monitored)]:
        if run.checks.key not in replaced:
            checks = monitoring_files.read_checks(store.fetch_path(run.checks))
            counted = monitoring_files.read_run(store.fetch_path(run.counts))
            table = monitoring_files.encode_checks(redact_checks(checks, counted.recent, counted.matured))
            full = monitoring_files.encode_with_full_checks(store.fetch_path(run.counts), checks)
            replaced[run.counts.key] = store.keep_bytes(
                f"{RESTRICTED}/monitor/date={run.date}/{make_random_name()}.parquet", full
            )
            key = f"{RESTRICTED}/runs/date={run.date}/{make_random_name()}.parquet"
            replaced[run.checks.key] = store.keep_bytes(key, table)
        if state.runs[run.shadow].get(run.date) is run:
            table = store.fetch_path(replaced[run.checks.key]).read_bytes()
            store.files.write(monitoring_files.build_checks_key(run.date, run.shadow), table)
    committed = store.log.append(lambda state: Migrated(replaced=replaced) if state.needs_migration else None)
    # If another job finished the migration first, the files to delete are the ones that were written here.
    unused_keys = list(replaced) if committed else [stored.key for stored in replaced.values()]
    for key in unused_keys:
        store.files.delete(key)
