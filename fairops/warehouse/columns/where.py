"""Turns a source's `where` into SQL that picks the same rows on every engine, be its columns typed or text."""

import re
from collections.abc import Iterator

import sqlglot
from sqlglot import exp

from fairops.errors import Refused
from fairops.warehouse.columns.meaning import Columns, Use
from fairops.wording import list_briefly

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Floor, exp.Ceil)
_DATE_PARTS = (exp.Year, exp.Quarter, exp.Month, exp.Day)
_OF_TEXT = (exp.Like, exp.ILike, exp.Lower, exp.Upper, exp.Trim, exp.Length)
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_COMPARISONS = (*_ORDERINGS, exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Is)
_VALUES = (exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Interval, exp.Var, exp.DataType)
# Anything else can differ between engines, as rounding does, or between a job's checks and its decisions.
_ALLOWED = (
    *_ARITHMETIC, *_DATE_PARTS, *_OF_TEXT, *_COMPARISONS, *_VALUES,
    exp.And, exp.Or, exp.Not, exp.Paren, exp.Coalesce, exp.Cast,
)  # fmt: skip
_CASTS: dict[str, Use] = {"double": "number", "date": "date", "text": "text"}


def list_columns(condition: str, setting: str) -> list[str]:
    """Return the names of the columns that a condition uses, each once."""
    return list(dict.fromkeys(column.name for column in _parse(condition, setting).find_all(exp.Column)))


def filter_rows(columns: Columns, condition: str, setting: str) -> Columns:
    """Return the rows that meet the condition. Each part of an AND only judges the rows that those before it kept."""
    for part in _split_at_and(_parse(condition, setting)):
        tree = exp.Paren(this=part.copy())
        # All uses are inferred first, because replacing a column changes the tree.
        uses = [(column, _infer_use(column)) for column in tree.find_all(exp.Column)]
        for column, use in uses:
            column.replace(exp.Var(this=f"({_read_column(columns, column.name, use, setting)})"))
        # Dividing by zero is an error in some engines, and infinite in others.
        for division in list(tree.find_all(exp.Div, exp.Mod)):
            division.set("expression", exp.Nullif(this=division.right, expression=exp.Literal.number(0)))
        kept = columns.with_only_rows(tree.sql("duckdb", comments=False))
        _refuse_unless_it_runs(part, columns, kept, setting)
        columns = kept
    return columns


def _refuse_unless_it_runs(part: exp.Expr, before: Columns, kept: Columns, setting: str) -> None:
    """Run one part of a condition, and refuse it if it fails. `before` and `kept` are the rows without and with it."""
    # Types that do not go together fail at the first row. An overflow may come at any.
    can_overflow = part.find(exp.Add, exp.Sub, exp.Mul)
    try:
        if can_overflow:
            kept.count_where("TRUE")
        else:
            kept.engine.query(f"SELECT 1 AS one FROM {kept.sql} AS r LIMIT 1")
    except Refused:
        stored = {each.name: before.table.columns[each.name] for each in part.find_all(exp.Column)}
        # A damaged source is no fault of the condition's, and fails here too.
        for columns in stored.values():
            for column in columns:
                before.count_where(f"CAST({column.sql} AS VARCHAR) = ''")
        types = [f"{name} is of type {columns[0].type}" for name, columns in stored.items()]
        raise Refused(
            "bad_config",
            f"{setting} does not run: the values in {part.sql('duckdb', comments=False)[:100]} do not go together, "
            f"or grow too large{f' ({list_briefly(types)})' if types else ''}.",
            "Compare numbers with numbers, text with text in single quotes, and dates with dates such as '2025-03-04'. "
            "CAST(column AS DOUBLE), AS DATE or AS TEXT changes a column's type.",
        ) from None


def _read_column(columns: Columns, name: str, use: Use, setting: str) -> str:
    """Return SQL for a column in a condition. If it is refused, the remedy also says how to cast it."""
    try:
        return columns.read_in_condition(name, use)
    except Refused as refusal:
        refusal.remedy += (
            f" In {setting}, CAST(column AS DOUBLE), AS DATE or AS TEXT says what a column of text holds, "
            "and a column of true and false stands alone."
        )
        raise


def _split_at_and(node: exp.Expr) -> Iterator[exp.Expr]:
    """Yield the parts of a condition that AND joins, from left to right."""
    node = node.unnest()
    if isinstance(node, exp.And):
        yield from _split_at_and(node.left)
        yield from _split_at_and(node.right)
    else:
        yield node


