"""Linear and logistic regression on cells of people, from their sums alone.

A cell holds the people who share a group and a level of every categorical control. Their numeric controls differ, so
the cell has their means and covariances. That is all that least squares needs. A logistic regression also needs people
in one cell to have nearly the same probability, so its cells are split by narrow bands of the numeric controls' joint
effect. What variation is left inside a cell is allowed for by treating it as two points, one standard deviation of that
effect to either side of its mean.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from fairops.core.counts import Floats, Indexes, Mask

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_STEPS = 100
_SETTLED = 1e-11  # the gain in log-likelihood for each person, under which another step is not worth taking
_MOST_RESTARTS = 5
_WORTH_A_RESTART = 1e-4  # the same, for a step that ignores the cells whose decisions are certain
_CERTAIN = 12.0  # a log-odds beyond which a cell's decisions are taken to be fixed by the model


@dataclass(frozen=True)
class Sums:
    """For each cell, a total weight, and under those weights the means and covariances of the numeric columns."""

    weights: Floats
    means: Floats
    covariances: Floats

    def take(self, which: Indexes) -> "Sums":
        """Return the sums of some cells."""
        return Sums(self.weights[which], self.means[which], self.covariances[which])

    def measure_mean_squares(self, constants: Floats, slopes: Floats) -> Floats:
        """Return each cell's mean square of its constant plus the numeric columns times the slopes."""
        squares: Floats = (constants + self.means @ slopes) ** 2 + self.covariances @ slopes @ slopes
        return squares


@dataclass(frozen=True)
class Cells:
    """People in cells. Each array has an item for each cell."""

    groups: Indexes
    codes: Indexes  # the decision, or for amounts, the label
    levels: Indexes  # a column for each categorical term, numbered from 0
    people: Sums
    clustered: Sums  # each row weighted once more, by its person's whole weight; the same where people are independent

    @property
    def are_independent(self) -> bool:
        return self.clustered is self.people

    def take(self, which: Indexes, groups: Indexes | None = None) -> "Cells":
        """Return some of the cells, and if `groups` is given, put them into those groups."""
        people = self.people.take(which)
        clustered = people if self.are_independent else self.clustered.take(which)
        return Cells(
            self.groups[which] if groups is None else groups, self.codes[which], self.levels[which], people, clustered
        )


@dataclass(frozen=True)
class Terms:
    """The control behind each categorical term and each numeric one. A number that can be missing has one of each."""

    categorical: Sequence[str]
    numeric: Sequence[str]

    @property
    def controls(self) -> list[str]:
        return sorted({*self.categorical, *self.numeric})


class Design:
    """A model's matrix, with a row for each cell.

    Its columns are one for each group, one for each level of a categorical term but its largest, and then the numeric
    terms. `owners` names the control behind each column after the groups'.
    """

    def __init__(self, cells: Cells, groups: int, terms: Terms) -> None:
        from scipy.sparse import hstack  # not at the top: most audits have no regression

        self.groups = groups
        self.owners: list[str] = []
        blocks = [_build_indicators(cells.groups, groups)]
        for control, levels in zip(terms.categorical, cells.levels.T, strict=True):
            people = np.bincount(levels, cells.people.weights)
            kept = np.setdiff1d(np.flatnonzero(people), [people.argmax()])
            blocks.append(_build_indicators(levels, len(people))[:, kept])
            self.owners += [control for _ in kept]
        self.owners += terms.numeric
        self.size = groups + len(self.owners)
        self.numeric = slice(self.size - len(terms.numeric), self.size)
        self.indicators = hstack(blocks, format="csr")
        self.means = cells.people.means[:, : len(terms.numeric)]
        self.covariances = cells.people.covariances[:, : len(terms.numeric), : len(terms.numeric)]

    def predict(self, coefficients: Floats) -> Floats:
        """Return each cell's mean of the columns times the coefficients."""
        predicted: Floats = (
            self.indicators @ coefficients[: self.numeric.start] + self.means @ coefficients[self.numeric]
        )
        return predicted

    def sum_columns(self, weights: Floats) -> Floats:
        """Return the sum of the rows, each times its cell's weight."""
        return np.concatenate([weights @ self.indicators, weights @ self.means])

    def sum_products(self, weights: Floats, weights_within: Floats | None = None) -> Floats:
        """Return X'WX over people. The variation inside cells can be given weights of its own."""
        weighted = self._transposed.multiply(weights).tocsr()
        across = weighted @ self.means
        within = np.tensordot(weights if weights_within is None else weights_within, self.covariances, 1)
        numeric = (self.means.T * weights) @ self.means + within
        return np.block([[(weighted @ self.indicators).toarray(), across], [across.T, numeric]])

    def build_contrast(self, group: int, reference: int) -> Floats:
        """Return the weights on the coefficients that give one group's less the reference group's."""
        contrast = np.zeros(self.size)
        contrast[[group, reference]] = 1, -1
        return contrast

    @cached_property
    def _transposed(self) -> "csr_array":
        return self.indicators.T.tocsr()


