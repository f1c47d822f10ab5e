"""Opening a section's source, with only the rows and the faults that concern one job."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from fairops.config.settings import Config, Source
from fairops.errors import Refused
from fairops.sqltext import literals
from fairops.warehouse.columns.meaning import Columns
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import in_window
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.table import FILE


def request_for(config: Config, section: str, settings: Source | None = None) -> Request:
    """Return a request for a section's source that asks for no column yet."""
    settings, scores = settings or getattr(config, section), config.scores
    if not settings.source:  # a section with only a table or a query reads from the scores' database
        shared = {key: getattr(settings, key) or getattr(scores, key) for key in ("driver", "catalog", "options")}
        database_format = scores.format if scores.table or scores.query else None
        settings = settings.but(source=scores.source, format=settings.format or database_format, **shared)
    if section == "batches" and settings.where is None:
        settings = settings.but(where=scores.where)
    return Request(section, settings, config.folder, config.timezone, wanted_later=[*_column_names(config)])


def configured_requests(config: Config) -> list[Request]:
    others = [name for name in ("batches", "groups", "outcomes") if (own := getattr(config, name)) and own.lives_apart]
    return [request_for(config, section) for section in ("scores", *others)]


def open_columns(engine: Engine, request: Request, may_lack: Collection[str] = ()) -> Columns:
    """Open a source. Every file with rows of the requested dates must have the wanted columns, but for `may_lack`."""
    condition, setting = request.settings.where, request.setting("where")
    if condition and not request.settings.driver:  # a driver's warehouse has applied it
        from fairops.warehouse.columns import where

        names = where.columns_in(condition, setting)
        in_condition = {f"{setting}{f'[{i}]' if i else ''}": name for i, name in enumerate(names)}
        request = replace(request, wanted={**request.wanted, **in_condition})
        columns = Columns(engine, engine.open(request))
        if columns.table.files_lacking.keys() & names:  # their rows would fail the condition, and vanish
            _refuse_files_that_lack(_checking_its_dates(columns), names)
        columns = where.meeting(columns, condition, setting)
    else:
        columns = Columns(engine, engine.open(request))
    columns = _checking_its_dates(columns)
    _refuse_files_that_lack(columns, [name for name in request.wanted.values() if name not in may_lack])
    return columns


def _checking_its_dates(columns: Columns) -> Columns:
    request = columns.request
    if not (request.dates and (day := columns.day(request.date_column))):
        return columns
    return columns.checking_only(f"{day} IS NULL OR ({in_window(day, request.dates)})")


def _refuse_files_that_lack(columns: Columns, names: Collection[str]) -> None:
    for name in names:
        files = columns.table.files_lacking.get(name)
        if files and (found := columns.find_faulty(f"{FILE} IN ({literals(files)})")):
            raise Refused(
                "missing_column",
                f"{columns.source}: {found[0]:,} rows are in files that have no column {name!r}{found[1]}.",
                "Add the column to those files, or move them out of the source.",
            )


def _column_names(config: Config) -> Iterator[str]:
    scores, outcomes = config.scores, config.outcomes
    names = [scores.id, scores.person, scores.date, scores.score, scores.prediction, scores.weight, scores.model]
    names += [scores.decision, *scores.groups, config.groups.id, config.batch_date]
    names += [outcomes.id, outcomes.date, outcomes.label, outcomes.known_on] if outcomes else []
    return filter(None, names)
