"""Works out which dates a command covers. Airflow imports it while parsing DAGs, so it must load no engine."""

import datetime as dt

from fairops.errors import Refused
from fairops.limits import MAX_DATES_IN_RANGE


def list_scheduled_dates(schedule: str, first: dt.date, last: dt.date) -> list[dt.date]:
    """Return the dates on which a cron schedule fires, from `first` to `last` with both included."""
    from croniter import croniter

    if (last - first).days >= MAX_DATES_IN_RANGE:
        message = f"{first} to {last} is more than {MAX_DATES_IN_RANGE:,} dates, which is the limit."
        raise Refused("bad_dates", message, "Check the years, or split the range.")
    firings = croniter(schedule)
    days: list[dt.date] = []
    day = first - dt.timedelta(days=1)
    while True:
        # Searching from the end of a day counts it once, however often the schedule fires on it.
        end_of_day = dt.datetime.combine(day, dt.time(23, 59, 59))
        day = firings.get_next(dt.datetime, start_time=end_of_day).date()
        if day > last:
            return days
        days.append(day)


def resolve_date_range(day: dt.date | None, first: dt.date | None, last: dt.date | None) -> tuple[dt.date, dt.date]:
    """Return the first and last date that --date, or else --from and --to, stand for."""
    if day and not (first or last):
        return day, day
    if first and last and not day and first <= last:
        return first, last
    raise Refused(
        "bad_dates", "The dates are missing, mixed or out of order.", "Give --date D, or --from D and --to D."
    )
