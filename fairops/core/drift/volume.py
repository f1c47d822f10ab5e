"""Whether a night has about as many rows as such nights do."""

import datetime as dt
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import median, stdev
from typing import TYPE_CHECKING

from fairops.core.drift.checks import NEW_LEVEL_DAYS, Check, Verdict, check_name
from fairops.core.drift.judge import Judge, Measure

if TYPE_CHECKING:
    from holidays import HolidayBase

HISTORY = 190  # batches, enough for six month ends
_PEERS_FROM = 56  # batches
_LEAST_PEERS = 3
_LEAST_RATIO = 1.5  # volumes wander far more than counting noise, so smaller changes never alert
_DEVIATIONS = 5.0
_MOST_AT_FIRST_MONTH_END = 4.0
_DAY = dt.timedelta(days=1)

Rows = Mapping[dt.date, int]


@dataclass(frozen=True)
class _Usual:
    rows: float
    reach: float  # the logarithm of the ratio by which an ordinary night can differ


def volume_check(judge: Judge, rows_by_day: Rows, reference_rows: Rows) -> Check:
    """`reference_rows` are of the dates that the reference was made from."""
    day, country = max(rows_by_day), judge.rules.country
    # The nights of an open incident do not say what is usual, until it has gone on so long that it is the new level.
    days_open = judge.rules.open.get(check_name("volume", None), 0)
    began = day - (days_open if days_open < NEW_LEVEL_DAYS else 0) * _DAY
    known = _with_reference({each: n for each, n in rows_by_day.items() if not began <= each < day}, reference_rows)
    rows, usual = rows_by_day[day], _usual(known, day)
    if usual is None:
        return judge.unmeasured("volume", None, "there are too few earlier nights of this kind.")
    least_ratio = max(usual.reach, math.log(_LEAST_RATIO), math.log1p(judge.rules.min_change))
    factors = _monthly_factors(rows_by_day, reference_rows, day)
    expected = min((usual.rows * factor for factor in factors or [1.0]), key=lambda each: abs(math.log(rows / each)))
    is_odd = abs(math.log(rows / expected)) > least_ratio
    if is_odd and not factors and 1 < rows / expected < _MOST_AT_FIRST_MONTH_END and _is_month_end(day):
        return judge.unmeasured("volume", None, "this is the first month end, so its usual volume is not known.")
    if is_odd and country and (why := _excuse(country, day, rows / expected)):
        return judge.unmeasured("volume", None, why)
    margin = math.expm1(min(usual.reach, 50)) if rows > expected else -math.expm1(-usual.reach)
    words = f"the batch has {rows:,} rows where such a night usually has {expected:,.0f}"
    details = {"observed": rows, "expected": expected}
    measure = Measure(
        1,
        abs(rows / expected - 1),
        margin,
        rows,
        expected,
        words,
        details,
        max(1 - rows / expected, 0) if is_odd else 0.0,
    )
    verdict: Verdict = "alert" if is_odd else "ok" if usual.reach < 1.5 else "insufficient_evidence"
    return judge.check("volume", None, verdict, measure)


def _with_reference(rows_by_day: Rows, reference_rows: Rows) -> Rows:
    """Add the reference's dates if live nights are of their size, which they are not where a fit took a sample."""
    *earlier, day = sorted(rows_by_day)
    before = {each: rows for each, rows in reference_rows.items() if each < day}
    ratios = [rows_by_day[each] / usual.rows for each in earlier[-7:] if (usual := _usual(before, each))]
    is_alike = bool(ratios) and abs(math.log(median(ratios))) < math.log(_LEAST_RATIO) / 2
    return before | dict(rows_by_day) if is_alike and len(earlier) < _PEERS_FROM else rows_by_day


