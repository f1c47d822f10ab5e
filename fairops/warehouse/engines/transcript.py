"""Records the SQL of an audit, in a form that is safe to hand to outsiders."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from fairops.sqltext import LARGEST_FLOAT, literal, literals, query
from fairops.warehouse.engines.engine import Decider, Destination, Engine, RecordFiles, WrittenFile, WrittenRecord
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.table import FILE, PATH_DAY, ROW, SourceTable

_FLOAT = re.compile(r"CAST\('(-?\d[\d.e+-]*)' AS DOUBLE\)")
_HEADING = """\
-- The statements of this audit in the order that they ran, in DuckDB's dialect.
-- To run them again, start DuckDB in the store's folder, and define each source named below as a view.
-- Read a CSV file with all_varchar = true. Statements with $score cannot run: it hides what may be a person's score.
"""


class Transcript:
    """An `Engine` that passes each call to another one, and writes down the statements.

    Paths and queries can hold secrets, so each source is written as a plain name.
    """

    def __init__(self, engine: Engine, timezone: str) -> None:
        self.unrecorded = engine
        self.snapshots = engine.snapshots
        self._names = {FILE: "0", ROW: "0", PATH_DAY: "date_in_path"}
        self._legend: list[str] = []
        self._statements = [f"SET TimeZone = {literal(timezone)}"]
        self._visible_numbers: set[float] | None = None  # while scores are hidden, the constants that are not
        self.tables: list[SourceTable] = []

    def to_script(self) -> str:
        """Return the statements so far as an SQL script, under a heading that lists the sources."""
        statements = "".join(f"\n{statement};\n" for statement in self._statements)
        return _HEADING + "".join(f"--   {line}\n" for line in self._legend) + statements

    @contextmanager
    def hide_scores(self, but: float | None) -> Iterator[None]:
        """Write the floats in this block's statements as $score, since they may be people's scores.

        The number `but` stays visible, and so do the constants 1 and the largest float, each with either sign.
        """
        self._visible_numbers = {1.0, LARGEST_FLOAT, 1.0 if but is None else abs(but)}
        try:
            yield
        finally:
            self._visible_numbers = None

    def write_as(self, sql: str, stand_in: str) -> None:
        """Have a piece of SQL written as `stand_in` in the statements that follow."""
        self._names[sql] = stand_in

    def open(self, request: Request) -> SourceTable:
        table = self.unrecorded.open(request)
        self.tables.append(table)
        if name := self._assign_name(table.sql, f"{request.section}_source"):
            self._legend.append(f"{name}: {json.dumps(request.name)}")
        return table

    def digest_listing(self, request: Request) -> str | None:
        return self.unrecorded.digest_listing(request)

    def read_parquet(self, paths: Sequence[str]) -> str:
        rows = self.unrecorded.read_parquet(paths)
        if name := self._assign_name(rows, "record"):
            keys = ["restricted/" + path.rpartition("/restricted/")[2] for path in paths]
            self._statements.append(f"CREATE TEMPORARY VIEW {name} AS SELECT * FROM read_parquet([{literals(keys)}])")
        return rows

    def query(self, sql: str) -> pl.DataFrame:
        self._record(sql)
        return self.unrecorded.query(sql)

    def query_numbers(self, sql: str) -> Sequence[int]:
        self._record(sql)
        return self.unrecorded.query_numbers(sql)

    def stream(self, sql: str) -> pl.LazyFrame:
        self._record(sql)
        return self.unrecorded.stream(sql)

    def keep(self, sql: str) -> str:
        name = f"joined_{len(self._statements) + 1}"
        self._record(f"CREATE TEMPORARY TABLE {name} AS\n{sql}")
        kept = self.unrecorded.keep(sql)
        self._names[kept] = name
        return kept

    def count_repeats(self, rows: str, column: str) -> int:
        self._record(query("read/repeats", rows=rows, column=column))
        return self.unrecorded.count_repeats(rows, column)

    def write(self, sql: str, destination: Destination) -> list[WrittenFile]:
        self._record(sql)
        return self.unrecorded.write(sql, destination)

    def write_record(self, sql: str, decider: Decider | None, files: RecordFiles) -> WrittenRecord:
        self._record(sql)
        return self.unrecorded.write_record(sql, decider, files)

    def is_surely_same(self, first: Sequence[str], second: Sequence[str]) -> bool:
        return self.unrecorded.is_surely_same(first, second)

    def close(self) -> None:
        """Do nothing, because the wrapped engine is closed by its owner."""

    def _assign_name(self, rows: str, kind: str) -> str | None:
        """Give a table expression a plain name such as record_2, and return it. Return None if it has one already."""
        if rows in self._names:
            return None
        taken = sum(name.startswith(kind) for name in self._names.values())
        self._names[rows] = f"{kind}_{taken + 1}" if taken or kind == "record" else kind
        return self._names[rows]

    def _record(self, sql: str) -> None:
        """Add a statement to the transcript, with plain names for its sources, and with any scores hidden."""
        mentioned = sorted((each for each in self._names if each in sql), key=len, reverse=True)
        known = "|".join(map(re.escape, mentioned))
        if known:
            sql = re.sub(rf"(?<!\w)(?:{known})(?!\w)", lambda found: self._names[found[0]], sql)
        self._statements.append(_FLOAT.sub(self._mask_score, sql))

    def _mask_score(self, number: re.Match[str]) -> str:
        """Return a matched float as it is, or $score if it must be hidden."""
        return (
            number[0] if self._visible_numbers is None or abs(float(number[1])) in self._visible_numbers else "$score"
        )
