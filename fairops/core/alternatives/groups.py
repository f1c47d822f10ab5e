"""The groups that a search reports on, which are those of an audit's tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairops.core.audit.impact import Proportion, can_be_reference
from fairops.core.audit.sample import Breakdown
from fairops.core.audit.tables import RatioSettings, is_named_reference, is_stated_group
from fairops.core.counts import Floats
from fairops.core.estimation.counts import EstimatedCounts
from fairops.core.estimation.groups import TableGroups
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
    # Only where groups are estimated:
    mixing: Floats | None = None  # as in EstimatedCounts, with a last group for the people without probabilities
    estimated: frozenset[int] = frozenset()  # the groups whose people are not known for certain
    unmeasurable: frozenset[int] = frozenset()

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

    def with_estimated(
        self, tables: Sequence[TableGroups], counts: EstimatedCounts, settings: RatioSettings
    ) -> "SearchGroups":
        """Return these groups and the estimated ones. `counts` are by cell.

        Each cell becomes one for each combination of estimated groups, and one more for people without probabilities.
        """
        split = counts.people.shape[-1] + 1
        kept = len(self.names) if any(self.names) else 0  # a table by no column only stood in for the estimated ones
        names, sizes, effects = self.names[:kept], self.sizes[:kept], self.design_effects[:kept]
        members = list(np.repeat(self.members[:kept], split, axis=1))
        all_tables = list(self.tables) if kept else []
        estimated, unmeasurable = set(), set()
        for table in tables:
            own = table.add_up(counts)
            indexes, compared, named = [], [], None
            for row in table.rows:
                if (reason := row.judge(own, 1.0)) == "nobody":
                    continue
                index, size = len(names), float(own.weighted[row.stated, row.estimated])
                independent = 0.0 if reason else own.count_independent(row.mark(own))
                names.append(row.group)
                sizes.append(size)
                effects.append(size / independent if independent else math.inf)
                members.append(np.outer(table.cells[row.stated], np.r_[table.combinations[row.estimated], 0]).ravel())
                indexes.append(index)
                if not row.is_certain:
                    estimated.add(index)
                if reason:
                    unmeasurable.add(index)
                    continue
                if is_named_reference(row.group, settings) and independent >= LEAST_CELL:
                    named = index
                is_large = can_be_reference(Proportion.of(0, size, effects[index]), float(counts.everyone.sum()))
                if named == index or (is_large and is_stated_group(row.group, settings)):
                    compared.append(index)
            all_tables.append(GroupTable(indexes, compared, named))
        members.append(np.ones(self.members.shape[1] * split))
        mixing = np.pad(counts.mixing, ((0, 0), (0, 1), (0, 1)))
        return SearchGroups(
            names, np.array(members), sizes, effects, all_tables, mixing, frozenset(estimated), frozenset(unmeasurable)
        )
