"""Reads the columns from which a protected group is estimated: probabilities, the place, and reported answers."""

from collections.abc import Mapping

from fairops.core.estimation.proxy import EstimatedColumn
from fairops.core.groups import fold
from fairops.errors import Refused
from fairops.sqltext import literal
from fairops.warehouse.columns import spellings
from fairops.warehouse.columns.meaning import Columns
from fairops.wording import format_count, list_briefly

PLACE = "place"
_ROUNDING = 0.005  # of a probability that is written with two decimals, or as a whole percentage
_MOST_ANSWERS = 1_000


def name_probability(column: int, source: int) -> str:
    """Return the name in Rows of one of an estimated column's probabilities, as the source has it."""
    return f"given{column}_{source}"


def name_reported(column: int) -> str:
    """Return the name in Rows of the index of the group that a person reported. It is NULL if they did not."""
    return f"reported{column}"


def read_probability(columns: Columns, name: str) -> str:
    """Return SQL for a probability or a percentage, which is 0 where it is missing."""
    number = columns.read_number(name, strict=True)
    # NULL is not less than anything, and in SQL NaN is greater than everything.
    return f"CASE WHEN {number} < {literal(1e6)} THEN {number} ELSE 0 END"


def read_place(columns: Columns, name: str) -> str:
    """Return SQL for a place, which is never NULL: the people of unknown place are compared with one another."""
    stored = columns.table.columns[name]
    if len(stored) == 1 and stored[0].kind == "whole":  # which joins much faster than text
        return f"coalesce(CAST({stored[0].sql} AS BIGINT), -1)"
    return columns.read_text(name)


def read_reported(columns: Columns, estimated: EstimatedColumn) -> str:
    """Return SQL for the index of a person's reported group. An answer that has no probability column is refused."""
    text = columns.read_text(estimated.reported)
    found = columns.engine.query(f"SELECT DISTINCT {text} AS text FROM {columns.sql} AS r LIMIT {_MOST_ANSWERS}")
    marks = (*spellings.MISSING, *map(fold, columns.request.settings.missing_values))
    answers = dict.fromkeys(marks) | estimated.answers
    values = sorted(found["text"])
    if unlisted := [value for value in values if fold(value) not in answers]:
        raise Refused(
            "bad_value",
            f"{columns.source}: {estimated.reported} has answers that are none of the groups of "
            f"groups.probabilities.{estimated.name}: {list_briefly(unlisted)}.",
            f"Add each to one of {list_briefly(estimated.groups)} with groups.merge, "
            "or if it names no group, list it in groups.unknown.",
        )
    cases = [
        f"WHEN {literal(value)} THEN {answers[fold(value)]}" for value in values if answers[fold(value)] is not None
    ]
    return f"CASE {text} {' '.join(cases)} END" if cases else "CAST(NULL AS INTEGER)"


def refuse_bad_probabilities(columns: Columns, protected: str, probabilities: Mapping[str, str]) -> None:
    """Refuse rows whose probabilities are negative, or add up to neither 1 nor 100. `probabilities` has their SQL.

    A row that has none at all is a person of unknown group. Each other row is later divided by its own total, which
    reads percentages and rounded values alike.
    """
    total, least = " + ".join(probabilities.values()), f"least({', '.join(probabilities.values())})"
    slack = literal(_ROUNDING * max(len(probabilities), 4) + 1e-6)
    is_off = f"total <> 0 AND abs(total - 1) > {slack} AND abs(total / 100 - 1) > {slack}"
    sums = f"SELECT {total} AS total, {least} AS lowest FROM {columns.checked_sql} AS r"
    negative, off, low, high = columns.engine.query(
        f"SELECT count(CASE WHEN lowest < 0 THEN 1 END) AS negative, count(*) AS n, min(total) AS low, "
        f"max(total) AS high FROM ({sums}) AS sums WHERE lowest < 0 OR ({is_off})"
    ).row(0)
    if not off:
        return
    names = list_briefly(probabilities)
    faulty = f"{least} < 0" if negative else is_off.replace("total", f"({total})")
    count, first = columns.find_faulty(faulty) or (off, "")
    rows = format_count(count, "row")
    if negative:
        raise Refused(
            "bad_probabilities",
            f"{columns.source}: one of {names} is negative in {rows}{first}.",
            f"If such a value means that there is none, list it in {columns.request.setting('missing_values')}.",
        )
    totals = f"{low:.4g}" if f"{low:.4g}" == f"{high:.4g}" else f"between {low:.4g} and {high:.4g}"
    raise Refused(
        "bad_probabilities",
        f"{columns.source}: {names} add up to {totals} in {rows}{first}, and not to 1 or 100.",
        f"groups.probabilities.{protected} must list every group's column, rare ones too, and each only once, with at "
        "least two digits. "
        "groups.merge can then join rare groups. A person with no probabilities needs all of them blank.",
    )
