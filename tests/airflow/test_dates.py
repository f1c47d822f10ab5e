import datetime as dt
from types import SimpleNamespace

import pytest

from fairops import Refused
from fairops.airflow.business_date import find_business_date, list_announced_dates, make_daily


def run(kind="manual", logical=None, after="2025-03-04T03:00Z", events=(), conf=None):
    return SimpleNamespace(
        run_type=kind,
        logical_date=logical and dt.datetime.fromisoformat(logical),
        run_after=dt.datetime.fromisoformat(after),
        conf=conf,
        consumed_asset_events=[SimpleNamespace(extra=extra) for extra in events],
    )


@pytest.mark.parametrize(
    ("dag_run", "timezone", "lag", "expected"),
    [
        (run(), "UTC", 0, "2025-03-04"),
        (run(), "America/New_York", 0, "2025-03-03"),
        (run(), "America/New_York", 1, "2025-03-02"),
        (run(conf={"date": None}), "UTC", 0, "2025-03-04"),
        (run(conf={"date": "2025-01-31"}), "America/New_York", 1, "2025-01-31"),
        (run("backfill", logical="2025-01-05T17:00Z"), "Asia/Tokyo", 0, "2025-01-06"),
        # Half past midnight, on the day after the clocks went forward.
        (run("scheduled", logical="2025-03-10T04:30Z"), "America/New_York", 1, "2025-03-09"),
    ],
)
def test_the_business_date(dag_run, timezone, lag, expected):
    assert str(find_business_date(dag_run, timezone, lag)) == expected


def test_dates_that_cannot_be_right_are_refused():
    with pytest.raises(Refused, match="not a date"):
        find_business_date(run(conf={"date": "3 March"}), "UTC")
    with pytest.raises(Refused, match="each of its runs"):
        find_business_date(run("backfill", conf={"date": "2025-03-03"}), "UTC")
    with pytest.raises(Refused, match="names no date"):
        list_announced_dates(run(events=[{}]))


def test_batched_events_give_each_date_once_in_order_and_a_live_night_is_never_quiet():
    events = [("2025-03-02", False), ("2025-03-01", True), ("2025-03-02", True)]
    dates = list_announced_dates(run(events=[{"date": date, "backfill": backfill} for date, backfill in events]))
    assert list(dates.items()) == [(dt.date(2025, 3, 1), True), (dt.date(2025, 3, 2), False)]


@pytest.mark.parametrize(("schedule", "daily"), [("30 2 * * 1-5", "30 2 * * *"), ("@monthly", "0 0 * * *")])
def test_every_day_keeps_the_time(schedule, daily):
    assert make_daily(schedule) == daily