def _parse(condition: str, setting: str) -> exp.Expr:
    """Parse a condition, and refuse anything in it that may not pick the same rows on every engine."""
    try:
        statements = sqlglot.parse(condition, read="duckdb")
    except sqlglot.errors.SqlglotError:
        statements = []
    tree = statements[0] if len(statements) == 1 else None
    if not isinstance(tree, exp.Condition):
        raise Refused(
            "bad_config",
            f"{setting} is not one SQL condition on a row's own columns.",
            "Write it as after WHERE, such as product = 'auto' AND amount >= 1000. "
            "Put a column's name in double quotes if it has spaces or is a keyword.",
        )
    for node in tree.walk():
        if not isinstance(node, _ALLOWED) or (isinstance(node, exp.Cast) and not _infer_type(node)):
            raise Refused(
                "bad_config",
                f"{setting} cannot use {node.sql('duckdb')[:60]}, which may not pick the same rows everywhere.",
                "Keep to comparisons, LIKE, arithmetic and the functions in docs/sources.md, "
                "or compute a column for it in the source or in a query.",
            )
        is_empty_text = isinstance(node, exp.Literal) and node.is_string and not node.name.strip()
        if is_empty_text and any(isinstance(other, exp.Column) for other in _list_siblings(node)):
            message = f"{setting} has '', and empty text counts as NULL, since CSV cannot tell the two apart."
            raise Refused("bad_config", message, "Write IS NULL or IS NOT NULL.")
    return tree


def _list_siblings(node: exp.Expr) -> list[exp.Expr]:
    """Return the other operands of a node's parent, without their parentheses."""
    return [other.unnest() for other in node.parent.iter_expressions() if other is not node] if node.parent else []


def _infer_use(node: exp.Expr) -> Use:
    """Return what a value must be, going by what is done with it."""
    while isinstance(node.parent, exp.Paren):
        node = node.parent
    parent = node.parent
    siblings = _list_siblings(node)
    if parent is None or isinstance(parent, exp.Connector | exp.Not):
        return "truth"
    if isinstance(parent, _DATE_PARTS):
        return "date"
    if isinstance(parent, _OF_TEXT):
        return "letters"
    if isinstance(parent, exp.Cast | exp.Add | exp.Sub) and (use := _infer_type(parent)):
        return use
    if isinstance(parent, _ARITHMETIC):
        return "number"
    if isinstance(parent, exp.Is) and isinstance(siblings[0], exp.Null):
        return "text"
    if isinstance(parent, exp.EQ | exp.NEQ | exp.In) and all(other.sql() in ("0", "1") for other in siblings):
        return "flag"
    texts = [other.name for other in siblings if other.is_string]
    if texts and isinstance(parent, _ORDERINGS) and all(re.fullmatch(r"-?\d+(\.\d+)?", text) for text in texts):
        return "number"
    if texts and all(re.fullmatch(r"-?\d+", text) for text in texts):
        return "code"
    for other in siblings:
        if use := _infer_type(other):
            return use
    return _infer_use(parent) if isinstance(parent, exp.Coalesce) else "unknown"


def _infer_type(value: exp.Expr) -> Use | None:
    """Return the type that an expression has on its face, as a literal or a cast does, or None if it has none."""
    if isinstance(value, exp.Boolean) or (value.is_string and value.name.lower() in ("true", "false")):
        return "truth"
    if isinstance(value, exp.Cast):
        if value.this.is_string and value.is_type("timestamp", "timestampntz", "timestamptz"):
            return "time"
        return _CASTS.get(value.to.sql("duckdb").lower())
    if isinstance(value, exp.Add | exp.Sub):
        has_interval = any(isinstance(each, exp.Interval) for each in value.iter_expressions())
        # A date less another date is not a date.
        if has_interval or (_infer_type(value.left) == "date" and _infer_type(value.right) != "date"):
            return "date"
        return None
    if value.is_string:
        if re.fullmatch(r"\d{4}-\d\d-\d\d[ T]\d.*", value.name):
            return "time"
        return "date" if re.fullmatch(r"\d{4}-\d\d?-\d\d?", value.name) else "text"
    if value.is_number or isinstance(value, (*_ARITHMETIC, *_DATE_PARTS, exp.Length)):
        return "number"
    return "text" if isinstance(value, _OF_TEXT) else None
