"""The rates that each criterion holds equal across groups."""

from typing import Literal

from fairops.config.settings import Criterion

Rate = Literal["tpr", "fpr", "selection_rate"]
RATES: tuple[Rate, ...] = ("tpr", "fpr", "selection_rate")
EQUALIZED: dict[Criterion, tuple[Rate, ...]] = {
    "equalized_odds": ("tpr", "fpr"),
    "equal_opportunity": ("tpr",),
    "predictive_equality": ("fpr",),
    "demographic_parity": ("selection_rate",),
    "max_profit": (),
}
RATE_NAMES: dict[Rate, str] = {"tpr": "TPR", "fpr": "FPR", "selection_rate": "selection rate"}
