"""Works out which business date a DAG run is for.

Only `run_after` is there on every run: manual and asset-triggered ones may have no logical date and no `ds`.
"""

import datetime as dt
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from croniter import croniter

from fairops.errors import Refused

if TYPE_CHECKING:
    from airflow.sdk.types import DagRunProtocol as Run


def find_business_date(run: "Run", timezone: str, lag_days: int = 0) -> dt.date:
    """Return the date that the run asks for, or else the day on which it was due, less the lag."""
    if (asked := read_requested_date(run, "date")) is None:
        due = run.logical_date or run.run_after
        return due.astimezone(ZoneInfo(timezone)).date() - dt.timedelta(lag_days)
    if is_backfill(run):
        message = f"The backfill's configuration sets date, so each of its runs would be for {asked}."
        raise Refused("bad_dates", message, "Leave date out: a backfill takes its dates from its range.")
    return asked


def read_requested_date(run: "Run", name: str) -> dt.date | None:
    """Return the date under this name in the run's configuration, or None if there is none."""
    text = (run.conf or {}).get(name)
    try:
        return dt.date.fromisoformat(str(text)) if text else None
    except ValueError:
        raise Refused("bad_dates", f"{name} is {text!r}, which is not a date.", "Write it as YYYY-MM-DD.") from None


def list_announced_dates(run: "Run") -> dict[dt.date, bool]:
    """Return the dates of the asset events behind a run, oldest first, and whether only backfills published each."""
    dates: dict[dt.date, bool] = {}
    for event in run.consumed_asset_events:
        try:
            day = dt.date.fromisoformat(str(event.extra.get("date")))
        except ValueError:
            remedy = 'Give the event an extra such as {"date": "2027-03-01"}, or trigger this DAG with a date.'
            raise Refused("bad_dates", "An event of the decisions asset names no date.", remedy) from None
        dates[day] = dates.get(day, True) and bool(event.extra.get("backfill"))
    return dict(sorted(dates.items()))


def is_backfill(run: "Run") -> bool:
    """Return whether a backfill started the run."""
    return run.run_type == "backfill"


def make_daily(schedule: str) -> str:
    """Return a cron expression that fires every day, at the schedule's first time of day."""
    firing = croniter(schedule, dt.datetime(2000, 1, 1) - dt.timedelta(seconds=1)).get_next(dt.datetime)
    return f"{firing.minute} {firing.hour} * * *"
