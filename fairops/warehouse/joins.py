"""Joining outcomes and protected values to scored rows, so that no row is added or lost."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from fairops.errors import Refused
from fairops.sqltext import literal, query
from fairops.warehouse.columns.meaning import Columns
from fairops.warehouse.columns.spellings import roughly_folded
from fairops.warehouse.engines.engine import Engine, first_row, row_count
from fairops.warehouse.rows import NO_DAY, Rows, as_groups, in_window
from fairops.warehouse.sources.request import Window

_SIFT_FROM = 4  # outcomes for each row


@dataclass(frozen=True)
class Reported:
    """A table of outcomes. All but `key`, a column's name, are SQL over it."""

    columns: Columns
    key: str
    day: str | None
    known_on: str | None
    label: str


def join_outcomes(
    rows: Rows, outcomes: Reported, window: Window, as_of: dt.date | None, carried: Sequence[str], read_once: bool
) -> Rows:
    """The groups, the `carried` columns and the label. Unless they are `read_once`, the join is kept.

    Among `carried`, known_on is the date on which the label was reported.
    """
    engine, source, day = outcomes.columns.engine, outcomes.columns.source, outcomes.day
    rows = rows.but(read=(*rows.read, outcomes.columns.table.read))
    known_on = f"coalesce({outcomes.known_on or NO_DAY}, DATE '0001-01-01')"
    mine, theirs = _comparable(
        engine,
        _Key("id", rows.whole_ids, rows.sql),
        _Key(*outcomes.columns.key(outcomes.key), outcomes.columns.sql),
    )
    reported = query(
        "read/reported_outcomes",
        outcomes=outcomes.columns.sql,
        key=theirs,
        day=day or NO_DAY,
        known_on=known_on,
        label=outcomes.label,
        in_window=in_window(day, window) if day else "TRUE",
        is_known=f"{known_on} <= {literal(as_of)}" if as_of and outcomes.known_on else "TRUE",
    )
    # One night needs few of the outcomes, so those are sifted out. Otherwise, one row a key needs no settling.
    size = row_count(engine, rows.sql) if rows.size is None else rows.size
    sift = row_count(engine, f"({reported})") > _SIFT_FROM * size
    if settle := sift or engine.repeats(f"({reported})", "join_key") > 0:
        is_needed = f"join_key IN (SELECT {mine} FROM {rows.sql} AS r)" if sift else "TRUE"
        reported = query("read/settled_outcomes", reported=f"({reported})", is_needed=is_needed)
    columns = [f"{'o' if name == 'known_on' else 'r'}.{name}" for name in (*carried, *rows.group_columns)]
    joined = query(
        "read/join_outcomes",
        rows=rows.sql,
        columns=", ".join(columns + ["CASE WHEN o.conflict THEN CAST(r.id AS VARCHAR) END AS conflict"] * settle),
        outcomes=f"({reported})",
        row_key=mine,
        same_day="r.day = o.day" if day else "TRUE",
    )
    if not settle:
        return rows.but(select=joined if read_once else f"SELECT * FROM {engine.keep(joined)} AS r")
    remedy = "Keep one outcome for each. Where ids recur set outcomes.date; for corrections set outcomes.known_on."
    return _without_conflicts(engine, rows, joined, f"{source} has conflicting outcomes", remedy)


def join_groups(rows: Rows, people: Columns, key: str, names: Sequence[str]) -> Rows:
    mine, theirs = _comparable(
        people.engine, _Key("person", rows.whole_persons, rows.sql), _Key(*people.key(key), people.sql)
    )
    own, rows = rows.group_columns, rows.but(read=(*rows.read, people.table.read))
    joined = query(
        "read/join_groups",
        rows=rows.sql,
        columns=_columns_but(people.engine, rows, own),
        people=people.sql,
        row_key=mine,
        key=theirs,
        groups=as_groups([f"nullif({people.text(name)}, '')" for name in names]),
        agreed=as_groups([f"min({name})" for name in own]),
        conflict=" OR ".join(f"min({folded}) <> max({folded})" for folded in map(roughly_folded, own)),
        found=as_groups([f"coalesce(p.{name}, '')" for name in own]),
    )
    cause = f"{people.source} has conflicting protected values"
    return _without_conflicts(people.engine, rows, joined, cause, "Keep one row for each person.")


@dataclass(frozen=True)
class _Key:
    sql: str
    whole: bool
    rows: str

    def reads_as_whole(self, engine: Engine) -> bool:
        """Whether each text is a whole number's own spelling, which 007 is not."""
        altered = f"CAST(TRY_CAST({self.sql} AS BIGINT) AS VARCHAR) IS DISTINCT FROM {self.sql}"
        return self.whole or engine.query(f"SELECT 1 AS one FROM {self.rows} AS r WHERE {altered} LIMIT 1").is_empty()


def _comparable(engine: Engine, *keys: _Key) -> list[str]:
    """As numbers where that matches the same rows, which takes a fraction of the time and memory of text."""
    if any(key.whole for key in keys) and all(key.reads_as_whole(engine) for key in keys):
        return [key.sql if key.whole else f"CAST({key.sql} AS BIGINT)" for key in keys]
    return [f"CAST({key.sql} AS VARCHAR)" for key in keys]


def _columns_but(engine: Engine, rows: Rows, replaced: Sequence[str]) -> str:
    names = engine.query(f"SELECT * FROM {rows.sql} AS r LIMIT 0").columns
    return ", ".join(f"r.{name}" for name in names if name not in (*replaced, "conflict"))


def _without_conflicts(engine: Engine, rows: Rows, joined: str, cause: str, remedy: str) -> Rows:
    kept = engine.keep(joined)
    found = first_row(engine, query("read/conflicts", rows=kept))
    if found["row_count"]:
        message = f"{cause} for {found['row_count']:,} rows, such as id {found['example']}."
        raise Refused("conflicting_rows", message, remedy)
    return rows.but(select=f"SELECT * FROM {kept} AS r")
