"""False alerts and time to detection, over simulated years, through the product's checks and incidents.

Nights are drawn as counts from a known population, which is what SQL would make of its rows. That lets a year
of a million rows a night run in seconds. benchmarks/drift_files.py runs real files through the real commands.
"""

import argparse
import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from benchmarks.harness import header, row
from fairops.config.settings import FitSettings, MonitorSettings
from fairops.core.counts import Counts, Levels
from fairops.core.derive import Derivation
from fairops.core.drift.cohorts import WINDOWS, Cohorts, version_baseline, windows_of
from fairops.core.drift.night import Observed, checks_of, rules_on
from fairops.core.drift.volume import HISTORY
from fairops.core.evidence import evidence_for
from fairops.core.groups import Grouping
from fairops.core.incidents import Incident, advanced
from fairops.core.rates import odds_at
from fairops.jobs.observe import nights_in_window

SCORES = np.linspace(-6, 6, 2001)
FIRST_NIGHT = dt.date(2025, 1, 1)


@dataclass(frozen=True)
class World:
    """Given group and label, a score is normal with spread 1. The last group is the one that drifts."""

    groups: int
    shift: float = 0.0
    scale: float = 1.0
    noise: float = 0.0  # the share of the last group's labels that have nothing to do with the score

    @property
    def shares(self) -> np.ndarray:
        weights = np.array([0.6, 0.2, 0.14, 0.06]) if self.groups == 4 else 1 / np.arange(3, self.groups + 3)
        return weights / weights.sum()

    def cells(self) -> np.ndarray:
        """Probability by group, score level and label."""
        place = np.linspace(0, 1, self.groups)[:, None, None]
        favorable = 0.7 - 0.25 * place
        means = np.array([-0.5, 0.5]) * (1.8 - 0.4 * place) - 0.4 * place
        ends = np.tile(np.r_[-np.inf, SCORES[1:], np.inf][None, :, None], (self.groups, 1, 1))
        ends[-1] = (ends[-1] - self.shift) / self.scale
        cells = np.diff(ndtr(ends - means), axis=1) * np.concatenate([1 - favorable, favorable], axis=2)
        unrelated = cells[-1].sum(axis=1, keepdims=True) * cells[-1].sum(axis=0)
        cells[-1] = (1 - self.noise) * cells[-1] + self.noise * unrelated
        return cells * self.shares[:, None, None]

    def shifted_by(self, distance: float) -> "World":
        """The world in which the last group's scores have moved by this Kolmogorov distance."""
        before, shift = self.cells()[-1].sum(axis=1) / self.shares[-1], 2 * float(ndtri(0.5 + distance / 2))
        for _ in range(8):
            after = World(self.groups, shift).cells()[-1].sum(axis=1) / self.shares[-1]
            shift *= distance / np.abs(np.cumsum(after - before)).max()
        return World(self.groups, shift)


