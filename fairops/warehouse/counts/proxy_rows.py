"""Writes the SQL that gives rows their probabilities of each group, and their corrected weights.

The columns are numbered by the proxy's combinations of groups: q0, q1, ... are probabilities, and h0, h1, ... weights.
"""

from collections.abc import Mapping, Sequence
from itertools import count

from fairops.core.counts import Floats
from fairops.core.estimation.calibration import Recalibration
from fairops.core.estimation.proxy import Proxy
from fairops.sqltext import literal, query
from fairops.warehouse.columns.probabilities import PLACE, name_probability, name_reported
from fairops.warehouse.rows import Rows

_LEAST_PROBABILITY = 1e-6  # stands in for 0 where a logarithm is needed


def add_columns(rows: Rows, columns: Mapping[str, str]) -> Rows:
    """Return the rows with further columns, each given by its name and its SQL."""
    added = "".join(f", {sql} AS {name}" for name, sql in columns.items())
    return rows.but(select=f"SELECT r.*{added} FROM {rows.sql} AS r") if added else rows


def with_probabilities(rows: Rows, proxy: Proxy, recalibrations: Sequence[Recalibration], name: str = "q") -> Rows:
    """Return the rows with their probability of each combination, which are all NULL for a person who has none.

    Each estimated column's own probabilities are in columns such as q0_1, for the second group of the first.
    """
    for number, recalibration in enumerate(recalibrations):
        given = list_given_probabilities(proxy, number)
        odds = given
        if recalibration.power != 1:
            # Percentages need no care here: they multiply all of a row's odds alike.
            odds = [f"power({_at_least_tiny(each, given)}, {literal(recalibration.power)})" for each in given]
        if recalibration.offsets.any():
            odds = [f"exp({literal(float(a))}) * {each}" for a, each in zip(recalibration.offsets, odds, strict=True)]
        odds_names = [f"{name}_odds{number}_{group}" for group in range(len(odds))]
        rows = add_columns(rows, dict(zip(odds_names, odds, strict=True)))
        total = f"{name}_total{number}"
        rows = add_columns(rows, {total: f"nullif({' + '.join(odds_names)}, 0)"})
        rows = add_columns(rows, {f"{name}{number}_{k}": f"{each} / {total}" for k, each in enumerate(odds_names)})
    joint = {
        f"{name}{index}": " * ".join(f"{name}{number}_{group}" for number, group in enumerate(combination))
        for index, combination in enumerate(proxy.combinations)
    }
    return add_columns(rows, joint if proxy.place or name != "q" else joint | {PLACE: "0"})


def list_given_probabilities(proxy: Proxy, number: int) -> list[str]:
    """Return SQL for the probability or percentage of each group of one column, with merged groups added up."""
    index = count()
    return [
        f"({' + '.join(name_probability(number, next(index)) for _ in sources)})"
        for sources in proxy.columns[number].sources
    ]


def list_logarithms(proxy: Proxy, number: int) -> list[str]:
    """Return SQL for the logarithm of each of one column's given probabilities, for rows that have some."""
    given = list_given_probabilities(proxy, number)
    return [f"ln({_at_least_tiny(each, given)} / ({' + '.join(given)}))" for each in given]


def with_corrected_weights(rows: Rows, places: str, scale: str, matrix: Floats) -> Rows:
    """Return rows that have probabilities with their corrected weights too.

    `places` is the result of sql/count/places.sql, and `scale` is SQL over it that multiplies each distance.
    """
    groups = range(len(matrix))
    weights = [
        f"q{k}" + "".join(f" + {literal(float(matrix[k, n]))} * z{n}" for n in groups if matrix[k, n]) for k in groups
    ]
    select = query(
        "read/corrected_rows",
        rows=rows.sql,
        places=places,
        scale=scale,
        means=", ".join(f"s{k} / people AS m{k}" for k in groups),
        distances=", ".join(f"coalesce(p.scale * (r.q{k} - p.m{k}), 0) AS z{k}" for k in groups),
        weights=", ".join(f"{weight} AS h{k}" for k, weight in enumerate(weights)),
    )
    return rows.but(select=select)


def with_reported(rows: Rows, proxy: Proxy, name: str) -> tuple[Rows, list[str]]:
    """Return the rows with the columns q or h moved wholly to each person's reported group, and the new columns."""
    combinations = proxy.combinations
    names = [f"{name}{index}" for index in range(len(combinations))]
    for number, column in enumerate(proxy.columns):
        if not column.reported:
            continue
        moved = {}
        for own, combination in zip(names, combinations, strict=True):
            others = [*combination[:number], *combination[number + 1 :]]
            alike = [
                n
                for n, each in zip(names, combinations, strict=True)
                if [*each[:number], *each[number + 1 :]] == others
            ]
            # With one column, the sum is 1 also for a person who has an answer and no probabilities.
            total = f"({' + '.join(alike)})" if others else "1"
            answer = name_reported(number)
            moved[f"{own}_known"] = (
                f"CASE WHEN {answer} IS NULL THEN {own} WHEN {answer} = {combination[number]} THEN {total} "
                f"ELSE 0 * {total} END"
            )
        rows, names = add_columns(rows, moved), list(moved)
    return rows, names


def build_estimated_condition(proxy: Proxy) -> str:
    """Return SQL for whether any of a person's groups is estimated, as opposed to reported."""
    if not all(column.reported for column in proxy.columns):
        return "TRUE"
    return " OR ".join(f"{name_reported(number)} IS NULL" for number in range(len(proxy.columns)))


def _at_least_tiny(probability: str, given: Sequence[str]) -> str:
    """Return SQL for a probability that is raised to just above 0, unless the person has none at all."""
    return f"({probability} + {literal(_LEAST_PROBABILITY)} * ({' + '.join(given)}))"
