"""Fits and decides a table in memory, through the same reading path as files. No store is used."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from fairops.config.settings import Config
from fairops.jobs.apply.recording import place_batch, refuse_too_many_held
from fairops.jobs.context import Context, open_context
from fairops.jobs.fit.aggregate import aggregate
from fairops.jobs.fit.job import draft_version
from fairops.parquet_files import as_text
from fairops.rule.expression import build_record
from fairops.store.version import Version
from fairops.warehouse.batch import Batch, refuse_bad_ids
from fairops.warehouse.columns.names import find_position
from fairops.warehouse.engines.duckdb import DuckDB
from fairops.warehouse.population import Population
from fairops.warehouse.sources.request import Window

TABLE = "the table"  # the source's name, in the configuration and in messages


def fit_table(config: Config, table: pl.DataFrame) -> Version:
    """Return a version fitted on all of a table's rows, without storing it."""
    with _open_table(config, table) as context:
        return draft_version(context, aggregate(context, config.fit, Window()), config.fit)


def decide_table(config: Config, table: pl.DataFrame, version: Version, salt: str) -> pl.DataFrame:
    """Return the version's decision for each row of a table, in the table's order and with its own ids."""
    with _open_table(config, table) as context:
        rows = context.population.read_night(config.today(), needs_groups=not version.predictor.group_blind)
        refuse_bad_ids(context.engine, rows, str(config.scores.id))
        batch = Batch.of(context.engine, rows, has_person=bool(config.scores.person))
        version.refuse_other_model(batch.models, TABLE, "model=")
        stream = context.engine.stream(batch.build_query("line")).sort("line")
        placements = place_batch(context, version, batch)
        record = build_record(stream, version.predictor, placements, salt)
        decided = as_text(record.drop("id", "person", "weight")).collect()
        held = dict(decided["held"].drop_nulls().value_counts().sort("held").rows())
        refuse_too_many_held(context, batch, len(decided), held)
    own_ids = table.to_series(find_position(str(config.scores.id), table.columns, TABLE) or 0)
    return decided.insert_column(0, own_ids.alias("id"))


@contextmanager
def _open_table(config: Config, table: pl.DataFrame) -> Iterator[Context]:
    """Yield a context whose scores are this table, registered with a DuckDB of its own."""
    engine = DuckDB(config.timezone)
    with open_context(config, engine=engine) as context:
        context.population = Population(engine, config, lambda rows, day: rows)  # there is no store, so no erasure
        # DuckDB lacks these types.
        table = table.with_columns(pl.col(pl.Float16).cast(pl.Float32))
        engine.register(TABLE, table.with_columns(pl.col(pl.Int128, pl.UInt128, pl.Null).cast(pl.String)))
        yield context
