"""The groups that a search reports on, which are those of an audit's tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairops.core.audit.impact import Proportion, can_be_reference
from fairops.core.audit.sample import Breakdown
from fairops.core.audit.tables import RatioSettings, is_named_reference, is_stated_group
from fairops.core.counts import Floats
from fairops.limits import LEAST_CELL
from fairops.results.common import Group

EVERYONE = -1  # the last row of `members`


@dataclass(frozen=True)
class GroupTable:
    """The groups of one protected column, or of all columns combined, as indexes into `SearchGroups.names`."""

    groups: list[int]
    compared: list[int]  # those that name a real group, and are large enough to steer the search
    named_reference: int | None


@dataclass(frozen=True)
class SearchGroups:
    """The groups of every table, each a sum of cells."""

    names: list[Group]
    members: Floats  # by group and cell, 1 where the group includes the cell; a last row is everyone
    sizes: list[float]
    design_effects: list[float]
    tables: list[GroupTable]

    @classmethod
    def of(cls, breakdowns: Sequence[Breakdown], cells: int, settings: RatioSettings) -> "SearchGroups":
        """Return the groups of an audit's breakdowns."""
        names: list[Group] = []
        effects = []
        tables = []
        members = np.zeros((sum(len(each.groups) for each in breakdowns) + 1, cells))
        members[EVERYONE] = 1
        for breakdown in breakdowns:
            indexes, compared, named = [], [], None
            for group, sample, own_cells in zip(breakdown.groups, breakdown.samples, breakdown.members, strict=True):
                index = len(names)
                names.append(group)
                effects.append(sample.design_effect)
                members[index, own_cells] = 1
                indexes.append(index)
                size = Proportion.of(0, sample.people, sample.design_effect)
                if is_named_reference(group, settings) and size.independent_people >= LEAST_CELL:
                    named = index
                is_large = can_be_reference(size, sum(breakdown.sizes))
                if named == index or (is_large and is_stated_group(group, settings)):
                    compared.append(index)
            tables.append(GroupTable(indexes, compared, named))
        return cls(names, members, [size for each in breakdowns for size in each.sizes], effects, tables)
