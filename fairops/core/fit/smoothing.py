"""Smoothing counts, so that they keep the shape of each group's scores and say nothing of any one person."""

from dataclasses import replace

import numpy as np

from fairops.core.audit.bands import find_shortest_decimal
from fairops.core.counts import Counts, Floats, Indexes, Levels
from fairops.limits import LEAST_CELL

_MOST_BANDS = 200


def smooth(counts: Counts) -> Counts:
    """Return the counts in round bands of score, made only from sums over at least LEAST_CELL people.

    All groups share the bands. Where a group has too few people of one label in a band, it is joined with its
    neighbours, and their sum is shared out again in proportion to everyone's people there.
    """
    everyone = Levels.combine(counts.all_levels)
    least = [LEAST_CELL * counts.design_effect(group) for group in range(len(counts.levels))]
    # Every group weighs the same, so that a small one gets as many bands as monitoring gives it.
    importance = sum(
        _count_on_shared_levels(everyone, levels) / max(levels.people.sum(), 1e-300) for levels in counts.levels
    )
    starts = _find_band_starts(everyone.people, np.asarray(importance), max(least))
    floors = _choose_floors(everyone, starts)
    ceilings = np.r_[_round_outward(everyone.best[0], floors[0]), np.nextafter(floors[:-1], -np.inf)]
    # A score that enough people share names none of them, and a threshold may stand on it.
    is_one_score = everyone.best[starts] == np.minimum.reduceat(everyone.worst, starts)
    is_one_score &= np.add.reduceat(everyone.people, starts) >= max(least)
    floors = np.where(is_one_score, everyone.best[starts], floors)
    ceilings = np.where(is_one_score, everyone.best[starts], ceilings)
    if counts.yes_no:
        floors, ceilings = everyone.worst, everyone.best
        starts = np.arange(len(everyone))
    pooled = np.add.reduceat(everyone.people, starts)
    label_shares = np.array([each.sum() for each in _split_by_label(everyone)]) / everyone.people.sum()

    def smooth_group(levels: Levels, least: float) -> Levels:
        """Return one group's people in the shared bands, made from sums over at least `least` of them."""
        band = np.searchsorted(-floors, -levels.worst).clip(max=len(floors) - 1)
        banded = [np.bincount(band, people, len(floors)).astype(float) for people in _split_by_label(levels)]
        by_label = [_redistribute(people, pooled, least) for people in banded]
        if levels.people.sum() < least:
            # Even the group's totals by label would describe too few people, so it takes everyone's proportions.
            by_label = [sum(by_label) * share for share in label_shares]
        favorable, unfavorable, unlabelled = by_label
        propensity_sum = (favorable + unfavorable) * levels.propensity_sum.sum() / max(levels.labelled.sum(), 1e-300)
        inverse_propensity = levels.inverse_propensity[(levels.count_reaching(floors) - 1).clip(min=0)]
        return Levels(ceilings, floors, favorable, unfavorable, unlabelled, propensity_sum, inverse_propensity)

    ungrouped = counts.ungrouped
    if ungrouped:
        ungrouped = smooth_group(ungrouped, max(least))
    return replace(counts, levels=tuple(map(smooth_group, counts.levels, least)), ungrouped=ungrouped)


def _split_by_label(levels: Levels) -> tuple[Floats, Floats, Floats]:
    return levels.favorable, levels.unfavorable, levels.unlabelled


def _count_on_shared_levels(everyone: Levels, levels: Levels) -> Floats:
    """Return one group's people in each of everyone's levels."""
    return np.bincount(np.searchsorted(-everyone.worst, -levels.worst), levels.people, len(everyone)).astype(float)


def _find_band_starts(people: Floats, importance: Floats, least: float) -> Indexes:
    """Return the first level of each band. Bands have about equal importance, and at least `least` people."""
    reached = np.cumsum(importance)
    even_cuts = np.searchsorted(reached, np.arange(1, _MOST_BANDS) / _MOST_BANDS * reached[-1]) + 1
    starts = np.unique(np.r_[0, even_cuts[even_cuts < len(people)]])
    return starts[_find_run_starts(np.add.reduceat(people, starts), least)]


def _find_run_starts(people: Floats, least: float) -> Indexes:
    """Return where runs of neighbours start, each with at least so many people. What is left over joins the last."""
    starts, gathered = [0], 0.0
    for index, count in enumerate(people):
        gathered += count
        if gathered >= least:
            starts.append(index + 1)
            gathered = 0.0
    return np.array(starts[:-1] or [0], dtype=np.intp)


def _redistribute(people: Floats, pooled: Floats, least: float) -> Floats:
    """Return the people summed over runs of at least `least`, and spread over each run in proportion to `pooled`."""
    starts = _find_run_starts(people, least)
    scale = np.add.reduceat(people, starts) / np.maximum(np.add.reduceat(pooled, starts), 1e-300)
    return pooled * np.repeat(scale, np.diff(np.r_[starts, len(people)]))


def _choose_floors(everyone: Levels, starts: Indexes) -> Floats:
    """Return each band's lower end: a short decimal between two people's scores, and for the last, below them all."""
    between = [
        find_shortest_decimal(everyone.best[start], everyone.worst[start - 1], inside=True) for start in starts[1:]
    ]
    last_edge = between[-1] if between else everyone.best[0] + 1
    return np.array([*between, _round_outward(everyone.worst[-1], last_edge)])


def _round_outward(extreme: float, edge: float) -> float:
    """Return a short decimal a little further from the edge than the most extreme score is."""
    step = np.sign(extreme - edge or 1.0) * max(abs(extreme / 2 - edge / 2), abs(extreme) * 1e-6, 1e-300)
    far = float(np.clip(extreme + step, -1.7e308, 1.7e308))
    low, high = sorted((extreme + (far - extreme) / 8, far))
    return find_shortest_decimal(low, high)
