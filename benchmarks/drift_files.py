"""Years of real files through fit, apply and monitor with default settings, beside NannyML and Evidently."""

import argparse
import datetime as dt
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.cases import configure
from benchmarks.harness import FAIROPS, HERE, header, peer_python, row, timed
from benchmarks.worlds import FIT_NIGHTS, HELD_ASIDE, WORLDS, World, name_of, shift_for
from fairops import Project

DRIFTING, DRIFT_NIGHTS = name_of(3), 7
Alerts = dict[str, list[str]]  # the dates on which each group alerted


def write(folder: Path, nights: Iterable[tuple[dt.date, pl.DataFrame]]) -> list[str]:
    folder.mkdir(exist_ok=True)
    days = []
    for day, people in nights:
        people.write_parquet(folder / f"{day}.parquet")
        days.append(str(day))
    return days


def write_world(folder: Path, world: World, rows: int, count: int, seed: list[int]) -> list[str]:
    """Write the fit's twelve weeks, `count` ordinary nights, and a week in which the smallest group has drifted."""
    random = np.random.default_rng(seed)
    nights = list(world.nights(rows, random, count + DRIFT_NIGHTS))
    nights[-DRIFT_NIGHTS:] = [night.shifted(-shift_for(0.08)) for night in nights[-DRIFT_NIGHTS:]]
    write(folder / "history", ((night.day, night.people(random)) for night in nights[:FIT_NIGHTS]))
    return write(folder / "scores", ((night.day, night.people(random)) for night in nights[FIT_NIGHTS:]))


def write_flights(folder: Path, score: str) -> list[str]:
    """Write New York's flights of 2013, with odd weeks as the history. The groups are the three airports."""
    subprocess.run([peer_python("flights"), HERE / "peers/flights.py", folder / "flights.parquet"], check=True)
    flights = pl.read_parquet(folder / "flights.parquet").select("id", "group", "day", "label", score=score)
    nights = sorted((day, people.drop("day")) for (day,), people in flights.partition_by("day", as_dict=True).items())
    write(folder / "history", (night for night in nights if night[0].isocalendar().week % 2))
    return write(folder / "scores", (night for night in nights if not night[0].isocalendar().week % 2))


def decided(folder: Path, days: list[str], more: str = "") -> Project:
    """Fit on the history, and decide the nights, which then take its place as the source."""
    configure(folder, 'source = "history/{date}.parquet"')
    project = Project(folder / "fairops.toml")
    project.promote(project.fit()["version"])
    config = folder / "fairops.toml"
    config.write_text(more + config.read_text().replace("history/", "scores/"))
    project = Project(config)
    for day in days:
        project.apply(day)
    return project


def ours(folder: Path, project: Project, days: list[str]) -> Alerts:
    """A night counts if a check alerted or an incident was open, as it does for the exit status."""
    nights = project.monitor(first=days[0], last=days[-1])["nights"]
    alerts = {"any": [night["date"] for night in nights if any(c["verdict"] == "alert" for c in night["checks"])]}
    for incident in pl.read_parquet(folder / "store/monitor/incidents.parquet").iter_rows(named=True):
        while_open = [day for day in days if str(incident["opened"]) <= day < str(incident["resolved"] or "9")]
        alerts.setdefault(DRIFTING if DRIFTING in (incident["group"] or "") else "any", []).extend(while_open)
    return alerts


def peers(folder: Path, peer: str, days: list[str]) -> Alerts:
    return timed([peer_python(peer), HERE / "peers/drift.py", peer, *days], folder).printed


def cell(alerts: Alerts, quiet: list[str], drifting: list[str]) -> str:
    false = {day for days in alerts.values() for day in days if day in quiet}
    found = next((night for night, day in enumerate(drifting, 1) if day in alerts.get(DRIFTING, [])), "not found")
    return f"{len(false)} of {len(quiet)}" + (f"; {found}" if drifting else "")


def compare(name: str, folder: Path, project: Project, quiet: list[str], drifting: list[str], most: dict) -> None:
    cells = [cell(ours(folder, project, quiet + drifting), quiet, drifting)]
    for peer, nights in most.items():
        cells.append(cell(peers(folder, peer, quiet[:nights] + drifting), quiet[:nights], drifting))
    row(name, *cells)


def speed(other: Path) -> None:
    """Time a year as one range, here and in another checkout, each on a store of its own making."""
    header("a year of 20,000-row nights as a range", "seconds", "GB")
    with TemporaryDirectory() as scratch:
        days = write_world(folder := Path(scratch), WORLDS["all of those, with 0.06"], 20_000, 365, [0])[:365]
        for name, checkout in (("this checkout", HERE.parent), (other.name, other)):
            shutil.rmtree(folder / "store", ignore_errors=True)
            fairops, year = ["env", f"PYTHONPATH={checkout}", *FAIROPS], ["--from", days[0], "--to", days[-1]]
            for source, commands in (("history", [["fit"], ["promote", 1]]), ("scores", [["apply", *year]])):
                configure(folder, f'source = "{source}/{{date}}.parquet"')
                for command in commands:
                    timed([*fairops, *command], folder)
            timing = timed([*fairops, "monitor", *year], folder)
            row(name, f"{timing.seconds:.1f}", f"{timing.gigabytes:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=[*WORLDS, "flights"])
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--nannyml-nights", type=int, default=365)
    parser.add_argument("--evidently-nights", type=int, default=7, help="it takes seconds a night")
    parser.add_argument("--speed", type=Path, metavar="CHECKOUT", help="only time a range, beside this other checkout")
    arguments = parser.parse_args()
    if arguments.speed:
        raise SystemExit(speed(arguments.speed))
    most = {"nannyml": arguments.nannyml_nights, "evidently": arguments.evidently_nights}
    most = {peer: nights for peer, nights in most.items() if nights}
    header("ordinary nights that alert; night on which a shift of 0.08 is found", "fairops", *most)
    for index, (name, world) in enumerate((WORLDS | HELD_ASIDE).items()):
        if name in arguments.worlds:
            with TemporaryDirectory() as scratch:
                days = write_world(folder := Path(scratch), world, arguments.rows, arguments.nights, [1, index])
                drifting = days[-DRIFT_NIGHTS:] if world.groups == 4 else []
                compare(name, folder, decided(folder, days), days[:-DRIFT_NIGHTS], drifting, most)
    for score in ("from_weather", "from_departure") if "flights" in arguments.worlds else ():
        with TemporaryDirectory() as scratch:
            days = write_flights(folder := Path(scratch), score)
            project = decided(folder, days, 'timezone = "America/New_York"\n')
            compare(f"flights, scored {score.replace('_', ' ')}", folder, project, days, [], most)
