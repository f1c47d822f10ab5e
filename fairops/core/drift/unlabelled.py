"""The checks that need no outcomes, and so run on the night itself."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairops.core.counts import Floats
from fairops.core.drift.checks import GONE, Check
from fairops.core.drift.cohorts import Baseline
from fairops.core.drift.judge import Judge
from fairops.core.drift.shares import ALL_GROUPS, OF_SCORES, Share
from fairops.limits import LEAST_CELL
from fairops.wording import format_percent

NOBODY = "there is nobody to measure it on."
_NIGHTS_UNTIL_GONE = 3


def unlabelled_checks(judge: Judge) -> Iterator[Check]:
    for index in range(len(judge.baseline.groups)):
        if judge.baseline.edges:
            yield _score_drift(judge, index)
        yield _selection_rate(judge, index)
        yield _group_mix(judge, index)
        yield _held_rows(judge, index)
    yield _held_rows(judge, ALL_GROUPS)


def largest_shift(baseline: Baseline, people: Floats, reference: Floats) -> tuple[float, float]:
    """Return the Kolmogorov distance, and the score at which it is reached."""
    shift = np.abs(np.cumsum(reference) / reference.sum() - np.cumsum(people) / people.sum())[:-1]
    at = int(np.argmax(shift))
    return float(shift[at]), baseline.sign * baseline.edges[at] + 0.0


def _score_drift(judge: Judge, index: int) -> Check:
    group = judge.group(index)
    if (judgement := judge.judge("score_drift", index, OF_SCORES)) is None:
        return judge.unmeasured("score_drift", group, _why_nobody(judge, index))
    nights = judgement.nights
    now, before = judge.cohorts.scores[:nights, index].sum(axis=(0, 2)), judge.baseline.people[index].sum(axis=1)
    distance, score = largest_shift(judge.baseline, now, before)
    # The direction is that of the mean rank. Where the distance is largest, scores may have gone the other way.
    rise = float(np.subtract(*judge.rates(index, Share.RANK, nights)))
    direction = "mixed" if abs(rise) < distance / 4 else "better" if rise > 0 else "worse"
    moved = "scores are spread differently" if direction == "mixed" else f"scores are {direction}"
    accepted, usual = judge.rates(index, Share.ACCEPTED, nights)
    impact = judge.impact(index, Share.ACCEPTED, nights)
    felt = "and" if impact else "but decisions hardly feel it:"
    words = (
        f"{moved} than usual, {felt} {format_percent(accepted)} were accepted where {format_percent(usual)} is usual"
    )
    measure = judge.measure(
        index, judgement, distance, words if judgement.verdict == "alert" else "scores show no change worth an alert"
    )
    return judge.check(
        "score_drift",
        group,
        judgement.verdict,
        replace(
            measure,
            margin=measure.margin if judgement.verdict == "alert" else judge.margins[nights - 1, index, Share.ABOVE_50],
            details={"at_score": score, "direction": direction, "observed": accepted, "expected": usual},
            impact=impact,
            afterword=f"Scores differ most around {score:.4g}, by a Kolmogorov distance of {distance:.3f}.",
        ),
    )


def _selection_rate(judge: Judge, index: int) -> Check:
    group = judge.group(index)
    if (judgement := judge.judge("selection_rate", index, [Share.ACCEPTED])) is None:
        return judge.unmeasured("selection_rate", group, _why_nobody(judge, index))
    observed, usual = judge.rates(index, Share.ACCEPTED, judgement.nights)
    # The rarer decision is the one whose change a reader can see.
    if usual > 0.9:
        words = f"{format_percent(1 - observed)} were declined where {format_percent(1 - usual)} is usual"
    else:
        words = f"{format_percent(observed)} were accepted where {format_percent(usual)} is usual"
    measure = judge.measure(index, judgement, abs(observed - usual), words)
    details = {"observed": observed, "expected": usual, "accepted": observed * measure.people}
    impact = judge.impact(index, Share.ACCEPTED, judgement.nights)
    return judge.check("selection_rate", group, judgement.verdict, replace(measure, details=details, impact=impact))


def _group_mix(judge: Judge, index: int) -> Check:
    group = judge.group(index)
    if (judgement := judge.judge("group_mix", index, [Share.MEMBERS])) is None:
        return judge.unmeasured("group_mix", group, NOBODY)
    observed, usual = judge.rates(index, Share.MEMBERS, judgement.nights)
    present = f"is {format_percent(observed)} of people" if observed else "is missing from the batch, at 0% of people"
    measure = judge.measure(
        index, judgement, abs(observed - usual), f"the group {present} where {format_percent(usual)} is usual"
    )
    details = {"observed": observed, "expected": usual, "members": observed * measure.people}
    # A mix that merely shifts changes nobody's decision. Where most of a group is missing, they get none.
    impact = 1 - observed / usual if observed < usual / 2 else 0.0
    return judge.check("group_mix", group, judgement.verdict, replace(measure, details=details, impact=impact))


def _held_rows(judge: Judge, index: int) -> Check:
    group = judge.group(index)
    if (judgement := judge.judge("held_rows", index, [Share.HELD] if group else [Share.HELD, Share.MEMBERS])) is None:
        return judge.unmeasured("held_rows", group, NOBODY)
    observed, usual = judge.rates(index, Share.HELD, judgement.nights)
    usually = f"up to {format_percent(usual)} is usual" if usual >= 0.0005 else "hardly any usually are"
    words = f"{format_percent(observed)} were held, with no decision, where {usually}"
    impact = max(observed - usual, 0.0) / max(1 - usual, 1e-9)
    if judgement.verdict == "alert" and judgement.share == Share.MEMBERS:
        strangers, _ = judge.rates(index, Share.MEMBERS, judgement.nights)
        words, impact = (
            f"{format_percent(strangers)} are in a group that the version does not know, and all of them were held",
            1.0,
        )
    measure = judge.measure(index, judgement, observed - usual, words)
    details = {"observed": observed, "expected": usual, "held": observed * measure.people}
    return judge.check("held_rows", group, judgement.verdict, replace(measure, details=details, impact=impact))


def _why_nobody(judge: Judge, index: int) -> str:
    """A group whose rows are all held is still there."""
    people = judge.windows.people_by_night[:, index]
    absent = int(np.cumprod(people[:, Share.HELD] == 0).sum())
    expected = people[:absent, Share.MEMBERS].sum() * judge.reference.values[index, Share.MEMBERS]
    return GONE if absent >= _NIGHTS_UNTIL_GONE and expected >= LEAST_CELL else NOBODY
