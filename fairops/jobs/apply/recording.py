"""Has the engine write a night's record and feed, before anything is committed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fairops.errors import FairopsError, Refused
from fairops.jobs.context import Context
from fairops.rule.placement import Placement, place
from fairops.store.entries import Stored, StoredInParts, StoredTable
from fairops.store.files import hash_file
from fairops.store.version import Version
from fairops.warehouse.batch import Batch
from fairops.warehouse.engines.engine import Decider, Destination, RecordFiles, WrittenFile
from fairops.warehouse.sources.request import build_source_changed_error
from fairops.wording import format_count

_HELD_ROWS_ALWAYS_ALLOWED = 20


@dataclass(frozen=True)
class DraftTable:
    """A table that is written and not committed: in the staging folder, or already under its `key` in a bucket."""

    key: str  # of the folder of its parts. As one staged file, it gets that name with .parquet.
    files: Sequence[WrittenFile]

    @property
    def locations(self) -> list[str]:
        return [file.location for file in self.files]


@dataclass(frozen=True)
class Draft:
    """A record and its feed. The feed is built first so that a full disk cannot come after the commit."""

    record: DraftTable
    feed: Path | None
    rows: int
    accepted: int
    randomized: int
    held: dict[str, int]


class Recorder:
    """Has the engine write the files of one revision of a night. `make_key` gives a new key for a kind of table."""

    def __init__(
        self, context: Context, folder: Path, make_key: Callable[[str], str], revision: int, with_feed: bool
    ) -> None:
        self._context = context
        self._folder = folder
        self._make_key = make_key
        self._revision = revision
        # No machine of a cluster sees this folder then, so the feed is made from the record once that is committed.
        self._with_feed = with_feed and not context.executors_use_bucket
        self._keys: list[str] = []
        self._kept: set[str] = set()

    def decide(self, batch: Batch, version: Version, salt: str) -> Draft:
        """Decide every row of the batch, and write the record and the feed."""
        placements = place_batch(self._context, version, batch)
        decider = Decider(version.predictor, version.version, placements, batch.extras, salt)
        draft = self._write_record(batch.build_query(), decider, batch.size)
        if draft.rows != batch.size:
            raise build_source_changed_error(batch.rows.name)
        return draft

    def rewrite(self, select: str, rows: int) -> Draft:
        """Write a record and a feed of about so many rows, which are decided already."""
        return self._write_record(select, None, rows)

    def write(self, name: str, select: str, rows: int) -> DraftTable:
        """Write another table of about so many rows, which have ids."""
        key, destination = self._choose_destination(name, rows)
        return DraftTable(key, self._context.engine.write(select, destination))

    def keep(self, table: DraftTable) -> StoredTable:
        """Put a table in the store unless it is there already, and return it for an entry to commit."""
        is_staged, parts = not self._context.executors_use_bucket, []
        for file in table.files:
            path = Path(file.location)
            key = f"{table.key}.parquet" if is_staged and len(table.files) == 1 else f"{table.key}/{path.name}"
            parts.append(Stored(key=key, sha256=file.sha256 or hash_file(path)))
            if is_staged:
                self._context.store.files.put(key, path)
        self._kept.update(part.key for part in parts)
        return parts[0] if len(parts) == 1 else StoredInParts(key=table.key, parts=parts)

    def discard_unkept(self) -> None:
        """Delete from a bucket the drafts that were not kept, and the files of tasks that failed."""
        files = self._context.store.files
        for folder in self._keys if self._context.executors_use_bucket else []:
            for key in set(files.list_keys(folder)) - self._kept:
                files.delete(key)

    def _choose_destination(self, name: str, rows: int) -> tuple[str, Destination]:
        key = self._make_key(name)
        self._keys.append(key)
        url = self._context.store.files.locate(key) if self._context.executors_use_bucket else None
        return key, Destination(self._folder / key.rpartition("/")[2], url, rows)

    def _write_record(self, select: str, decider: Decider | None, size: int) -> Draft:
        """Have the engine write a record and a feed from a query, and return them with their totals."""
        key, destination = self._choose_destination("record", size)
        feed = Path(f"{destination.staging}-feed") if self._with_feed else None
        written = self._context.engine.write_record(select, decider, RecordFiles(destination, feed, self._revision))
        reasons, rows, accepted, randomized = written.totals.get_columns()
        held = dict(sorted((reason, count) for reason, count in zip(reasons, rows, strict=True) if reason))
        record = DraftTable(key, written.files)
        return Draft(record, feed, int(rows.sum()), int(accepted.sum()), int(randomized.sum()), held)


@contextmanager
def open_recorder(
    context: Context, make_key: Callable[[str], str], revision: int, with_feed: bool
) -> Iterator[Recorder]:
    """Yield a recorder, and at the end remove whatever it wrote that was not kept."""
    with context.store.files.make_staging_folder() as folder:
        recorder = Recorder(context, folder, make_key, revision, with_feed)
        try:
            yield recorder
        finally:
            # No entry names those files, and a purge or an erasure removes any that are left.
            with suppress(FairopsError):
                recorder.discard_unkept()


def place_batch(context: Context, version: Version, batch: Batch) -> list[Placement]:
    """Return the placement of each distinct spelling of the batch's protected values: its rule, or why it is held.

    If apply.unknown_group is "fail", refuse a batch in which any would be held.
    """
    policy = context.config.apply.unknown_group
    placements = [place(version.predictor, spelling, policy == "group_blind") for spelling in batch.spellings]
    unknown = sum(rows for each, rows in zip(placements, batch.spellings.values(), strict=True) if each.held)
    if unknown and policy == "fail":
        raise Refused(
            "unknown_group",
            f"{batch.rows.name}: {format_count(unknown, 'row has', 'rows have')} no group, "
            f"or one that version {version.version} never saw.",
            'Nothing was published. Correct them, refit, or set apply.unknown_group to "hold".',
        )
    return placements


def refuse_too_many_held(context: Context, batch: Batch, rows: int, by_reason: Mapping[str, int]) -> None:
    """Refuse a batch in which more than apply.max_held_share of the rows are held, unless those are very few."""
    held = sum(by_reason.values())
    max_share = context.config.apply.max_held_share
    if held > _HELD_ROWS_ALWAYS_ALLOWED and held > max_share * rows:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in by_reason.items())
        raise Refused(
            "too_many_held",
            f"{batch.rows.name}: {held:,} of {rows:,} rows would be held ({reasons}), "
            f"more than apply.max_held_share = {max_share:g}.",
            "Nothing was published. Correct the source, refit if there is a new group, or raise the setting.",
        )
