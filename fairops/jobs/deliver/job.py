"""Brings the tables of [deliver] up to the log.

A table's mark says up to which log entry it has every change. The dates that have changed since are written in the
order of their changes, with a transaction for each entry. What to write is always read from the newest log while
no other job can change the table, so an older revision can never overtake a newer one.
"""

import datetime as dt
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial

from fairops.errors import FairopsError, Refused
from fairops.jobs.context import Context, explain_os_error
from fairops.jobs.deliver.marks import as_target_table, make_mark, refuse_other_history, refuse_other_owner
from fairops.jobs.deliver.on_cluster import upload_decisions
from fairops.jobs.deliver.tables import KeptTable, list_kept_tables
from fairops.results.delivery import DeliverResult, TableDelivery
from fairops.store.entries import Erased, Purged, TableDelivered
from fairops.store.override_files import list_overridden_ids
from fairops.store.state import State
from fairops.warehouse.targets.opening import open_target
from fairops.warehouse.targets.target import Mark, Replacement, Target, Update

_MOST_IDS_LISTED = 5_000  # with more overrides than this, their night is written again whole


@dataclass(frozen=True)
class Repair:
    """What to write again although the table's mark says that it is there: some dates, or everything."""

    dates: Sequence[dt.date] = ()
    rebuild: bool = False


def deliver(context: Context, repair: Repair | None = None) -> DeliverResult:
    """Bring every table up to the log, and raise the first failure once all of them have been tried."""
    if context.config.deliver is None:
        remedy = "Add one, with target, and decisions or metrics. docs/delivery.md describes it."
        raise Refused("bad_config", "The configuration has no [deliver] section.", remedy)
    tables, failures = _deliver_tables(context, repair or Repair())
    if failures:
        raise failures[0]
    return {"tables": tables}


def deliver_if_possible(context: Context) -> list[TableDelivery]:
    """Bring every table up to the log, and return a failure as that table's `problem` instead of raising it."""
    return _deliver_tables(context, Repair())[0]


def _deliver_tables(context: Context, repair: Repair) -> tuple[list[TableDelivery], list[FairopsError]]:
    """Deliver each table and log how that went. Return what was done to each, and the errors."""
    config, store = context.config, context.store
    results: list[TableDelivery] = []
    failures: list[FairopsError] = []
    target: Target | None = None
    with ExitStack() as cleanup:
        for table in list_kept_tables(config):
            delivery, failure = _Delivery(context, table, repair), None
            if failures and target is None:
                failure = failures[0]  # a target that could not be opened is not waited for twice
            elif config.deliver and store.state.entries:
                try:
                    target = target or cleanup.enter_context(closing(open_target(config.deliver, config.folder)))
                    delivery.run(target)
                except (FairopsError, OSError) as error:
                    failure = error if isinstance(error, FairopsError) else explain_os_error(error)
            if failure:
                failures.append(failure)
            # The table's own mark is what counts, so the next delivery makes up for an entry that cannot be written.
            with suppress(FairopsError, OSError):
                delivery.log(failure)
            dates = [str(day) for day in sorted(delivery.dates)]
            problem = failure.as_dict() if failure else None
            results.append({"kind": table.kind, "table": table.name, "dates": dates, "problem": problem})
    return results, failures


