"""The checks that need no outcomes, and so run on the night itself."""

from collections.abc import Iterator

import numpy as np

from fairops.core.checks import Check
from fairops.core.counts import Floats
from fairops.core.drift.cohorts import Baseline
from fairops.core.drift.judge import Judge, Measure


def unlabelled_checks(judge: Judge) -> Iterator[Check]:
    cohorts, baseline = judge.cohorts, judge.baseline
    scores, decisions = (
        cohorts.pooled(cohorts.scores).sum(axis=3),
        cohorts.pooled(cohorts.decisions).sum(axis=2),
    )
    reference = baseline.people.sum(axis=2)
    everyone = decisions.sum(axis=(1, 2)) + cohorts.pooled(cohorts.others)
    for index, group in enumerate(baseline.groups):
        windows = [
            (nights, scores[w, index], decisions[w, index], everyone[w]) for w, nights in enumerate(cohorts.windows)
        ]
        seen = [window for window in windows if window[1].any() and reference[index].any()]
        if baseline.edges:
            yield judge.verdict("score_drift", group, [_scores(judge, n, s, reference[index]) for n, s, _, _ in seen])
        yield judge.verdict("selection_rate", group, [_selection(judge, n, d, index) for n, _, d, _ in seen])
        # A batch in which nobody has a group, as a group-blind rule allows, says nothing of the mix.
        mixes = [_mix(judge, n, d.sum(), whole, index) for n, _, d, whole in windows if decisions[0].any()]
        yield judge.verdict("group_mix", group, mixes)
    held = cohorts.pooled(cohorts.held)
    totals = zip(cohorts.windows, held, everyone + held, strict=True)
    yield judge.verdict("held_rows", None, [_held(judge, *window) for window in totals if window[2]])


def largest_shift(baseline: Baseline, people: Floats, reference: Floats) -> tuple[float, float]:
    """The signed Kolmogorov distance, positive where scores got better, and the score at which it is reached."""
    shift = (np.cumsum(reference) / reference.sum() - np.cumsum(people) / people.sum())[:-1]
    at = int(np.argmax(np.abs(shift)))
    return float(shift[at]), baseline.sign * baseline.edges[at] + 0.0


def _scores(judge: Judge, nights: int, people: Floats, reference: Floats) -> Measure:
    shift, score = largest_shift(judge.baseline, people, reference)
    direction = "better" if shift > 0 else "worse"
    return Measure(
        nights,
        abs(shift),
        judge.distribution_margin(people.sum(), reference.sum()),
        people.sum(),
        reference.sum(),
        f"scores are {direction} by a Kolmogorov distance of {abs(shift):.3f}, most around {score:.4g}",
        {"at_score": score, "direction": direction},
    )


def _selection(judge: Judge, nights: int, decisions: Floats, group: int) -> Measure:
    people, reference = decisions.sum(), judge.baseline.people[group].sum()
    observed, expected = decisions[1] / people, judge.baseline.selection[group]
    return Measure(
        nights,
        abs(observed - expected),
        judge.distribution_margin(people, reference),
        people,
        reference,
        f"{observed:.1%} were accepted where {expected:.1%} was expected",
        {"observed": observed, "expected": expected, "accepted": decisions[1]},
    )


def _mix(judge: Judge, nights: int, members: float, everyone: float, group: int) -> Measure:
    sizes = judge.baseline.group_sizes
    observed, expected = members / everyone, sizes[group] / sizes.sum()
    return Measure(
        nights,
        abs(observed - expected),
        judge.share_margin(members, everyone, expected, sizes.sum()),
        everyone,
        sizes.sum(),
        f"the group is {observed:.1%} of people where {expected:.1%} was expected",
        {"observed": observed, "expected": expected, "members": members},
    )


def _held(judge: Judge, nights: int, held: float, everyone: float) -> Measure:
    observed, expected, reference = (
        held / everyone,
        judge.baseline.held_share,
        judge.baseline.group_sizes.sum(),
    )
    return Measure(
        nights,
        observed - expected,
        judge.share_margin(held, everyone, expected, reference),
        everyone,
        reference,
        f"{observed:.1%} were held where {expected:.1%} was expected",
        {"observed": observed, "expected": expected, "held": held},
    )
