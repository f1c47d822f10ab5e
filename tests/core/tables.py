"""Seeded random tables, and the product's counts of them."""

from typing import NamedTuple

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Counts, Levels
from fairops.core.fit.derive import Derivation
from fairops.core.groups import Grouping
from tests import oracle


class Table(NamedTuple):
    group: np.ndarray
    score: np.ndarray
    label: np.ndarray
    weight: np.ndarray

    def counts(self, **facts):
        names = np.unique(self.group)
        levels = [
            Levels.of(self.score[mine], (self.weight * self.label)[mine], (self.weight * (1 - self.label))[mine])
            for mine in (self.group == name for name in names)
        ]
        return Counts(Grouping.of({(f"g{name:03}",): 1 for name in names}, ["g"]), tuple(levels), **facts)

    def fit(self, yes_no=False, **settings):
        return Derivation(self.counts(yes_no=yes_no), FitSettings(**settings))

    def odds(self, predictor):
        rules = [rule.as_dict() for rule in predictor.rules]
        return np.array([oracle.probability(rules[g], s) for g, s in zip(self.group, self.score, strict=True)])

    def rates(self, odds, kind):
        return oracle.rates(self.group, self.label, self.weight, odds, kind)


def random_table(random, groups, levels):
    """Ties, weights, and ROC curves that cross, sag and may dip under the diagonal."""
    parts = []
    for group in range(groups):
        rows = int(random.integers(4, 60))
        score = random.integers(levels, size=rows)
        trend = random.uniform(-1, 6) * (score / levels - random.uniform(0.2, 0.8))
        label = random.random(rows) < 1 / (1 + np.exp(-trend - random.normal(size=levels)[score]))
        label[:2] = True, False
        parts.append(np.c_[np.full(rows, group), score, label])
    group, score, label = np.concatenate(parts).T
    weight = random.lognormal(size=len(group)) if random.random() < 0.5 else np.ones(len(group))
    return Table(group, score.astype(float), label, weight)


def random_settings(random):
    settings = {"criterion": str(random.choice([*oracle.CONSTRAINED, "equalized_odds"]))}
    choices = {
        "tolerance": random.uniform(0, 0.2),
        "false_positive_cost": random.uniform(0.1, 3),
        "false_negative_cost": random.uniform(0.1, 3),
        "group_blind": True,
        "max_selection_rate": random.uniform(0.1, 0.8),
        "min_selection_rate": random.uniform(0.1, 0.8),
        "min_impact_ratio": random.uniform(0.5, 1),
        "min_tpr": random.uniform(0.2, 0.9),
        "explore_share": random.uniform(0, 0.2),
    }
    return settings | {key: value for key, value in choices.items() if random.random() < 0.25}
