"""The nightly DAG: wait for the batch, decide it, announce the decisions, and deliver them."""

import datetime as dt
from typing import Any
from zoneinfo import ZoneInfo

from airflow.sdk import DAG, PokeReturnValue, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

from fairops.airflow.business_date import find_business_date, is_backfill, make_daily
from fairops.airflow.delivery import add_delivery
from fairops.airflow.deployment import Deployment, build_date_param, get_current_run, log
from fairops.errors import TryLater
from fairops.jobs.dates import list_scheduled_dates


def build_nightly_dag(project: Deployment) -> DAG:
    """Return the project's nightly DAG. If decisions are made elsewhere, it only waits for them and announces them."""
    options = project.options
    params = {"date": build_date_param("The batch's date. Default: the day of the run, less lag_days.")}
    cron = project.config.batches.schedule
    # Cron cannot say "the day after each of these", so a lagging DAG runs daily and skips days without a batch.
    schedule = project.build_timetable(make_daily(cron) if options.lag_days else cron)
    with project.build_dag(
        "nightly", "Wait for a batch and decide it.", schedule, params, _find_first_run(project)
    ) as dag:

        @task.sensor(
            mode="reschedule",
            timeout=options.batch_deadline.total_seconds(),
            poke_interval=_choose_poke_interval(project),
        )
        def wait_for_batch() -> PokeReturnValue:
            return _poke(project)

        @task(outlets=[project.decisions])
        def apply(date: Any) -> dict[str, str | int | None]:
            return _apply(project, date)

        @task(outlets=[project.decisions])
        def announce(date: Any) -> None:
            _announce(project, {"date": date})

        batch_date = wait_for_batch()
        if project.decides:
            add_delivery(project, after=apply(batch_date))
        else:
            announce(batch_date)
    return dag


def _choose_poke_interval(project: Deployment) -> float:
    """Return the seconds between two looks for the batch, which are never more than the deadline."""
    return min(project.options.poke_interval, project.options.batch_deadline).total_seconds()


def _find_first_run(project: Deployment) -> dt.datetime | None:
    """Return the time from which missed runs are made up for, if they are."""
    if (first_date := project.options.catchup_from) is None:
        return None
    first_run = first_date + dt.timedelta(project.options.lag_days)
    return dt.datetime.combine(first_run, dt.time.min, ZoneInfo(project.config.timezone))


def _poke(project: Deployment) -> PokeReturnValue:
    """Look once for the run's batch, and hand on its date if it has arrived. Skip a day that has no batch scheduled."""
    from fairops.jobs.apply.waiting import require_batch

    run = get_current_run()
    try:
        with project.open_job() as context:
            day = find_business_date(run, context.config.timezone, project.options.lag_days)
            if run.run_type in ("scheduled", "backfill") and not list_scheduled_dates(
                context.config.batches.schedule, day, day
            ):
                raise AirflowSkipException(f"batches.schedule has no batch on {day}.")
            require_batch(context, day)
    except TryLater as reason:
        log.info("%s", reason.message)
        return PokeReturnValue(False)
    return PokeReturnValue(True, str(day))


def _apply(project: Deployment, date: str) -> dict[str, str | int | None]:
    """Decide a date's batch, announce it, and return its date, version, revision and location."""
    from fairops.jobs.apply.job import ApplyOptions, apply

    with project.open_job() as context:
        result = apply(context, dt.date.fromisoformat(date), None, None, ApplyOptions())
    [batch] = result["batches"]
    for note in result["notes"]:
        log.warning("%s", note)
    for late in result["late_rows"]:
        log.warning(
            "%(rows)s rows dated %(date)s arrived late, and have no decision. Run this DAG for that date.", late
        )
    log.info("%(date)s: %(status)s, version %(version)s. %(rows)s rows, %(accepted)s accepted, %(held)s held.", batch)
    reference: dict[str, str | int | None] = {
        "date": batch["date"],
        "version": batch["version"],
        "revision": batch["revision"],
        "decisions": batch["decisions"],
    }
    _announce(project, reference)
    return reference


def _announce(project: Deployment, reference: dict[str, str | int | None]) -> None:
    """Put the reference on the task's asset event, because the run that the event triggers has no date of its own."""
    event = get_current_context()["outlet_events"][project.decisions]
    event.extra = {**reference, "backfill": is_backfill(get_current_run())}
