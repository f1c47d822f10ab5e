"""The checks that need no outcomes, and so run on the night itself."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairops.core.counts import Floats
from fairops.core.drift.checks import GROUP_IS_GONE, Check
from fairops.core.drift.cohorts import Baseline
from fairops.core.drift.judge import Judge
from fairops.core.drift.shares import ALL_GROUPS, SCORE_SHARES, Share
from fairops.limits import LEAST_CELL
from fairops.wording import format_percent, format_points

NOBODY = "there is nobody to measure it on."
_NIGHTS_UNTIL_GONE = 3


def run_unlabelled_checks(judge: Judge) -> Iterator[Check]:
    """Yield each group's checks of scores, acceptance, size and held rows, and then the whole batch's of held rows."""
    for index in range(len(judge.baseline.groups)):
        if judge.baseline.edges:
            yield _check_score_drift(judge, index)
        yield _check_selection_rate(judge, index)
        yield _check_group_mix(judge, index)
        yield _check_held_rows(judge, index)
    yield _check_held_rows(judge, ALL_GROUPS)


def find_largest_shift(baseline: Baseline, people: Floats, reference: Floats) -> tuple[float, float]:
    """Return the Kolmogorov distance between two counts by band, and the score at which it is reached."""
    shift = np.abs(np.cumsum(reference) / reference.sum() - np.cumsum(people) / people.sum())[:-1]
    at = int(np.argmax(shift))
    return float(shift[at]), baseline.sign * baseline.edges[at] + 0.0  # adding 0.0 turns -0.0 into 0.0


def _check_score_drift(judge: Judge, index: int) -> Check:
    """Check whether a group's scores are distributed as they were in the reference."""
    group = judge.get_group(index)
    if (judgement := judge.judge_shares("score_drift", index, SCORE_SHARES)) is None:
        return judge.build_unmeasured_check("score_drift", group, _explain_no_people(judge, index))
    nights = judgement.nights
    now = judge.cohorts.scores[:nights, index].sum(axis=(0, 2))
    before = judge.baseline.people[index].sum(axis=1)
    distance, score = find_largest_shift(judge.baseline, now, before)
    # The direction is that of the mean rank. Where the distance is largest, scores may have gone the other way.
    rank, usual_rank = judge.get_observed_and_usual(index, Share.RANK, nights)
    if abs(rank - usual_rank) < distance / 4:
        direction = "mixed"
    elif rank > usual_rank:
        direction = "better"
    else:
        direction = "worse"
    accepted, usual = judge.get_observed_and_usual(index, Share.ACCEPTED, nights)
    impact = judge.compute_impact(index, Share.ACCEPTED, nights)
    if judgement.verdict == "alert":
        moved = "scores are spread differently" if direction == "mixed" else f"scores are {direction}"
        felt = "and" if impact else "but decisions hardly feel it:"
        acceptance = f"{format_percent(accepted)} were accepted where {format_percent(usual)} is usual"
        figures = judge.build_figures(index, judgement, distance, f"{moved} than usual, {felt} {acceptance}")
    else:
        figures = judge.build_figures(index, judgement, distance, "scores show no change worth an alert")
        figures = replace(figures, margin=judge.margins[nights - 1, index, Share.ABOVE_50])
    figures = replace(
        figures,
        details={"at_score": score, "direction": direction, "observed": accepted, "expected": usual},
        impact=impact,
        afterword=f"The share who score over {score:.4g} moved most, by {format_points(distance)}.",
    )
    return judge.build_check("score_drift", group, judgement.verdict, figures)


def _check_selection_rate(judge: Judge, index: int) -> Check:
    """Check whether the usual share of a group is accepted."""
    group = judge.get_group(index)
    if (judgement := judge.judge_shares("selection_rate", index, [Share.ACCEPTED])) is None:
        return judge.build_unmeasured_check("selection_rate", group, _explain_no_people(judge, index))
    observed, usual = judge.get_observed_and_usual(index, Share.ACCEPTED, judgement.nights)
    # The rarer decision is the one whose change a reader can see.
    if usual > 0.9:
        words = f"{format_percent(1 - observed)} were declined where {format_percent(1 - usual)} is usual"
    else:
        words = f"{format_percent(observed)} were accepted where {format_percent(usual)} is usual"
    figures = judge.build_figures(index, judgement, abs(observed - usual), words)
    details = {"observed": observed, "expected": usual, "accepted": observed * figures.people}
    impact = judge.compute_impact(index, Share.ACCEPTED, judgement.nights)
    return judge.build_check(
        "selection_rate", group, judgement.verdict, replace(figures, details=details, impact=impact)
    )


def _check_group_mix(judge: Judge, index: int) -> Check:
    """Check whether a group makes up its usual share of all people."""
    group = judge.get_group(index)
    if (judgement := judge.judge_shares("group_mix", index, [Share.MEMBERS])) is None:
        return judge.build_unmeasured_check("group_mix", group, NOBODY)
    observed, usual = judge.get_observed_and_usual(index, Share.MEMBERS, judgement.nights)
    present = f"is {format_percent(observed)} of people" if observed else "is missing from the batch, at 0% of people"
    figures = judge.build_figures(
        index, judgement, abs(observed - usual), f"the group {present} where {format_percent(usual)} is usual"
    )
    details = {"observed": observed, "expected": usual, "members": observed * figures.people}
    # A mix that merely shifts changes nobody's decision. Where most of a group is missing, they get none.
    impact = 1 - observed / usual if observed < usual / 2 else 0.0
    return judge.build_check("group_mix", group, judgement.verdict, replace(figures, details=details, impact=impact))


def _check_held_rows(judge: Judge, index: int) -> Check:
    """Check whether more rows are held than usual. For the whole batch, also look for an unknown group."""
    group = judge.get_group(index)
    shares = [Share.HELD] if group else [Share.HELD, Share.MEMBERS]
    if (judgement := judge.judge_shares("held_rows", index, shares)) is None:
        return judge.build_unmeasured_check("held_rows", group, NOBODY)
    observed, usual = judge.get_observed_and_usual(index, Share.HELD, judgement.nights)
    usually = f"up to {format_percent(usual)} is usual" if usual >= 0.0005 else "hardly any usually are"
    words = f"{format_percent(observed)} were held, with no decision, where {usually}"
    impact = max(observed - usual, 0.0) / max(1 - usual, 1e-9)
    if judgement.verdict == "alert" and judgement.share == Share.MEMBERS:
        strangers, _ = judge.get_observed_and_usual(index, Share.MEMBERS, judgement.nights)
        words = f"{format_percent(strangers)} are in a group that the version does not know, and all of them were held"
        impact = 1.0
    figures = judge.build_figures(index, judgement, observed - usual, words)
    details = {"observed": observed, "expected": usual, "held": observed * figures.people}
    return judge.build_check("held_rows", group, judgement.verdict, replace(figures, details=details, impact=impact))


def _explain_no_people(judge: Judge, index: int) -> str:
    """Return why a group has no decisions to measure: it is gone, or it merely has nobody on these nights.

    It is gone after several nights without a row, if enough of its people were to be expected on them. A group whose
    rows are all held is still there.
    """
    people = judge.windows.people_by_night[:, index]
    nights_absent = int(np.cumprod(people[:, Share.HELD] == 0).sum())  # in a row, up to the newest
    expected = people[:nights_absent, Share.MEMBERS].sum() * judge.reference.values[index, Share.MEMBERS]
    return GROUP_IS_GONE if nights_absent >= _NIGHTS_UNTIL_GONE and expected >= LEAST_CELL else NOBODY
