"""Which rule a row falls under, given how its group is written."""

from dataclasses import dataclass
from typing import Literal

from fairops.core.groups import Spelling
from fairops.core.predictor import DerivedPredictor, Rule

GroupProblem = Literal["missing_group", "unknown_group"]


@dataclass(frozen=True)
class Placement:
    """What happens to the rows that share one spelling of the protected values."""

    values: Spelling  # the protected values to write in the record
    rule: Rule | None  # None if the rows are held
    held: GroupProblem | None  # why the rows get no decision


def place(predictor: DerivedPredictor, spelling: Spelling, decide_unknown: bool) -> Placement:
    """Return the rule for rows with this spelling, or the reason to hold them without a decision.

    With `decide_unknown`, a row in no group gets the best single threshold instead of being held.
    """
    group = predictor.grouping.find_index(spelling)
    values = predictor.grouping.spell_unmerged(spelling)
    if group is not None or predictor.group_blind or decide_unknown:
        return Placement(values, predictor.get_rule(group), None)
    return Placement(values, None, "missing_group" if None in values else "unknown_group")
