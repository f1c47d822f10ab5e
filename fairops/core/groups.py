"""What makes two spellings one group, and which rule a person's group falls under."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from fairops.config.settings import Merges
from fairops.values import Value

Group = dict[str, str]
Spelling = tuple[str | None, ...]
Key = tuple[str, ...]

POOLED = "(pooled)"
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def tidy(value: object) -> str:
    """A value without its stray spaces. Missing is the empty text."""
    return "" if value is None else unicodedata.normalize("NFC", " ".join(str(value).split()))


def fold(value: object) -> str:
    """The form that every spelling of a value shares: `Female ` and `female`, `1.0` and `1`."""
    text = tidy(value).casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def key_of(group: Mapping[str, str]) -> Key:
    return tuple(fold(value) for value in group.values())


def name_of(group: Mapping[str, str]) -> str:
    return " / ".join(group.values())


def commonest_spellings(values: Iterable[tuple[object, float]]) -> dict[str, str]:
    """For each folded value, the spelling that most people have; of equals, the first in order."""
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for value, people in values:
        seen[fold(value)][tidy(value)] += round(people * 1e6)
    return {folded: min(counts, key=lambda text: (-counts[text], text)) for folded, counts in seen.items()}


class Grouping(Value):
    """The groups of one fit, and how any row's protected values map to them."""

    columns: list[str]
    missing: str | None = None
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
        """The groups among the spellings that were counted, in order of name."""
        empty = cls(
            columns=list(columns), missing=missing, unknown=tuple(unknown), merge=merge or {}, groups=[], pooled=[]
        )
        named = [(values, n) for raw, n in people.items() if (values := empty._merged(raw))]
        spelled = [commonest_spellings((row[i], n) for row, n in named) for i in range(len(columns))]
        keys = sorted({tuple(map(fold, values)) for values, _ in named})
        groups = [{name: spelled[i][key[i]] for i, name in enumerate(columns)} for key in keys]
        return cls(
            columns=empty.columns, missing=missing, unknown=empty.unknown, merge=empty.merge, groups=groups, pooled=[]
        )

    def pooling(self, small: Sequence[int]) -> "Grouping":
        kept = [group for index, group in enumerate(self.groups) if index not in small]
        return Grouping(
            columns=self.columns,
            missing=self.missing,
            unknown=self.unknown,
            merge=self.merge,
            groups=[*kept, dict.fromkeys(self.columns, POOLED)],
            pooled=[self.groups[index] for index in small],
        )

    def index_of(self, raw: Spelling) -> int | None:
        """The group of these protected values; None if one is missing or the fit never saw them."""
        values = self._merged(raw)
        return self._indexes.get(tuple(map(fold, values))) if values else None

    def find(self, group: Group) -> int | None:
        """The same for a group of another fit, which may be by other columns."""
        return self.index_of(tuple(group.get(column) for column in self.columns))

    def own_values(self, raw: Spelling) -> Spelling:
        """A person's values before any merging, spelled as the fit spells them where it can."""
        values = self._stated(raw)
        return tuple(
            spellings.get(fold(value), value) for spellings, value in zip(self._spellings, values, strict=True)
        )

    def no_group_answers(self, column: int) -> set[str]:
        """Return the folded values that count as missing in one column."""
        names = map(fold, self.merge.get(self.columns[column], {}))
        return {"", *map(fold, self.unknown)}.difference(self._merges[column], names)

    def _stated(self, raw: Spelling) -> Spelling:
        pairs = zip(raw, self._no_group_answers, strict=True)
        return tuple(self.missing if fold(value) in no_group else tidy(value) for value, no_group in pairs)

    @cached_property
    def _no_group_answers(self) -> list[set[str]]:
        return [self.no_group_answers(column) for column in range(len(self.columns))]

    def _merged(self, raw: Spelling) -> Key | None:
        values = [value or "" for value in self._stated(raw)]
        merged = tuple(into.get(fold(v), v) for into, v in zip(self._merges, values, strict=True))
        return merged if all(merged) else None

    @cached_property
    def _merges(self) -> list[dict[str, str]]:
        return [
            {fold(value): name for name, values in self.merge.get(column, {}).items() for value in values}
            for column in self.columns
        ]

    @cached_property
    def _indexes(self) -> dict[Key, int]:
        own = {key_of(group): index for index, group in enumerate(self.groups)}
        return own | {key_of(group): len(self.groups) - 1 for group in self.pooled}

    @cached_property
    def _spellings(self) -> list[dict[str, str]]:
        known = self.groups + self.pooled
        return [{fold(group[column]): group[column] for group in known} for column in self.columns]
