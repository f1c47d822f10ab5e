"""Which column plays which role, from the flags, then from the columns' names and values."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairops.errors import Refused
from fairops.jobs.init.flags import Flags
from fairops.sqltext import literal
from fairops.warehouse.columns.meaning import Columns
from fairops.warehouse.columns.names import plain_name
from fairops.warehouse.engines.engine import first_row
from fairops.warehouse.sources.csv import looks_like_a_row, no_header
from fairops.wording import list_briefly

# Patterns of column names, from the surest to the weakest.
_ID = ("id", r"(application|applicant|candidate|loan|case|decision)_?(id|no|number)", r".*_id")
_DATE = (r"date|day|month|scored_(on|at)", r"(score|scoring|application|batch|decision)_date", r".*_date")
_SCORE = ("score", r".*score(?!d).*", r"(.*_)?(prob|proba|probability)(_.*)?|pd|risk", r"prediction|y_?(pred|prob|hat)")
_DECISION = (r"decision|action_taken", r"hired|approved|accepted|selected|admitted|denied|declined|rejected", "status")
_LABEL = (r"label|outcome|target|y|y_true", r"repaid|paid|hired|.*(default|recid|fraud|churn).*")
_WEIGHT = (r"sample_weights?",)
_PROTECTED = r"race|ethnicity|race_ethnicity|sex|gender|groups?|protected.*|sensitive.*"
_NOT_A_PERSONS_ID = r".*(model|version|run|batch|experiment|tenant|product|branch|job|requisition).*"
_NOT_A_BUSINESS_DATE = r".*(birth|dob|hire|start|end|maturity|expiry).*"


@dataclass(frozen=True)
class Roles:
    id: str | None
    date: str | None
    score: str | None
    prediction: str | None
    decision: str | None
    weight: str | None
    groups: list[str]
    label: str | None


def find_roles(columns: Columns, flags: Flags) -> Roles:
    """A column that a flag has named is never guessed for another role."""
    named = (flags.score, flags.prediction, flags.decision, flags.label, flags.id, flags.date, *flags.groups)
    free = [name for name in columns.table.columns if plain_name(name) not in map(plain_name, filter(None, named))]

    def guess(patterns: Sequence[str], fits: Callable[[str], bool] = lambda name: True) -> str | None:
        """A pattern that fits several columns settles nothing."""
        for pattern in patterns:
            if found := [name for name in free if re.fullmatch(pattern, plain_name(name)) and fits(name)]:
                return free.pop(free.index(found[0])) if len(found) == 1 else None
        return None

    date = flags.date or guess(_DATE, lambda name: not re.fullmatch(_NOT_A_BUSINESS_DATE, plain_name(name)))
    key = flags.id or guess(_ID, lambda name: _can_be_an_id(columns, name))
    score, prediction, decision = flags.score, flags.prediction, flags.decision
    if not (score or prediction):
        # Beside decisions made elsewhere, a name such as credit_score_type is likelier an input than their score.
        score = guess(_SCORE[:1] if decision else _SCORE, lambda name: _is_graded(columns, name))
    has_scores = any(re.fullmatch("|".join(_SCORE), plain_name(name)) and _is_graded(columns, name) for name in free)
    if not (score or prediction or decision or has_scores):
        decision = guess(_DECISION)
        prediction = None if decision else guess(_SCORE, lambda name: _distinct(columns, name) == 2)
    groups = list(flags.groups) or [name for name in free if re.fullmatch(_PROTECTED, plain_name(name))]
    needed = [] if score or prediction or decision else ["--score (or --decision, or --prediction for a yes/no score)"]
    if needed := needed + ([] if groups else ["--group"]):
        names = columns.table.names
        if not groups and columns.table.read.format in ("csv", "workbook") and _starts_with_a_row(columns):
            raise no_header(columns.source, columns.request)
        # Snowflake numbers the columns of its Parquet files.
        rename = " Or give them all names, in order, with --columns." if columns.table.read.format == "parquet" else ""
        raise Refused(
            "missing_column",
            f"The column names of {columns.source} do not say enough. They are {list_briefly(names, 30)}.",
            f"Name the columns with {' and '.join(needed)}.{rename}",
        )
    label = flags.label or guess(_LABEL, lambda name: _distinct(columns, name) <= 10)
    return Roles(key, date, score, prediction, decision, guess(_WEIGHT), groups, label)


def _starts_with_a_row(columns: Columns) -> bool:
    recurs = " OR ".join(f"{columns.text(name)} = {literal(name)}" for name in columns.table.columns)
    return looks_like_a_row(columns.table.names) or columns.count_where(recurs or "FALSE") > 0


def _can_be_an_id(columns: Columns, name: str) -> bool:
    """People may be scored again and again, but a column that names a model or an office has few values."""
    if re.fullmatch(_NOT_A_PERSONS_ID, plain_name(name)):
        return False
    if any(re.fullmatch(pattern, plain_name(name)) for pattern in _ID[:2]):
        return True
    return 2 * _distinct(columns, name) > _sampled_rows(columns)


def _is_graded(columns: Columns, name: str) -> bool:
    """Whether a column holds numbers, and more than the two values of a yes or no."""
    if _distinct(columns, name) <= 2 or columns.table.columns[name][0].kind not in (
        "text",
        "whole",
        "float",
        "decimal",
    ):
        return False
    if columns.table.columns[name][0].kind != "text":
        return True
    has_digits = f"regexp_matches({columns.text(name)}, '^ *[+-]?[.,]?[0-9]')"
    return not columns.engine.query(
        f"SELECT 1 AS one FROM {_sample(columns)} AS r WHERE {has_digits} LIMIT 1"
    ).is_empty()


def _distinct(columns: Columns, name: str) -> int:
    values = f"CAST({columns.table.columns[name][0].sql} AS VARCHAR)"
    return int(first_row(columns.engine, f"SELECT count(DISTINCT {values}) AS n FROM {_sample(columns)} AS r")["n"])


def _sampled_rows(columns: Columns) -> int:
    return int(first_row(columns.engine, f"SELECT count(*) AS n FROM {_sample(columns)} AS r")["n"])


def _sample(columns: Columns) -> str:
    return f"(SELECT * FROM {columns.sql} AS r LIMIT 1000000)"
