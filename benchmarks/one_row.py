"""The time of `decide_one`, on rows of which a coin decides some. Its decisions are checked against `decide`."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import fairops
from benchmarks.harness import header, row, simulated

CONFIG = """
name = "benchmark"
scores = { source = "history.parquet", id = "id", score = "score", groups = ["group"] }
outcomes = { label = "label", observed_for = "everyone" }
"""


def main() -> None:
    with TemporaryDirectory() as scratch:
        simulated(100_000).write_parquet(Path(scratch, "history.parquet"))
        (config := Path(scratch, "fairops.toml")).write_text(CONFIG)
        project = fairops.Project(config)
        project.promote(project.fit()["version"])
        predictor = project.predictor()
    night = simulated(100_000, seed=1).drop("label")
    answers, nanoseconds = [], []
    for values in night.iter_rows(named=True):
        start = time.perf_counter_ns()
        answer = predictor.decide_one(**values)
        nanoseconds.append(time.perf_counter_ns() - start)
        answers.append(answer.decision)
    if answers != predictor.decide(night)["decision"].to_list():
        raise SystemExit("decide_one and decide disagree.")
    header("calls", "median, µs", "99th percentile, µs")
    row(f"{len(night):,}", *(f"{each / 1000:.1f}" for each in np.percentile(nanoseconds, [50, 99])))


if __name__ == "__main__":
    main()
