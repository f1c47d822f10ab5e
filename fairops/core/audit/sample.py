"""The counts that an audit has of each group, and their sums over fewer protected columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from fairops.core.bounds import CONFIDENCE, Interval, compute_wilson_interval
from fairops.core.counts import UNLABELLED, Counts, Floats, Levels
from fairops.core.groups import Grouping
from fairops.core.independence import design_effect
from fairops.results.audit import FigureKind, Labels
from fairops.results.common import Group, Spelled

DECLINED, ACCEPTED, HELD = range(3)
DECISION_NAMES = ("declined", "accepted", "held")
LABEL_NAMES = ("unfavorable", "favorable", "unlabelled", "immature")
ERROR = 1 - CONFIDENCE  # the probability that an interval misses
# Stands for a missing protected value, so that a person of unknown race still counts under their sex.
UNKNOWN = "\0"


@dataclass(frozen=True)
class Sample:
    """All the counts that an audit has of one group."""

    decisions: Floats  # people by label and decision
    bands: Floats  # people by band of signed score, rising, and label
    predicted: Floats  # by band: the labelled people's scores added up, where scores are probabilities
    above_median: float  # people who score better than everyone's median
    levels: Levels
    cluster_sums: Floats  # see core/independence.py

    @classmethod
    def total(cls, parts: Sequence["Sample"]) -> "Sample":
        """Return the sum of several groups' samples."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.sum([part.decisions for part in parts], axis=0),
            np.sum([part.bands for part in parts], axis=0),
            np.sum([part.predicted for part in parts], axis=0),
            sum(part.above_median for part in parts),
            Levels.combine([part.levels for part in parts]),
            np.sum([part.cluster_sums for part in parts], axis=0),
        )

    @property
    def people(self) -> float:
        return float(self.decisions.sum())

    @cached_property
    def design_effect(self) -> float:
        return float(design_effect(self.cluster_sums))

    def without(self, figures: Collection[FigureKind]) -> "Sample":
        """Return the sample with nothing left in it from which these kinds of figure could be made."""
        if "decisions" in figures:
            no_levels = Levels.of([], [], [])
            return Sample(0 * self.decisions, 0 * self.bands, 0 * self.predicted, 0.0, no_levels, 0 * self.cluster_sums)
        if "outcomes" not in figures:
            return self
        # Everyone stays, but is counted as unlabelled.
        unlabelled = np.eye(4)[UNLABELLED]
        zeros = 0 * self.levels.favorable
        return replace(
            self,
            decisions=np.outer(unlabelled, self.decisions.sum(axis=0)),
            bands=np.outer(self.bands.sum(axis=1), unlabelled),
            predicted=0 * self.predicted,
            levels=replace(self.levels, favorable=zeros, unfavorable=zeros, unlabelled=self.levels.people),
        )


@dataclass(frozen=True)
class Breakdown:
    """Everyone, grouped by some of the protected columns. The lists are parallel, with an item for each group.

    A cell is one combination of all the protected columns, so each of these groups is a sum of cells.
    """

    by: list[str]
    groups: list[Group]
    samples: list[Sample]
    members: list[list[int]]  # the cells that a group adds up
    sizes: list[float]
    withheld: Sequence[Sequence[FigureKind]]  # the kinds of figure that are not to be shown
    unknown: float  # people who are in no group, since they lack a value in one of the columns
    left_out: Sequence[float]  # people who count towards a group's size, but are in none of its figures

    @classmethod
    def of(cls, by: Sequence[str], groups: Sequence[Group], samples: Sequence[Sample]) -> "Breakdown":
        """Return the breakdown by the columns `by`, with nothing withheld. `groups` and `samples` are the cells."""
        members: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for cell, group in enumerate(groups):
            members[tuple(group[column] for column in by)].append(cell)
        known = sorted((values for values in members if UNKNOWN not in values), key=make_natural_sort_key)
        totals = [Sample.total([samples[cell] for cell in members[values]]) for values in known]
        unknown_cells = [cell for values, cells in members.items() if UNKNOWN in values for cell in cells]
        return cls(
            by=list(by),
            groups=[dict(zip(by, values, strict=True)) for values in known],
            samples=totals,
            members=[members[values] for values in known],
            sizes=[total.people for total in totals],
            withheld=[() for _ in known],
            unknown=sum(samples[cell].people for cell in unknown_cells),
            left_out=[0.0 for _ in known],
        )

    @cached_property
    def people(self) -> float:
        return self.unknown + sum(self.sizes)

    def is_small(self, index: int) -> bool:
        """Return whether a group is under 2% of everyone, in exact arithmetic."""
        return 50 * Fraction(str(as_headcount(self.sizes[index]))) < Fraction(str(as_headcount(self.people)))

    def without_withheld(self) -> "Breakdown":
        """Return a copy whose samples hold nothing from which a withheld figure could be made."""
        return replace(
            self, samples=[each.without(kinds) for each, kinds in zip(self.samples, self.withheld, strict=True)]
        )


@dataclass(frozen=True)
class LabelStatus:
    """What the audit's outcomes can be used for."""

    labels: Labels
    accepted_are_seen: bool = False  # with partial labels: whether they speak for the audited acceptances


def compute_share_interval(part: float, whole: float, design_effect: float, error: float = ERROR) -> Interval | None:
    """Return the Wilson interval of a share, allowing for the design effect, or None if there are no people."""
    if whole > 0:
        return compute_wilson_interval(part / design_effect, whole / design_effect, error)
    return None


def select_groups(counts: Counts, groups: Sequence[Group]) -> Counts:
    """Return the counts of these groups only, in this order."""
    grouping = Grouping(columns=counts.grouping.columns, merge={}, groups=list(groups), pooled=[])
    indexes = [counts.grouping.groups.index(group) for group in groups]
    levels = tuple(counts.levels[index] for index in indexes)
    design_effects = tuple(counts.design_effect(index) for index in indexes)
    return replace(counts, grouping=grouping, levels=levels, design_effects=design_effects)


def replace_unknowns(group: Group) -> Spelled:
    """Return a group with None for each unknown value."""
    return {column: None if value == UNKNOWN else value for column, value in group.items()}


def as_headcount(people: float) -> int | float:
    """Return a sum of weights without the rounding error of adding floats, and as an int if it is whole."""
    rounded = float(people if float(people).is_integer() else f"{people:.13g}")
    return int(rounded) if rounded.is_integer() else rounded


def make_natural_sort_key(values: Sequence[str]) -> list[str]:
    """Return a key that sorts groups alphabetically, with 9 before 10."""
    return [re.sub(r"\d+", lambda number: number[0].zfill(20), value.casefold()) for value in values]
