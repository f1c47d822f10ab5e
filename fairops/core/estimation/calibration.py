"""Recalibrates a proxy on the people who reported their group.

A recalibrated probability is proportional to exp(offset of the group) * probability ** power. The offsets mend wrong
prior odds, and the power mends a proxy that is too sure of itself, or not sure enough.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairops.core.counts import Floats

LEAST_REPORTED = 200  # independent people. With fewer, a recalibration would add more error than it is likely to mend.
_PRIOR_DEVIATION = 1.0  # of each parameter, which keeps the fit finite where the proxy is never wrong
_PRIOR_OF_REPORTING = 0.5  # the standard deviation of the logarithm of how much more often one group reports
_LEAST_RELATIVE_RATE = 0.3
_MOST_STEPS = 25
_LONGEST_STEP = 1.0
_SETTLED = 1e-4


@dataclass(frozen=True)
class Recalibration:
    """One column's offsets, by group, and its power."""

    offsets: Floats
    power: float = 1.0

    @classmethod
    def none(cls, groups: int) -> "Recalibration":
        """Return the recalibration that changes nothing."""
        return cls(np.zeros(groups))

    def move(self, step: Floats) -> "Recalibration":
        """Return a copy with `step` added to the offsets, and its last item to the power."""
        return Recalibration((self.offsets + step[:-1]).round(8), round(self.power + float(step[-1]), 8))


@dataclass(frozen=True)
class Likelihood:
    """The gradient of the reported answers' log-likelihood, and its information, for the offsets and then the power."""

    gradient: Floats
    information: Floats


def fit_recalibration(groups: int, measure: Callable[[Recalibration], Likelihood]) -> tuple[Recalibration, Floats]:
    """Return the recalibration that best explains the reported answers, and its covariance, by Newton's method."""
    current = Recalibration.none(groups)
    prior = np.eye(groups + 1) / _PRIOR_DEVIATION**2
    for _ in range(_MOST_STEPS):
        likelihood = measure(current)
        covariance = np.linalg.inv(likelihood.information + prior).astype(float)
        step = covariance @ (likelihood.gradient - prior @ np.r_[current.offsets, current.power - 1])
        longest = float(np.abs(step).max())
        step *= _LONGEST_STEP / max(longest, _LONGEST_STEP)
        step[-1] = max(step[-1], -current.power / 2)  # a negative power would turn the proxy upside down
        current = current.move(step)
        if longest < _SETTLED:
            break
    return current, covariance


def is_even_enough(relative_rates: Floats, variances: Floats) -> bool:
    """Return whether every group reports often enough, against everyone, for the answers to say how the proxy errs."""
    return bool(np.all(relative_rates + 2 * np.sqrt(variances) > _LEAST_RELATIVE_RATE))


def allow_for_reporting(
    fitted: Recalibration, covariance: Floats, relative_rates: Floats, variances: Floats
) -> tuple[Recalibration, Floats]:
    """Return a recalibration for everyone, from one for the people who reported.

    A group that reports twice as often has twice the odds among those people, however good the proxy is.
    `relative_rates` estimates each group's rate of reporting over everyone's, with these `variances`.
    """
    trust = _PRIOR_OF_REPORTING**2 / (_PRIOR_OF_REPORTING**2 + variances)
    rates = np.maximum(1 + trust * (relative_rates - 1), 0.05)
    errors = (1 - trust) * _PRIOR_OF_REPORTING**2 / rates**2
    return fitted.move(np.r_[-np.log(rates), 0.0]), covariance + np.diag(np.r_[errors, 0.0])


def list_errors(covariance: Floats) -> list[Floats]:
    """Return independent steps of one standard deviation that together have this covariance.

    Adding the same number to every offset changes no probability, so that direction is left out.
    """
    groups = len(covariance) - 1
    centre = np.eye(groups + 1)
    centre[:groups, :groups] -= 1 / groups
    values, vectors = np.linalg.eigh(centre @ covariance @ centre)
    return list((vectors * np.sqrt(values.clip(0))).T[1:])
