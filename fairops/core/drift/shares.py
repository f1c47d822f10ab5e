"""Reduces each night to a few dozen shares, such as "the share of Cedar that was accepted", which the checks follow.

A table of shares has a row for each group and a last one for all groups together, and a column for each `Share`.
"""

import datetime as dt
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED, Floats
from fairops.core.drift.cohorts import TABLES, Baseline, Cohorts
from fairops.criteria import Rate
from fairops.limits import LEAST_CELL

ALL_GROUPS = -1
_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
_TINY = 1e-300


class Share(IntEnum):
    """The shares that are followed for each group. Each is a column in a table of shares."""

    RANK = 0  # the mean rank of the group's scores among the reference's, from 0 to 1
    ABOVE_10 = 1  # the share above the reference's 10th percentile
    ABOVE_25 = 2
    ABOVE_50 = 3
    ABOVE_75 = 4
    ABOVE_90 = 5
    ACCEPTED = 6
    MEMBERS = 7  # the group's share of all who have a group; for all groups, those held as of an unknown one
    HELD = 8
    RANK_OF_UNFAVORABLE = 9
    RANK_OF_FAVORABLE = 10
    FPR = 11
    TPR = 12
    UNFAVORABLE_ABOVE_90 = 13  # the two tails in which a score is most wrong
    FAVORABLE_BELOW_10 = 14
    WITH_OUTCOME = 15


SCORE_SHARES = [share for share in Share if share <= Share.ABOVE_90]
OUTCOME_SHARES = [share for share in Share if Share.RANK_OF_UNFAVORABLE <= share < Share.WITH_OUTCOME]
SHARE_BY_RATE: dict[Rate, Share] = {"selection_rate": Share.ACCEPTED, "tpr": Share.TPR, "fpr": Share.FPR}
ACCEPTED_BY_LABEL = {UNFAVORABLE: Share.FPR, FAVORABLE: Share.TPR}
_RANK_BY_LABEL = {UNFAVORABLE: Share.RANK_OF_UNFAVORABLE, FAVORABLE: Share.RANK_OF_FAVORABLE}
_WRONG_TAIL_BY_LABEL = {UNFAVORABLE: Share.UNFAVORABLE_ABOVE_90, FAVORABLE: Share.FAVORABLE_BELOW_10}


@dataclass(frozen=True)
class NightlyShares:
    """Every share on each of some nights, with the sample size behind it."""

    days: list[dt.date]  # newest first
    values: Floats  # by night, group and share
    people: Floats  # the independent people behind each value; 0 where there is no value
    # By group and share: one person's variance, as a fraction of a yes-or-no answer's. A rank has a third of that.
    dispersion: Floats

    def without_small_cells(self) -> "NightlyShares":
        """Return a copy without the shares that rest on very few people, so that it may outlive a purge."""
        people = self.people.copy()
        has_few_outcomes = (people[..., OUTCOME_SHARES] < LEAST_CELL).any(axis=2)
        people[has_few_outcomes, Share.RANK_OF_UNFAVORABLE :] = 0  # every share that rests on outcomes
        people[people < LEAST_CELL] = 0
        return replace(self, values=np.where(people > 0, self.values, 0.0), people=people)


