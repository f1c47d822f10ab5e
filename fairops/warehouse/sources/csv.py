"""Copies a CSV file, as people and warehouses save it, to Parquet with every wanted column as text."""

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
from fairops.sql_log import log_statement
from fairops.sqltext import literal, literals, query
from fairops.warehouse.columns.names import build_ambiguous_column_error, find_positions, normalize_name
from fairops.warehouse.engines.failures import translate_error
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
    """How a CSV file is laid out: its separator, its columns' names, and how many lines precede its first row."""

    separator: str
    names: Sequence[str]
    lines_before_rows: int

    @property
    def escapes(self) -> dict[str, str]:
        """The backslash sequences that Snowflake and MySQL write, and the characters that they stand for.

        They also write a backslash before a separator or a line break, which is not listed here.
        """
        if self.separator == "\t":
            return {"\\\\": "\\", r"\t": "\t", r"\n": "\n"}
        return {"\\\\": "\\"}


class Malformed(Refused):
    """The text does not split into rows of one length."""


def stage_csv(
    connection: duckdb.DuckDBPyConnection, path: str, name: str, encoding: str | None, request: Request, target: Path
) -> Layout | None:
    """Copy the wanted columns of a CSV file to the Parquet file `target`, and return the file's layout.

    The columns are named c0, c1, ... by their position. If the file holds nothing, the result is None. It is read as
    standard CSV, or failing that with quotes escaped by a backslash, or failing that with no quoting at all.
    """
    text = target.with_suffix(".csv")
    if not encoding or encoding.lower().replace("-", "") == "utf8":
        encoding = "utf-8-sig"
    with _translate_errors(name, request):
        has_quotes, escaped = _transcode(path, encoding, text)
        with text.open(encoding="utf-8") as lines:
            head = list(islice(lines, _HEAD_LINES))
        if not "".join(head).strip():
            return None
        if "\0" in "".join(head):  # UTF-16 with no BOM is valid UTF-8
            raise UnicodeError
        if names := request.settings.columns:
            with Path(path).open(encoding=encoding, newline="") as lines:
                separator = _choose_separator(names, list(islice(lines, _HEAD_LINES)), name, request)
            first_row = next(csv.reader(head[:1], delimiter=separator), [])
            has_header = list(map(normalize_name, first_row)) == list(map(normalize_name, names))
            layout = Layout(separator, names, lines_before_rows=1 if has_header else 0)
        else:
            layout = _detect_layout(connection, head, name, request, target.with_suffix(".head"))
    # DuckDB would count a quoted line break among the lines that it skips as none, and skip a row too many.
    with text.open("r+b") as file:
        file.write("".join(head[: layout.lines_before_rows]).replace('"', " ").encode())
    positions = _find_wanted_positions(layout, request)

    backslashes = request.settings.backslashes

    def copy(source: Path, escape: str) -> None:
        """Copy the rows of `source` to the target, taking `escape` for the character that escapes a quote."""
        is_one_row = _build_stray_quote_check(layout) if has_quotes and source == text else "TRUE"
        with _translate_errors(name, request):
            _copy_rows(connection, source, layout, escape, positions, is_one_row, backslashes == "escapes", target)

    # Backslash sequences that a value must not hold, because it is not known whether they are escapes or text.
    unclear = [*layout.escapes] if escaped and request.settings.columns and not backslashes else []
    try:
        copy(text, escape='"')
    except Malformed as malformed:
        if not (request.column_names or request.settings.columns) and looks_like_a_row(layout.names):
            raise build_no_header_error(name, request) from None
        # Nothing in a file says how it escapes. Warehouses that depart from the standard do so with a backslash.
        try:
            copy(text, escape="\\")  # Spark
            unclear = ["\\"] if backslashes != "escapes" else []
        except Malformed:
            # Of the exports with a header, only Snowflake's keeps a separator or a line break behind a backslash.
            is_snowflakes = layout.separator == "," and escaped <= {",", "\n", "\\"} and bool(escaped - {"\\"})
            escapes_separators = backslashes != "text" and bool(
                backslashes or request.settings.columns or is_snowflakes
            )
            if not (escapes_separators or request.settings.columns or layout.separator == "\t"):
                raise malformed from None
            requoted = target.with_suffix(".requoted")
            with _translate_errors(name, request):
                _requote(path, encoding, layout, escapes_separators, requoted)
            copy(requoted, escape='"')  # Snowflake, MySQL, Redshift and Athena
            _refuse_quoted_values(target, name, request)
    text.unlink()
    if unclear and request.column_names:
        _refuse_unclear_backslashes(target, unclear, name, request)
    _refuse_differing_duplicates(target, layout, name, request)
    return layout


