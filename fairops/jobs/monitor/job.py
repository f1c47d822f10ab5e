"""Checks each date as things stood on that date, stores the result, and updates the incidents."""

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
from fairops.jobs.dates import resolve_date_range
from fairops.jobs.monitor.deliver import deliver
from fairops.jobs.monitor.metrics import with_metrics
from fairops.jobs.monitor.observe import Observer
from fairops.jobs.monitor.observers import OwnDecisions, PublishedNights
from fairops.jobs.status import describe_incident, describe_late_rows
from fairops.results.monitoring import CheckedNight, CheckInfo, MonitorResult
from fairops.store import monitoring_files
from fairops.store.entries import Monitored
from fairops.store.files import RESTRICTED, make_random_name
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
    """Check one date or a range, update the incidents, and send what is new.

    The result's `alert` says whether one is open as of the last date. With `quiet`, nothing new is announced.
    """
    first, last = resolve_date_range(day, first, last)
    migrate(context.store)
    state = context.store.state
    if shadow is not None:
        state.get_fit_entry(shadow)
    has_own_decisions = context.config.scores.decision and shadow is None and not state.live
    observer = OwnDecisions(context, last) if has_own_decisions else PublishedNights(context, shadow, last)
    days = [each for each in observer.rows_by_day if first <= each <= last]
    if not days:
        raise observer.build_absence_error(last)
    # A range is a backfill: it announces only what is still open at the newest batch.
    announce_on = None if quiet else day or max(observer.rows_by_day)
    _reuse_earlier_run(context, observer, days[0], shadow)
    nights = []
    for each in days:
        context.progress(f"Checking {each}")
        nights.append(_monitor_date(context, observer, each, shadow, announce=each == announce_on))
    incidents = list(context.store.state.incidents.values())
    if shadow is None:
        context.store.files.write(monitoring_files.INCIDENTS_KEY, monitoring_files.encode_incidents(incidents))
    result = _build_result(context, nights, days[-1], shadow)
    if shadow is None:
        result["delivery"] = deliver(context)
    result["notes"] = [_LEARNING] if observer.is_learning else []
    if proxy := context.population.proxy:
        result["notes"] += proxy.describe()
    if shadow is None:
        result["notes"] += _describe_unannounced(incidents, first, last)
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
    """Return the verdicts again, from the counts that each date's latest run stored.

    It reads no source, and writes nothing.
    """
    first, last = resolve_date_range(day, first, last)
    runs = [run for each, run in sorted(context.store.state.runs[shadow].items()) if first <= each <= last]
    if not runs:
        raise Refused("not_monitored", "Those dates have no stored run.", "Run `fairops monitor` without --replay.")
    nights = [_describe_night(context, run, _rerun_checks(context, run)) for run in runs]
    return _build_result(context, nights, runs[-1].date, shadow)


def _describe_unannounced(incidents: Sequence[Incident], first: dt.date, last: dt.date) -> list[str]:
    """Return a note on each incident that opened and was resolved within these dates, with nobody being told."""
    return [
        f"An incident opened on {each.opened} and was over on {each.resolved}, so nobody was told. {each.worst}"
        for each in incidents
        if each.resolved and each.worst and not each.announced and first <= each.opened and each.resolved <= last
    ]


def _rerun_checks(context: Context, run: Monitored) -> list[Check]:
    """Return a stored run's checks, worked out again from its counts where that is possible.

    Where a purge or an erasure has taken the counts, the checks that were stored are all that is left.
    """
    if run.counts.key in context.store.state.removed:
        return monitoring_files.read_checks(context.store.fetch_path(run.checks))
    stored = monitoring_files.read_run(context.store.fetch_path(run.counts))
    if stored.observed:
        return run_checks(stored.observed)
    return stored.full_checks or monitoring_files.read_checks(context.store.fetch_path(run.checks))


def _reuse_earlier_run(context: Context, observer: Observer, day: dt.date, shadow: int | None) -> None:
    """Give the observer the counts of the latest run up to `day`, so that it need not count those nights again."""
    state = context.store.state
    run = max((run for run in state.runs[shadow].values() if run.date <= day), key=lambda run: run.date, default=None)
    # It is only a shortcut, so a file that is gone is no reason to stop.
    path = context.store.files.fetch(run.counts.key) if run and run.counts.key not in state.removed else None
    if path and (observed := monitoring_files.read_run(path).observed):
        observer.reuse(observed)


def _monitor_date(
    context: Context, observer: Observer, day: dt.date, shadow: int | None, announce: bool
) -> CheckedNight:
    """Count and check one date, commit the run unless it says nothing new, and return its checks."""
    store = context.store
    observed = _gather_observations(context, observer, day, shadow)
    context.confirm_sources_unchanged()
    checks = run_checks(observed)
    outcomes_unread = bool(observer.outcomes_fault and not observed.matured)
    public = redact_checks(checks, observed.recent.cohorts, observed.matured.cohorts if observed.matured else None)
    checks_table = monitoring_files.encode_checks(public)
    incident_checks = [_prepare_for_incidents(check, redacted) for check, redacted in zip(checks, public, strict=True)]
    run = with_metrics(context, _store_run(context, day, shadow, observed, checks_table), observed)

    def build_entry(state: State) -> Monitored | None:
        entry = run
        # Only the newest date moves incidents: checking an old night again changes nothing about today.
        if shadow is None and day >= max(state.runs[None], default=day):
            days = list(observed.rows_by_day)
            entry = _advance_incidents(context, state, run, incident_checks, days, announce, outcomes_unread)
        stored = state.runs[shadow].get(day)
        nothing_new = stored and stored.counts == run.counts and not entry.message and not entry.findings
        return None if nothing_new else entry

    entry = store.log.append(build_entry)
    store.files.write(monitoring_files.build_checks_key(day, shadow), checks_table)
    return _describe_night(context, entry or run, checks)


