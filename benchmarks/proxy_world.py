"""A simulated country in which place affects both who lives there and how they fare, with a proxy such as BISG."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import expit

NAMES = ["Alder", "Birch", "Cedar", "Dogwood", "Elm", "Fir"]
_SHARES = np.array([0.55, 0.18, 0.12, 0.07, 0.05, 0.03])
_EFFECTS = np.array([0.2, -0.3, 0.3, -0.2, 0.0, -0.4])  # on the score, in standard deviations
_SURNAMES = 300


@dataclass(frozen=True)
class World:
    """Places' sizes are lognormal, so with many places most have only a few people."""

    groups: int = 4
    places: int = 2_000
    place_effect: float = 0.35  # the standard deviation of a place's effect on the score
    seed: int = 0

    @property
    def names(self) -> list[str]:
        return NAMES[: self.groups]

    @property
    def probabilities(self) -> dict[str, dict[str, str]]:
        """The value of groups.probabilities."""
        return {"race": {name: f"p_{name.lower()}" for name in self.names}}

    @cached_property
    def _facts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        random = np.random.default_rng([self.seed, self.groups, self.places])
        sizes = random.lognormal(0, 1.3, self.places)
        shares = _SHARES[: self.groups] / _SHARES[: self.groups].sum()
        mixes = 0.95 * random.dirichlet(4 * shares, self.places) + 0.05 * shares
        effects = random.normal(size=self.places) + 3 * (mixes[:, 0] - shares[0])
        surnames = random.dirichlet(np.full(_SURNAMES, 0.4), self.groups)
        return sizes / sizes.sum(), mixes, self.place_effect * effects / effects.std(), surnames

    def draw(self, rows: int, seed: int, shift: dict[str, float] | None = None, first_id: int = 0) -> pl.DataFrame:
        """Return people with their true `race` as `truth`, its calibrated probabilities, a score and an outcome."""
        random = np.random.default_rng([self.seed, seed])
        sizes, mixes, place_effects, surnames = self._facts
        place = random.choice(self.places, rows, p=sizes)
        race = (random.random((rows, 1)) > mixes[place].cumsum(axis=1)[:, :-1]).sum(axis=1)
        surname = np.zeros(rows, int)
        for group in range(self.groups):
            surname[race == group] = random.choice(_SURNAMES, (race == group).sum(), p=surnames[group])
        odds = mixes[place] * surnames.T[surname]
        merit = place_effects[place] + _EFFECTS[race] + random.normal(size=rows)
        shifts = np.array([(shift or {}).get(name, 0.0) for name in self.names])
        columns = {
            "id": np.arange(rows) + first_id,
            "tract": place,
            "truth": pl.Series(self.names).gather(race),
            "sex": pl.Series(["F", "M"]).gather(random.integers(2, size=rows)),
            "office": random.integers(3, size=rows),
            "score": expit(merit + shifts[race]),
            "label": (random.random(rows) < expit(1.5 * merit)).astype(np.int8),
            "apr": 8 - merit + random.normal(size=rows),
        }
        columns |= dict(zip(self.probabilities["race"].values(), (odds / odds.sum(axis=1)[:, None]).T, strict=True))
        return pl.DataFrame(columns).with_columns(accepted=(pl.col("score") >= 0.5).cast(pl.Int8))

    def miscalibrate(self, people: pl.DataFrame, odds: float, power: float) -> pl.DataFrame:
        """Return the people with probabilities raised to a power, and all odds but the first group's multiplied."""
        names = list(self.probabilities["race"].values())
        changed = people.select(names).to_numpy() ** power * np.r_[1, [odds] * (self.groups - 1)]
        return people.with_columns(pl.DataFrame(changed / changed.sum(axis=1)[:, None], names))
