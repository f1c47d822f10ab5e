"""The best rule without a coin that everyone shares. There are few enough to try them all."""

from collections.abc import Sequence

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Floats
from fairops.core.roc import Curve
from fairops.core.solver.column_generation import find_shared_levels, list_yes_no_rules
from fairops.core.solver.without_coins.choices import (
    Found,
    compute_cost,
    compute_rates,
    count_accepted,
    list_decisions,
)
from fairops.core.solver.without_coins.constraints import ROUNDING, get_selection_limits, list_parities
from fairops.criteria import RATES, Rate

_TIE = 1e-12  # losses this close, as a share of the largest, are equal


class SharedChoices:
    """Every rule without a coin on the shared curve, with the lowest and the highest group's rates under each."""

    def __init__(self, groups: Sequence[Curve], shared: Curve, yes_no: bool, compared: int) -> None:
        """Parity is among the first `compared` groups. Any other counts towards loss and selection alone."""
        self._groups = groups
        self._shared = shared
        self._yes_no = yes_no
        self._accepted = count_accepted(shared, yes_no)
        everyone = shared.people.sum() + sum(curve.unobservable.people.sum() for curve in groups)
        self._selected = (self._accepted[0] + self._accepted[1]) / everyone
        self._lowest = {rate: np.full(len(self._selected), np.inf) for rate in RATES}
        self._highest = {rate: np.zeros(len(self._selected)) for rate in RATES}
        for curve in groups[:compared]:
            for rate, values in self._compute_rates(curve).items():
                np.minimum(self._lowest[rate], values, out=self._lowest[rate])
                np.maximum(self._highest[rate], values, out=self._highest[rate])

    def find_best(self, settings: FitSettings, reference: int | None) -> Found:
        """Return the rule with the least loss that meets the settings. Of equals, it accepts the most."""
        floor, cap = get_selection_limits(settings)
        misses = [floor - self._selected, self._selected - cap, (settings.min_tpr or 0.0) - self._lowest["tpr"]]
        for parity in list_parities(settings, reference):
            top = self._highest[parity.rate]
            if parity.reference is not None:
                top = self._compute_rates(self._groups[parity.reference])[parity.rate]
            misses.append(parity.ratio * top - parity.tolerance - self._lowest[parity.rate])
        allowed = np.flatnonzero(np.max(misses, axis=0) <= ROUNDING)
        if not len(allowed):
            return Found(None, np.inf, np.inf)
        losses = compute_cost(self._shared, *self._accepted, settings) / self._shared.people.sum()
        cheapest = allowed[losses[allowed] <= losses[allowed].min() + _TIE * losses.max()]
        best = int(cheapest[self._selected[cheapest].argmax()])
        return Found([list_decisions(self._shared, best, self._yes_no)], float(losses[best]), float(losses[best]))

    def _compute_rates(self, group: Curve) -> dict[Rate, Floats]:
        """Return one group's rates under each shared rule."""
        shared_levels = find_shared_levels(self._shared, group)
        if self._yes_no:
            accepts = list_yes_no_rules(self._shared)[:, shared_levels]
            return compute_rates(group, accepts @ group.favorable, accepts @ group.unfavorable)
        # Each of the group's own thresholds stands for the shared ones up to its next level.
        repeats = np.diff(np.r_[-1, shared_levels, len(self._shared)])
        own_rates = compute_rates(group, *count_accepted(group, yes_no=False))
        return {rate: np.repeat(values, repeats) for rate, values in own_rates.items()}
