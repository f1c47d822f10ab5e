"""The columns of a record that downstream systems get. sql/decide/feed.sql says the same in SQL."""

import polars as pl


def feed_of(record: pl.LazyFrame, revision: int) -> pl.LazyFrame:
    """Return the feed's rows for a record.

    The date is in the folder's name alone, because pandas and Arrow refuse a folder key that is a column too.
    """
    return record.select("id", "decision", "version", pl.lit(revision, pl.Int32).alias("revision"))


def apply_overrides(feed: pl.LazyFrame, overrides: pl.LazyFrame) -> pl.LazyFrame:
    """Return the feed with people's decisions in place of the rule's. An override of no row of it has no effect."""
    joined = feed.join(overrides.select("id", override="decision"), on="id", how="left")
    return joined.with_columns(decision=pl.coalesce("override", "decision")).drop("override")
