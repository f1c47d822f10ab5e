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
        nights, groups = reference.shares_of(cohorts), len(reference.baseline.groups)
        count, weekdays = len(nights.days), [day.weekday() for day in nights.days]
        self.z = NormalDist().inv_cdf(1 - _YEARLY_ERROR / 365 / (_TESTS_PER_GROUP * groups) / 2)
        self.people_by_night = nights.people

        # Half a person each way keeps a reference in which something never happened from calling it impossible.
        centre = (reference.values * reference.people + 0.5) / (reference.people + 1)
        usual_angles = angle(centre) + variation.weekday[weekdays]
        usual = share_at(usual_angles).clip(np.minimum(centre, 1 / 4) / 4, 1 - np.minimum(1 - centre, 1 / 4) / 4)
        people = np.maximum(nights.people, 1e-300)
        noise = nights.dispersion / people

        recurrence = for_every_window(cohorts.recurrence[0])[:count]
        recurrence = np.c_[recurrence, recurrence.max(axis=1)][..., None]
        counted = np.cumsum(people, axis=0)
        # A small group is often absent by chance. Of a larger one that is, earlier nights say nothing.
        is_absent = (nights.people[0] == 0) & (nights.people.mean(axis=0) >= LEAST_CELL)
        self.people: Floats = np.cumsum(nights.people, axis=0) / recurrence * ((reference.people > 0) & ~is_absent)
        self.observed: Floats = np.cumsum(people * nights.values, axis=0) / counted
        self.usual: Floats = (np.cumsum(people * usual, axis=0) / counted - centre + reference.values).clip(0, 1)

        # Once day effects outweigh sampling noise, a larger night is no more evidence than a smaller one.
        weights = 1 / (noise + variation.day_effect**2)
        total = np.cumsum(weights, axis=0)
        fractions = [weights[: window + 1] / total[window] for window in range(count)]
        sampling = np.array([(each**2 * noise[: len(each)]).sum(axis=0) for each in fractions]) * recurrence
        worth = np.array([1 / (each**2).sum(axis=0) for each in fractions])  # in nights of equal weight
        window_effect = np.take_along_axis(for_every_window(variation.window_effect), (worth - 0.5).astype(int), axis=0)
        weekday_variance = np.cumsum(weights * variation.weekday_variance[weekdays], axis=0) / total / worth.clip(max=7)

        # Heavy tails matter most for one night. A longer window averages them out as far as its nights are independent.
        one_night = _HEAVY_TAIL * (max(groups, 4) / 4) ** 0.25 * variation.day_effect
        # Where day effects last, a false alert lasts too, so it has to be rarer.
        one_night *= 1 + (variation.persistence - _ORDINARY_PERSISTENCE).clip(0)
        tails = (
            one_night
            * (window_effect / variation.window_effect[0]) ** 1.5
            * np.sqrt((_SHOCK_NIGHTS / worth).clip(max=1))
        )
        day_margin = np.where(worth < 1.5, one_night, np.maximum(self.z * window_effect, tails))
        falls_steeply = self.observed[0, :, Share.ACCEPTED] <= _STEEP_FALL * self.usual[0, :, Share.ACCEPTED]
        steep = np.maximum(_STEEP_TAIL * variation.day_effect, 1.5 * variation.largest)[:, Share.ACCEPTED]
        tonight = day_margin[0, :, Share.ACCEPTED]
        day_margin[0, :, Share.ACCEPTED] = np.where(falls_steeply, np.minimum(tonight, steep), tonight)

        self.sampling_margin: Floats = self.z * np.sqrt(sampling)
        self.margin: Floats = np.sqrt(self.z**2 * (sampling + weekday_variance) + day_margin**2)
        self.deviation: Floats = np.sqrt(sampling + weekday_variance + variation.day_effect**2 / worth)
        self.reference_margin: Floats = self._reference_margin(reference, centre)

        steady, weighted_usual = np.empty(people.shape), np.cumsum(weights * usual, axis=0) / total
        steady[0] = nights.values[0]
        for window in range(1, count):
            own = slice(window + 1)
            cap = np.sqrt(self.z**2 * (noise[own] + variation.weekday_variance[weekdays[own]]))
            cap = np.hypot(cap, 1.5 * day_margin[window])
            capped = nights.values[own].clip(share_at(usual_angles[own] - cap), share_at(usual_angles[own] + cap))
            steady[window] = (fractions[window] * capped).sum(axis=0)
        measured = self.people > 0
        self.change: Floats = np.where(
            measured, _distance(self.observed, np.cumsum(people * usual, axis=0) / counted), 0
        )
        self.steady_change: Floats = np.where(measured, _distance(steady, weighted_usual), 0.0)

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

    def _reference_margin(self, reference: Reference, centre: Floats) -> Floats:
        people = np.maximum(reference.people, 1e-9)
        # Privacy noise can have moved a share of the reference by this much.
        bands = len(reference.baseline.edges) + 1
        slack = reference.baseline.noise * (bands + 12 * bands**0.5) / people / np.sqrt(centre * (1 - centre))
        margin: Floats = self.z * np.sqrt(reference.dispersion / people) + slack
        return margin


def _distance(observed: Floats, usual: Floats) -> Floats:
    """Return the signed distance on the arcsine scale, or the root of the binomial deviance where that is less.

    The first overstates how unlikely it is that none of a few people is accepted. The second never does.
    """
    observed, usual = observed.clip(1e-15, 1 - 1e-15), usual.clip(1e-15, 1 - 1e-15)
    deviance = 2 * (observed * np.log(observed / usual) + (1 - observed) * np.log((1 - observed) / (1 - usual)))
    difference = angle(observed) - angle(usual)
    distance: Floats = np.sign(difference) * np.minimum(np.abs(difference), np.sqrt(deviance.clip(0)))
    return distance
