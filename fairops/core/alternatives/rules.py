"""The rules that a search compares, each counted against the rule in use on the same people."""

from dataclasses import dataclass, replace

import numpy as np

from fairops.core.alternatives.cutoffs import Cutoffs
from fairops.core.audit.sample import ACCEPTED, DECLINED
from fairops.core.counts import Floats

CHOOSING, HELD_OUT = range(2)  # the two halves of the people
PEOPLE, CLUSTERED = range(2)  # the two sums of core/independence.py
# Where groups are estimated, those two are under the corrected weights, and the last axis goes on: with the same two
# under the probabilities themselves, and then with the products of EstimatedCounts for each group.
WEIGHTED, PRODUCTS = slice(2, 4), slice(4, None)
_RATE_TOLERANCE = 0.01
_RELATIVE_RATE_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class CountedRule:
    """A rule for everyone, and whom it accepts. A cell is one combination of protected values."""

    score: str | None
    threshold: float | None
    higher_is_better: bool | None
    sums: Floats  # by cell, half, label, decision of the rule in use, own decision, and then the two sums

    @property
    def people(self) -> Floats:
        """People by cell, label, decision of the rule in use, and own decision."""
        people: Floats = self.sums[..., PEOPLE].sum(axis=1)
        return people

    @property
    def selection_rate(self) -> float:
        return float(self.people[..., ACCEPTED].sum() / self.people.sum())

    @property
    def extra_selection_rate(self) -> float:
        """The share of people that it accepts beyond the rule in use."""
        return self.selection_rate - self.as_rule_in_use().selection_rate

    @property
    def matches_rate(self) -> bool:
        """Whether it accepts about as many people as the rule in use."""
        rate = self.as_rule_in_use().selection_rate
        return abs(self.extra_selection_rate) <= min(_RATE_TOLERANCE, _RELATIVE_RATE_TOLERANCE * min(rate, 1 - rate))

    def as_rule_in_use(self) -> "CountedRule":
        """Return the rule in use on the same people."""
        return CountedRule(None, None, None, _keep_decisions(self.sums.sum(axis=-2)))

    def as_probable(self) -> "CountedRule":
        """Return the rule with each cell's two sums as the probabilities give them, which are never negative."""
        return replace(self, sums=self.sums[..., WEIGHTED]) if self.sums.shape[-1] > 2 else self

    def on_half(self, half: int) -> "CountedRule":
        """Return the rule on one half of the people."""
        return replace(self, sums=self.sums[:, [half]])


@dataclass(frozen=True)
class CountedScore:
    """A candidate score, counted at each of its cut-offs."""

    name: str
    rules: list[CountedRule]
    matched: CountedRule  # the one of them that is nearest to the selection rate in use
    unscored: Floats  # people by cell

    @classmethod
    def of(cls, name: str, cutoffs: Cutoffs, bands: Floats) -> "CountedScore":
        """Build a score's rules from its sums by band, cell, half, label and decision of the rule in use.

        Band 0 has the people without this score, who keep the decision of the rule in use. The others rise.
        """
        unscored = _keep_decisions(bands[0])
        rules = {}
        for index, edge in enumerate(cutoffs.edges):
            decided = np.stack([bands[1 : index + 2].sum(axis=0), bands[index + 2 :].sum(axis=0)], axis=-2)
            # Adding 0.0 turns -0.0 into 0.0.
            rules[edge] = CountedRule(name, cutoffs.sign * edge + 0.0, cutoffs.sign > 0, decided + unscored)
        # Rounded, so that the last digits of a sum of weights do not settle a tie.
        nearest = min(
            [*cutoffs.for_matching, *cutoffs.searched],
            key=lambda edge: round(abs(rules[edge].extra_selection_rate), 12),
        )
        tried = [rules[edge] for edge in sorted({*cutoffs.searched, nearest})]
        return cls(name, tried, rules[nearest], bands[0, ..., PEOPLE].sum(axis=(1, 2, 3)))


def _keep_decisions(sums: Floats) -> Floats:
    """Return the sums with an axis for a rule's own decision, which is that of the rule in use."""
    paired = np.zeros((*sums.shape[:-1], 2, sums.shape[-1]))
    for decision in (DECLINED, ACCEPTED):
        paired[..., decision, decision, :] = sums[..., decision, :]
    return paired