@dataclass(frozen=True)
class Estimates:
    """A model's coefficients and their covariance. `identified` projects on what the data can tell apart."""

    coefficients: Floats
    covariance: Floats
    identified: Floats

    def can_estimate(self, contrast: Floats) -> bool:
        """Return whether the data fixes this combination of the coefficients."""
        return bool(np.allclose(contrast @ self.identified, contrast, atol=1e-5))

    def measure_error(self, gradient: Floats) -> float:
        """Return the standard error of a figure that has this gradient in the coefficients."""
        return math.sqrt(max(float(gradient @ self.covariance @ gradient), 0.0))


@dataclass(frozen=True)
class LogisticFit(Estimates):
    """A logistic regression. `is_fixed` marks the cells whose people all got the decision that it is certain of."""

    is_fixed: Mask


def fit_least_squares(cells: Cells, design: Design) -> Estimates:
    """Regress the last numeric column on the design. The covariance is robust to unequal variances."""
    people = cells.people
    products = design.sum_products(people.weights)
    inverse = invert(products)
    with_amount = design.sum_columns(people.weights * people.means[:, -1])
    with_amount[design.numeric] += people.weights @ people.covariances[:, -1, :-1]
    coefficients = inverse @ with_amount
    constants = -(design.indicators @ coefficients[: design.numeric.start])
    squared_errors = cells.clustered.measure_mean_squares(constants, np.r_[-coefficients[design.numeric], 1])
    covariance = inverse @ design.sum_products(cells.clustered.weights * squared_errors) @ inverse
    independent = people.weights.sum() ** 2 / cells.clustered.weights.sum()
    left_over = independent - np.trace(inverse @ products)
    # With no degree of freedom left the fit is perfect, and says nothing of its own error.
    identified = inverse @ products if left_over > 0.5 else np.zeros(products.shape)
    return Estimates(coefficients, covariance * independent / max(left_over, 0.5), identified)


def fit_logistic(cells: Cells, design: Design) -> LogisticFit:
    """Regress the cells' decisions on the design, by Newton's method.

    Where some controls separate accepted from declined people, their coefficients grow until those cells no longer
    count. The other coefficients are then right, and `identified` says which they are.
    """
    people, accepted = cells.people.weights, cells.codes.astype(float)
    coefficients = _climb(design, np.zeros(design.size), people, accepted)
    for _ in range(_MOST_RESTARTS):
        # One extreme value can dominate the information although its decision is certain, which makes every step tiny.
        doubtful = np.where(_find_fixed(design, coefficients, accepted), 0.0, people)
        gradient, information = _differentiate(design, coefficients, doubtful, accepted)
        step = invert(information) @ gradient
        if gradient @ step < _WORTH_A_RESTART * people.min():
            break
        coefficients = _climb(design, _search_line(design, coefficients, step, people, accepted)[0], people, accepted)
    log_odds, is_fixed = design.predict(coefficients), _find_fixed(design, coefficients, accepted)
    _, information = _differentiate(design, coefficients, people, accepted)
    covariance = invert(information)
    if not cells.are_independent:
        residuals = accepted - expit(log_odds)
        covariance = covariance @ design.sum_products(cells.clustered.weights * residuals**2) @ covariance
    products = design.sum_products(np.where(is_fixed, 0.0, people))
    return LogisticFit(coefficients, covariance, invert(products) @ products, is_fixed)


