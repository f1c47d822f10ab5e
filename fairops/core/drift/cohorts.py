"""What the checks run on: people by night, group, band of score, label and decision."""

import datetime as dt
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field

from fairops.config.settings import FitSettings
from fairops.core.bounds import CONFIDENCE, around, gap_interval, kolmogorov_margin
from fairops.core.counts import Counts, Floats
from fairops.core.criteria import EQUALIZED, Rate
from fairops.core.findings import Evidence
from fairops.core.groups import Group
from fairops.values import Value

UNFAVORABLE, FAVORABLE, UNLABELLED = range(3)
WINDOWS = (1, 2, 4, 7, 14, 28)  # in batches, counting back


class Baseline(Value):
    """What a version, or a reference window, leads us to expect."""

    groups: list[Group]
    sign: float
    edges: list[float]  # of the bands, in merit, rising
    version: int | None = None
    scores: list[list[list[float]]] = Field(default_factory=list)  # people by group, band and label
    selection: list[float] = Field(default_factory=list)
    coverage: list[float | None] = Field(default_factory=list)  # labelled, of those who could be
    held_share: float = 0.0
    gap_bounds: dict[Rate, float] = Field(default_factory=dict)  # of the gaps to watch
    tolerance: float = 0.0
    repeats: float = 1.0  # people counted for each independent one
    noise: float = 0.0

    @cached_property
    def people(self) -> Floats:
        return np.array(self.scores)

    @cached_property
    def group_sizes(self) -> Floats:
        sizes: Floats = self.people.sum(axis=(1, 2))
        return sizes

    def slack(self, people: float) -> float:
        """How far privacy noise can have moved a share of this many people."""
        bands = len(self.edges) + 1
        return self.noise * (bands + 12 * bands**0.5) / people if people else 0.0


@dataclass(frozen=True)
class Cohorts:
    """Consecutive batches of one version, newest first. A person stands in their newest only."""

    baseline: Baseline
    days: list[dt.date]
    scores: Floats  # by night, group, band and label
    decisions: Floats  # by night, group, label and decision
    held: Floats  # by night
    others: Floats  # by night: decided, but in no group of the baseline
    repeats: float = 1.0

    @property
    def windows(self) -> list[int]:
        return sorted({min(nights, len(self.days)) for nights in WINDOWS})

    def pooled(self, by_night: Floats) -> Floats:
        """Totals for each of `windows`."""
        return np.array([by_night[:nights].sum(axis=0) for nights in self.windows])


def band_edges(counts: Counts) -> list[float]:
    """Quantiles of merit with every group weighing the same, and one edge above the best score."""
    groups = [levels for levels in counts.levels if levels.people.any()]
    merits = np.concatenate([levels.worst for levels in groups])
    shares = np.concatenate([levels.people / levels.people.sum() for levels in groups])
    order = np.argsort(merits)
    bands = 200 if len(groups) <= 100 else 50
    cuts = np.searchsorted(np.cumsum(shares[order]), np.arange(bands) / bands * len(groups))
    edges = merits if len(np.unique(merits)) <= bands else merits[order][cuts]
    # Under noise, the best bin has no known top.
    top = [] if counts.noise else [np.nextafter(max(levels.best[0] for levels in groups), np.inf)]
    return [float(edge) for edge in np.unique(np.r_[edges, top]) if np.isfinite(edge)]


def version_baseline(
    version: int,
    counts: Counts,
    evidence: Evidence,
    settings: FitSettings,
    held_share: float,
    rows: int | None,
    seen_only: bool,
) -> Baseline:
    edges = band_edges(counts)
    scores = [
        np.column_stack(
            [
                np.bincount(np.searchsorted(edges, levels.worst, side="right"), people, len(edges) + 1)
                for people in (levels.unfavorable, levels.favorable, levels.unlabelled)
            ]
        ).tolist()
        for levels in counts.levels
    ]
    watched = EQUALIZED[settings.criterion]
    people = sum(group.people for group in evidence.groups)
    return Baseline(
        version=version,
        groups=counts.grouping.groups,
        sign=counts.sign,
        edges=edges,
        scores=scores,
        selection=[group.selection_rate_of_all for group in evidence.groups],
        coverage=[
            None if counts.noise else min(each.labelled.sum() / (each.chance if seen_only else each.people).sum(), 1)
            for each in counts.levels
        ],
        held_share=held_share,
        gap_bounds={k: bound for k in watched or ("tpr", "fpr") if (bound := evidence.gap_bounds[k]) is not None},
        tolerance=settings.tolerance if watched else 0.0,
        # Weights may be sampling weights, and then a row is only one person's worth of evidence.
        repeats=counts.repeats * max(people / (rows or people), 1.0),
        noise=counts.noise,
    )


def window_baseline(reference: Cohorts, seen_only: bool) -> Baseline:
    """The baseline of decisions made elsewhere: how they looked in a reference window."""
    decisions = reference.decisions.sum(axis=0)
    people = decisions.sum(axis=(1, 2))
    could_be_seen = decisions[:, :, 1:] if seen_only else decisions
    bounds: dict[Rate, float] = {}
    for kind, counted in decided_by_rate(decisions).items():
        error = (1 - CONFIDENCE) / (3 * len(people))
        intervals = [
            around(
                accepted / (rejected + accepted),
                kolmogorov_margin((rejected + accepted) / reference.repeats, error),
            )
            for rejected, accepted in counted
            if rejected + accepted
        ]
        bounds[kind] = gap_interval(intervals)[1] if len(intervals) == len(people) else 1.0
    return reference.baseline.model_validate(
        reference.baseline.model_dump()
        | {
            "scores": reference.scores.sum(axis=0).tolist(),
            "selection": (decisions[:, :, 1].sum(axis=1) / np.maximum(people, 1e-300)).tolist(),
            "coverage": [each[:UNLABELLED].sum() / each.sum() if each.sum() else None for each in could_be_seen],
            "held_share": reference.held.sum() / (reference.held.sum() + people.sum()),
            "gap_bounds": bounds,
            "repeats": reference.repeats,
        }
    )


def decided_by_rate(decisions: Floats) -> dict[Rate, Floats]:
    """From people by label and decision, the rejected and accepted behind each rate."""
    return {
        "tpr": decisions[..., FAVORABLE, :],
        "fpr": decisions[..., UNFAVORABLE, :],
        "selection_rate": decisions.sum(axis=-2),
    }
