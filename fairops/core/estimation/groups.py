"""The rows of a table whose groups are estimated, and the rule for when a figure of one cannot be measured."""

from dataclasses import dataclass, replace

import numpy as np

from fairops.core.counts import Floats, Mask
from fairops.core.estimation.correction import Correction
from fairops.core.estimation.counts import ENOUGH_PEOPLE, Estimate, EstimatedCounts
from fairops.results.common import Ends, Group
from fairops.results.estimation import NotEstimated

_ROUNDING = 1e-9

Measure = Estimate | NotEstimated  # a figure, or why there is none


@dataclass(frozen=True)
class Row:
    """One row of a table: a combination of stated values, and one of estimated values."""

    group: Group
    stated: int  # along the first axis of the table's counts
    estimated: int  # along the last
    is_identified: bool
    is_certain: bool

    def mark(self, counts: EstimatedCounts, keys: Floats | Mask | float = 1.0) -> Floats:
        """Return an array in the shape of the counts' people that is `keys` for this row's, and 0 for the others."""
        marked = np.zeros(counts.people.shape)
        marked[self.stated, ..., self.estimated] = keys
        return marked

    def judge(self, counts: EstimatedCounts, among: Floats | Mask | float) -> NotEstimated | None:
        """Return why nothing can be measured on those of the row's people whom `among` marks, if that is so."""
        whole = self.mark(counts, among)
        if not (whole * counts.weighted).sum() > 0:
            return "nobody"
        if not self.is_identified:
            return "no_variation"
        if not self.is_certain and counts.count_independent(whole) < ENOUGH_PEOPLE:
            return "too_weak"
        return None

    def measure_share(self, counts: EstimatedCounts, part: Floats | Mask, among: Floats | Mask) -> Measure:
        """Return the share of the row's people in `among` who are in `part`. Both mark values of the other keys."""
        if reason := self.judge(counts, among):
            return reason
        share = counts.estimate_share(self.mark(counts, part * among), self.mark(counts, among))
        return share if -_ROUNDING <= share.value <= 1 + _ROUNDING else "impossible"


@dataclass(frozen=True)
class TableGroups:
    """How a table's rows add up an audit's cells, which are its stated combinations, and the proxy's combinations."""

    by: list[str]
    rows: list[Row]
    cells: Floats  # by stated combination and cell. The last is the people who lack a stated value, and has no row.
    combinations: Floats  # by estimated group and the proxy's combination
    estimated_columns: int

    def under(self, correction: Correction) -> "TableGroups":
        """Return the same rows, each identified only if this correction identifies it."""
        identified = correction.find_identified(self.combinations)
        return replace(self, rows=[replace(row, is_identified=bool(identified[row.estimated])) for row in self.rows])

    def add_up(self, counts: EstimatedCounts) -> EstimatedCounts:
        """Return counts whose first axis is the cells in the shape that the rows index."""
        return counts.apply(lambda array: np.tensordot(self.cells, array, axes=1)).join_groups(self.combinations)


def get_value(measure: Measure) -> float | None:
    """Return a measure's figure, or None if it has none."""
    return measure.value if isinstance(measure, Estimate) else None


def compute_share_interval(counts: EstimatedCounts, share: Estimate) -> Ends:
    """Return the interval of a share, as far as it lies from 0 to 1."""
    low, high = counts.compute_interval(share)
    return [max(low, 0.0), min(high, 1.0)]


def compute_gap_interval(counts: EstimatedCounts, values: list[Estimate]) -> Ends:
    """Return the interval of the highest value less the lowest.

    The widest pair is picked after looking, so its low end must hold for all pairs together. The high end need only
    hold for the pair that is truly widest, whichever that is.
    """
    pairs = [one.less(other) for one in values for other in values if one is not other and one.value >= other.value]
    low = max(counts.compute_interval(pair, tests=len(pairs))[0] for pair in pairs)
    return [max(low, 0.0), min(max(counts.compute_interval(pair)[1] for pair in pairs), 1.0)]
