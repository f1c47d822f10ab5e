"""Decides one row as `apply` would, in plain Python, with no engine and no record.

A value is read as a typed source's column would be. tests/nights/test_one_row.py holds the two to each other.
"""

import datetime as dt
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Literal, NamedTuple
from uuid import UUID

import numpy as np

from fairops.config.settings import ApplySettings, Scores
from fairops.core.groups import Spelling, fold, tidy
from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.rule.expression import compute_coin
from fairops.rule.placement import GroupProblem, Placement, place
from fairops.store.salt import Salt
from fairops.store.version import Version
from fairops.warehouse.columns import spellings
from fairops.warehouse.columns.answers import Answers
from fairops.wording import list_briefly

UnknownGroup = Literal["hold", "fail", "group_blind"]
_ROUNDED_ID = re.compile(r" *-?[0-9]+([.,][0-9]+)?[eE][+][0-9]+ *")
_MOST_PLACEMENTS = 20_000  # to remember, since a caller can send ever new spellings
_ABSENT = object()


class Decision(NamedTuple):
    """One row's decision. If the row is `held`, that is the reason, and the other fields are None."""

    decision: bool | None
    probability: float | None
    coin: float | None  # None unless chance decided
    held: GroupProblem | Literal["unusable_score", "missing_person"] | None
    version: int

    def __bool__(self) -> bool:
        raise TypeError("A Decision is neither true nor false. Test its field `decision`, which is None if it is held.")


@dataclass(frozen=True)
class InForce:
    """A version that may decide, with the store's salt and the settings under which `apply` uses it."""

    version: Version
    salt: Salt
    scores: Scores
    apply: ApplySettings


def load_in_force(context: Context, day: dt.date | None) -> InForce:
    """Return the version that decides a date, by default the next night, after the checks that `apply` makes of it."""
    config, store, state = context.config, context.store, context.store.state
    day = day or max(config.today(), state.next_date or dt.date.min)
    # Late rows join a night under the version that decided it.
    decided_by = state.live.get(day) or state.find_in_force(day)
    if decided_by is None:
        raise Refused("no_version", f"No version is in force on {day}.", "Run `fairops fit`, then `fairops promote V`.")
    version = store.load_own_version(decided_by.version)
    version.refuse_other_meaning(config)
    salt = Salt.of(store.files, state.salt)
    # The lists of answers are the prediction's only as the version has them, and the batches may be written otherwise.
    answers = version.meaning.model_dump(include={"accepted", "declined", "undecided"})
    reading = config.batch_source.model_dump(include={"missing_values", "decimal"})
    scores = config.scores.but(decision=None, **answers, **reading)
    return InForce(version, salt, scores, config.apply)


