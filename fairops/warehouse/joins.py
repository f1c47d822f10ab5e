"""Joins outcomes and protected values to scored rows, so that no row is added or lost."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from fairops.errors import Refused
from fairops.sqltext import literal, query
from fairops.warehouse.columns.extras import ExtraColumn, select_extras
from fairops.warehouse.columns.meaning import Columns
from fairops.warehouse.columns.spellings import fold_roughly, is_not_plain_integer
from fairops.warehouse.engines.engine import Engine, count_rows
from fairops.warehouse.rows import NO_DAY, Rows, as_groups, is_in_window
from fairops.warehouse.sources.request import Window
from fairops.wording import format_count

_SIFT_FROM = 4  # with more outcomes than this for each row, those that no row needs are dropped before the join


@dataclass(frozen=True)
class OutcomeTable:
    """A table of outcomes. `key_column` is a column's name, and the fields after it are SQL over the table."""

    columns: Columns
    key_column: str
    day: str | None
    known_on: str | None
    label: str


def join_outcomes(
    rows: Rows, outcomes: OutcomeTable, window: Window, as_of: dt.date | None, carried: Sequence[str], read_once: bool
) -> Rows:
    """Return each row's groups and `carried` columns, with its label as known on `as_of`.

    Unless the rows are `read_once`, the engine keeps the result of the join. Among `carried`, known_on is the date on
    which the label was reported. Outcomes that conflict are refused.
    """
    engine = outcomes.columns.engine
    source = outcomes.columns.source
    day = outcomes.day
    rows = rows.but(read=(*rows.read, outcomes.columns.table.read))
    known_on = f"coalesce({outcomes.known_on or NO_DAY}, DATE '0001-01-01')"
    row_key, outcome_key = _cast_to_common_type(
        engine,
        _Key("id", rows.whole_ids, rows.sql),
        _Key(*outcomes.columns.read_key(outcomes.key_column), outcomes.columns.sql),
    )
    reported = query(
        "read/reported_outcomes",
        outcomes=outcomes.columns.sql,
        key=outcome_key,
        day=day or NO_DAY,
        known_on=known_on,
        label=outcomes.label,
        in_window=is_in_window(day, window) if day else "TRUE",
        is_known=f"{known_on} <= {literal(as_of)}" if as_of and outcomes.known_on else "TRUE",
    )
    # One night needs few of the outcomes, so only those are kept. Settling reduces the outcomes to one for each key,
    # and can be skipped if none are to be dropped and no key repeats.
    size = count_rows(engine, rows.sql) if rows.size is None else rows.size
    sift = count_rows(engine, f"({reported})") > _SIFT_FROM * size
    settle = sift or engine.count_repeats(f"({reported})", "join_key") > 0
    if settle:
        is_needed = f"join_key IN (SELECT {row_key} FROM {rows.sql} AS r)" if sift else "TRUE"
        reported = query("read/settled_outcomes", reported=f"({reported})", is_needed=is_needed)
    columns = [f"{'o' if name == 'known_on' else 'r'}.{name}" for name in (*carried, *rows.group_columns, *rows.extras)]
    if settle:
        columns.append("CASE WHEN o.conflict THEN CAST(r.id AS VARCHAR) END AS conflict")
    joined = query(
        "read/join_outcomes",
        rows=rows.sql,
        columns=", ".join(columns),
        outcomes=f"({reported})",
        row_key=row_key,
        same_day="r.day = o.day" if day else "TRUE",
    )
    if not settle:
        return rows.but(select=joined if read_once else f"SELECT * FROM {engine.keep(joined)} AS r")
    remedy = "Keep one outcome for each. Where ids recur set outcomes.date; for corrections set outcomes.known_on."
    return _keep_unless_conflicting(engine, rows, joined, f"{source} has conflicting outcomes", remedy)


def join_groups(rows: Rows, people: Columns, key: str, names: Sequence[str | None]) -> Rows:
    """Return the rows with their protected values from the columns `names` of `people`, matched on `key`.

    A person who is not there has missing values. One whose rows disagree is refused.
    """
    row_key, person_key = _cast_to_common_type(
        people.engine, _Key("person", rows.whole_persons, rows.sql), _Key(*people.read_key(key), people.sql)
    )
    group_columns = rows.group_columns
    rows = rows.but(read=(*rows.read, people.table.read))
    joined = query(
        "read/join_groups",
        rows=rows.sql,
        columns=_list_other_columns(people.engine, rows, group_columns),
        people=people.sql,
        row_key=row_key,
        key=person_key,
        groups=as_groups([f"nullif({people.read_text(name)}, '')" for name in names]),
        agreed=as_groups([f"min({name})" for name in group_columns]),
        conflict=" OR ".join(f"min({folded}) <> max({folded})" for folded in map(fold_roughly, group_columns)),
        found=as_groups([f"coalesce(p.{name}, '')" for name in group_columns]),
    )
    cause = f"{people.source} has conflicting protected values"
    return _keep_unless_conflicting(people.engine, rows, joined, cause, "Keep one row for each person.")


