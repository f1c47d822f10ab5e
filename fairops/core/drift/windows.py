"""Computes every share over the last 1, 2, ... nights, and how far ordinary nights could have moved it."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fairops.core.counts import Floats
from fairops.core.drift.cohorts import Cohorts, interpolate_windows
from fairops.core.drift.shares import Reference, Share, to_angle, to_share
from fairops.core.drift.variation import Variation
from fairops.limits import LEAST_CELL

# False incidents a year from normal noise. One lasts several nights, and heavy tails add their own.
_YEARLY_ERROR = 0.1
_TESTS_PER_GROUP = 40  # about how many independent tests a group's shares and windows amount to on one night
# One night alone alerts at this many day effects. Student's t with three degrees of freedom goes that far about
# once in three years of four groups, and real nights have tails as heavy as that.
_HEAVY_TAIL = 13.0
_ORDINARY_PERSISTENCE = 0.35
_SHOCK_NIGHTS = 5  # about how long an extreme night lingers where day effects last
# Standard deviations between the newer and the older nights of a window, to say that a change has eased or begun.
_EASED = 2.5
_CHANGED = 4.0
_STEEP_FALL = 0.6  # of the usual acceptance. A fall to this needs less evidence, because it harms people at once.
_STEEP_TAIL = 5.0  # day effects, in place of _HEAVY_TAIL


@dataclass(frozen=True)
class Movement:
    """How one share, or one gap, has moved. Each array has an item for the last 1, 2, ... nights."""

    change: Floats  # as counted
    steady_change: Floats  # with each night capped, so that one extreme night does not carry a window
    margin: Floats  # what the window's own nights could do by ordinary variation
    reference_margin: Floats  # what the reference's error could add
    deviation: Floats  # one standard deviation of ordinary variation
    people: Floats

    def compute_strength(self, hysteresis: float = 1.0) -> Floats:
        """Return each window's change in units of its margin. The reference's error is the same every night."""
        strength: Floats = np.abs(self.steady_change) / np.hypot(hysteresis * self.margin, self.reference_margin)
        return strength

    def find_current_nights(self, longest: int) -> tuple[int, int]:
        """Return how many of the last nights are like one another, and how many may still count as evidence.

        The first reaches back to where the latest change began. The second is `longest`, or less if a change has since
        eased.
        """
        evidence_nights = longest
        # Start from the window whose change is most significant, and cut it at each change point within it.
        nights = int(np.argmax(np.abs(self.change[:longest]) / self.deviation[:longest])) + 1
        while nights > 1:
            change = self.change[:nights] * np.sign(self.change[nights - 1])
            deviation = self.deviation[: nights - 1]
            # For each split of the window, the change in its newer and in its older part.
            newer_fraction = self.people[: nights - 1] / self.people[nights - 1]
            newer = change[:-1]
            older = (change[-1] - newer_fraction * newer) / np.maximum(1 - newer_fraction, 1e-9)
            has_eased = (newer < older / 2) & (older - newer > _EASED * deviation)
            splits = has_eased if has_eased.any() else np.abs(newer - older) > _CHANGED * deviation
            if not splits.any():
                break
            significance = np.abs(newer - older) / deviation * np.sqrt(1 - newer_fraction.clip(max=1))
            nights = int(np.argmax(np.where(splits, significance, -1))) + 1
            if has_eased.any():
                evidence_nights = nights
        return nights, evidence_nights


class Windows:
    """The observed and the usual value of every share in every window, with its change and margins.

    Arrays are by window, group and share. Window 0 is the newest night, and window 6 the last seven. The exceptions
    are `people_by_night`, and `reference_margin`, which is the same for all windows. `observed` and `usual` are
    shares. Changes, margins and `deviation` are on the arcsine scale, and mean what they do in `Movement`.
    """

    def __init__(self, cohorts: Cohorts, reference: Reference, variation: Variation) -> None:
        nights = reference.compute_shares(cohorts)
        self._nights = nights
        self._variation = variation
        groups = len(reference.baseline.groups)
        weekdays = [day.weekday() for day in nights.days]
        self._z = NormalDist().inv_cdf(1 - _YEARLY_ERROR / 365 / (_TESTS_PER_GROUP * groups) / 2)

        # Half a person each way keeps a reference in which something never happened from calling it impossible.
        centre = (reference.values * reference.people + 0.5) / (reference.people + 1)
        usual_angles = to_angle(centre) + variation.weekday[weekdays]
        # Nor may a weekday's effect take a share all the way to 0 or 1.
        usual = to_share(usual_angles).clip(np.minimum(centre, 1 / 4) / 4, 1 - np.minimum(1 - centre, 1 / 4) / 4)

        # The figures that are shown weigh each night by its people.
        people = np.maximum(nights.people, 1e-300)
        recurrence = interpolate_windows(cohorts.recurrence[0])[: len(weekdays)]
        recurrence = np.c_[recurrence, recurrence.max(axis=1)][..., None]
        # A small group is often absent by chance. Of a larger one that is, earlier nights say nothing.
        is_absent = (nights.people[0] == 0) & (nights.people.mean(axis=0) >= LEAST_CELL)
        self.people_by_night = nights.people
        self.people: Floats = np.cumsum(nights.people, axis=0) / recurrence * ((reference.people > 0) & ~is_absent)
        self.observed = _compute_running_means(nights.values, people)
        self.usual: Floats = (_compute_running_means(usual, people) - centre + reference.values).clip(0, 1)

        # Verdicts do not: once day effects outweigh sampling noise, a larger night is no more evidence.
        noise = nights.dispersion / people
        weights = 1 / (noise + variation.day_effect**2)
        fractions = [weights[:count] / weights[:count].sum(axis=0) for count in range(1, len(weekdays) + 1)]
        effective_nights = np.array([1 / (each**2).sum(axis=0) for each in fractions])  # as if of equal weight
        sampling_variance = np.array([(each**2 * noise[: len(each)]).sum(axis=0) for each in fractions]) * recurrence
        weekday_variance = _compute_running_means(
            variation.weekday_variance[weekdays], weights
        ) / effective_nights.clip(max=7)
        day_margin = self._compute_day_margin(effective_nights, groups)
        self.sampling_margin: Floats = self._z * np.sqrt(sampling_variance)
        self.margin: Floats = np.sqrt(self._z**2 * (sampling_variance + weekday_variance) + day_margin**2)
        self.deviation: Floats = np.sqrt(
            sampling_variance + weekday_variance + variation.day_effect**2 / effective_nights
        )
        self.reference_margin = self._compute_reference_margin(reference, centre)

        own_margins = self._z * np.sqrt(noise + variation.weekday_variance[weekdays])
        steady = self._compute_capped_means(fractions, usual_angles, own_margins, day_margin)
        self.change: Floats = np.where(
            self.people > 0, _measure_distance(self.observed, _compute_running_means(usual, people)), 0.0
        )
        self.steady_change: Floats = np.where(
            self.people > 0, _measure_distance(steady, _compute_running_means(usual, weights)), 0.0
        )

    def get_movement(self, group: int, share: Share) -> Movement:
        """Return how one share of one group has moved."""
        at = (slice(None), group, share)
        return Movement(
            change=self.change[at],
            steady_change=self.steady_change[at],
            margin=self.margin[at],
            reference_margin=np.full(len(self.change), self.reference_margin[group, share]),
            deviation=self.deviation[at],
            people=np.cumsum(self.people_by_night[at]),
        )

    def to_points(self, angles: Floats) -> Floats:
        """Return distances on the arcsine scale as changes of each share, between its usual and its present value."""
        middle = to_share((to_angle(self.usual) + to_angle(self.observed)) / 2)
        points: Floats = np.minimum(angles * np.sqrt(middle * (1 - middle)) + angles**2 / 16, 1.0)
        return points

    def _compute_day_margin(self, effective_nights: Floats, groups: int) -> Floats:
        """Return how far day effects can move each window, given its effective number of nights."""
        variation = self._variation
        nearest_window = (effective_nights - 0.5).astype(int)
        window_effect = np.take_along_axis(interpolate_windows(variation.window_effect), nearest_window, axis=0)
        one_night = _HEAVY_TAIL * (max(groups, 4) / 4) ** 0.25 * variation.day_effect
        # Where day effects last, a false alert lasts too, so it has to be rarer.
        one_night *= 1 + (variation.persistence - _ORDINARY_PERSISTENCE).clip(0)
        # A longer window averages heavy tails out, as far as its nights are independent and outnumber a shock's.
        averaged = (window_effect / variation.window_effect[0]) ** 1.5 * np.sqrt(
            (_SHOCK_NIGHTS / effective_nights).clip(max=1)
        )
        margin: Floats = np.where(
            effective_nights < 1.5, one_night, np.maximum(self._z * window_effect, one_night * averaged)
        )

        tonight = 0, slice(None), Share.ACCEPTED
        falls_steeply = self.observed[tonight] <= _STEEP_FALL * self.usual[tonight]
        steep = np.maximum(_STEEP_TAIL * variation.day_effect, 1.5 * variation.largest)[:, Share.ACCEPTED]
        margin[tonight] = np.where(falls_steeply, np.minimum(margin[tonight], steep), margin[tonight])
        return margin

    def _compute_capped_means(
        self, fractions: list[Floats], usual_angles: Floats, own_margins: Floats, day_margin: Floats
    ) -> Floats:
        """Return each window's mean with its nights capped, so that most of them must have moved for it to alert."""
        means = [self._nights.values[0]]
        for count in range(2, len(fractions) + 1):
            usual = usual_angles[:count]
            cap = np.hypot(own_margins[:count], 1.5 * day_margin[count - 1])
            capped = self._nights.values[:count].clip(to_share(usual - cap), to_share(usual + cap))
            means.append((fractions[count - 1] * capped).sum(axis=0))
        return np.array(means)

    def _compute_reference_margin(self, reference: Reference, centre: Floats) -> Floats:
        """Return, by group and share, how far sampling and privacy noise can have moved the reference's own value."""
        people = np.maximum(reference.people, 1e-9)
        # Privacy noise can have moved a share of the reference by this much.
        bands = len(reference.baseline.edges) + 1
        slack = reference.baseline.noise * (bands + 12 * bands**0.5) / people / np.sqrt(centre * (1 - centre))
        margin: Floats = self._z * np.sqrt(reference.dispersion / people) + slack
        return margin


def _compute_running_means(values: Floats, weights: Floats) -> Floats:
    """Return the weighted mean of the first 1, 2, ... nights."""
    means: Floats = np.cumsum(weights * values, axis=0) / np.cumsum(weights, axis=0)
    return means


def _measure_distance(observed: Floats, usual: Floats) -> Floats:
    """Return the signed distance on the arcsine scale, or the root of the binomial deviance where that is less.

    The first overstates how unlikely it is that none of a few people is accepted. The second never does.
    """
    observed = observed.clip(1e-15, 1 - 1e-15)
    usual = usual.clip(1e-15, 1 - 1e-15)
    deviance = 2 * (observed * np.log(observed / usual) + (1 - observed) * np.log((1 - observed) / (1 - usual)))
    difference = to_angle(observed) - to_angle(usual)
    distance: Floats = np.sign(difference) * np.minimum(np.abs(difference), np.sqrt(deviance.clip(0)))
    return distance
