"""The drift checks and incidents on counts from known worlds, with no files."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.drift_years import DRIFTING, SMALL, night_found, night_told_of_worse, started
from benchmarks.worlds import WORLDS, World
from fairops.core.drift.shares import Share

BUSY = WORLDS["and per group"]


def check_of(project, kind, group=DRIFTING):
    return next(check for check in project.checks if (check.kind, check.group) == (kind, group))


@pytest.mark.integration
@pytest.mark.parametrize(
    ("world", "rows", "dated"),
    [("and per group", 20_000, True), ("and correlation 0.7, shared", 10**6, True), ("and per group", 200, True),
     ("weekend scores 0.1 lower", 10**6, False)],
)  # fmt: skip
def test_ordinary_nights_are_quiet(world, rows, dated):
    project, nights = started(WORLDS[world], rows, [0], 70, dated)
    assert [night.day for night in nights if project.run(night)] == []


def test_the_size_of_day_effects_and_of_weekends_is_recovered():
    project, nights = started(World(weekend=0.2, day_effect=0.06), 10**6, [0], 1)
    project.run(nights[0])
    variation = project.learned[1]
    # The slope of the arcsine of the share above the median, by the normal density of the largest group's scores.
    chances = nights[0].chances(np.array([0.4, 0.41]))[0].sum(axis=1)
    slope = 2 * chances[1] / chances.sum() / 0.01
    assert variation.day_effect[0, Share.ABOVE_50] == pytest.approx(0.06 * slope, rel=0.25)
    weekday = variation.weekday[:, 0, Share.ABOVE_50]
    assert weekday[:5].mean() - weekday[5:].mean() == pytest.approx(0.2 * slope, rel=0.25)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("world", "drift", "nights"),
    [(World(), "scores shift by 0.08", 1), (BUSY, "scores shift by 0.08", 7), (BUSY, "acceptance halves", 1)],
)
def test_time_to_detection(world, drift, nights):
    assert np.median([night_found(world, drift, [run]) for run in range(3)]) <= nights


def test_a_halving_inside_an_open_incident_is_told_at_once():
    assert night_told_of_worse(BUSY, [0]) == 1


@pytest.mark.integration
def test_a_slow_drift_is_one_incident_that_stays_open():
    project, nights = started(BUSY, 20_000, [0], 120)
    is_open = [bool(project.run(night.shifted(-0.5 * count / 120))) for count, night in enumerate(nights)]
    assert is_open == sorted(is_open) and is_open[-1]
    assert [incident.group for incident in project.incidents.values()] == [DRIFTING]


def test_a_fault_of_every_weekend_is_one_incident():
    project, nights = started(BUSY, 20_000, [0], 35)
    opened = 0
    for night in nights:
        project.run(night.shifted(-1.5) if night.day.weekday() == 5 else night)
        opened += bool(project.news)
    assert (len(project.incidents), opened) == (1, 2)


@pytest.mark.parametrize("world", [World(), BUSY])
def test_a_verdict_and_its_figure_are_about_now(world):
    project, nights = started(world, 20_000, [1], 45)
    for night in nights[:20]:
        project.run(night.shifted(1.5 * SMALL))
    mild = check_of(project, "selection_rate")
    assert mild.verdict == "alert" and mild.nights > 14
    project.run(nights[20].shifted(-2))
    tonight = project.nights[-1].decisions[0, -1].sum(axis=0)
    broken = check_of(project, "selection_rate")
    assert (broken.nights, broken.details["observed"]) == (1, pytest.approx(tonight[1] / tonight.sum()))
    assert {check.nights for check in project.checks if check.kind == "parity_gap"} == {1}
    still_open = []
    for night in nights[21:]:
        still_open.append(project.run(night))
        assert all("No check alerted on the last night" in incident.message for incident in still_open[-1])
        assert [check.summary for check in project.checks if check.verdict == "alert"] == []
        assert check_of(project, "selection_rate").value < 0.08
    assert not any(still_open[3:])


def test_scores_that_fell_are_never_called_better():
    project, nights = started(World(), 20_000, [0], 1)
    project.run(replace(nights[0], stretch=2.0).shifted(-0.3))
    assert check_of(project, "score_drift").details["direction"] != "better"
