"""What columns mean, as SQL for a table that fairops cannot look at: the one that an export will read."""

import sys
import unicodedata
from collections.abc import Collection
from functools import cache

from fairops.core.groups import Grouping, fold, key_of, tidy
from fairops.sqltext import identifier, literal, literals
from fairops.warehouse.columns.answers import Answers
from fairops.warehouse.columns.spellings import answers_meaning, plain_number

_FRACTIONAL = "float|double|real|numeric|decimal"
_LETTERS_END = 0x1F000  # no later character has another case or a decomposition that matters


def key(name: str) -> str:
    """Whole numbers in decimal, whatever their type; text as it is."""
    text = _plain(name)
    whole = f"CAST(CAST(CAST({text} AS DECIMAL(38, 9)) AS DECIMAL(38, 0)) AS VARCHAR)"
    return f"CASE WHEN {_has_type(name, _FRACTIONAL)} THEN {whole} ELSE nullif({_text(name)}, '') END"


def number(name: str) -> str:
    """A 32-bit float is widened, and anything else is read from its digits."""
    is_float = _has_type(name, "float|double|real")
    return f"CASE WHEN {is_float} THEN CAST({identifier(name)} AS DOUBLE) ELSE TRY_CAST({_text(name)} AS DOUBLE) END"


def answer(name: str, answers: Answers) -> str:
    word = _without_zeros(f"lower(trim({_text(name)}))")

    def is_among(words: Collection[str]) -> str:
        return f"{word} IN ({literals(sorted(way for each in words for way in answers_meaning(each)))})"

    is_no = is_among(answers.no_words) if answers.no_words else f"NOT {is_among(answers.neither_words)}"
    return f"CASE WHEN {is_among(answers.yes_words)} THEN {literal(1.0)} WHEN {is_no} THEN {literal(0.0)} END"


def is_text(name: str, expected: str) -> str:
    return f"trim({_plain(name)}) = {literal(expected)}"


def folded(name: str, grouping: Grouping, column: int) -> str:
    """Equal to `comparable(value)` wherever `fold` would equal fold(value), for each value that the fit knows.

    Engines disagree on the lower case of all but ASCII, and Spark cannot normalize. So the statement
    spells out the few characters that could turn into part of a known value.
    """
    merges = grouping.merge.get(grouping.columns[column], {})
    known = {comparable(key_of(group)[column]) for group in grouping.groups + grouping.pooled}
    known |= {comparable(value) for values in merges.values() for value in values}
    # With no group for missing values, an answer that names no group matches no rule as it is.
    no_group = sorted(map(comparable, grouping.no_group_answers(column))) if grouping.missing else []
    known |= {comparable(grouping.missing), *no_group}
    text = _plain(name)
    changes = _changes_towards(known)
    for old, new in changes.items():
        text = f"replace({text}, {literal(old)}, {literal(new)})" if len(new) > 1 else text
    single = {old: new for old, new in changes.items() if len(new) == 1}
    text = f"translate({text}, {literal(''.join(single))}, {literal(''.join(single.values()))})"
    text = f"coalesce(trim(regexp_replace({text}, ' +', ' ', 'g')), '')"
    if not grouping.missing:
        return text
    return f"CASE WHEN {text} IN ({literals(no_group)}) THEN {literal(comparable(grouping.missing))} ELSE {text} END"


def rule_number(grouping: Grouping, otherwise: int | None) -> str:
    """The group of the folded values g0, g1, ...: what `Grouping.index_of` says in Python."""
    members = [*enumerate(grouping.groups), *((len(grouping.groups) - 1, group) for group in grouping.pooled)]
    cases = [
        f"WHEN {' AND '.join(_is(grouping, column, value) for column, value in enumerate(key_of(group)))} THEN {index}"
        for index, group in members
    ]
    return f"CASE {' '.join(cases)} ELSE {literal(otherwise)} END"


def comparable(value: object) -> str:
    return unicodedata.normalize("NFD", fold(value))


def _is(grouping: Grouping, column: int, value: str) -> str:
    merges = grouping.merge.get(grouping.columns[column], {})
    into = {fold(each): fold(name) for name, values in merges.items() for each in values}
    ways = {comparable(each) for each in (value, *into) if into.get(each, each) == value}
    tests = [f"g{column} IN ({literals(sorted(ways))})"] if ways else ["FALSE"]
    tests += [f"regexp_matches(g{column}, '^{way}[.]0+$')" for way in sorted(ways) if way.lstrip("-").isdecimal()]
    return f"({' OR '.join(tests)})"


def _changes_towards(known: Collection[str]) -> dict[str, str]:
    return {old: new for old, new in _foldings().items() if new == " " or any(new in value for value in known)}


@cache
def _foldings() -> dict[str, str]:
    characters = (chr(code) for code in range(1, min(_LETTERS_END, sys.maxunicode)) if not 0xD800 <= code < 0xE000)
    forms = {each: comparable(each) if tidy(each) else " " for each in characters}
    return {old: new for old, new in forms.items() if old != new}


def _text(name: str) -> str:
    return f"CAST({identifier(name)} AS VARCHAR)"


def _plain(name: str) -> str:
    return f"CASE WHEN {_has_type(name, _FRACTIONAL)} THEN {plain_number(identifier(name))} ELSE {_text(name)} END"


def _has_type(name: str, pattern: str) -> str:
    return f"regexp_matches(type_name({identifier(name)}), '^({pattern})')"


def _without_zeros(text: str) -> str:
    return f"regexp_replace({text}, '[.]0+$', '', 'g')"
