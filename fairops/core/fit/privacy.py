"""Differentially private counts, over groups and score bins that were declared before seeing the data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from fairops.config.settings import ColumnValue, Merges
from fairops.core.counts import Counts, Levels
from fairops.core.groups import Grouping, tidy
from fairops.core.plausibility import build_selective_labels_error, measure_coverage_spread
from fairops.errors import Refused, build_missing_extra_error
from fairops.limits import MAX_GROUPS


def build_declared_grouping(
    declared: Mapping[str, Sequence[ColumnValue]],
    columns: Sequence[str],
    missing: str | None,
    merge: Merges,
    unknown: Sequence[str],
) -> Grouping:
    """Return a grouping of every combination of the declared values. Which groups exist must not come from the data."""
    values = [[tidy(value) for value in declared.get(column, [])] for column in columns]
    if not 0 < np.prod([len(each) for each in values], dtype=float) <= MAX_GROUPS:
        raise Refused(
            "bad_config",
            f"A private fit needs every group column's values declared, for at most {MAX_GROUPS:,} groups.",
            f'List them in [groups], as in declared = {{ {columns[0]} = ["a", "b"] }}.',
        )
    return Grouping.of(dict.fromkeys(product(*values), 1.0), columns, missing, merge, unknown)


def with_noise(counts: Counts, bin_signed_scores: Sequence[float], epsilon: float) -> Counts:
    """Return the people per group, bin and label, plus discrete Laplace noise, clipped at zero.

    Adding or removing a row moves one count by 1, so the noise has a scale of 1 / epsilon. `bin_signed_scores` are the
    bins' worst signed scores, best first, and every level lies on one of them.
    """
    try:
        import opendp.prelude as dp
    except ImportError:
        raise build_missing_extra_error("privacy", "A private fit") from None

    signed_scores = np.array(bin_signed_scores, dtype=float)
    exact = np.zeros((len(counts.levels), 3, len(signed_scores)), dtype=np.int64)
    for group, levels in enumerate(counts.levels):
        bins = np.searchsorted(-signed_scores, -levels.worst)
        exact[group][:, bins] = (levels.favorable, levels.unfavorable, levels.unlabelled)
    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64")
    scale = 1 / epsilon
    mechanism = dp.m.make_laplace(*space, scale=scale)
    # OpenDP rounds the privacy loss up, so 1 / epsilon can be a hair too little noise.
    while mechanism.map(1) > epsilon:
        scale = float(np.nextafter(scale, np.inf))
        mechanism = dp.m.make_laplace(*space, scale=scale)
    noisy = np.array(mechanism(exact.ravel().tolist())).reshape(exact.shape).clip(min=0)
    levels_with_noise = tuple(Levels.of(signed_scores, *group) for group in noisy)
    return Counts(counts.grouping, levels_with_noise, counts.higher_is_better, counts.yes_no, noise=scale)


def with_plausible_labels(noisy: Counts) -> Counts:
    """Return the labelled part of noisy counts, after the checks that other fits make on exact ones.

    Only the noisy counts are read, so this costs no epsilon.
    """
    people = np.array([levels.people for levels in noisy.levels])
    labelled = np.array([levels.labelled for levels in noisy.levels])
    if labelled.sum() < noisy.noise * (labelled.size + 10 * labelled.size**0.5):
        raise Refused(
            "no_labels",
            "The labelled people cannot be told from the noise of this private fit.",
            "Run `fairops check`, compare groups.declared with the data, or use fewer bins or a larger epsilon.",
        )
    if spread := measure_coverage_spread(people, labelled, noisy.noise):
        raise build_selective_labels_error(spread)
    return noisy.with_levels([replace(each, unlabelled=0 * each.unlabelled) for each in noisy.levels])
