"""Seconds to solve from counts, with and without the evidence that a version stores."""

import time

import polars as pl

from benchmarks.harness import header, row, simulated
from fairops.config.settings import FitSettings
from fairops.core.counts import Counts, Levels
from fairops.core.fit.derive import Derivation
from fairops.core.fit.evidence import build_evidence
from fairops.core.groups import Grouping

SIDES = {"tolerance": 0.02, "max_selection_rate": 0.55, "min_impact_ratio": 0.8, "min_tpr": 0.6}
CASES = [
    (4, "equalized odds", {}),
    (4, "with a tolerance and three side constraints", SIDES),
    (4, "group-blind, tolerance 0.05", {"group_blind": True, "tolerance": 0.05}),
    (4, "group-blind, tolerance 0", {"group_blind": True}),
    (500, "equalized odds", {}),
    (500, "equal opportunity", {"criterion": "equal_opportunity"}),
    (500, "demographic parity", {"criterion": "demographic_parity"}),
    (500, "with a tolerance and three side constraints", SIDES),
]


def counts_of(groups: int) -> Counts:
    """Two million people on up to 100,000 distinct scores, the most that are kept exact."""
    parts = simulated(2_000_000, groups).with_columns(pl.col("score").round(5)).sort("group").partition_by("group")
    grouping = Grouping.of({(part["group"][0],): 1 for part in parts}, ["group"])
    return Counts(grouping, tuple(Levels.of(part["score"], part["label"], 1 - part["label"]) for part in parts))


if __name__ == "__main__":
    counts = {groups: counts_of(groups) for groups in (4, 500)}
    header("groups", "rule", "solve, s", "with evidence, s")
    for groups, name, settings in CASES:
        start = time.perf_counter()
        fit = Derivation(counts[groups], FitSettings(**settings))
        assert fit.predictor
        solved = time.perf_counter()
        build_evidence(fit)
        row(groups, name, f"{solved - start:.2f}", f"{time.perf_counter() - start:.2f}")
