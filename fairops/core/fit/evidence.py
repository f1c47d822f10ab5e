"""Measuring a version's evidence: what its predictor does on its counts, and what that says about new people."""

from fairops.core.bounds import CONFIDENCE, add_margin, bound_gap, compute_rate_margin
from fairops.core.expected import (
    ExpectedCounts,
    compute_gaps,
    compute_impact_ratio,
    compute_loss,
    compute_probabilities,
    expect_counts,
)
from fairops.core.fit.derive import Derivation
from fairops.core.fit.holdout import measure_held_out
from fairops.core.fit.version_evidence import Evidence, GroupEvidence, Limit
from fairops.core.roc import auc
from fairops.criteria import RATES, Rate
from fairops.limits import LEAST_CELL


def build_evidence(fit: Derivation) -> Evidence:
    """Return the predictor's rates, gaps and loss with their bounds, compared with the best single threshold."""
    predictor = fit.predictor
    settings = fit.settings
    fair = expect_counts(fit.curves, predictor.rules, fit.counts.sign)
    single = expect_counts(fit.curves, [predictor.single_threshold] * len(fair), fit.counts.sign)
    groups = [_build_group_evidence(fit, index, fair[index], single[index]) for index in range(len(fair))]
    everyone = fit.expect_counts_of_everyone(predictor.rules)
    everyone_single = fit.expect_counts_of_everyone([predictor.single_threshold] * len(fair))
    total = ExpectedCounts.total(everyone)
    limited_by = _find_limit(fit)
    return Evidence(
        expected_loss=compute_loss(everyone, settings),
        single_threshold_loss=compute_loss(everyone_single, settings),
        selection_rate=total.selection_rate,
        impact_ratio=compute_impact_ratio(fair, fit.reference),
        randomized_share=total.randomized / total.people,
        gaps=compute_gaps(fair),
        gap_bounds={kind: _compute_gap_bound(groups, kind) for kind in RATES},
        confidence=CONFIDENCE,
        held_out=measure_held_out(fit),
        trivial=fit.classify_trivial(predictor.rules),
        limited_by=limited_by,
        groups=groups,
    )


def _build_group_evidence(fit: Derivation, index: int, fair: ExpectedCounts, single: ExpectedCounts) -> GroupEvidence:
    """Return one group's figures, from its expected counts under the fair rule and under the single threshold."""
    levels = fit.counts.levels[index]
    curve = fit.curves[index]
    people = float(levels.people.sum())
    all_rates = {kind: fair.compute_rate(kind) for kind in RATES}
    rates = {kind: rate for kind, rate in all_rates.items() if rate is not None}
    probabilities = compute_probabilities(fit.predictor.rules[index], levels.worst, fit.counts.sign)
    # Less the labelled people's rate, everyone's would give the decisions of a few who have no outcome.
    has_few_unlabelled = (
        levels.unlabelled.sum() < LEAST_CELL * fit.counts.design_effect(index) and levels.labelled.any()
    )
    promised_to = levels.labelled if has_few_unlabelled and not fit.accepted_only else levels.people
    return GroupEvidence(
        group=fit.counts.grouping.groups[index],
        people=people,
        label_coverage=float(levels.labelled.sum()) / people,
        spoken_for=float(levels.people[levels.inverse_propensity > 0].sum()) / people,
        auc=auc(curve.favorable, curve.unfavorable),
        tpr=rates.get("tpr"),
        fpr=rates.get("fpr"),
        selection_rate=rates["selection_rate"],
        intervals={
            kind: add_margin(rate, compute_rate_margin(fit.counts, index, curve, kind)) for kind, rate in rates.items()
        },
        change_from_single_threshold={kind: rate - (single.compute_rate(kind) or 0.0) for kind, rate in rates.items()},
        randomized_share=fair.randomized / fair.people,
        selection_rate_of_all=float((promised_to * probabilities).sum() / promised_to.sum()),
    )


def _find_limit(fit: Derivation) -> Limit | None:
    """Return the group whose parity costs the others most, if there is one."""
    limiting = fit.solver.find_limiting_group()
    if limiting is None:
        return None
    index, cost = limiting
    return Limit(group=fit.counts.grouping.groups[index], cost=cost)


def _compute_gap_bound(groups: list[GroupEvidence], kind: Rate) -> float | None:
    """Return the widest gap in this rate that the groups' intervals allow, or None if no group has the rate."""
    intervals = [group.intervals[kind] for group in groups if kind in group.intervals]
    return bound_gap(intervals)[1] if intervals else None
