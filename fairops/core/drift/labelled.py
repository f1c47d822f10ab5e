"""The checks that wait for outcomes: ROC curves and label coverage."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED
from fairops.core.drift.checks import Check
from fairops.core.drift.judge import CheckFigures, Judge, Judgement
from fairops.core.drift.shares import ACCEPTED_BY_LABEL, OUTCOME_SHARES, Share
from fairops.core.drift.unlabelled import NOBODY, find_largest_shift
from fairops.core.plausibility import measure_coverage_spread
from fairops.core.roc import auc
from fairops.wording import format_percent, format_points

_COARSE_BANDS = 10
_LABELS = {FAVORABLE: "favorable", UNFAVORABLE: "unfavorable"}


def measure_selective_coverage(judge: Judge) -> float:
    """Return how far label coverage differs with the score or the decision, within a group and night.

    It is 0 unless the difference is both real and material, and where only accepted people are meant to have labels.
    """
    scores = judge.cohorts.scores
    if judge.rules.accepted_only or not scores[..., UNLABELLED].any():
        return 0.0
    nights = judge.count_usable_nights("label_coverage", None)
    effects = judge.cohorts.effects * judge.cohorts.recurrence[0].max(axis=0)
    starts = np.unique(np.linspace(0, scores.shape[2], _COARSE_BANDS, endpoint=False).astype(int))
    by_coarse_band = np.add.reduceat(scores, starts, axis=2)
    by_decision = judge.cohorts.decisions.swapaxes(2, 3)
    spreads = []
    for table in (by_coarse_band, by_decision):
        # Each night of each group is one stratum.
        strata = (table / effects[..., None, None])[:nights].reshape(-1, *table.shape[2:])
        spreads.append(measure_coverage_spread(strata.sum(axis=2), strata[..., :UNLABELLED].sum(axis=2)))
    return max(spreads)


def check_roc_drift(judge: Judge, unusable: str | None) -> Iterator[Check]:
    """Yield, for each group, the check of whether its scores still go with outcomes as they did.

    `unusable` says why the labels cannot speak for everyone, if they cannot.
    """
    if not judge.baseline.edges:
        return
    for index, group in enumerate(judge.baseline.groups):
        judgement = None if unusable else judge.judge_shares("roc_drift", index, OUTCOME_SHARES)
        if judgement:
            yield judge.build_check("roc_drift", group, judgement.verdict, _measure_roc_drift(judge, index, judgement))
        else:
            yield judge.build_unmeasured_check(
                "roc_drift", group, unusable or "a ROC curve needs outcomes of both kinds."
            )


def check_label_coverage(judge: Judge, selective: float) -> Iterator[Check]:
    """Yield, for each group, the check of whether fewer people have an outcome than usual.

    An alert about all groups follows if `selective`, the difference in coverage by score or decision, is above 0.
    """
    # Until a first outcome is seen, there is no flow of labels whose failure could be reported.
    labels_have_arrived = judge.cohorts.decisions[:, :, :UNLABELLED].any() or judge.rules.labels_were_arriving
    for index, group in enumerate(judge.baseline.groups):
        if not labels_have_arrived:
            yield judge.build_unmeasured_check("label_coverage", group, "no outcomes have arrived.")
        elif judge.baseline.coverage[index] is None:
            yield judge.build_unmeasured_check(
                "label_coverage", group, "the reference has no coverage to compare with."
            )
        elif judgement := judge.judge_shares("label_coverage", index, [Share.WITH_OUTCOME]):
            yield judge.build_check(
                "label_coverage", group, judgement.verdict, _measure_coverage(judge, index, judgement)
            )
        else:
            yield judge.build_unmeasured_check("label_coverage", group, NOBODY)
    if selective:
        words = (
            f"the share with an outcome differs by {format_points(selective)} with the score or the decision, "
            'although outcomes.observed_for is "everyone"'
        )
        nights = judge.count_usable_nights("label_coverage", None)
        people = judge.windows.people[nights - 1, :, Share.ACCEPTED].sum()
        figures = CheckFigures(nights, value=selective, margin=0.0, people=people, reference_people=0.0, words=words)
        yield judge.build_check("label_coverage", None, "alert", figures)


def _measure_roc_drift(judge: Judge, index: int, judgement: Judgement) -> CheckFigures:
    """Return the figures of one group's ROC check.

    The value is the conditional Kolmogorov distance (definition 4.4): the most that any threshold's rates moved.
    """
    reference = judge.baseline.people[index]
    nights = judgement.nights
    # The window is lengthened until it has outcomes of both kinds.
    while not judge.windows.people[nights - 1, index, OUTCOME_SHARES].all():
        nights += 1
    now = judge.cohorts.scores[:nights, index].sum(axis=0)
    shifts = {label: find_largest_shift(judge.baseline, now[:, label], reference[:, label]) for label in _LABELS}
    label = max(_LABELS, key=lambda each: shifts[each][0])
    distance, at_score = shifts[label]
    area = auc(now[::-1, FAVORABLE], now[::-1, UNFAVORABLE]) or 0.0
    usual_area = auc(reference[::-1, FAVORABLE], reference[::-1, UNFAVORABLE]) or 0.0
    tpr, usual_tpr = judge.get_observed_and_usual(index, Share.TPR, nights)
    fpr, usual_fpr = judge.get_observed_and_usual(index, Share.FPR, nights)
    people = {each: judge.windows.people[nights - 1, index, ACCEPTED_BY_LABEL[each]] for each in _LABELS}
    impact = _compute_roc_impact(judge, index, nights, people)
    words = (
        f"the TPR is {format_percent(tpr)} and the FPR {format_percent(fpr)}, "
        f"where {format_percent(usual_tpr)} and {format_percent(usual_fpr)} are usual"
    )
    if judgement.verdict == "alert" and not impact:
        words = f"the scores of people with the same outcome have moved, but decisions hardly feel it: {words}"
    margin_share = judgement.share if judgement.verdict == "alert" else ACCEPTED_BY_LABEL[label]
    return CheckFigures(
        nights=nights,
        value=distance,
        margin=judge.margins[nights - 1, index, margin_share],
        people=sum(people.values()),
        reference_people=reference[:, :UNLABELLED].sum(),
        words=words,
        details={
            "at_score": at_score,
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
        impact=impact,
        afterword=f"The AUC went from {usual_area:.3f} to {area:.3f}." if abs(area - usual_area) >= 0.005 else "",
    )


def _compute_roc_impact(judge: Judge, index: int, nights: int, people: dict[int, float]) -> float:
    """Return the share of the usually accepted who are declined, or the other way round, over both outcomes."""
    lost = gained = accepted = 0.0
    for label, share in ((FAVORABLE, Share.TPR), (UNFAVORABLE, Share.FPR)):
        observed, usual = judge.get_observed_and_usual(index, share, nights)
        change = people[label] * (observed - usual) if judge.compute_impact(index, share, nights) else 0.0
        lost += max(-change, 0)
        gained += max(change, 0)
        accepted += people[label] * usual
    return max(lost / max(accepted, 1e-9), gained / max(sum(people.values()) - accepted, 1e-9))


def _measure_coverage(judge: Judge, index: int, judgement: Judgement) -> CheckFigures:
    """Return the figures of one group's coverage check. The value is the fall in the share with an outcome."""
    observed, usual = judge.get_observed_and_usual(index, Share.WITH_OUTCOME, judgement.nights)
    words = f"{format_percent(observed)} have an outcome where {format_percent(usual)} is usual"
    figures = judge.build_figures(index, judgement, usual - observed, words)
    return replace(figures, details={"observed": observed, "expected": usual, "labelled": observed * figures.people})
