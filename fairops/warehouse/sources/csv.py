"""A CSV file as people and warehouses save it, copied once to Parquet with every wanted column as text."""

import csv
import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mode

import duckdb
import polars as pl
from stringzilla import contains

from fairops.errors import Refused
from fairops.sqltext import literal, literals, query
from fairops.warehouse.columns.names import ambiguous_column, plain_name, positions_of
from fairops.warehouse.engines.failures import explained
from fairops.warehouse.sources.request import Request

_BOM = "\ufeff"
_HEAD_LINES = 100
_NULLS = ("", r"\N", r"\\N")  # MySQL and Hive write the second, and Snowflake may escape its backslash
_HIVE_SEPARATOR = "\x01"  # also Athena's. The sniffer does not try it.
_SEPARATORS = (_HIVE_SEPARATOR, "\t", "|", ";", ",")
_ESCAPED = re.compile(r"\\([^N])")  # \N is a NULL also in files that escape nothing
_ONLY_SPACES = re.compile(r"^ +$", re.MULTILINE)  # DuckDB passes over an empty line, but takes this for a short row
_STRAY_QUOTES = "a quote opens in one row and closes in a later one"
_NUMBER_OR_DATE = re.compile(r"[+-]?[\d.,/: -]*\d%?")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: Sequence[str]
    lines_before_rows: int

    @property
    def escapes(self) -> dict[str, str]:
        """What Snowflake and MySQL mean by these, besides a backslash before a separator or a line break."""
        return {"\\\\": "\\"} | ({r"\t": "\t", r"\n": "\n"} if self.separator == "\t" else {})


class Malformed(Refused):
    """The text does not split into rows of one length."""


def stage_csv(
    connection: duckdb.DuckDBPyConnection, path: str, name: str, encoding: str | None, request: Request, target: Path
) -> Layout | None:
    """Write the wanted columns to `target`, as c0, c1, ... by their position. Return None if the file holds nothing."""
    text = target.with_suffix(".csv")
    encoding = "utf-8-sig" if not encoding or encoding.lower().replace("-", "") == "utf8" else encoding
    with _plain_errors(name, request):
        has_quotes, escaped = _transcode(path, encoding, text)
        with text.open(encoding="utf-8") as lines:
            head = list(islice(lines, _HEAD_LINES))
        if not "".join(head).strip():
            return None
        if "\0" in "".join(head):  # UTF-16 with no BOM is valid UTF-8
            raise UnicodeError
        if names := request.settings.columns:
            with Path(path).open(encoding=encoding, newline="") as lines:
                separator = _separator_for(names, list(islice(lines, _HEAD_LINES)), name, request)
            first = next(csv.reader(head[:1], delimiter=separator), [])
            layout = Layout(separator, names, int([*map(plain_name, first)] == [*map(plain_name, names)]))
        else:
            layout = _layout(connection, head, name, request, target.with_suffix(".head"))
    # DuckDB would count a quoted line break among the lines that it skips as none, and skip a row too many.
    with text.open("r+b") as file:
        file.write("".join(head[: layout.lines_before_rows]).replace('"', " ").encode())
    positions = _wanted_positions(layout, request)

    backslashes = request.settings.backslashes

    def copy(source: Path, escape: str) -> None:
        is_one_row = _is_one_row(layout) if has_quotes and source == text else "TRUE"
        with _plain_errors(name, request):
            _copy_rows(connection, source, layout, escape, positions, is_one_row, backslashes == "escapes", target)

    # What a value must not hold, since it would mean something else in a file that had to be read another way.
    unclear = [*layout.escapes] if escaped and request.settings.columns and not backslashes else []
    try:
        copy(text, escape='"')
    except Malformed as malformed:
        if not (request.column_names or request.settings.columns) and looks_like_a_row(layout.names):
            raise no_header(name, request) from None
        # Nothing in a file says how it escapes. Warehouses that depart from the standard do so with a backslash.
        try:
            copy(text, escape="\\")  # Spark
            unclear = ["\\"] if backslashes != "escapes" else []
        except Malformed:
            # Of the exports with a header, only Snowflake's keeps a separator or a line break behind a backslash.
            is_snowflakes = layout.separator == "," and escaped <= {",", "\n", "\\"} and bool(escaped - {"\\"})
            joins = backslashes != "text" and bool(backslashes or request.settings.columns or is_snowflakes)
            if not (joins or request.settings.columns or layout.separator == "\t"):
                raise malformed from None
            with _plain_errors(name, request):
                _requote(path, encoding, layout, joins, requoted := target.with_suffix(".requoted"))
            copy(requoted, escape='"')  # Snowflake, MySQL, Redshift and Athena
            _refuse_quoted_values(target, name, request)
    text.unlink()
    if unclear and request.column_names:
        _refuse_unclear_backslashes(target, unclear, name, request)
    _refuse_twins_that_differ(target, layout, name, request)
    return layout


