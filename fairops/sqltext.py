"""Builds SQL text: it fills in the queries in sql/, and quotes values and names so that they cannot act as SQL.

Everything is in DuckDB's dialect; other engines translate the finished statement.
"""

import datetime as dt
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries the queries inside the package; a checkout keeps them beside it.
_QUERIES = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"

LARGEST_FLOAT = 1.7976931348623157e308
COIN_BITS = "CAST('0x' || substr(sha256({0}), 1, 13) AS BIGINT)"  # what coin_bits(text) stands for in DuckDB


def query(name: str, /, **parts: object) -> str:
    """Return a query of sql/, such as "count/days", with its {parts} filled in.

    Parts are SQL, so users' text goes through `literal`.
    """
    return _read_template(name).format(**parts)


@cache
def _read_template(name: str) -> str:
    """Return the text of a query of sql/, without its comment lines."""
    lines = (_QUERIES / f"{name}.sql").read_text(encoding="utf-8").splitlines()
    return "\n".join(line for line in lines if not line.lstrip().startswith("--")).strip()


def literal(value: str | bool | int | float | dt.date | None) -> str:
    """Return SQL for a value. A NUL character in a text is written as chr(0)."""
    if value is None:
        return "NULL"
    if isinstance(value, bool | int):
        return str(value).upper()
    if isinstance(value, float):
        # A bare 0.1 is a DECIMAL, and not every engine turns that into the nearest float.
        return f"CAST('{float(value)!r}' AS DOUBLE)"
    if isinstance(value, dt.date):
        return f"DATE '{value.isoformat()}'"
    pieces = ["'" + piece.replace("'", "''") + "'" for piece in value.split("\0")]
    return pieces[0] if len(pieces) == 1 else f"({' || chr(0) || '.join(pieces)})"


def literals(values: Iterable[str | bool | int | float | dt.date | None]) -> str:
    """Return SQL for some values, with commas between them."""
    return ", ".join(map(literal, values))


def identifier(name: str) -> str:
    """Return a name in double quotes, as SQL writes it."""
    return '"' + name.replace('"', '""') + '"'


def keep_if_finite(number: str) -> str:
    """Return SQL that gives the number, or NULL for NaN and infinities.

    Every engine sorts NaN above all numbers, so it must not reach a comparison.
    """
    return f"CASE WHEN {number} BETWEEN {literal(-LARGEST_FLOAT)} AND {literal(LARGEST_FLOAT)} THEN {number} END"


def choose_by_range(value: str, edges: Sequence[float], results: Sequence[str]) -> str:
    """Return SQL that gives results[i], where i of the rising edges are at or below the value, by binary search."""
    if not len(edges):
        return results[0]
    middle = len(edges) // 2
    low = choose_by_range(value, edges[:middle], results[: middle + 1])
    high = choose_by_range(value, edges[middle + 1 :], results[middle + 1 :])
    return f"CASE WHEN {value} < {literal(float(edges[middle]))} THEN {low} ELSE {high} END"


def find_band(value: str, edges: Sequence[float]) -> str:
    """Return SQL for how many of the rising edges are at or below the value. It gives NULL for NULL."""
    band = choose_by_range(value, edges, [str(index) for index in range(len(edges) + 1)])
    return f"CASE WHEN {value} IS NOT NULL THEN {band} END"