@dataclass
class Monitor:
    """One project: a fit, then nights."""

    world: World
    fit_rows: int
    random: np.random.Generator
    nights: list[tuple[dt.date, np.ndarray]] = field(default_factory=list)
    incidents: dict[str, Incident] = field(default_factory=dict)

    def __post_init__(self) -> None:
        cells = self.world.cells()
        drawn = self.random.multinomial(self.fit_rows, cells.ravel()).reshape(cells.shape)
        levels = (
            Levels.of(SCORES[seen], each[seen, 1], each[seen, 0]) for each in drawn for seen in [each.any(axis=1)]
        )
        names = {(f"g{index:02}",): 1.0 for index in range(self.world.groups)}
        fit = Derivation(Counts(Grouping.of(names, ["group"]), tuple(levels)), FitSettings())
        self.baseline = version_baseline(1, fit.counts, evidence_for(fit), fit.settings, 0.0, None, False)
        self.odds = np.array([odds_at(rule, SCORES, 1.0) for rule in fit.predictor.rules])

    def chances(self, world: World) -> np.ndarray:
        """Probability by group, band, label and decision."""
        decided = world.cells()[..., None] * np.stack([1 - self.odds, self.odds], axis=-1)[:, :, None, :]
        table = np.zeros((world.groups, len(self.baseline.edges) + 1, 3, 2))
        np.add.at(table[:, :, :2], (slice(None), np.searchsorted(self.baseline.edges, SCORES, side="right")), decided)
        return table / table.sum()

    def run(self, world: World, rows: int, nights: int, same_people: bool = False) -> Iterator[list[Incident]]:
        """The incidents open after each night."""
        chances = self.chances(world)
        people = None
        for _ in range(nights):
            day = FIRST_NIGHT + dt.timedelta(len(self.nights))
            if people is None or not same_people:
                size = int(rows * self.random.lognormal(0, 0.05))
                people = self.random.multinomial(size, chances.ravel()).reshape(chances.shape).astype(np.float32)
            self.nights.append((day, people))
            yield self._night(day, same_people)

    def _night(self, day: dt.date, same_people: bool) -> list[Incident]:
        sizes = {each: int(people.sum()) for each, people in self.nights[-HISTORY - 1 :]}
        window = self.nights[::-1][: nights_in_window([*sizes.values()][::-1][: WINDOWS[-1]])]
        tables = np.array([people for _, people in window], dtype=float)
        # What warehouse/clustering.py finds when everyone has a row on each night.
        clustering = np.outer([n if same_people else 1.0 for n in windows_of(len(window))], np.ones(self.world.groups))
        nobody = np.zeros(len(window))
        days = [each for each, _ in window]
        cohorts = Cohorts(
            self.baseline, days, tables[..., 0] + tables[..., 1], tables.sum(axis=2), nobody, nobody, nobody, clustering
        )
        known = list(self.incidents.values())
        rules = rules_on(day, list(sizes), known, MonitorSettings().min_change, False, True)
        checks = checks_of(Observed(cohorts, cohorts, sizes, rules))
        moved = advanced([each for each in known if not each.resolved], checks, day)
        self.incidents |= {each.id: each for each in moved}
        return [each for each in moved if not each.resolved]


def quiet_years(years: int) -> None:
    header("fit rows", "groups", "rows a night", "people", "years", "alert nights a year", "incidents a year")
    cases = [(600_000, groups, rows, False) for groups in (4, 40) for rows in (200, 20_000, 1_000_000)]
    cases += [(600_000, groups, 20_000, True) for groups in (4, 40)]
    cases += [(20_000, groups, rows, False) for groups in (4, 40) for rows in (20_000, 1_000_000)]
    for case, (fit_rows, groups, rows, same_people) in enumerate(cases):
        count = years if groups == 4 else max(years // 4, 1)
        monitors = [Monitor(World(groups), fit_rows, np.random.default_rng([case, year])) for year in range(count)]
        nights = incidents = 0
        while monitors:
            monitor = monitors.pop()
            nights += sum(map(bool, monitor.run(monitor.world, rows, 365, same_people)))
            incidents += len(monitor.incidents)
        people = "the same" if same_people else "new"
        row(f"{fit_rows:,}", groups, f"{rows:,}", people, count, f"{nights / count:.2f}", f"{incidents / count:.2f}")


DRIFTS = {
    "scores shift by 0.08": World(4).shifted_by(0.08),
    "scores shift by 0.04": World(4).shifted_by(0.04),
    "scores stretch by 1.3, same ROC curve": World(4, scale=1.3),
    "same scores, a third of labels unrelated": World(4, noise=1 / 3),
}


def detection(runs: int, patience: int = 28) -> None:
    header("drift in the group of 6%", "median night found", "slowest", "runs that named another group")
    for case, (name, world) in enumerate(DRIFTS.items()):
        found, wrong = [], 0
        for run in range(runs):
            monitor = Monitor(World(4), 600_000, np.random.default_rng([100 + case, run]))
            list(monitor.run(monitor.world, 20_000, WINDOWS[-1]))
            named = (
                {each.group["group"] for each in night if each.group} for night in monitor.run(world, 20_000, patience)
            )
            night, groups = next(((n, groups) for n, groups in enumerate(named, 1) if "g03" in groups), (np.inf, set()))
            found.append(night)
            wrong += bool(groups - {"g03"})
        row(name, f"{np.median(found):g}", f"{max(found):g}", f"{wrong} of {runs}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=8, help="for each case with 4 groups; a quarter as many with 40")
    parser.add_argument("--runs", type=int, default=41)
    arguments = parser.parse_args()
    detection(arguments.runs)
    quiet_years(arguments.years)
