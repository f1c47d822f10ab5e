"""Withholds a search's figures so that none, and no difference between two rules, is about very few people.

Two rules that differ on one person give that person's group and outcome away. So rules are taken in order of
importance, and each is checked against all that are published before it. The audit's cell suppression then sees to it
that totals and larger groups do not give away what is withheld.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairops.core.alternatives.groups import EVERYONE, SearchGroups
from fairops.core.alternatives.rules import CLUSTERED, PEOPLE, CountedRule
from fairops.core.audit.disclosure import is_large, suppress
from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED, Floats, Mask
from fairops.core.independence import design_effect
from fairops.results.alternatives import WithheldKind

# How much of a group's figures is shown. Each level includes those before it.
NOTHING, DECISIONS, OUTCOMES, INTERVALS, HALVES = range(5)
_FIRST_WITHHELD: tuple[WithheldKind | None, ...] = ("decisions", "outcomes", "intervals", None, None)
_SLIGHT_PART = 0.05  # the largest share of a group's people that may be left out of its figures


@dataclass(frozen=True)
class Shown:
    """How much of one rule's figures may be shown."""

    levels: Sequence[int]  # for each group, and last for everyone

    @classmethod
    def in_full(cls, groups: SearchGroups) -> "Shown":
        """Return a value that withholds nothing."""
        return cls([HALVES] * len(groups.members))

    def allows(self, level: int, groups: Sequence[int]) -> bool:
        """Return whether all these groups may be shown at this level."""
        return all(self.levels[group] >= level for group in groups)

    def get_withheld(self, group: int) -> WithheldKind | None:
        """Return the first kind of figure that is withheld for a group."""
        return _FIRST_WITHHELD[self.levels[group]]


def find_left_out(rule: CountedRule) -> Mask:
    """Return a mask, by cell and label, of the people who are too few to be in any published figure.

    Those are whole cells, and a cell's few people without an outcome, whom the counts by label would single out.
    """
    sums = rule.sums.sum(axis=(1, 3, 4))
    left_out = np.zeros(sums.shape[:2], bool)
    left_out[~is_large(_count_independent(sums.sum(axis=1))[:, None])] = True
    left_out[:, UNLABELLED] |= ~is_large(_count_independent(sums[:, UNLABELLED])[:, None])
    return left_out


class Publisher:
    """Decides, rule by rule, what may be shown beside the rules that were published before."""

    def __init__(self, groups: SearchGroups, everyone: CountedRule, left_out: Mask) -> None:
        """Start with nothing published. The rules that follow must have none of the people who are `left_out`."""
        self._members = groups.members
        self._published: dict[CountedRule, Shown] = {}
        by_label = everyone.people.sum(axis=(2, 3))
        people, omitted = by_label.sum(axis=1), (by_label * left_out).sum(axis=1)
        self._people = (by_label * ~left_out).sum(axis=1)
        self._design_effects = design_effect(everyone.sums.sum(axis=(1, 2, 3, 4))[:, None])
        self._is_distorted = groups.members @ omitted > _SLIGHT_PART * (groups.members @ people)
        self._is_distorted[EVERYONE] = False
        self._is_one_cell = groups.members.sum(axis=1) == 1

    def choose_shown(self, rule: CountedRule) -> Shown:
        """Return how much of a rule may be shown."""
        single, several = self._members[self._is_one_cell], self._members[~self._is_one_cell]
        hidden_cells = ~single.any(axis=0)  # a cell with an unknown value is no group
        hidden_rows = np.zeros(len(several), bool)
        levels = np.zeros(len(self._members), int)
        sizes: list[Floats] = []
        for level, more_sizes in enumerate(self._list_sizes(rule), start=DECISIONS):
            inherited = self._find_inherited(rule, level)
            hidden_cells = hidden_cells | single[inherited[self._is_one_cell]].any(axis=0)
            hidden_rows = hidden_rows | inherited[~self._is_one_cell]
            sizes += more_sizes
            stacked = np.column_stack(sizes)
            hidden_cells, hidden_rows = suppress(several, stacked, self._people, hidden_cells, hidden_rows)
            levels[self._is_one_cell] += ~hidden_cells[single.argmax(axis=1)]
            levels[~self._is_one_cell] += ~hidden_rows
        return Shown(np.where(self._is_distorted, NOTHING, levels).tolist())

    def publish(self, rule: CountedRule, shown: Shown) -> None:
        """Have the rules that follow checked against this one. The first must be the rule in use."""
        self._published[rule] = shown

    def _find_inherited(self, rule: CountedRule, level: int) -> Mask:
        """Return a mask of the groups whose figures at this level would repeat some that an earlier rule withholds.

        Every rule repeats the outcomes of the rule in use, and all figures of a group that another decides alike.
        """
        inherited = np.zeros(len(self._members), bool)
        for position, (other, shown) in enumerate(self._published.items()):
            differs = self._count(np.abs(rule.sums - other.sums)) > 0
            is_repeated = (self._members @ differs == 0) | (position == 0)
            inherited |= is_repeated & (np.array(shown.levels) < level)
        return inherited

    def _list_sizes(self, rule: CountedRule) -> list[list[Floats]]:
        """Return, for each level from DECISIONS on, the numbers of people by cell that its figures describe."""
        sums = rule.sums
        labelled = sums[:, :, :UNLABELLED]
        # The net changes in each half, label and decision add up to at most the people on whom two rules differ, and
        # to exactly those for two cut-offs of one score. Those who are newly declined mirror the newly accepted.
        changes = [np.abs(sums - other.sums)[..., 1, :] for other in self._published]
        sides = (0, 1)
        decisions = [sums, *changes]
        outcomes = [
            *(sums[:, :, label] for label in (UNFAVORABLE, FAVORABLE)),
            *(labelled[..., own, :] for own in sides),
            *(change[:, :, :UNLABELLED] for change in changes),
        ]
        pairs = [part[..., in_use, own, :] for part in (sums, labelled) for in_use in sides for own in sides]
        changes_by_side = [
            part[..., in_use, :]
            for change in changes
            for part in (change, change[:, :, :UNLABELLED])
            for in_use in sides
        ]
        halves = [pair[:, half] for pair in pairs for half in sides]
        return [list(map(self._count, level)) for level in (decisions, outcomes, pairs + changes_by_side, halves)]

    def _count(self, sums: Floats) -> Floats:
        """Return the independent people in each cell, at their own design effect or the cell's, whichever is larger."""
        totals = sums.reshape(len(sums), -1, 2).sum(axis=1)
        # Subtracting sums of weights leaves crumbs where nobody differs.
        totals[totals[:, PEOPLE] < 1e-12 * self._people] = 0
        people: Floats = np.minimum(_count_independent(totals), totals[:, PEOPLE] / self._design_effects)
        return people


def _count_independent(totals: Floats) -> Floats:
    """Return the independent people behind each pair of sums."""
    people, clustered = totals[:, PEOPLE], totals[:, CLUSTERED]
    independent: Floats = np.divide(people**2, clustered, out=people.copy(), where=clustered > 0)
    return np.where(independent > 0, np.maximum(independent.round(4), 1e-4), 0.0)
