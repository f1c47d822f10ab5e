"""Gaps between groups, as measured and as projected, on hand-built nights."""

import itertools

import numpy as np
import pytest

from fairops.core.drift.night import Observed, Stream, run_checks
from fairops.core.drift.parity import check_parity
from fairops.core.drift.projection import with_projection
from fairops.core.drift.unlabelled import run_unlabelled_checks
from tests.core.drift_nights import (
    ALDER,
    BIRCH,
    CEDAR,
    TONIGHT,
    make_baseline,
    make_cohorts,
    make_group,
    make_judge,
    make_variation,
)


def check_selection_gap(nights, baseline=None):
    return check_parity(make_judge(make_cohorts(nights, baseline)), "selection_rate", None)


def test_a_gap_past_its_bound_alerts_and_names_its_two_groups():
    check = check_selection_gap([[make_group(), make_group(0.55), make_group(0.4)]])
    assert (check.verdict, check.details["lowest_group"], check.details["highest_group"]) == ("alert", CEDAR, BIRCH)
    assert (check.value, check.impact, check.people) == pytest.approx((0.15, 0.13, 20_000))
    assert check.details["alert_line"] == pytest.approx(0.04)
    assert check.details["low"] < 0.15 < check.details["high"]


@pytest.mark.parametrize(
    ("accepted", "people", "verdict"),
    [
        (0.5, 10**6, "ok"),
        (0.5, 100, "insufficient_evidence"),
        (0.465, 10**6, "insufficient_evidence"),  # past the bound, but by less than min_change
        (0.455, 10**6, "alert"),
        (0.455, 1000, "insufficient_evidence"),  # past the bound, but by less than the margin
    ],
)
def test_a_gap_is_ok_only_when_known_to_be_small(accepted, people, verdict):
    assert check_selection_gap([[make_group(people=people), make_group(accepted, people)]]).verdict == verdict


def test_groups_that_move_together_have_no_gap():
    check = check_selection_gap([[make_group(0.3, 10**6)] * 2])
    assert (check.verdict, check.value) == ("ok", 0)


def test_an_uncertain_group_does_not_hide_a_gap_between_two_others():
    baseline = make_baseline(intervals={"selection_rate": [(0.49, 0.51), (0.49, 0.51), (0.1, 0.9)]})
    check = check_selection_gap([[make_group(), make_group(0.4), make_group(0.2)]], baseline)
    assert (check.verdict, check.details["lowest_group"], check.details["highest_group"]) == ("alert", BIRCH, ALDER)


@pytest.mark.parametrize(("people", "is_finding"), [(10_000, True), (100, False)])
def test_a_real_gap_within_a_wide_bound_is_a_finding(people, is_finding):
    check = check_selection_gap([[make_group(people=people), make_group(0.4, people)]], make_baseline(2, bound=0.2))
    assert (check.verdict, check.finding) == ("insufficient_evidence", is_finding)


@pytest.mark.parametrize(
    ("accepted", "verdict", "nights", "gap"),
    [
        ([0.5] * 9 + [0.3], "alert", 1, 0.2),
        ([0.3] * 8 + [0.5] * 2, "ok", 2, 0),
        ([0.5] * 9 + [0.485], "ok", 10, 0.0015),
    ],
)
def test_a_gap_is_of_the_present(accepted, verdict, nights, gap):
    check = check_selection_gap([[make_group(people=20_000), make_group(share, 20_000)] for share in accepted])
    assert (check.verdict, check.nights, check.value) == (verdict, nights, pytest.approx(gap))


def test_one_group_alone_has_no_gap():
    check = check_selection_gap([[make_group(), make_group(people=0)]])
    assert (check.verdict, check.value) == ("insufficient_evidence", None)


@pytest.mark.parametrize(("rate", "label"), [("fpr", 0), ("tpr", 1)])
def test_unusable_labels_give_the_gaps_of_every_possible_labelling(rate, label):
    # By band, which is the decision, and label.
    groups = np.array([[[9, 1, 2], [1, 9, 1]], [[2, 8, 1], [7, 2, 3]]])
    possible = [
        [
            (accepted[label] + more_accepted) / (accepted[label] + more_accepted + rejected[label] + more_rejected)
            for more_accepted in range(accepted[2] + 1)
            for more_rejected in range(rejected[2] + 1)
        ]
        for rejected, accepted in groups
    ]
    gaps = [abs(first - second) for first, second in itertools.product(*possible)]
    check = check_parity(make_judge(make_cohorts([groups.astype(float)])), rate, "labels are selective.")
    assert (check.verdict, check.value) == ("insufficient_evidence", None)
    assert check.details == pytest.approx({"low": min(gaps), "high": max(gaps)})


def project_birch(night, baseline=None):
    judge = make_judge(make_cohorts([night], baseline))
    check = next(each for each in run_unlabelled_checks(judge) if (each.kind, each.group) == ("selection_rate", BIRCH))
    return with_projection(judge, check).details


# With 20% of Birch in the upper band, its TPR is 0.2 * 0.8 / (0.2 * 0.8 + 0.8 * 0.2), and its FPR 0.04 / 0.68.
PROJECTED = {"projected_tpr": 0.5, "projected_tpr_gap": 0.3, "projected_fpr": 1 / 17, "projected_fpr_gap": 0.2 - 1 / 17}


def test_a_projection_gives_each_band_the_outcomes_that_it_had():
    details = project_birch([make_group(labelled=0), make_group(0.2, labelled=0)])
    assert {name: details[name] for name in PROJECTED} == pytest.approx(PROJECTED)
    assert "its TPR would go from 80.0% to 50.0%, and the TPR gap from 0.0 to 30.0 points" in details["projection"]


@pytest.mark.parametrize(("people", "gap"), [(9, 0.3), (10, 0.5)])
def test_a_group_of_very_few_is_left_out_of_projected_gaps(people, gap):
    details = project_birch([make_group(), make_group(0.2), make_group(1.0, people)])
    assert details["projected_tpr_gap"] == pytest.approx(gap)


def test_there_is_no_projection_where_only_the_accepted_have_outcomes():
    assert "projection" not in project_birch([make_group(), make_group(0.2)], make_baseline(2, accepted_only=True))


@pytest.mark.parametrize(("has_matured", "projected"), [(False, ["score_drift", "selection_rate"]), (True, [])])
def test_drift_alerts_have_a_projection_until_their_outcomes_are_measured(has_matured, projected):
    judge = make_judge(make_cohorts([[make_group(), make_group(0.2)]]))
    stream = Stream(judge.cohorts, judge.reference, make_variation(2), [], "")
    checks = run_checks(Observed(stream, stream if has_matured else None, {TONIGHT: 20_000}, {}, judge.rules))
    assert [check.kind for check in checks if "projection" in check.details] == projected
