"""The audit DAG: a report on the decisions of the days before each run."""

import datetime as dt

from airflow.sdk import DAG, task

from fairops.airflow.business_date import asked_date, business_date
from fairops.airflow.deployment import Deployment, date_param, days_before, log, this_run


def audit_dag(project: Deployment) -> DAG:
    params = {
        "date": date_param("Use the outcomes known on this date. Default: the day of the run."),
        "first": date_param("The first date to audit. Default: audit_days up to the last."),
        "last": date_param("The last date to audit. Default: the day before date."),
    }
    schedule = project.cron(project.options.audit_schedule)
    with project.dag("audit", "Write an audit report.", schedule=schedule, params=params) as dag:

        @task
        def audit() -> dict[str, str | None]:
            return _audit(project)

        audit()
    return dag


def _audit(project: Deployment) -> dict[str, str | None]:
    from fairops.jobs.audit.job import audit
    from fairops.jobs.audit.subject import AuditRequest
    from fairops.warehouse.sources.request import Window

    run, one_day = this_run(), dt.timedelta(days=1)
    with project.job() as context:
        day = business_date(run, context.config.timezone)
        first, last = asked_date(run, "first"), asked_date(run, "last")
        if project.decides or context.config.scores.date:  # otherwise rows have no date, and all are audited
            last = last or day - one_day
            first = first or days_before(last + one_day, project.options.audit_days)
        report = audit(context, AuditRequest(Window(first, last), day))["report"]
    log.info("Report: %s", report)
    return {"first": str(first) if first else None, "last": str(last) if last else None, "report": report}