def looks_like_a_row(names: Sequence[str]) -> bool:
    """Return whether a supposed header holds a number or a date, and so is more likely a row of data."""
    return any(_NUMBER_OR_DATE.fullmatch(name.strip()) for name in names)


def build_no_header_error(name: str, request: Request) -> Refused:
    """Return the error for a file that has no header. It does not quote the first line, which is a person's data."""
    return Refused(
        "no_header",
        f"{name} has no header row: its first line holds values, and not the names of columns.",
        f"Name all its columns, in their order, with {request.setting('columns')}. Or add a header row.",
    )


def _transcode(path: str, encoding: str, target: Path) -> tuple[bool, set[str]]:
    """Copy a file to `target` as UTF-8, with no BOM, plain line endings, and lines of only spaces made empty.

    Return whether the file holds a quote, and the characters that follow a backslash in it.
    """
    has_quotes = False
    escaped: set[str] = set()
    with Path(path).open(encoding=encoding) as original, target.open("w", encoding="utf-8", newline="\n") as copy:
        while chunk := original.read(1 << 16) + original.readline():
            copy.write(_ONLY_SPACES.sub("", chunk) if contains(chunk, " \n") or chunk[-1] == " " else chunk)
            has_quotes = has_quotes or '"' in chunk
            if "\\" in chunk:
                escaped.update(_ESCAPED.findall(chunk))
    return has_quotes, escaped


def _detect_layout(
    connection: duckdb.DuckDBPyConnection, head: list[str], name: str, request: Request, scratch: Path
) -> Layout:
    """Find the header and the separator in a file's first lines. A file with no usable header is refused."""
    wanted = set(map(normalize_name, request.column_names))

    def rank_as_header(line: int) -> tuple[int, int]:
        """Rank a line as the header: by the wanted columns that it names, then by its cells, up to three."""
        cells = {normalize_name(cell.strip(' "')) for cell in re.split(r"[,;|\t\n\x01]", head[line])} - {""}
        return len(cells & wanted), min(len(cells), 3)

    # Titles may stand above the header, which is the first line that names the most wanted columns.
    start = max(range(len(head)), key=rank_as_header)
    # The sniffer sees the header alone, where decimal commas and ragged rows cannot mislead it.
    scratch.write_text(head[start], encoding="utf-8")
    sniff = f"SELECT Delimiter FROM sniff_csv({literal(glob.escape(str(scratch)))}, comment = '', strict_mode = false)"
    log_statement("DuckDB", sniff)
    separator = _HIVE_SEPARATOR if _HIVE_SEPARATOR in head[start] else connection.execute(sniff).fetchall()[0][0]
    reader = csv.reader(head[start:], delimiter=separator, skipinitialspace=True)
    header = next(reader)
    layout = Layout(separator, header, start + reader.line_num)
    if any("\n" in cell and cell.count(separator) >= len(header) - 1 > 0 for cell in header):
        message = f"{name} is not well-formed CSV: a quote opens in its header and takes in the rows below."
        raise Refused("bad_file", message, "Close that quote, or remove it.")
    wanted_in_header, _ = rank_as_header(start)
    if wanted and not wanted_in_header:
        rows = [row for row in reader if any(row)]
        header_recurs = any(cell and cell == own for row in rows for cell, own in zip(row, header, strict=False))
        if header_recurs or looks_like_a_row(header):
            raise build_no_header_error(name, request)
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


