"""The correction that turns a person's probabilities into weights under which each group's counts come out right.

Weighting people by their probabilities p shrinks every gap. Regressing a count on p within places does not, and its
result is again a weighted count, with the weights

    h = p + H (p - the mean p of the person's place),    where  H W = D.

W is the sum of squares of p within places, and D = sum(diag(p) - p p') is what the probabilities leave in doubt. A
person's weights add up to 1, and can be negative. Certain probabilities have D = 0, and so are their own weights.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairops.core.counts import Floats, Mask

_ROUNDING = 1e-10  # of all people: a sum of squares under this is only the rounding of floats
# A group is not identified if more of it than this share is out of the correction's reach. Its rate would otherwise be
# off by more than that share of its gap.
_MOST_UNCORRECTED = 0.025
_SLIGHTLY_UNCORRECTED = 0.015


@dataclass(frozen=True)
class Correction:
    """The matrix H, and what it can do for each group."""

    matrix: Floats
    sizes: Floats  # each group's sum of probabilities
    doubt: Floats  # D
    within: Floats  # W
    estimated_share: float  # of people who did not report their group, and to whom the correction applies

    @classmethod
    def solve(cls, sizes: Floats, products: Floats, within_places: Floats, estimated_share: float) -> "Correction":
        """Return the correction for the sums of p p' over everyone and within places, each given off the diagonal."""
        doubt, within = _fill_diagonal(-products), _fill_diagonal(within_places)
        values, vectors = np.linalg.eigh(within)
        usable = values > _ROUNDING * sizes.sum()
        matrix = doubt @ (vectors[:, usable] / values[usable]) @ vectors[:, usable].T
        # Sums of floats differ in their last digits from run to run, and a repeated fit must give the same version.
        return cls(matrix.round(8), sizes, doubt, within, estimated_share)

    @property
    def is_certain(self) -> bool:
        """Whether everyone's group is known for certain."""
        return not (self.estimated_share and self.doubt.any())

    def find_identified(self, members: Floats) -> Mask:
        """Return whether each group can be estimated at all. `members` says which combinations each adds up."""
        identified: Mask = members @ self._count_uncorrected(self.matrix) < _MOST_UNCORRECTED * (members @ self.sizes)
        return identified | (not self.estimated_share)

    def find_certain(self, members: Floats) -> Mask:
        """Return whether it is known for certain who is in each group."""
        certain: Mask = self.estimated_share * members @ np.diag(self.doubt) == 0
        return certain

    def choose_for_part(self, whole: "Correction") -> "Correction":
        """Return this correction of a part of an audit, with the whole audit's matrix if that serves the part well.

        It does not serve a part whose places differ from the others in who lives there, as a branch's do.
        """
        serves = np.all(self._count_uncorrected(whole.matrix) <= _SLIGHTLY_UNCORRECTED * self.sizes)
        return replace(self, matrix=whole.matrix) if serves else self

    def _count_uncorrected(self, matrix: Floats) -> Floats:
        """Return how many of each group's people a matrix leaves mixed up with other groups."""
        people: Floats = self.estimated_share * np.abs(self.doubt - matrix @ self.within).sum(axis=1) / 2
        return people


def _fill_diagonal(matrix: Floats) -> Floats:
    """Return the matrix with the diagonal that makes each row add up to zero, as it must where p adds up to 1."""
    filled: Floats = matrix - np.diag(matrix.sum(axis=1))
    return filled
