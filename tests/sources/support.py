"""One table, and what fairops makes of it."""

import datetime as dt
import shutil

import polars as pl

from tests.support import decisions, people, shared

NIGHT = dt.date(2025, 3, 4)
FRAME = pl.concat([people(150, on=dt.date(2025, 2, 20)), people(50, seed=1, on=NIGHT, first_id=150)]).with_columns(
    pl.col("score").round(4), pl.col("group").replace("Cedar", "Zoë")
)


def result(site):
    version = site.ok("fit")
    site.ok("promote", version["version"])
    return version["counts_digest"], decisions(site.ok("apply", "--date", NIGHT)["batches"][0])


def copy_of_input(site, name):
    """One of the shared folders that show a fault, with its own configuration."""
    shutil.copytree(shared(f"../inputs/{name}"), site.folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    site.folder.chmod(0o755)
    return site.read_settings()
