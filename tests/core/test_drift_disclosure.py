"""Which figures of a check may be published when some of its people are very few."""

from dataclasses import replace

import pytest

from fairops.core.drift.night import Observed, Stream, run_checks
from fairops.core.drift.redaction import redact_checks
from fairops.core.drift.shares import Reference
from tests.core.drift_nights import (
    CEDAR,
    TONIGHT,
    make_baseline,
    make_cohorts,
    make_group,
    make_judge,
    make_variation,
)

OF_EVERYONE = {"score_drift", "selection_rate", "held_rows", "roc_drift", "label_coverage"}


def make_nights(*cedars):
    """Return nights, oldest first, on which Alder and Birch are large and Cedar is as given."""
    return make_cohorts([[make_group(0.6), make_group(0.4), cedar] for cedar in cedars])


def publish(recent, matured=None):
    """Return each check beside its published form."""
    matured = matured or recent
    streams = [Stream(each, Reference(each.baseline), make_variation(3), [], "") for each in (recent, matured)]
    checks = run_checks(Observed(*streams, {TONIGHT: 20_000}, {}, make_judge(recent).rules))
    return list(zip(checks, redact_checks(checks, recent, matured), strict=True))


def list_withheld_kinds(recent, matured=None):
    """Return the kinds of Cedar's checks that lose their figures, and assert that no other group's do."""
    changed = [check for check, shown in publish(recent, matured) if check.group and shown != check]
    assert all(check.group == CEDAR for check in changed)
    return {check.kind for check in changed}


def test_checks_of_large_groups_are_published_whole():
    assert [check for check, shown in publish(make_nights(make_group())) if shown != check] == []


@pytest.mark.parametrize(
    ("people", "withheld"), [(9, OF_EVERYONE), (10, {"roc_drift"}), (19, {"roc_drift"}), (20, set())]
)
def test_figures_need_ten_people_and_those_of_outcomes_ten_with_each_outcome(people, withheld):
    assert list_withheld_kinds(make_nights(make_group(people=people, favorable=(0.5, 0.5)))) == withheld


def test_a_withheld_check_keeps_its_verdict_and_size_and_nothing_else():
    pairs = publish(make_nights(*[make_group(0.0, people=9)] * 7))
    [(check, shown)] = [pair for pair in pairs if (pair[0].kind, pair[0].group) == ("selection_rate", CEDAR)]
    assert check.verdict == "alert"
    assert shown == check.but(value=None, margin=None, details={}, summary=shown.summary)
    assert "stands out from ordinary nights, among 63 people" in shown.summary
    assert "%" not in shown.summary


def test_one_small_night_withholds_the_whole_window_that_holds_it():
    assert list_withheld_kinds(make_nights(make_group(), make_group(people=5), make_group())) == OF_EVERYONE


def test_a_small_night_from_before_the_window_withholds_nothing_of_it():
    nights = make_nights(make_group(people=5), make_group(), make_group(0.2))
    assert "selection_rate" not in list_withheld_kinds(nights)


def test_it_is_independent_people_who_must_be_enough():
    nights = make_nights(make_group(people=90))
    assert list_withheld_kinds(replace(nights, effects=10 * nights.effects)) == OF_EVERYONE


def test_a_small_reference_withholds_what_is_compared_with_it():
    baseline = make_baseline(clustering=[1.0, 1.0, 200_000.0])
    assert list_withheld_kinds(replace(make_nights(make_group()), baseline=baseline)) == OF_EVERYONE - {"held_rows"}


def test_checks_of_outcomes_go_by_the_nights_that_have_matured():
    large, small = make_nights(make_group()), make_nights(make_group(people=5))
    assert list_withheld_kinds(large, matured=small) == {"roc_drift", "label_coverage"}
    assert list_withheld_kinds(small, matured=large) == {"score_drift", "selection_rate", "held_rows"}


def test_a_gap_between_large_groups_loses_only_what_a_small_group_goes_into():
    pairs = publish(make_nights(make_group(people=5)))
    [(check, shown)] = [pair for pair in pairs if pair[0].rate == "selection_rate"]
    assert (shown.value, shown.summary, shown.margin) == (pytest.approx(0.2), check.summary, None)
    assert check.details.keys() - shown.details.keys() == {"low", "high"}


def test_a_gap_that_names_a_small_group_is_withheld():
    pairs = publish(make_cohorts([[make_group(), make_group(), make_group(0.2, people=5)]]))
    [(check, shown)] = [pair for pair in pairs if pair[0].rate == "selection_rate"]
    assert (check.details["lowest_group"], shown.value, shown.details) == (CEDAR, None, {})
