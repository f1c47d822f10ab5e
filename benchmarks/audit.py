"""`fairops audit` against fairlearn's MetricFrame, as whole processes on the same Parquet file.

    python -m benchmarks.audit --peer-python PATH

PATH is a Python that has fairlearn and pyarrow. fairlearn computes five rates by group and their gaps.
fairops computes the same, and also intervals, AUC, calibration, the criteria, the report and the folder.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

RATES = ("count", "selection_rate", "tpr", "fpr", "precision")
CONFIG = """
name = "benchmark"
[scores]
source = "rows.parquet"
score = "score"
decision = "decision"
groups = ["group"]
[outcomes]
label = "label"
observed_for = "everyone"
"""
PEER = """
import pandas as pd
from fairlearn.metrics import MetricFrame, count, false_positive_rate, selection_rate, true_positive_rate
from sklearn.metrics import precision_score

rows = pd.read_parquet("rows.parquet", columns=["group", "label", "decision"])
metrics = {
    "count": count,
    "selection_rate": selection_rate,
    "tpr": true_positive_rate,
    "fpr": false_positive_rate,
    "precision": precision_score,
}
frame = MetricFrame(metrics=metrics, y_true=rows["label"], y_pred=rows["decision"], sensitive_features=rows["group"])
frame.difference()
print(frame.by_group.to_json(orient="index", double_precision=15))
"""


def write_rows(folder: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    group = random.choice(4, rows, p=[0.55, 0.25, 0.15, 0.05])
    label = random.random(rows) < 0.7 - 0.08 * group
    score = 1 / (1 + np.exp(0.2 * group - random.normal(size=rows) - (label - 0.5) * (2 - 0.2 * group)))
    names = pl.Series(["Alder", "Birch", "Cedar", "Dogwood"]).gather(group)
    columns = {
        "group": names,
        "score": score,
        "label": label.astype(np.int8),
        "decision": (score > 0.5).astype(np.int8),
    }
    pl.DataFrame(columns).write_parquet(folder / "rows.parquet")
    (folder / "fairops.toml").write_text(CONFIG)


def timed(command: list[str], folder: Path) -> tuple[float, float, dict]:
    """Seconds by the clock, seconds of processor, and what the process printed."""
    before, start = os.times(), time.perf_counter()
    printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    seconds, after = time.perf_counter() - start, os.times()
    processor = after.children_user + after.children_system - before.children_user - before.children_system
    return seconds, processor, json.loads(printed)


def refuse_other_rates(ours: dict, theirs: dict) -> None:
    for row in ours["tables"][0]["rows"]:
        for rate in RATES:
            if not math.isclose(row[rate], peer := theirs[row["group"]["group"]][rate], rel_tol=1e-9):
                sys.exit(f"The {rate} of {row['group']} is {row[rate]} here and {peer} in fairlearn.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer-python", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3, help="of each; the median is shown")
    arguments = parser.parse_args()
    commands = {
        "fairops": [sys.executable, "-m", "fairops", "audit", "--json"],
        "fairlearn": [str(arguments.peer_python.absolute()), "-c", PEER],
    }
    seconds, results = {}, {}
    with TemporaryDirectory() as scratch:
        write_rows(Path(scratch), arguments.rows)
        for name, command in commands.items():
            clock, processor, printed = zip(
                *(timed(command, Path(scratch)) for _ in range(arguments.runs)), strict=True
            )
            seconds[name], results[name] = median(clock), printed[0]
            print(f"{name:10} {seconds[name]:7.2f} s  ({median(processor):.2f} s of processor)")
        refuse_other_rates(results["fairops"], results["fairlearn"])
        page = Path(results["fairops"]["report"]).stat().st_size
    print(f"The rates agree on {arguments.rows:,} rows, and the report is {page / 1000:,.0f} kB.")
    print(f"fairops is {seconds['fairlearn'] / seconds['fairops']:.1f} times as fast.")


if __name__ == "__main__":
    main()