def looks_like_a_row(names: Sequence[str]) -> bool:
    return any(_NUMBER_OR_DATE.fullmatch(name.strip()) for name in names)


def no_header(name: str, request: Request) -> Refused:
    """The first row is a person, so it is not quoted."""
    return Refused(
        "no_header",
        f"{name} has no header row: its first line holds values, and not the names of columns.",
        f"Name all its columns, in their order, with {request.setting('columns')}. Or add a header row.",
    )


def _transcode(path: str, encoding: str, target: Path) -> tuple[bool, set[str]]:
    """One pass through Python's codecs settles the encoding, the BOM and line endings.

    Return whether it met a quote, and the characters that it met after a backslash.
    """
    has_quotes, escaped = False, set[str]()
    with Path(path).open(encoding=encoding) as original, target.open("w", encoding="utf-8", newline="\n") as copy:
        while chunk := original.read(1 << 16) + original.readline():
            copy.write(_ONLY_SPACES.sub("", chunk) if contains(chunk, " \n") or chunk[-1] == " " else chunk)
            has_quotes = has_quotes or '"' in chunk
            escaped.update(_ESCAPED.findall(chunk) if "\\" in chunk else ())
    return has_quotes, escaped


def _layout(
    connection: duckdb.DuckDBPyConnection, head: list[str], name: str, request: Request, scratch: Path
) -> Layout:
    wanted = set(map(plain_name, request.column_names))

    def likeness(line: int) -> tuple[int, int]:
        cells = {plain_name(cell.strip(' "')) for cell in re.split(r"[,;|\t\n\x01]", head[line])} - {""}
        return len(cells & wanted), min(len(cells), 3)

    # Titles may stand above the header, which is the first line that names the most wanted columns.
    start = max(range(len(head)), key=likeness)
    # The sniffer sees the header alone, where decimal commas and ragged rows cannot mislead it.
    scratch.write_text(head[start], encoding="utf-8")
    sniff = f"SELECT Delimiter FROM sniff_csv({literal(glob.escape(str(scratch)))}, comment = '', strict_mode = false)"
    separator = _HIVE_SEPARATOR if _HIVE_SEPARATOR in head[start] else connection.sql(sniff).fetchall()[0][0]
    reader = csv.reader(head[start:], delimiter=separator, skipinitialspace=True)
    layout = Layout(separator, header := next(reader), start + reader.line_num)
    if any("\n" in cell and cell.count(separator) >= len(header) - 1 > 0 for cell in header):
        message = f"{name} is not well-formed CSV: a quote opens in its header and takes in the rows below."
        raise Refused("bad_file", message, "Close that quote, or remove it.")
    if wanted and not likeness(start)[0]:
        rows = [row for row in reader if any(row)]
        recurs = any(cell and cell == own for row in rows for cell, own in zip(row, header, strict=False))
        if recurs or looks_like_a_row(header):
            raise no_header(name, request)
        if not rows:
            message = f"{name} holds one line, which names none of the configured columns."
            raise Refused(
                "bad_file", message, "It may be an error message or cut short. Deliver it again, or remove it."
            )
    for number, title in enumerate(csv.reader(head[:start], delimiter=separator), 1):
        filled = sum(bool(cell.strip()) for cell in title)
        if len(title) == len(header) and filled > max(2, len(header) * 2 / 3) and looks_like_a_row(title):
            message = (
                f"{name}, line {number} looks like a row of data, and stands above the header in line {start + 1}."
            )
            raise Refused("bad_file", message, "Move the header to the top. If that line is a title, remove it.")
    return layout


