"""The volume check on hand-written row counts."""

import datetime as dt

import pytest

from fairops.core.drift.checks import name_check
from fairops.core.drift.volume import check_volume
from tests.core.drift_nights import TONIGHT, days_ago, make_cohorts, make_group, make_judge


def make_rows(last, days=56, weekday=10_000, weekend=2_000):
    """Return the rows of so many ordinary days before `last`."""
    dates = [last - dt.timedelta(days=age) for age in range(days, 0, -1)]
    return {day: weekday if day.weekday() < 5 else weekend for day in dates}


def check(earlier, day, rows, reference=None, **settings):
    judge = make_judge(make_cohorts([[make_group()]]), **settings)
    return check_volume(judge, earlier | {day: rows}, reference or {})


@pytest.mark.parametrize(
    ("rows", "verdict", "impact"),
    [(10_000, "ok", 0), (14_900, "ok", 0), (15_100, "alert", 0), (6_700, "ok", 0), (6_600, "alert", 0.34)],
)
def test_a_volume_alerts_beyond_a_factor_of_one_and_a_half(rows, verdict, impact):
    found = check(make_rows(TONIGHT), TONIGHT, rows)
    assert found.verdict == verdict
    assert (found.value, found.impact) == pytest.approx((abs(rows / 10_000 - 1), impact))


def test_a_weekend_is_compared_with_weekends():
    saturday = dt.date(2026, 3, 14)
    assert check(make_rows(saturday), saturday, 2_000).verdict == "ok"
    assert check(make_rows(saturday), saturday, 10_000).verdict == "alert"


def test_an_earlier_outage_neither_lowers_the_usual_volume_nor_widens_the_margin():
    found = check(make_rows(TONIGHT) | {days_ago(7): 10}, TONIGHT, 6_000)
    assert (found.verdict, found.details["expected"]) == ("alert", pytest.approx(10_000))


def test_volumes_that_always_swing_have_a_wide_margin():
    swinging = {day: rows * 2 if day.toordinal() % 2 else rows for day, rows in make_rows(TONIGHT).items()}
    assert check(swinging, TONIGHT, 40_000).verdict == "insufficient_evidence"


@pytest.mark.parametrize(("reference_rows", "verdict"), [(10_000, "alert"), (1_000, "insufficient_evidence")])
def test_the_reference_counts_only_if_its_nights_are_of_the_live_size(reference_rows, verdict):
    reference = make_rows(days_ago(1), weekday=reference_rows)
    assert check({days_ago(1): 10_000}, TONIGHT, 5_000, reference).verdict == verdict


@pytest.mark.parametrize(("days_open", "expected"), [(34, 10_000), (35, 4_000)])
def test_a_new_level_becomes_usual_after_five_weeks(days_open, expected):
    rows = make_rows(TONIGHT, days=100) | make_rows(TONIGHT, days_open, weekday=4_000, weekend=800)
    found = check(rows, TONIGHT, 4_000, open={name_check("volume", None): days_open})
    assert found.details["expected"] == pytest.approx(expected)


@pytest.mark.parametrize(("rows", "verdict"), [(30_000, "insufficient_evidence"), (50_000, "alert"), (3_000, "alert")])
def test_only_a_moderate_rise_is_excused_on_the_first_month_end(rows, verdict):
    month_end = dt.date(2026, 3, 31)
    assert check(make_rows(month_end, days=28), month_end, rows).verdict == verdict


@pytest.mark.parametrize(
    ("earlier_peaks", "rows", "verdict"),
    [(2, 30_000, "ok"), (2, 10_000, "alert"), (2, 60_000, "alert"), (1, 30_000, "ok"), (1, 10_000, "ok")],
)
def test_a_month_end_is_expected_to_differ_as_earlier_ones_did(earlier_peaks, rows, verdict):
    month_end = dt.date(2026, 4, 30)
    ends = [dt.date(2026, 3, 31), dt.date(2026, 2, 28), dt.date(2026, 2, 27)]  # February's is a Saturday
    ordinary = make_rows(month_end, days=80 if earlier_peaks == 2 else 50)
    peaks = {day: 3 * ordinary[day] for day in ends if day in ordinary}
    assert check(ordinary | peaks, month_end, rows).verdict == verdict


@pytest.mark.parametrize(
    ("day", "rows", "country", "excuse"),
    [
        (dt.date(2026, 6, 19), 500, "US", "is a public holiday (Juneteenth"),
        (dt.date(2026, 6, 19), 500, "FR", None),
        (dt.date(2026, 6, 19), 500, None, None),
        (dt.date(2026, 6, 22), 20_000, "US", "may be catching up"),  # the Monday after
        (dt.date(2026, 6, 22), 31_000, "US", None),
        (dt.date(2026, 6, 22), 500, "US", None),
        (dt.date(2026, 6, 23), 20_000, "US", None),
        (dt.date(2026, 1, 6), 500, "DE-BY", "is a public holiday"),
        (dt.date(2026, 1, 6), 500, "DE-BE", None),
    ],
)
def test_a_public_holiday_and_the_rise_after_it_are_not_judged(day, rows, country, excuse):
    found = check(make_rows(day), day, rows, country=country)
    assert found.verdict == ("insufficient_evidence" if excuse else "alert")
    assert excuse is None or excuse in found.summary
