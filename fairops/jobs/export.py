"""The `export` job: writes a version as one SELECT for the user's own warehouse."""

import sqlglot
from sqlglot import exp

from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.results.versions import ExportResult
from fairops.rule.sql import build_decision_sql
from fairops.sqltext import identifier, keep_if_finite, query
from fairops.store.version import Version
from fairops.warehouse.columns import untyped
from fairops.warehouse.columns.answers import Answers
from fairops.warehouse.engines.dialect import DUCKDB, Dialect, parse
from fairops.warehouse.engines.postgres import POSTGRES
from fairops.warehouse.engines.spark import SPARK
from fairops.warehouse.opening import build_request

_DIALECTS = {"duckdb": DUCKDB, "postgres": POSTGRES, "postgresql": POSTGRES, "spark": SPARK}
_PLACEHOLDER_TABLE = "fairops_exported_table"  # stands for the user's table until the statement has been parsed


def export(context: Context, number: int, dialect: str, table: str, allow_trivial: bool = False) -> ExportResult:
    """Return a statement that gives each row of `table` its id, probability and decision under a version.

    A row that `apply` would hold, or refuse for its model or its id, has a NULL decision.
    """
    target = _DIALECTS.get(dialect.lower())
    if target is None:
        raise Refused("bad_arguments", f"{dialect!r} is not a dialect.", "Use duckdb, postgres or spark.")
    version, scores = context.store.load_own_version(number), context.config.scores
    version.refuse_other_meaning(context.config)
    context.store.state.refuse_rejected(number)
    was_promoted = any(each.entry.version == number for each in context.store.state.promotions)
    version.refuse_trivial(allow_trivial or was_promoted, "--allow-trivial")
    if scores.id is None or (version.data.model and not scores.model):
        message = "An export needs scores.id, and scores.model if the version is bound to a model."
        raise Refused("bad_config", message, "Set them to the table's columns.")
    predictor = version.predictor
    rules = [predictor.rules[0]] if predictor.group_blind else [*predictor.rules, predictor.single_threshold]
    select = build_decision_sql(
        f"({_build_input_query(context, version, scores.id)})", rules, predictor.higher_is_better
    )
    statement = parse(f"SELECT id, probability, decision FROM ({select}) AS decided")
    source = next(each for each in statement.find_all(exp.Table) if each.name == _PLACEHOLDER_TABLE)
    source.replace(_filter_table(context, _parse_table_name(table, target), target).as_("source"))
    return {
        "version": number,
        "dialect": target.name,
        "sql": target.translate(statement, pretty=True),
        "notes": version.notes,
    }


def _build_input_query(context: Context, version: Version, id_column: str) -> str:
    """Return a query for what a decision needs of each row: its id, person and score, and the number of its rule."""
    scores, grouping = context.config.scores, version.predictor.grouping
    columns = [] if version.predictor.group_blind else grouping.columns
    folded = [
        f", {untyped.fold_protected_value(name, grouping, index)} AS g{index}" for index, name in enumerate(columns)
    ]
    fallback = len(grouping.groups) if context.config.apply.unknown_group == "group_blind" else None
    written_score = (
        untyped.read_number(scores.score)
        if scores.score
        else untyped.read_answer(str(scores.prediction), Answers.of_predictions(scores))
    )
    if version.data.model:
        written_score = (
            f"CASE WHEN {untyped.equals_text(str(scores.model), version.data.model)} THEN {written_score} END"
        )
    return query(
        "decide/export",
        table=_PLACEHOLDER_TABLE,
        id=identifier(id_column),
        id_text=untyped.read_key(id_column),
        is_rounded=untyped.is_rounded_key(id_column),
        person=untyped.read_key(scores.person or id_column),
        number=written_score,
        folded="".join(folded),
        score=keep_if_finite("written_score"),
        rule_number=untyped.find_rule_number(grouping, fallback) if columns else "0",
    )


def _filter_table(context: Context, table: exp.Table, dialect: Dialect) -> exp.Expr:
    """Return the table with the batch's `where` applied, since other rows do not exist for this project."""
    source = build_request(context.config, "batches" if context.config.batches.has_own_source else "scores").settings
    if not source.where:
        return table
    try:
        condition = sqlglot.parse_one(
            source.where, read=dialect.name if source.driver else "duckdb", into=exp.Condition
        )
        dialect.translate(condition)
    except sqlglot.errors.SqlglotError:
        message = f"The batch's where is not a condition that can be written for {dialect.name}."
        raise Refused("bad_config", message, "Run `fairops check`, and keep it to standard SQL.") from None
    return exp.select("*").from_(table).where(condition).subquery()


def _parse_table_name(name: str, dialect: Dialect) -> exp.Table:
    """Parse a table's name in a dialect, and refuse any text that is more than a name."""
    try:
        table = sqlglot.parse_one(name, read=dialect.name, into=exp.Table)
    except sqlglot.errors.SqlglotError:
        table = None
    if (
        not isinstance(table, exp.Table)
        or ";" in name
        or not all(isinstance(part, exp.Identifier) for part in table.parts)
    ):
        raise Refused("bad_arguments", f"{name!r} is not a table's name.", "Write it as in SQL, such as sales.scores.")
    return table
