"""False alerts and time to detection, over many simulated years, through the product's checks and incidents.

Nights are drawn as counts from a known population, which is what SQL would make of its rows. That lets a year
of a million rows a night run in seconds. benchmarks/drift_files.py runs real files through the real commands.
"""

import argparse
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.optimize import brentq

from benchmarks.harness import header, row
from benchmarks.worlds import FIT_NIGHTS, HELD_ASIDE, WORLDS, Night, World, name_of, shift_for
from fairops.config.settings import FitSettings, MonitorSettings
from fairops.core.counts import Counts, Levels
from fairops.core.drift.cohorts import (
    LONGEST_WINDOW,
    WINDOWS,
    Cohorts,
    build_version_baseline,
    compute_acceptance_by_band,
)
from fairops.core.drift.history import History
from fairops.core.drift.incidents import Incident, advance
from fairops.core.drift.judge import CheckSettings
from fairops.core.drift.night import Observed, Stream, count_days_alerting, count_fresh_nights, run_checks
from fairops.core.drift.shares import Reference
from fairops.core.drift.volume import VOLUME_HISTORY_NIGHTS
from fairops.core.expected import compute_probabilities
from fairops.core.fit.derive import Derivation
from fairops.core.fit.evidence import build_evidence
from fairops.core.groups import Grouping

SCORES = np.linspace(-6, 6, 1201)
SIZES = (200, 2_000, 20_000, 1_000_000)
DRIFTING = {"group": name_of(3)}


class Project:
    """A fit on twelve weeks, and then nights. Outcomes are known at once, so every check runs every night."""

    def __init__(self, history: Iterable[Night], random: np.random.Generator, dated: bool = True) -> None:
        self.random, self.nights, self.sizes, self.incidents = random, [], {}, {}
        drawn = {night.day: self._draw(night) for night in history}
        total = sum(drawn.values())
        levels = (Levels.of(SCORES[seen], own[seen, 1], own[seen, 0]) for own in total for seen in [own.any(axis=1)])
        names = {(name_of(index),): 1.0 for index in range(len(total))}
        fit = Derivation(Counts(Grouping.of(names, ["group"]), tuple(levels)), FitSettings())
        held = [0.0] * len(total)
        self.baseline = build_version_baseline(
            1, fit.counts, fit.predictor, build_evidence(fit), fit.settings, 0, held, False
        )
        self.reference = Reference(self.baseline)
        self.odds = np.array([compute_probabilities(rule, SCORES, 1.0) for rule in fit.predictor.rules])
        self.bands = np.eye(len(self.baseline.edges) + 1)[np.searchsorted(self.baseline.edges, SCORES, side="right")].T
        self.history, self.learned = History(None, {}, held), None
        if dated:
            cohorts = Cohorts.of_nights([self._counted(day, people) for day, people in reversed(drawn.items())])
            acceptance = compute_acceptance_by_band(fit.counts, fit.predictor, self.baseline.edges)
            sizes = {day: int(people.sum()) for day, people in drawn.items()}
            self.history = History.of(cohorts, self.reference.compute_shares_under_rule(cohorts, acceptance), sizes)

    def run(self, night: Night) -> list[Incident]:
        """Return the incidents that are open after this night, as they would be told."""
        self.nights.append(self._counted(night.day, self._draw(night)))
        self.sizes[night.day] = night.rows
        size, days = max(islice(self.sizes.values(), 7)), list(self.sizes)
        count = self.history.count_live_nights_to_learn_from(len(days) - 1, size)
        if self.learned is None or self.learned[0] != count:
            live = Cohorts.of_nights(self.nights[:count][::-1]) if count else None
            self.learned = count, self.history.estimate_variation(self.reference, live, size)
        stream = Stream(
            Cohorts.of_nights(self.nights[: -LONGEST_WINDOW - 1 : -1]), self.reference, self.learned[1], [], ""
        )
        known = list(self.incidents.values())
        rules = CheckSettings(
            min_change=MonitorSettings().min_change,
            accepted_only=False,
            labels_were_arriving=True,
            open=count_days_alerting(night.day, known),
            fresh=count_fresh_nights(night.day, days, known),
        )
        sizes = {day: self.sizes[day] for day in days[-VOLUME_HISTORY_NIGHTS:]}
        self.checks = run_checks(Observed(stream, stream, sizes, self.history.rows_by_day, rules))
        moved = advance(known, self.checks, days)
        self.news = [each for each in moved if not each.resolved and (not each.announced or each.news)]
        self.incidents |= {each.id: each.as_told() if each in self.news else each for each in moved}
        return [each for each in moved if not each.resolved]

    def halving(self, night: Night) -> Night:
        """Return the night with the last group's scores so much lower that half as many of it are accepted."""

        def accepted(shift: float) -> float:
            return night.shifted(shift).chances(SCORES[1:])[-1].sum(axis=1) @ self.odds[-1]

        return night.shifted(brentq(lambda shift: accepted(shift) - accepted(0) / 2, -5, 0))

    def _draw(self, night: Night) -> np.ndarray:
        chances = night.chances(SCORES[1:])
        return self.random.multinomial(night.rows, chances.ravel() / chances.sum()).reshape(chances.shape)

    def _counted(self, day, people: np.ndarray) -> Cohorts:
        accepted = self.random.binomial(people, self.odds[..., None])
        groups, nobody = len(people), np.zeros(1)
        scores, decisions = np.zeros((1, groups, len(self.bands), 3)), np.zeros((1, groups, 3, 2))
        scores[0, ..., :2] = self.bands @ people
        decisions[0, :, :2] = np.stack([(people - accepted).sum(axis=1), accepted.sum(axis=1)], axis=-1)
        by_band, ones = (accepted.sum(axis=2) @ self.bands.T)[None], np.ones((1, len(WINDOWS), groups))
        return Cohorts(
            self.baseline,
            [day],
            scores,
            by_band,
            decisions,
            nobody,
            0 * ones[:, 0],
            nobody,
            nobody,
            nobody,
            ones[:, 0],
            ones,
        )


