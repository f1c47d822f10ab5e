"""Reads a list of people's decisions from a CSV file, a workbook or Parquet, as every other source is read."""

import datetime as dt
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from fairops.config.settings import Config, Source, as_list
from fairops.errors import Refused
from fairops.sqltext import query
from fairops.warehouse.columns.meaning import Columns
from fairops.warehouse.columns.names import find_position
from fairops.warehouse.columns.spellings import normalize_answer
from fairops.warehouse.engines.duckdb import DuckDB
from fairops.warehouse.opening import open_columns
from fairops.warehouse.rows import NO_DAY
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.table import FILE, ROW
from fairops.wording import list_briefly

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("1", "accept", "accepted", "approve", "approved"), True),
    **dict.fromkeys(("0", "decline", "declined", "deny", "denied", "reject", "rejected"), False),
    "undo": None,
}
_SECTION = "override"
# The reader's remedies name settings, which here are flags.
_FLAGS = {"source": "--file", "encoding": "--encoding", "sheet": "--sheet", "date_format": "--date-format"}


@dataclass(frozen=True)
class Instruction:
    """A person's decision on one row of one night, yet to be recorded."""

    id: str
    day: dt.date
    decision: bool | None  # None undoes the override that stands
    reason: str
    notice: str | None = None
    by: str | None = None
    place: str | None = None  # its file and line


@dataclass(frozen=True)
class Defaults:
    """What the flags say, for a file that lacks a column or leaves a cell of it empty."""

    day: dt.date | None
    decision: str | None  # accept, decline or undo
    reason: str | None
    notice: str | None


def make_instruction(row_id: str, flags: Defaults) -> Instruction:
    """Return the instruction on one row that the flags give, and refuse flags that leave something out."""
    if not flags.decision:
        raise Refused("bad_arguments", "An override needs a decision.", "Give --accept, --decline or --undo.")
    if not flags.day:
        remedy = "Give it with --date. `fairops explain ID` shows the latest."
        raise Refused("bad_arguments", "An override needs the date of the rule's decision.", remedy)
    if not flags.reason:
        raise Refused("bad_arguments", "An override changes an issued decision.", "Say why, with --reason TEXT.")
    return Instruction(row_id, flags.day, _WORDS[flags.decision], flags.reason, flags.notice)


def read_instructions(config: Config, source: Source, defaults: Defaults) -> list[Instruction]:
    """Return the instruction on each line of a file, and refuse the file if any line is unclear."""
    request = Request(_SECTION, source, Path.cwd(), config.timezone, every_column=True)
    # The list is small and on this machine, so a project on Spark needs no cluster for it.
    with closing(DuckDB(config.timezone)) as engine:
        try:
            columns = open_columns(engine, request)
            lines = _read_lines(config, columns, defaults)
            engine.snapshots.confirm_unchanged()
        except Refused as refusal:
            for key, flag in _FLAGS.items():
                refusal.remedy = refusal.remedy.replace(request.setting(key), flag)
            raise
    words = _list_words(config)
    instructions = []
    for file, number, row_id, day, decision, *texts in lines.iter_rows():
        reason, notice, by = (text.strip() for text in texts)
        if not (row_id or day or decision.strip() or reason):
            continue
        where = columns.table.places[file]
        place = where.describe(number) if where else request.name
        word = normalize_answer(decision) or defaults.decision
        if not row_id:
            raise _build_line_error(place, "has no id", "Fill it in, or remove the line.")
        line = f"{place} (id {row_id})"
        if word not in words:
            cause = f"has the decision {decision!r}" if word else "has no decision"
            raise _build_line_error(line, cause, "Write accept, decline or undo, or remove the line.")
        if defaults.decision and words[word] != words[defaults.decision]:
            raise _build_line_error(line, f"says {decision!r}, against --{defaults.decision}", "Leave the flag out.")
        if day and defaults.day and day != defaults.day:
            raise _build_line_error(line, f"is dated {day}, against --date {defaults.day}", "Leave the flag out.")
        if not (day := day or defaults.day):
            raise _build_line_error(line, "has no date", "Fill in the date of the rule's decision, or pass --date.")
        if not (why := reason or defaults.reason):
            raise _build_line_error(line, "has no reason", "Fill it in, or pass --reason TEXT for all such lines.")
        instructions.append(Instruction(row_id, day, words[word], why, notice or defaults.notice, by or None, place))
    return instructions


def _read_lines(config: Config, columns: Columns, defaults: Defaults) -> pl.DataFrame:
    """Return the file's lines in order, in the shape of sql/read/override_list.sql."""

    def find(*names: str | None) -> str | None:
        return _find_column(columns, [name for name in names if name])

    # A list that was exported with the scores' own columns may also have an id of its own, such as a ticket's.
    key, date = find(config.scores.id, "id"), find(config.batch_date, "date")
    decision, reason = find("decision"), find("reason")
    needs = [
        ("id", key, ""),
        ("date", date or defaults.day, ", or pass --date"),
        ("decision", decision or defaults.decision, ", or pass --accept, --decline or --undo"),
        ("reason", reason or defaults.reason, ", or pass --reason TEXT"),
    ]
    for name, found, flag in needs:
        if not found:
            message = f"{columns.source} has no column {name!r}. It has {list_briefly(columns.table.names, 30)}."
            raise Refused("missing_column", message, f"Nothing was changed. Give a column that name{flag}.")
    return columns.engine.query(
        query(
            "read/override_list",
            source=columns.sql,
            file=FILE,
            line=ROW,
            id=columns.read_key(key)[0],
            day=columns.read_day(date) or NO_DAY,
            decision=columns.read_text(decision),
            reason=columns.read_text(reason),
            notice=columns.read_text(find("notice")),
            by=columns.read_text(find("by")),
        )
    )


def _find_column(columns: Columns, names: Sequence[str]) -> str | None:
    """Return the file's own name for the first of these columns that it has."""
    for name in names:
        position = find_position(name, columns.table.names, columns.source)
        if position is not None:
            own = columns.table.names[position]
            if not columns.has(own):  # a name that occurs twice is not read
                message = f"{columns.source} has two columns that are called {own!r}."
                raise Refused("ambiguous_column", message, "Rename or remove one.")
            return own
    return None


def _list_words(config: Config) -> dict[str, bool | None]:
    """Return what each word for a decision means. The project's own words for accepted and declined count too."""
    accepted = dict.fromkeys(map(normalize_answer, as_list(config.scores.accepted)), True)
    declined = dict.fromkeys(map(normalize_answer, as_list(config.scores.declined)), False)
    # A prediction's words may be 0 for yes, and a reviewer who writes 1 or "accept" does not mean that.
    return {**accepted, **declined, **_WORDS}


def _build_line_error(place: str, cause: str, remedy: str) -> Refused:
    return Refused("bad_override", f"{place} {cause}.", f"Nothing was changed. {remedy}")