def _choose_separator(names: Sequence[str], head: list[str], name: str, request: Request) -> str:
    """Return the separator that splits the most lines into one cell for each name."""

    def count_cells(separator: str) -> list[int]:
        """Return the number of cells of each row, under each way of quoting and escaping in turn."""
        readers = [csv.reader(head, delimiter=separator, escapechar=escape) for escape in ("\\", None)]
        return [len(row) for rows in (*readers, _split_unquoted_rows(head, separator)) for row in rows if row]

    separator = max(_SEPARATORS, key=lambda each: count_cells(each).count(len(names)))
    if len(names) not in count_cells(separator):
        readers = (csv.reader(head, delimiter=each, escapechar="\\") for each in _SEPARATORS)
        cells = max(mode(len(row) for row in rows if row) for rows in readers)
        message = f"{request.setting('columns')} has {len(names)} names, and the rows of {name} have {cells} cells."
        raise Refused("bad_config", message, "Name every column of the file, in order, also those that are not used.")
    return separator


def _find_wanted_positions(layout: Layout, request: Request) -> list[int]:
    """Return the positions of the columns to copy. With none wanted, the first is kept so that rows can be counted."""
    if request.every_column:
        return list(range(len(layout.names)))
    positions = {position for name in request.column_names for position in find_positions(name, layout.names)}
    return sorted(positions) or [0]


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
    """Parse the rows of `text` with DuckDB, and write the columns at `positions` to the Parquet file `target`.

    `escape` is the character that escapes a quote, and `is_one_row` an SQL check of each row. With `unescape`,
    backslash sequences become the characters that they stand for.
    """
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
            f"{_strip_bom(cell)} <> {literal(name)}" for cell, name in zip(cells, layout.names, strict=True)
        ),
    )
    # polars writes text faster than DuckDB. A stream that fails keeps its connection, so each has its own.
    log_statement("DuckDB", rows)
    stream = pl.scan_arrow_c_stream(connection.cursor().sql(rows))
    if unescape and escape == '"':
        stream = stream.select(pl.all().str.replace_many(layout.escapes))
    stream.sink_parquet(target, compression="uncompressed", statistics=False)


def _build_stray_quote_check(layout: Layout) -> str:
    """Return SQL that fails on a quoted cell whose every line is a whole row: two stray quotes have joined them."""
    cells = [f"c{index}" for index in range(len(layout.names))]
    separator = literal(layout.separator)
    has_break = " OR ".join(f"contains({cell}, chr(10))" for cell in cells)
    filled = [f"coalesce({cell}, '')" for cell in cells]
    row = f"concat_ws({separator}, {', '.join(filled)})"
    is_whole = f"lambda line: line = '' OR len(string_split(line, {separator})) = {len(cells)}"
    all_are_whole = f"list_bool_and(list_transform(string_split({row}, chr(10)), {is_whole}))"
    refusal = f"CASE WHEN {all_are_whole} THEN error({literal(_STRAY_QUOTES)}) ELSE TRUE END"
    return f"CASE WHEN {has_break} THEN {refusal} ELSE TRUE END" if len(cells) > 1 else "TRUE"


def _strip_bom(cell: str) -> str:
    """Return SQL for a cell without a leading BOM, and empty for NULL. It tests first, because trimming is costly."""
    return f"CASE WHEN starts_with({cell}, '{_BOM}') THEN ltrim({cell}, '{_BOM}') ELSE coalesce({cell}, '') END"


