"""Reads the ways in which people write ids, numbers, dates and answers as text.

Parameters named `text` or `column` are SQL expressions, and the functions that take them return SQL.
"""

import re
from collections.abc import Iterable

from fairops.core.groups import fold
from fairops.sqltext import literal, literals

# Marks of a missing value. Never applied to a group: "NA" and "None" are fine names for one.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "?")
SERIAL_DATES = "spreadsheet"  # as a date_format: days since the end of 1899
YEAR_FIRST_FORMATS = (None, "%Y-%m-%d", "%Y%m%d")  # values of date_format that allow dates to be read as ISO dates

_ANSWERS = dict.fromkeys(("true", "t", "yes", "y", "1,0", "1,00"), "1")
_ANSWERS |= dict.fromkeys(("false", "f", "no", "n", "0,0", "0,00"), "0")
_PLAIN_DAYS = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y",
    "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%a, %d %b %Y", "%A, %B %d, %Y",
)  # fmt: skip
_TIME = r"[ T,]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?$"
_ZONED = r"^\d{4}-\d\d-\d\d[ T]\d\d?:[\d:.]+( ?(Z|[+-]\d\d(:?\d\d)?)| ?UTC| [A-Z][a-z]+/[\w/+-]+)$"
_ENDS_IN_UTC = re.compile(r"(?<!%)(Z|UTC|GMT|\+00:?(00)?)$")
_SPACES = " \t\u00a0\u202f"


def normalize_answer(value: object) -> str:
    """Return a value's normalized spelling: "1" for TRUE, yes and 1.0, "0" for their opposites, else folded text."""
    return _ANSWERS.get(fold(value), fold(value))


def list_spellings(word: str) -> list[str]:
    """Return every lower-case spelling that `normalize_answer` turns into this word."""
    return [word, *(spelling for spelling, meaning in _ANSWERS.items() if meaning == word)]


def trim(text: str) -> str:
    """Return SQL for text without the spaces, tabs and non-breaking spaces at its ends."""
    return f"trim({text}, {literal(_SPACES)})"


def fold_roughly(text: str) -> str:
    """Return SQL for text without case or spaces: enough to tell a second spelling of a group from a second group."""
    return f"lower(translate({text}, {literal(_SPACES)}, ''))"


def format_number(column: str) -> str:
    """Return SQL for a float or a decimal as the same text in every engine: no trailing zeros, and NULL for NaN."""
    text = f"CAST({column} AS VARCHAR)"
    return (
        f"CASE WHEN regexp_matches({text}, '^-?[0-9]+[.][0-9]*$') THEN regexp_replace({text}, '[.]?0*$', '') "
        f"WHEN lower({text}) NOT IN ('nan', '-nan') THEN {text} END"
    )


def is_missing(text: str) -> str:
    """Return SQL for whether text is NULL or a mark of a missing value, such as N/A."""
    return f"({text} IS NULL OR lower({trim(text)}) IN ({literals(MISSING)}))"


def normalize_key(text: str) -> str:
    """Return SQL for an id from a CSV file, trimmed, and with a whole number that was saved as 1001.0 as 1001."""
    bare = f"regexp_replace({trim(text)}, '^(-?\\d+)[.,]0+$', '\\1')"
    # Most ids are whole numbers or plain words, which the pattern need not see.
    return f"CASE WHEN regexp_matches({text}, '[.,{_SPACES}]') THEN nullif({bare}, '') ELSE {text} END"


def has_exponent(text: str) -> str:
    """Return SQL for whether an id is a number that was rounded for display, such as 4.1E+15.

    Few ids have a plus, so testing for one first spares most of them the costly pattern.
    """
    return f"CASE WHEN {text} LIKE '%+%' THEN regexp_matches({text}, '^ *-?[0-9]+([.,][0-9]+)?[eE][+][0-9]+ *$') END"


def is_not_plain_integer(text: str) -> str:
    """Return SQL for whether text would change on the way to a whole number and back, as 007 and A1 would."""
    return f"CAST(TRY_CAST({text} AS BIGINT) AS VARCHAR) IS DISTINCT FROM {text}"


def starts_like_a_number(text: str) -> str:
    """Return SQL for whether text starts as a number does, under either decimal mark."""
    return f"regexp_matches({text}, '^ *[+-]?[.,]?[0-9]')"


