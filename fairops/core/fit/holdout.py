"""Two-fold cross-validation on counts: the gaps and loss on people that the rule was not fitted on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairops.core.counts import Counts, Floats, Levels
from fairops.core.expected import compute_gaps, compute_loss
from fairops.core.fit.derive import Derivation
from fairops.core.fit.version_evidence import HeldOut
from fairops.core.fit.without_coins import compute_loss_ignoring_score
from fairops.core.predictor import Rule
from fairops.criteria import RATES
from fairops.errors import FairopsError


def measure_held_out(whole: Derivation) -> HeldOut | None:
    """Return the average gaps and loss from fitting on each half of the people and measuring on the other.

    The result is None when a half lacks a group or cannot meet the constraints, or has only a far worse rule without
    coins, or where splitting counts would split a person.
    """
    if whole.counts.design_effects:
        return None
    halves = [Derivation(half, whole.settings, whole.accepted_only) for half in _split_in_half(whole.counts)]
    if not all(len(curve) for half in halves for curve in half.curves):
        return None
    first, second = halves
    try:
        first_rules, second_rules = first.solve(break_ties=False), second.solve(break_ties=False)
    except FairopsError:
        return None
    if not (_resembles_whole(whole, first, first_rules) and _resembles_whole(whole, second, second_rules)):
        return None
    folds = [second.expect_counts_of_everyone(first_rules), first.expect_counts_of_everyone(second_rules)]
    # People in no group come last, and count towards the loss but not the gaps.
    gaps = [compute_gaps(fold[: len(whole.curves)]) for fold in folds]
    return HeldOut(
        expected_loss=sum(compute_loss(fold, whole.settings) for fold in folds) / 2,
        gaps={kind: _average_defined([fold_gaps[kind] for fold_gaps in gaps]) for kind in RATES},
    )


def _resembles_whole(whole: Derivation, half: Derivation, rules: list[Rule]) -> bool:
    """Return whether a half's rules can stand in for the whole's, by saving at least half as much loss.

    Without coins, half the people may meet the tolerance only by a rule that is trivial or nearly so. Its small gaps
    would say nothing of the whole's rule.
    """
    if whole.settings.randomize or whole.classify_trivial(whole.predictor.rules):
        return True
    if half.classify_trivial(rules):
        return False
    return _compute_saving(half, rules) >= _compute_saving(whole, whole.predictor.rules) / 2


def _compute_saving(fit: Derivation, rules: Sequence[Rule]) -> float:
    """Return the loss per person that these rules save over ignoring the score."""
    return compute_loss_ignoring_score(fit) - compute_loss(fit.expect_counts_of_everyone(rules), fit.settings)


def _average_defined(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return sum(defined) / len(defined) if defined else None


def _split_in_half(counts: Counts) -> tuple[Counts, Counts]:
    """Split the labelled people at random into two sets of counts, each with half of the unlabelled.

    The seed comes from the counts, so the same counts always split alike.
    """
    random = np.random.default_rng(int(counts.digest[:16], 16))

    def draw_half(people: Floats) -> Floats:
        """Return how many of each level's people go to the first half. A fraction of a person goes one way whole."""
        whole = np.floor(people)
        return random.binomial(whole.astype(np.int64), 0.5) + (people - whole) * random.integers(2, size=len(whole))

    first: list[Levels] = []
    second: list[Levels] = []
    for levels in counts.all_levels:
        favorable, unfavorable = draw_half(levels.favorable), draw_half(levels.unfavorable)
        levels = replace(levels, unlabelled=levels.unlabelled / 2)
        first.append(replace(levels, favorable=favorable, unfavorable=unfavorable))
        second.append(
            replace(levels, favorable=levels.favorable - favorable, unfavorable=levels.unfavorable - unfavorable)
        )

    def build_counts(half: list[Levels]) -> Counts:
        ungrouped = half[-1] if counts.ungrouped else None
        return replace(counts, levels=tuple(half[: len(counts.levels)]), ungrouped=ungrouped)

    return build_counts(first), build_counts(second)
