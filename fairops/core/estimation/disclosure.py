"""Withholds an estimated group's figures where they would describe very few people.

An estimate is usually a blend of many people. But where a few people reported a rare group, or their probabilities are
nearly certain, it is as revealing as a count. So a group is judged by the sum of its probabilities.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairops.core.audit.disclosure import is_large
from fairops.core.audit.sample import ACCEPTED, DECLINED, HELD
from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED, Floats, Mask
from fairops.core.estimation.counts import EstimatedCounts
from fairops.core.estimation.groups import Row, TableGroups
from fairops.results.audit import FigureKind


@dataclass(frozen=True)
class Hidden:
    """For each of a table's estimated groups, whether its decisions are withheld, and whether its outcomes are."""

    decisions: Mask
    outcomes: Mask

    @classmethod
    def nothing(cls, groups: TableGroups) -> "Hidden":
        """Return a value that withholds nothing."""
        return cls(*np.zeros((2, len(groups.combinations)), bool))

    @classmethod
    def everything(cls, groups: TableGroups) -> "Hidden":
        """Return a value that withholds everything."""
        return cls(*np.ones((2, len(groups.combinations)), bool))

    @classmethod
    def choose(cls, groups: TableGroups, people: Floats) -> "Hidden":
        """Return what to withhold, given independent people by any parts of the table, label, decision and group.

        The last group is the people of `with_unknown`.
        """
        decisions, outcomes = list_sizes(people)
        hidden = hide_small_groups(groups, decisions, cls.nothing(groups).decisions)
        return cls(hidden, hide_small_groups(groups, outcomes, hidden))

    def add(self, other: "Hidden") -> "Hidden":
        """Return a value that withholds whatever either does."""
        return Hidden(self.decisions | other.decisions, self.outcomes | other.outcomes)

    def get_kinds(self, row: Row) -> list[FigureKind]:
        """Return the kinds of figure that a row withholds. "decisions" stands for all kinds."""
        if self.decisions[row.estimated]:
            return ["decisions"]
        return ["outcomes"] if self.outcomes[row.estimated] else []


def count_unknown(counts: EstimatedCounts) -> Floats:
    """Return the people who have no probabilities, by the counts' keys."""
    unknown: Floats = counts.everyone - counts.weighted.sum(axis=-1)
    return np.where(np.abs(unknown) > 1e-9 * np.abs(counts.everyone), unknown, 0.0)


def with_unknown(counts: EstimatedCounts) -> Floats:
    """Return the sums of the probabilities, with a last group for the people who have none."""
    return np.concatenate([counts.weighted, count_unknown(counts)[..., None]], axis=-1)


def blend_in_unknown(counts: EstimatedCounts, design_effect: float) -> EstimatedCounts:
    """Return the counts as if the people who have no probabilities were known to be of the largest group."""
    groups = counts.weighted.shape[-1]
    is_largest = np.eye(groups)[counts.weighted.reshape(-1, groups).sum(axis=0).argmax()]
    added = count_unknown(counts)[..., None] * is_largest
    products = counts.products + design_effect * added[..., None] * is_largest
    return replace(counts, weighted=counts.weighted + added, people=counts.people + added, products=products)


def list_sizes(people: Floats) -> tuple[Floats, Floats]:
    """Return the sizes that figures on decisions describe, and those that figures on outcomes do too.

    `people` is by any keys, and then by label, decision and group.
    """
    by_label = people[..., :HELD, :].sum(axis=-2)
    by_decision = people[..., :UNLABELLED, :, :].sum(axis=-3)
    decisions = [people.sum(axis=(-3, -2)), by_label.sum(axis=-2)]
    outcomes = [by_label[..., label, :] for label in (UNFAVORABLE, FAVORABLE)]
    outcomes += [by_decision[..., decision, :] for decision in (DECLINED, ACCEPTED)]
    return np.array(decisions), np.array(decisions + outcomes)


def hide_small_groups(groups: TableGroups, sizes: Floats, hidden: Mask) -> Mask:
    """Return a mask of the groups that are `hidden` already or have a small size anywhere.

    The last axis of `sizes` is as `with_unknown` gives it. Everyone's total is known, so the next smallest groups
    follow until all who are not shown are nowhere small together. A group is hidden in all parts or in none, since
    its total less the parts that are shown would give away the rest.
    """
    *others, unknown = sizes.reshape(-1, sizes.shape[-1]).T
    by_group = np.array(others)
    hidden = hidden | ~is_large(by_group)
    if hidden.any() and groups.estimated_columns > 1:
        return np.ones_like(hidden)  # the tables of each column alone would give away a single combination
    for group in np.argsort(by_group.sum(axis=1)):
        if not is_large(by_group[hidden].sum(axis=0) + unknown):
            hidden[group] = True
    return hidden
