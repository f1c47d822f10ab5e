"""How much a project's shares vary from night to night when nothing is wrong, learned from its own nights.

On the arcsine scale, a night's share is its usual value, plus the effect of its weekday, plus a day effect, plus
sampling noise. Day effects follow one another: each keeps a part of the one before (an AR(1) process). Their size and
that part are not known, so each pair on a grid is weighed by how well it explains the nights. With few nights the
weights stay wide, and so do the margins.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fairops.core.counts import Floats, Mask
from fairops.core.drift.cohorts import LONGEST_WINDOW, WINDOWS
from fairops.core.drift.shares import OUTCOME_SHARES, SCORE_SHARES, NightlyShares, Reference, Share, to_angle

# The grid. A size is the standard deviation of a day effect for a share near one half, where 0.02 is one point.
_SIZES = np.geomspace(0.002, 1.0, 28)
_PERSISTENCES = np.array([0.0, 0.25, 0.5, 0.7, 0.9])
_PERSISTENCE_PRIOR = np.array([0.4, 0.2, 0.2, 0.12, 0.08])
# Together these put the margin of a first night, with nothing learned, at about 12 points.
_PRIOR_SIZE = 0.015
_PRIOR_WEEKDAY = 0.025
_UPPER_QUANTILE = 0.9
_OUTLIER = 3.5  # standard deviations, at which a night is capped while learning
_TREND_NIGHTS = 15  # around a live night, whose median is its centre
_LIVE_PERSISTENCE = 0.7  # the least that is assumed when learning from live nights
_LIVE_ALLOWANCE = 1.2  # a factor on the effects of windows, when learning from live nights
# A live night is a break if it is further from its centre than both this size and so many usual steps between nights.
_BREAK_SIZE = 0.15
_BREAK_STEPS = 7.0


@dataclass(frozen=True)
class Variation:
    """How much each share varies from night to night when nothing is wrong.

    Everything is on the arcsine scale. The last two axes of every array are the group and the share.
    """

    weekday: Floats  # the effect of each weekday, from Monday
    weekday_variance: Floats  # of those estimates
    day_effect: Floats  # the likeliest standard deviation of a day effect
    persistence: Floats  # the likely correlation of one night's effect with the next
    # For each of WINDOWS, an upper estimate of the standard deviation of its mean day effect less the reference's.
    window_effect: Floats
    largest: Floats  # the furthest that any of the nights was from its usual value


def learn_variation(
    reference: Reference, own_nights: NightlyShares | None, live_nights: NightlyShares | None, span: float
) -> Variation:
    """Estimate the weekday effects, and the size and persistence of day effects, of every share.

    `own_nights` are the reference's. `span` is how many nights the reference's mean is taken to average over. Live
    nights may have drifted, so they count only by how far each is from the nights around it.
    """
    # One shift of the scores moves a share near 0 or 1, or a mean rank, less than a share near one half.
    scale = np.maximum(4 * reference.values * (1 - reference.values) * reference.dispersion, 1e-3) ** (1 / 3)
    residuals = np.zeros((0, *scale.shape))  # by night, group and share
    noise = np.zeros((0, *scale.shape))
    days = []
    for nights, live in ((own_nights, False), (live_nights, True)):
        if nights is not None:
            more_residuals, more_noise = _compute_residuals(nights, scale, live)
            residuals = np.concatenate([residuals, more_residuals])
            noise = np.concatenate([noise, more_noise])
            days += nights.days
    weekdays = np.array([day.weekday() for day in days], dtype=int)

    weekday, weekday_variance, residuals = _take_out_weekdays(residuals, noise, weekdays, scale)
    largest = np.abs(residuals).max(axis=0, initial=0.0)
    capped, _ = _cap_outliers(residuals, noise)
    weights = _weigh_grid(capped, noise, scale)

    # Taking out the trend hides how far live nights follow one another, and some of how much they vary.
    persistences = np.maximum(_PERSISTENCES, _LIVE_PERSISTENCE) if live_nights else _PERSISTENCES
    learned = _summarize_grid(weights, persistences, span)
    if live_nights:
        learned[1:] *= _LIVE_ALLOWANCE
    # A few calm nights prove little, so what is assumed without any gives way over four weeks.
    assumed = _summarize_grid(_build_prior()[..., None, None], persistences, span)
    learned = np.maximum(_raise_to_common_floor(learned, reference), assumed * (1 - len(weekdays) / LONGEST_WINDOW))
    mean_persistence = np.tensordot(_PERSISTENCES, weights.sum(axis=0), 1)
    return Variation(
        weekday=weekday,
        weekday_variance=weekday_variance,
        day_effect=learned[0] * scale,
        persistence=_raise_to_common_floor(mean_persistence[None], reference)[0],
        window_effect=learned[1:] * scale,
        largest=largest,
    )


def _summarize_grid(weights: Floats, persistences: Floats, span: float) -> Floats:
    """Return the likely size of a day effect under these weights, followed by an upper estimate for each of WINDOWS."""
    of_reference = _compute_variance_of_mean(round(span), persistences)
    windows = [
        _SIZES[:, None] * np.sqrt(_compute_variance_of_mean(nights, persistences) + of_reference) for nights in WINDOWS
    ]
    likely = np.exp(np.tensordot(np.log(_SIZES), weights.sum(axis=1), 1))
    return np.array([likely, *(_compute_upper_quantile(sizes, weights) for sizes in windows)])


def _raise_to_common_floor(learned: Floats, reference: Reference) -> Floats:
    """Return the estimates with each share that depends on scores raised to at least the mean of all such shares.

    The mean is weighted by people. Among dozens of shares, some have had calm weeks by luck.
    """
    score_driven = [*SCORE_SHARES, Share.ACCEPTED, *OUTCOME_SHARES]
    values = reference.values[:, score_driven]
    people = reference.people[:, score_driven] * ((values > 0) & (values < 1))
    common = (learned[..., score_driven] * people).sum(axis=(1, 2)) / max(people.sum(), 1e-300)
    floored = learned.copy()
    floored[..., score_driven] = np.maximum(learned[..., score_driven], common[:, None, None])
    return floored


def _build_prior() -> Floats:
    """Return the prior weight of each size and persistence on the grid.

    It is Student's t on the logarithm of the size, so that a few extreme nights are enough to outweigh it.
    """
    weights: Floats = np.outer((1 + np.log(_SIZES / _PRIOR_SIZE) ** 2 / 2.5) ** -2.5, _PERSISTENCE_PRIOR)
    weights /= weights.sum()
    return weights


def _compute_residuals(nights: NightlyShares, scale: Floats, live: bool) -> tuple[Floats, Floats]:
    """Return each night's distance from its centre, and its sampling variance, which is infinite if it has no value.

    The centre is the mean of all the nights or, for live nights, the median of those around it.
    """
    has_value = nights.people > 0
    angles = to_angle(nights.values)
    if live:
        centres, neighbours = _compute_running_median(angles, has_value)
    else:
        centres = (angles * nights.people).sum(axis=0) / np.maximum(nights.people.sum(axis=0), 1e-300)
        neighbours = has_value.sum(axis=0)
    usable = has_value & (neighbours >= 3)
    # A centre lies nearer to the nights that it was made from than the true one does.
    residuals = (angles - centres) * np.sqrt(neighbours / np.maximum(neighbours - 1, 1))
    noise = nights.dispersion / np.maximum(nights.people, 1e-300)
    if live:
        usable &= ~_find_breaks(nights.days, angles, np.where(usable, residuals, 0.0), usable, scale)
    return np.where(usable, residuals, 0.0), np.where(usable, noise, np.inf)


def _compute_running_median(angles: Floats, has_value: Mask) -> tuple[Floats, Floats]:
    """Return the median of the nights around each night, and how many of them have a value."""
    half = _TREND_NIGHTS // 2
    padded = np.pad(np.where(has_value, angles, np.inf), [(half, half), (0, 0), (0, 0)], constant_values=np.inf)
    ordered = np.sort(sliding_window_view(padded, _TREND_NIGHTS, axis=0))
    counts = np.isfinite(ordered).sum(axis=-1, keepdims=True)
    lower_middle = np.take_along_axis(ordered, ((counts - 1) // 2).clip(min=0), axis=-1)[..., 0]
    upper_middle = np.take_along_axis(ordered, counts // 2, axis=-1)[..., 0]
    # Of an even number, the point between the two middle values that is nearest to the night's own.
    centres = angles.clip(lower_middle, upper_middle)
    return np.where(has_value, centres, angles), counts[..., 0].astype(float)


def _find_breaks(days: Sequence[dt.date], angles: Floats, residuals: Floats, usable: Mask, scale: Floats) -> Mask:
    """Return a mask of the live nights that are gross departures, which must not be learned as usual.

    They are usual after all if most nights differ about as much, or if they recur on one weekday.
    """
    steps = np.where(usable[1:] & usable[:-1], np.abs(np.diff(angles, axis=0)), np.inf)
    middle = (np.isfinite(steps).sum(axis=0, keepdims=True) - 1).clip(min=0) // 2
    usual_step = np.take_along_axis(np.sort(steps, axis=0), middle, axis=0) if len(steps) else np.inf
    limit = np.maximum(_BREAK_STEPS * usual_step, _BREAK_SIZE * scale)
    weekdays = np.array([day.weekday() for day in days])
    same_weekday = (weekdays == weekdays[:, None]).astype(float)
    is_break = np.zeros(residuals.shape, bool)
    for signed in (residuals, -residuals):
        recurs = np.tensordot(same_weekday, signed > limit / 2, 1) >= 2
        is_break |= (signed > limit) & ~recurs
    return is_break


def _cap_outliers(residuals: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Return the residuals with outliers pulled in, and a rough variance of the day effects."""
    has_value = np.isfinite(noise)
    own_noise = np.where(has_value, noise, 0.0)
    capped = residuals
    variance = np.zeros(residuals.shape[1:])
    for _ in range(3):
        weights = 1 / (noise + variance) ** 2
        variance = ((weights * (capped**2 - own_noise)).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)).clip(0)
        limit = _OUTLIER * np.sqrt(own_noise + variance)
        capped = residuals.clip(-limit, limit)
    return capped, variance


