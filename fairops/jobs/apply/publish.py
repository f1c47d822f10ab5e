"""Publishes one night: decides its batch, compares the result with what is published already, and commits it."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path

from fairops.errors import Refused
from fairops.jobs.apply.probabilities import keep_probabilities
from fairops.jobs.apply.recording import Draft, Recorder, open_recorder, refuse_too_many_held
from fairops.jobs.apply.waiting import is_undated
from fairops.jobs.context import Context, identify_user
from fairops.results.nights import BatchStatus
from fairops.store.entries import Published, Stored, StoredTable
from fairops.store.feed_files import build_feed_key, repair_feed
from fairops.store.files import RESTRICTED, make_random_name
from fairops.store.salt import Salt
from fairops.store.state import State, list_entry_files
from fairops.store.store import Store
from fairops.store.tally import Tally
from fairops.store.version import Version
from fairops.warehouse.batch import Batch
from fairops.warehouse.records import Changes, RecordSide


class StateMoved(Exception):
    """Another job changed this date, or the version in force on it, before the commit."""


@dataclass(frozen=True)
class RevisionRequest:
    """The user's permission to change issued decisions: who gave it, and why."""

    by: str | None
    reason: str | None


@dataclass(frozen=True)
class Night:
    """One date to publish, with the version to use and what the log said before its batch was read."""

    day: dt.date
    version: Version
    published: Published | None  # the date's current revision, if it has one
    shadow: bool
    revision: RevisionRequest | None  # the permission to change issued decisions
    next_revision: int
    erasures: int  # how many the log had when the batch was read
    keep_missing: bool  # published rows that the source no longer has stay as they are

    @property
    def stream(self) -> int | None:
        """The shadow's version, or None for live decisions: the key under which the log keeps batches apart."""
        return self.version.version if self.shadow else None

    def make_key(self, name: str) -> str:
        """Return a new, unique key in the store, without a suffix, for one of this revision's files or folders."""
        area = f"shadow/version={self.stream}" if self.shadow else "records"
        return f"{RESTRICTED}/{area}/date={self.day}/{name}-{self.next_revision}-{make_random_name()}"


def publish(context: Context, night: Night, batch: Batch) -> tuple[Published, BatchStatus]:
    """Decide a batch and commit it as the night's next revision, unless it would change nothing.

    Return the night's current entry, and what happened to it. Raise StateMoved if another job got in between.
    """
    store = context.store
    salt = Salt.of(store.files, store.state.salt)
    # A date that has a feed keeps it, so that its readers do not lose the night.
    has_feed = context.config.writes_feed or store.state.has_feed(night.day)
    with open_recorder(context, night.make_key, night.next_revision, has_feed and not night.shadow) as recorder:
        draft = recorder.decide(batch, night.version, salt.text)
        context.confirm_sources_unchanged()

        changes = None
        status: BatchStatus = "published"
        has_reasons = batch.has_reasons
        if night.published:
            changes = _compare_with_published(context, night, night.published, draft)
            if changes is None:
                return night.published, "unchanged"
            kinds_to_take = _list_changes_to_take(context, batch)
            status = _classify_changes(night, night.published, changes, kinds_to_take)
            if status == "unchanged":
                return night.published, status
            if status == "extended":
                size = night.published.rows + changes.counts.get("added", 0)
                draft = recorder.rewrite(changes.build_extended_record_query(kinds_to_take), size)
                has_reasons = has_reasons or night.published.has_reasons

        was_withdrawn = not night.shadow and night.day in store.state.withdrawals
        if was_withdrawn and not night.revision:
            _refuse_what_was_withdrawn(context, night, draft)
        refuse_too_many_held(context, batch, draft.rows, draft.held)

        revision = night.revision if changes or was_withdrawn else None
        earlier = night.published if status == "extended" else None
        probabilities, proxy = keep_probabilities(context, recorder, night.day, draft.rows, earlier)
        tally, changed_ids, record = _store_files(store, night, recorder, draft, changes)
        entry = Published(
            date=night.day,
            revision=night.next_revision,
            version=night.version.version,
            shadow=night.shadow,
            rows=draft.rows,
            tally=tally,
            held=draft.held,
            changes=changes.counts if changes else {},
            changed_ids=changed_ids,
            record=record,
            columns=night.version.predictor.grouping.columns,
            weighted=batch.rows.weighted,
            has_reasons=has_reasons,
            has_feed=has_feed,
            probabilities=probabilities,
            proxy=proxy,
            salt=salt.fingerprint,
            by=identify_user(revision.by) if revision else None,
            reason=revision.reason if revision else None,
            read=batch.rows.read,
        )
        _commit(store, night, salt, entry)
        if draft.feed:
            _publish_feed(store, entry, draft.feed)
        elif not night.shadow:
            repair_feed(store, night.day)
    return entry, status


def _compare_with_published(context: Context, night: Night, published: Published, draft: Draft) -> Changes | None:
    """Return the rows in which a draft differs from the published record. None if a quick test finds them the same."""
    earlier = context.locate_for_engine(published.record)
    if draft.rows == published.rows and context.engine.is_surely_same(earlier, draft.record.locations):
        return None
    columns = night.version.predictor.grouping.columns
    if columns != published.columns:
        columns = []  # the night is being repaired with a version that has other protected columns
    before = RecordSide(context.engine.read_parquet(earlier), published.has_reasons)
    after = RecordSide(context.engine.read_parquet(draft.record.locations), bool(context.config.scores.reasons))
    return Changes(context.engine, before, after, columns, night.keep_missing)


