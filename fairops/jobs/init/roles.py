"""Works out which column plays which role: from the flags, then from the columns' names and values."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairops.errors import Refused
from fairops.jobs.init.flags import Flags
from fairops.sqltext import literal
from fairops.warehouse.columns.meaning import NUMBER_KINDS, Columns
from fairops.warehouse.columns.names import normalize_name
from fairops.warehouse.columns.spellings import starts_like_a_number
from fairops.warehouse.sources.csv import build_no_header_error, looks_like_a_row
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
    """The name of the column that plays each role, or None where no column does."""

    id: str | None
    date: str | None
    score: str | None
    prediction: str | None
    decision: str | None
    weight: str | None
    groups: list[str]
    label: str | None


def find_roles(columns: Columns, flags: Flags) -> Roles:
    """Return the column for each role, and refuse a source in which no score or no group can be found.

    A column that a flag has named is never guessed for another role.
    """
    named = (flags.score, flags.prediction, flags.decision, flags.label, flags.id, flags.date, *flags.groups)
    taken = {normalize_name(name) for name in named if name}
    free = [name for name in columns.table.columns if normalize_name(name) not in taken]

    def guess(patterns: Sequence[str], fits: Callable[[str], bool] = lambda name: True) -> str | None:
        """Take the free column that the surest pattern matches. If that pattern matches several, return None."""
        for pattern in patterns:
            found = [name for name in free if re.fullmatch(pattern, normalize_name(name)) and fits(name)]
            if len(found) > 1:
                return None
            if found:
                free.remove(found[0])
                return found[0]
        return None

    date = flags.date or guess(_DATE, lambda name: not re.fullmatch(_NOT_A_BUSINESS_DATE, normalize_name(name)))
    key = flags.id or guess(_ID, lambda name: _can_be_an_id(columns, name))
    score, prediction, decision = flags.score, flags.prediction, flags.decision
    if not (score or prediction):
        # Beside decisions made elsewhere, a name such as credit_score_type is likelier an input than their score.
        score = guess(_SCORE[:1] if decision else _SCORE, lambda name: _is_graded(columns, name))
    has_scores = any(
        re.fullmatch("|".join(_SCORE), normalize_name(name)) and _is_graded(columns, name) for name in free
    )
    if not (score or prediction or decision or has_scores):
        decision = guess(_DECISION)
        prediction = None if decision else guess(_SCORE, lambda name: _count_distinct(columns, name) == 2)
    groups = list(flags.groups) or [name for name in free if re.fullmatch(_PROTECTED, normalize_name(name))]
    needed = []
    if not (score or prediction or decision):
        needed.append("--score (or --decision, or --prediction for a yes/no score)")
    if not groups:
        needed.append("--group")
    if needed:
        names = columns.table.names
        if not groups and columns.table.read.format in ("csv", "workbook") and _starts_with_a_row(columns):
            raise build_no_header_error(columns.source, columns.request)
        # Snowflake numbers the columns of its Parquet files.
        rename = " Or give them all names, in order, with --columns." if columns.table.read.format == "parquet" else ""
        raise Refused(
            "missing_column",
            f"The column names of {columns.source} do not say enough. They are {list_briefly(names, 30)}.",
            f"Name the columns with {' and '.join(needed)}.{rename}",
        )
    label = flags.label or guess(_LABEL, lambda name: _count_distinct(columns, name) <= 10)
    return Roles(key, date, score, prediction, decision, guess(_WEIGHT), groups, label)


def _starts_with_a_row(columns: Columns) -> bool:
    """Return whether the header seems to be a row of data: it holds a number or a date, or recurs as a value."""
    recurs = " OR ".join(f"{columns.read_text(name)} = {literal(name)}" for name in columns.table.columns)
    return looks_like_a_row(columns.table.names) or columns.count_where(recurs or "FALSE") > 0


def _can_be_an_id(columns: Columns, name: str) -> bool:
    """Return whether a column may identify people, going by its name, or else by most of its values being distinct.

    People may be scored again and again, but a column that names a model or an office has few values.
    """
    if re.fullmatch(_NOT_A_PERSONS_ID, normalize_name(name)):
        return False
    if any(re.fullmatch(pattern, normalize_name(name)) for pattern in _ID[:2]):
        return True
    return 2 * _count_distinct(columns, name) > _count_sampled_rows(columns)


def _is_graded(columns: Columns, name: str) -> bool:
    """Return whether a column holds numbers, and more than the two values of a yes or no."""
    kind = columns.table.columns[name][0].kind
    if _count_distinct(columns, name) <= 2 or kind not in NUMBER_KINDS:
        return False
    if kind != "text":
        return True
    is_number = starts_like_a_number(columns.read_text(name))
    return not columns.engine.query(
        f"SELECT 1 AS one FROM {_select_sample(columns)} AS r WHERE {is_number} LIMIT 1"
    ).is_empty()


def _count_distinct(columns: Columns, name: str) -> int:
    """Return the number of a column's distinct values in the sample."""
    values = f"CAST({columns.table.columns[name][0].sql} AS VARCHAR)"
    return int(columns.engine.query(f"SELECT count(DISTINCT {values}) AS n FROM {_select_sample(columns)} AS r").item())


def _count_sampled_rows(columns: Columns) -> int:
    return int(columns.engine.query(f"SELECT count(*) AS n FROM {_select_sample(columns)} AS r").item())


def _select_sample(columns: Columns) -> str:
    return f"(SELECT * FROM {columns.sql} AS r LIMIT 1000000)"
