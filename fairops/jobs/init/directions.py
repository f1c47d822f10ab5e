"""Works out which values are the good ones, and which end of the score is better.

Where names and data leave doubt, the user is asked for a flag.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from fairops.config.settings import ColumnValue
from fairops.core.groups import Grouping
from fairops.core.plausibility import rank_within_groups
from fairops.errors import Refused
from fairops.sqltext import keep_if_finite, literal
from fairops.warehouse.columns import spellings
from fairops.warehouse.columns.answers import Answers
from fairops.warehouse.columns.meaning import Columns
from fairops.warehouse.counts.for_fits import count_scores
from fairops.warehouse.rows import Rows, as_groups
from fairops.wording import list_briefly

_GOOD = (
    r"(re|pre)?paid|repay\w*|good|favou?rable|success\w*|qualified|passed|graduated|retained|creditworthy|"
    r"approved?|accept(ed)?|selected|admit(ted)?|hired?|offered|promoted|granted|originated|funded|fico|vantage\w*"
)
_BAD = (
    r"default\w*|delinq\w*|dlq\w*|recid\w*|reoffend\w*|fraud\w*|churn\w*|bad|charged|chargeoff|late|loss|foreclos\w*|"
    r"bankrupt\w*|attrition|terminated|fail\w*|denied|deny|declined?|reject(ed)?|refused|priced|arrest\w*|dropout|"
    r"denial|adverse|unpaid|unfavou?rable|risk|pd"
)
_NEGATION = r"no|not|non|never|without|low|free"
_NEITHER = r"withdr[ae]wn?|pending|incomplete|cancell?ed|unknown|in review|in progress"
_CLEAR_EVIDENCE = 2.0  # standard errors


def is_good(text: str) -> bool | None:
    """Return whether a name or a value speaks of something good, or None if it leaves doubt."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())

    def has_word(pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in words)

    good = has_word(_GOOD) or words[:2] == ["credit", "score"]
    bad = has_word(_BAD)
    negated = has_word(_NEGATION)
    return None if negated or good == bad else good


def infer_answers(columns: Columns, name: str, given: Answers, flag: str) -> Answers:
    """Return which of a column's values mean yes, no and neither.

    If the user listed the good values, `given` stands. Otherwise they are inferred from the column's name, if it holds
    only 0 and 1, or else from its words. If that leaves doubt, the error asks for `flag`.
    """
    if given.yes:
        columns.refuse_misspelt(name, given)
        return given
    spelled = {
        spellings.normalize_answer(value): str(value).strip() for value in sorted(columns.list_values(name), key=str)
    }
    words = {word: value for word, value in spelled.items() if word not in given.neither_words}
    neither = [value for word, value in words.items() if re.fullmatch(_NEITHER, word) and word not in given.no_words]
    words = {word: value for word, value in words.items() if value not in neither}
    given = replace(given, neither=[*given.neither, *neither])
    if words.keys() <= {"0", "1"}:
        if (one_is_good := is_good(name)) is not None:
            return replace(given, yes=[int(one_is_good)])
    else:
        meanings = {value: False if word in given.no_words else is_good(value) for word, value in words.items()}
        if None not in meanings.values() and any(meanings.values()):
            yes = [value for value, good in meanings.items() if good]
            return replace(given, yes=yes, no=[value for value in meanings if value not in yes])
    raise Refused(
        "direction_unclear",
        f"Nothing says which value of {name} is the good one for the person. It holds {list_briefly(words.values())}.",
        f"Pass {flag} VALUE, once for each good value.",
    )


def infer_higher_is_better(columns: Columns, name: str, score: str, good: str | None, groups: Sequence[str]) -> bool:
    """Return whether a high score is good for the person, going by the column's name and by the data.

    `score` is SQL for the score, and `good` for a result that is 1 where it is good. The name and the data must not
    disagree, and at least one of them must give an answer.
    """
    by_name = is_good(name)
    by_data = _rises_with(columns, score, good, groups) if good else None
    # A plain score that falls as outcomes improve may as well mean that the good outcome was misjudged.
    expected = True if by_name is None else by_name
    if by_data == expected:
        return by_data
    if by_data is None and by_name is not None:
        return by_name
    cause = f"Nothing says whether a high {name} is good for the person."
    if by_data is not None:
        cause = f"Its name suggests otherwise, but a high {name} goes with {'good' if by_data else 'bad'} results."
    raise Refused(
        "direction_unclear",
        cause,
        "Pass --higher-is-better or --lower-is-better. If the good result is another value, "
        "say so with --favorable or --accepted.",
    )


def describe_values(name: str, values: Sequence[ColumnValue]) -> str:
    """Return words such as "`status` = paid or current"."""
    return f"`{name}` = {' or '.join(map(str, values))}"


def _rises_with(columns: Columns, score: str, good: str, groups: Sequence[str]) -> bool | None:
    """Return whether good results go with higher scores within groups, or None if the evidence is not clear."""
    group_values = as_groups([columns.read_text(name) for name in groups])
    select = (
        f"SELECT {group_values}, {keep_if_finite(f'CAST({score} AS DOUBLE)')} AS score, "
        f"{literal(1.0)} AS weight, {good} AS label FROM {columns.sql} AS source"
    )
    rows = Rows(select, columns.source, len(groups))
    counts = count_scores(columns.engine, rows, lambda people: Grouping.of(people, groups, "missing")).counts
    ranking = rank_within_groups(counts)
    if ranking and abs(ranking.standard_errors) > _CLEAR_EVIDENCE:
        return ranking.standard_errors > 0
    return None
