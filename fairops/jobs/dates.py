"""Which dates a command covers."""

import datetime as dt

from fairops.errors import Refused
from fairops.limits import MAX_DATES_IN_RANGE


def scheduled(schedule: str, first: dt.date, last: dt.date) -> list[dt.date]:
    """The dates on which a cron schedule fires, both ends included."""
    from croniter import croniter

    if (last - first).days >= MAX_DATES_IN_RANGE:
        message = f"{first} to {last} is more than {MAX_DATES_IN_RANGE:,} dates, which is the limit."
        raise Refused("bad_dates", message, "Check the years, or split the range.")
    firings, days = croniter(schedule), []
    end_of_day = dt.datetime.combine(first, dt.time.max) - dt.timedelta(days=1)
    while (day := firings.get_next(dt.datetime, start_time=end_of_day.replace(microsecond=0)).date()) <= last:
        days.append(day)
        end_of_day = dt.datetime.combine(day, dt.time.max)
    return days


def one_or_range(day: dt.date | None, first: dt.date | None, last: dt.date | None) -> tuple[dt.date, dt.date]:
    if day and not (first or last):
        return day, day
    if first and last and not day and first <= last:
        return first, last
    raise Refused(
        "bad_dates", "The dates are missing, mixed or out of order.", "Give --date D, or --from D and --to D."
    )
