"""Branch and bound for the best rule without a coin, where each group has its own.

It starts from the box (see `choices.py`) that allows everything, and takes the most promising boxes first:

1. *Narrow* a box, by dropping the choices that no choices of the other groups could make up for.
2. *Bound* it. No rule in it loses less than the one in which each group takes its own cheapest choice. With a cap or a
   floor on selection, a second bound puts a price on each accepted person in place of the limit (Lagrangian
   relaxation). A box whose bound is no better than the best rule so far is dropped.
3. *Branch*. If the cheapest choices break parity, there is a level between their rates such that any fair rule has all
   its rates below that level, or none far below it. Each case is a new box. This narrows all groups at once, so that
   the number of boxes hardly depends on the number of groups. If parity holds, only the limit on selection is at
   fault, and one group's choices are halved.

When no box is left, the best rule so far is the optimum. A limit on selection makes this a knapsack problem, which can
take any time. So the work is limited, and the result carries the lowest bound of the boxes that were left.
"""

import heapq
import itertools
import math

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Floats, Indexes, Mask
from fairops.core.solver.without_coins.choices import Boxes, Choices, Found
from fairops.core.solver.without_coins.constraints import ROUNDING, Parity, get_selection_limits, list_parities

# These count boxes times groups. The limit is not one of time, so that every run ends alike.
MOST_WORK = 4_000_000
_BATCH = 16_000
_WORK_OF_A_ROUND = 1_000  # however few its boxes are

_SLACK = ROUNDING / 10  # narrowing is stricter than the last check, so that it cannot keep what that check refuses
_TIE = 1e-12  # losses this close, as a share of the larger cost, are equal
_GUESSES = 8  # boxes of each batch in which a good rule is guessed at