def count_people_behind(cells: Cells, design: Design, group: int, reference: int, among: Mask | None = None) -> float:
    """Return how many independent people an adjusted difference rests on, in whichever group has fewer.

    By least squares it is a difference of two weighted means. A large group that shares the reference group's controls
    through only three people puts all its weight on those three, and so counts as three.
    """
    used = np.ones(len(cells.groups), bool) if among is None else among
    loadings = invert(design.sum_products(cells.people.weights * used)) @ design.build_contrast(group, reference)
    squares = [
        loadings @ design.sum_products(cells.clustered.weights * (used & (cells.groups == each))) @ loadings
        for each in (group, reference)
    ]
    return float(1 / max(squares)) if max(squares) > 0 else 0.0


def measure_spread(design: Design, coefficients: Floats) -> Floats:
    """Return the standard deviation of the log-odds inside each cell."""
    slopes = coefficients[design.numeric]
    spread: Floats = np.sqrt(np.maximum(design.covariances @ slopes @ slopes, 0.0))
    return spread


def invert(matrix: Floats) -> Floats:
    """Return a generalized inverse of a symmetric matrix, whatever the units of its columns."""
    diagonal = np.diag(matrix)
    scale = np.divide(1, np.sqrt(np.abs(diagonal)), out=np.zeros(len(matrix)), where=diagonal > 0)
    scales = np.outer(scale, scale)
    inverse: Floats = np.linalg.pinv(matrix * scales, rtol=1e-11, hermitian=True) * scales
    return inverse


def _build_indicators(indexes: Indexes, size: int) -> "csr_array":
    from scipy.sparse import csr_array

    rows = len(indexes)
    return csr_array((np.ones(rows), indexes, np.arange(rows + 1)), shape=(rows, size))


def _climb(design: Design, coefficients: Floats, people: Floats, accepted: Floats) -> Floats:
    """Take Newton's steps from these coefficients until another is not worth taking."""
    for _ in range(_MOST_STEPS):
        gradient, information = _differentiate(design, coefficients, people, accepted)
        step = invert(information) @ gradient
        if gradient @ step < _SETTLED * people.min():
            break
        coefficients, has_gained = _search_line(design, coefficients, step, people, accepted)
        if not has_gained:
            break
    return coefficients


def _search_line(
    design: Design, coefficients: Floats, step: Floats, people: Floats, accepted: Floats
) -> tuple[Floats, bool]:
    """Halve a step until it does not lower the likelihood. Return where it leads, and whether that is a gain."""
    likelihood = _measure_likelihood(design, coefficients, people, accepted)
    for halvings in range(30):
        moved = coefficients + step / 2**halvings
        gain = _measure_likelihood(design, moved, people, accepted) - likelihood
        if gain >= 0:
            return moved, gain > 1e-15 * abs(likelihood)
    return coefficients, False


def _find_fixed(design: Design, coefficients: Floats, accepted: Floats) -> Mask:
    """Return which cells got the decision that the model is certain of."""
    fixed: Mask = (2 * accepted - 1) * design.predict(coefficients) - measure_spread(design, coefficients) > _CERTAIN
    return fixed


def _measure_likelihood(design: Design, coefficients: Floats, people: Floats, accepted: Floats) -> float:
    against = (1 - 2 * accepted) * design.predict(coefficients)  # the log-odds of the decision that they did not get
    spread = measure_spread(design, coefficients)
    return float(-people @ (np.logaddexp(0, against + spread) + np.logaddexp(0, against - spread)) / 2)


def _differentiate(design: Design, coefficients: Floats, people: Floats, accepted: Floats) -> tuple[Floats, Floats]:
    """Return the gradient of the log-likelihood, and the information matrix."""
    log_odds, spread = design.predict(coefficients), measure_spread(design, coefficients)
    high, low = expit(log_odds + spread), expit(log_odds - spread)
    variance = (high * (1 - high) + low * (1 - low)) / 2
    # How steeply the probability rises across the cell, which in a narrow one is the variance.
    steepness = np.divide(high - low, 2 * spread, out=variance.copy(), where=spread > 1e-6)
    gradient = design.sum_columns(people * (accepted - (high + low) / 2))
    gradient[design.numeric] -= np.tensordot(people * steepness, design.covariances, 1) @ coefficients[design.numeric]
    return gradient, design.sum_products(people * variance, people * steepness)
