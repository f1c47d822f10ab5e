"""Writes a version's notes: what its reader must be told, in plain sentences."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, Context

from fairops.core.fit.derive import Derivation
from fairops.core.fit.version_evidence import TRIVIAL_WORDS, Evidence
from fairops.core.fit.without_coins import advise_on_tolerance, compute_loss_ignoring_score, compute_loss_with_coins
from fairops.core.groups import format_group
from fairops.criteria import CRITERIA
from fairops.report.version_findings import LOOSE_BOUND
from fairops.store.version import FitData
from fairops.wording import RATE_NAMES, format_count, format_headcount, format_percent, format_points, list_briefly

_ROUNDING = 1e-9
_MUCH = 0.1  # forbidding coins gets advice when it gives up more than this share of what the score saves
BINNED_WITHOUT_COINS = (
    "Scores were counted in bins. Rules without coins were sought among cut-offs at the bins' edges, "
    "so one inside a bin may lose a little less, or meet a smaller tolerance."
)
_LEFT_OUT = {
    "unusable_score": "with a score that is missing, NaN or infinite",
    "missing_group": "without a protected value",
    "immature": "too recent to have a final outcome",
    "undated": "with no date",
    "later_decision": "after the person's first decision",
}


def compose_notes(fit: Derivation, evidence: Evidence, data: FitData) -> list[str]:
    """Return a version's notes: on its rule, then on its groups, then on its data."""
    return [
        *_comment_on_rule(fit, evidence),
        *_comment_on_forbidding_coins(fit, evidence, data),
        *_comment_on_groups(fit),
        *_comment_on_data(fit, evidence, data),
    ]


def _comment_on_rule(fit: Derivation, evidence: Evidence) -> Iterator[str]:
    """Yield notes on a rule that is trivial, is limited by one group, reverses a prediction, or has loose bounds."""
    limit = evidence.limited_by
    if evidence.trivial:
        cause = f"{format_group(limit.group)} forces it" if limit else "the costs and constraints make that best"
        yield f"This rule {TRIVIAL_WORDS[evidence.trivial]}: {cause}. Promoting it needs --allow-trivial."
    elif limit and limit.cost > 0:
        yield (
            f"{format_group(limit.group)} is the hardest group to match: without it, the other groups' loss would be "
            f"{limit.cost:.2g} lower per person."
        )
    if evidence.trivial and fit.settings.group_blind and CRITERIA[fit.settings.criterion].equalizes:
        yield "One shared rule seldom meets a criterion. For the best single cut-off, add --criterion max_profit."
    flipped = [
        format_group(rule.group)
        for rule in fit.predictor.rules
        if rule.steps and rule.steps[0].probability < rule.otherwise
    ]
    if flipped:
        yield f"The worse prediction gets the higher probability for: {list_briefly(flipped)}."
    for kind in CRITERIA[fit.settings.criterion].equalizes:
        bound = evidence.gap_bounds[kind] or 0.0
        if bound > fit.settings.tolerance + LOOSE_BOUND:
            interval_widths = {
                format_group(group.group): group.intervals[kind][1] - group.intervals[kind][0]
                for group in evidence.groups
            }
            yield (
                f"On new people the {RATE_NAMES[kind]} gap may be as large as {format_points(bound)}. "
                f"The group with the least evidence is {max(interval_widths, key=lambda name: interval_widths[name])}."
            )


