"""An audit with six probabilities against an ordinary audit of the same people, as whole processes on one file."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness import FAIROPS, header, row, timed
from benchmarks.proxy_world import World

WORLD = World(6, 70_000)
RUNS = 3
_PART = 1_000_000
CONFIG = """
name = "benchmark"
[scores]
source = "rows.parquet"
id = "id"
score = "score"
decision = "accepted"
groups = ["{column}"]
[outcomes]
label = "label"
observed_for = "everyone"
"""


def write_rows(folder: Path, rows: int) -> None:
    for start in range(0, rows, _PART):
        WORLD.draw(min(_PART, rows - start), start, first_id=start).write_parquet(folder / f"part-{start}")
    pl.scan_parquet(list(folder.glob("part-*"))).sink_parquet(folder / "rows.parquet", compression="snappy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    columns = ", ".join(f'{name} = "{column}"' for name, column in WORLD.probabilities["race"].items())
    estimated = f'[groups]\nplace = "tract"\nprobabilities = {{ race = {{ {columns} }} }}\n'
    configs = {"ordinary": CONFIG.format(column="truth"), "six probabilities": CONFIG.format(column="race") + estimated}
    seconds = []
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_rows(folder, rows)
        header(f"{rows:,} rows", "seconds", "GB")
        for name, config in configs.items():
            (folder / "fairops.toml").write_text(config)
            timing = timed([*FAIROPS, "audit", "--json"], folder, runs=RUNS)
            seconds.append(timing.seconds)
            row(name, f"{timing.seconds:.2f}", f"{timing.gigabytes:.2f}")
    print(f"\nSix probabilities take {seconds[1] / seconds[0]:.1f} times an ordinary audit. The goal is at most 3.")


if __name__ == "__main__":
    main()
