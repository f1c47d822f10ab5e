"""`fairops.audit` against fairlearn's MetricFrame, and `fit` and `decide`, on tables in memory.

Both sides get the same pandas table, in a process that has made its imports and one earlier call. Both give each
group's count, selection rate, TPR, FPR and precision, and the gaps, as pandas tables. fairops also gives intervals,
impact ratios, tests and findings, and with a score, AUC and calibration too. Neither draws anything.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd
import polars as pl

import fairops
from benchmarks.audit import refuse_other_rates
from benchmarks.harness import header, peer_python, row, simulated

LIBRARIES = {"polars": pl.DataFrame, "pandas": pl.DataFrame.to_pandas, "Arrow": pl.DataFrame.to_arrow}
PEER = """
import json, statistics, sys, time
import pandas as pd
from fairlearn.metrics import MetricFrame, count, false_positive_rate, selection_rate, true_positive_rate
from sklearn.metrics import precision_score

metrics = {
    "count": count,
    "selection_rate": selection_rate,
    "tpr": true_positive_rate,
    "fpr": false_positive_rate,
    "precision": precision_score,
}

def audit(rows):
    start = time.perf_counter()
    frame = MetricFrame(metrics=metrics, y_true=rows.label, y_pred=rows.decision, sensitive_features=rows.group)
    rates, _ = frame.by_group, frame.difference()
    return time.perf_counter() - start, rates

rows = pd.read_parquet(sys.argv[1])
audit(rows.head(1000))
runs = [audit(rows) for _ in range(int(sys.argv[2]))]
print(json.dumps([statistics.median(seconds for seconds, _ in runs), runs[0][1].to_dict("index")]))
"""


def time_calls(call: Callable[[], object], runs: int) -> float:
    """Return the median seconds of some calls."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def audit(table: pd.DataFrame, score: str | None = None) -> tuple[object, ...]:
    report = fairops.audit(table, groups="group", decision="decision", label="label", score=score)
    return report, report.rates, report.gaps  # the tables are built on first use


def compare_audits(sizes: list[int], python: Path) -> None:
    header("rows", "MetricFrame, s", "fairops, s", "times as fast", "fairops with a score, s", "times as fast")
    for rows in sizes:
        runs = 31 if rows <= 10_000 else 3
        with TemporaryDirectory() as scratch:
            path = Path(scratch, "rows.parquet")
            simulated(rows).with_columns(decision=(pl.col("score") > 0.5).cast(pl.Int8)).write_parquet(path)
            printed = subprocess.run([python, "-c", PEER, path, str(runs)], stdout=subprocess.PIPE, check=True).stdout
            table = pd.read_parquet(path)
        theirs, their_rates = json.loads(printed)
        audit(table.head(1000), "score")
        plain, scored = (time_calls(partial(audit, table, score), runs) for score in (None, "score"))
        refuse_other_rates(audit(table)[0].describe(), their_rates)
        row(
            f"{rows:,}",
            f"{theirs:.3f}",
            f"{plain:.3f}",
            f"{theirs / plain:.1f}",
            f"{scored:.3f}",
            f"{theirs / scored:.1f}",
        )
    print("\nThe rates agree.")


def time_fit_and_decide(table: object) -> tuple[float, float]:
    start = time.perf_counter()
    predictor = fairops.fit(table, score="score", label="label", groups="group")
    fitted = time.perf_counter()
    predictor.decide(table, id="id", salt="benchmark")
    return fitted - start, time.perf_counter() - fitted


def time_fits(sizes: list[int]) -> None:
    for convert in LIBRARIES.values():
        time_fit_and_decide(convert(simulated(1000)))
    header("rows", *(f"{name}: {step}, s" for name in LIBRARIES for step in ("fit", "decide")))
    for rows in sizes:
        frame = simulated(rows)
        times = [each for convert in LIBRARIES.values() for each in time_fit_and_decide(convert(frame))]
        row(f"{rows:,}", *(f"{each:.2f}" for each in times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["audit", "fit"])
    parser.add_argument("--rows", type=int, nargs="+")
    parser.add_argument("--python", type=Path, help="one that has fairlearn; by default it is installed under .peers/")
    arguments = parser.parse_args()
    if arguments.only != "fit":
        compare_audits(arguments.rows or [1000, 10**6], arguments.python or peer_python("fairlearn"))
    if arguments.only != "audit":
        time_fits(arguments.rows or [1000, 10**6, 10**7])


if __name__ == "__main__":
    main()
