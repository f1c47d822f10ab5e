"""The rules without a coin that each group can choose from, and sets of them.

All groups' choices are numbered in one sequence, group after group. A *box* allows each group some of its choices, and
stands for every way to pick one for each group. Methods work on many boxes at once: arrays have a row for each box and
a column for each group.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairops.config.settings import FitSettings
from fairops.core.counts import Floats, Indexes, Mask
from fairops.core.roc import Curve
from fairops.core.solver.column_generation import list_yes_no_rules
from fairops.criteria import RATES, Rate

Boxes = NDArray[Any]  # by box and group; what the last axis holds is up to the subclass of Choices
_YES_NO_EVERYONE = 2  # the rule of `list_yes_no_rules` that accepts everyone


@dataclass(frozen=True)
class Found:
    """The outcome of a search for the best rule without coins. Losses are per person."""

    probabilities: list[Floats] | None  # each level's 0 or 1, for each curve; None if no rule was found
    loss: float  # infinite if no rule was found
    lower_bound: float  # no rule without coins loses less

    @property
    def is_proved(self) -> bool:
        """Whether the rule is known to be the best, or without a rule, whether it is known that there is none."""
        return self.lower_bound >= self.loss


def compute_rates(curve: Curve, favorable: Floats, unfavorable: Floats) -> dict[Rate, Floats]:
    """Return a group's rates under rules that accept so many of its people. A rate of nobody is left out."""
    all_favorable, all_unfavorable = curve.totals
    everyone = all_favorable + all_unfavorable + curve.unobservable.people.sum()
    fractions: dict[Rate, tuple[Floats, float]] = {
        "tpr": (favorable, all_favorable),
        "fpr": (unfavorable, all_unfavorable),
        "selection_rate": (favorable + unfavorable, everyone),
    }
    return {rate: part / whole for rate, (part, whole) in fractions.items() if whole > 0}


def compute_cost(curve: Curve, favorable: Floats, unfavorable: Floats, settings: FitSettings) -> Floats:
    """Return the total cost of a group's mistakes under rules that accept so many of its people."""
    return settings.false_negative_cost * (curve.totals[0] - favorable) + settings.false_positive_cost * unfavorable


def count_accepted(curve: Curve, yes_no: bool) -> tuple[Floats, Floats]:
    """Return the favorable and the unfavorable people that each rule of a curve accepts."""
    if yes_no:
        rules = list_yes_no_rules(curve)
        return rules @ curve.favorable, rules @ curve.unfavorable
    return np.r_[0.0, np.cumsum(curve.favorable)], np.r_[0.0, np.cumsum(curve.unfavorable)]


def list_decisions(curve: Curve, rule: int, yes_no: bool) -> Floats:
    """Return a 1 for each level that a rule accepts, and a 0 for the others. Rules are in `count_accepted`'s order."""
    decisions: Floats = list_yes_no_rules(curve)[rule] if yes_no else (np.arange(len(curve)) < rule).astype(float)
    return decisions


class Choices(ABC):
    """Every group's rules without a coin, with the rates and the loss of each. Of the settings, only costs are read."""

    yes_no: bool

    def __init__(self, curves: Sequence[Curve], settings: FitSettings) -> None:
        self.curves = curves
        accepted = [count_accepted(curve, self.yes_no) for curve in curves]
        self.sizes = np.array([len(favorable) for favorable, _ in accepted])
        self.starts = np.cumsum(self.sizes) - self.sizes  # each group's first choice, which accepts no one
        self.accepting_everyone = self.starts + (_YES_NO_EVERYONE if self.yes_no else self.sizes - 1)

        by_group = [compute_rates(curve, *people) for curve, people in zip(curves, accepted, strict=True)]
        self.has_rate = {rate: np.array([rate in rates for rates in by_group]) for rate in RATES}
        self.rates: dict[Rate, Floats] = {
            rate: np.concatenate(
                [rates.get(rate, np.zeros(size)) for rates, size in zip(by_group, self.sizes, strict=True)]
            )
            for rate in RATES
        }

        observed = np.array([sum(curve.totals) for curve in curves])
        everyone = observed + [curve.unobservable.people.sum() for curve in curves]
        self.people = float(everyone.sum())
        self.group_shares: Floats = everyone / self.people
        # These two add up over the groups to a rule's loss per person, and to its overall selection rate.
        costs = [compute_cost(curve, *people, settings) for curve, people in zip(curves, accepted, strict=True)]
        self.losses: Floats = np.concatenate(costs) / observed.sum()
        self.selected: Floats = self.rates["selection_rate"] * np.repeat(self.group_shares, self.sizes)

        self.has_whole_people = all(np.array_equal(count, count.round()) for pair in accepted for count in pair)
        # Any two rules' losses differ by a multiple of this.
        self.loss_step = _find_common_divisor(settings) / observed.sum() if self.has_whole_people else 0.0

    def list_probabilities(self, picked: Indexes) -> list[Floats]:
        """Return each group's decisions by level, given its choice."""
        rules = zip(self.curves, picked - self.starts, strict=True)
        return [list_decisions(curve, rule, self.yes_no) for curve, rule in rules]

    @abstractmethod
    def allow_all(self, count: int) -> Boxes:
        """Return so many boxes that allow every choice."""

    @abstractmethod
    def restrict(self, boxes: Boxes, rate: Rate, low: Floats, high: Floats) -> Boxes:
        """Return the boxes without the choices whose rate is below `low` or above `high`."""

    @abstractmethod
    def has_choice(self, boxes: Boxes) -> Mask:
        """Return whether each group has a choice left in each box. The methods below mean nothing where it has none."""

    @abstractmethod
    def find_extremes(self, boxes: Boxes, rate: Rate) -> tuple[Floats, Floats]:
        """Return the lowest and the highest rate that each group can have in each box."""

    @abstractmethod
    def find_cheapest(self, boxes: Boxes, price: float) -> Indexes:
        """Return each group's choice with the least `losses + price * selected` in each box."""


