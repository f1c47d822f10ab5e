"""The `status` job: says what the engineer on call wants to know first. It reads the store alone."""

import datetime as dt

from fairops.core.drift.incidents import Incident
from fairops.jobs.apply.overridden import survey_overrides
from fairops.jobs.context import Context
from fairops.jobs.dates import list_scheduled_dates
from fairops.jobs.deliver.tables import list_kept_tables
from fairops.jobs.versions import find_version_in_force
from fairops.limits import MAX_DATES_IN_RANGE
from fairops.results.monitoring import IncidentInfo, IncidentState, LastNight, StatusResult
from fairops.results.nights import LateRows
from fairops.results.versions import PromotionInfo
from fairops.store.entries import Published
from fairops.store.state import State
from fairops.store.tally import read_tally


def status(context: Context, as_of: dt.date | None = None) -> StatusResult:
    """Return the version in force, the last night, and whatever needs attention.

    A scheduled night is missing once its date has passed.
    """
    config, state = context.config, context.store.state
    today = as_of or config.today()
    last = state.live[max(state.live)] if state.live else None
    missing = []
    if last:
        end = max(today - dt.timedelta(days=1), last.date)
        start = max(min(state.live), end - dt.timedelta(MAX_DATES_IN_RANGE - 1))
        missing = [day for day in list_scheduled_dates(config.batches.schedule, start, end) if day not in state.live]
    upcoming = max(today, state.next_date or today)
    version = find_version_in_force(context, upcoming)
    result: StatusResult = {
        "name": config.name,
        "version": version,
        "notes": context.store.load_version(version).notes if version else [],
        "scheduled_promotions": _list_scheduled_promotions(state, upcoming),
        "last_night": _describe_last_night(context, last) if last else None,
        "missing_nights": [str(day) for day in missing],
        "withdrawn_nights": [str(day) for day in sorted(state.withdrawals)],
        "late_rows": describe_late_rows(state),
        "last_monitored": str(max(state.runs[None])) if state.runs[None] else None,
        "incidents": [describe_incident(incident) for incident in state.open_incidents],
        "undelivered_messages": len(state.queued),
    }
    if config.deliver:
        result["tables"] = [table.describe(state) for table in list_kept_tables(config)]
    return result


def describe_late_rows(state: State) -> list[LateRows]:
    """Return the published dates that must be applied again, as `apply` last found them."""
    return [{"date": str(day), "rows": rows} for day, rows in state.late_rows.items()]


def describe_incident(incident: Incident) -> IncidentInfo:
    """Return an incident and its message, without the bookkeeping by which monitoring decides what is news."""
    return {**incident.dump_as(IncidentState), "message": incident.message}


def _list_scheduled_promotions(state: State, upcoming: dt.date) -> list[PromotionInfo]:
    """Return the promotions that start after the upcoming night, except those that a later one overrides."""
    promotions = []
    for each in state.standing:
        start = each.entry.effective
        if start and start > upcoming and state.find_in_force(start) is each.entry:
            promotions.append(each.entry.dump_as(PromotionInfo))
    return promotions


def _describe_last_night(context: Context, night: Published) -> LastNight:
    """Return a published night's version and totals."""
    last: LastNight = {
        "date": str(night.date),
        "revision": night.revision,
        "version": night.version,
        "rows": night.rows,
        "accepted": read_tally(context.store, night).accepted,
        "held": sum(night.held.values()),
        "held_by_reason": night.held,
    }
    if night.date in context.store.state.overrides:
        last["overridden"] = survey_overrides(context.store, night).rows
    return last
