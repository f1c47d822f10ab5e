"""The audit DAG: a report on the decisions of the days before each run."""

import datetime as dt

from airflow.sdk import DAG, task

from fairops.airflow.business_date import find_business_date, read_requested_date
from fairops.airflow.deployment import Deployment, build_date_param, get_current_run, log, subtract_days, write_run_note


def build_audit_dag(project: Deployment) -> DAG:
    """Return the project's audit DAG, which has one task."""
    params = {
        "date": build_date_param("Use the outcomes known on this date. Default: the day of the run."),
        "first": build_date_param("The first date to audit. Default: audit_days up to the last."),
        "last": build_date_param("The last date to audit. Default: the day before date."),
    }
    schedule = project.build_timetable(project.options.audit_schedule)
    with project.build_dag("audit", "Write an audit report.", schedule=schedule, params=params) as dag:

        @task
        def audit() -> dict[str, str | None]:
            return _audit(project)

        audit()
    return dag


def _audit(project: Deployment) -> dict[str, str | None]:
    """Audit the dates that this run asks for, and return their range and the report's location."""
    from fairops.jobs.audit.job import audit
    from fairops.jobs.audit.subject import AuditRequest
    from fairops.report.markdown import write_audit_note
    from fairops.warehouse.sources.request import Window

    run = get_current_run()
    one_day = dt.timedelta(days=1)
    with project.open_job() as context:
        day = find_business_date(run, context.config.timezone)
        first, last = read_requested_date(run, "first"), read_requested_date(run, "last")
        if project.decides or context.config.scores.date:  # otherwise rows have no date, and all are audited
            last = last or day - one_day
            first = first or subtract_days(last + one_day, project.options.audit_days)
        result = audit(context, AuditRequest(Window(first, last), context.config.audit, day))
        folder = f"audits/{result['folder'].rpartition('/')[2]}"
        url = project.publish(context, f"{folder}/report.html")
        summary_url = project.publish(context, f"{folder}/local_law_144.html")
    log.info("%s Report: %s", result["answer"]["text"], url or result["report"])
    if summary_url:
        log.info("Summary for Local Law 144: %s", summary_url)
    write_run_note(write_audit_note(result["answer"], url))
    return {
        "first": str(first) if first else None,
        "last": str(last) if last else None,
        "report": result["report"],
        "url": url,
    }
