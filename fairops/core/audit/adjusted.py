"""Compares each group's decisions with the reference group's, among people who are alike in the controls."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import expit, ndtr, ndtri

from fairops.core.audit.regression import (
    Cells,
    Design,
    LogisticFit,
    Terms,
    count_people_behind,
    fit_logistic,
    invert,
    measure_spread,
)
from fairops.core.audit.sample import ERROR
from fairops.core.counts import Floats
from fairops.results.audit import Adjusted, NotAdjusted

_LARGEST_ERROR = 3.0  # of a log odds ratio. Its interval would span five orders of magnitude.
_WIDEST_CELLS = 0.5  # the standard deviation of the log-odds inside cells, beyond which they say too little


class AdjustedModel:
    """A logistic regression of the decision on the groups of one table and on the controls."""

    def __init__(self, cells: Cells, groups: int, terms: Terms) -> None:
        self._cells = cells
        self._terms = terms
        self._design = Design(cells, groups, terms)
        self._fit = fit_logistic(cells, self._design)

    @property
    def fixed_people(self) -> float:
        """How many people's decisions follow from their controls and group with certainty."""
        return float(self._cells.people.weights[self._fit.is_fixed].sum())

    def count_people_behind(self, group: int, reference: int) -> float:
        """Return how many independent people one group's odds ratio rests on."""
        return count_people_behind(self._cells, self._design, group, reference, among=~self._fit.is_fixed)

    def compare(self, group: int, reference: int, comparisons: int) -> Adjusted:
        """Return one group's adjusted figures against the reference group, or the reason why there are none."""
        proxy, proxy_by_control = self._measure_proxy(group, reference)
        result = leave_unadjusted(self._find_obstacle(group, reference))
        result["proxy"], result["proxy_by_control"] = proxy, proxy_by_control
        if result["reason"] == "one_decision":
            return result
        rates = [self._average(self._cells.codes.astype(float), each) for each in (group, reference)]
        result["raw_odds_ratio"] = rates[0] / (1 - rates[0]) * (1 - rates[1]) / rates[1]
        result["raw_gap"] = rates[0] - rates[1]
        if result["reason"]:
            return result
        contrast, z = self._design.build_contrast(group, reference), ndtri(1 - ERROR / 2)
        log_ratio, error = float(contrast @ self._fit.coefficients), self._measure_error(contrast, group)
        effect, gradient = self._measure_marginal_effect(group, reference)
        effect_error = self._fit.measure_error(gradient) * error / self._fit.measure_error(contrast)
        p_value = float(2 * ndtr(-abs(log_ratio) / error))
        explained = self._explain_gap(group, reference)
        result["odds_ratio"] = math.exp(log_ratio)
        result["odds_ratio_interval"] = [math.exp(log_ratio - z * error), math.exp(log_ratio + z * error)]
        result["marginal_effect"] = effect
        result["marginal_effect_interval"] = [max(effect - z * effect_error, -1.0), min(effect + z * effect_error, 1.0)]
        result["p_value"] = p_value
        result["significant"] = p_value < ERROR / comparisons
        result["explained"] = explained
        result["unexplained"] = rates[0] - rates[1] - sum(explained.values())
        return result

    def _find_obstacle(self, group: int, reference: int) -> NotAdjusted | None:
        """Return what keeps the data from fixing this group's odds ratio, if anything does."""
        cells, design, fit = self._cells, self._design, self._fit
        if any(len(np.unique(cells.codes[cells.groups == each])) < 2 for each in (group, reference)):
            return "one_decision"
        contrast, products = design.build_contrast(group, reference), design.sum_products(cells.people.weights)
        if not np.allclose(contrast @ invert(products) @ products, contrast, atol=1e-5):
            return "no_overlap"
        if not fit.can_estimate(contrast) or not 0 < fit.measure_error(contrast) < _LARGEST_ERROR:
            return "separation"
        return "separation" if measure_typical_spread(cells, design, fit) > _WIDEST_CELLS else None

    def _measure_error(self, contrast: Floats, group: int) -> float:
        """Return the standard error of the log odds ratio.

        With weights or recurring people it rests on the residuals, which in a small group can all be small by luck.
        So it is never taken to be less than the group's own number of independent people allows.
        """
        cells, error = self._cells, self._fit.measure_error(contrast)
        if cells.are_independent:
            return error
        own = cells.groups == group
        people, rate = cells.people.weights[own].sum(), self._average(cells.codes.astype(float), group)
        independent = people**2 / cells.clustered.weights[own].sum()
        return max(error, 1 / math.sqrt(independent * rate * (1 - rate)))

    def _average(self, values: Floats, group: int) -> float:
        own = self._cells.groups == group
        return float(np.average(values[own], weights=self._cells.people.weights[own]))

    def _list_points(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield the two points that stand for each cell: their controls' log-odds, and their offsets from its means."""
        design, coefficients = self._design, self._fit.coefficients
        of_controls = design.predict(coefficients) - coefficients[self._cells.groups]
        spread = measure_spread(design, coefficients)
        offsets = design.covariances @ coefficients[design.numeric] / np.maximum(spread, 1e-9)[:, None]
        yield of_controls + spread, offsets
        yield of_controls - spread, -offsets

    def _measure_marginal_effect(self, group: int, reference: int) -> tuple[float, Floats]:
        """Return the mean change in everyone's probability from the reference group to this one, and its gradient."""
        design, shares = self._design, self._cells.people.weights / self._cells.people.weights.sum() / 2
        effect, gradient = 0.0, np.zeros(design.size)
        for of_controls, offsets in self._list_points():
            for sign, index in ((1, group), (-1, reference)):
                probabilities = expit(of_controls + self._fit.coefficients[index])
                slopes = sign * shares * probabilities * (1 - probabilities)
                effect += sign * float(shares @ probabilities)
                gradient[design.groups :] += design.sum_columns(slopes)[design.groups :]
                gradient[design.numeric] += slopes @ offsets
                gradient[index] += slopes.sum()
        return effect, gradient

    def _explain_gap(self, group: int, reference: int) -> dict[str, float]:
        """Return the part of the gap in selection rates that each control accounts for.

        Everyone is decided as the reference group is. A person's probability differs from that of someone with average
        controls, and that difference is shared among the controls in proportion to what each adds to the log-odds.
        These are Aumann-Shapley values, which do not depend on the controls' order. A control's part of the gap is its
        mean share in the group less its mean share in the reference group.
        """
        cells, design, coefficients = self._cells, self._design, self._fit.coefficients
        usual = np.where(np.isin(cells.groups, [group, reference]) & ~self._fit.is_fixed, cells.people.weights, 0.0)
        average = design.sum_columns(usual / usual.sum())[design.groups :] @ coefficients[design.groups :]
        base = expit(average + coefficients[reference])
        explained = dict.fromkeys(self._terms.controls, 0.0)
        for of_controls, offsets in self._list_points():
            rise, distance = expit(of_controls + coefficients[reference]) - base, of_controls - average
            slopes = np.divide(rise, distance, out=np.full(len(rise), base * (1 - base)), where=np.abs(distance) > 1e-7)
            for control in explained:
                own = coefficients * np.r_[np.zeros(design.groups), [owner == control for owner in design.owners]]
                of_control = design.predict(own)
                shares = slopes * (of_control + offsets @ own[design.numeric] - np.average(of_control, weights=usual))
                explained[control] += (self._average(shares, group) - self._average(shares, reference)) / 2
        return explained

    def _measure_proxy(self, group: int, reference: int) -> tuple[float | None, dict[str, float]]:
        """Return how well all the controls, and each alone, tell this group from the reference group.

        The measure is the R-squared of a linear regression in which both groups have equal weight. It is 0 if they are
        alike in the controls and 1 if the controls give the group away, and is adjusted for what chance would give.
        """
        cells, design = self._cells, self._design
        weights, chance = [], 0.0
        for index in (group, reference):
            own = np.where(cells.groups == index, cells.people.weights, 0.0)
            if not own.any():
                return None, {}
            weights.append(own / own.sum())
            chance += cells.clustered.weights[cells.groups == index].sum() / own.sum() ** 2 / 4
        controls, both = slice(design.groups, None), (weights[0] + weights[1]) / 2
        means = design.sum_columns(both)[controls]
        covariance = design.sum_products(both)[controls, controls] - np.outer(means, means)
        covariance[np.abs(covariance) < 1e-13] = 0.0
        half_difference = design.sum_columns(weights[0] - weights[1])[controls] / 2

        def measure(columns: list[int]) -> float:
            own = covariance[np.ix_(columns, columns)]
            inverse = invert(own) if columns else own
            fitted, by_chance = (
                half_difference[columns] @ inverse @ half_difference[columns],
                chance * np.trace(inverse @ own),
            )
            return float(np.clip((fitted - by_chance) / (1 - by_chance), 0, 1)) if by_chance < 1 else 0.0

        by_control = {
            control: measure([index for index, owner in enumerate(design.owners) if owner == control])
            for control in self._terms.controls
        }
        return measure(list(range(len(design.owners)))), by_control


def leave_unadjusted(reason: NotAdjusted | None) -> Adjusted:
    """Return a result with no figures."""
    return {
        "odds_ratio": None,
        "odds_ratio_interval": None,
        "marginal_effect": None,
        "marginal_effect_interval": None,
        "p_value": None,
        "significant": None,
        "raw_odds_ratio": None,
        "raw_gap": None,
        "explained": {},
        "unexplained": None,
        "proxy": None,
        "proxy_by_control": {},
        "reason": reason,
    }


def measure_typical_spread(cells: Cells, design: Design, fit: LogisticFit) -> float:
    """Return the standard deviation of the log-odds inside cells, over the people whose decision is in doubt."""
    spread = measure_spread(design, fit.coefficients)
    nearest = np.maximum(np.abs(design.predict(fit.coefficients)) - spread, 0.0)
    weights = cells.people.weights * expit(nearest) * expit(-nearest)
    return math.sqrt(np.average(spread**2, weights=weights)) if weights.any() else 0.0
