"""The nightly DAG: wait for the batch, decide it, and announce the decisions."""

import datetime as dt
from typing import Any
from zoneinfo import ZoneInfo

from airflow.sdk import DAG, PokeReturnValue, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

from fairops.airflow.business_date import business_date, every_day, is_backfill
from fairops.airflow.deployment import Deployment, date_param, log, this_run
from fairops.errors import TryLater
from fairops.jobs.dates import scheduled
from fairops.values import Result


def nightly_dag(project: Deployment) -> DAG:
    options = project.options
    params = {"date": date_param("The batch's date. Default: the day of the run, less lag_days.")}
    with project.dag("nightly", "Wait for a batch and decide it.", params=params, **_timing(project)) as dag:

        @task.sensor(mode="reschedule", timeout=options.batch_deadline.total_seconds(), poke_interval=_pause(project))
        def wait_for_batch() -> PokeReturnValue:
            return _poke(project)

        @task(outlets=[project.decisions])
        def apply(date: Any) -> Result:
            return _apply(project, date)

        @task(outlets=[project.decisions])
        def announce(date: Any) -> None:
            _announce(project, {"date": date})

        (apply if project.decides else announce)(wait_for_batch())
    return dag


def _pause(project: Deployment) -> float:
    return min(project.options.poke_interval, project.options.batch_deadline).total_seconds()


def _timing(project: Deployment) -> dict[str, Any]:
    options, schedule = project.options, project.config.batches.schedule
    # Cron cannot say "the day after each of these", so a lagging DAG runs daily and skips days without a batch.
    timing: dict[str, Any] = {"schedule": project.cron(every_day(schedule) if options.lag_days else schedule)}
    if options.catchup_from:
        first_run = options.catchup_from + dt.timedelta(options.lag_days)
        start = dt.datetime.combine(first_run, dt.time.min, ZoneInfo(project.config.timezone))
        timing |= {"catchup": True, "start_date": start}
    return timing


def _poke(project: Deployment) -> PokeReturnValue:
    from fairops.jobs.apply.waiting import require_batch

    run = this_run()
    try:
        with project.job() as context:
            day = business_date(run, context.config.timezone, project.options.lag_days)
            if run.run_type in ("scheduled", "backfill") and not scheduled(context.config.batches.schedule, day, day):
                raise AirflowSkipException(f"batches.schedule has no batch on {day}.")
            require_batch(context, day)
    except TryLater as reason:
        log.info("%s", reason.message)
        return PokeReturnValue(False)
    return PokeReturnValue(True, str(day))


def _apply(project: Deployment, date: str) -> Result:
    from fairops.jobs.apply.job import ApplyOptions, apply

    with project.job() as context:
        result = apply(context, dt.date.fromisoformat(date), None, None, ApplyOptions())
    [batch] = result["batches"]
    for note in result["notes"]:
        log.warning("%s", note)
    for late in result["late_rows"]:
        log.warning(
            "%(rows)s rows dated %(date)s arrived late, and have no decision. Run this DAG for that date.", late
        )
    log.info("%(date)s: %(status)s, version %(version)s. %(rows)s rows, %(accepted)s accepted, %(held)s held.", batch)
    reference = {key: batch[key] for key in ("date", "version", "revision", "decisions")}
    _announce(project, reference)
    return reference


def _announce(project: Deployment, reference: Result) -> None:
    """The event carries the date, because the run that it triggers has none of its own."""
    event = get_current_context()["outlet_events"][project.decisions]
    event.extra = reference | {"backfill": is_backfill(this_run())}
