"""Which values of a column mean yes, which mean no, and which mean neither."""

import re
from collections.abc import Iterable, Sequence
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
    """Each list comes with the name of its setting. An empty `yes` stands for 1, true or yes."""

    yes_setting: str
    no_setting: str
    neither_setting: str
    neither_means: str
    yes: Sequence[ColumnValue] = ()
    no: Sequence[ColumnValue] = ()
    neither: Sequence[ColumnValue] = ()

    @classmethod
    def of_outcomes(cls, outcomes: Outcomes) -> "Answers":
        yes, no = as_list(outcomes.favorable), as_list(outcomes.unfavorable)
        return replace(OUTCOMES, yes=yes, no=no, neither=outcomes.unknown)

    @classmethod
    def of_decisions(cls, scores: Scores) -> "Answers":
        yes, no, neither = map(as_list, (scores.accepted, scores.declined, scores.undecided))
        return replace(DECISIONS, yes=yes, no=no, neither=neither)

    @classmethod
    def of_predictions(cls, scores: Scores) -> "Answers":
        """The lists belong to the decision column where there is one."""
        return DECISIONS if scores.decision else cls.of_decisions(scores)

    @property
    def are_default(self) -> bool:
        return not (self.yes or self.no or self.neither)

    @property
    def yes_words(self) -> set[str]:
        return set(map(spellings.answer, self.yes or [True]))

    @property
    def no_words(self) -> set[str]:
        """Empty where any one other value means no."""
        return set(map(spellings.answer, self.no or ([] if self.yes else [False])))

    @property
    def neither_words(self) -> set[str]:
        return {*map(spellings.answer, self.neither), *spellings.MISSING} - self.yes_words - self._listed_as_no

    def split(self, values: Iterable[ColumnValue | None], column: str) -> tuple[list[ColumnValue], list[ColumnValue]]:
        """Return the values that mean yes, and those that mean no. A value whose meaning is not known is refused."""
        self._refuse_overlap()
        words = {value: spellings.answer(value) for value in values if value is not None}
        others = set(words.values()) - self.yes_words - self.neither_words
        if others - self.no_words if self.no_words else len(others) > 1:
            named = sorted({fold(value) for value, word in words.items() if word not in self.neither_words})
            unlisted = sorted({fold(value) for value, word in words.items() if word in others - self.no_words})
            spelled = [tidy(value) for value, word in words.items() if word in others - self.no_words]
            hints = [
                f"{tidy(cell)!r} in {setting} matches nothing. {hint}"
                for setting, cell in self._unmatched(words)
                if (
                    hint := suggest_nearest(
                        tidy(cell), sorted(each for each in spelled if _is_slip(fold(cell), fold(each)))
                    )
                )
            ]
            raise Refused(
                "bad_label",
                f"{column} holds {list_briefly(map(repr, named))}, and the settings do not say "
                f"what {list_briefly(map(repr, unlisted))} {'means' if len(unlisted) == 1 else 'mean'}.",
                f"{''.join(hints[:1])}Put each value in one of three lists: {self.yes_setting}, {self.no_setting}, "
                f"or {self.neither_setting} for those that {self.neither_means}.",
            )
        yes = [value for value, word in words.items() if word in self.yes_words]
        return yes, [value for value, word in words.items() if word in others]

    def refuse_misspelt(self, values: Sequence[ColumnValue], column: str) -> None:
        """Refuse lists that make a value mean no, perhaps only because they misspell it.

        `values` are those of a whole history. In one night, everyone may well be declined.
        """
        others = sorted(map(tidy, self.split(values, column)[1]))
        words = set(map(spellings.answer, values))
        if not others and "none" in words - self.yes_words - set(map(spellings.answer, self.neither)):
            raise Refused(
                "bad_label",
                f"{column} holds 'None', which may mean no or may be a missing value, and nothing else means no.",
                f"List it in {self.no_setting}, or in {self.neither_setting}.",
            )
        if self.no_words or not others:
            return
        nobody_is_yes = self.yes_words.isdisjoint(map(spellings.answer, values))
        for setting, cell in self._unmatched(values):
            if (is_slip := _is_slip(fold(cell), fold(others[0]))) or nobody_is_yes:
                raise Refused(
                    "bad_label",
                    f"{column} never holds {tidy(cell)!r} ({setting}), and no list has {others[0]!r}.",
                    f"{suggest_nearest(tidy(cell), others) if is_slip else ''}Correct {setting}. "
                    f"If it is right, list {others[0]!r} in {self.no_setting}.",
                )

    def _unmatched(self, values: Iterable[ColumnValue]) -> list[tuple[str, ColumnValue]]:
        """Return each listed value that is not among these, with its setting."""
        found = set(map(spellings.answer, values))
        lists = {self.yes_setting: self.yes, self.no_setting: self.no, self.neither_setting: self.neither}
        return [(key, cell) for key, cells in lists.items() for cell in cells if spellings.answer(cell) not in found]

    @property
    def _listed_as_no(self) -> set[str]:
        return set(map(spellings.answer, self.no))

    def _refuse_overlap(self) -> None:
        lists = self.yes_words, self._listed_as_no, set(map(spellings.answer, self.neither))
        if twice := lists[0] & lists[1] | lists[0] & lists[2] | lists[1] & lists[2]:
            default = "" if self.yes else f" Left out, {self.yes_setting} is 1, true or yes."
            raise Refused(
                "bad_config",
                f"{min(twice)!r} is in two of {self.yes_setting}, {self.no_setting} "
                f"and {self.neither_setting}.{default}",
                "Put each value in one list.",
            )


def _is_slip(listed: str, found: str) -> bool:
    """Return whether one word may be the other mistyped. Unpaid is not paid, and code_2 is not code_3."""
    if _NEGATION.sub("", listed) == _NEGATION.sub("", found) or re.findall(r"\d+", listed) != re.findall(r"\d+", found):
        return False
    cutoff = _NEARLY_THE_SAME if len(listed) > 5 else 0.7  # one letter is more of a short word
    return sorted(listed) == sorted(found) or bool(get_close_matches(listed, [found], cutoff=cutoff))


DECISIONS = Answers("scores.accepted", "scores.declined", "scores.undecided", "are neither")
OUTCOMES = Answers("outcomes.favorable", "outcomes.unfavorable", "outcomes.unknown", "are not final yet")
