"""Relates a table's mark to the store's log."""

from fairops.errors import Refused
from fairops.jobs.deliver.tables import KeptTable
from fairops.store.store import Store
from fairops.values import compute_digest
from fairops.warehouse.targets.target import Mark, Table


def as_target_table(table: KeptTable) -> Table:
    """Return a table as a target takes it."""
    return Table(table.name, table.columns, f"deliver.{table.kind}")


def make_mark(store: Store, table: KeptTable, entry: int) -> Mark:
    """Return the mark of a table that has every change up to an entry of the log."""
    # The first entry names a file with a random name, so no other store has it.
    owner = compute_digest(store.log.hash_entry(1), table.kind)[:12]
    return Mark(owner, entry, (store.log.hash_entry(entry) or "").ljust(12, "0")[:12])


def refuse_other_owner(store: Store, table: KeptTable, mark: Mark) -> None:
    """Refuse a table that another store delivers to, or that holds this store's other kind of rows."""
    if mark.store != make_mark(store, table, 0).store:
        raise Refused(
            "foreign_table",
            f"{table.name} does not hold this store's {table.kind}: fairops created it for another store or purpose. "
            "It was left as it is.",
            f"Give deliver.{table.kind} a name that is free, or drop the table if nothing needs it any more.",
        )


def refuse_other_history(store: Store, table: KeptTable, mark: Mark) -> None:
    """Refuse a table that has come further than the log, or along other entries."""
    if mark.entry > len(store.state.entries) or mark != make_mark(store, table, mark.entry):
        raise Refused(
            "table_ahead",
            f"{table.name} has changes that the log lacks. The store was restored from a backup, or is a copy.",
            "Give a copy tables of its own. If this is the real store, run `fairops deliver --rebuild`.",
        )
