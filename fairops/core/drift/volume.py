"""Whether a night has about as many rows as such nights do."""

import datetime as dt
import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from fairops.core.checks import Check
from fairops.core.drift.judge import Judge, Measure

HISTORY = 56  # batches
_LEAST_PEERS = 3
_LEAST_RATIO = 1.5  # volumes wander far more than counting noise, so smaller changes never alert
_DEVIATIONS = 5.0


def volume_check(judge: Judge, rows_by_day: Mapping[dt.date, int]) -> Check:
    tonight, day = _against_peers(judge, rows_by_day), max(rows_by_day)
    if tonight.verdict != "alert" and "volume" in judge.rules.open:
        # A normal weekend says nothing of weekdays that keep being odd, nor the other way round.
        others = [each for each in sorted(rows_by_day) if (each.weekday() < 5) != (day.weekday() < 5)][-2:]
        then = [{each: rows for each, rows in rows_by_day.items() if each <= other} for other in others]
        if then and all(_against_peers(judge, each).verdict == "alert" for each in then):
            return judge.unmeasured("volume", None, "the odd volumes are on another kind of day.")
    return tonight


def _against_peers(judge: Judge, rows_by_day: Mapping[dt.date, int]) -> Check:
    """Against the same weekday once there are three; until then, against other weekdays or weekend days."""
    *earlier, day = sorted(rows_by_day)
    same_weekday = [each for each in earlier if each.weekday() == day.weekday()]
    alike = [each for each in earlier if (each.weekday() < 5) == (day.weekday() < 5)]
    peers = same_weekday if len(same_weekday) >= _LEAST_PEERS else alike
    if len(peers) < _LEAST_PEERS or (peers is alike and not same_weekday and len(earlier) < 7):
        return judge.unmeasured("volume", None, "there are too few earlier nights of this kind.")
    logs = {each: math.log(rows) for each, rows in rows_by_day.items()}
    usual = float(np.exp(np.median([logs[each] for each in peers])))
    weekdays = ([logs[each] for each in earlier if each.weekday() == weekday] for weekday in range(7))
    steps = [abs(after - before) for nights in weekdays for before, after in pairwise(nights)]
    if peers is same_weekday and len(steps) >= 10:
        # The median step ignores the odd outage; 1.05 turns it into a standard deviation.
        deviation, freedom = 1.05 * float(np.median(steps)), len(steps) / 2
    else:
        deviation, freedom = float(np.std([logs[each] for each in peers], ddof=1)), len(peers) - 1
    # Few nights make the deviation itself uncertain, as in Student's t.
    reach = _DEVIATIONS * max(deviation * (1 + 12 / freedom), math.sqrt(2 / usual))
    rows = rows_by_day[day]
    change = abs(rows / usual - 1)
    margin = math.expm1(min(reach, 50)) if rows > usual else -math.expm1(-reach)
    unusual = abs(math.log(rows / usual)) > max(reach, math.log(_LEAST_RATIO)) and change > judge.rules.min_change
    words = f"the batch has {rows:,} rows where such a night usually has {usual:,.0f}"
    measure = Measure(1, change, lambda error: margin, rows, usual, words, {"observed": rows, "expected": usual})
    return judge.check(
        "volume", None, "alert" if unusual else "ok" if reach < 1.5 else "insufficient_evidence", measure
    )
