"""Seconds to solve from counts, with and without a version's evidence, and without coins beside OxonFair."""

import subprocess
import tempfile
import time

import numpy as np
import polars as pl

import fairops
from benchmarks.harness import header, peer_python, row, simulated
from fairops.config.settings import FitSettings
from fairops.core.counts import Counts, Levels
from fairops.core.fit.derive import Derivation
from fairops.core.fit.evidence import build_evidence
from fairops.core.groups import Grouping
from fairops.criteria import CRITERIA, CriterionName
from fairops.errors import Refused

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
OPPORTUNITY = {"criterion": "equal_opportunity", "tolerance": 0.01}
CASES_WITHOUT_COINS = [
    (4, "equal opportunity, tolerance 0.01", OPPORTUNITY),
    (4, "the same with a cap", OPPORTUNITY | {"max_selection_rate": 0.3}),
    (4, "equalized odds, tolerance 0.04", {"tolerance": 0.04}),
    (4, "equalized odds, tolerance 0", {}),
    (4, "group-blind, tolerance 0.05", {"group_blind": True, "tolerance": 0.05}),
    (20, "equal opportunity, tolerance 0.01, with a cap", OPPORTUNITY | {"max_selection_rate": 0.3}),
    (500, "equal opportunity, tolerance 0.01", OPPORTUNITY),
    (500, "the same with a cap", OPPORTUNITY | {"max_selection_rate": 0.3}),
    (500, "equalized odds, tolerance 0.15", {"tolerance": 0.15}),
    (500, "equalized odds, tolerance 0", {}),
]
CASES_AGAINST_OXONFAIR: list[tuple[int, CriterionName, float]] = [
    (2, "equal_opportunity", 0.01),
    (2, "equalized_odds", 0.05),
    (4, "equal_opportunity", 0.01),
    (4, "demographic_parity", 0.01),
    (4, "equalized_odds", 0.05),
]
# It runs in OxonFair's own environment, with the default grid, and prints the seconds that the fit took.
OXONFAIR = """
import sys, time
import numpy as np, pandas as pd
from oxonfair import DataDict, FairPredictor, group_metrics as metrics

folder, criterion, tolerance = sys.argv[1:]
people = pd.read_parquet(f"{folder}/people.parquet")
score, group = people[["score"]].to_numpy(), pd.factorize(people["group"], sort=True)[0]
gap = {
    "equal_opportunity": metrics.recall.max_diff,
    "demographic_parity": metrics.pos_pred_rate.max_diff,
    "equalized_odds": metrics.equalized_odds_max,
}[criterion]
start = time.perf_counter()
rule = FairPredictor(lambda x: np.c_[1 - x[:, 0], x[:, 0]], DataDict(people["label"].to_numpy(), score, group))
rule.fit(metrics.accuracy, gap, float(tolerance))
seconds = time.perf_counter() - start
np.save(f"{folder}/decisions.npy", np.asarray(rule.predict({"data": score, "groups": group, "target": None})))
print(f"{seconds:.2f}")
"""


def counts_of(groups: int) -> Counts:
    """Two million people on up to 100,000 distinct scores, the most that are kept exact."""
    parts = simulated(2_000_000, groups).with_columns(pl.col("score").round(5)).sort("group").partition_by("group")
    grouping = Grouping.of({(part["group"][0],): 1 for part in parts}, ["group"])
    return Counts(grouping, tuple(Levels.of(part["score"], part["label"], 1 - part["label"]) for part in parts))


def time_with_coins(counts: dict[int, Counts]) -> None:
    header("groups", "rule", "solve, s", "with evidence, s")
    for groups, name, settings in CASES:
        start = time.perf_counter()
        fit = Derivation(counts[groups], FitSettings(**settings))
        assert fit.predictor
        solved = time.perf_counter()
        build_evidence(fit)
        row(groups, name, f"{solved - start:.2f}", f"{time.perf_counter() - start:.2f}")


def time_without_coins(counts: dict[int, Counts]) -> None:
    header("groups", "rule without coins", "solve, s", "with evidence, s", "result")
    for groups, name, settings in CASES_WITHOUT_COINS:
        start = time.perf_counter()
        fit = Derivation(counts[groups], FitSettings(randomize=False, **settings))
        try:
            assert fit.predictor
        except Refused as refusal:
            row(groups, name, f"{time.perf_counter() - start:.2f}", "", f"refused: {refusal.remedy}")
            continue
        solved = time.perf_counter()
        build_evidence(fit)
        found = fit.solver.found_without_coins
        result = "proved best" if found.is_proved else f"within {found.loss - found.lower_bound:.1e} of the best"
        row(groups, name, f"{solved - start:.2f}", f"{time.perf_counter() - start:.2f}", result)


def compare_with_oxonfair() -> None:
    """Both get the same rows and tolerance. Losses and gaps are measured here, on their decisions for those rows."""
    header("groups", "criterion", "tolerance", "fairops: loss", "gap", "s", "OxonFair: loss", "gap", "s")
    for groups, criterion, tolerance in CASES_AGAINST_OXONFAIR:
        people = simulated(100_000, groups)
        start = time.perf_counter()
        predictor = fairops.fit(
            people,
            score="score",
            label="label",
            groups="group",
            criterion=criterion,
            tolerance=tolerance,
            randomize=False,
        )
        seconds = time.perf_counter() - start
        cells = [*measure_decisions(people, predictor.decide(people, id="id", salt="s")["decision"], criterion)]
        with tempfile.TemporaryDirectory() as folder:
            people.write_parquet(f"{folder}/people.parquet")
            command = [peer_python("oxonfair"), "-c", OXONFAIR, folder, criterion, str(tolerance)]
            peer_seconds = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1]
            peer_cells = measure_decisions(people, pl.Series(np.load(f"{folder}/decisions.npy")), criterion)
        row(groups, criterion, tolerance, *cells, f"{seconds:.2f}", *peer_cells, peer_seconds)


def measure_decisions(people: pl.DataFrame, decisions: pl.Series, criterion: CriterionName) -> tuple[str, str]:
    """The share of wrong decisions, and the widest gap in a rate that the criterion holds equal."""
    decided = people.with_columns(decision=decisions.cast(pl.Int8))
    among = {"tpr": decided.filter(label=1), "fpr": decided.filter(label=0), "selection_rate": decided}
    rates = [among[rate].group_by("group").agg(pl.mean("decision")) for rate in CRITERIA[criterion].equalizes]
    gap = max(np.ptp(each["decision"].to_numpy()) for each in rates)
    return f"{(decided['decision'] != decided['label']).mean():.5f}", f"{gap:.4f}"


if __name__ == "__main__":
    counts = {groups: counts_of(groups) for groups in (4, 20, 500)}
    time_with_coins(counts)
    time_without_coins(counts)
    compare_with_oxonfair()
