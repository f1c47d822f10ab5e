"""Which rule a row falls under, given how its group is written."""

from dataclasses import dataclass
from typing import Literal

from fairops.core.groups import Spelling
from fairops.core.predictor import DerivedPredictor, Rule

GroupProblem = Literal["missing_group", "unknown_group"]


@dataclass(frozen=True)
class Placement:
    values: Spelling  # for the record
    rule: Rule | None
    held: GroupProblem | None


def place(predictor: DerivedPredictor, spelling: Spelling, decide_unknown: bool) -> Placement:
    """With `decide_unknown`, a row in no group gets the best single threshold instead of being held."""
    group, values = predictor.grouping.index_of(spelling), predictor.grouping.own_values(spelling)
    if group is not None or predictor.group_blind or decide_unknown:
        return Placement(values, predictor.rule_for(group), None)
    return Placement(values, None, "missing_group" if None in values else "unknown_group")
