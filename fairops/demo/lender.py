"""A simulated lender: applications each day, and outcomes that come in later. No row is a real person."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

NIGHTS = 28
NIGHTLY_ROWS = 3_000
MATURES_AFTER_DAYS = 14
DRIFTING_COMMUNITY = "Cedar"
DRIFT_POINTS = 30
_DRIFTS_FROM_NIGHT = 24
_HISTORY_ROWS = 150_000
_HISTORY_DAYS = 180

# The share of applicants, the share who would repay, and by how many standard deviations those outscore the others.
_COMMUNITIES = {"Alder": (0.5, 0.78, 1.9), "Birch": (0.3, 0.68, 1.7), "Cedar": (0.2, 0.58, 1.5)}

CONFIG = f"""\
# A SIMULATED lender, made by `fairops demo`. No row describes a real person.
name = "demo"

[scores]
source = "scores"
id = "application_id"
date = "scored_on"
score = "score"
groups = ["community"]

[outcomes]
source = "outcomes"
label = "repaid"
known_on = "recorded_on"  # each night is monitored on the outcomes known by then
observed_for = "everyone"  # a credit bureau reports on declined applicants too
matures_after_days = {MATURES_AFTER_DAYS}

[fit]
criterion = "equalized_odds"
false_positive_cost = 2
false_negative_cost = 1

# There is no monitor.notify, so alerts are stored and sent nowhere.
"""


@dataclass(frozen=True)
class Lender:
    """A writer of the lender's scores and outcomes. Night n has the same people in every demo, whatever its date."""

    folder: Path
    first_night: dt.date

    @property
    def nights(self) -> list[dt.date]:
        """The dates that the demo decides, in order."""
        return [self.first_night + dt.timedelta(night) for night in range(NIGHTS)]

    @property
    def drifts_from(self) -> dt.date:
        """The first date on which the drifting community's scores are lowered."""
        return self.nights[_DRIFTS_FROM_NIGHT]

    def write_history(self) -> int:
        """Write the past applications to fit on, whose outcomes are all final, and return their number."""
        ages = MATURES_AFTER_DAYS + np.arange(_HISTORY_ROWS) % _HISTORY_DAYS
        people = _draw_applicants(0, np.datetime64(self.first_night) - ages, drift=0)
        self._write("history", people)
        return len(people)

    def write_day(self, day: dt.date) -> None:
        """Write one day's applications and their outcomes.

        Outcomes are written ahead, under their recorded_on, so that the project stays sound as it ages.
        """
        night = (day - self.first_night).days
        drift = DRIFT_POINTS if day >= self.drifts_from else 0
        self._write(str(day), _draw_applicants(night + 1, np.full(NIGHTLY_ROWS, np.datetime64(day)), drift))

    def count_known_outcomes(self, day: dt.date) -> int:
        """Return how many of the nights' outcomes have come in by this date."""
        files = [self.folder / "outcomes" / f"{night}.parquet" for night in self.nights if night <= day]
        return int((pl.read_parquet(files, glob=False)["recorded_on"] <= day).sum())

    def _write(self, name: str, people: pl.DataFrame) -> None:
        outcomes = people.select("application_id", "repaid", "recorded_on")
        outcomes.write_parquet(self.folder / "outcomes" / f"{name}.parquet", mkdir=True)
        people.drop("repaid", "recorded_on").write_parquet(self.folder / "scores" / f"{name}.parquet", mkdir=True)


def _draw_applicants(seed: int, days: "np.typing.NDArray[np.datetime64]", drift: int) -> pl.DataFrame:
    """Return a random applicant for each of the dates, with `drift` points off the drifting community's scores."""
    random = np.random.default_rng(seed)
    rows = len(days)
    shares, base_rates, separations = np.array(list(_COMMUNITIES.values())).T
    index = random.choice(len(shares), rows, p=shares)
    community = np.array(list(_COMMUNITIES))[index]
    repaid = random.random(rows) < base_rates[index]
    z_score = random.normal(size=rows) + (repaid - 0.5) * separations[index] + 2 * (base_rates[index] - 0.7)
    # Bad news comes first, as it does for a real lender.
    days_to_outcome = np.where(repaid, MATURES_AFTER_DAYS, random.integers(3, MATURES_AFTER_DAYS + 1, rows))
    return pl.DataFrame(
        {
            "application_id": seed * 1_000_000 + np.arange(rows),
            "scored_on": days,
            "community": community,
            "score": np.clip(640 + 55 * z_score - drift * (community == DRIFTING_COMMUNITY), 300, 850).astype(np.int32),
            "repaid": repaid,
            "recorded_on": days + days_to_outcome,
        }
    )
