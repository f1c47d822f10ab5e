"""The checks that need no outcomes, and so run on the night itself."""

from collections.abc import Iterator

import numpy as np

from fairops.core.checks import Check
from fairops.core.counts import Floats
from fairops.core.drift.cohorts import Baseline
from fairops.core.drift.judge import Judge, Measure


def unlabelled_checks(judge: Judge) -> Iterator[Check]:
    cohorts, baseline = judge.cohorts, judge.baseline
    scores, decisions = cohorts.by_group(cohorts.scores).sum(axis=3), cohorts.by_group(cohorts.decisions).sum(axis=2)
    reference, members = baseline.people.sum(axis=2), cohorts.overall(cohorts.decisions).sum(axis=(2, 3))
    grouped = members.sum(axis=1) + cohorts.overall(cohorts.strangers)
    windows = list(enumerate(cohorts.windows))
    for g, group in enumerate(baseline.groups):
        seen = [(w, nights) for w, nights in windows if scores[w, g].any() and reference[g].any()]
        if baseline.edges:
            yield judge.verdict("score_drift", group, [_scores(judge, n, scores[w, g], reference[g]) for w, n in seen])
        yield judge.verdict("selection_rate", group, [_selection(judge, n, decisions[w, g], g) for w, n in seen])
        mixes = [_mix(judge, nights, members[w, g], grouped[w], g) for w, nights in windows if grouped[w]]
        yield judge.verdict("group_mix", group, mixes)
    held = cohorts.overall(cohorts.held)
    everyone = grouped + held + cohorts.overall(cohorts.ungrouped)
    yield judge.verdict("held_rows", None, [_held(judge, n, held[w], everyone[w]) for w, n in windows if everyone[w]])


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
