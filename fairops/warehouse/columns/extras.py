"""Reads further columns that one analysis needs: segments, controls, amounts, stages, other scores and a proxy's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fairops.config.settings import ColumnValue
from fairops.core.estimation.proxy import EstimatedColumn, Proxy
from fairops.core.groups import fold
from fairops.errors import Refused
from fairops.sqltext import keep_if_finite, literal
from fairops.warehouse.columns import spellings
from fairops.warehouse.columns.answers import DECISIONS, Answers
from fairops.warehouse.columns.meaning import Columns
from fairops.warehouse.columns.probabilities import (
    PLACE,
    name_probability,
    name_reported,
    read_place,
    read_probability,
    read_reported,
    refuse_bad_probabilities,
)
from fairops.wording import list_briefly

_LOOKS_LIKE_A_NUMBER = re.compile(r"[^\w<>]*\d[\d.,' ]*[^\w+]*")  # also with a currency or percent sign
_FEW_NUMBERS = 10  # so few values make good categories, whatever words are among them
_CURRENCY = "Take off any currency sign."


@dataclass(frozen=True)
class ExtraColumn:
    """A column to carry along in Rows, under the name `alias`.

    Its `role` says how it is read. A control is a number if all its values are, and otherwise text.
    """

    alias: str
    setting: str  # to name in errors
    name: str
    role: Literal["text", "number", "control", "amount", "decision", "tier", "probability", "place", "reported"]
    answers: Answers = DECISIONS  # of a decision
    tiers: Sequence[ColumnValue] = ()  # from the lowest, which is read as 1
    estimated: EstimatedColumn | None = None  # what a probability or a reported answer is about


def list_proxy_columns(proxy: Proxy) -> list[ExtraColumn]:
    """Return the columns from which groups are estimated: probabilities, reported answers and the place."""
    extras = [ExtraColumn(PLACE, "groups.place", proxy.place, "place")] if proxy.place else []
    for number, column in enumerate(proxy.columns):
        for index, name in enumerate(name for names in column.sources for name in names):
            setting = f"groups.probabilities.{column.name}[{index}]"
            extras.append(ExtraColumn(name_probability(number, index), setting, name, "probability", estimated=column))
        if column.reported:
            setting = f"groups.reported.{column.name}"
            extras.append(ExtraColumn(name_reported(number), setting, column.reported, "reported", estimated=column))
    return extras


def read_extra(columns: Columns, extra: ExtraColumn) -> tuple[str, bool]:
    """Return SQL for the column, and whether it is a number. A missing number is NULL, and missing text is empty."""
    if extra.role == "decision":
        columns.refuse_misspelt(extra.name, extra.answers)
        return columns.read_answer(extra.name, extra.answers), True
    if extra.role == "tier":
        return _read_tier(columns, extra), True
    if extra.role == "place":
        return read_place(columns, extra.name), True
    if extra.estimated:
        is_answer = extra.role == "reported"
        return read_reported(columns, extra.estimated) if is_answer else read_probability(columns, extra.name), True
    if extra.role == "amount":
        return _read_amount(columns, extra.name), True
    if extra.role == "number" or (extra.role == "control" and _holds_numbers(columns, extra.name)):
        return keep_if_finite(columns.read_number(extra.name, strict=True)), True
    return columns.read_text(extra.name), False


def _holds_numbers(columns: Columns, name: str) -> bool:
    """Return whether a column is stored as numbers, or as text that all reads as numbers."""
    kinds = {stored.kind for stored in columns.table.columns[name]}
    if kinds <= {"whole", "float", "decimal"}:
        return True
    if kinds & {"boolean", "date"}:
        return False
    # The first rows settle most columns of words, and spare a search of the whole source.
    first = f"(SELECT {columns.read_text(name)} AS text FROM {columns.sql} AS r LIMIT 1000)"
    texts = columns.engine.query(f"SELECT DISTINCT text FROM {first} AS r")["text"]
    marks = {*spellings.MISSING, *map(fold, columns.request.settings.missing_values)}
    values = [text for text in texts if fold(text) not in marks]
    numbers = sum(bool(_LOOKS_LIKE_A_NUMBER.fullmatch(text)) for text in values)
    are_mostly_numbers = numbers > max(_FEW_NUMBERS, len(values) / 2)
    if not are_mostly_numbers and any(not any(map(str.isdigit, text)) for text in values):
        return False
    try:
        columns.read_number(name, strict=True)
    except Refused as refusal:
        # As categories, hundreds of numbers would give a very different result without a word said.
        if are_mostly_numbers or refusal.code == "ambiguous_value":
            refusal.remedy += f" {_CURRENCY} To give each value an effect of its own, list {name} in audit.categories."
            raise
        return False
    return True


def _read_amount(columns: Columns, name: str) -> str:
    try:
        return keep_if_finite(columns.read_number(name, strict=True))
    except Refused as refusal:
        if refusal.code == "bad_value":
            refusal.remedy += (
                f" {_CURRENCY} If they are ordered tiers, "
                f'list them from the lowest: audit.tiers = {{ "{name}" = [...] }}.'
            )
        raise


def _read_tier(columns: Columns, extra: ExtraColumn) -> str:
    """Return SQL for the position of a row's value in the list of tiers. A value that is not listed is refused."""
    positions = {fold(tier): position for position, tier in enumerate(extra.tiers, start=1)}
    text = columns.read_text(extra.name)
    values = sorted(columns.engine.query(f"SELECT DISTINCT {text} AS text FROM {columns.sql} AS r LIMIT 1000")["text"])
    marks = {*spellings.MISSING, *map(fold, columns.request.settings.missing_values)}
    if unlisted := [value for value in values if fold(value) not in positions and fold(value) not in marks]:
        raise Refused(
            "bad_value",
            f"{columns.source}: {extra.name} has values that audit.tiers does not list: {list_briefly(unlisted)}.",
            f"List every tier of {extra.name} there, from the lowest to the highest.",
        )
    cases = [f"WHEN {literal(value)} THEN {positions[fold(value)]}" for value in values if fold(value) in positions]
    return f"CAST(CASE {text} {' '.join(cases)} END AS DOUBLE)" if cases else "CAST(NULL AS DOUBLE)"


def select_extras(columns: Columns, extras: Sequence[ExtraColumn]) -> tuple[str, dict[str, bool]]:
    """Return the rest of a select list that reads these columns, and for each alias whether it is a number."""
    found = {extra.alias: read_extra(columns, extra) for extra in extras}
    for estimated in {each.estimated.name: each.estimated for each in extras if each.estimated}.values():
        own = [each for each in extras if each.estimated is estimated and each.role == "probability"]
        if own:
            refuse_bad_probabilities(columns, estimated.name, {each.name: found[each.alias][0] for each in own})
    select_list = "".join(f", {sql} AS {alias}" for alias, (sql, _) in found.items())
    return select_list, {alias: is_number for alias, (_, is_number) in found.items()}
