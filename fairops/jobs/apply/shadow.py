"""A shadow night against the live one."""

from fairops.jobs.context import Context
from fairops.sqltext import query
from fairops.store.entries import Published
from fairops.values import Result


def against_live(context: Context, shadow: Published) -> Result | None:
    """Who would gain and lose, by group. None if the date has no live decisions."""
    live = context.store.log.state().live.get(shadow.date)
    if live is None:
        return None
    mine, theirs = (context.recorded([entry], shadow.columns) for entry in (shadow, live))
    groups = ", ".join(f"shadow.{name}" for name in mine.group_columns)
    found = context.engine.query(query("decide/shadow", shadow=mine.sql, live=theirs.sql, groups=groups))
    measures = [name for name in found.columns if name not in mine.group_columns]
    return {
        "live_version": live.version,
        **{name: int(found[name].sum()) for name in measures},
        "groups": [
            {"group": {name: row[f"g{i}"] or None for i, name in enumerate(shadow.columns)}}
            | {name: row[name] for name in measures}
            for row in found.sort(mine.group_columns).iter_rows(named=True)
        ],
    }
