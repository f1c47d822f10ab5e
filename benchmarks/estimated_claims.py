"""How often the 95% intervals of estimated groups cover the truth.

python -m benchmarks.estimated_claims [RUNS]
"""

import sys
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl

import fairops
from benchmarks.proxy_world import World

_TRUTH_ROWS = 3_000_000


@dataclass(frozen=True)
class Design:
    """A world, and how each sample of it is spoiled."""

    world: World
    rows: int
    weighted: bool = False
    reporting: tuple[float, float] | None = None  # the share who report their group: in the first group, and the others
    miscalibration: tuple[float, float] | None = None


DESIGNS = {
    "3 groups, 50 places": Design(World(3, 50), 20_000),
    "4 groups, 2,000 places": Design(World(4, 2_000), 20_000),
    "6 groups, 70,000 places": Design(World(6, 70_000), 100_000),
    "4 groups, 70,000 places, strong place effects": Design(World(4, 70_000, 0.7), 50_000),
    "sampling weights": Design(World(4, 2_000), 30_000, weighted=True),
    "miscalibrated, 10% report": Design(World(4, 2_000), 30_000, reporting=(0.1, 0.1), miscalibration=(2, 1.5)),
    "calibrated, 40% and 15% report": Design(World(4, 2_000), 30_000, reporting=(0.4, 0.15)),
}


def draw_sample(design: Design, seed: int) -> pl.DataFrame:
    people, random = design.world.draw(design.rows, seed), np.random.default_rng(seed)
    if design.miscalibration:
        people = design.world.miscalibrate(people, *design.miscalibration)
    if design.weighted:
        people = people.with_columns(weight=random.lognormal(0, 0.6, design.rows))
    if design.reporting:
        share = np.where(people["truth"] == design.world.names[0], *design.reporting)
        people = people.with_columns(told=pl.when(pl.Series(random.random(design.rows) < share)).then("truth"))
    return people


def list_figures(table: dict) -> dict[tuple[str, str], tuple[float | None, list[float] | None]]:
    """Return a table's figures and intervals, by measure and group."""
    figures = {("gap", name): (gap["value"], gap["interval"]) for name, gap in table["gaps"].items() if name != "auc"}
    for row in table["rows"]:
        (name,) = row["group"].values()
        measures = {key: (row, key) for key in ("selection_rate", "tpr", "fpr", "auc")}
        measures["amount"] = (row["amounts"]["apr"], "mean")
        if row["stratified"]:
            measures |= {"impact_ratio": (row, "impact_ratio"), "within segments": (row["stratified"], "odds_ratio")}
        figures |= {(title, name): (own[key], own[f"{key}_interval"]) for title, (own, key) in measures.items()}
    return figures


def measure_coverage(design: Design, runs: int, truth_rows: int = _TRUTH_ROWS) -> dict[str, float]:
    """Return, for each measure, the share of its intervals that cover the value in a very large sample."""
    world = design.world
    asked = {"score": "score", "threshold": 0.5, "label": "label", "by": ["office"], "amounts": ["apr"]}
    asked["reference"] = world.names[0]
    everyone = world.draw(truth_rows, seed=10**6)
    truth = list_figures(fairops.audit(everyone, groups=["truth"], **asked).describe()["tables"][0])
    asked |= {"probabilities": world.probabilities, "place": "tract", "weight": "weight" if design.weighted else None}
    asked["reported"] = {"race": "told"} if design.reporting else None
    covered = defaultdict(list)
    for seed in range(runs):
        table = fairops.audit(draw_sample(design, seed), groups=["race"], **asked).describe()["tables"][0]
        for key, (_, interval) in list_figures(table).items():
            if interval:
                covered[key[0]].append(interval[0] <= truth[key][0] <= (interval[1] or np.inf))
    return {measure: float(np.mean(found)) for measure, found in covered.items()}


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for index, (name, design) in enumerate(DESIGNS.items()):
        coverage = dict(sorted(measure_coverage(design, runs).items()))
        if not index:
            print(f"| design | {' | '.join(coverage)} |\n|{'---|' * (len(coverage) + 1)}")
        print(f"| {name} | {' | '.join(f'{100 * share:.1f}' for share in coverage.values())} |", flush=True)


if __name__ == "__main__":
    main()
