"""The monitor DAG: check the dates that the decisions asset announces."""

from collections.abc import Sequence
from textwrap import wrap
from typing import Any, NoReturn, TypedDict

from airflow.sdk import DAG, task

from fairops.airflow.business_date import find_business_date, list_announced_dates
from fairops.airflow.delivery import add_delivery
from fairops.airflow.deployment import Deployment, build_date_param, get_current_run, log, write_run_note
from fairops.errors import FairopsError, TryLater
from fairops.wording import make_printable

_LOG_WIDTH = 78  # the characters that fit beside a line's time, on a screen of 1280 pixels


class CheckedDates(TypedDict):
    """What the monitor task hands on. `incidents` has the ids of those that are open."""

    dates: list[str]
    tables: list[str]
    alert: bool
    incidents: list[str]


def build_monitor_dag(project: Deployment) -> DAG:
    """Return the project's monitor DAG, which runs whenever the nightly DAG announces decisions."""
    params = {"date": build_date_param("The published date to check. Default: the day of the run, less lag_days.")}
    with project.build_dag(
        "monitor", "Check new decisions for drift.", schedule=[project.decisions], params=params
    ) as dag:

        @task
        def monitor() -> CheckedDates:
            return _monitor(project)

        # A task of its own, so that drift and a broken check look different in the grid.
        @task(retries=0)
        def no_open_alert(checked: Any) -> None:
            if checked["alert"]:
                _fail_for_alert(project, checked)

        checked = monitor()
        add_delivery(project, after=checked)
        if project.options.fail_on_alert:
            no_open_alert(checked)
    return dag


def _monitor(project: Deployment) -> CheckedDates:
    """Check each date that was announced, or else the run's own date, and return what is open after the newest."""
    from fairops.jobs.monitor.job import monitor
    from fairops.jobs.report import refresh_monitoring_page

    run = get_current_run()
    results = {}
    faults = []
    with project.open_job() as context:
        dates = list_announced_dates(run) or {
            find_business_date(run, context.config.timezone, project.options.lag_days): False
        }
        for day, backfilled in dates.items():
            try:
                results[day] = monitor(context, day, None, None, quiet=backfilled)
            except FairopsError as fault:
                # No later run hears of these events, so the dates after a faulty one are checked first.
                log.error("%s: %s", day, fault)
                faults.append(fault)
        if results:
            refresh_monitoring_page(context)
        if faults:
            # A TryLater comes first, because Airflow would not retry the task after a refusal.
            raise next((fault for fault in faults if isinstance(fault, TryLater)), faults[0])
    newest = results[max(results)]
    for incident in newest["incidents"]:
        log.warning("%s", incident["message"])
    if newest["delivery"] and (failures := newest["delivery"]["failures"]):
        raise TryLater("undelivered", f"An alert was not delivered. {' '.join(failures)}", "It waits for the next try.")
    return {
        "dates": [str(day) for day in dates],
        "tables": [result["nights"][0]["table"] for result in results.values()],
        "alert": newest["alert"],
        "incidents": [incident["id"] for incident in newest["incidents"]],
    }


def _fail_for_alert(project: Deployment, checked: CheckedDates) -> NoReturn:
    """Say in the log and in the run's note what is open, since when and what to do, and fail the task.

    Incidents name groups, so they come from the store and not from XCom.
    """
    from fairops.core.drift.incidents import sort_by_gravity
    from fairops.jobs.index import MONITORING_PAGE
    from fairops.report.markdown import write_alert_note
    from fairops.report.terms import Terms

    with project.open_job() as context:
        known, terms = context.store.state.incidents, Terms.of_config(context.config)
        url = project.publish(context, MONITORING_PAGE)
    incidents = sort_by_gravity([known[each] for each in checked["incidents"] if each in known])
    if not incidents:  # an old date was checked again
        day = max(checked["dates"])
        _fail_without_traceback([f"A check of {day} alerted. Next: run `fairops monitor --date {day} --replay`."])
    write_run_note(write_alert_note(incidents, url))
    paragraphs = [
        f"Since {each.since}, {each.severity} severity. {terms.explain_rates_in(each.headline)} Next: {each.advice}"
        for each in incidents
    ]
    _fail_without_traceback(paragraphs, url)


def _fail_without_traceback(paragraphs: Sequence[str], url: str | None = None) -> NoReturn:
    """Log some paragraphs in short lines, and fail the task.

    Airflow opens a log at its end and wraps no line. After an exception, a traceback is all that would be seen there.
    An exit leaves none, and failure callbacks still get its text as the exception.
    """
    text = [make_printable(paragraph) for paragraph in paragraphs]
    log.info("Nothing is broken in Airflow. This task fails while an alert is open.")
    for paragraph in text:
        for line in wrap(paragraph, _LOG_WIDTH, subsequent_indent="  ", break_on_hyphens=False):
            log.error("%s", line)
    if url:
        log.info("Charts: %s", url)
    raise SystemExit(" ".join(text))
