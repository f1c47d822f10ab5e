"""Checks whether a night has about as many rows as similar nights, allowing for weekdays, month ends and holidays."""

import datetime as dt
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import median, stdev
from typing import TYPE_CHECKING

from fairops.core.drift.checks import NEW_LEVEL_DAYS, Check, name_check
from fairops.core.drift.judge import CheckFigures, Judge
from fairops.results.monitoring import Verdict
from fairops.wording import format_count

if TYPE_CHECKING:
    from holidays import HolidayBase

VOLUME_HISTORY_NIGHTS = 190  # batches, enough for six month ends
_PEERS_FROM = 56  # the last batches, among which nights like this one are looked for
_LEAST_PEERS = 3
_LEAST_RATIO = 1.5  # volumes wander far more than counting noise, so smaller changes never alert
_DEVIATIONS = 5.0  # standard deviations in a margin
_MOST_AT_FIRST_MONTH_END = 4.0  # times the usual volume. A larger rise alerts even then.
_WIDEST_OK_LOG_MARGIN = 1.5  # nights that vary so much that they would hide a larger change cannot say "ok"
_DAY = dt.timedelta(days=1)

RowsByDay = Mapping[dt.date, int]


@dataclass(frozen=True)
class _UsualVolume:
    """The rows that a night of one kind usually has, and how much that varies."""

    rows: float
    log_margin: float  # the logarithm of the ratio by which an ordinary night can differ


def check_volume(judge: Judge, rows_by_day: RowsByDay, reference_rows: RowsByDay) -> Check:
    """Check the number of rows on the last date of `rows_by_day`.

    `reference_rows` are of the dates that the reference was made from.
    """
    day = max(rows_by_day)
    rows = rows_by_day[day]
    country = judge.rules.country
    # The nights of an open incident do not say what is usual, until it has gone on so long that it is the new level.
    days_open = judge.rules.open.get(name_check("volume", None), 0)
    began = day - days_open * _DAY if days_open < NEW_LEVEL_DAYS else day
    ordinary = {each: count for each, count in rows_by_day.items() if not began <= each < day}
    usual = _estimate_usual_volume(_add_reference_dates(ordinary, reference_rows), day)
    if usual is None:
        return judge.build_unmeasured_check("volume", None, "there are too few earlier nights of this kind.")
    least_log_ratio = max(usual.log_margin, math.log(_LEAST_RATIO), math.log1p(judge.rules.min_change))
    factors = _estimate_monthly_factors(rows_by_day, reference_rows, day)
    # Of the volumes that this place in the month could explain, the night is judged against the nearest.
    candidates = [usual.rows * factor for factor in factors or [1.0]]
    expected = min(candidates, key=lambda each: abs(math.log(rows / each)))
    is_unusual = abs(math.log(rows / expected)) > least_log_ratio
    if is_unusual and not factors and 1 < rows / expected < _MOST_AT_FIRST_MONTH_END and _is_month_end(day):
        return judge.build_unmeasured_check(
            "volume", None, "this is the first month end, so its usual volume is not known."
        )
    if is_unusual and country:
        why = _explain_by_holiday(country, day, rows / expected)
        if why:
            return judge.build_unmeasured_check("volume", None, why)
    figures = CheckFigures(
        nights=1,
        value=abs(rows / expected - 1),
        margin=math.expm1(min(usual.log_margin, 50)) if rows > expected else -math.expm1(-usual.log_margin),
        people=rows,
        reference_people=expected,
        words=f"the batch has {format_count(rows, 'row')} where such a night usually has {expected:,.0f}",
        details={"observed": rows, "expected": expected},
        impact=max(1 - rows / expected, 0) if is_unusual else 0.0,
    )
    if is_unusual:
        return judge.build_check("volume", None, "alert", figures)
    verdict: Verdict = "ok" if usual.log_margin < _WIDEST_OK_LOG_MARGIN else "insufficient_evidence"
    return judge.build_check("volume", None, verdict, figures)


def _add_reference_dates(rows_by_day: RowsByDay, reference_rows: RowsByDay) -> RowsByDay:
    """Add the reference's dates if live nights are of their size, which they are not where a fit took a sample."""
    *earlier, day = sorted(rows_by_day)
    before = {each: rows for each, rows in reference_rows.items() if each < day}
    ratios = []
    for each in earlier[-7:]:
        if usual := _estimate_usual_volume(before, each):
            ratios.append(rows_by_day[each] / usual.rows)
    is_alike = bool(ratios) and abs(math.log(median(ratios))) < math.log(_LEAST_RATIO) / 2
    return before | dict(rows_by_day) if is_alike and len(earlier) < _PEERS_FROM else rows_by_day


