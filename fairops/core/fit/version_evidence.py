"""The evidence that a version stores, as plain values."""

import math
from collections.abc import Collection

from fairops.criteria import Rate
from fairops.limits import LEAST_CELL
from fairops.results.common import Group
from fairops.results.versions import Trivial
from fairops.values import Value

TRIVIAL_WORDS: dict[Trivial, str] = {
    "accepts_everyone": "accepts everyone or nearly so",
    "accepts_all_seen": "accepts everyone whose outcome could be seen, so its equal TPR and FPR mean nothing",
    "accepts_no_one": "accepts no one or nearly so",
    "ignores_score": "gives everyone the same probability, or nearly so, whatever their score",
}


class GroupEvidence(Value):
    """What the rule does to one group of the people that it was fitted on."""

    group: Group
    people: float
    label_coverage: float  # the share of the group that has a label
    spoken_for: float  # the share of the group at scores where outcomes could be seen
    auc: float | None
    tpr: float | None
    fpr: float | None
    selection_rate: float | None  # None, like the other figures of a tiny group, once its people are purged
    intervals: dict[Rate, tuple[float, float]]
    change_from_single_threshold: dict[Rate, float]
    randomized_share: float | None
    selection_rate_of_all: float | None  # what a night should show: unlabelled people count, unless very few

    def without_figures(self) -> "GroupEvidence":
        """Return a copy with nothing about the group's decisions or outcomes."""
        return self.but(
            auc=None,
            tpr=None,
            fpr=None,
            selection_rate=None,
            randomized_share=None,
            selection_rate_of_all=None,
            intervals={},
            change_from_single_threshold={},
        )


class HeldOut(Value):
    """The loss and gaps of a rule fitted on half the people and measured on the rest, averaged over both ways.

    Halving makes the gaps err high.
    """

    expected_loss: float
    gaps: dict[Rate, float | None]


class Limit(Value):
    """The group whose parity costs the other groups most."""

    group: Group
    cost: float  # the loss per person that the other groups would save without this one


class Evidence(Value):
    """What the rule does to the people that it was fitted on, and what that says about new people."""

    expected_loss: float
    single_threshold_loss: float
    selection_rate: float
    impact_ratio: float | None  # the lowest group's selection rate over the reference's, or else the highest's
    randomized_share: float
    gaps: dict[Rate, float | None]
    gap_bounds: dict[Rate, float | None]  # the most that each gap can be in the population, at `confidence`
    confidence: float
    held_out: HeldOut | None
    trivial: Trivial | None
    limited_by: Limit | None
    groups: list[GroupEvidence]

    def without_figures_of(self, groups: Collection[int], equalized: Collection[Rate]) -> "Evidence":
        """Return a copy with nothing from which these groups' decisions or outcomes can be worked out.

        A gap that the rule holds within its tolerance stays. Totals keep only the digits that a few people cannot move.
        """
        people = max(sum(group.people for group in self.groups), 1)
        digits = max(int(math.log10(people / LEAST_CELL)), 1)
        return self.but(
            groups=[group.without_figures() if index in groups else group for index, group in enumerate(self.groups)],
            gaps={rate: gap if rate in equalized else None for rate, gap in self.gaps.items()},
            impact_ratio=None,
            held_out=None,
            expected_loss=round(self.expected_loss, digits),
            single_threshold_loss=round(self.single_threshold_loss, digits),
            selection_rate=round(self.selection_rate, digits),
            randomized_share=round(self.randomized_share, digits),
        )
