"""Each night as a few dozen shares, such as "the share of Cedar that was accepted". Every check follows some of them.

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


OF_SCORES = [share for share in Share if share <= Share.ABOVE_90]
OF_OUTCOMES = [share for share in Share if Share.RANK_OF_UNFAVORABLE <= share < Share.WITH_OUTCOME]
OF_RATE: dict[Rate, Share] = {"selection_rate": Share.ACCEPTED, "tpr": Share.TPR, "fpr": Share.FPR}


@dataclass(frozen=True)
class NightlyShares:
    days: list[dt.date]  # newest first
    values: Floats  # by night, group and share
    people: Floats  # the independent people behind each value; 0 where there is no value
    # By group and share: one person's variance, as a part of a yes-or-no answer's. A rank has a third of that.
    dispersion: Floats

    def without_small_cells(self) -> "NightlyShares":
        """Return the shares that describe no one person, and may therefore outlive a purge."""
        people = self.people.copy()
        people[(people[..., OF_OUTCOMES] < LEAST_CELL).any(axis=2), Share.RANK_OF_UNFAVORABLE :] = 0
        people[people < LEAST_CELL] = 0
        return replace(self, values=np.where(people > 0, self.values, 0.0), people=people)


class Reference:
    """A baseline as shares, and the means to turn nights into the same shares."""

    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        scores, accepted = np.array(baseline.scores), np.array(baseline.accepted)
        everyone = scores.sum(axis=2)
        # What one person in each band adds to a share: by group, band and share.
        self._of_scores = np.dstack([_ranks(everyone), *(_ranks(everyone) > quantile for quantile in _QUANTILES)])
        self._of_outcomes = np.dstack([_ranks(scores[..., UNFAVORABLE]), _ranks(scores[..., FAVORABLE])])
        self._wrong_tails = np.dstack(
            [self._of_outcomes[..., UNFAVORABLE] > 0.9, self._of_outcomes[..., FAVORABLE] < 0.1]
        )
        self.dispersion = np.ones((len(scores) + 1, len(Share)))
        self.dispersion[:-1, Share.RANK] = _dispersion(everyone, self._of_scores[..., 0])
        for label in (UNFAVORABLE, FAVORABLE):
            own = _dispersion(scores[..., label], self._of_outcomes[..., label])
            self.dispersion[:-1, Share.RANK_OF_UNFAVORABLE + label] = own

        decided, held_shares = everyone.sum(axis=1), np.array(baseline.held_by_group)
        held = decided * held_shares / np.maximum(1 - held_shares, 1e-9)
        decisions = np.stack([np.maximum(scores.sum(axis=1) - accepted, 0), accepted], axis=-1)
        as_one_night = Cohorts(
            baseline,
            [],
            **dict.fromkeys(TABLES, np.zeros(1))
            | {"scores": scores[None], "decisions": decisions[None], "held_in_group": held[None]}
            | {"effects": np.array([baseline.clustering])},
        )
        shares = self.shares_of(as_one_night)
        self.values: Floats = shares.values[0]
        self.people: Floats = shares.people[0]
        self.values[ALL_GROUPS, Share.HELD] = baseline.held_share
        self.values[:-1, Share.WITH_OUTCOME] = [coverage or 0.0 for coverage in baseline.coverage]
        self.people[:-1, Share.WITH_OUTCOME] *= [coverage is not None for coverage in baseline.coverage]

    def shares_of(self, cohorts: Cohorts) -> NightlyShares:
        scores, decisions = cohorts.scores, cohorts.decisions
        parts = np.zeros((len(scores), *self.dispersion.shape))
        wholes = np.zeros(parts.shape)

        def put(share: int, part: Floats, whole: Floats) -> None:
            parts[:, :-1, share], wholes[:, :-1, share] = part, whole

        decided = decisions.sum(axis=(2, 3))
        members = decided + cohorts.held_in_group
        of_scores = np.einsum("ngb,gbs->sng", scores.sum(axis=3), self._of_scores)
        for share in OF_SCORES:
            put(share, of_scores[share], decided)
        put(Share.ACCEPTED, decisions[..., 1].sum(axis=2), decided)
        put(Share.MEMBERS, members, (members.sum(axis=1) + cohorts.strangers)[:, None])
        put(Share.HELD, cohorts.held_in_group, members)
        for label in (UNFAVORABLE, FAVORABLE):
            labelled = decisions[:, :, label].sum(axis=2)
            ranks = (scores[..., label] * self._of_outcomes[..., label]).sum(axis=2)
            put(Share.RANK_OF_UNFAVORABLE + label, ranks, labelled)
            in_tail = (scores[..., label] * self._wrong_tails[..., label]).sum(axis=2)
            put(Share.UNFAVORABLE_ABOVE_90 + label, in_tail, labelled)
            put(Share.FPR + label, decisions[:, :, label, 1], labelled)
        could_be_seen = decisions[..., 1] if self.baseline.accepted_only else decisions.sum(axis=3)
        put(Share.WITH_OUTCOME, could_be_seen[..., :UNLABELLED].sum(axis=2), could_be_seen.sum(axis=2))
        parts[:, ALL_GROUPS, Share.HELD] = cohorts.held
        wholes[:, ALL_GROUPS, Share.HELD] = decided.sum(axis=1) + cohorts.held + cohorts.strangers + cohorts.ungrouped
        parts[:, ALL_GROUPS, Share.MEMBERS] = cohorts.held_strangers
        wholes[:, ALL_GROUPS, Share.MEMBERS] = wholes[:, ALL_GROUPS, Share.HELD]

        # Shares of everyone take the largest design effect of any group.
        largest = cohorts.effects.max(axis=1, keepdims=True)
        effects = np.repeat(np.c_[cohorts.effects, largest][..., None], len(Share), axis=2)
        effects[..., Share.MEMBERS] = largest
        values = (parts / np.maximum(wholes, _TINY)).clip(0, 1)
        return NightlyShares(cohorts.days, values, wholes / effects, self.dispersion)

    def shares_under_rule(self, cohorts: Cohorts, acceptance: Floats) -> NightlyShares:
        """Return the shares of nights that were never decided, had each band been accepted at these rates."""
        accepted = np.einsum("ngbl,gb->ngl", cohorts.scores, acceptance)
        decisions = np.stack([cohorts.scores.sum(axis=2) - accepted, accepted], axis=-1)
        shares = self.shares_of(replace(cohorts, decisions=decisions))
        # No coins were drawn, so these rates have less sampling noise than real decisions do.
        scores, dispersion = cohorts.scores.sum(axis=0), self.dispersion.copy()
        dispersion[:-1, Share.ACCEPTED] = _dispersion(scores.sum(axis=2), acceptance)
        for label in (UNFAVORABLE, FAVORABLE):
            dispersion[:-1, Share.FPR + label] = _dispersion(scores[..., label], acceptance)
        return replace(shares, dispersion=dispersion)


def angle(share: Floats) -> Floats:
    """Return the arcsine transform, under which a share of n people has a variance near 1/n, whatever its size."""
    angles: Floats = 2 * np.arcsin(np.sqrt(share.clip(0, 1)))
    return angles


def share_at(angles: Floats) -> Floats:
    share: Floats = np.sin(angles.clip(0, np.pi) / 2) ** 2
    return share


def _ranks(people: Floats) -> Floats:
    """Return the middle rank of each band, from 0 to 1. An empty band has that of the scores beside it."""
    ranks: Floats = (np.cumsum(people, axis=1) - people / 2) / np.maximum(people.sum(axis=1, keepdims=True), _TINY)
    return ranks


def _dispersion(people: Floats, values: Floats) -> Floats:
    total = np.maximum(people.sum(axis=1), _TINY)
    mean, square = (people * values).sum(axis=1) / total, (people * values**2).sum(axis=1) / total
    ratio: Floats = (square - mean**2) / np.maximum(mean * (1 - mean), 1e-12)
    # A reference with hardly any spread, such as a single score, says nothing of how little a night can have.
    return ratio.clip(0.25, 1)
