"""Finds which of a source's columns a setting names."""

import re
from collections.abc import Iterable, Mapping, Sequence

from fairops.errors import Refused
from fairops.wording import list_briefly, suggest_nearest

_NAME_OF_A_DATE = re.compile(r"(.*_)?(date|day|dt|ds|time|timestamp|ts|month|year)(_.*)?|.*_(on|at)")


def normalize_name(name: str) -> str:
    """Return a header without its case, and with any run of spaces, dashes or underscores as one."""
    return re.sub(r"[\s_\-]+", "_", name.strip().casefold())


def is_named_like_a_date(name: str) -> bool:
    """Return whether a column's name, such as scored_on or event_ts, suggests that it holds dates."""
    return bool(_NAME_OF_A_DATE.fullmatch(normalize_name(name)))


def find_positions(name: str, columns: Sequence[str]) -> list[int]:
    """Return the positions of the columns with exactly this name, or failing that, with a name like it."""
    exact = [index for index, column in enumerate(columns) if column == name]
    return exact or [index for index, column in enumerate(columns) if normalize_name(column) == normalize_name(name)]


def find_position(name: str, columns: Sequence[str], source: str) -> int | None:
    """Return the position of the column with this name, or None. Several that could be it are refused."""
    positions = find_positions(name, columns)
    if len(positions) > 1:
        raise build_ambiguous_column_error(name, [columns[index] for index in positions], source)
    return positions[0] if positions else None


def build_ambiguous_column_error(name: str, matches: Sequence[str], source: str) -> Refused:
    """Return the error for a name that fits several columns."""
    exactly = f"Name one exactly: {list_briefly(map(repr, matches))}. Or rename" if len(set(matches)) > 1 else "Rename"
    message = f"{source} has {len(matches)} columns that could be {name!r}."
    return Refused("ambiguous_column", message, f"{exactly} or remove all but one.")


def refuse_missing_columns(wanted: Mapping[str, str], columns: Iterable[str], source: str) -> None:
    """Refuse a source that lacks a wanted column. `wanted` maps each setting that names a column to that name."""
    columns = list(columns)
    missing = {key: name for key, name in wanted.items() if not find_positions(name, columns)}
    if missing:
        named = ", ".join(f"{name!r} ({key})" for key, name in missing.items())
        hints = "".join(suggest_nearest(name, columns) for name in missing.values())
        raise Refused(
            "missing_column",
            f"{source} has no column {named}. It has {list_briefly(columns, 30)}.",
            f"{hints}Correct the setting, or add the column.",
        )