class Reference:
    """A baseline expressed as shares, which also turns the counts of nights into the same shares.

    `values`, `people` and `dispersion` are by group and share, and mean what they do in `NightlyShares`.
    """

    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        scores = np.array(baseline.scores)
        everyone = scores.sum(axis=2)
        # What one person in each band adds to a share: by group, band and share.
        ranks = _compute_midranks(everyone)
        self._score_weights = np.dstack([ranks, *(ranks > quantile for quantile in _QUANTILES)])
        self._ranks_by_label = np.dstack(
            [_compute_midranks(scores[..., UNFAVORABLE]), _compute_midranks(scores[..., FAVORABLE])]
        )
        self._wrong_tails = np.dstack(
            [self._ranks_by_label[..., UNFAVORABLE] > 0.9, self._ranks_by_label[..., FAVORABLE] < 0.1]
        )
        self.dispersion = np.ones((len(scores) + 1, len(Share)))
        self.dispersion[:-1, Share.RANK] = _compute_dispersion(everyone, self._score_weights[..., 0])
        for label in (UNFAVORABLE, FAVORABLE):
            dispersion = _compute_dispersion(scores[..., label], self._ranks_by_label[..., label])
            self.dispersion[:-1, _RANK_BY_LABEL[label]] = dispersion

        shares = self.compute_shares(_as_one_night(baseline, scores))
        self.values: Floats = shares.values[0]
        self.people: Floats = shares.people[0]
        self.values[ALL_GROUPS, Share.HELD] = baseline.held_share
        self.values[:-1, Share.WITH_OUTCOME] = [coverage or 0.0 for coverage in baseline.coverage]
        self.people[:-1, Share.WITH_OUTCOME] *= [coverage is not None for coverage in baseline.coverage]

    def compute_shares(self, cohorts: Cohorts) -> NightlyShares:
        """Return every share of every group on each of these nights."""
        scores = cohorts.scores
        decisions = cohorts.decisions
        parts = np.zeros((len(scores), *self.dispersion.shape))
        wholes = np.zeros(parts.shape)

        def put(share: int, part: Floats, whole: Floats) -> None:
            parts[:, :-1, share] = part
            wholes[:, :-1, share] = whole

        decided = decisions.sum(axis=(2, 3))
        members = decided + cohorts.held_in_group
        score_sums = np.einsum("ngb,gbs->sng", scores.sum(axis=3), self._score_weights)
        for share in SCORE_SHARES:
            put(share, score_sums[share], decided)
        put(Share.ACCEPTED, decisions[..., 1].sum(axis=2), decided)
        put(Share.MEMBERS, members, (members.sum(axis=1) + cohorts.strangers)[:, None])
        put(Share.HELD, cohorts.held_in_group, members)
        for label in (UNFAVORABLE, FAVORABLE):
            labelled = decisions[:, :, label].sum(axis=2)
            ranks = (scores[..., label] * self._ranks_by_label[..., label]).sum(axis=2)
            put(_RANK_BY_LABEL[label], ranks, labelled)
            in_tail = (scores[..., label] * self._wrong_tails[..., label]).sum(axis=2)
            put(_WRONG_TAIL_BY_LABEL[label], in_tail, labelled)
            put(ACCEPTED_BY_LABEL[label], decisions[:, :, label, 1], labelled)
        could_be_labelled = decisions[..., 1] if self.baseline.accepted_only else decisions.sum(axis=3)
        put(Share.WITH_OUTCOME, could_be_labelled[..., :UNLABELLED].sum(axis=2), could_be_labelled.sum(axis=2))
        parts[:, ALL_GROUPS, Share.HELD] = cohorts.held
        wholes[:, ALL_GROUPS, Share.HELD] = decided.sum(axis=1) + cohorts.held + cohorts.strangers + cohorts.ungrouped
        parts[:, ALL_GROUPS, Share.MEMBERS] = cohorts.held_strangers
        wholes[:, ALL_GROUPS, Share.MEMBERS] = wholes[:, ALL_GROUPS, Share.HELD]

        # Shares of everyone take the largest design effect of any group.
        largest = cohorts.effects.max(axis=1, keepdims=True)
        effects = np.repeat(np.c_[cohorts.effects, largest][..., None], len(Share), axis=2)
        if self.baseline.estimated:
            # A weakly estimated group adds no error to the size of another, nor to a share of everyone.
            effects[:, ALL_GROUPS] = cohorts.effects.min(axis=1, keepdims=True)
        else:
            effects[..., Share.MEMBERS] = largest
        values = (parts / np.maximum(wholes, _TINY)).clip(0, 1)
        return NightlyShares(cohorts.days, values, wholes / effects, self.dispersion)

    def compute_shares_under_rule(self, cohorts: Cohorts, acceptance: Floats) -> NightlyShares:
        """Return the shares of nights that were never decided, had each band been accepted at these rates."""
        accepted = np.einsum("ngbl,gb->ngl", cohorts.scores, acceptance)
        decisions = np.stack([cohorts.scores.sum(axis=2) - accepted, accepted], axis=-1)
        shares = self.compute_shares(replace(cohorts, decisions=decisions))
        # No decision was drawn at random, so these rates have less sampling noise than real decisions do.
        scores = cohorts.scores.sum(axis=0)
        dispersion = self.dispersion.copy()
        dispersion[:-1, Share.ACCEPTED] = _compute_dispersion(scores.sum(axis=2), acceptance)
        for label in (UNFAVORABLE, FAVORABLE):
            dispersion[:-1, ACCEPTED_BY_LABEL[label]] = _compute_dispersion(scores[..., label], acceptance)
        return replace(shares, dispersion=dispersion)


def to_angle(share: Floats) -> Floats:
    """Return the arcsine transform, under which a share of n people has a variance near 1/n, whatever its size."""
    angles: Floats = 2 * np.arcsin(np.sqrt(share.clip(0, 1)))
    return angles


def to_share(angles: Floats) -> Floats:
    """Return the shares that have these angles: the inverse of the arcsine transform."""
    share: Floats = np.sin(angles.clip(0, np.pi) / 2) ** 2
    return share


def _as_one_night(baseline: Baseline, scores: Floats) -> Cohorts:
    """Return a baseline's people as the counts of one night. `scores` is its table of scores as an array."""
    accepted = np.array(baseline.accepted)
    decisions = np.stack([np.maximum(scores.sum(axis=1) - accepted, 0), accepted], axis=-1)
    decided = scores.sum(axis=2).sum(axis=1)
    held_shares = np.array(baseline.held_by_group)
    held = decided * held_shares / np.maximum(1 - held_shares, 1e-9)
    tables = dict.fromkeys(TABLES, np.zeros(1)) | {
        "scores": scores[None],
        "decisions": decisions[None],
        "held_in_group": held[None],
        "effects": np.array([baseline.clustering]),
    }
    return Cohorts(baseline, [], **tables)


def _compute_midranks(people: Floats) -> Floats:
    """Return the middle rank of each band, from 0 to 1. An empty band has that of the scores beside it."""
    ranks: Floats = (np.cumsum(people, axis=1) - people / 2) / np.maximum(people.sum(axis=1, keepdims=True), _TINY)
    return ranks


def _compute_dispersion(people: Floats, values: Floats) -> Floats:
    """Return each group's variance of `values`, as a fraction of that of a yes-or-no answer with the same mean.

    Both arrays are by group and band.
    """
    total = np.maximum(people.sum(axis=1), _TINY)
    mean = (people * values).sum(axis=1) / total
    mean_square = (people * values**2).sum(axis=1) / total
    ratio: Floats = (mean_square - mean**2) / np.maximum(mean * (1 - mean), 1e-12)
    # A reference with hardly any spread, such as a single score, says nothing of how little a night can have.
    return ratio.clip(0.25, 1)