class _Delivery:
    """One table's way up to the log."""

    def __init__(self, context: Context, table: KeptTable, repair: Repair) -> None:
        self._context = context
        self._store = context.store
        self._table = table
        self._repair = repair
        self._through = 0  # the entry up to which the table is known to have every change
        self._found_at: int | None = None  # the entry of the table's mark when this job first read it
        self._is_on_cluster = False  # whether Spark's executors write the rows
        self.dates: set[dt.date] = set()  # that this job has written or removed

    def run(self, target: Target) -> None:
        """Commit one update after another until the table has every change."""
        table = as_target_table(self._table)
        self._is_on_cluster = (
            bool(self._context.config.spark) and target.takes_files and self._table.kind == "decisions"
        )
        while update := target.update(table, self._plan):
            self.dates.update(each.day for each in update.replacements)
            self._through, self._repair = update.mark.entry, Repair()
        state = self._store.state
        # The log may say that an erasure was delivered, when that was to another copy of the table.
        if self._has_unlogged_erasure(state) or (self.dates and self._has_erasure_after(state, self._found_at or 0)):
            target.discard_old_rows(table)
        self._through = len(self._store.state.entries)

    def log(self, failure: FairopsError | None) -> None:
        """Commit an entry on this delivery, unless it would say nothing new."""
        code = failure.code if failure else None

        def build_entry(state: State) -> TableDelivered | None:
            last = state.deliveries.get(self._table.key)
            known = last.through if last else 0
            was_behind = self._table.list_changes(state, known) or self._has_unlogged_erasure(state)
            if not state.entries or (last and last.failure == code and not self.dates and (code or not was_behind)):
                return None
            # After a failure an erasure may have reached the rows, and not their old copies, so it stays outstanding.
            through = known if failure and self._has_unlogged_erasure(state) else max(known, self._through)
            return TableDelivered(
                table=self._table.key, holds=self._table.kind, through=through, dates=sorted(self.dates), failure=code
            )

        self._store.log.append(build_entry)

    def _plan(self, mark: Mark | None) -> Update | None:
        """Return the next transaction for a table with this mark, or None if it is up to date."""
        store, table = self._store, self._table
        state = store.log.refresh()
        if mark:
            refuse_other_owner(store, table, mark)
        if self._found_at is None:
            self._found_at = mark.entry if mark else len(state.entries)
        if self._repair.rebuild:
            changes = table.list_changes(state, after=0)
            replacements = [self._replace(day) for day in changes]
            return Update(make_mark(store, table, max(changes.values(), default=0)), replacements, clears=True)
        if mark:
            refuse_other_history(store, table, mark)
        reached = mark.entry if mark else 0
        if self._repair.dates:
            replacements = [self._replace(day) for day in self._repair.dates]
            return Update(make_mark(store, table, reached), replacements)
        changes = table.list_changes(state, reached)
        if not changes:
            return None if mark else Update(make_mark(store, table, 0), [])
        if table.kind == "decisions":
            # The mark may not pass a date's new record on the way to its overrides, which are written row by row.
            changes |= {day: entry for day in changes if (entry := state.record_changed[day]) > reached}
        # Metrics are few enough for one transaction, however many dates have changed.
        entry = max(changes.values()) if table.kind == "metrics" else min(changes.values())
        days = [day for day, changed in changes.items() if changed <= entry]
        self._context.progress(f"Delivering {days[0]} to {table.name}")
        replacements = [self._replace(day, self._narrow(day, reached)) for day in days]
        return Update(make_mark(store, table, entry), replacements)

    def _replace(self, day: dt.date, only_ids: list[str] | None = None) -> Replacement:
        """Return what a date is to have as the log stands."""
        state = self._store.state
        if self._is_on_cluster and day >= state.purged_before and (night := state.live.get(day)):
            return Replacement(day, None, upload=partial(upload_decisions, self._context, night))
        return Replacement(day, self._table.read_rows(self._store, day), only_ids)

    def _narrow(self, day: dt.date, reached: int) -> list[str] | None:
        """Return the ids whose rows can differ from the table's, if nothing but overrides has changed on a date."""
        if self._table.kind == "metrics" or self._store.state.record_changed[day] > reached:
            return None
        ids = list_overridden_ids(self._store, day)
        return ids if len(ids) <= _MOST_IDS_LISTED else None

    def _has_unlogged_erasure(self, state: State) -> bool:
        """Return whether people were erased or purged after the last delivery of their decisions that the log has."""
        last = state.deliveries.get(self._table.key)
        return self._has_erasure_after(state, last.through if last else 0)

    def _has_erasure_after(self, state: State, reached: int) -> bool:
        """Return whether this is a table of decisions, and people were erased or purged after an entry of the log."""
        later = state.entries[reached:]
        return self._table.kind == "decisions" and any(isinstance(entry, Erased | Purged) for entry in later)
