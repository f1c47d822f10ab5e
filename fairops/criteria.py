"""The fairness criteria, and the rates that they hold equal across groups.

The solver, the evidence, monitoring, the pages and the command line all read this table.
"""

from dataclasses import dataclass
from typing import Literal

Rate = Literal["tpr", "fpr", "selection_rate"]
RATES: tuple[Rate, ...] = ("tpr", "fpr", "selection_rate")

CriterionName = Literal[
    "equalized_odds", "equal_opportunity", "predictive_equality", "demographic_parity", "max_profit"
]


@dataclass(frozen=True)
class Criterion:
    """A fairness criterion."""

    name: CriterionName  # as fairops.toml and --criterion write it
    title: str  # as pages write it
    equalizes: tuple[Rate, ...]  # the rates whose gap between groups must stay within the tolerance


# In the order in which `compare` lists them.
CRITERIA: dict[CriterionName, Criterion] = {
    criterion.name: criterion
    for criterion in (
        Criterion("max_profit", "Max profit", ()),
        Criterion("equal_opportunity", "Equal opportunity", ("tpr",)),
        Criterion("predictive_equality", "Predictive equality", ("fpr",)),
        Criterion("equalized_odds", "Equalized odds", ("tpr", "fpr")),
        Criterion("demographic_parity", "Demographic parity", ("selection_rate",)),
    )
}
