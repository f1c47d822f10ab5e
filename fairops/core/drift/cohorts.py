"""The counts that the checks run on: people by night, group, band of score, label and decision.

A band is a range of signed score: the score, negated where lower is better. A cohort is the people of one night.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pydantic import AliasChoices, Field

from fairops.config.settings import FitSettings
from fairops.core.bounds import CONFIDENCE, Interval, add_margin, kolmogorov_margin
from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED, Counts, Floats, Levels
from fairops.core.expected import compute_probabilities
from fairops.core.fit.version_evidence import Evidence, GroupEvidence
from fairops.core.predictor import DerivedPredictor
from fairops.criteria import CRITERIA, Rate
from fairops.results.common import Group
from fairops.values import Value

LONGEST_WINDOW = 28  # batches, counting back
# Every length of window is judged. Values that are costly to compute are stored for these lengths, and interpolated.
WINDOWS = (1, 2, 4, 7, 14, LONGEST_WINDOW)
TABLES = (
    "scores",
    "accepted",
    "decisions",
    "held",
    "held_in_group",
    "held_strangers",
    "strangers",
    "ungrouped",
    "effects",
    "recurrence",
)
_MOST_CELLS = 8_000_000  # of the score tables that are in memory at once


class Baseline(Value):
    """The counts and rates of a version or a reference window, which later nights are compared with."""

    groups: list[Group]
    sign: float  # times a score, it gives the signed score
    edges: list[float]  # of the bands, in signed score, rising
    version: int | None = None
    scores: list[list[list[float]]] = Field(default_factory=list)  # people by group, band and label
    accepted: list[list[float]] = Field(default_factory=list)  # of those, by group and label
    coverage: list[float | None] = Field(default_factory=list)  # by group: the share labelled, of those who could be
    held_share: float = 0.0
    held_by_group: list[float] = Field(default_factory=list)
    intervals: dict[Rate, list[Interval]] = Field(default_factory=dict)  # by group, of the rates whose gaps are watched
    tolerance: float = 0.0
    clustering: list[float] = Field(default_factory=list)  # the design effect of each group
    noise: float = 0.0  # the scale of the privacy noise in the counts
    estimated: bool = False  # whether some of the groups are known only as probabilities
    # Format 1 stores it as seen_only.
    accepted_only: bool = Field(default=False, validation_alias=AliasChoices("accepted_only", "seen_only"))

    @cached_property
    def people(self) -> Floats:
        """Return the effective sample size by group, band and label: the counts divided by the design effect."""
        people: Floats = np.array(self.scores) / np.array(self.clustering)[:, None, None]
        return people

    @property
    def most_nights(self) -> int:
        """Return how many nights' tables may be in memory at once."""
        return max(_MOST_CELLS // (3 * len(self.groups) * (len(self.edges) + 1)), LONGEST_WINDOW)


@dataclass(frozen=True)
class Cohorts:
    """The counts of some batches of one version, newest first. The first axis of every table is the night."""

    baseline: Baseline
    days: list[dt.date]
    scores: Floats  # by group, band and label
    accepted: Floats  # by group and band
    decisions: Floats  # by group, label and decision
    held: Floats  # everyone who was held, with no decision
    held_in_group: Floats  # by group: those of the held whose group is known
    held_strangers: Floats  # held, in a group that the baseline does not know
    strangers: Floats  # decided, in a group that the baseline does not know
    ungrouped: Floats  # decided, with no group
    effects: Floats  # by group: the night's design effect
    recurrence: Floats  # by window that ends on that night, and group: on how many of its nights a person is counted

    @classmethod
    def of_nights(cls, nights: Sequence["Cohorts"]) -> "Cohorts":
        """Return these nights joined in the order given, with the baseline of the first."""
        tables = {name: np.concatenate([getattr(night, name) for night in nights]) for name in TABLES}
        return cls(nights[0].baseline, [day for night in nights for day in night.days], **tables)

    def with_effects(self, effects: Floats) -> "Cohorts":
        """Return a copy whose design effects are multiplied by these."""
        return replace(self, effects=self.effects * effects)

    def select_night(self, index: int) -> "Cohorts":
        """Return the counts of one night alone. Night 0 is the newest."""
        return Cohorts(self.baseline, [self.days[index]], **{name: getattr(self, name)[[index]] for name in TABLES})


def interpolate_windows(stored: Floats) -> Floats:
    """Return values for windows of 1, 2, 3, ... nights, given those for each of WINDOWS along the first axis.

    The interpolation is linear in the logarithms of both the length and the value.
    """
    position = np.interp(np.log(np.arange(1, LONGEST_WINDOW + 1)), np.log(WINDOWS), np.arange(len(WINDOWS)))
    below = np.minimum(position.astype(int), len(WINDOWS) - 2)
    fraction = (position - below).reshape(-1, *[1] * (stored.ndim - 1))
    values: Floats = stored[below] ** (1 - fraction) * stored[below + 1] ** fraction
    return values


def choose_band_edges(counts: Counts) -> list[float]:
    """Return the edges of the score bands, in rising signed score.

    They are quantiles in which every group weighs the same, or the scores themselves if there are few, and one edge
    above the best score.
    """
    groups = [levels for levels in counts.levels if levels.people.any()]
    signed_scores = np.concatenate([levels.worst for levels in groups])
    shares = np.concatenate([levels.people / levels.people.sum() for levels in groups])
    order = np.argsort(signed_scores)
    bands = 200 if len(groups) <= 100 else 50
    cuts = np.searchsorted(np.cumsum(shares[order]), np.arange(bands) / bands * len(groups))
    edges = signed_scores if len(np.unique(signed_scores)) <= bands else signed_scores[order][cuts]
    # Under noise, the best bin has no known top.
    top = [] if counts.noise else [np.nextafter(max(levels.best[0] for levels in groups), np.inf)]
    return [float(edge) for edge in np.unique(np.r_[edges, top]) if np.isfinite(edge)]


def build_empty_baseline(counts: Counts, scored: bool = True) -> Baseline:
    """Return a baseline with only its groups and bands, which is all that it takes to count nights."""
    return Baseline(groups=counts.grouping.groups, sign=counts.sign, edges=choose_band_edges(counts) if scored else [])


def compute_acceptance_by_band(counts: Counts, predictor: DerivedPredictor, edges: Sequence[float]) -> Floats:
    """Return the share of each group's people in each band whom the rule accepts."""
    shares = []
    for levels, rule in zip(counts.levels, predictor.rules, strict=True):
        people = _sum_by_band(levels, levels.people, edges)
        accepted = _sum_by_band(levels, levels.people * compute_probabilities(rule, levels.worst, counts.sign), edges)
        shares.append(accepted / np.maximum(people, 1e-300))
    return np.array(shares)


def build_version_baseline(
    version: int,
    counts: Counts,
    predictor: DerivedPredictor,
    evidence: Evidence,
    settings: FitSettings,
    held_share: float,
    held_by_group: Sequence[float],
    accepted_only: bool,
) -> Baseline:
    """Return the baseline of a fitted version, from the counts that it was fitted on and its evidence."""
    edges = choose_band_edges(counts)
    scores = []
    accepted = []
    for levels, rule, group in zip(counts.levels, predictor.rules, evidence.groups, strict=True):
        by_label = np.array([levels.unfavorable, levels.favorable, levels.unlabelled])
        scores.append(np.column_stack([_sum_by_band(levels, people, edges) for people in by_label]).tolist())
        accepted_in_counts = by_label @ compute_probabilities(rule, levels.worst, counts.sign)
        accepted.append(
            _count_accepted_as_fitted(group, by_label.sum(axis=1), accepted_in_counts, accepted_only).tolist()
        )
    equalized = CRITERIA[settings.criterion].equalizes
    return Baseline(
        version=version,
        groups=counts.grouping.groups,
        sign=counts.sign,
        edges=edges,
        scores=scores,
        accepted=accepted,
        coverage=[None if counts.noise else _estimate_coverage(levels, accepted_only) for levels in counts.levels],
        held_share=held_share,
        held_by_group=list(held_by_group),
        intervals={
            rate: [group.intervals.get(rate, (0.0, 1.0)) for group in evidence.groups]
            for rate in equalized or ("tpr", "fpr")
            if evidence.gap_bounds[rate] is not None
        },
        tolerance=settings.tolerance if equalized else 0.0,
        clustering=[counts.design_effect(group) for group in range(len(scores))],
        noise=counts.noise,
        accepted_only=accepted_only,
    )


def _count_accepted_as_fitted(
    group: GroupEvidence, people: Floats, accepted_in_counts: Floats, accepted_only: bool
) -> Floats:
    """Return a group's accepted people by label, adjusted to the rates in the version's evidence.

    Applying the rule to smoothed counts only comes near those rates.
    """
    if group.selection_rate_of_all is None:
        return accepted_in_counts
    total = group.selection_rate_of_all * people.sum()
    if accepted_only:  # its TPR and FPR are of reweighted people
        return accepted_in_counts * float(total / max(accepted_in_counts.sum(), 1e-300))
    labelled = people[:UNLABELLED] * [group.fpr or 0.0, group.tpr or 0.0]
    accepted: Floats = np.r_[labelled, np.clip(total - labelled.sum(), 0, people[UNLABELLED])]
    return accepted


def _sum_by_band(levels: Levels, people: Floats, edges: Sequence[float]) -> Floats:
    """Return the sum in each band of `people`, which has an item for each level of score."""
    return np.bincount(np.searchsorted(edges, levels.worst, side="right"), people, len(edges) + 1).astype(float)


def _estimate_coverage(levels: Levels, accepted_only: bool) -> float:
    """Return the share of a group that has a label, among those who could have one."""
    if not accepted_only:
        return float(levels.labelled.sum() / levels.people.sum())
    # Older rows do not say who was accepted, but among the best scores nearly everyone was.
    best = slice(int(np.searchsorted(np.cumsum(levels.people), levels.labelled.sum() / 2)) + 1)
    among_best = levels.labelled[best].sum() / levels.people[best].sum()
    return float(min(among_best, levels.labelled.sum() / levels.propensity_sum.sum()))


def build_window_baseline(reference: Cohorts, accepted_only: bool) -> Baseline:
    """Return the baseline of decisions made elsewhere, from a reference window that was counted as one night."""
    decisions = reference.decisions[0]
    held = reference.held_in_group[0]
    could_be_labelled = decisions[:, :, 1:] if accepted_only else decisions
    error = (1 - CONFIDENCE) / (3 * len(decisions))
    intervals: dict[Rate, list[Interval]] = {}
    for rate, counted in split_decisions_by_rate(decisions).items():
        independent = counted / reference.effects[0, :, None]
        intervals[rate] = [
            add_margin(accepted / max(rejected + accepted, 1e-300), kolmogorov_margin(rejected + accepted, error))
            for rejected, accepted in independent.tolist()
        ]
    return Baseline(
        **reference.baseline.model_dump(include={"groups", "sign", "edges", "estimated"}),
        scores=reference.scores[0].tolist(),
        accepted=decisions[:, :, 1].tolist(),
        coverage=[each[:UNLABELLED].sum() / each.sum() if each.sum() else None for each in could_be_labelled],
        held_share=reference.held.sum() / (reference.held.sum() + decisions.sum()),
        held_by_group=(held / np.maximum(held + decisions.sum(axis=(1, 2)), 1e-300)).tolist(),
        intervals=intervals,
        clustering=reference.effects[0].tolist(),
        accepted_only=accepted_only,
    )


def split_decisions_by_rate(decisions: Floats) -> dict[Rate, Floats]:
    """Return the rejected and the accepted people behind each rate, given people by label and decision."""
    return {
        "tpr": decisions[..., FAVORABLE, :],
        "fpr": decisions[..., UNFAVORABLE, :],
        "selection_rate": decisions.sum(axis=-2),
    }