def pick_numbers(values: Iterable[object]) -> list[float]:
    """Return those of the values that are plain numbers, as floats."""
    return [float(str(value)) for value in values if re.fullmatch(r"-?\d+(\.\d+)?", str(value))]


def parse_number(text: str, decimal: str) -> str:
    """Return SQL for text as a number: NULL unless it has this decimal mark, and thousands in threes if at all."""
    return f"TRY_CAST({_normalize_digits(text, decimal)} AS DOUBLE)"


def parse_percentage(text: str, decimal: str) -> str:
    """Return SQL that reads 38.7% as the float nearest to 0.387, which dividing by 100 would not always give."""
    digits = _normalize_digits(f"rtrim({text}, {literal('%' + _SPACES)})", decimal)
    has_exponent_already = f"TRY_CAST({digits} AS DOUBLE) / 100"
    value = f"coalesce(TRY_CAST({digits} || 'e-2' AS DOUBLE), {has_exponent_already})"
    return f"CASE WHEN contains({text}, '%') THEN {value} END"


def _normalize_digits(text: str, decimal: str) -> str:
    """Return SQL for a number's text with a decimal point and no thousands marks, or NULL if it is no number."""
    text = f"replace({trim(text)}, '\u2212', '-')"
    thousands = f"[{',' if decimal == '.' else '.'}'{_SPACES}]"
    shape = rf"^[+-]?(\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)([{decimal}]\d*)?([eE][+-]?\d+)?$|^(?i)[+-]?inf(inity)?$"
    bare = f"replace(regexp_replace({text}, {literal(thousands)}, '', 'g'), ',', '.')"
    return f"CASE WHEN regexp_matches({text}, {literal(shape)}) THEN {bare} END"


def is_iso_day(text: str) -> str:
    """Return SQL for whether text is NULL or a valid date written as YYYY-MM-DD."""
    shaped = f"length({text}) = 10 AND regexp_matches({text}, '^[0-9]{{4}}-[0-9][0-9]-')"
    return f"CASE WHEN {shaped} THEN TRY_CAST({text} AS DATE) IS NOT NULL ELSE {text} IS NULL END"


def list_date_readings(text: str, date_format: str | None) -> list[str]:
    """Return SQL for text as a date, once for each format that it may have.

    With a `date_format` there is one reading. Without, there are two: day first, then month first. Each also reads the
    formats that are not ambiguous. A time with no zone is taken as local.
    """
    text = trim(text)
    day = f"regexp_replace({text}, {literal(_TIME)}, '')"
    # Snowflake writes a space before the offset, which DuckDB does not read.
    instant = f"TRY_CAST(regexp_replace({text}, ' ?(Z|[+-]\\d\\d(:?\\d\\d)?)$', '\\1') AS TIMESTAMPTZ)"
    unambiguous = (
        f"CASE WHEN regexp_matches({text}, {literal(_ZONED)}) THEN CAST({instant} AS DATE) "
        f"WHEN NOT regexp_matches({day}, '^\\d\\d?[-/.]\\d|^\\d{{1,7}}$') THEN {_parse_date(day, *_PLAIN_DAYS)} END"
    )
    if date_format == SERIAL_DATES:
        serial = f"TRY_CAST(regexp_extract({text}, '^(\\d{{5}})([.,]\\d+)?$', 1) AS INTEGER)"
        return [f"coalesce(DATE '1899-12-30' + {serial}, {unambiguous})"]
    if date_format:
        whole = _parse_date(text, date_format)
        if _ENDS_IN_UTC.search(date_format):  # to strptime that is only more text to pass over
            whole = f"CAST(try_strptime({text}, {literal(date_format)}) AT TIME ZONE 'UTC' AS DATE)"
        # %Y also reads the 24 of 01/02/24, as a year of antiquity.
        own = f"coalesce({whole}, {_parse_date(day, date_format)})"
        return [f"CASE WHEN year({own}) >= 1000 THEN {own} ELSE {unambiguous} END"]
    slashed = f"regexp_replace({day}, '[-.]', '/', 'g')"
    day_first = _parse_date(slashed, "%d/%m/%y", "%d/%m/%Y")
    month_first = _parse_date(slashed, "%m/%d/%y", "%m/%d/%Y")
    return [f"coalesce({unambiguous}, {day_first})", f"coalesce({unambiguous}, {month_first})"]


def _parse_date(text: str, *formats: str) -> str:
    return f"CAST(try_strptime({text}, [{literals(formats)}]) AS DATE)"
