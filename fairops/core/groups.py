"""Protected groups: which spellings of a value mean the same group, and which group a row belongs to."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from fairops.config.settings import Merges
from fairops.results.common import Group
from fairops.values import Value

Spelling = tuple[str | None, ...]  # a row's protected values as they are written, one for each column
Key = tuple[str, ...]  # a group's folded values, which all of its spellings share
NamedValues = Mapping[str, object] | Sequence[str] | None  # protected values, as a user names them

POOLED = "(pooled)"
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def tidy(value: object) -> str:
    """Return a value as text, without stray spaces and in Unicode's composed form. None becomes the empty text."""
    return "" if value is None else unicodedata.normalize("NFC", " ".join(str(value).split()))


def fold(value: object) -> str:
    """Return the form that every spelling of a value shares, such as `Female ` and `female`, or `1.0` and `1`."""
    text = tidy(value).casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def make_group_key(group: Mapping[str, str]) -> Key:
    """Return a group's folded values, by which it is recognized however it is spelled."""
    return tuple(fold(value) for value in group.values())


def format_group(group: Mapping[str, str]) -> str:
    """Return a group's name for people to read, such as `Female / Asian`."""
    return " / ".join(group.values())


def find_commonest_spellings(values: Iterable[tuple[object, float]]) -> dict[str, str]:
    """Return, for each folded value, the spelling that most people have. A tie goes to the first in sorted order."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for value, people in values:
        # Whole millionths add up exactly, so a tie does not depend on the order of the values.
        spellings[fold(value)][tidy(value)] += round(people * 1e6)
    return {folded: min(counts, key=lambda text: (-counts[text], text)) for folded, counts in spellings.items()}


class Grouping(Value):
    """The groups of one fit, and how any row's protected values map to them."""

    columns: list[str]
    missing: str | None = None  # the value that stands in for a missing one; with None, such a row is in no group
    unknown: tuple[str, ...] = ()  # answers that name no group, and count as missing unless they are merged
    merge: Merges
    groups: list[Group]
    pooled: list[Group]  # small groups that share the last rule

    @classmethod
    def of(
        cls,
        people: Mapping[Spelling, float],
        columns: Sequence[str],
        missing: str | None = None,
        merge: Merges | None = None,
        unknown: Sequence[str] = (),
    ) -> "Grouping":
        """Build the groups from the number of people with each spelling. They are sorted by their folded values."""
        empty = cls(
            columns=list(columns), missing=missing, unknown=tuple(unknown), merge=merge or {}, groups=[], pooled=[]
        )
        named: list[tuple[Key, float]] = []
        for spelling, count in people.items():
            if values := empty._apply_merges(spelling):
                named.append((values, count))
        commonest = [
            find_commonest_spellings((values[i], count) for values, count in named) for i in range(len(columns))
        ]
        keys = sorted({tuple(map(fold, values)) for values, _ in named})
        groups = [{column: commonest[i][key[i]] for i, column in enumerate(columns)} for key in keys]
        return cls(
            columns=empty.columns, missing=missing, unknown=empty.unknown, merge=empty.merge, groups=groups, pooled=[]
        )

    def with_pool(self, small: Sequence[int]) -> "Grouping":
        """Return a copy in which the groups at these indexes are replaced by one pooled group, which comes last."""
        kept = [group for index, group in enumerate(self.groups) if index not in small]
        return Grouping(
            columns=self.columns,
            missing=self.missing,
            unknown=self.unknown,
            merge=self.merge,
            groups=[*kept, dict.fromkeys(self.columns, POOLED)],
            pooled=[self.groups[index] for index in small],
        )

    def find_index(self, raw: Spelling) -> int | None:
        """Return the index of the group with these values; None if one is missing or the fit never saw them."""
        values = self._apply_merges(raw)
        return self._indexes.get(tuple(map(fold, values))) if values else None

    def find(self, group: Group) -> int | None:
        """Return the index here of a group from another fit, which may be by other columns; None if it has none."""
        return self.find_index(tuple(group.get(column) for column in self.columns))

    def spell_unmerged(self, raw: Spelling) -> Spelling:
        """Return a person's values before any merging, spelled as the fit spells them where it can."""
        values = self._fill_missing(raw)
        return tuple(
            spellings.get(fold(value), value) for spellings, value in zip(self._spellings, values, strict=True)
        )

    def find_no_group_answers(self, column: int) -> set[str]:
        """Return the folded values that count as missing in one column."""
        merged_names = map(fold, self.merge.get(self.columns[column], {}))
        return {"", *map(fold, self.unknown)}.difference(self._merges[column], merged_names)

    def _fill_missing(self, raw: Spelling) -> Spelling:
        """Return the values tidied, with `missing` in place of each answer that names no group."""
        pairs = zip(raw, self._no_group_answers, strict=True)
        return tuple(self.missing if fold(value) in no_group else tidy(value) for value, no_group in pairs)

    @cached_property
    def _no_group_answers(self) -> list[set[str]]:
        return [self.find_no_group_answers(column) for column in range(len(self.columns))]

    def _apply_merges(self, raw: Spelling) -> Key | None:
        """Return the values with each merged one replaced by its group's name, or None if any is missing."""
        values = [value or "" for value in self._fill_missing(raw)]
        merged = tuple(merges.get(fold(value), value) for merges, value in zip(self._merges, values, strict=True))
        return merged if all(merged) else None

    @cached_property
    def _merges(self) -> list[dict[str, str]]:
        """For each column, the name that each folded value is merged into."""
        return [
            {fold(value): name for name, values in self.merge.get(column, {}).items() for value in values}
            for column in self.columns
        ]

    @cached_property
    def _indexes(self) -> dict[Key, int]:
        """The index of each group by its key. The groups that were pooled all lead to the last index."""
        own = {make_group_key(group): index for index, group in enumerate(self.groups)}
        return own | {make_group_key(group): len(self.groups) - 1 for group in self.pooled}

    @cached_property
    def _spellings(self) -> list[dict[str, str]]:
        """For each column, the fit's spelling of each folded value."""
        known = self.groups + self.pooled
        return [{fold(group[column]): group[column] for group in known} for column in self.columns]


def find_named_values(
    given: NamedValues, known: Sequence[tuple[str, str]], refuse: Callable[[str], Exception]
) -> Group:
    """Return the `known` pairs of column and value that the user named, with at most one for each column.

    They may be given as {"race": "White"}, "race=White" or plain "White", or as a list of such texts. A text that does
    not name exactly one pair is passed to `refuse`.
    """
    if isinstance(given, Mapping):
        texts = [f"{column}={value}" for column, value in given.items()]
    else:
        texts = [given] if isinstance(given, str) else list(given or [])
    chosen: Group = {}
    for text in texts:
        column, _, value = text.partition("=")
        found = [pair for pair in known if (fold(pair[0]), fold(pair[1])) == (fold(column), fold(value))]
        found = found or [pair for pair in known if fold(pair[1]) == fold(text)]
        if len(found) != 1 or found[0][0] in chosen:
            raise refuse(text)
        chosen.update(found)
    return chosen
