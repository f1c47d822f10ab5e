"""One night's record: writing it, squaring it with what is published, and committing it."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path

from fairops.errors import Refused
from fairops.jobs.apply.recording import Draft, Recorder, refuse_too_many_held
from fairops.jobs.apply.waiting import is_undated
from fairops.jobs.context import Context, who
from fairops.parquet_files import holds, scan
from fairops.results.nights import BatchStatus
from fairops.store.entries import Published
from fairops.store.feed import feed_key, repair_feed
from fairops.store.files import RESTRICTED, unique
from fairops.store.salt import Salt
from fairops.store.state import State, files_of
from fairops.store.store import Store
from fairops.store.tally import Tally
from fairops.store.version import Version
from fairops.warehouse.batch import Batch
from fairops.warehouse.records import Changes


class Moved(Exception):
    """Another job changed this date, or the version in force on it, before the commit."""


@dataclass(frozen=True)
class Revision:
    by: str | None
    reason: str | None


@dataclass(frozen=True)
class Night:
    day: dt.date
    version: Version
    published: Published | None
    shadow: bool
    revision: Revision | None  # the permission to change issued decisions
    next_revision: int
    erasures: int  # how many the log had when the batch was read
    keep_missing: bool  # published rows that the source no longer has stay as they are

    @property
    def stream(self) -> int | None:
        return self.version.version if self.shadow else None

    def key(self, name: str, suffix: str = "parquet") -> str:
        area = f"shadow/version={self.stream}" if self.shadow else "records"
        return f"{RESTRICTED}/{area}/date={self.day}/{name}-{self.next_revision}-{unique()}.{suffix}"


def publish(context: Context, night: Night, batch: Batch) -> tuple[Published, BatchStatus]:
    store = context.store
    salt = Salt.of(store.files, store.state.salt)
    with store.files.staging() as folder:
        recorder = Recorder(context, folder, night.next_revision, with_feed=not night.shadow)
        draft = recorder.decide(batch, night.version, salt.text)
        context.confirm_sources_unchanged()
        changes = None
        status: BatchStatus = "published"
        if night.published:
            earlier = store.path(night.published.record)
            if draft.rows == night.published.rows and context.engine.is_surely_same(earlier, draft.record):
                return night.published, "unchanged"
            if (columns := night.version.predictor.grouping.columns) != night.published.columns:
                columns = []  # a repair with a version by other groups
            changes = Changes(context.engine, str(earlier), str(draft.record), columns, night.keep_missing)
            # The record is all that can tell an undated source from last night's, so it must follow that source.
            taken = ["added", "released", "restated"] if is_undated(context, batch.rows) else ["added", "released"]
            status = _what_changes(night, night.published, changes, taken)
            if status == "unchanged":
                return night.published, status
            if status == "extended":
                draft = recorder.rewrite(changes.build_extended_record_query(taken))
        withdrawn = not night.shadow and night.day in store.state.withdrawals
        if withdrawn and not night.revision:
            _refuse_what_was_withdrawn(store, night, draft)
        refuse_too_many_held(context, batch, draft.rows, draft.held)
        revision = night.revision if changes or withdrawn else None
        tally = Tally(accepted=draft.accepted, randomized=draft.randomized)
        entry = Published(
            date=night.day,
            revision=night.next_revision,
            version=night.version.version,
            shadow=night.shadow,
            rows=draft.rows,
            tally=store.keep_bytes(night.key("tally", "json"), tally.model_dump_json().encode()),
            held=draft.held,
            changes=changes.counts if changes else {},
            changed_ids=store.keep(night.key("changes"), recorder.write_changes(changes.build_listing_query()))
            if changes
            else None,
            record=store.keep(night.key("record"), draft.record),
            columns=night.version.predictor.grouping.columns,
            weighted=batch.rows.weighted,
            salt=salt.fingerprint,
            by=who(revision.by) if revision else None,
            reason=revision.reason if revision else None,
            read=batch.rows.read,
        )
        _commit(store, night, salt, entry, draft.feed)
    return entry, status


def _what_changes(night: Night, published: Published, changes: Changes, taken: list[str]) -> BatchStatus:
    if night.revision:
        return "revised" if changes.counts or published.version != night.version.version else "unchanged"
    if upset := {kind: count for kind, count in changes.counts.items() if kind in ("flipped", "withdrawn")}:
        how = {"flipped": "would get another decision", "withdrawn": "are no longer in the source"}
        found = " and ".join(f"{count:,} {how[kind]}" for kind, count in upset.items())
        remedy = "Restore the source, or correct the night with --revise --reason TEXT."
        if "flipped" not in upset:
            remedy = (
                "If the source holds only a later delivery, add its rows with --keep-missing. Otherwise restore it, "
                "or take those decisions back with --revise --reason TEXT."
            )
        raise Refused(
            "would_change_decisions",
            f"Of the rows published for {night.day}, {found} (such as id {changes.examples[min(upset)]}).",
            f"Nothing was changed. {remedy}",
        )
    return "extended" if changes.counts.keys() & taken else "unchanged"


def _refuse_what_was_withdrawn(store: Store, night: Night, draft: Draft) -> None:
    """A range or a scheduler's retry would otherwise undo a withdrawal, and nobody would know."""
    state = store.state
    withdrawal, earlier = state.withdrawals[night.day], state.revisions(night.day)[-1]
    if draft.rows == earlier.rows and holds(store.path(earlier.record), scan(draft.record)):
        raise Refused(
            "withdrawn",
            f"These very decisions of {night.day} were withdrawn by {withdrawal.by}: {withdrawal.reason}",
            "Nothing was published. Correct the source, or publish them all the same with --revise --reason TEXT.",
        )


def _commit(store: Store, night: Night, salt: Salt, entry: Published, feed: Path | None) -> None:
    def entry_for(state: State) -> Published:
        try:
            return _if_unmoved(state, night, salt, entry)
        except (Moved, Refused):
            # Only here is it certain that no entry names these files. A failed write may have landed.
            for unused in files_of(entry):
                store.files.delete(unused.key)
            raise

    store.log.append(entry_for)
    if feed and store.log.refresh().live.get(night.day) == entry:
        store.files.put(feed_key(night.day), feed)
    if feed and store.log.refresh().live.get(night.day) != entry:
        # A newer revision landed meanwhile, and its feed may have been overwritten with this one.
        repair_feed(store, night.day)


def _if_unmoved(state: State, night: Night, salt: Salt, entry: Published) -> Published:
    salt.refuse_unless(state.salt)
    promotion = state.in_force(night.day)
    in_force = night.shadow or night.published or (promotion and promotion.version == entry.version)
    if state.batches[night.stream].get(night.day) != night.published or not in_force:
        raise Moved
    withdrawn = None if night.shadow else state.withdrawals.get(night.day)
    if withdrawn and withdrawn.revision >= night.next_revision:
        raise Moved
    if night.day < state.purged_before or len(state.erasures) != night.erasures:
        raise Moved
    return entry
