"""The ways in which people write ids, numbers, dates and answers as text."""

import re
from collections.abc import Iterable

from fairops.core.groups import fold
from fairops.sqltext import literal, literals

# Never applied to a group: "NA" and "None" are fine names for one.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "?")
SERIAL_DATES = "spreadsheet"  # as a date_format: days since the end of 1899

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


def answer(value: object) -> str:
    """One spelling for TRUE, yes and 1.0, and one for their opposites."""
    return _ANSWERS.get(fold(value), fold(value))


def answers_meaning(value: str) -> list[str]:
    return [value, *(word for word, meaning in _ANSWERS.items() if meaning == value)]


def trimmed(text: str) -> str:
    return f"trim({text}, {literal(_SPACES)})"


def roughly_folded(text: str) -> str:
    """Without case or spaces: enough to tell a second spelling of a group from a second group."""
    return f"lower(translate({text}, {literal(_SPACES)}, ''))"


def plain_number(column: str) -> str:
    """A float or a decimal as the same text in every engine: no trailing zeros, and NULL for NaN."""
    text = f"CAST({column} AS VARCHAR)"
    return (
        f"CASE WHEN regexp_matches({text}, '^-?[0-9]+[.][0-9]*$') THEN regexp_replace({text}, '[.]?0*$', '') "
        f"WHEN lower({text}) NOT IN ('nan', '-nan') THEN {text} END"
    )


def is_missing(text: str) -> str:
    return f"({text} IS NULL OR lower({trimmed(text)}) IN ({literals(MISSING)}))"


def key(text: str) -> str:
    """An id in a CSV file, where a whole number may have been saved as 1001.0."""
    bare = f"regexp_replace({trimmed(text)}, '^(-?\\d+)[.,]0+$', '\\1')"
    # Most ids are whole numbers or plain words, which the pattern need not see.
    return f"CASE WHEN regexp_matches({text}, '[.,{_SPACES}]') THEN nullif({bare}, '') ELSE {text} END"


def has_exponent(text: str) -> str:
    """Whether an id is a number that was rounded for display. Few ids have a plus, so the pattern sees few."""
    return f"CASE WHEN {text} LIKE '%+%' THEN regexp_matches({text}, '^ *-?[0-9]+([.,][0-9]+)?[eE][+][0-9]+ *$') END"


def numbers_among(values: Iterable[object]) -> list[float]:
    return [float(str(value)) for value in values if re.fullmatch(r"-?\d+(\.\d+)?", str(value))]


def number(text: str, decimal: str) -> str:
    """NULL unless the text is a number with this decimal mark, and thousands in threes if at all."""
    return f"TRY_CAST({_digits(text, decimal)} AS DOUBLE)"


def percentage(text: str, decimal: str) -> str:
    """38.7% as the float nearest to 0.387, which dividing by 100 would not always give."""
    digits = _digits(f"rtrim({text}, {literal('%' + _SPACES)})", decimal)
    return f"CASE WHEN contains({text}, '%') THEN TRY_CAST({digits} || 'e-2' AS DOUBLE) END"


def _digits(text: str, decimal: str) -> str:
    text = f"replace({trimmed(text)}, '\u2212', '-')"
    thousands = f"[{',' if decimal == '.' else '.'}'{_SPACES}]"
    shape = rf"^[+-]?(\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)([{decimal}]\d*)?([eE][+-]?\d+)?$|^(?i)[+-]?inf(inity)?$"
    bare = f"replace(regexp_replace({text}, {literal(thousands)}, '', 'g'), ',', '.')"
    return f"CASE WHEN regexp_matches({text}, {literal(shape)}) THEN {bare} END"


def is_iso_day(text: str) -> str:
    shaped = f"length({text}) = 10 AND regexp_matches({text}, '^[0-9]{{4}}-[0-9][0-9]-')"
    return f"CASE WHEN {shaped} THEN TRY_CAST({text} AS DATE) IS NOT NULL ELSE {text} IS NULL END"


def days(text: str, given: str | None) -> list[str]:
    """Return the date under each format that it may have. A time with no zone is taken as local."""
    text = trimmed(text)
    day = f"regexp_replace({text}, {literal(_TIME)}, '')"
    # Snowflake writes a space before the offset, which DuckDB does not read.
    instant = f"TRY_CAST(regexp_replace({text}, ' ?(Z|[+-]\\d\\d(:?\\d\\d)?)$', '\\1') AS TIMESTAMPTZ)"
    plain = (
        f"CASE WHEN regexp_matches({text}, {literal(_ZONED)}) THEN CAST({instant} AS DATE) "
        f"WHEN NOT regexp_matches({day}, '^\\d\\d?[-/.]\\d|^\\d{{1,7}}$') THEN {_parsed(day, *_PLAIN_DAYS)} END"
    )
    if given == SERIAL_DATES:
        serial = f"TRY_CAST(regexp_extract({text}, '^(\\d{{5}})([.,]\\d+)?$', 1) AS INTEGER)"
        return [f"coalesce(DATE '1899-12-30' + {serial}, {plain})"]
    if given:
        whole = _parsed(text, given)
        if _ENDS_IN_UTC.search(given):  # to strptime that is only more text to pass over
            whole = f"CAST(try_strptime({text}, {literal(given)}) AT TIME ZONE 'UTC' AS DATE)"
        # %Y also reads the 24 of 01/02/24, as a year of antiquity.
        own = f"coalesce({whole}, {_parsed(day, given)})"
        return [f"CASE WHEN year({own}) >= 1000 THEN {own} ELSE {plain} END"]
    slashed = f"regexp_replace({day}, '[-.]', '/', 'g')"
    return [f"coalesce({plain}, {_parsed(slashed, f'{order}/%y', f'{order}/%Y')})" for order in ("%d/%m", "%m/%d")]


def _parsed(text: str, *formats: str) -> str:
    return f"CAST(try_strptime({text}, [{literals(formats)}]) AS DATE)"
