"""Joins an opened source's files as one table, in which each file's columns keep their own types."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from fairops.provenance import SourceRead
from fairops.sqltext import identifier, literal
from fairops.warehouse.columns.names import find_position, refuse_missing_columns
from fairops.warehouse.sources.request import Request

ColumnKind = Literal["text", "whole", "float", "decimal", "boolean", "date", "time", "zoned_time", "other"]
_KINDS: dict[str, ColumnKind] = {
    r"varchar.*|char.*|text|string|enum.*|uuid|.?null.?|void": "text",
    r"u?hugeint": "text",  # Parquet has no 128-bit integers, and a kept join would round them to floats
    r"u?(tiny|small|big)?int(eger)?": "whole",
    r"float|real|double( precision)?": "float",
    r"decimal.*|numeric.*": "decimal",
    r"boolean": "boolean",
    r"date": "date",
    r"timestamp(_.s?| without time zone)?": "time",
    r"timestamp.*(zone|tz).*": "zoned_time",
}

# Columns that a table has beside the source's own.
FILE = "_fairops_file"  # an index into the table's places
ROW = "_fairops_row"  # counted from 0 in each file
PATH_DAY = "_fairops_day"  # what {date} matched


def classify_type(sql_type: str, otherwise: ColumnKind = "other") -> ColumnKind:
    """Return the kind of value that an engine's type holds, or `otherwise` if the type is not known."""
    for pattern, kind in _KINDS.items():
        if re.fullmatch(pattern, sql_type.lower()):
            return kind
    return otherwise


@dataclass(frozen=True)
class Column:
    """A column in one stored type: its name, the SQL that reads it, and what kind of value it holds."""

    name: str
    sql: str
    type: str  # in the engine's words
    kind: ColumnKind
    typed: bool = True  # False for a cell of CSV or a folder's name, which is text whatever it once was

    @classmethod
    def of(cls, name: str, sql: str, sql_type: str, otherwise: ColumnKind = "other") -> "Column":
        """Return a column whose kind follows from its SQL type."""
        return cls(name, sql, sql_type.lower(), classify_type(sql_type, otherwise))


@dataclass(frozen=True)
class Place:
    """A file as errors name it, with how its rows are numbered, for saying where a faulty row is."""

    name: str
    unit: str = "row"
    first_number: int = 1

    def describe(self, row: int) -> str:
        """Return where a row is, such as "scores.csv, line 88". `row` counts from 0."""
        position = f"{self.unit} {row + self.first_number}"
        return f"{self.name}, {position}" if self.name else position


@dataclass(frozen=True)
class Part:
    """Rows whose columns all have the same names and types: some files, or one table of a database."""

    sql: str  # fit to follow FROM
    columns: Sequence[Column]
    places: Sequence[Place | None] = (None,)
    file: str = "0"  # SQL for a row's index into `places`
    row: str = "0"
    path_day: str | None = None


@dataclass(frozen=True)
class SourceTable:
    """An opened source, as one table that SQL can read.

    Where files store a column in several types, it is several columns here, and a row has a value in one.
    """

    request: Request
    sql: str  # fit to follow FROM
    names: Sequence[str]  # of all the source's columns
    columns: Mapping[str, Sequence[Column]]  # those that were asked for and found, under the name asked for
    files_lacking: Mapping[str, Sequence[int]]  # for each of those, the files that do not have it
    places: Sequence[Place | None]
    has_path_day: bool
    read: SourceRead
    reads_spellings: bool = True  # False: numbers and dates held as text must be in their plain form
    kinds: Mapping[str, ColumnKind] = field(default_factory=dict)  # of all the source's columns, as first found
    paths: Sequence[str] = ()  # of the source's own files, where they are on this machine


def join_parts(request: Request, parts: Sequence[Part], read: SourceRead, reads_spellings: bool = True) -> SourceTable:
    """Return the parts as one table. No value is cast to fit the types of another part."""
    kinds = {column.name: column.kind for part in reversed(parts) for column in part.columns}
    names = list(dict.fromkeys(column.name for part in parts for column in part.columns))
    refuse_missing_columns(request.wanted, names, request.name)
    asked = request.column_names
    if request.every_column:
        repeated = {
            name for part in parts for name in names if [column.name for column in part.columns].count(name) > 1
        }
        asked += [name for name in names if name.strip() and name not in (*asked, *repeated)]
    found = [_find_columns(asked, part, request) for part in parts]

    # The table has one column for each name and each type in which that name is stored.
    aliases: dict[tuple[str, str, bool], Column] = {}
    for name in asked:
        for own in (columns[name] for columns in found if name in columns):
            if (name, own.type, own.typed) not in aliases:
                alias = _make_unique(own.name, [each.name for each in aliases.values()])
                aliases[name, own.type, own.typed] = Column(alias, identifier(alias), own.type, own.kind, own.typed)

    selects = []
    places: list[Place | None] = []
    files_lacking: dict[str, list[int]] = {}
    for part, columns in zip(parts, found, strict=True):
        own_sql = {(name, own.type, own.typed): own.sql for name, own in columns.items()}
        cells = [f"{own_sql.get(key, 'NULL')} AS {alias.sql}" for key, alias in aliases.items()]
        cells += [f"{len(places)} + {part.file} AS {FILE}", f"{part.row} AS {ROW}"]
        if part.path_day:
            cells.append(f"{part.path_day} AS {PATH_DAY}")
        selects.append(f"SELECT {', '.join(cells)} FROM {part.sql}")
        for name in set(asked) - set(columns):
            files_lacking.setdefault(name, []).extend(range(len(places), len(places) + len(part.places)))
        places += part.places
    by_name: dict[str, list[Column]] = {}
    for (name, _, _), column in aliases.items():
        by_name.setdefault(name, []).append(column)
    return SourceTable(
        request=request,
        sql=f"({union_all(selects)})",
        names=names,
        columns=by_name,
        files_lacking=files_lacking,
        places=places,
        has_path_day=bool(parts[0].path_day),
        read=read.but(where=request.settings.where),
        reads_spellings=reads_spellings,
        kinds=kinds,
    )


def pick_by_file(file: str, values: Sequence[str | dt.date | None], sql_type: str) -> str:
    """Return SQL that picks from `values` the one for a row's file. `file` is SQL for that file's index."""
    if len(set(values)) == 1:
        return f"CAST({literal(values[0])} AS {sql_type})"
    return f"CAST([{', '.join(map(literal, values))}][CAST({file} AS INTEGER) + 1] AS {sql_type})"


def union_all(selects: Sequence[str]) -> str:
    """Join statements with UNION ALL.

    They are nested as a balanced tree, because years of nights in one chain would pass a parser's depth limit.
    """
    if len(selects) <= 16:
        return "\nUNION ALL\n".join(selects)
    halves = selects[: len(selects) // 2], selects[len(selects) // 2 :]
    return "\nUNION ALL\n".join(f"SELECT * FROM ({union_all(half)}) AS half" for half in halves)


def _find_columns(names: Sequence[str], part: Part, request: Request) -> dict[str, Column]:
    """Return the part's column for each of these names that it has."""
    source = part.places[0].name if part.places[0] and part.places[0].name else request.name
    own_names = [column.name for column in part.columns]
    found = {}
    for name in names:
        position = find_position(name, own_names, source)
        if position is not None:
            found[name] = part.columns[position]
    return found


def _make_unique(name: str, taken: Sequence[str]) -> str:
    """Add underscores to a name until it is not taken. Engines treat names that differ only in case as the same."""
    while name.casefold() in map(str.casefold, (*taken, FILE, ROW, PATH_DAY)):
        name += "_"
    return name
