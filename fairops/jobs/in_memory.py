"""Runs jobs on a table in memory, through the same reading path as files. No store is used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from fairops.config.settings import Config
from fairops.core.audit.rates import measure_rates
from fairops.core.audit.sample import Sample
from fairops.core.counts import Counts
from fairops.core.groups import NamedValues
from fairops.jobs.alternatives.editions import build_full_edition
from fairops.jobs.alternatives.job import run_search
from fairops.jobs.alternatives.request import SearchRequest
from fairops.jobs.apply.recording import place_batch, refuse_too_many_held
from fairops.jobs.audit.job import build_figures, count_audit
from fairops.jobs.audit.subject import AuditRequest
from fairops.jobs.compare import compare_counts
from fairops.jobs.context import Context, open_context
from fairops.jobs.fit.aggregate import aggregate
from fairops.jobs.fit.job import draft_version
from fairops.parquet_files import as_text
from fairops.results.alternatives import Alternatives
from fairops.results.audit import Audit, DecisionRates
from fairops.results.versions import CompareResult
from fairops.rule.expression import build_record
from fairops.store.state import State
from fairops.store.store import Store
from fairops.store.version import Version
from fairops.warehouse.batch import Batch, refuse_bad_ids
from fairops.warehouse.columns.names import find_position
from fairops.warehouse.engines.duckdb import DuckDB
from fairops.warehouse.engines.transcript import Transcript
from fairops.warehouse.population import Population
from fairops.warehouse.sources.request import Window

TABLE = "the table"  # the source's name, in the configuration and in messages


class _NoStore(Store):
    """Stands in for the store: its log is empty, and it has no files that a job could read or write."""

    def __init__(self) -> None:
        self._state = State()

    @property
    def state(self) -> State:
        return self._state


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


def audit_table(
    config: Config, table: pl.DataFrame, thresholds: Sequence[float], reference: NamedValues, exclude_small: bool
) -> tuple[Audit, list[Counts], DecisionRates]:
    """Return a table's audit with nothing withheld, the scores that its page draws, and everyone's rates together."""
    # Solving for each criterion takes far longer than the rest, and `compare_table` does it on request.
    request = AuditRequest(Window(), config.audit, thresholds=thresholds, with_criteria=False)
    with _open_table(config, table) as opened:
        transcript = Transcript(opened.engine, config.timezone)
        context = _without_store(opened, transcript)
        counted = count_audit(context, transcript, request, reference, exclude_small)
        result, counts = build_figures(context, counted)
    everyone = Sample.total(counted.measured.samples)
    return result, counts, measure_rates({}, everyone.decisions, everyone.design_effect, counted.measured.label_status)


def compare_table(config: Config, table: pl.DataFrame) -> tuple[CompareResult, Counts]:
    """Return every criterion side by side on a table's rows, and the counts that its page draws."""
    with _open_table(config, table) as context:
        counted = aggregate(context, config.fit, Window())
        return compare_counts(context, counted, config.fit), counted.counts


def search_table(config: Config, table: pl.DataFrame, request: SearchRequest) -> Alternatives:
    """Return a search of a table's candidate scores, with nothing withheld."""
    with _open_table(config, table) as opened:
        transcript = Transcript(opened.engine, config.timezone)
        return build_full_edition(run_search(_without_store(opened, transcript), transcript, request)).result


def _without_store(opened: Context, transcript: Transcript) -> Context:
    """Return a context on the same table, for a job that asks what is in the log."""
    context = Context(opened.config, store=_NoStore(), engine=transcript)
    context.population = opened.population
    return context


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
