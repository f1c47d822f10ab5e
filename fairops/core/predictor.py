"""The paper's derived predictor: per group, steps from score to probability of acceptance."""

from fairops.core.groups import Group, Grouping
from fairops.values import Value


class Step(Value):
    threshold: float
    probability: float


class Band(Value):
    """Scores that share one probability. `threshold` is inside the band, `until` is not."""

    threshold: float | None  # None: however bad
    until: float | None  # None: however good
    probability: float


class Rule(Value):
    """Steps run from the best score down. The first whose threshold the score reaches applies."""

    steps: list[Step]
    otherwise: float

    def bands(self) -> list[Band]:
        edges = [None, *(step.threshold for step in self.steps), None]
        odds = [*(step.probability for step in self.steps), self.otherwise]
        return [Band(until=edges[i], threshold=edges[i + 1], probability=p) for i, p in enumerate(odds)]


class GroupRule(Rule):
    group: Group


class DerivedPredictor(Value):
    higher_is_better: bool
    group_blind: bool
    grouping: Grouping
    rules: list[GroupRule]  # one for each of grouping.groups; all alike when group-blind
    single_threshold: Rule  # the best cut-off shared by everyone, with no constraint

    def rule_for(self, group: int | None) -> Rule:
        """The rule of a group; for a person in none, the rule that needs no group."""
        if group is not None:
            return self.rules[group]
        return self.rules[0] if self.group_blind else self.single_threshold