class ThresholdChoices(Choices):
    """Thresholds, from accepting no one to accepting everyone.

    No rate ever falls along them, so a box holds each group's first and last choice.
    """

    yes_no = False

    def __init__(self, curves: Sequence[Curve], settings: FitSettings) -> None:
        super().__init__(curves, settings)
        # Lifting each group's rates above those of the group before lets one binary search serve all groups.
        self._lifts = 4.0 * np.arange(len(curves))
        self._lifted = {rate: values + np.repeat(self._lifts, self.sizes) for rate, values in self.rates.items()}
        self._minima: dict[float, _RangeMinima] = {}  # by price

    def allow_all(self, count: int) -> Boxes:
        return np.tile(np.c_[self.starts, self.starts + self.sizes - 1], (count, 1, 1))

    def restrict(self, boxes: Boxes, rate: Rate, low: Floats, high: Floats) -> Boxes:
        lifted = self._lifted[rate]
        low, high = low.clip(-1, 2) + self._lifts, high.clip(-1, 2) + self._lifts
        restricted = boxes.copy()
        first, last = restricted[..., 0], restricted[..., 1]
        # Most ends stay where they are, and looking is much quicker than searching.
        moves = lifted.take(first, mode="clip") < low
        first[moves] = np.searchsorted(lifted, low[moves], side="left")
        moves = lifted.take(last, mode="clip") > high
        last[moves] = np.searchsorted(lifted, high[moves], side="right") - 1
        return restricted

    def has_choice(self, boxes: Boxes) -> Mask:
        return boxes[..., 0] <= boxes[..., 1]

    def find_extremes(self, boxes: Boxes, rate: Rate) -> tuple[Floats, Floats]:
        return self.rates[rate][boxes[..., 0]], self.rates[rate][boxes[..., 1]]

    def find_cheapest(self, boxes: Boxes, price: float) -> Indexes:
        if price not in self._minima:
            # A table is large, and only the one without a price serves more than one search.
            self._minima = {key: table for key, table in self._minima.items() if key == 0}
            self._minima[price] = _RangeMinima(self.losses + price * self.selected, int(self.sizes.max()))
        last = boxes[..., 1].clip(min=0)
        return self._minima[price].find(np.minimum(boxes[..., 0], last), last)


class YesNoChoices(Choices):
    """The four rules for a yes/no predictor. They have no order, so a box holds a flag for each."""

    yes_no = True

    def allow_all(self, count: int) -> Boxes:
        return np.ones((count, len(self.curves), 4), bool)

    def restrict(self, boxes: Boxes, rate: Rate, low: Floats, high: Floats) -> Boxes:
        rates = self.rates[rate].reshape(-1, 4)
        restricted: Boxes = boxes & (rates >= low[..., None]) & (rates <= high[..., None])
        return restricted

    def has_choice(self, boxes: Boxes) -> Mask:
        return np.asarray(boxes.any(axis=-1))

    def find_extremes(self, boxes: Boxes, rate: Rate) -> tuple[Floats, Floats]:
        rates = self.rates[rate].reshape(-1, 4)
        return np.where(boxes, rates, np.inf).min(axis=-1), np.where(boxes, rates, -np.inf).max(axis=-1)

    def find_cheapest(self, boxes: Boxes, price: float) -> Indexes:
        values = (self.losses + price * self.selected).reshape(-1, 4)
        cheapest: Indexes = self.starts + np.where(boxes, values, np.inf).argmin(axis=-1)
        return cheapest


class _RangeMinima:
    """A sparse table, which finds the least value in any range in constant time. Of equals it finds the last."""

    def __init__(self, values: Floats, longest: int) -> None:
        self._values = values
        # Row r holds where the least of the 2**r values from each position on is.
        self._table = np.tile(np.arange(len(values), dtype=np.int32), (longest.bit_length(), 1))
        least = values
        for row in range(1, len(self._table)):
            half = 2 ** (row - 1)
            left, right = least[:-half], least[half:]
            positions = self._table[row - 1, : len(least)]
            self._table[row, : len(left)] = np.where(right <= left, positions[half:], positions[:-half])
            least = np.minimum(left, right)

    def find(self, first: Indexes, last: Indexes) -> Indexes:
        """Return the position of the least value from each `first` to its `last`, both included."""
        row = np.frexp(last - first + 1)[1] - 1
        left, right = self._table[row, first], self._table[row, last + 1 - (1 << row)]
        positions: Indexes = np.where(self._values[right] <= self._values[left], right, left).astype(np.intp)
        return positions


def _find_common_divisor(settings: FitSettings) -> float:
    """Return the largest number of which both costs, as they are written, are whole multiples."""
    first, second = Fraction(str(settings.false_positive_cost)), Fraction(str(settings.false_negative_cost))
    numerator = math.gcd(first.numerator, second.numerator)
    return numerator / math.lcm(first.denominator, second.denominator)
