"""Opens the source of a section of the settings, with only the rows and the faults that concern one job."""

from collections.abc import Collection
from dataclasses import replace

from fairops.config.settings import Config, Source
from fairops.errors import Refused
from fairops.sqltext import literals
from fairops.warehouse.columns.meaning import Columns
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import is_in_window
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.table import FILE
from fairops.wording import format_count


def build_request(config: Config, section: str, settings: Source | None = None) -> Request:
    """Return a request for a section's source that asks for no column yet."""
    settings = settings or getattr(config, section)
    scores = config.scores
    if not settings.source:  # a section with only a table or a query reads from the scores' database
        shared = {key: getattr(settings, key) or getattr(scores, key) for key in ("driver", "catalog", "options")}
        database_format = scores.format if scores.table or scores.query else None
        settings = settings.but(source=scores.source, format=settings.format or database_format, **shared)
    if section == "batches" and settings.where is None:
        settings = settings.but(where=scores.where)
    return Request(section, settings, config.folder, config.timezone, wanted_later=_list_configured_columns(config))


def list_configured_requests(config: Config) -> list[Request]:
    """Return a request for the scores, and one for each other section that has a source of its own."""
    requests = [build_request(config, "scores")]
    for section in ("batches", "groups", "outcomes"):
        settings = getattr(config, section)
        if settings and settings.has_own_source:
            requests.append(build_request(config, section))
    return requests


def open_columns(engine: Engine, request: Request, may_lack: Collection[str] = ()) -> Columns:
    """Open a source. Every file with rows of the requested dates must have the wanted columns, but for `may_lack`."""
    condition = request.settings.where
    setting = request.setting("where")
    if condition and not request.settings.driver:  # a driver's warehouse has applied it
        from fairops.warehouse.columns import where

        names = where.list_columns(condition, setting)
        in_condition = {f"{setting}[{index}]" if index else setting: name for index, name in enumerate(names)}
        request = replace(request, wanted={**request.wanted, **in_condition})
        columns = Columns(engine, engine.open(request))
        if columns.table.files_lacking.keys() & names:  # their rows would fail the condition, and vanish
            _refuse_files_that_lack(_limit_checks_to_dates(columns), names)
        columns = where.filter_rows(columns, condition, setting)
    else:
        columns = Columns(engine, engine.open(request))
    columns = _limit_checks_to_dates(columns)
    _refuse_files_that_lack(columns, [name for name in request.wanted.values() if name not in may_lack])
    return columns


def _limit_checks_to_dates(columns: Columns) -> Columns:
    """Return the columns with faults looked for only in rows of the requested dates, and rows with no date."""
    request = columns.request
    day = columns.read_day(request.date_column) if request.dates else None
    if not day:
        return columns
    return columns.with_checks_only_on(f"{day} IS NULL OR ({is_in_window(day, request.dates)})")


def _refuse_files_that_lack(columns: Columns, names: Collection[str]) -> None:
    """Refuse a source in which rows that matter to the job are in files without one of these columns."""
    for name in names:
        files = columns.table.files_lacking.get(name)
        if files and (found := columns.find_faulty(f"{FILE} IN ({literals(files)})")):
            count, first = found
            raise Refused(
                "missing_column",
                f"{columns.source}: {format_count(count, 'row is in a file that has', 'rows are in files that have')} "
                f"no column {name!r}{first}.",
                "Add the column to those files, or move them out of the source.",
            )


def _list_configured_columns(config: Config) -> list[str]:
    """Return the name of every column that the configuration names."""
    scores, outcomes = config.scores, config.outcomes
    names = [scores.id, scores.person, scores.date, scores.score, scores.prediction, scores.weight, scores.model]
    names += [scores.decision, *scores.groups, *scores.reasons, config.groups.id, config.batch_date]
    names += config.groups.proxy_columns
    if outcomes:
        names += [outcomes.id, outcomes.date, outcomes.label, outcomes.known_on]
    return [name for name in names if name]
