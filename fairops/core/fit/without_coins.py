"""What forbidding coins does to a fit: whether a useful rule is left, and which settings would give one.

Accepting everyone, or no one, meets every criterion without a coin. So under a tight tolerance there is nearly always
a best rule, and it is useless. A rule is *useful* if it is not trivial.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairops.config.settings import FitSettings
from fairops.core.expected import ExpectedCounts, compute_loss
from fairops.core.fit.nearest_settings import (
    describe_changes,
    drop_parity,
    find_nearest_value,
    find_remedies,
    list_constraints,
)
from fairops.core.fit.trivial import bound_trivial_loss
from fairops.core.fit.version_evidence import TRIVIAL_WORDS
from fairops.core.predictor import Rule
from fairops.core.solver.without_coins.constraints import get_selection_limits
from fairops.errors import Refused

if TYPE_CHECKING:
    from fairops.core.fit.derive import Derivation

_TIE = 1e-9  # losses this close, as a share of the loss, are equal


def require_useful_rule(fit: Derivation) -> None:
    """Raise Refused, with the nearest settings that work, if coins are forbidden and no useful rule is left."""
    cause = explain_lack_of_rule(fit)
    if cause is None:
        return
    remedies = find_remedies(fit.settings, lambda settings: _can_be_fitted(fit.with_settings(settings)))
    nearest = ", or ".join(map(describe_changes, remedies))
    sentences = [f"{nearest[0].upper()}{nearest[1:]}."]
    if list(remedies[0]) == ["tolerance"]:
        advice = advise_on_tolerance(fit, above=remedies[0]["tolerance"])
        if advice:
            sentences += ["That is the least that gives a rule, which may be a poor one.", advice]
    if fit.counts.noise:
        sentences.append("A private fit draws new noise each time, so leave a margin.")
    if _is_useful(_allow_coins(fit)):
        sentences.append("Or allow coins, with randomize = true.")
    raise Refused("infeasible", cause, " ".join(sentences))


def explain_lack_of_rule(fit: Derivation) -> str | None:
    """Return a sentence on why a fit that forbids coins is refused, or None if it is not, or if it allows coins.

    A trivial rule passes if one would be best even without parity, since the costs or the floors then ask for it.
    """
    if fit.settings.randomize:
        return None
    rules = _solve_if_feasible(fit)
    trivial = None if rules is None else fit.classify_trivial(rules)
    if rules is not None and not (trivial and _is_useful(fit.with_settings(drop_parity(fit.settings)))):
        return None
    constraints = " and ".join(f"{name} = {value:g}" for name, value in list_constraints(fit.settings).items())
    kind = "group-blind rule" if fit.settings.group_blind else "rule"
    asked = f"{fit.settings.criterion} with {constraints}"
    if not fit.solver.found_without_coins.is_proved:
        return f"The search reached its limit, and found no useful {kind} without coins that meets {asked}."
    if trivial:
        return f"The best {kind} without coins that meets {asked} {TRIVIAL_WORDS[trivial]}."
    return f"No {kind} without coins meets {asked}."


def compute_loss_with_coins(fit: Derivation) -> float | None:
    """Return the least loss per person under the same settings with coins allowed, or None if no rule meets them."""
    return _compute_least_loss(_allow_coins(fit))


def compute_loss_ignoring_score(fit: Derivation) -> float:
    """Return the least loss per person of accepting people at random, within the floor and cap on selection."""
    settings = fit.settings
    everyone = ExpectedCounts.total(fit.expect_counts_of_everyone([Rule(steps=[], otherwise=0.0)] * len(fit.curves)))
    declining = settings.false_negative_cost * everyone.favorable / everyone.people
    accepting = settings.false_positive_cost * everyone.unfavorable / everyone.people
    return min(declining + share * (accepting - declining) for share in get_selection_limits(settings))


def advise_on_tolerance(fit: Derivation, above: float) -> str | None:
    """Return a sentence that names the least tolerance for a good rule without coins, if that is over `above`.

    A good rule loses no more than coins do at the fit's own tolerance. Where coins give no useful rule either, it keeps
    half of what the score saves without parity.
    """
    if "tolerance" not in list_constraints(fit.settings):
        return None
    with_coins = _allow_coins(fit)
    if _is_useful(with_coins):
        target = _compute_least_loss(with_coins)
        achievement = f"loses no more than one with coins does at {fit.settings.tolerance:g}"
    else:
        least = _compute_least_loss(fit.with_settings(fit.settings.but(tolerance=1.0)))
        target = None if least is None else (least + compute_loss_ignoring_score(fit)) / 2
        achievement = "keeps half of what the score saves at any tolerance"
    if target is None:
        return None
    most_loss = target * (1 + _TIE)

    def is_good(settings: FitSettings) -> bool:
        other = fit.with_settings(settings)
        return other.solver.search_without_coins(good_enough=most_loss).loss <= most_loss and _is_useful(other)

    start = fit.settings.but(tolerance=above)
    tolerance = None if is_good(start) else find_nearest_value(start, "tolerance", is_good)
    return None if tolerance is None else f"At tolerance {tolerance:g}, a rule without coins {achievement}."


def _allow_coins(fit: Derivation) -> Derivation:
    return fit.with_settings(fit.settings.but(randomize=True))


def _solve_if_feasible(fit: Derivation) -> list[Rule] | None:
    try:
        return fit.solve(break_ties=False)
    except Refused:
        return None


def _compute_least_loss(fit: Derivation) -> float | None:
    rules = _solve_if_feasible(fit)
    return None if rules is None else compute_loss(fit.expect_counts_of_everyone(rules), fit.settings)


def _can_be_fitted(fit: Derivation) -> bool:
    return _is_useful(fit) or explain_lack_of_rule(fit) is None


def _is_useful(fit: Derivation) -> bool:
    """Return whether there is a best rule, and it is not trivial."""
    if not fit.settings.randomize:
        # A search only ever improves on its rule, so it can stop at one that no trivial rule could beat.
        beyond_trivial = bound_trivial_loss(fit.solver.groups, fit.settings)
        if fit.solver.search_without_coins(good_enough=beyond_trivial).loss < beyond_trivial:
            return True
    rules = _solve_if_feasible(fit)
    return rules is not None and fit.classify_trivial(rules) is None
