"""Running nights and picking out their checks."""

import polars as pl

from tests.support import day

DRIFT = {"shift": {"Cedar": 0.8}}


def over_weeks(frame):
    """The same people, spread over the twelve weeks before the first night."""
    return frame.with_columns(day=pl.lit(day(-84)) + pl.duration(days=pl.int_range(pl.len()) % 84))


def run_night(site, offset, rows=3000, change=None, **how):
    frame = site.night(offset, rows, **how)
    if change:
        site.write(f"scores/{day(offset)}.parquet", change(frame))
    site.apply(offset)
    return monitor(site, offset)


def monitor(site, offset, *flags):
    outcome = site.run("monitor", "--date", day(offset), "--json", *flags)
    assert outcome.status in (0, 3), outcome.err
    assert (outcome.status == 3) == outcome.json["alert"]
    return outcome.json


def checks(result, kind=None, verdict=None):
    found = result["nights"][-1]["checks"]
    return [check for check in found if kind in (None, check["kind"]) and verdict in (None, check["verdict"])]


def alerts(result):
    return {(check["kind"], check["group"] and check["group"]["group"]) for check in checks(result, verdict="alert")}


def verdicts(result, kind):
    return {check["verdict"] for check in checks(result, kind)}