def _estimate_usual_volume(rows_by_day: RowsByDay, day: dt.date) -> _UsualVolume | None:
    """Return the median volume of earlier nights like this one, and its margin, or None if there are too few.

    They are the nights of the same weekday once there are three, and until then the other weekdays or weekend days.
    """
    earlier = [each for each in sorted(rows_by_day) if each < day][-_PEERS_FROM:]
    same_weekday = [each for each in earlier if each.weekday() == day.weekday()]
    alike = [each for each in earlier if (each.weekday() < 5) == (day.weekday() < 5)]
    peers = same_weekday if len(same_weekday) >= _LEAST_PEERS else alike
    if len(peers) < _LEAST_PEERS or (not same_weekday and len(earlier) < 7):
        return None
    logs = {each: math.log(rows_by_day[each]) for each in earlier}
    rows = math.exp(median(logs[each] for each in peers))
    steps = []  # from each night to the next on the same weekday
    for weekday in range(7):
        of_weekday = [logs[each] for each in earlier if each.weekday() == weekday]
        steps += [abs(after - before) for before, after in pairwise(of_weekday)]
    if peers is same_weekday and len(steps) >= 10:
        # The median step ignores the odd outage; 1.05 turns it into a standard deviation.
        deviation = 1.05 * median(steps)
        degrees_of_freedom = len(steps) / 2
    else:
        deviation = stdev(logs[each] for each in peers)
        degrees_of_freedom = len(peers) - 1
    # Few nights make the deviation itself uncertain, as in Student's t. It is never less than counting noise.
    return _UsualVolume(rows, _DEVIATIONS * max(deviation * (1 + 12 / degrees_of_freedom), math.sqrt(2 / rows)))


def _list_places_in_month(day: dt.date) -> list[str]:
    """Return the places near the turn of a month that a date has, such as "day -1" and "working day -1".

    They count as list indexes do: 0 is the first and -1 the last. A date in the middle of a month has none.
    """
    first = day.replace(day=1)
    from_first = [first + offset * _DAY for offset in range(31)]
    month = [each for each in from_first if each.month == day.month]
    working = [each for each in month if each.weekday() < 5]
    places = [f"day {place}" for place in (-3, -2, -1, 0, 1) if month[place] == day]
    return places + [f"working day {place}" for place in (-3, -2, -1, 0, 1) if working[place] == day]


def _is_month_end(day: dt.date) -> bool:
    """Return whether this is the last day, or the last working day, of its month."""
    return bool({"day -1", "working day -1"}.intersection(_list_places_in_month(day)))


def _estimate_monthly_factors(rows_by_day: RowsByDay, reference_rows: RowsByDay, day: dt.date) -> list[float]:
    """Return the median factors by which nights at the same places in their months differed from those around them."""
    factors = []
    for place in _list_places_in_month(day):
        ratios = dict(_compute_ratios_at(place, reference_rows, day)) | dict(
            _compute_ratios_at(place, rows_by_day, day)
        )
        ordered = sorted(ratios.values())
        # Of an even number both middle ones count, and beside a single one an ordinary night does, so that no one
        # odd month sets the expectation.
        factors += ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
        if len(ordered) == 1:
            factors.append(1.0)
    return factors


def _compute_ratios_at(place: str, rows_by_day: RowsByDay, tonight: dt.date) -> Iterator[tuple[dt.date, float]]:
    """Yield each other date at this place in its month, with its rows over its weekday's median in nearby weeks."""
    for day, rows in rows_by_day.items():
        is_mid_month = 4 < day.day < 24  # which rules out most dates cheaply
        if day == tonight or is_mid_month or place not in _list_places_in_month(day):
            continue
        same_weekday = [day + 7 * weeks * _DAY for weeks in (-3, -2, -1, 1, 2, 3)]
        peers = [rows_by_day[each] for each in same_weekday if each in rows_by_day]
        if peers:
            yield day, rows / median(peers)


def _explain_by_holiday(country: str, day: dt.date, ratio: float) -> str | None:
    """Return a sentence on how a public holiday explains an unusual volume, or None if none does.

    `ratio` is the volume over the usual one. The working day after a holiday may also have the rows that the days off
    did not.
    """
    calendar = _load_public_holidays(country)
    if name := calendar.get(day):
        return f"{day} is a public holiday ({name}), which has no usual volume."
    holidays_just_before = 0
    before = day - _DAY
    while before in calendar or before.weekday() >= 5:
        if before in calendar:
            holidays_just_before += 1
        before -= _DAY
    if holidays_just_before and 1 < ratio < _LEAST_RATIO * (1 + holidays_just_before):
        return f"{day} follows a public holiday, so it may be catching up."
    return None


@cache
def _load_public_holidays(country: str) -> "HolidayBase":
    """Return the calendar of a country, such as "US", or of a part of one, such as "DE-BY"."""
    import holidays  # not at the top: it is slow to load, and only an odd night needs it

    code, _, subdivision = country.partition("-")
    if code not in holidays.list_supported_countries():  # a time zone can be of a territory that has no calendar
        return holidays.HolidayBase()
    return holidays.country_holidays(code, subdiv=subdivision or None)
