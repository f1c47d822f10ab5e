"""A source's `where`, as SQL that picks the same rows whether its columns are typed or are text."""

import re
from collections.abc import Callable
from typing import Literal

import sqlglot
from sqlglot import exp

from fairops.errors import Refused

Use = Literal["number", "date", "truth", "as stored"]

_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_ARITHMETIC = (
    exp.Add,
    exp.Sub,
    exp.Mul,
    exp.Div,
    exp.IntDiv,
    exp.Mod,
    exp.Neg,
    exp.Abs,
    exp.Round,
    exp.Floor,
    exp.Ceil,
)
_DATE_PARTS = (exp.Year, exp.Quarter, exp.Month, exp.Day, exp.DayOfWeek, exp.Extract)
# Each of these could pick other rows for a job's checks than for its decisions.
_UNSTEADY = (exp.Query, exp.Rand, exp.Uuid, exp.CurrentTimestamp, exp.CurrentTime, exp.Window, exp.AggFunc)


def columns_in(condition: str, setting: str) -> list[str]:
    return list(dict.fromkeys(column.name for column in _parse(condition, setting).find_all(exp.Column)))


def condition_sql(condition: str, setting: str, read: Callable[[str, Use], str]) -> str:
    """Return the condition with each column replaced by `read` of its name and of what it is compared with."""
    tree = exp.Paren(this=_parse(condition, setting))
    uses = [(column, _use_of(column)) for column in tree.find_all(exp.Column)]
    for column, use in uses:
        column.replace(exp.Var(this=f"({read(column.name, use)})"))
    return tree.sql("duckdb", comments=False)


def _parse(condition: str, setting: str) -> exp.Expr:
    try:
        statements = sqlglot.parse(condition, read="duckdb")
    except sqlglot.errors.SqlglotError:
        statements = []
    tree = statements[0] if len(statements) == 1 else None
    if not isinstance(tree, exp.Condition) or tree.find(*_UNSTEADY):
        raise Refused(
            "bad_config",
            f"{setting} is not one SQL condition on a row's own columns.",
            "Write it as after WHERE, such as product = 'auto' AND amount >= 1000, with no subquery and nothing "
            "random. Put a column's name in double quotes if it has spaces or is a keyword.",
        )
    return tree


def _use_of(column: exp.Column) -> Use:
    node: exp.Expr = column
    while isinstance(node.parent, exp.Paren):
        node = node.parent
    parent = node.parent
    if parent is None or isinstance(parent, exp.Connector | exp.Not):
        return "truth"
    if isinstance(parent, _DATE_PARTS):
        return "date"
    beside = [other.unnest() for other in parent.iter_expressions() if other is not node]
    if isinstance(parent, _ARITHMETIC) and not parent.find(exp.Interval):
        return "number"
    if not isinstance(parent, exp.Predicate | exp.Coalesce) or isinstance(parent, exp.Like | exp.ILike):
        return "as stored"
    if any(isinstance(other, exp.Boolean) for other in beside):
        return "truth"
    if any(map(_is_date, beside)):
        return "date"
    return "number" if any(other.is_number or isinstance(other, _ARITHMETIC) for other in beside) else "as stored"


def _is_date(value: exp.Expr) -> bool:
    if isinstance(value, exp.Cast):
        return value.is_type("date")
    return bool(value.find(exp.CurrentDate) or (value.is_string and _ISO_DAY.fullmatch(value.name)))
