"""`fairops alternatives` with ten candidate scores against one `fairops audit`, as whole processes on one file."""

import argparse
import resource
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import FAIROPS, header, row, simulated, timed

CANDIDATES = [f"candidate_{number}" for number in range(10)]
RUNS = 3
CONFIG = """
name = "benchmark"
[scores]
source = "rows.parquet"
{id}
score = "score"
decision = "decision"
groups = ["group"]
[outcomes]
label = "label"
observed_for = "everyone"
"""


def write_rows(path: Path, rows: int) -> None:
    """Simulated people with the decisions in use, and candidates that are ever noisier copies of their score."""
    random = np.random.default_rng(1)
    people = simulated(rows).with_columns(decision=(pl.col("score") > 0.5).cast(pl.Int8))
    logit = np.log(people["score"] / (1 - people["score"])).to_numpy()
    for number, name in enumerate(CANDIDATES, start=1):
        noisy = logit + random.normal(scale=number / 10, size=rows)
        people = people.with_columns(pl.Series(name, 1 / (1 + np.exp(-noisy))))
    people.write_parquet(path)


def get_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--no-id", action="store_true", help="Leave scores.id out of the configuration.")
    options = parser.parse_args()
    commands = {"audit": [], "alternatives": [f"--score={name}" for name in CANDIDATES]}
    seconds = {}
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_rows(folder / "rows.parquet", options.rows)
        (folder / "fairops.toml").write_text(CONFIG.format(id="" if options.no_id else 'id = "id"'))
        header(f"{options.rows:,} rows", "seconds", "CPU seconds", "GB")
        for name, flags in commands.items():
            before = get_cpu_seconds()
            timing = timed([*FAIROPS, name, *flags, "--json"], folder, runs=RUNS)
            seconds[name] = timing.seconds
            row(name, f"{timing.seconds:.2f}", f"{(get_cpu_seconds() - before) / RUNS:.2f}", f"{timing.gigabytes:.2f}")
    print(
        f"\nTen candidates take {seconds['alternatives'] / seconds['audit']:.1f} times one audit. The goal is under 3."
    )


if __name__ == "__main__":
    main()
