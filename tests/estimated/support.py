"""A project whose race is known only as probabilities, and the estimator written out on rows."""

import json
from pathlib import Path

import numpy as np

from benchmarks.proxy_world import World

WORLD = World(4, 300)
COLUMNS = list(WORLD.probabilities["race"].values())


def set_up(site, people, name="people.parquet", groups=("race",), scores=None, **settings):
    site.write(name, people)
    own = {"source": name, "groups": list(groups), "decision": "accepted", "date": None} | (scores or {})
    site.configure(scores=own, groups={"probabilities": WORLD.probabilities, "place": "tract"} | settings)
    return site


def audit(site, *flags):
    return site.ok("audit", "--reference", "Alder", *flags)


def read_public(result):
    return json.loads(Path(result["folder"], "tables.json").read_text())


def count_by_regression(people, values, columns=COLUMNS, weights=None):
    """Each group's total of some values: least squares with a dummy for each place, added up with the probabilities."""
    probabilities = people.select(columns).to_numpy()
    places = people["tract"].to_dummies().to_numpy()
    weights = np.ones(len(people)) if weights is None else weights
    root = np.sqrt(weights)
    fitted = np.linalg.lstsq(np.c_[probabilities, places] * root[:, None], np.asarray(values) * root, rcond=None)[0]
    if_in_group = (places @ fitted[len(columns) :])[:, None] + fitted[: len(columns)]
    return (weights[:, None] * probabilities * if_in_group).sum(axis=0)


def rate_by_regression(people, part, whole=None, **how):
    whole = np.ones(len(people)) if whole is None else whole.to_numpy()
    return count_by_regression(people, part.to_numpy() * whole, **how) / count_by_regression(people, whole, **how)


def column(table, key):
    return [row[key] for row in table["rows"]]
