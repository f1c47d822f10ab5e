"""Simulated pipelines in which nothing is wrong, and yet no two nights are alike.

Given group and label, a score's logit is normal with spread 1, and shifts are in that unit.
"""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit, ndtr

FIRST_NIGHT = dt.date(2025, 1, 6)
FIT_NIGHTS = 84


@dataclass(frozen=True)
class Night:
    day: dt.date
    rows: int
    shares: np.ndarray  # by group
    shifts: np.ndarray
    favorable: np.ndarray
    stretch: float = 1.0  # of the last group's scores
    unrelated: float = 0.0  # the share of the last group's labels that have nothing to do with the score

    @property
    def means(self) -> np.ndarray:
        """By group and label. Smaller groups have a noisier score."""
        place = np.linspace(0, 1, len(self.shares))[:, None]
        return np.array([-0.5, 0.5]) * (1.8 - 0.4 * place) - 0.4 * place

    def shifted(self, shift: float, group: int = -1) -> "Night":
        return replace(self, shifts=self.shifts + shift * np.eye(len(self.shares))[group])

    def chances(self, edges: np.ndarray) -> np.ndarray:
        """Return the probability of each group, band of logit between these edges, and label."""
        ends = np.r_[-np.inf, edges, np.inf][None, :, None] - self.shifts[:, None, None]
        ends[-1] /= self.stretch
        cells = (
            np.diff(ndtr(ends - self.means[:, None, :]), axis=1) * np.c_[1 - self.favorable, self.favorable][:, None]
        )
        cells[-1] += self.unrelated * (np.outer(cells[-1].sum(axis=1), cells[-1].sum(axis=0)) - cells[-1])
        return cells * self.shares[:, None, None]

    def people(self, random: np.random.Generator) -> pl.DataFrame:
        group = random.choice(len(self.shares), self.rows, p=self.shares)
        label = (random.random(self.rows) < self.favorable[group]).astype(np.int8)
        logit = random.normal(size=self.rows) + self.means[group, label] + self.shifts[group]
        names = pl.Series([name_of(index) for index in range(len(self.shares))]).gather(group)
        ids = np.arange(self.rows) + self.day.toordinal() * 10**7
        return pl.DataFrame({"id": ids, "group": names, "score": expit(logit), "label": label})


@dataclass(frozen=True)
class World:
    groups: int = 4
    weekend: float = 0.0  # how much lower scores are on Saturdays and Sundays
    weekend_rows: float = 1.0
    day_effect: float = 0.0  # its standard deviation
    per_group: bool = False
    tail: float = np.inf  # the degrees of freedom of Student's t
    persistence: float = 0.0  # the correlation of one night's effect with the next
    wobble: float = 0.0  # of each group's share, as a part of itself
    outcome_wobble: float = 0.0  # of the log odds of a favorable outcome
    volume_wobble: float = 0.05
    month_end: float = 1.0  # times as many rows

    def nights(self, rows: int, random: np.random.Generator, count: int) -> Iterator[Night]:
        """Yield the fit's twelve weeks, and then `count` live nights."""
        weights = np.array([0.6, 0.2, 0.14, 0.06]) if self.groups == 4 else 1 / np.arange(3, self.groups + 3)
        favorable, effect = 0.7 - 0.25 * np.linspace(0, 1, self.groups), self._draw(random)
        for offset in range(-FIT_NIGHTS, count):
            day = FIRST_NIGHT + dt.timedelta(offset)
            is_weekend, is_month_end = day.weekday() >= 5, (day + dt.timedelta(1)).day == 1
            effect = self.persistence * effect + np.sqrt(1 - self.persistence**2) * self._draw(random)
            shares = weights * random.lognormal(0, self.wobble, self.groups)
            size = rows * random.lognormal(0, self.volume_wobble)
            size *= (self.weekend_rows if is_weekend else 1) * (self.month_end if is_month_end else 1)
            odds = np.log(favorable / (1 - favorable)) + random.normal(0, self.outcome_wobble)
            shifts = self.day_effect * effect - self.weekend * is_weekend
            yield Night(day, round(size), shares / shares.sum(), shifts, expit(odds))

    def _draw(self, random: np.random.Generator) -> np.ndarray:
        count = self.groups if self.per_group else 1
        if np.isinf(self.tail):
            return np.resize(random.normal(size=count), self.groups)
        return np.resize(random.standard_t(self.tail, count) * np.sqrt(1 - 2 / self.tail), self.groups)


_BUSY = World(weekend=0.1, day_effect=0.06, wobble=0.05, month_end=2)
WORLDS = {
    "nights do not vary": World(),
    "weekend scores 0.1 lower": World(weekend=0.1),
    "day effects of 0.03": World(day_effect=0.03),
    "day effects of 0.06": World(day_effect=0.06),
    "shares wobble by 5%": World(wobble=0.05),
    "volume doubles at month ends": World(month_end=2),
    "all of those, with 0.06": _BUSY,
    "and per group": replace(_BUSY, per_group=True),
    "and heavy tails, shared": replace(_BUSY, tail=3),
    "and heavy tails, per group": replace(_BUSY, tail=3, per_group=True),
    "and correlation 0.7, shared": replace(_BUSY, persistence=0.7),
    "and correlation 0.7, per group": replace(_BUSY, persistence=0.7, per_group=True),
    "and both, per group": replace(_BUSY, tail=3, persistence=0.7, per_group=True),
}
# These were first run when the method was settled.
HELD_ASIDE = {
    "day effects of 0.15, per group": World(day_effect=0.15, per_group=True, tail=5),
    "correlation 0.9": World(day_effect=0.06, persistence=0.9),
    "small effects that last": World(day_effect=0.025, persistence=0.85, per_group=True),
    "thin weekends, 0.3 lower": World(weekend=0.3, weekend_rows=0.15, day_effect=0.04, volume_wobble=0.15),
    "outcomes and shares wobble": World(outcome_wobble=0.1, wobble=0.15, day_effect=0.03, tail=4, month_end=3),
    "twelve groups": replace(_BUSY, groups=12, per_group=True, tail=5, persistence=0.4),
}


def name_of(group: int) -> str:
    return f"group {group:03}"


def shift_for(distance: float) -> float:
    """Return the shift that moves the last of four groups' scores by this Kolmogorov distance."""
    night, edges = next(World().nights(1, np.random.default_rng(0), 0)), np.linspace(-6, 6, 2001)

    def moved(shift: float) -> float:
        difference = (night.shifted(shift).chances(edges) - night.chances(edges))[-1].sum(axis=1)
        return np.abs(np.cumsum(difference)).max() / night.shares[-1]

    return brentq(lambda shift: moved(shift) - distance, 0, 3)
