"""Whether the variation planted in simulated shares is the variation that is learned."""

import numpy as np
import pytest

from fairops.core.drift.shares import NightlyShares, Reference, Share
from fairops.core.drift.variation import learn_variation
from tests.core.drift_nights import days_ago, make_baseline

REFERENCE = Reference(make_baseline(groups=2))
# Of the first group. It is one half, so that its scale is 1, and other shares set no floor under it.
MEMBERS = 0, Share.MEMBERS


def simulate_day_effects(nights, size, persistence=0.0):
    """Return a stationary AR(1) series with this standard deviation."""
    shocks = np.random.default_rng(0).normal(size=nights)
    effects = [shocks[0]]
    for shock in shocks[1:]:
        effects.append(persistence * effects[-1] + np.sqrt(1 - persistence**2) * shock)
    return size * np.array(effects)


def make_nights(effects, people=10**6, at=MEMBERS):
    """Return nights, newest first, in which one share has these effects on the arcsine scale and binomial noise."""
    values = np.tile(REFERENCE.values, (len(effects), 1, 1))
    values[:, *at] = np.random.default_rng(1).binomial(people, (1 + np.sin(effects)) / 2) / people
    days = [days_ago(age) for age in range(len(effects))]
    return NightlyShares(days, values, np.full(values.shape, float(people)), REFERENCE.dispersion)


def learn(effects, people=10**6, live=False):
    nights = make_nights(effects, people)
    if live:
        return learn_variation(REFERENCE, None, nights, span=28)
    return learn_variation(REFERENCE, nights, None, span=len(effects))


@pytest.mark.parametrize(("size", "persistence"), [(0.01, 0.0), (0.1, 0.0), (0.05, 0.5), (0.05, 0.7)])
def test_the_size_and_persistence_of_day_effects_are_recovered(size, persistence):
    variation = learn(simulate_day_effects(364, size, persistence))
    assert variation.day_effect[MEMBERS] == pytest.approx(size, rel=0.15)
    assert variation.persistence[MEMBERS] == pytest.approx(persistence, abs=0.1)


def test_weekday_effects_are_recovered_and_not_taken_for_day_effects():
    planted = np.array([0.1, 0.0, 0.05, 0.0, 0.15, -0.1, -0.2])  # from Monday
    weekdays = [days_ago(age).weekday() for age in range(140)]
    variation = learn(planted[weekdays] + simulate_day_effects(140, 0.02))
    assert variation.weekday[:, *MEMBERS] == pytest.approx(planted, abs=0.015)
    assert variation.day_effect[MEMBERS] == pytest.approx(0.02, rel=0.15)
    assert variation.weekday_variance[:, *MEMBERS] == pytest.approx(0.02**2 / 20, rel=0.3)


def test_sampling_noise_is_not_taken_for_day_effects():
    # The noise of 400 people has a standard deviation of 0.05.
    assert learn(np.zeros(140), people=400).day_effect[MEMBERS] < 0.02


def test_day_effects_average_out_over_a_window_only_as_far_as_they_are_independent():
    independent = learn(simulate_day_effects(364, 0.05)).window_effect[:, *MEMBERS]
    lasting = learn(simulate_day_effects(364, 0.05, persistence=0.7)).window_effect[:, *MEMBERS]
    correlations = 0.7 ** np.abs(np.subtract.outer(range(28), range(28)))
    assert independent[-1] == pytest.approx(0.05 / np.sqrt(28), rel=0.2)
    assert lasting[-1] == pytest.approx(0.05 * np.sqrt(correlations.mean()), rel=0.2)


def test_one_extreme_night_of_the_reference_is_capped_but_remembered():
    effects = simulate_day_effects(140, 0.02)
    effects[70] = 0.6
    variation = learn(effects)
    assert variation.day_effect[MEMBERS] < 0.03  # uncapped, the standard deviation is 0.054
    assert variation.largest[MEMBERS] == pytest.approx(0.6, rel=0.1)


def test_a_drift_in_live_nights_is_not_learned_as_variation():
    effects = simulate_day_effects(84, 0.02) + 0.4 * (np.arange(84) < 42)
    assert learn(effects, live=True).day_effect[MEMBERS] < 0.03
    assert learn(effects, live=False).day_effect[MEMBERS] > 0.1


def test_a_break_in_live_nights_is_left_out_unless_it_recurs_on_one_weekday():
    once = simulate_day_effects(56, 0.01)
    weekly = once.copy()
    once[21] -= 0.5
    weekly[::7] -= 0.5
    assert learn(once, live=True).largest[MEMBERS] < 0.05
    assert learn(weekly, live=True).weekday[days_ago(0).weekday(), *MEMBERS] == pytest.approx(-0.5, abs=0.05)


def test_a_few_calm_nights_narrow_the_margins_only_gradually():
    assumed = learn_variation(REFERENCE, None, None, span=28).day_effect[MEMBERS]
    assert assumed == pytest.approx(0.015, rel=0.15)
    assert learn(np.zeros(7)).day_effect[MEMBERS] == pytest.approx(assumed * 3 / 4)
    assert learn(np.zeros(56)).day_effect[MEMBERS] < assumed / 4


def test_a_share_that_was_calm_by_luck_is_raised_towards_the_others():
    nights = make_nights(simulate_day_effects(56, 0.2), at=(0, Share.ACCEPTED))
    variation = learn_variation(REFERENCE, nights, None, span=56)
    assert variation.day_effect[1, Share.ACCEPTED] > 4 * variation.day_effect[MEMBERS]