def _comment_on_forbidding_coins(fit: Derivation, evidence: Evidence, data: FitData) -> Iterator[str]:
    """Yield notes on a rule without coins: what that costs, and any limit to the claim that it is the best."""
    if fit.settings.randomize:
        return
    with_coins = compute_loss_with_coins(fit)
    if with_coins is not None:
        cost = evidence.expected_loss - with_coins
        if cost <= _ROUNDING * evidence.expected_loss:
            yield "Coins are forbidden, which costs nothing here."
        else:
            yield f"Coins are forbidden, which adds {cost:.2g} to the loss per person."
        ignoring = compute_loss_ignoring_score(fit)
        if not evidence.trivial and ignoring > with_coins and cost > _MUCH * (ignoring - with_coins):
            advice = advise_on_tolerance(fit, above=fit.settings.tolerance) or "Looser constraints would cost less."
            share = min(cost / (ignoring - with_coins), 1.0)
            yield f"That gives up {share:.0%} of what a rule with coins saves over ignoring the score. {advice}"
    found = fit.solver.found_without_coins
    if not found.is_proved:
        # Coins can only help, so their loss is a lower bound as well.
        shortfall = found.loss - max(found.lower_bound, with_coins or 0.0)
        rounded_up = float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(max(shortfall, 0.0)))
        yield (
            "The search stopped at its limit. This rule meets every constraint, but is not proved the best: "
            f"another without coins may lose up to {rounded_up:g} less per person."
        )
    if data.binned or (data.epsilon and not fit.counts.yes_no):
        yield BINNED_WITHOUT_COINS


def _comment_on_groups(fit: Derivation) -> Iterator[str]:
    """Yield notes on the groups that were merged or pooled, and on the reference."""
    grouping = fit.counts.grouping
    if fit.reference is not None:
        yield (
            f"Impact ratios are taken against {format_group(grouping.groups[fit.reference])}. "
            "Another group may be selected more often, and ratios against that one are not limited."
        )
    for column, merges in grouping.merge.items():
        for name, values in merges.items():
            yield f"In {column}, {list_briefly(values)} are merged as {name}. Parity holds for them together only."
    if grouping.pooled:
        yield (
            f"{format_count(len(grouping.pooled), 'small group is', 'small groups are')} pooled: "
            f"{list_briefly(map(format_group, grouping.pooled))}. "
            "Parity holds for them together only."
        )


def describe_left_out(data: FitData) -> list[str]:
    """Return a note on each kind of row that is in none of the counts."""
    return [f"Left out: {format_count(rows, 'row')} {_LEFT_OUT[reason]}." for reason, rows in data.left_out.items()]


def _comment_on_data(fit: Derivation, evidence: Evidence, data: FitData) -> Iterator[str]:
    """Yield notes on rows that were left out or lack a label or a group, and on weights, dates and privacy noise."""
    yield from describe_left_out(data)
    people = sum(group.people for group in evidence.groups)
    if data.observed_for == "accepted":
        spoken_for = sum(group.people * group.spoken_for for group in evidence.groups) / people
        yield (
            f"Outcomes are seen for accepted people only. TPR, FPR and loss speak for the "
            f"{format_percent(spoken_for)} of people at scores where someone could be accepted, "
            "reweighted by their probability of acceptance"
            + ("" if spoken_for == 1 else "; among all people, the TPR and FPR gaps are unknown")
            + ". Bounds are approximate. Worse scores are not accepted"
            + (", except to explore." if fit.settings.explore_share else ".")
        )
    elif unlabelled := sum(group.people * (1 - group.label_coverage) for group in evidence.groups):
        yield f"No outcome is known for {format_headcount(round(unlabelled))}. They count towards no rate."
    if fit.counts.ungrouped:
        ungrouped = format_count(round(fit.counts.ungrouped.people.sum()), "person is", "people are")
        yield f"{ungrouped} in no group. They count towards loss and selection."
    if fit.counts.design_effects:
        independent = sum(group.people / fit.counts.design_effect(i) for i, group in enumerate(evidence.groups))
        why = "With their groups estimated," if data.estimated else "With weights and repeats"
        yield f"{why} they count as {independent:,.0f} independent people, which the bounds use."
    if data.maturity_unknown:
        yield "Rows have no date, so all their outcomes are taken as final."
    if data.epsilon:
        yield (
            f"Private fit, epsilon = {data.epsilon:g} for each row. All figures come from noisy counts, "
            "so parity and bounds are approximate. Rows in undeclared groups are left out."
        )
