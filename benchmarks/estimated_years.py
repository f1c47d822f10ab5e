"""A quiet year of monitoring with estimated groups, and then how soon a shift in one group is found.

python -m benchmarks.estimated_years [SEEDS]
"""

import datetime as dt
import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import header, row
from benchmarks.proxy_world import World
from fairops import Project

START = dt.date(2024, 1, 1)
REFERENCE_NIGHTS, QUIET_NIGHTS, SHIFTED_NIGHTS = 91, 365, 28
SHIFT = {"Birch": -0.5}


@dataclass(frozen=True)
class Year:
    world: World
    rows: int  # a night
    day_effect: float = 0.0  # the standard deviation of a night's effect on everyone's score
    published: bool = False  # decided by a group-blind version, and otherwise elsewhere
    reporting: float = 0.0


YEARS = {
    "3 groups, 50 places, 5,000 a night": Year(World(3, 50), 5_000),
    "6 groups, 70,000 places, 20,000 a night, day effects": Year(World(6, 70_000), 20_000, day_effect=0.03),
    "4 groups, 2,000 places, 200 a night": Year(World(4, 2_000), 200),
    "6 groups, 70,000 places, 1,000 a night": Year(World(6, 70_000), 1_000),
    "4 groups, 70,000 places, 5,000 a night, published": Year(World(4, 70_000), 5_000, published=True),
    "4 groups, 2,000 places, 2,000 a night, 10% report": Year(World(4, 2_000), 2_000, reporting=0.1),
}


def get_date(night: int) -> dt.date:
    return START + dt.timedelta(night)


def draw_night(year: Year, night: int) -> pl.DataFrame:
    world, random = year.world, np.random.default_rng([year.world.seed, night + REFERENCE_NIGHTS])
    of_day = year.day_effect * random.normal()
    shift = {name: of_day + (SHIFT.get(name, 0.0) if night >= QUIET_NIGHTS else 0.0) for name in world.names}
    people = world.draw(year.rows, night + REFERENCE_NIGHTS, shift, first_id=(night + REFERENCE_NIGHTS) * year.rows)
    told = pl.when(pl.Series(random.random(year.rows) < year.reporting)).then("truth")
    return people.with_columns(day=get_date(night), told=told)


def set_up(folder: Path, year: Year) -> Project:
    nights = range(-REFERENCE_NIGHTS, QUIET_NIGHTS + SHIFTED_NIGHTS)
    pl.concat(draw_night(year, night) for night in nights).write_parquet(folder / "rows.parquet")
    columns = ", ".join(f"{name} = {json.dumps(own)}" for name, own in year.world.probabilities["race"].items())
    lines = [
        'name = "benchmark"',
        'outcomes = { label = "label", observed_for = "everyone" }',
        'fit = { group_blind = true, criterion = "max_profit" }',
        f"monitor = {{ reference_from = {get_date(-REFERENCE_NIGHTS)}, reference_to = {get_date(-1)} }}",
        '[scores]\nsource = "rows.parquet"\nid = "id"\ndate = "day"\nscore = "score"\ngroups = ["race"]',
        "" if year.published else 'decision = "accepted"',
        f'[groups]\nplace = "tract"\nprobabilities = {{ race = {{ {columns} }} }}',
        'reported = { race = "told" }' if year.reporting else "",
    ]
    (folder / "fairops.toml").write_text("\n".join(lines))
    project = Project(folder / "fairops.toml")
    if year.published:
        project.fit(last=get_date(-1))
        project.promote(1, reason="benchmark")
        project.apply(first=get_date(0), last=get_date(nights[-1]))
    return project


def run_year(year: Year) -> tuple[int, int | None]:
    """Return the quiet nights with an alert, and the first shifted night on which the shifted group has one."""
    with TemporaryDirectory() as scratch:
        project = set_up(Path(scratch), year)
        nights = project.monitor(first=get_date(0), last=get_date(QUIET_NIGHTS + SHIFTED_NIGHTS - 1))["nights"]
    alerts = [[check for check in night["checks"] if check["verdict"] == "alert"] for night in nights]
    found = [any(check["group"] == {"race": "Birch"} for check in own) for own in alerts[QUIET_NIGHTS:]]
    return sum(map(bool, alerts[:QUIET_NIGHTS])), found.index(True) + 1 if any(found) else None


def main() -> None:
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
    header("world", "quiet nights with an alert", "night on which a shift is found")
    for name, year in YEARS.items():
        quiet, found = zip(
            *(run_year(replace(year, world=replace(year.world, seed=seed))) for seed in seeds), strict=True
        )
        row(name, ", ".join(map(str, quiet)), ", ".join(str(each or "none") for each in found))


if __name__ == "__main__":
    main()