class BranchAndBound:
    """One search for the choices with the least loss that meet the settings."""

    def __init__(self, choices: Choices, settings: FitSettings, reference: int | None, price: float) -> None:
        """`price` is the loss that a unit of selection rate is worth: above 0 for a cap, and below 0 for a floor.

        Any price gives the same optimum. A good one gives it sooner.
        """
        self._choices = choices
        self._groups = len(choices.curves)
        self._min_tpr = settings.min_tpr or 0.0
        self._parities = list_parities(settings, reference)
        self._floor, self._cap = get_selection_limits(settings)
        self._limits_selection = self._floor > 0 or self._cap < 1
        if choices.has_whole_people and choices.people.is_integer():
            self._floor = math.ceil((self._floor - _SLACK) * choices.people) / choices.people
            self._cap = math.floor((self._cap + _SLACK) * choices.people) / choices.people
        self._prices = [0.0, price] if price else [0.0]
        tie = _TIE * max(settings.false_positive_cost, settings.false_negative_cost)
        self._least_gain = max(choices.loss_step - tie, tie)
        self._best: Indexes | None = None
        self._best_loss = np.inf

    def run(self, good_enough: float = -np.inf) -> Found:
        """Return the best rule, or the best found by the limit on work or by when one loses under `good_enough`."""
        choices = self._choices
        # Accepting no one and accepting everyone come first, so that only a better rule can take their place.
        self._keep_best(np.array([choices.starts, choices.accepting_everyone]))
        order = itertools.count()  # breaks ties in the queue
        queue = [(-np.inf, next(order), self._allow_min_tpr(choices.allow_all(1)), np.array([-np.inf]))]
        batch_size = max(_BATCH // self._groups, 2)
        work = 0
        while queue and self._may_improve(queue[0][0]) and work < MOST_WORK and self._best_loss >= good_enough:
            batch: list[Boxes] = []
            while queue and sum(map(len, batch)) < batch_size:
                _, _, boxes, bounds = heapq.heappop(queue)
                batch.append(boxes[self._may_improve(bounds)])
            work += _WORK_OF_A_ROUND + sum(map(len, batch)) * self._groups
            boxes, bounds = self._explore(np.concatenate(batch))
            ranked = np.argsort(bounds, kind="stable")
            for start in range(0, len(ranked), batch_size // 2):
                part = ranked[start : start + batch_size // 2]
                heapq.heappush(queue, (float(bounds[part[0]]), next(order), boxes[part], bounds[part]))
        is_open = bool(queue) and self._may_improve(queue[0][0])
        probabilities = None if self._best is None else choices.list_probabilities(self._best)
        return Found(probabilities, self._best_loss, max(queue[0][0], 0.0) if is_open else self._best_loss)

    def _may_improve(self, bounds: Floats | float) -> Mask:
        return np.less_equal(bounds, self._best_loss - self._least_gain)

    def _explore(self, boxes: Boxes) -> tuple[Boxes, Floats]:
        """Narrow, bound and branch these boxes. Return the boxes that are still to be searched, and their bounds."""
        for _ in range(2):  # narrowing one group lets the others be narrowed further, but less each time
            boxes = self._narrow(boxes)
        picks, bounds = self._bound(boxes)
        promising = np.argsort(bounds, kind="stable")[:_GUESSES]
        self._guess(boxes[promising], picks[promising])
        is_open = self._may_improve(bounds)
        return self._branch(boxes[is_open], picks[is_open], bounds[is_open])

    def _narrow(self, boxes: Boxes) -> Boxes:
        """Return the boxes without the choices that must break a constraint, less the boxes that this empties."""
        boxes = self._drop_empty(boxes)
        for parity in self._parities:
            least, most = self._choices.find_extremes(boxes, parity.rate)
            boxes = self._drop_empty(self._allow_parity(boxes, parity, least, most))
        if self._limits_selection:
            least, most = self._choices.find_extremes(boxes, "selection_rate")
            boxes = self._drop_empty(self._allow_selection(boxes, least, most))
        return boxes

    def _bound(self, boxes: Boxes) -> tuple[Indexes, Floats]:
        """Return the cheapest choices in each box at the price that bounds its loss best, and that bound."""
        choices = self._choices
        picks, bounds = [], []
        for price in self._prices:
            picked = choices.find_cheapest(boxes, price)
            self._keep_best(picked)
            excess = choices.selected[picked].sum(axis=1) - (self._cap if price > 0 else self._floor)
            picks.append(picked)
            bounds.append(choices.losses[picked].sum(axis=1) + price * excess)
        return np.array(picks)[np.argmax(bounds, axis=0), np.arange(len(boxes))], np.max(bounds, axis=0)

    def _branch(self, boxes: Boxes, picks: Indexes, bounds: Floats) -> tuple[Boxes, Floats]:
        """Return two boxes for each of these, which between them keep all its rules that meet the constraints."""
        children, child_bounds = [], []
        # A miss that is only rounding comes first, so that it is the largest where parity holds.
        misses = [np.full(len(boxes), ROUNDING), *(self._measure_miss(picks, parity) for parity in self._parities)]
        worst = np.argmax(misses, axis=0)
        for index, parity in enumerate(self._parities, start=1):
            broken = worst == index
            level = self._choose_split(boxes[broken], picks[broken], parity)
            children.append(self._allow_levels(boxes[broken], parity, np.zeros_like(level), level))
            children.append(self._allow_levels(boxes[broken], parity, level, np.ones_like(level)))
            child_bounds += [bounds[broken]] * 2

        least, most = self._choices.find_extremes(boxes, "selection_rate")
        widths = (most - least) * self._choices.group_shares
        # A box in which every rule selects alike has had its best rule tried.
        halved = (worst == 0) & (widths.max(axis=1) > _SLACK / self._groups)
        is_widest = widths[halved].argmax(axis=1)[:, None] == np.arange(self._groups)
        middle = (least[halved] + most[halved]) / 2
        low, high = np.where(is_widest, middle, -np.inf), np.where(is_widest, middle, np.inf)
        unlimited = np.full_like(middle, np.inf)
        children.append(self._choices.restrict(boxes[halved], "selection_rate", -unlimited, high))
        children.append(self._choices.restrict(boxes[halved], "selection_rate", low, unlimited))
        child_bounds += [bounds[halved]] * 2
        return np.concatenate(children), np.concatenate(child_bounds)

    def _choose_split(self, boxes: Boxes, picks: Indexes, parity: Parity) -> Floats:
        """Return the level at which to split each box, whose cheapest choices break this parity.

        The middle level of those choices rules them out on both sides. But they often lie at an edge of the box, and
        cutting slivers off it would take thousands of rounds. So the level keeps to the middle half of those in doubt.
        """
        least, most = self._choices.find_extremes(boxes, parity.rate)
        lowest = np.maximum(self._find_top(least, parity), self._find_highest_level(least, parity))
        highest = np.minimum(self._find_top(most, parity), self._find_highest_level(most, parity))
        margin = (highest - lowest) / 4
        level = self._find_middle_level(picks, parity)
        return np.where(margin > ROUNDING, level.clip(lowest + margin, highest - margin), level)

    def _guess(self, boxes: Boxes, picks: Indexes) -> None:
        """Try a rule near each box's cheapest choices that is likely to meet the constraints.

        The optimum would be found without this, but an early good rule drops many boxes, and is the answer if the
        search must stop.
        """
        choices = self._choices
        for parity in self._parities:
            level = self._find_middle_level(picks, parity)
            boxes = self._allow_levels(boxes, parity, level, level)
        boxes = self._drop_empty(boxes)
        picks = choices.find_cheapest(boxes, self._prices[-1])
        self._keep_best(picks)
        if not self._limits_selection:
            return
        # Let the one group move that can bring the selection rate to its limit most cheaply.
        rates = choices.rates["selection_rate"][picks]
        boxes = self._allow_selection(boxes, rates, rates)
        moved = choices.find_cheapest(boxes, 0.0)
        changes = np.where(choices.has_choice(boxes), choices.losses[moved] - choices.losses[picks], np.inf)
        moves = (changes.argmin(axis=1)[:, None] == np.arange(self._groups)) & np.isfinite(changes)
        self._keep_best(np.where(moves, moved, picks))

    def _keep_best(self, picks: Indexes) -> None:
        """Keep the best of these rules that meets every constraint, if it beats the best so far."""
        choices = self._choices
        losses = choices.losses[picks].sum(axis=1)
        is_better = self._may_improve(losses)
        picks, losses = picks[is_better], losses[is_better]
        selected = choices.selected[picks].sum(axis=1)
        lowest_tpr = choices.rates["tpr"][picks].min(axis=1, where=choices.has_rate["tpr"], initial=np.inf)
        misses = [self._floor - selected, selected - self._cap, self._min_tpr - lowest_tpr]
        misses += [self._measure_miss(picks, parity) for parity in self._parities]
        allowed = np.flatnonzero(np.max(misses, axis=0) <= ROUNDING)
        if len(allowed):
            best = allowed[losses[allowed].argmin()]
            self._best, self._best_loss = picks[best], float(losses[best])

    def _measure_miss(self, picks: Indexes, parity: Parity) -> Floats:
        """Return how far each rule's lowest rate is below what parity asks of it."""
        rates = self._choices.rates[parity.rate][picks]
        return parity.ratio * (self._find_top(rates, parity) - self._find_highest_level(rates, parity))

    def _find_middle_level(self, picks: Indexes, parity: Parity) -> Floats:
        """Return the level halfway between each rule's top rate and the highest that its lowest rate allows."""
        rates = self._choices.rates[parity.rate][picks]
        return (self._find_top(rates, parity) + np.minimum(self._find_highest_level(rates, parity), 1.0)) / 2

    def _find_top(self, rates: Floats, parity: Parity) -> Floats:
        """Return, for each row of rates, the one that parity measures the others against."""
        top: Floats = rates.max(axis=1, where=self._mask_top_groups(parity), initial=0.0)
        return top

    def _find_highest_level(self, rates: Floats, parity: Parity) -> Floats:
        """Return, for each row of rates, the highest top rate that its lowest rate allows."""
        lowest: Floats = rates.min(axis=1, where=self._choices.has_rate[parity.rate], initial=1.0)
        return (lowest + parity.tolerance) / parity.ratio

    def _mask_top_groups(self, parity: Parity) -> Mask:
        """Return a mask of the groups whose rate can be the top rate."""
        if parity.reference is None:
            return self._choices.has_rate[parity.rate]
        return np.equal(np.arange(self._groups), parity.reference)

    def _allow_parity(self, boxes: Boxes, parity: Parity, least: Floats, most: Floats) -> Boxes:
        """Return the boxes with only the choices that can meet parity, if each group's rate is within these ends."""
        return self._allow_levels(boxes, parity, self._find_top(least, parity), self._find_highest_level(most, parity))

    def _allow_levels(self, boxes: Boxes, parity: Parity, lowest: Floats, highest: Floats) -> Boxes:
        """Return the boxes with only the choices that can meet parity, if the top rate is within these levels."""
        low = parity.ratio * lowest[:, None] - parity.tolerance - _SLACK
        low = np.where(self._choices.has_rate[parity.rate], low, -np.inf)
        high = np.where(self._mask_top_groups(parity), highest[:, None] + _SLACK, np.inf)
        return self._choices.restrict(boxes, parity.rate, low, high)

    def _allow_selection(self, boxes: Boxes, least: Floats, most: Floats) -> Boxes:
        """Return the boxes with only the choices that can meet the floor and cap, if the others select within these."""
        shares = self._choices.group_shares
        room = self._cap + _SLACK - (least * shares).sum(axis=1, keepdims=True)
        surplus = (most * shares).sum(axis=1, keepdims=True) - self._floor + _SLACK
        return self._choices.restrict(boxes, "selection_rate", most - surplus / shares, least + room / shares)

    def _allow_min_tpr(self, boxes: Boxes) -> Boxes:
        """Return the boxes with only the choices that meet the floor on TPR."""
        low = np.where(self._choices.has_rate["tpr"], self._min_tpr - _SLACK, -np.inf)
        return self._choices.restrict(boxes, "tpr", low[None], np.full((1, self._groups), np.inf))

    def _drop_empty(self, boxes: Boxes) -> Boxes:
        kept: Boxes = boxes[self._choices.has_choice(boxes).all(axis=1)]
        return kept
