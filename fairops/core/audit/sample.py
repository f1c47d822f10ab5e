"""What an audit knows of one group, and how groups add up to the groups of fewer columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from fairops.core.bounds import CONFIDENCE, Interval, compute_wilson_intervals
from fairops.core.counts import UNLABELLED, Counts, Floats, Levels
from fairops.core.groups import Group, Grouping
from fairops.core.independence import design_effect
from fairops.results.audit import FigureKind, Labels

DECLINED, ACCEPTED, HELD = range(3)
ERROR = 1 - CONFIDENCE
# Stands for a missing protected value, so that a person of unknown race still counts under their sex.
UNKNOWN = "\0"


@dataclass(frozen=True)
class Sample:
    decisions: Floats  # people by label and decision
    bands: Floats  # people by band of signed score, rising, and label
    predicted: Floats  # by band: the labelled people's scores added up, where scores are probabilities
    above_median: float
    levels: Levels
    cluster_sums: Floats  # see core/independence.py

    @classmethod
    def total(cls, parts: Sequence["Sample"]) -> "Sample":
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
            nobody = Levels.of([], [], [])
            return Sample(0 * self.decisions, 0 * self.bands, 0 * self.predicted, 0.0, nobody, 0 * self.cluster_sums)
        if "outcomes" not in figures:
            return self
        unlabelled = np.eye(4)[UNLABELLED]
        none = 0 * self.levels.favorable
        return replace(
            self,
            decisions=np.outer(unlabelled, self.decisions.sum(axis=0)),
            bands=np.outer(self.bands.sum(axis=1), unlabelled),
            predicted=0 * self.predicted,
            levels=replace(self.levels, favorable=none, unfavorable=none, unlabelled=self.levels.people),
        )


@dataclass(frozen=True)
class Breakdown:
    """Everyone, by some of the protected columns. The lists run side by side, with an item for each group."""

    by: list[str]
    groups: list[Group]
    samples: list[Sample]
    members: list[list[int]]  # the cells that a group adds up
    sizes: list[float]
    withheld: Sequence[Sequence[FigureKind]]  # the kinds of figure that are not to be shown
    unknown: float
    left_out: Sequence[float]  # people of the size who are in no figure

    @classmethod
    def of(cls, by: Sequence[str], groups: Sequence[Group], samples: Sequence[Sample]) -> "Breakdown":
        members: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for cell, group in enumerate(groups):
            members[tuple(group[column] for column in by)].append(cell)
        known = sorted((values for values in members if UNKNOWN not in values), key=_reading_order)
        totals = [Sample.total([samples[cell] for cell in members[values]]) for values in known]
        return cls(
            list(by),
            [dict(zip(by, values, strict=True)) for values in known],
            totals,
            [members[values] for values in known],
            [total.people for total in totals],
            [() for _ in known],
            sum(samples[cell].people for values, cells in members.items() if UNKNOWN in values for cell in cells),
            [0.0 for _ in known],
        )

    @cached_property
    def people(self) -> float:
        return self.unknown + sum(self.sizes)

    def is_small(self, index: int) -> bool:
        """Return whether a group is under 2% of everyone, in exact arithmetic."""
        return 50 * Fraction(str(headcount(self.sizes[index]))) < Fraction(str(headcount(self.people)))

    def without_withheld(self) -> "Breakdown":
        return replace(
            self, samples=[each.without(kinds) for each, kinds in zip(self.samples, self.withheld, strict=True)]
        )


@dataclass(frozen=True)
class LabelStatus:
    """What the audit's outcomes can be used for."""

    labels: Labels
    accepted_are_seen: bool = False  # with partial labels: whether they speak for the audited acceptances


def share_interval(part: float, whole: float, effect: float, error: float = ERROR) -> Interval | None:
    """Return the interval of a share of counted people, of whom `effect` are one independent person."""
    return (
        compute_wilson_intervals(np.array([part / effect]), np.array([whole / effect]), error)[0] if whole > 0 else None
    )


def of_groups(counts: Counts, groups: Sequence[Group]) -> Counts:
    """The counts of some of the groups only."""
    grouping = Grouping(columns=counts.grouping.columns, merge={}, groups=list(groups), pooled=[])
    places = [counts.grouping.groups.index(group) for group in groups]
    levels, effects = tuple(counts.levels[at] for at in places), tuple(map(counts.design_effect, places))
    return replace(counts, grouping=grouping, levels=levels, design_effects=effects)


def headcount(people: float) -> int | float:
    """A whole number wherever weights allow it, without the dust of adding floats."""
    rounded = float(people if float(people).is_integer() else f"{people:.13g}")
    return int(rounded) if rounded.is_integer() else rounded


def _reading_order(values: tuple[str, ...]) -> list[str]:
    """Alphabetical, with 9 before 10."""
    return [re.sub(r"\d+", lambda number: number[0].zfill(20), value.casefold()) for value in values]
