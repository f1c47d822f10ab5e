"""The checks that wait for outcomes: ROC curves and label coverage."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED
from fairops.core.drift.checks import Check
from fairops.core.drift.judge import Judge, Judgement, Measure
from fairops.core.drift.shares import OF_OUTCOMES, Share
from fairops.core.drift.unlabelled import NOBODY, largest_shift
from fairops.core.plausibility import coverage_spread
from fairops.core.roc import auc
from fairops.wording import format_percent

_COARSE_BANDS = 10
_LABELS = {FAVORABLE: "favorable", UNFAVORABLE: "unfavorable"}


def selective_coverage(judge: Judge) -> float:
    """How far having a label depends on the score or the decision, within a group and night."""
    scores, decisions = judge.cohorts.scores, judge.cohorts.decisions
    if judge.rules.accepted_only or not scores[..., UNLABELLED].any():
        return 0.0
    nights = judge.most_nights("label_coverage", None)
    effects = judge.cohorts.effects * judge.cohorts.recurrence[0].max(axis=0)
    starts = np.unique(np.linspace(0, scores.shape[2], _COARSE_BANDS, endpoint=False).astype(int))
    spreads = []
    for table in (np.add.reduceat(scores, starts, axis=2), decisions.swapaxes(2, 3)):
        strata = (table / effects[..., None, None])[:nights].reshape(-1, *table.shape[2:])
        spreads.append(coverage_spread(strata.sum(axis=2), strata[..., :UNLABELLED].sum(axis=2)))
    return max(spreads)


def roc_checks(judge: Judge, unusable: str | None) -> Iterator[Check]:
    """`unusable` says why the labels cannot speak for everyone, if they cannot."""
    for index, group in enumerate(judge.baseline.groups if judge.baseline.edges else []):
        if judgement := None if unusable else judge.judge("roc_drift", index, OF_OUTCOMES):
            yield judge.check("roc_drift", group, judgement.verdict, _roc(judge, index, judgement))
        else:
            yield judge.unmeasured("roc_drift", group, unusable or "a ROC curve needs outcomes of both kinds.")


def coverage_checks(judge: Judge, selective: float) -> Iterator[Check]:
    # Until a first outcome is seen, there is no flow of labels whose failure could be reported.
    flowing = judge.cohorts.decisions[:, :, :UNLABELLED].any() or judge.rules.labels_were_arriving
    for index, group in enumerate(judge.baseline.groups):
        if not flowing:
            yield judge.unmeasured("label_coverage", group, "no outcomes have arrived.")
        elif judge.baseline.coverage[index] is None:
            yield judge.unmeasured("label_coverage", group, "the reference has no coverage to compare with.")
        elif judgement := judge.judge("label_coverage", index, [Share.WITH_OUTCOME]):
            yield judge.check("label_coverage", group, judgement.verdict, _coverage(judge, index, judgement))
        else:
            yield judge.unmeasured("label_coverage", group, NOBODY)
    if selective:
        words = (
            f"label coverage differs by {selective:.0%} with the score or the decision, "
            'although outcomes.observed_for is "everyone"'
        )
        nights = judge.most_nights("label_coverage", None)
        people = judge.windows.people[nights - 1, :, Share.ACCEPTED].sum()
        yield judge.check("label_coverage", None, "alert", Measure(nights, selective, 0.0, people, 0.0, words))


def _roc(judge: Judge, index: int, judgement: Judgement) -> Measure:
    """The value is the conditional Kolmogorov distance (definition 4.4): the most that any threshold's rates moved."""
    nights, reference = judgement.nights, judge.baseline.people[index]
    while not judge.windows.people[nights - 1, index, OF_OUTCOMES].all():
        nights += 1
    now = judge.cohorts.scores[:nights, index].sum(axis=0)
    shifts = {label: largest_shift(judge.baseline, now[:, label], reference[:, label]) for label in _LABELS}
    label = max(_LABELS, key=lambda each: shifts[each][0])
    area, usual_area = (auc(each[::-1, FAVORABLE], each[::-1, UNFAVORABLE]) or 0.0 for each in (now, reference))
    (tpr, usual_tpr), (fpr, usual_fpr) = (judge.rates(index, share, nights) for share in (Share.TPR, Share.FPR))
    people = {each: judge.windows.people[nights - 1, index, Share.FPR + each] for each in _LABELS}
    impact = _impact(judge, index, nights, people)
    words = (
        f"the TPR is {format_percent(tpr)} and the FPR {format_percent(fpr)}, "
        f"where {format_percent(usual_tpr)} and {format_percent(usual_fpr)} are usual"
    )
    if judgement.verdict == "alert" and not impact:
        words = f"the scores of people with the same outcome have moved, but decisions hardly feel it: {words}"
    return Measure(
        nights,
        shifts[label][0],
        judge.margins[nights - 1, index, judgement.share if judgement.verdict == "alert" else Share.FPR + label],
        sum(people.values()),
        reference[:, :UNLABELLED].sum(),
        words,
        {
            "at_score": shifts[label][1],
            "label": _LABELS[label],
            "auc": area,
            "reference_auc": usual_area,
            "auc_change": area - usual_area,
            "tpr": tpr,
            "reference_tpr": usual_tpr,
            "fpr": fpr,
            "reference_fpr": usual_fpr,
            "favorable": people[FAVORABLE],
            "unfavorable": people[UNFAVORABLE],
        },
        impact,
        f"The AUC went from {usual_area:.3f} to {area:.3f}." if abs(area - usual_area) >= 0.005 else "",
    )


def _impact(judge: Judge, index: int, nights: int, people: dict[int, float]) -> float:
    """Return the share of the usually accepted who are declined, or the other way round, over both outcomes."""
    lost = gained = accepted = 0.0
    for label, share in ((FAVORABLE, Share.TPR), (UNFAVORABLE, Share.FPR)):
        observed, usual = judge.rates(index, share, nights)
        change = people[label] * (observed - usual) if judge.impact(index, share, nights) else 0.0
        lost, gained, accepted = lost + max(-change, 0), gained + max(change, 0), accepted + people[label] * usual
    return max(lost / max(accepted, 1e-9), gained / max(sum(people.values()) - accepted, 1e-9))


def _coverage(judge: Judge, index: int, judgement: Judgement) -> Measure:
    observed, usual = judge.rates(index, Share.WITH_OUTCOME, judgement.nights)
    words = f"{format_percent(observed)} have an outcome where {format_percent(usual)} is usual"
    measure = judge.measure(index, judgement, usual - observed, words)
    return replace(measure, details={"observed": observed, "expected": usual, "labelled": observed * measure.people})