class RowDecider:
    """A version, made ready to decide single rows. `scores` names the columns that a row may be given under."""

    def __init__(self, version: Version, scores: Scores) -> None:
        self._version = version
        self._predictor = version.predictor
        self._scores = scores
        self._score_column = scores.score or scores.prediction
        self._answers = Answers.of_predictions(scores) if scores.prediction else None
        self._missing_words = {*spellings.MISSING, *map(fold, scores.missing_values)}
        self._missing_codes = set(spellings.pick_numbers(scores.missing_values))
        self._placements: dict[tuple[Spelling, bool], Placement] = {}

    def decide(self, row: Mapping[str, object], salt: str, unknown_group: UnknownGroup) -> Decision:
        """Return the decision of a row, or refuse a row that `apply` would refuse a batch for."""
        scores, number = self._scores, self._version.version
        person = _read_key(_find(row, "id", scores.id), "id")
        if person is None:
            raise Refused("missing_id", "The row has no id.", "Give every row an id.")
        if scores.person or "person" in row:
            person = _read_key(self._find_person(row), "person")
        score = self._read_score(_find(row, "score", self._score_column))
        if scores.model or self._version.data.model:
            model = _read_text(row.get(scores.model or "model", row.get("model")), "model")
            self._version.refuse_other_model([tidy(model)], "the row", "model=")
        placement = self._place(row, unknown_group)
        if placement.rule is None:
            return Decision(None, None, None, placement.held, number)
        if score is None or person is None:
            return Decision(None, None, None, "unusable_score" if score is None else "missing_person", number)
        probability = placement.rule.find_probability(score, self._predictor.higher_is_better)
        if not 0 < probability < 1:
            return Decision(probability > 0, probability, None, None, number)
        coin = compute_coin(person, salt)
        return Decision(coin < probability, probability, coin, None, number)

    def _find_person(self, row: Mapping[str, object]) -> object:
        """Return the value that the coin is drawn from, which must be the one that the nightly job will use."""
        if self._scores.id and not self._scores.person:
            message = "The row has a person, and scores.person is not set, so `apply` would draw its coin from the id."
            raise Refused("bad_arguments", message, "Leave person out, or set scores.person.")
        return _find(row, "person", self._scores.person)

    def _place(self, row: Mapping[str, object], unknown_group: UnknownGroup) -> Placement:
        """Return the rule for the row's protected values, or why it is held. A group-blind rule needs none of them."""
        predictor = self._predictor
        columns = () if predictor.group_blind else predictor.grouping.columns
        spelling = tuple([_read_text(_find(row, name, None), name) for name in columns])
        key = spelling, unknown_group == "group_blind"
        if (placement := self._placements.get(key)) is None:
            placement = place(predictor, spelling or ("",) * len(predictor.grouping.columns), key[1])
            if len(self._placements) < _MOST_PLACEMENTS:
                self._placements[key] = placement
        if placement.held and unknown_group == "fail":
            message = f"The row has no group, or one that version {self._version.version} never saw."
            raise Refused("unknown_group", message, 'Correct it, refit, or set apply.unknown_group to "hold".')
        return placement

    def _read_score(self, value: object) -> float | None:
        """Return a score as a finite number, or None if it is not usable."""
        if self._answers:
            return self._read_prediction(self._answers, value)
        if isinstance(value, str):
            score = self._parse_number(value)
        elif isinstance(value, float | Real | Decimal) and not isinstance(value, bool):
            score = float(value)
        elif _is_null(value):
            return None
        else:
            raise _build_type_error("score", value, "a number")
        return score if math.isfinite(score) and score not in self._missing_codes else None

    def _parse_number(self, text: str) -> float:
        """Return a score that came as text, or NaN if it is no number."""
        if fold(text) in self._missing_words or not any(map(str.isdigit, text)):
            return math.nan
        # A batch tells from all of its values whether 1,234 is a thousand. One value cannot.
        if self._scores.decimal == "," or not re.fullmatch(
            r" *[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)? *", text, re.ASCII
        ):
            raise Refused("ambiguous_value", "The row's score is text, and not a plain number.", "Pass it as a number.")
        return float(text)

    def _read_prediction(self, answers: Answers, value: object) -> float | None:
        """Return a yes/no prediction as 1 or 0, or None if it is neither."""
        text = _read_text(value, "prediction")
        word = spellings.normalize_answer(text)
        if word in answers.yes_words:
            return 1.0
        if word in answers.neither_words:
            return None
        answers.split([text], "The row's prediction")  # which refuses a word that is in no list
        return 0.0


def _find(row: Mapping[str, object], name: str, column: str | None) -> object:
    """Return a value that is given under its column's own name, or else under the name of its role."""
    value = row.get(column, _ABSENT) if column else _ABSENT
    if value is _ABSENT and (value := row.get(name, _ABSENT)) is _ABSENT:
        raise Refused(
            "missing_column",
            f"The row has no {name!r}. It has {list_briefly(row, 30) or 'nothing'}.",
            "Pass it as a keyword, with None if its value is missing.",
        )
    return value


def _read_key(value: object, name: str) -> str | None:
    """Return an id or a person as the text that the coin is drawn from, or None if it is missing."""
    if isinstance(value, str):
        if "+" in value and _ROUNDED_ID.fullmatch(value):
            message = f"The row's {name} is written like 4.1034E+15, so some program has rounded it."
            raise Refused("bad_id", message, "Pass it as it was before, as text.")
        return str.__str__(value) or None
    if isinstance(value, int | Integral) and not isinstance(value, bool):
        return str(int(value))
    if isinstance(value, UUID):
        return str(value)
    if _is_null(value):
        return None
    if not isinstance(value, float | np.floating | Decimal):
        raise _build_type_error(name, value, "text or a whole number")
    exact_below = math.inf if isinstance(value, Decimal) else 2 ** (np.finfo(type(value)).nmant + 1)
    if not abs(float(value)) < exact_below or value != int(value):
        message = f"The row's {name} is a fraction, or too large for a float to keep."
        raise Refused("bad_id", message, "Pass ids as whole numbers or as text.")
    return str(int(value))


def _read_text(value: object, name: str) -> str:
    """Return a protected value, a prediction or a model's name as text, which is empty if it is missing."""
    if isinstance(value, str):
        return str.__str__(value)  # the value of an enum of texts, which would print as its member's name
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if _is_null(value):
        return ""
    if isinstance(value, Integral | UUID) or type(value) is dt.date:
        return str(value)
    if isinstance(value, float | np.floating | Decimal):
        return re.sub(r"(\.[0-9]*[1-9])0+$|\.0*$", r"\1", str(value))
    raise _build_type_error(name, value, "text or a number")


def _is_null(value: object) -> bool:
    """Return whether a value is None, NaN or pandas' NA, which is known by name because pandas is optional."""
    if isinstance(value, float | np.floating | Decimal):
        return math.isnan(value)
    return value is None or type(value).__name__ == "NAType"


def _build_type_error(name: str, value: object, wanted: str) -> Refused:
    return Refused("bad_column_type", f"The row's {name} is a {type(value).__name__}.", f"Pass {wanted}.")
