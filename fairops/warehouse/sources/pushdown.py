"""Which columns and which range of dates to ask of a table's own library."""

import datetime as dt
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from fairops.warehouse.columns.names import position_of, positions_of
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.table import ColumnKind

Bound = dt.date | dt.datetime | str | int
_ISO_DAY = r"\d{4}-\d\d-\d\d"


@dataclass(frozen=True)
class DateRange:
    """Values of the date column from `low` up to but not including `high`. None leaves an end open."""

    column: str
    low: Bound | None
    high: Bound | None


def wanted_columns(names: Sequence[str], asked: Iterable[str], every_column: bool) -> list[str]:
    positions = {position for name in asked for position in positions_of(name, names)}
    return list(names) if every_column else [names[position] for position in sorted(positions) or [0]]


def date_range(
    request: Request, kinds: dict[str, ColumnKind], extremes: Callable[[str], Iterable[tuple[object, object]]]
) -> DateRange | None:
    """Return a range that holds every row of the requested dates, or None if none can be known.

    `extremes` gives the lowest and highest value of a column in each file, with None where a file does not say.
    Text and whole numbers only sort as dates if they are written year first, which those values must show.
    """
    if not (request.date_column and request.dates):
        return None
    if (position := position_of(request.date_column, list(kinds), request.name)) is None:
        return None
    column, kind = list(kinds.items())[position]
    first, last = request.dates.first, request.dates.last

    def between(bound: Callable[[dt.date], Bound], margin: int = 0) -> DateRange:
        low = first and first.toordinal() - margin
        high = last and last.toordinal() + 1 + margin
        ends = (bound(dt.date.fromordinal(end)) if end and 400_000 < end < 3_000_000 else None for end in (low, high))
        return DateRange(column, *ends)

    if kind == "date":
        return between(lambda day: day)
    if kind == "time":
        return between(lambda day: dt.datetime.combine(day, dt.time.min))
    if kind == "zoned_time":
        return between(lambda day: dt.datetime.combine(day, dt.time.min, ZoneInfo(request.timezone)).astimezone(dt.UTC))
    if kind not in ("text", "whole") or request.settings.date_format not in (None, "%Y-%m-%d", "%Y%m%d"):
        return None
    ends = {(str(lowest), str(highest)) for lowest, highest in extremes(column)}
    seen = {value for pair in ends for value in pair}

    def all_are(pattern: str) -> bool:
        return all(re.fullmatch(pattern, value) for value in seen)

    if all_are(r"\d{8}"):
        return between(lambda day: int(f"{day:%Y%m%d}") if kind == "whole" else f"{day:%Y%m%d}")
    if all_are(_ISO_DAY) and all(lowest == highest for lowest, highest in ends):
        return between(str)
    # A value may have a time and a zone, and its date can then be two days from the business date.
    return between(str, margin=2) if all_are(f"{_ISO_DAY}.*") else None