def _separator_for(names: Sequence[str], head: list[str], name: str, request: Request) -> str:
    """Return the separator that splits the most lines into one cell for each name."""

    def widths(separator: str) -> list[int]:
        ways = [csv.reader(head, delimiter=separator, escapechar=escape) for escape in ("\\", None)]
        return [len(row) for rows in (*ways, _unquoted_rows(head, separator)) for row in rows if row]

    separator = max(_SEPARATORS, key=lambda each: widths(each).count(len(names)))
    if len(names) not in widths(separator):
        ways = (csv.reader(head, delimiter=each, escapechar="\\") for each in _SEPARATORS)
        cells = max(mode(len(row) for row in rows if row) for rows in ways)
        message = f"{request.setting('columns')} has {len(names)} names, and the rows of {name} have {cells} cells."
        raise Refused("bad_config", message, "Name every column of the file, in order, also those that are not used.")
    return separator


def _wanted_positions(layout: Layout, request: Request) -> list[int]:
    if request.every_column:
        return list(range(len(layout.names)))
    return sorted({at for name in request.column_names for at in positions_of(name, layout.names)}) or [0]


def _copy_rows(
    connection: duckdb.DuckDBPyConnection,
    text: Path,
    layout: Layout,
    escape: str,
    positions: Sequence[int],
    is_one_row: str,
    unescape: bool,
    target: Path,
) -> None:
    cells = [f"c{index}" for index in range(len(layout.names))]
    nulls = (*_NULLS, "NULL") if layout.separator == "\t" else _NULLS  # as mysql --batch writes it
    rows = query(
        "read/read_csv",
        columns=", ".join(cells[position] for position in positions),
        path=literal(glob.escape(str(text))),
        separator=literal(layout.separator),
        escape=literal(escape),
        nulls=literals(null for null in nulls if escape not in null),
        header_line=layout.lines_before_rows,
        cells=", ".join(f"{cell}: 'VARCHAR'" for cell in cells),
        has_text=" OR ".join(f"trim({cell}) <> ''" for cell in cells),
        is_one_row=is_one_row,
        is_no_header=" OR ".join(
            f"{_without_bom(cell)} <> {literal(name)}" for cell, name in zip(cells, layout.names, strict=True)
        ),
    )
    # polars writes text faster than DuckDB. A stream that fails keeps its connection, so each has its own.
    stream = pl.scan_arrow_c_stream(connection.cursor().sql(rows))
    if unescape and escape == '"':
        stream = stream.select(pl.all().str.replace_many(layout.escapes))
    stream.sink_parquet(target, compression="uncompressed", statistics=False)


def _is_one_row(layout: Layout) -> str:
    """Return SQL that fails on a quoted cell whose every line is a whole row: two stray quotes have joined them."""
    cells, separator = [f"c{index}" for index in range(len(layout.names))], literal(layout.separator)
    has_break = " OR ".join(f"contains({cell}, chr(10))" for cell in cells)
    filled = [f"coalesce({cell}, '')" for cell in cells]
    row = f"concat_ws({separator}, {', '.join(filled)})"
    is_whole = f"lambda line: line = '' OR len(string_split(line, {separator})) = {len(cells)}"
    all_are_whole = f"list_bool_and(list_transform(string_split({row}, chr(10)), {is_whole}))"
    refusal = f"CASE WHEN {all_are_whole} THEN error({literal(_STRAY_QUOTES)}) ELSE TRUE END"
    return f"CASE WHEN {has_break} THEN {refusal} ELSE TRUE END" if len(cells) > 1 else "TRUE"


def _without_bom(cell: str) -> str:
    """Trimming is costly, and hardly any cell needs it."""
    return f"CASE WHEN starts_with({cell}, '{_BOM}') THEN ltrim({cell}, '{_BOM}') ELSE coalesce({cell}, '') END"


