"""Decides which values of a column mean yes, which mean no, and which mean neither.

An answer is a value of a column of decisions, outcomes or yes/no predictions. A word is such a value in its normalized
spelling, under which TRUE, yes and 1.0 are all "1".
"""

import datetime as dt
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from fairops.config.settings import ColumnValue, Outcomes, Scores, as_list
from fairops.core.groups import fold, tidy
from fairops.errors import Refused
from fairops.warehouse.columns import spellings
from fairops.wording import list_briefly, suggest_nearest

_NEGATION = re.compile(r"^(not|non|no|un|in|dis|de)[ _-]?")
_NEARLY_THE_SAME = 0.8  # as difflib measures it: Aproved and Approved, but not prepaid and unpaid


@dataclass(frozen=True)
class Answers:
    """The values that the settings list as yes, as no and as neither, with those settings' names for errors.

    An empty `yes` stands for 1, true or yes.
    """

    yes_setting: str
    no_setting: str
    neither_setting: str
    neither_means: str
    yes: Sequence[ColumnValue] = ()
    no: Sequence[ColumnValue] = ()
    neither: Sequence[ColumnValue] = ()

    @classmethod
    def of_outcomes(cls, outcomes: Outcomes) -> "Answers":
        """Return the lists for the outcome column, where yes is favorable."""
        yes, no = as_list(outcomes.favorable), as_list(outcomes.unfavorable)
        return replace(OUTCOMES, yes=yes, no=no, neither=outcomes.unknown)

    @classmethod
    def of_decisions(cls, scores: Scores) -> "Answers":
        """Return the lists for the decision column, where yes is accepted."""
        yes, no, neither = map(as_list, (scores.accepted, scores.declined, scores.undecided))
        return replace(DECISIONS, yes=yes, no=no, neither=neither)

    @classmethod
    def of_predictions(cls, scores: Scores) -> "Answers":
        """Return the lists for a yes/no prediction: the defaults, if the configured ones are a decision column's."""
        return DECISIONS if scores.decision else cls.of_decisions(scores)

    @property
    def are_default(self) -> bool:
        """Whether the settings list no value at all."""
        return not (self.yes or self.no or self.neither)

    @property
    def yes_words(self) -> set[str]:
        """The words that mean yes."""
        return set(map(spellings.normalize_answer, self.yes or [True]))

    @property
    def no_words(self) -> set[str]:
        """The words that mean no. Empty if only `yes` is listed, and any one other value then means no."""
        if self.no or self.yes:
            return self._listed_as_no
        return {spellings.normalize_answer(False)}

    @property
    def neither_words(self) -> set[str]:
        """The words that mean neither: those listed so, and marks of a missing value that no other list has."""
        return (
            {*map(spellings.normalize_answer, self.neither), *spellings.MISSING} - self.yes_words - self._listed_as_no
        )

    def split(self, values: Iterable[ColumnValue | None], column: str) -> tuple[list[ColumnValue], list[ColumnValue]]:
        """Return the values that mean yes, and those that mean no. A value whose meaning is not known is refused."""
        self._refuse_overlap()
        words = {value: spellings.normalize_answer(value) for value in values if value is not None}
        others = set(words.values()) - self.yes_words - self.neither_words
        unlisted = others - self.no_words
        # With no list for no, one unlisted word is taken to mean it.
        most_unlisted = 0 if self.no_words else 1
        if len(unlisted) > most_unlisted:
            raise self._build_unlisted_error(words, unlisted, column)
        yes = [value for value, word in words.items() if word in self.yes_words]
        return yes, [value for value, word in words.items() if word in others]

    def refuse_misspelt(self, values: Sequence[ColumnValue], column: str) -> None:
        """Refuse lists that make a value mean no, perhaps only because they misspell it.

        `values` are those of a whole history. In one night, everyone may well be declined.
        """
        others = sorted(map(tidy, self.split(values, column)[1]))
        words = set(map(spellings.normalize_answer, values))
        if not others and "none" in words - self.yes_words - set(map(spellings.normalize_answer, self.neither)):
            raise Refused(
                "bad_label",
                f"{column} holds 'None', which may mean no or may be a missing value, and nothing else means no.",
                f"List it in {self.no_setting}, or in {self.neither_setting}.",
            )
        if self.no_words or not others:
            return
        nobody_is_yes = self.yes_words.isdisjoint(map(spellings.normalize_answer, values))
        for setting, listed in self._find_unmatched(values):
            is_typo = _is_typo(fold(listed), fold(others[0]))
            if is_typo or nobody_is_yes:
                raise Refused(
                    "bad_label",
                    f"{column} never holds {tidy(listed)!r} ({setting}), and no list has {others[0]!r}.",
                    f"{suggest_nearest(tidy(listed), others) if is_typo else ''}Correct {setting}. "
                    f"If it is right, list {others[0]!r} in {self.no_setting}.",
                )

    def _build_unlisted_error(self, words: Mapping[ColumnValue, str], unlisted_words: set[str], column: str) -> Refused:
        """Return the error for values that are in no list, with a hint if a listed value looks like a typo of one."""
        named = sorted({fold(value) for value, word in words.items() if word not in self.neither_words})
        unlisted_values = [value for value, word in words.items() if word in unlisted_words]
        unlisted = sorted(set(map(fold, unlisted_values)))
        hint = ""
        for setting, listed in self._find_unmatched(words):
            similar = sorted(each for each in map(tidy, unlisted_values) if _is_typo(fold(listed), fold(each)))
            if suggestion := suggest_nearest(tidy(listed), similar):
                hint = f"{tidy(listed)!r} in {setting} matches nothing. {suggestion}"
                break
        return Refused(
            "bad_label",
            f"{column} holds {list_briefly(map(repr, named))}, and the settings do not say "
            f"what {list_briefly(map(repr, unlisted))} {'means' if len(unlisted) == 1 else 'mean'}.",
            f"{hint}Put each value in one of three lists: {self.yes_setting}, {self.no_setting}, "
            f"or {self.neither_setting} for those that {self.neither_means}.",
        )

    def _find_unmatched(self, values: Iterable[ColumnValue]) -> list[tuple[str, ColumnValue]]:
        """Return each listed value that is not among these, with its setting."""
        found = set(map(spellings.normalize_answer, values))
        lists = {self.yes_setting: self.yes, self.no_setting: self.no, self.neither_setting: self.neither}
        return [
            (key, cell)
            for key, cells in lists.items()
            for cell in cells
            if spellings.normalize_answer(cell) not in found
        ]

    @property
    def _listed_as_no(self) -> set[str]:
        return set(map(spellings.normalize_answer, self.no))

    def _refuse_overlap(self) -> None:
        """Refuse settings that put a value in two lists."""
        yes = self.yes_words
        no = self._listed_as_no
        neither = set(map(spellings.normalize_answer, self.neither))
        if twice := (yes & no) | (yes & neither) | (no & neither):
            default = "" if self.yes else f" Left out, {self.yes_setting} is 1, true or yes."
            raise Refused(
                "bad_config",
                f"{min(twice)!r} is in two of {self.yes_setting}, {self.no_setting} "
                f"and {self.neither_setting}.{default}",
                "Put each value in one list.",
            )


def parse_truth(value: object) -> bool | None:
    """Return whether the single value that a query gave counts as true, or None if it is neither true nor false.

    A date and a number other than 0 are true, and a missing value is false. A driver may return any of them as text.
    """
    word = spellings.normalize_answer(value)
    if word in spellings.MISSING:
        return False
    if isinstance(value, dt.date):
        return True
    try:
        number = float(word)
    except ValueError:
        return None
    return number != 0 and not math.isnan(number)


def _is_typo(listed: str, found: str) -> bool:
    """Return whether one word may be the other mistyped. Unpaid is not paid, and code_2 is not code_3."""
    if _NEGATION.sub("", listed) == _NEGATION.sub("", found) or re.findall(r"\d+", listed) != re.findall(r"\d+", found):
        return False
    cutoff = _NEARLY_THE_SAME if len(listed) > 5 else 0.7  # one letter is more of a short word
    return sorted(listed) == sorted(found) or bool(get_close_matches(listed, [found], cutoff=cutoff))


DECISIONS = Answers("scores.accepted", "scores.declined", "scores.undecided", "are neither")
OUTCOMES = Answers("outcomes.favorable", "outcomes.unfavorable", "outcomes.unknown", "are not final yet")
