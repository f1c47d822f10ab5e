"""Translates a finished statement from DuckDB's dialect. Each other engine describes its dialect in its own module."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import sqlglot
from sqlglot import exp

from fairops.errors import Refused
from fairops.sqltext import COIN_BITS


@dataclass(frozen=True)
class Dialect:
    """What sqlglot needs to be told to write our statements for one engine."""

    name: str  # as sqlglot knows it
    functions: Mapping[str, str]  # SQL for each function of our own, with {0} for its argument
    rewrite: Callable[[exp.Expr], None] | None = None  # changes in place what sqlglot would get wrong

    def translate(self, statement: str | exp.Expr, pretty: bool = False) -> str:
        """Return the statement in this dialect, and refuse one that would not mean the same there."""
        try:
            return self._write(parse(statement) if isinstance(statement, str) else statement.copy(), pretty)
        except sqlglot.errors.UnsupportedError as error:
            raise Refused(
                "bad_config",
                f"A statement cannot be written for {self.name}: {error}",
                "If a source has a where, keep it to standard SQL, or move it into the source's query.",
            ) from error

    def _write(self, tree: exp.Expr, pretty: bool) -> str:
        if self.rewrite:
            self.rewrite(tree)
        for call in list(tree.find_all(exp.Anonymous)):
            if template := self.functions.get(call.name.lower()):
                argument = call.expressions[0].sql(self.name, unsupported_level=sqlglot.ErrorLevel.RAISE)
                call.replace(exp.Var(this=template.format(argument)))
        return tree.sql(
            self.name, pretty=pretty, comments=False, copy=False, unsupported_level=sqlglot.ErrorLevel.RAISE
        )


# Here rather than in duckdb.py, which runs statements as they are and so need not import sqlglot.
DUCKDB = Dialect("duckdb", {"coin_bits": COIN_BITS, "type_name": "lower(typeof({0}))"})


def parse(sql: str) -> exp.Expr:
    """Return the syntax tree of a statement in DuckDB's dialect."""
    return sqlglot.parse_one(sql, read="duckdb")


def escape_in_texts(tree: exp.Expr, marker: str) -> None:
    """Rewrite each quoted text that holds the marker, which a driver or server would act on even inside quotes.

    The marker's first character is written by its code instead: '5%' becomes ('5' || chr(37) || '').
    """
    character = marker[0]
    for text in list(tree.find_all(exp.Literal)):
        if text.is_string and marker in text.name:
            first, *others = (exp.Literal.string(piece) for piece in text.name.split(character))
            joined: exp.Expr = first
            for piece in others:
                code = exp.Chr(expressions=[exp.Literal.number(ord(character))])
                joined = exp.DPipe(this=exp.DPipe(this=joined, expression=code), expression=piece)
            text.replace(exp.Paren(this=joined))
