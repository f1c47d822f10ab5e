"""Delivering one night to PostgreSQL, against psql's COPY of the same rows into a bare table of the same columns.

Both are whole processes, against a server on this machine that syncs to disk. psql reads a file that is ready, in CSV
or in PostgreSQL's binary format. fairops reads the store, and checks the record's digest first.
"""

import argparse
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import fairops
from benchmarks.harness import FAIROPS, header, row, simulated, timed, write_simulated
from tests.engines.servers import PostgreSQL

NIGHT = "2025-03-03"
CONFIG = """
name = "benchmark"
scores = { source = "history.parquet", id = "id", score = "score", groups = ["group"] }
batches = { source = "night.parquet" }
outcomes = { label = "label", observed_for = "everyone" }
"""


class SyncingPostgreSQL(PostgreSQL):
    """The tests' server, with PostgreSQL's own default of syncing to disk."""

    def start(self) -> None:
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self._run("pg_ctl", "start", "-D", "data", "-w", "-l", "log", "-o", options)


def publish_night(folder: Path, rows: int, url: str) -> None:
    """Leave a project with one night that has yet to be delivered."""
    simulated(100_000, seed=1).write_parquet(folder / "history.parquet")
    write_simulated(folder / "night.parquet", rows)
    (config := folder / "fairops.toml").write_text(CONFIG)
    project = fairops.Project(config)
    project.promote(project.fit()["version"])
    project.apply(NIGHT)
    config.write_text(f'{CONFIG}deliver = {{ target = "{url}", decisions = "decisions" }}\n')


def measure(folder: Path, server: PostgreSQL, runs: int) -> dict[str, list[float]]:
    """Return the seconds of each way, taken in turns so that a slow minute falls on all of them."""
    psql = ["psql", "--quiet", "--tuples-only", server.url, "--command"]
    deliver = [*FAIROPS, "deliver", "--json"]
    timed(deliver, folder)
    for name in ("csv", "binary"):
        subprocess.run([*psql, f"\\copy decisions TO 'rows.{name}' (FORMAT {name})"], cwd=folder, check=True)

    def copy(name: str) -> float:
        server.sql("DROP TABLE IF EXISTS bare; CREATE TABLE bare (LIKE decisions); CHECKPOINT")
        return timed(
            [*psql, f"\\copy bare FROM 'rows.{name}' (FORMAT {name})", "--command", "SELECT 1"], folder
        ).seconds

    seconds: dict[str, list[float]] = {"COPY, CSV": [], "COPY, binary": [], "deliver": [], "deliver again": []}
    for _ in range(runs):
        seconds["COPY, CSV"].append(copy("csv"))
        seconds["COPY, binary"].append(copy("binary"))
        server.sql("DROP TABLE decisions; CHECKPOINT")
        seconds["deliver"].append(timed(deliver, folder).seconds)
        server.sql("CHECKPOINT")
        seconds["deliver again"].append(timed([*deliver, "--date", NIGHT], folder).seconds)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    server = SyncingPostgreSQL()
    try:
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            publish_night(folder, arguments.rows, server.url)
            seconds = {name: median(each) for name, each in measure(folder, server, arguments.runs).items()}
            if not fairops.Project(folder / "fairops.toml").verify()["ok"]:
                raise SystemExit("The table differs from the store.")
    finally:
        server.close()
    header(f"{arguments.rows:,} rows", "s", "times COPY of CSV", "times binary COPY")
    for name, taken in seconds.items():
        row(name, f"{taken:.1f}", f"{taken / seconds['COPY, CSV']:.2f}", f"{taken / seconds['COPY, binary']:.2f}")


if __name__ == "__main__":
    main()
