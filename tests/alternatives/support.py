"""Simulated people with candidate scores, and an oracle that works on their rows."""

import numpy as np
import polars as pl

from tests.support import day


def applicants(rows, seed=0, shares=(0.6, 0.4)):
    """`score` is unfair to later groups for no gain in accuracy, `fair` is not, and `twin` differs only by noise."""
    random = np.random.default_rng(seed)
    index = random.choice(len(shares), rows, p=shares)
    merit = random.normal(size=rows) - 0.2 * (index > 0)
    unfair = merit - 0.6 * (index > 0)
    columns = {
        "id": np.arange(rows),
        "group": np.array(["Alder", "Birch", "Cedar", "Dogwood"])[index],
        "label": (merit + random.normal(size=rows) > 0).astype(np.int32),
        "score": unfair + random.normal(scale=0.4, size=rows),
        "twin": unfair + random.normal(scale=0.4, size=rows),
        "fair": merit + random.normal(scale=0.4, size=rows),
    }
    return pl.DataFrame(columns).with_columns(day=pl.lit(day(-400)))


def as_flags(scores):
    return [flag for score in scores for flag in ("--score", score)]


def search(site, frame, *scores, flags=("--threshold", 0)):
    site.write("scores/a.parquet", frame)
    return site.ok("alternatives", *as_flags(scores), *flags)


def by_name(rule):
    return {" / ".join(row["group"].values()): row for row in rule["groups"]}


def decide(frame, rule, in_use):
    scores = frame[rule["score"]].cast(pl.Float64).to_numpy()
    passes = scores >= rule["threshold"] if rule["higher_is_better"] else scores <= rule["threshold"]
    return np.where(np.isfinite(scores), passes, in_use)


def measure(frame, accepted, costs=(1, 1), weights=None):
    """The selection rate and loss, and each group's selection rate and TPR."""
    weights = np.ones(len(frame)) if weights is None else weights
    label, group = frame["label"].to_numpy(), frame["group"].to_numpy()

    def mean(values, among):
        return np.average(values[among], weights=weights[among])

    cost = costs[0] * accepted * (label == 0) + costs[1] * (1 - accepted) * (label == 1)
    return {
        "selection_rate": np.average(accepted, weights=weights),
        "loss": mean(cost, ~np.isnan(label)),
        "rates": {name: mean(accepted, group == name) for name in np.unique(group)},
        "tprs": {name: mean(accepted, (group == name) & (label == 1)) for name in np.unique(group)},
    }


def figures(result):
    """All that should not depend on where the rows are stored."""
    return {key: result[key] for key in ("baseline", "candidates", "frontier", "tried", "held_out", "verdict")}


def rounded(value):
    """A result with its floats cut to the digits that every engine's sums share."""
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [rounded(each) for each in value]
    return round(value, 8) if isinstance(value, float) else value
