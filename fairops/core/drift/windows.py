"""Every share over the last 1, 2, ... nights, against how far ordinary nights could have moved it."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fairops.core.counts import Floats
from fairops.core.drift.cohorts import Cohorts, for_every_window
from fairops.core.drift.shares import Reference, Share, angle, share_at
from fairops.core.drift.variation import Variation
from fairops.limits import LEAST_CELL

# False incidents a year from normal noise. One lasts several nights, and heavy tails add their own.
_YEARLY_ERROR = 0.1
_TESTS_PER_GROUP = 40  # about how many independent tests a group's shares and windows amount to on one night
# One night alone alerts at this many day effects. Student's t with three degrees of freedom goes that far about
# once in three years of four groups, and real nights have tails as heavy as that.
_HEAVY_TAIL = 13.0
_ORDINARY_PERSISTENCE = 0.35
_SHOCK_NIGHTS = 5  # about how long a wild night lingers where day effects last
_EASED, _CHANGED = 2.5, 4.0  # standard deviations between the newer and the older nights of a window
_STEEP_FALL = 0.6  # of the usual acceptance. It needs less evidence, because it harms people at once.
_STEEP_TAIL = 5.0


@dataclass(frozen=True)
class Movement:
    """How one share, or one gap, has moved. Each array has an item for the last 1, 2, ... nights."""

    change: Floats  # as counted
    steady_change: Floats  # with each night capped, so that one wild night does not carry a window
    margin: Floats  # what the window's own nights could do by ordinary variation
    reference_margin: Floats  # what the reference's error could add
    deviation: Floats  # one standard deviation of ordinary variation
    people: Floats

    def strength(self, lenience: float = 1.0) -> Floats:
        """Return each window's change in units of its margin. The reference's error is the same every night."""
        strength: Floats = np.abs(self.steady_change) / np.hypot(lenience * self.margin, self.reference_margin)
        return strength

    def present(self, most: int) -> tuple[int, int]:
        """Return how many of the last nights are like one another, and how many may still count as evidence.

        The first is where the latest change began. The second is less than `most` if a change has since eased.
        """
        evidence = most
        nights = int(np.argmax(np.abs(self.change[:most]) / self.deviation[:most])) + 1
        while nights > 1:
            # For each split of the window, the change in its newer and in its older part.
            change, deviation = self.change[:nights] * np.sign(self.change[nights - 1]), self.deviation[: nights - 1]
            newer, part = change[:-1], self.people[: nights - 1] / self.people[nights - 1]
            older = (change[-1] - part * newer) / np.maximum(1 - part, 1e-9)
            has_eased = (newer < older / 2) & (older - newer > _EASED * deviation)
            splits = has_eased if has_eased.any() else np.abs(newer - older) > _CHANGED * deviation
            if not splits.any():
                break
            clearest = np.abs(newer - older) / deviation * np.sqrt(1 - part.clip(max=1))
            nights = int(np.argmax(np.where(splits, clearest, -1))) + 1
            evidence = nights if has_eased.any() else evidence
        return nights, evidence


class Windows:
    """Every array is by window, group and share. Window 0 is the newest night, and window 6 the last seven."""

    def __init__(self, cohorts: Cohorts, reference: Reference, variation: Variation) -> None:
        self._nights = nights = reference.shares_of(cohorts)
        self._variation = variation
        groups, weekdays = len(reference.baseline.groups), [day.weekday() for day in nights.days]
        self._z = NormalDist().inv_cdf(1 - _YEARLY_ERROR / 365 / (_TESTS_PER_GROUP * groups) / 2)

        # Half a person each way keeps a reference in which something never happened from calling it impossible.
        centre = (reference.values * reference.people + 0.5) / (reference.people + 1)
        usual_angles = angle(centre) + variation.weekday[weekdays]
        usual = share_at(usual_angles).clip(np.minimum(centre, 1 / 4) / 4, 1 - np.minimum(1 - centre, 1 / 4) / 4)

        # The figures that are shown weigh each night by its people.
        people = np.maximum(nights.people, 1e-300)
        recurrence = for_every_window(cohorts.recurrence[0])[: len(weekdays)]
        recurrence = np.c_[recurrence, recurrence.max(axis=1)][..., None]
        # A small group is often absent by chance. Of a larger one that is, earlier nights say nothing.
        is_absent = (nights.people[0] == 0) & (nights.people.mean(axis=0) >= LEAST_CELL)
        self.people_by_night = nights.people
        self.people: Floats = np.cumsum(nights.people, axis=0) / recurrence * ((reference.people > 0) & ~is_absent)
        self.observed = _means(nights.values, people)
        self.usual: Floats = (_means(usual, people) - centre + reference.values).clip(0, 1)

        # Verdicts do not: once day effects outweigh sampling noise, a larger night is no more evidence.
        noise = nights.dispersion / people
        weights = 1 / (noise + variation.day_effect**2)
        fractions = [weights[:count] / weights[:count].sum(axis=0) for count in range(1, len(weekdays) + 1)]
        worth = np.array([1 / (each**2).sum(axis=0) for each in fractions])  # in nights of equal weight
        sampling = np.array([(each**2 * noise[: len(each)]).sum(axis=0) for each in fractions]) * recurrence
        of_weekdays = _means(variation.weekday_variance[weekdays], weights) / worth.clip(max=7)
        day_margin = self._day_margin(worth, groups)
        self.sampling_margin: Floats = self._z * np.sqrt(sampling)
        self.margin: Floats = np.sqrt(self._z**2 * (sampling + of_weekdays) + day_margin**2)
        self.deviation: Floats = np.sqrt(sampling + of_weekdays + variation.day_effect**2 / worth)
        self.reference_margin = self._reference_margin(reference, centre)

        own_margins = self._z * np.sqrt(noise + variation.weekday_variance[weekdays])
        steady = self._capped_means(fractions, usual_angles, own_margins, day_margin)
        self.change: Floats = np.where(self.people > 0, _distance(self.observed, _means(usual, people)), 0.0)
        self.steady_change: Floats = np.where(self.people > 0, _distance(steady, _means(usual, weights)), 0.0)

    def movement(self, group: int, share: Share) -> Movement:
        at = (slice(None), group, share)
        return Movement(
            self.change[at],
            self.steady_change[at],
            self.margin[at],
            np.full(len(self.change), self.reference_margin[group, share]),
            self.deviation[at],
            np.cumsum(self.people_by_night[at]),
        )

    def in_points(self, angles: Floats) -> Floats:
        """Return distances on the arcsine scale as changes of each share, between its usual and its present value."""
        middle = share_at((angle(self.usual) + angle(self.observed)) / 2)
        points: Floats = np.minimum(angles * np.sqrt(middle * (1 - middle)) + angles**2 / 16, 1.0)
        return points

    def _day_margin(self, worth: Floats, groups: int) -> Floats:
        """Return how far day effects can move each window, which is worth so many nights."""
        variation = self._variation
        window_effect = np.take_along_axis(for_every_window(variation.window_effect), (worth - 0.5).astype(int), axis=0)
        one_night = _HEAVY_TAIL * (max(groups, 4) / 4) ** 0.25 * variation.day_effect
        # Where day effects last, a false alert lasts too, so it has to be rarer.
        one_night *= 1 + (variation.persistence - _ORDINARY_PERSISTENCE).clip(0)
        # A longer window averages heavy tails out, as far as its nights are independent and outnumber a shock's.
        averaged = (window_effect / variation.window_effect[0]) ** 1.5 * np.sqrt((_SHOCK_NIGHTS / worth).clip(max=1))
        margin: Floats = np.where(worth < 1.5, one_night, np.maximum(self._z * window_effect, one_night * averaged))

        tonight = 0, slice(None), Share.ACCEPTED
        falls_steeply = self.observed[tonight] <= _STEEP_FALL * self.usual[tonight]
        steep = np.maximum(_STEEP_TAIL * variation.day_effect, 1.5 * variation.largest)[:, Share.ACCEPTED]
        margin[tonight] = np.where(falls_steeply, np.minimum(margin[tonight], steep), margin[tonight])
        return margin

    def _capped_means(
        self, fractions: list[Floats], usual_angles: Floats, own_margins: Floats, day_margin: Floats
    ) -> Floats:
        """Return each window's mean with its nights capped, so that most of them must have moved for it to alert."""
        means = [self._nights.values[0]]
        for count in range(2, len(fractions) + 1):
            usual, cap = usual_angles[:count], np.hypot(own_margins[:count], 1.5 * day_margin[count - 1])
            capped = self._nights.values[:count].clip(share_at(usual - cap), share_at(usual + cap))
            means.append((fractions[count - 1] * capped).sum(axis=0))
        return np.array(means)

    def _reference_margin(self, reference: Reference, centre: Floats) -> Floats:
        people = np.maximum(reference.people, 1e-9)
        # Privacy noise can have moved a share of the reference by this much.
        bands = len(reference.baseline.edges) + 1
        slack = reference.baseline.noise * (bands + 12 * bands**0.5) / people / np.sqrt(centre * (1 - centre))
        margin: Floats = self._z * np.sqrt(reference.dispersion / people) + slack
        return margin


def _means(values: Floats, weights: Floats) -> Floats:
    """Return the weighted mean of the first 1, 2, ... nights."""
    means: Floats = np.cumsum(weights * values, axis=0) / np.cumsum(weights, axis=0)
    return means


def _distance(observed: Floats, usual: Floats) -> Floats:
    """Return the signed distance on the arcsine scale, or the root of the binomial deviance where that is less.

    The first overstates how unlikely it is that none of a few people is accepted. The second never does.
    """
    observed, usual = observed.clip(1e-15, 1 - 1e-15), usual.clip(1e-15, 1 - 1e-15)
    deviance = 2 * (observed * np.log(observed / usual) + (1 - observed) * np.log((1 - observed) / (1 - usual)))
    difference = angle(observed) - angle(usual)
    distance: Floats = np.sign(difference) * np.minimum(np.abs(difference), np.sqrt(deviance.clip(0)))
    return distance