def _usual(rows_by_day: Rows, day: dt.date) -> _Usual | None:
    """Go by the same weekday once there are three; until then, by other weekdays or weekend days."""
    earlier = [each for each in sorted(rows_by_day) if each < day][-_PEERS_FROM:]
    same_weekday = [each for each in earlier if each.weekday() == day.weekday()]
    alike = [each for each in earlier if (each.weekday() < 5) == (day.weekday() < 5)]
    peers = same_weekday if len(same_weekday) >= _LEAST_PEERS else alike
    if len(peers) < _LEAST_PEERS or (not same_weekday and len(earlier) < 7):
        return None
    logs = {each: math.log(rows_by_day[each]) for each in earlier}
    rows = math.exp(median(logs[each] for each in peers))
    weekdays = ([logs[each] for each in earlier if each.weekday() == weekday] for weekday in range(7))
    steps = [abs(after - before) for nights in weekdays for before, after in pairwise(nights)]
    if peers is same_weekday and len(steps) >= 10:
        # The median step ignores the odd outage; 1.05 turns it into a standard deviation.
        deviation, freedom = 1.05 * median(steps), len(steps) / 2
    else:
        deviation, freedom = stdev(logs[each] for each in peers), len(peers) - 1
    # Few nights make the deviation itself uncertain, as in Student's t.
    return _Usual(rows, _DEVIATIONS * max(deviation * (1 + 12 / freedom), math.sqrt(2 / rows)))


def _places_in_month(day: dt.date) -> list[str]:
    """Return the ways in which a date is near the turn of a month."""
    first = day.replace(day=1)
    month = [each for offset in range(31) if (each := first + offset * _DAY).month == day.month]
    working = [each for each in month if each.weekday() < 5]
    places = [f"day {place}" for place in (-3, -2, -1, 0, 1) if month[place] == day]
    return places + [f"working day {place}" for place in (-3, -2, -1, 0, 1) if working[place] == day]


def _is_month_end(day: dt.date) -> bool:
    return bool({"day -1", "working day -1"}.intersection(_places_in_month(day)))


def _monthly_factors(rows_by_day: Rows, reference_rows: Rows, day: dt.date) -> list[float]:
    """Return by how much earlier nights at the same places in their months differed from the nights around them."""
    factors = []
    for place in _places_in_month(day):
        ratios = dict(_ratios_at(place, reference_rows, day)) | dict(_ratios_at(place, rows_by_day, day))
        ordered = sorted(ratios.values())
        # Of an even number both middle ones count, and beside a single one an ordinary night does, so that no one
        # odd month sets the expectation.
        factors += ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1] + ([1.0] if len(ordered) == 1 else [])
    return factors


def _ratios_at(place: str, rows_by_day: Rows, tonight: dt.date) -> Iterator[tuple[dt.date, float]]:
    for day in (each for each in rows_by_day if each != tonight and not 4 < each.day < 24):
        weeks = [day + 7 * offset * _DAY for offset in (-3, -2, -1, 1, 2, 3)]
        if place in _places_in_month(day) and (peers := [rows_by_day[each] for each in weeks if each in rows_by_day]):
            yield day, rows_by_day[day] / median(peers)


def _excuse(country: str, day: dt.date, ratio: float) -> str | None:
    """The working day after a holiday may also have the rows that the days off did not."""
    calendar = _public_holidays(country)
    if name := calendar.get(day):
        return f"{day} is a public holiday ({name}), which has no usual volume."
    days_off, before = [], day - _DAY
    while before in calendar or before.weekday() >= 5:
        days_off.append(before)
        before -= _DAY
    if 1 < ratio < _LEAST_RATIO * (1 + (count := sum(each in calendar for each in days_off))) and count:
        return f"{day} follows a public holiday, so it may be catching up."
    return None


@cache
def _public_holidays(country: str) -> "HolidayBase":
    import holidays  # not at the top: it is slow to load, and only an odd night needs it

    code, _, subdivision = country.partition("-")
    if code not in holidays.list_supported_countries():  # a time zone can be of a territory that has no calendar
        return holidays.HolidayBase()
    return holidays.country_holidays(code, subdiv=subdivision or None)
