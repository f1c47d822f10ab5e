"""The columns of a record that downstream systems get. sql/decide/feed.sql says the same in SQL."""

import polars as pl


def feed_of(record: pl.LazyFrame, revision: int) -> pl.LazyFrame:
    """Return the feed's rows for a record.

    The date is in the folder's name alone, because pandas and Arrow refuse a folder key that is a column too.
    """
    return record.select("id", "decision", "version", pl.lit(revision, pl.Int32).alias("revision"))
