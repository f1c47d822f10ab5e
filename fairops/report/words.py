"""Formatting numbers and names for the pages and findings."""

import datetime as dt
from collections.abc import Mapping, Sequence

from fairops.core.audit.bands import round_for_publication
from fairops.core.groups import format_group
from fairops.wording import NOT_MEASURABLE
from fairops.wording import format_ratio as format_ratio

_LONGEST_NAME = 80


def format_name(group: Mapping[str, str] | None) -> str:
    """Return a group's name, shortened if it is long, or "everyone" for no group."""
    return shorten(format_group(group)) if group else "everyone"


def shorten(text: str, max_length: int = _LONGEST_NAME) -> str:
    """Return the text, cut to `max_length` characters with an ellipsis if it is longer."""
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def format_columns(by: Sequence[str]) -> str:
    """Return the names of protected columns as a phrase, such as "race and sex"."""
    return shorten(" and ".join(by))


def capitalize(text: str) -> str:
    """Return the text with a capital first letter. The rest is unchanged, so "TPR" stays "TPR"."""
    return text[:1].upper() + text[1:]


def format_people(count: float) -> str:
    """Return a number of people, with decimals only if it is under 100 and weights make it fractional."""
    return f"{count:,.0f}" if count >= 100 or float(count).is_integer() else f"{count:,.2f}"


def format_decimal(value: float | None, pattern: str = ".3f") -> str:
    """Return a number in the given format, or for None, the words that say it cannot be measured."""
    return NOT_MEASURABLE if value is None else format(value, pattern)


def format_ratio_interval(ends: Sequence[float | None] | None) -> str:
    """Return the interval of an impact ratio, or nothing if it has none. An open end is "any"."""
    return " to ".join(format_ratio(end, missing="any") for end in ends or [])


def format_interval(ends: Sequence[float | None] | None, scale: float = 100, pattern: str = ".1f") -> str:
    """Return an interval as "low to high", by default in percentage points. An open end is "any"."""
    if not ends:
        return ""
    return " to ".join("any" if end is None else format(scale * end, pattern) for end in ends)


def format_score(value: float) -> str:
    """Return a score to the few digits that may be published."""
    return f"{round_for_publication(value):g}"


def format_time(moment: dt.datetime) -> str:
    """Return a moment to the minute, in UTC."""
    return f"{moment.astimezone(dt.UTC):%Y-%m-%d %H:%M} UTC"


def format_segment(segment: Mapping[str, str | None]) -> str:
    """Return a segment's values as its name."""
    return shorten(" / ".join("(missing)" if value is None else value for value in segment.values()))
