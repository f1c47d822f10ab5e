"""A shadow night against the live one."""

import polars as pl

from fairops.jobs.context import Context
from fairops.results.nights import AgainstLive, ShadowCounts, ShadowGroup
from fairops.sqltext import query
from fairops.store.entries import Published


def compare_with_live(context: Context, shadow: Published) -> AgainstLive | None:
    """Return who would gain and lose under the shadow, by group. None if its date has no live decisions."""
    live = context.store.state.live.get(shadow.date)
    if live is None:
        return None
    mine, theirs = (context.recorded([entry], shadow.columns) for entry in (shadow, live))
    groups = ", ".join(f"shadow.{name}" for name in mine.group_columns)
    found = context.engine.query(query("decide/shadow", shadow=mine.sql, live=theirs.sql, groups=groups))
    by_group: list[ShadowGroup] = []
    for row in found.sort(mine.group_columns).iter_slices(1):
        values = row.select(mine.group_columns).row(0)
        group = {name: value or None for name, value in zip(shadow.columns, values, strict=True)}
        by_group.append({"group": group, **_add_up(row)})
    return {"live_version": live.version, **_add_up(found), "groups": by_group}


def _add_up(counts: pl.DataFrame) -> ShadowCounts:
    return {
        "compared": int(counts["compared"].sum()),
        "same": int(counts["same"].sum()),
        "gain": int(counts["gain"].sum()),
        "lose": int(counts["lose"].sum()),
        "held_by_either": int(counts["held_by_either"].sum()),
    }