def join_by_person(rows: Rows, people: Columns, key: str, extras: Sequence[ExtraColumn]) -> Rows:
    """Return the rows with further columns of `people`, matched on `key`. They are NULL for a person who is not there.

    A person whose rows disagree is refused.
    """
    engine = people.engine
    row_key, person_key = _cast_to_common_type(
        engine, _Key("person", rows.whole_persons, rows.sql), _Key(*people.read_key(key), people.sql)
    )
    select_list, are_numbers = select_extras(people, extras)
    found = f"(SELECT {person_key} AS join_key{select_list} FROM {people.sql} AS people)"
    if engine.count_repeats(found, "join_key"):
        is_needed = f"join_key IN (SELECT {row_key} FROM {rows.sql} AS r)"
        found = engine.keep(f"SELECT DISTINCT * FROM {found} AS p WHERE {is_needed}")
        if conflicts := engine.count_repeats(found, "join_key"):
            message = f"{people.source} has {format_count(conflicts, 'row')} with other probabilities for one {key}."
            raise Refused("conflicting_rows", message, "Keep one row for each person.")
    columns = "".join(f", p.{alias}" for alias in are_numbers)
    joined = f"SELECT r.*{columns} FROM {rows.sql} AS r LEFT JOIN {found} AS p ON {row_key} = p.join_key"
    return rows.but(
        select=f"SELECT * FROM {engine.keep(joined)} AS r",
        read=(*rows.read, people.table.read),
        extras={**rows.extras, **are_numbers},
    )


def join_extras(
    recorded: Rows, source: Columns, key: str, day: str | None, extras: Sequence[ExtraColumn]
) -> tuple[Rows, int]:
    """Return recorded rows with further columns of their source, and how many rows are not in it.

    Rows are matched on the column `key`, and on the SQL `day` if the source has dates.
    """
    engine = source.engine
    select_list, are_numbers = select_extras(source, extras)
    found = [
        f"s.{alias}" if is_number else f"coalesce(s.{alias}, '') AS {alias}" for alias, is_number in are_numbers.items()
    ]
    joined = engine.keep(
        query(
            "read/join_extras",
            rows=recorded.sql,
            columns=_list_other_columns(engine, recorded, ["is_in_source"]),
            source=source.sql,
            key=source.read_key(key)[0],
            day=day or NO_DAY,
            extras=select_list,
            found="".join(f", {column}" for column in found),
            same_day="r.day = s.day" if day else "TRUE",
        )
    )
    size, matched = engine.query(
        f"SELECT count(*) AS n, count(CASE WHEN is_in_source THEN 1 END) AS m FROM {joined} AS r"
    ).row(0)
    if size != count_rows(engine, recorded.sql):
        message = f"{source.source} has several rows for one published decision, so its further columns are ambiguous."
        raise Refused(
            "conflicting_rows", message, "Keep one row for each id and date. Where ids recur, set scores.date."
        )
    if not matched:
        raise Refused(
            "no_rows",
            f"{source.source} no longer has the published rows, and the record does not keep {extras[0].name}.",
            "Audit dates that the source still has, or leave out the columns of [audit].",
        )
    rows = recorded.but(
        select=f"SELECT * FROM {joined} AS r",
        read=(*recorded.read, source.table.read),
        extras={**recorded.extras, **are_numbers},
    )
    return rows, size - matched


@dataclass(frozen=True)
class _Key:
    """One side of a join: SQL for its key, whether that is a whole number, and its rows, fit to follow FROM."""

    sql: str
    whole: bool
    rows: str

    def reads_as_whole(self, engine: Engine) -> bool:
        """Return whether every key is a whole number, or text that is a whole number's own spelling, as 007 is not."""
        altered = is_not_plain_integer(self.sql)
        return self.whole or engine.query(f"SELECT 1 AS one FROM {self.rows} AS r WHERE {altered} LIMIT 1").is_empty()


def _cast_to_common_type(engine: Engine, *keys: _Key) -> list[str]:
    """Return SQL for the keys in one type: as numbers where that matches the same rows, and otherwise as text.

    Joining on numbers takes a fraction of the time and memory of text.
    """
    if any(key.whole for key in keys) and all(key.reads_as_whole(engine) for key in keys):
        return [key.sql if key.whole else f"CAST({key.sql} AS BIGINT)" for key in keys]
    return [f"CAST({key.sql} AS VARCHAR)" for key in keys]


def _list_other_columns(engine: Engine, rows: Rows, replaced: Sequence[str]) -> str:
    """Return a select list of the rows' columns, without those to be `replaced` and an earlier join's `conflict`."""
    names = engine.query(f"SELECT * FROM {rows.sql} AS r LIMIT 0").columns
    return ", ".join(f"r.{name}" for name in names if name not in (*replaced, "conflict"))


def _keep_unless_conflicting(engine: Engine, rows: Rows, joined: str, cause: str, remedy: str) -> Rows:
    """Run a join, keep its result and return that as rows. Refuse it if any row has a conflict."""
    kept = engine.keep(joined)
    conflicts, example = engine.query(query("read/conflicts", rows=kept)).row(0)
    if conflicts:
        message = f"{cause} for {format_count(conflicts, 'row')}, such as id {example}."
        raise Refused("conflicting_rows", message, remedy)
    return rows.but(select=f"SELECT * FROM {kept} AS r")
