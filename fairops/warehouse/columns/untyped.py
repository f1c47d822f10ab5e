"""Says what columns mean as SQL for a table that fairops cannot look at: the one that an export will read.

meaning.py knows each column's type and values, and refuses what it cannot read. Here the SQL must test the type itself
when it runs, and gives NULL for what it cannot read.
"""

import sys
import unicodedata
from collections.abc import Collection
from functools import cache

from fairops.core.groups import Grouping, fold, make_group_key, tidy
from fairops.sqltext import identifier, literal, literals
from fairops.warehouse.columns.answers import Answers
from fairops.warehouse.columns.spellings import format_number, has_exponent, list_spellings

_FRACTIONAL = "float|double|real|numeric|decimal"
_LETTERS_END = 0x1F000  # no later character has another case or a decomposition that matters


def read_key(name: str) -> str:
    """Return SQL for an id as text: a whole number in decimal digits, whatever its type, and text as it is."""
    text = _as_plain_text(name)
    whole = f"CAST(CAST(CAST({text} AS DECIMAL(38, 9)) AS DECIMAL(38, 0)) AS VARCHAR)"
    return f"CASE WHEN {_has_type(name, _FRACTIONAL)} THEN {whole} ELSE nullif({_as_text(name)}, '') END"


def is_rounded_key(name: str) -> str:
    """Return SQL for whether an id is a number that was rounded for display, such as 4.1E+15."""
    return has_exponent(_as_text(name))


def read_number(name: str) -> str:
    """Return SQL for a column as a double. A 32-bit float is widened, and anything else is read from its digits."""
    is_float = _has_type(name, "float|double|real")
    return f"CASE WHEN {is_float} THEN CAST({identifier(name)} AS DOUBLE) ELSE TRY_CAST({_as_text(name)} AS DOUBLE) END"


def read_answer(name: str, answers: Answers) -> str:
    """Return SQL that is 1.0 where a column means yes, 0.0 where it means no, and otherwise NULL."""
    word = _strip_zero_fraction(f"lower(trim({_as_text(name)}))")

    def is_among(words: Collection[str]) -> str:
        spellings = sorted(spelling for each in words for spelling in list_spellings(each))
        return f"{word} IN ({literals(spellings)})"

    is_no = is_among(answers.no_words) if answers.no_words else f"NOT {is_among(answers.neither_words)}"
    return f"CASE WHEN {is_among(answers.yes_words)} THEN {literal(1.0)} WHEN {is_no} THEN {literal(0.0)} END"


def equals_text(name: str, expected: str) -> str:
    """Return SQL for whether a column, as trimmed text, equals `expected`."""
    return f"trim({_as_plain_text(name)}) = {literal(expected)}"


def fold_protected_value(name: str, grouping: Grouping, column: int) -> str:
    """Return SQL for a protected column in the form in which it is compared with the fit's groups.

    It equals `to_comparable(value)` wherever `fold` would equal fold(value), for each value that the fit knows.

    Engines disagree on the lower case of all but ASCII, and Spark cannot normalize. So the statement spells out the few
    characters that could turn into part of a known value.
    """
    merges = grouping.merge.get(grouping.columns[column], {})
    known = {to_comparable(make_group_key(group)[column]) for group in grouping.groups + grouping.pooled}
    known |= {to_comparable(value) for values in merges.values() for value in values}
    # With no group for missing values, an answer that names no group matches no rule as it is.
    no_group = sorted(map(to_comparable, grouping.find_no_group_answers(column))) if grouping.missing else []
    known |= {to_comparable(grouping.missing), *no_group}
    text = _as_plain_text(name)
    changes = _pick_foldings(known)
    for old, new in changes.items():
        if len(new) > 1:
            text = f"replace({text}, {literal(old)}, {literal(new)})"
    single = {old: new for old, new in changes.items() if len(new) == 1}
    text = f"translate({text}, {literal(''.join(single))}, {literal(''.join(single.values()))})"
    text = f"coalesce(trim(regexp_replace({text}, ' +', ' ', 'g')), '')"
    if not grouping.missing:
        return text
    return f"CASE WHEN {text} IN ({literals(no_group)}) THEN {literal(to_comparable(grouping.missing))} ELSE {text} END"


def find_rule_number(grouping: Grouping, otherwise: int | None) -> str:
    """Return SQL for the index of the group of the folded values g0, g1, ..., or `otherwise` if they are in none.

    It says in SQL what `Grouping.find_index` says in Python.
    """
    # Groups that were pooled all take the last group's rule.
    pool = len(grouping.groups) - 1
    members = [*enumerate(grouping.groups), *((pool, group) for group in grouping.pooled)]
    cases = []
    for index, group in members:
        tests = [_match_value(grouping, column, value) for column, value in enumerate(make_group_key(group))]
        cases.append(f"WHEN {' AND '.join(tests)} THEN {index}")
    return f"CASE {' '.join(cases)} ELSE {literal(otherwise)} END"


def to_comparable(value: object) -> str:
    """Return a value folded, with its accents as separate characters: the form that the exported SQL compares."""
    return unicodedata.normalize("NFD", fold(value))


def _match_value(grouping: Grouping, column: int, value: str) -> str:
    """Return SQL for whether one folded protected column holds `value`, or a value that is merged into it."""
    merges = grouping.merge.get(grouping.columns[column], {})
    merged_into = {fold(each): fold(name) for name, values in merges.items() for each in values}
    spellings = {to_comparable(each) for each in (value, *merged_into) if merged_into.get(each, each) == value}
    tests = [f"g{column} IN ({literals(sorted(spellings))})"] if spellings else ["FALSE"]
    tests += [
        f"regexp_matches(g{column}, '^{spelling}[.]0+$')"
        for spelling in sorted(spellings)
        if spelling.lstrip("-").isdecimal()
    ]
    return f"({' OR '.join(tests)})"


def _pick_foldings(known: Collection[str]) -> dict[str, str]:
    """Return the foldings of characters that give a space, or part of one of the known values."""
    return {old: new for old, new in _list_foldings().items() if new == " " or any(new in value for value in known)}


@cache
def _list_foldings() -> dict[str, str]:
    """Return every character that folding changes, with what it becomes."""
    characters = (chr(code) for code in range(1, min(_LETTERS_END, sys.maxunicode)) if not 0xD800 <= code < 0xE000)
    forms = {each: to_comparable(each) if tidy(each) else " " for each in characters}
    return {old: new for old, new in forms.items() if old != new}


def _as_text(name: str) -> str:
    return f"CAST({identifier(name)} AS VARCHAR)"


def _as_plain_text(name: str) -> str:
    """Return SQL for a column as text, with no trailing zeros if it holds floats or decimals."""
    return f"CASE WHEN {_has_type(name, _FRACTIONAL)} THEN {format_number(identifier(name))} ELSE {_as_text(name)} END"


def _has_type(name: str, pattern: str) -> str:
    return f"regexp_matches(type_name({identifier(name)}), '^({pattern})')"


def _strip_zero_fraction(text: str) -> str:
    return f"regexp_replace({text}, '[.]0+$', '', 'g')"