def _take_out_weekdays(
    residuals: Floats, noise: Floats, weekdays: NDArray[np.int_], scale: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the weekdays' effects, their variances, and what is left of the residuals.

    An effect that rests on few or small nights is shrunk towards none.
    """
    is_weekday = (weekdays == np.arange(7)[:, None]).astype(float)
    effects = np.zeros((7, *scale.shape))
    for _ in range(3):
        capped, day_variance = _cap_outliers(residuals - effects[weekdays], noise)
        precisions = 1 / (noise + day_variance)
        precision = np.tensordot(is_weekday, precisions, 1)
        means = np.tensordot(is_weekday, precisions * (capped + effects[weekdays]), 1) / np.maximum(precision, 1e-300)
        # Empirical Bayes: the prior variance is how far the weekdays' means vary beyond their own noise.
        excess = np.where(precision > 0, means**2 - 1 / np.maximum(precision, 1e-300), 0.0)
        prior = np.maximum(
            excess.sum(axis=0) / np.maximum((precision > 0).sum(axis=0), 1), (_PRIOR_WEEKDAY * scale) ** 2
        )
        variances = 1 / (precision + 1 / prior)
        effects = means * precision * variances
    # The effects have taken up some of the nights' own variation.
    left = 1 - (precisions * variances[weekdays])
    return effects, variances, (residuals - effects[weekdays]) * np.isfinite(noise) / np.sqrt(left.clip(0.25))


def _weigh_grid(residuals: Floats, noise: Floats, scale: Floats) -> Floats:
    """Return the posterior weight of each size and persistence, by a Kalman filter along the nights."""
    shape = (len(_SIZES), len(_PERSISTENCES), *scale.shape)
    stationary = (_SIZES[:, None, None, None] * scale) ** 2
    persistence = _PERSISTENCES[:, None, None]
    effect = np.zeros(shape)  # the predicted day effect
    uncertainty = np.broadcast_to(stationary, shape)  # the variance of that prediction
    log_weights = np.zeros(shape)
    for residual, own_noise in zip(residuals, noise, strict=True):
        variance = uncertainty + own_noise
        innovation = residual - effect
        log_weights -= (np.log1p(uncertainty / own_noise) + innovation**2 / variance) / 2
        gain = uncertainty / variance
        effect = persistence * (effect + gain * innovation)
        uncertainty = persistence**2 * uncertainty * (1 - gain) + (1 - persistence**2) * stationary
    weights = np.exp(log_weights - log_weights.max(axis=(0, 1))) * _build_prior()[..., None, None]
    posterior: Floats = weights / weights.sum(axis=(0, 1))
    return posterior


def _compute_variance_of_mean(nights: int, persistences: Floats) -> Floats:
    """Return, for each persistence, the variance of the mean of so many consecutive day effects of variance 1."""
    lags = np.arange(1, nights)
    variance: Floats = (1 + 2 * ((1 - lags / nights) * persistences[:, None] ** lags).sum(axis=1)) / nights
    return variance


def _compute_upper_quantile(values: Floats, weights: Floats) -> Floats:
    """Return, by group and share, an upper quantile of values on the grid under the grid's weights."""
    order = np.argsort(values, axis=None)
    reached = np.cumsum(weights.reshape(-1, *weights.shape[2:])[order], axis=0)
    quantile: Floats = values.ravel()[order][(reached < _UPPER_QUANTILE).sum(axis=0)]
    return quantile