def _list_changes_to_take(context: Context, batch: Batch) -> list[str]:
    """Return the kinds of change that extend a published night with no need for --revise.

    A row is "added" if it is new, "released" if it was held and is now decided, and "restated" if its inputs have
    changed and its decision has not.
    """
    if is_undated(context, batch.rows):
        # The record is all that can tell an undated source from last night's, so it must follow that source.
        return ["added", "released", "restated"]
    return ["added", "released"]


def _classify_changes(night: Night, published: Published, changes: Changes, kinds_to_take: list[str]) -> BatchStatus:
    """Return whether the changes revise the night, extend it, or leave it unchanged.

    Without --revise, refuse changes that would flip a published decision or take one back.
    """
    if night.revision:
        return "revised" if changes.counts or published.version != night.version.version else "unchanged"
    if forbidden := {kind: count for kind, count in changes.counts.items() if kind in ("flipped", "withdrawn")}:
        how = {"flipped": "would get another decision", "withdrawn": "are no longer in the source"}
        found = " and ".join(f"{count:,} {how[kind]}" for kind, count in forbidden.items())
        remedy = "Restore the source, or correct the night with --revise --reason TEXT."
        if "flipped" not in forbidden:
            remedy = (
                "If the source holds only a later delivery, add its rows with --keep-missing. Otherwise restore it, "
                "or take those decisions back with --revise --reason TEXT."
            )
        raise Refused(
            "would_change_decisions",
            f"Of the rows published for {night.day}, {found} (such as id {changes.examples[min(forbidden)]}).",
            f"Nothing was changed. {remedy}",
        )
    return "extended" if changes.counts.keys() & kinds_to_take else "unchanged"


def _refuse_what_was_withdrawn(context: Context, night: Night, draft: Draft) -> None:
    """Refuse to publish the very decisions that were withdrawn from this date.

    A range or a scheduler's retry would otherwise undo a withdrawal, and nobody would know.
    """
    state = context.store.state
    withdrawal, earlier = state.withdrawals[night.day], state.list_revisions(night.day)[-1]
    if (draft.rows, night.version.version) != (earlier.rows, earlier.version):
        return
    changes = _compare_with_published(context, night, earlier, draft)
    if changes is None or not changes.counts:
        raise Refused(
            "withdrawn",
            f"These very decisions of {night.day} were withdrawn by {withdrawal.by}: {withdrawal.reason}",
            "Nothing was published. Correct the source, or publish them all the same with --revise --reason TEXT.",
        )


def _store_files(
    store: Store, night: Night, recorder: Recorder, draft: Draft, changes: Changes | None
) -> tuple[Stored, StoredTable | None, StoredTable]:
    """Put a revision's tally, list of changed ids and record in the store, and return them in that order."""
    tally = Tally(accepted=draft.accepted, randomized=draft.randomized)
    tally_file = store.keep_bytes(f"{night.make_key('tally')}.json", tally.model_dump_json().encode())
    changed_ids = None
    if changes:
        listing = recorder.write("changes", changes.build_listing_query(), sum(changes.counts.values()))
        changed_ids = recorder.keep(listing)
    return tally_file, changed_ids, recorder.keep(draft.record)


def _commit(store: Store, night: Night, salt: Salt, entry: Published) -> None:
    """Append the entry to the log. If the log has moved on in a way that matters, delete its files and raise."""

    def confirm_entry(state: State) -> Published:
        try:
            _raise_if_moved(state, night, salt, entry)
        except (StateMoved, Refused):
            # Only here is it certain that no entry names these files. A failed write may have landed.
            for unused in list_entry_files(entry):
                store.files.delete(unused.key)
            raise
        return entry

    store.log.append(confirm_entry)


def _publish_feed(store: Store, entry: Published, feed: Path) -> None:
    """Put a committed revision's staged feed in place. If it lacks an override or a newer revision, write another."""

    def is_still_right() -> bool:
        state = store.log.refresh()
        return state.live.get(entry.date) == entry and entry.date not in state.overrides

    if is_still_right():
        store.files.put(build_feed_key(entry.date), feed)
    # Asked again, because a feed that another job wrote meanwhile may have been overwritten with this one.
    if not is_still_right():
        repair_feed(store, entry.date)


def _raise_if_moved(state: State, night: Night, salt: Salt, entry: Published) -> None:
    """Raise StateMoved if a revision, promotion, withdrawal, purge or erasure has made the entry out of date."""
    salt.refuse_other_fingerprint(state.salt)
    promotion = state.find_in_force(night.day)
    has_right_version = night.shadow or night.published or (promotion and promotion.version == entry.version)
    if state.batches[night.stream].get(night.day) != night.published or not has_right_version:
        raise StateMoved
    withdrawal = None if night.shadow else state.withdrawals.get(night.day)
    if withdrawal and withdrawal.revision >= night.next_revision:
        raise StateMoved
    if night.day < state.purged_before or len(state.erasures) != night.erasures:
        raise StateMoved
