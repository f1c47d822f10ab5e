"""The derived predictor of Hardt, Price and Srebro: for each group, a step function from score to probability."""

from fairops.core.groups import Grouping
from fairops.results.common import Group
from fairops.values import Value


class Step(Value):
    """The probability of acceptance for scores that reach a threshold, and reach no earlier step's."""

    threshold: float
    probability: float


class Band(Value):
    """A range of scores that share one probability. `threshold` is inside the band, `until` is not."""

    threshold: float | None  # the band's worst score; None if it has no limit on that side
    until: float | None  # where the next better band starts; None for the best band
    probability: float


class Rule(Value):
    """A step function from score to probability of acceptance.

    Steps run from the best score down. The first whose threshold the score reaches applies, or else `otherwise`.
    """

    steps: list[Step]
    otherwise: float

    def find_probability(self, score: float, higher_is_better: bool) -> float:
        """Return the probability of acceptance at one finite score."""
        for step in self.steps:
            if score >= step.threshold if higher_is_better else score <= step.threshold:
                return step.probability
        return self.otherwise

    def bands(self) -> list[Band]:
        """Return the rule as ranges of score, best first: one for each step, and a last one for `otherwise`."""
        edges = [None, *(step.threshold for step in self.steps), None]
        probabilities = [*(step.probability for step in self.steps), self.otherwise]
        return [
            Band(until=edges[index], threshold=edges[index + 1], probability=probability)
            for index, probability in enumerate(probabilities)
        ]


class GroupRule(Rule):
    """A rule, with the group that it is for."""

    group: Group


class DerivedPredictor(Value):
    """Everything needed to turn a score and a group into a probability of acceptance."""

    higher_is_better: bool
    group_blind: bool
    grouping: Grouping
    rules: list[GroupRule]  # one for each of grouping.groups; all alike when group-blind
    single_threshold: Rule  # the best cut-off shared by everyone, with no constraint

    def get_rule(self, group: int | None) -> Rule:
        """Return the rule of the group at this index; for a person in no group, the rule that needs none."""
        if group is not None:
            return self.rules[group]
        return self.rules[0] if self.group_blind else self.single_threshold
