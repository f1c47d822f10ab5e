"""Joining outcomes and protected values to scored rows, so that no row is added or lost."""

from collections.abc import Sequence

from fairops.errors import Refused
from fairops.sqltext import query
from fairops.warehouse.engine import Engine, first_row, row_count
from fairops.warehouse.meaning import Columns
from fairops.warehouse.rows import NO_DAY, Rows, as_groups, in_window
from fairops.warehouse.spellings import roughly_folded
from fairops.warehouse.table import Window

_FEW_ROWS = 1_000_000


def join_outcomes(
    rows: Rows, outcomes: Columns, key: str, window: Window, day: str | None, known_on: str | None, label: str
) -> Rows:
    """`day`, `known_on` and `label` are SQL over the outcomes' table."""
    engine = outcomes.engine
    mine, theirs = _comparable("r.id", rows.whole_ids, *outcomes.key(key))
    reported = query(
        "reported_outcomes",
        outcomes=outcomes.table.sql,
        key=theirs,
        day=day or NO_DAY,
        known_on=f"coalesce({known_on or NO_DAY}, DATE '0001-01-01')",
        label=label,
        in_window=in_window(day, window) if day else "TRUE",
    )
    # A few rows need only a few outcomes, so those are sifted out. For many, one row a key needs no settling.
    few = row_count(engine, rows.sql) <= _FEW_ROWS
    if settle := few or engine.repeats(f"({reported})", "join_key") > 0:
        is_needed = f"join_key IN (SELECT {mine} FROM {rows.sql} AS r)" if few else "TRUE"
        reported = query("settled_outcomes", reported=f"({reported})", is_needed=is_needed)
    joined = query(
        "join_outcomes",
        rows=rows.sql,
        columns=_columns_but(engine, rows, ["label"]),
        outcomes=f"({reported})",
        conflict="o.conflict" if settle else "FALSE",
        row_key=mine,
        same_day="r.day = o.day" if day else "TRUE",
    )
    remedy = "Keep one outcome for each. Where ids recur set outcomes.date; for corrections set outcomes.known_on."
    return _without_conflicts(engine, rows, joined, f"{outcomes.source} has conflicting outcomes", remedy)


def join_groups(rows: Rows, people: Columns, key: str, names: Sequence[str]) -> Rows:
    mine, theirs = _comparable("r.person", rows.whole_persons, *people.key(key))
    own = rows.group_columns
    joined = query(
        "join_groups",
        rows=rows.sql,
        columns=_columns_but(people.engine, rows, own),
        people=people.table.sql,
        row_key=mine,
        key=theirs,
        groups=as_groups([f"nullif({people.text(name)}, '')" for name in names]),
        agreed=as_groups([f"min({name})" for name in own]),
        conflict=" OR ".join(f"min({folded}) <> max({folded})" for folded in map(roughly_folded, own)),
        found=as_groups([f"coalesce(p.{name}, '')" for name in own]),
    )
    cause = f"{people.source} has conflicting protected values"
    return _without_conflicts(people.engine, rows, joined, cause, "Keep one row for each person.")


def _comparable(left: str, left_whole: bool, right: str, right_whole: bool) -> tuple[str, str]:
    """Two keys as numbers if both are, which is faster, else as text."""
    if left_whole and right_whole:
        return left, right
    return f"CAST({left} AS VARCHAR)", f"CAST({right} AS VARCHAR)"


def _columns_but(engine: Engine, rows: Rows, replaced: Sequence[str]) -> str:
    names = engine.query(f"SELECT * FROM {rows.sql} AS r LIMIT 0").columns
    return ", ".join(f"r.{name}" for name in names if name not in (*replaced, "conflict"))


def _without_conflicts(engine: Engine, rows: Rows, joined: str, cause: str, remedy: str) -> Rows:
    kept = engine.keep(joined)
    found = first_row(engine, query("conflicts", rows=kept))
    if found["row_count"]:
        message = f"{cause} for {found['row_count']:,} rows, such as id {found['example']}."
        raise Refused("conflicting_rows", message, remedy)
    return rows.but(select=f"SELECT * FROM {kept} AS r")
