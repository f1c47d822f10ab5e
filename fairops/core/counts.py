"""People per group, label and score level: the only input of all the maths.

Scores are held as *signed score*: the score, negated where lower is better. Levels run best first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairops.core.groups import Grouping
from fairops.limits import LEAST_CELL
from fairops.values import digest_of

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]

# Places along a table's axis of labels. Only an audit has the last.
UNFAVORABLE, FAVORABLE, UNLABELLED, IMMATURE = range(4)


@dataclass(frozen=True)
class Levels:
    """One group's counts. A level is one exact score, or a bin from `best` to `worst`."""

    best: Floats
    worst: Floats
    favorable: Floats
    unfavorable: Floats
    unlabelled: Floats
    propensity_sum: Floats  # the sum of these people's probabilities of having their outcome seen
    inverse_propensity: Floats  # how many people one labelled person stands for in the fit; 0 leaves the level out

    @classmethod
    def of(cls, signed_score: Any, favorable: Any, unfavorable: Any, unlabelled: Any = 0.0) -> "Levels":
        """Exact levels from arrays in any order, adding up equal scores."""
        signed_score, *counts = (
            np.array(column, dtype=float)
            for column in np.broadcast_arrays(signed_score, favorable, unfavorable, unlabelled)
        )
        chance = counts[0] + counts[1]
        return cls(
            signed_score, signed_score, counts[0], counts[1], counts[2], chance, np.ones(len(signed_score))
        ).sorted()

    @classmethod
    def combined(cls, parts: Sequence["Levels"]) -> "Levels":
        columns = zip(*(part.columns() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns)).sorted()

    def __len__(self) -> int:
        return len(self.best)

    def columns(self) -> list[Floats]:
        return [getattr(self, field.name) for field in fields(self)]

    def take(self, which: Any) -> "Levels":
        return Levels(*(column[which] for column in self.columns()))

    def sorted(self) -> "Levels":
        """Best first, with levels that overlap joined, so that a threshold never splits one."""
        ordered = self.take(np.argsort(-self.best))
        return ordered.joined(ordered.best[1:] < np.minimum.accumulate(ordered.worst)[:-1])

    def joined(self, boundaries: NDArray[np.bool_]) -> "Levels":
        """Join neighbours, keeping only the marked boundaries between them."""
        if boundaries.all():
            return self
        starts = np.flatnonzero(np.r_[True, boundaries])
        counts = (self.favorable, self.unfavorable, self.unlabelled, self.propensity_sum)
        favorable, unfavorable, unlabelled, chance = (np.add.reduceat(column, starts) for column in counts)
        worst = np.minimum.reduceat(self.worst, starts)
        return Levels(
            self.best[starts], worst, favorable, unfavorable, unlabelled, chance, self.inverse_propensity[starts]
        )

    def mirrored(self) -> "Levels":
        """The same people where lower is better."""
        return replace(self, best=0.0 - self.worst, worst=0.0 - self.best).take(slice(None, None, -1))

    @property
    def labelled(self) -> Floats:
        return self.favorable + self.unfavorable

    @property
    def people(self) -> Floats:
        return self.labelled + self.unlabelled

    def reaching(self, signed_scores: Any) -> Indexes:
        """How many levels lie wholly at or above each signed score."""
        return np.searchsorted(-self.worst, -np.asarray(signed_scores, dtype=float), side="right")


@dataclass(frozen=True)
class Counts:
    grouping: Grouping
    levels: tuple[Levels, ...]
    higher_is_better: bool = True
    yes_no: bool = False
    design_effects: tuple[float, ...] | None = None  # by group: counted people for each independent one
    noise: float = 0.0  # the scale of the privacy noise on each count
    ungrouped: Levels | None = None  # people in no group, whom a group-blind rule decides too

    def design_effect(self, group: int) -> float:
        return self.design_effects[group] if self.design_effects else 1.0

    @property
    def small_groups(self) -> list[int]:
        """The groups whose figures would describe fewer people than may be published. Noisy ones describe nobody."""
        sizes = (levels.labelled.sum() / self.design_effect(group) for group, levels in enumerate(self.levels))
        return [] if self.noise else [group for group, size in enumerate(sizes) if 0 < size < LEAST_CELL]

    @property
    def has_small_group(self) -> bool:
        return bool(self.small_groups)

    @property
    def sign(self) -> float:
        """Turns a score into signed score, and back."""
        return 1.0 if self.higher_is_better else -1.0

    def with_levels(self, levels: Sequence[Levels]) -> "Counts":
        return replace(self, levels=tuple(levels))

    def oriented(self, higher_is_better: bool) -> "Counts":
        """From counts of plain scores to counts of signed score."""
        if higher_is_better:
            return self
        levels, ungrouped = tuple(each.mirrored() for each in self.levels), self.ungrouped and self.ungrouped.mirrored()
        return replace(self, levels=levels, ungrouped=ungrouped, higher_is_better=False)

    def pooled_under(self, size: float, labelled: bool = True) -> "Counts":
        """Groups with fewer people than `size`, as one group."""
        small = [
            index
            for index, levels in enumerate(self.levels)
            if (levels.labelled if labelled else levels.people).sum() < size
        ]
        if len(small) < 2:
            return self
        kept = [levels for index, levels in enumerate(self.levels) if index not in small]
        pool = Levels.combined([self.levels[index] for index in small])
        return replace(self, grouping=self.grouping.pooling(small), levels=(*kept, pool))

    @cached_property
    def digest(self) -> str:
        everyone = [*self.levels, *filter(None, [self.ungrouped])]
        facts = self.higher_is_better, self.yes_no, self.design_effects, self.noise, [*map(len, everyone)]
        total = sha256(digest_of(self.grouping.as_dict(), facts).encode())
        for levels in everyone:
            for column in levels.columns():
                # Adding zero turns -0.0 into 0.0.
                total.update((column + 0.0).astype("<f8").tobytes())
        return total.hexdigest()
