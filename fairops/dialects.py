"""Translating a finished statement from DuckDB's dialect to another engine's."""

import re
from typing import Literal

import sqlglot
from sqlglot import exp

from fairops.sqltext import COIN_BITS

Dialect = Literal["duckdb", "postgres", "spark"]

# What sqlglot cannot carry over, under names of our own. {0} is the argument.
_FUNCTIONS: dict[str, dict[Dialect, str]] = {
    "coin_bits": {
        "duckdb": COIN_BITS,
        "postgres": "('x' || substr(encode(sha256(convert_to({0}, 'UTF8')), 'hex'), 1, 13))::bit(52)::bigint",
        "spark": "CAST(conv(substr(sha2({0}, 256), 1, 13), 16, 10) AS BIGINT)",
    },
    "type_name": {"duckdb": "lower(typeof({0}))", "postgres": "CAST(pg_typeof({0}) AS TEXT)", "spark": "typeof({0})"},
}
# Drivers and Spark act on these even inside quotes: psycopg on %, Spark on ${name}.
_ACTIVE: dict[Dialect, str] = {"postgres": "%", "spark": "$"}
_NUMBER = "^ *[+-]?(([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,3})?|[Ii]nf(inity)?) *$"
_WHOLE_NUMBER = "^-?[0-9]{1,18}$"


def parsed(sql: str) -> exp.Expr:
    return sqlglot.parse_one(sql, read="duckdb")


def translated(statement: str | exp.Expr, dialect: Dialect, pretty: bool = False) -> str:
    tree = parsed(statement) if isinstance(statement, str) else statement.copy()
    if active := _ACTIVE.get(dialect):
        for text in list(tree.find_all(exp.Literal)):
            if text.is_string and re.search("%" if active == "%" else r"\$\{", text.name):
                text.replace(_without(text.name, active))
    if dialect == "postgres":
        _mend_for_postgres(tree)
    for call in list(tree.find_all(exp.Anonymous)):
        if forms := _FUNCTIONS.get(call.name.lower()):
            call.replace(exp.Var(this=forms[dialect].format(call.expressions[0].sql(dialect))))
    return tree.sql(dialect, pretty=pretty, comments=False, copy=False, unsupported_level=sqlglot.ErrorLevel.IGNORE)


def _mend_for_postgres(tree: exp.Expr) -> None:
    for cast in list(tree.find_all(exp.TryCast)):
        if cast.is_type("double", "bigint"):  # it has no TRY_CAST, and one blank score must not stop a batch
            shape = _NUMBER if cast.is_type("double") else _WHOLE_NUMBER
            is_number = exp.RegexpLike(this=cast.this.copy(), expression=exp.Literal.string(shape))
            cast.replace(exp.case().when(is_number, exp.Cast(this=cast.this.copy(), to=cast.to)))
    for name in list(tree.find_all(exp.Identifier)):
        if "%" in name.name:
            escaped = name.name.replace("\\", "\\\\").replace("%", "\\0025").replace('"', '""')
            name.replace(exp.Var(this=f'U&"{escaped}"'))


def _without(text: str, character: str) -> exp.Expr:
    first, *others = (exp.Literal.string(piece) for piece in text.split(character))
    joined: exp.Expr = first
    for piece in others:
        code = exp.Chr(expressions=[exp.Literal.number(ord(character))])
        joined = exp.DPipe(this=exp.DPipe(this=joined, expression=code), expression=piece)
    return exp.Paren(this=joined)
