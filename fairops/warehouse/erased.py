"""Leaves erased people out of a source that still holds them."""

import datetime as dt
from collections.abc import Mapping

from fairops.sqltext import literal, literals, query
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.engines.transcript import Transcript
from fairops.warehouse.rows import Rows


def leave_out_erased(
    engine: Engine, rows: Rows, key: str, through: Mapping[int, dt.date], night: dt.date | None
) -> Rows:
    """Return the rows without those of erased people.

    `through` maps each erased person's token, which is their hash under `key`, to the last date that was erased. Rows
    with no date count as earlier.

    Hashing is slow, so it finds the people once. Usually the source has erased them too, and there are none.
    """
    tokens = [token for token, last in through.items() if night is None or night <= last]
    if not tokens:
        return rows
    searched = rows.where(f"day = {literal(night)}") if night and rows.dated else rows
    unrecorded = engine.unrecorded if isinstance(engine, Transcript) else engine
    found = unrecorded.query(query("read/erased", rows=searched.sql, key=literal(f"{key}:"), tokens=literals(tokens)))
    if found.is_empty():
        return rows
    is_theirs = " OR ".join(
        f"(CAST(person AS VARCHAR) = {literal(person)} AND (day IS NULL OR day <= {literal(through[token])}))"
        for person, token in sorted(found.rows())
    )
    is_kept = f"NOT coalesce({is_theirs}, FALSE)"
    if isinstance(engine, Transcript):
        engine.write_as(is_kept, "TRUE /* but for people who were erased */")
    return rows.where(is_kept)
