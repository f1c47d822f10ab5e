"""Which groups a configuration estimates, from which columns, and what that assumes."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from fairops.config.settings import Config
from fairops.core.counts import Floats
from fairops.core.groups import fold
from fairops.results.common import Group
from fairops.wording import list_briefly


@dataclass(frozen=True)
class EstimatedColumn:
    """A protected column that is known only as probabilities."""

    name: str
    groups: list[str]  # after merging
    sources: list[list[str]]  # for each group, the columns whose probabilities add up to its own
    reported: str | None  # the column of people's own answers
    answers: dict[str, int | None]  # each folded answer's group; None if it names no group


@dataclass(frozen=True)
class Proxy:
    """The estimated columns. With two of them, a person's probability of a combination is the product of the two."""

    columns: list[EstimatedColumn]
    place: str | None

    @classmethod
    def of(cls, config: Config) -> "Proxy | None":
        """Return the configuration's proxy, or None if every group is stated."""
        names = [name for name in config.scores.groups if name in config.groups.probabilities]
        return cls([_build_column(config, name) for name in names], config.groups.place) if names else None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def combinations(self) -> list[tuple[int, ...]]:
        """Every combination of one group from each column. Arrays of estimates have an axis in this order."""
        return list(product(*(range(len(column.groups)) for column in self.columns)))

    @property
    def groups(self) -> list[Group]:
        """The values of each combination."""
        return [
            {column.name: column.groups[index] for column, index in zip(self.columns, combination, strict=True)}
            for combination in self.combinations
        ]

    @property
    def has_reported(self) -> bool:
        return any(column.reported for column in self.columns)

    def without_reported(self) -> "Proxy":
        """Return the proxy as it would be if nobody had reported their group."""
        return replace(self, columns=[replace(column, reported=None) for column in self.columns])

    def select_groups(self, by: list[str]) -> tuple[list[Group], Floats]:
        """Return the groups of the estimated columns among `by`, and a matrix of which combinations each adds up."""
        own = [{name: value for name, value in group.items() if name in by} for group in self.groups]
        distinct = [group for index, group in enumerate(own) if group not in own[:index]]
        return distinct, np.array([[float(each == group) for each in own] for group in distinct])

    def list_assumptions(self) -> list[str]:
        """Return the two assumptions on which every estimate rests."""
        given = f"their group and {self.place}" if self.place else "their group"
        what = "a person's name" if self.place else "neither a person's name nor where they live"
        says = "says nothing" if self.place else "says anything"
        return [
            "the probabilities are calibrated, so that of the people given 30%, about 30% are in that group",
            f"{what} {says} of how they fare, given {given}",
        ]

    def describe(self) -> list[str]:
        """Return the sentences that every output with estimated groups must have."""
        first, second = self.list_assumptions()
        sentences = [
            f"The groups of {list_briefly(self.names)} are estimated from probabilities. "
            f"That assumes two things: that {first}; and that {second}."
        ]
        if self.place:
            sentences.append(
                f"Where a gap differs from one {self.place} to another, the most mixed ones count for most."
            )
        else:
            sentences.append(
                "groups.place is not set, so whatever a place does to everyone who lives there is put down to their "
                "groups. If the probabilities use geography, as BISG does, set groups.place to that geography."
            )
        if len(self.columns) > 1:
            sentences.append("The two sets of probabilities are taken to be independent of each other.")
        return sentences


def _build_column(config: Config, name: str) -> EstimatedColumn:
    merges = config.groups.merge.get(name, {})
    merged_into = {fold(value): group for group, values in merges.items() for value in (group, *values)}
    sources: dict[str, list[str]] = {}
    for group, source in config.groups.probabilities[name].items():
        sources.setdefault(merged_into.get(fold(group), group), []).append(source)
    groups = sorted(sources, key=fold)
    answers: dict[str, int | None] = dict.fromkeys(map(fold, config.no_group_answers))
    answers |= {value: groups.index(group) for value, group in merged_into.items() if group in groups}
    answers |= {fold(group): index for index, group in enumerate(groups)}
    return EstimatedColumn(
        name, groups, [sources[group] for group in groups], config.groups.reported.get(name), answers
    )
