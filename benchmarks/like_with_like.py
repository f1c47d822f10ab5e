"""The audit's comparisons within segments and under controls: how often their tests are wrong, and how fast they are.

`levels` audits samples in which no group is treated differently. `speed` times whole processes against statsmodels.
"""

import argparse
import datetime as dt
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.harness import FAIROPS, header, row, timed
from fairops import Project

GROUPS = list("ABCDEF")
CONFIG = """
name = "benchmark"
[scores]
source = "rows.parquet"
decision = "decision"
groups = ["group"]
"""


@dataclass(frozen=True)
class Case:
    people: int = 3000
    requisitions: int = 4  # in each of three offices
    log_odds: float = 0.0
    weighted: bool = False
    recurring: bool = False


CASES = {
    "plain": Case(),
    "sampling weights": Case(weighted=True),
    "1 to 20 rows a person": Case(recurring=True),
    "both": Case(weighted=True, recurring=True),
    "requisitions of 5 people": Case(requisitions=200),
    "those, with weights and recurring people": Case(requisitions=200, weighted=True, recurring=True),
    "groups of 30": Case(people=300),
    "5% accepted": Case(log_odds=-3.3),
}


def draw(case: Case, random: np.random.Generator) -> pl.DataFrame:
    """Groups apply at different offices, and offices differ in their decisions and prices, but groups do not."""
    people = case.people
    group = random.choice(len(GROUPS), people, p=[0.5, *[0.1] * 5])
    office = random.binomial(2, np.where(group == 0, 0.35, 0.6))
    income = random.normal(size=people)
    decision = random.random(people) < expit(case.log_odds + 0.7 * (1 - office) + 0.6 * income)
    frame = pl.DataFrame(
        {
            "id": np.arange(people),
            "group": np.array(GROUPS)[group],
            "office": np.array(["north", "south", "west"])[office],
            "requisition": office * case.requisitions + random.integers(0, case.requisitions, people),
            "income": income,
            "decision": decision,
            "price": 5 + office - 0.5 * income + random.normal(size=people) * (1 + 0.2 * group),
            "limit": random.lognormal(9, 0.5, people),
            "weight": random.lognormal(0, 0.7, people) * np.where(decision, 1, 2),
            "nights": random.integers(1, 21, people) if case.recurring else np.ones(people, int),
        }
    )
    rows = frame.with_columns(night=pl.int_ranges("nights")).explode("night")
    return rows.with_columns(day=pl.lit(dt.date(2025, 1, 1)) + pl.duration(days="night"))


def find_errors(case: Case, samples: int, seed: int) -> dict[str, list[bool]]:
    """For each test, whether each of its p-values was under 5%."""
    random, wrong = np.random.default_rng(seed), defaultdict(list)
    settings = 'id = "id"\ndate = "day"\n' + ('weight = "weight"\n' if case.weighted else "")
    for _ in range(samples):
        with TemporaryDirectory() as scratch:
            draw(case, random).write_parquet(Path(scratch, "rows.parquet"))
            Path(scratch, "fairops.toml").write_text(CONFIG + settings)
            audit = Project(Path(scratch, "fairops.toml")).audit(
                by=["requisition"], controls=["office", "income"], amounts=["price", "limit"], reference={"group": "A"}
            )
        for each in audit["tables"][0]["rows"][1:]:
            p_values = {
                "stratified": each["stratified"]["p_value"],
                "homogeneity": each["stratified"]["homogeneity_p_value"],
                "adjusted": each["adjusted"]["p_value"],
                "an amount": each["amounts"]["limit"]["p_value"],
                "an adjusted amount": each["amounts"]["price"]["adjusted_p_value"],
            }
            for test, p_value in p_values.items():
                wrong[test] += [] if p_value is None else [p_value < 0.05]
    return wrong


def measure_levels(samples: int) -> None:
    for index, (name, case) in enumerate(CASES.items()):
        wrong = find_errors(case, samples, seed=index)
        if index == 0:
            header("sample", *wrong)
        row(name, *(f"{np.mean(each):.1%}" if len(each) >= samples else "not given" for each in wrong.values()))


CONTROLS = ["income", "debt", "score", "purpose", "office"]
PEER = """
import json
import pandas as pd
import statsmodels.formula.api as smf

rows = pd.read_parquet("rows.parquet")
fit = smf.logit("decision ~ group + income + debt + score + purpose + office", rows).fit(disp=0)
print(json.dumps({name[-2]: [fit.params[name], fit.bse[name]] for name in fit.params.index if "group" in name}))
"""


def simulate_applications(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    group = random.choice(4, rows, p=[0.6, 0.2, 0.14, 0.06])
    income, debt = random.lognormal(11 - 0.1 * group, 0.6), random.beta(3, 5, rows)
    score, purpose, office = (
        random.normal(700 - 8 * group, 50),
        random.integers(0, 3, rows),
        random.integers(0, 6, rows),
    )
    log_odds = income / 80_000 - 3 * debt + (score - 680) / 60 + 0.2 * purpose - 0.1 * office - 0.1 * group
    return pl.DataFrame(
        {
            "group": pl.Series(GROUPS).gather(group),
            "income": income,
            "debt": debt,
            "score": score,
            "purpose": pl.Series(["car", "home", "study"]).gather(purpose),
            "office": pl.Series([f"office {number}" for number in range(6)]).gather(office),
            "decision": (random.random(rows) < expit(log_odds)).astype(np.int8),
        }
    )


def measure_speed(rows: int) -> None:
    flags = [part for control in CONTROLS for part in ("--control", control)]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        simulate_applications(rows).write_parquet(folder / "rows.parquet")
        (folder / "fairops.toml").write_text(CONFIG)
        ours = timed([*FAIROPS, "audit", "--json", "--reference", "group=A", *flags], folder, runs=3)
        header(f"five controls on {rows:,} rows", "seconds", "GB")
        row("fairops", f"{ours.seconds:.2f}", f"{ours.gigabytes:.2f}")
        theirs = timed([sys.executable, "-c", PEER], folder)
        row("statsmodels", f"{theirs.seconds:.2f}", f"{theirs.gigabytes:.2f}")
    distances = []
    for each in ours.printed["tables"][0]["rows"][1:]:
        coefficient, error = theirs.printed[each["group"]["group"]]
        distances.append(abs(np.log(each["adjusted"]["odds_ratio"]) - coefficient) / error)
    print(f"\nThe odds ratios differ by at most {max(distances):.3f} standard errors.")
    print(f"fairops is {theirs.seconds / ours.seconds:.1f} times as fast.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["levels", "speed"])
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    if arguments.part == "levels":
        measure_levels(arguments.samples)
    else:
        measure_speed(arguments.rows)


if __name__ == "__main__":
    main()
