"""Tells whether a date's rows have arrived in their source."""

import datetime as dt
from dataclasses import replace

from fairops.config.secrets import mask_passwords
from fairops.config.settings import Config, Source
from fairops.errors import Refused, TryLater
from fairops.sqltext import literal
from fairops.warehouse.columns import spellings
from fairops.warehouse.columns.answers import parse_truth
from fairops.warehouse.columns.extras import ExtraColumn
from fairops.warehouse.engines.engine import count_rows, find_offenders
from fairops.warehouse.opening import build_request
from fairops.warehouse.population import Population
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.request import NoRows
from fairops.wording import format_count


def read_arrived_rows(population: Population, day: dt.date, needs_groups: bool) -> Rows:
    """Return a date's rows, or raise TryLater if they are not there yet.

    Rows with no date are refused, and so are rows of another date where each batch has a place of its own.
    """
    _require_ready(population, day)
    try:
        rows = population.read_night(day, needs_groups, list_reason_columns(population.config))
    except NoRows as absent:
        raise _build_not_arrived_error(day, absent.message) from None
    tonight = rows.where(f"day = {literal(day)}") if rows.dated else rows
    if not count_rows(population.engine, tonight.sql):
        condition = rows.read[0].where
        where = f" where {condition}" if condition else ""
        waiting = _build_not_arrived_error(
            day, f"{rows.name} has no rows{' of that date' if rows.dated else ''}{where}."
        )
        if population.config.batches_have_own_place and count_rows(population.engine, rows.sql):
            waiting.remedy += f" If these are its rows, correct {population.config.batch_date}, or check timezone."
        raise waiting
    if rows.dated:
        # Such rows would belong to no batch, and never be decided.
        other = f"OR day <> {literal(day)}" if population.config.batches_have_own_place else ""
        if strays := find_offenders(population.engine, rows.where(f"day IS NULL {other}").sql, rows.places):
            count, first = strays
            raise Refused(
                "stray_rows",
                f"{rows.name}: {format_count(count, 'row has', 'rows have')} no date"
                f"{f' or another than {day}' if other else ''}{first}.",
                f"Nothing was published. Correct {population.config.batch_date}, or check timezone.",
            )
    return tonight


def list_reason_columns(config: Config) -> list[ExtraColumn]:
    """Return the columns of the upstream model's reason codes, which a batch carries as its extras."""
    reasons = enumerate(config.scores.reasons)
    return [ExtraColumn(f"reason{index}", f"scores.reasons[{index}]", name, "text") for index, name in reasons]


def _require_ready(population: Population, day: dt.date) -> None:
    """Raise TryLater unless batches.ready, which is a query or a marker's path, says that the batch is complete."""
    config = population.config
    if (ready := config.batches.ready) is None:
        return
    if ready.lstrip().lower().startswith(("select ", "select\n", "with ")):
        if not _is_true(_run_ready_query(population, ready, day)):
            raise _build_not_arrived_error(day, "The query in batches.ready does not say that it is complete.")
        return
    marker = replace(build_request(config, "batches", Source(source=ready)), night=day)
    if not population.engine.snapshots.exists(marker):
        raise _build_not_arrived_error(day, f"{mask_passwords(ready).replace('{date}', str(day))} is not there.")


def _run_ready_query(population: Population, ready: str, day: dt.date) -> object:
    """Return the first value of a query on the batches' database."""
    request = build_request(population.config, "batches")
    asking = request.settings.but(table=None, query=ready, where=None)
    try:
        table = population.engine.open(replace(request, settings=asking, every_column=True, night=day))
    except NoRows as absent:
        raise _build_not_arrived_error(day, absent.message) from None
    answers = population.engine.query(f"SELECT * FROM {table.sql} AS r LIMIT 1").rows()
    return answers[0][0] if answers else None


def _is_true(value: object) -> bool:
    """Return whether the value that the batches.ready query gave is true, and refuse one that is not a truth value."""
    truth = parse_truth(value)
    if truth is None:
        word = spellings.normalize_answer(value)
        raise Refused(
            "bad_config",
            f"The query in batches.ready gave {word[:40]!r}, which is neither true nor false.",
            "Make it a comparison, such as SELECT status = 'done' FROM loads.",
        )
    return truth


def _build_not_arrived_error(day: dt.date, cause: str) -> TryLater:
    return TryLater(
        "batch_not_ready",
        f"The batch for {day} has not arrived. {cause}",
        "Nothing was published. Run it again once the batch is complete.",
    )
