"""Works out which columns and which range of dates to ask of a table's own library, so that it reads less."""

import datetime as dt
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from fairops.warehouse.columns.names import find_position, find_positions
from fairops.warehouse.columns.spellings import YEAR_FIRST_FORMATS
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


def select_columns(names: Sequence[str], asked: Iterable[str], every_column: bool) -> list[str]:
    """Return the names that were asked for, in the table's order, or with `every_column`, all of them.

    If none is there it returns the first name, because a query needs a column, and the caller names what is missing.
    """
    if every_column:
        return list(names)
    positions = {position for name in asked for position in find_positions(name, names)}
    return [names[position] for position in sorted(positions) or [0]]


def find_date_range(
    request: Request, kinds: dict[str, ColumnKind], extremes: Callable[[str], Iterable[tuple[object, object]]]
) -> DateRange | None:
    """Return a range that holds every row of the requested dates, or None if none can be known.

    `extremes` gives the lowest and highest value of a column in each file, with None where a file does not say.
    Text and whole numbers only sort as dates if they are written year first, which those values must show.
    """
    if not (request.date_column and request.dates):
        return None
    if (position := find_position(request.date_column, list(kinds), request.name)) is None:
        return None
    column, kind = list(kinds.items())[position]
    first, last = request.dates.first, request.dates.last

    def build_range(to_bound: Callable[[dt.date], Bound], margin: int = 0) -> DateRange:
        """Return the requested dates, widened by `margin` days, with each end converted by `to_bound`."""

        def convert(day: dt.date | None, days_later: int) -> Bound | None:
            if day is None:
                return None
            ordinal = day.toordinal() + days_later
            # An end before about the year 1100, or after about 8200, is left open.
            return to_bound(dt.date.fromordinal(ordinal)) if 400_000 < ordinal < 3_000_000 else None

        return DateRange(column, convert(first, -margin), convert(last, 1 + margin))

    if kind == "date":
        return build_range(lambda day: day)
    if kind == "time":
        return build_range(lambda day: dt.datetime.combine(day, dt.time.min))
    if kind == "zoned_time":
        return build_range(
            lambda day: dt.datetime.combine(day, dt.time.min, ZoneInfo(request.timezone)).astimezone(dt.UTC)
        )
    if kind not in ("text", "whole") or request.settings.date_format not in YEAR_FIRST_FORMATS:
        return None
    ends = {(str(lowest), str(highest)) for lowest, highest in extremes(column)}
    seen = {value for pair in ends for value in pair}

    def all_match(pattern: str) -> bool:
        return all(re.fullmatch(pattern, value) for value in seen)

    if all_match(r"\d{8}"):
        return build_range(lambda day: int(f"{day:%Y%m%d}") if kind == "whole" else f"{day:%Y%m%d}")
    if all_match(_ISO_DAY) and all(lowest == highest for lowest, highest in ends):
        return build_range(str)
    # A value may have a time and a zone, and its date can then be two days from the business date.
    return build_range(str, margin=2) if all_match(f"{_ISO_DAY}.*") else None