def _requote(path: str, encoding: str, layout: Layout, joins: bool, target: Path) -> None:
    """Rewrite text that has no quoting as standard CSV. With `joins`, a backslash keeps a separator in its cell."""
    with (
        Path(path).open(encoding=encoding, newline="") as lines,
        target.open("w", encoding="utf-8", newline="") as copy,
    ):
        copy.writelines("above the rows\n" for _ in islice(lines, layout.lines_before_rows))
        writer = csv.writer(copy, delimiter=layout.separator, lineterminator="\n")
        plain = csv.reader(
            (_ONLY_SPACES.sub("", line) for line in lines), delimiter=layout.separator, quoting=csv.QUOTE_NONE
        )
        writer.writerows(_unquoted_rows(lines, layout.separator) if joins else plain)


def _unquoted_rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """A backslash keeps a separator or a line feed in its cell. Other backslashes stay as they are."""
    other_backslashes = re.compile(rf"\\\\|\\(?![{re.escape(separator)}\n])")

    def escaped(line: str) -> str:
        line = other_backslashes.sub(r"\g<0>\g<0>", _ONLY_SPACES.sub("", line.replace("\r\n", "\n")))
        # MySQL leaves a value's carriage return bare, and ends no row with one.
        return line.replace("\r", "\\\n")

    return csv.reader(map(escaped, lines), delimiter=separator, quoting=csv.QUOTE_NONE, escapechar="\\")


def _refuse_unclear_backslashes(staged: Path, unclear: list[str], name: str, request: Request) -> None:
    if _any_value(staged, pl.all().str.contains_any(unclear)):
        raise Refused(
            "ambiguous_value",
            f"{name} has backslashes in a configured column, which may be escapes or may be part of the values.",
            f'Set {request.setting("backslashes")} to "escapes" if MySQL, Snowflake or Spark wrote it, else "text".',
        )


def _refuse_quoted_values(staged: Path, name: str, request: Request) -> None:
    if request.column_names and _any_value(staged, pl.all().str.contains('^".*"$')):
        raise Refused(
            "ambiguous_value",
            f"{name} has values in quotes in a configured column, and elsewhere quotes that are only text.",
            "Save it as standard CSV, with a quote inside a value written twice, or as Parquet.",
        )


def _any_value(staged: Path, condition: pl.Expr) -> bool:
    return bool(pl.scan_parquet(staged, glob=False).select(pl.any_horizontal(condition).any()).collect().item())


def _refuse_twins_that_differ(staged: Path, layout: Layout, name: str, request: Request) -> None:
    """A column that an export wrote twice is one column, unless the two differ."""
    rows = pl.scan_parquet(staged, glob=False)
    for wanted in request.column_names:
        if len(twins := positions_of(wanted, layout.names)) > 1:
            differs = pl.any_horizontal(pl.col(f"c{twins[0]}").ne_missing(pl.col(f"c{at}")) for at in twins[1:])
            if rows.select(differs.any()).collect().item():
                raise ambiguous_column(wanted, [layout.names[at] for at in twins], name)


@contextmanager
def _plain_errors(name: str, request: Request) -> Iterator[None]:
    """The libraries' own messages quote the row, which may hold a person's group."""
    setting = request.setting("encoding")
    try:
        yield
    except UnicodeError:
        raise Refused(
            "bad_encoding",
            f"{name} is not {request.settings.encoding or 'UTF-8'} text, nor Parquet, nor a workbook.",
            f"Save it as UTF-8 CSV, or set {setting}, "
            'for example to "cp1252", "utf-16", or "utf-16-le" if it has no BOM.',
        ) from None
    except LookupError:
        raise Refused("bad_config", f"{setting} is not a known encoding.", 'Use a name such as "cp1252".') from None
    except (duckdb.Error, pl.exceptions.ComputeError, csv.Error) as error:
        if not (isinstance(error, csv.Error) or "Invalid Input Error" in str(error)):
            raise explained(error, name) from None
        line = re.search(r"Error on Line: (\d+)", str(error))
        cells = re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", str(error))
        cause = f": the header has {cells[1]} cells and this row has {cells[2]}" if cells else ""
        cause = f": {_STRAY_QUOTES}" if _STRAY_QUOTES in str(error) else cause
        raise Malformed(
            "bad_file",
            f"{name}{f', line {line[1]}' if line else ''} is not well-formed CSV{cause}.",
            "Quote values that hold a separator or a quote, remove notes and totals, and check that the file is whole.",
        ) from None
