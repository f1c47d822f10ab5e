"""Measuring a version's evidence: what its predictor does on its counts, and what that says about new people."""

import numpy as np

from fairops.core.bounds import CONFIDENCE, add_margin, bound_gap, compute_rate_margin
from fairops.core.counts import Floats
from fairops.core.expected import (
    ExpectedCounts,
    compute_gaps,
    compute_loss,
    compute_probabilities,
    compute_share,
    expect_counts,
)
from fairops.core.fit.derive import Derivation
from fairops.core.fit.holdout import measure_held_out
from fairops.core.fit.version_evidence import Evidence, GroupEvidence, Limit
from fairops.core.roc import auc
from fairops.criteria import CRITERIA, RATES, Rate
from fairops.results.versions import Trivial

_HANDFUL = 0.002  # of the people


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
    selection_rates = [expected.selection_rate for expected in fair]
    limited_by = _find_limit(fit)
    return Evidence(
        expected_loss=compute_loss(everyone, settings),
        single_threshold_loss=compute_loss(everyone_single, settings),
        selection_rate=total.selection_rate,
        impact_ratio=compute_share(min(selection_rates), max(selection_rates)),
        randomized_share=total.randomized / total.people,
        gaps=compute_gaps(fair),
        gap_bounds={kind: _compute_gap_bound(groups, kind) for kind in RATES},
        confidence=CONFIDENCE,
        held_out=measure_held_out(fit),
        trivial=_classify_trivial_rule(fit, ExpectedCounts.total(single)),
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
        selection_rate_of_all=float((levels.people * probabilities).sum()) / people,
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


def _classify_trivial_rule(fit: Derivation, single: ExpectedCounts) -> Trivial | None:
    """Return the way in which the rule is trivial, or None if it is not.

    It is trivial if it decides for everyone in the data as a constant probability would, or for all but a handful.
    """
    settings = fit.settings
    probabilities, shares = _compute_band_shares(fit)
    median = probabilities[np.searchsorted(np.cumsum(shares), 0.5)]
    # Singling out very few is no fault where the best threshold does so too, or where the settings ask for it.
    most_accepted = settings.max_selection_rate or 1.0
    most_declined = 1 - (settings.min_selection_rate or 0.0)
    smallest_side = min(single.selection_rate, 1 - single.selection_rate, most_accepted, most_declined)
    handful = min(_HANDFUL, smallest_side / 20) + 1e-9
    if shares @ np.abs(probabilities - median) > handful:
        return None
    if median <= settings.explore_share + handful:
        return "accepts_no_one"
    if not any(len(curve.unobservable) for curve in fit.curves):
        return "accepts_everyone" if median >= 1 - handful else "ignores_score"
    # The rule still declines the scores that had no outcomes, which is empty only as a claim of parity.
    claims_parity = {"tpr", "fpr"}.intersection(CRITERIA[settings.criterion].equalizes)
    return "accepts_all_seen" if median >= 1 - handful and claims_parity else None


def _compute_band_shares(fit: Derivation) -> tuple[Floats, Floats]:
    """Return the probability of each band of each group, rising, and each band's share of all people."""
    bands = []
    for rule, curve in zip(fit.predictor.rules, fit.curves, strict=True):
        ends = curve.levels.count_reaching([fit.counts.sign * step.threshold for step in rule.steps])
        parts = np.split(curve.people, ends)
        bands += [(band.probability, inside.sum()) for band, inside in zip(rule.bands(), parts, strict=True)]
    probabilities, people = np.array(sorted(bands)).T
    return probabilities, people / people.sum()
