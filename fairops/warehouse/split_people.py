"""Refuses weights that are really probabilities of being in each group, since weighting hides most of a gap."""

from fairops.config.settings import Scores
from fairops.errors import Refused
from fairops.sqltext import query
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows
from fairops.wording import format_count

_LEAST_ROWS_OF_A_PATTERN = 30  # in each group, before equal sizes and a round total are more than a coincidence


def refuse_probabilities_as_weights(engine: Engine, rows: Rows, scores: Scores) -> None:
    """Refuse rows in which one person is split among several groups, by weights that add up to one person."""
    if scores.id or scores.person:
        split = _count_split_people(engine, rows, "person" if scores.person else "id")
        found = f"{format_count(split, 'person has', 'people have')} several rows for one date" if split else None
    else:
        found = "every person seems to have several rows" if _is_one_row_for_each_group(engine, rows) else None
    if found:
        raise Refused(
            "weights_are_probabilities",
            f"{rows.name}: {found}, in different groups, with values of {scores.weight} that add up to one person. "
            "Those are probabilities of being in each group, and weighting by them hides most of a gap.",
            "Give each person one row, with a column for each group's probability, and name those columns in "
            "groups.probabilities in place of scores.weight. docs/estimated-groups.md shows how.",
        )


def _count_split_people(engine: Engine, rows: Rows, key: str) -> int:
    if not engine.count_repeats(rows.sql, key):
        return 0
    differ = " OR ".join(f"min({name}) <> max({name})" for name in rows.group_columns)
    return int(engine.query(query("read/split_people", rows=rows.sql, key=key, groups_differ=differ)).item())


def _is_one_row_for_each_group(engine: Engine, rows: Rows) -> bool:
    """Return whether all groups have the same number of rows, with uneven weights that add up to that many people."""
    sums = "count(*) AS n, sum(weight) AS total, min(weight) AS lightest, max(weight) AS heaviest"
    for column in rows.group_columns:
        groups = engine.query(f"SELECT {sums} FROM {rows.sql} AS r GROUP BY {column} LIMIT 100")
        if len(groups) < 2 or groups["n"].n_unique() > 1 or groups["n"][0] < _LEAST_ROWS_OF_A_PATTERN:
            continue
        per_person = float(groups["total"].sum()) / groups["n"][0]
        is_one_person = min(abs(per_person - 1), abs(per_person / 100 - 1)) < 0.005
        if is_one_person and (groups["lightest"] < groups["heaviest"]).any():
            return True
    return False
