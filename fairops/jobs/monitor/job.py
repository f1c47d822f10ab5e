"""Monitor: check each date as of itself, keep the result, and move incidents on."""

import datetime as dt
from collections.abc import Sequence
from hashlib import sha256

from fairops.alerts.compose import News, compose_message
from fairops.core.counts import UNLABELLED
from fairops.core.drift.checks import Check
from fairops.core.drift.incidents import Incident, advance
from fairops.core.drift.judge import CheckSettings
from fairops.core.drift.night import Observed, count_days_alerting, count_fresh_nights, run_checks
from fairops.core.drift.redaction import redact_checks
from fairops.core.drift.volume import VOLUME_HISTORY_NIGHTS
from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.jobs.dates import one_or_range
from fairops.jobs.monitor.deliver import deliver
from fairops.jobs.monitor.observe import Observer
from fairops.jobs.monitor.observers import OwnDecisions, PublishedNights
from fairops.jobs.status import describe_incident, describe_late_rows
from fairops.results.monitoring import CheckedNight, CheckInfo, MonitorResult
from fairops.store import monitoring
from fairops.store.entries import Monitored
from fairops.store.files import RESTRICTED, unique
from fairops.store.migration import migrate
from fairops.store.state import State

_LEARNING = (
    "Monitoring is still learning how this project's nights vary, since its reference has too few dates to say. "
    "Until it has seen 28 nights, small changes take longer to alert. Gross ones alert at once."
)


def monitor(
    context: Context,
    day: dt.date | None,
    first: dt.date | None,
    last: dt.date | None,
    shadow: int | None = None,
    quiet: bool = False,
) -> MonitorResult:
    """`alert` says whether one is open as of the last date. With `quiet`, nothing new is announced."""
    first, last = one_or_range(day, first, last)
    migrate(context.store)
    state = context.store.state
    if shadow is not None:
        state.fitted(shadow)
    own = context.config.scores.decision and shadow is None and not state.live
    observer = OwnDecisions(context, last) if own else PublishedNights(context, shadow, last)
    days = [each for each in observer.rows_by_day if first <= each <= last]
    if not days:
        raise observer.explain_absence(last)
    # A range is a backfill: it announces only what is still open at the newest batch.
    announce_on = None if quiet else day or max(observer.rows_by_day)
    _reuse_earlier_run(context, observer, days[0], shadow)
    nights = []
    for each in days:
        context.progress(f"Checking {each}")
        nights.append(_monitor_date(context, observer, each, shadow, announce=each == announce_on))
    incidents = list(context.store.state.incidents.values())
    if shadow is None:
        context.store.files.write(monitoring.INCIDENTS_KEY, monitoring.incidents_table(incidents))
    result = _build_result(context, nights, days[-1], shadow)
    if shadow is None:
        result["delivery"] = deliver(context)
    result["notes"] = [_LEARNING] if observer.is_learning else []
    result["notes"] += [
        f"An incident opened on {each.opened} and was over on {each.resolved}, so nobody was told. {each.worst}"
        for each in (incidents if shadow is None else [])
        if each.resolved and each.worst and not each.announced and first <= each.opened and each.resolved <= last
    ]
    if fault := observer.outcomes_fault:
        alert = "an alert is open: see `fairops status`" if result["alert"] else "no alert is open"
        fault.remedy += f" The checks that need no outcomes have run, and {alert}."
        raise fault
    return result


def replay(
    context: Context,
    day: dt.date | None,
    first: dt.date | None,
    last: dt.date | None,
    shadow: int | None = None,
) -> MonitorResult:
    """The verdicts again from the counts that each date's latest run stored. Reads no source, writes nothing."""
    first, last = one_or_range(day, first, last)
    runs = [run for each, run in sorted(context.store.state.runs[shadow].items()) if first <= each <= last]
    if not runs:
        raise Refused("not_monitored", "Those dates have no stored run.", "Run `fairops monitor` without --replay.")
    nights = [_night(context, run, _checks_again(context, run)) for run in runs]
    return _build_result(context, nights, runs[-1].date, shadow)


def _checks_again(context: Context, run: Monitored) -> list[Check]:
    """Where a purge or an erasure has taken the counts, the checks that were stored are all that is left."""
    if run.counts.key in context.store.state.removed:
        return monitoring.read_checks(context.store.path(run.checks))
    stored = monitoring.read_run(context.store.path(run.counts))
    if stored.observed:
        return run_checks(stored.observed)
    return stored.full_checks or monitoring.read_checks(context.store.path(run.checks))


def _reuse_earlier_run(context: Context, observer: Observer, day: dt.date, shadow: int | None) -> None:
    state = context.store.state
    run = max((run for run in state.runs[shadow].values() if run.date <= day), key=lambda run: run.date, default=None)
    # It is only a shortcut, so a file that is gone is no reason to stop.
    path = context.store.files.fetch(run.counts.key) if run and run.counts.key not in state.removed else None
    if path and (observed := monitoring.read_run(path).observed):
        observer.reuse(observed)