def _requote(path: str, encoding: str, layout: Layout, escapes_separators: bool, target: Path) -> None:
    """Rewrite text that has no quoting as standard CSV.

    With `escapes_separators`, a backslash keeps the separator that follows it in its cell.
    """
    with (
        Path(path).open(encoding=encoding, newline="") as lines,
        target.open("w", encoding="utf-8", newline="") as copy,
    ):
        copy.writelines("above the rows\n" for _ in islice(lines, layout.lines_before_rows))
        writer = csv.writer(copy, delimiter=layout.separator, lineterminator="\n")
        plain = csv.reader(
            (_ONLY_SPACES.sub("", line) for line in lines), delimiter=layout.separator, quoting=csv.QUOTE_NONE
        )
        writer.writerows(_split_unquoted_rows(lines, layout.separator) if escapes_separators else plain)


def _split_unquoted_rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Split lines that have no quoting into rows of cells.

    A backslash keeps a separator or a line feed in its cell. Other backslashes stay as they are.
    """
    other_backslashes = re.compile(rf"\\\\|\\(?![{re.escape(separator)}\n])")

    def protect_backslashes(line: str) -> str:
        line = other_backslashes.sub(r"\g<0>\g<0>", _ONLY_SPACES.sub("", line.replace("\r\n", "\n")))
        # MySQL leaves a value's carriage return bare, and ends no row with one.
        return line.replace("\r", "\\\n")

    return csv.reader(map(protect_backslashes, lines), delimiter=separator, quoting=csv.QUOTE_NONE, escapechar="\\")


def _refuse_unclear_backslashes(staged: Path, unclear: list[str], name: str, request: Request) -> None:
    """Refuse a file in which a copied value holds one of the `unclear` backslash sequences."""
    if _is_true_of_any_value(staged, pl.all().str.contains_any(unclear)):
        raise Refused(
            "ambiguous_value",
            f"{name} has backslashes in a configured column, which may be escapes or may be part of the values.",
            f'Set {request.setting("backslashes")} to "escapes" if MySQL, Snowflake or Spark wrote it, else "text".',
        )


def _refuse_quoted_values(staged: Path, name: str, request: Request) -> None:
    """Refuse a file that was read as having no quoting, if a copied value is in quotes all the same."""
    if request.column_names and _is_true_of_any_value(staged, pl.all().str.contains('^".*"$')):
        raise Refused(
            "ambiguous_value",
            f"{name} has values in quotes in a configured column, and elsewhere quotes that are only text.",
            "Save it as standard CSV, with a quote inside a value written twice, or as Parquet.",
        )


def _is_true_of_any_value(staged: Path, condition: pl.Expr) -> bool:
    return bool(pl.scan_parquet(staged, glob=False).select(pl.any_horizontal(condition).any()).collect().item())


def _refuse_differing_duplicates(staged: Path, layout: Layout, name: str, request: Request) -> None:
    """Refuse a file that has a wanted column twice with different values. Two equal copies count as one column."""
    rows = pl.scan_parquet(staged, glob=False)
    for wanted in request.column_names:
        positions = find_positions(wanted, layout.names)
        if len(positions) > 1:
            differs = pl.any_horizontal(
                pl.col(f"c{positions[0]}").ne_missing(pl.col(f"c{position}")) for position in positions[1:]
            )
            if rows.select(differs.any()).collect().item():
                raise build_ambiguous_column_error(wanted, [layout.names[position] for position in positions], name)


@contextmanager
def _translate_errors(name: str, request: Request) -> Iterator[None]:
    """Turn errors of decoding and parsing into fairops' own.

    The libraries' own messages quote the row, which may hold a person's group.
    """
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
            raise translate_error(error, name) from None
        line = re.search(r"Error on Line: (\d+)", str(error))
        cells = re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", str(error))
        cause = ""
        if _STRAY_QUOTES in str(error):
            cause = f": {_STRAY_QUOTES}"
        elif cells:
            cause = f": the header has {cells[1]} cells and this row has {cells[2]}"
        raise Malformed(
            "bad_file",
            f"{name}{f', line {line[1]}' if line else ''} is not well-formed CSV{cause}.",
            "Quote values that hold a separator or a quote, remove notes and totals, and check that the file is whole.",
        ) from None