def _store_run(
    context: Context, day: dt.date, shadow: int | None, observed: Observed, checks_table: bytes
) -> Monitored:
    """Store a run's counts and checks, and return its entry, which has no incidents yet and is not committed.

    If the date's earlier run stored the very same files, those are used.
    """
    store = context.store
    counts_table = monitoring_files.encode_observed(observed)
    identity = sha256(counts_table + checks_table).hexdigest()
    earlier = store.state.runs[shadow].get(day)
    if earlier and earlier.identity == identity and earlier.counts.key not in store.state.removed:
        counts_file, checks_file = earlier.counts, earlier.checks
    else:
        name = f"date={day}/{make_random_name()}.parquet"
        counts_file = store.keep_bytes(f"{RESTRICTED}/monitor/{name}", counts_table)
        checks_file = store.keep_bytes(f"{RESTRICTED}/runs/{name}", checks_table)
    return Monitored(
        date=day,
        shadow=shadow,
        identity=identity,
        saw_labels=bool(observed.matured and observed.matured.cohorts.decisions[:, :, :UNLABELLED].any()),
        counts=counts_file,
        checks=checks_file,
        incidents=[],
        findings=[],
        message=None,
    )


def _prepare_for_incidents(check: Check, redacted: Check) -> Check:
    """Return the redacted check, with what incidents need of the figures that were withheld from it.

    Incidents go by the full verdict, and keep only the words and figures that may be published. So the check gets back
    its value, its pair of groups and its impact to the nearest quarter, and is marked as withheld.
    """
    if redacted.value is not None or check.value is None:
        return redacted
    impact = max(round(check.impact * 4) / 4, 0.05) if check.impact else 0.0
    pair = {end: check.details.get(end) for end in ("lowest_group", "highest_group")}
    return redacted.but(value=check.value, details=pair | {"impact": impact, "withheld": 1.0})


def _gather_observations(context: Context, observer: Observer, day: dt.date, shadow: int | None) -> Observed:
    """Return all that a date's checks need: recent and matured counts, the nights' sizes, and the settings."""
    config, state = context.config, context.store.state
    days = [each for each in observer.days if each <= day]
    incidents = list(state.incidents.values()) if shadow is None else []
    settings = CheckSettings(
        min_change=config.monitor.min_change,
        accepted_only=config.accepted_only,
        labels_were_arriving=any(run.saw_labels for each, run in state.runs[shadow].items() if each < day),
        open=count_days_alerting(day, incidents),
        fresh=count_fresh_nights(day, days, incidents),
        country=config.holiday_country,
    )
    recent, matured = observer.gather_recent(day), observer.gather_matured(day)
    rows = {each: observer.rows_by_day[each] for each in days[-VOLUME_HISTORY_NIGHTS:]}
    return Observed(
        recent, matured, rows, observer.load_reference(day, day, labelled=False).history.rows_by_day, settings
    )


def _advance_incidents(
    context: Context,
    state: State,
    run: Monitored,
    checks: Sequence[Check],
    days: Sequence[dt.date],
    announce: bool,
    outcomes_unread: bool,
) -> Monitored:
    """Return the run with the incidents that its checks open, keep or resolve, and a message if there is news."""
    incidents = advance(list(state.incidents.values()), checks, days, outcomes_unread)
    can_notify = bool(context.config.monitor.notify)
    # The log keeps the names of findings and of late rows, so that each is announced once.
    findings = {f"{check.version} {check.rate}": check for check in checks if check.finding and announce}
    findings = {name: check for name, check in findings.items() if name not in state.findings}
    still_open = []
    late = {}
    if announce and can_notify:
        still_open = [each for each in incidents if not each.resolved]
        for day, rows in state.late_rows.items():
            name = f"late {day} {state.live[day].revision}"
            if name not in state.findings:
                late[name] = (day, rows)
    news = News(
        opened=[each for each in still_open if not each.announced],
        worse=[each for each in still_open if each.announced and each.news],
        # Whoever heard that an incident opened hears that it closed, even from a backfill.
        resolved=[each for each in incidents if each.resolved and each.announced],
        findings=list(findings.values()),
        late_rows=dict(late.values()),
    )
    message = (
        compose_message(f"{run.date}-{make_random_name()}", context.config.name, run.date, news)
        if can_notify and news
        else None
    )
    incidents = [each.as_told() if each in (*news.opened, *news.worse) else each for each in incidents]
    return run.but(incidents=incidents, findings=[*findings, *late], message=message)


def _describe_night(context: Context, run: Monitored, checks: Sequence[Check]) -> CheckedNight:
    return {
        "date": str(run.date),
        "checks": [check.dump_as(CheckInfo) for check in checks],
        "table": context.store.files.locate(run.checks.key),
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