def started(world: World, rows: int, seed: list[int], nights: int, dated: bool = True) -> tuple[Project, list[Night]]:
    random = np.random.default_rng(seed)
    every = list(world.nights(rows, random, nights))
    return Project(every[:FIT_NIGHTS], random, dated), every[FIT_NIGHTS:]


def alert_nights(world: World, rows: int, seed: list[int], dated: bool = True) -> int:
    project, nights = started(world, rows, seed, 365, dated)
    return sum(bool(project.run(night)) for night in nights)


def quiet_years(pool: ProcessPoolExecutor, worlds: dict[str, World], years: int, seed: int) -> None:
    cases = [(rows, True) for rows in SIZES] + [(20_000, False)]
    header("alert nights a year", *(f"{rows:,} rows" for rows in SIZES), "20,000, fit without dates")
    for index, (name, world) in enumerate(worlds.items()):
        runs = [
            [pool.submit(alert_nights, world, rows, [seed, index, rows, year], dated) for year in range(years)]
            for rows, dated in cases
        ]
        row(name, *(f"{np.mean([run.result() for run in case]):.1f}" for case in runs))


Drift = Callable[[Project, Night], Night]
SMALL, HALF_AS_SMALL = -shift_for(0.08), -shift_for(0.04)
DRIFTS: dict[str, Drift] = {
    "scores shift by 0.08": lambda project, night: night.shifted(SMALL),
    "scores shift by 0.04": lambda project, night: night.shifted(HALF_AS_SMALL),
    "scores stretch by 1.3": lambda project, night: replace(night, stretch=1.3),
    "a third of labels unrelated": lambda project, night: replace(night, unrelated=1 / 3),
    "acceptance halves": Project.halving,
}
DETECTED_IN = (
    "nights do not vary",
    "day effects of 0.06",
    "and per group",
    "and correlation 0.7, per group",
    "and both, per group",
)


def night_found(world: World, drift: str, seed: list[int]) -> float:
    project, nights = started(world, 20_000, seed, 2 * LONGEST_WINDOW)
    for night in nights[:LONGEST_WINDOW]:
        project.run(night)
    named = (project.run(DRIFTS[drift](project, night)) for night in nights[LONGEST_WINDOW:])
    return next((n for n, found in enumerate(named, 1) if any(each.group == DRIFTING for each in found)), np.inf)


def night_told_of_worse(world: World, seed: list[int]) -> float:
    """After three weeks of a mild drift, acceptance halves."""
    project, nights = started(world, 20_000, seed, 35)
    for night in nights[:21]:
        project.run(night.shifted(1.3 * SMALL))
    for count, night in enumerate(nights[21:], 1):
        project.run(project.halving(night.shifted(1.3 * SMALL)))
        if any(each.group == DRIFTING and each.severity == "high" for each in project.news):
            return count
    return np.inf


def detection(pool: ProcessPoolExecutor, runs: int) -> None:
    def cell(jobs: list) -> str:
        found = [job.result() for job in jobs]
        middle, late = np.quantile(found, [0.5, 0.9], method="higher")
        return " / ".join("never" if np.isinf(each) else f"{each:g}" for each in (middle, late))

    header("night found, median / 9 in 10", *DETECTED_IN)
    for case, drift in enumerate(DRIFTS):
        jobs = [
            [pool.submit(night_found, WORLDS[name], drift, [case, run]) for run in range(runs)] for name in DETECTED_IN
        ]
        row(drift, *map(cell, jobs))
    jobs = [[pool.submit(night_told_of_worse, WORLDS[name], [9, run]) for run in range(runs)] for name in DETECTED_IN]
    row("it halves inside an open incident", *map(cell, jobs))


def slow_drift(world: World, seed: list[int]) -> tuple[int, int, int]:
    """Every group's scores sink by 0.5 in a year. Return the incidents, those that were ever resolved, and messages."""
    project, nights = started(world, 20_000, seed, 365)
    messages = 0
    for count, night in enumerate(nights):
        project.run(replace(night, shifts=night.shifts - 0.5 * count / 365))
        messages += bool(project.news)
    incidents = project.incidents.values()
    return len(incidents), sum(bool(each.resolved or each.pauses) for each in incidents), messages


def slow_drifts(pool: ProcessPoolExecutor, years: int) -> None:
    header("four groups drift slowly", "incidents, mean / most", "resolved too soon, mean", "alert messages, mean")
    for name in DETECTED_IN:
        found = np.array(list(pool.map(slow_drift, [WORLDS[name]] * years, ([20, year] for year in range(years)))))
        row(
            name, f"{found[:, 0].mean():.1f} / {found[:, 0].max()}", *(f"{each:.1f}" for each in found.mean(axis=0)[1:])
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["detection", "slow", "quiet", "aside"])
    parser.add_argument("--years", type=int, default=4, help="for each world and size")
    parser.add_argument("--runs", type=int, default=11)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        if "detection" in arguments.parts:
            detection(pool, arguments.runs)
        if "slow" in arguments.parts:
            slow_drifts(pool, arguments.years)
        if "quiet" in arguments.parts:
            quiet_years(pool, WORLDS, arguments.years, arguments.seed)
        if "aside" in arguments.parts:
            quiet_years(pool, HELD_ASIDE, arguments.years, arguments.seed)
