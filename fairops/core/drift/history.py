"""The reference's own nights, and the choice of nights from which ordinary variation is learned."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from fairops.core.counts import Floats
from fairops.core.drift.cohorts import Cohorts
from fairops.core.drift.shares import NightlyShares, Reference, Share
from fairops.core.drift.variation import Variation, learn_variation

LEAST_NIGHTS = 7
MOST_NIGHTS = 366
_ENOUGH_NIGHTS = 56  # of the reference's own, with which no live nights are needed
_NIGHTS_TO_START = 10  # of the reference's own, which are used alone until there are enough live ones
_MOST_LIVE_NIGHTS = 84
_RELEARN_EVERY = 14  # nights, once there are twice as many
_LONGEST_SPAN = 28  # nights that a reference without dates is taken to cover


@dataclass(frozen=True)
class History:
    """The shares and sizes of the nights that a reference was made from.

    Nothing in it describes fewer people than the least cell, so a purge leaves it.
    """

    nights: NightlyShares | None  # None if the reference has too few dates
    rows_by_day: dict[dt.date, int]
    held_by_group: list[float]

    @classmethod
    def of(cls, cohorts: Cohorts, shares: NightlyShares, rows_by_day: dict[dt.date, int]) -> "History":
        """Return the history of these nights. Their shares are kept only if there are enough nights to learn from."""
        nights = shares.without_small_cells() if len(cohorts.days) >= LEAST_NIGHTS else None
        return cls(nights, rows_by_day, compute_held_shares(cohorts).tolist())

    def count_live_nights_to_learn_from(self, available: int, night_size: float) -> int | None:
        """Return how many of the first live nights to learn from, or None if the reference's own nights are enough.

        `available` is how many live nights there have been before this one, and `night_size` is the rows in one.
        """
        days = self.nights.days if self.nights else []
        sizes = [self.rows_by_day[day] for day in days if day in self.rows_by_day]
        # Nights far smaller than the live ones, as in a sample, hide day effects that live nights will show.
        comparable_nights = len(sizes) if sizes and np.mean(sizes) >= night_size / 4 else 0
        if comparable_nights >= _ENOUGH_NIGHTS:
            return None
        if comparable_nights >= _NIGHTS_TO_START and available < 2 * _RELEARN_EVERY:
            return 0  # among so few live nights, a drift could not be told from variation
        wanted = min(available, _MOST_LIVE_NIGHTS)
        return wanted if wanted < 2 * _RELEARN_EVERY else wanted - wanted % _RELEARN_EVERY

    def estimate_variation(self, reference: Reference, live: Cohorts | None, night_size: float) -> Variation:
        """Learn how nights vary from the reference's nights and these live ones.

        A reference without dates is taken to span as many nights as its people would fill.
        """
        people = reference.people[0, Share.MEMBERS]
        span = len(self.nights.days) if self.nights else float(np.clip(people / night_size, 1, _LONGEST_SPAN))
        live_nights = reference.compute_shares(live).without_small_cells() if live else None
        return learn_variation(reference, self.nights, live_nights, span)


def is_still_learning(live_nights: int | None) -> bool:
    """Return whether live nights are needed to learn from, and there have not been four weeks of them yet."""
    return live_nights is not None and live_nights < 2 * _RELEARN_EVERY


def compute_held_shares(cohorts: Cohorts) -> Floats:
    """Return the share of each group that was held, over all these nights."""
    held = cohorts.held_in_group.sum(axis=0)
    shares: Floats = held / np.maximum(held + cohorts.scores.sum(axis=(0, 2, 3)), 1e-300)
    return shares
