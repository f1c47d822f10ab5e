"""What a predictor does on its counts, and what that says about new people."""

import numpy as np

from fairops.core.bounds import CONFIDENCE, around, gap_interval, rate_margin
from fairops.core.counts import Floats
from fairops.core.expected import ExpectedCounts, compute_probabilities, expect_counts, gaps_of, loss_of, share
from fairops.core.fit.derive import Derivation
from fairops.core.fit.holdout import held_out
from fairops.core.fit.version_evidence import Evidence, GroupEvidence, Limit, Trivial
from fairops.core.roc import auc
from fairops.criteria import CRITERIA, RATES, Rate

_HANDFUL = 0.002  # of the people


def evidence_for(fit: Derivation) -> Evidence:
    predictor, settings = fit.predictor, fit.settings
    fair = expect_counts(fit.curves, predictor.rules, fit.counts.sign)
    single = expect_counts(fit.curves, [predictor.single_threshold] * len(fair), fit.counts.sign)
    groups = [_group_evidence(fit, index, fair[index], single[index]) for index in range(len(fair))]
    everyone = fit.expect_counts_of_everyone(predictor.rules)
    everyone_single = fit.expect_counts_of_everyone([predictor.single_threshold] * len(fair))
    total = ExpectedCounts.total(everyone)
    selected = [tally.selected for tally in fair]
    limit = fit.solver.limiting_group()
    return Evidence(
        expected_loss=loss_of(everyone, settings),
        single_threshold_loss=loss_of(everyone_single, settings),
        selection_rate=total.selected,
        impact_ratio=share(min(selected), max(selected)),
        randomized_share=total.randomized / total.people,
        gaps=gaps_of(fair),
        gap_bounds={kind: _gap_bound(groups, kind) for kind in RATES},
        confidence=CONFIDENCE,
        held_out=held_out(fit),
        trivial=_trivial(fit, ExpectedCounts.total(single)),
        limited_by=None if limit is None else Limit(group=groups[limit[0]].group, cost=limit[1]),
        groups=groups,
    )


def _group_evidence(fit: Derivation, index: int, fair: ExpectedCounts, single: ExpectedCounts) -> GroupEvidence:
    levels, curve = fit.counts.levels[index], fit.curves[index]
    people = float(levels.people.sum())
    rates = {kind: rate for kind in RATES if (rate := fair.rate(kind)) is not None}
    odds = compute_probabilities(fit.predictor.rules[index], levels.worst, fit.counts.sign)
    return GroupEvidence(
        group=fit.counts.grouping.groups[index],
        people=people,
        label_coverage=float(levels.labelled.sum()) / people,
        spoken_for=float(levels.people[levels.inverse_propensity > 0].sum()) / people,
        auc=auc(curve.favorable, curve.unfavorable),
        tpr=rates.get("tpr"),
        fpr=rates.get("fpr"),
        selection_rate=rates["selection_rate"],
        intervals={kind: around(rate, rate_margin(fit.counts, index, curve, kind)) for kind, rate in rates.items()},
        change_from_single_threshold={kind: rate - (single.rate(kind) or 0.0) for kind, rate in rates.items()},
        randomized_share=fair.randomized / fair.people,
        selection_rate_of_all=float((levels.people * odds).sum()) / people,
    )


def _gap_bound(groups: list[GroupEvidence], kind: Rate) -> float | None:
    intervals = [group.intervals[kind] for group in groups if kind in group.intervals]
    return gap_interval(intervals)[1] if intervals else None


def _trivial(fit: Derivation, single: ExpectedCounts) -> Trivial | None:
    """Whether the rule decides for everyone in the data as a constant probability would, or for all but a handful."""
    settings, (odds, shares) = fit.settings, _shares_by_odds(fit)
    usual = odds[np.searchsorted(np.cumsum(shares), 0.5)]
    # Singling out very few is no fault where the best threshold does so too, or where the settings ask for it.
    asked = (settings.max_selection_rate or 1.0, 1 - (settings.min_selection_rate or 0.0))
    handful = min(_HANDFUL, min(single.selected, 1 - single.selected, *asked) / 20) + 1e-9
    if shares @ np.abs(odds - usual) > handful:
        return None
    if usual <= settings.explore_share + handful:
        return "accepts_no_one"
    if not any(len(curve.unobservable) for curve in fit.curves):
        return "accepts_everyone" if usual >= 1 - handful else "ignores_score"
    # The rule still declines the scores that had no outcomes, which is empty only as a claim of parity.
    claims_parity = {"tpr", "fpr"}.intersection(CRITERIA[settings.criterion].equalizes)
    return "accepts_all_seen" if usual >= 1 - handful and claims_parity else None


def _shares_by_odds(fit: Derivation) -> tuple[Floats, Floats]:
    """The probability of each band of each group, rising, and its share of all people."""
    bands = []
    for rule, curve in zip(fit.predictor.rules, fit.curves, strict=True):
        ends = curve.levels.reaching([fit.counts.sign * step.threshold for step in rule.steps])
        parts = np.split(curve.people, ends)
        bands += [(band.probability, inside.sum()) for band, inside in zip(rule.bands(), parts, strict=True)]
    odds, people = np.array(sorted(bands)).T
    return odds, people / people.sum()
