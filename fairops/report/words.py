"""Numbers and names as a reader sees them."""

from collections.abc import Mapping, Sequence

from fairops.core.audit.bands import blurred
from fairops.core.groups import format_group
from fairops.wording import NOT_MEASURABLE

_LONGEST_NAME = 80


def name(group: Mapping[str, str] | None) -> str:
    return shortened(format_group(group)) if group else "everyone"


def shortened(text: str, most: int = _LONGEST_NAME) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def columns(by: Sequence[str]) -> str:
    return shortened(" and ".join(by))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def people(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 or float(count).is_integer() else f"{count:,.2f}"


def decimal(value: float | None, pattern: str = ".3f") -> str:
    return NOT_MEASURABLE if value is None else format(value, pattern)


def ratio(value: float | None) -> str:
    """Never rounded up to four fifths from below."""
    return "0.799" if value is not None and 0.7995 <= value < 0.8 else decimal(value)


def span(ends: Sequence[float | None] | None, scale: float = 100, pattern: str = ".1f") -> str:
    return " to ".join("any" if end is None else format(scale * end, pattern) for end in ends) if ends else ""


def score(value: float) -> str:
    return f"{blurred(value):g}"
