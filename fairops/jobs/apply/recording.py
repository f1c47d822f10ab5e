"""Writes a night's record and feed to a staging folder, before anything is committed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.rule.placement import Placement, place
from fairops.store.version import Version
from fairops.warehouse.batch import Batch
from fairops.warehouse.engines.engine import Decider, RecordFiles
from fairops.warehouse.sources.request import build_source_changed_error
from fairops.wording import format_count

_HELD_ROWS_ALWAYS_ALLOWED = 20


@dataclass(frozen=True)
class Draft:
    """A record and its feed, staged. The feed is built first so that a full disk cannot come after the commit."""

    record: Path
    feed: Path | None
    rows: int
    accepted: int
    randomized: int
    held: dict[str, int]


class Recorder:
    """Has the engine write the files of one revision of a night."""

    def __init__(self, context: Context, folder: Path, revision: int, with_feed: bool) -> None:
        self._context = context
        self._folder = folder
        self._revision = revision
        self._with_feed = with_feed

    def decide(self, batch: Batch, version: Version, salt: str) -> Draft:
        """Decide every row of the batch, and write the record and the feed."""
        placements = place_batch(self._context, version, batch)
        decider = Decider(version.predictor, version.version, placements, batch.extras, salt)
        draft = self._write("decided", batch.build_query(), decider)
        if draft.rows != batch.size:
            raise build_source_changed_error(batch.rows.name)
        return draft

    def rewrite(self, select: str) -> Draft:
        """Write a record and a feed of rows that are decided already."""
        return self._write("extended", select, None)

    def write_changes(self, select: str) -> Path:
        """Write the ids that differ from the revision before, and return their file."""
        path = self._folder / "changes"
        self._context.engine.write(select, path)
        return path

    def _write(self, name: str, select: str, decider: Decider | None) -> Draft:
        """Have the engine write a record and a feed from a query, and return them with their totals."""
        feed = self._folder / f"{name}-feed" if self._with_feed else None
        files = RecordFiles(self._folder / name, feed, self._revision)
        totals = self._context.engine.write_record(select, decider, files)
        reasons, rows, accepted, randomized = totals.get_columns()
        held = {reason: count for reason, count in zip(reasons, rows, strict=True) if reason}
        return Draft(
            files.record, feed, int(rows.sum()), int(accepted.sum()), int(randomized.sum()), dict(sorted(held.items()))
        )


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
