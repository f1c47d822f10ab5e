"""Margins of windows, and the verdicts and figures that follow from them, on hand-built nights."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from fairops.core.drift.checks import name_check, name_subject
from fairops.core.drift.cohorts import WINDOWS, interpolate_windows
from fairops.core.drift.judge import Judgement
from fairops.core.drift.shares import Share
from fairops.core.drift.unlabelled import run_unlabelled_checks
from tests.core.drift_nights import (
    BIRCH,
    TONIGHT,
    days_ago,
    make_baseline,
    make_cohorts,
    make_group,
    make_judge,
    make_variation,
)

ACCEPTED = 1, Share.ACCEPTED  # of Birch
# A tenth of a false alert a year, over 40 two-sided tests a night for each of two groups.
Z = norm.isf(0.1 / 365 / 80 / 2)


def make_nights(accepted, people=10_000):
    """Return nights, oldest first, on which Alder is as usual and Birch is accepted at these rates."""
    return make_cohorts([[make_group(people=people), make_group(share, people)] for share in accepted])


def check_birch(cohorts, kind="selection_rate", variation=None, **settings):
    checks = run_unlabelled_checks(make_judge(cohorts, variation, **settings))
    return next(check for check in checks if (check.kind, check.group) == (kind, BIRCH))


def test_without_day_effects_a_margin_is_that_of_binomial_sampling():
    judge = make_judge(make_nights([0.5] * 28))
    people = 10_000 * np.arange(1, 29)
    assert judge.windows.people[:, *ACCEPTED] == pytest.approx(people)
    assert judge.margins[:, *ACCEPTED] == pytest.approx(Z * np.sqrt(0.25 / people + 0.25 / 10**6), rel=0.01)


def test_design_effects_and_people_who_recur_are_not_more_evidence():
    cohorts = make_nights([0.5] * 28)
    clustered = make_judge(replace(cohorts, effects=4 * cohorts.effects)).windows
    assert clustered.margin[0, *ACCEPTED] == pytest.approx(Z / np.sqrt(2500))
    same_people = make_judge(replace(cohorts, recurrence=cohorts.recurrence * np.array(WINDOWS)[:, None])).windows
    assert same_people.people[:, *ACCEPTED] == pytest.approx(10_000)
    assert same_people.margin[:, *ACCEPTED] == pytest.approx(Z / np.sqrt(10_000))


def test_stored_windows_are_interpolated_as_a_power_law():
    assert interpolate_windows(np.array(WINDOWS) ** -0.5) == pytest.approx(np.arange(1, 29) ** -0.5)


def test_day_effects_set_the_margin_of_large_nights():
    windows = make_judge(make_nights([0.5] * 28, people=10**10), make_variation(2, day_effect=0.02)).windows
    assert windows.margin[0, *ACCEPTED] == pytest.approx(13 * 0.02, rel=1e-3)
    assert windows.margin[27, *ACCEPTED] == pytest.approx(Z * 0.02 / np.sqrt(28), rel=1e-3)


def test_figures_weigh_each_night_by_its_people():
    windows = make_judge(
        make_cohorts([[make_group(), make_group(0.6, 3000)], [make_group(), make_group(0.2, 1000)]])
    ).windows
    assert windows.observed[:, *ACCEPTED] == pytest.approx([0.2, 0.5])


def test_a_weekday_is_judged_against_its_own_usual_value():
    variation = make_variation(2)
    variation.weekday[TONIGHT.weekday(), *ACCEPTED] = np.arcsin(2 * 0.4 - 1)
    check = check_birch(make_nights([0.4]), variation=variation)
    assert (check.verdict, check.details["expected"]) == ("ok", pytest.approx(0.4))
    assert check_birch(make_nights([0.5]), variation=variation).verdict == "alert"


@pytest.mark.parametrize(
    ("accepted", "people", "verdict"),
    [
        (0.477, 10_000, "ok"),  # the margin is 2.4 points
        (0.475, 10_000, "alert"),
        (0.525, 10_000, "alert"),
        (0.481, 10**6, "ok"),  # real, but under min_change
        (0.479, 10**6, "alert"),
        (0.5, 50, "insufficient_evidence"),
        (0.0, 50, "alert"),
    ],
)
def test_an_alert_needs_both_its_margin_and_min_change(accepted, people, verdict):
    assert check_birch(make_nights([accepted], people)).verdict == verdict


def test_small_nights_gather_evidence():
    assert check_birch(make_nights([0.45], people=500)).verdict == "ok"
    check = check_birch(make_nights([0.45] * 7, people=500))
    assert (check.verdict, check.nights, check.people) == ("alert", 7, pytest.approx(3500))


@pytest.mark.parametrize("before", [0.5, 0.46])
def test_a_new_break_is_not_diluted_by_the_nights_before_it(before):
    check = check_birch(make_nights([before] * 26 + [0.3] * 2))
    assert (check.verdict, check.severity, check.first_date) == ("alert", "high", days_ago(1))
    assert (check.value, check.impact) == pytest.approx((0.2, 0.4))


def test_a_finished_break_is_not_kept_alive_by_long_windows():
    check = check_birch(make_nights([0.3] * 26 + [0.5] * 2), open={name_check("selection_rate", BIRCH): 27})
    assert (check.verdict, check.first_date, check.value) == ("ok", days_ago(1), pytest.approx(0))


def test_one_extreme_night_is_capped_in_longer_windows():
    windows = make_judge(make_nights([0.5] * 27 + [0.0])).windows
    assert windows.steady_change[27, *ACCEPTED] == pytest.approx(-Z / np.sqrt(10_000) / 28, rel=0.01)
    assert windows.change[27, *ACCEPTED] == pytest.approx(-1 / 28, rel=0.01)


@pytest.mark.parametrize(("accepted", "largest", "verdict"), [(0.28, 0, "alert"), (0.72, 0, "ok"), (0.28, 0.4, "ok")])
def test_a_steep_fall_needs_less_evidence_unless_the_reference_had_such_nights(accepted, largest, verdict):
    variation = make_variation(2, day_effect=0.05)  # the change is 9 day effects
    variation.largest[ACCEPTED] = largest
    assert check_birch(make_nights([accepted]), variation=variation).verdict == verdict


@pytest.mark.parametrize(
    ("accepted", "days_open", "verdict"),
    [(0.478, None, "ok"), (0.478, 1, "alert"), (0.485, 7, "ok"), (0.485, 8, "alert"), (0.49, 8, "ok")],
)
def test_an_open_alert_goes_on_at_part_of_its_margin(accepted, days_open, verdict):
    alerting = {name_check("selection_rate", BIRCH): days_open} if days_open else {}
    assert check_birch(make_nights([accepted]), open=alerting).verdict == verdict


def test_nights_of_a_resolved_incident_are_not_evidence_again():
    cohorts = make_nights([0.45] * 7, people=500)
    check = check_birch(cohorts, fresh={name_subject("selection_rate", BIRCH): 2})
    assert (check.verdict, check.nights) == ("ok", 2)


def test_a_rare_decision_alerts_on_a_change_below_min_change():
    rare = make_group(0.99, 10**6)
    baseline = make_baseline(2, scores=[rare.tolist()] * 2, accepted=[rare[1].tolist()] * 2)
    check = check_birch(make_cohorts([[rare, make_group(0.98, 10**6)]], baseline))
    assert (check.verdict, check.value) == ("alert", pytest.approx(0.01))


@pytest.mark.parametrize(("labelled", "verdict"), [(0.6, "alert"), (1.0, "ok")])
def test_label_coverage_alerts_only_when_it_falls(labelled, verdict):
    cohorts = make_cohorts([[make_group(labelled=labelled)] * 2], make_baseline(2, coverage=[0.8, 0.8]))
    judgement = make_judge(cohorts).judge_shares("label_coverage", 1, [Share.WITH_OUTCOME])
    assert judgement == Judgement(verdict, Share.WITH_OUTCOME, nights=1)


@pytest.mark.parametrize(("accepted", "direction"), [(0.4, "worse"), (0.6, "better")])
def test_score_drift_gives_the_kolmogorov_distance_and_where_it_is_reached(accepted, direction):
    check = check_birch(make_nights([accepted]), "score_drift")
    assert (check.value, check.details["at_score"], check.details["direction"]) == (pytest.approx(0.1), 600, direction)


@pytest.mark.parametrize(("nights", "why"), [(2, "nobody to measure"), (3, "no longer in the batches")])
def test_a_missing_group_alerts_at_once_and_is_gone_after_three_nights(nights, why):
    cohorts = make_cohorts([[make_group(), make_group(people=0)]] * nights)
    mix = check_birch(cohorts, "group_mix")
    assert (mix.verdict, mix.impact) == ("alert", 1.0)
    assert why in check_birch(cohorts).summary
