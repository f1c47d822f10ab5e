"""`fairops audit` against fairlearn's MetricFrame, as whole processes on the same Parquet file.

fairlearn computes five rates by group and their gaps. fairops computes the same, and also intervals, AUC,
calibration, the criteria, the report and the folder.
"""

import argparse
import math
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness import FAIROPS, header, peer_python, row, simulated, timed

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


def refuse_other_rates(ours: dict, theirs: dict) -> None:
    for found in ours["tables"][0]["rows"]:
        for rate in RATES:
            if not math.isclose(found[rate], peer := theirs[found["group"]["group"]][rate], rel_tol=1e-9):
                sys.exit(f"The {rate} of {found['group']} is {found[rate]} here and {peer} in fairlearn.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        decision = (pl.col("score") > 0.5).cast(pl.Int8)
        simulated(rows).with_columns(decision=decision).write_parquet(folder / "rows.parquet")
        (folder / "fairops.toml").write_text(CONFIG)
        ours = timed([*FAIROPS, "audit", "--json"], folder, runs=3)
        theirs = timed([peer_python("fairlearn"), "-c", PEER], folder)
    refuse_other_rates(ours.printed, theirs.printed)
    header(f"audit of {rows:,} rows", "seconds", "GB")
    for name, timing in (("fairops", ours), ("fairlearn", theirs)):
        row(name, f"{timing.seconds:.2f}", f"{timing.gigabytes:.2f}")
    print(f"\nThe rates agree, and fairops is {theirs.seconds / ours.seconds:.0f} times as fast.")


if __name__ == "__main__":
    main()
