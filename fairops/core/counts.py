"""The number of people in each group, with each label, at each score. All the maths takes this as its only input.

Scores are held as *signed scores*: the score, negated where lower is better, so that higher is always better.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from hashlib import sha256

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairops.core.groups import Grouping
from fairops.limits import LEAST_CELL
from fairops.values import compute_digest

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

# Indexes along the label axis of an array of counts. Only an audit's arrays have IMMATURE.
UNFAVORABLE, FAVORABLE, UNLABELLED, IMMATURE = range(4)


@dataclass(frozen=True)
class Levels:
    """One group's counts, as parallel arrays with one entry for each level, best first.

    A level is one exact signed score, or a bin of them from `best` down to `worst`.
    """

    best: Floats
    worst: Floats
    favorable: Floats
    unfavorable: Floats
    unlabelled: Floats
    propensity_sum: Floats  # the sum of these people's probabilities of having their outcome seen
    inverse_propensity: Floats  # how many people one labelled person stands for in the fit; 0 leaves the level out

    @classmethod
    def of(
        cls, signed_score: ArrayLike, favorable: ArrayLike, unfavorable: ArrayLike, unlabelled: ArrayLike = 0.0
    ) -> "Levels":
        """Build levels of exact scores from arrays in any order, adding up the people with equal scores."""
        columns = np.broadcast_arrays(signed_score, favorable, unfavorable, unlabelled)
        scores, favorable_people, unfavorable_people, unlabelled_people = (
            np.array(column, dtype=float) for column in columns
        )
        return cls(
            best=scores,
            worst=scores,
            favorable=favorable_people,
            unfavorable=unfavorable_people,
            unlabelled=unlabelled_people,
            propensity_sum=favorable_people + unfavorable_people,
            inverse_propensity=np.ones(len(scores)),
        ).sort_and_join()

    @classmethod
    def combine(cls, parts: Sequence["Levels"]) -> "Levels":
        """Add up several sets of levels into one, joining the levels that overlap."""
        columns = zip(*(part.columns() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns)).sort_and_join()

    def __len__(self) -> int:
        return len(self.best)

    def columns(self) -> list[Floats]:
        """Return every array, in the order of the fields."""
        return [getattr(self, field.name) for field in fields(self)]

    def take(self, which: Indexes | Mask | slice) -> "Levels":
        """Return the levels that `which` selects, as it would from a numpy array."""
        return Levels(*(column[which] for column in self.columns()))

    def sort_and_join(self) -> "Levels":
        """Return the levels best first, with those that overlap joined, so that a threshold never splits one."""
        ordered = self.take(np.argsort(-self.best))
        is_below_all_earlier = ordered.best[1:] < np.minimum.accumulate(ordered.worst)[:-1]
        return ordered.join_neighbours(is_below_all_earlier)

    def join_neighbours(self, boundaries: Mask) -> "Levels":
        """Return the levels with neighbours joined, except where `boundaries` is true.

        `boundaries[i]` is the boundary between levels i and i + 1. A joined level takes the inverse propensity of its
        first part.
        """
        if boundaries.all():
            return self
        starts = np.flatnonzero(np.r_[True, boundaries])
        return Levels(
            best=self.best[starts],
            worst=np.minimum.reduceat(self.worst, starts),
            favorable=np.add.reduceat(self.favorable, starts),
            unfavorable=np.add.reduceat(self.unfavorable, starts),
            unlabelled=np.add.reduceat(self.unlabelled, starts),
            propensity_sum=np.add.reduceat(self.propensity_sum, starts),
            inverse_propensity=self.inverse_propensity[starts],
        )

    def mirror(self) -> "Levels":
        """Return the same people with every score negated, again best first."""
        # Subtracting from zero, unlike negating, never gives -0.0.
        return replace(self, best=0.0 - self.worst, worst=0.0 - self.best).take(slice(None, None, -1))

    @property
    def labelled(self) -> Floats:
        return self.favorable + self.unfavorable

    @property
    def people(self) -> Floats:
        return self.labelled + self.unlabelled

    def count_reaching(self, signed_scores: ArrayLike) -> Indexes:
        """Return how many levels lie wholly at or above each signed score."""
        return np.searchsorted(-self.worst, -np.asarray(signed_scores, dtype=float), side="right")


@dataclass(frozen=True)
class Counts:
    """The levels of every group, in the order of `grouping.groups`, and what is needed to interpret them."""

    grouping: Grouping
    levels: tuple[Levels, ...]
    higher_is_better: bool = True
    yes_no: bool = False  # whether the score is a yes/no prediction
    design_effects: tuple[float, ...] | None = None  # by group: counted people for each independent one
    noise: float = 0.0  # the scale of the privacy noise on each count
    ungrouped: Levels | None = None  # people in no group, whom a group-blind rule decides too

    def design_effect(self, group: int) -> float:
        """Return how many of this group's counted people are worth one independent person."""
        return self.design_effects[group] if self.design_effects else 1.0

    @property
    def all_levels(self) -> list[Levels]:
        """Each group's levels, and then those of the people in no group, if there are any."""
        return [*self.levels, self.ungrouped] if self.ungrouped else list(self.levels)

    @property
    def small_groups(self) -> list[int]:
        """The indexes of the groups whose figures would describe fewer people than may be published.

        Counts with privacy noise describe nobody, so they have no such groups.
        """
        if self.noise:
            return []
        sizes = (levels.labelled.sum() / self.design_effect(group) for group, levels in enumerate(self.levels))
        return [group for group, size in enumerate(sizes) if 0 < size < LEAST_CELL]

    @property
    def has_small_group(self) -> bool:
        return bool(self.small_groups)

    @property
    def sign(self) -> float:
        """The factor, 1 or -1, that turns a score into a signed score, and back."""
        return 1.0 if self.higher_is_better else -1.0

    def with_levels(self, levels: Sequence[Levels]) -> "Counts":
        """Return a copy with other levels for the groups."""
        return replace(self, levels=tuple(levels))

    def with_direction(self, higher_is_better: bool) -> "Counts":
        """Convert counts of plain scores to counts of signed scores."""
        if higher_is_better:
            return self
        levels = tuple(each.mirror() for each in self.levels)
        ungrouped = self.ungrouped
        if ungrouped:
            ungrouped = ungrouped.mirror()
        return replace(self, levels=levels, ungrouped=ungrouped, higher_is_better=False)

    def pool_small_groups(self, size: float, labelled: bool = True) -> "Counts":
        """Return the counts with all groups of fewer than `size` people joined into one last group.

        With `labelled`, only labelled people count towards the size. A single small group stays as it is.
        """
        people = [levels.labelled if labelled else levels.people for levels in self.levels]
        small = [index for index, by_level in enumerate(people) if by_level.sum() < size]
        if len(small) < 2:
            return self
        kept = [levels for index, levels in enumerate(self.levels) if index not in small]
        pool = Levels.combine([self.levels[index] for index in small])
        return replace(self, grouping=self.grouping.with_pool(small), levels=(*kept, pool))

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of everything in the counts, in hexadecimal."""
        sizes = [len(levels) for levels in self.all_levels]
        facts = (self.higher_is_better, self.yes_no, self.design_effects, self.noise, sizes)
        total = sha256(compute_digest(self.grouping.as_dict(), facts).encode())
        for levels in self.all_levels:
            for column in levels.columns():
                # Adding zero turns -0.0 into 0.0.
                total.update((column + 0.0).astype("<f8").tobytes())
        return total.hexdigest()