def _monitor_date(
    context: Context, observer: Observer, day: dt.date, shadow: int | None, announce: bool
) -> CheckedNight:
    store = context.store
    observed = _observed(context, observer, day, shadow)
    context.confirm_sources_unchanged()
    checks, unread = run_checks(observed), bool(observer.outcomes_fault and not observed.matured)
    public = redact_checks(checks, observed.recent.cohorts, observed.matured.cohorts if observed.matured else None)
    counts, table = monitoring.observed_table(observed), monitoring.checks_table(public)
    told = [_as_told(check, shown) for check, shown in zip(checks, public, strict=True)]
    identity = sha256(counts + table).hexdigest()
    earlier = store.state.runs[shadow].get(day)
    if earlier and earlier.identity == identity and earlier.counts.key not in store.state.removed:
        files = earlier.counts, earlier.checks
    else:
        name = f"date={day}/{unique()}.parquet"
        files = (
            store.keep_bytes(f"{RESTRICTED}/monitor/{name}", counts),
            store.keep_bytes(f"{RESTRICTED}/runs/{name}", table),
        )
    run = Monitored(
        date=day,
        shadow=shadow,
        identity=identity,
        saw_labels=bool(observed.matured and observed.matured.cohorts.decisions[:, :, :UNLABELLED].any()),
        counts=files[0],
        checks=files[1],
        incidents=[],
        findings=[],
        message=None,
    )

    def entry_for(state: State) -> Monitored | None:
        # Only the newest date moves incidents: checking an old night again changes nothing about today.
        newest = shadow is None and day >= max(state.runs[None], default=day)
        entry = (
            _with_incidents(context, state, run, told, list(observed.rows_by_day), announce, unread) if newest else run
        )
        stored = state.runs[shadow].get(day)
        nothing_new = stored and stored.counts == run.counts and not entry.message and not entry.findings
        return None if nothing_new else entry

    entry = store.log.append(entry_for)
    store.files.write(monitoring.checks_key(day, shadow), table)
    return _night(context, entry or run, checks)


def _as_told(check: Check, shown: Check) -> Check:
    """Incidents go by the full verdict, and keep only the words and figures that may be published."""
    if shown.value is not None or check.value is None:
        return shown
    impact = max(round(check.impact * 4) / 4, 0.05) if check.impact else 0.0
    pair = {end: check.details.get(end) for end in ("lowest_group", "highest_group")}
    return shown.but(value=check.value, details=pair | {"impact": impact, "withheld": 1.0})


def _observed(context: Context, observer: Observer, day: dt.date, shadow: int | None) -> Observed:
    config, state = context.config, context.store.state
    days = [each for each in observer.days if each <= day]
    incidents = list(state.incidents.values()) if shadow is None else []
    rules = CheckSettings(
        min_change=config.monitor.min_change,
        accepted_only=config.accepted_only,
        labels_were_arriving=any(run.saw_labels for each, run in state.runs[shadow].items() if each < day),
        open=count_days_alerting(day, incidents),
        fresh=count_fresh_nights(day, days, incidents),
        country=config.holiday_country,
    )
    recent, matured = observer.gather_recent(day), observer.gather_matured(day)
    rows = {each: observer.rows_by_day[each] for each in days[-VOLUME_HISTORY_NIGHTS:]}
    return Observed(recent, matured, rows, observer.load_reference(day, day, labelled=False).history.rows_by_day, rules)


def _with_incidents(
    context: Context,
    state: State,
    run: Monitored,
    checks: Sequence[Check],
    days: Sequence[dt.date],
    announce: bool,
    outcomes_unread: bool,
) -> Monitored:
    incidents = advance(list(state.incidents.values()), checks, days, outcomes_unread)
    can_tell = bool(context.config.monitor.notify)
    findings = {f"{check.version} {check.rate}": check for check in checks if check.finding and announce}
    findings = {name: check for name, check in findings.items() if name not in state.findings}
    still_open = [each for each in incidents if announce and can_tell and not each.resolved]
    late = {f"late {day} {state.live[day].revision}": (day, rows) for day, rows in state.late_rows.items()}
    late = {name: found for name, found in late.items() if announce and can_tell and name not in state.findings}
    news = News(
        opened=[each for each in still_open if not each.announced],
        worse=[each for each in still_open if each.announced and each.news],
        # Whoever heard that an incident opened hears that it closed, even from a backfill.
        resolved=[each for each in incidents if each.resolved and each.announced],
        findings=list(findings.values()),
        late_rows=dict(late.values()),
    )
    message = (
        compose_message(f"{run.date}-{unique()}", context.config.name, run.date, news) if can_tell and news else None
    )
    incidents = [each.as_told() if each in (*news.opened, *news.worse) else each for each in incidents]
    return run.but(incidents=incidents, findings=[*findings, *late], message=message)


def _night(context: Context, run: Monitored, checks: Sequence[Check]) -> CheckedNight:
    return {
        "date": str(run.date),
        "checks": [check.dump_as(CheckInfo) for check in checks],
        "table": context.store.files.location(run.checks.key),
    }


def _build_result(context: Context, nights: list[CheckedNight], day: dt.date, shadow: int | None) -> MonitorResult:
    """Return the result for these nights, with the incidents that were open on `day`, the last of them."""
    known: list[Incident] = list(context.store.state.incidents.values()) if shadow is None else []
    open_then = [each for each in known if each.is_open_on(day)]
    return {
        "alert": bool(open_then) or any(check["verdict"] == "alert" for check in nights[-1]["checks"]),
        "nights": nights,
        "incidents": [describe_incident(each) for each in open_then],
        "notes": [],
        "late_rows": describe_late_rows(context.store.state) if shadow is None else [],
        "delivery": None,
    }
