"""The case study of Hardt, Price and Srebro (2016), from the Federal Reserve's tables. README.md says where they are.

Usage: python case_study.py TABLES [PROJECT]
"""

import argparse
import shutil
import sys
from pathlib import Path

import polars as pl

from fairops import FairopsError, Project, Refused
from fairops.criteria import CriterionName
from fairops.results.versions import FitResult

CONFIG = Path(__file__).with_name("fairops.toml")
RACES = {"Non- Hispanic white": "White", "Black": "Black", "Hispanic": "Hispanic", "Asian": "Asian"}

# Each rule's criterion, whether it is the same for every race, and the share of the maximum profit in the paper.
RULES: dict[str, tuple[CriterionName, bool, float]] = {
    "max profit": ("max_profit", False, 1.0),
    "race blind": ("max_profit", True, 0.993),
    "equal opportunity": ("equal_opportunity", False, 0.928),
    "equalized odds": ("equalized_odds", False, 0.802),
    "demographic parity": ("demographic_parity", False, 0.698),
}


def read_table(path: Path, value: str, index: list[str]) -> pl.DataFrame:
    """A table with a column for each race, as one row for each race."""
    try:
        table = pl.read_csv(path, infer_schema=False, glob=False).select(*index, *RACES).cast(pl.Float64)
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0]
        raise Refused("bad_table", f"{path} cannot be read: {cause}", "README.md says where to get it.") from None
    return table.rename(RACES).unpivot(index=index, variable_name="race", value_name=value)


def weighted_rows(tables: Path) -> pl.DataFrame:
    """People by race, score and outcome. The tables give cumulative shares and default rates, in percent."""
    shares = read_table(tables / "transrisk_cdf_by_race_ssa.csv", "at_or_below", ["Score"])
    defaults = read_table(tables / "transrisk_performance_by_race_ssa.csv", "defaulted", ["Score"])
    totals = read_table(tables / "totals.csv", "total", [])
    levels = shares.join(defaults, on=["race", "Score"]).join(totals, on="race").sort("race", "Score")
    share = pl.col("at_or_below") - pl.col("at_or_below").shift(fill_value=0).over("race")
    people, default_rate = pl.col("total") * share / 100, pl.col("defaulted") / 100
    return pl.concat(
        levels.select("race", score="Score", repaid=repaid, weight=people * rate)
        for repaid, rate in ((0, default_rate), (1, 1 - default_rate))
    ).filter(pl.col("weight") > 0)


def make_project(rows: pl.DataFrame, folder: Path) -> Project:
    config = folder / "fairops.toml"
    if folder.exists() and any(folder.iterdir()) and not (config.exists() and config.read_text() == CONFIG.read_text()):
        raise Refused("not_empty", f"{folder} holds something else.", "Name a new folder as the second argument.")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(CONFIG, config)
    rows.write_parquet(folder / "people.parquet")
    return Project(config)


def profit(version: FitResult, rows: pl.DataFrame) -> float:
    """What lending to every repayer and no defaulter would earn, less the rule's loss."""
    repayers = float(rows.filter(repaid=1)["weight"].sum())
    best = version["settings"]["false_negative_cost"] * repayers
    return best - version["expected_loss"] * float(rows["weight"].sum())


def run(tables: Path, folder: Path) -> None:
    rows = weighted_rows(tables)
    project = make_project(rows, folder)
    versions = {
        rule: project.fit(criterion=criterion, group_blind=blind) for rule, (criterion, blind, _) in RULES.items()
    }
    maximum = profit(versions["max profit"], rows)
    print(f"{rows['weight'].sum():,.0f} people. The maximum profit is {maximum:,.2f}.\n")
    print(f"{'rule':20}{'version':>8}{'of maximum':>12}{'paper':>8}")
    for rule, version in versions.items():
        print(f"{rule:20}{version['version']:8}{profit(version, rows) / maximum:12.3%}{RULES[rule][2]:8.1%}")
    print(f"\nFor a rule's thresholds: fairops show VERSION --config {folder / 'fairops.toml'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Reproduce the paper's case study.")
    parser.add_argument("tables", type=Path, help="The folder that holds the three CSV files.")
    parser.add_argument("project", type=Path, nargs="?", default=Path("fico-study"), help="Where to build it.")
    arguments = parser.parse_args()
    try:
        run(arguments.tables, arguments.project)
    except FairopsError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
