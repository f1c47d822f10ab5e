"""One night of a Delta or Iceberg table of 365 dates, against the same night as one Parquet file."""

import datetime as dt
import shutil
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import polars as pl
from deltalake import write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

from benchmarks.cases import configure
from benchmarks.harness import FAIROPS, header, row, simulated, timed
from fairops import Project

DAYS = [dt.date(2025, 1, 1) + dt.timedelta(number) for number in range(365)]
USUAL_NIGHT = 20_000
IMPORTS = {
    "Parquet": "",
    "Delta": ", deltalake",
    "Iceberg": ", pyiceberg.table, pyiceberg.io.pyarrow, pyiceberg.catalog",
}
ROUNDS = 7


class Sources:
    """The same nights in each format, a commit for each, and partitioned by date."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "files").mkdir()
        catalog = SqlCatalog("default", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
        catalog.create_namespace("risk")
        self.iceberg = catalog.create_table("risk.scores", self._night(DAYS[0], 1).to_arrow().schema)
        with self.iceberg.update_spec() as update:
            update.add_identity("day")
        self.paths = {"Parquet": "files/{date}.parquet", "Delta": "delta", "Iceberg": "risk/scores"}

    def add(self, day: dt.date, rows: int) -> None:
        night = self._night(day, rows)
        night.write_parquet(self.folder / f"files/{day}.parquet", compression="snappy")
        write_deltalake(self.folder / "delta", night.to_arrow(), mode="append", partition_by=["day"])
        self.iceberg.append(night.to_arrow())

    def _night(self, day: dt.date, rows: int) -> pl.DataFrame:
        people = simulated(rows, seed=day.toordinal(), first_id=day.toordinal() * 10**8)
        return people.with_columns(pl.col("label").cast(pl.Int32), day=day)


def seconds_to_apply(folder: Path, day: dt.date) -> float:
    def restore() -> None:
        shutil.rmtree(folder / "store", ignore_errors=True)
        shutil.copytree(folder / "before", folder / "store")

    return timed([*FAIROPS, "apply", "--date", day, "--json"], folder, before=restore).seconds


def seconds_to_import(name: str, folder: Path) -> float:
    return timed(
        [sys.executable, "-c", f"import polars, duckdb, pydantic{IMPORTS[name]}; print('done')"], folder
    ).seconds


if __name__ == "__main__":
    sizes = dict(zip(DAYS[-3:], (USUAL_NIGHT, 10**6, 10**7), strict=True))
    with TemporaryDirectory() as scratch:
        sources = Sources(top := Path(scratch))
        for each in DAYS:
            sources.add(each, sizes.get(each, USUAL_NIGHT))
        for name, path in sources.paths.items():
            (top / name).mkdir()
            configure(top / name, f'source = "{top / path}"\ndate = "day"')
            project = Project(top / name / "fairops.toml")
            project.promote(project.fit(last=DAYS[9])["version"])
            # With earlier nights published, apply also looks for their late rows.
            project.apply(first=DAYS[-11], last=DAYS[-4])
            (top / name / "store").rename(top / name / "before")
        rounds = [{name: seconds_to_import(name, top) for name in IMPORTS} for _ in range(ROUNDS)]
        imports = {name: median(each[name] - each["Parquet"] for each in rounds) for name in IMPORTS}
        header("rows in the night", "Parquet, s", *(f"{n}: {c}" for n in ("Delta", "Iceberg") for c in ("s", "goal")))
        for day, rows in sizes.items():
            rounds = [{name: seconds_to_apply(top / name, day) for name in IMPORTS} for _ in range(ROUNDS)]
            taken = {name: median(each[name] for each in rounds) for name in IMPORTS}
            cells = [(taken[name], 1.5 * taken["Parquet"] + imports[name]) for name in ("Delta", "Iceberg")]
            row(f"{rows:,}", f"{taken['Parquet']:.2f}", *(f"{value:.2f}" for pair in cells for value in pair))
        print(f"\nImports: deltalake {imports['Delta']:.2f} s, pyiceberg {imports['Iceberg']:.2f} s.")
