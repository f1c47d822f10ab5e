"""One night's record: writing it, squaring it with what is published, and committing it."""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from fairops.errors import Refused, TryLater
from fairops.jobs.context import Context, who
from fairops.rule.expression import record_of
from fairops.rule.placement import Placement, place
from fairops.store.entries import Published, Stored
from fairops.store.feed import feed_key, feed_of, repair_feed, scan, write_parquet
from fairops.store.files import RESTRICTED, sha256_of, unique
from fairops.store.salt import Salt
from fairops.store.state import State
from fairops.store.version import Version
from fairops.warehouse.batch import Batch
from fairops.warehouse.records import Changes

Status = Literal["published", "unchanged", "extended", "revised"]
_HELD_ROWS_ALWAYS_ALLOWED = 20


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

    @property
    def stream(self) -> int | None:
        return self.version.version if self.shadow else None

    @property
    def next_revision(self) -> int:
        return self.published.revision + 1 if self.published else 1

    def key(self, name: str) -> str:
        area = f"shadow/version={self.stream}" if self.shadow else "records"
        return f"{RESTRICTED}/{area}/date={self.day}/{name}-{self.next_revision}-{unique()}.parquet"


@dataclass(frozen=True)
class Totals:
    rows: int
    accepted: int
    randomized: int
    held: dict[str, int]

    @classmethod
    def of(cls, record: Path) -> "Totals":
        rows = scan(record)
        sums = rows.select(
            pl.len(), pl.col("decision").sum(), pl.col("coin").count(), pl.col("decision").count().alias("n")
        )
        count, accepted, randomized, decided = sums.collect().row(0)
        reasons = rows.select("held").drop_nulls().group_by("held").len().collect().rows() if decided < count else []
        return cls(count, accepted, randomized, dict(sorted(reasons)))


def publish(context: Context, night: Night, batch: Batch) -> tuple[Published, Status]:
    store = context.store
    salt = Salt.of(store.files, store.log.state().salt)
    with store.files.staging() as folder:
        record = folder / "record"
        totals = _decide(context, night, batch, salt, record)
        changes = None
        status: Status = "published"
        if night.published:
            columns = night.version.predictor.grouping.columns
            changes = Changes(context.engine, str(store.path(night.published.record)), str(record), columns)
            status = _what_changes(night, night.published, changes)
            if status == "unchanged":
                return night.published, status
            if status == "extended":
                record = folder / "extended"
                write_parquet(context.engine.stream(changes.extended_record()), record)
                totals = Totals.of(record)
        _refuse_too_many_held(context, batch, totals)
        return _commit(context, night, batch, salt, record, totals, changes), status


def _decide(context: Context, night: Night, batch: Batch, salt: Salt, record: Path) -> Totals:
    placements = placements_of(context, night.version, batch)
    rows = record_of(context.engine.stream(batch.select()), night.version.predictor, placements, salt.text)
    with context.engine.plain_errors():
        write_parquet(rows.with_columns(version=pl.lit(night.version.version, pl.Int32)), record)
    totals = Totals.of(record)
    if totals.rows != batch.size:
        message = f"{batch.rows.name} changed while it was being read."
        raise TryLater("source_changed", message, "Nothing was published. Run it again, and set batches.ready.")
    return totals


def placements_of(context: Context, version: Version, batch: Batch) -> list[Placement]:
    policy = context.config.apply.unknown_group
    placements = [place(version.predictor, spelling, policy == "group_blind") for spelling in batch.spellings]
    unknown = sum(rows for each, rows in zip(placements, batch.spellings.values(), strict=True) if each.held)
    if unknown and policy == "fail":
        raise Refused(
            "unknown_group",
            f"{batch.rows.name}: {unknown:,} rows have no group, or one that version {version.version} never saw.",
            'Nothing was published. Correct them, refit, or set apply.unknown_group to "hold".',
        )
    return placements


def _what_changes(night: Night, published: Published, changes: Changes) -> Status:
    if night.revision:
        return "revised" if changes.counts or published.version != night.version.version else "unchanged"
    if upset := {kind: count for kind, count in changes.counts.items() if kind in ("flipped", "withdrawn")}:
        how = {"flipped": "would get another decision", "withdrawn": "are no longer in the source"}
        found = " and ".join(f"{count:,} {how[kind]}" for kind, count in upset.items())
        raise Refused(
            "would_change_decisions",
            f"Of the rows published for {night.day}, {found} (such as id {changes.examples[min(upset)]}).",
            "Nothing was changed. Restore the source, or correct the night with --revise --reason TEXT.",
        )
    return "extended" if changes.counts.keys() & {"added", "released"} else "unchanged"


def _refuse_too_many_held(context: Context, batch: Batch, totals: Totals) -> None:
    held, most = sum(totals.held.values()), context.config.apply.max_held_share
    if held > _HELD_ROWS_ALWAYS_ALLOWED and held > most * totals.rows:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in totals.held.items())
        raise Refused(
            "too_many_held",
            f"{batch.rows.name}: {held:,} of {totals.rows:,} rows would be held ({reasons}), "
            f"more than apply.max_held_share = {most:g}.",
            "Nothing was published. Correct the source, refit if there is a new group, or raise the setting.",
        )


def _commit(
    context: Context,
    night: Night,
    batch: Batch,
    salt: Salt,
    record: Path,
    totals: Totals,
    changes: Changes | None,
) -> Published:
    store, feed = context.store, record.with_name("feed")
    # The feed is built before the commit, so that a full disk cannot come between the two.
    with ThreadPoolExecutor(1) as background:
        digest = background.submit(sha256_of, record)
        if not night.shadow:
            write_parquet(feed_of(record, night.day, night.next_revision), feed)
    stored, changed_ids = Stored(key=night.key("record"), sha256=digest.result()), None
    if changes:
        write_parquet(context.engine.stream(changes.listing()), record.with_name("changes"))
        changed_ids = store.keep(night.key("changes"), record.with_name("changes"))
    store.files.put(stored.key, record)
    revision = night.revision if changes else None
    entry = Published(
        date=night.day,
        revision=night.next_revision,
        version=night.version.version,
        shadow=night.shadow,
        record=stored,
        columns=night.version.predictor.grouping.columns,
        weighted=batch.rows.weighted,
        salt=salt.fingerprint,
        changes=changes.counts if changes else {},
        changed_ids=changed_ids,
        by=who(revision.by) if revision else None,
        reason=revision.reason if revision else None,
        **vars(totals),
    )
    try:
        store.log.append(lambda state: _if_unmoved(state, night, salt, entry))
    except (Moved, Refused):
        for unused in filter(None, (stored, changed_ids)):
            store.files.delete(unused.key)
        raise
    if not night.shadow:
        if store.log.state().live[night.day].revision == entry.revision:
            store.files.put(feed_key(night.day), feed)
        repair_feed(store, night.day)
    return entry


def _if_unmoved(state: State, night: Night, salt: Salt, entry: Published) -> Published:
    salt.refuse_unless(state.salt)
    promotion = state.in_force(night.day)
    in_force = night.shadow or night.published or (promotion and promotion.version == entry.version)
    if state.batches[night.stream].get(night.day) != night.published or not in_force:
        raise Moved
    if night.day < state.purged_before:
        raise Moved
    return entry
