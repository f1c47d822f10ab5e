"""Has Spark's executors write a date's decisions for a Delta table, so that the driver handles none of them."""

from typing import TYPE_CHECKING

from fairops.jobs.context import Context
from fairops.sqltext import query
from fairops.store.entries import Published, list_parts
from fairops.store.log import build_damaged_error
from fairops.store.override_files import refuse_changed_overrides

if TYPE_CHECKING:
    from fairops.warehouse.engines.executor_files import Upload, WrittenPart


def upload_decisions(context: Context, night: Published, upload: "Upload") -> "list[WrittenPart]":
    """Write the feed's rows of a night through an upload, and refuse a record that is not as it was committed."""
    from fairops.warehouse.engines.spark import Spark

    engine = context.engine
    assert isinstance(engine, Spark)
    digests = engine.digest_files(context.locate_for_engine(night.record))
    for part, digest in zip(list_parts(night.record), digests, strict=True):
        if digest != part.sha256:
            raise build_damaged_error(part.key, "was changed after it was stored")
    refuse_changed_overrides(context.store, night.date)
    rows = context.with_overrides(context.read_records([night], night.columns), [night])
    return engine.upload(query("decide/delivered", rows=rows.sql, revision=night.revision), night.rows, upload)
