"""Writing a night's record and feed: by polars here, or by Spark's executors."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

import polars as pl

from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.rule.expression import record_of
from fairops.rule.placement import Placement, place
from fairops.rule.sql import record_sql
from fairops.sqltext import query
from fairops.store.feed import feed_of
from fairops.store.parquet import sink
from fairops.store.version import Version
from fairops.warehouse.batch import Batch
from fairops.warehouse.engines.failures import explained
from fairops.warehouse.sources.request import source_changed

if TYPE_CHECKING:
    from fairops.warehouse.engines.spark import Spark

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
    def __init__(self, context: Context, folder: Path, revision: int, with_feed: bool) -> None:
        self._context = context
        self._folder = folder
        self._revision = revision
        self._with_feed = with_feed
        self._spark = cast("Spark", context.engine) if context.config.spark else None

    def decide(self, batch: Batch, version: Version, salt: str) -> Draft:
        placements, predictor = placements_of(self._context, version, batch), version.predictor
        if self._spark:
            select = record_sql(batch.select(), batch.extras, predictor, placements, version.version)
            draft = self._by_spark(self._spark, "decided", select, salt=salt)
        else:
            rows = record_of(self._context.engine.stream(batch.select()), predictor, placements, salt)
            draft = self._by_polars("decided", rows.with_columns(version=pl.lit(version.version, pl.Int32)), batch)
        if draft.rows != batch.size:
            raise source_changed(batch.rows.name)
        return draft

    def rewrite(self, select: str, batch: Batch) -> Draft:
        """A record made of rows that are decided already."""
        if self._spark:
            return self._by_spark(self._spark, "extended", select)
        return self._by_polars("extended", self._context.engine.stream(select), batch)

    def listing(self, select: str) -> Path:
        path = self._folder / "listing"
        if self._spark:
            self._spark.write(select, path)
        else:
            sink(self._context.engine.stream(select), path).collect()
        return path

    def _paths(self, name: str) -> tuple[Path, Path | None]:
        return self._folder / name, self._folder / f"{name}-feed" if self._with_feed else None

    def _by_polars(self, name: str, rows: pl.LazyFrame, batch: Batch) -> Draft:
        record, feed = self._paths(name)
        # One pass feeds all three. Without the cache, each would start the stream again.
        rows = rows.cache()
        totals = rows.group_by("held").agg(pl.len(), pl.col("decision").sum(), pl.col("coin").count())
        outputs = [
            totals,
            sink(rows, record),
            *([sink(feed_of(rows, self._revision), feed)] if feed else []),
        ]
        try:
            return _draft(record, feed, pl.collect_all(outputs, engine="streaming")[0])
        except pl.exceptions.PolarsError as error:
            raise explained(error, batch.rows.name) from None

    def _by_spark(self, spark: "Spark", name: str, select: str, **parameters: str) -> Draft:
        record, feed = self._paths(name)
        spark.write(select, record, parameters)
        written = spark.parquet([str(record)])
        if feed:
            spark.write(query("decide/feed", record=written, revision=self._revision), feed)
        return _draft(record, feed, spark.query(query("count/totals", record=written)))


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


def refuse_too_many_held(context: Context, batch: Batch, rows: int, by_reason: Mapping[str, int]) -> None:
    held, most = sum(by_reason.values()), context.config.apply.max_held_share
    if held > _HELD_ROWS_ALWAYS_ALLOWED and held > most * rows:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in by_reason.items())
        raise Refused(
            "too_many_held",
            f"{batch.rows.name}: {held:,} of {rows:,} rows would be held ({reasons}), "
            f"more than apply.max_held_share = {most:g}.",
            "Nothing was published. Correct the source, refit if there is a new group, or raise the setting.",
        )


def _draft(record: Path, feed: Path | None, totals: pl.DataFrame) -> Draft:
    """`totals` has rows, accepted and randomized for each reason of holding."""
    rows, accepted, randomized = (int(column.sum()) for column in totals.get_columns()[1:])
    return Draft(record, feed, rows, accepted, randomized, dict(sorted(row[:2] for row in totals.rows() if row[0])))
