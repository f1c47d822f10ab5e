"""What the user asked `alternatives` to search, and the checks that need no data."""

import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import dataclass

from fairops.core.groups import NamedValues
from fairops.errors import Refused
from fairops.warehouse.sources.request import Window

MAX_CANDIDATES = 30


@dataclass(frozen=True)
class SearchRequest:
    """The flags of `fairops alternatives`."""

    scores: Sequence[str]
    threshold: float | None
    reference: NamedValues
    window: Window
    as_of: dt.date | None
    max_loss_increase: float
    by: str | None

    def __post_init__(self) -> None:
        if not 1 <= len(self.scores) <= MAX_CANDIDATES or not all(self.scores):
            message = f"A search takes from 1 to {MAX_CANDIDATES} candidate scores, each a column's name."
            raise Refused("bad_arguments", message, "Give --score COLUMN once for each.")
        if repeated := [name for name in self.scores if self.scores.count(name) > 1]:
            raise Refused("bad_arguments", f"--score {repeated[0]!r} is given twice.", "Give each candidate once.")
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise Refused("bad_arguments", f"--threshold is {self.threshold}.", "Give a score.")
        if not 0 <= self.max_loss_increase <= 1:
            message = f"--max-loss-increase is {self.max_loss_increase}."
            raise Refused("bad_arguments", message, "Give a share from 0 to 1, such as 0.02 for 2% more loss.")
